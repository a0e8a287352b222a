//! Splitting work over the caller's rayon pool, and knowing when not to.

use std::ops::{BitOr, Range};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, PoisonError};

use rayon::prelude::*;

use super::exclusive::ITERATOR_BATCH;
use super::{BloomFilter, Loader};
use crate::block::BLOCK_BYTES;
use crate::key::{Canonical, Digests, Each, Key, Keys, Kinds, window};
use crate::memory::Blocks;
use crate::probe::{Line, Prober, check_one_answer_per_key};
use crate::simd::MEDIUM_BYTES;

/// Keys per task: long enough to hide the pipeline's start and end, short enough to balance.
const TASK_KEYS: usize = 16 << 10;

/// With fewer keys, waking the pool takes longer than the work that it saves.
const PARALLEL_FROM_KEYS: usize = 128 << 10;

/// With fewer pieces, likewise.
const PARALLEL_FROM_PIECES: usize = 3;

/// Up to this many workers, each looking at every key costs less than sorting the entries.
const MAX_PARTS: usize = 4;

/// A smaller table is in the cache, where one thread sets bits as fast as several could agree on
/// who does.
const PARTS_FROM_BYTES: u64 = 4 << 20;

/// Each worker must finish its own part, so with fewer entries the last to wake sets the pace.
const PARTS_FROM_ENTRIES: usize = 400_000;

/// With fewer keys for each worker, setting up a [`Loader`] costs more than it saves.
const LOADER_FROM_KEYS: usize = 256 << 10;

/// The digests that are made at once: 2 MiB, one huge page.
const ROUND_KEYS: usize = 128 << 10;

/// The threads of the current pool, but no more than can run at once: any others would only add
/// scratch, and hold locks while they wait for a core.
pub(super) fn workers() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(usize::MAX, usize::from));
    rayon::current_num_threads().min(*CORES)
}

/// Looks at the size first, so that small work never starts the global pool.
pub(super) fn is_worth_threads(keys: usize) -> bool {
    keys >= PARALLEL_FROM_KEYS && workers() > 1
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

/// Runs `work` on each state at once. The calling thread takes the first, so the work starts
/// while the pool is still waking.
fn on_workers<S: Send>(mut states: impl Iterator<Item = S>, work: impl Fn(S) + Sync) {
    rayon::in_place_scope(|scope| {
        let own = states.next();
        states.for_each(|state| scope.spawn(|_| work(state)));
        own.map(&work);
    });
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

    /// Runs every task, on one worker for each state.
    pub(super) fn run<S: Send>(
        &self,
        states: impl IntoIterator<Item = S>,
        work: impl Fn(&mut S, Range<usize>) + Sync,
    ) {
        on_workers(states.into_iter().take(self.keys.div_ceil(TASK_KEYS)), |mut state| {
            while let Some(positions) = self.take() {
                work(&mut state, positions);
            }
        });
    }

    pub(super) fn run_on_every_thread(&self, work: impl Fn(Range<usize>) + Sync) {
        self.run(0..workers(), |_, positions| work(positions));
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
    let tasks = Mutex::new((0..).step_by(TASK_KEYS).zip(found.chunks_mut(TASK_KEYS)));
    let take = || tasks.lock().unwrap_or_else(PoisonError::into_inner).next();
    on_workers(0..workers().min(keys.size().div_ceil(TASK_KEYS)), |_| {
        while let Some((start, found)) = take() {
            prober.contains(lines, window(&keys, start..start + found.len()), found);
        }
    });
}

/// Gathers the keys of a parallel iterator into batches.
pub(super) fn par_for_each_batch<K: Send>(
    keys: impl ParallelIterator<Item = K>,
    visit: impl Fn(Each<'_, K>) + Sync + Send,
) {
    let gather = |mut batch: Vec<K>, key| {
        if batch.len() == ITERATOR_BATCH {
            visit(Each(&batch));
            batch.clear();
        }
        batch.push(key);
        batch
    };
    keys.fold(Vec::new, gather).for_each(|rest| visit(Each(&rest)));
}

impl BloomFilter {
    /// [`insert_batch`](Self::insert_batch) on every thread of the current rayon pool, with at
    /// most 32 MiB of scratch (or if that is more, 50 KB per thread for each GB of the filter).
    /// Small batches run on the calling thread.
    pub fn par_insert(&mut self, keys: impl Keys + Sync) {
        if !is_worth_threads(keys.size()) {
            return self.insert_batch(keys);
        }
        let hashes_cheaply = keys.key(0).is_some_and(|key| match key.canonical() {
            Canonical::Unsigned(_) | Canonical::Signed(_) => {
                self.prober.hasher.integer_xxh3_seed().is_some()
            }
            // Cheaper than passing digests between cores that share no cache.
            Canonical::Bytes(text) => {
                MEDIUM_BYTES.contains(&text.len())
                    && self.prober.hasher.text_xxh3_secret().is_some()
            }
            canonical => matches!(canonical, Canonical::Hashed(_)),
        });
        let spec = self.header.spec;
        let is_large = spec.bytes() >= PARTS_FROM_BYTES
            && keys.size() >= PARTS_FROM_ENTRIES / spec.blocks_per_key as usize;
        let parts = if is_large { workers().min(MAX_PARTS) } else { 1 };
        if let Some(mut tables) = self.private_tables(keys.size()) {
            let workers = std::iter::once(&mut *self).chain(&mut tables);
            Tasks::new(keys.size())
                .run(workers, |table, positions| table.insert_batch(window(&keys, positions)));
            tables.iter().for_each(|table| self.union(table).expect("they have the filter's spec"));
        } else if is_large && workers() > MAX_PARTS && keys.size() >= workers() * LOADER_FROM_KEYS {
            self.loader().par_insert(keys);
        } else if hashes_cheaply && is_large {
            let kinds = self.insert_by_parts(parts, &[keys]);
            self.header.kinds |= kinds;
        } else if !hashes_cheaply
            && let Ok(mut scratch) =
                Blocks::zeroed((ROUND_KEYS * size_of::<u128>() / BLOCK_BYTES) as u64)
        {
            // On a thread of the pool, which then stays awake from one round to the next.
            rayon::scope(|_| {
                self.insert_in_rounds(parts, &keys, bytemuck::cast_slice_mut(&mut scratch))
            });
        } else {
            self.insert_batch(keys);
        }
    }

    /// An empty table for each further worker, if the filter is so small beside the batch that
    /// filling them and merging them beats sharing it.
    fn private_tables(&self, keys: usize) -> Option<Vec<Self>> {
        const SCRATCH_BYTES: u64 = 32 << 20;
        /// Faulting in, clearing and merging a block costs about as much as this many entries.
        const ENTRIES_PER_BLOCK: u64 = 16;
        /// And getting any table at all, as this many.
        const ENTRIES_PER_TABLE: u64 = 2 << 20;
        let (spec, further) = (self.header.spec, workers() as u64 - 1);
        let cost = further.saturating_mul(spec.blocks * ENTRIES_PER_BLOCK + ENTRIES_PER_TABLE);
        let pays = spec.bytes() <= SCRATCH_BYTES / further
            && keys as u64 >= cost / u64::from(spec.blocks_per_key);
        let table =
            |_| Some(Self { prober: self.prober.clone(), ..Self::like(&self.header).ok()? });
        pays.then(|| (0..further).map(table).collect())?
    }

    /// Each worker owns one part of the table, and picks its own entries out of all the keys.
    fn insert_by_parts(&mut self, parts: usize, batches: &[impl Keys + Sync]) -> Kinds {
        let (prober, part_blocks) = (&self.prober, self.blocks.len().div_ceil(parts));
        let kinds = AtomicU8::new(0);
        on_workers(self.blocks.chunks_mut(part_blocks).enumerate(), |(index, part)| {
            for keys in batches {
                kinds.fetch_or(
                    prober.insert_part(part, (index * part_blocks) as u64, keys).0,
                    Relaxed,
                );
            }
        });
        Kinds(kinds.into_inner())
    }

    /// For keys that are too costly to hash in every worker: hash some in parallel, then insert.
    fn insert_in_rounds(&mut self, parts: usize, keys: &(impl Keys + Sync), scratch: &mut [u128]) {
        let task_keys = (ROUND_KEYS / (8 * workers())).max(1024);
        for round in (0..keys.size()).step_by(ROUND_KEYS) {
            let tasks = scratch[..ROUND_KEYS.min(keys.size() - round)]
                .par_chunks_mut(task_keys)
                .enumerate();
            let hash = tasks.map(|(task, digests)| {
                let (start, mut count) = (round + task * task_keys, 0);
                let kinds = self.prober.for_each_digest(
                    window(keys, start..start + digests.len()),
                    |_, digest, _| {
                        digests[count] = digest;
                        count += 1;
                    },
                );
                (kinds, Digests(&digests[..count]))
            });
            let (kinds, batches): (Vec<Kinds>, Vec<Digests<'_>>) = hash.unzip();
            self.header.kinds = kinds.into_iter().fold(self.header.kinds, BitOr::bitor);
            if parts > 1 {
                self.insert_by_parts(parts, &batches);
            } else {
                batches
                    .iter()
                    .for_each(|&digests| _ = self.prober.insert(&mut *self.blocks, digests));
            }
        }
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
            return self.insert_batch(Each(&keys.collect::<Vec<K>>()));
        }
        let loader = self.loader();
        par_for_each_batch(keys, |batch| loader.insert_batch(batch));
    }
}
