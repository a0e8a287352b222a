//! The hashes under test, each as a seeded function from bytes to 128 bits.

use std::fmt;
use std::hash::Hasher as _;
use std::str::FromStr;
use std::sync::Arc;

use rapidhash::v3::{RapidSecrets, rapidhash_v3_seeded};
use sha2::Digest as _;

use crate::error::{Error, Result};
use crate::hash::HashAlgorithm;

/// A hash of your own, to be tested as [`Hash::custom`].
pub trait HashFunction: Send + Sync {
    /// What reports call it.
    fn name(&self) -> &str;

    /// The digest of `key`: h1 in the low half and h2 in the high. The seed is 0 except under
    /// [`Scheme::Independent`](super::Scheme::Independent), which gives each probe its own.
    fn hash(&self, key: &[u8], seed: u64) -> u128;
}

/// A hash that the lab can test.
#[derive(Clone)]
#[non_exhaustive]
pub enum Hash {
    /// xxh3-128, the engine's default.
    Xxh3,
    /// MurmurHash3 x64-128.
    Murmur3,
    /// SipHash-2-4 with 128-bit output.
    SipHash,
    /// 64-bit FNV-1a as h1; h2 is mixed from it.
    Fnv1a,
    /// rapidhash V3 as h1; h2 is mixed from it.
    Rapid,
    /// CityHash128, version 1.1.
    City,
    /// The first 128 bits of SHA-256.
    Sha256,
    /// 32-bit MurmurHash3 under two seeds, joined as h1; h2 is mixed from it.
    Murmur32Pair,
    /// A hash of your own.
    Custom(Arc<dyn HashFunction>),
}

impl Hash {
    /// Every hash that comes with the lab.
    pub const BUILT_IN: &[Self] = &[
        Self::Xxh3,
        Self::Murmur3,
        Self::SipHash,
        Self::Fnv1a,
        Self::Rapid,
        Self::City,
        Self::Sha256,
        Self::Murmur32Pair,
    ];

    /// Wraps a hash of your own.
    pub fn custom(function: impl HashFunction + 'static) -> Self {
        Self::Custom(Arc::new(function))
    }

    /// The same hash in the engine, if a filter can be stored with it.
    pub(super) fn stored(&self) -> Option<HashAlgorithm> {
        match self {
            Self::Xxh3 => Some(HashAlgorithm::Xxh3),
            Self::Murmur3 => Some(HashAlgorithm::Murmur3),
            Self::SipHash => Some(HashAlgorithm::SipHash),
            _ => None,
        }
    }

    /// The halves h1 and h2.
    #[inline(always)]
    pub(super) fn halves(&self, key: &[u8], seed: u64) -> (u64, u64) {
        let digest = self.digest(key, seed);
        (digest as u64, (digest >> 64) as u64)
    }

    #[inline(never)]
    pub(super) fn digest(&self, key: &[u8], seed: u64) -> u128 {
        match self {
            Self::Xxh3 => HashAlgorithm::Xxh3.hash(seed.into(), key),
            Self::Murmur3 => HashAlgorithm::Murmur3.hash(seed.into(), key),
            Self::SipHash => HashAlgorithm::SipHash.hash(seed.into(), key),
            Self::Fnv1a => {
                let mut hasher =
                    fnv::FnvHasher::with_key(fnv::FnvHasher::default().finish() ^ seed);
                hasher.write(key);
                widen(hasher.finish())
            }
            Self::Rapid => widen(rapidhash_v3_seeded(key, &RapidSecrets::seed_cpp(seed))),
            Self::City if seed == 0 => cityhash_rs::cityhash_110_128(key),
            // The crate takes no seed, so it goes in front of the key.
            Self::City => cityhash_rs::cityhash_110_128(&[&seed.to_le_bytes(), key].concat()),
            Self::Sha256 => {
                let mut hasher = sha2::Sha256::new();
                if seed != 0 {
                    hasher.update(seed.to_le_bytes());
                }
                bytemuck::pod_read_unaligned(&hasher.chain_update(key).finalize()[..16])
            }
            Self::Murmur32Pair => {
                let seed = (seed ^ seed >> 32) as u32 | 1 << 31;
                let [high, low] =
                    [seed, !seed].map(|seed| u64::from(murmur3::murmur3_32_of_slice(key, seed)));
                widen(high << 32 | low)
            }
            Self::Custom(function) => function.hash(key, seed),
        }
    }
}

/// A 64-bit hash stays as it is in h1, where the tests see its flaws.
fn widen(hash: u64) -> u128 {
    u128::from(mix(hash)) << 64 | u128::from(hash)
}

/// The finaliser of SplitMix64: a bijection that keeps 0 and scatters everything else.
#[inline(always)]
pub(super) fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let word = (word ^ word >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    word ^ word >> 31
}

/// The name that [`FromStr`] and `--hash` take.
impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Xxh3 => HashAlgorithm::Xxh3.fmt(f),
            Self::Murmur3 => HashAlgorithm::Murmur3.fmt(f),
            Self::SipHash => HashAlgorithm::SipHash.fmt(f),
            Self::Fnv1a => f.write_str("fnv1a"),
            Self::Rapid => f.write_str("rapidhash"),
            Self::City => f.write_str("city"),
            Self::Sha256 => f.write_str("sha256"),
            Self::Murmur32Pair => f.write_str("murmur32x2"),
            Self::Custom(function) => f.write_str(&super::printable(function.name())),
        }
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Hash {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        super::choose("hash", name, Self::BUILT_IN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fnv_and_sha_give_their_published_values() {
        assert_eq!(Hash::Fnv1a.halves(b"a", 0).0, 0xAF63_DC4C_8601_EC8C);
        let sha = Hash::Sha256.digest(b"abc", 0).swap_bytes();
        assert_eq!(sha, 0xBA78_16BF_8F01_CFEA_4141_40DE_5DAE_2223);
    }

    #[test]
    fn every_hash_uses_its_seed() {
        for hash in Hash::BUILT_IN {
            assert_ne!(hash.digest(b"key", mix(1)), hash.digest(b"key", mix(2)), "{hash}");
        }
    }
}
