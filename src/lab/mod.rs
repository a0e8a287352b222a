//! Hashes and filter layouts, compared by measurement on your own keys.
//!
//! Nothing here is part of the file format. A [`Lab`] runs on [`KeySet`]s and gives a [`Report`],
//! which prints as tables, serialises, and renders as one HTML page.
//!
//! ```
//! use bloomline::lab::{Hash, KeySet, Lab, Layout};
//!
//! let lab = Lab {
//!     hashes: vec![Hash::Xxh3, Hash::Fnv1a],
//!     layouts: vec![Layout::Engine],
//!     rates: vec![1e-2],
//!     probes: 100_000,
//!     large_table_bytes: 1 << 20,
//! };
//! let keys = KeySet::new("orders", (0..5_000).map(|id| format!("order-{id}")))?;
//! let report = lab.run(&[keys])?;
//! assert!(report.hashes[0].flaws.is_empty());
//! assert!(!report.hashes[1].flaws.is_empty());
//! println!("{report}");
//! # Ok::<(), bloomline::Error>(())
//! ```

mod filters;
mod hashes;
mod keys;
mod layout;
mod measure;
mod model;
mod report;
mod study;

pub use filters::{ClassicFilter, Filter, Scheme};
pub use hashes::{Hash, HashFunction};
pub use keys::{KeySet, KeySummary, Sampler};
pub use layout::Layout;
pub use measure::{
    Avalanche, Bin, Flaw, Halves, Quality, Rate, Scaling, Speed, Timing, Uniformity, Verdict,
};
pub use report::{Configuration, HashReport, Machine, Recommendation, Report, Sweep};
pub use study::Lab;

use crate::error::{Error, Result};

/// The one of `choices` that is called `name`, or an error that lists them.
fn choose<T: Clone + std::fmt::Display>(what: &str, name: &str, choices: &[T]) -> Result<T> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    let known = names.iter().position(|known| known.eq_ignore_ascii_case(name));
    known.map(|index| choices[index].clone()).ok_or_else(|| {
        Error::InvalidParameter(format!("no {what} {name:?}; choose from {}", names.join(", ")))
    })
}

/// A user's text with its control characters spelled out, so that it cannot steer a terminal.
fn printable(text: &str) -> String {
    let spell = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().map(spell).collect()
}
