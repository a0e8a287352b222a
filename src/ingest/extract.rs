//! Splitting a chunk into records, and taking the key and the time from each.

use std::ops::Range;

use memchr::memmem;

use super::batch::{Batch, Field, Parsed};
use super::csv::{Cell, CsvHeader};
use super::marks::for_each_mark;
use super::rule::{Fields, Rule};
use super::{json, time};
use crate::key::{Canonical, Decimal};

/// Fills in `batch.parsed`. `names` are the rule's.
pub(super) fn parse(batch: &mut Batch, rule: &Rule, names: &[String]) {
    let Batch { buffer, header, parsed, .. } = batch;
    parsed.reset(rule.width(), names.len());
    let mut out = Records { chunk: buffer.bytes(), rule, parsed };
    // The key's fields and then the time; for whole lines, the line comes first.
    let mut fields = vec![Field::Missing; rule.width() + usize::from(rule.time_field.is_some())];
    match (&rule.fields, header) {
        (_, Some(header)) => out.csv(header, &mut fields),
        (Fields::Delimited { delimiter, .. }, _) => out.delimited(delimiter, names, &mut fields),
        (Fields::Line, _) if names.is_empty() => out.lines(),
        _ => out.json(names, &mut fields),
    }
    parsed.records = parsed.ends.len() as u64;
    parsed.lines += parsed.records;
}

impl Parsed {
    fn reset(&mut self, width: usize, names: usize) {
        fn emptied<T>(items: &mut Vec<T>) -> Vec<T> {
            /// More than any chunk of ordinary records needs.
            const KEPT_BYTES: usize = 1 << 20;
            items.clear();
            items.shrink_to(KEPT_BYTES / size_of::<T>());
            std::mem::take(items)
        }
        *self = Self {
            ends: emptied(&mut self.ends),
            fields: emptied(&mut self.fields),
            unescaped: emptied(&mut self.unescaped),
            times: emptied(&mut self.times),
            width,
            seen: vec![false; names],
            ..Self::default()
        };
    }
}

/// Calls `visit` with each line's content and the position after its ending.
#[inline(always)]
fn for_each_line(chunk: &[u8], terminator: u8, mut visit: impl FnMut(Range<usize>, usize)) {
    let mut start = 0;
    for_each_mark(
        chunk,
        [terminator],
        #[inline(always)]
        |at| {
            let has_return = terminator == b'\n' && at > start && chunk[at - 1] == b'\r';
            visit(start..at - usize::from(has_return), at + 1);
            start = at + 1;
        },
    );
}

/// Adds records to a batch. Until the end, `parsed.lines` counts only line breaks inside records.
struct Records<'a> {
    chunk: &'a [u8],
    rule: &'a Rule,
    parsed: &'a mut Parsed,
}

impl Records<'_> {
    fn lines(&mut self) {
        let Rule { integers, trim, blank_is_key, .. } = *self.rule;
        let chunk = self.chunk;
        for_each_line(
            chunk,
            self.rule.terminator(),
            #[inline(always)]
            |line, end| {
                let is_blank = if trim || integers {
                    chunk[line.clone()].trim_ascii().is_empty()
                } else {
                    line.is_empty()
                };
                if is_blank && (integers || !blank_is_key) {
                    self.blank(end);
                } else if integers {
                    self.record(end, &[Field::Text(line.into())]);
                } else {
                    self.parsed.ends.push(end as u32);
                    self.parsed.fields.push(Field::Text(line.into()));
                }
            },
        );
    }

    fn delimited(&mut self, delimiter: &[u8], names: &[String], fields: &mut [Field]) {
        let numbers: Vec<usize> = names.iter().filter_map(|name| name.parse().ok()).collect();
        let (last, finder, chunk) = (
            numbers.iter().copied().max().unwrap_or(0),
            memmem::Finder::new(delimiter),
            self.chunk,
        );
        for_each_line(chunk, self.rule.terminator(), |line, end| {
            if line.is_empty() {
                return self.blank(end);
            }
            fields.fill(Field::Missing);
            let mut start = line.start;
            for number in 1..=last {
                let stop = finder.find(&chunk[start..line.end]).map_or(line.end, |at| start + at);
                for index in (0..numbers.len()).filter(|&index| numbers[index] == number) {
                    fields[index] = Field::Text((start..stop).into());
                    self.parsed.seen[index] = true;
                }
                if stop == line.end {
                    break;
                }
                start = stop + delimiter.len();
            }
            self.record(end, fields);
        });
    }

    fn json(&mut self, paths: &[String], fields: &mut [Field]) {
        let (mut finder, chunk) = (json::Finder::new(paths), self.chunk);
        let from_json = fields.len() - paths.len();
        for_each_line(chunk, self.rule.terminator(), |line, end| {
            if chunk[line.clone()].trim_ascii_start().is_empty() {
                return self.blank(end);
            }
            fields[0] = Field::Text(line.clone().into());
            match finder.find(
                chunk,
                line,
                &mut fields[from_json..],
                &mut self.parsed.seen,
                &mut self.parsed.unescaped,
            ) {
                Ok(()) => self.record(end, fields),
                Err(reason) => self.malformed(end, || reason),
            }
        });
    }

    fn csv(&mut self, header: &CsvHeader, fields: &mut [Field]) {
        let (dialect, chunk) = (header.dialect, self.chunk);
        self.parsed.seen.fill(true);
        dialect.for_each_row(chunk, |row| {
            let are_blank =
                |cells: &[Range<usize>]| cells.iter().all(|cell| dialect.is_blank(chunk, cell));
            if dialect.has_runaway_quote(chunk, &row) {
                self.malformed(row.end, || {
                    "a quote opens in this row and is not closed at the end of its cell".into()
                });
            } else if row.cells.get(header.width()..).is_some_and(|extra| !are_blank(extra)) {
                self.malformed(row.end, || {
                    format!(
                        "the row has {} cells but the header has {}; is a delimiter unquoted?",
                        row.cells.len(),
                        header.width()
                    )
                });
            } else if are_blank(row.cells) {
                self.blank(row.end);
            } else {
                for (field, &column) in fields.iter_mut().zip(&header.columns) {
                    *field = match row.cells.get(column).map(|raw| dialect.cell(chunk, raw.clone()))
                    {
                        None => Field::Missing,
                        Some(Cell::Plain(text) | Cell::Stray(text)) => Field::Text(text.into()),
                        Some(escaped) => Field::Unescaped(
                            self.unescape(|out| escaped.append_to(chunk, out)).into(),
                        ),
                    };
                }
                self.record(row.end, fields);
            }
            self.parsed.lines += row.inner_lines;
        });
    }

    fn unescape(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.parsed.unescaped.len();
        write(&mut self.parsed.unescaped);
        start..self.parsed.unescaped.len()
    }

    #[inline(always)]
    fn text(&self, field: Field) -> &[u8] {
        match field {
            Field::Text(span) | Field::Json(span) => span.of(self.chunk),
            Field::Unescaped(span) => span.of(&self.parsed.unescaped),
            _ => &[],
        }
    }

    /// Adds a record with these fields of the key, followed by its time if the rule has one.
    #[inline(always)]
    fn record(&mut self, end: usize, fields: &[Field]) {
        let (key, time) = fields.split_at(self.parsed.width);
        let trim = self.rule.trim || self.rule.integers;
        if key
            .iter()
            .map(|&field| self.text(field))
            .any(|text| text.is_empty() || (trim && text.trim_ascii().is_empty()))
        {
            self.parsed.no_key += 1;
            return self.keyless(end);
        }
        if self.rule.integers {
            let Some(integer) = self.integer(key[0]) else {
                let shown = super::tally::excerpt(self.text(key[0]));
                return self.malformed(end, || format!("\"{shown}\" is not an integer"));
            };
            self.parsed.fields.push(integer);
        } else {
            key.iter().for_each(|&field| self.parsed.fields.push(field));
        }
        self.parsed.ends.push(end as u32);
        if let [time] = *time {
            self.parsed.times.push(time::parse(self.text(time)));
        }
    }

    #[inline]
    fn integer(&mut self, field: Field) -> Option<Field> {
        let text = self.text(field).trim_ascii();
        Some(match Decimal::parse(text)?.narrowest() {
            Canonical::Signed(value) => Field::Signed(value),
            Canonical::Wide { negative: false, magnitude } if magnitude <= u64::MAX.into() => {
                Field::Unsigned(magnitude as u64)
            }
            Canonical::Wide { negative: true, magnitude } if magnitude <= i64::MAX as u128 => {
                Field::Signed(-(magnitude as i64))
            }
            _ => {
                let text = text.to_vec();
                Field::Decimal(self.unescape(|out| out.extend(text)).into())
            }
        })
    }

    fn blank(&mut self, end: usize) {
        self.parsed.blank += 1;
        self.keyless(end);
    }

    #[cold]
    fn malformed(&mut self, end: usize, reason: impl FnOnce() -> String) {
        let lines_before = self.parsed.lines + self.parsed.ends.len() as u64;
        self.parsed.first_malformed.get_or_insert_with(|| (lines_before, reason()));
        self.parsed.malformed += 1;
        self.parsed.no_key += 1;
        self.keyless(end);
    }

    fn keyless(&mut self, end: usize) {
        self.parsed.ends.push(end as u32);
        self.parsed.fields.extend(std::iter::repeat_n(Field::Missing, self.parsed.width));
        if self.rule.time_field.is_some() {
            self.parsed.times.push(None);
        }
    }
}
