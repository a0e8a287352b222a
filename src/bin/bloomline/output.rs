//! Records on stdout, and messages on stderr.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bloomline::ingest::CsvHeader;
use same_file::Handle;

use crate::failure::{Failure, Outcome, refuse};

/// Writes at once, so that nothing waits in a buffer while the input is quiet. It goes round
/// `std::io::stdout`, which reports a write to a bad descriptor as a success.
pub fn print(bytes: &[u8]) -> Outcome<()> {
    if crate::process::stdout_was_closed() {
        return refuse("stdout is closed; to discard the output, send it to /dev/null");
    }
    let written = Handle::stdout().and_then(|stdout| Patient(stdout.as_file()).write_all(bytes));
    written.map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Failure::ReaderGone,
        _ => Failure::io("stdout")(error),
    })
}

/// If this fails, there is nowhere left to say so.
pub fn print_on_stderr(text: &str) {
    let _ =
        Handle::stderr().and_then(|stderr| Patient(stderr.as_file()).write_all(text.as_bytes()));
}

/// Waits for room in a pipe that another process has made non-blocking.
struct Patient<'a>(&'a File);

impl Write for Patient<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes) {
            #[cfg(unix)]
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                use rustix::event::{PollFd, PollFlags, poll};
                poll(&mut [PollFd::new(self.0, PollFlags::OUT)], None)?;
                // Which makes `write_all` try again.
                Err(ErrorKind::Interrupted.into())
            }
            result => result,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn check_stdout_is_not_read(files: &[PathBuf]) -> Outcome<()> {
    if crate::input::is_among_inputs(Handle::stdout(), files) {
        return refuse("stdout is also an input; write to another file");
    }
    Ok(())
}

/// `path` with its links followed, though the file that it leads to need not exist.
pub fn resolved(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let in_folder = || {
        Some(
            folder
                .canonicalize()
                .ok()?
                .join(path.read_link().ok().or(path.file_name().map(PathBuf::from))?),
        )
    };
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.into())
}

pub fn is_stderr(path: &Path) -> bool {
    path.is_file() && Handle::from_path(path).ok() == Handle::stderr().ok()
}

/// Refuses the files of these flags if writing one would harm an input, the output, a state, a
/// filter or another of them. The first is the filter or the state, which need not exist yet.
pub fn check_side_files(
    own: Option<&Path>,
    flagged: &[(&str, Option<&Path>)],
    inputs: &[PathBuf],
) -> Outcome<()> {
    let mut taken: Vec<&Path> = own.into_iter().collect();
    for (flag, path) in flagged.iter().filter_map(|&(flag, path)| Some((flag, path?))) {
        let is_same = |other: &&Path| {
            resolved(other) == resolved(path)
                || (path.is_file()
                    && other.is_file()
                    && same_file::is_same_file(other, path).unwrap_or(false))
        };
        let is_taken = (path.is_file() || !path.exists()) && taken.iter().any(is_same);
        let is_in_use = path.is_file()
            && (crate::input::is_among_inputs(Handle::from_path(path), inputs)
                || Handle::from_path(path).ok() == Handle::stdout().ok()
                || bloomline::FileType::of(path)?.is_some());
        if is_taken || is_in_use {
            return refuse(format!(
                "{flag} {} is an input, the output, a state, a filter or another flag's file; choose another",
                path.display()
            ));
        }
        taken.push(path);
    }
    Ok(())
}

/// The one header that the rows of several CSV inputs are printed under.
#[derive(Default)]
pub struct SingleHeader(Option<Arc<CsvHeader>>);

impl SingleHeader {
    /// For an output that may have its header already.
    pub fn under(printed: Option<Arc<CsvHeader>>) -> Self {
        Self(printed)
    }

    /// The row to print for an input's header: itself for the first, and nothing for the rest.
    pub fn admit<'a>(&mut self, header: &'a Arc<CsvHeader>) -> Outcome<&'a [u8]> {
        match &self.0 {
            Some(first) => Ok(first.check_same_columns(header).map(|()| &[][..])?),
            None => {
                self.0 = Some(header.clone());
                Ok(header.row())
            }
        }
    }
}
