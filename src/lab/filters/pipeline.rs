//! Batching and prefetching, written once for every layout.
//!
//! It follows the engine: the same storage and instruction set, hashing interleaved with probing,
//! 64 lines in flight to L2, and no further lines for a key that has failed.

use super::{Filter, Specimen};
use crate::block::{BLOCK_BYTES, Block};
use crate::error::Result;
use crate::lab::Hash;
use crate::memory::Blocks;
use crate::probe::check_one_answer_per_key;
use crate::simd::{Backend, Kernel, Lanes, prefetch};

/// Keys that take each step together: few enough for L1, and many times [`AHEAD`].
const BATCH: usize = 1024;

/// Lines in flight.
const AHEAD: usize = 64;

/// A table this small stays in L2 and is not prefetched.
const CACHED_BYTES: usize = 512 << 10;

/// Where a key is on its walk over the table.
#[derive(Clone, Copy, Default)]
pub(in crate::lab) struct Cursor {
    /// The first bit of the unit that this step touches.
    pub(super) bit: u64,
    /// What the layout needs of the digest to pick bits there, or to take the next step.
    pub(super) rest: [u64; 2],
}

impl Cursor {
    #[inline(always)]
    pub(super) fn line(self) -> usize {
        (self.bit / (8 * BLOCK_BYTES as u64)) as usize
    }
}

/// Which bits a key sets. Each step touches one cache line.
pub(in crate::lab) trait Geometry: Copy + Send + Sync {
    fn start(self, halves: (u64, u64), bits: u64) -> Cursor;
    fn set(self, lanes: impl Lanes, line: &mut Block, cursor: Cursor);
    fn holds(self, lanes: impl Lanes, line: &Block, cursor: Cursor) -> bool;

    #[inline(always)]
    fn steps(self) -> u32 {
        1
    }

    /// The cursor at `step`, from the one before it. `rehash` hashes the key with a seed.
    #[inline(always)]
    fn advance(
        self,
        cursor: Cursor,
        _step: u32,
        _bits: u64,
        _rehash: impl Fn(u64) -> u64,
    ) -> Cursor {
        cursor
    }
}

/// A filter of any [`Geometry`].
pub(in crate::lab) struct Pipelined<G> {
    walker: Walker<G>,
    backend: Backend,
    table: Blocks,
}

struct Walker<G> {
    geometry: G,
    hash: Hash,
    bits: u64,
}

impl<G: Geometry> Pipelined<G> {
    pub(in crate::lab) fn new(geometry: G, bits: u64, hash: Hash) -> Result<Self> {
        Ok(Self {
            walker: Walker { geometry, hash, bits },
            backend: Backend::preferred()?,
            table: Blocks::zeroed(bits.div_ceil(8 * BLOCK_BYTES as u64))?,
        })
    }
}

impl<G: Geometry> Filter for Pipelined<G> {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        self.backend.run(Insert { walker: &self.walker, table: &mut self.table, keys });
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        self.backend.run(Contains { walker: &self.walker, table: &self.table, keys, found });
    }

    fn bits(&self) -> u64 {
        self.walker.bits
    }
}

impl<G: Geometry> Specimen for Pipelined<G> {
    fn table(&mut self) -> &mut [Block] {
        &mut self.table
    }
}

/// A key's position in the batch, and its cursor.
type Slot = (usize, Cursor);

impl<G: Geometry> Walker<G> {
    /// Visits each key's lines until `visit` refuses one, and tells `passed` the position of each
    /// key that was never refused. Without `PRUNE`, `visit` must refuse none.
    #[inline(always)]
    fn walk<const PRUNE: bool>(
        &self,
        table: *const [Block],
        keys: &[&[u8]],
        mut visit: impl FnMut(Cursor) -> bool,
        mut passed: impl FnMut(usize),
    ) {
        let Self { geometry, ref hash, bits } = *self;
        let mut slots = vec![Slot::default(); keys.len().min(BATCH)];
        for (keys, first) in keys.chunks(BATCH).zip((0..).step_by(BATCH)) {
            let mut alive = sweep::<PRUNE>(
                table,
                &mut slots[..keys.len()],
                #[inline(always)]
                |index, _| (index, geometry.start(hash.halves(keys[index], 0), bits)),
                &mut visit,
            );
            for step in 1..geometry.steps() {
                alive = sweep::<PRUNE>(
                    table,
                    &mut slots[..alive],
                    #[inline(always)]
                    |_, (position, cursor)| {
                        let rehash = |seed| hash.halves(keys[position], seed).0;
                        (position, geometry.advance(cursor, step, bits, rehash))
                    },
                    &mut visit,
                );
            }
            slots[..alive].iter().for_each(|&(position, _)| passed(first + position));
        }
    }
}

/// Moves each slot to its `next` line and visits it there. Returns how many passed, and leaves
/// those at the front.
#[inline(always)]
fn sweep<const PRUNE: bool>(
    table: *const [Block],
    slots: &mut [Slot],
    next: impl Fn(usize, Slot) -> Slot,
    visit: &mut impl FnMut(Cursor) -> bool,
) -> usize {
    let (lag, mut kept) = (AHEAD.min(slots.len()), 0);
    if table.len() * BLOCK_BYTES <= CACHED_BYTES {
        for index in 0..slots.len() {
            let slot = next(index, slots[index]);
            slots[kept] = slot;
            kept += usize::from(visit(slot.1));
        }
        return kept;
    }
    for index in 0..slots.len() + lag {
        if let Some(slot) = slots.get_mut(index) {
            *slot = next(index, *slot);
            prefetch(table.cast::<Block>().wrapping_add(slot.1.line()));
        }
        if let Some(&due) = slots.get(index.wrapping_sub(lag)) {
            // Every slot is copied and only survivors count, so nothing is mispredicted.
            if PRUNE {
                slots[kept] = due;
            }
            kept += usize::from(visit(due.1));
        }
    }
    kept
}

struct Insert<'a, G> {
    walker: &'a Walker<G>,
    table: &'a mut [Block],
    keys: &'a [&'a [u8]],
}

impl<G: Geometry> Kernel for Insert<'_, G> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { walker, table, keys } = self;
        let geometry = walker.geometry;
        walker.walk::<false>(
            &raw const *table,
            keys,
            #[inline(always)]
            |cursor| {
                geometry.set(lanes, &mut table[cursor.line()], cursor);
                true
            },
            |_| {},
        );
    }
}

struct Contains<'a, G> {
    walker: &'a Walker<G>,
    table: &'a [Block],
    keys: &'a [&'a [u8]],
    found: &'a mut [bool],
}

impl<G: Geometry> Kernel for Contains<'_, G> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { walker, table, keys, found } = self;
        let geometry = walker.geometry;
        found.fill(false);
        walker.walk::<true>(
            table,
            keys,
            #[inline(always)]
            |cursor| geometry.holds(lanes, &table[cursor.line()], cursor),
            |position| found[position] = true,
        );
    }
}

/// Sets a bit of a line, given by its index in the line or in the whole table.
#[inline(always)]
pub(super) fn set_bit(line: &mut Block, bit: u64) {
    line.0[(bit / 64 % 8) as usize] |= 1 << (bit % 64);
}

#[inline(always)]
pub(super) fn has_bit(line: &Block, bit: u64) -> bool {
    line.0[(bit / 64 % 8) as usize] >> (bit % 64) & 1 != 0
}
