//! A value that Python threads share: guarded by the GIL while it can be, and else by a lock.
//!
//! Taking a lock for each single key would cost more than hashing it, and would keep the cache
//! miss of one call from overlapping the next.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Acquire};
use std::sync::{PoisonError, RwLock};

use pyo3::Python;

use crate::threads::{Counted, Effort, without_gil};

/// The closures given to it must not call Python, which could pass the GIL to another thread.
pub struct Shared<T> {
    value: UnsafeCell<T>,
    /// Calls that hold the lock or wait for it.
    visitors: AtomicUsize,
    lock: RwLock<()>,
}

// SAFETY: every access to the value is under the lock, or under the GIL with no visitor.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T: Send + Sync> Shared<T> {
    pub fn new(value: T) -> Self {
        Self { value: UnsafeCell::new(value), visitors: AtomicUsize::new(0), lock: RwLock::new(()) }
    }

    #[inline(always)]
    pub fn read<R: Send>(
        &self,
        py: Python<'_>,
        effort: Effort,
        work: impl FnOnce(&T) -> R + Send,
    ) -> R {
        if effort == Effort::Brief && self.is_guarded_by_gil(py) {
            // SAFETY: there is no visitor, none can start without the GIL, and `work` keeps it.
            return work(unsafe { &*self.value.get() });
        }
        self.visit(py, move |visit| visit.read(|value| effort.on_its_threads(|| work(value))))
    }

    #[inline(always)]
    pub fn write<R: Send>(
        &self,
        py: Python<'_>,
        effort: Effort,
        work: impl FnOnce(&mut T) -> R + Send,
    ) -> R {
        if effort == Effort::Brief && self.is_guarded_by_gil(py) {
            // SAFETY: there is no visitor, none can start without the GIL, and `work` keeps it.
            return work(unsafe { &mut *self.value.get() });
        }
        self.visit(py, move |visit| visit.write(|value| effort.on_its_threads(|| work(value))))
    }

    /// Runs `work` in the pool on this value and `other`, or gives `None` if they are the same.
    pub fn write_with<R: Send>(
        &self,
        py: Python<'_>,
        other: &Self,
        work: impl FnOnce(&mut T, &T) -> R + Send,
    ) -> Option<R> {
        let work =
            |ours: &mut T, theirs: &T| Effort::Parallel.on_its_threads(|| work(ours, theirs));
        let theirs = Visit::new(py, other);
        // Locking in the order of addresses keeps `a |= b` and `b |= a` from deadlocking.
        self.visit(py, |ours| match std::ptr::from_ref(self).cmp(&std::ptr::from_ref(other)) {
            std::cmp::Ordering::Less => Some(ours.write(|a| theirs.read(|b| work(a, b)))),
            std::cmp::Ordering::Greater => Some(theirs.read(|b| ours.write(|a| work(a, b)))),
            std::cmp::Ordering::Equal => None,
        })
    }

    #[inline(always)]
    fn is_guarded_by_gil(&self, _: Python<'_>) -> bool {
        cfg!(not(Py_GIL_DISABLED)) && self.visitors.load(Acquire) == 0
    }

    #[cold]
    #[inline(never)]
    fn visit<R: Send>(&self, py: Python<'_>, work: impl FnOnce(Visit<'_, T>) -> R + Send) -> R {
        let visit = Visit::new(py, self);
        without_gil(py, || work(visit))
    }
}

/// The right to take the lock once.
struct Visit<'a, T> {
    shared: &'a Shared<T>,
    _counted: Counted<'a>,
}

impl<'a, T> Visit<'a, T> {
    fn new(py: Python<'_>, shared: &'a Shared<T>) -> Self {
        Self { shared, _counted: Counted::new(py, &shared.visitors) }
    }

    fn read<R>(self, work: impl FnOnce(&T) -> R) -> R {
        let _guard = self.shared.lock.read().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps out other visitors that write, and being counted everyone else.
        work(unsafe { &*self.shared.value.get() })
    }

    fn write<R>(self, work: impl FnOnce(&mut T) -> R) -> R {
        let _guard = self.shared.lock.write().unwrap_or_else(PoisonError::into_inner);
        // SAFETY: the lock keeps out other visitors, and being counted everyone else.
        work(unsafe { &mut *self.shared.value.get() })
    }
}
