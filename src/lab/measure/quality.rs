//! Every test of one hash on one key set, and the flaws that they show.

use std::fmt;

use serde::Serialize;

use super::{Avalanche, FALSE_ALARM, Halves, Rate, Uniformity, Verdict, capacity_for};
use crate::error::Result;
use crate::lab::{Hash, KeySet, Layout};

/// Low enough to use two blocks per key, and high enough to resolve in a moment.
const TRIAL_RATE: f64 = 1e-4;

/// How a hash did on one key set.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Quality {
    /// The name of the key set.
    pub keys: String,
    /// How evenly it fills buckets.
    pub uniformity: Uniformity,
    /// How a change to a key spreads.
    pub avalanche: Avalanche,
    /// How independent its halves are.
    pub halves: Halves,
    /// The keys that got the digest of an earlier one.
    pub collisions: usize,
    /// The engine's rate with it, when sized for 1e-4.
    pub rate: Rate,
}

/// A test that a hash failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Flaw {
    /// Buckets fill less evenly than chance, or more.
    Uniformity,
    /// Some bit of a key flips some bit of the digest too often or too seldom.
    Avalanche,
    /// The halves are correlated.
    Halves,
    /// Distinct keys share a digest.
    Collisions,
    /// The engine's rate with it is above the model's.
    Rate,
}

impl Quality {
    pub(in crate::lab) fn measure(hash: &Hash, keys: &KeySet, max_probes: u64) -> Result<Self> {
        let design = Layout::Engine
            .design(capacity_for(keys), TRIAL_RATE)?
            .expect("the engine reaches every rate");
        let mut digests: Vec<u128> = keys.iter().map(|key| hash.digest(key, 0)).collect();
        let (uniformity, halves) = (Uniformity::of(&digests), Halves::of(&digests));
        digests.sort_unstable();
        Ok(Self {
            keys: keys.summary().name.clone(),
            uniformity,
            avalanche: Avalanche::of(hash, keys),
            halves,
            collisions: digests.windows(2).filter(|pair| pair[0] == pair[1]).count(),
            rate: Rate::measure(design, hash, keys, max_probes)?,
        })
    }

    /// The tests that it failed.
    pub fn flaws(&self) -> Vec<Flaw> {
        let tests = [
            (Flaw::Uniformity, self.uniformity.p_value < FALSE_ALARM),
            (Flaw::Avalanche, self.avalanche.worst_bias > self.avalanche.chance_bias),
            (Flaw::Halves, self.halves.worst_bit_correlation > self.halves.chance_correlation),
            (Flaw::Collisions, self.collisions > 0),
            (Flaw::Rate, self.rate.verdict == Verdict::Above),
        ];
        tests.into_iter().filter_map(|(flaw, failed)| failed.then_some(flaw)).collect()
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["uniformity", "avalanche", "halves", "collisions", "rate"][*self as usize])
    }
}
