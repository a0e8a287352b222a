//! The settings that turn a key into a digest.

use std::fmt;
use std::str::FromStr;

use siphasher::sip128::SipHasher24;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::error::{Error, Result};
use crate::key::{Masks, Normalization};

/// A hash that a filter can be stored with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HashAlgorithm {
    /// xxh3-128: the fastest, for keys that nobody picks to collide.
    #[default]
    Xxh3 = 0,
    /// MurmurHash3 x64-128.
    Murmur3 = 1,
    /// SipHash-2-4 with 128-bit output, for keys that an adversary chooses. Its key is the seed,
    /// which is stored in the file in the clear: whoever reads the file can forge matches.
    SipHash = 2,
}

impl HashAlgorithm {
    /// Every algorithm.
    pub const ALL: &[Self] = &[Self::Xxh3, Self::Murmur3, Self::SipHash];

    /// The name that [`FromStr`] and `--hash` take.
    pub fn name(self) -> &'static str {
        ["xxh3", "murmur3", "siphash"][self as usize]
    }

    /// The hash of some bytes.
    #[inline(always)]
    pub(crate) fn hash(self, seed: u128, bytes: &[u8]) -> u128 {
        /// A Murmur seed equal to a short key's length makes one half a multiple of the other.
        const ABOVE_ANY_SHORT_LENGTH: u32 = 1 << 31;
        let folded = fold(seed);
        match self {
            Self::Xxh3 => xxh3_128_with_seed(bytes, folded),
            Self::Murmur3 => {
                let seed = folded as u32 ^ (folded >> 32) as u32 | ABOVE_ANY_SHORT_LENGTH;
                murmur3::murmur3_x64_128_of_slice(bytes, seed)
            }
            Self::SipHash => {
                let hash = SipHasher24::new_with_keys(seed as u64, (seed >> 64) as u64).hash(bytes);
                u128::from(hash.h2) << 64 | u128::from(hash.h1)
            }
        }
    }
}

impl fmt::Display for HashAlgorithm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for HashAlgorithm {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|hash| hash.name().eq_ignore_ascii_case(name));
        known.copied().ok_or_else(|| {
            Error::InvalidParameter(format!("no hash {name:?}; choose xxh3, murmur3 or siphash"))
        })
    }
}

/// Everything that decides a key's digest. A digest stands for its key in any filter with an equal
/// value, whatever its size.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Hashing {
    /// The hash.
    pub algorithm: HashAlgorithm,
    /// The seed, or for SipHash the key.
    pub seed: u128,
    /// How text is changed before it is hashed.
    pub normalization: Normalization,
    /// The parts of a text that are ignored.
    pub masks: Masks,
}

/// Leaves out a SipHash seed, which is a secret.
impl fmt::Debug for Hashing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seed: &dyn fmt::Debug =
            if self.algorithm == HashAlgorithm::SipHash { &"secret" } else { &self.seed };
        f.debug_struct("Hashing")
            .field("algorithm", &self.algorithm)
            .field("seed", seed)
            .field("normalization", &self.normalization)
            .field("masks", &self.masks)
            .finish()
    }
}

/// The seed of a hash that takes only 64 bits.
#[inline(always)]
pub(super) fn fold(seed: u128) -> u64 {
    seed as u64 ^ (seed >> 64) as u64
}

pub(crate) fn random_seed() -> Result<u128> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).map_err(|error| {
        Error::io("the random source")(std::io::Error::other(error.to_string()))
    })?;
    Ok(u128::from_le_bytes(bytes))
}
