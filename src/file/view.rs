//! A stored filter that is asked where it lies.

use std::fmt;

use super::format::{Image, Stored, body_offset, image_bytes};
use crate::block::StoredBlock;
use crate::error::Result;
use crate::filter::{Estimate, Filter, answer_in_batches, matching, par_contains};
use crate::hash::KeyHasher;
use crate::key::{Key, Keys};
use crate::layout::Header;
use crate::probe::{Asks, Prober, Solution};

/// A read-only filter that borrows the bytes of a saved one, ordinary or compact, at any alignment,
/// and copies nothing.
///
/// ```
/// use bloomline::{BloomFilter, FilterView};
///
/// let filter: BloomFilter = ["alice", "bob"].into_iter().collect();
/// let mut segment = b"the rows of a segment".to_vec();
/// let start = segment.len();
/// filter.write_to(&mut segment)?;
///
/// let view = FilterView::new(&segment[start..])?;
/// assert!(view.contains("alice") && !view.contains("carol"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Bytes that start at a multiple of 64 are asked fastest, and if the filter is paged, of 4,096.
#[derive(Clone)]
pub struct FilterView<'a> {
    header: Header,
    prober: Prober,
    blocks: &'a [StoredBlock],
}

impl<'a> FilterView<'a> {
    /// Verifies `bytes`, which are one filter file and nothing more.
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let stored = Stored::in_memory(&bytes);
        let (image, view) = (Image::whole(stored)?, Self::unverified(bytes)?);
        image.checksums.verify_all(view.blocks.as_flattened(), stored.origin).map(|()| view)
    }

    /// Checks only the header and the length, and allocates nothing. It is for a caller with
    /// checksums of its own: damaged blocks give wrong answers, though never a crash.
    #[inline]
    pub fn unverified(bytes: &'a [u8]) -> Result<Self> {
        let stored = Stored::in_memory(&bytes);
        let (header, _) = Image::read_header(stored, 0)?;
        stored.check_ends_at(image_bytes(&header.spec))?;
        Ok(Self::of(header, Prober::new(&header.spec)?, bytes))
    }

    /// `file` is the whole file that `header` describes.
    #[inline]
    pub(super) fn of(header: Header, prober: Prober, file: &'a [u8]) -> Self {
        let body = &file[body_offset(&header.spec)..][..header.spec.bytes() as usize];
        Self { header, prober, blocks: body.as_chunks().0 }
    }

    pub(super) fn of_blocks(header: Header, hasher: KeyHasher, blocks: &'a [StoredBlock]) -> Self {
        Self { header, prober: Prober { hasher, layout: header.spec.layout() }, blocks }
    }

    #[inline(always)]
    fn solution(&self) -> Option<Solution<'_>> {
        self.header.spec.ribbon.map(|ribbon| Solution::new(self.hasher(), ribbon, self.blocks))
    }

    /// The spec, capacity, rate and kinds of key.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Hashes keys as this filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.prober.hasher
    }

    /// See [`BloomFilter::contains`](crate::BloomFilter::contains).
    #[inline]
    pub fn contains(&self, key: impl Key) -> bool {
        match self.solution() {
            Some(solution) => solution.holds_key(key),
            None => self.prober.contains_key(self.blocks, key),
        }
    }

    /// See [`BloomFilter::contains_batch`](crate::BloomFilter::contains_batch).
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        match self.solution() {
            Some(solution) => solution.hold_keys(keys, found),
            None => self.prober.contains(self.blocks, keys, found),
        }
    }

    /// See [`BloomFilter::contains_iter`](crate::BloomFilter::contains_iter).
    pub fn contains_iter(&self, keys: impl IntoIterator<Item: Key>) -> impl Iterator<Item = bool> {
        answer_in_batches(keys, |batch, found| self.contains_batch(batch, found))
    }

    /// See [`BloomFilter::matching`](crate::BloomFilter::matching).
    pub fn matching(&self, keys: impl Keys, positions: &mut Vec<usize>) {
        matching(&keys, positions, |run, found| self.contains_batch(run, found));
    }

    /// See [`BloomFilter::par_contains`](crate::BloomFilter::par_contains).
    #[track_caller]
    pub fn par_contains(&self, keys: impl Keys + Sync, found: &mut [bool]) {
        par_contains(&keys, found, |task, found| self.contains_batch(task, found));
    }

    /// See [`BloomFilter::estimate`](crate::BloomFilter::estimate). A compact filter knows its count
    /// and its rate, and half of its bits are set.
    pub fn estimate(&self) -> Estimate {
        Estimate::of_compact(&self.header).unwrap_or_else(|| {
            Estimate::of(&self.prober, |block| bytemuck::cast(self.blocks[block]))
        })
    }
}

impl Filter for FilterView<'_> {
    fn header(&self) -> Header {
        self.header
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.contains_batch(keys, found);
        Ok(())
    }
}

impl fmt::Debug for FilterView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilterView").field("header", &self.header).finish_non_exhaustive()
    }
}
