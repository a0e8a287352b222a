//! The false-positive rate that a layout gives.

use super::walk::Layout;
use crate::block::WORDS;

/// A filter's own rate scatters around the model's mean; we size for this many deviations above.
const DEVIATIONS: f64 = 3.0;

/// With this many entries per block, a probe passes with probability 1 to within rounding.
const SATURATED_LOAD: f64 = 4096.0;

/// The mean rate of filters that hold `keys` distinct keys.
pub(super) fn expected_rate(Layout { blocks, blocks_per_key }: Layout, keys: u64) -> f64 {
    let (mean, _) = block_pass_moments(keys as f64 * f64::from(blocks_per_key) / blocks as f64);
    power(mean, blocks_per_key)
}

/// The rate of an unlucky filter: the mean chance that a block passes, plus [`DEVIATIONS`]
/// standard errors of that mean over the table, for each of a key's blocks.
pub(super) fn promised_rate(Layout { blocks, blocks_per_key }: Layout, capacity: u64) -> f64 {
    let load = capacity.max(1) as f64 * f64::from(blocks_per_key) / blocks as f64;
    let (mean, mean_square) = block_pass_moments(load);
    let standard_error = ((mean_square - mean * mean).max(0.0) / (blocks as f64).max(1.0)).sqrt();
    power((mean + DEVIATIONS * standard_error).min(1.0), blocks_per_key)
}

/// The first two moments of the chance that a block passes a probe, when the number of entries
/// in it is Poisson with mean `load`.
///
/// After j entries a given bit of a word is clear with chance (63/64)^j, and two given bits with
/// chance (62/64)^j; the eight words are independent. Only IEEE arithmetic and square roots are
/// used, never `exp` or `powf`, so that every platform sizes a filter alike and shards merge.
fn block_pass_moments(load: f64) -> (f64, f64) {
    if load > SATURATED_LOAD {
        return (1.0, 1.0);
    }
    // Twelve deviations, and more at light loads, where the far tail is most of the sum.
    let reach = 12.0 * load.sqrt();
    let (first, last) = ((load - reach).max(0.0) as u32, (load + reach) as u32 + 24);
    let (mut one_clear, mut two_clear) = (power(63.0 / 64.0, first), power(62.0 / 64.0, first));
    let (mut weight, mut total, mut mean, mut mean_square) = (1.0, 0.0, 0.0, 0.0);
    for entries in first..=last {
        let fill = 1.0 - one_clear;
        let fill_square = (fill + 63.0 * (1.0 - 2.0 * one_clear + two_clear)) / 64.0;
        total += weight;
        mean += weight * power(fill, WORDS as u32);
        mean_square += weight * power(fill_square, WORDS as u32);
        weight *= load / f64::from(entries + 1);
        one_clear *= 63.0 / 64.0;
        two_clear *= 62.0 / 64.0;
    }
    (mean / total, mean_square / total)
}

/// `powi` may round differently on each platform.
#[inline]
fn power(base: f64, exponent: u32) -> f64 {
    (0..exponent).fold(1.0, |product, _| product * base)
}
