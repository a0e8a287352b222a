//! The layouts by name, and how each is sized for a rate.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::filters::{
    BlockDouble, BlockFree, Engine, FUSE_BITS, Fuse, Register, Rig, Rigged, Solved, Specimen,
    Split256,
};
use super::{ClassicFilter, Filter, Hash, Scheme, model};
use crate::block::{BLOCK_BYTES, WORDS};
use crate::compact::{CompactFilter, CompactPlan};
use crate::error::{Error, Result};
use crate::filter::BloomFilter;
use crate::layout::{PAGE_BLOCKS, Plan, Ribbon, check_rate, is_paged_by_default};
use crate::simd::{Backend, SimdLevel};

/// A layout that needs more than this for a rate is not worth measuring there.
pub(super) const MAX_BITS_PER_KEY: f64 = 128.0;

/// What a binary fuse filter takes from a million keys up. Smaller ones take a little more.
const FUSE_SLOTS_PER_KEY: f64 = 1.125;

/// A paged design has the bits per key of a filter of this many keys, which is paged at any rate.
const PAGED_CAPACITY: u64 = 100_000_000;

const LINE_BITS: u64 = 8 * BLOCK_BYTES as u64;

/// Where a filter puts the bits of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// Anywhere in the table, as in a [`ClassicFilter`].
    Classic(Scheme),
    /// Anywhere in one 64-bit word.
    Register,
    /// One in each 32-bit word of a 256-bit block, as in Parquet.
    Split256,
    /// One in each 64-bit word of a 512-bit block.
    Split512,
    /// Anywhere in a 512-bit block.
    BlockFree,
    /// In a 512-bit block, by double hashing. It is sized and modelled as if the bits were free.
    BlockDouble,
    /// One in each 64-bit word of c 512-bit blocks, anywhere in the table: a small
    /// [`BloomFilter`](crate::BloomFilter), or one with c = 1.
    Engine,
    /// The same with all c blocks in one 4 KiB page: a [`BloomFilter`](crate::BloomFilter) from 8 MiB.
    Paged,
    /// A fingerprint that is the XOR of three places: the xorf crate's binary fuse filter, built once.
    BinaryFuse,
    /// A fingerprint that is the XOR of neighbouring places: [`CompactFilter`], built once.
    Compact,
}

impl Layout {
    /// Every layout.
    pub const ALL: &[Self] = &[
        Self::Classic(Scheme::Independent),
        Self::Classic(Scheme::Double),
        Self::Classic(Scheme::Enhanced),
        Self::Register,
        Self::Split256,
        Self::Split512,
        Self::BlockFree,
        Self::BlockDouble,
        Self::Engine,
        Self::Paged,
        Self::BinaryFuse,
        Self::Compact,
    ];

    /// The smallest empty filter that this layout's model gives `rate` with `capacity` keys.
    /// Fails if that takes more than 128 bits per key.
    pub fn build(self, capacity: u64, rate: f64, hash: &Hash) -> Result<Box<dyn Filter>> {
        let design = self.design(capacity, rate)?.ok_or_else(|| {
            Error::InvalidParameter(format!(
                "{self} does not reach a rate of {rate:e} within {MAX_BITS_PER_KEY} bits per key; \
                 choose another layout"
            ))
        })?;
        Ok(design.build(hash)?)
    }

    /// The smallest design for a rate, or `None` beyond [`MAX_BITS_PER_KEY`].
    pub(super) fn design(self, capacity: u64, rate: f64) -> Result<Option<Design>> {
        check_rate(rate)?;
        let probes = match self {
            Self::Engine | Self::Paged => {
                let chosen = Plan::for_rate(capacity, rate)?.blocks_per_key;
                let blocks_per_key = chosen.max(self.fewest_blocks());
                return Design::of_engine(self, capacity, rate, blocks_per_key).map(Some);
            }
            Self::Compact => {
                let plan = CompactPlan::for_rate(capacity.max(1), rate)?;
                return Design::new(self, capacity, plan.bits_per_key(), plan.fingerprint_bits)
                    .map(Some);
            }
            Self::BinaryFuse => {
                let bits = FUSE_BITS.into_iter().find(|&bits| Ribbon::rate_of(bits) <= rate);
                let design =
                    |bits| Design::new(self, capacity, FUSE_SLOTS_PER_KEY * f64::from(bits), bits);
                return bits.map(design).transpose();
            }
            Self::Split256 | Self::Split512 => WORDS as u32..=WORDS as u32,
            // No layout does better with more bits than the classic filter sets.
            _ => 1..=(-rate.log2()).ceil() as u32,
        };
        let sizes = probes.filter_map(|probes| Some((self.bits_per_key(probes, rate)?, probes)));
        let smallest = sizes.min_by(|a, b| a.0.total_cmp(&b.0));
        smallest.map(|(bits, probes)| Design::new(self, capacity, bits, probes)).transpose()
    }

    /// Whether the number of bits that a key sets can be chosen freely.
    pub(super) fn has_free_probes(self) -> bool {
        matches!(self, Self::Classic(_) | Self::Register | Self::BlockFree | Self::BlockDouble)
    }

    /// Whether it is solved for all its keys, and so has no size before it has them.
    pub(super) fn is_built_once(self) -> bool {
        matches!(self, Self::BinaryFuse | Self::Compact)
    }

    /// Whether its blocks per key, c, can be chosen.
    pub(super) fn is_engine(self) -> bool {
        matches!(self, Self::Engine | Self::Paged)
    }

    pub(super) fn fewest_blocks(self) -> u32 {
        if self == Self::Paged { 2 } else { 1 }
    }

    /// The one that the engine gives a table of this many lines.
    pub(super) fn of_engine(lines: u64, blocks_per_key: u32) -> Self {
        if is_paged_by_default(lines, blocks_per_key) { Self::Paged } else { Self::Engine }
    }

    fn bits_per_key(self, probes: u32, rate: f64) -> Option<f64> {
        let keeps_rate = |bits_per_key| self.expected_rate(bits_per_key, probes) <= rate;
        let (mut too_few, mut enough) = (1.0, MAX_BITS_PER_KEY);
        keeps_rate(enough).then(|| {
            while enough - too_few > 1e-3 {
                let middle = f64::midpoint(too_few, enough);
                if keeps_rate(middle) { enough = middle } else { too_few = middle }
            }
            enough
        })
    }

    fn expected_rate(self, bits_per_key: f64, probes: u32) -> f64 {
        match self {
            Self::Classic(_) => model::classic(bits_per_key, probes),
            Self::Register => model::blocked(bits_per_key, 1, 64, probes),
            Self::Split256 => model::blocked(bits_per_key, 8, 32, 1),
            Self::BlockFree | Self::BlockDouble => model::blocked(bits_per_key, 1, 512, probes),
            Self::BinaryFuse | Self::Compact => Ribbon::rate_of(probes),
            Self::Split512 | Self::Engine | Self::Paged => {
                let (blocks, keys) = (1 << 32, (LINE_BITS << 32) as f64 / bits_per_key);
                self.plan(blocks, probes / WORDS as u32).expected_rate(keys as u64)
            }
        }
    }

    /// A plan of this shape. Its capacity and rate are only recorded in the header.
    fn plan(self, blocks: u64, blocks_per_key: u32) -> Plan {
        let (rate, paged) = (crate::DEFAULT_RATE, self == Self::Paged);
        Plan { capacity: 0, rate, blocks, blocks_per_key, paged }
    }
}

/// The name that [`FromStr`] and `--layout` take.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classic(Scheme::Independent) => "classic-independent",
            Self::Classic(Scheme::Double) => "classic-double",
            Self::Classic(Scheme::Enhanced) => "classic-enhanced",
            Self::Register => "register",
            Self::Split256 => "split-256",
            Self::Split512 => "split-512",
            Self::BlockFree => "block-free",
            Self::BlockDouble => "block-double",
            Self::Engine => "engine",
            Self::Paged => "paged",
            Self::BinaryFuse => "binary-fuse",
            Self::Compact => "compact",
        })
    }
}

impl FromStr for Layout {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        super::choose("layout", name, Self::ALL)
    }
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A layout with its size chosen: everything but the hash that it takes to build a filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Design {
    pub(super) layout: Layout,
    pub(super) capacity: u64,
    /// The size of the table in cache lines.
    pub(super) lines: u64,
    /// The bits that a key sets, or those of its fingerprint.
    pub(super) probes: u32,
    /// Only the engine is run at other levels than the preferred one.
    pub(super) simd: SimdLevel,
}

impl Design {
    pub(super) fn new(
        layout: Layout,
        capacity: u64,
        bits_per_key: f64,
        probes: u32,
    ) -> Result<Self> {
        let lines = (capacity.max(1) as f64 * bits_per_key / LINE_BITS as f64).ceil() as u64;
        Ok(Self { layout, capacity, lines, probes, simd: Backend::preferred()?.level() })
    }

    /// The engine, flat or paged, sized as it sizes itself.
    pub(super) fn of_engine(
        layout: Layout,
        capacity: u64,
        rate: f64,
        blocks_per_key: u32,
    ) -> Result<Self> {
        let sized_for = if layout == Layout::Paged { PAGED_CAPACITY } else { capacity };
        let design = Self {
            layout,
            capacity: sized_for,
            lines: Plan::for_blocks_per_key(sized_for, rate, blocks_per_key)?.blocks,
            probes: blocks_per_key * WORDS as u32,
            simd: Backend::preferred()?.level(),
        };
        Ok(if layout == Layout::Paged { design.with_capacity(capacity.max(1)) } else { design })
    }

    /// Whether `bloomline build` makes this layout for a table of so many lines.
    pub(super) fn is_buildable(self, lines: u64) -> bool {
        self.layout == Layout::Compact
            || self.layout == Layout::of_engine(lines, self.lines_per_key())
    }

    pub(super) fn plan(self) -> Plan {
        self.layout.plan(self.lines, self.lines_per_key())
    }

    /// The same bits per key for another number of keys, in whole pages.
    pub(super) fn with_capacity(self, capacity: u64) -> Self {
        let lines = ((self.lines as f64 * capacity as f64 / self.capacity as f64).ceil() as u64)
            .next_multiple_of(PAGE_BLOCKS);
        Self { capacity, lines, ..self }
    }

    pub(super) fn bits_per_key(self) -> f64 {
        self.bits() as f64 / self.capacity as f64
    }

    /// The cache lines that a key has its bits in.
    pub(super) fn lines_per_key(self) -> u32 {
        match self.layout {
            Layout::Classic(_) => self.probes,
            Layout::Engine | Layout::Paged => self.probes / WORDS as u32,
            Layout::BinaryFuse => 3,
            Layout::Compact => 2 * self.probes.div_ceil(WORDS as u32),
            _ => 1,
        }
    }

    /// The model's rate at capacity.
    pub(super) fn expected_rate(self) -> f64 {
        match self.layout {
            Layout::Engine | Layout::Paged => self.plan().expected_rate(self.capacity),
            other => other.expected_rate(self.bits_per_key(), self.probes),
        }
    }

    fn bits(self) -> u64 {
        self.lines.saturating_mul(LINE_BITS)
    }

    pub(super) fn build(self, hash: &Hash) -> Result<Box<dyn Specimen>> {
        let (bits, probes, hash) = (self.bits(), self.probes, hash.clone());
        let plan = self.plan();
        let (rig, walk) = (|hash| Rig::new(bits, hash, self.simd), plan.layout());
        Ok(match self.layout {
            Layout::Classic(scheme) => Box::new(ClassicFilter::new(bits, probes, scheme, hash)?),
            Layout::Register => Box::new(Rigged { rig: rig(hash)?, walk, bits: Register(probes) }),
            Layout::Split256 => Box::new(Rigged { rig: rig(hash)?, walk, bits: Split256 }),
            Layout::BlockFree => {
                Box::new(Rigged { rig: rig(hash)?, walk, bits: BlockFree(probes) })
            }
            Layout::BlockDouble => {
                Box::new(Rigged { rig: rig(hash)?, walk, bits: BlockDouble(probes) })
            }
            Layout::BinaryFuse => Box::new(Solved::<Fuse>::new(probes, hash)),
            Layout::Compact => Box::new(Solved::<CompactFilter>::new(probes, hash)),
            Layout::Split512 | Layout::Engine | Layout::Paged => {
                let builder =
                    BloomFilter::builder().hash(hash.stored().unwrap_or_default()).seed(0);
                let mut filter = builder.build_planned(&plan)?;
                filter.set_simd_level(self.simd)?;
                Box::new(Engine(filter, hash))
            }
        })
    }
}
