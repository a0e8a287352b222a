//! From a digest to its entries: the blocks of a key, and the pattern of bits in each.
//!
//! With h1 and h2 the low and high halves, the first pattern is h2, and each next one is
//! (pattern ^ h1) * [`PATTERN_MIX`]. In a flat table, entry i is in the block that the fraction
//! (h1 + i * rotl(h2, 32)) / 2^64 points to. In a paged one, h1 / 2^64 points to a page, and spare
//! bits of each pattern to a block in it: the key then costs one address translation.

use crate::block::{BLOCK_BYTES, SPARE_PATTERN_BITS, WORDS};
use crate::simd::Lanes;

/// One pebibyte of blocks. Indices this small survive the trip through `f64`.
pub(super) const MAX_BLOCKS: u64 = 1 << 44;

/// A block of the best size passes one probe in 256, so this many cover rates far below the
/// smallest share of the lowest rate that a growing filter gives to a stage.
pub(crate) const MAX_BLOCKS_PER_KEY: u32 = 16;

/// The blocks in 4 KiB, the smallest page of memory.
pub(crate) const PAGE_BLOCKS: u64 = 64;

/// From 8 MiB, a table outgrows a core's cache of lines, and that of address translations.
pub(super) const LARGE_BLOCKS: u64 = (8 << 20) / BLOCK_BYTES as u64;

/// Brings down the best-mixed spare bits of a pattern, which pick its block in a page.
const IN_PAGE_SHIFT: u32 = SPARE_PATTERN_BITS - PAGE_BLOCKS.ilog2();

/// 2^64 divided by the golden ratio, which is odd.
const PATTERN_MIX: u64 = 0x9E37_79B9_7F4A_7C15;

/// Arithmetic on one key or on eight, so that the walk is written once for both.
pub(crate) trait Arithmetic: Copy {
    type Value: Copy;

    fn sum(self, a: Self::Value, b: Self::Value) -> Self::Value;
    fn swap_halves(self, a: Self::Value) -> Self::Value;
    /// `(a ^ b) * multiplier`, wrapping.
    fn mix(self, a: Self::Value, b: Self::Value, multiplier: u64) -> Self::Value;
    /// `fraction * range / 2^64`.
    fn scale(self, fraction: Self::Value, range: u64) -> Self::Value;
    /// The block that `pattern` picks in the page of `block`.
    fn within_page(self, block: Self::Value, pattern: Self::Value) -> Self::Value;
}

#[derive(Clone, Copy)]
struct Scalar;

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

    #[inline(always)]
    fn within_page(self, block: u64, pattern: u64) -> u64 {
        block & !(PAGE_BLOCKS - 1) | pattern >> IN_PAGE_SHIFT & (PAGE_BLOCKS - 1)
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

    #[inline(always)]
    fn within_page(self, block: L::Vector, pattern: L::Vector) -> L::Vector {
        let offset = self.and(self.shr(pattern, IN_PAGE_SHIFT), self.splat(PAGE_BLOCKS - 1));
        self.or(self.and(block, self.splat(!(PAGE_BLOCKS - 1))), offset)
    }
}

/// One entry from each of eight keys.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Entries {
    pub(crate) blocks: [u64; WORDS],
    pub(crate) patterns: [u64; WORDS],
}

impl Entries {
    #[inline(always)]
    pub(crate) fn new<L: Lanes>(lanes: L, blocks: L::Vector, patterns: L::Vector) -> Self {
        Self { blocks: lanes.store(blocks), patterns: lanes.store(patterns) }
    }
}

/// Which entries the digests of eight keys have, one step at a time.
pub(crate) trait Walk<E = Entries>: Copy {
    type Position<L: Lanes>;

    fn start<L: Lanes>(self, lanes: L, low: L::Vector, high: L::Vector) -> Self::Position<L>;
    fn entries<L: Lanes>(self, lanes: L, position: &Self::Position<L>) -> E;

    #[inline(always)]
    fn steps(self) -> u32 {
        1
    }

    /// Moves on to `step`, from the one before it.
    #[inline(always)]
    fn advance<L: Lanes>(self, _: L, _: &mut Self::Position<L>, _step: u32) {}
}

/// The shape of a filter's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub(crate) blocks: u64,
    pub(crate) blocks_per_key: u32,
    /// Whether all the blocks of a key are in one page. See [`Layout::can_be_paged`].
    pub(crate) paged: bool,
}

/// A place among the entries of one key, or of eight keys in step.
pub(crate) struct Position<A: Arithmetic> {
    low: A::Value,
    stride: A::Value,
    fraction: A::Value,
    block: A::Value,
    pattern: A::Value,
}

impl Layout {
    pub(crate) fn can_be_paged(self) -> bool {
        self.blocks_per_key > 1 && self.blocks > 0 && self.blocks.is_multiple_of(PAGE_BLOCKS)
    }

    /// The parts of the table, far from each other, that a key touches.
    pub(crate) fn places_per_key(self) -> u32 {
        if self.paged { 1 } else { self.blocks_per_key }
    }

    pub(crate) fn is_large(self) -> bool {
        self.blocks >= LARGE_BLOCKS
    }

    pub(crate) fn pages(self) -> u64 {
        self.blocks / PAGE_BLOCKS
    }

    #[inline(always)]
    fn first<A: Arithmetic>(self, math: A, low: A::Value, high: A::Value) -> Position<A> {
        let block = math.scale(low, self.blocks);
        let block = if self.paged { math.within_page(block, high) } else { block };
        Position { low, stride: math.swap_halves(high), fraction: low, block, pattern: high }
    }

    #[inline(always)]
    fn next<A: Arithmetic>(self, math: A, position: &mut Position<A>) {
        position.pattern = math.mix(position.pattern, position.low, PATTERN_MIX);
        position.block = if self.paged {
            math.within_page(position.block, position.pattern)
        } else {
            position.fraction = math.sum(position.fraction, position.stride);
            math.scale(position.fraction, self.blocks)
        };
    }

    /// The block and the pattern of a key that has one block.
    #[inline(always)]
    pub(crate) fn only_entry(self, low: u64, high: u64) -> (u64, u64) {
        (Scalar.scale(low, self.blocks), high)
    }

    /// The block and the pattern of each entry of one key.
    #[inline(always)]
    pub(crate) fn entries_of(self, low: u64, high: u64) -> impl Iterator<Item = (u64, u64)> {
        let mut position = self.first(Scalar, low, high);
        (0..self.blocks_per_key).map(move |_| {
            let entry = (position.block, position.pattern);
            self.next(Scalar, &mut position);
            entry
        })
    }
}

impl Walk for Layout {
    type Position<L: Lanes> = Position<L>;

    #[inline(always)]
    fn start<L: Lanes>(self, lanes: L, low: L::Vector, high: L::Vector) -> Position<L> {
        self.first(lanes, low, high)
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, position: &Position<L>) -> Entries {
        Entries::new(lanes, position.block, position.pattern)
    }

    #[inline(always)]
    fn steps(self) -> u32 {
        self.blocks_per_key
    }

    #[inline(always)]
    fn advance<L: Lanes>(self, lanes: L, position: &mut Position<L>, _: u32) {
        self.next(lanes, position);
    }
}

#[cfg(test)]
mod tests {
    use xxhash_rust::xxh3::xxh3_128;

    use super::*;
    use crate::simd::{Backend, Kernel, SimdLevel};

    struct Blocks(Layout, u64, u64);

    impl Kernel for Blocks {
        type Output = [u64; WORDS];

        fn run(self, lanes: impl Lanes) -> [u64; WORDS] {
            let Self(layout, low, high) = self;
            let mut position = layout.start(lanes, lanes.splat(low), lanes.splat(high));
            (1..layout.steps()).for_each(|step| layout.advance(lanes, &mut position, step));
            layout.entries(lanes, &position).blocks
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
                let (low, high) = (digest as u64, (digest >> 64) as u64);
                let flat = Layout { blocks, blocks_per_key: 1 + key as u32 % 4, paged: false };
                let layout = Layout { paged: flat.can_be_paged() && key % 8 < 4, ..flat };
                let (block, _) = layout.entries_of(low, high).last().unwrap();
                by_range[(block * BINS / blocks) as usize] += 1;
                by_residue[(block % BINS) as usize] += 1;
                for level in SimdLevel::supported() {
                    let lanes = Backend::new(level).unwrap().run(Blocks(layout, low, high));
                    assert_eq!(lanes, [block; WORDS]);
                }
            }
            for count in by_range.into_iter().chain(by_residue) {
                assert!(count.abs_diff(PER_BIN) < 150, "{count} in one bin of {blocks} blocks");
            }
        }
    }
}
