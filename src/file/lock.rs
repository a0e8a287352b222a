//! Locking out other writers of a file.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use same_file::Handle;

use super::{access, leftovers};
use crate::error::{Error, Result};

/// The files that this process has locked for callers, with its id, since a fork copies the set.
static HELD: Mutex<BTreeSet<(u32, PathBuf)>> = Mutex::new(BTreeSet::new());

fn held() -> MutexGuard<'static, BTreeSet<(u32, PathBuf)>> {
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The right to replace one file. Hold it from loading to saving, and other writers wait their
/// turn rather than make the save fail.
///
/// The lock is on a side file, `NAME.lock`, since saving gives the file itself a new inode. The
/// system releases it when the process ends. Readers need no lock.
///
/// ```
/// use bloomline::{BloomFilter, WriteLock};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("ids.bloom");
/// # BloomFilter::new(100, 1e-6)?.save(&path)?;
/// let _lock = WriteLock::acquire(&path)?;
/// let mut filter = BloomFilter::load(&path)?;
/// filter.insert("alice");
/// filter.save(&path)?;
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Debug)]
pub struct WriteLock {
    /// The file as the caller named it, for messages.
    pub(super) name: PathBuf,
    pub(super) target: PathBuf,
    /// `None` if another value in this process holds the lock.
    side_file: Option<Handle>,
}

impl WriteLock {
    /// Waits until no other writer holds the lock on `path`, and takes it.
    pub fn acquire(path: impl AsRef<Path>) -> Result<Self> {
        Self::take(path.as_ref(), wait_for).map(Self::announced)
    }

    /// Takes the lock on `path`, or fails with [`Error::Locked`].
    pub fn try_acquire(path: impl AsRef<Path>) -> Result<Self> {
        Self::take(path.as_ref(), File::try_lock).map(Self::announced)
    }

    /// The folder that holds the locked file, after following links.
    pub fn folder(&self) -> &Path {
        self.target.parent().unwrap_or(&self.target)
    }

    /// The lock for one save. Its caller may hold the lock already, and must not wait for itself.
    pub(super) fn for_saving(path: &Path) -> Result<Self> {
        let target = resolve(path).map_err(Error::io(path))?;
        if held().contains(&(std::process::id(), target.clone())) {
            return Ok(Self { name: path.to_owned(), target, side_file: None });
        }
        Self::take(path, wait_for)
    }

    fn announced(self) -> Self {
        held().insert((std::process::id(), self.target.clone()));
        self
    }

    fn take(path: &Path, lock: impl Fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        let target = resolve(path).map_err(Error::io(path))?;
        let side_path = side_path(&target);
        loop {
            let (file, is_left_over) = open_side_file(&side_path).map_err(|error| {
                Error::io(if side_path.exists() { &side_path } else { path })(error)
            })?;
            match lock(&file) {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Locked { origin: path.display().to_string() });
                }
                Err(TryLockError::Error(error)) => return Err(Error::io(&side_path)(error)),
            }
            let side_file = Handle::from_file(file).map_err(Error::io(&side_path))?;
            // The last holder removes the side file, and a lock on a removed file excludes no one.
            match Handle::from_path(&side_path) {
                Ok(current) if current == side_file => {
                    leftovers::remove(&target, is_left_over);
                    return Ok(Self { name: path.to_owned(), target, side_file: Some(side_file) });
                }
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Error::io(&side_path)(error));
                }
                _ => {}
            }
        }
    }
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        let Some(side_file) = &self.side_file else { return };
        held().remove(&(std::process::id(), self.target.clone()));
        // One with content is somebody's own file. One that stays behind does no harm.
        if side_file.as_file().metadata().is_ok_and(|metadata| metadata.len() == 0) {
            let _ = fs::remove_file(side_path(&self.target));
        }
    }
}

fn wait_for(file: &File) -> Result<(), TryLockError> {
    file.lock().map_err(TryLockError::Error)
}

fn side_path(target: &Path) -> PathBuf {
    let mut path = target.to_owned();
    path.as_mut_os_string().push(".lock");
    path
}

/// Opens or creates the side file, and says whether it was there already.
fn open_side_file(path: &Path) -> io::Result<(File, bool)> {
    loop {
        match File::create_new(path) {
            Ok(file) => {
                access::let_anyone_read(&file);
                return Ok((file, false));
            }
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(_) => {}
        }
        // Another user's can only be read, which is enough to lock it anywhere but on NFS.
        match File::options().append(true).open(path).or_else(|_| File::open(path)) {
            Ok(file) => return Ok((file, true)),
            Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {}
            // Every writer makes its side file readable, so no writer holds this one.
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && path.metadata()?.len() == 0 =>
            {
                fs::remove_file(path)?;
            }
            Err(error) => return Err(error),
        }
    }
}

/// The one name of the file that `path` leads to, which need not exist yet. A rename would replace
/// a symbolic link rather than its target.
pub(super) fn resolve(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match (fs::read_link(&path), path.parent(), path.file_name()) {
            (Ok(target), ..) => path = path.with_file_name(target),
            (_, Some(folder), Some(name)) => return Ok(folder.canonicalize()?.join(name)),
            _ => return Err(ErrorKind::IsADirectory.into()),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}
