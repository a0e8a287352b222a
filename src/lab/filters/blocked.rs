//! Layouts that keep all of a key's bits in one block. They take the engine's walk of one step: h1
//! picks the block, and h2 is the pattern.

use super::engine::Bits;
use crate::block::Block;
use crate::lab::hashes::mix;

/// Gives `visit` a number of independent `WIDTH`-bit slices: of `word`, and then of remixes.
#[inline(always)]
fn for_each_slice<const WIDTH: u32>(mut word: u64, mut left: u32, mut visit: impl FnMut(u64)) {
    loop {
        // A fixed bound, so that the loop unrolls into constant shifts. The top bits are left to
        // choose a word of the block.
        for slice in 0..61 / WIDTH {
            visit(word >> (slice * WIDTH) & ((1 << WIDTH) - 1));
            left -= 1;
            if left == 0 {
                return;
            }
        }
        word = mix(word);
    }
}

/// This many bits anywhere in one 64-bit word.
#[derive(Clone, Copy)]
pub(in crate::lab) struct Register(pub(in crate::lab) u32);

impl Register {
    #[inline(always)]
    fn word_and_mask(self, pattern: u64) -> (usize, u64) {
        let mut mask = 0;
        for_each_slice::<6>(pattern, self.0, |bit| mask |= 1 << bit);
        ((pattern >> 61) as usize, mask)
    }
}

impl Bits for Register {
    #[inline(always)]
    fn set(self, block: &mut Block, pattern: u64) {
        let (word, mask) = self.word_and_mask(pattern);
        block.0[word] |= mask;
    }

    #[inline(always)]
    fn holds(self, block: &Block, pattern: u64) -> bool {
        let (word, mask) = self.word_and_mask(pattern);
        mask & !block.0[word] == 0
    }
}

/// Parquet's split block: one bit in each of eight 32-bit words.
#[derive(Clone, Copy)]
pub(in crate::lab) struct Split256;

impl Split256 {
    /// The multipliers that the Parquet format specifies.
    const SALTS: [u32; 8] = [
        0x47B6_137B,
        0x4497_4D91,
        0x8824_AD5B,
        0xA2B7_289D,
        0x7054_95C7,
        0x2DF1_424B,
        0x9EFC_4947,
        0x5C6B_FB31,
    ];

    /// Written on whole arrays, which the compiler turns into vector instructions.
    #[inline(always)]
    fn half_and_mask(pattern: u64) -> (usize, [u32; 8]) {
        let mut mask = Self::SALTS;
        for word in &mut mask {
            *word = 1 << (word.wrapping_mul(pattern as u32) >> 27);
        }
        ((pattern >> 63) as usize, mask)
    }
}

impl Bits for Split256 {
    #[inline(always)]
    fn set(self, block: &mut Block, pattern: u64) {
        let (half, mask) = Self::half_and_mask(pattern);
        let words = &mut bytemuck::cast_mut::<_, [[u32; 8]; 2]>(block)[half];
        for word in 0..8 {
            words[word] |= mask[word];
        }
    }

    #[inline(always)]
    fn holds(self, block: &Block, pattern: u64) -> bool {
        let (half, mask) = Self::half_and_mask(pattern);
        let words = &bytemuck::cast_ref::<_, [[u32; 8]; 2]>(block)[half];
        let mut missing = 0;
        for word in 0..8 {
            missing |= mask[word] & !words[word];
        }
        missing == 0
    }
}

/// A layout that sets single bits anywhere in a 512-bit block.
pub(in crate::lab) trait Scattered: Copy + Send + Sync {
    /// Gives the index of each bit, modulo 512.
    fn for_each_bit(self, pattern: u64, visit: impl FnMut(u64));
}

impl<S: Scattered> Bits for S {
    #[inline(always)]
    fn set(self, block: &mut Block, pattern: u64) {
        self.for_each_bit(pattern, |bit| block.0[(bit / 64 % 8) as usize] |= 1 << (bit % 64));
    }

    #[inline(always)]
    fn holds(self, block: &Block, pattern: u64) -> bool {
        let mut all = 1;
        self.for_each_bit(pattern, |bit| all &= block.0[(bit / 64 % 8) as usize] >> (bit % 64));
        all != 0
    }
}

/// This many independent bits.
#[derive(Clone, Copy)]
pub(in crate::lab) struct BlockFree(pub(in crate::lab) u32);

impl Scattered for BlockFree {
    #[inline(always)]
    fn for_each_bit(self, pattern: u64, visit: impl FnMut(u64)) {
        for_each_slice::<9>(pattern, self.0, visit);
    }
}

/// This many bits a + i b mod 512. An odd b keeps them distinct, which is the scheme at its best.
#[derive(Clone, Copy)]
pub(in crate::lab) struct BlockDouble(pub(in crate::lab) u32);

impl Scattered for BlockDouble {
    #[inline(always)]
    fn for_each_bit(self, pattern: u64, mut visit: impl FnMut(u64)) {
        let (mut bit, stride) = (pattern % 512, pattern >> 32 | 1);
        for _ in 0..self.0 {
            visit(bit);
            bit += stride;
        }
    }
}
