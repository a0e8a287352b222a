//! Time per key on one thread, hashing included.

use std::hint::black_box;
use std::time::Instant;

use serde::Serialize;

use crate::block::{BLOCK_BYTES, Block};
use crate::error::{Error, Result};
use crate::lab::filters::Specimen;
use crate::lab::keys::KeyList;
use crate::lab::layout::Design;
use crate::lab::{Filter, Hash, KeySet};
use crate::layout::PAGE_BLOCKS;

/// Each figure is the median of this many rounds.
const ROUNDS: u64 = 15;

/// The keys of a round, and the capacity of the small table: at most 512 KiB, which fits in L2.
const ROUND_KEYS: u64 = 32_768;

/// A large filter that is built once has a key for this many bytes of the large table. Building it
/// then takes about three times the table's memory.
pub(in crate::lab) const TABLE_BYTES_PER_SOLVED_KEY: u64 = 16;

const KEY_LENGTHS: [usize; 7] = [4, 8, 16, 32, 64, 256, 1024];

/// Nanoseconds per key in batch calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Speed {
    /// To insert, or for a filter that is built once, to build it.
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
pub(in crate::lab) struct Workload<'a> {
    keys: &'a KeySet,
    rounds: Vec<Round>,
    round_keys: u64,
    pub(in crate::lab) large_lines: u64,
}

struct Round {
    inserts: KeyList,
    queries: KeyList,
}

impl<'a> Workload<'a> {
    pub(in crate::lab) fn new(keys: &'a KeySet, large_table_bytes: u64) -> Self {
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
        let large_lines = (large_table_bytes / BLOCK_BYTES as u64).next_multiple_of(PAGE_BLOCKS);
        Self { keys, rounds, round_keys, large_lines }
    }

    pub(in crate::lab) fn time(&self, design: Design, hash: &Hash) -> Result<Timing> {
        if design.layout.is_built_once() {
            return pool_of(1)?.install(|| self.time_built_once(design, hash));
        }
        let mut small = design.with_capacity(self.round_keys).build(hash)?;
        let same_round = std::iter::repeat_n(&self.rounds[0], ROUNDS as usize);
        let in_cache = Speed {
            insert_ns: time_inserts(&mut *small, same_round.clone()),
            query_ns: time_queries(&*small, same_round),
        };

        // Copies of the full small table are as full as a large one at capacity, in a fraction
        // of the time. Laying them again pushes the inserted lines out of the cache.
        let mut large = Design { lines: self.large_lines, ..design }.build(hash)?;
        overlay(&mut *large, &mut *small);
        let insert_ns = time_inserts(&mut *large, self.rounds.iter());
        overlay(&mut *large, &mut *small);
        let query_ns = time_queries(&*large, self.rounds.iter());
        Ok(Timing { in_cache, out_of_cache: Speed { insert_ns, query_ns } })
    }

    fn time_built_once(&self, design: Design, hash: &Hash) -> Result<Timing> {
        let build = |rounds: &[Round], further_parts: u64| {
            let (mut filter, mut time) = (design.build(hash)?, 0.0);
            let mut insert = |keys: &KeyList| {
                let keys = keys.slices();
                time += nanoseconds_each(1, || filter.insert_batch(&keys));
            };
            rounds.iter().for_each(|round| insert(&round.inserts));
            for part in 2 * ROUNDS..2 * ROUNDS + further_parts {
                insert(&self.keys.variants(part * self.round_keys..(part + 1) * self.round_keys));
            }
            time += nanoseconds_each(1, || _ = filter.bits());
            let keys = (rounds.len() as u64 + further_parts) * self.round_keys;
            Result::Ok((filter, time / keys as f64))
        };
        let builds =
            (0..ROUNDS).map(|_| build(&self.rounds[..1], 0)).collect::<Result<Vec<_>>>()?;
        let same_round = std::iter::repeat_n(&self.rounds[0], ROUNDS as usize);
        let in_cache = Speed {
            insert_ns: median(builds.iter().map(|build| build.1)),
            query_ns: time_queries(&*builds[0].0, same_round),
        };

        let keys = self
            .keys
            .affordable(self.large_lines * BLOCK_BYTES as u64 / TABLE_BYTES_PER_SOLVED_KEY);
        let (large, insert_ns) =
            build(&self.rounds, (keys / self.round_keys).saturating_sub(ROUNDS))?;
        // It is smaller than the large table, so one of those pushes it out of the cache for each round.
        let mut other = vec![Block::default(); self.large_lines as usize];
        let evict = |_: &&Round| black_box(&mut other).iter_mut().for_each(|block| block.0[0] ^= 1);
        let query_ns = time_queries(&*large, self.rounds.iter().inspect(evict));
        Ok(Timing { in_cache, out_of_cache: Speed { insert_ns, query_ns } })
    }
}

pub(super) fn pool_of(threads: usize) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::io("a new thread")(std::io::Error::other(error)))
}

fn overlay(large: &mut dyn Specimen, small: &mut dyn Specimen) {
    let (table, tile) = large.table().zip(small.table()).expect("neither is built once");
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

pub(super) fn nanoseconds_each(count: usize, work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    // A coarse clock can read zero, which has no place on a logarithmic axis.
    start.elapsed().as_nanos().max(1) as f64 / count as f64
}

pub(super) fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
