//! Choosing a filter's size, hash, seed and normalisation.

use std::fmt;

use super::BloomFilter;
use crate::error::{Error, Result};
use crate::hash::{HashAlgorithm, Hashing, random_seed};
use crate::key::{Masks, Normalization};
use crate::layout::Header;
use crate::layout::Plan;

/// The false-positive rate of a [`Builder`] that is given none.
pub const DEFAULT_RATE: f64 = 1e-6;

/// That of a filter of tokens, which is asked many times for each line.
pub const DEFAULT_TOKEN_RATE: f64 = 1e-12;

/// The settings of a new filter.
///
/// ```
/// use bloomline::{BloomFilter, HashAlgorithm, Normalization};
///
/// let mut filter = BloomFilter::builder()
///     .rate(1e-9)
///     .hash(HashAlgorithm::SipHash)
///     .normalization(Normalization { trim: true, ignore_case: true, nfc: false })
///     .build(10_000)?;
/// filter.insert(" Alice ");
/// assert!(filter.contains("alice"));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
#[must_use]
pub struct Builder {
    size: Option<Size>,
    blocks_per_key: Option<u32>,
    tokens: bool,
    hash: HashAlgorithm,
    seed: Option<u128>,
    normalization: Normalization,
    masks: Masks,
}

#[derive(Clone, Copy, Debug)]
enum Size {
    Rate(f64),
    Memory(u64),
}

impl BloomFilter {
    /// An empty filter that keeps the false-positive `rate` with up to `capacity` distinct keys.
    pub fn new(capacity: u64, rate: f64) -> Result<Self> {
        Self::builder().rate(rate).build(capacity)
    }

    /// Settings for a filter with another hash, seed or normalisation, or a memory budget.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

impl Builder {
    /// Use the least memory that keeps this false-positive rate. Replaces [`memory`](Self::memory).
    pub fn rate(self, rate: f64) -> Self {
        Self { size: Some(Size::Rate(rate)), ..self }
    }

    /// Get the lowest rate that this many bytes allow. Replaces [`rate`](Self::rate).
    pub fn memory(self, bytes: u64) -> Self {
        Self { size: Some(Size::Memory(bytes)), ..self }
    }

    /// How many blocks each key touches. Fewer are faster, and need more memory for the rate. By
    /// default it is the number that [`Plan::for_rate`] picks.
    pub fn blocks_per_key(self, count: u32) -> Self {
        Self { blocks_per_key: Some(count), ..self }
    }

    /// The hash; xxh3-128 by default.
    pub fn hash(self, hash: HashAlgorithm) -> Self {
        Self { hash, ..self }
    }

    /// The seed. By default it is 0, so that shards merge, but random for SipHash.
    pub fn seed(self, seed: u128) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// How text is changed before it is hashed; not at all by default.
    pub fn normalization(self, normalization: Normalization) -> Self {
        Self { normalization, ..self }
    }

    /// The parts of a text that are ignored; none by default.
    pub fn masks(self, masks: Masks) -> Self {
        Self { masks, ..self }
    }

    /// Whether the filter is for a [`TokenList`](crate::TokenList). Its rate is then 1e-12 by default,
    /// and it may ignore case, but has no masks and no NFC.
    pub fn tokens(self, tokens: bool) -> Self {
        Self { tokens, ..self }
    }

    fn size(&self) -> Size {
        self.size.unwrap_or(Size::Rate(if self.tokens { DEFAULT_TOKEN_RATE } else { DEFAULT_RATE }))
    }

    /// Its rate, if nothing else was said of the size.
    pub(crate) fn asked_rate(&self) -> Option<f64> {
        if let (Size::Rate(rate), None) = (self.size(), self.blocks_per_key) {
            Some(rate)
        } else {
            None
        }
    }

    /// The size that these settings give for `capacity` distinct keys.
    pub fn plan(&self, capacity: u64) -> Result<Plan> {
        match (self.size(), self.blocks_per_key) {
            (Size::Rate(rate), None) => Plan::for_rate(capacity, rate),
            (Size::Rate(rate), Some(count)) => Plan::for_blocks_per_key(capacity, rate, count),
            (Size::Memory(bytes), None) => Plan::for_memory(capacity, bytes),
            (Size::Memory(_), Some(_)) => Err(Error::InvalidParameter(
                "a memory budget decides the blocks per key, so give those only with a rate".into(),
            )),
        }
    }

    /// The header of what [`build`](Self::build) would give. A random seed is drawn anew.
    pub fn header(&self, capacity: u64) -> Result<Header> {
        self.header_of(&self.plan(capacity)?)
    }

    pub(super) fn header_of(&self, plan: &Plan) -> Result<Header> {
        let mut header = Header::new(self.hashing()?, plan);
        header.spec.tokens = self.tokens;
        Ok(header)
    }

    /// An empty filter for `capacity` distinct keys.
    pub fn build(&self, capacity: u64) -> Result<BloomFilter> {
        self.build_planned(&self.plan(capacity)?)
    }

    /// An empty filter of the size in `plan`, whatever rate or memory was set here.
    pub fn build_planned(&self, plan: &Plan) -> Result<BloomFilter> {
        BloomFilter::like(&self.header_of(plan)?)
    }

    pub(super) fn affords(&self, plan: &Plan) -> bool {
        !matches!(self.size(), Size::Memory(bytes) if plan.bytes() > bytes)
    }

    /// The hash, seed and normalisation that these settings give. A random seed is drawn anew.
    pub fn hashing(&self) -> Result<Hashing> {
        if self.tokens && (self.normalization.nfc || !self.masks.is_empty()) {
            let message = "tokens are found as they are written, so they take no masks and no NFC";
            return Err(Error::InvalidParameter(message.into()));
        }
        let seed = match (self.seed, self.hash) {
            (Some(seed), _) => seed,
            (None, HashAlgorithm::SipHash) => random_seed()?,
            (None, _) => 0,
        };
        Ok(Hashing {
            algorithm: self.hash,
            seed,
            normalization: self.normalization,
            masks: self.masks,
        })
    }
}

/// Leaves out the seed, which may be a secret.
impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("size", &self.size())
            .field("blocks_per_key", &self.blocks_per_key)
            .field("tokens", &self.tokens)
            .field("hash", &self.hash)
            .field("normalization", &self.normalization)
            .field("masks", &self.masks)
            .finish_non_exhaustive()
    }
}
