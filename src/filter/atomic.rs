//! The filter that any number of threads write at once.

use std::fmt;

use super::{BloomFilter, Estimate, answer_in_batches, for_each_batch, matching, par_contains};
use crate::block::Block;
use crate::bulk::{
    PIECE_BLOCKS, RangeLocks, cores, for_each_task, map_pieces, par_for_each_batch, tasks,
    workers_for,
};
use crate::error::Result;
use crate::hash::KeyHasher;
use crate::key::{Key, Keys, Shape, SharedShape, window};
use crate::layout::Header;
use crate::memory::{Blocks, SharedBlocks};
use crate::probe::{Prober, check_one_answer_per_key};
use crate::provenance::Provenance;

/// A Bloom filter of `AtomicU64` words, written and read through `&self` by any number of threads.
///
/// It has the bits of a [`BloomFilter`], and `From` converts each to the other without copying.
/// A key is found by every query that happens after its insert returns. Queries take no lock.
/// Inserts lock the range of the table that they write, and none of your code runs meanwhile. To
/// load keys with no query running, [`BloomFilter::par_insert`] is faster.
///
/// ```
/// use rayon::prelude::*;
///
/// let seen = bloomline::AtomicBloomFilter::new(1_000, 1e-9)?;
/// let new = (0..8_000).into_par_iter().filter(|n| seen.insert_new(n % 1_000)).count();
/// assert_eq!(new, 1_000);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct AtomicBloomFilter {
    header: Header,
    /// Of the keys that have come since `header` was a plain filter's.
    shape: SharedShape,
    prober: Prober,
    blocks: SharedBlocks,
    pub(crate) provenance: Provenance,
    locks: RangeLocks,
}

impl AtomicBloomFilter {
    /// An empty filter that keeps the false-positive `rate` with up to `capacity` distinct keys.
    /// For other settings, convert what a [`Builder`](crate::Builder) builds.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        BloomFilter::new(capacity, rate).map(Self::from)
    }

    /// The spec, capacity, rate and kinds of key.
    pub fn header(&self) -> Header {
        self.header.holding(self.header.shape | self.shape.get())
    }

    /// Hashes keys as this filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.prober.hasher
    }

    /// Adds a key.
    #[inline]
    pub fn insert(&self, key: impl Key) {
        self.insert_new(key);
    }

    /// Adds a key, and returns whether it was new. Of threads that race here with one key, exactly
    /// one is told so, unless the key is a false positive.
    #[inline]
    pub fn insert_new(&self, key: impl Key) -> bool {
        let (digest, mut shape) = (self.prober.hasher.digest(key), Shape::default());
        shape.note(digest);
        self.shape.add(shape);
        self.locks.insert_one(&self.prober, &self.blocks, digest)
    }

    /// See [`BloomFilter::contains`].
    #[inline]
    pub fn contains(&self, key: impl Key) -> bool {
        self.prober.contains_key(&self.blocks, key)
    }

    /// Adds every key of a batch.
    pub fn insert_batch(&self, keys: impl Keys) {
        self.locks.insert(&self.prober, &self.blocks, keys, None, |shape| self.shape.add(shape));
    }

    /// [`insert_new`](Self::insert_new) for each key in order.
    ///
    /// # Panics
    ///
    /// If `new` is not as long as `keys`.
    #[track_caller]
    pub fn insert_new_batch(&self, keys: impl Keys, new: &mut [bool]) {
        check_one_answer_per_key(&keys, new);
        new.fill(false);
        self.locks
            .insert(&self.prober, &self.blocks, keys, Some(new), |shape| self.shape.add(shape));
    }

    /// Adds the keys of an iterator at batch speed.
    pub fn extend(&self, keys: impl IntoIterator<Item: Key>) {
        for_each_batch(keys, |batch| self.insert_batch(batch));
    }

    /// See [`BloomFilter::contains_batch`].
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        self.prober.contains(&self.blocks, keys, found);
    }

    /// See [`BloomFilter::contains_iter`].
    pub fn contains_iter(&self, keys: impl IntoIterator<Item: Key>) -> impl Iterator<Item = bool> {
        answer_in_batches(keys, |batch, found| self.contains_batch(batch, found))
    }

    /// See [`BloomFilter::matching`].
    pub fn matching(&self, keys: impl Keys, positions: &mut Vec<usize>) {
        matching(&keys, positions, |run, found| self.contains_batch(run, found));
    }

    /// [`insert_batch`](Self::insert_batch) on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) {
        let workers = workers_for(keys.size());
        for_each_task(tasks(0..keys.size()), workers, |task| {
            self.insert_batch(window(&keys, task))
        });
    }

    /// Adds the keys of a parallel iterator.
    pub fn par_extend(&self, keys: impl rayon::iter::IntoParallelIterator<Item: Key>) {
        par_for_each_batch(keys.into_par_iter(), |batch| self.insert_batch(batch));
    }

    /// See [`BloomFilter::par_contains`].
    #[track_caller]
    pub fn par_contains(&self, keys: impl Keys + Sync, found: &mut [bool]) {
        par_contains(&keys, found, |task, found| self.contains_batch(task, found));
    }

    /// See [`BloomFilter::estimate`].
    pub fn estimate(&self) -> Estimate {
        Estimate::of(&self.prober, |block| self.blocks[block].words())
    }

    /// See [`BloomFilter::check_capacity`].
    pub fn check_capacity(&self) -> Result<Estimate> {
        self.estimate().within_capacity(&self.header)
    }

    /// A copy to combine while inserts go on. It holds every key added before the call.
    pub fn snapshot(&self) -> Result<BloomFilter> {
        let mut blocks = Blocks::zeroed(self.header.spec.blocks)?;
        let pieces = blocks.chunks_mut(PIECE_BLOCKS).enumerate();
        map_pieces(pieces, |(index, copy)| self.copy_piece(index, copy));
        Ok(BloomFilter {
            header: self.header(),
            prober: self.prober,
            blocks,
            provenance: self.provenance.for_snapshot(),
        })
    }

    /// Copies as many blocks as `copy` has, from the start of a piece.
    pub(crate) fn copy_piece(&self, index: usize, copy: &mut [Block]) {
        let blocks = &self.blocks[index * PIECE_BLOCKS..];
        copy.iter_mut().zip(blocks).for_each(|(copy, block)| *copy = Block(block.words()));
    }
}

impl From<BloomFilter> for AtomicBloomFilter {
    fn from(BloomFilter { header, prober, blocks, provenance }: BloomFilter) -> Self {
        Self {
            header,
            locks: RangeLocks::new(prober.layout, cores()),
            shape: SharedShape::default(),
            prober,
            blocks: SharedBlocks::new(blocks),
            provenance,
        }
    }
}

impl From<AtomicBloomFilter> for BloomFilter {
    fn from(filter: AtomicBloomFilter) -> Self {
        Self {
            header: filter.header(),
            prober: filter.prober,
            blocks: filter.blocks.into_exclusive(),
            provenance: filter.provenance,
        }
    }
}

impl fmt::Debug for AtomicBloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AtomicBloomFilter").field("header", &self.header()).finish_non_exhaustive()
    }
}
