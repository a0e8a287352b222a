//! How `scan` writes a record, a token, a name or a count: as grep does, or as JSON.

use std::io::Write;
use std::ops::Range;

use bloomline::Hit;
use clap::ColorChoice;
use clap::builder::styling::{AnsiColor, Style};

use super::{Found, Scan};
use crate::failure::Outcome;
use crate::output::print;

const TOKEN: Style = AnsiColor::Red.on_default().bold();
const NAME: Style = AnsiColor::Magenta.on_default();
const NUMBER: Style = AnsiColor::Green.on_default();

/// A long record is repeated for each of its hits, so output is passed on once there is this much.
const FLUSH_BYTES: usize = 64 << 10;

pub struct Layout<'a> {
    flags: &'a Scan,
    filters: Vec<String>,
    terminator: u8,
    out: Vec<u8>,
}

impl<'a> Layout<'a> {
    pub fn of(flags: &'a Scan) -> Outcome<Self> {
        let filters = flags.selecting.filters().map(|path| path.display().to_string()).collect();
        Ok(Self { flags, filters, terminator: flags.keys.rule()?.terminator(), out: Vec::new() })
    }

    pub fn name(&mut self, name: &str) -> Outcome<()> {
        self.paint(NAME, name.as_bytes());
        self.out.push(b'\n');
        self.flush()
    }

    pub fn count(&mut self, name: &str, count: u64) -> Outcome<()> {
        self.prefix(name, None);
        self.out.extend(format!("{count}\n").bytes());
        self.flush()
    }

    pub fn records(&mut self, name: &str, first_line: u64, found: &Found) -> Outcome<()> {
        let (mut start, mut hits) = (0, found.hits.chunk_by(|a, b| a.index == b.index));
        for &(lines_before, end) in &found.records {
            let (record, line) = (&found.text[start..end], first_line + lines_before);
            // Either every record has hits or none has.
            let hits = hits.next().unwrap_or_default();
            if self.flags.jsonl {
                hits.iter().try_for_each(|hit| self.json(name, line, record, hit))?;
            } else if self.flags.only_matching {
                for same in hits.chunk_by(|a, b| {
                    a.filter < b.filter && (&a.token, &a.span) == (&b.token, &b.span)
                }) {
                    self.prefix(name, Some(line));
                    self.paint(TOKEN, &same[0].token);
                    self.out.push(self.terminator);
                }
            } else {
                self.prefix(name, Some(line));
                self.marked(record, hits);
            }
            start = end;
        }
        self.flush()
    }

    fn json(&mut self, name: &str, line: u64, record: &[u8], hit: &Hit) -> Outcome<()> {
        let row = serde_json::json!({
            "file": name,
            "line": line,
            "token": String::from_utf8_lossy(&hit.token),
            "filter": self.filters[hit.filter],
            "record": String::from_utf8_lossy(self.without_ending(record)),
        });
        writeln!(self.out, "{row}").expect("a Vec takes every write");
        if self.out.len() >= FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    fn without_ending<'r>(&self, record: &'r [u8]) -> &'r [u8] {
        let bare = record.strip_suffix(&[self.terminator]).unwrap_or(record);
        bare.strip_suffix(b"\r").filter(|_| self.terminator == b'\n').unwrap_or(bare)
    }

    fn prefix(&mut self, name: &str, line: Option<u64>) {
        if self.flags.with_filename {
            self.paint(NAME, name.as_bytes());
            self.out.push(b':');
        }
        if let (Some(line), true) = (line, self.flags.line_number) {
            self.paint(NUMBER, itoa::Buffer::new().format(line).as_bytes());
            self.out.push(b':');
        }
    }

    fn marked(&mut self, record: &[u8], hits: &[Hit]) {
        let (text, mut done) = (self.without_ending(record), 0);
        let (mut from, mut misses) = (0, 0);
        for hit in hits {
            /// A token that the record spells with escapes costs a search to its end.
            const MOST_MISSES: usize = 16;
            let Some(place) = (misses < MOST_MISSES).then(|| place_of(hit, text, from)).flatten()
            else {
                misses += 1;
                continue;
            };
            from = place.start.max(if hit.span.as_ref() == Some(&place) { 0 } else { place.end });
            if place.end > done {
                let start = place.start.max(done);
                self.paint(Style::new(), &text[done..start]);
                self.paint(TOKEN, &text[start..place.end]);
                done = place.end;
            }
        }
        self.paint(Style::new(), &text[done..]);
        self.out.extend_from_slice(&record[text.len()..]);
    }

    /// With colour, control characters are spelt out, so that a log cannot steer the terminal.
    fn paint(&mut self, style: Style, text: &[u8]) {
        if self.flags.color != ColorChoice::Always {
            return self.out.extend_from_slice(text);
        }
        let mut shown = style.to_string();
        for character in String::from_utf8_lossy(text).chars() {
            match character.is_control() && !matches!(character, '\t' | '\n') {
                true => shown.extend(character.escape_default()),
                false => shown.push(character),
            }
        }
        write!(self.out, "{shown}{style:#}").expect("a Vec takes every write");
    }

    fn flush(&mut self) -> Outcome<()> {
        print(&self.out).map(|()| self.out.clear())
    }
}

/// A hit knows its place in its key. If that is a field, the token is looked for in the record.
fn place_of(hit: &Hit, record: &[u8], from: usize) -> Option<Range<usize>> {
    let known = hit.span.clone().filter(|span| record.get(span.clone()) == Some(&hit.token));
    known.or_else(|| {
        let start = from + memchr::memmem::find(&record[from..], &hit.token)?;
        Some(start..start + hit.token.len())
    })
}
