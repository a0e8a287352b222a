//! The smallest table that keeps a promise.

use super::model::{expected_rate, promised_rate};
use super::walk::{Layout, MAX_BLOCKS, MAX_BLOCKS_PER_KEY, PAGE_BLOCKS};
use crate::block::{BLOCK_BYTES, WORDS};
use crate::error::{Error, Result};

/// The lowest false-positive rate that can be asked for.
pub const MIN_RATE: f64 = 1e-15;

/// One cache miss fewer per key is worth this much more memory.
const FEWER_BLOCKS_PREMIUM: f64 = 1.05;

/// From 8 MiB, a table outgrows the processor's cache of address translations.
const PAGED_FROM_BLOCKS: u64 = (8 << 20) / BLOCK_BYTES as u64;

/// Within a memory budget, the speed of pages is worth this much higher a rate.
const PAGED_RATE_PREMIUM: f64 = 1.25;

/// A memory budget that gives no better is refused. So near 1, rounding would pick the layout.
const USELESS_RATE: f64 = 0.99;

/// The size of a filter, worked out without allocating it.
///
/// ```
/// let plan = bloomline::Plan::for_rate(1_000_000_000, 1e-6)?;
/// assert_eq!((plan.blocks_per_key, plan.paged), (2, true));
/// assert!(plan.bits_per_key() < 32.0);
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan {
    /// The number of distinct keys that it is sized for.
    pub capacity: u64,
    /// The false-positive rate that it keeps up to its capacity.
    pub rate: f64,
    /// The number of 64-byte blocks.
    pub blocks: u64,
    /// The number of blocks that each key touches.
    pub blocks_per_key: u32,
    /// Whether those are all in one 4 KiB page, which is faster for a large table. It takes effect
    /// only with several blocks per key, and a multiple of 64 blocks.
    pub paged: bool,
}

impl Plan {
    /// The filter that keeps `rate` with `capacity` distinct keys. It is the smallest, unless up to 5%
    /// more memory saves each key a block. From 8 MiB it is paged, if a key has several blocks.
    pub fn for_rate(capacity: u64, rate: f64) -> Result<Self> {
        check_rate(rate)?;
        Self::for_any_rate(capacity, rate)
    }

    /// The filter of at most `bytes` with the lowest rate for `capacity` distinct keys. A large one
    /// is paged if that raises the rate by no more than a quarter.
    pub fn for_memory(capacity: u64, bytes: u64) -> Result<Self> {
        let blocks = (bytes / BLOCK_BYTES as u64).min(MAX_BLOCKS);
        let plan = |layout| Self::new(capacity, promised_rate(layout, capacity), layout);
        let best = (1..=MAX_BLOCKS_PER_KEY)
            .map(|blocks_per_key| plan(Layout { blocks, blocks_per_key, paged: false }))
            .min_by(|a, b| a.rate.total_cmp(&b.rate))
            .map(|flat| {
                let blocks = blocks - blocks % PAGE_BLOCKS;
                is_paged_by_default(blocks, flat.blocks_per_key)
                    .then(|| plan(Layout { blocks, paged: true, ..flat.layout() }))
                    .filter(|paged| paged.rate <= flat.rate * PAGED_RATE_PREMIUM)
                    .unwrap_or(flat)
            })
            .filter(|plan| plan.rate < USELESS_RATE)
            .ok_or_else(|| {
                Error::InvalidParameter(format!(
                    "{bytes} bytes cannot tell {capacity} keys from any others; allow more memory"
                ))
            })?;
        if best.rate >= MIN_RATE {
            return Ok(best);
        }
        let smallest = Self::for_rate(capacity, MIN_RATE)?;
        Ok(if smallest.blocks <= blocks { smallest } else { Self { rate: MIN_RATE, ..best } })
    }

    /// The smallest filter that keeps `rate` when each key touches exactly `blocks_per_key` blocks.
    pub fn for_blocks_per_key(capacity: u64, rate: f64, blocks_per_key: u32) -> Result<Self> {
        check_rate(rate)?;
        if !(1..=MAX_BLOCKS_PER_KEY).contains(&blocks_per_key) {
            return Err(Error::InvalidParameter(format!(
                "blocks per key must be from 1 to {MAX_BLOCKS_PER_KEY}, not {blocks_per_key}"
            )));
        }
        Self::smallest_flat(capacity, rate, blocks_per_key)
            .and_then(Self::paged_if_large)
            .ok_or_else(|| too_large(capacity, rate))
    }

    /// Like [`for_rate`](Self::for_rate), also for the tiny shares of a rate that stages get.
    pub(crate) fn for_any_rate(capacity: u64, rate: f64) -> Result<Self> {
        // A classic filter is smallest with log2(1/rate) bits set per key, and ours is close by.
        let ideal = (-rate.log2() / WORDS as f64).round() as u32;
        let candidates = ideal.saturating_sub(1).clamp(1, MAX_BLOCKS_PER_KEY)
            ..=(ideal + 1).min(MAX_BLOCKS_PER_KEY);
        let plans: Vec<Self> = candidates
            .filter_map(|blocks_per_key| Self::smallest_flat(capacity, rate, blocks_per_key))
            .collect();
        let fewest = plans.iter().map(|plan| plan.blocks).min().unwrap_or(0);
        let close_enough = |plan: &Self| plan.blocks as f64 <= fewest as f64 * FEWER_BLOCKS_PREMIUM;
        plans
            .into_iter()
            .find(close_enough)
            .and_then(Self::paged_if_large)
            .ok_or_else(|| too_large(capacity, rate))
    }

    fn smallest_flat(capacity: u64, rate: f64, blocks_per_key: u32) -> Option<Self> {
        let flat = |blocks| Layout { blocks, blocks_per_key, paged: false };
        // No filter needs fewer than log2(1/rate) bits per key.
        let too_few = (capacity as f64 * -rate.log2() / 512.0) as u64;
        let blocks = least(too_few, MAX_BLOCKS, |it| promised_rate(flat(it), capacity) <= rate)?;
        Some(Self::new(capacity, rate, flat(blocks)))
    }

    fn paged_if_large(self) -> Option<Self> {
        let Self { capacity, rate, blocks, blocks_per_key, .. } = self;
        if !is_paged_by_default(blocks, blocks_per_key) {
            return Some(self);
        }
        let paged = |pages| Layout { blocks: pages * PAGE_BLOCKS, blocks_per_key, paged: true };
        let (too_few, most) = ((blocks - 1) / PAGE_BLOCKS, MAX_BLOCKS / PAGE_BLOCKS);
        let pages = least(too_few, most, |it| promised_rate(paged(it), capacity) <= rate)?;
        Some(Self::new(capacity, rate, paged(pages)))
    }

    fn new(capacity: u64, rate: f64, layout: Layout) -> Self {
        let Layout { blocks, blocks_per_key, paged } = layout;
        Self { capacity, rate, blocks, blocks_per_key, paged }
    }

    /// The size of the table in bytes.
    pub fn bytes(&self) -> u64 {
        self.blocks * BLOCK_BYTES as u64
    }

    /// The size of the table in bits, per key of its capacity.
    pub fn bits_per_key(&self) -> f64 {
        self.bytes() as f64 * 8.0 / self.capacity.max(1) as f64
    }

    /// The mean rate of such filters when they hold `keys` distinct keys.
    pub fn expected_rate(&self, keys: u64) -> f64 {
        expected_rate(self.layout(), keys)
    }

    pub(crate) fn layout(&self) -> Layout {
        let flat =
            Layout { blocks: self.blocks, blocks_per_key: self.blocks_per_key, paged: false };
        Layout { paged: self.paged && flat.can_be_paged(), ..flat }
    }
}

pub(crate) fn is_paged_by_default(blocks: u64, blocks_per_key: u32) -> bool {
    blocks_per_key > 1 && blocks >= PAGED_FROM_BLOCKS
}

/// The least count above `too_few`, and up to `most`, that is enough.
fn least(too_few: u64, most: u64, is_enough: impl Fn(u64) -> bool) -> Option<u64> {
    let mut too_few = too_few.min(most);
    let mut enough = (too_few * 2).clamp(1, most);
    while !is_enough(enough) {
        if enough == most {
            return None;
        }
        (too_few, enough) = (enough, (enough * 2).min(most));
    }
    while enough - too_few > 1 {
        let middle = too_few.midpoint(enough);
        if is_enough(middle) { enough = middle } else { too_few = middle }
    }
    Some(enough)
}

pub(crate) fn check_rate(rate: f64) -> Result<()> {
    if (MIN_RATE..1.0).contains(&rate) {
        return Ok(());
    }
    Err(Error::InvalidParameter(format!(
        "the false-positive rate must be at least {MIN_RATE:e} and below 1, not {rate:?}"
    )))
}

fn too_large(capacity: u64, rate: f64) -> Error {
    Error::InvalidParameter(format!(
        "{capacity} keys at a rate of {rate:e} need more than the limit of 1 PiB; lower the count"
    ))
}
