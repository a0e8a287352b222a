//! The filter with one writer at a time.

use std::fmt;

use super::{Filter, answer_in_batches, for_each_batch, matching};
use crate::error::Result;
use crate::hash::KeyHasher;
use crate::key::{Key, Keys, Kind};
use crate::layout::Header;
use crate::memory::Blocks;
use crate::probe::{Prober, check_one_answer_per_key};
use crate::provenance::Provenance;
use crate::simd::{Backend, SimdLevel};

/// A Bloom filter that is written through `&mut self` and read from any number of threads.
///
/// Batch calls are several times faster than a loop of single calls on a filter that outgrows
/// the cache, since they overlap the misses.
///
/// ```
/// use bloomline::BloomFilter;
///
/// let mut filter = BloomFilter::new(1_000, 1e-6)?;
/// filter.insert_batch(["alice", "bob"]);
///
/// let mut found = [false; 2];
/// filter.contains_batch(["bob", "carol"], &mut found);
/// assert_eq!(found, [true, false]);
/// # Ok::<(), bloomline::Error>(())
/// ```
///
/// Inserts never fail. Past its capacity a filter still finds every key, but its rate rises:
/// [`check_capacity`](Self::check_capacity) tells.
pub struct BloomFilter {
    pub(crate) header: Header,
    pub(crate) prober: Prober,
    pub(crate) blocks: Blocks,
    pub(crate) provenance: Provenance,
}

impl BloomFilter {
    /// An empty filter that can be merged with the one that `header` describes.
    pub fn like(header: &Header) -> Result<Self> {
        header.check_is_model()?;
        Self::from_parts(header.emptied(), Blocks::zeroed(header.spec.blocks)?)
    }

    pub(crate) fn from_parts(header: Header, blocks: Blocks) -> Result<Self> {
        Ok(Self {
            header,
            prober: Prober::new(&header.spec)?,
            blocks,
            provenance: Provenance::default(),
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

    /// The instruction set in use.
    pub fn simd_level(&self) -> SimdLevel {
        self.prober.hasher.backend.level()
    }

    /// Forces an instruction set, for tests and benchmarks. Fails if the CPU lacks it.
    pub fn set_simd_level(&mut self, level: SimdLevel) -> Result<()> {
        self.prober.hasher.backend = Backend::new(level)?;
        Ok(())
    }

    /// Records that the filter is for keys of `kind` before it holds any, so that the command and
    /// Python treat an empty filter as they would a full one.
    pub fn declare_kind(&mut self, kind: Kind) {
        self.header.record(kind.into());
    }

    /// Adds a key.
    #[inline]
    pub fn insert(&mut self, key: impl Key) {
        self.insert_one::<false>(key);
    }

    /// Adds a key, and returns whether it was new. A new key is taken for an old one at the
    /// false-positive rate.
    #[inline]
    pub fn insert_new(&mut self, key: impl Key) -> bool {
        self.insert_one::<true>(key)
    }

    #[inline(always)]
    fn insert_one<const REPORT: bool>(&mut self, key: impl Key) -> bool {
        let digest = self.prober.hasher.digest(key);
        self.header.shape.note(digest);
        self.header.kinds |= digest.kind.into();
        self.prober.insert_one::<REPORT>(&mut &mut *self.blocks, digest)
    }

    /// Whether the key may have been added: always if it was, and at the false-positive rate if
    /// not. Kinds of key never match each other: 123 is not "123".
    #[inline]
    pub fn contains(&self, key: impl Key) -> bool {
        self.prober.contains_key(self.blocks.as_stored(), key)
    }

    /// Adds every key of a batch.
    pub fn insert_batch(&mut self, keys: impl Keys) {
        self.header.record(self.prober.insert(&mut *self.blocks, keys));
    }

    /// Adds every key in order, and writes to `new` what [`insert_new`](Self::insert_new) would
    /// have returned: of repeats inside the batch, only the first is new.
    ///
    /// # Panics
    ///
    /// If `new` is not as long as `keys`.
    #[track_caller]
    pub fn insert_new_batch(&mut self, keys: impl Keys, new: &mut [bool]) {
        check_one_answer_per_key(&keys, new);
        new.fill(false);
        self.header.record(self.prober.insert_new(&mut *self.blocks, keys, new));
    }

    /// Writes to `found` what [`contains`](Self::contains) says of each key.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `keys`.
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        self.prober.contains(self.blocks.as_stored(), keys, found);
    }

    /// What [`contains`](Self::contains) says of each key, at batch speed. It reads ahead by up
    /// to 1,024 keys.
    pub fn contains_iter(&self, keys: impl IntoIterator<Item: Key>) -> impl Iterator<Item = bool> {
        answer_in_batches(keys, |batch, found| self.contains_batch(batch, found))
    }

    /// Replaces `positions` with those of the keys that are found, in ascending order.
    ///
    /// ```
    /// let filter: bloomline::BloomFilter = ["bob", "dave"].into_iter().collect();
    /// let mut positions = Vec::new();
    /// filter.matching(["alice", "bob", "carol", "dave"], &mut positions);
    /// assert_eq!(positions, [1, 3]);
    /// ```
    pub fn matching(&self, keys: impl Keys, positions: &mut Vec<usize>) {
        matching(&keys, positions, |run, found| self.contains_batch(run, found));
    }

    /// A copy, or an error if the system refuses the memory.
    pub fn try_clone(&self) -> Result<Self> {
        let mut copy = Self {
            header: self.header,
            prober: self.prober,
            blocks: Blocks::zeroed(self.header.spec.blocks)?,
            provenance: Provenance::default(),
        };
        copy.union(self)?;
        copy.provenance = self.provenance.for_copy();
        Ok(copy)
    }
}

impl Filter for BloomFilter {
    fn header(&self) -> Header {
        self.header
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.contains_batch(keys, found);
        Ok(())
    }
}

/// Adds the keys of an iterator at batch speed.
impl<K: Key> Extend<K> for BloomFilter {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        for_each_batch(keys, |batch| self.insert_batch(batch));
    }
}

/// Panics if the system refuses the memory; [`BloomFilter::try_clone`] does not.
impl Clone for BloomFilter {
    fn clone(&self) -> Self {
        self.try_clone().unwrap_or_else(|error| panic!("{error}"))
    }
}

impl fmt::Debug for BloomFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BloomFilter").field("header", &self.header).finish_non_exhaustive()
    }
}
