//! Building a filter from spooled keys: when their number is known only at the end, or when the
//! filter does not fit in memory.

use std::fmt;
use std::path::PathBuf;
use std::sync::Mutex;

use super::{BloomFilter, Builder, Estimate, for_each_batch};
use crate::block::BLOCK_BYTES;
use crate::bulk::{
    Count, PIECE_BLOCKS, RANGES, Spool, lock, tasks, try_each_task, workers, workers_for,
};
use crate::error::{Error, Result};
use crate::hash::KeyHasher;
use crate::key::{Key, Keys, Kind, Shape, Tokens, window};
use crate::layout::{Header, Layout, PAGE_BLOCKS, Plan};
use crate::machine::check_available_memory;

/// Digests beyond this go to temporary files.
const MEMORY_BYTES: usize = 64 << 20;

/// Below this, buckets and one piece of the table leave no room for the program itself.
const LEAST_MAX_MEMORY: u64 = 32_000_000;

/// Set aside from any limit, for the program's code and its readers.
const PROGRAM_BYTES: u64 = 16_000_000;

/// Nine standard errors of the counted keys, which keeps the capacity within 1.15 times the true count.
const HEADROOM: f64 = 1.05;

/// Takes keys from any number of threads, and builds their filter afterwards. That needs no count,
/// and with [`save`](Self::save) only a part of the filter is ever in memory.
///
/// It keeps a 16-byte digest per key: the first 64 MiB in memory, the rest in temporary files
/// that have no name, and so are gone however the process ends.
///
/// ```
/// use bloomline::{BloomFilter, Collector};
///
/// let collector = Collector::new(BloomFilter::builder().rate(1e-6), ".")?;
/// collector.insert_batch(["a", "b", "a"])?;
/// let filter = collector.finish()?;
/// assert_eq!(filter.header().capacity, 2);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct Collector {
    size: Size,
    pub(crate) spool: Spool,
    pub(crate) tokens: Mutex<Tokens>,
    max_memory: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
enum Size {
    ForItsKeys(Builder),
    Like(Header),
}

/// How a table is cut into segments, each of which one worker builds from the spool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Segments {
    /// Whole pieces.
    pub(crate) blocks: usize,
    pub(crate) workers: usize,
}

impl Segments {
    /// For a table of which `memory_bytes` may be at hand at once.
    pub(crate) fn new(layout: Layout, memory_bytes: u64, workers: usize) -> Self {
        let affordable = memory_bytes / BLOCK_BYTES as u64;
        // A segment reads all of each range that it has a part of, and in a flat table, of all.
        let least = if layout.places_per_key() > 1 {
            layout.blocks
        } else {
            2 * layout.blocks / RANGES as u64
        };
        let workers = (affordable / least.max(PIECE_BLOCKS as u64)).clamp(1, workers as u64);
        let wanted = least.max(layout.blocks / (8 * workers)).div_ceil(PIECE_BLOCKS as u64);
        let pieces = wanted.min(affordable / workers / PIECE_BLOCKS as u64).max(1);
        Self { blocks: pieces as usize * PIECE_BLOCKS, workers: workers as usize }
    }
}

impl Collector {
    /// For a filter with these settings, and 1 to 1.15 times as much capacity as there are distinct
    /// keys. It spools into `folder` if it has to.
    pub fn new(builder: Builder, folder: impl Into<PathBuf>) -> Result<Self> {
        Self::for_its_keys(builder, Some(folder.into()))
    }

    /// For the filter that [`BloomFilter::like`] would make of `header`.
    pub fn like(header: &Header, folder: impl Into<PathBuf>) -> Result<Self> {
        header.check_is_model()?;
        let spool = Spool::new(header.spec.hashing().hasher()?, Some(folder.into()), MEMORY_BYTES);
        Ok(Self { size: Size::Like(*header), spool, tokens: Mutex::default(), max_memory: None })
    }

    pub(crate) fn for_its_keys(builder: Builder, folder: Option<PathBuf>) -> Result<Self> {
        let hashing = builder.plan(1).and(builder.hashing())?;
        let spool = Spool::new(hashing.hasher()?, folder, MEMORY_BYTES);
        Ok(Self {
            size: Size::ForItsKeys(builder.seed(hashing.seed)),
            spool,
            tokens: Mutex::default(),
            max_memory: None,
        })
    }

    /// Keeps the digests in memory, and the part of the table that is being built, within three
    /// quarters of `bytes`, which leaves the rest to the program. It must be 32 MB or more.
    pub fn max_memory(mut self, bytes: u64) -> Result<Self> {
        if bytes < LEAST_MAX_MEMORY {
            let message = format!("a build needs at least 32 MB of memory, not {bytes} bytes");
            return Err(Error::InvalidParameter(message));
        }
        let bytes = bytes - PROGRAM_BYTES;
        self.spool.limit_memory((bytes / 8).min(MEMORY_BYTES as u64) as usize);
        Ok(Self { max_memory: Some(bytes), ..self })
    }

    /// Hashes keys as the finished filter does.
    pub fn hasher(&self) -> &KeyHasher {
        self.spool.hasher()
    }

    /// Its settings, unless it was made like a filter.
    pub(crate) fn builder(&self) -> Option<Builder> {
        if let Size::ForItsKeys(builder) = self.size { Some(builder) } else { None }
    }

    /// The header of an empty filter with its settings, whatever the size.
    pub(crate) fn model(&self) -> Result<Header> {
        match self.size {
            Size::ForItsKeys(builder) => builder.header(1),
            Size::Like(header) => Ok(header),
        }
    }

    /// `header` with what is known of the keys so far.
    pub(crate) fn described(&self, header: Header) -> Header {
        let tokens = *lock(&self.tokens);
        Header { tokens, ..header.holding(self.shape()) }
    }

    /// The shape of the keys so far, which is empty for a list of tokens.
    pub fn shape(&self) -> Shape {
        if *lock(&self.tokens) == Tokens::default() {
            self.spool.shape.get()
        } else {
            Shape::default()
        }
    }

    /// See [`BloomFilter::declare_kind`].
    pub fn declare_kind(&self, kind: Kind) {
        self.spool.shape.add(kind.into());
    }

    /// Takes every key of a batch, on the calling thread.
    pub fn insert_batch(&self, keys: impl Keys) -> Result<()> {
        tasks(0..keys.size()).try_for_each(|positions| self.spool.insert(window(&keys, positions)))
    }

    /// Takes every key of a batch, on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) -> Result<()> {
        try_each_task(tasks(0..keys.size()), workers_for(keys.size()), |task| {
            self.spool.insert(window(&keys, task))
        })
    }

    /// Whether the whole filter of the keys so far would fit in [`max_memory`](Self::max_memory), or
    /// with no such limit, in the memory that seems to be free.
    pub fn fits_in_memory(&mut self) -> Result<bool> {
        let bytes = match self.size {
            Size::Like(header) => header.spec.bytes(),
            Size::ForItsKeys(builder) => self.first_plan(&builder)?.0.bytes(),
        };
        Ok(match self.max_memory {
            Some(limit) => bytes <= limit / 2,
            None => check_available_memory(bytes.saturating_add(2 * MEMORY_BYTES as u64)).is_ok(),
        })
    }

    /// Builds the whole filter in memory, on every thread of the current rayon pool.
    pub fn finish(mut self) -> Result<BloomFilter> {
        let (filter, header, _) = self.settle(|this, header| {
            let (mut filter, layout) = (BloomFilter::like(header)?, header.spec.layout());
            let Segments { blocks, workers } =
                Segments::new(layout, u64::MAX, workers_for_table(layout));
            let segments = (0..).step_by(blocks).zip(filter.blocks.chunks_mut(blocks));
            try_each_task(segments, workers, |(first, blocks)| {
                this.spool.replay(layout, first, blocks)
            })?;
            let estimate = filter.estimate();
            Ok((filter, estimate))
        })?;
        Ok(BloomFilter { header, ..filter })
    }

    /// For a table that is written out as it is built.
    pub(crate) fn segments(&self, layout: Layout) -> Segments {
        let memory = self.working_memory(layout.blocks * BLOCK_BYTES as u64);
        Segments::new(layout, memory, workers_for_table(layout))
    }

    /// The bytes that a build may work in, or all that there could be if the `wanted` ones are free.
    pub(crate) fn working_memory(&self, wanted: u64) -> u64 {
        let limit = self.max_memory.or_else(|| match check_available_memory(wanted) {
            Err(Error::OutOfMemory { available, .. }) => available,
            _ => None,
        });
        limit.map_or(u64::MAX, |bytes| bytes / 2)
    }

    /// Has `build` make the table, and again a larger one if that is to be sized for its keys and
    /// misses its rate. The keys are all still here, so bad luck only costs another pass.
    pub(crate) fn settle<T>(
        &mut self,
        mut build: impl FnMut(&Self, &Header) -> Result<(T, Estimate)>,
    ) -> Result<(T, Header, Estimate)> {
        let builder = match self.size {
            Size::ForItsKeys(builder) => builder,
            Size::Like(header) => {
                self.spool.close();
                let header = self.described(header);
                return build(self, &header).map(|(table, estimate)| (table, header, estimate));
            }
        };
        let (mut plan, most) = self.first_plan(&builder)?;
        loop {
            let header = self.described(builder.header_of(&plan)?);
            let (table, estimate) = build(self, &header)?;
            if estimate.rate <= plan.rate {
                return Ok((table, header, estimate));
            }
            let (blocks, capacity) =
                (plan.blocks, plan.capacity.max((estimate.count as u64).min(most)));
            plan = builder.plan(capacity)?;
            let unit = if plan.paged { PAGE_BLOCKS } else { 1 };
            plan.blocks = plan.blocks.max(blocks + blocks / 64 + 1).next_multiple_of(unit);
            // Under a memory budget it is the rate that gives way.
            if !builder.affords(&plan) {
                let rate = estimate.rate.min(1f64.next_down());
                return Ok((table, Header { capacity, rate, ..header }, estimate));
            }
        }
    }

    /// The plan for the estimated count, and the most keys that there can be.
    fn first_plan(&mut self, builder: &Builder) -> Result<(Plan, u64)> {
        self.spool.close();
        let Count { estimate, most } = self.spool.count()?;
        Ok((builder.plan(((estimate as f64 * HEADROOM) as u64).min(most))?, most))
    }
}

/// A table of one piece never starts the global pool.
fn workers_for_table(layout: Layout) -> usize {
    if layout.blocks <= PIECE_BLOCKS as u64 { 1 } else { workers() }
}

impl fmt::Debug for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, max_memory, .. } = self;
        f.debug_struct("Collector")
            .field("size", size)
            .field("max_memory", max_memory)
            .finish_non_exhaustive()
    }
}

/// A filter at the default rate that is sized for the distinct keys, and so has no room for more.
/// Until the end it keeps 16 bytes a key in memory, and it panics if the system refuses those.
impl<K: Key> FromIterator<K> for BloomFilter {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let collected = Collector::for_its_keys(Builder::default(), None).and_then(|collector| {
            for_each_batch(keys, |batch| collector.insert_batch(batch).expect("it writes no file"));
            collector.finish()
        });
        collected.unwrap_or_else(|error| panic!("{error}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_segments_in_hand_keep_within_the_memory() {
        for blocks in [1, 1 << 17, 1 << 26, 1 << 36] {
            for (paged, memory, workers) in
                [(true, 16 << 20, 64), (true, 256 << 20, 2), (false, 256 << 20, 8)]
            {
                let segments =
                    Segments::new(Layout { blocks, blocks_per_key: 2, paged }, memory, workers);
                assert!(
                    (segments.blocks * segments.workers * BLOCK_BYTES) as u64 <= memory,
                    "{segments:?}"
                );
            }
        }
        let large = Layout { blocks: 1 << 26, blocks_per_key: 2, paged: true };
        assert_eq!(Segments::new(large, 256 << 20, 2), Segments { blocks: 1 << 21, workers: 2 });
    }
}
