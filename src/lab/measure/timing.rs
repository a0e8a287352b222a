//! Time per key on one thread, hashing included.

use std::hint::black_box;
use std::time::Instant;

use serde::Serialize;

use crate::block::{BLOCK_BYTES, Block};
use crate::error::Result;
use crate::lab::keys::KeyList;
use crate::lab::layout::Design;
use crate::lab::{Filter, Hash, KeySet};

/// Each figure is the median of this many rounds.
const ROUNDS: u64 = 15;

/// The keys of a round, and the capacity of the small table: at most 512 KiB, which fits in L2.
const ROUND_KEYS: u64 = 32_768;

const KEY_LENGTHS: [usize; 7] = [4, 8, 16, 32, 64, 256, 1024];

/// Nanoseconds per key in batch calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// To insert.
    pub insert_ns: f64,
    /// To query a full filter, with half of the keys present.
    pub query_ns: f64,
}

/// A filter's speed at two sizes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// With a table of at most 512 KiB.
    pub in_cache: Speed,
    /// With a table of [`Lab::large_table_bytes`](crate::lab::Lab::large_table_bytes).
    pub out_of_cache: Speed,
}

/// The keys that every filter is timed with. No round repeats another's, whose lines would still
/// be in cache.
pub(in crate::lab) struct Workload {
    rounds: Vec<Round>,
    round_keys: u64,
    large_lines: u64,
}

struct Round {
    inserts: KeyList,
    queries: KeyList,
}

impl Workload {
    pub(in crate::lab) fn new(keys: &KeySet, large_table_bytes: u64) -> Self {
        let (round_keys, mut random) = (keys.affordable(ROUND_KEYS), fastrand::Rng::with_seed(0));
        let part = |number: u64| keys.variants(number * round_keys..(number + 1) * round_keys);
        let round = |number| {
            let (inserts, absent) = (part(2 * number), part(2 * number + 1));
            let mut queries = KeyList::default();
            for index in 0..round_keys as usize {
                queries.push(if random.bool() { &inserts } else { &absent }.get(index));
            }
            Round { inserts, queries }
        };
        let rounds = (0..ROUNDS).map(round).collect();
        Self { rounds, round_keys, large_lines: large_table_bytes / BLOCK_BYTES as u64 }
    }

    pub(in crate::lab) fn time(&self, design: Design, hash: &Hash) -> Result<Timing> {
        let mut small = design.with_capacity(self.round_keys).build(hash)?;
        let same_round = std::iter::repeat_n(&self.rounds[0], ROUNDS as usize);
        let in_cache = Speed {
            insert_ns: time_inserts(&mut *small, same_round.clone()),
            query_ns: time_queries(&*small, same_round),
        };

        // Copies of the full small table are as full as a large one at capacity, in a fraction
        // of the time. Laying them again pushes the inserted lines out of the cache.
        let mut large = Design { lines: self.large_lines, ..design }.build(hash)?;
        overlay(large.table(), small.table());
        let insert_ns = time_inserts(&mut *large, self.rounds.iter());
        overlay(large.table(), small.table());
        let query_ns = time_queries(&*large, self.rounds.iter());
        Ok(Timing { in_cache, out_of_cache: Speed { insert_ns, query_ns } })
    }
}

fn overlay(table: &mut [Block], tile: &[Block]) {
    let tile: &[u64] = bytemuck::cast_slice(tile);
    for words in bytemuck::cast_slice_mut::<_, u64>(table).chunks_mut(tile.len()) {
        words.iter_mut().zip(tile).for_each(|(word, bits)| *word |= bits);
    }
}

fn time_inserts<'a>(filter: &mut dyn Filter, rounds: impl Iterator<Item = &'a Round>) -> f64 {
    median(rounds.map(|round| {
        let keys = round.inserts.slices();
        nanoseconds_each(keys.len(), || filter.insert_batch(&keys))
    }))
}

fn time_queries<'a>(filter: &dyn Filter, rounds: impl Iterator<Item = &'a Round>) -> f64 {
    median(rounds.map(|round| {
        let keys = round.queries.slices();
        let mut found = vec![true; keys.len()];
        nanoseconds_each(keys.len(), || filter.contains_batch(&keys, black_box(&mut found)))
    }))
}

/// Nanoseconds per digest at several key lengths, on random keys that are in cache.
pub(in crate::lab) fn nanoseconds_by_length(hash: &Hash) -> Vec<(usize, f64)> {
    let mut bytes = vec![0; 16 << 10];
    fastrand::Rng::with_seed(0).fill(&mut bytes);
    let time = |length| {
        let keys = bytes.windows(length).step_by(7);
        median((0..ROUNDS).map(|_| {
            nanoseconds_each(keys.len(), || {
                black_box(keys.clone().fold(0, |sum, key| sum ^ hash.digest(key, 0)));
            })
        }))
    };
    KEY_LENGTHS.map(|length| (length, time(length))).into()
}

fn nanoseconds_each(count: usize, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    // A coarse clock can read zero, which has no place on a logarithmic axis.
    start.elapsed().as_nanos().max(1) as f64 / count as f64
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
