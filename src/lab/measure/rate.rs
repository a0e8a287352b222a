//! A filter's false-positive rate, counted and compared with its model.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Gamma};

use crate::error::Result;
use crate::lab::layout::Design;
use crate::lab::{Hash, KeySet};

/// A smaller filter's own rate scatters too far around the model to be compared with it.
pub(in crate::lab) const MIN_CAPACITY: u64 = 100_000;

/// Fewer false positives than this do not give even one digit of a rate.
pub(in crate::lab) const MIN_HITS: u64 = 10;

/// Probing stops at this many, which give the rate to within 3%.
const ENOUGH_HITS: u64 = 4_000;

/// The factor by which a sound filter may differ from the model, which is a mean over filters.
pub(in crate::lab) const TOLERANCE: f64 = 1.25;

/// A verdict against the model takes more confidence than the 95% of the interval that is shown.
const VERDICT_CONFIDENCE: f64 = 0.999;

const BATCH: u64 = 2048;

/// The keys that go into each filter: every other one, topped up with variants if they are few.
pub(in crate::lab) fn capacity_for(keys: &KeySet) -> u64 {
    MIN_CAPACITY.max(keys.len().div_ceil(2) as u64)
}

/// A measured false-positive rate.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rate {
    /// The absent keys that were asked.
    pub probes: u64,
    /// How many of them the filter took for present.
    pub false_positives: u64,
    /// Their ratio, or `None` if there were too few false positives to resolve it.
    pub measured: Option<f64>,
    /// The 95% confidence interval of this filter's rate.
    pub interval: (f64, f64),
    /// The rate that the layout's model predicts.
    pub model: f64,
    /// How the two compare.
    pub verdict: Verdict,
}

/// How a measured rate compares with its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The measurement is consistent with a rate within a factor of 1.25 of the model's.
    Matches,
    /// The rate is higher than that, with 99.9% confidence.
    Above,
    /// The rate is lower than that, with 99.9% confidence.
    Below,
    /// There were too few probes to tell.
    Unresolved,
}

impl Rate {
    /// Fills a filter to its capacity and asks it up to `max_probes` absent keys, real ones first.
    pub(in crate::lab) fn measure(
        design: Design,
        hash: &Hash,
        keys: &KeySet,
        max_probes: u64,
    ) -> Result<Self> {
        let mut filter = design.build(hash)?;
        let members: Vec<&[u8]> = keys.iter().step_by(2).take(design.capacity as usize).collect();
        filter.insert_batch(&members);
        let top_up = design.capacity - members.len() as u64;
        for first in (0..top_up).step_by(BATCH as usize) {
            filter.insert_batch(&keys.variants(first..top_up.min(first + BATCH)).slices());
        }

        let (mut probes, mut hits, mut found) = (0, 0, [false; BATCH as usize]);
        let (mut held_out, max_probes) =
            (keys.iter().skip(1).step_by(2), keys.affordable(max_probes));
        while probes < max_probes && hits < ENOUGH_HITS {
            let count = BATCH.min(max_probes - probes);
            let real: Vec<&[u8]> = held_out.by_ref().take(count as usize).collect();
            let first = top_up + probes;
            let variants = keys.variants(first + real.len() as u64..first + count);
            for absent in [real, variants.slices()] {
                let found = &mut found[..absent.len()];
                filter.contains_batch(&absent, found);
                hits += found.iter().filter(|&&found| found).count() as u64;
            }
            probes += count;
        }
        Ok(Self::of_counts(hits, probes, design.expected_rate()))
    }

    fn of_counts(hits: u64, probes: u64, model: f64) -> Self {
        let measured = (hits >= MIN_HITS).then(|| hits as f64 / probes as f64);
        let (least, most) = interval(hits, probes, VERDICT_CONFIDENCE);
        let verdict = match measured {
            _ if least > model * TOLERANCE => Verdict::Above,
            _ if most < model / TOLERANCE => Verdict::Below,
            Some(_) => Verdict::Matches,
            None => Verdict::Unresolved,
        };
        let interval = interval(hits, probes, 0.95);
        Self { probes, false_positives: hits, measured, interval, model, verdict }
    }
}

/// Garwood's exact interval for a Poisson count, which errs wide for a binomial one.
fn interval(hits: u64, probes: u64, confidence: f64) -> (f64, f64) {
    let tail = (1.0 - confidence) / 2.0;
    // A count of zero has no gamma distribution, and a lower bound of zero.
    let bound = |count: u64, quantile| {
        Gamma::new(count as f64, 1.0).map_or(0.0, |gamma| gamma.inverse_cdf(quantile))
    };
    (bound(hits, tail) / probes as f64, (bound(hits + 1, 1.0 - tail) / probes as f64).min(1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_the_poisson_tables() {
        for (hits, least, most) in [(0, 0.0, 3.689), (10, 4.795, 18.390), (100, 81.364, 121.627)] {
            let (low, high) = interval(hits, 1_000_000, 0.95);
            assert!((low * 1e6 - least).abs() < 1e-3 && (high * 1e6 - most).abs() < 1e-3);
        }
    }

    #[test]
    fn verdicts_follow_the_evidence() {
        let verdict = |hits, model| Rate::of_counts(hits, 1_000_000, model).verdict;
        assert_eq!(verdict(1_000, 1e-3), Verdict::Matches);
        assert_eq!(verdict(1_500, 1e-3), Verdict::Above);
        assert_eq!(verdict(0, 1e-3), Verdict::Below);
        assert_eq!(verdict(0, 1e-9), Verdict::Unresolved);
        assert_eq!(verdict(5, 1e-9), Verdict::Above);
    }
}
