//! Parallel inserts without atomics: workers sort entries by range, and own a range to set them.
//!
//! Each worker keeps a bucket per range of the table. When one fills, the worker locks that range
//! and sets the entries with plain vector stores. No entry crosses between cores and no worker
//! waits at a barrier, so one worker's hashing overlaps another's cache misses.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use super::partition::{Buckets, Partition, Word};
use super::strategy::{Insert, workers_for};
use super::threads::{for_each_task, tasks};
use crate::block::Block;
use crate::key::{Keys, Kinds, window};
use crate::probe::Prober;

/// With this many ranges per worker, two seldom want the same one.
const RANGES_PER_WORKER: usize = 32;

/// More ranges than this would make the buckets too many for the cache.
const MAX_RANGES: usize = 512;

/// What all workers' buckets take together.
const SCRATCH_BYTES: usize = 32 << 20;

/// Inserts on the calling thread, a task at a time, until one shows that sharing the rest pays.
pub(crate) fn par_insert<B: Keys + Sync>(
    prober: &Prober,
    blocks: &mut [Block],
    kinds: &mut Kinds,
    batches: &[B],
) {
    let mut keys_left = batches.iter().map(B::size).sum();
    let workers = workers_for(keys_left);
    let mut rest =
        batches.iter().flat_map(|keys| tasks(0..keys.size()).map(move |task| (keys, task)));
    while let Some((keys, task)) = rest.next() {
        let (started, count) = ((workers > 1).then(Instant::now), task.len());
        *kinds |= prober.insert(&mut *blocks, window(keys, task));
        keys_left -= count;
        let insert = started.map(|started| Insert {
            table_bytes: size_of_val(blocks) as u64,
            blocks_per_key: prober.layout.blocks_per_key,
            entries_per_key: prober.layout.blocks_per_key,
            keys_left,
            nanoseconds_per_key: started.elapsed().as_nanos() as f64 / count as f64,
            workers,
        });
        if let Some(workers @ 2..) = insert.map(Insert::workers_to_use) {
            let loader = Loader::new(prober, blocks, kinds, workers);
            return for_each_task(rest, workers, |(keys, task)| {
                loader.insert_batch(window(keys, task))
            });
        }
    }
}

/// Inserts into one [`BloomFilter`](crate::BloomFilter) from many threads. Keys are in the filter once this is dropped.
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
    partition: Partition,
    workers: usize,
    filter_kinds: &'a mut Kinds,
    kinds: AtomicU8,
    ranges: Vec<Mutex<&'a mut [Block]>>,
    /// The buckets that no call is using. They keep their entries from one call to the next.
    idle: Mutex<Vec<Buckets>>,
}

/// A panic in a caller's key leaves what these locks guard whole.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> Loader<'a> {
    pub(crate) fn new(
        prober: &Prober,
        blocks: &'a mut [Block],
        kinds: &'a mut Kinds,
        workers: usize,
    ) -> Self {
        let ranges = (workers * RANGES_PER_WORKER).min(MAX_RANGES);
        let partition = Partition::new(prober.clone(), ranges as u64);
        Self {
            ranges: blocks.chunks_mut(partition.range_blocks()).map(Mutex::new).collect(),
            partition,
            workers,
            filter_kinds: kinds,
            kinds: AtomicU8::new(0),
            idle: Mutex::default(),
        }
    }

    /// Adds every key of a batch, on the calling thread.
    pub fn insert_batch(&self, keys: impl Keys) {
        let mut lease = Lease { loader: self, buckets: lock(&self.idle).pop() };
        let buckets = lease
            .buckets
            .get_or_insert_with(|| Buckets::new(&self.partition, SCRATCH_BYTES / self.workers));
        let kinds = buckets.fill(&self.partition, keys, |range, words| self.set(range, words));
        self.kinds.fetch_or(kinds.0, Relaxed);
    }

    /// Adds every key of a batch, on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) {
        let insert = |task| self.insert_batch(window(&keys, task));
        for_each_task(tasks(0..keys.size()), self.workers, insert);
    }

    #[cold]
    #[inline(never)]
    fn set(&self, range: usize, words: &[Word]) {
        self.partition.set(&mut lock(&self.ranges[range]), words);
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
        let idle = std::mem::take(&mut *lock(&self.idle));
        for_each_task(0..self.ranges.len(), idle.len().min(self.workers), |range| {
            let waiting = idle.iter().map(|buckets| buckets.waiting(range));
            waiting.filter(|words| !words.is_empty()).for_each(|words| self.set(range, words));
        });
        *self.filter_kinds |= Kinds(*self.kinds.get_mut());
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loader").field("ranges", &self.ranges.len()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{BloomFilter, Plan};

    #[test]
    fn any_number_of_workers_sets_the_bits_of_one() {
        const KEYS: usize = 1_100_003;
        let keys = 0..KEYS as u64;
        for (capacity, rate) in [(10, 1e-6), (KEYS as u64, 1e-2), (3 * KEYS as u64, 1e-6)] {
            let empty = BloomFilter::builder()
                .build_planned(&Plan::for_rate(capacity, rate).unwrap())
                .unwrap();
            let mut whole = empty.clone();
            whole.insert_batch(keys.clone());
            for workers in [1, 2, 3, 5, 16, 17, 64] {
                let pool = rayon::ThreadPoolBuilder::new().num_threads(workers).build().unwrap();
                let mut filter = empty.clone();
                let BloomFilter { prober, blocks, header, .. } = &mut filter;
                pool.install(|| {
                    Loader::new(prober, blocks, &mut header.kinds, workers).par_insert(&keys)
                });
                assert!(filter == whole && filter.header == whole.header, "{workers} workers");
            }
        }
    }
}
