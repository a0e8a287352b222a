//! Splitting work over the caller's rayon pool, and knowing when not to.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::exclusive::ITERATOR_BATCH;
use super::{BloomFilter, Loader};
use crate::key::{Key, Keys, window};
use crate::probe::{Line, Prober, check_one_answer_per_key};

/// Keys per task: long enough to hide the pipeline's start and end, short enough to balance.
const TASK_KEYS: usize = 16 << 10;

/// With fewer keys, waking the pool takes longer than the work that it saves.
const PARALLEL_FROM_KEYS: usize = 128 << 10;

/// With fewer pieces, likewise.
const PARALLEL_FROM_PIECES: usize = 3;

/// The most that the private tables of one parallel insert may take together.
const PRIVATE_TABLES_BYTES: u64 = 32 << 20;

/// Looks at the size first, so that small work never starts the global pool.
pub(super) fn is_worth_threads(keys: usize) -> bool {
    keys >= PARALLEL_FROM_KEYS && rayon::current_num_threads() > 1
}

/// Maps each piece of a table, in parallel if there are enough.
pub(crate) fn map_pieces<P: Send, T: Send>(
    pieces: impl Iterator<Item = P>,
    map: impl Fn(P) -> T + Sync + Send,
) -> Vec<T> {
    let pieces: Vec<P> = pieces.collect();
    if pieces.len() < PARALLEL_FROM_PIECES {
        pieces.into_iter().map(map).collect()
    } else {
        pieces.into_par_iter().map(map).collect()
    }
}

/// Hands out the positions of a batch, one task at a time, to whichever thread asks.
pub(super) struct Tasks {
    keys: usize,
    next: AtomicUsize,
}

impl Tasks {
    pub(super) fn new(keys: usize) -> Self {
        Self { keys, next: AtomicUsize::new(0) }
    }

    fn take(&self) -> Option<Range<usize>> {
        let start = self.next.fetch_add(TASK_KEYS, Relaxed);
        (start < self.keys).then(|| start..self.keys.min(start + TASK_KEYS))
    }

    /// Runs every task, on one worker for each state. The calling thread is the first worker,
    /// so the work never waits for a sleeping thread.
    pub(super) fn run<S: Send>(
        &self,
        states: impl IntoIterator<Item = S>,
        work: impl Fn(&mut S, Range<usize>) + Sync,
    ) {
        let worker = |mut state: S| {
            while let Some(positions) = self.take() {
                work(&mut state, positions);
            }
        };
        let mut states = states.into_iter().take(self.keys.div_ceil(TASK_KEYS));
        rayon::in_place_scope(|scope| {
            let own = states.next();
            states.for_each(|state| scope.spawn(|_| worker(state)));
            own.map(worker);
        });
    }

    pub(super) fn run_on_every_thread(&self, work: impl Fn(Range<usize>) + Sync) {
        self.run(0..rayon::current_num_threads(), |_, positions| work(positions));
    }
}

#[track_caller]
pub(super) fn par_contains(
    prober: &Prober,
    lines: &[impl Line + Sync],
    keys: impl Keys + Sync,
    found: &mut [bool],
) {
    if !is_worth_threads(keys.size()) {
        return prober.contains(lines, keys, found);
    }
    check_one_answer_per_key(&keys, found);
    found.par_chunks_mut(TASK_KEYS).enumerate().for_each(|(task, found)| {
        let start = task * TASK_KEYS;
        prober.contains(lines, window(&keys, start..start + found.len()), found);
    });
}

/// Gathers the keys of a parallel iterator into batches.
pub(super) fn par_for_each_batch<K: Send>(
    keys: impl ParallelIterator<Item = K>,
    visit: impl Fn(&[K]) + Sync + Send,
) {
    let gather = |mut batch: Vec<K>, key| {
        if batch.len() == ITERATOR_BATCH {
            visit(&batch);
            batch.clear();
        }
        batch.push(key);
        batch
    };
    keys.fold(Vec::new, gather).for_each(|rest| visit(&rest));
}

impl BloomFilter {
    /// [`insert_batch`](Self::insert_batch) on every thread of the current rayon pool, with at
    /// most 32 MiB of scratch. Small batches run on the calling thread.
    pub fn par_insert(&mut self, keys: impl Keys + Sync) {
        if !is_worth_threads(keys.size()) {
            return self.insert_batch(keys);
        }
        match self.private_tables(keys.size()) {
            Some(mut tables) => {
                let workers = std::iter::once(&mut *self).chain(&mut tables);
                Tasks::new(keys.size())
                    .run(workers, |table, positions| table.insert_batch(window(&keys, positions)));
                for table in &tables {
                    self.union(table).expect("private tables have the filter's spec");
                }
            }
            // Workers would only trade the cache lines of a small table back and forth.
            None if self.header.spec.bytes() < PRIVATE_TABLES_BYTES / 4
                && keys.size() < 4 * PARALLEL_FROM_KEYS =>
            {
                self.insert_batch(keys)
            }
            None => self.loader().par_insert(keys),
        }
    }

    /// An empty table for each further thread, if the filter is small enough that filling them
    /// and merging them beats sorting the entries by range.
    fn private_tables(&self, keys: usize) -> Option<Vec<Self>> {
        /// Clearing and merging a block costs about as much as setting this many entries.
        const ENTRIES_PER_BLOCK: u64 = 12;
        let (spec, further) = (self.header.spec, rayon::current_num_threads() as u64 - 1);
        let pays = spec.bytes() * further <= PRIVATE_TABLES_BYTES
            && keys as u64 * u64::from(spec.blocks_per_key)
                >= spec.blocks * further * ENTRIES_PER_BLOCK;
        let table = |_| {
            let table = Self::like(&self.header).ok()?;
            Some(Self { prober: self.prober.clone(), ..table })
        };
        pays.then(|| (0..further).map(table).collect())?
    }

    /// [`contains_batch`](Self::contains_batch) on every thread of the current rayon pool. Small
    /// batches run on the calling thread.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `keys`.
    #[track_caller]
    pub fn par_contains(&self, keys: impl Keys + Sync, found: &mut [bool]) {
        par_contains(&self.prober, &self.blocks, keys, found);
    }

    /// Lets any number of threads insert at nearly full speed, until the loader is dropped.
    pub fn loader(&mut self) -> Loader<'_> {
        Loader::new(self)
    }
}

/// Adds the keys of a parallel iterator.
impl<K: Key + Send> ParallelExtend<K> for BloomFilter {
    fn par_extend<I: IntoParallelIterator<Item = K>>(&mut self, keys: I) {
        let keys = keys.into_par_iter();
        if keys.opt_len().is_some_and(|count| !is_worth_threads(count)) {
            return self.insert_batch(keys.collect::<Vec<K>>());
        }
        let loader = self.loader();
        par_for_each_batch(keys, |batch| loader.insert_batch(batch));
    }
}
