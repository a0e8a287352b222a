//! Packing chosen lanes of many groups into full groups, with no branch on any lane.

use crate::block::WORDS;
use crate::hash::Occupied;
use crate::simd::Lanes;

/// Lanes are held until there are this many, so that most were stored long before they are loaded.
const HELD: usize = 4 * WORDS;

/// `N` values for each lane.
pub(super) struct Gather<const N: usize> {
    columns: [[u64; HELD + WORDS]; N],
    length: usize,
}

impl<const N: usize> Gather<N> {
    #[inline(always)]
    pub(super) fn new() -> Self {
        Self { columns: [[0; HELD + WORDS]; N], length: 0 }
    }

    /// Takes the lanes that `chosen` has a bit for. Call [`drain`](Self::drain) before adding more.
    #[inline(always)]
    pub(super) fn add<L: Lanes>(&mut self, lanes: L, values: [L::Vector; N], chosen: u8) {
        for (column, values) in self.columns.iter_mut().zip(values) {
            lanes.compress(
                values,
                chosen,
                column[self.length..].first_chunk_mut().expect("it was drained"),
            );
        }
        self.length += chosen.count_ones() as usize;
    }

    /// Hands over full groups if enough are held, or everything if `all`.
    #[inline(always)]
    pub(super) fn drain(&mut self, all: bool, mut visit: impl FnMut([[u64; WORDS]; N], Occupied)) {
        if self.length < HELD && !all {
            return;
        }
        let taken = if all { self.length } else { HELD };
        for group in 0..taken.div_ceil(WORDS) {
            let mut values = [[0; WORDS]; N];
            for (values, column) in values.iter_mut().zip(&self.columns) {
                *values = column.as_chunks().0[group];
            }
            visit(values, Occupied::first(taken - group * WORDS));
        }
        for column in &mut self.columns {
            column.copy_within(HELD.., 0);
        }
        self.length -= taken;
    }
}
