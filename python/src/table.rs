//! A filter with what Python keeps beside it: single keys that wait, and the library's checks.

use std::mem::discriminant;

use bloomline::{BloomFilter, CapacityWatch, Digest, Kind};
use pyo3::PyResult;
use rayon::prelude::*;

use crate::column::{Batch, rows, with_key_lists, with_keys};
use crate::errors::exception;
use crate::hasher::{Numbers, RowHasher};
use crate::threads::Effort;

/// Single keys wait for this many others, so that their cache misses overlap as a batch's do.
const QUEUE_KEYS: usize = 256;

pub struct Table {
    /// It lacks the queued keys until [`flush`](Self::flush).
    pub filter: BloomFilter,
    queue: Vec<Digest>,
    pub capacity: CapacityWatch,
    /// Those that `update` has been given.
    pub numbers: Numbers,
}

impl Table {
    pub fn empty(filter: BloomFilter) -> Self {
        Self { capacity: CapacityWatch::of_empty(&filter), ..Self::filled(filter) }
    }

    /// For a filter that holds an unknown number of keys.
    pub fn filled(filter: BloomFilter) -> Self {
        Self {
            filter,
            queue: Vec::new(),
            capacity: CapacityWatch::default(),

            numbers: Numbers::default(),
        }
    }

    pub fn clear(&mut self) {
        self.filter.clear();
        self.numbers = Numbers::default();
        self.capacity = CapacityWatch::of_empty(&self.filter);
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
        self.capacity.room().is_none()
    }

    pub fn check_capacity(&mut self) -> PyResult<()> {
        self.capacity.check(&self.filter).map_err(exception)
    }

    /// Returns what [`may_be_overfull`](Self::may_be_overfull) then does.
    #[inline(always)]
    pub fn enqueue(&mut self, key: Digest) -> bool {
        self.queue.push(key);
        // Never past the room, so that the key which overfills the filter is the one to raise.
        if self.queue.len() as u64 > self.capacity.room().unwrap_or(0).min(QUEUE_KEYS as u64 - 1) {
            self.flush();
        }
        self.may_be_overfull()
    }

    pub fn flush(&mut self) {
        // The pages of a changed file may be gone, and every call that reads the table raises.
        if self.filter.check_mapped_file().is_ok() {
            let new = &mut [false; QUEUE_KEYS][..self.queue.len()];
            self.filter.insert_new_batch(&self.queue, new);
            self.capacity.count(new.iter().filter(|&&new| new).count());
        }
        self.queue.clear();
    }

    #[inline(always)]
    pub fn has_queue(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn insert_batches(&mut self, batches: &[Batch]) {
        self.capacity.count(rows(batches));
        for alike in batches.chunk_by(|a, b| discriminant(a) == discriminant(b)) {
            with_key_lists!(alike, |list| self.filter.par_insert_batches(&list));
        }
    }

    pub fn contains_batches(
        &self,
        parts: Vec<(&Batch, &mut [bool])>,
        hasher: &RowHasher<'_>,
        effort: Effort,
    ) {
        let answer = |(batch, found): (&Batch, &mut [bool])| {
            with_keys!(batch, |keys| self.filter.par_contains(keys, found));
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
