//! The false-positive rate that a layout gives.
//!
//! Only IEEE arithmetic and square roots are used, never `exp` or `powf`, so that every platform
//! sizes a filter alike and shards merge.

use super::walk::{Layout, PAGE_BLOCKS};
use crate::block::WORDS;

/// A filter's own rate scatters around the model's mean; we size for this many deviations above.
const DEVIATIONS: f64 = 3.0;

/// With this many entries per block, a probe passes with probability 1 to within rounding.
const SATURATED_LOAD: f64 = 4096.0;

/// The mean rate of filters that hold `keys` distinct keys.
pub(super) fn expected_rate(layout: Layout, keys: u64) -> f64 {
    rate(layout, keys, 0.0)
}

/// The rate of an unlucky filter.
pub(super) fn promised_rate(layout: Layout, capacity: u64) -> f64 {
    rate(layout, capacity.max(1), DEVIATIONS)
}

/// A filter's rate is an average over its pages, or the power of one over its blocks. This is that
/// average at its mean plus so many standard errors.
fn rate(layout: Layout, keys: u64, deviations: f64) -> f64 {
    let Layout { blocks, blocks_per_key, paged } = layout;
    let load = keys as f64 * f64::from(blocks_per_key) / blocks as f64;
    if load > SATURATED_LOAD {
        return 1.0;
    }
    let average = |chance: Chance, count: u64| {
        let standard_error = (chance.variance() / (count as f64).max(1.0)).sqrt();
        (chance.mean + deviations * standard_error).min(1.0)
    };
    if paged {
        average(page_passes(keys as f64 / layout.pages() as f64, blocks_per_key), layout.pages())
    } else {
        power(
            average(block_passes(load, |entries| load / (entries + 1.0)).0, blocks),
            blocks_per_key,
        )
    }
}

/// The first two moments of a chance that differs from block to block, or from page to page.
#[derive(Clone, Copy)]
struct Chance {
    mean: f64,
    mean_square: f64,
}

impl Chance {
    fn variance(self) -> f64 {
        (self.mean_square - self.mean * self.mean).max(0.0)
    }
}

/// The counts that matter in a distribution no wider than Poisson's: twelve deviations, and more
/// at light loads, where the far tail is most of a sum.
fn likely_counts(mean: f64) -> std::ops::RangeInclusive<u32> {
    let reach = 12.0 * mean.sqrt();
    (mean - reach).max(0.0) as u32..=(mean + reach) as u32 + 24
}

/// The chance that a block passes a probe, and its covariance with the block's number of entries.
/// That has mean `load`, and j + 1 entries are `odds(j)` times as likely as j.
///
/// After j entries a given bit of a word is clear with chance (63/64)^j, and two given bits with
/// chance (62/64)^j; the eight words are independent.
fn block_passes(load: f64, odds: impl Fn(f64) -> f64) -> (Chance, f64) {
    let counts = likely_counts(load);
    let first = *counts.start();
    let (mut one_clear, mut two_clear) = (power(63.0 / 64.0, first), power(62.0 / 64.0, first));
    let (mut weight, mut total, mut mean, mut mean_square) = (1.0, 0.0, 0.0, 0.0);
    let mut covariance = 0.0;
    for entries in counts.map(f64::from) {
        let fill = 1.0 - one_clear;
        let fill_square = (fill + 63.0 * (1.0 - 2.0 * one_clear + two_clear)) / 64.0;
        let passing = weight * power(fill, WORDS as u32);
        total += weight;
        mean += passing;
        mean_square += weight * power(fill_square, WORDS as u32);
        covariance += passing * (entries - load);
        weight *= odds(entries);
        one_clear *= 63.0 / 64.0;
        two_clear *= 62.0 / 64.0;
    }
    (Chance { mean: mean / total, mean_square: mean_square / total }, covariance / total)
}

/// The chance that a page passes a key, when its number of keys is Poisson with mean `load`.
fn page_passes(load: f64, blocks_per_key: u32) -> Chance {
    // The terms lie on a bell curve, which a sample at each deviation sums to eight digits.
    let stride = if load < 64.0 { 1 } else { load.sqrt() as u32 };
    let (mut weight, mut total, mut mean, mut mean_square) = (1.0, 0.0, 0.0, 0.0);
    for keys in likely_counts(load) {
        if keys % stride == 0 {
            let chance = filled_page_passes(keys, blocks_per_key);
            total += weight;
            mean += weight * chance.mean;
            mean_square += weight * chance.mean_square;
        }
        weight *= load / f64::from(keys + 1);
    }
    Chance { mean: mean / total, mean_square: mean_square / total }
}

/// The same for a page of exactly `keys` keys, whose entries are binomial over its blocks.
///
/// It is a power of the average over those blocks. That average varies little, since what one block
/// has more the others have less, and its powers are taken as those of a lognormal.
fn filled_page_passes(keys: u32, blocks_per_key: u32) -> Chance {
    const BLOCKS: f64 = PAGE_BLOCKS as f64;
    if keys == 0 {
        return Chance { mean: 0.0, mean_square: 0.0 };
    }
    let all = f64::from(keys) * f64::from(blocks_per_key);
    let load = all / BLOCKS;
    let (block, covariance) =
        block_passes(load, |entries| (all - entries) / (entries + 1.0) / (BLOCKS - 1.0));
    let shared = covariance * covariance / (load * (1.0 - 1.0 / BLOCKS));
    let spread = 1.0 + (block.variance() - shared).max(0.0) / BLOCKS / (block.mean * block.mean);
    // In a nearly empty page a lognormal's tail would pass 1, which a chance cannot.
    let moment = |order: u32| {
        (power(block.mean, order) * power(spread, order * (order - 1) / 2)).min(block.mean)
    };
    Chance { mean: moment(blocks_per_key), mean_square: moment(2 * blocks_per_key) }
}

/// `powi` may round differently on each platform.
#[inline]
fn power(base: f64, exponent: u32) -> f64 {
    (0..u32::BITS - exponent.leading_zeros()).rev().fold(1.0, |product, bit| {
        product * product * if exponent >> bit & 1 == 1 { base } else { 1.0 }
    })
}
