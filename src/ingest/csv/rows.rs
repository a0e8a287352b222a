//! Cutting CSV into rows and cells. The `csv` crate is the oracle in the tests; it cannot do this
//! job, because it neither reports an unclosed quote nor finds row ends without parsing every cell.

use std::mem::take;
use std::ops::Range;

use memchr::{memchr, memchr2};

use crate::ingest::marks::{for_each_mark, for_each_window};

pub(super) const QUOTE: u8 = b'"';

/// The rest of a wider row is one cell, so that a line of delimiters cannot take 16 times its size.
const MAX_CELLS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::ingest) struct Dialect {
    /// A file of one column has none, and uses LF here.
    pub(super) delimiter: u8,
    /// A space follows each delimiter, and is not part of the cell.
    pub(super) spaced: bool,
    pub(super) has_quotes: bool,
    pub(super) comments: Comments,
}

/// Which lines that start with `#` are comments. The header tells, by being one itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comments {
    None,
    /// Those that lack the header's number of cells, since a value may start with `#` too.
    UnlessWholeRows,
    /// All, as in Zeek and W3C logs, where `-` also stands for no value.
    Directives,
}

/// Whether the scan is inside quotes. A quote opens only at the start of a cell, after any spaces,
/// so that the one in `5" disk` swallows nothing.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Quoting {
    pub(super) open: bool,
    /// The position after the last closing quote, where another quote makes an escaped one.
    after_close: usize,
}

impl Quoting {
    #[inline(always)]
    pub(super) fn quote_at(&mut self, bytes: &[u8], at: usize, dialect: Dialect) {
        if self.open {
            *self = Self { open: false, after_close: at + 1 };
        } else {
            self.open = at == self.after_close || dialect.is_at_cell_start(&bytes[..at]);
        }
    }
}

pub(in crate::ingest) struct Row<'a> {
    /// The position after its line ending.
    pub(in crate::ingest) end: usize,
    pub(in crate::ingest) cells: &'a mut [Range<usize>],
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
    pub(super) fn quoted(delimiter: u8) -> Self {
        Self { delimiter, spaced: false, has_quotes: true, comments: Comments::None }
    }

    /// The byte to look for besides line ends: a quote, if those mean anything.
    fn quote_mark(self) -> u8 {
        if self.has_quotes { QUOTE } else { b'\n' }
    }

    #[inline(always)]
    fn is_at_cell_start(self, mut before: &[u8]) -> bool {
        loop {
            before = match before {
                [] | [.., b'\n' | b'\r'] => return true,
                [.., last] if *last == self.delimiter => return true,
                [rest @ .., b' '] | [rest @ .., 0xEF, 0xBB, 0xBF] => rest,
                _ => return false,
            };
        }
    }

    pub(super) fn ends_in_quotes(self, line: &[u8]) -> bool {
        let mut quoting = Quoting::default();
        for_each_mark(line, [QUOTE], |at| quoting.quote_at(line, at, self));
        quoting.open
    }

    /// The cells of one line by itself, in which a quote that is left open is plain text.
    pub(super) fn cells_in_line(self, line: &[u8]) -> usize {
        let (mut quoting, mut cells, mut quoted) = (Quoting::default(), 1, 0);
        for_each_mark(line, [self.delimiter, self.quote_mark()], |at| match line[at] {
            QUOTE => {
                quoting.quote_at(line, at, self);
                quoted = 0;
            }
            b'\n' => {}
            _ if quoting.open => quoted += 1,
            _ => cells += 1,
        });
        cells + quoted
    }

    /// Visits each whole row in the part `rows` of `bytes`, which starts on a row.
    #[inline(always)]
    pub(in crate::ingest) fn for_each_row(
        self,
        bytes: &[u8],
        rows: Range<usize>,
        mut visit: impl FnMut(Row<'_>),
    ) {
        let (mut quoting, mut cell_start, mut inner_lines) = (Quoting::default(), rows.start, 0);
        // Grown a window ahead, so that the loop over the marks has no call in it but `visit`.
        let (mut cells, mut count) = (Vec::new(), 0);
        let separator = if self.delimiter == b'\n' { None } else { Some(self.delimiter) };
        for_each_window(
            &bytes[rows.clone()],
            [self.delimiter, self.quote_mark(), b'\n', b'\r'],
            #[inline(always)]
            |start, places| {
                if cells.len() < count + places.len() {
                    cells.resize(count + places.len(), 0..0);
                }
                let (cells, start) = (cells.as_mut_slice(), rows.start + start);
                for at in places.iter().map(|&place| start + place as usize) {
                    let mark = bytes[at];
                    if Some(mark) == separator {
                        if !quoting.open && count < MAX_CELLS {
                            cells[count] = cell_start..at;
                            (count, cell_start) = (count + 1, at + 1);
                        }
                    } else if mark == QUOTE {
                        quoting.quote_at(bytes, at, self);
                    } else if at >= cell_start {
                        let is_crlf = mark == b'\r' && bytes.get(at + 1) == Some(&b'\n');
                        if quoting.open {
                            inner_lines += u64::from(!is_crlf);
                            continue;
                        }
                        cells[count] = cell_start..at;
                        cell_start = at + 1 + usize::from(is_crlf);
                        let (cells, inner_lines) =
                            (&mut cells[..=take(&mut count)], take(&mut inner_lines));
                        visit(Row { end: cell_start, cells, inner_lines });
                    }
                }
            },
        );
    }

    #[inline(always)]
    pub(in crate::ingest) fn cell(self, bytes: &[u8], raw: Range<usize>) -> Cell {
        match bytes[raw.clone()].first() {
            Some(&(b' ' | QUOTE | b'-' | b'(')) => self.marked_cell(bytes, raw),
            _ => Cell::Plain(raw),
        }
    }

    /// A cell that may be padded, quoted or null.
    fn marked_cell(self, bytes: &[u8], mut raw: Range<usize>) -> Cell {
        raw.start += usize::from(self.spaced && bytes[raw.clone()].starts_with(b" "));
        let spaces = bytes[raw.clone()].iter().take_while(|&&byte| byte == b' ').count();
        let start = raw.start + spaces;
        if !(self.has_quotes && bytes[start..raw.end].starts_with(b"\"")) {
            let is_null = self.comments == Comments::Directives
                && matches!(&bytes[raw.clone()], b"-" | b"(empty)");
            return Cell::Plain(if is_null { raw.start..raw.start } else { raw });
        }
        let [QUOTE, inner @ .., QUOTE] = bytes[start..raw.end].trim_ascii_end() else {
            return Cell::Stray(raw);
        };
        let text = start + 1..start + 1 + inner.len();
        if memchr(QUOTE, inner).is_none() {
            Cell::Plain(text)
        } else if inner.chunk_by(|a, b| a == b).all(|run| run[0] != QUOTE || run.len() % 2 == 0) {
            Cell::Escaped(text)
        } else {
            Cell::Stray(raw)
        }
    }

    pub(super) fn text(self, bytes: &[u8], raw: Range<usize>) -> String {
        let mut text = Vec::new();
        self.cell(bytes, raw).append_to(bytes, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    /// Whether a quote was left open and ran on into later rows, until another happened to close it.
    pub(super) fn has_runaway_quote(self, bytes: &[u8], row: &Row<'_>) -> bool {
        let ran_away = |raw: &Range<usize>| matches!(self.cell(bytes, raw.clone()), Cell::Stray(text) if memchr2(b'\n', b'\r', &bytes[text.clone()]).is_some());
        row.cells.iter().any(ran_away)
    }

    pub(in crate::ingest) fn is_blank(self, bytes: &[u8], raw: &Range<usize>) -> bool {
        matches!(self.cell(bytes, raw.clone()), Cell::Plain(text) if bytes[text.clone()].trim_ascii().is_empty())
    }
}
