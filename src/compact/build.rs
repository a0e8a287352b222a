//! From spooled digests to the table of a compact filter, a few ranges at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::solver::{Halves, SHARD_KEYS, Solved, Solver, unsolvable};
use crate::block::Block;
use crate::bulk::{RANGES, Spool, lock, try_each_task, workers};
use crate::error::Result;
use crate::layout::{Ribbon, STRIPE_SLOTS};

/// A section ends with a whole stripe, which with this many keys wastes under a quarter of a percent.
const LEAST_SECTION_KEYS: u64 = 200_000;

/// Room for a shard that is five deviations above the mean, and then some.
const BUCKET_DIGESTS: usize = SHARD_KEYS as usize * 5 / 4;

/// What a bucket grows to if its keys repeat.
const BUCKET_BYTES: u64 = 2 * (BUCKET_DIGESTS * size_of::<Halves>()) as u64;

/// How the digests are cut: into sections, each of whole ranges of the spool and whole shards, which
/// one worker solves. It depends on the distinct keys alone.
#[derive(Clone, Copy)]
pub(super) struct Sections {
    pub(super) count: u32,
    pub(super) shards_each: u32,
}

impl Sections {
    pub(super) fn for_keys(keys: u64) -> Self {
        let count = 1 << (keys / LEAST_SECTION_KEYS).clamp(1, RANGES as u64).ilog2();
        let shards_each = (keys / count + SHARD_KEYS / 2) / SHARD_KEYS;
        Self {
            count: count as u32,
            shards_each: shards_each.clamp(1, u64::from(u32::MAX) / count) as u32,
        }
    }

    pub(super) fn shards(self) -> u32 {
        self.count * self.shards_each
    }

    fn ranges_of(self, section: u32) -> Range<usize> {
        let each = RANGES / self.count as usize;
        section as usize * each..(section as usize + 1) * each
    }
}

/// Gives `write` the blocks of the table in order, and returns its shape and its distinct keys.
/// `memory` says how much there is of so many bytes that are wanted.
pub(crate) fn build(
    spool: &Spool,
    bits: u32,
    memory: impl FnOnce(u64) -> u64,
    write: impl FnMut(Vec<Block>) -> Result<()> + Send,
) -> Result<(Ribbon, u64)> {
    let count = spool.count()?;
    let sections = Sections::for_keys(count.estimate.min(count.most));
    let workers = if sections.count == 1 { 1 } else { workers() as u64 };
    let wanted = u64::from(sections.shards_each) * BUCKET_BYTES;
    let memory = memory(workers * wanted);
    // A section's stripes take up to a tenth of what its buckets do, and may wait for their turn.
    let workers = workers.min(memory / (wanted / 4)).max(1);
    let at_once = (memory / workers / BUCKET_BYTES).clamp(1, sections.shards_each.into()) as usize;

    let (idle, in_order) = (Mutex::new(Vec::new()), Mutex::new(InOrder::new(write)));
    try_each_task(0..sections.count, workers as usize, |section| {
        let spare = lock(&idle).pop();
        let mut worker = spare.unwrap_or_else(|| Worker::new(spool, bits, at_once));
        let solved = worker.solve(sections, section)?;
        lock(&idle).push(worker);
        lock(&in_order).add(section, solved)
    })?;
    in_order.into_inner().expect("a panic would have been passed on").finish(bits)
}

struct Worker<'a> {
    spool: &'a Spool,
    solver: Solver,
    /// For as many shards as are in memory at once.
    buckets: Vec<Vec<Halves>>,
}

impl<'a> Worker<'a> {
    fn new(spool: &'a Spool, bits: u32, shards: usize) -> Self {
        Self {
            spool,
            solver: Solver::new(spool.hasher().backend, bits),
            buckets: (0..shards).map(|_| Vec::with_capacity(BUCKET_DIGESTS)).collect(),
        }
    }

    fn solve(&mut self, sections: Sections, section: u32) -> Result<Solved> {
        let (mut solved, each) = (Solved::default(), sections.shards_each as usize);
        let shards = section as usize * each..(section as usize + 1) * each;
        for first in shards.clone().step_by(self.buckets.len()) {
            let Self { spool, solver, buckets } = self;
            for range in sections.ranges_of(section) {
                spool.read(range, |words| {
                    for digest in words.as_chunks().0 {
                        let digest: Halves = digest.map(u64::from_le_bytes);
                        let shard = Ribbon::shard_of(sections.shards(), digest[0]);
                        let Some(bucket) = buckets.get_mut(shard.wrapping_sub(first)) else {
                            continue;
                        };
                        if bucket.len() == bucket.capacity() {
                            solver.drop_repeats(bucket);
                            bucket.reserve_exact(bucket.len());
                        }
                        bucket.push(digest);
                    }
                })?;
            }
            for (shard, bucket) in (first..shards.end).zip(buckets) {
                solver.solve(bucket, shard + 1 == shards.end, &mut solved)?;
                bucket.clear();
            }
        }
        Ok(solved)
    }
}

/// Writes sections in their order, whichever is solved first.
struct InOrder<W> {
    write: W,
    waiting: BTreeMap<u32, Solved>,
    next: u32,
    sizes: Vec<u32>,
    keys: u64,
}

impl<W: FnMut(Vec<Block>) -> Result<()>> InOrder<W> {
    fn new(write: W) -> Self {
        Self { write, waiting: BTreeMap::new(), next: 0, sizes: Vec::new(), keys: 0 }
    }

    fn add(&mut self, section: u32, solved: Solved) -> Result<()> {
        self.waiting.insert(section, solved);
        while let Some(Solved { stripes, sizes, keys, .. }) = self.waiting.remove(&self.next) {
            self.sizes.extend(sizes);
            (self.next, self.keys) = (self.next + 1, self.keys + keys);
            (self.write)(stripes)?;
        }
        Ok(())
    }

    /// Writes the offsets.
    fn finish(mut self, bits: u32) -> Result<(Ribbon, u64)> {
        let slots: u64 = self.sizes.iter().copied().map(u64::from).sum();
        let ribbon = Ribbon::new(self.sizes.len() as u32, bits, slots / STRIPE_SLOTS);
        let mut blocks =
            vec![Block::default(); (ribbon.blocks() - ribbon.stripe_blocks()) as usize];
        let (offsets, mut first_slot): (&mut [u32], _) = (bytemuck::cast_slice_mut(&mut blocks), 0);
        for (shard, &size) in self.sizes.iter().chain(&[0]).enumerate() {
            offsets[shard] =
                ribbon.stored_offset(shard as u64, first_slot).ok_or_else(unsolvable)?;
            first_slot += u64::from(size);
        }
        (self.write)(blocks).map(|()| (ribbon, self.keys))
    }
}
