//! Parallel inserts without atomics: workers sort entries by range, and own a range to set them.
//!
//! Each worker keeps a bucket per range of the table. When one fills, the worker locks that range
//! and sets the entries with plain vector stores. No entry crosses between cores and no worker
//! waits at a barrier, so one worker's hashing overlaps another's cache misses.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::BloomFilter;
use super::parallel::{Tasks, workers};
use crate::block::{Block, OFFSET_MASK, SPARE_PATTERN_BITS, WORDS};
use crate::key::{Keys, Kinds, window};
use crate::probe::Prober;

/// With this many ranges per thread, two workers seldom want the same one.
const RANGES_PER_THREAD: usize = 32;

/// More ranges than this are made only when each is as large as an offset can reach.
const MAX_SMALL_RANGES: usize = 512;

/// What all workers' buckets take together, unless that leaves them under three groups each.
const SCRATCH_BYTES: usize = 32 << 20;

/// More entries would not amortise the lock any better, and would fall out of the cache.
const BUCKET_ENTRIES: usize = 768;

/// Inserts into one [`BloomFilter`] from many threads. Keys are in the filter once this is dropped.
///
/// ```
/// let mut filter = bloomline::BloomFilter::new(2_000, 1e-6)?;
/// let loader = filter.loader();
/// std::thread::scope(|scope| {
///     scope.spawn(|| loader.insert_batch(0..1_000));
///     scope.spawn(|| loader.insert_batch(1_000..2_000));
/// });
/// drop(loader);
/// assert!(filter.contains(1_999));
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct Loader<'a> {
    prober: &'a Prober,
    filter_kinds: &'a mut Kinds,
    kinds: AtomicU8,
    ranges: Vec<Mutex<&'a mut [Block]>>,
    /// A range holds 2^`range_bits` blocks.
    range_bits: u32,
    bucket_entries: usize,
    /// The buckets that no call is using. They keep their entries from one call to the next.
    idle: Mutex<Vec<Buckets>>,
}

struct Buckets {
    entries: Vec<u64>,
    lengths: Vec<u32>,
}

/// A panic in a caller's key leaves what these locks guard whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Loader<'a> {
    pub(super) fn new(filter: &'a mut BloomFilter) -> Self {
        let threads = workers();
        let range_bits = (filter.blocks.len()
            / (threads * RANGES_PER_THREAD).min(MAX_SMALL_RANGES))
        .max(1)
        .ilog2()
        .min(SPARE_PATTERN_BITS);
        let ranges: Vec<_> = filter.blocks.chunks_mut(1 << range_bits).map(Mutex::new).collect();
        let affordable = SCRATCH_BYTES / size_of::<u64>() / threads / ranges.len();
        Self {
            prober: &filter.prober,
            filter_kinds: &mut filter.header.kinds,
            kinds: AtomicU8::new(0),
            ranges,
            range_bits,
            // Off a power of two, so that the buckets' ends spread over the cache's sets.
            bucket_entries: affordable.min(BUCKET_ENTRIES).saturating_sub(WORDS).max(3 * WORDS),
            idle: Mutex::default(),
        }
    }

    /// Adds every key of a batch, on the calling thread.
    pub fn insert_batch(&self, keys: impl Keys) {
        let mut lease = Lease { loader: self, buckets: lock(&self.idle).pop() };
        let Buckets { entries, lengths } = lease.buckets.get_or_insert_with(|| Buckets {
            entries: vec![0; self.ranges.len() * self.bucket_entries],
            lengths: vec![0; self.ranges.len()],
        });
        let (entries, lengths) = (entries.as_mut_slice(), lengths.as_mut_slice());
        let (range_bits, bucket_entries) = (self.range_bits, self.bucket_entries);
        let in_range = (1 << range_bits) - 1;
        let kinds = self.prober.for_each_group(
            keys,
            #[inline(always)]
            move |group, occupied| {
                // All the places first: a load cannot always pass a store whose address is unknown.
                let (mut places, mut fullest) = ([0; WORDS], 0);
                occupied.for_each(
                    #[inline(always)]
                    |lane| {
                        let range = (group.blocks[lane] >> range_bits) as usize;
                        places[lane] = range * bucket_entries + lengths[range] as usize;
                        lengths[range] += 1;
                        fullest = fullest.max(lengths[range]);
                    },
                );
                occupied.for_each(
                    #[inline(always)]
                    |lane| {
                        entries[places[lane]] =
                            group.patterns[lane] & !OFFSET_MASK | group.blocks[lane] & in_range
                    },
                );
                // A bucket is full when it has no room for a whole group.
                let is_full = |length: u32| length as usize + WORDS > bucket_entries;
                if is_full(fullest) {
                    for range in group.blocks.map(|block| (block >> range_bits) as usize) {
                        if is_full(lengths[range]) {
                            self.set(
                                range,
                                &entries[range * bucket_entries..]
                                    [..std::mem::take(&mut lengths[range]) as usize],
                            );
                        }
                    }
                }
            },
        );
        self.kinds.fetch_or(kinds.0, Relaxed);
    }

    /// Adds every key of a batch, on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) {
        Tasks::new(keys.size())
            .run_on_every_thread(|positions| self.insert_batch(window(&keys, positions)));
    }

    #[cold]
    #[inline(never)]
    fn set(&self, range: usize, entries: &[u64]) {
        self.prober.set_entries(&mut **lock(&self.ranges[range]), entries, |&entry| {
            (entry & OFFSET_MASK, entry)
        });
    }
}

/// Gives buckets back even if a key panics, since they hold the entries of earlier calls.
struct Lease<'a, 'b> {
    loader: &'a Loader<'b>,
    buckets: Option<Buckets>,
}

impl Drop for Lease<'_, '_> {
    fn drop(&mut self) {
        lock(&self.loader.idle).extend(self.buckets.take());
    }
}

impl Drop for Loader<'_> {
    fn drop(&mut self) {
        const RANGES_PER_TASK: usize = 16;
        let idle = std::mem::take(&mut *lock(&self.idle));
        let flush = |first: usize| {
            for range in first..self.ranges.len().min(first + RANGES_PER_TASK) {
                for buckets in idle.iter().filter(|buckets| buckets.lengths[range] > 0) {
                    self.set(
                        range,
                        &buckets.entries[range * self.bucket_entries..]
                            [..buckets.lengths[range] as usize],
                    );
                }
            }
        };
        let tasks = (0..self.ranges.len()).step_by(RANGES_PER_TASK);
        if idle.len() > 1 {
            super::map_pieces(tasks, flush);
        } else {
            tasks.for_each(flush);
        }
        *self.filter_kinds |= Kinds(*self.kinds.get_mut());
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("ranges", &self.ranges.len()).finish_non_exhaustive()
    }
}
