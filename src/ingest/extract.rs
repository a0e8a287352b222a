//! Splitting a chunk into records, and taking the key and the time from each.

use std::ops::Range;
use std::sync::OnceLock;

use memchr::memmem;

use super::batch::{Batch, Parsed};
use super::csv::{Cell, CsvHeader, Interruption, Row, Strays};
use super::field::Field;
use super::marks::{for_each_mark, for_each_window};
use super::rule::{Fields, KindRule, Rule};
use super::typed::Reading;
use super::wording::excerpt;
use super::{json, time};
use crate::key::{Canonical, Decimal, Encoder, Kind, Normalization, Spelling};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A rule as one run applies it.
#[derive(Debug)]
pub(super) struct Extractor {
    pub(super) rule: Rule,
    names: Vec<String>,
    /// The one kind that a JSON field may give, once that is known.
    kind: OnceLock<Kind>,
}

impl Extractor {
    pub(super) fn new(rule: Rule) -> Self {
        let kind = match rule.kind {
            KindRule::Only(kind) | KindRule::OrArrayOf(kind) => kind.into(),
            _ => OnceLock::new(),
        };
        Self { names: rule.names(), rule, kind }
    }

    /// Whether the first key has yet to decide the kind, so that batches must be parsed in order.
    pub(super) fn awaits_first_key(&self) -> bool {
        self.limits_kind() && self.kind.get().is_none()
    }

    fn limits_kind(&self) -> bool {
        self.rule.kind != KindRule::Any
            && matches!(self.rule.fields, Fields::Json(_))
            && self.rule.kinds().iter().count() > 1
    }

    /// Fills in `batch.parsed`.
    pub(super) fn parse(&self, batch: &mut Batch) {
        let Self { rule, names, .. } = self;
        batch.parsed.reset(rule.width(), names.len());
        #[cfg(feature = "parquet")]
        if batch.rows.is_some() {
            return self.count_rows(batch);
        }
        let Batch { chunk, header, parsed, .. } = batch;
        parsed.fault =
            chunk.unread.take().and_then(|lines| lines.read_into(&mut chunk.buffer).err());
        let mut out = Records { chunk: chunk.buffer.bytes(), rule, parsed };
        // The key's fields and then the time; for whole lines, the line comes first.
        let mut fields =
            vec![Field::Missing; rule.width() + usize::from(rule.time_field.is_some())];
        match (&rule.fields, header) {
            (_, Some(header)) => out.csv(header, &chunk.strays, &mut fields),
            (Fields::Delimited { delimiter, .. }, _) => {
                out.delimited(delimiter, names, &mut fields)
            }
            (Fields::Line, _) if names.is_empty() && (rule.integers || !rule.types.is_empty()) => {
                out.typed_lines()
            }
            (Fields::Line, _) if names.is_empty() => out.lines(),
            _ => out.json(names, self.limits_kind().then_some(&self.kind), &mut fields),
        }
        parsed.records = parsed.ends.len() as u64;
        parsed.lines += parsed.records;
    }
}

#[cfg(feature = "parquet")]
impl Extractor {
    fn count_rows(&self, Batch { rows, parsed, .. }: &mut Batch) {
        use crate::key::Keys;
        let (Some(super::batch::Rows { keys, .. }), rule) = (&*rows, &self.rule) else { return };
        let normalization = Normalization { trim: rule.trim, ..Normalization::default() };
        let checked = rule.shape.map_or(Ok(()), |shape| {
            let hasher = crate::hash::Hashing { normalization, ..Default::default() }.hasher()?;
            shape.check_keys(keys.samples(&hasher)).map_err(|error| match error {
                crate::Error::WrongKind { .. } if !shape.is_unknown() => {
                    crate::Error::Mismatch(format!("{error}; cast the columns to {shape}"))
                }
                other => other,
            })
        });
        parsed.seen.fill(true);
        parsed.terminator = rule.terminator();
        match checked {
            Ok(()) => {
                (parsed.records, parsed.no_key) = (keys.size() as u64, keys.keyless_rows() as u64)
            }
            Err(error) => (parsed.fault, *rows) = (Some(error.to_string()), None),
        }
    }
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
            time_fields: emptied(&mut self.time_fields),
            width,
            seen: vec![false; names],
            ..Self::default()
        };
    }
}

/// How many bytes at the start of a record are no part of it, but show where files were joined: a
/// byte-order mark, or the NULs of a hole that a crash or a truncation left.
#[inline(always)]
fn seam_bytes(record: &[u8]) -> usize {
    /// Fewer may be the start of a binary key.
    const LEAST_HOLE: usize = 16;
    #[cold]
    fn measure(record: &[u8]) -> usize {
        let zeros = record.iter().take_while(|&&byte| byte == 0).count();
        let hole = if zeros >= LEAST_HOLE { zeros } else { 0 };
        hole + if record[hole..].starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
    }
    if matches!(record.first(), Some(0 | 0xEF)) { measure(record) } else { 0 }
}

/// The content of the line from `start` to `end`, which is after its terminator.
#[inline(always)]
fn content(chunk: &[u8], start: usize, end: usize) -> Range<usize> {
    let text = match &chunk[start..end] {
        [text @ .., b'\r', b'\n'] | [text @ .., _] | text => text,
    };
    start + seam_bytes(text)..start + text.len()
}

/// Calls `visit` with each line's content and the position after its ending.
#[inline(always)]
fn for_each_line(chunk: &[u8], terminator: u8, mut visit: impl FnMut(Range<usize>, usize)) {
    let mut start = 0;
    for_each_mark(
        chunk,
        [terminator],
        #[inline(always)]
        |at| visit(content(chunk, std::mem::replace(&mut start, at + 1), at + 1), at + 1),
    );
}

/// Adds records to a batch. Until the end, `parsed.lines` counts only line breaks inside records.
struct Records<'a> {
    chunk: &'a [u8],
    rule: &'a Rule,
    parsed: &'a mut Parsed,
}

impl Records<'_> {
    /// The commonest rule, in two loops that check no capacity.
    fn lines(&mut self) {
        let (chunk, &Rule { trim, blank_is_key, .. }) = (self.chunk, self.rule);
        let Parsed { ends, fields, .. } = &mut *self.parsed;
        for_each_window(chunk, [self.rule.terminator()], |start, places| {
            ends.extend(places.iter().map(|&place| start as u32 + place + 1));
        });
        // Where no line can have a seam or a CR, its place follows from the ends alone.
        let bounds =
            || ends.iter().zip(&ends[1..]).map(|(&start, &end)| start as usize..end as usize - 1);
        if let Some(&first) = ends.first()
            && !trim
            && memchr::memchr3(b'\r', 0, BYTE_ORDER_MARK[0], chunk).is_none()
            && (blank_is_key || !bounds().fold(first == 1, |any, line| any | line.is_empty()))
        {
            fields.push(Field::Text((0..first as usize - 1).into()));
            return fields.extend(bounds().map(|line| Field::Text(line.into())));
        }
        let (mut start, mut blank) = (0, 0);
        fields.extend(ends.iter().map(|&end| {
            let line = content(chunk, std::mem::replace(&mut start, end as usize), end as usize);
            if !blank_is_key
                && (line.is_empty() || (trim && chunk[line.clone()].trim_ascii().is_empty()))
            {
                blank += 1;
                return Field::Missing;
            }
            Field::Text(line.into())
        }));
        self.parsed.blank = blank;
    }

    fn typed_lines(&mut self) {
        let chunk = self.chunk;
        for_each_line(
            chunk,
            self.rule.terminator(),
            #[inline(always)]
            |line, end| match chunk[line.clone()].trim_ascii().is_empty() {
                true => self.blank(end),
                false => self.record(end, &[Field::Text(line.into())]),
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

    fn json(&mut self, paths: &[String], kind: Option<&OnceLock<Kind>>, fields: &mut [Field]) {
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
                Ok(()) => self.json_record(end, kind, fields),
                Err(reason) => self.malformed(end, || reason),
            }
        });
    }

    /// Adds a record unless its key is of another kind than `kind` has, or takes from it.
    #[inline(always)]
    fn json_record(&mut self, end: usize, kind: Option<&OnceLock<Kind>>, fields: &[Field]) {
        let own = match fields[0] {
            Field::Json(array)
                if self.takes_elements() && self.chunk[array.range().start] == b'[' =>
            {
                return self.array(end, array.range());
            }
            Field::Json(_) => Kind::Structured,
            _ => Kind::Text,
        };
        let Some(kind) = kind.filter(|kind| kind.get() != Some(&own) && !self.is_empty(fields[0]))
        else {
            return self.record(end, fields);
        };
        match *kind.get_or_init(|| own) {
            wanted if wanted == own => self.record(end, fields),
            wanted => {
                self.parsed.other_kind += 1;
                let shown = excerpt(self.text(fields[0]));
                self.malformed(end, || {
                    format!("\"{shown}\" is a {own} key, but the filter holds {wanted} keys, and kinds do not mix")
                });
            }
        }
    }

    #[inline(always)]
    fn takes_elements(&self) -> bool {
        matches!(self.rule.kind, KindRule::OrArrayOf(Kind::Text | Kind::Integer))
    }

    /// Adds a record whose keys are the elements of an array.
    fn array(&mut self, end: usize, array: Range<usize>) {
        let elements = match json::elements(self.chunk, array, &mut self.parsed.unescaped) {
            Ok(elements) => elements,
            Err(reason) => return self.malformed(end, || reason),
        };
        let (before, mut misfit) = (self.parsed.elements.len(), None);
        for element in elements {
            let key = match element {
                _ if self.is_empty(element) => continue,
                Field::Json(_) => None,
                _ if self.rule.integers => self.integer(element),
                _ => Some(element),
            };
            misfit = misfit.or(key.is_none().then_some(element));
            self.parsed.elements.extend(key);
        }
        self.parsed
            .element_records
            .resize(self.parsed.elements.len(), self.parsed.ends.len() as u32);
        if let Some(misfit) = misfit {
            let shown = excerpt(self.text(misfit));
            return self.malformed(end, || {
                format!("\"{shown}\" in the array is not of the filter's kind")
            });
        }
        self.parsed.no_key += u64::from(self.parsed.elements.len() == before);
        self.keyless(end);
    }

    fn csv(&mut self, header: &CsvHeader, strays: &Strays, fields: &mut [Field]) {
        self.parsed.seen.fill(true);
        let (chunk, mut start) = (self.chunk, 0);
        for stray in strays.lines.iter().map(Some).chain([None]) {
            let rows = start..stray.map_or(chunk.len(), |(line, _)| line.start);
            header.dialect.for_each_row(
                chunk,
                rows,
                #[inline(always)]
                |row| self.row(header, row, fields),
            );
            if let Some((line, reason)) = stray.filter(|_| self.parsed.fault.is_none()) {
                self.malformed(line.end, || (*reason).into());
                start = line.end;
            } else {
                break;
            }
        }
        let Parsed { ends, doubtful, .. } = &mut *self.parsed;
        let index_at = |at: usize| ends.partition_point(|&end| end as usize <= at) as u32;
        doubtful.extend(
            strays.doubtful.iter().flat_map(|lines| index_at(lines.start)..index_at(lines.end)),
        );
    }

    #[inline(always)]
    fn row(&mut self, header: &CsvHeader, row: Row<'_>, fields: &mut [Field]) {
        let (dialect, chunk) = (header.dialect, self.chunk);
        if self.parsed.fault.is_some() {
            return;
        }
        let seam = seam_bytes(&chunk[row.cells[0].clone()]);
        row.cells[0].start += seam;
        for (field, &column) in fields.iter_mut().zip(&header.columns) {
            *field = match row.cells.get(column).map(|raw| dialect.cell(chunk, raw.clone())) {
                None => Field::Missing,
                Some(Cell::Plain(text) | Cell::Stray(text)) => Field::Text(text.into()),
                Some(escaped) => {
                    Field::Unescaped(self.unescape(|out| escaped.append_to(chunk, out)).into())
                }
            };
        }
        let (line, first) = (&chunk[row.cells[0].start..row.end], self.text(fields[0]));
        let may_interrupt = seam > 0 || header.may_be_comment(line) || header.is_name(first);
        let may_be_blank = first.first().is_none_or(u8::is_ascii_whitespace);
        match may_interrupt.then(|| header.interruption(line, row.cells.len(), seam > 0)).flatten()
        {
            Some(Interruption::OtherColumns(reason)) => return self.parsed.fault = Some(reason),
            Some(Interruption::Remark) => self.blank(row.end),
            None if header.has_extra_cells(chunk, &row) => self.malformed(row.end, || {
                format!(
                    "the row has {} cells but the header has {}; is a delimiter unquoted?",
                    row.cells.len(),
                    header.width()
                )
            }),
            None if may_be_blank && row.cells.iter().all(|cell| dialect.is_blank(chunk, cell)) => {
                self.blank(row.end)
            }
            None => self.record(row.end, fields),
        }
        self.parsed.lines += row.inner_lines;
    }

    fn unescape(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.parsed.unescaped.len();
        write(&mut self.parsed.unescaped);
        start..self.parsed.unescaped.len()
    }

    #[inline(always)]
    fn text(&self, field: Field) -> &[u8] {
        field.text(self.chunk, &self.parsed.unescaped)
    }

    #[inline(always)]
    fn is_empty(&self, field: Field) -> bool {
        let text = self.text(field);
        text.is_empty() || ((self.rule.trim || self.rule.integers) && text.trim_ascii().is_empty())
    }

    /// Adds a record with these fields of the key, followed by its time if the rule has one.
    #[inline(always)]
    fn record(&mut self, end: usize, fields: &[Field]) {
        let (key, time) = fields.split_at(self.parsed.width);
        if !self.rule.types.is_empty() {
            if !self.typed_key(end, key) {
                return;
            }
        } else if key.iter().any(|&field| self.is_empty(field)) {
            self.parsed.no_key += 1;
            return self.keyless(end);
        } else if self.rule.integers {
            let Some(integer) = self.integer(key[0]) else {
                let shown = excerpt(self.text(key[0]));
                return self.malformed(end, || format!("\"{shown}\" is not an integer"));
            };
            self.parsed.fields.push(integer);
        } else {
            key.iter().for_each(|&field| self.parsed.fields.push(field));
        }
        if let [time] = *time {
            self.time(time);
        }
        self.parsed.ends.push(end as u32);
    }

    /// Adds the fields of a key as the rule's types, or else a record with no key and returns false.
    #[inline(never)]
    fn typed_key(&mut self, end: usize, key: &[Field]) -> bool {
        let (before, mut values, mut misfit) = (self.parsed.fields.len(), 0, None);
        for (&field, field_type) in key.iter().zip(&self.rule.types) {
            // Quotes around nothing are the empty string, which is not null.
            let is_quoted = matches!(field, Field::Text(span) if self.chunk[..span.range().start].ends_with(b"\""));
            let typed = Encoder::scoped(Normalization::default(), Spelling::ByType, |encoder| {
                match if self.is_empty(field) {
                    Reading::Missing
                } else {
                    field_type.read(self.text(field), encoder)
                } {
                    Reading::Missing
                        if field_type.has_nulls() && !(is_quoted && field_type.is_text()) =>
                    {
                        encoder.null()
                    }
                    Reading::Missing => return None,
                    Reading::Misfit(why) => {
                        misfit = Some(format!("\"{}\" {why}", excerpt(self.text(field))));
                        return None;
                    }
                    Reading::AsItIs => {
                        values += 1;
                        return Some(field);
                    }
                    Reading::Encoded => values += 1,
                }
                Some(Field::Encoded(self.unescape(|out| out.extend(encoder.written())).into()))
            });
            let Some(typed) = typed else { break };
            self.parsed.fields.push(typed);
        }
        if values > 0 && self.parsed.fields.len() == before + key.len() {
            return true;
        }
        self.parsed.fields.truncate(before);
        match misfit {
            Some(reason) => self.malformed(end, || reason),
            None => {
                self.parsed.no_key += 1;
                self.keyless(end);
            }
        }
        false
    }

    fn time(&mut self, field: Field) {
        let text = self.text(field);
        let time = time::parse(text, self.rule.time_format, self.rule.window);
        if let (Err(why), None) = (time, &self.parsed.first_timeless) {
            let reason = format!("\"{}\" {why}", excerpt(text));
            self.parsed.first_timeless = Some((self.lines_so_far(), reason));
        }
        self.parsed.times.push(time.ok());
        self.parsed.time_fields.push(field);
    }

    fn lines_so_far(&self) -> u64 {
        self.parsed.lines + self.parsed.ends.len() as u64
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
        let lines_before = self.lines_so_far();
        self.parsed.first_malformed.get_or_insert_with(|| (lines_before, reason()));
        self.parsed.malformed.push(self.parsed.ends.len() as u32);
        self.parsed.no_key += 1;
        self.keyless(end);
    }

    fn keyless(&mut self, end: usize) {
        self.parsed.ends.push(end as u32);
        self.parsed.fields.extend(std::iter::repeat_n(Field::Missing, self.parsed.width));
        if self.rule.time_field.is_some() {
            self.parsed.times.push(None);
            self.parsed.time_fields.push(Field::Missing);
        }
    }
}
