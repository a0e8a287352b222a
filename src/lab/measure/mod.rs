//! The instruments: each measures one thing about one hash or one filter.

mod avalanche;
mod quality;
mod rate;
mod scaling;
mod timing;
mod uniformity;

pub(super) use avalanche::INPUT_BITS;
pub use avalanche::{Avalanche, Halves};
pub use quality::{Flaw, Quality};
pub(super) use rate::{MIN_CAPACITY, MIN_HITS, TOLERANCE, capacity_for};
pub use rate::{Rate, Verdict};
pub use scaling::Scaling;
pub use timing::{Speed, Timing};
pub(super) use timing::{TABLE_BYTES_PER_SOLVED_KEY, Workload, nanoseconds_by_length};
pub use uniformity::{Bin, Uniformity};

/// How often one test may flag a perfect hash. A default run makes about a hundred.
const FALSE_ALARM: f64 = 1e-5;
