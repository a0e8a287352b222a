//! Records on stdout.

use std::io::{ErrorKind, Write, stdout};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bloomline::ingest::CsvHeader;

use crate::failure::{Failure, Outcome, refuse};

static PRINTING: AtomicBool = AtomicBool::new(false);

/// Whether a write to stdout is under way.
#[cfg(unix)]
pub fn is_printing() -> bool {
    PRINTING.load(Relaxed)
}

/// Writes and flushes, so that nothing waits in a buffer while the input is quiet.
pub fn print(bytes: &[u8]) -> Outcome<()> {
    let mut stdout = stdout().lock();
    PRINTING.store(true, Relaxed);
    let written = stdout.write_all(bytes).and_then(|()| stdout.flush());
    PRINTING.store(false, Relaxed);
    written.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ReaderGone,
        _ => Failure::io("stdout")(error),
    })
}

pub fn check_stdout_is_not_read(files: &[PathBuf]) -> Outcome<()> {
    if crate::input::is_among_inputs(same_file::Handle::stdout(), files) {
        return refuse("stdout is also an input; write to another file");
    }
    Ok(())
}

/// The one header that the rows of several CSV inputs are printed under.
#[derive(Default)]
pub struct SingleHeader(Option<Arc<CsvHeader>>);

impl SingleHeader {
    /// The row to print for an input's header: itself for the first, and nothing for the rest.
    pub fn admit(&mut self, header: Arc<CsvHeader>) -> Outcome<&[u8]> {
        match &mut self.0 {
            Some(first) => Ok(first.check_same_columns(&header).map(|()| &[][..])?),
            none => Ok(none.insert(header).row()),
        }
    }
}
