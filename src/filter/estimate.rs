//! What a filter's bits say about how many keys it holds and how often it errs.

use std::ops::Range;

use super::BloomFilter;
use crate::block::WORDS;
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::probe::Prober;
use crate::simd::{Kernel, Lanes};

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
    pub(super) fn of(prober: &Prober, words: impl Fn(usize) -> [u64; WORDS] + Sync) -> Self {
        let (layout, blocks) = (prober.layout, prober.layout.blocks as usize);
        let pieces =
            (0..blocks).step_by(PIECE_BLOCKS).map(|start| start..blocks.min(start + PIECE_BLOCKS));
        let counts = map_pieces(pieces, |blocks| {
            prober.hasher.backend.run(Census { blocks, words: &words })
        });
        let set_bits: u64 = counts.iter().map(|count| count.0).sum();
        let passing: u128 = counts.iter().map(|count| u128::from(count.1)).sum();
        let fill = set_bits as f64 / (column_bits(layout) * WORDS as f64);
        // Each entry sets one of the bits that are in the same word position across all blocks.
        let entries = (-fill).ln_1p() / (-1.0 / column_bits(layout)).ln_1p();
        let block_rate = passing as f64 / 64f64.powi(WORDS as i32) / layout.blocks as f64;
        Self {
            count: entries / f64::from(layout.blocks_per_key),
            rate: block_rate.powi(layout.blocks_per_key as i32),
            fill,
        }
    }
}

fn column_bits(layout: Layout) -> f64 {
    64.0 * layout.blocks as f64
}

/// Counts the set bits of some blocks, and the patterns that pass them.
struct Census<'a, F> {
    blocks: Range<usize>,
    words: &'a F,
}

impl<F: Fn(usize) -> [u64; WORDS]> Kernel for Census<'_, F> {
    type Output = (u64, u64);

    #[inline(always)]
    fn run(self, _: impl Lanes) -> (u64, u64) {
        // At most 2^48 patterns pass a block, so the sum over one piece fits.
        let (mut set_bits, mut passing) = (0, 0);
        for block in self.blocks {
            let mut patterns = 1;
            for word in (self.words)(block) {
                set_bits += u64::from(word.count_ones());
                patterns *= u64::from(word.count_ones());
            }
            passing += patterns;
        }
        (set_bits, passing)
    }
}

impl BloomFilter {
    /// Reads the count, the current rate and the fill from the bits, in one pass over the table.
    pub fn estimate(&self) -> Estimate {
        Estimate::of(&self.prober, |block| self.blocks[block].0)
    }

    /// The estimate that the [`union`](Self::union) with `other` would give, without making it.
    pub fn estimate_union(&self, other: &Self) -> Result<Estimate> {
        self.header.spec.check_same(&other.header.spec)?;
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
        let (estimate, header) = (self.estimate(), self.header);
        let (bits, blocks_per_key) =
            (column_bits(self.prober.layout), f64::from(header.spec.blocks_per_key));
        // The variance of linear counting, averaged over columns that are nearly independent.
        let load = header.capacity as f64 * blocks_per_key / bits;
        let deviation =
            (bits * (load.exp_m1() - load) / (WORDS - 1) as f64).sqrt() / blocks_per_key;
        if estimate.rate <= header.rate
            || estimate.count <= header.capacity as f64 + NOISE_DEVIATIONS * deviation + 0.5
        {
            return Ok(estimate);
        }
        // With under one clear bit in a hundred, the estimate is little more than a lower bound.
        let estimated_count = (estimate.fill < 0.99).then_some(estimate.count.round() as u64);
        Err(Error::OverCapacity {
            capacity: header.capacity,
            rate: header.rate,
            current_rate: estimate.rate,
            estimated_count,
        })
    }
}
