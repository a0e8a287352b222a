//! Saving filters whose blocks are never all at hand, a few pieces at a time.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use positioned_io::WriteAt;
use xxhash_rust::xxh3::xxh3_64;

use super::format::{MAGIC, PIECE_BYTES, body_offset, image_bytes, piece_checksum, write_header};
use super::mapped::MappedFilter;
use super::store::save_filter;
use crate::block::Block;
use crate::bulk::{PIECE_BLOCKS, lock, try_each_task};
use crate::error::{Error, Result};
use crate::filter::{AtomicBloomFilter, Census, Collector, Estimate, Segments};
use crate::layout::{Header, Spec};
use crate::memory::Blocks;
use crate::provenance::Provenance;

/// Writes the pieces of a filter file in any order and from any thread, and its header last.
pub(super) struct PieceWriter<'a> {
    file: &'a File,
    body_offset: u64,
    checksums: Mutex<BTreeMap<usize, u64>>,
}

impl<'a> PieceWriter<'a> {
    /// Starts `file` afresh. The filter may turn out larger than `spec` says.
    pub(super) fn new(file: &'a File, spec: Spec) -> io::Result<Self> {
        file.set_len(0)?;
        // The magic lets the next writer know the file for ours, if this one is killed.
        write_at(file, 0, &MAGIC)?;
        file.set_len(image_bytes(&spec))?;
        Ok(Self { file, body_offset: body_offset(&spec) as u64, checksums: Mutex::default() })
    }

    pub(super) fn write(&self, index: usize, piece: &[Block]) -> io::Result<()> {
        let (bytes, file) = (bytemuck::cast_slice(piece), self.file);
        let checksum = piece_checksum(index, bytes);
        lock(&self.checksums).insert(index, checksum);
        let offset = self.body_offset + index as u64 * PIECE_BYTES as u64;
        write_at(file, offset, bytes)?;
        start_writing_back(file, offset, bytes.len() as u64);
        Ok(())
    }

    pub(super) fn finish(self, header: &Header) -> io::Result<()> {
        let (checksums, mut start) =
            (Vec::from_iter(lock(&self.checksums).values().copied()), Vec::new());
        let listed: &[u8] = bytemuck::cast_slice(&checksums);
        write_at(self.file, self.body_offset + header.spec.bytes(), listed)?;
        write_header(header, xxh3_64(listed), &mut start)?;
        write_at(self.file, 0, &start)
    }
}

fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.try_clone()?.write_all_at(offset, bytes)
}

/// Only advice: the disk then works while later pieces are made, rather than all at the final sync.
#[allow(unsafe_code)]
fn start_writing_back(file: &File, offset: u64, bytes: u64) {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes an open descriptor and plain numbers, and touches no memory of ours.
    unsafe {
        let descriptor = std::os::fd::AsRawFd::as_raw_fd(file);
        libc::sync_file_range(descriptor, offset as _, bytes as _, libc::SYNC_FILE_RANGE_WRITE);
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (file, offset, bytes);
}

/// Writes a filter whose pieces `copy` gives, one at a time.
pub(super) fn write_copied(
    file: &File,
    spec: Spec,
    copy: impl Fn(usize, &mut [Block]) -> Result<()>,
    header: impl FnOnce() -> Header,
) -> io::Result<()> {
    let mut buffer =
        Blocks::zeroed(spec.blocks.min(PIECE_BLOCKS as u64)).map_err(io::Error::other)?;
    let writer = PieceWriter::new(file, spec)?;
    for (index, start) in (0..spec.blocks).step_by(PIECE_BLOCKS).enumerate() {
        let piece = &mut buffer[..PIECE_BLOCKS.min((spec.blocks - start) as usize)];
        copy(index, piece).map_err(io::Error::other)?;
        writer.write(index, piece)?;
    }
    writer.finish(&header())
}

impl AtomicBloomFilter {
    /// [`BloomFilter::save`](crate::BloomFilter::save) while inserts go on, in 2 MiB of memory. The
    /// file holds every key that was added before the call.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let spec = self.header().spec;
        save_filter(path.as_ref(), &self.provenance, spec.hash, |file| {
            let copy = |index, piece: &mut [Block]| {
                self.copy_piece(index, piece);
                Ok(())
            };
            write_copied(file, spec, copy, || self.header())
        })
    }
}

impl Collector {
    /// Builds the filter range by range, on every thread of the current rayon pool, and
    /// [`save`](crate::BloomFilter::save)s it on the way. Returns its header and what its bits say.
    ///
    /// It fails with [`Error::OverCapacity`], and leaves any old file, if it was made
    /// [`like`](Self::like) a filter that is too small for the keys.
    ///
    /// ```
    /// use bloomline::{BloomFilter, Collector};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (folder, path) = (folder.path(), folder.path().join("ids.bloom"));
    /// let header = BloomFilter::builder().header(20_000_000)?;
    /// let collector = Collector::like(&header, folder)?.max_memory(32_000_000)?;
    /// collector.par_insert(0..1_000)?;
    /// collector.save(&path)?;
    /// assert!(path.metadata().unwrap().len() > 64_000_000);
    /// # Ok::<(), bloomline::Error>(())
    /// ```
    pub fn save(self, path: impl AsRef<Path>) -> Result<(Header, Estimate)> {
        let (path, hash) = (path.as_ref(), self.hasher().hashing().algorithm);
        save_filter(path, &Provenance::default(), hash, |file| {
            self.write(file, |error| Error::io(path)(error)).map_err(io::Error::other)
        })
    }

    /// Like [`save`](Self::save), for a [`CompactFilter`](crate::CompactFilter).
    pub fn save_compact(self, path: impl AsRef<Path>) -> Result<(Header, Estimate)> {
        let (path, hash) = (path.as_ref(), self.hasher().hashing().algorithm);
        save_filter(path, &Provenance::default(), hash, |file| {
            let header = self
                .write_compact(file, |error| Error::io(path)(error))
                .map_err(io::Error::other)?;
            Ok((header, Estimate::of_compact(&header).expect("it is compact")))
        })
    }

    /// Like [`finish_mapped`](Self::finish_mapped), for a compact filter.
    pub fn finish_compact_mapped(self) -> Result<MappedFilter> {
        self.mapped(|this, file, failed| this.write_compact(file, failed).map(drop))
    }

    fn write_compact(
        mut self,
        file: &File,
        failed: impl Fn(io::Error) -> Error + Sync,
    ) -> Result<Header> {
        let writer =
            PieceWriter::new(file, Spec { blocks: 0, ..self.model()?.spec }).map_err(&failed)?;
        let (mut piece, mut index) = (Vec::new(), 0);
        let header = self.solve(|blocks| {
            for block in blocks {
                if piece.len() == PIECE_BLOCKS {
                    writer.write(index, &piece).map_err(&failed)?;
                    piece.clear();
                    index += 1;
                }
                piece.push(block);
            }
            Ok(())
        })?;
        writer
            .write(index, &piece)
            .and_then(|()| writer.finish(&header))
            .map(|()| header)
            .map_err(failed)
    }

    /// [`save`](Self::save)s the filter to a temporary file with no name, and maps that.
    pub fn finish_mapped(self) -> Result<MappedFilter> {
        self.mapped(|this, file, failed| this.write(file, failed).map(drop))
    }

    #[allow(unsafe_code)]
    fn mapped(
        self,
        write: impl FnOnce(Self, &File, &(dyn Fn(io::Error) -> Error + Sync)) -> Result<()>,
    ) -> Result<MappedFilter> {
        let (file, origin) = (self.spool.temporary_file()?, self.spool.origin());
        write(self, &file, &|error| Error::io(&origin)(error))?;
        // SAFETY: the file has no name, so no program can change it.
        unsafe { MappedFilter::of_file(file, origin, Provenance::default()) }
    }

    fn write(
        mut self,
        file: &File,
        failed: impl Fn(io::Error) -> Error + Sync,
    ) -> Result<(Header, Estimate)> {
        let (writer, header, estimate) = self.settle(|this, header| {
            let layout = header.spec.layout();
            let writer = PieceWriter::new(file, header.spec).map_err(&failed)?;
            let Segments { blocks: length, workers } = this.segments(layout);
            let counts = Mutex::new(vec![
                Census::default();
                layout.blocks.div_ceil(PIECE_BLOCKS as u64) as usize
            ]);
            let buffers = Mutex::new(Vec::new());
            try_each_task((0..layout.blocks).step_by(length), workers, |first| {
                let spare = lock(&buffers).pop();
                let mut buffer =
                    spare.map_or_else(|| Blocks::zeroed(layout.blocks.min(length as u64)), Ok)?;
                let segment = &mut buffer[..length.min((layout.blocks - first) as usize)];
                this.spool.replay(layout, first, segment)?;
                for (index, piece) in
                    (first as usize / PIECE_BLOCKS..).zip(segment.chunks_mut(PIECE_BLOCKS))
                {
                    let census = Census::of(this.hasher().backend, layout, 0..piece.len(), &|at| {
                        piece[at].0
                    });
                    lock(&counts)[index] = census;
                    writer.write(index, piece).map_err(&failed)?;
                    bytemuck::fill_zeroes(piece);
                }
                lock(&buffers).push(buffer);
                Result::Ok(())
            })?;
            Ok((writer, Estimate::from_pieces(layout, &lock(&counts))))
        })?;
        estimate.within_capacity(&header)?;
        writer.finish(&header).map_err(failed).map(|()| (header, estimate))
    }
}
