//! The filter types that users hold.

mod algebra;
mod answers;
mod atomic;
mod builder;
mod collector;
mod estimate;
mod exclusive;
mod parallel;
mod rules;

pub use algebra::Combine;
pub use answers::Filter;
pub(crate) use answers::{answer_in_batches, for_each_batch, matching, par_contains};
pub use atomic::AtomicBloomFilter;
pub use builder::{Builder, DEFAULT_RATE, DEFAULT_TOKEN_RATE};
pub use collector::Collector;
pub(crate) use collector::Segments;
pub(crate) use estimate::Census;
pub use estimate::Estimate;
pub use exclusive::BloomFilter;
pub use rules::CapacityWatch;
