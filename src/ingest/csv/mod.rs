//! CSV as spreadsheets, feeds and web servers write it: rows, cells and the header.

mod ends;
mod header;
mod names;
mod rows;
mod search;

pub(super) use ends::{QUOTE_STILL_OPEN, RowEnds, Strays};
pub use header::CsvHeader;
pub(super) use header::Interruption;
pub(super) use rows::{Cell, Row};
pub(super) use search::find_header;
