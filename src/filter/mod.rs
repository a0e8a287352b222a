//! The filter types that users hold.

mod algebra;
mod atomic;
mod builder;
mod collector;
mod estimate;
mod exclusive;
mod loader;
mod parallel;

pub use algebra::Combine;
pub use atomic::AtomicBloomFilter;
pub use builder::{Builder, DEFAULT_RATE};
pub use collector::Collector;
pub use estimate::Estimate;
pub use exclusive::BloomFilter;
pub use loader::Loader;

use crate::block::BLOCK_BYTES;

/// The blocks in 2 MiB: the unit of checksums, and of parallel work on a whole table.
pub(crate) const PIECE_BLOCKS: usize = (2 << 20) / BLOCK_BYTES;

pub(crate) use parallel::map_pieces;
