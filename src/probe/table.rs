//! Testing and setting one pattern in one block, for plain and for atomic words.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::block::{AtomicBlock, Block, SLICE_SHIFTS, WORDS};
use crate::simd::Lanes;

/// A block that can be read.
pub(crate) trait Line {
    fn words(&self) -> [u64; WORDS];

    /// Whether every bit that `pattern` picks is set.
    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool;
}

/// Blocks that can be written.
pub(crate) trait Table {
    type Line: Line;

    fn lines(&self) -> &[Self::Line];

    /// Sets the bits that `pattern` picks, and returns whether one of them was seen clear.
    fn set(&mut self, lanes: impl Lanes, block: usize, pattern: u64) -> bool;
}

impl Line for Block {
    #[inline(always)]
    fn words(&self) -> [u64; WORDS] {
        self.0
    }

    #[inline(always)]
    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool {
        lanes.covers(lanes.load(self.0), lanes.mask(pattern))
    }
}

impl Table for &mut [Block] {
    type Line = Block;

    #[inline(always)]
    fn lines(&self) -> &[Block] {
        self
    }

    #[inline(always)]
    fn set(&mut self, lanes: impl Lanes, block: usize, pattern: u64) -> bool {
        let (before, mask) = (lanes.load(self[block].0), lanes.mask(pattern));
        self[block].0 = lanes.store(lanes.or(before, mask));
        !lanes.covers(before, mask)
    }
}

/// An atomic word. Relaxed ordering is enough: bits are only ever set, and publish no other data.
pub(crate) trait Word {
    fn get(&self) -> u64;
    fn set_bits(&self, bits: u64);
}

impl Word for AtomicU64 {
    #[inline(always)]
    fn get(&self) -> u64 {
        self.load(Relaxed)
    }

    #[inline(always)]
    fn set_bits(&self, bits: u64) {
        self.fetch_or(bits, Relaxed);
    }
}

/// Word by word, because a vector load of words that another thread may write is undefined.
impl<W: Word> Line for AtomicBlock<W> {
    #[inline(always)]
    fn words(&self) -> [u64; WORDS] {
        self.0.each_ref().map(W::get)
    }

    #[inline(always)]
    fn holds(&self, _: impl Lanes, pattern: u64) -> bool {
        let mut all = 1;
        for (word, shift) in self.0.iter().zip(SLICE_SHIFTS) {
            all &= word.get().wrapping_shr((pattern >> shift) as u32);
        }
        all != 0
    }
}

impl<W: Word> Table for &[AtomicBlock<W>] {
    type Line = AtomicBlock<W>;

    #[inline(always)]
    fn lines(&self) -> &[AtomicBlock<W>] {
        self
    }

    #[inline(always)]
    fn set(&mut self, lanes: impl Lanes, block: usize, pattern: u64) -> bool {
        let line = &self[block];
        if line.holds(lanes, pattern) {
            return false;
        }
        for (word, bit) in line.0.iter().zip(lanes.store(lanes.mask(pattern))) {
            word.set_bits(bit);
        }
        true
    }
}
