//! The growing filter on its own.

use super::stages::{Allowance, Pending, RUN_KEYS, Stages, find_known};
use crate::error::Result;
use crate::filter::matching;
use crate::hash::{Hashing, KeyHasher};
use crate::key::{Each, Key, Keys, window};
use crate::layout::check_rate;
use crate::probe::check_one_answer_per_key;

/// A filter that needs no count: it starts small, and adds stages under one false-positive rate.
///
/// It takes up to about 2.5 times the memory of a [`BloomFilter`](crate::BloomFilter) of the right size, and a new key
/// costs a probe per stage. To save one, use a [`Deduper`](crate::Deduper) with no window.
///
/// ```
/// let mut filter = bloomline::GrowingFilter::new(1e-6)?;
/// filter.insert_batch(0..100_000)?;
/// assert!(filter.contains(99_999));
/// assert!(filter.current_rate() < 1e-6);
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Debug)]
pub struct GrowingFilter {
    hasher: KeyHasher,
    stages: Stages,
    pending: Pending,
}

impl GrowingFilter {
    /// An empty filter that keeps the false-positive `rate` at any size.
    pub fn new(rate: f64) -> Result<Self> {
        check_rate(rate)?;
        Ok(Self {
            hasher: Hashing::default().hasher()?,
            stages: Stages::new(Hashing::default(), rate, None),
            pending: Pending::default(),
        })
    }

    /// Adds a key, and returns whether it was new. Fails if growing needs more memory than there is.
    pub fn insert(&mut self, key: impl Key) -> Result<bool> {
        let mut new = [false];
        self.insert_new_batch(Each(&[key]), &mut new).map(|()| new[0])
    }

    /// Adds every key of a batch. After an error, some of them may have been added.
    pub fn insert_batch(&mut self, keys: impl Keys) -> Result<()> {
        let mut new = vec![false; keys.size()];
        self.insert_new_batch(keys, &mut new)
    }

    /// See [`BloomFilter::insert_new_batch`](crate::BloomFilter::insert_new_batch).
    #[track_caller]
    pub fn insert_new_batch(&mut self, keys: impl Keys, new: &mut [bool]) -> Result<()> {
        check_one_answer_per_key(&keys, new);
        new.fill(false);
        for (start, new) in (0..).step_by(RUN_KEYS).zip(new.chunks_mut(RUN_KEYS)) {
            self.pending.digests.refill::<false>(
                &self.hasher,
                window(&keys, start..start + new.len()),
                |_| true,
            );
            self.stages.learn(&mut self.pending, new, Allowance::UNLIMITED)?;
        }
        Ok(())
    }

    /// See [`BloomFilter::contains`](crate::BloomFilter::contains).
    pub fn contains(&self, key: impl Key) -> bool {
        self.stages.contains(self.hasher.digest(key))
    }

    /// See [`BloomFilter::contains_batch`](crate::BloomFilter::contains_batch).
    #[track_caller]
    pub fn contains_batch(&self, keys: impl Keys, found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        find_known(&self.hasher, keys, found, |_| true, |pending| self.stages.drop_known(pending));
    }

    /// See [`BloomFilter::matching`](crate::BloomFilter::matching).
    pub fn matching(&self, keys: impl Keys, positions: &mut Vec<usize>) {
        matching(&keys, positions, |run, found| self.contains_batch(run, found));
    }

    /// The number of keys that were new when they were added.
    pub fn count(&self) -> u64 {
        self.stages.count()
    }

    /// The size of all stages in bytes.
    pub fn bytes(&self) -> u64 {
        self.stages.bytes()
    }

    /// The chance that it now reports an absent key as present.
    pub fn current_rate(&self) -> f64 {
        self.stages.rate()
    }
}
