//! Bloomline's filters, through the public API alone.

use std::rc::Rc;
use std::sync::{LazyLock, Mutex};

use anyhow::Result;
use bloomline::{AtomicBloomFilter, BloomFilter, HashAlgorithm};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use tempfile::{NamedTempFile, TempPath};

use super::{Call, Shape, Table, answer_each};
use crate::keys::{Batch, with_slice};

static OVERSUBSCRIBED: LazyLock<ThreadPool> = LazyLock::new(|| {
    ThreadPoolBuilder::new().num_threads(64).build().expect("the system allows 64 threads")
});

/// Filters that hold only their prefilled keys. Tables are copied and restored from them.
#[derive(Default)]
pub struct FilledFilters(Vec<(Shape, HashAlgorithm, Rc<BloomFilter>)>);

impl FilledFilters {
    pub fn get(&mut self, shape: Shape, hash: HashAlgorithm) -> Result<Rc<BloomFilter>> {
        if let Some((.., filter)) = self.0.iter().find(|known| (known.0, known.1) == (shape, hash))
        {
            return Ok(Rc::clone(filter));
        }
        let mut filter =
            BloomFilter::builder().rate(shape.rate).hash(hash).build(shape.capacity as u64)?;
        filter.par_insert(0..shape.prefilled as u64);
        let filter = Rc::new(filter);
        self.0.push((shape, hash, Rc::clone(&filter)));
        Ok(filter)
    }

    pub fn retain(&mut self, is_needed: impl Fn(Shape) -> bool) {
        self.0.retain(|(shape, ..)| is_needed(*shape));
    }
}

// Macros, because the plain and the atomic filter have the same methods and no common trait.
macro_rules! insert {
    ($filter:expr, $call:expr, $keys:expr) => {
        with_slice!($keys, |keys| match $call {
            Call::Single => keys.iter().for_each(|&key| $filter.insert(key)),
            Call::Batches(size) => keys.chunks(size).for_each(|keys| $filter.insert_batch(keys)),
            Call::Forced(_) => $filter.insert_batch(keys),
            Call::Iterator => $filter.extend(keys.iter().copied()),
            Call::Parallel => $filter.par_insert(keys),
            Call::ParallelIterator => $filter.par_extend(keys.par_iter().copied()),
            Call::Oversubscribed => OVERSUBSCRIBED.install(|| $filter.par_insert(keys)),
            Call::Reporting(_) => unreachable!("only shared filters take it"),
        })
    };
}

macro_rules! query {
    ($filter:expr, $call:expr, $keys:expr, $found:expr) => {
        with_slice!($keys, |keys| match $call {
            Call::Single => answer_each(keys, $found, |key| $filter.contains(key)),
            Call::Batches(size) => keys
                .chunks(size)
                .zip($found.chunks_mut(size))
                .for_each(|(keys, found)| $filter.contains_batch(keys, found)),
            Call::Forced(_) => $filter.contains_batch(keys, $found),
            Call::Iterator => $filter
                .contains_iter(keys.iter().copied())
                .zip($found)
                .for_each(|(answer, found)| *found = answer),
            Call::Parallel | Call::ParallelIterator => $filter.par_contains(keys, $found),
            Call::Oversubscribed => OVERSUBSCRIBED.install(|| $filter.par_contains(keys, $found)),
            Call::Reporting(_) => unreachable!("it is a way to insert"),
        })
    };
}

fn report_on_threads<K: Sync>(
    threads: usize,
    keys: &[K],
    insert: impl Fn(&[K], &mut [bool]) + Sync,
) {
    std::thread::scope(|scope| {
        for share in keys.chunks(keys.len().div_ceil(threads)) {
            scope.spawn(|| {
                let mut new = [false; 1_000];
                share.chunks(new.len()).for_each(|keys| insert(keys, &mut new[..keys.len()]));
            });
        }
    });
}

pub struct Plain {
    filter: BloomFilter,
    filled: Rc<BloomFilter>,
}

impl Plain {
    pub fn new(filled: Rc<BloomFilter>) -> Result<Self> {
        Ok(Self { filter: filled.try_clone()?, filled })
    }

    /// The copy gets its pages as it is written, and keeps them.
    pub fn on_small_pages(filled: Rc<BloomFilter>) -> Result<Self> {
        rustix::thread::disable_transparent_huge_pages(true)?;
        let table = Self::new(filled);
        rustix::thread::disable_transparent_huge_pages(false)?;
        table
    }

    /// Runs `work` at the SIMD level that `call` forces, if it forces one.
    fn at_level(&mut self, call: Call, work: impl FnOnce(&mut BloomFilter)) {
        let Call::Forced(level) = call else { return work(&mut self.filter) };
        self.filter.set_simd_level(level).expect("cases force only supported levels");
        work(&mut self.filter);
        self.filter.set_simd_level(self.filled.simd_level()).expect("it was in use");
    }
}

impl Table for Plain {
    fn restore(&mut self) -> Result<()> {
        self.filter.clear();
        Ok(self.filter.union(&self.filled)?)
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        self.at_level(call, |filter| insert!(filter, call, keys));
    }

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        self.at_level(call, |filter| query!(filter, call, keys, found));
    }
}

pub struct Atomic {
    filter: AtomicBloomFilter,
    filled: Rc<BloomFilter>,
}

impl Atomic {
    pub fn new(filled: Rc<BloomFilter>) -> Result<Self> {
        Ok(Self { filter: filled.try_clone()?.into(), filled })
    }
}

impl Table for Atomic {
    fn restore(&mut self) -> Result<()> {
        self.filter = self.filled.try_clone()?.into();
        Ok(())
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        let filter = &self.filter;
        let Call::Reporting(threads) = call else { return insert!(filter, call, keys) };
        with_slice!(keys, |keys| {
            report_on_threads(threads, keys, |keys, new| filter.insert_new_batch(keys, new))
        });
    }

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        let filter = &self.filter;
        query!(filter, call, keys, found);
    }
}

pub struct Locked(pub Plain);

impl Table for Locked {
    fn restore(&mut self) -> Result<()> {
        self.0.restore()
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        let Call::Reporting(threads) = call else { return self.0.insert(call, keys) };
        let filter = Mutex::new(&mut self.0.filter);
        with_slice!(keys, |keys| report_on_threads(threads, keys, |keys, new| {
            filter.lock().expect("no insert panics").insert_new_batch(keys, new)
        }));
    }

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        self.0.query(call, keys, found);
    }
}

/// A filter that is queried in the pages of its file.
pub struct Mapped {
    table: Plain,
    path: TempPath,
}

impl Mapped {
    pub fn new(filled: Rc<BloomFilter>) -> Result<Self> {
        Ok(Self { table: Plain::new(filled)?, path: NamedTempFile::new()?.into_temp_path() })
    }
}

impl Table for Mapped {
    fn restore(&mut self) -> Result<()> {
        self.table.restore()
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        self.table.insert(call, keys);
    }

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        self.table.query(call, keys, found);
    }

    /// Inserts turn a map's pages into private copies, so the file is written and mapped anew.
    fn plant(&mut self, keys: Batch<'_>) -> Result<()> {
        self.table.plant(keys)?;
        self.table.filter.save(&self.path)?;
        // SAFETY: the file is this table's own, and is only replaced by rename.
        self.table.filter = unsafe { BloomFilter::open_mapped(&self.path) }?;
        Ok(())
    }
}
