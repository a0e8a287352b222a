//! Testing and setting one pattern in one block, for plain and for atomic words.

use std::ops::Deref;

use crate::block::{AtomicBlock, Block, StoredBlock, WORDS};
use crate::layout::Entries;
use crate::simd::Lanes;

/// Blocks that a kernel can test.
pub(crate) trait Table {
    /// Where they are, only to prefetch them.
    fn span(&self) -> *const [Block];

    /// Whether every bit that `pattern` picks in a block is set.
    fn holds(&self, lanes: impl Lanes, block: usize, pattern: u64) -> bool;

    /// One bit for each of eight entries that its block holds.
    #[inline(always)]
    fn hold_each(&self, lanes: impl Lanes, entries: &Entries) -> u8 {
        let mut held = 0u32;
        for lane in (0..WORDS).rev() {
            held = 2 * held
                + u32::from(self.holds(
                    lanes,
                    entries.blocks[lane] as usize,
                    entries.patterns[lane],
                ));
        }
        held as u8
    }
}

/// Blocks that a kernel can write.
pub(crate) trait TableMut: Table {
    fn set(&mut self, lanes: impl Lanes, block: usize, pattern: u64);
}

/// A block of a filter.
pub(crate) trait Line: Sized {
    fn load<L: Lanes>(&self, lanes: L) -> L::Vector;

    #[inline(always)]
    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool {
        lanes.covers(self.load(lanes), lanes.mask(pattern))
    }
}

impl<L: Line, T: Deref<Target = [L]>> Table for T {
    #[inline(always)]
    fn span(&self) -> *const [Block] {
        std::ptr::slice_from_raw_parts(self.as_ptr().cast(), self.len())
    }

    #[inline(always)]
    fn holds(&self, lanes: impl Lanes, block: usize, pattern: u64) -> bool {
        self[block].holds(lanes, pattern)
    }

    #[inline(always)]
    fn hold_each(&self, lanes: impl Lanes, Entries { blocks, patterns }: &Entries) -> u8 {
        lanes.covers_each(
            #[inline(always)]
            |lane| (self[blocks[lane] as usize].load(lanes), lanes.mask(patterns[lane])),
        )
    }
}

/// A filter's blocks, each of which can be lent out for writing.
pub(crate) trait Lines: Table {
    fn line(&mut self, block: usize) -> impl Settable;
}

impl<T: Lines> TableMut for T {
    #[inline(always)]
    fn set(&mut self, lanes: impl Lanes, block: usize, pattern: u64) {
        self.line(block).set(lanes, pattern);
    }
}

pub(crate) trait Settable {
    /// Sets the bits that `pattern` picks, and returns whether one of them was seen clear.
    fn set(self, lanes: impl Lanes, pattern: u64) -> bool;
}

impl Line for Block {
    #[inline(always)]
    fn load<L: Lanes>(&self, lanes: L) -> L::Vector {
        lanes.load(self.0)
    }
}

impl Line for StoredBlock {
    #[inline(always)]
    fn load<L: Lanes>(&self, _: L) -> L::Vector {
        bytemuck::cast(*self)
    }
}

impl Lines for &mut [Block] {
    #[inline(always)]
    fn line(&mut self, block: usize) -> impl Settable {
        &mut self[block]
    }
}

impl Settable for &mut Block {
    #[inline(always)]
    fn set(self, lanes: impl Lanes, pattern: u64) -> bool {
        let (before, mask) = (lanes.load(self.0), lanes.mask(pattern));
        self.0 = lanes.store(lanes.or(before, mask));
        !lanes.covers(before, mask)
    }
}

/// A block that threads share: an [`AtomicBlock`] outside the model checker.
pub(crate) trait SharedLine: Line {
    fn store<L: Lanes>(&self, lanes: L, words: L::Vector);
}

impl Line for AtomicBlock {
    #[inline(always)]
    fn load<L: Lanes>(&self, lanes: L) -> L::Vector {
        lanes.load_shared(self)
    }
}

impl SharedLine for AtomicBlock {
    #[inline(always)]
    fn store<L: Lanes>(&self, lanes: L, words: L::Vector) {
        lanes.store_shared(self, words);
    }
}

impl<B: SharedLine> Lines for &[B] {
    #[inline(always)]
    fn line(&mut self, block: usize) -> impl Settable {
        &self[block]
    }
}

/// Only for a writer that holds the lock of the block's range, or it could undo another's store.
impl<B: SharedLine> Settable for &B {
    #[inline(always)]
    fn set(self, lanes: impl Lanes, pattern: u64) -> bool {
        let (before, mask) = (self.load(lanes), lanes.mask(pattern));
        self.store(lanes, lanes.or(before, mask));
        !lanes.covers(before, mask)
    }
}
