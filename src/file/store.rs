//! Opening files, and replacing them atomically.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use super::access::{self, Secret};
use super::lock::{self, WriteLock};
use super::piecewise::PieceWriter;
use crate::block::Block;
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::{Error, Result};
use crate::file::format::{FileType, HEADER_BYTES, Image, Stored, claims_secret_seed};
use crate::filter::{BloomFilter, Combine};
use crate::hash::HashAlgorithm;
use crate::layout::Header;
use crate::memory::Blocks;
use crate::provenance::{Provenance, Revision};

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

/// Replaces the locked file with what `write` writes, or else leaves it as it was. `hash` tells
/// whether that includes a secret.
pub(crate) fn replace<T>(
    lock: &WriteLock,
    file_type: FileType,
    hash: HashAlgorithm,
    write: impl FnOnce(&File) -> io::Result<T>,
) -> Result<T> {
    file_type.check_replaceable(&lock.target)?;
    let secret = match hash {
        HashAlgorithm::SipHash => match read_start(&lock.target) {
            Ok(start) if claims_secret_seed(&start) => Secret::AsBefore,
            _ => Secret::New,
        },
        _ => Secret::None,
    };
    let save = || {
        let file = access::open_replacement(&lock.target, secret)?;
        let written = write(file.as_file())?;
        // Where the file has no name until the commit, a kill during this long sync leaves nothing.
        file.sync_data()?;
        file.commit().map(|()| written)
    };
    save().map_err(|error| error.downcast().unwrap_or_else(Error::io(&lock.name)))
}

/// As much of a header as the file has.
fn read_start(path: &Path) -> Result<Vec<u8>> {
    with_stored(path, |stored, file| {
        let mut start = Vec::new();
        file.take(HEADER_BYTES as u64).read_to_end(&mut start).map_err(Error::io(stored.origin))?;
        Ok(start)
    })
}

pub(super) fn provenance_of(path: &Path, file: &File) -> Provenance {
    match (lock::resolve(path), Revision::of(file)) {
        (Ok(path), Some(revision)) => Provenance::of_file(path, revision),
        // Such as a deleted file that is reached by its descriptor, which nobody can save to.
        _ => Provenance::default(),
    }
}

impl FileType {
    /// The type that the file at `path` claims to have, if it is one of ours. Verifies nothing.
    pub fn of(path: impl AsRef<Path>) -> Result<Option<Self>> {
        Ok(Self::claimed_by(&read_start(path.as_ref())?))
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

impl Header {
    /// Reads and verifies the header of a filter file, without its blocks.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, _| Ok(Image::whole(stored)?.header))
    }
}

pub(super) fn save_filter<T>(
    path: &Path,
    provenance: &Provenance,
    hash: HashAlgorithm,
    write: impl FnOnce(&File) -> io::Result<T>,
) -> Result<T> {
    FileType::Filter.check_replaceable(path)?;
    let lock = WriteLock::for_saving(path)?;
    provenance.guard_save(&lock.target, path, || {
        replace(&lock, FileType::Filter, hash, |file| {
            provenance.check_map().map_err(io::Error::other)?;
            let written = write(file)?;
            provenance.check_map().map(|()| written).map_err(io::Error::other)
        })
    })
}

pub(super) fn save_blocks(
    path: &Path,
    provenance: &Provenance,
    header: &Header,
    blocks: &[Block],
) -> Result<()> {
    save_filter(path, provenance, header.spec.hash, |file| {
        let writer = PieceWriter::new(file, header.spec)?;
        blocks
            .chunks(PIECE_BLOCKS)
            .enumerate()
            .try_for_each(|(index, piece)| writer.write(index, piece))?;
        writer.finish(header)
    })
}

impl BloomFilter {
    /// Writes the filter to a temporary file, syncs it and renames it to `path`, so that a crash or
    /// a full disk leaves the old file whole. It follows a symbolic link, keeps the old file's
    /// group, mode and ACL, and refuses to overwrite a file that is not a filter.
    ///
    /// It waits for the file's [`WriteLock`], unless this process holds it. If the filter was
    /// loaded from `path` and another writer has put other keys there since, it fails with
    /// [`Error::Mismatch`]: take the [`union`](Self::union) with the file's filter, and save again.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let save = || save_blocks(path.as_ref(), &self.provenance, &self.header, &self.blocks);
        match save() {
            // As when an earlier copy of this filter was saved there.
            Err(Error::Mismatch(_)) if self.note_if_covered(path.as_ref()).unwrap_or(false) => {
                save()
            }
            outcome => outcome,
        }
    }

    /// Whether this filter has every key of the file at `path`, which it then counts as taken in.
    fn note_if_covered(&self, path: &Path) -> Result<bool> {
        with_stored(path, |stored, file| {
            let image = Image::whole(stored)?;
            if image.header.spec != self.header.spec {
                return Ok(false);
            }
            let mut buffer = Blocks::zeroed(self.blocks.len().min(PIECE_BLOCKS) as u64)?;
            for (index, ours) in self.blocks.chunks(PIECE_BLOCKS).enumerate() {
                let theirs = &mut buffer[..ours.len()];
                image.read_piece(index, theirs)?;
                Combine::Union.blocks(theirs, ours);
                if theirs != ours {
                    return Ok(false);
                }
            }
            self.provenance.note(&provenance_of(path, file));
            Ok(true)
        })
    }

    /// Reads a filter file into memory and verifies it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, file| {
            let provenance = provenance_of(path.as_ref(), file);
            Ok(Self { provenance, ..Image::whole(stored)?.load()? })
        })
    }

    /// Combines this filter with the one in a file, which is verified and streamed rather than
    /// loaded. It takes `self` because damage found halfway would leave half a result.
    pub fn merge_file(mut self, path: impl AsRef<Path>, how: Combine) -> Result<Self> {
        /// Pieces that share one read buffer.
        const PIECES_PER_TASK: usize = 8;
        with_stored(path.as_ref(), |stored, file| {
            let image = Image::whole(stored)?;
            self.provenance.absorb(&provenance_of(path.as_ref(), file));
            self.header.spec.check_same_as_file(&image.header.spec, stored.origin)?;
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
            how.headers(&mut self.header, &image.header);
            Ok(self)
        })
    }
}
