//! A filter with what Python keeps beside it: single keys that wait, and the library's checks.

use bloomline::{
    AnyFilter, BloomFilter, CapacityWatch, CompactFilter, Digest, Estimate, Filter, Header,
    KeyHasher, Keys, MappedFilter, Scanner,
};
use pyo3::PyResult;
use rayon::prelude::*;

use crate::column::{Batch, rows, with_keys};
use crate::errors::exception;
use crate::hasher::RowHasher;
use crate::threads::Effort;

/// Single keys wait for this many others, so that their cache misses overlap as a batch's do.
const QUEUE_KEYS: usize = 256;

/// The bits. A mapped file stays read-only, and is verified piece by piece, while it is only asked.
pub enum Bits {
    Writable(BloomFilter),
    Compact(CompactFilter),
    Mapped(MappedFilter),
}

impl From<AnyFilter> for Bits {
    fn from(filter: AnyFilter) -> Self {
        match filter {
            AnyFilter::Bloom(filter) => Self::Writable(filter),
            AnyFilter::Compact(filter) => Self::Compact(filter),
        }
    }
}

impl Filter for Bits {
    #[inline(always)]
    fn header(&self) -> Header {
        match self {
            Self::Writable(filter) => filter.header(),
            Self::Compact(filter) => filter.header(),
            Self::Mapped(mapped) => mapped.header(),
        }
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> bloomline::Result<()> {
        match self {
            Self::Writable(filter) => filter.ask(keys, found),
            Self::Compact(filter) => filter.ask(keys, found),
            Self::Mapped(mapped) => mapped.ask(keys, found),
        }
    }
}

pub struct Table {
    /// They lack the queued keys until [`flush`](Self::flush).
    bits: Bits,
    queue: Vec<Digest>,
    pub capacity: CapacityWatch,
}

impl Table {
    pub fn empty(filter: BloomFilter) -> Self {
        Self { capacity: CapacityWatch::of_empty(&filter), ..Self::filled(filter) }
    }

    /// For a filter that holds an unknown number of keys.
    pub fn filled(filter: BloomFilter) -> Self {
        Self::of(Bits::Writable(filter))
    }

    pub fn of(bits: Bits) -> Self {
        Self { bits, queue: Vec::new(), capacity: CapacityWatch::default() }
    }

    /// Whether it takes no key as it is.
    #[inline(always)]
    pub fn is_read_only(&self) -> bool {
        !matches!(self.bits, Bits::Writable(_))
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.bits, Bits::Mapped(_))
    }

    /// Verifies all of a mapped filter, which unless it is compact then takes keys.
    pub fn make_whole(&mut self) -> PyResult<()> {
        self.bits = match &self.bits {
            Bits::Mapped(mapped) if mapped.header().spec.is_compact() => {
                mapped.load_any().map(Bits::from)
            }
            Bits::Mapped(mapped) => mapped.to_writable().map(Bits::Writable),
            _ => return Ok(()),
        }
        .map_err(exception)?;
        Ok(())
    }

    /// Only if it is not [read-only](Self::is_read_only).
    pub fn filter(&self) -> &BloomFilter {
        let Bits::Writable(filter) = &self.bits else { unreachable!("the table is read-only") };
        filter
    }

    /// Only if it is not [read-only](Self::is_read_only).
    pub fn filter_mut(&mut self) -> &mut BloomFilter {
        let Bits::Writable(filter) = &mut self.bits else { unreachable!("the table is read-only") };
        filter
    }

    #[inline(always)]
    pub fn header(&self) -> Header {
        self.bits.header()
    }

    /// Only after [`make_whole`](Self::make_whole).
    pub fn to_bytes(&self) -> Vec<u8> {
        if let Bits::Compact(filter) = &self.bits {
            filter.to_bytes()
        } else {
            self.filter().to_bytes()
        }
    }

    pub fn estimate(&self) -> PyResult<Estimate> {
        Ok(match &self.bits {
            Bits::Writable(filter) => filter.estimate(),
            Bits::Compact(filter) => filter.estimate(),
            Bits::Mapped(mapped) => mapped.verify().map_err(exception)?.estimate(),
        })
    }

    /// Only after [`make_whole`](Self::make_whole) of both.
    pub fn equals(&self, other: &Self) -> bool {
        match (&self.bits, &other.bits) {
            (Bits::Writable(ours), Bits::Writable(theirs)) => ours == theirs,
            (Bits::Compact(ours), Bits::Compact(theirs)) => ours == theirs,
            _ => false,
        }
    }

    /// Only after [`make_whole`](Self::make_whole).
    pub fn try_clone(&self) -> PyResult<Self> {
        let bits = match &self.bits {
            Bits::Compact(filter) => filter.try_clone().map(Bits::Compact),
            _ => self.filter().try_clone().map(Bits::Writable),
        };
        bits.map(Self::of).map_err(exception)
    }

    pub fn hasher(&self) -> KeyHasher {
        match &self.bits {
            Bits::Writable(filter) => *filter.hasher(),
            Bits::Compact(filter) => *filter.hasher(),
            Bits::Mapped(mapped) => *mapped.hasher(),
        }
    }

    pub fn clear(&mut self) {
        self.filter_mut().clear();
        self.capacity = CapacityWatch::of_empty(self.filter());
    }

    #[inline(always)]
    pub fn check_file(&self) -> PyResult<()> {
        match &self.bits {
            Bits::Writable(filter) => filter.check_mapped_file(),
            Bits::Compact(_) => Ok(()),
            Bits::Mapped(mapped) => mapped.check_file(),
        }
        .map_err(exception)
    }

    #[inline(always)]
    pub fn contains(&self, digest: Digest) -> PyResult<bool> {
        match &self.bits {
            Bits::Writable(filter) => Ok(filter.contains(digest)),
            Bits::Compact(filter) => Ok(filter.contains(digest)),
            Bits::Mapped(mapped) => mapped.contains(digest).map_err(exception),
        }
    }

    /// Whether it holds another spelling of a key that `hasher` has hashed.
    pub fn contains_other_spelling(
        &self,
        digest: Digest,
        hasher: &RowHasher<'_>,
    ) -> PyResult<bool> {
        hasher
            .other_spellings(digest)
            .into_iter()
            .try_fold(false, |found, other| Ok(found || self.contains(other)?))
    }

    pub fn save(&self, path: &std::path::Path) -> bloomline::Result<()> {
        match &self.bits {
            Bits::Writable(filter) => filter.save(path),
            Bits::Compact(filter) => filter.save(path),
            Bits::Mapped(mapped) => mapped.save(path),
        }
    }

    /// Whether [`check_capacity`](Self::check_capacity) has anything to do.
    #[inline(always)]
    pub fn may_be_overfull(&self) -> bool {
        self.capacity.room().is_none()
    }

    pub fn check_capacity(&mut self) -> PyResult<()> {
        let Bits::Writable(filter) = &self.bits else { return Ok(()) };
        self.capacity.check(filter).map_err(exception)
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
        if let Bits::Writable(filter) = &mut self.bits
            && filter.check_mapped_file().is_ok()
        {
            let new = &mut [false; QUEUE_KEYS][..self.queue.len()];
            filter.insert_new_batch(&self.queue, new);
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
        let (mut arrow, mut numpy, mut hashed) = (Vec::new(), Vec::new(), Vec::new());
        for batch in batches {
            match batch {
                Batch::Arrow(keys) => arrow.push(keys),
                Batch::Numpy(keys) => numpy.push(keys),
                Batch::Hashed(keys) => hashed.push(keys),
            }
        }
        let filter = self.filter_mut();
        filter.par_insert_batches(&arrow);
        filter.par_insert_batches(&numpy);
        filter.par_insert_batches(&hashed);
    }

    pub fn insert_lists(&mut self, batches: &[Batch]) -> PyResult<()> {
        batches
            .iter()
            .try_for_each(|batch| {
                let (list, read) = batch.as_list();
                self.capacity.count(list.len());
                self.filter_mut().insert_list(&list).and(read)
            })
            .map_err(exception)
    }

    pub fn scan_batches(&self, parts: Vec<(&Batch, &mut [bool])>, effort: Effort) -> PyResult<()> {
        let scanner = Scanner::new([&self.bits]).map_err(exception)?;
        match effort {
            Effort::Parallel => parts
                .into_par_iter()
                .try_for_each(|(batch, found)| scanner.par_mark(batch.texts(), found)),
            _ => {
                parts.into_iter().try_for_each(|(batch, found)| scanner.mark(batch.texts(), found))
            }
        }
        .map_err(exception)
    }

    pub fn contains_batches(
        &self,
        parts: Vec<(&Batch, &mut [bool])>,
        hasher: &RowHasher<'_>,
        effort: Effort,
    ) -> PyResult<()> {
        let answer = |(batch, found): (&Batch, &mut [bool])| {
            with_keys!(batch, |keys| match &self.bits {
                Bits::Writable(filter) => filter.par_contains(keys, found),
                Bits::Compact(filter) => filter.par_contains(keys, found),
                // Outside the pool, verifying must not start another.
                Bits::Mapped(mapped) if effort != Effort::Parallel =>
                    mapped.contains_batch(keys, found).map_err(exception)?,
                Bits::Mapped(mapped) => mapped.par_contains(keys, found).map_err(exception)?,
            });
            if let (Batch::Hashed(digests), true) = (batch, hasher.has_other_spellings()) {
                for (digest, found) in digests.iter().zip(found) {
                    if let (Some(digest), false) = (digest, *found) {
                        *found = self.contains_other_spelling(*digest, hasher)?;
                    }
                }
            }
            Ok(())
        };
        match effort {
            Effort::Parallel => parts.into_par_iter().try_for_each(answer),
            _ => parts.into_iter().try_for_each(answer),
        }
    }
}
