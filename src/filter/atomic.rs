//! The filter that any number of threads write at once.

use std::fmt;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::exclusive::{answer_in_batches, for_each_batch};
use super::parallel::par_contains;
use super::{BloomFilter, Estimate};
use crate::block::{AtomicBlock, Block};
use crate::bulk::{
    PIECE_BLOCKS, for_each_task, map_pieces, par_for_each_batch, tasks, workers_for,
};
use crate::error::Result;
use crate::hash::KeyHasher;
use crate::key::{Digest, Key, Keys, Kinds, window};
use crate::layout::Header;
use crate::memory::{Blocks, SharedBlocks};
use crate::probe::{Line, Prober, Word, check_one_answer_per_key};
use crate::provenance::Provenance;

/// Enough locks that threads with different keys seldom meet.
const STRIPES: usize = 128;

/// A lock on a cache line of its own.
#[derive(Default)]
#[repr(align(64))]
struct Stripe(Mutex<()>);

/// A Bloom filter of `AtomicU64` words, written and read through `&self` by any number of threads.
///
/// It has the bits of a [`BloomFilter`], and `From` converts each to the other without copying.
/// A key is found by every query that happens after its insert returns. Queries and plain inserts
/// take no lock. To load keys with no query running, [`BloomFilter::par_insert`] is faster.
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
    kinds: AtomicU8,
    prober: Prober,
    blocks: SharedBlocks,
    provenance: Provenance,
    stripes: Box<[Stripe; STRIPES]>,
}

impl AtomicBloomFilter {
    /// An empty filter that keeps the false-positive `rate` with up to `capacity` distinct keys.
    /// For other settings, convert what a [`Builder`](crate::Builder) builds.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        BloomFilter::new(capacity, rate).map(Self::from)
    }

    /// The spec, capacity, rate and kinds of key.
    pub fn header(&self) -> Header {
        Header { kinds: Kinds(self.kinds.load(Relaxed)), ..self.header }
    }

    /// Hashes keys as this filter does.
    pub fn hasher(&self) -> &KeyHasher {
        &self.prober.hasher
    }

    /// Adds a key.
    #[inline]
    pub fn insert(&self, key: impl Key) {
        self.record(key.canonical().kind().into());
        self.prober.insert_one::<false>(&mut &*self.blocks, self.prober.hasher.digest(key));
    }

    /// Adds a key, and returns whether it was new. Of threads that race here with one key, exactly
    /// one is told so, unless the key is a false positive.
    #[inline]
    pub fn insert_new(&self, key: impl Key) -> bool {
        self.record(key.canonical().kind().into());
        let digest = self.prober.hasher.digest(key);
        let stripe = &self.stripes[digest.low as usize % STRIPES].0;
        insert_once(&self.prober, &self.blocks, digest, || {
            stripe.lock().unwrap_or_else(PoisonError::into_inner)
        })
    }

    /// See [`BloomFilter::contains`].
    #[inline]
    pub fn contains(&self, key: impl Key) -> bool {
        self.prober.contains_key(&self.blocks, key)
    }

    /// Adds every key of a batch.
    pub fn insert_batch(&self, keys: impl Keys) {
        self.record(self.prober.insert(&*self.blocks, keys));
    }

    /// [`insert_new`](Self::insert_new) for each key in order.
    ///
    /// # Panics
    ///
    /// If `new` is not as long as `keys`.
    #[track_caller]
    pub fn insert_new_batch(&self, keys: impl Keys, new: &mut [bool]) {
        /// Few enough that the blocks which the query fetched are still in the cache.
        const STEP: usize = 512;
        check_one_answer_per_key(&keys, new);
        for (start, answers) in (0..).step_by(STEP).zip(new.chunks_mut(STEP)) {
            self.contains_batch(window(&keys, start..start + answers.len()), answers);
            for (position, answer) in (start..).zip(answers) {
                *answer = !*answer && keys.key(position).is_some_and(|key| self.insert_new(key));
            }
        }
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
        par_contains(&self.prober, &self.blocks, keys, found);
    }

    /// See [`BloomFilter::estimate`].
    pub fn estimate(&self) -> Estimate {
        Estimate::of(&self.prober, |block| self.blocks[block].words())
    }

    /// A copy to save or combine while inserts go on. It holds every key added before the call.
    pub fn snapshot(&self) -> Result<BloomFilter> {
        let mut blocks = Blocks::zeroed(self.header.spec.blocks)?;
        map_pieces(
            blocks.chunks_mut(PIECE_BLOCKS).zip(self.blocks.chunks(PIECE_BLOCKS)),
            |(copy, piece)| {
                copy.iter_mut().zip(piece).for_each(|(copy, block)| *copy = Block(block.words()));
            },
        );
        Ok(BloomFilter {
            header: self.header(),
            prober: self.prober.clone(),
            blocks,
            provenance: self.provenance.for_copy(),
        })
    }

    /// Reads first, so that threads do not fight over a cache line that hardly ever changes.
    #[inline]
    fn record(&self, kinds: Kinds) {
        if self.kinds.load(Relaxed) & kinds.0 != kinds.0 {
            self.kinds.fetch_or(kinds.0, Relaxed);
        }
    }
}

/// `fetch_or` alone could tell two racing threads that one key is new, as each may set a bit
/// first. Under the key's lock, the later thread sees every bit of the earlier one.
#[inline]
fn insert_once<G>(
    prober: &Prober,
    blocks: &[AtomicBlock<impl Word>],
    digest: Digest,
    lock: impl FnOnce() -> G,
) -> bool {
    if prober.contains_one(blocks, digest) {
        return false;
    }
    let _guard = lock();
    prober.insert_one::<true>(&mut &*blocks, digest)
}

impl From<BloomFilter> for AtomicBloomFilter {
    fn from(BloomFilter { header, prober, blocks, provenance }: BloomFilter) -> Self {
        let stripes = Box::new(std::array::from_fn(|_| Stripe::default()));
        Self {
            header,
            kinds: AtomicU8::new(header.kinds.0),
            prober,
            blocks: SharedBlocks::new(blocks),
            provenance,
            stripes,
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

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use loom::sync::atomic::AtomicU64;
    use loom::sync::{Arc, Mutex};

    use super::*;

    impl Word for AtomicU64 {
        fn get(&self) -> u64 {
            self.load(Relaxed)
        }

        fn set_bits(&self, bits: u64) {
            self.fetch_or(bits, Relaxed);
        }
    }

    /// Explores the schedules and weak-memory outcomes of two threads that insert one key.
    fn race(locked: bool) {
        let prober = BloomFilter::new(1, 0.01).unwrap().prober;
        let digest = prober.hasher.digest("key");
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(move || {
            let shared =
                Arc::new((prober.clone(), [AtomicBlock::<AtomicU64>::default()], Mutex::new(())));
            let insert = move || {
                let (prober, blocks, stripe) = &*shared;
                let new =
                    insert_once(prober, blocks, digest, || locked.then(|| stripe.lock().unwrap()));
                assert!(prober.contains_one(blocks, digest));
                new
            };
            let other = loom::thread::spawn(insert.clone());
            assert_ne!(insert(), other.join().unwrap(), "exactly one is new");
        });
    }

    #[test]
    fn exactly_one_racing_insert_is_new() {
        race(true);
    }

    #[test]
    #[should_panic(expected = "exactly one is new")]
    fn the_model_catches_a_missing_lock() {
        race(false);
    }
}
