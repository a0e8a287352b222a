//! Canonical keys to 128-bit digests, under a stored algorithm and seed.

use std::cell::RefCell;
use std::fmt;

use xxhash_rust::const_xxh3::const_custom_default_secret;
use xxhash_rust::xxh3::{xxh3_128_with_secret, xxh3_128_with_seed};

use super::hashing::{HashAlgorithm, Hashing, fold};
use crate::error::Result;
use crate::key::{
    Canonical, Decimal, Digest, Encoder, Form, Key, Kind, Parts, Sort, Spelling, Value, WriteBytes,
};
use crate::simd::Backend;

/// XORed into the seed for each [`Kind`]: zero, then the fractions of the square roots of 2 and 3.
/// Text keeps the seed itself, so that the default is plain xxh3-128.
const KIND_SALTS: [u64; 3] = [0, 0x6A09_E667_F3BC_C908, 0xBB67_AE85_84CA_A73B];

/// For longer inputs xxh3 derives a secret from its seed, which is worth keeping for the next.
const XXH3_SHORT_BYTES: usize = 240;

/// Turns keys into [`Digest`]s, as one filter does.
///
/// ```
/// let mut filter = bloomline::BloomFilter::new(100, 1e-6)?;
/// let digest = filter.hasher().digest("alice");
/// filter.insert(digest);
/// assert!(filter.contains("alice"));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct KeyHasher {
    hashing: Hashing,
    pub(crate) backend: Backend,
    /// Whether text takes the path that is inlined into callers.
    plain_xxh3: bool,
    /// The seed in 64 bits.
    folded_seed: u64,
}

impl Hashing {
    /// Makes it ready to hash keys. Fails only if `BLOOMLINE_SIMD` names no level of this CPU.
    #[inline]
    pub fn hasher(self) -> Result<KeyHasher> {
        let folded_seed = fold(self.seed);
        let plain_xxh3 = self.algorithm == HashAlgorithm::Xxh3
            && self.normalization.is_none()
            && self.masks.is_empty();
        Ok(KeyHasher { hashing: self, backend: Backend::preferred()?, plain_xxh3, folded_seed })
    }
}

impl KeyHasher {
    /// Its settings.
    pub fn hashing(&self) -> Hashing {
        self.hashing
    }

    /// The digest of `key`.
    #[inline(always)]
    pub fn digest(&self, key: impl Key) -> Digest {
        let bits = match key.canonical() {
            Canonical::Bytes(bytes) if self.plain_xxh3 => {
                return of_text(self.xxh3(Kind::Text, bytes), bytes);
            }
            Canonical::Bytes(bytes) => return self.normalized(bytes),
            Canonical::Written(key) => return self.written(key),
            Canonical::Unsigned(value) => self.word(value),
            Canonical::Signed(value) => signed(self.word(value as u64), value < 0),
            Canonical::Wide { negative, magnitude } => self.wide(negative, magnitude),
            Canonical::Decimal(decimal) => self.decimal(decimal),
            Canonical::Structured(value) => return self.structured(value, Spelling::ByType),
            Canonical::Hashed(digest) => return digest,
        };
        Digest::described(Kind::Integer, bits, Parts::default(), Form::single(Sort::INTEGER))
    }

    /// The further digests under which a filter may hold `key`. Only a tuple with a string that
    /// is not in NFC has any, since text is stored composed and the fields of a file as they are.
    ///
    /// Queries try these by themselves, except for a key that they get as a [`Digest`].
    pub fn other_spellings(&self, key: impl Key) -> Vec<Digest> {
        let Canonical::Structured(value) = key.canonical() else { return Vec::new() };
        let own = self.structured(value, Spelling::ByType);
        [Spelling::AllBytes, Spelling::AllText]
            .into_iter()
            .filter(|_| own.has_other_spellings())
            .map(|spelling| self.structured(value, spelling))
            .filter(|&other| other != own)
            .collect()
    }

    /// The xxh3 seed of integers, if they are hashed with xxh3 and so can be hashed across lanes.
    #[inline(always)]
    pub(super) fn integer_xxh3_seed(&self) -> Option<u64> {
        (self.hashing.algorithm == HashAlgorithm::Xxh3).then_some(self.xxh3_seed(Kind::Integer))
    }

    /// The xxh3 seed of text, if it is hashed with xxh3 just as it is.
    #[inline(always)]
    pub(super) fn text_xxh3_seed(&self) -> Option<u64> {
        self.plain_xxh3.then_some(self.xxh3_seed(Kind::Text))
    }

    #[inline(always)]
    fn xxh3_seed(&self, kind: Kind) -> u64 {
        self.folded_seed ^ KIND_SALTS[kind as usize]
    }

    #[inline(always)]
    fn xxh3(&self, kind: Kind, bytes: &[u8]) -> u128 {
        match bytes.len() {
            ..=XXH3_SHORT_BYTES => xxh3_128_with_seed(bytes, self.xxh3_seed(kind)),
            _ => xxh3_of_long(bytes, self.xxh3_seed(kind)),
        }
    }

    #[inline(never)]
    fn hash(&self, kind: Kind, bytes: &[u8]) -> u128 {
        match self.hashing.algorithm {
            HashAlgorithm::Xxh3 => self.xxh3(kind, bytes),
            other => other.hash(self.hashing.seed ^ u128::from(KIND_SALTS[kind as usize]), bytes),
        }
    }

    #[inline(always)]
    fn word(&self, value: u64) -> u128 {
        match self.integer_xxh3_seed() {
            Some(seed) => xxh3_128_with_seed(&value.to_le_bytes(), seed),
            None => self.hash(Kind::Integer, &value.to_le_bytes()),
        }
    }

    fn wide(&self, negative: bool, magnitude: u128) -> u128 {
        let bits = match u64::try_from(magnitude) {
            Ok(word) if !negative => self.word(word),
            Ok(word) if word <= i64::MIN.unsigned_abs() => self.word(word.wrapping_neg()),
            _ => self.hash(Kind::Integer, &magnitude.to_le_bytes()),
        };
        signed(bits, negative && magnitude != 0)
    }

    fn decimal(&self, decimal: Decimal<'_>) -> u128 {
        match decimal.narrowest() {
            Canonical::Decimal(_) => {
                signed(self.hash(Kind::Integer, decimal.digits), decimal.negative)
            }
            narrower => self.digest(narrower).bits(),
        }
    }

    #[inline(always)]
    fn text(&self, normalized: &[u8]) -> Digest {
        // The marks of masks would pass for raw bytes.
        let telling = if self.hashing.masks.is_empty() { normalized } else { &[] };
        of_text(self.hash(Kind::Text, normalized), telling)
    }

    fn normalized(&self, text: &[u8]) -> Digest {
        if self.hashing.normalization.only_trims(text) && self.hashing.masks.is_empty() {
            return self.text(self.hashing.normalization.trimmed(text));
        }
        Encoder::scoped(
            self.hashing.normalization,
            self.hashing.masks,
            Spelling::ByType,
            |encoder| {
                encoder.untagged(text);
                self.text(encoder.written())
            },
        )
    }

    #[inline]
    fn written(&self, key: &dyn WriteBytes) -> Digest {
        Encoder::scoped(
            self.hashing.normalization,
            self.hashing.masks,
            Spelling::ByType,
            |encoder| {
                encoder.untagged_written(key);
                self.text(encoder.written())
            },
        )
    }

    fn structured(&self, value: &dyn Value, spelling: Spelling) -> Digest {
        Encoder::scoped(self.hashing.normalization, self.hashing.masks, spelling, |encoder| {
            value.encode(encoder);
            let bits = self.hash(Kind::Structured, encoder.written());
            Digest::described(Kind::Structured, bits, encoder.parts(), encoder.form())
        })
    }
}

#[inline(always)]
fn of_text(bits: u128, text: &[u8]) -> Digest {
    Digest::described(Kind::Text, bits, Parts::default(), Form::single(Sort::of_string(text)))
}

#[inline(never)]
fn xxh3_of_long(bytes: &[u8], seed: u64) -> u128 {
    thread_local! {
        /// The latest seed other than zero, and its secret.
        static DERIVED: RefCell<(u64, [u8; 192])> = const { RefCell::new((0, [0; 192])) };
    }
    if seed == 0 {
        return xxh3_128_with_seed(bytes, 0);
    }
    DERIVED.with_borrow_mut(|derived| {
        if derived.0 != seed {
            *derived = (seed, const_custom_default_secret(seed));
        }
        xxh3_128_with_secret(bytes, &derived.1)
    })
}

/// A negative integer swaps the halves of its digest. A second seed would not keep -1 from every
/// unsigned value, because xxh3 only XORs its seed into an 8-byte input.
#[inline(always)]
fn signed(bits: u128, negative: bool) -> u128 {
    if negative { bits.rotate_left(64) } else { bits }
}

impl fmt::Debug for KeyHasher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyHasher").field(&self.hashing).finish()
    }
}
