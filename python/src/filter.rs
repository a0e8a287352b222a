//! The `BloomFilter` class.

use std::path::PathBuf;
use std::time::Duration;

use bloomline::{
    AnyFilter, BloomFilter as Engine, CapacityWatch, Collector, Digest, Error, Estimate, Header,
    KeyHasher, MappedFilter, WriteLock,
};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyList};

use crate::collect::Collecting;
use crate::column::{self, Batch};
use crate::compact::CompactFilter;
use crate::errors::{MismatchError, exception};
use crate::hasher::{Purpose, RowHasher};
use crate::object;
use crate::settings::{Count, Hashing};
use crate::shared::Shared;
use crate::table::{Bits, Table};
use crate::threads::Effort::{self, Brief, Parallel, Serial};

type Combine = fn(&mut Engine, &Engine) -> bloomline::Result<()>;

/// A set that finds every key it was given, and any other key at the rate `fp_rate`, while it
/// holds at most `capacity` distinct keys. Threads may share it.
#[pyclass(frozen, subclass, module = "bloomline")]
pub struct BloomFilter {
    /// Only `add` goes here directly; all else goes through [`Self::table`].
    unflushed: Shared<Table>,
    /// A copy, since hashing an object can run Python code and so must not be inside the table.
    hasher: KeyHasher,
    has_tokens: bool,
}

impl From<Table> for BloomFilter {
    fn from(table: Table) -> Self {
        Self {
            hasher: table.hasher(),
            has_tokens: table.header().spec.tokens,
            unflushed: Shared::new(table),
        }
    }
}

impl BloomFilter {
    /// The table, holding every key whose `add` has returned.
    #[inline(always)]
    fn table(&self, py: Python<'_>) -> &Shared<Table> {
        if self.unflushed.read(py, Brief, Table::has_queue) {
            self.unflushed.write(py, Brief, Table::flush);
        }
        &self.unflushed
    }

    /// The object for a table: a `CompactFilter` if it is compact.
    pub fn of_its_class(py: Python<'_>, table: Table) -> PyResult<Bound<'_, Self>> {
        if !table.header().spec.is_compact() {
            return Bound::new(py, Self::from(table));
        }
        let compact = PyClassInitializer::from(Self::from(table)).add_subclass(CompactFilter);
        Bound::new(py, compact).map(Bound::into_super)
    }

    /// The table for any call but a query. A mapped one is first verified whole.
    fn whole(&self, py: Python<'_>) -> PyResult<&Shared<Table>> {
        if self.unflushed.read(py, Brief, Table::is_mapped) {
            self.unflushed.write(py, Parallel, Table::make_whole)?;
        }
        Ok(self.table(py))
    }

    /// [`whole`](Self::whole), for a call that a compact filter cannot take.
    fn writable(&self, py: Python<'_>) -> PyResult<&Shared<Table>> {
        self.header(py).spec.check_takes_keys("the filter").map_err(exception)?;
        self.whole(py)
    }

    fn check_has_whole_keys(&self) -> PyResult<()> {
        match self.has_tokens {
            true => Err(MismatchError::new_err("the filter holds tokens; find them with `scan`")),
            false => Ok(()),
        }
    }

    /// One mask for a column, of which `answer` fills a group of batches at a time.
    fn mask<'py>(
        &self,
        column: &Bound<'py, PyAny>,
        hasher: &RowHasher<'_>,
        answer: impl Fn(&[Batch], Vec<(&Batch, &mut [bool])>) -> PyResult<()>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, mut masks) = (column.py(), Vec::new());
        column::for_each_group(column, hasher, &mut |batches| {
            column::mask(py, &batches, |parts| answer(&batches, parts)).map(|mask| masks.push(mask))
        })?;
        match masks.len() {
            0 => column::mask(py, &[], |_| Ok(())),
            1 => Ok(masks.remove(0)),
            _ => py.import("numpy")?.call_method1("concatenate", (masks,)),
        }
    }

    /// [`read`](Self::read), for work on all the bits.
    fn read_whole<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Table) -> PyResult<R> + Send,
    ) -> PyResult<R> {
        self.whole(py).and_then(|_| self.read(py, Parallel, work))
    }

    /// Runs `work` on the bits, and raises if a mapped file changed before or while it did.
    fn read<R: Send>(
        &self,
        py: Python<'_>,
        effort: Effort,
        work: impl FnOnce(&Table) -> PyResult<R> + Send,
    ) -> PyResult<R> {
        self.table(py).read(py, effort, |table| {
            table.check_file()?;
            work(table).and_then(|result| table.check_file().map(|()| result))
        })
    }

    /// [`read`](Self::read), for work that changes the bits.
    fn write<R: Send>(
        &self,
        py: Python<'_>,
        effort: Effort,
        work: impl FnOnce(&mut Table) -> PyResult<R> + Send,
    ) -> PyResult<R> {
        self.writable(py)?.write(py, effort, |table| {
            table.check_file()?;
            work(table).and_then(|result| table.check_file().map(|()| result))
        })
    }

    /// Runs `work` with the bits of another filter at hand, or gives `None` if it is this one.
    fn write_with<R: Send>(
        &self,
        py: Python<'_>,
        other: &Self,
        work: impl FnOnce(&mut Table, &Table) -> PyResult<R> + Send,
    ) -> PyResult<Option<R>> {
        let outcome = self.whole(py)?.write_with(py, other.whole(py)?, |ours, theirs| {
            ours.check_file().and(theirs.check_file())?;
            let result = work(ours, theirs)?;
            ours.check_file().and(theirs.check_file()).map(|()| result)
        });
        outcome.transpose()
    }

    /// Returns whether the key was added with nothing left to do or to raise.
    #[inline(always)]
    pub fn add_if_simple(&self, key: &Bound<'_, PyAny>) -> bool {
        let Some(digest) = object::common_digest(key, &self.hasher) else { return false };
        !self.has_tokens
            && !self
                .unflushed
                .write(key.py(), Brief, move |table| table.is_read_only() || table.enqueue(digest))
    }

    #[inline(always)]
    fn contains_digest(&self, py: Python<'_>, digest: Digest) -> PyResult<bool> {
        self.table(py).read(
            py,
            Brief,
            #[inline(always)]
            move |table| {
                table.check_file()?;
                table.header().shape.check_keys([digest]).map_err(exception)?;
                table.contains(digest)
            },
        )
    }

    #[inline(never)]
    fn contains_uncommon(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let (py, hasher) = (key.py(), RowHasher::new(&self.hasher, Purpose::Query));
        let Some(digest) = object::digest(key, &hasher)? else { return Ok(false) };
        Ok(self.contains_digest(py, digest)?
            || self.read(py, Brief, |table| table.contains_other_spelling(digest, &hasher))?)
    }

    fn made_by(
        py: Python<'_>,
        make: impl FnOnce() -> bloomline::Result<AnyFilter> + Send,
    ) -> PyResult<Bound<'_, Self>> {
        Self::of_its_class(py, Table::of(Parallel.run(py, make).map_err(exception)?.into()))
    }

    fn header(&self, py: Python<'_>) -> Header {
        self.table(py).read(py, Brief, |table| table.header())
    }

    fn estimate(&self, py: Python<'_>) -> PyResult<Estimate> {
        self.read(py, Parallel, Table::estimate)
    }

    #[cold]
    fn check_capacity(&self, py: Python<'_>) -> PyResult<()> {
        self.write(py, Parallel, Table::check_capacity)
    }

    fn combine(&self, py: Python<'_>, other: &Self, combine: Combine) -> PyResult<()> {
        self.writable(py).and(other.writable(py))?;
        let outcome = self.write_with(py, other, |ours, theirs| {
            ours.header().shape.check_numbers_like(&theirs.header().shape).map_err(exception)?;
            combine(ours.filter_mut(), theirs.filter()).map_err(exception)?;
            ours.capacity = CapacityWatch::default();
            ours.check_capacity()
        });
        outcome.map(drop)
    }

    fn combined(&self, py: Python<'_>, other: &Self, combine: Combine) -> PyResult<Self> {
        let copy =
            Self::from(self.writable(py).and_then(|_| self.read_whole(py, Table::try_clone))?);
        copy.combine(py, other, combine).map(|()| copy)
    }
}

#[pymethods]
impl BloomFilter {
    #[new]
    #[pyo3(signature = (capacity, fp_rate = None, *, tokens = false, **hashing))]
    fn new(
        capacity: Count,
        fp_rate: Option<f64>,
        tokens: bool,
        hashing: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let filter = Hashing::parse(hashing)?.builder(fp_rate).tokens(tokens).build(capacity.0);
        Ok(Table::empty(filter.map_err(exception)?).into())
    }

    /// A filter of the keys of `column`, sized for the distinct ones. It reads the column once,
    /// and keeps 16 bytes a key until the end: past 64 MiB, in a temporary file in `spool_dir`.
    /// A filter that would not fit in `max_memory`, or in what is free, is mapped from there too.
    /// With `tokens`, the keys are the lines of a list, whose entries `scan` then finds.
    #[staticmethod]
    #[pyo3(signature = (column, fp_rate = None, *, tokens = false, spool_dir = None, max_memory = None, **hashing))]
    fn from_keys<'py>(
        column: &Bound<'py, PyAny>,
        fp_rate: Option<f64>,
        tokens: bool,
        spool_dir: Option<PathBuf>,
        max_memory: Option<Count>,
        hashing: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Bound<'py, Self>> {
        let builder = Hashing::parse(hashing)?.builder(fp_rate);
        let finish = |mut collector: Collector| match collector.fits_in_memory()? {
            true => collector.finish().map(Bits::Writable),
            false => collector.finish_mapped().map(Bits::Mapped),
        };
        Collecting { builder, tokens, spool_dir, max_memory }.run(column, finish)
    }

    /// Reads a filter file into memory and verifies it. A compact one gives a CompactFilter.
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, Self>> {
        Self::made_by(py, || AnyFilter::load(path))
    }

    /// Maps a filter file, and verifies each piece when it is first needed. Processes share its
    /// memory; inserts never reach it. If the file is then changed in place, calls raise DamagedError.
    #[staticmethod]
    fn open_mapped(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, Self>> {
        // SAFETY: we cannot stop a program that rewrites the file. But blocks are plain words that
        // no address is taken from, and every call checks the file before it gives an answer.
        let mapped = Serial.run(py, || unsafe { MappedFilter::open(path) }).map_err(exception)?;
        Self::of_its_class(py, Table::of(Bits::Mapped(mapped)))
    }

    /// Verifies and copies the bytes of a filter file.
    #[staticmethod]
    fn from_bytes(py: Python<'_>, data: PyBackedBytes) -> PyResult<Bound<'_, Self>> {
        Self::made_by(py, || AnyFilter::from_bytes(&data))
    }

    /// Replaces the file at `path` atomically, after any other writer has finished. It never
    /// overwrites a file that is not a filter, and raises MismatchError if this filter was loaded
    /// from it and it has changed since.
    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        let save =
            |table: &Table| WriteLock::try_acquire(&path).and_then(|_lock| table.save(&path));
        // The engine would wait by itself, but deaf to Ctrl-C, and holding up this filter's inserts.
        loop {
            match self.table(py).read(py, Parallel, save) {
                Err(Error::Locked { .. }) => {
                    Serial.run(py, || std::thread::sleep(Duration::from_millis(10)))
                }
                saved => return saved.map_err(exception),
            }
            py.check_signals()?;
        }
    }

    /// The bytes of a filter file.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &self.read_whole(py, |table| Ok(table.to_bytes()))?))
    }

    /// All of `add`; see `quick_add`.
    fn _add(&self, py: Python<'_>, key: &Bound<'_, PyAny>) -> PyResult<()> {
        if self.has_tokens {
            return self.update(PyList::new(py, [key])?.as_any());
        }
        let hasher = RowHasher::new(&self.hasher, Purpose::Insert);
        let Some(digest) = object::digest(key, &hasher)? else { return Ok(()) };
        if self.unflushed.read(py, Brief, Table::is_read_only) {
            self.writable(py)?;
        }
        let may_be_overfull = self.unflushed.write(py, Brief, |table| table.enqueue(digest));
        if may_be_overfull { self.check_capacity(py) } else { Ok(()) }
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        self.check_has_whole_keys()?;
        match object::common_digest(key, &self.hasher) {
            Some(digest) => self.contains_digest(key.py(), digest),
            None => self.contains_uncommon(key),
        }
    }

    /// Adds every key of a column; nulls are skipped. Past capacity it adds them all and then
    /// raises CapacityError.
    fn update(&self, column: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, mut may_be_overfull) = (column.py(), false);
        let purpose = if self.has_tokens { Purpose::ReadText } else { Purpose::Insert };
        let held = self.header(py);
        held.spec.check_takes_keys("the filter").map_err(exception)?;
        column::for_each_group(column, &RowHasher::new(&self.hasher, purpose), &mut |batches| {
            // Integers and floats may mix within one column, but not with those of the filter.
            let given = batches.iter().flat_map(|batch| batch.samples(&self.hasher)).collect();
            held.shape.check_numbers_like(&given).map_err(exception)?;
            may_be_overfull =
                self.write(py, Effort::for_keys(column::rows(&batches)), |table| {
                    match self.has_tokens {
                        true => table.insert_lists(&batches)?,
                        false => table.insert_batches(&batches),
                    }
                    Ok(table.may_be_overfull())
                })?;
            Ok(())
        })?;
        if may_be_overfull { self.check_capacity(py) } else { Ok(()) }
    }

    /// A NumPy mask of the rows of a column whose key is in the filter; false for nulls.
    fn contains_many<'py>(&self, column: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        self.check_has_whole_keys()?;
        let hasher = RowHasher::new(&self.hasher, Purpose::Query);
        self.mask(column, &hasher, |batches, parts| {
            let effort = Effort::for_keys(column::rows(batches));
            self.read(column.py(), effort, |table| {
                let samples = batches.iter().flat_map(|batch| batch.samples(&self.hasher));
                let shape = table.header().shape;
                let fits = hasher.columns.get().map_or(Ok(()), |&it| shape.check_columns(it));
                fits.and_then(|()| shape.check_keys(samples)).map_err(exception)?;
                table.contains_batches(parts, &hasher, effort)
            })
        })
    }

    /// A NumPy mask of the strings of a column that mention one of its tokens; false for nulls.
    fn scan<'py>(&self, column: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        /// A line takes about as long as this many keys do.
        const COST_IN_KEYS: usize = 16;
        if !self.has_tokens {
            let advice = "build one from the list with `from_keys(lines, tokens=True)`";
            return Err(MismatchError::new_err(format!(
                "the filter holds whole keys, not tokens; {advice}"
            )));
        }
        self.mask(column, &RowHasher::new(&self.hasher, Purpose::ReadText), |batches, parts| {
            let effort = Effort::for_keys(column::rows(batches) * COST_IN_KEYS);
            self.read(column.py(), effort, |table| table.scan_batches(parts, effort))
        })
    }

    /// Removes every key.
    fn clear(&self, py: Python<'_>) -> PyResult<()> {
        self.write(py, Parallel, |table| {
            table.clear();
            Ok(())
        })
    }

    /// A copy in memory.
    fn copy<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Self>> {
        Self::of_its_class(py, self.read_whole(py, Table::try_clone)?)
    }

    /// An empty filter that can be merged with this one.
    fn empty_like(&self, py: Python<'_>) -> PyResult<Self> {
        Ok(Table::empty(Engine::like(&self.header(py)).map_err(exception)?).into())
    }

    /// About how many distinct keys it holds, read from its bits; infinite if all are set.
    fn estimated_count(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(self.estimate(py)?.count)
    }

    /// The chance that it now finds an absent key, read from its bits.
    fn estimated_fp_rate(&self, py: Python<'_>) -> PyResult<f64> {
        Ok(self.estimate(py)?.rate)
    }

    /// About how many keys are in both filters. Counting `self & other` would give too many.
    fn estimated_intersection_count(&self, py: Python<'_>, other: &Self) -> PyResult<f64> {
        self.writable(py).and(other.writable(py))?;
        let count = self.write_with(py, other, |ours, theirs| {
            ours.filter().estimate_intersection_count(theirs.filter()).map_err(exception)
        });
        count?.map_or_else(|| self.estimated_count(py), Ok)
    }

    /// The number of distinct keys that it is sized for.
    #[getter]
    fn capacity(&self, py: Python<'_>) -> u64 {
        self.header(py).capacity
    }

    /// The false-positive rate that was asked for.
    #[getter]
    fn fp_rate(&self, py: Python<'_>) -> f64 {
        self.header(py).rate
    }

    /// The size of its table in bytes.
    #[getter]
    fn nbytes(&self, py: Python<'_>) -> u64 {
        self.header(py).spec.bytes()
    }

    /// The kinds of key that it holds, of "text", "integer" and "structured".
    #[getter]
    fn kinds<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyFrozenSet>> {
        PyFrozenSet::new(py, self.header(py).kinds.iter().map(|kind| kind.to_string()))
    }

    fn __or__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.combined(py, other, Engine::union)
    }

    fn __and__(&self, py: Python<'_>, other: &Self) -> PyResult<Self> {
        self.combined(py, other, Engine::intersect)
    }

    fn __ior__(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        self.combine(py, other, Engine::union)
    }

    fn __iand__(&self, py: Python<'_>, other: &Self) -> PyResult<()> {
        self.combine(py, other, Engine::intersect)
    }

    fn __eq__(&self, py: Python<'_>, other: &Self) -> PyResult<bool> {
        Ok(self.write_with(py, other, |a, b| Ok(a.equals(b)))?.unwrap_or(true))
    }

    fn __copy__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, Self>> {
        self.copy(py)
    }

    fn __deepcopy__<'py>(&self, memo: &Bound<'py, PyAny>) -> PyResult<Bound<'py, Self>> {
        self.copy(memo.py())
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        Ok((py.get_type::<Self>().getattr("from_bytes")?, (self.to_bytes(py)?,)))
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        let Header { capacity, rate, spec, .. } = self.header(py);
        let class = if spec.is_compact() { "CompactFilter" } else { "BloomFilter" };
        let tokens = if spec.tokens { ", tokens=True" } else { "" };
        format!("{class}(capacity={capacity}, fp_rate={rate:e}{tokens})")
    }
}
