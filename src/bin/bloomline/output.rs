//! Records on stdout.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bloomline::ingest::CsvHeader;
use same_file::Handle;

use crate::failure::{Failure, Outcome, refuse};
use crate::termination::may_block;

/// Writes at once, so that nothing waits in a buffer while the input is quiet. It goes round
/// `std::io::stdout`, which reports a write to a bad descriptor as a success.
pub fn print(bytes: &[u8]) -> Outcome<()> {
    let written = may_block(|| Handle::stdout()?.as_file().write_all(bytes));
    written.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ReaderGone,
        _ => Failure::io("stdout")(error),
    })
}

/// The last byte of an output that is being appended to, if it is a regular file that can be read.
pub fn last_byte(path: &Path) -> Option<u8> {
    let mut file = path.is_file().then(|| File::open(path).ok())??;
    let mut last = [0];
    file.seek(SeekFrom::End(-1)).and_then(|_| file.read_exact(&mut last)).ok().map(|()| last[0])
}

pub fn check_stdout_is_not_read(files: &[PathBuf]) -> Outcome<()> {
    if crate::input::is_among_inputs(Handle::stdout(), files) {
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
