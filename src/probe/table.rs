//! Testing and setting one pattern in one block, for plain and for atomic words.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::walk::Entries;
use crate::block::{AtomicBlock, Block, SLICE_BITS, SLICE_SHIFTS, WORDS};
use crate::simd::Lanes;

/// A block that can be read.
pub(crate) trait Line: Sized {
    fn words(&self) -> [u64; WORDS];

    /// Whether every bit that `pattern` picks is set.
    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool;

    /// One bit for each of eight entries that its block holds.
    #[inline(always)]
    fn hold_each(lines: &[Self], lanes: impl Lanes, entries: &Entries) -> u8 {
        let mut held = 0u32;
        for lane in (0..WORDS).rev() {
            held = 2 * held
                + u32::from(
                    lines[entries.blocks[lane] as usize].holds(lanes, entries.patterns[lane]),
                );
        }
        held as u8
    }
}

/// Blocks that can be written.
pub(crate) trait Table {
    type Line: Line;

    fn lines(&self) -> &[Self::Line];

    /// A block, in the form that can be written.
    fn line(&mut self, block: usize) -> impl Settable;
}

pub(crate) trait Settable {
    /// Sets the bits that `pattern` picks, and returns whether one of them was seen clear.
    fn set(self, lanes: impl Lanes, pattern: u64) -> bool;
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

    #[inline(always)]
    fn hold_each(lines: &[Self], lanes: impl Lanes, entries: &Entries) -> u8 {
        lanes.covers_each(
            #[inline(always)]
            |lane| {
                (
                    lanes.load(lines[entries.blocks[lane] as usize].0),
                    lanes.mask(entries.patterns[lane]),
                )
            },
        )
    }
}

impl Table for &mut [Block] {
    type Line = Block;

    #[inline(always)]
    fn lines(&self) -> &[Block] {
        self
    }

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
    fn line(&mut self, block: usize) -> impl Settable {
        &self[block]
    }
}

impl<W: Word> Settable for &AtomicBlock<W> {
    /// A locked instruction costs far more than a read, so only words that lack their bit get one.
    #[inline(always)]
    fn set(self, _: impl Lanes, pattern: u64) -> bool {
        let slice = |word: usize| (pattern >> (SLICE_SHIFTS[0] - SLICE_BITS * word as u64)) as u32;
        let mut present = 0u32;
        for word in (0..WORDS).rev() {
            present = present << 1 | self.0[word].get().wrapping_shr(slice(word)) as u32 & 1;
        }
        let mut missing = !present as u8;
        let changed = missing != 0;
        while missing != 0 {
            let word = missing.trailing_zeros() as usize;
            self.0[word].set_bits(1u64.wrapping_shl(slice(word)));
            missing &= missing - 1;
        }
        changed
    }
}
