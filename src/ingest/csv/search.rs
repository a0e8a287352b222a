//! Finding the header, and with it the delimiter: it is the first row that names every column asked.

use std::ops::Range;
use std::sync::Arc;

use memchr::memchr2;

use super::header::CsvHeader;
use super::names::{DELIMITERS, Directive, Names};
use super::rows::{Comments, Dialect};
use crate::ingest::feed::{Buffer, Feed, MAX_RECORD_BYTES};
use crate::ingest::rule::{Quotes, Rule};

/// How many rows with text may stand above the header, and how many lines a header may have.
const MAX_TITLE_ROWS: usize = 20;

/// How many `#` lines may stand above it besides.
const MAX_COMMENTS: usize = 1_000;

/// The header ends within this many bytes.
const MAX_BYTES: usize = 16 << 20;

/// Reads up to the end of the header, if the input has any row with text. `on_waiting` is told what
/// is wrong so far, whenever the search goes on past a row.
pub(in crate::ingest) fn find_header(
    feed: &mut Feed,
    origin: &Arc<str>,
    rule: &Rule,
    on_waiting: &mut dyn FnMut(String),
) -> Result<Option<CsvHeader>, String> {
    let lines = Lines { feed, buffer: Buffer::default(), end: 0, count: 0, is_cut: false };
    let mut search =
        Search { lines, rule, wanted: rule.names(), likeliest: None, above: Vec::new() };
    let Some(found) = search.run(on_waiting)? else { return Ok(None) };
    let Search { lines: Lines { feed, mut buffer, is_cut, .. }, wanted, .. } = search;
    let Candidate { mut names, line } = found;
    let column = |name: &String| match names.matches(name)[..] {
        [column] => Ok(column),
        [] => Err(missing_column(&names, &wanted)),
        _ => Err(format!("more than one column is named {name:?}; rename one")),
    };
    let columns = wanted.iter().map(column).collect::<Result<_, _>>()?;
    if rule.takes_all() && names.names.len() <= rule.except.len() {
        return Err("every column is left out of the key".into());
    }
    names.dialect.has_quotes &= rule.quotes != Quotes::Never;
    match rule.csv_delimiter {
        Some(delimiter) => names.dialect.delimiter = delimiter,
        None if names.names.len() == 1 => names.dialect.delimiter = b'\n',
        None => {}
    }
    let is_last = line.bytes.end == buffer.bytes().len();
    // A line ending that we added to the line after the header is not the input's.
    let added = usize::from(is_cut && !is_last);
    buffer.truncate(buffer.bytes().len() - added);
    feed.give_back(&mut buffer, line.bytes.end)?;
    let row = buffer.bytes()[line.bytes].to_vec();
    Ok(Some(CsvHeader::new(origin, row, names, columns, line.number, is_cut && is_last)))
}

#[derive(Clone)]
struct Line {
    bytes: Range<usize>,
    /// Of its last line, from 1.
    number: u64,
}

/// The first lines of an input. They are read one by one, so that the answer never depends on how
/// far a read happened to reach.
struct Lines<'a> {
    feed: &'a mut Feed,
    buffer: Buffer,
    end: usize,
    count: u64,
    /// The input's last line had no ending, and has been given one.
    is_cut: bool,
}

impl Lines<'_> {
    fn next(&mut self) -> Result<Option<Line>, String> {
        let (start, mut scanned, mut has_ended) = (self.end, self.end, false);
        self.end = loop {
            let bytes = self.buffer.bytes();
            scanned += memchr2(b'\n', b'\r', &bytes[scanned..]).unwrap_or(bytes.len() - scanned);
            match bytes[scanned..] {
                [b'\r', b'\n', ..] => break scanned + 2,
                [b'\n', ..] | [_, _, ..] => break scanned + 1,
                [_] if has_ended => break scanned + 1,
                [] if has_ended && scanned == start => return Ok(None),
                [] if has_ended => {
                    self.is_cut = true;
                    self.buffer.append(b"\n")?;
                }
                _ if scanned - start > MAX_RECORD_BYTES => {
                    return Err("a record is longer than the limit of 256 MiB".into());
                }
                // A final CR may be half of a CRLF.
                _ => has_ended = !self.feed.read_into(&mut self.buffer, usize::MAX)?,
            }
        };
        self.count += 1;
        Ok(Some(Line { bytes: start..self.end, number: self.count }))
    }

    fn text(&self, line: &Line) -> &[u8] {
        &self.buffer.bytes()[line.bytes.clone()]
    }
}

struct Candidate {
    names: Names,
    line: Line,
}

/// A row above the header, as one delimiter reads it.
struct Title {
    delimiter: u8,
    filled: usize,
    width: usize,
    is_comment: bool,
}

struct Search<'a> {
    lines: Lines<'a>,
    rule: &'a Rule,
    wanted: Vec<String>,
    /// The row that is most like the header, among those that are not it.
    likeliest: Option<Names>,
    /// The rows since the last empty one.
    above: Vec<Title>,
}

impl Search<'_> {
    fn run(&mut self, on_waiting: &mut dyn FnMut(String)) -> Result<Option<Candidate>, String> {
        let (mut titles, mut comments, mut comments_start) = (0, 0, None);
        while titles <= MAX_TITLE_ROWS && comments <= MAX_COMMENTS {
            let Some(line) = self.next_row()? else { break };
            if line.bytes.end > MAX_BYTES {
                let missing = self.missing_column();
                return Err(missing.unwrap_or("no header row ends in its first 16 MiB".into()));
            }
            let is_comment = self.lines.text(&line).starts_with(b"#");
            comments_start = is_comment.then(|| comments_start.unwrap_or(line.bytes.start));
            if self.is_empty(&line) {
                self.above.clear();
                continue;
            }
            if Directive::of(self.lines.text(&line)).is_some() {
                return self.finish_directive(line, comments_start.unwrap_or_default()).map(Some);
            }
            let is_remark = self.rule.is_comment(self.lines.text(&line));
            // With no name to go by, a comment cannot be told from a header that starts like one.
            let is_unnamed = self.wanted.is_empty() && (is_remark || is_comment);
            if let Some(candidate) = self.candidate(&line).filter(|_| !is_unnamed) {
                self.check_titles(&candidate.names)?;
                let is_named = !self.wanted.is_empty();
                return if is_named {
                    self.confirm(candidate)
                } else {
                    self.skip_titles(candidate)
                }
                .map(Some);
            }
            if !is_remark && !is_unnamed {
                self.note_title(&line, is_comment);
            }
            *(if is_comment || is_remark { &mut comments } else { &mut titles }) += 1;
            self.missing_column().into_iter().for_each(&mut *on_waiting);
        }
        let is_endless = comments > MAX_COMMENTS;
        let endless = is_endless.then(|| "no header row follows its first 1,000 comments".into());
        self.missing_column().or(endless).map_or(Ok(None), Err)
    }

    /// The next line, and those that a quoted name in it runs on to.
    fn next_row(&mut self) -> Result<Option<Line>, String> {
        let Some(mut row) = self.lines.next()? else { return Ok(None) };
        let given = self.rule.csv_delimiter;
        for _ in 0..MAX_TITLE_ROWS {
            let text = self.lines.text(&row);
            let is_open = |delimiter: &u8| Dialect::quoted(*delimiter).ends_in_quotes(text);
            let delimiters = if given.is_some() { given.as_slice() } else { &DELIMITERS };
            if self.rule.quotes == Quotes::Never
                || text.len() > MAX_BYTES
                || text.starts_with(b"#")
                || self.rule.is_comment(text)
                || !delimiters.iter().any(is_open)
            {
                return Ok(Some(row));
            }
            let Some(next) = self.lines.next()? else { break };
            row = Line { bytes: row.bytes.start..next.bytes.end, ..next };
        }
        Err("a quote in or above the header is never closed; if quotes are plain text here, give --no-quotes".into())
    }

    /// The next line that has text, for a look at what stands under a candidate.
    fn next_with_text(&mut self) -> Result<Option<Line>, String> {
        while self.lines.end <= MAX_BYTES
            && let Some(line) = self.lines.next()?
        {
            if !self.is_empty(&line) {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    fn is_empty(&self, line: &Line) -> bool {
        self.lines.text(line).iter().all(|byte| {
            byte.is_ascii_whitespace()
                || *byte == b'"'
                || DELIMITERS.contains(byte)
                || Some(*byte) == self.rule.csv_delimiter
        })
    }

    fn readings(&self, line: &Line) -> Vec<Names> {
        Names::readings(self.lines.text(line), self.rule.csv_delimiter)
    }

    /// Of the readings that name every column, the one with the most has the true delimiter.
    fn candidate(&self, line: &Line) -> Option<Candidate> {
        let readings = (line.bytes.end <= MAX_BYTES).then(|| self.readings(line))?;
        let names = readings
            .into_iter()
            .rev()
            .filter(|names| names.count_found(&self.wanted) == self.wanted.len())
            .max_by_key(|names| names.names.len())?;
        Some(Candidate { names, line: line.clone() })
    }

    fn note_title(&mut self, line: &Line, is_comment: bool) {
        for names in self.readings(line) {
            let (delimiter, filled) = (names.dialect.delimiter, names.filled());
            self.above.push(Title { delimiter, filled, width: names.named_width(), is_comment });
            let likeness = |names: &Names| {
                (names.count_found(&self.wanted), names.filled(), names.marker.is_empty())
            };
            if self.likeliest.as_ref().is_none_or(|best| likeness(&names) > likeness(best)) {
                self.likeliest = Some(names);
            }
        }
    }

    /// A value that happens to spell the name must not turn the rows above it into a title.
    fn check_titles(&self, header: &Names) -> Result<(), String> {
        let filled = header.filled();
        let could_be_header = |title: &Title| {
            let is_as_wide = title.filled >= filled
                || (title.filled + 1 == filled && title.width >= header.named_width());
            let is_remark = title.is_comment && (title.width < 2 || !header.marker.is_empty());
            title.delimiter == header.dialect.delimiter && is_as_wide && !is_remark
        };
        match self.missing_column().filter(|_| self.above.iter().any(could_be_header)) {
            Some(reason) => Err(reason + "; if that is a title, put an empty row under it"),
            None => Ok(()),
        }
    }

    /// Looks under a candidate that may be a title such as "Email", or a comment that mentions the
    /// columns, for a better one.
    fn confirm(&mut self, mut best: Candidate) -> Result<Candidate, String> {
        for _ in 0..MAX_TITLE_ROWS {
            let is_comment = !best.names.marker.is_empty();
            if !is_comment && best.names.filled() > 1 {
                break;
            }
            let Some(line) = self.next_with_text()? else { break };
            let text = self.lines.text(&line);
            let cells = best.names.dialect.cells_in_line(text);
            let is_remark = is_comment && text.starts_with(b"#");
            match self.candidate(&line) {
                Some(next) if self.replaces(&next.names, &best.names) => best = next,
                _ if is_remark && (cells != best.names.names.len() || cells == 1) => {}
                _ if is_comment
                    && !best.names.names[0].is_empty()
                    && cells + 1 == best.names.named_width() =>
                {
                    return Err(format!(
                        "the header ({}{}) has one name more than the first row has cells; if its first only marks the line, remove it",
                        best.names.marker,
                        best.names.list()
                    ));
                }
                _ => break,
            }
        }
        Ok(best)
    }

    /// With no name to go by, only a fuller row under it shows that a row is a title.
    fn skip_titles(&mut self, mut best: Candidate) -> Result<Candidate, String> {
        for _ in 0..MAX_TITLE_ROWS {
            let Some(next) = self.next_with_text()?.and_then(|line| self.candidate(&line)) else {
                break;
            };
            let (ours, theirs) = (&best.names, &next.names);
            let is_apart = next.line.number > best.line.number + 1;
            // A header may lack one name, as that of a pandas index does.
            let is_lone = ours.named_width() == 1 && (ours.names.len() == 1 || theirs.filled() > 2);
            let is_fuller = theirs.filled() > ours.filled() && !ours.names[0].is_empty();
            if !is_fuller || !(is_apart || is_lone) {
                break;
            }
            best = next;
        }
        Ok(best)
    }

    fn replaces(&self, next: &Names, best: &Names) -> bool {
        if best.marker.is_empty() {
            return next.filled() > 1 && next.marker.is_empty();
        }
        let is_first_word = self.wanted.iter().any(|name| best.matches(name) == [0]);
        let is_elsewhere = |name: &String| next.matches(name) != best.matches(name);
        let is_prose = best.marker.ends_with(' ') && self.wanted.iter().any(is_elsewhere);
        !next.marker.is_empty() || is_first_word || is_prose || next.folded() == best.folded()
    }

    /// The header of a Zeek or W3C log is all its comments from `start` to the first record.
    fn finish_directive(&mut self, mut line: Line, start: usize) -> Result<Candidate, String> {
        let read = |search: &Self, line: &Line| {
            search
                .readings(line)
                .into_iter()
                .rev()
                .max_by_key(Names::filled)
                .expect("it has readings")
        };
        let mut names = read(self, &line);
        while let Some(next) = self.next_with_text()? {
            let text = self.lines.text(&next);
            if text.starts_with(b"#") && next.bytes.end <= MAX_BYTES {
                names = if Directive::of(text).is_some() { read(self, &next) } else { names };
                line = next;
                continue;
            }
            if let Some(header) =
                self.candidate(&next).filter(|it| it.names.folded() == names.folded())
            {
                return Ok(header);
            }
            // CloudFront separates the names with spaces, and the values with tabs.
            if names.dialect.delimiter == b' ' && text.contains(&b'\t') {
                let comments = Comments::Directives;
                names.dialect =
                    Dialect { delimiter: b'\t', spaced: false, has_quotes: false, comments };
            }
            break;
        }
        line.bytes.start = start;
        Ok(Candidate { names, line })
    }

    fn missing_column(&self) -> Option<String> {
        self.likeliest.as_ref().map(|names| missing_column(names, &self.wanted))
    }
}

fn missing_column(header: &Names, wanted: &[String]) -> String {
    let name = wanted.iter().find(|name| header.matches(name).is_empty()).unwrap_or(&wanted[0]);
    let hint = match header.names.concat() {
        text if text.contains('\0') => {
            "; it looks like UTF-16 with no byte-order mark, so save it as UTF-8"
        }
        text if text.contains(char::REPLACEMENT_CHARACTER) => {
            "; it is not UTF-8, so save it as UTF-8"
        }
        text if header.names.len() == 1 && text.contains(name.as_str()) => {
            "; if that is several columns, give their delimiter with -d"
        }
        _ => "",
    };
    format!("no column {name:?}; the header has {}{hint}", header.list())
}
