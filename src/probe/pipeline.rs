//! The prefetch pipeline: entries wait here while their blocks travel from memory.

use arrayvec::ArrayVec;

use super::group::Occupied;
use super::walk::Entries;
use crate::simd::prefetch;
use crate::sizing::MAX_BLOCKS_PER_KEY;

/// Groups in flight. Their 128 blocks cover the latency of memory even while the core's queue of
/// misses is full.
const DEPTH: usize = 16;

/// A table this small stays in L2, where a prefetch only costs an instruction.
const CACHED_BYTES: usize = 512 << 10;

/// Fewer keys go one by one, which is quicker than setting up for eight.
pub(super) const PIPELINE_FROM_KEYS: usize = 6;

/// Eight entries, and whatever the caller needs back with them.
#[derive(Clone, Copy)]
pub(super) struct Slot<T> {
    pub(super) entries: Entries,
    pub(super) occupied: Occupied,
    pub(super) note: T,
}

/// A queue that prefetches on the way in, and gives each slot back [`DEPTH`] pushes later.
pub(super) struct Pipeline<L, T> {
    /// Not an array, which a short batch would have to pay for clearing.
    slots: ArrayVec<Slot<T>, DEPTH>,
    pushed: usize,
    popped: usize,
    table: Option<*const L>,
}

impl<L, T: Copy> Pipeline<L, T> {
    #[inline(always)]
    pub(super) fn new(lines: &[L]) -> Self {
        let table = (size_of_val(lines) > CACHED_BYTES).then_some(lines.as_ptr());
        Self { slots: ArrayVec::new(), pushed: 0, popped: 0, table }
    }

    /// For a piece of a larger table, which is not in the cache however small it is.
    #[inline(always)]
    pub(super) fn for_piece(lines: &[L]) -> Self {
        Self { slots: ArrayVec::new(), pushed: 0, popped: 0, table: Some(lines.as_ptr()) }
    }

    /// Queues a slot. Call [`pop`](Self::pop) first, so that there is room.
    #[inline(always)]
    pub(super) fn push(&mut self, slot: Slot<T>) {
        let table = self.table;
        let queued = self.push_prefetched(slot);
        if let Some(table) = table {
            for block in queued.entries.blocks {
                prefetch(table.wrapping_add(block as usize));
            }
        }
    }

    /// The same for a slot whose blocks are on their way already.
    #[inline(always)]
    pub(super) fn push_prefetched(&mut self, slot: Slot<T>) -> &Slot<T> {
        debug_assert!(self.pushed - self.popped < DEPTH);
        let index = self.pushed % DEPTH;
        self.pushed += 1;
        match self.slots.get_mut(index) {
            Some(used) => *used = slot,
            None => self.slots.push(slot),
        }
        &self.slots[index]
    }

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

    /// The oldest slot, if the queue is full or `draining`.
    #[inline(always)]
    pub(super) fn pop(&mut self, draining: bool) -> Option<&Slot<T>> {
        let waiting = self.pushed - self.popped;
        if waiting == DEPTH || (draining && waiting > 0) {
            self.popped += 1;
            return self.slots.get((self.popped - 1) % DEPTH);
        }
        None
    }
}
