//! The `CompactFilter` class: a `BloomFilter` that can only be asked.

use std::path::PathBuf;

use bloomline::Collector;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::collect::Collecting;
use crate::filter::BloomFilter;
use crate::settings::{Count, Hashing};
use crate::table::Bits;

/// A filter that is built once, by `from_keys`, and is a third smaller for that. It answers as a
/// BloomFilter does, and raises MismatchError for any call that would change it.
#[pyclass(frozen, extends = BloomFilter, module = "bloomline")]
pub struct CompactFilter;

#[pymethods]
impl CompactFilter {
    /// The compact filter of the keys of `column`; see `BloomFilter.from_keys`.
    #[staticmethod]
    #[pyo3(signature = (column, fp_rate = None, *, tokens = false, spool_dir = None, max_memory = None, **hashing))]
    fn from_keys<'py>(
        column: &Bound<'py, PyAny>,
        fp_rate: Option<f64>,
        tokens: bool,
        spool_dir: Option<PathBuf>,
        max_memory: Option<Count>,
        hashing: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, BloomFilter>> {
        let builder = Hashing::parse(hashing)?.builder(fp_rate);
        let finish = |mut collector: Collector| match collector.fits_in_memory()? {
            true => collector.finish_compact().map(Bits::Compact),
            false => collector.finish_compact_mapped().map(Bits::Mapped),
        };
        Collecting { builder, tokens, spool_dir, max_memory }.run(column, finish)
    }
}
