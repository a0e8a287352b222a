//! Testing and setting one pattern in one block, for plain and for atomic words.

use std::ops::Deref;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::block::{AtomicBlock, Block, SLICE_BITS, SLICE_SHIFTS, WORDS};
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
    fn words(&self) -> [u64; WORDS];

    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool;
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
            |lane| (lanes.load(self[blocks[lane] as usize].words()), lanes.mask(patterns[lane])),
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
    fn words(&self) -> [u64; WORDS] {
        self.0
    }

    #[inline(always)]
    fn holds(&self, lanes: impl Lanes, pattern: u64) -> bool {
        lanes.covers(lanes.load(self.0), lanes.mask(pattern))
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

impl<W: Word> Lines for &[AtomicBlock<W>] {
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
