//! Columns of any container as batches of keys that the engine reads without the GIL.
//!
//! Integers, text and bytes are read where they lie. Everything else is hashed a piece at a time.

mod arrow;
mod batch;
mod numpy;
mod objects;
mod strided;
mod texts;

use bloomline::{Digest, Shape};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rayon::prelude::*;

pub use batch::Batch;
pub(crate) use batch::with_keys;

use crate::errors::exception;
use crate::hasher::{Purpose, RowHasher};
use crate::threads::Effort;

/// The rows that are hashed at once: enough for every core, in 6 MiB of digests.
const PIECE_ROWS: usize = 256 << 10;

/// A stream's small batches are gathered up to this many rows, so that cores can share them.
const GROUP_ROWS: usize = 1 << 20;

/// Calls `take` with the batches of `column` in order, a group at a time. If reading fails, the
/// batches before the failure are still taken, since a stream cannot give them again.
pub fn for_each_group(
    column: &Bound<'_, PyAny>,
    hasher: &RowHasher<'_>,
    take: &mut dyn FnMut(Vec<Batch>) -> PyResult<()>,
) -> PyResult<()> {
    let (py, group, shape) = (column.py(), Vec::new(), Shape::default());
    let mut reader = Reader { py, hasher, take, group, rows: 0, shape, is_typed: true };
    let outcome = reader.read(column);
    outcome.and(reader.flush())
}

pub fn rows(batches: &[Batch]) -> usize {
    batches.iter().map(Batch::len).sum()
}

/// A new NumPy array of one bool per row. `fill` gets each batch with its part of the array.
pub fn mask<'py>(
    py: Python<'py>,
    batches: &[Batch],
    fill: impl FnOnce(Vec<(&Batch, &mut [bool])>) -> PyResult<()>,
) -> PyResult<Bound<'py, PyAny>> {
    static ZEROS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let rows = rows(batches);
    let array = ZEROS.import(py, "numpy", "zeros")?.call1((rows, pyo3::intern!(py, "?")))?;
    let buffer = PyUntypedBuffer::get(&array)?;
    assert!(buffer.len_bytes() == rows && !buffer.readonly());
    // SAFETY: these are `rows` zero bytes, which are valid bools, that nothing else has seen yet.
    // NumPy allocates even for no rows, and `buffer` outlives the slice.
    let mut rest = unsafe { std::slice::from_raw_parts_mut(buffer.buf_ptr().cast(), rows) };
    let mut part = |rows| rest.split_off_mut(..rows).expect("the mask has a place for every row");
    fill(batches.iter().map(|batch| (batch, part(batch.len()))).collect())?;
    Ok(array)
}

struct Reader<'a, 'py> {
    py: Python<'py>,
    hasher: &'a RowHasher<'a>,
    take: &'a mut dyn FnMut(Vec<Batch>) -> PyResult<()>,
    group: Vec<Batch>,
    rows: usize,
    /// That of the keys so far, if they are to be inserted.
    shape: Shape,
    /// Whether all came from arrays with a type.
    is_typed: bool,
}

impl Reader<'_, '_> {
    fn read(&mut self, column: &Bound<'_, PyAny>) -> PyResult<()> {
        static PARTS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let arguments = (column, self.hasher.purpose != Purpose::Deduplicate);
        let wants_text = self.hasher.purpose == Purpose::ReadText;
        let parts = PARTS.import(self.py, "bloomline._columns", "parts")?.call1(arguments)?;
        for part in parts.try_iter()? {
            let part = part?;
            let (form, content): (Bound<'_, PyAny>, Bound<'_, PyAny>) = part.extract()?;
            match form.extract()? {
                "numpy" if wants_text => self.read_texts(&content.call_method0("objects")?)?,
                "objects" if wants_text => self.read_texts(&content)?,
                "rows" if wants_text => {
                    return Err(PyTypeError::new_err("give one column of strings, not a table"));
                }
                "numpy" => self.read_numpy(content.extract()?)?,
                "arrow" => self.read_arrow(&content, false)?,
                "table" => self.read_arrow(&content, true)?,
                "rows" => {
                    let (columns, rows) = content.extract()?;
                    self.hasher.columns.get_or_init(|| columns);
                    self.read_objects(&rows)?
                }
                _ => self.read_objects(&content)?,
            }
        }
        Ok(())
    }

    /// Reads `rows` rows through `digest`, on every core and without the GIL.
    fn hash_rows(
        &mut self,
        rows: usize,
        digest: &(dyn Fn(usize) -> Option<Digest> + Sync),
    ) -> PyResult<()> {
        (0..rows).step_by(PIECE_ROWS).try_for_each(|start| {
            self.push(Batch::Hashed(hash(self.py, start..rows.min(start + PIECE_ROWS), digest)))
        })
    }

    fn push(&mut self, batch: Batch) -> PyResult<()> {
        let is_full_piece = matches!(&batch, Batch::Hashed(piece) if piece.len() == PIECE_ROWS);
        if self.hasher.purpose == Purpose::Insert {
            let shape = batch.samples(self.hasher.engine).collect();
            // pandas types each chunk of a file by itself.
            if self.is_typed {
                self.shape.check_numbers_like(&shape).map_err(exception)?;
            }
            self.shape |= shape;
            self.shape.check_one_scale().map_err(exception)?;
        }
        self.rows += batch.len();
        if batch.len() > 0 {
            self.group.push(batch);
        }
        if is_full_piece || self.rows >= GROUP_ROWS { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> PyResult<()> {
        match std::mem::take(&mut self.rows) {
            0 => Ok(()),
            _ => {
                (self.take)(std::mem::take(&mut self.group)).and_then(|()| self.py.check_signals())
            }
        }
    }
}

fn hash(
    py: Python<'_>,
    rows: std::ops::Range<usize>,
    digest: &(dyn Fn(usize) -> Option<Digest> + Sync),
) -> Vec<Option<Digest>> {
    /// These rows cost several times what a plain key does, so fewer are worth the pool.
    const COST_IN_KEYS: usize = 8;
    match Effort::for_keys(rows.len() * COST_IN_KEYS) {
        Effort::Parallel => Effort::Parallel.run(py, || rows.into_par_iter().map(digest).collect()),
        effort => effort.run(py, || rows.map(digest).collect()),
    }
}
