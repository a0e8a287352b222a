//! A filter's calls on every thread of the caller's rayon pool.

use rayon::prelude::*;

use super::{BloomFilter, par_contains};
use crate::bulk::{self, Loader, workers_for};
use crate::key::{Each, Key, Keys};

impl BloomFilter {
    /// [`insert_batch`](Self::insert_batch) on every thread of the current rayon pool, with at
    /// most 40 MiB of scratch, or if that is more, 1 MB per thread (and for a flat table 100 KB per
    /// thread for each GB).
    /// Work that would not gain from threads stays on the calling one.
    pub fn par_insert(&mut self, keys: impl Keys + Sync) {
        self.par_insert_batches(&[keys]);
    }

    /// [`par_insert`](Self::par_insert) for keys that come in pieces, as the chunks of a column do.
    pub fn par_insert_batches(&mut self, batches: &[impl Keys + Sync]) {
        bulk::par_insert(&self.prober, &mut self.blocks, &mut self.header, batches);
    }

    /// [`contains_batch`](Self::contains_batch) on every thread of the current rayon pool. Small
    /// batches run on the calling thread.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `keys`.
    #[track_caller]
    pub fn par_contains(&self, keys: impl Keys + Sync, found: &mut [bool]) {
        par_contains(&keys, found, |task, found| self.contains_batch(task, found));
    }

    /// Lets any number of threads insert at nearly full speed, until the loader is dropped.
    pub fn loader(&mut self) -> Loader<'_> {
        Loader::new(&self.prober, &mut self.blocks, &mut self.header, bulk::cores())
    }
}

/// Adds the keys of a parallel iterator.
impl<K: Key + Send> ParallelExtend<K> for BloomFilter {
    fn par_extend<I: IntoParallelIterator<Item = K>>(&mut self, keys: I) {
        let keys = keys.into_par_iter();
        if keys.opt_len().is_some_and(|count| workers_for(count) == 1) {
            return self.insert_batch(Each(&keys.collect::<Vec<K>>()));
        }
        let loader = self.loader();
        bulk::par_for_each_batch(keys, |batch| loader.insert_batch(batch));
    }
}
