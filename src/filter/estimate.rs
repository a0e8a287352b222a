//! What a filter's bits say about how many keys it holds and how often it errs.

use std::ops::Range;

use super::BloomFilter;
use crate::block::WORDS;
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::{Error, Result};
use crate::layout::{Header, Layout, PAGE_BLOCKS};
use crate::probe::Prober;
use crate::simd::{Backend, Kernel, Lanes};

/// A filter given exactly its capacity looks this many deviations fuller less than once in a
/// million. Five would do for a normal distribution, but a filter of a few blocks is skewed.
const NOISE_DEVIATIONS: f64 = 6.0;

/// What one pass over a filter's bits tells.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// About how many distinct keys it holds; infinite if every bit is set.
    pub count: f64,
    /// The chance that it now reports an absent key as present.
    pub rate: f64,
    /// The fraction of its bits that are set.
    pub fill: f64,
}

impl Estimate {
    /// That of a compact filter, whose header says all.
    pub(crate) fn of_compact(header: &Header) -> Option<Self> {
        let rate = crate::layout::Ribbon::rate_of(header.spec.fingerprint_bits()?);
        Some(Self { count: header.capacity as f64, rate, fill: 0.5 })
    }

    pub(crate) fn of(prober: &Prober, words: impl Fn(usize) -> [u64; WORDS] + Sync) -> Self {
        let (layout, blocks) = (prober.layout, prober.layout.blocks as usize);
        let pieces =
            (0..blocks).step_by(PIECE_BLOCKS).map(|start| start..blocks.min(start + PIECE_BLOCKS));
        let backend = prober.hasher.backend;
        Self::from_pieces(
            layout,
            &map_pieces(pieces, |blocks| Census::of(backend, layout, blocks, &words)),
        )
    }

    pub(crate) fn from_pieces(layout: Layout, pieces: &[Census]) -> Self {
        let set_bits: u64 = pieces.iter().map(|piece| piece.set_bits).sum();
        let passing: f64 = pieces.iter().map(|piece| piece.passing).sum();
        let fill = set_bits as f64 / (column_bits(layout) * WORDS as f64);
        let blocks_per_key = layout.blocks_per_key as i32;
        // Each entry sets one of the bits that are in the same word position across the blocks that
        // it can fall in. This is the logarithm of the chance that a key leaves a given bit clear.
        let (left_clear, rate) = if layout.paged {
            let set_in_page = 1.0 - (1.0 - 1.0 / (64 * PAGE_BLOCKS) as f64).powi(blocks_per_key);
            let pages = layout.pages() as f64;
            ((-set_in_page / pages).ln_1p(), passing / pages)
        } else {
            let block_rate = passing / (layout.blocks as f64 / PAGE_BLOCKS as f64);
            let per_entry = (-1.0 / column_bits(layout)).ln_1p();
            (per_entry * f64::from(blocks_per_key), block_rate.powi(blocks_per_key))
        };
        Self { count: (-fill).ln_1p() / left_clear, rate, fill }
    }

    pub(crate) fn within_capacity(self, header: &Header) -> Result<Self> {
        let layout = header.spec.layout();
        let (bits, blocks_per_key) = (column_bits(layout), f64::from(header.spec.blocks_per_key));
        // The variance of linear counting, averaged over columns that are nearly independent.
        let load = header.capacity as f64 * blocks_per_key / bits;
        let of_columns =
            bits * (load.exp_m1() - load) / (WORDS - 1) as f64 / blocks_per_key.powi(2);
        // Keys that spread unevenly over the pages set fewer bits.
        let pages = if header.spec.paged { layout.pages() } else { 0 };
        let deviation = (of_columns + pages as f64 * load * load / 2.0).sqrt();
        if self.rate <= header.rate
            || self.count <= header.capacity as f64 + NOISE_DEVIATIONS * deviation + 0.5
        {
            return Ok(self);
        }
        // With under one clear bit in a hundred, the estimate is little more than a lower bound.
        let estimated_count = (self.fill < 0.99).then_some(self.count.round() as u64);
        Err(Error::OverCapacity {
            capacity: header.capacity,
            rate: header.rate,
            current_rate: self.rate,
            estimated_count,
        })
    }
}

fn column_bits(layout: Layout) -> f64 {
    64.0 * layout.blocks as f64
}

/// What the bits of some blocks say.
#[derive(Clone, Copy, Default)]
pub(crate) struct Census {
    set_bits: u64,
    /// The sum of the chance that each page of them passes a probe: of all of a key's entries in a
    /// paged table, and of one in a flat table.
    passing: f64,
}

impl Census {
    pub(crate) fn of(
        backend: Backend,
        layout: Layout,
        blocks: Range<usize>,
        words: &impl Fn(usize) -> [u64; WORDS],
    ) -> Self {
        backend.run(Counting { layout, blocks, words })
    }
}

struct Counting<'a, F> {
    layout: Layout,
    blocks: Range<usize>,
    words: &'a F,
}

impl<F: Fn(usize) -> [u64; WORDS]> Kernel for Counting<'_, F> {
    type Output = Census;

    #[inline(always)]
    fn run(self, _: impl Lanes) -> Census {
        const PROBES_OF_A_PAGE: f64 = (PAGE_BLOCKS * 64u64.pow(WORDS as u32)) as f64;
        let entries = if self.layout.paged { self.layout.blocks_per_key } else { 1 };
        let (mut set_bits, mut chances) = (0, 0.0);
        for first in self.blocks.clone().step_by(PAGE_BLOCKS as usize) {
            let mut passing = 0;
            for block in first..self.blocks.end.min(first + PAGE_BLOCKS as usize) {
                let mut patterns = 1;
                for word in (self.words)(block) {
                    set_bits += u64::from(word.count_ones());
                    patterns *= u64::from(word.count_ones());
                }
                passing += patterns;
            }
            chances += (passing as f64 / PROBES_OF_A_PAGE).powi(entries as i32);
        }
        Census { set_bits, passing: chances }
    }
}

impl BloomFilter {
    /// Reads the count, the current rate and the fill from the bits, in one pass over the table.
    pub fn estimate(&self) -> Estimate {
        Estimate::of(&self.prober, |block| self.blocks[block].0)
    }

    /// The estimate that the [`union`](Self::union) with `other` would give, without making it.
    pub fn estimate_union(&self, other: &Self) -> Result<Estimate> {
        self.header.spec.check_combines_with(&other.header.spec)?;
        let words = |block: usize| {
            std::array::from_fn(|word| self.blocks[block].0[word] | other.blocks[block].0[word])
        };
        Ok(Estimate::of(&self.prober, words))
    }

    /// About how many keys are in both filters. Estimating after [`intersect`](Self::intersect)
    /// would give too many, because different keys share bits.
    pub fn estimate_intersection_count(&self, other: &Self) -> Result<f64> {
        let either = self.estimate_union(other)?.count;
        let (ours, theirs) = (self.estimate().count, other.estimate().count);
        let smaller = ours.min(theirs);
        Ok(if either.is_finite() { (ours + theirs - either).clamp(0.0, smaller) } else { smaller })
    }

    /// Fails with [`Error::OverCapacity`] if the filter has lost its rate by holding more keys than
    /// its capacity, beyond sampling noise. Otherwise returns the estimate that it made.
    pub fn check_capacity(&self) -> Result<Estimate> {
        self.estimate().within_capacity(&self.header)
    }
}
