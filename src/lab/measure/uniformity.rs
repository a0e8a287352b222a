//! Whether digests fill buckets as evenly as chance would, and no more evenly.

use serde::Serialize;
use statrs::distribution::{ChiSquared, ContinuousCDF, DiscreteCDF, Poisson};

const MAX_BUCKETS: usize = 4096;

/// The chi-square approximation needs about this many keys in each bucket.
const MIN_MEAN_LOAD: usize = 10;

/// The histogram's bins on each side of the mean. Each is about half a deviation wide.
const SIDE_BINS: u64 = 10;

/// A chi-square test of the top and bottom bits of each half; the figures are the worst one's.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Uniformity {
    /// The bits that chose the bucket.
    pub bits: &'static str,
    /// The number of buckets.
    pub buckets: usize,
    /// The statistic, whose mean is one less than the number of buckets.
    pub chi_square: f64,
    /// The two-sided p-value, corrected for being the least of four.
    pub p_value: f64,
    /// The variance of the buckets' loads over that which chance gives, so ideally 1.
    pub variance_ratio: f64,
    /// How many buckets have each load. The outer bins take everything beyond them.
    pub histogram: Vec<Bin>,
}

/// One bar of a histogram of bucket loads.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Bin {
    /// The numbers of keys in a bucket that it covers.
    pub loads: std::ops::Range<u64>,
    /// The buckets with such a load.
    pub buckets: u64,
    /// How many chance would give.
    pub expected: f64,
}

impl Uniformity {
    pub(super) fn of(digests: &[u128]) -> Self {
        let width = (digests.len() / MIN_MEAN_LOAD).clamp(2, MAX_BUCKETS).ilog2();
        let views = [
            ("top of h1", 64 - width),
            ("bottom of h1", 0),
            ("top of h2", 128 - width),
            ("bottom of h2", 64),
        ];
        let tests = views.map(|(bits, shift)| {
            let mut loads = vec![0; 1 << width];
            for digest in digests {
                loads[(digest >> shift) as usize % (1 << width)] += 1;
            }
            Self::of_loads(bits, &loads)
        });
        let worst = tests.into_iter().min_by(|a, b| a.p_value.total_cmp(&b.p_value));
        let worst = worst.expect("there are four views");
        // Šidák's correction, 1 - (1 - p)^4, in a form that keeps a tiny p.
        Self { p_value: -((-worst.p_value).ln_1p() * views.len() as f64).exp_m1(), ..worst }
    }

    fn of_loads(bits: &'static str, loads: &[u64]) -> Self {
        let mean = loads.iter().sum::<u64>() as f64 / loads.len() as f64;
        let chi_square = loads.iter().map(|&load| (load as f64 - mean).powi(2) / mean).sum();
        let freedom = (loads.len() - 1) as f64;
        let chance = ChiSquared::new(freedom).expect("there are at least two buckets");
        Self {
            bits,
            buckets: loads.len(),
            chi_square,
            p_value: (2.0 * chance.cdf(chi_square).min(chance.sf(chi_square))).min(1.0),
            variance_ratio: chi_square / freedom,
            histogram: histogram(loads, mean),
        }
    }
}

fn histogram(loads: &[u64], mean: f64) -> Vec<Bin> {
    let chance = Poisson::new(mean).expect("a key set is not empty");
    let width = (mean.sqrt() / 2.0).ceil() as u64;
    let first = (mean as u64).saturating_sub(SIDE_BINS * width);
    let bin_of = |load: u64| (load.saturating_sub(first) / width).min(2 * SIDE_BINS);
    let bin = |index: u64| {
        let (start, end) = (first + index * width, first + (index + 1) * width);
        let below = start.checked_sub(1).map_or(0.0, |load| chance.cdf(load));
        Bin {
            loads: start..end,
            buckets: loads.iter().filter(|&&load| bin_of(load) == index).count() as u64,
            expected: (chance.cdf(end - 1) - below) * loads.len() as f64,
        }
    };
    (0..=2 * SIDE_BINS).map(bin).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_p_value_is_two_sided() {
        let p_value = |loads: &[u64]| Uniformity::of_loads("", loads).p_value;
        // A statistic of 4 on one degree of freedom is two deviations: 4.55% in the upper tail.
        assert!((p_value(&[60, 40]) - 0.091).abs() < 1e-3);
        assert!(p_value(&[100; 64]) < 1e-9);
    }
}
