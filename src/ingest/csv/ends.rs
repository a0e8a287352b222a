//! Finding where rows end, when a quote may be a stray one that would swallow the rows after it.
//!
//! A quoted cell may hold line breaks if it is closed at the end of a cell, and if its lines do not
//! look like rows themselves. Otherwise the line that it opens in is a malformed record of its own,
//! and reading resumes at the next.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use memchr::{memchr, memrchr2};

use super::header::CsvHeader;
use super::rows::{Comments, QUOTE, Quoting};
use crate::ingest::feed::READ_BYTES;
use crate::ingest::marks::try_for_each_mark;
use crate::ingest::rule::Quotes;

pub(in crate::ingest) const QUOTE_STILL_OPEN: &str = "a quote opens in this row, and the lines after it wait for it to close; if quotes are plain text here, give --no-quotes";
const NEVER_CLOSED: &str = "a quote opens in this row and is never closed; if quotes are plain text here, give --no-quotes";
const BADLY_CLOSED: &str = "a quote opens in this row and is not closed at the end of its cell; if quotes are plain text here, give --no-quotes";
const AMBIGUOUS: &str = "a quote opens in this row, but the lines up to its end look like rows themselves; give --no-quotes if they are, or --quotes if they are one cell";

/// After so many rows, a quote that is open at the end of the input is no cell that was cut short.
const ROWS_OF_NO_CELL: usize = 100;

/// What the quotes of a chunk left in doubt, as ranges of its bytes.
#[derive(Debug, Default)]
pub(in crate::ingest) struct Strays {
    /// The lines that leave a quote open, and what is wrong with each.
    pub(in crate::ingest) lines: Vec<(Range<usize>, &'static str)>,
    /// Lines that are read as rows, but may be the text of one cell.
    pub(in crate::ingest) doubtful: Vec<Range<usize>>,
}

/// Finds where whole rows end in a buffer that starts on a row and keeps growing.
pub(in crate::ingest) struct RowEnds {
    header: Arc<CsvHeader>,
    quotes: Quotes,
    quoting: Quoting,
    scanned: usize,
    row_start: usize,
    /// Where the first line of this row ends, if it ended inside quotes.
    first_line_end: Option<usize>,
    /// No row that starts before this spans lines. It keeps a run of strays from being quadratic.
    single_until: usize,
    strays: Strays,
}

/// Of the lines that are not blank.
struct Census {
    lines: usize,
    whole_rows: usize,
    last_line_start: usize,
}

impl Census {
    /// Nine in ten, since one short row must not hide a thousand whole ones.
    fn looks_like_rows(&self) -> bool {
        self.whole_rows * 10 >= self.lines * 9
    }
}

impl RowEnds {
    pub(in crate::ingest) fn new(header: Arc<CsvHeader>, quotes: Quotes) -> Self {
        // Zeek and W3C logs escape their line breaks.
        let is_log = header.dialect.comments == Comments::Directives;
        Self {
            header,
            quotes,
            quoting: Quoting::default(),
            scanned: 0,
            row_start: 0,
            first_line_end: None,
            single_until: if is_log { usize::MAX } else { 0 },
            strays: Strays::default(),
        }
    }

    /// The end of the last whole row in `bytes`, which continue those of the call before.
    pub(in crate::ingest) fn last(&mut self, bytes: &[u8]) -> Option<usize> {
        // A final CR may be half of a CRLF.
        let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
        // What a stray quote held back may be far more than a chunk should have.
        while (self.strays.lines.is_empty() || bytes.len() <= 2 * READ_BYTES)
            && let ControlFlow::Break(end) = self.scan(bytes)
        {
            self.judge(bytes, end);
        }
        (self.row_start > 0).then_some(self.row_start)
    }

    /// Whether the row after the last whole one has run past a line's end, and is inside quotes.
    pub(in crate::ingest) fn has_open_quote(&self) -> bool {
        self.quoting.open && self.first_line_end.is_some()
    }

    /// Stops waiting for the open quote to close. Returns whether it may be a cell that was cut.
    pub(in crate::ingest) fn give_up_quote(&mut self, bytes: &[u8]) -> bool {
        let census = self.census(bytes, bytes.len());
        self.resume_at_next_line(NEVER_CLOSED, &census, bytes.len(), !census.looks_like_rows());
        census.whole_rows < ROWS_OF_NO_CELL
    }

    /// Starts over with a buffer whose first bytes have been removed, none of them a line's end.
    pub(in crate::ingest) fn restart(&mut self) {
        self.start_row(0);
    }

    /// Starts over with a buffer that follows the last whole row, and describes the rows up to it.
    pub(in crate::ingest) fn cut(&mut self) -> Strays {
        let (end, strays) = (self.row_start, std::mem::take(&mut self.strays));
        let remaining = strays.doubtful.last().filter(|lines| lines.end > end);
        self.strays.doubtful.extend(remaining.map(|lines| 0..lines.end - end));
        self.single_until = self.single_until.saturating_sub(end);
        self.start_row(0);
        strays
    }

    fn start_row(&mut self, at: usize) {
        (self.row_start, self.scanned) = (at, at);
        (self.quoting, self.first_line_end) = (Quoting::default(), None);
    }

    /// Moves past rows of one line, and breaks with the end of the first row that is not one.
    fn scan(&mut self, bytes: &[u8]) -> ControlFlow<usize> {
        let (dialect, start) = (self.header.dialect, self.scanned.min(bytes.len()));
        let fresh = &bytes[start..];
        self.scanned = bytes.len();
        if !dialect.has_quotes
            || (self.first_line_end.is_none()
                && !self.quoting.open
                && memchr(QUOTE, fresh).is_none())
        {
            self.row_start =
                memrchr2(b'\n', b'\r', fresh).map_or(self.row_start, |at| start + at + 1);
            return ControlFlow::Continue(());
        }
        let (mut quoting, mut row_start, mut first_line_end) =
            (self.quoting, self.row_start, self.first_line_end);
        let flow = try_for_each_mark(
            fresh,
            [QUOTE, b'\n', b'\r'],
            #[inline(always)]
            |at| {
                let end = start + at + 1;
                match fresh[at] {
                    QUOTE => quoting.quote_at(bytes, start + at, dialect),
                    b'\r' if bytes.get(end) == Some(&b'\n') => {}
                    _ if quoting.open => {
                        if *first_line_end.get_or_insert(end) <= self.single_until {
                            return ControlFlow::Break(end);
                        }
                    }
                    _ if first_line_end.is_some() => return ControlFlow::Break(end),
                    _ => row_start = end,
                }
                ControlFlow::Continue(())
            },
        );
        (self.quoting, self.row_start, self.first_line_end) = (quoting, row_start, first_line_end);
        flow
    }

    /// Decides on the row up to `end`, in which a line ended inside quotes.
    fn judge(&mut self, bytes: &[u8], end: usize) {
        if self.quoting.open {
            self.strays.lines.push((self.row_start..end, BADLY_CLOSED));
            return self.start_row(end);
        }
        let (header, mut is_well_formed) = (&self.header, false);
        header.dialect.for_each_row(bytes, self.row_start..end, |row| {
            is_well_formed = !header.dialect.has_runaway_quote(bytes, &row)
                && !header.has_extra_cells(bytes, &row);
        });
        let census = self.census(bytes, end);
        if !is_well_formed {
            self.resume_at_next_line(BADLY_CLOSED, &census, end, !census.looks_like_rows());
        } else if self.quotes == Quotes::UnlessAmbiguous
            && census.looks_like_rows()
            && !self.breaks_after_comma(bytes, &census)
        {
            self.resume_at_next_line(AMBIGUOUS, &census, end, true);
        } else {
            self.start_row(end);
        }
    }

    /// Whether this row is two lines and the first ends in a comma, as that of an address does.
    fn breaks_after_comma(&self, bytes: &[u8], census: &Census) -> bool {
        census.lines == 2
            && self.header.dialect.delimiter == b','
            && self.header.names_last_column()
            && bytes[..census.last_line_start].trim_ascii_end().ends_with(b",")
    }

    fn resume_at_next_line(
        &mut self,
        why: &'static str,
        census: &Census,
        end: usize,
        doubts: bool,
    ) {
        let next = self.first_line_end.expect("a line of this row has ended");
        self.strays.lines.push((self.row_start..next, why));
        self.strays.doubtful.extend(doubts.then_some(next..end));
        // The quote that seemed to close ours may open a true cell in the last line.
        self.single_until = census.last_line_start;
        self.start_row(next);
    }

    /// Looks at each line from the start of this row to `end` by itself.
    fn census(&self, bytes: &[u8], end: usize) -> Census {
        let (header, mut start) = (&self.header, self.row_start);
        let mut census = Census { lines: 0, whole_rows: 0, last_line_start: start };
        for stop in memchr::memchr2_iter(b'\n', b'\r', &bytes[start..end])
            .map(|at| self.row_start + at)
            .chain([end])
        {
            let line = &bytes[start..stop];
            if !line.trim_ascii().is_empty() {
                census.lines += 1;
                census.whole_rows += usize::from(header.fits(header.dialect.cells_in_line(line)));
                census.last_line_start = start;
            }
            start = stop + 1;
        }
        census
    }
}
