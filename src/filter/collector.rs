//! Building a filter when the number of distinct keys is known only at the end.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use positioned_io::{ReadAt, WriteAt};
use rayon::prelude::*;

use super::{BloomFilter, Builder, for_each_batch};
use crate::bulk::{tasks, try_each_task, workers, workers_for};
use crate::error::{Error, Result};
use crate::hash::KeyHasher;
use crate::key::{Digest, Key, Keys, Kind, Kinds, digest_bits, window};
use crate::layout::PAGE_BLOCKS;

/// Digests beyond this many (64 MiB) go to a temporary file.
const MEMORY_DIGESTS: usize = 4 << 20;

/// The sample holds half of this or more, for a standard error of at most 0.8%.
const SAMPLE_DIGESTS: usize = 32 << 10;

/// Puts the capacity more than five standard errors above the count, and more below 1.15 times it.
const HEADROOM: f64 = 1.05;

/// Takes keys from any number of threads, then builds a filter with 1 to 1.15 times as much
/// capacity as there were distinct keys.
///
/// It keeps a 16-byte digest per key: the first 64 MiB in memory, the rest in a temporary file
/// that has no name, and so is gone however the process ends.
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
#[derive(Debug)]
pub struct Collector {
    builder: Builder,
    hasher: KeyHasher,
    /// With none, every digest stays in memory.
    folder: Option<PathBuf>,
    /// A digest is sampled if this many of its lowest bits are clear.
    sample_bits: AtomicU32,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    kinds: Kinds,
    count: u64,
    sample: foldhash::HashSet<u128>,
    in_memory: Vec<Vec<u128>>,
    spool: Option<File>,
    spooled: usize,
}

impl Collector {
    /// A collector for a filter with these settings, which spools into `folder` if it has to.
    pub fn new(builder: Builder, folder: impl Into<PathBuf>) -> Result<Self> {
        Self::spooling_in(builder, Some(folder.into()))
    }

    fn spooling_in(builder: Builder, folder: Option<PathBuf>) -> Result<Self> {
        let hashing = builder.plan(1).and(builder.hashing())?;
        Ok(Self {
            builder: builder.seed(hashing.seed),
            hasher: hashing.hasher()?,
            folder,
            sample_bits: AtomicU32::new(0),
            state: Mutex::default(),
        })
    }

    /// Hashes keys as the finished filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    /// Takes every key of a batch, on the calling thread.
    pub fn insert_batch(&self, keys: impl Keys) -> Result<()> {
        tasks(0..keys.size()).try_for_each(|positions| self.insert_task(window(&keys, positions)))
    }

    /// Takes every key of a batch, on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) -> Result<()> {
        try_each_task(tasks(0..keys.size()), workers_for(keys.size()), |task| {
            self.insert_task(window(&keys, task))
        })
    }

    fn insert_task(&self, keys: impl Keys) -> Result<()> {
        let mut digests = Vec::with_capacity(keys.size());
        let kinds = self.hasher.for_each_digest(keys, |_, bits, _| digests.push(bits));
        let coarsest = self.sample_bits.load(Relaxed);
        let candidates: Vec<u128> =
            digests.iter().copied().filter(|bits| bits.trailing_zeros() >= coarsest).collect();

        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let mut sample_bits = self.sample_bits.load(Relaxed);
        state
            .sample
            .extend(candidates.into_iter().filter(|bits| bits.trailing_zeros() >= sample_bits));
        if sample_bits == 0 && state.sample.len() > SAMPLE_DIGESTS {
            let so_far = state.sample.iter().copied().collect();
            state.in_memory.push(so_far);
        }
        while state.sample.len() > SAMPLE_DIGESTS {
            sample_bits += 1;
            state.sample.retain(|bits| bits.trailing_zeros() >= sample_bits);
        }
        self.sample_bits.store(sample_bits, Relaxed);
        state.kinds |= kinds;
        state.count += digests.len() as u64;
        // While the sample is every distinct digest, there is nothing else to keep.
        if sample_bits == 0 {
            return Ok(());
        }
        state.keep(digests, self.folder.as_deref()).map_err(self.spool_error())
    }

    /// Builds the filter, on every thread of the current rayon pool.
    pub fn finish(mut self) -> Result<BloomFilter> {
        let state = std::mem::take(self.state.get_mut().unwrap_or_else(PoisonError::into_inner));
        let (sampled, sample_bits) = (state.sample.len() as u64, self.sample_bits.load(Relaxed));
        let most = if sample_bits == 0 { sampled } else { state.count };
        let mut capacity =
            ((sampled as f64 * f64::from(sample_bits).exp2() * HEADROOM) as u64).min(most);
        let mut plan = self.builder.plan(capacity)?;
        loop {
            let mut filter = self.builder.build_planned(&plan)?;
            state.replay(&mut filter).map_err(self.spool_error())?;
            filter.header.kinds = state.kinds;
            // The keys are all still here, so a low estimate or bad luck only costs another pass.
            let estimate = filter.estimate();
            if estimate.rate <= plan.rate {
                return Ok(filter);
            }
            let blocks = plan.blocks;
            capacity = capacity.max((estimate.count as u64).min(most));
            plan = self.builder.plan(capacity)?;
            let unit = if plan.paged { PAGE_BLOCKS } else { 1 };
            plan.blocks = plan.blocks.max(blocks + blocks / 64 + 1).next_multiple_of(unit);
            // Under a memory budget it is the rate that gives way.
            if !self.builder.affords(&plan) {
                filter.header.capacity = capacity;
                filter.header.rate = estimate.rate.min(1f64.next_down());
                return Ok(filter);
            }
        }
    }

    fn spool_error(&self) -> impl FnOnce(std::io::Error) -> Error {
        |source| Error::Io {
            origin: format!(
                "a temporary file in {}",
                self.folder.clone().unwrap_or_default().display()
            ),
            source,
        }
    }
}

/// A filter at the default rate that is sized for the distinct keys, and so has no room for more.
/// Until the end it keeps 16 bytes a key in memory, and it panics if the system refuses those.
impl<K: Key> FromIterator<K> for BloomFilter {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let collected = Collector::spooling_in(Builder::default(), None).and_then(|collector| {
            for_each_batch(keys, |batch| collector.insert_batch(batch).expect("it writes no file"));
            collector.finish()
        });
        collected.unwrap_or_else(|error| panic!("{error}"))
    }
}

impl State {
    fn keep(&mut self, mut digests: Vec<u128>, folder: Option<&Path>) -> std::io::Result<()> {
        let Some(folder) = folder.filter(|_| self.count > MEMORY_DIGESTS as u64) else {
            digests.shrink_to_fit();
            self.in_memory.push(digests);
            return Ok(());
        };
        let spool = match &mut self.spool {
            Some(spool) => spool,
            none => none.insert(tempfile::tempfile_in(folder)?),
        };
        // By offset, so that a write that fails halfway does not shift every later digest.
        spool.write_all_at(
            (self.spooled * size_of::<u128>()) as u64,
            bytemuck::cast_slice(&digests),
        )?;
        self.spooled += digests.len();
        Ok(())
    }

    fn replay(&self, filter: &mut BloomFilter) -> std::io::Result<()> {
        if self.in_memory.is_empty() {
            filter.extend(self.sample.iter().map(|&bits| Digest::new(Kind::Text, bits)));
            return Ok(());
        }
        let loader = filter.loader();
        self.in_memory.par_iter().for_each(|digests| loader.insert_batch(digest_bits(digests)));
        let Some(spool) = &self.spool else { return Ok(()) };
        // Tasks go out in order, which keeps the reads sequential for the disk.
        try_each_task(tasks(0..self.spooled), workers(), |positions| {
            let mut digests = vec![0; positions.len()];
            let offset = (positions.start * size_of::<u128>()) as u64;
            spool.read_exact_at(offset, bytemuck::cast_slice_mut(&mut digests))?;
            loader.insert_batch(digest_bits(&digests));
            Ok(())
        })
    }
}
