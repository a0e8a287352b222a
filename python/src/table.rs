//! A filter with the checks that Python adds to the engine: capacity, kinds of key, a mapped file.

use bloomline::{BloomFilter, Digest, Kind, Kinds};
use pyo3::exceptions::PyTypeError;
use pyo3::{PyErr, PyResult};
use rayon::prelude::*;

use crate::column::{Batch, rows, with_keys};
use crate::errors::{CapacityError, exception};
use crate::hasher::{Numbers, RowHasher};
use crate::threads::Effort;

/// A full filter is checked again after this part of its capacity, since a check is a pass over
/// the table. So many more keys raise the rate by about a sixth at 1e-6.
const RECHECK_PARTS: u64 = 128;

/// Single keys wait for this many others, so that their cache misses overlap as a batch's do.
const QUEUE_KEYS: usize = 256;

/// Fewer keys than this do not repay the start of a batch.
const BATCH_FROM_KEYS: usize = 8;

/// In a table this small, cores that share small batches of cheap keys spend longer trading its
/// cache lines than one core takes alone.
const CACHED_TABLE_BYTES: u64 = 32 << 20;

pub struct Table {
    /// It lacks the queued keys until [`flush`](Self::flush).
    pub filter: BloomFilter,
    queue: Vec<Digest>,
    /// How many more keys can come before the next check. Below zero, one is due.
    allowance: i64,
    /// What the last check said, if it failed.
    overfull: Option<String>,
    /// Those that `update` has been given.
    pub numbers: Numbers,
}

impl Table {
    pub fn empty(filter: BloomFilter) -> Self {
        Self { allowance: filter.header().capacity as i64, ..Self::filled(filter) }
    }

    /// For a filter that holds an unknown number of keys.
    pub fn filled(filter: BloomFilter) -> Self {
        Self {
            filter,
            queue: Vec::new(),
            allowance: -1,
            overfull: None,
            numbers: Numbers::default(),
        }
    }

    pub fn clear(&mut self) {
        self.filter.clear();
        self.numbers = Numbers::default();
        (self.allowance, self.overfull) = (self.filter.header().capacity as i64, None);
    }

    #[inline(always)]
    pub fn check_file(&self) -> PyResult<()> {
        self.filter.check_mapped_file().map_err(exception)
    }

    /// The numbers that it is known to hold.
    pub fn held_numbers(&self) -> Numbers {
        let kinds = self.filter.header().kinds;
        let mut numbers = self.numbers;
        numbers.integers |= u64::from(kinds.contains(Kind::Integer));
        numbers
    }

    /// Whether [`check_capacity`](Self::check_capacity) has anything to do.
    #[inline(always)]
    pub fn may_be_overfull(&self) -> bool {
        self.allowance < 0 || self.overfull.is_some()
    }

    pub fn check_capacity(&mut self) -> PyResult<()> {
        if self.allowance < 0 {
            let (capacity, outcome) = (self.filter.header().capacity, self.filter.check_capacity());
            let room = outcome.as_ref().map_or(0.0, |estimate| capacity as f64 - estimate.count);
            self.allowance = (room as i64).max((capacity / RECHECK_PARTS) as i64);
            self.overfull = outcome.err().map(|error| error.to_string());
        }
        self.overfull.as_ref().map_or(Ok(()), |reason| {
            Err(CapacityError::new_err(format!("{reason}; no key is lost, but build a larger one")))
        })
    }

    /// Makes the next check a real one, after a change that was not counted.
    pub fn forget_count(&mut self) {
        self.allowance = -1;
    }

    /// Returns what [`may_be_overfull`](Self::may_be_overfull) then does.
    #[inline(always)]
    pub fn enqueue(&mut self, key: Digest) -> bool {
        self.queue.push(key);
        // Never past the allowance, so that the key which overfills the filter is the one to raise.
        if self.queue.len() as i64 > self.allowance.min(QUEUE_KEYS as i64 - 1) {
            self.flush();
        }
        self.may_be_overfull()
    }

    pub fn flush(&mut self) {
        if self.filter.check_mapped_file().is_err() {
            // Its pages may be gone, and every call that reads the table raises.
        } else if self.queue.len() < BATCH_FROM_KEYS {
            for key in &self.queue {
                self.allowance -= i64::from(self.filter.insert_new(key));
            }
        } else {
            let new = &mut [false; QUEUE_KEYS][..self.queue.len()];
            self.filter.insert_new_batch(&self.queue, new);
            self.allowance -= new.iter().filter(|&&new| new).count() as i64;
        }
        self.queue.clear();
    }

    #[inline(always)]
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn insert_batches(&mut self, batches: &[Batch], effort: Effort) {
        self.allowance -= rows(batches) as i64;
        let filter = &mut self.filter;
        let has_strings = batches.iter().any(|batch| matches!(batch, Batch::Strings(_)));
        let is_worth_sharing = has_strings || filter.header().spec.bytes() > CACHED_TABLE_BYTES;
        match effort {
            Effort::Parallel if batches.len() > 1 && is_worth_sharing => {
                let loader = filter.loader();
                batches
                    .par_iter()
                    .for_each(|batch| with_keys!(batch, |keys| loader.par_insert(keys)));
            }
            Effort::Parallel => {
                batches.iter().for_each(|batch| with_keys!(batch, |keys| filter.par_insert(keys)))
            }
            _ => {
                batches.iter().for_each(|batch| with_keys!(batch, |keys| filter.insert_batch(keys)))
            }
        }
    }

    pub fn contains_batches(
        &self,
        parts: Vec<(&Batch, &mut [bool])>,
        hasher: &RowHasher<'_>,
        effort: Effort,
    ) {
        let answer = |(batch, found): (&Batch, &mut [bool])| {
            with_keys!(batch, |keys| match effort {
                Effort::Parallel => self.filter.par_contains(keys, found),
                _ => self.filter.contains_batch(keys, found),
            });
            if let (Batch::Hashed(digests), true) = (batch, hasher.has_other_spellings()) {
                for (digest, found) in digests.iter().zip(found).filter(|(_, found)| !**found) {
                    let is_held = |other: &Digest| self.filter.contains(other);
                    *found = digest.is_some_and(|it| hasher.any_other_spelling(it, is_held));
                }
            }
        };
        match effort {
            Effort::Parallel => parts.into_par_iter().for_each(answer),
            _ => parts.into_iter().for_each(answer),
        }
    }
}

/// The numbers in the keys that `hasher` has read so far, of which `batches` are the latest.
pub fn numbers_in(batches: &[Batch], hasher: &RowHasher<'_>, held: Numbers) -> Numbers {
    let mut numbers = hasher.numbers();
    // Finding the kinds is a pass over the digests, and only matters beside floats.
    if held.whole_floats & 1 != 0 {
        numbers.integers |= u64::from(batches.iter().any(|it| it.kinds().contains(Kind::Integer)));
    }
    numbers
}

/// Fails if a filter that holds keys is asked for a kind that it was never given, since the
/// answer would be a silent miss.
#[inline(always)]
pub fn check_kinds(held: Kinds, asked: Kinds) -> PyResult<()> {
    #[cold]
    fn refuse(held: Kinds, asked: Kinds) -> PyErr {
        PyTypeError::new_err(format!(
            "the filter holds {held} keys but was asked for {asked} keys, which never match them; \
             convert the keys first (123, \"123\" and 123.0 are three kinds)"
        ))
    }
    if held & asked == asked || held.is_empty() { Ok(()) } else { Err(refuse(held, asked)) }
}
