//! The library through its public API. One binary, since each would compile the kernels again.

mod algebra;
mod call_styles;
mod collector;
mod compact;
mod concurrency;
mod damage;
mod dedup;
mod dedup_memory;
mod dedup_state;
mod dedup_window;
mod files;
mod golden;
mod growth;
mod in_place;
mod keys;
mod rate;
mod reference;
#[cfg(feature = "serde")]
mod serde;
mod shapes;
mod sizing;
mod support;
