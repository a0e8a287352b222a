//! The smallest table that keeps a promise.

use std::cell::Cell;

use super::model::{expected_rate, promised_rate};
use super::walk::{LARGE_BLOCKS, Layout, MAX_BLOCKS, MAX_BLOCKS_PER_KEY, PAGE_BLOCKS};
use crate::block::{BLOCK_BYTES, WORDS};
use crate::error::{Error, Result};

/// The lowest false-positive rate that can be asked for.
pub const MIN_RATE: f64 = 1e-15;

/// One cache miss fewer per key is worth this much more memory.
const FEWER_BLOCKS_PREMIUM: f64 = 1.05;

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
        thread_local! {
            /// Filters of one size are often made by the thousand, and take less to make than to plan.
            static LAST: Cell<Option<Plan>> = const { Cell::new(None) };
        }
        if let Some(last) = LAST.get().filter(|it| (it.capacity, it.rate) == (capacity, rate)) {
            return Ok(last);
        }
        // A classic filter is smallest with log2(1/rate) bits set per key, and ours is close by.
        let ideal = (-rate.log2() / WORDS as f64).round() as u32;
        let most = (ideal + 1).min(MAX_BLOCKS_PER_KEY);
        let is_close_to_smallest = |plan: &Self| {
            let blocks = (plan.blocks as f64 / FEWER_BLOCKS_PREMIUM).ceil() as u64 - 1;
            blocks == 0
                || (plan.blocks_per_key + 1..=most).all(|blocks_per_key| {
                    promised_rate(Layout { blocks, blocks_per_key, paged: false }, capacity) > rate
                })
        };
        let plan = (ideal.saturating_sub(1).clamp(1, MAX_BLOCKS_PER_KEY)..=most)
            .filter_map(|blocks_per_key| Self::smallest_flat(capacity, rate, blocks_per_key))
            .find(is_close_to_smallest)
            .and_then(Self::paged_if_large);
        LAST.set(plan);
        plan.ok_or_else(|| too_large(capacity, rate))
    }

    fn smallest_flat(capacity: u64, rate: f64, blocks_per_key: u32) -> Option<Self> {
        let flat = |blocks| Layout { blocks, blocks_per_key, paged: false };
        // What a classic filter with as many bits per key would need.
        let bits = f64::from(blocks_per_key) * WORDS as f64;
        let guess = capacity as f64 * bits / -(-rate.powf(1.0 / bits)).ln_1p() / 512.0;
        let blocks = least(guess as u64, MAX_BLOCKS, rate, |it| promised_rate(flat(it), capacity))?;
        Some(Self::new(capacity, rate, flat(blocks)))
    }

    fn paged_if_large(self) -> Option<Self> {
        let Self { capacity, rate, blocks, blocks_per_key, .. } = self;
        if !is_paged_by_default(blocks, blocks_per_key) {
            return Some(self);
        }
        let paged = |pages| Layout { blocks: pages * PAGE_BLOCKS, blocks_per_key, paged: true };
        let (guess, most) = (blocks / PAGE_BLOCKS, MAX_BLOCKS / PAGE_BLOCKS);
        let pages = least(guess, most, rate, |it| promised_rate(paged(it), capacity))?;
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
    blocks_per_key > 1 && blocks >= LARGE_BLOCKS
}

/// The least count, up to `most`, whose rate is at most `wanted`.
///
/// The rate falls nearly as a power of the count, so a line through the logarithms of the last two
/// points aims well. Only the aim uses them: how a platform rounds cannot change the result.
fn least(guess: u64, most: u64, wanted: f64, rate_of: impl Fn(u64) -> f64) -> Option<u64> {
    /// After so many aimed tries it bisects, which always ends.
    const AIMED_TRIES: u32 = 8;
    let (mut too_few, mut enough) = (0, most + 1);
    let (mut count, mut before) = (guess.clamp(1, most), None);
    for tries in 1.. {
        let rate = rate_of(count);
        if rate <= wanted {
            enough = count
        } else {
            too_few = count
        }
        if enough - too_few == 1 {
            break;
        }
        let (x, y) = ((count as f64).ln(), (rate / wanted).ln());
        let slope =
            before.replace((x, y)).map_or(wanted.ln() / 2.0, |(x0, y0)| (y - y0) / (x - x0));
        let aim = (x - y / slope).exp();
        let is_aimed = tries <= AIMED_TRIES && aim.is_finite();
        count = if is_aimed { aim.ceil() as u64 } else { too_few.midpoint(enough) };
        count = count.clamp(too_few + 1, enough - 1);
    }
    (enough <= most).then_some(enough)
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
