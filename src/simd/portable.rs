//! The back end for every CPU, on `wide`.

use wide::u64x8;

use super::{Kernel, Lanes};
use crate::block::SLICE_SHIFTS;

#[derive(Clone, Copy, Debug)]
pub(super) struct Portable;

impl Portable {
    /// Out of line like the other back ends, so that callers stay small.
    #[inline(never)]
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        kernel.run(self)
    }
}

impl Lanes for Portable {
    type Vector = u64x8;

    const HASHES_ACROSS: bool = false;

    #[inline(always)]
    fn sub(self, a: u64x8, b: u64x8) -> u64x8 {
        a - b
    }

    #[inline(always)]
    fn add(self, a: u64x8, b: u64x8) -> u64x8 {
        a + b
    }

    #[inline(always)]
    fn and(self, a: u64x8, b: u64x8) -> u64x8 {
        a & b
    }

    #[inline(always)]
    fn or(self, a: u64x8, b: u64x8) -> u64x8 {
        a | b
    }

    #[inline(always)]
    fn xor(self, a: u64x8, b: u64x8) -> u64x8 {
        a ^ b
    }

    #[inline(always)]
    fn shl(self, a: u64x8, bits: u32) -> u64x8 {
        a << bits
    }

    #[inline(always)]
    fn shr(self, a: u64x8, bits: u32) -> u64x8 {
        a >> bits
    }

    #[inline(always)]
    fn mul_halves(self, a: u64x8, b: u64x8) -> u64x8 {
        let low_half = self.splat(u32::MAX.into());
        (a & low_half) * (b & low_half)
    }

    #[inline(always)]
    fn mul_low(self, a: u64x8, b: u64x8) -> u64x8 {
        a * b
    }

    #[inline(always)]
    fn mul_wide(self, a: u64x8, b: u64x8) -> (u64x8, u64x8) {
        a.mul_keep_low_high(b)
    }

    #[inline(always)]
    fn find_byte(self, bytes: &[u8; 64], needle: u8) -> u64 {
        let quarters: [wide::u8x16; 4] = bytemuck::cast(*bytes);
        quarters.iter().rev().fold(0, |found, quarter| {
            found << 16 | u64::from(quarter.simd_eq(wide::u8x16::splat(needle)).to_bitmask())
        })
    }

    #[inline(always)]
    fn find_range(self, bytes: &[u8; 64], first: u8, last: u8) -> u64 {
        let quarters: [wide::u8x16; 4] = bytemuck::cast(*bytes);
        quarters.iter().rev().fold(0, |found, &quarter| {
            let above = quarter - wide::u8x16::splat(first);
            let within = above.min(wide::u8x16::splat(last.wrapping_sub(first))).simd_eq(above);
            found << 16 | u64::from(within.to_bitmask())
        })
    }

    #[inline(always)]
    fn mask(self, pattern: u64) -> u64x8 {
        // SSE2 cannot shift each lane by its own count, so the bits come from a table.
        static BITS: [u64; 64] = {
            let mut bits = [1; 64];
            let mut bit = 0;
            while bit < 64 {
                bits[bit] <<= bit;
                bit += 1;
            }
            bits
        };
        let mut mask = SLICE_SHIFTS;
        for word in &mut mask {
            *word = BITS[(pattern >> *word) as usize % 64];
        }
        self.load(mask)
    }

    #[inline(always)]
    fn covers(self, block: u64x8, mask: u64x8) -> bool {
        (mask & !block).to_array().iter().fold(0, |missing, word| missing | word) == 0
    }
}
