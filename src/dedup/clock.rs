//! Arrival time.

use std::time::{Instant, SystemTime};

/// The time at which records arrive. Any `FnMut() -> SystemTime` is one, which lets a test or a
/// simulation set the time. If it ever goes back, the window forgets every key.
pub trait Clock: Send + Sync {
    /// The time now.
    fn now(&mut self) -> SystemTime;
}

impl<F: FnMut() -> SystemTime + Send + Sync> Clock for F {
    fn now(&mut self) -> SystemTime {
        self()
    }
}

/// The wall clock, so that downtime and suspension count, but never slower than real time, so that
/// a step back does not stretch a window.
pub(super) fn system_clock() -> impl Clock {
    let mut anchor = (SystemTime::now(), Instant::now());
    move || {
        let (wall, steady) = (SystemTime::now(), anchor.0 + anchor.1.elapsed());
        if wall > steady {
            anchor = (wall, Instant::now());
        }
        wall.max(steady)
    }
}
