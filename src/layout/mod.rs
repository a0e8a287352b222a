//! Where the bits of a digest go, what rate that gives, and how large a table must be.

mod model;
mod plan;
mod ribbon;
mod spec;
mod walk;

pub(crate) use plan::check_rate;
#[cfg(feature = "lab")]
pub(crate) use plan::is_paged_by_default;
pub use plan::{MIN_RATE, Plan};
pub(crate) use ribbon::{BAND_SLOTS, Equation, Plane, Ribbon, STRIPE_SLOTS};
pub use spec::{Header, Spec};
pub(crate) use spec::{check_no_differences, difference};
pub(crate) use walk::{Entries, Layout, MAX_BLOCKS_PER_KEY, PAGE_BLOCKS, Walk};
