//! The size of a compact filter, without making it.

use super::build::Sections;
use super::solver::slots_for;
use crate::block::BLOCK_BYTES;
use crate::error::{Error, Result};
use crate::layout::{MIN_RATE, Ribbon, STRIPE_SLOTS};

/// So that a table stays within the limit of 1 PiB at any rate.
const MOST_KEYS: u64 = 1 << 46;

/// About how large a [`CompactFilter`](crate::CompactFilter) will be. Its keys decide the last percent.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct CompactPlan {
    /// The number of distinct keys.
    pub capacity: u64,
    /// The false-positive rate that it will have: a power of two.
    pub rate: f64,
    /// The bits of a key's fingerprint.
    pub fingerprint_bits: u32,
    /// The size of the table.
    pub bytes: u64,
}

impl CompactPlan {
    /// For `capacity` distinct keys at no more than `rate`.
    pub fn for_rate(capacity: u64, rate: f64) -> Result<Self> {
        if capacity > MOST_KEYS {
            return Err(Error::InvalidParameter(format!(
                "{capacity} keys are more than a filter can hold"
            )));
        }
        let (bits, sections) = (Ribbon::bits_for(rate)?, Sections::for_keys(capacity));
        let shard_slots = slots_for(capacity.div_ceil(sections.shards().into()), bits, 0);
        let stripes = (shard_slots * u64::from(sections.shards_each)).div_ceil(STRIPE_SLOTS);
        let ribbon = Ribbon::new(sections.shards(), bits, stripes * u64::from(sections.count));
        let bytes = ribbon.blocks() * BLOCK_BYTES as u64;
        Ok(Self { capacity, rate: Ribbon::rate_of(bits), fingerprint_bits: bits, bytes })
    }

    /// For the lowest rate that `bytes` allow.
    pub fn for_memory(capacity: u64, bytes: u64) -> Result<Self> {
        for bits in (1..=Ribbon::bits_for(MIN_RATE)?).rev() {
            let plan = Self::for_rate(capacity, Ribbon::rate_of(bits).max(MIN_RATE))?;
            if plan.bytes <= bytes {
                return Ok(plan);
            }
        }
        Err(Error::InvalidParameter(format!(
            "{bytes} bytes are too few for {capacity} keys; give more memory"
        )))
    }

    /// The size in bits for each key.
    pub fn bits_per_key(&self) -> f64 {
        8.0 * self.bytes as f64 / self.capacity.max(1) as f64
    }
}
