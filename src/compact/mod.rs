//! The filter for a set that is built once: a ribbon filter in shards.

mod build;
mod plan;
mod solver;

use std::fmt;

pub use plan::CompactPlan;

use crate::block::Block;
use crate::bulk::map_pieces;
use crate::error::{Error, Result};
use crate::filter::{
    Builder, Collector, Estimate, Filter, answer_in_batches, matching, par_contains,
};
use crate::hash::KeyHasher;
use crate::key::{Key, Keys};
use crate::layout::{Header, Ribbon};
use crate::memory::Blocks;
use crate::probe::{Asks, Solution};
use crate::simd::{Backend, SimdLevel};

/// A filter that takes no keys once it is built, and is a third smaller than a
/// [`BloomFilter`](crate::BloomFilter) for that. Its rate is the power of two at or below the one
/// that was asked for.
///
/// ```
/// use bloomline::CompactFilter;
///
/// let filter = CompactFilter::from_keys(0..100_000, 1e-6)?;
/// assert!(filter.contains(99_999) && !filter.contains(100_000));
/// assert!(filter.to_bytes().len() * 8 < 100_000 * 21);
/// # Ok::<(), bloomline::Error>(())
/// ```
///
/// [`Builder::build_compact`] takes other settings, and a [`Collector`] more keys than fit in memory.
pub struct CompactFilter {
    pub(crate) header: Header,
    hasher: KeyHasher,
    ribbon: Ribbon,
    pub(crate) blocks: Blocks,
}

impl CompactFilter {
    /// The filter of a batch, built on every thread of the current rayon pool. Until the end it keeps
    /// 16 bytes a key in memory. Repeats take no room in the filter.
    pub fn from_keys(keys: impl Keys + Sync, rate: f64) -> Result<Self> {
        Builder::default().rate(rate).build_compact(keys)
    }

    pub(crate) fn from_parts(header: Header, blocks: Blocks) -> Result<Self> {
        let ribbon = header.spec.ribbon.expect("the header is that of a compact filter");
        Ok(Self { header, hasher: header.spec.hashing().hasher()?, ribbon, blocks })
    }

    #[inline(always)]
    fn solution(&self) -> Solution<'_> {
        Solution::new(&self.hasher, self.ribbon, self.blocks.as_stored())
    }

    /// The spec, rate and kinds of key. Its capacity is the number of its distinct keys.
    pub fn header(&self) -> Header {
        self.header
    }

    /// Hashes keys as this filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// See [`BloomFilter::set_simd_level`](crate::BloomFilter::set_simd_level).
    pub fn set_simd_level(&mut self, level: SimdLevel) -> Result<()> {
        Backend::new(level).map(|backend| self.hasher.backend = backend)
    }

    /// Its number of distinct keys and its rate.
    pub fn estimate(&self) -> Estimate {
        Estimate::of_compact(&self.header).expect("it is compact")
    }

    /// A copy, or an error if the system refuses the memory.
    pub fn try_clone(&self) -> Result<Self> {
        let mut blocks = Blocks::zeroed(self.header.spec.blocks)?;
        blocks.copy_from_slice(&self.blocks);
        Ok(Self { blocks, ..*self })
    }

    /// See [`BloomFilter::contains`](crate::BloomFilter::contains).
    #[inline]
    pub fn contains(&self, key: impl Key) -> bool {
        self.solution().holds_key(key)
    }

    /// See [`BloomFilter::contains_batch`](crate::BloomFilter::contains_batch).
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        self.solution().hold_keys(keys, found);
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
}

impl Filter for CompactFilter {
    fn header(&self) -> Header {
        self.header
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        self.contains_batch(keys, found);
        Ok(())
    }
}

/// Filters are equal if their specs and their bits are.
impl PartialEq for CompactFilter {
    fn eq(&self, other: &Self) -> bool {
        self.header.spec == other.header.spec && self.blocks[..] == other.blocks[..]
    }
}

impl Eq for CompactFilter {}

impl fmt::Debug for CompactFilter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CompactFilter").field("header", &self.header).finish_non_exhaustive()
    }
}

impl Builder {
    /// [`CompactFilter::from_keys`] with these settings, which must give a rate rather than memory.
    pub fn build_compact(&self, keys: impl Keys + Sync) -> Result<CompactFilter> {
        let collector = Collector::for_its_keys(*self, None)?;
        collector.par_insert(keys)?;
        collector.finish_compact()
    }
}

impl Collector {
    /// Builds a compact filter in memory, on every thread of the current rayon pool.
    pub fn finish_compact(mut self) -> Result<CompactFilter> {
        let mut sections = Vec::new();
        let header = self.solve(|blocks| {
            sections.push(blocks);
            Ok(())
        })?;
        drop(self);
        let mut blocks = Blocks::zeroed(header.spec.blocks)?;
        let mut rest = &mut blocks[..];
        let places = sections
            .into_iter()
            .map(|it| (rest.split_off_mut(..it.len()).expect("they add up"), it));
        map_pieces(places, |(place, section)| place.copy_from_slice(&section));
        CompactFilter::from_parts(header, blocks)
    }

    /// Gives `write` the blocks of a compact filter in order, and returns its header.
    pub(crate) fn solve(
        &mut self,
        write: impl FnMut(Vec<Block>) -> Result<()> + Send,
    ) -> Result<Header> {
        let Some(rate) = self.builder().and_then(|builder| builder.asked_rate()) else {
            let message = "a compact filter takes its size from its keys, so give it only a rate";
            return Err(Error::InvalidParameter(message.into()));
        };
        self.spool.close();
        let memory = |wanted| self.working_memory(wanted);
        let (ribbon, keys) = build::build(&self.spool, Ribbon::bits_for(rate)?, memory, write)?;
        Ok(self.described(self.model()?).compacted(ribbon, keys))
    }
}
