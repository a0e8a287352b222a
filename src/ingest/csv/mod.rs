//! CSV as spreadsheets save it: rows, cells and the header.

mod header;
mod rows;

pub use header::CsvHeader;
pub(super) use header::Search;
pub(super) use rows::{Cell, RowEnds};
