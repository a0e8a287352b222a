//! Iterables of Python objects, which are read a piece at a time under the GIL.

use bloomline::Digest;
use pyo3::prelude::*;
use pyo3::types::PyIterator;

use super::numpy::InPlace;
use super::{Batch, Reader};
use crate::hasher::RowHasher;
use crate::object;

/// A piece of integers stays in L2, and is too small for the pool, which would only wait for the
/// one thread that reads objects.
const PIECE_ROWS: usize = 64 << 10;

impl Reader<'_, '_> {
    pub(super) fn read_objects(&mut self, objects: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut objects = objects.try_iter()?;
        self.is_typed = false;
        loop {
            let mut piece = Piece::default();
            let outcome = piece.fill(&mut objects, self.hasher);
            let batch = piece.into_batch();
            let is_last = batch.len() < PIECE_ROWS;
            outcome.and(self.push(batch))?;
            if is_last {
                return Ok(());
            }
            self.flush()?;
        }
    }
}

/// Integers for as long as every object is one, since the engine hashes those eight at a time.
#[derive(Default)]
struct Piece {
    integers: Vec<i64>,
    digests: Vec<Option<Digest>>,
}

impl Piece {
    fn fill(
        &mut self,
        objects: &mut Bound<'_, PyIterator>,
        hasher: &RowHasher<'_>,
    ) -> PyResult<()> {
        let expected = objects.size_hint().0.min(PIECE_ROWS);
        self.integers.reserve(expected);
        let mut object = loop {
            let Some(object) = objects.next().transpose()? else { return Ok(()) };
            let Some(integer) = object::as_integer(&object) else { break object };
            self.integers.push(integer);
            if self.integers.len() == PIECE_ROWS {
                return Ok(());
            }
        };
        self.digests.reserve(expected);
        self.digests
            .extend(self.integers.drain(..).map(|integer| Some(hasher.engine.digest(integer))));
        loop {
            match object::common_digest(&object, hasher.engine) {
                Some(digest) => self.digests.push(Some(digest)),
                None => self.digests.push(object::digest(&object, hasher)?),
            }
            if self.digests.len() == PIECE_ROWS {
                return Ok(());
            }
            let Some(next) = objects.next().transpose()? else { return Ok(()) };
            object = next;
        }
    }

    fn into_batch(self) -> Batch {
        if self.integers.is_empty() {
            return Batch::Hashed(self.digests);
        }
        Batch::Numpy(InPlace::of_integers(self.integers))
    }
}
