//! Making sure that output has left our hands before the state says that it has.

use std::fs::File;
use std::time::Duration;

use same_file::Handle;

use crate::failure::{Failure, Outcome};

/// Syncs a regular file; other kinds have nothing to sync.
pub fn sync(file: &File) -> std::io::Result<()> {
    if file.metadata()?.is_file() { file.sync_data() } else { Ok(()) }
}

/// Waits until stdout is on disk, or its pipe or socket has been read empty. Returns false if `give_up`
/// says so first.
pub fn wait_for_stdout(give_up: impl Fn() -> bool) -> Outcome<bool> {
    Handle::stdout().and_then(|stdout| sync(stdout.as_file())).map_err(Failure::io("stdout"))?;
    let mut pause = Duration::from_micros(100);
    while pipe::has_unread_bytes()? {
        if give_up() {
            return Ok(false);
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(20));
    }
    Ok(true)
}

pub use pipe::stdout_is_pipe;

#[cfg(unix)]
mod pipe {
    use std::io::stdout;

    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    use rustix::fs::{FileType, fstat};

    use crate::failure::{Failure, Outcome};

    pub fn stdout_is_pipe() -> bool {
        fstat(stdout())
            .is_ok_and(|status| FileType::from_raw_mode(status.st_mode) == FileType::Fifo)
    }

    /// Fails if the reader has gone, even from an empty pipe: it may have died holding records.
    pub fn has_unread_bytes() -> Outcome<bool> {
        let failed = |error: rustix::io::Errno| Failure::io("stdout")(error.into());
        let stdout = stdout();
        let unread = match FileType::from_raw_mode(fstat(&stdout).map_err(failed)?.st_mode) {
            FileType::Fifo => rustix::io::ioctl_fionread(&stdout).map_err(failed)? > 0,
            FileType::Socket => crate::process::unsent_on_stdout(),
            _ => false,
        };
        let mut watched = [PollFd::new(&stdout, PollFlags::OUT)];
        rustix::io::retry_on_intr(|| poll(&mut watched, Some(&Timespec::default())))
            .map_err(failed)?;
        if watched[0].revents().intersects(PollFlags::ERR | PollFlags::HUP) {
            Err(Failure::ReaderGone)
        } else {
            Ok(unread)
        }
    }
}

/// Here a pipe cannot be asked what it holds, so a finished write has to do.
#[cfg(not(unix))]
mod pipe {
    pub fn stdout_is_pipe() -> bool {
        false
    }

    pub fn has_unread_bytes() -> crate::failure::Outcome<bool> {
        Ok(false)
    }
}
