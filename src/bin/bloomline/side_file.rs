//! A file that a long run writes beside its output, and that another program may rotate.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use same_file::Handle;

use crate::delivery;
use crate::failure::{Failure, Outcome};

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// logrotate renames a file and then creates the new one, and fails if we have done that first.
const CREATE_AFTER: Duration = Duration::from_secs(1);

pub struct SideFile {
    path: PathBuf,
    out: BufWriter<File>,
    /// What each new file starts with, such as a CSV header.
    pub heading: Vec<u8>,
    looked_at: Instant,
    missing_since: Option<Instant>,
    has_failed_to_reopen: bool,
}

/// Always appending, or a truncation by another program would leave a hole.
fn open(path: &Path) -> io::Result<BufWriter<File>> {
    File::options()
        .create(true)
        .append(true)
        .open(path)
        .map(|file| BufWriter::with_capacity(256 << 10, file))
}

impl SideFile {
    pub fn open(path: &Path, appends: bool) -> Outcome<Self> {
        // Through stderr's own descriptor, so that neither writes over the other.
        let is_stderr = crate::output::is_stderr(path);
        let shared = || Ok(BufWriter::new(Handle::stderr()?.as_file().try_clone()?));
        let out =
            if is_stderr { shared() } else { open(path) }.map_err(Failure::io(path.display()))?;
        if !appends && !is_stderr && path.is_file() {
            File::create(path).map_err(Failure::io(path.display()))?;
        }
        let (path, heading, looked_at) = (path.into(), Vec::new(), Instant::now());
        Ok(Self { path, out, heading, looked_at, missing_since: None, has_failed_to_reopen: false })
    }

    pub fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Outcome<()> {
        let length =
            self.out.get_ref().metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        let heading = if length == Some(0) { &self.heading[..] } else { &[] };
        let written = self.out.write_all(heading).and_then(|()| write(&mut self.out));
        let written = written.and_then(|()| self.out.flush());
        // Half a line would spoil the next.
        if let (Err(_), Ok(file)) = (&written, self.out.get_ref().try_clone()) {
            let _ = length.map(|length| file.set_len(length));
            let emptied = BufWriter::with_capacity(self.out.capacity(), file);
            let _ = std::mem::replace(&mut self.out, emptied).into_parts();
        }
        written.map_err(Failure::io(self.path.display()))
    }

    pub fn sync(&self) -> Outcome<()> {
        delivery::sync(self.out.get_ref()).map_err(Failure::io(self.path.display()))
    }

    /// Goes on in a new file if the name no longer leads to this one. Until it can, it keeps the old.
    pub fn follow_rotation(&mut self) {
        if self.looked_at.elapsed() >= LOOK_EVERY {
            self.look();
        }
    }

    pub fn look(&mut self) {
        self.looked_at = Instant::now();
        match self.reopen_if_moved() {
            Ok(()) => self.has_failed_to_reopen = false,
            Err(_) if self.has_failed_to_reopen => {}
            Err(error) => {
                crate::say(format_args!(
                    "{}: {error}; writing to the old file meanwhile",
                    self.path.display()
                ));
                self.has_failed_to_reopen = true;
            }
        }
    }

    fn reopen_if_moved(&mut self) -> io::Result<()> {
        let file = self.out.get_ref();
        if !file.metadata()?.is_file() {
            return Ok(());
        }
        #[cfg(unix)]
        let has_name = std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0;
        #[cfg(not(unix))]
        let has_name = true;
        if has_name
            && !self.path.exists()
            && self.missing_since.get_or_insert(self.looked_at).elapsed() < CREATE_AFTER
        {
            return Ok(());
        }
        let named = open(&self.path)?;
        self.missing_since = None;
        if Handle::from_file(named.get_ref().try_clone()?)? != Handle::from_file(file.try_clone()?)?
        {
            // The state may be saved next, and counts on what the old file has.
            delivery::sync(file)?;
            self.out = named;
        }
        Ok(())
    }
}
