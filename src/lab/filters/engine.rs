//! Any layout on the engine's hashing and pipeline, so that layouts differ in nothing else.

use std::ops::Deref;

use super::{Filter, Specimen};
use crate::block::{BLOCK_BYTES, Block};
use crate::error::Result;
use crate::hash::{Hashing, KeyHasher};
use crate::key::{Canonical, Digest, Key, Keys, Kind};
use crate::lab::Hash;
use crate::layout::Walk;
use crate::memory::Blocks;
use crate::probe::{self, Table, TableMut, check_one_answer_per_key};
use crate::simd::{Backend, Lanes};
use crate::{BloomFilter, SimdLevel};

/// The bits that a pattern picks in a block.
pub(in crate::lab) trait Bits: Copy + Send + Sync {
    fn set(self, block: &mut Block, pattern: u64);
    fn holds(self, block: &Block, pattern: u64) -> bool;
}

/// Blocks whose patterns mean what `B` says.
struct Reading<B, T>(B, T);

impl<B: Bits, T: Deref<Target = [Block]>> Table for Reading<B, T> {
    #[inline(always)]
    fn span(&self) -> *const [Block] {
        &raw const *self.1
    }

    #[inline(always)]
    fn holds(&self, _: impl Lanes, block: usize, pattern: u64) -> bool {
        self.0.holds(&self.1[block], pattern)
    }
}

impl<B: Bits> TableMut for Reading<B, &mut [Block]> {
    #[inline(always)]
    fn set(&mut self, _: impl Lanes, block: usize, pattern: u64) {
        self.0.set(&mut self.1[block], pattern);
    }
}

/// Keys as they are for a hash that the engine has, and as digests for any other.
pub(super) struct LabKeys<'a> {
    keys: &'a [&'a [u8]],
    other_hash: Option<&'a Hash>,
}

impl<'a> LabKeys<'a> {
    pub(super) fn new(keys: &'a [&'a [u8]], hash: &'a Hash) -> Self {
        Self { keys, other_hash: hash.stored().is_none().then_some(hash) }
    }
}

impl Keys for LabKeys<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.keys.len()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        Some(match self.other_hash {
            None => Canonical::Bytes(self.keys[index]),
            Some(hash) => {
                Canonical::Hashed(Digest::new(Kind::Text, hash.digest(self.keys[index], 0)))
            }
        })
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        self.keys.look_ahead(start, prefetch);
    }
}

/// A table with the hash of a filter under test, and the kernels to run any layout on it.
pub(in crate::lab) struct Rig {
    pub(super) hash: Hash,
    hasher: KeyHasher,
    pub(super) table: Blocks,
}

impl Rig {
    pub(in crate::lab) fn new(bits: u64, hash: Hash, simd: SimdLevel) -> Result<Self> {
        let algorithm = hash.stored().unwrap_or_default();
        let mut hasher = Hashing { algorithm, ..Hashing::default() }.hasher()?;
        hasher.backend = Backend::new(simd)?;
        Ok(Self { hash, hasher, table: Blocks::zeroed(bits.div_ceil(8 * BLOCK_BYTES as u64))? })
    }

    pub(super) fn insert(&mut self, walk: impl Walk, bits: impl Bits, keys: impl Keys) {
        let source =
            self.hasher.source::<_, false>(keys, probe::looks_ahead(self.table.len() as u64));
        probe::insert(self.hasher.backend, walk, Reading(bits, &mut *self.table), source);
    }

    pub(super) fn contains(
        &self,
        walk: impl Walk,
        bits: impl Bits,
        keys: impl Keys,
        found: &mut [bool],
    ) {
        check_one_answer_per_key(&keys, found);
        let source =
            self.hasher.source::<_, false>(keys, probe::looks_ahead(self.table.len() as u64));
        probe::contains(self.hasher.backend, walk, Reading(bits, &*self.table), source, found);
    }
}

/// A filter whose layout is a walk over digests, and the bits of each entry.
pub(in crate::lab) struct Rigged<W, B> {
    pub(in crate::lab) rig: Rig,
    pub(in crate::lab) walk: W,
    pub(in crate::lab) bits: B,
}

impl<W: Walk + Send + Sync, B: Bits> Filter for Rigged<W, B> {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        let hash = self.rig.hash.clone();
        self.rig.insert(self.walk, self.bits, LabKeys::new(keys, &hash));
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        self.rig.contains(self.walk, self.bits, LabKeys::new(keys, &self.rig.hash), found);
    }

    fn bits(&self) -> u64 {
        8 * size_of_val(&*self.rig.table) as u64
    }
}

impl<W: Walk + Send + Sync, B: Bits> Specimen for Rigged<W, B> {
    fn table(&mut self) -> Option<&mut [Block]> {
        Some(&mut self.rig.table)
    }
}

/// The engine's own filter under any hash.
pub(in crate::lab) struct Engine(pub(in crate::lab) BloomFilter, pub(in crate::lab) Hash);

impl Filter for Engine {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        self.0.insert_batch(LabKeys::new(keys, &self.1));
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        self.0.contains_batch(LabKeys::new(keys, &self.1), found);
    }

    fn bits(&self) -> u64 {
        self.0.bits()
    }
}

impl Specimen for Engine {
    fn table(&mut self) -> Option<&mut [Block]> {
        Some(&mut self.0.blocks)
    }
}

impl Filter for BloomFilter {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        BloomFilter::insert_batch(self, keys);
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        BloomFilter::contains_batch(self, keys, found);
    }

    fn bits(&self) -> u64 {
        self.header.spec.bytes() * 8
    }
}
