//! Running engine calls without the GIL, on a pool that survives `fork`.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use pyo3::Python;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Fewer keys take microseconds, and getting the GIL back from a busy thread takes milliseconds.
const RELEASE_FROM_KEYS: usize = 4 << 10;

/// The engine shares no smaller batch, so those need not enter the pool.
const POOL_FROM_KEYS: usize = 128 << 10;

/// Ours rather than rayon's global pool, which a forked child could not replace.
static POOL: AtomicPtr<ThreadPool> = AtomicPtr::new(null_mut());

/// Engine calls that run without the GIL, and so may hold locks.
static RUNNING: AtomicUsize = AtomicUsize::new(0);

/// How much an engine call needs. Only a `Parallel` one may use rayon, and any that reads or
/// writes a whole table does.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Keeps the GIL.
    Brief,
    /// Releases the GIL, and runs on the calling thread.
    Serial,
    /// Releases the GIL, and runs in the pool.
    Parallel,
}

impl Effort {
    pub fn for_keys(count: usize) -> Self {
        match count {
            ..RELEASE_FROM_KEYS => Self::Brief,
            RELEASE_FROM_KEYS..POOL_FROM_KEYS => Self::Serial,
            _ => Self::Parallel,
        }
    }

    /// Runs `work`, which must not call Python or drop anything of Python's.
    pub fn run<R: Send>(self, py: Python<'_>, work: impl FnOnce() -> R + Send) -> R {
        if self == Self::Brief { work() } else { without_gil(py, || self.on_its_threads(work)) }
    }

    /// The part of [`run`](Self::run) that follows [`without_gil`].
    pub fn on_its_threads<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        if self == Self::Parallel { pool().install(work) } else { work() }
    }
}

/// Counts as one in a counter until it is dropped.
pub struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    /// It takes the GIL's token so that a holder of the GIL who reads zero can rely on it.
    pub fn new(_: Python<'_>, counter: &'a AtomicUsize) -> Self {
        counter.fetch_add(1, AcqRel);
        Self(counter)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
    }
}

/// A fork waits for `work` while it holds the GIL, so `work` must never want the GIL.
pub fn without_gil<R: Send>(py: Python<'_>, work: impl FnOnce() -> R + Send) -> R {
    let running = Counted::new(py, &RUNNING);
    py.detach(move || {
        let _running = running;
        work()
    })
}

fn pool() -> &'static ThreadPool {
    if POOL.load(Acquire).is_null() {
        let pool = ThreadPoolBuilder::new().thread_name(|index| format!("bloomline-{index}"));
        let pool = Box::into_raw(Box::new(pool.build().expect("cannot start threads")));
        if POOL.compare_exchange(null_mut(), pool, AcqRel, Acquire).is_err() {
            // SAFETY: another thread's pool won, so this box was never shared.
            drop(unsafe { Box::from_raw(pool) });
        }
    }
    // SAFETY: a published pool is never freed, and is unpublished only in a new child process,
    // whose one thread is not in this function.
    unsafe { &*POOL.load(Acquire) }
}

/// Makes `fork` wait for running calls, so that a child inherits no held lock and no half-made
/// change, and gives the child a pool of its own. Python's own fork hooks would not do: other
/// threads can run between them and the fork.
#[cfg(unix)]
pub fn prepare_for_forks() -> std::io::Result<()> {
    extern "C" fn before() {
        while RUNNING.load(Acquire) > 0 {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    }
    extern "C" fn in_child() {
        POOL.store(null_mut(), Release);
    }
    // SAFETY: the handlers only touch atomics and sleep, and Python never unloads an extension.
    match unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) } {
        0 => Ok(()),
        number => Err(std::io::Error::from_raw_os_error(number)),
    }
}
