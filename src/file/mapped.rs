//! Filter files in the memory that the system shares between processes.
#![allow(unsafe_code)]

use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use memmap2::Mmap;

use super::any::AnyFilter;
use super::format::{Checksums, Image, PIECE_BYTES, Stored, body_offset};
use super::piecewise::write_copied;
use super::store::{provenance_of, save_filter, with_stored};
use super::view::FilterView;
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::{Error, Result};
use crate::filter::{BloomFilter, Filter};
use crate::hash::KeyHasher;
use crate::key::{Digest, Each, Key, Keys};
use crate::layout::Header;
use crate::memory::Blocks;
use crate::probe::Prober;
use crate::provenance::{Provenance, Stamp};

/// A read-only map of a filter file, ordinary or compact. Opening it reads only the header and the
/// checksums; each 2 MiB piece is verified when a key first falls in it, and a query that needs a damaged one fails.
///
/// ```
/// use bloomline::{BloomFilter, MappedFilter};
///
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("ids.bloom");
/// BloomFilter::from_iter(0..1_000).save(&path)?;
/// // SAFETY: the file is only ever replaced by `save`.
/// let filter = unsafe { MappedFilter::open(&path) }?;
/// assert!(filter.contains(999)?);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct MappedFilter {
    header: Header,
    prober: Prober,
    map: Mmap,
    file: File,
    origin: String,
    provenance: Provenance,
    checksums: Checksums,
    verified: Box<[AtomicBool]>,
    unverified: AtomicUsize,
}

impl MappedFilter {
    /// Maps the file at `path`. It may be larger than memory, and counts against no limit on it.
    ///
    /// # Safety
    ///
    /// No program may truncate or rewrite the file in place, as `cp` does, while the filter is in
    /// use: its bits would change under a query, or the process would get SIGBUS. Replacing the
    /// file by rename, as [`BloomFilter::save`] does, is safe at any time.
    pub unsafe fn open(path: impl AsRef<Path>) -> Result<Self> {
        with_stored(path.as_ref(), |stored, file| {
            let (origin, provenance) = (stored.origin, provenance_of(path.as_ref(), file));
            let [file, watched] = [(); 2].map(|()| file.try_clone().map_err(Error::io(origin)));
            let (file, watched) = (file?, watched?);
            let stamp = Stamp::of(&file).map_err(Error::io(origin))?;
            // SAFETY: the caller promises that the file stays as it is.
            unsafe {
                Self::of_file(file, origin.into(), provenance.mapped_from(watched, origin, stamp))
            }
        })
    }

    /// # Safety
    ///
    /// The file must not change.
    pub(super) unsafe fn of_file(
        file: File,
        origin: String,
        provenance: Provenance,
    ) -> Result<Self> {
        // SAFETY: the caller's promise is the one that a map needs.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(&origin))?;
        // Only advice. Without it, the system reads megabytes around each page that it lacks.
        #[cfg(unix)]
        let _ = map.advise(memmap2::Advice::Random);
        let stored = Stored { bytes: &file, length: map.len() as u64, origin: &origin };
        let Image { header, checksums, .. } = Image::whole(stored)?;
        Ok(Self {
            header,
            prober: Prober::new(&header.spec)?,
            map,
            file,
            origin,
            provenance,
            verified: (0..checksums.pieces()).map(|_| AtomicBool::new(false)).collect(),
            unverified: AtomicUsize::new(checksums.pieces()),
            checksums,
        })
    }

    /// The spec, capacity, rate and kinds of key.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Hashes keys as this filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.prober.hasher
    }

    /// See [`BloomFilter::contains`].
    #[inline]
    pub fn contains(&self, key: impl Key) -> Result<bool> {
        Ok(self.ready_for(Each(&[&key]))?.contains(key))
    }

    /// See [`BloomFilter::contains_batch`].
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.ready_for(&keys)?.contains_batch(keys, found);
        Ok(())
    }

    /// See [`BloomFilter::matching`].
    pub fn matching(&self, keys: impl Keys, positions: &mut Vec<usize>) -> Result<()> {
        self.ready_for(&keys).map(|view| view.matching(keys, positions))
    }

    /// See [`BloomFilter::par_contains`].
    #[track_caller]
    pub fn par_contains(&self, keys: impl Keys + Sync, found: &mut [bool]) -> Result<()> {
        self.verify_in_parallel(self.unverified_for(&keys))?.par_contains(keys, found);
        Ok(())
    }

    /// Verifies all that has not been, on every thread of the current rayon pool, and gives a view
    /// whose queries cannot fail.
    pub fn verify(&self) -> Result<FilterView<'_>> {
        self.verify_in_parallel(0..self.verified.len())
    }

    /// Fails if the file has been changed in place. Answers that were given between two calls that
    /// succeed are right.
    pub fn check_file(&self) -> Result<()> {
        self.provenance.check_map()
    }

    /// What [`BloomFilter::load`] gives for this file, even if its name now leads to another.
    pub fn load(&self) -> Result<BloomFilter> {
        let filter = self.image().and_then(|image| image.load());
        self.check_file()?;
        Ok(BloomFilter { provenance: self.provenance.for_copy(), ..filter? })
    }

    /// Like [`load`](Self::load), for a filter of either type.
    pub fn load_any(&self) -> Result<AnyFilter> {
        let filter =
            self.image().and_then(|image| AnyFilter::of(&image, self.provenance.for_copy()));
        self.check_file().and(filter)
    }

    /// Like [`BloomFilter::save`], verifying each piece on its way, in 2 MiB of memory.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let (image, spec) = (self.check_file().and_then(|()| self.image())?, self.header.spec);
        save_filter(path.as_ref(), &self.provenance, spec.hash, |file| {
            write_copied(file, spec, |index, piece| image.read_piece(index, piece), || self.header)
        })
    }

    /// What [`BloomFilter::open_mapped`] gives for this file.
    pub fn to_writable(&self) -> Result<BloomFilter> {
        let spec = self.header.spec;
        spec.check_takes_keys(&self.origin)?;
        self.check_file()?;
        // SAFETY: the caller of `open` promised that the file stays as it is.
        let blocks =
            unsafe { Blocks::mapped(&self.file, body_offset(&spec), spec.bytes() as usize) };
        let blocks = blocks.map_err(Error::io(&self.origin))?;
        self.checksums.verify_all(bytemuck::cast_slice(&blocks), &self.origin)?;
        let provenance = self.provenance.for_same_map();
        Ok(BloomFilter { header: self.header, prober: self.prober, blocks, provenance })
    }

    fn image(&self) -> Result<Image<'_>> {
        Image::whole(Stored {
            bytes: &self.file,
            length: self.map.len() as u64,
            origin: &self.origin,
        })
    }

    #[inline]
    fn ready_for(&self, keys: impl Keys) -> Result<FilterView<'_>> {
        self.unverified_for(keys).into_iter().try_for_each(|piece| self.verify_piece(piece))?;
        Ok(FilterView::of(self.header, self.prober, &self.map))
    }

    fn verify_in_parallel(
        &self,
        pieces: impl IntoIterator<Item = usize>,
    ) -> Result<FilterView<'_>> {
        let outcomes = map_pieces(pieces.into_iter(), |piece| self.verify_piece(piece));
        outcomes.into_iter().collect::<Result<()>>()?;
        Ok(FilterView::of(self.header, self.prober, &self.map))
    }

    /// The pieces that `keys` fall in and that have yet to be verified.
    #[inline]
    fn unverified_for(&self, keys: impl Keys) -> BTreeSet<usize> {
        // A piece that is not counted here was marked before, so no more than these can be listed.
        let (mut pieces, unverified) = (BTreeSet::new(), self.unverified.load(Acquire));
        let Prober { hasher, layout } = &self.prober;
        for key in (0..keys.size()).filter_map(|position| keys.key(position)) {
            if pieces.len() == unverified {
                break;
            }
            let digest = hasher.digest(&key);
            let others = digest.has_other_spellings().then(|| hasher.other_spellings(&key));
            let digests = others.into_iter().flatten().chain([digest]);
            let mut touch = |block: u64| {
                let piece = block as usize / PIECE_BLOCKS;
                pieces.extend((!self.verified[piece].load(Relaxed)).then_some(piece));
            };
            for Digest { low, high, .. } in digests {
                let Some(ribbon) = self.header.spec.ribbon else {
                    layout.entries_of(low, high).for_each(|(block, _)| touch(block));
                    continue;
                };
                // Its offsets are read before they are verified, which is harmless while no answer is given.
                let table = &self.map[body_offset(&self.header.spec)..];
                ribbon.blocks_of(table, low, high).for_each(&mut touch);
            }
        }
        pieces
    }

    fn verify_piece(&self, index: usize) -> Result<()> {
        /// The most that Linux reads for one piece of advice, by default.
        const ADVISED_BYTES: usize = 128 << 10;
        if self.verified[index].load(Relaxed) {
            return Ok(());
        }
        let (body, start) = (body_offset(&self.header.spec), index * PIECE_BYTES);
        let piece =
            body + start..body + (start + PIECE_BYTES).min(self.header.spec.bytes() as usize);
        #[cfg(unix)]
        for start in piece.clone().step_by(ADVISED_BYTES) {
            let length = ADVISED_BYTES.min(piece.end - start);
            let _ = self.map.advise_range(memmap2::Advice::WillNeed, start, length);
        }
        self.checksums.verify(index, &self.map[piece], &self.origin)?;
        if !self.verified[index].swap(true, Relaxed) {
            self.unverified.fetch_sub(1, Release);
        }
        Ok(())
    }
}

impl Filter for MappedFilter {
    fn header(&self) -> Header {
        self.header
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.contains_batch(keys, found)
    }
}

impl fmt::Debug for MappedFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MappedFilter").field("header", &self.header).finish_non_exhaustive()
    }
}

impl BloomFilter {
    /// Maps a filter file and verifies all of it. Processes share the memory; queries are slower
    /// than after [`load`](Self::load), which gets huge pages. The file is opened read-only: inserts
    /// change a private copy of the pages that they touch. For queries alone, a [`MappedFilter`]
    /// opens at once.
    ///
    /// # Safety
    ///
    /// As for [`MappedFilter::open`]: no program may change the file in place.
    ///
    /// ```compile_fail,E0133
    /// let filter = bloomline::BloomFilter::open_mapped("ids.bloom");
    /// ```
    pub unsafe fn open_mapped(path: impl AsRef<Path>) -> Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { MappedFilter::open(path) }?.to_writable()
    }

    /// Fails if the filter is [mapped](Self::open_mapped) from a file that has been changed in
    /// place. Answers that were given between two calls that succeed are right.
    #[inline]
    pub fn check_mapped_file(&self) -> Result<()> {
        self.provenance.check_map()
    }
}
