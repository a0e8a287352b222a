//! Records and their keys from files and pipes, in order, on every core. It knows no filter.
//!
//! Readers cut the inputs into chunks of whole records, several inputs at once; in a plain file they
//! only find where the chunks end. Workers find the keys in each chunk and run the caller's function
//! on the resulting [`Batch`]. The calling thread then gets the batches in the input's order. What
//! waits for it is bounded.
//!
//! A [`Rule`] cuts records and picks their fields. The [`Masks`](crate::Masks) and the
//! [`Normalization`](crate::Normalization) of the filter that gets the keys do the rest.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use bloomline::ingest::{Event, Fields, Ingest, Rule, Source};
//!
//! let log = "{\"user\": {\"id\": \"ada\"}}\n{\"user\": {\"id\": \"bo\"}}\n";
//! let rule = Rule::new(Fields::Json(vec!["user.id".into()]));
//!
//! let mut filter = bloomline::BloomFilter::new(100, 1e-6)?;
//! Ingest::new(vec![Source::reader("log", log.as_bytes())], rule)?.run(
//!     |_batch| (),
//!     |event| {
//!         if let Event::Batch(batch, ()) = event {
//!             batch.check_well_formed()?;
//!             filter.insert_batch(batch.keys());
//!         }
//!         Ok::<_, bloomline::Error>(ControlFlow::Continue(()))
//!     },
//! )?;
//! assert!(filter.contains("ada"));
//! # Ok::<(), bloomline::Error>(())
//! ```

mod assemble;
mod batch;
mod chunks;
mod csv;
mod cut;
mod decode;
mod extract;
mod feed;
mod field;
mod folders;
mod json;
mod listed;
mod marks;
#[cfg(feature = "parquet")]
mod parquet;
mod parts;
mod pick;
mod pipeline;
mod reader;
mod relay;
mod rule;
mod shown;
mod source;
mod tally;
mod time;
mod turns;
mod typed;
mod wording;
mod years;

pub use batch::{Batch, Summary};
pub use csv::CsvHeader;
pub use pipeline::{Event, Ingest};
pub use rule::{Fields, KindRule, Quotes, Rule};
pub use source::Source;
pub use time::TimeFormat;
