//! A cache-line Bloom filter engine: no false negative, the rate that you ask for, and batch calls
//! that run at the speed of memory.
//!
//! ```
//! use bloomline::BloomFilter;
//!
//! let mut filter = BloomFilter::new(1_000_000, 1e-6)?;
//! filter.insert("alice");
//! filter.par_insert(0..500_000);
//! assert!(filter.contains("alice") && filter.contains(7) && !filter.contains("7"));
//! # Ok::<(), bloomline::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Hold a known number of keys | [`BloomFilter`]; [`Builder`] for other settings, [`Plan`] for its size |
//! | Insert and query from many threads at once | [`AtomicBloomFilter`] |
//! | Ship a set that never changes, in a third less room | [`CompactFilter`]; [`AnyFilter`] loads either type |
//! | Find listed addresses, domains and ids anywhere in a text | [`TokenList`] and [`Scanner`] |
//! | Ask a saved filter without copying it | [`FilterView`] for bytes, [`MappedFilter`] for a file |
//! | Build with no count | [`Collector`] for one of the right size at the end, [`GrowingFilter`] to query meanwhile |
//! | Build a filter that is larger than memory | [`Collector::save`] |
//! | Drop repeats from a stream | [`Deduper`] |
//! | Build one filter on many machines | [`BloomFilter::union`], or [`Slicing`] |
//! | Use your own types as keys | [`Key`], [`Value`], [`WriteBytes`], and [`keys_from_fn`] for a batch |
//!
//! | Feature | Adds |
//! |---|---|
//! | `serde` | Keys from `Serialize` types, and filters inside serde documents |
//! | `uuid` | `uuid::Uuid` as a key |
//! | `regex` | Regular expressions as [`Masks`], and the filters that have such |
//! | `arrow` | `ArrowKeys`: Arrow columns as batches of keys |
//! | `parquet` | Parquet files in `ingest`, with `arrow` |
//! | `ingest` | The `ingest` module: keys from lines, CSV and JSON Lines, plain or compressed |
//! | `lab` | The `lab` module: hashes and layouts, compared by measurement |
//! | `cli` (default) | The `bloomline` command, with `ingest`, `parquet` and `lab` |

#[cfg(feature = "arrow")]
mod arrow;
mod block;
mod bulk;
mod compact;
mod count;
mod dedup;
mod error;
mod file;
mod filter;
mod hash;
#[cfg(feature = "ingest")]
pub mod ingest;
mod key;
#[cfg(feature = "lab")]
pub mod lab;
mod layout;
mod machine;
mod memory;
mod probe;
mod provenance;
mod scan;
mod simd;
mod slices;

#[cfg(feature = "arrow")]
pub use arrow::ArrowKeys;
pub use bulk::Loader;
pub use compact::{CompactFilter, CompactPlan};
pub use count::parse_count;
pub use dedup::{
    Clock, DedupOptions, DedupStats, Deduper, GrowingFilter, Keyless, Screen, Screened,
};
pub use error::{Error, Result};
pub use file::{AnyFilter, FileType, FilterReader, FilterView, MappedFilter, WriteLock};
pub use filter::{
    AtomicBloomFilter, BloomFilter, Builder, CapacityWatch, Collector, Combine, DEFAULT_RATE,
    DEFAULT_TOKEN_RATE, Estimate, Filter,
};
pub use hash::{HashAlgorithm, Hashing, KeyHasher};
#[cfg(feature = "regex")]
pub use key::Pattern;
#[cfg(feature = "serde")]
pub use key::Serialized;
pub use key::{
    Absent, Canonical, Decimal, Digest, Eight, Encoder, Key, Keys, Kind, Kinds, Mask, Masks,
    Normalization, Scaled, Shape, Structured, Tokens, Value, WriteBytes, keys_from_fn,
};
pub use layout::{Header, MIN_RATE, Plan, Spec};
pub use machine::check_available_memory;
pub use scan::{Hit, Scanner, TokenList};
pub use simd::SimdLevel;
pub use slices::{Assembler, Router, SliceBuilder, Slicing};

/// Runs the Rust examples in the manual.
#[cfg(all(doctest, feature = "lab", feature = "serde"))]
#[doc = include_str!("../docs/format.md")]
#[doc = include_str!("../docs/keys.md")]
#[doc = include_str!("../docs/pipelines.md")]
#[doc = include_str!("../docs/rust.md")]
#[doc = include_str!("../docs/tradeoffs.md")]
struct Manual;
