//! From a digest to its entries: the blocks of a key, and the pattern of bits in each.
//!
//! With h1 and h2 the low and high halves, entry i is in the block that the fraction
//! (h1 + i * rotl(h2, 32)) / 2^64 points to. The first pattern is h2; each next one is
//! (pattern ^ h1) * [`PATTERN_MIX`].

use crate::block::WORDS;
use crate::simd::Lanes;

/// 2^64 divided by the golden ratio, which is odd.
const PATTERN_MIX: u64 = 0x9E37_79B9_7F4A_7C15;

/// Arithmetic on one key or on eight, so that the walk is written once for both.
pub(super) trait Arithmetic: Copy {
    type Value: Copy;

    fn sum(self, a: Self::Value, b: Self::Value) -> Self::Value;
    fn swap_halves(self, a: Self::Value) -> Self::Value;
    /// `(a ^ b) * multiplier`, wrapping.
    fn mix(self, a: Self::Value, b: Self::Value, multiplier: u64) -> Self::Value;
    /// `fraction * range / 2^64`.
    fn scale(self, fraction: Self::Value, range: u64) -> Self::Value;
}

#[derive(Clone, Copy)]
pub(super) struct Scalar;

impl Arithmetic for Scalar {
    type Value = u64;

    #[inline(always)]
    fn sum(self, a: u64, b: u64) -> u64 {
        a.wrapping_add(b)
    }

    #[inline(always)]
    fn swap_halves(self, a: u64) -> u64 {
        a.rotate_left(32)
    }

    #[inline(always)]
    fn mix(self, a: u64, b: u64, multiplier: u64) -> u64 {
        (a ^ b).wrapping_mul(multiplier)
    }

    #[inline(always)]
    fn scale(self, fraction: u64, range: u64) -> u64 {
        ((u128::from(fraction) * u128::from(range)) >> 64) as u64
    }
}

impl<L: Lanes> Arithmetic for L {
    type Value = L::Vector;

    #[inline(always)]
    fn sum(self, a: L::Vector, b: L::Vector) -> L::Vector {
        self.add(a, b)
    }

    #[inline(always)]
    fn swap_halves(self, a: L::Vector) -> L::Vector {
        self.or(self.shl(a, 32), self.shr(a, 32))
    }

    #[inline(always)]
    fn mix(self, a: L::Vector, b: L::Vector, multiplier: u64) -> L::Vector {
        self.mul_low(self.xor(a, b), self.splat(multiplier))
    }

    #[inline(always)]
    fn scale(self, fraction: L::Vector, range: u64) -> L::Vector {
        if range > u32::MAX.into() {
            return self.mul_wide(fraction, self.splat(range)).1;
        }
        // Up to 256 GiB of blocks, the range is one digit and half of the products are zero.
        let range = self.splat(range);
        let carry = self.opaque(self.shr(self.mul_halves(fraction, range), 32));
        self.shr(self.add(self.mul_halves(self.shr(fraction, 32), range), carry), 32)
    }
}

/// A position among the entries of one key, or of eight keys in step.
pub(super) struct Walk<A: Arithmetic> {
    arithmetic: A,
    low: A::Value,
    step: A::Value,
    fraction: A::Value,
    pub(super) pattern: A::Value,
}

impl<A: Arithmetic> Walk<A> {
    #[inline(always)]
    pub(super) fn new(arithmetic: A, low: A::Value, high: A::Value) -> Self {
        Self { arithmetic, low, step: arithmetic.swap_halves(high), fraction: low, pattern: high }
    }

    #[inline(always)]
    pub(super) fn block(&self, blocks: u64) -> A::Value {
        self.arithmetic.scale(self.fraction, blocks)
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) {
        self.fraction = self.arithmetic.sum(self.fraction, self.step);
        self.pattern = self.arithmetic.mix(self.pattern, self.low, PATTERN_MIX);
    }
}

/// One entry from each of eight keys.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub(crate) struct Entries {
    pub(crate) blocks: [u64; WORDS],
    pub(crate) patterns: [u64; WORDS],
}

impl<L: Lanes> Walk<L> {
    #[inline(always)]
    pub(super) fn entries(&self, blocks: u64) -> Entries {
        Entries {
            blocks: self.arithmetic.store(self.block(blocks)),
            patterns: self.arithmetic.store(self.pattern),
        }
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_128;

    use super::*;
    use crate::simd::{Backend, Kernel, SimdLevel};

    struct Blocks([u64; WORDS], u64);

    impl Kernel for Blocks {
        type Output = [u64; WORDS];

        fn run(self, lanes: impl Lanes) -> [u64; WORDS] {
            lanes.store(lanes.scale(lanes.load(self.0), self.1))
        }
    }

    #[test]
    fn positions_are_uniform_over_huge_tables_at_every_level() {
        const BINS: u64 = 64;
        const PER_BIN: u64 = 1000;
        for blocks in [(1 << 23) - 1, (1 << 23) + 1, 1 << 31, (1 << 32) - 1, (1 << 32) + 1, 1 << 44]
        {
            let (mut by_range, mut by_residue) = ([0u64; BINS as usize], [0u64; BINS as usize]);
            for key in 0..BINS * PER_BIN {
                let digest = xxh3_128(&key.to_le_bytes());
                let mut walk = Walk::new(Scalar, digest as u64, (digest >> 64) as u64);
                (0..key % 4).for_each(|_| walk.advance());
                let block = walk.block(blocks);
                by_range[(block * BINS / blocks) as usize] += 1;
                by_residue[(block % BINS) as usize] += 1;
                for level in SimdLevel::supported() {
                    assert_eq!(
                        Backend::new(level).unwrap().run(Blocks([walk.fraction; WORDS], blocks)),
                        [block; WORDS]
                    );
                }
            }
            for count in by_range.into_iter().chain(by_residue) {
                assert!(count.abs_diff(PER_BIN) < 150, "{count} in one bin of {blocks} blocks");
            }
        }
    }
}
