//! A cache-line Bloom filter engine.

mod block;
mod count;
mod dedup;
mod error;
mod filter;
mod format;
mod hash;
#[cfg(feature = "ingest")]
pub mod ingest;
mod key;
#[cfg(feature = "lab")]
pub mod lab;
mod memory;
mod probe;
mod simd;
mod sizing;
mod spec;
mod store;

pub use count::parse_count;
pub use dedup::{Clock, DEFAULT_DEDUP_RATE, DedupOptions, DedupStats, Deduper, GrowingFilter};
pub use error::{Error, Result};
pub use filter::{Assembler, Router, SliceBuilder, Slicing};
pub use filter::{
    AtomicBloomFilter, BloomFilter, Builder, Collector, Combine, DEFAULT_RATE, Estimate, Loader,
};
pub use format::FileType;
pub use hash::{HashAlgorithm, KeyHasher};
#[cfg(feature = "serde")]
pub use key::Serialized;
pub use key::{
    Absent, Canonical, Decimal, Digest, Encoder, Key, Keys, Kind, Kinds, Normalization, Structured,
    Value, keys_from_fn,
};
pub use simd::SimdLevel;
pub use sizing::{MIN_RATE, Plan};
pub use spec::{Header, Spec};
pub use store::WriteLock;
