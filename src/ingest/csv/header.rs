//! Finding the header, and with it the delimiter: it is the first row that names every column asked.

use std::sync::Arc;

use super::rows::Dialect;
use crate::error::{Error, Result};

/// In order of preference when two give as many columns.
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// How many rows with text may stand above the header.
const MAX_TITLE_ROWS: usize = 20;

/// The header row of one CSV input.
#[derive(Debug)]
pub struct CsvHeader {
    origin: Arc<str>,
    row: Vec<u8>,
    names: Vec<String>,
    pub(in crate::ingest) dialect: Dialect,
    /// The index of each column that was asked for.
    pub(in crate::ingest) columns: Vec<usize>,
    /// The bytes and the lines from the start of the input to the end of the header.
    pub(in crate::ingest) end: usize,
    pub(in crate::ingest) lines: u64,
}

impl CsvHeader {
    /// The row as it was written, with its line ending.
    pub fn row(&self) -> &[u8] {
        &self.row
    }

    /// Fails unless rows under `other` could stand under this header.
    pub fn check_same_columns(&self, other: &Self) -> Result<()> {
        let named = |header: &Self| {
            header.names[..header.named_width()].iter().map(|name| fold(name)).collect::<Vec<_>>()
        };
        let reason = if named(self) != named(other) {
            format!(
                "its columns ({}) differ from those of {} ({})",
                list(&other.names),
                self.origin,
                list(&self.names)
            )
        } else if self.dialect.delimiter != other.dialect.delimiter {
            format!(
                "its columns are separated by {:?}, those of {} by {:?}",
                char::from(other.dialect.delimiter),
                self.origin,
                char::from(self.dialect.delimiter)
            )
        } else {
            return Ok(());
        };
        Err(Error::Input {
            origin: other.origin.to_string(),
            line: Some(other.lines),
            reason: format!("{reason}; run the files one by one"),
        })
    }

    pub(in crate::ingest) fn width(&self) -> usize {
        self.names.len()
    }

    /// Spreadsheets add empty columns on the right.
    fn named_width(&self) -> usize {
        self.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

fn fold(name: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    name.trim().to_lowercase().nfc().collect()
}

fn list(names: &[String]) -> String {
    crate::ingest::tally::list_names(names.iter().map(|name| name.trim()))
}

/// A row that may be the header, as one delimiter reads it.
struct Candidate {
    dialect: Dialect,
    start: usize,
    end: usize,
    lines: u64,
    names: Vec<String>,
}

impl Candidate {
    fn filled(&self) -> usize {
        self.names.iter().filter(|name| !name.trim().is_empty()).count()
    }

    /// The columns that `wanted` may mean: those spelt exactly so, or else those spelt nearly so.
    fn matches(&self, wanted: &str) -> Vec<usize> {
        let find = |same: &dyn Fn(&str) -> bool| {
            (0..self.names.len()).filter(|&index| same(&self.names[index])).collect::<Vec<_>>()
        };
        let (exact, folded) = (find(&|name| name.trim() == wanted.trim()), fold(wanted));
        if exact.is_empty() { find(&|name| fold(name) == folded) } else { exact }
    }

    fn count_found(&self, wanted: &[String]) -> usize {
        wanted.iter().filter(|name| !self.matches(name).is_empty()).count()
    }
}

/// The first rows with text in them.
fn candidates(bytes: &[u8], dialect: Dialect) -> Vec<Candidate> {
    let (mut found, mut start, mut lines) = (Vec::new(), 0, 0);
    dialect.for_each_row(bytes, |row| {
        lines += 1 + row.inner_lines;
        if found.len() <= MAX_TITLE_ROWS
            && !row.cells.iter().all(|cell| dialect.is_blank(bytes, cell))
        {
            let name = |raw: &std::ops::Range<usize>| {
                let mut name = Vec::new();
                dialect.cell(bytes, raw.clone()).append_to(bytes, &mut name);
                String::from_utf8_lossy(&name).into_owned()
            };
            let spaced = row.cells.len() > 1
                && row.cells[1..].iter().all(|raw| bytes[raw.clone()].starts_with(b" "));
            found.push(Candidate {
                dialect: Dialect { spaced, ..dialect },
                start,
                end: row.end,
                lines,
                names: row.cells.iter().map(name).collect(),
            });
        }
        start = row.end;
    });
    found
}

pub(in crate::ingest) enum Search {
    Found(CsvHeader),
    NeedsMore,
    /// The input has no row with text.
    Empty,
    Failed(String),
}

impl Search {
    /// Looks in the first lines of an input, which are all of it if `ended`.
    pub(in crate::ingest) fn run(
        origin: &Arc<str>,
        bytes: &[u8],
        wanted: &[String],
        ended: bool,
    ) -> Self {
        let readings =
            DELIMITERS.map(|delimiter| candidates(bytes, Dialect { delimiter, spaced: true }));
        let rows = || readings.iter().flatten();
        let rows_seen = readings.iter().map(Vec::len).max().unwrap_or(0);
        let complete = |row: &&Candidate| row.count_found(wanted) == wanted.len();
        // Of the readings of one row, the one with the most columns has the true delimiter.
        let first_complete = |from: usize| {
            rows()
                .filter(|row| row.start >= from)
                .filter(complete)
                .min_by_key(|row| (row.start, usize::MAX - row.names.len()))
        };
        let Some(mut header) = first_complete(0) else {
            return match rows()
                .rev()
                .max_by_key(|row| (row.count_found(wanted), row.filled(), usize::MAX - row.start))
            {
                _ if !ended && rows_seen <= MAX_TITLE_ROWS => Self::NeedsMore,
                None if bytes.contains(&b'"')
                    && !bytes
                        .iter()
                        .all(|byte| b"\",;|".contains(byte) || byte.is_ascii_whitespace()) =>
                {
                    Self::Failed("a quote in the header is never closed".into())
                }
                None => Self::Empty,
                Some(likeliest) => Self::Failed(missing_column(likeliest, wanted)),
            };
        };
        // A value that happens to spell the name must not turn the rows above it into a title.
        let above = rows().filter(|row| {
            row.dialect.delimiter == header.dialect.delimiter && row.start <= header.start
        });
        let mut below = header;
        for row in above.rev().skip(1) {
            if row.end < below.start {
                break;
            }
            if row.filled() >= header.filled().max(2) {
                let likeliest = rows()
                    .rev()
                    .filter(|row| !complete(row))
                    .max_by_key(|row| (row.filled(), usize::MAX - row.start));
                return Self::Failed(
                    missing_column(likeliest.unwrap_or(row), wanted)
                        + "; if that is a title, put an empty row under it",
                );
            }
            below = row;
        }
        // One name alone may be a title, such as "Email" above "id,email".
        if header.filled() == 1 {
            let Some(next) = rows()
                .map(|row| row.start)
                .filter(|&start| start >= header.end)
                .min()
                .or(ended.then_some(bytes.len()))
            else {
                return Self::NeedsMore;
            };
            header = first_complete(next)
                .filter(|row| row.start == next && row.filled() > 1)
                .unwrap_or(header);
        }
        let mut columns = Vec::new();
        for name in wanted {
            match header.matches(name)[..] {
                [column] => columns.push(column),
                _ => {
                    return Self::Failed(format!(
                        "more than one column is named {name:?}; rename one"
                    ));
                }
            }
        }
        let dialect = if header.names.len() == 1 {
            Dialect { delimiter: b'\n', spaced: false }
        } else {
            header.dialect
        };
        let row = bytes[header.start..header.end].to_vec();
        Self::Found(CsvHeader {
            origin: origin.clone(),
            row,
            names: header.names.clone(),
            dialect,
            columns,
            end: header.end,
            lines: header.lines,
        })
    }
}

fn missing_column(header: &Candidate, wanted: &[String]) -> String {
    let name = wanted.iter().find(|name| header.matches(name).is_empty()).unwrap_or(&wanted[0]);
    let hint = match header.names.concat() {
        text if text.contains('\0') => {
            "; it looks like UTF-16 with no byte-order mark, so save it as UTF-8"
        }
        text if text.contains(char::REPLACEMENT_CHARACTER) => {
            "; it is not UTF-8, so save it as UTF-8"
        }
        _ => "",
    };
    format!("no column {name:?}; the header has {}{hint}", list(&header.names))
}
