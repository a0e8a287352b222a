//! Files on disk: opening them, locking out other writers, and replacing them atomically.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;

use crate::block::Block;
use crate::error::{Error, Result};
use crate::filter::{BloomFilter, Combine, PIECE_BLOCKS, map_pieces};
use crate::format::{FileType, HEADER_BYTES, Image, Stored};
use crate::memory::Blocks;
use crate::spec::Header;

/// Opens `path` for `read`.
pub(crate) fn with_stored<T>(
    path: &Path,
    read: impl FnOnce(Stored<'_>, &File) -> Result<T>,
) -> Result<T> {
    let origin = path.display().to_string();
    // Before opening, which would wait for ever on a named pipe.
    if !fs::metadata(path).map_err(Error::io(path))?.is_file() {
        return Err(Error::damaged(&origin, "not a regular file"));
    }
    let file = File::open(path).map_err(Error::io(path))?;
    let length = file.metadata().map_err(Error::io(path))?.len();
    read(Stored { bytes: &file, length, origin: &origin }, &file)
}

/// Replaces the file that `path` leads to with what `write` writes, or else leaves it as it was.
pub(crate) fn replace(
    path: &Path,
    file_type: FileType,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    file_type.check_replaceable(path)?;
    let save = || {
        let mut file = AtomicWriteFile::open(follow_links(path)?)?;
        let mut buffered = BufWriter::new(&mut file);
        write(&mut buffered)?;
        buffered.into_inner()?;
        file.commit()
    };
    save().map_err(Error::io(path))
}

/// A rename would replace a symbolic link rather than its target, which need not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    const MAX_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = path.with_file_name(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

impl FileType {
    /// The type that the file at `path` claims to have, if it is one of ours. Verifies nothing.
    pub fn of(path: impl AsRef<Path>) -> Result<Option<Self>> {
        with_stored(path.as_ref(), |stored, file| {
            let mut start = Vec::new();
            file.take(HEADER_BYTES as u64)
                .read_to_end(&mut start)
                .map_err(Error::io(stored.origin))?;
            Ok(Self::claimed_by(&start))
        })
    }

    /// Fails unless `path` is missing, an empty file or a file of this type: a slip of the hand
    /// must not destroy other data. Every save checks this; call it to fail before long work.
    pub fn check_replaceable(self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Ok(metadata) if metadata.is_file() && metadata.len() == 0 => Ok(()),
            _ if Self::of(path)? == Some(self) => Ok(()),
            _ => Err(Error::damaged(
                &path.display().to_string(),
                format!(
                    "not {}, so it will not be overwritten; remove it or choose another name",
                    self.description()
                ),
            )),
        }
    }
}

/// The right to replace one file, held from loading it to saving it, so that no update is lost.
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
    side_path: PathBuf,
    side_file: same_file::Handle,
}

impl WriteLock {
    /// Waits until no other writer holds the lock on `path`, and takes it.
    pub fn acquire(path: impl AsRef<Path>) -> Result<Self> {
        Self::take(path.as_ref(), |file| file.lock().map_err(TryLockError::Error))
    }

    /// Takes the lock on `path`, or fails with [`Error::Locked`].
    pub fn try_acquire(path: impl AsRef<Path>) -> Result<Self> {
        Self::take(path.as_ref(), File::try_lock)
    }

    /// The folder that holds the locked file, after following links.
    pub fn folder(&self) -> &Path {
        self.side_path.parent().unwrap_or(&self.side_path)
    }

    fn take(path: &Path, lock: impl Fn(&File) -> Result<(), TryLockError>) -> Result<Self> {
        let mut side_path = follow_links(path).map_err(Error::io(path))?;
        side_path.as_mut_os_string().push(".lock");
        loop {
            let file =
                File::options().create(true).append(true).open(&side_path).map_err(|error| {
                    Error::io(if side_path.exists() { &side_path } else { path })(error)
                })?;
            match lock(&file) {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::Locked { origin: path.display().to_string() });
                }
                Err(TryLockError::Error(error)) => return Err(Error::io(&side_path)(error)),
            }
            let side_file = same_file::Handle::from_file(file).map_err(Error::io(&side_path))?;
            // The last holder removes the side file, and a lock on a removed file excludes no one.
            match same_file::Handle::from_path(&side_path) {
                Ok(current) if current == side_file => return Ok(Self { side_path, side_file }),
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
        // One with content is somebody's own file. One that stays behind does no harm.
        if self.side_file.as_file().metadata().is_ok_and(|metadata| metadata.len() == 0) {
            let _ = fs::remove_file(&self.side_path);
        }
    }
}

impl Header {
    /// Reads and verifies the header of a filter file, without its blocks.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, _| Ok(Image::whole(stored)?.header))
    }
}

impl BloomFilter {
    /// Writes the filter to a temporary file, syncs it and renames it to `path`, so that a crash or
    /// a full disk leaves the old file whole. It follows a symbolic link, and refuses to overwrite
    /// a file that is not a filter. To update a file that others write, hold a [`WriteLock`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        replace(path.as_ref(), FileType::Filter, |out| self.write_to(out))
    }

    /// Reads a filter file into memory and verifies it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, _| Image::whole(stored)?.load())
    }

    /// Maps a filter file and verifies it. Processes share the memory, and the filter may be
    /// larger than it; queries are slower than after [`load`](Self::load), which gets huge pages.
    ///
    /// The file is opened read-only: inserts change a private copy of the pages that they touch.
    /// [`save`](Self::save) can replace it safely at any time, but no program may truncate or
    /// rewrite it in place while it is mapped.
    pub fn open_mapped(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, file| {
            let image = Image::whole(stored)?;
            let blocks = Blocks::mapped(file, HEADER_BYTES, image.header.spec.bytes() as usize)
                .map_err(Error::io(stored.origin))?;
            map_pieces(blocks.chunks(PIECE_BLOCKS).enumerate(), |(index, piece)| {
                image.verify_piece(index, piece)
            })
            .into_iter()
            .collect::<Result<()>>()?;
            Self::from_parts(image.header, blocks)
        })
    }

    /// Combines this filter with the one in a file, which is verified and streamed rather than
    /// loaded. It takes `self` because damage found halfway would leave half a result.
    pub fn merge_file(mut self, path: impl AsRef<Path>, how: Combine) -> Result<Self> {
        /// Pieces that share one read buffer.
        const PIECES_PER_TASK: usize = 8;
        with_stored(path.as_ref(), |stored, _| {
            let image = Image::whole(stored)?;
            self.header
                .spec
                .check_same(&image.header.spec)
                .map_err(|error| Error::Mismatch(format!("{}: {error}", stored.origin)))?;
            let merge = |(task, blocks): (usize, &mut [Block])| {
                let mut buffer = Blocks::zeroed(blocks.len().min(PIECE_BLOCKS) as u64)?;
                (task * PIECES_PER_TASK..).zip(blocks.chunks_mut(PIECE_BLOCKS)).try_for_each(
                    |(index, ours)| {
                        let theirs = &mut buffer[..ours.len()];
                        image.read_piece(index, theirs).map(|()| how.blocks(ours, theirs))
                    },
                )
            };
            map_pieces(self.blocks.chunks_mut(PIECES_PER_TASK * PIECE_BLOCKS).enumerate(), merge)
                .into_iter()
                .collect::<Result<()>>()?;
            self.header.kinds = how.kinds(self.header.kinds, image.header.kinds);
            Ok(self)
        })
    }
}
