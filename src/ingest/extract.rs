//! Applying a rule to a chunk: its records are cut, their fields picked, and their keys assembled.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::assemble::Records;
use super::batch::{Batch, Parsed};
use super::csv::{Cell, CsvHeader, Interruption, Row, Strays};
use super::cut::{BYTE_ORDER_MARK, Cut, Role, content, for_each_line, seam_bytes};
use super::field::Field;
use super::json::{ElementFinder, Finder, Gathered, LeftOut, Level};
use super::marks::for_each_window;
use super::pick::{Groups, Json, JsonKey, Logfmt, Picker, Split, Whole};
use super::rule::{Fields, KindRule, Rule};
use crate::key::Kind;

/// A rule as one run applies it.
#[derive(Debug)]
pub(super) struct Extractor {
    pub(super) rule: Rule,
    names: Vec<String>,
    /// The one kind that a JSON field may give, once that is known.
    kind: OnceLock<Kind>,
    /// The paths, if they have `[]`.
    arrays: Option<Level>,
    left_out: Arc<LeftOut>,
    /// Those of its paths that have `[]`, each with its index.
    excepted_arrays: Vec<(usize, Level)>,
}

impl Extractor {
    pub(super) fn new(rule: Rule) -> Self {
        let kind = match rule.kind {
            KindRule::Only(kind) | KindRule::OrArrayOf(kind) => kind.into(),
            _ => OnceLock::new(),
        };
        let names = rule.names();
        let arrays = rule.takes_elements().then(|| Level::of(&names)).flatten();
        let mut left_out = LeftOut::default();
        if let (Fields::Json(_), true) = (&rule.fields, rule.takes_all()) {
            left_out = LeftOut { paths: rule.except.clone(), nulls: rule.nulls.clone() };
        }
        let is_through_array = |(index, path): (_, &String)| {
            Some((index, Level::of(std::slice::from_ref(path)).filter(|_| path.contains("[]"))?))
        };
        let excepted_arrays =
            left_out.paths.iter().enumerate().filter_map(is_through_array).collect();
        Self { names, rule, kind, arrays, excepted_arrays, left_out: left_out.into() }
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
        batch.parsed.terminator = rule.terminator();
        #[cfg(feature = "parquet")]
        if batch.rows.is_some() {
            return self.count_rows(batch);
        }
        let Batch { chunk, header, parsed, .. } = batch;
        parsed.fault =
            chunk.unread.take().and_then(|lines| lines.read_into(&mut chunk.buffer).err());
        parsed.left_out = self.left_out.clone();
        let kind = self.limits_kind().then_some(&self.kind);
        let mut out = Records::new(chunk.buffer.bytes(), rule, parsed, kind);
        let all_but = rule.takes_all().then_some(rule.except.len());
        let json =
            |key| Json { finder: Finder::new(names), key, excepted_arrays: &self.excepted_arrays };
        match (&rule.fields, header, &self.arrays) {
            (_, Some(header), _) => out.csv(header, &chunk.strays),
            (.., Some(level)) => out.elements(ElementFinder::new(level)),
            (Fields::Json(_), ..) => {
                out.picked(json(all_but.map_or(JsonKey::Members, JsonKey::AllBut)))
            }
            (Fields::Logfmt(_), ..) => out.picked(Logfmt { names, all_but }),
            (Fields::Regex(pattern), ..) => out.picked(Groups::new(&pattern.0, rule.groups())),
            (Fields::Delimited { delimiter, .. }, ..) => {
                out.picked(Split::new(Some(delimiter), names))
            }
            (Fields::Words(_), ..) => out.picked(Split::new(None, names)),
            _ if rule.time_field.is_some() => out.picked(json(JsonKey::Line)),
            _ if rule.takes_lines_as_they_are() => out.lines(),
            _ => out.picked(Whole),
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
        let normalization = crate::Normalization { trim: rule.trim, ..Default::default() };
        let checked = rule.shape.map_or(Ok(()), |shape| {
            let hasher = crate::hash::Hashing { normalization, ..Default::default() }.hasher()?;
            (rule.width() > 1).then(|| shape.check_columns(rule.width())).transpose()?;
            shape.check_keys(keys.samples(&hasher)).map_err(|error| match error {
                crate::Error::WrongKind { .. } if !shape.is_unknown() => {
                    crate::Error::Mismatch(format!("{error}; cast the columns to {shape}"))
                }
                other => other,
            })
        });
        parsed.seen.fill(true);
        match checked {
            Ok(()) => {
                (parsed.records, parsed.no_key) = (keys.size() as u64, keys.keyless_rows() as u64);
                parsed.lines = parsed.records;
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
            members: emptied(&mut self.members),
            times: emptied(&mut self.times),
            time_fields: emptied(&mut self.time_fields),
            width,
            seen: vec![false; names],
            ..Self::default()
        };
    }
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

    /// Room for the fields of a key and its time.
    fn no_fields(&self) -> Vec<Field> {
        vec![Field::Missing; self.parsed.width + usize::from(self.rule.time_field.is_some())]
    }

    /// Calls `visit` with each record that may have a key, and whether it has several lines.
    #[inline(always)]
    fn for_each_record(&mut self, mut visit: impl FnMut(&mut Self, Range<usize>, usize, bool)) {
        let (chunk, rule) = (self.chunk, self.rule);
        let is_text =
            matches!(rule.fields, Fields::Line | Fields::Delimited { .. } | Fields::Regex(_));
        let is_typed =
            rule.integers || !rule.types.is_empty() || rule.trim || rule.time_field.is_some();
        let keeps_spaces = is_text && !(rule.fields == Fields::Line && is_typed);
        let blank_is_key = rule.blank_is_key
            && rule.fields == Fields::Line
            && !rule.has_time()
            && !rule.integers
            && rule.types.is_empty();
        let mut visit = |this: &mut Self, content: Range<usize>, end: usize, has_lines| {
            if !content.is_empty()
                && (keeps_spaces || !chunk[content.clone()].trim_ascii_start().is_empty())
            {
                return visit(this, content, end, has_lines);
            }
            if !blank_is_key {
                return this.blank(end);
            }
            this.parsed.fields.push(Field::Text(content.into()));
            this.parsed.ends.push(end as u32);
        };
        if rule.cuts_at_lines() {
            return for_each_line(
                chunk,
                rule.terminator(),
                #[inline(always)]
                |line, end| visit(self, line, end, false),
            );
        }
        for Cut { role, content, end, inner_lines } in rule.cut(chunk) {
            match role {
                Role::Start => visit(self, content, end, inner_lines > 0),
                Role::Continuation => {
                    self.parsed.doubtful.push(self.parsed.ends.len() as u32);
                    if content.is_empty() { self.blank(end) } else { self.without_key(end) }
                }
                Role::Comment => self.blank(end),
            }
            self.parsed.lines += inner_lines;
        }
    }

    fn picked(&mut self, mut picker: impl Picker) {
        let (mut fields, chunk) = (self.no_fields(), self.chunk);
        self.for_each_record(
            #[inline(always)]
            |this, record, end, has_lines| {
                let members = this.parsed.members.len();
                if let Err(reason) = picker.pick(chunk, record.clone(), this.found(&mut fields)) {
                    return this.malformed(end, || reason);
                }
                if has_lines && memchr::memchr(b'\r', &chunk[record.clone()]).is_some() {
                    fields.iter_mut().for_each(|field| this.drop_returns(field));
                    let mut own = this.parsed.members.split_off(members);
                    own.iter_mut().for_each(|field| this.drop_returns(field));
                    this.parsed.members.extend(own);
                }
                this.record(record, end, &fields)
            },
        );
    }

    /// Makes each CRLF inside a field an LF.
    #[cold]
    fn drop_returns(&mut self, field: &mut Field) {
        let Field::Text(span) = *field else { return };
        let (chunk, kept) = (self.chunk, span.range());
        let kept = kept.filter(|&at| !chunk[at..].starts_with(b"\r\n")).map(|at| chunk[at]);
        *field = Field::Unescaped(self.unescape(|out| out.extend(kept)).into());
    }

    fn elements(&mut self, mut finder: ElementFinder<'_>) {
        let (mut fields, mut keys, chunk) = (self.no_fields(), Vec::new(), self.chunk);
        self.for_each_record(|this, record, end, _| {
            keys.clear();
            let Parsed { seen, unescaped, .. } = &mut *this.parsed;
            let gathered = &mut Gathered { fields: &mut fields, keys: &mut keys, seen, unescaped };
            let outcome = finder.gather(chunk, record, gathered);
            this.record_of_elements(end, outcome.map(|()| &keys[..]));
        });
    }

    fn csv(&mut self, header: &CsvHeader, strays: &Strays) {
        self.parsed.seen.fill(true);
        let (fields, mut members) = (&mut self.no_fields()[..], Vec::new());
        for (column, name) in
            header.others(self.rule.except.len()).into_iter().filter(|_| self.rule.takes_all())
        {
            members.push((
                column,
                Field::Unescaped(self.unescape(|out| out.extend(name.bytes())).into()),
            ));
        }
        let (chunk, mut start) = (self.chunk, 0);
        for stray in strays.lines.iter().map(Some).chain([None]) {
            let rows = start..stray.map_or(chunk.len(), |(line, _)| line.start);
            header.dialect.for_each_row(
                chunk,
                rows,
                #[inline(always)]
                |row| self.row(header, row, &members, fields),
            );
            if let Some((line, reason)) = stray.filter(|_| self.parsed.fault.is_none()) {
                match self.rule.is_comment(&chunk[line.clone()]) {
                    true => self.blank(line.end),
                    false => self.malformed(line.end, || (*reason).into()),
                }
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
    fn cell(&mut self, header: &CsvHeader, row: &Row<'_>, column: usize) -> Field {
        let chunk = self.chunk;
        match row.cells.get(column).map(|raw| header.dialect.cell(chunk, raw.clone())) {
            None => Field::Missing,
            Some(Cell::Plain(text) | Cell::Stray(text)) => Field::Text(text.into()),
            Some(escaped) => {
                Field::Unescaped(self.unescape(|out| escaped.append_to(chunk, out)).into())
            }
        }
    }

    /// If the key is all the cells, `members` has the column and the name of each.
    #[inline(always)]
    fn row(
        &mut self,
        header: &CsvHeader,
        row: Row<'_>,
        members: &[(usize, Field)],
        fields: &mut [Field],
    ) {
        let (dialect, chunk) = (header.dialect, self.chunk);
        if self.parsed.fault.is_some() {
            return;
        }
        let seam = seam_bytes(&chunk[row.cells[0].clone()]);
        row.cells[0].start += seam;
        let (first, before) = (usize::from(!members.is_empty()), self.parsed.members.len());
        for (field, &column) in
            fields[first..].iter_mut().zip(&header.columns[self.rule.except.len()..])
        {
            *field = self.cell(header, &row, column);
        }
        for &(column, name) in members {
            let value = self.cell(header, &row, column);
            if !self.text(value).is_empty() {
                self.parsed.members.extend([name, value]);
            }
            fields[0] = Field::Members((before..self.parsed.members.len()).into());
        }
        let line = &chunk[row.cells[0].start..row.end];
        let first =
            self.text(self.parsed.members.get(before + 1).map_or(fields[0], |&value| value));
        let may_interrupt = seam > 0 || header.may_be_comment(line) || header.is_name(first);
        let may_be_blank = first.first().is_none_or(u8::is_ascii_whitespace);
        match may_interrupt.then(|| header.interruption(line, row.cells.len(), seam > 0)).flatten()
        {
            Some(Interruption::OtherColumns(reason)) => return self.parsed.fault = Some(reason),
            Some(Interruption::Remark) => self.blank(row.end),
            None if self.rule.is_comment(line) => self.blank(row.end),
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
            None => self.record(row.cells[0].start..row.end, row.end, fields),
        }
        self.parsed.lines += row.inner_lines;
    }
}
