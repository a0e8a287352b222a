//! How the engine's inserts scale with threads.

use serde::Serialize;

use super::timing::{median, nanoseconds_each, pool_of};
use crate::error::Result;
use crate::lab::layout::Design;
use crate::lab::{Hash, KeySet};
use crate::{AtomicBloomFilter, BloomFilter};

/// Enough that a call is worth sharing.
const ROUND_KEYS: u64 = 1 << 20;
const ROUNDS: u64 = 5;

/// Nanoseconds per key of `par_insert` into the large table, on some number of threads.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scaling {
    /// The threads.
    pub threads: usize,
    /// Into a [`BloomFilter`], which nothing else may use meanwhile.
    pub exclusive_ns: f64,
    /// Into an [`AtomicBloomFilter`], which other threads may use.
    pub atomic_ns: f64,
}

impl Scaling {
    /// At each power of two below the threads of the current rayon pool, and at all of them.
    pub(in crate::lab) fn measure(design: Design, hash: &Hash, keys: &KeySet) -> Result<Vec<Self>> {
        let (all, count) =
            (rayon::current_num_threads(), keys.affordable(ROUND_KEYS.min(8 * design.lines)));
        let builder = BloomFilter::builder().hash(hash.stored().unwrap_or_default());
        let mut exclusive = builder.build_planned(&design.plan())?;
        // Clearing touches every page, so that no round pays for a first touch.
        exclusive.clear();
        let (atomic, mut next) = (AtomicBloomFilter::from(exclusive.try_clone()?), 0);
        let mut time = |pool: &rayon::ThreadPool, insert: &mut (dyn FnMut(&[&[u8]]) + Send)| {
            median((0..ROUNDS).map(|_| {
                next += count;
                let variants = keys.variants(next - count..next);
                let batch = variants.slices();
                pool.install(|| nanoseconds_each(batch.len(), || insert(&batch)))
            }))
        };
        let powers = (0..).map(|power| 1 << power).take_while(|&threads| threads < all);
        let row = |threads| {
            let pool = pool_of(threads)?;
            let exclusive_ns = time(&pool, &mut |batch| exclusive.par_insert(batch));
            let atomic_ns = time(&pool, &mut |batch| atomic.par_insert(batch));
            Ok(Self { threads, exclusive_ns, atomic_ns })
        };
        powers.chain([all]).map(row).collect()
    }
}
