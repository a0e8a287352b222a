//! The hot path: digests to entries, and entries through the prefetch pipeline.
//!
//! Everything here is written once, over any back end, layout, source of digests and kind of table.

mod gather;
mod insert;
mod pipeline;
mod prober;
mod query;
mod ribbon;
mod table;

pub(crate) use prober::{Asks, Prober, check_one_answer_per_key};
pub(crate) use ribbon::Solution;
#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) use table::Line;
pub(crate) use table::{Lines, Settable, SharedLine};
#[cfg(feature = "lab")]
pub(crate) use {
    insert::insert,
    prober::looks_ahead,
    query::contains,
    table::{Table, TableMut},
};
