//! Filters and states on disk: their bytes, their locks, and replacing them atomically.

mod access;
pub(crate) mod format;
mod leftovers;
mod lock;
mod store;

pub use format::FileType;
pub use lock::WriteLock;
pub(crate) use store::{replace, with_stored};
