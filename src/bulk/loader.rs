//! Parallel inserts without atomics: workers sort entries by range, and own a range to set them.
//!
//! Each worker keeps a bucket per range of the table, and has a share of the ranges as its own.
//! A full bucket goes to the worker whose range it is, which sets the entries with plain vector
//! stores. Cores that do not share a cache write three times as fast when each keeps to its own
//! memory. If a worker falls behind or leaves, the others set its entries themselves.

use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::thread::ThreadId;
use std::time::Instant;

use super::buckets::Buckets;
use super::partition::{FEW_RANGES, Partition, Word};
use super::strategy::{Insert, workers_for};
use super::threads::{for_each_task, lock, tasks, workers};
use crate::block::Block;
use crate::key::{Keys, SharedShape, window};
use crate::layout::Header;
use crate::probe::Prober;

/// With this many ranges per worker, rounding to whole ranges leaves their shares nearly even.
const RANGES_PER_WORKER: usize = 8;

/// More ranges than this would make the buckets too many for the cache.
const MAX_RANGES: usize = 512;

/// What all workers' buckets take together.
const BUCKET_BYTES: usize = 16 << 20;

/// More in a bucket would not amortise emptying it any better, and would fall out of the cache.
const MOST_ENTRIES: usize = 1024;

/// An inbox holds a bucket for each range, and at least this many, to ride out a worker's pauses.
const INBOX_BUCKETS: usize = 32;

/// Inserts on the calling thread, a task at a time, until one shows that sharing the rest pays.
pub(crate) fn par_insert<B: Keys + Sync>(
    prober: &Prober,
    blocks: &mut [Block],
    header: &mut Header,
    batches: &[B],
) {
    let mut keys_left = batches.iter().map(B::size).sum();
    let workers = workers_for(keys_left);
    if workers == 1 {
        return batches.iter().for_each(|keys| header.record(prober.insert(&mut *blocks, keys)));
    }
    let mut pace_before = 0.0;
    let mut rest =
        batches.iter().flat_map(|keys| tasks(0..keys.size()).map(move |task| (keys, task)));
    while let Some((keys, task)) = rest.next() {
        let (started, count) = (Instant::now(), task.len());
        header.record(prober.insert(&mut *blocks, window(keys, task)));
        keys_left -= count;
        let pace = started.elapsed().as_nanos() as f64 / count as f64;
        let insert = Insert {
            layout: prober.layout,
            keys_left,
            // One task may have been slow for an interrupt, or for a cold cache.
            nanoseconds_per_key: pace.min(std::mem::replace(&mut pace_before, pace)),
            workers,
        };
        if let workers @ 2.. = insert.workers_to_use() {
            let loader = Loader::new(prober, blocks, header, workers);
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
    header: &'a mut Header,
    shape: SharedShape,
    ranges: Vec<Mutex<&'a mut [Block]>>,
    seats: Vec<Seat>,
    seats_taken: AtomicUsize,
}

/// What belongs to one worker. The first threads to insert take the seats.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
    thread: OnceLock<ThreadId>,
    /// Buckets that no call is using. They keep their entries from one call to the next.
    idle: Mutex<Vec<Buckets>>,
    /// The entries of other workers' full buckets, with their ranges.
    inbox: Mutex<Vec<(usize, Box<[Word]>)>>,
}

impl<'a> Loader<'a> {
    pub(crate) fn new(
        prober: &Prober,
        blocks: &'a mut [Block],
        header: &'a mut Header,
        workers: usize,
    ) -> Self {
        let is_few = prober.layout.places_per_key() == 1 && workers as u64 <= FEW_RANGES;
        let ranges = if is_few { workers } else { (workers * RANGES_PER_WORKER).min(MAX_RANGES) };
        let partition = Partition::new(*prober, ranges as u64);
        Self {
            ranges: blocks.chunks_mut(partition.range_blocks()).map(Mutex::new).collect(),
            partition,
            header,
            shape: SharedShape::default(),
            seats: (0..workers).map(|_| Seat::default()).collect(),
            seats_taken: AtomicUsize::new(0),
        }
    }

    /// Adds every key of a batch, on the calling thread.
    pub fn insert_batch(&self, keys: impl Keys) {
        let seat = self.seat();
        let idle = &self.seats[seat.unwrap_or(0)].idle;
        let mut lease = Lease { idle, buckets: lock(idle).pop() };
        let new_buckets = || {
            Buckets::new(
                &self.partition,
                (BUCKET_BYTES / self.seats.len())
                    .min(self.ranges.len() * self.partition.entry_bytes() * MOST_ENTRIES),
            )
        };
        let buckets = lease.buckets.get_or_insert_with(new_buckets);
        self.shape.add(
            buckets.fill(&self.partition, keys, |range, words| self.deliver(seat, range, words)),
        );
    }

    /// Adds every key of a batch, on every thread of the current rayon pool.
    pub fn par_insert(&self, keys: impl Keys + Sync) {
        let insert = |task| self.insert_batch(window(&keys, task));
        for_each_task(tasks(0..keys.size()), workers(), insert);
    }

    /// The calling thread's seat, or `None` if other threads hold them all.
    fn seat(&self) -> Option<usize> {
        let me = std::thread::current().id();
        let take = || {
            self.seats_taken.fetch_add(1, Relaxed);
            me
        };
        self.seats.iter().position(|seat| *seat.thread.get_or_init(take) == me)
    }

    fn owner(&self, range: usize) -> usize {
        let seats = self.seats_taken.load(Relaxed);
        let middle = (range as f64 + 0.5) * self.partition.range_blocks() as f64;
        let share = middle / self.partition.prober.layout.blocks as f64;
        ((share * seats as f64) as usize).min(seats - 1)
    }

    #[cold]
    #[inline(never)]
    fn deliver(&self, sender: Option<usize>, range: usize, words: &[Word]) {
        let owner = self.owner(range);
        if Some(owner) == sender {
            self.set(range, words);
            return self.empty_inbox(owner);
        }
        let mut inbox = lock(&self.seats[owner].inbox);
        if inbox.len() < self.ranges.len().max(INBOX_BUCKETS) {
            return inbox.push((range, words.into()));
        }
        drop(inbox);
        self.set(range, words);
    }

    fn empty_inbox(&self, seat: usize) {
        let next = || lock(&self.seats[seat].inbox).pop();
        std::iter::from_fn(next).for_each(|(range, words)| self.set(range, &words));
    }

    fn set(&self, range: usize, words: &[Word]) {
        self.partition.set(range, &mut lock(&self.ranges[range]), words);
    }
}

/// Gives buckets back even if a key panics, since they hold the entries of earlier calls.
struct Lease<'a> {
    idle: &'a Mutex<Vec<Buckets>>,
    buckets: Option<Buckets>,
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        lock(self.idle).extend(self.buckets.take());
    }
}

impl Drop for Loader<'_> {
    fn drop(&mut self) {
        let idle: Vec<Buckets> =
            self.seats.iter().flat_map(|seat| std::mem::take(&mut *lock(&seat.idle))).collect();
        let seats = *self.seats_taken.get_mut();
        for_each_task(0..seats, seats, |seat| {
            self.empty_inbox(seat);
            for range in (0..self.ranges.len()).filter(|&range| self.owner(range) == seat) {
                let waiting = idle.iter().map(|buckets| buckets.waiting(range));
                waiting.filter(|words| !words.is_empty()).for_each(|words| self.set(range, words));
            }
        });
        self.header.record(self.shape.get());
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
        for (capacity, rate) in
            [(10, 1e-6), (KEYS as u64, 1e-2), (KEYS as u64, 1e-6), (3 * KEYS as u64, 1e-6)]
        {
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
                    // Not `par_insert`, which uses no more threads than there are cores.
                    let loader = Loader::new(prober, blocks, header, workers);
                    let insert = |task| loader.insert_batch(window(&keys, task));
                    for_each_task(tasks(0..KEYS), workers, insert);
                });
                assert!(filter == whole && filter.header == whole.header, "{workers} workers");
            }
        }
    }
}
