//! The layout of a compact filter: from a digest to one linear equation over GF(2).
//!
//! The table has a row of `bits` bits in each slot. A key is held if the XOR of the slots that its 64
//! coefficients pick, counted from its first slot, is its fingerprint. Digests are cut into shards,
//! each with slots of its own. `docs/format.md` is the specification.

use super::plan::check_rate;
use crate::block::{BLOCK_BYTES, WORDS};
use crate::error::Result;
use crate::simd::Lanes;

/// The slots that one equation spans, and that one word of the table has a bit of.
pub(crate) const BAND_SLOTS: u64 = 64;

/// The slots whose bits fill whole blocks: one block for each bit of a fingerprint.
pub(crate) const STRIPE_SLOTS: u64 = BAND_SLOTS * WORDS as u64;

/// Enough for the lowest rate.
const MAX_BITS: u32 = 50;

/// First slots are drawn from this far past both ends of a shard and then clamped, which fills the
/// slots that few equations would otherwise reach.
const SMEAR_SLOTS: u64 = 16;

/// Added to a shard's distance from its even place, to store that as a `u32`.
const OFFSET_BIAS: u64 = 1 << 31;

/// The fractions of the golden ratio and of the square root of 3, which are odd.
const SLOT_MIX: u64 = 0x9E37_79B9_7F4A_7C15;
const FINGERPRINT_MIX: u64 = 0xBB67_AE85_84CA_A73B;

/// The shape of a compact filter's table: its stripes, and then the offsets of its shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ribbon {
    pub(crate) shards: u32,
    pub(crate) bits: u32,
    slots: u64,
    /// The slots of a mean shard.
    stride: u64,
}

/// One equation, or with a vector for `T`, eight.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Equation<T = u64> {
    pub(crate) slot: T,
    /// The lowest is always set.
    pub(crate) coefficients: T,
    /// Only its low `bits` count.
    pub(crate) fingerprint: T,
}

impl Equation {
    /// That of a digest in a shard of `slots`, from its start. The size is also the seed, so a
    /// shard with no solution gets new equations when it grows.
    #[inline(always)]
    fn in_shard(slots: u64, low: u64, high: u64) -> Self {
        let mixed = low.wrapping_mul(slots.wrapping_mul(SLOT_MIX) | 1);
        let last = slots.wrapping_sub(BAND_SLOTS);
        let drawn =
            ((mixed >> 32) * u64::from(last.wrapping_add(1 + 2 * SMEAR_SLOTS) as u32)) >> 32;
        Self {
            slot: drawn.saturating_sub(SMEAR_SLOTS).min(last),
            coefficients: (high ^ mixed) | 1,
            fingerprint: (low ^ high.rotate_left(32)).wrapping_mul(FINGERPRINT_MIX)
                >> (64 - MAX_BITS),
        }
    }

    /// [`in_shard`](Self::in_shard) for eight digests.
    #[inline(always)]
    pub(crate) fn in_shards<L: Lanes>(
        lanes: L,
        slots: L::Vector,
        low: L::Vector,
        high: L::Vector,
    ) -> Equation<L::Vector> {
        let (one, smear) = (lanes.splat(1), lanes.splat(SMEAR_SLOTS));
        let mixed = lanes.mul_low(low, lanes.or(lanes.mul_low(slots, lanes.splat(SLOT_MIX)), one));
        let last = lanes.sub(slots, lanes.splat(BAND_SLOTS));
        let span = lanes.add(last, lanes.splat(1 + 2 * SMEAR_SLOTS));
        let drawn = lanes.shr(lanes.mul_halves(lanes.shr(mixed, 32), span), 32);
        let folded = lanes.xor(low, lanes.or(lanes.shl(high, 32), lanes.shr(high, 32)));
        Equation {
            slot: lanes.min(lanes.sub(drawn, lanes.min(drawn, smear)), last),
            coefficients: lanes.or(lanes.xor(high, mixed), one),
            fingerprint: lanes
                .shr(lanes.mul_low(folded, lanes.splat(FINGERPRINT_MIX)), 64 - MAX_BITS),
        }
    }
}

/// Up to eight neighbouring bits of every fingerprint. In a stripe, a plane has one run of `width`
/// words for each 64 slots, so that a run of a full plane is one block.
#[derive(Clone, Copy)]
pub(crate) struct Plane {
    bits: u64,
    pub(crate) first_bit: u32,
    pub(crate) width: u32,
}

impl Plane {
    #[inline(always)]
    pub(crate) fn new(bits: u32, index: u32) -> Self {
        let first_bit = index * WORDS as u32;
        Self { bits: bits.into(), first_bit, width: (bits - first_bit).min(WORDS as u32) }
    }

    #[inline(always)]
    pub(crate) fn count(bits: u32) -> u32 {
        bits.div_ceil(WORDS as u32)
    }

    #[inline(always)]
    pub(crate) fn all(bits: u32) -> impl Iterator<Item = Self> {
        (0..Self::count(bits)).map(move |index| Self::new(bits, index))
    }

    /// The index of the first word of the run that has `slot`.
    #[inline(always)]
    pub(crate) fn run_of(self, slot: u64) -> u64 {
        let blocks_before = slot / STRIPE_SLOTS * self.bits + u64::from(self.first_bit);
        blocks_before * WORDS as u64 + slot % STRIPE_SLOTS / BAND_SLOTS * u64::from(self.width)
    }

    /// [`run_of`](Self::run_of) for eight slots.
    #[inline(always)]
    pub(crate) fn runs_at<L: Lanes>(self, lanes: L, slots: L::Vector) -> L::Vector {
        let stripes = lanes.shr(slots, STRIPE_SLOTS.ilog2());
        let runs = lanes.and(lanes.shr(slots, BAND_SLOTS.ilog2()), lanes.splat(WORDS as u64 - 1));
        let before = lanes.mul_low(stripes, lanes.splat(self.bits * WORDS as u64));
        let within = lanes.mul_halves(runs, lanes.splat(self.width.into()));
        lanes.add(lanes.add(before, within), lanes.splat(u64::from(self.first_bit) * WORDS as u64))
    }

    /// The two runs that an equation spans, each with its coefficients for the slots there.
    #[inline(always)]
    pub(crate) fn runs_of(self, Equation { slot, coefficients, .. }: Equation) -> [(u64, u64); 2] {
        let spread = u128::from(coefficients) << (slot % BAND_SLOTS);
        [
            (self.run_of(slot), spread as u64),
            (self.run_of(slot + BAND_SLOTS - 1), (spread >> 64) as u64),
        ]
    }
}

impl Ribbon {
    /// The fewest bits of a fingerprint that keep `rate`.
    pub(crate) fn bits_for(rate: f64) -> Result<u32> {
        check_rate(rate)?;
        Ok((1..MAX_BITS).find(|&bits| Self::rate_of(bits) <= rate).unwrap_or(MAX_BITS))
    }

    pub(crate) fn rate_of(bits: u32) -> f64 {
        1.0 / (1u64 << bits) as f64
    }

    pub(crate) fn new(shards: u32, bits: u32, stripes: u64) -> Self {
        let slots = stripes * STRIPE_SLOTS;
        Self { shards, bits, slots, stride: slots / u64::from(shards) }
    }

    /// The one with these stored figures, if there is one.
    pub(crate) fn from_stored(shards: u64, bits: u64, blocks: u64) -> Option<Self> {
        let shards = u32::try_from(shards).ok().filter(|&shards| shards > 0)?;
        let bits = u32::try_from(bits).ok().filter(|bits| (1..=MAX_BITS).contains(bits))?;
        let stripes = blocks.checked_sub(Self::offset_blocks(shards))? / u64::from(bits);
        stripes.checked_mul(STRIPE_SLOTS).filter(|&slots| slots > 0)?;
        Some(Self::new(shards, bits, stripes))
            .filter(|ribbon| ribbon.blocks() == blocks && ribbon.stride <= u32::MAX.into())
    }

    fn offset_blocks(shards: u32) -> u64 {
        (4 * (u64::from(shards) + 1)).div_ceil(BLOCK_BYTES as u64)
    }

    /// The blocks before the offsets.
    #[inline(always)]
    pub(crate) fn stripe_blocks(self) -> u64 {
        self.slots / STRIPE_SLOTS * u64::from(self.bits)
    }

    pub(crate) fn blocks(self) -> u64 {
        self.stripe_blocks() + Self::offset_blocks(self.shards)
    }

    #[inline(always)]
    pub(crate) fn shard_of(shards: u32, low: u64) -> usize {
        (((low >> 32) * u64::from(shards)) >> 32) as usize
    }

    /// How the first slot of a shard is stored, unless it is too far from its even place.
    pub(crate) fn stored_offset(self, shard: u64, first_slot: u64) -> Option<u32> {
        (first_slot + OFFSET_BIAS).checked_sub(shard * self.stride)?.try_into().ok()
    }

    /// Where the offset of a shard is, with that of the next after it.
    #[inline(always)]
    fn offset_byte(self, shard: usize) -> usize {
        self.stripe_blocks() as usize * BLOCK_BYTES + 4 * shard
    }

    /// That of a digest in the `table`. Whatever the offsets are, it is within the stripes.
    #[inline(always)]
    pub(crate) fn equation(self, table: &[u8], low: u64, high: u64) -> Equation {
        let shard = Self::shard_of(self.shards, low);
        let at = self.offset_byte(shard);
        let [own, next] =
            bytemuck::pod_read_unaligned::<[u32; 2]>(&table[at..at + 8]).map(u64::from);
        let equation = Equation::in_shard((self.stride + next).wrapping_sub(own), low, high);
        let slot = (shard as u64 * self.stride + own + equation.slot).wrapping_sub(OFFSET_BIAS);
        Equation { slot: slot.min(self.slots - BAND_SLOTS), ..equation }
    }

    /// [`equation`](Self::equation) for eight digests.
    #[inline(always)]
    pub(crate) fn equations<L: Lanes>(
        self,
        lanes: L,
        table: &[u8],
        low: L::Vector,
        high: L::Vector,
    ) -> Equation<L::Vector> {
        let shards =
            lanes.shr(lanes.mul_halves(lanes.shr(low, 32), lanes.splat(self.shards.into())), 32);
        let (offsets, mut pairs) = (&table[self.offset_byte(0)..], lanes.store(shards));
        for pair in &mut pairs {
            let at = 4 * *pair as u32 as usize;
            *pair = bytemuck::pod_read_unaligned(&offsets[at..at + 8]);
        }
        let (pairs, stride) = (lanes.load(pairs), lanes.splat(self.stride));
        let (own, next) = (lanes.and(pairs, lanes.splat(u32::MAX.into())), lanes.shr(pairs, 32));
        let equations =
            Equation::in_shards(lanes, lanes.sub(lanes.add(stride, next), own), low, high);
        let first =
            lanes.sub(lanes.add(lanes.mul_halves(shards, stride), own), lanes.splat(OFFSET_BIAS));
        let slot =
            lanes.min(lanes.add(first, equations.slot), lanes.splat(self.slots - BAND_SLOTS));
        Equation { slot, ..equations }
    }

    /// Every block that a query for a digest may take its answer from.
    pub(crate) fn blocks_of(
        self,
        table: &[u8],
        low: u64,
        high: u64,
    ) -> impl Iterator<Item = u64> + use<> {
        let equation = self.equation(table, low, high);
        let at = self.offset_byte(Self::shard_of(self.shards, low));
        let offsets = [at, at + 4].map(|byte| (byte / BLOCK_BYTES) as u64);
        offsets.into_iter().chain(Plane::all(self.bits).flat_map(move |plane| {
            let ends =
                |(run, _)| [run, run + u64::from(plane.width) - 1].map(|word| word / WORDS as u64);
            plane.runs_of(equation).map(ends).into_iter().flatten()
        }))
    }
}
