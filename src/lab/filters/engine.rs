//! The engine as one more filter under test.

use super::{Filter, Specimen};
use crate::block::Block;
use crate::error::Result;
use crate::lab::Hash;
use crate::{BloomFilter, Digest, Kind, Plan, SimdLevel};

/// The engine with any hash: its own code for those that it can store, and digests for the rest.
pub(in crate::lab) fn engine(
    plan: &Plan,
    simd: SimdLevel,
    hash: &Hash,
) -> Result<Box<dyn Specimen>> {
    let builder = BloomFilter::builder().hash(hash.stored().unwrap_or_default()).seed(0);
    let mut filter = builder.build_planned(plan)?;
    filter.set_simd_level(simd)?;
    Ok(match hash.stored() {
        Some(_) => Box::new(filter),
        None => Box::new(Prehashed { filter, hash: hash.clone() }),
    })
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

impl Specimen for BloomFilter {
    fn table(&mut self) -> &mut [Block] {
        &mut self.blocks
    }
}

struct Prehashed {
    filter: BloomFilter,
    hash: Hash,
}

impl Prehashed {
    fn digests(&self, keys: &[&[u8]]) -> Vec<Digest> {
        keys.iter().map(|key| Digest::new(Kind::Text, self.hash.digest(key, 0))).collect()
    }
}

impl Filter for Prehashed {
    fn insert_batch(&mut self, keys: &[&[u8]]) {
        self.filter.insert_batch(self.digests(keys));
    }

    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]) {
        self.filter.contains_batch(self.digests(keys), found);
    }

    fn bits(&self) -> u64 {
        self.filter.bits()
    }
}

impl Specimen for Prehashed {
    fn table(&mut self) -> &mut [Block] {
        self.filter.table()
    }
}
