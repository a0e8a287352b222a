//! A stored filter that is asked where it lies.

use std::fmt;

use super::format::{Image, Stored, body_offset, image_bytes};
use crate::block::StoredBlock;
use crate::error::Result;
use crate::filter::{Estimate, answer_in_batches, matching, par_contains};
use crate::hash::KeyHasher;
use crate::key::{Key, Keys};
use crate::layout::Header;
use crate::probe::Prober;

/// A read-only filter that borrows the bytes of a saved one, at any alignment, and copies nothing.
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
        self.prober.contains_key(self.blocks, key)
    }

    /// See [`BloomFilter::contains_batch`](crate::BloomFilter::contains_batch).
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        self.prober.contains(self.blocks, keys, found);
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
        par_contains(&self.prober, self.blocks, keys, found);
    }

    /// See [`BloomFilter::estimate`](crate::BloomFilter::estimate).
    pub fn estimate(&self) -> Estimate {
        Estimate::of(&self.prober, |block| bytemuck::cast(self.blocks[block]))
    }
}

impl fmt::Debug for FilterView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FilterView").field("header", &self.header).finish_non_exhaustive()
    }
}
