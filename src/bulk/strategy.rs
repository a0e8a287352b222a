//! The one choice between working alone and sharing, from plain numbers.

use crate::layout::Layout;

/// With fewer keys, waking the pool takes longer than the work that it saves.
const SHARE_FROM_KEYS: usize = 128 << 10;

/// What waking the workers, giving each its buckets and emptying those at the end costs.
const START_NANOSECONDS: f64 = 500_000.0;

/// What an entry costs beyond its insert, for passing through a bucket and to another core.
const BUCKET_NANOSECONDS: f64 = 3.0;

/// The most workers that a batch is worth. Small work never starts the global pool.
pub(crate) fn workers_for(keys: usize) -> usize {
    if keys < SHARE_FROM_KEYS { 1 } else { super::threads::workers() }
}

/// An insert that has begun on the calling thread.
#[derive(Clone, Copy, Debug)]
pub(super) struct Insert {
    pub(super) layout: Layout,
    pub(super) keys_left: usize,
    /// What a key of the latest tasks took. It tells the cost of the hash, of misses and of page
    /// faults alike, and that repeated keys have none of the last two.
    pub(super) nanoseconds_per_key: f64,
    pub(super) workers: usize,
}

impl Insert {
    /// How many workers should take the rest. With one, the calling thread goes on alone.
    pub(super) fn workers_to_use(self) -> usize {
        let alone = self.keys_left as f64 * self.nanoseconds_per_key;
        let entries = self.layout.places_per_key();
        let work = alone + self.keys_left as f64 * f64::from(entries) * BUCKET_NANOSECONDS;
        // A worker with less to do than it costs to start is no help.
        let workers = self.workers.min((work / START_NANOSECONDS) as usize).max(1);
        if START_NANOSECONDS + work / (workers as f64) < alone { workers } else { 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn work_is_shared_only_where_that_is_quicker() {
        let large = Insert {
            layout: Layout { blocks: 1 << 24, blocks_per_key: 2, paged: true },
            keys_left: 100_000_000,
            nanoseconds_per_key: 5.0,
            workers: 2,
        };
        for workers in 1..=64 {
            assert_eq!(Insert { workers, ..large }.workers_to_use(), workers);
            assert_eq!(Insert { workers, keys_left: 20_000, ..large }.workers_to_use(), 1);
        }
        let layout = Layout { blocks: 1 << 14, blocks_per_key: 2, paged: false };
        let cached = Insert { layout, nanoseconds_per_key: 2.0, ..large };
        for (case, workers) in [
            (Insert { nanoseconds_per_key: 1.2, ..large }, 1),
            (Insert { keys_left: 400_000, workers: 64, ..large }, 6),
            (cached, 1),
            (Insert { workers: 8, ..cached }, 8),
            (Insert { nanoseconds_per_key: 20.0, ..cached }, 2),
        ] {
            assert_eq!(case.workers_to_use(), workers, "{case:?}");
        }
    }
}
