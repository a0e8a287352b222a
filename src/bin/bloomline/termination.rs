//! SIGTERM as a request to finish. SIGINT keeps its default: Ctrl-C kills the reader of our output
//! too, so nothing may be saved after it.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::failure::Outcome;

static BLOCKING: AtomicBool = AtomicBool::new(false);

/// Runs a call that waits for another program. SIGTERM ends the process in it, after a while.
pub fn may_block<T>(call: impl FnOnce() -> T) -> T {
    BLOCKING.store(true, Relaxed);
    let result = call();
    BLOCKING.store(false, Relaxed);
    result
}

pub struct Termination {
    requested: Arc<AtomicBool>,
    noticed_at: OnceCell<Instant>,
}

impl Termination {
    pub fn watch() -> Outcome<Self> {
        let requested = Arc::new(AtomicBool::new(false));
        #[cfg(unix)]
        {
            /// A write to a pipe that nobody reads never returns, and no flag can end it.
            const FORCE_AFTER: Duration = Duration::from_secs(5);
            let failed = || crate::failure::Failure::io("watching for SIGTERM");
            let mut signals = signal_hook::iterator::Signals::new([signal_hook::consts::SIGTERM])
                .map_err(failed())?;
            let requested = requested.clone();
            let watch = move || {
                signals.forever().next();
                requested.store(true, Relaxed);
                loop {
                    std::thread::sleep(FORCE_AFTER);
                    if BLOCKING.load(Relaxed) {
                        Self::die();
                    }
                }
            };
            std::thread::Builder::new().spawn(watch).map_err(failed())?;
        }
        Ok(Self { requested, noticed_at: OnceCell::new() })
    }

    /// Whether SIGTERM has come, and was first noticed at least `grace` ago.
    pub fn has_waited(&self, grace: Duration) -> bool {
        self.requested.load(Relaxed) && self.noticed_at.get_or_init(Instant::now).elapsed() >= grace
    }

    /// Ends the process as SIGTERM would have, so that its parent knows that it did not finish.
    pub fn die() -> ! {
        #[cfg(unix)]
        let _ = signal_hook::low_level::emulate_default_handler(signal_hook::consts::SIGTERM);
        std::process::abort()
    }
}
