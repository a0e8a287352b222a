//! The one partitioner: keys to entries, sorted by the range of the table that they fall in.
//!
//! A key that has one place in the table can travel whole, as the two words of its digest. Otherwise
//! each entry travels as one word: its pattern, with the block's offset in its range in the spare bits.

use std::ops::Deref;

use crate::block::{Block, SPARE_PATTERN_BITS};
use crate::key::{Digest, Keys, Kind, keys_from_fn};
use crate::layout::{Entries, Layout, PAGE_BLOCKS, Walk};
use crate::probe::{Lines, Prober, Settable};
use crate::simd::Lanes;

/// The bits of an entry that hold its offset.
pub(super) const OFFSET_MASK: u64 = (1 << SPARE_PATTERN_BITS) - 1;

/// A little-endian word of an entry, at any alignment, since it may come from a message.
pub(crate) type Word = [u8; 8];

/// Up to this many ranges, each picks its keys out of a group at once, which is several times
/// quicker than placing them one by one.
pub(super) const FEW_RANGES: u64 = 4;

/// A table cut into ranges of equal length, but for the last.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) prober: Prober,
    pub(super) range_blocks: u64,
    pub(super) route: Route,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Route {
    /// Digests, to ranges of any length.
    Picked,
    /// Digests, to ranges whose length is a power of two.
    Placed,
    /// Entries, to ranges whose length is a power of two that fits the spare bits.
    Packed,
}

impl Partition {
    /// Into at least `ranges`, if the table has so many blocks or pages.
    pub(crate) fn new(prober: Prober, ranges: u64) -> Self {
        let layout = prober.layout;
        let power_of_two = 1 << (layout.blocks / ranges).max(1).ilog2();
        let (route, range_blocks) = if layout.places_per_key() == 1 && ranges <= FEW_RANGES {
            (Route::Picked, layout.blocks.div_ceil(ranges).next_multiple_of(PAGE_BLOCKS))
        } else if layout.paged {
            (Route::Placed, PAGE_BLOCKS.max(power_of_two))
        } else {
            (Route::Packed, power_of_two.min(1 << SPARE_PATTERN_BITS))
        };
        Self { prober, range_blocks, route }
    }

    /// The words that travel together.
    pub(super) fn width(&self) -> usize {
        if self.route == Route::Packed { 1 } else { 2 }
    }

    pub(super) fn entry_bytes(&self) -> usize {
        self.width() * size_of::<Word>()
    }

    pub(crate) fn range_blocks(&self) -> usize {
        self.range_blocks as usize
    }

    pub(crate) fn ranges(&self) -> usize {
        self.prober.layout.blocks.div_ceil(self.range_blocks) as usize
    }

    /// Sets the entries of `range` in `blocks`, which are that range of the table.
    pub(crate) fn set(&self, range: usize, blocks: &mut [Block], words: &[Word]) {
        if self.route == Route::Packed {
            return self.prober.insert_far(Unpack, blocks, digests::<1>(words));
        }
        let first_block = range as u64 * self.range_blocks;
        let in_range = InRange { layout: self.prober.layout, first_block };
        self.prober.insert_far(in_range, blocks, digests::<2>(words));
    }
}

/// Sets those entries of whole digests that fall in `blocks`, which start at `first_block`.
pub(super) fn set_within(prober: &Prober, first_block: u64, blocks: &mut [Block], words: &[Word]) {
    let in_range = InRange { layout: prober.layout, first_block };
    prober.insert_far(in_range, Clipped { blocks, outside: Block::default() }, digests::<2>(words));
}

/// A part of a table, which ignores what is set in any other.
struct Clipped<'a> {
    blocks: &'a mut [Block],
    outside: Block,
}

impl Deref for Clipped<'_> {
    type Target = [Block];

    #[inline(always)]
    fn deref(&self) -> &[Block] {
        self.blocks
    }
}

impl Lines for Clipped<'_> {
    #[inline(always)]
    fn line(&mut self, block: usize) -> impl Settable {
        self.blocks.get_mut(block).unwrap_or(&mut self.outside)
    }
}

/// Each `WIDTH` words as a digest, the low half first.
#[inline(always)]
fn digests<const WIDTH: usize>(words: &[Word]) -> impl Keys {
    let (entries, _) = words.as_chunks::<WIDTH>();
    keys_from_fn(
        entries.len(),
        #[inline(always)]
        move |at| {
            let mut bits = [0; 16];
            bits[..WIDTH * size_of::<Word>()].copy_from_slice(entries[at].as_flattened());
            Some(Digest::new(Kind::Text, u128::from_le_bytes(bits)))
        },
    )
}

/// A layout's walk, with blocks counted from the start of their range.
#[derive(Clone, Copy)]
struct InRange {
    layout: Layout,
    first_block: u64,
}

impl Walk for InRange {
    type Position<L: Lanes> = <Layout as Walk>::Position<L>;

    #[inline(always)]
    fn start<L: Lanes>(self, lanes: L, low: L::Vector, high: L::Vector) -> Self::Position<L> {
        self.layout.start(lanes, low, high)
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, position: &Self::Position<L>) -> Entries {
        let Entries { blocks, patterns } = self.layout.entries(lanes, position);
        let blocks = lanes.sub(lanes.load(blocks), lanes.splat(self.first_block));
        Entries { blocks: lanes.store(blocks), patterns }
    }

    #[inline(always)]
    fn steps(self) -> u32 {
        self.layout.steps()
    }

    #[inline(always)]
    fn advance<L: Lanes>(self, lanes: L, position: &mut Self::Position<L>, step: u32) {
        self.layout.advance(lanes, position, step);
    }
}

/// The walk of a packed entry, given as the low half of a digest.
#[derive(Clone, Copy)]
struct Unpack;

impl Walk for Unpack {
    type Position<L: Lanes> = L::Vector;

    #[inline(always)]
    fn start<L: Lanes>(self, _: L, entries: L::Vector, _: L::Vector) -> L::Vector {
        entries
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, entries: &L::Vector) -> Entries {
        Entries::new(lanes, lanes.and(*entries, lanes.splat(OFFSET_MASK)), *entries)
    }
}
