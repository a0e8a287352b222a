//! Cutting CSV into rows and cells. The `csv` crate is the oracle in the tests; it cannot do this
//! job, because it neither reports an unclosed quote nor finds row ends without parsing every cell.

use std::ops::Range;

use memchr::{memchr, memchr2, memrchr2};

use crate::ingest::marks::for_each_mark;

const QUOTE: u8 = b'"';

/// The rest of a wider row is one cell, so that a line of delimiters cannot take 16 times its size.
const MAX_CELLS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ingest) struct Dialect {
    /// A file of one column has none, and uses LF here.
    pub(super) delimiter: u8,
    /// A space follows each delimiter, and is not part of the cell.
    pub(super) spaced: bool,
}

/// Whether the scan is inside quotes. A quote opens only at the start of a cell, so that the one
/// in `5" disk` swallows nothing.
#[derive(Clone, Copy, Debug, Default)]
struct Quoting {
    open: bool,
    /// The position after the last closing quote, where another quote makes an escaped one.
    after_close: usize,
}

impl Quoting {
    #[inline(always)]
    fn quote_at(&mut self, bytes: &[u8], at: usize, dialect: Dialect) {
        if self.open {
            *self = Self { open: false, after_close: at + 1 };
        } else {
            self.open = at == self.after_close
                || match bytes[..at] {
                    [.., before, b' '] if dialect.spaced => before == dialect.delimiter,
                    [.., before] => {
                        before == dialect.delimiter || before == b'\n' || before == b'\r'
                    }
                    [] => true,
                };
        }
    }
}

/// Finds where whole rows end in a buffer that starts on a row and keeps growing.
#[derive(Debug, Default)]
pub(in crate::ingest) struct RowEnds {
    quoting: Quoting,
    scanned: usize,
}

impl RowEnds {
    /// The end of the last whole row among the bytes that are new since the last call.
    pub(in crate::ingest) fn last(&mut self, bytes: &[u8], dialect: Dialect) -> Option<usize> {
        // A final CR may be half of a CRLF.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        let start = std::mem::replace(&mut self.scanned, bytes.len());
        let fresh = &bytes[start..];
        if memchr(QUOTE, fresh).is_none() {
            return memrchr2(b'\n', b'\r', fresh)
                .filter(|_| !self.quoting.open)
                .map(|at| start + at + 1);
        }
        let (mut quoting, mut end) = (self.quoting, None);
        for_each_mark(fresh, [QUOTE, b'\n', b'\r'], |at| match fresh[at] {
            QUOTE => quoting.quote_at(bytes, start + at, dialect),
            _ if quoting.open => {}
            _ => end = Some(start + at + 1),
        });
        self.quoting = quoting;
        end
    }

    pub(in crate::ingest) fn is_inside_quotes(&self) -> bool {
        self.quoting.open
    }
}

pub(in crate::ingest) struct Row<'a> {
    /// The position after its line ending.
    pub(in crate::ingest) end: usize,
    pub(in crate::ingest) cells: &'a [Range<usize>],
    /// The line breaks inside its quotes.
    pub(in crate::ingest) inner_lines: u64,
}

/// The text of a cell, as a range of the buffer.
pub(in crate::ingest) enum Cell {
    Plain(Range<usize>),
    /// Its quotes are doubled.
    Escaped(Range<usize>),
    /// It starts with a quote but is not quoted, as in `"Weird Al" Yankovic`.
    Stray(Range<usize>),
}

impl Cell {
    pub(in crate::ingest) fn append_to(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Plain(text) | Self::Stray(text) => out.extend_from_slice(&bytes[text]),
            Self::Escaped(text) => {
                let mut rest = &bytes[text];
                while let Some(at) = memchr(QUOTE, rest) {
                    out.extend_from_slice(&rest[..=at]);
                    rest = &rest[at + 2..];
                }
                out.extend_from_slice(rest);
            }
        }
    }
}

impl Dialect {
    /// Visits each whole row of `bytes`, which start on a row.
    #[inline(always)]
    pub(in crate::ingest) fn for_each_row(self, bytes: &[u8], mut visit: impl FnMut(Row<'_>)) {
        let (mut quoting, mut cells, mut cell_start, mut inner_lines) =
            (Quoting::default(), Vec::new(), 0, 0);
        for_each_mark(
            bytes,
            [self.delimiter, QUOTE, b'\n', b'\r'],
            #[inline(always)]
            |at| match bytes[at] {
                QUOTE => quoting.quote_at(bytes, at, self),
                mark if quoting.open => {
                    inner_lines += u64::from(
                        mark == b'\n' || (mark == b'\r' && bytes.get(at + 1) != Some(&b'\n')),
                    );
                }
                // The LF of a CRLF.
                _ if at < cell_start => {}
                mark if cells.len() == MAX_CELLS && mark != b'\n' && mark != b'\r' => {}
                mark => {
                    cells.push(cell_start..at);
                    cell_start = at + 1;
                    if mark == b'\n' || mark == b'\r' {
                        cell_start +=
                            usize::from(mark == b'\r' && bytes.get(at + 1) == Some(&b'\n'));
                        visit(Row {
                            end: cell_start,
                            cells: &cells,
                            inner_lines: std::mem::take(&mut inner_lines),
                        });
                        cells.clear();
                    }
                }
            },
        );
    }

    #[inline]
    pub(in crate::ingest) fn cell(self, bytes: &[u8], mut raw: Range<usize>) -> Cell {
        raw.start += usize::from(self.spaced && bytes[raw.clone()].starts_with(b" "));
        if !bytes[raw.clone()].starts_with(b"\"") {
            return Cell::Plain(raw);
        }
        let [QUOTE, inner @ .., QUOTE] = bytes[raw.clone()].trim_ascii_end() else {
            return Cell::Stray(raw);
        };
        let text = raw.start + 1..raw.start + 1 + inner.len();
        if memchr(QUOTE, inner).is_none() {
            Cell::Plain(text)
        } else if inner.chunk_by(|a, b| a == b).all(|run| run[0] != QUOTE || run.len() % 2 == 0) {
            Cell::Escaped(text)
        } else {
            Cell::Stray(raw)
        }
    }

    /// Whether a quote was left open and ran on into later rows, until another happened to close it.
    pub(in crate::ingest) fn has_runaway_quote(self, bytes: &[u8], row: &Row<'_>) -> bool {
        let ran_away = |raw: &Range<usize>| matches!(self.cell(bytes, raw.clone()), Cell::Stray(text) if memchr2(b'\n', b'\r', &bytes[text.clone()]).is_some());
        row.inner_lines > 0 && row.cells.iter().any(ran_away)
    }

    pub(in crate::ingest) fn is_blank(self, bytes: &[u8], raw: &Range<usize>) -> bool {
        matches!(self.cell(bytes, raw.clone()), Cell::Plain(text) if bytes[text.clone()].trim_ascii().is_empty())
    }
}
