//! The `Deduper` class, and the deliveries that make a failed sink safe.

use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bloomline::{Deduper as Engine, Digest, KeyHasher, Keys};
use pyo3::exceptions::{PyRuntimeError, PyRuntimeWarning, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use crate::column::{self, Batch, with_keys};
use crate::errors::exception;
use crate::hasher::{Purpose, RowHasher};
use crate::object;
use crate::settings::{Count, Hashing};
use crate::shared::Shared;
use crate::threads::Effort::{self, Brief, Parallel, Serial};

#[derive(FromPyObject)]
enum Window {
    #[pyo3(annotation = "timedelta")]
    Length(Duration),
    #[pyo3(annotation = "float")]
    Seconds(f64),
}

/// Tells the first sighting of each key from its repeats, for as long as a stream lasts. It grows
/// as needed, and drops a new key at most at the rate `fp_rate`. Threads may share it.
#[pyclass(frozen, module = "bloomline")]
pub struct Deduper {
    state: Shared<State>,
    hasher: KeyHasher,
    has_window: bool,
}

struct State {
    /// `None` once it is closed.
    engine: Option<Engine>,
    open_deliveries: usize,
    /// The process that locked the state file, if there is one.
    file_owner: Option<u32>,
}

impl State {
    fn engine(&mut self) -> PyResult<&mut Engine> {
        self.engine.as_mut().ok_or_else(|| PyValueError::new_err("the deduper is closed"))
    }

    fn is_forked_copy(&self) -> bool {
        self.file_owner.is_some_and(|owner| owner != std::process::id())
    }

    fn close(&mut self) {
        // Dropping a forked child's copy would remove the lock that its parent relies on.
        if self.is_forked_copy() {
            std::mem::forget(self.engine.take());
        }
        self.engine = None;
    }
}

impl Drop for State {
    fn drop(&mut self) {
        self.close();
    }
}

fn warn_of_limit(py: Python<'_>) -> PyResult<()> {
    let message = c"the deduper is at max_memory: repeats of new keys now pass";
    PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), message, 1)
}

impl Deduper {
    #[inline(always)]
    fn digest(&self, key: &Bound<'_, PyAny>) -> PyResult<Option<Digest>> {
        match object::common_digest(key, &self.hasher) {
            None => object::digest(key, &RowHasher::new(&self.hasher, Purpose::Deduplicate)),
            digest => Ok(digest),
        }
    }

    /// Reads all of a column before any of it is judged, so that a bad row costs no other row.
    fn read(&self, column: &Bound<'_, PyAny>) -> PyResult<Vec<Batch>> {
        let mut batches = Vec::new();
        column::for_each_group(
            column,
            &RowHasher::new(&self.hasher, Purpose::Deduplicate),
            &mut |group| {
                batches.extend(group);
                Ok(())
            },
        )?;
        Ok(batches)
    }

    /// The time of each of so many `rows`.
    fn read_times(
        &self,
        times: &Bound<'_, PyAny>,
        rows: usize,
    ) -> PyResult<Vec<Option<SystemTime>>> {
        /// NumPy's "not a time".
        const NAT: i64 = i64::MIN;
        if !self.has_window {
            return Err(PyValueError::new_err("times are for a window; give the deduper one"));
        }
        let counts =
            times.py().import("bloomline._values")?.call_method1("microseconds", (times,))?;
        let counts = counts.cast::<PyBytes>()?.as_bytes().as_chunks().0;
        if counts.len() != rows {
            return Err(PyValueError::new_err(format!(
                "there are {rows} rows, but {} times",
                counts.len()
            )));
        }
        let time = |&bytes| match i64::from_le_bytes(bytes) {
            NAT => None,
            count @ ..0 => UNIX_EPOCH.checked_sub(Duration::from_micros(count.unsigned_abs())),
            count => UNIX_EPOCH.checked_add(Duration::from_micros(count as u64)),
        };
        Ok(counts.iter().map(time).collect())
    }

    /// The mask of first sightings. Given `delivery`, it opens one and adds their digests to it.
    fn judge<'py>(
        &self,
        column: &Bound<'py, PyAny>,
        times: Option<&Bound<'py, PyAny>>,
        delivery: Option<&mut Vec<Option<Digest>>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, batches) = (column.py(), self.read(column)?);
        let times =
            times.map(|times| self.read_times(times, column::rows(&batches))).transpose()?;
        // Judging uses no other thread.
        let effort = Effort::for_keys(column::rows(&batches)).min(Serial);
        column::mask(py, &batches, |mut parts| {
            let is_delivery = delivery.is_some();
            let reached_limit = self.state.write(py, effort, |state| {
                let engine = state.engine()?;
                let was_at_limit = engine.has_hit_memory_limit();
                let mut times = times.as_deref();
                for (batch, first) in &mut parts {
                    match times.as_mut().and_then(|times| times.split_off(..first.len())) {
                        Some(times) => {
                            with_keys!(*batch, |keys| engine.first_seen_at(keys, times, first))
                        }
                        None => with_keys!(*batch, |keys| engine.first_seen(keys, first)),
                    }
                }
                let reached_limit = engine.has_hit_memory_limit() && !was_at_limit;
                if let Some(digests) = delivery {
                    *digests = self.digests_of_firsts(&parts);
                }
                state.open_deliveries += usize::from(is_delivery);
                PyResult::Ok(reached_limit)
            })?;
            // If Ctrl-C came meanwhile, or the warning is made to raise, the caller never gets the mask.
            py.check_signals()
                .and_then(|()| if reached_limit { warn_of_limit(py) } else { Ok(()) })
                .inspect_err(|_| self.refuse_parts(py, &parts, is_delivery))
        })
    }

    fn digests_of_firsts(&self, parts: &[(&Batch, &mut [bool])]) -> Vec<Option<Digest>> {
        let mut digests = Vec::new();
        for (batch, first) in parts {
            let rows = (0..batch.len()).filter(|&row| first[row]);
            with_keys!(batch, |keys| {
                digests.extend(rows.map(|row| Some(self.hasher.digest(keys.key(row)?))))
            });
        }
        digests
    }

    /// Takes back the rows of each batch where its mask is true.
    fn refuse_parts(
        &self,
        py: Python<'_>,
        parts: &[(&Batch, impl AsRef<[bool]> + Sync)],
        ends_delivery: bool,
    ) {
        let rows = parts.iter().map(|(batch, _)| batch.len()).sum();
        self.state.write(py, Effort::for_keys(rows).min(Serial), |state| {
            state.open_deliveries -= usize::from(ends_delivery);
            // A closed deduper saves nothing, so it has nothing to take back.
            if let Some(engine) = &mut state.engine {
                for (batch, first) in parts {
                    with_keys!(batch, |keys| engine.refuse(keys, first.as_ref()));
                }
            }
        });
    }
}

#[pymethods]
impl Deduper {
    #[new]
    #[pyo3(signature = (
        fp_rate = None, *, state = None, window = None, expected_count = None, max_memory = None,
        key_rule = "", allow_missing = false, sliding = false, keyless = "pass", **hashing
    ))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keyword arguments")]
    fn new(
        py: Python<'_>,
        fp_rate: Option<f64>,
        state: Option<PathBuf>,
        window: Option<Window>,
        expected_count: Option<Count>,
        max_memory: Option<Count>,
        key_rule: &str,
        allow_missing: bool,
        sliding: bool,
        keyless: &str,
        hashing: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let Hashing { hash, seed: None, normalization, blocks_per_key: None } =
            Hashing::parse(hashing)?
        else {
            return Err(PyTypeError::new_err(
                "a deduper takes no seed and no blocks_per_key; it picks its own",
            ));
        };
        let mut options = Engine::options()
            .normalization(normalization)
            .key_rule(key_rule)
            .allow_missing(allow_missing)
            .sliding(sliding)
            .keyless(keyless.parse().map_err(exception)?);
        if let Some(rate) = fp_rate {
            options = options.rate(rate);
        }
        if let Some(hash) = hash {
            options = options.hash(hash);
        }
        if let Some(Count(count)) = expected_count {
            options = options.expected_count(count);
        }
        if let Some(Count(bytes)) = max_memory {
            options = options.max_memory(bytes);
        }
        // The engine refuses a window of zero, and says what it takes.
        options = match window {
            Some(Window::Length(length)) => options.window(length),
            Some(Window::Seconds(seconds)) => {
                options.window(Duration::try_from_secs_f64(seconds).unwrap_or_default())
            }
            None => options,
        };
        let file_owner = state.is_some().then(std::process::id);
        let engine = Parallel.run(py, || match state {
            Some(path) => options.open(path),
            None => options.build(),
        });
        let engine = engine.map_err(exception)?;
        Ok(Self {
            hasher: *engine.hasher(),
            has_window: engine.stats().window.is_some(),
            state: Shared::new(State { engine: Some(engine), open_deliveries: 0, file_owner }),
        })
    }

    /// A NumPy mask of the rows whose key is new, which are remembered; true for nulls. A call
    /// that raises has remembered none. If the rows cannot be delivered, `refuse` them before a
    /// retry, or use `deliver`. With `times`, the window runs on each row's own.
    #[pyo3(signature = (column, *, times = None))]
    fn first_seen<'py>(
        &self,
        column: &Bound<'py, PyAny>,
        times: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        self.judge(column, times, None)
    }

    /// Whether `key` is new, which is then remembered; true for a null.
    #[pyo3(signature = (key, /, *, time = None))]
    fn add(&self, key: &Bound<'_, PyAny>, time: Option<&Bound<'_, PyAny>>) -> PyResult<bool> {
        let (py, digest) = (key.py(), self.digest(key)?);
        let times =
            time.map(|time| self.read_times(PyTuple::new(py, [time])?.as_any(), 1)).transpose()?;
        let (is_first, reached_limit) = self.state.write(py, Brief, |state| {
            let (engine, mut first) = (state.engine()?, [false]);
            let was_at_limit = engine.has_hit_memory_limit();
            match times {
                Some(times) => engine.first_seen_at([digest], &times, &mut first),
                None => engine.first_seen([digest], &mut first),
            }
            PyResult::Ok((first[0], engine.has_hit_memory_limit() && !was_at_limit))
        })?;
        // If the warning is made to raise, the key is still new, since there was no room to learn it.
        if reached_limit { warn_of_limit(py).map(|()| is_first) } else { Ok(is_first) }
    }

    /// Whether `add` would now say that `key` is a repeat. Nothing is remembered.
    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let digest = self.digest(key)?;
        self.state.write(key.py(), Brief, |state| {
            state.engine().map(|engine| digest.is_some_and(|digest| engine.contains(digest)))
        })
    }

    /// Takes back the rows of `column` where `first` is true: each is new once more.
    fn refuse(&self, column: &Bound<'_, PyAny>, first: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, batches) = (column.py(), self.read(column)?);
        let first = py.import("numpy")?.call_method1("asarray", (first, "?"))?;
        let first = first.call_method0("tobytes")?.cast_into::<PyBytes>()?;
        let (mut first, rows) = (first.as_bytes().iter(), column::rows(&batches));
        if first.len() != rows {
            let message = format!("the column has {rows} rows, but the mask has {}", first.len());
            return Err(PyValueError::new_err(message));
        }
        let mut part = |rows| first.by_ref().take(rows).map(|&byte| byte != 0).collect();
        let parts: Vec<(_, Vec<bool>)> =
            batches.iter().map(|batch| (batch, part(batch.len()))).collect();
        self.refuse_parts(py, &parts, false);
        Ok(())
    }

    /// A context manager that gives the mask of `first_seen`, and refuses its rows if the block
    /// raises, so that a retry loses no record.
    #[pyo3(signature = (column, *, times = None))]
    fn deliver(this: Py<Self>, column: Py<PyAny>, times: Option<Py<PyAny>>) -> Delivery {
        Delivery { deduper: this, column: Some(column), times, firsts: None }
    }

    /// Saves the state atomically, if it has a file; nothing else does. Call it only when the
    /// sink holds every record so far.
    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        self.state.write(py, Parallel, |state| {
            if state.open_deliveries > 0 {
                return Err(PyRuntimeError::new_err(
                    "a delivery is still open and may yet fail; commit after its `with` block",
                ));
            }
            if state.is_forked_copy() {
                return Err(PyRuntimeError::new_err(
                    "the state file belongs to the parent process; open another in the child",
                ));
            }
            state.engine()?.commit().map_err(exception)
        })
    }

    /// What it holds, and what it has done since it was opened.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = self.state.write(py, Brief, |state| state.engine().map(|it| it.stats()))?;
        let dict = PyDict::new(py);
        dict.set_item("read", stats.read)?;
        dict.set_item("emitted", stats.emitted)?;
        dict.set_item("dropped", stats.dropped)?;
        dict.set_item("late", stats.late)?;
        dict.set_item("unlearned", stats.unlearned)?;
        dict.set_item("expected_lost", stats.expected_lost)?;
        dict.set_item("keys", stats.keys)?;
        dict.set_item("nbytes", stats.memory)?;
        dict.set_item("estimated_fp_rate", stats.current_rate)?;
        Ok(dict)
    }

    /// Frees its memory and its state file, without committing.
    fn close(&self, py: Python<'_>) {
        self.state.write(py, Brief, State::close);
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*exception))]
    fn __exit__(&self, exception: &Bound<'_, PyTuple>) {
        self.close(exception.py());
    }
}

/// One batch on its way to a sink. See `Deduper.deliver`.
#[pyclass(module = "bloomline._native")]
pub struct Delivery {
    deduper: Py<Deduper>,
    column: Option<Py<PyAny>>,
    times: Option<Py<PyAny>>,
    /// Digests rather than the column and the mask, both of which the block may change.
    firsts: Option<Vec<Option<Digest>>>,
}

#[pymethods]
impl Delivery {
    fn __enter__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let used = || PyRuntimeError::new_err("a delivery is used once; call deliver() again");
        let (column, mut firsts) = (self.column.take().ok_or_else(used)?, Vec::new());
        let times = self.times.as_ref().map(|times| times.bind(py));
        let mask = self.deduper.get().judge(column.bind(py), times, Some(&mut firsts))?;
        self.firsts = Some(firsts);
        Ok(mask)
    }

    #[pyo3(signature = (*exception))]
    fn __exit__(&mut self, exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        let has_failed = !exception.get_item(0)?.is_none();
        if let Some(firsts) = self.firsts.take() {
            let firsts = Batch::Hashed(firsts);
            let refused = has_failed.then(|| (&firsts, vec![true; firsts.len()]));
            self.deduper.get().refuse_parts(exception.py(), refused.as_slice(), true);
        }
        Ok(())
    }
}
