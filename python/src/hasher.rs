//! Hashing the values of one call, and noting what their digests cannot tell afterwards.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use bloomline::{Canonical, Digest, KeyHasher, Value};
use pyo3::PyResult;
use pyo3::exceptions::PyTypeError;

/// What a call does with its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Insert,
    Query,
    Deduplicate,
}

/// Where keys have had integers, and where floats with whole values, which pandas makes of integers
/// to have room for NaN. Bit 0 stands for a key by itself, and bit n for the nth part of a tuple.
#[derive(Clone, Copy, Default)]
pub struct Numbers {
    pub integers: u64,
    pub whole_floats: u64,
}

impl Numbers {
    pub fn add(&mut self, other: Self) {
        self.integers |= other.integers;
        self.whole_floats |= other.whole_floats;
    }

    pub fn check_unmixed(self) -> PyResult<()> {
        Self { whole_floats: 0, ..self }.check_like(Self { integers: 0, ..self })
    }

    /// Fails if `given` has one type of number in a place where these have only the other.
    pub fn check_like(self, given: Self) -> PyResult<()> {
        let to_floats = given.whole_floats & self.integers & !self.whole_floats;
        let to_integers = given.integers & self.whole_floats & !self.integers;
        let (held, new, places) = match (to_floats, to_integers) {
            (0, 0) => return Ok(()),
            (0, places) => ("float", "integers", places),
            (places, _) => ("integer", "floats", places),
        };
        let place = match places.trailing_zeros() {
            0 => String::new(),
            part => format!(" in part {part}"),
        };
        Err(PyTypeError::new_err(format!(
            "the filter holds {held} keys{place} but was given {new}, which never match them; \
             if pandas made floats of integers to hold NaN, use its Int64 dtype"
        )))
    }
}

pub struct RowHasher<'a> {
    pub engine: &'a KeyHasher,
    pub purpose: Purpose,
    integers: AtomicU64,
    whole_floats: AtomicU64,
    /// For a query: the further digests of the keys that have other spellings.
    spellings: Mutex<HashMap<Digest, Vec<Digest>>>,
}

impl<'a> RowHasher<'a> {
    pub fn new(engine: &'a KeyHasher, purpose: Purpose) -> Self {
        let (integers, whole_floats, spellings) = Default::default();
        Self { engine, purpose, integers, whole_floats, spellings }
    }

    pub fn structured(&self, value: &dyn Value) -> Digest {
        let key = Canonical::Structured(value);
        let digest = self.engine.digest(key);
        if digest.has_other_spellings() && self.purpose == Purpose::Query {
            let others = self.engine.other_spellings(key);
            self.spellings.lock().unwrap_or_else(PoisonError::into_inner).insert(digest, others);
        }
        digest
    }

    /// Those of a key that this has hashed.
    pub fn other_spellings(&self, digest: Digest) -> Vec<Digest> {
        let spellings = || self.spellings.lock().unwrap_or_else(PoisonError::into_inner);
        let others = digest.has_other_spellings().then(|| spellings().get(&digest).cloned());
        others.flatten().unwrap_or_default()
    }

    pub fn has_other_spellings(&self) -> bool {
        !self.spellings.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }

    /// `place` is a bit of [`Numbers`].
    #[inline(always)]
    pub fn note_integer(&self, place: usize) {
        note(&self.integers, place);
    }

    #[inline(always)]
    pub fn note_float(&self, place: usize, value: f64) {
        if value.is_finite() && (value.abs() >= 2f64.powi(53) || value as i64 as f64 == value) {
            note(&self.whole_floats, place);
        }
    }

    pub fn numbers(&self) -> Numbers {
        Numbers {
            integers: self.integers.load(Relaxed),
            whole_floats: self.whole_floats.load(Relaxed),
        }
    }
}

/// Reads first, so that threads do not fight over a cache line that hardly ever changes.
#[inline(always)]
fn note(places: &AtomicU64, place: usize) {
    if place < 64 && places.load(Relaxed) >> place & 1 == 0 {
        places.fetch_or(1 << place, Relaxed);
    }
}
