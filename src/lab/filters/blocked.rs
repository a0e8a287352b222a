//! Layouts that keep all of a key's bits in one block. h1 picks the block, and h2 the bits.

use super::pipeline::{Cursor, Geometry, has_bit, set_bit};
use crate::block::Block;
use crate::lab::hashes::mix;
use crate::simd::Lanes;

/// The cursor at the block of `width` bits that h1 picks.
#[inline(always)]
fn pick_block((h1, h2): (u64, u64), bits: u64, width: u64) -> Cursor {
    let block = (u128::from(h1) * u128::from(bits / width)) >> 64;
    Cursor { bit: block as u64 * width, rest: [h1, h2] }
}

/// Gives `visit` a number of independent `WIDTH`-bit slices: of h2, and then of remixes.
#[inline(always)]
fn for_each_slice<const WIDTH: u32>(cursor: Cursor, count: u32, mut visit: impl FnMut(u64)) {
    let ([h1, mut word], mut left) = (cursor.rest, count);
    loop {
        // A fixed bound, so that the loop unrolls into constant shifts.
        for slice in 0..64 / WIDTH {
            visit(word >> (slice * WIDTH) & ((1 << WIDTH) - 1));
            left -= 1;
            if left == 0 {
                return;
            }
        }
        word = mix(word ^ h1);
    }
}

/// This many bits anywhere in one 64-bit word.
#[derive(Clone, Copy)]
pub(in crate::lab) struct Register(pub(in crate::lab) u32);

impl Register {
    #[inline(always)]
    fn word_and_mask(self, cursor: Cursor) -> (usize, u64) {
        let mut mask = 0;
        for_each_slice::<6>(cursor, self.0, |bit| mask |= 1 << bit);
        ((cursor.bit / 64 % 8) as usize, mask)
    }
}

impl Geometry for Register {
    #[inline(always)]
    fn start(self, halves: (u64, u64), bits: u64) -> Cursor {
        pick_block(halves, bits, 64)
    }

    #[inline(always)]
    fn set(self, _: impl Lanes, line: &mut Block, cursor: Cursor) {
        let (word, mask) = self.word_and_mask(cursor);
        line.0[word] |= mask;
    }

    #[inline(always)]
    fn holds(self, _: impl Lanes, line: &Block, cursor: Cursor) -> bool {
        let (word, mask) = self.word_and_mask(cursor);
        mask & !line.0[word] == 0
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
    fn half_and_mask(cursor: Cursor) -> (usize, [u32; 8]) {
        let mut mask = Self::SALTS;
        for word in &mut mask {
            *word = 1 << (word.wrapping_mul(cursor.rest[1] as u32) >> 27);
        }
        ((cursor.bit / 256 % 2) as usize, mask)
    }
}

impl Geometry for Split256 {
    #[inline(always)]
    fn start(self, halves: (u64, u64), bits: u64) -> Cursor {
        pick_block(halves, bits, 256)
    }

    #[inline(always)]
    fn set(self, _: impl Lanes, line: &mut Block, cursor: Cursor) {
        let (half, mask) = Self::half_and_mask(cursor);
        let words = &mut bytemuck::cast_mut::<_, [[u32; 8]; 2]>(line)[half];
        for word in 0..8 {
            words[word] |= mask[word];
        }
    }

    #[inline(always)]
    fn holds(self, _: impl Lanes, line: &Block, cursor: Cursor) -> bool {
        let (half, mask) = Self::half_and_mask(cursor);
        let words = &bytemuck::cast_ref::<_, [[u32; 8]; 2]>(line)[half];
        let mut missing = 0;
        for word in 0..8 {
            missing |= mask[word] & !words[word];
        }
        missing == 0
    }
}

/// One bit in each of eight 64-bit words. These are the engine's bits at one block per key, so
/// any gap between the two is the difference between the engine's loops and the lab's.
#[derive(Clone, Copy)]
pub(in crate::lab) struct Split512;

impl Geometry for Split512 {
    #[inline(always)]
    fn start(self, halves: (u64, u64), bits: u64) -> Cursor {
        pick_block(halves, bits, 512)
    }

    #[inline(always)]
    fn set(self, lanes: impl Lanes, line: &mut Block, cursor: Cursor) {
        line.0 = lanes.store(lanes.or(lanes.load(line.0), lanes.mask(cursor.rest[1])));
    }

    #[inline(always)]
    fn holds(self, lanes: impl Lanes, line: &Block, cursor: Cursor) -> bool {
        lanes.covers(lanes.load(line.0), lanes.mask(cursor.rest[1]))
    }
}

/// A layout that sets single bits anywhere in a 512-bit block.
trait Scattered: Copy + Send + Sync {
    fn for_each_bit(self, cursor: Cursor, visit: impl FnMut(u64));
}

impl<S: Scattered> Geometry for S {
    #[inline(always)]
    fn start(self, halves: (u64, u64), bits: u64) -> Cursor {
        pick_block(halves, bits, 512)
    }

    #[inline(always)]
    fn set(self, _: impl Lanes, line: &mut Block, cursor: Cursor) {
        self.for_each_bit(cursor, |bit| set_bit(line, bit));
    }

    #[inline(always)]
    fn holds(self, _: impl Lanes, line: &Block, cursor: Cursor) -> bool {
        let mut all = true;
        self.for_each_bit(cursor, |bit| all &= has_bit(line, bit));
        all
    }
}

/// This many independent bits.
#[derive(Clone, Copy)]
pub(in crate::lab) struct BlockFree(pub(in crate::lab) u32);

impl Scattered for BlockFree {
    #[inline(always)]
    fn for_each_bit(self, cursor: Cursor, visit: impl FnMut(u64)) {
        for_each_slice::<9>(cursor, self.0, visit);
    }
}

/// This many bits a + i b mod 512. An odd b keeps them distinct, which is the scheme at its best.
#[derive(Clone, Copy)]
pub(in crate::lab) struct BlockDouble(pub(in crate::lab) u32);

impl Scattered for BlockDouble {
    #[inline(always)]
    fn for_each_bit(self, cursor: Cursor, mut visit: impl FnMut(u64)) {
        let (mut bit, stride) = (cursor.rest[1] % 512, cursor.rest[1] >> 32 | 1);
        for _ in 0..self.0 {
            visit(bit);
            bit += stride;
        }
    }
}
