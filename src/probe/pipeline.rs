//! The prefetch pipeline: entries wait here while their blocks travel from memory.

use super::group::Occupied;
use super::walk::Entries;
use crate::simd::prefetch;

/// Groups in flight. Their 64 blocks cover the latency of memory without overrunning the queue
/// of misses that a core can track.
const DEPTH: usize = 8;

/// A table this small stays in L2, where a prefetch only costs an instruction.
const CACHED_BYTES: usize = 512 << 10;

/// Eight entries, and whatever the caller needs back with them.
#[derive(Clone, Copy, Default)]
pub(super) struct Slot<T> {
    pub(super) entries: Entries,
    pub(super) occupied: Occupied,
    pub(super) note: T,
}

/// A queue that prefetches on the way in, and gives each slot back [`DEPTH`] pushes later.
pub(super) struct Pipeline<L, T> {
    slots: [Slot<T>; DEPTH],
    pushed: usize,
    popped: usize,
    table: Option<*const L>,
}

impl<L, T: Copy + Default> Pipeline<L, T> {
    #[inline(always)]
    pub(super) fn new(lines: &[L]) -> Self {
        let table = (size_of_val(lines) > CACHED_BYTES).then_some(lines.as_ptr());
        Self { slots: [Slot::default(); DEPTH], pushed: 0, popped: 0, table }
    }

    /// Queues a slot. Call [`pop`](Self::pop) first, so that there is room.
    #[inline(always)]
    pub(super) fn push(&mut self, slot: Slot<T>) {
        debug_assert!(self.pushed - self.popped < DEPTH);
        let queued = &mut self.slots[self.pushed % DEPTH];
        *queued = slot;
        self.pushed += 1;
        if let Some(table) = self.table {
            for block in queued.entries.blocks {
                prefetch(table.wrapping_add(block as usize));
            }
        }
    }

    /// The oldest slot, if the queue is full or `draining`.
    #[inline(always)]
    pub(super) fn pop(&mut self, draining: bool) -> Option<&Slot<T>> {
        let waiting = self.pushed - self.popped;
        if waiting == DEPTH || (draining && waiting > 0) {
            self.popped += 1;
            return Some(&self.slots[(self.popped - 1) % DEPTH]);
        }
        None
    }
}
