//! SIGTERM and SIGHUP as a request to finish, for runs that pass records on. SIGINT keeps its
//! default: Ctrl-C kills the reader of our output too, so nothing may be saved after it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::failure::Outcome;

/// Files can be read again, so they get only long enough for a small one to finish.
const FILE_GRACE: Duration = Duration::from_millis(250);

/// What a pipe's writer has handed over is lost unless we pass it on. A service manager signals
/// both of us at once, so the writer gets this long to flush...
const PIPE_GRACE: Duration = Duration::from_secs(10);

/// ...unless it stays silent for this long.
const QUIET: Duration = Duration::from_secs(2);

/// How long each later step may take: passing on what was read, and waiting for it to be taken.
pub const OUTPUT_GRACE: Duration = Duration::from_secs(2);

static REQUEST: OnceLock<(i32, Instant)> = OnceLock::new();
static LEFT_QUIET_PIPE: AtomicBool = AtomicBool::new(false);
static LEFT_WORK: AtomicBool = AtomicBool::new(false);
static IS_SAVING: AtomicBool = AtomicBool::new(false);

/// How long ago the request came, if it has.
pub fn requested() -> Option<Duration> {
    REQUEST.get().map(|(_, at)| at.elapsed())
}

fn stops_after(reads_files: bool) -> Duration {
    if reads_files { FILE_GRACE } else { PIPE_GRACE + OUTPUT_GRACE }
}

/// Starts to watch for the signals, but for any that we were started to ignore, as by `nohup`.
#[cfg(unix)]
pub fn watch(reads_files: bool) -> Outcome<()> {
    use signal_hook::consts::{SIGHUP, SIGTERM};

    let failed = || crate::failure::Failure::io("watching for signals");
    let watched = [SIGTERM, SIGHUP].into_iter().filter(|&it| !crate::process::ignores(it));
    let mut signals = signal_hook::iterator::Signals::new(watched).map_err(failed())?;
    let watch = move || {
        let Some(signal) = signals.forever().next() else { return };
        REQUEST.get_or_init(|| (signal, Instant::now()));
        // A write to a pipe that nobody reads never returns, and no flag can end it.
        std::thread::sleep(stops_after(reads_files) + 3 * OUTPUT_GRACE / 2);
        while IS_SAVING.load(Relaxed) {
            std::thread::sleep(OUTPUT_GRACE);
        }
        die()
    };
    std::thread::Builder::new().spawn(watch).map(drop).map_err(failed())
}

#[cfg(not(unix))]
pub fn watch(_: bool) -> Outcome<()> {
    Ok(())
}

/// Whether to stop reading a pipe that has been `silent` for so long.
pub fn ends_pipe(silent: Duration) -> bool {
    let ending = match requested() {
        Some(since) if since >= PIPE_GRACE => &LEFT_WORK,
        Some(since) if since.min(silent) >= QUIET => &LEFT_QUIET_PIPE,
        _ => return false,
    };
    ending.store(true, Relaxed);
    true
}

/// Whether to stop now, whatever input is left.
pub fn ends_run(reads_files: bool) -> bool {
    let is_due = requested().is_some_and(|since| since >= stops_after(reads_files));
    if is_due {
        leave_work();
    }
    is_due
}

/// Notes that the run will end with input unread or output not taken.
pub fn leave_work() {
    LEFT_WORK.store(true, Relaxed);
}

pub fn has_left_work() -> bool {
    LEFT_WORK.load(Relaxed)
}

/// Whether the request, rather than the input's writer, ended the input.
pub fn has_ended_input() -> bool {
    has_left_work() || LEFT_QUIET_PIPE.load(Relaxed)
}

/// Runs a save, which takes as long as the state is large, and is not cut short.
pub fn saving<T>(save: impl FnOnce() -> T) -> T {
    IS_SAVING.store(true, Relaxed);
    let result = save();
    IS_SAVING.store(false, Relaxed);
    result
}

/// Ends the process as the signal would have, so that its parent knows that it did not finish.
pub fn die() -> ! {
    #[cfg(unix)]
    if let Some(&(signal, _)) = REQUEST.get() {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::abort()
}
