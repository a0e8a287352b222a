//! The filters under test, behind one trait.

mod blocked;
mod classic;
mod engine;
mod solved;

pub(super) use blocked::{BlockDouble, BlockFree, Register, Split256};
pub use classic::{ClassicFilter, Scheme};
pub(super) use engine::{Engine, Rig, Rigged};
pub(super) use solved::{FUSE_BITS, Fuse, Solved};

use crate::block::Block;

/// What every [`Layout`](super::Layout) and the engine's [`BloomFilter`](crate::BloomFilter) have in
/// common. One that is built once is built again by the first query after an insert.
pub trait Filter: Send + Sync {
    /// Adds a key.
    fn insert(&mut self, key: &[u8]) {
        self.insert_batch(&[key]);
    }

    /// Whether the key may have been added.
    fn contains(&self, key: &[u8]) -> bool {
        let mut found = [false];
        self.contains_batch(&[key], &mut found);
        found[0]
    }

    /// Adds every key, overlapping the cache misses.
    fn insert_batch(&mut self, keys: &[&[u8]]);

    /// Writes to `found` what [`contains`](Self::contains) says of each key.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `keys`.
    fn contains_batch(&self, keys: &[&[u8]], found: &mut [bool]);

    /// The size of the table in bits.
    fn bits(&self) -> u64;
}

/// A filter under measurement.
pub(super) trait Specimen: Filter {
    /// Its table, if a measurement may fill that directly.
    fn table(&mut self) -> Option<&mut [Block]>;
}
