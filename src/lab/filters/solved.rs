//! Filters that are solved for all their keys at once. They keep the digests, and solve when asked.

use std::sync::OnceLock;

use xorf::{BinaryFuse8, BinaryFuse16, BinaryFuse32};

use super::engine::LabKeys;
use super::{Filter, Specimen};
use crate::block::Block;
use crate::key::{Digest, Kind, keys_from_fn};
use crate::lab::Hash;
use crate::layout::{MIN_RATE, Ribbon};
use crate::probe::check_one_answer_per_key;
use crate::{BloomFilter, CompactFilter};

/// The fingerprint widths that the xorf crate has.
pub(in crate::lab) const FUSE_BITS: [u32; 3] = [8, 16, 32];

pub(in crate::lab) trait Solution: Send + Sync + Sized {
    /// `None` if the digests are too much alike.
    fn of(digests: &[u128], bits: u32, hash: &Hash) -> Option<Self>;
    fn ask(&self, keys: &[&[u8]], hash: &Hash, found: &mut [bool]);
    fn bits(&self) -> u64;
}

pub(in crate::lab) struct Solved<S> {
    fingerprint_bits: u32,
    hash: Hash,
    digests: Vec<u128>,
    solution: OnceLock<Option<S>>,
}

impl<S: Solution> Solved<S> {
    pub(in crate::lab) fn new(fingerprint_bits: u32, hash: Hash) -> Self {
        Self { fingerprint_bits, hash, digests: Vec::new(), solution: OnceLock::new() }
    }

    fn solution(&self) -> Option<&S> {
        self.solution
            .get_or_init(|| S::of(&self.digests, self.fingerprint_bits, &self.hash))
            .as_ref()
    }
}

impl<S: Solution> Filter for Solved<S> {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        self.digests.extend(keys.iter().map(|key| self.hash.digest(key, 0)));
        self.solution.take();
    }

    /// With no solution it finds every key, and so shows as missing its rate.
    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        match self.solution() {
            Some(solution) => solution.ask(keys, &self.hash, found),
            None => found.fill(true),
        }
    }

    fn bits(&self) -> u64 {
        self.solution().map_or(0, S::bits)
    }
}

impl<S: Solution> Specimen for Solved<S> {
    fn table(&mut self) -> Option<&mut [Block]> {
        None
    }
}

impl Solution for CompactFilter {
    fn of(digests: &[u128], bits: u32, hash: &Hash) -> Option<Self> {
        let builder = BloomFilter::builder().hash(hash.stored().unwrap_or_default()).seed(0);
        let keys =
            keys_from_fn(digests.len(), |index| Some(Digest::new(Kind::Text, digests[index])));
        builder.rate(Ribbon::rate_of(bits).max(MIN_RATE)).build_compact(keys).ok()
    }

    fn ask(&self, keys: &[&[u8]], hash: &Hash, found: &mut [bool]) {
        self.contains_batch(LabKeys::new(keys, hash), found);
    }

    fn bits(&self) -> u64 {
        8 * self.header().spec.bytes()
    }
}

pub(in crate::lab) struct Fuse(Box<dyn FuseOfAnyWidth>, u32);

trait FuseOfAnyWidth: xorf::Filter<u64> + Send + Sync {
    fn ask(&self, keys: &[&[u8]], hash: &Hash, found: &mut [bool]) {
        // Hashing first leaves a short loop, in which the misses of many keys overlap.
        let halves: Vec<u64> = keys.iter().map(|key| hash.halves(key, 0).0).collect();
        found.iter_mut().zip(&halves).for_each(|(found, half)| *found = self.contains(half));
    }
}

impl<F: xorf::Filter<u64> + Send + Sync> FuseOfAnyWidth for F {}

impl Solution for Fuse {
    fn of(digests: &[u128], bits: u32, _: &Hash) -> Option<Self> {
        // The crate takes distinct integers.
        let mut keys: Vec<u64> = digests.iter().map(|&digest| digest as u64).collect();
        keys.sort_unstable();
        keys.dedup();
        let filter: Box<dyn FuseOfAnyWidth> = match bits {
            8 => Box::new(BinaryFuse8::try_from(keys).ok()?),
            16 => Box::new(BinaryFuse16::try_from(keys).ok()?),
            _ => Box::new(BinaryFuse32::try_from(keys).ok()?),
        };
        Some(Self(filter, bits))
    }

    fn ask(&self, keys: &[&[u8]], hash: &Hash, found: &mut [bool]) {
        self.0.ask(keys, hash, found);
    }

    fn bits(&self) -> u64 {
        self.0.len() as u64 * u64::from(self.1)
    }
}
