//! Inserts into a table that others read and write at the same time.
//!
//! Every writer holds the lock of a range while it sets bits there, so it can use plain relaxed
//! stores rather than eight locked instructions for each block. Readers take no lock: a store never
//! clears a bit. All the entries of a key are set under their locks at once, so of threads that race
//! with one key, the first changes the table and the others find nothing to change.

use std::cell::Cell;
use std::ops::Deref;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::threads::lock;
use crate::hash::Digests;
use crate::key::{Digest, Keys, Shape, window};
use crate::layout::{Layout, PAGE_BLOCKS};
use crate::probe::{Lines, Prober, Settable, SharedLine};
use crate::simd::{Kernel, Lanes};

/// Enough that a writer seldom finds its range taken, and few enough that a run of keys does not
/// spend its time fetching locks from other cores.
const RANGES_PER_CORE: usize = 4;

/// A set of ranges is one bit for each.
const MAX_RANGES: usize = u64::BITS as usize;

/// The keys that are hashed before any lock is taken. Their digests stay in L1.
const RUN_KEYS: usize = 1024;

/// A run of up to this many keys cannot fill the pipeline, so it is prefetched before the lock is taken.
const FEW_KEYS: usize = 64;

/// After this many runs in a row, a thread takes every lock rather than sort its keys by range.
const ALONE_FROM_RUNS: u64 = 32;

/// The fraction bits of [`RangeLocks::ranges_per_page`].
const FRACTION_BITS: u32 = 56;

/// A `Mutex<()>` outside the model checker.
pub(crate) trait Lock: Default {
    type Guard<'a>
    where
        Self: 'a;

    fn take(&self) -> Self::Guard<'_>;
}

impl Lock for Mutex<()> {
    type Guard<'a> = MutexGuard<'a, ()>;

    #[inline(always)]
    fn take(&self) -> MutexGuard<'_, ()> {
        lock(self)
    }
}

#[derive(Default)]
#[repr(align(64))]
struct OwnLine<L>(L);

/// A lock for each range of a table. A range is whole pages, so a paged key needs one lock.
pub(crate) struct RangeLocks<L = Mutex<()>> {
    locks: Box<[OwnLine<L>]>,
    ranges_per_page: u64,
    /// The address of the scratch of the thread that began the latest run.
    last_writer: OwnLine<AtomicUsize>,
}

impl<L: Lock> RangeLocks<L> {
    pub(crate) fn new(layout: Layout, cores: usize) -> Self {
        let pages = layout.blocks.div_ceil(PAGE_BLOCKS);
        let ranges = (cores * RANGES_PER_CORE).min(MAX_RANGES).min(pages as usize);
        Self {
            locks: (0..ranges).map(|_| OwnLine::default()).collect(),
            ranges_per_page: ((ranges as u64) << FRACTION_BITS) / pages,
            last_writer: OwnLine::default(),
        }
    }

    #[inline(always)]
    fn range_of(&self, block: u64) -> usize {
        ((block / PAGE_BLOCKS * self.ranges_per_page) >> FRACTION_BITS) as usize
    }

    /// Runs `work` under the locks of a set of ranges. Their order rules out a deadlock.
    #[inline(always)]
    fn holding<T>(&self, ranges: u64, work: impl FnOnce() -> T) -> T {
        let _first = self.locks[ranges.trailing_zeros() as usize].0.take();
        match ranges & (ranges - 1) {
            0 => work(),
            rest => self.holding_more(rest, work),
        }
    }

    #[inline(never)]
    fn holding_more<T>(&self, ranges: u64, work: impl FnOnce() -> T) -> T {
        self.holding(ranges, work)
    }

    fn roaming<'a, B>(&'a self, blocks: &'a [B]) -> Roaming<'a, L, B> {
        Roaming { locks: self, blocks, range: usize::MAX, guard: None }
    }

    /// Sets the bits of one key, and returns whether it was new. A known key takes no lock.
    #[inline]
    pub(crate) fn insert_one(
        &self,
        prober: &Prober,
        mut blocks: &[impl SharedLine],
        digest: Digest,
    ) -> bool {
        prober.prefetch(blocks, digest);
        if prober.contains_one(blocks, digest) {
            return false;
        }
        let places = prober.layout.places_per_key() as usize;
        let entries = prober.layout.entries_of(digest.low, digest.high).take(places);
        let ranges = entries.fold(0, |ranges, (block, _)| ranges | 1 << self.range_of(block));
        self.holding(ranges, || prober.insert_one::<true>(&mut blocks, digest))
    }

    /// Sets the bits of a batch, and `new` where a key was new. `record` gets the shape of keys
    /// before they are in the table.
    #[inline(always)]
    pub(crate) fn insert(
        &self,
        prober: &Prober,
        blocks: &[impl SharedLine],
        keys: impl Keys,
        mut new: Option<&mut [bool]>,
        record: impl Fn(Shape),
    ) {
        let mut run = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        for start in (0..keys.size()).step_by(RUN_KEYS) {
            let positions = start..keys.size().min(start + RUN_KEYS);
            record(run.digests.refill::<true>(&prober.hasher, window(&keys, positions), |_| true));
            self.insert_run(
                prober,
                blocks,
                &mut run,
                new.as_deref_mut().map(|new| &mut new[start..]),
            );
        }
        // This fails only while the thread is ending, when there is no next batch.
        let _ = SPARE.try_with(|spare| spare.set(Some(run)));
    }

    #[inline(never)]
    fn insert_run(
        &self,
        prober: &Prober,
        blocks: &[impl SharedLine],
        Run { digests, order, answers, runs_alone }: &mut Run,
        new: Option<&mut [bool]>,
    ) {
        fn set(prober: &Prober, table: impl Lines, keys: impl Keys, new: Option<&mut [bool]>) {
            match new {
                Some(new) => prober.insert_new(table, keys, new),
                None => prober.insert(table, keys),
            };
        }
        let (count, positions) = (digests.len(), digests.positions());
        answers.resize(count, false);
        let wanted = new.is_some().then_some(&mut answers[..]);
        let (layout, writer) = (prober.layout, std::ptr::from_ref(order).addr());
        let was_last = !layout.is_large() || self.last_writer.0.swap(writer, Relaxed) == writer;
        *runs_alone = if was_last { *runs_alone + 1 } else { 0 };
        let has_company = layout.is_large() && *runs_alone < ALONE_FROM_RUNS;
        let takes_all = !has_company || layout.places_per_key() > 1;
        // The pipeline overlaps misses only within a lock, and others should not wait for those.
        if layout.is_large() && (count <= FEW_KEYS || (has_company && takes_all)) {
            digests.iter().for_each(|(_, digest)| prober.prefetch(blocks, digest));
        }
        if takes_all {
            let all = u64::MAX >> (MAX_RANGES - self.locks.len());
            self.holding(all, || set(prober, blocks, digests.first(count), wanted));
            let Some(new) = new else { return };
            return positions
                .iter()
                .zip(answers)
                .for_each(|(&at, answer)| new[at as usize] = *answer);
        }
        let (low_halves, ranges) = (digests.low_halves(), self.locks.len());
        prober.hasher.backend.run(OrderByRange { low_halves, ranges, order });
        set(prober, self.roaming(blocks), digests.at(&order[..count]), wanted);
        let Some(new) = new else { return };
        for (&index, answer) in order.iter().zip(answers) {
            new[positions[index as usize] as usize] = *answer;
        }
    }
}

/// What a thread needs for a run of keys.
#[derive(Default)]
struct Run {
    digests: Digests,
    order: Vec<u32>,
    answers: Vec<bool>,
    /// The runs in a row with no other thread's between them.
    runs_alone: u64,
}

thread_local! {
    /// Reused, so that a batch costs no allocation.
    static SPARE: Cell<Option<Box<Run>>> = const { Cell::new(None) };
}

/// Lists the indices of digests range by range, and so keeps repeats in their order. It starts at
/// the range of the first, so that threads do not all queue for the same one.
struct OrderByRange<'a> {
    low_halves: &'a [u64],
    ranges: usize,
    order: &'a mut Vec<u32>,
}

impl Kernel for OrderByRange<'_> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        const STRIDE: usize = 64;
        let Self { low_halves, ranges, order } = self;
        let mut strides = [[u8::MAX; STRIDE]; RUN_KEYS / STRIDE];
        for (range, low) in strides.as_flattened_mut().iter_mut().zip(low_halves) {
            *range = (((low >> 32) * u64::from(ranges as u32)) >> 32) as u8;
        }
        order.resize(RUN_KEYS + STRIDE, 0);
        let (first, mut count) = (usize::from(strides[0][0]).min(ranges), 0);
        for range in (first..ranges).chain(0..first) {
            for (index, stride) in strides[..low_halves.len().div_ceil(STRIDE)].iter().enumerate() {
                let found = lanes.find_byte(stride, range as u8);
                let out = order[count..].first_chunk_mut().expect("a stride is spare");
                lanes.list_bits(found, (index * STRIDE) as u32, out);
                count += found.count_ones() as usize;
            }
        }
    }
}

/// A writer that holds one lock at a time: that of the block which it was last asked for. It is
/// right in any order, and quick when the blocks come range by range.
struct Roaming<'a, L: Lock, B> {
    locks: &'a RangeLocks<L>,
    blocks: &'a [B],
    range: usize,
    guard: Option<L::Guard<'a>>,
}

impl<L: Lock, B> Roaming<'_, L, B> {
    #[cold]
    #[inline(never)]
    fn move_to(&mut self, range: usize) {
        self.guard = None;
        (self.range, self.guard) = (range, Some(self.locks.locks[range].0.take()));
    }
}

impl<L: Lock, B> Deref for Roaming<'_, L, B> {
    type Target = [B];

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        self.blocks
    }
}

impl<L: Lock, B: SharedLine> Lines for Roaming<'_, L, B> {
    #[inline(always)]
    fn line(&mut self, block: usize) -> impl Settable {
        let range = self.locks.range_of(block as u64);
        if range != self.range {
            self.move_to(range);
        }
        &self.blocks[block]
    }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod model;
