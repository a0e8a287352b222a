//! Filters and states on disk: their bytes, their locks, and replacing them atomically.

mod access;
mod annex;
mod any;
pub(crate) mod format;
mod leftovers;
mod lock;
mod mapped;
mod piecewise;
mod store;
mod stream;
mod view;

pub use any::AnyFilter;
pub use format::FileType;
pub use lock::WriteLock;
pub use mapped::MappedFilter;
pub(crate) use store::{replace, with_stored};
pub use stream::FilterReader;
pub use view::FilterView;
