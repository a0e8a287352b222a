//! Whether each bit of a digest is independent of the key's bits, and of the other half's.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

use super::FALSE_ALARM;
use crate::lab::{Hash, KeySet};

/// The bits of a key that are flipped: those of its first four bytes, then of its last four.
pub(in crate::lab) const INPUT_BITS: usize = 64;

/// Enough to show a bias of a few points.
const SAMPLE_KEYS: u64 = 8192;

/// How flipping one bit of a key flips each bit of its digest. Ideally that is half of the time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Avalanche {
    /// The percentage of keys in which each digest bit flipped: 128 columns, and a row for each
    /// bit of the key's first four and last four bytes.
    pub percent_flipped: Vec<Vec<u8>>,
    /// The furthest that any cell is from one half, so at most 0.5.
    pub worst_bias: f64,
    /// The furthest that chance would take it.
    pub chance_bias: f64,
}

impl Avalanche {
    pub(super) fn of(hash: &Hash, keys: &KeySet) -> Self {
        let stride = keys.len().div_ceil(keys.affordable(SAMPLE_KEYS) as usize);
        let mut rows = vec![Tally::default(); INPUT_BITS];
        for key in keys.iter().step_by(stride).filter(|key| !key.is_empty()) {
            let (digest, mut key) = (hash.digest(key, 0), key.to_vec());
            for (bit, row) in rows.iter_mut().enumerate() {
                let byte = match bit / 8 {
                    head @ 0..4 => head.min(key.len() - 1),
                    tail => (key.len() + tail).saturating_sub(8),
                };
                key[byte] ^= 1 << (bit % 8);
                row.add(digest ^ hash.digest(&key, 0));
                key[byte] ^= 1 << (bit % 8);
            }
        }
        let percent =
            |row: &Tally| row.shares().map(|share| (share * 100.0).round() as u8).collect();
        Self {
            percent_flipped: rows.iter().map(percent).collect(),
            worst_bias: worst_bias(&rows),
            // Two keys that differ in one bit make the same trial, so half may be repeats.
            chance_bias: chance_bias(rows[0].trials / 2, INPUT_BITS * 128),
        }
    }
}

/// How far h2 can be told from h1. Double hashing needs them to be independent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Halves {
    /// Pearson's correlation of the halves as numbers.
    pub correlation: f64,
    /// The strongest correlation of any bit of h1 with any bit of h2, without its sign.
    pub worst_bit_correlation: f64,
    /// The strongest that chance would give.
    pub chance_correlation: f64,
}

impl Halves {
    pub(super) fn of(digests: &[u128]) -> Self {
        let [h1, h2] =
            [0, 64].map(|shift| digests.iter().map(move |digest| (digest >> shift) as u64 as f64));
        let spread = h1.clone().std_dev() * h2.clone().std_dev();

        // Each tally compares h1 with two rotations of h2, so 32 cover every pair of bits.
        let mut rows = vec![Tally::default(); 32];
        for &digest in digests.iter().step_by(digests.len().div_ceil(SAMPLE_KEYS as usize)) {
            let differ =
                |turn| u128::from(digest as u64 ^ ((digest >> 64) as u64).rotate_left(turn));
            for (row, turn) in rows.iter_mut().zip(0..) {
                row.add(differ(turn) | differ(turn + 32) << 64);
            }
        }
        Self {
            correlation: if spread > 0.0 { h1.covariance(h2) / spread } else { 0.0 },
            worst_bit_correlation: 2.0 * worst_bias(&rows),
            chance_correlation: 2.0 * chance_bias(rows[0].trials, 64 * 64),
        }
    }
}

/// How often each of 128 bits was set.
#[derive(Clone, Default)]
struct Tally {
    ones: [[u32; 32]; 4],
    trials: u32,
}

impl Tally {
    fn add(&mut self, bits: u128) {
        self.trials += 1;
        // In 32-bit words, which vectorise.
        for (ones, word) in self.ones.iter_mut().zip(bytemuck::cast::<_, [u32; 4]>(bits)) {
            for (bit, count) in ones.iter_mut().enumerate() {
                *count += u32::from(word & 1 << bit != 0);
            }
        }
    }

    fn shares(&self) -> impl Iterator<Item = f64> {
        self.ones.as_flattened().iter().map(|&ones| f64::from(ones) / f64::from(self.trials))
    }
}

fn worst_bias(rows: &[Tally]) -> f64 {
    rows.iter().flat_map(Tally::shares).map(|share| (share - 0.5).abs()).fold(0.0, f64::max)
}

/// The bias that the worst of `cells` fair coins passes only at the rate of false alarms.
fn chance_bias(trials: u32, cells: usize) -> f64 {
    let deviations = -Normal::standard().inverse_cdf(FALSE_ALARM / 2.0 / cells as f64);
    deviations * 0.5 / f64::from(trials).sqrt()
}
