//! Everything that affects a bit, and what else a filter says about itself.

use std::fmt::{self, Display};

use super::plan::Plan;
use super::ribbon::Ribbon;
use super::walk::{Layout, MAX_BLOCKS, MAX_BLOCKS_PER_KEY};
use crate::block::BLOCK_BYTES;
use crate::error::{Error, Result};
use crate::hash::{HashAlgorithm, Hashing};
use crate::key::{Kinds, Masks, Normalization, Shape, Tokens};

/// Everything that decides which bits a key sets. Filters combine only if their specs are equal.
#[derive(Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spec {
    /// The number of 64-byte blocks.
    pub blocks: u64,
    /// The number of blocks that each key touches.
    pub blocks_per_key: u32,
    /// Whether those are all in one 4 KiB page.
    pub paged: bool,
    /// The hash.
    pub hash: HashAlgorithm,
    /// The seed, or for SipHash the key.
    pub seed: u128,
    /// How text is changed before it is hashed.
    pub normalization: Normalization,
    /// The parts of a text that are ignored.
    pub masks: Masks,
    /// Whether its keys are the entries of a [`TokenList`](crate::TokenList), for a
    /// [`Scanner`](crate::Scanner) to find.
    pub tokens: bool,
    pub(crate) ribbon: Option<Ribbon>,
}

impl Spec {
    pub(crate) fn new(hashing: Hashing, layout: Layout) -> Self {
        let Layout { blocks, blocks_per_key, paged } = layout;
        let Hashing { algorithm: hash, seed, normalization, masks } = hashing;
        Self {
            blocks,
            blocks_per_key,
            paged,
            hash,
            seed,
            normalization,
            masks,
            tokens: false,
            ribbon: None,
        }
    }

    /// Whether it is that of a [`CompactFilter`](crate::CompactFilter), to which
    /// [`blocks_per_key`](Self::blocks_per_key) and [`paged`](Self::paged) do not apply.
    pub fn is_compact(&self) -> bool {
        self.ribbon.is_some()
    }

    /// For a compact filter, the bits of a key's fingerprint. Its rate is one in two to that power.
    pub fn fingerprint_bits(&self) -> Option<u32> {
        self.ribbon.map(|ribbon| ribbon.bits)
    }

    /// Fails with [`Error::Mismatch`] if it is that of a compact filter, which messages call `name`.
    pub fn check_takes_keys(&self, name: impl Display) -> Result<()> {
        if !self.is_compact() {
            return Ok(());
        }
        Err(Error::Mismatch(format!(
            "{name} is compact, so it can only be asked; build it again from all its keys, or keep the new ones in an ordinary filter and ask both"
        )))
    }

    /// Fails with [`Error::Mismatch`] unless it is that of a filter of tokens, which messages call `name`.
    pub fn check_has_tokens(&self, name: impl Display) -> Result<()> {
        if self.tokens {
            return Ok(());
        }
        Err(Error::Mismatch(format!(
            "{name} holds whole keys, not tokens; build one from the list with `bloomline build --tokens`"
        )))
    }

    /// The part that decides a key's digest.
    pub fn hashing(&self) -> Hashing {
        Hashing {
            algorithm: self.hash,
            seed: self.seed,
            normalization: self.normalization,
            masks: self.masks,
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        Layout { blocks: self.blocks, blocks_per_key: self.blocks_per_key, paged: self.paged }
    }

    /// The size of the table in bytes.
    pub fn bytes(&self) -> u64 {
        self.blocks.saturating_mul(BLOCK_BYTES as u64)
    }

    /// Fails with [`Error::Mismatch`], naming each difference, unless the specs are equal.
    pub fn check_same(&self, other: &Self) -> Result<()> {
        let layout = |spec: &Self| match spec.ribbon {
            Some(ribbon) => format!("compact, {} shards of {} bits", ribbon.shards, ribbon.bits),
            None => if spec.paged { "paged" } else { "flat" }.into(),
        };
        let content = |spec: &Self| if spec.tokens { "tokens" } else { "whole keys" };
        let differences = [
            difference("what they hold", content(self), content(other)),
            difference("size in blocks", self.blocks, other.blocks),
            difference("blocks per key", self.blocks_per_key, other.blocks_per_key),
            difference("layout", layout(self), layout(other)),
            difference("hash", self.hash, other.hash),
            // A SipHash seed is a secret, and messages end up in logs.
            (self.seed != other.seed).then(|| "seed".to_owned()),
            difference("normalisation", self.normalization, other.normalization),
            difference("masks", self.masks, other.masks),
        ];
        check_no_differences("the filters differ in", differences)
    }

    pub(crate) fn check_same_as_file(&self, other: &Self, origin: &str) -> Result<()> {
        self.check_same(other).map_err(|error| Error::Mismatch(format!("{origin}: {error}")))
    }

    /// [`check_same`](Self::check_same), with the way out for a program.
    pub(crate) fn check_combines_with(&self, other: &Self) -> Result<()> {
        self.check_same(other).map_err(|error| {
            let advice =
                "make one from the other with `BloomFilter::like`, or `empty_like` in Python";
            Error::Mismatch(format!("{error}; {advice}"))
        })
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layout = self.layout();
        let layout: &dyn fmt::Debug = self.ribbon.as_ref().map_or(&layout, |ribbon| ribbon);
        f.debug_tuple("Spec").field(layout).field(&self.hashing()).finish()
    }
}

pub(crate) fn difference<T: PartialEq + Display>(name: &str, ours: T, theirs: T) -> Option<String> {
    (ours != theirs).then(|| format!("{name} ({ours} and {theirs})"))
}

pub(crate) fn check_no_differences(
    lead: &str,
    differences: impl IntoIterator<Item = Option<String>>,
) -> Result<()> {
    let differences: Vec<String> = differences.into_iter().flatten().collect();
    if differences.is_empty() {
        Ok(())
    } else {
        Err(Error::Mismatch(format!("{lead} {}", differences.join(", "))))
    }
}

/// A filter without its bits.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Header {
    /// Everything that affects a bit.
    pub spec: Spec,
    /// The number of distinct keys that it is sized for.
    pub capacity: u64,
    /// The false-positive rate that was asked for.
    pub rate: f64,
    /// The kinds of key that it holds.
    pub kinds: Kinds,
    /// What those keys look like.
    pub shape: Shape,
    /// If they are [tokens](Spec::tokens), which ones.
    pub tokens: Tokens,
}

impl Header {
    /// Of an empty filter.
    pub(crate) fn new(hashing: Hashing, plan: &Plan) -> Self {
        let spec = Spec::new(hashing, plan.layout());
        Self {
            spec,
            capacity: plan.capacity,
            rate: plan.rate,
            kinds: Kinds::default(),
            shape: Shape::default(),
            tokens: Tokens::default(),
        }
    }

    /// The same for a compact filter of so many `keys`.
    pub(crate) fn compacted(self, ribbon: Ribbon, keys: u64) -> Self {
        let spec = Spec {
            blocks: ribbon.blocks(),
            blocks_per_key: 1,
            paged: false,
            ribbon: Some(ribbon),
            ..self.spec
        };
        Self { spec, capacity: keys, ..self }
    }

    /// The same for a filter that holds nothing.
    pub(crate) fn emptied(self) -> Self {
        Self { tokens: Tokens::default(), ..self.holding(Shape::default()) }
    }

    /// Fails unless an ordinary filter can be made like it.
    pub(crate) fn check_is_model(&self) -> Result<()> {
        self.check_in_range().and_then(|()| self.spec.check_takes_keys("the filter"))
    }

    /// The same for a filter that holds keys of `shape` and no others.
    pub(crate) fn holding(self, shape: Shape) -> Self {
        Self { kinds: shape.kinds(), shape, ..self }
    }

    #[inline(always)]
    pub(crate) fn record(&mut self, inserted: Shape) {
        self.shape |= inserted;
        self.kinds |= inserted.kinds();
    }

    /// The mean rate of such filters when they hold `keys` distinct keys.
    pub(crate) fn expected_rate(&self, keys: u64) -> f64 {
        super::model::expected_rate(self.spec.layout(), keys)
    }

    /// The fields are public and come from files, so nothing else vouches for them.
    pub(crate) fn check_in_range(&self) -> Result<()> {
        let in_range = (1..=MAX_BLOCKS).contains(&self.spec.blocks)
            && (1..=MAX_BLOCKS_PER_KEY).contains(&self.spec.blocks_per_key)
            && (!self.spec.paged || self.spec.layout().can_be_paged())
            && self.rate > 0.0
            && self.rate < 1.0;
        if in_range {
            Ok(())
        } else {
            Err(Error::InvalidParameter("the filter's size or rate is out of range".into()))
        }
    }
}
