//! The prefetch pipeline: entries wait here while their blocks travel from memory.

use arrayvec::ArrayVec;

use crate::block::{Block, WORDS};
use crate::hash::Occupied;
use crate::layout::{Entries, MAX_BLOCKS_PER_KEY};
use crate::simd::prefetch;

/// Groups in flight. Their 128 blocks cover the latency of memory even while the core's queue of
/// misses is full.
const DEPTH: usize = 16;

/// Whether a batch repays the queue. The misses of two groups overlap by themselves.
#[inline(always)]
pub(super) fn needs_pipeline(keys: usize) -> bool {
    keys > 2 * WORDS
}

/// A small table stays in L2, where a prefetch only costs an instruction.
#[inline(always)]
pub(super) fn needs_prefetch(table: *const [Block]) -> bool {
    table.len() > (512 << 10) / size_of::<Block>()
}

/// Where in a table eight keys are about to be probed.
pub(crate) trait Places: Copy {
    fn prefetch(&self, table: *const Block);
}

impl Places for Entries {
    #[inline(always)]
    fn prefetch(&self, table: *const Block) {
        for block in self.blocks {
            prefetch(table.wrapping_add(block as usize));
        }
    }
}

/// Eight entries, and whatever the caller needs back with them.
#[derive(Clone, Copy)]
pub(super) struct Slot<T, E = Entries> {
    pub(super) entries: E,
    pub(super) occupied: Occupied,
    pub(super) note: T,
}

/// A queue that prefetches on the way in, and gives each slot back [`DEPTH`] pushes later.
pub(super) struct Pipeline<T, E = Entries> {
    /// Not an array, which a short batch would have to pay for clearing.
    slots: ArrayVec<Slot<T, E>, DEPTH>,
    pushed: usize,
    popped: usize,
    table: Option<*const Block>,
}

impl<T: Copy, E: Places> Pipeline<T, E> {
    #[inline(always)]
    pub(super) fn new(table: *const [Block], prefetches: bool) -> Self {
        let table = prefetches.then_some(table.cast());
        Self { slots: ArrayVec::new(), pushed: 0, popped: 0, table }
    }

    /// Queues a slot. Call [`pop`](Self::pop) first, so that there is room.
    #[inline(always)]
    pub(super) fn push(&mut self, slot: Slot<T, E>) {
        debug_assert!(self.pushed - self.popped < DEPTH);
        let index = self.pushed % DEPTH;
        self.pushed += 1;
        match self.slots.get_mut(index) {
            Some(used) => *used = slot,
            None => self.slots.push(slot),
        }
        if let Some(table) = self.table {
            self.slots[index].entries.prefetch(table);
        }
    }

    /// The oldest slot, if the queue is full or `draining`.
    #[inline(always)]
    pub(super) fn pop(&mut self, draining: bool) -> Option<&Slot<T, E>> {
        let waiting = self.pushed - self.popped;
        if waiting == DEPTH || (draining && waiting > 0) {
            self.popped += 1;
            return self.slots.get((self.popped - 1) % DEPTH);
        }
        None
    }
}

impl<T: Copy> Pipeline<T> {
    /// The oldest slot, and the oldest `count` slots, if the queue is full or `draining`.
    #[inline(always)]
    pub(super) fn pop_many(
        &mut self,
        count: usize,
        draining: bool,
    ) -> Option<(&Slot<T>, impl Iterator<Item = &Slot<T>> + Clone)> {
        const { assert!(DEPTH >= MAX_BLOCKS_PER_KEY as usize, "all the entries of a group must fit") };
        let first = self.popped;
        self.pop(draining)?;
        self.popped = first + count;
        let slots = self.slots.as_slice();
        Some((
            &slots[first % DEPTH],
            (first..first + count).map(move |index| &slots[index % DEPTH]),
        ))
    }
}
