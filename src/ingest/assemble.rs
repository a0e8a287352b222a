//! Making the key and the time of a record from the fields that were picked in it.

use std::ops::Range;
use std::sync::OnceLock;

use super::batch::Parsed;
use super::field::{Field, Found};
use super::rule::{KindRule, Rule};
use super::typed::{FieldType, Reading};
use super::wording::excerpt;
use super::{json, time};
use crate::key::{Canonical, Decimal, Encoder, Kind, Masks, Normalization, Spelling};

/// Adds records to a batch. Until the end, `parsed.lines` counts only line breaks inside records.
pub(super) struct Records<'a> {
    pub(super) chunk: &'a [u8],
    pub(super) rule: &'a Rule,
    pub(super) parsed: &'a mut Parsed,
    /// The one kind that a JSON field may give, if there is such a limit.
    kind: Option<&'a OnceLock<Kind>>,
    /// Whether a field that is there is its own text, and one that is not means no key.
    is_plain: bool,
    /// Whether the keys are to be asked for, in a filter whose shape says that other programs may have built it.
    tries_guesses: bool,
}

/// How to read the fields that an export leaves ambiguous. Only the default is ever stored.
#[derive(Clone, Copy, Default, PartialEq)]
struct Guess {
    empty_is_text: bool,
    quoted_empty_is_text: bool,
    floats_are_narrow: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(
        chunk: &'a [u8],
        rule: &'a Rule,
        parsed: &'a mut Parsed,
        kind: Option<&'a OnceLock<Kind>>,
    ) -> Self {
        let is_plain =
            rule.types.is_empty() && rule.nulls.is_empty() && !rule.integers && !rule.allow_missing;
        let asks = matches!(rule.kind, KindRule::OrArrayOf(_)) && !rule.integers;
        let tries_guesses = asks && rule.shape.is_some_and(|shape| !shape.is_unknown());
        Self { chunk, rule, parsed, kind, is_plain, tries_guesses }
    }

    #[inline(always)]
    pub(super) fn found<'b>(&'b mut self, fields: &'b mut [Field]) -> Found<'b> {
        let Parsed { seen, unescaped, members, .. } = &mut *self.parsed;
        Found { fields, seen, unescaped, members }
    }

    #[inline(always)]
    pub(super) fn text(&self, field: Field) -> &[u8] {
        field.text(self.chunk, &self.parsed.unescaped)
    }

    pub(super) fn unescape(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Range<usize> {
        let start = self.parsed.unescaped.len();
        write(&mut self.parsed.unescaped);
        start..self.parsed.unescaped.len()
    }

    #[inline(always)]
    fn is_empty(&self, field: Field) -> bool {
        let text = self.text(field);
        (text.is_empty() && !matches!(field, Field::Members(span) if !span.range().is_empty()))
            || (self.trims() && !text.is_empty() && text.trim_ascii().is_empty())
    }

    #[inline(always)]
    fn trims(&self) -> bool {
        self.rule.trim || self.rule.integers
    }

    fn is_null(&self, field: Field) -> bool {
        let text = if self.trims() { self.text(field).trim_ascii() } else { self.text(field) };
        self.rule.nulls.iter().any(|null| null.as_bytes() == text)
            && !matches!(field, Field::Members(_))
    }

    /// Adds the record at `content`, whose key has these fields, followed by any time field.
    #[inline(always)]
    pub(super) fn record(&mut self, content: Range<usize>, end: usize, fields: &[Field]) {
        let (key, time) = fields.split_at(self.parsed.width);
        if let [Field::Json(array)] = *key
            && matches!(self.rule.kind, KindRule::OrArrayOf(Kind::Text | Kind::Integer))
            && self.chunk[array.range().start] == b'['
        {
            let mut elements = Vec::new();
            let outcome =
                json::flatten(self.chunk, array.range(), &mut elements, &mut self.parsed.unescaped);
            return self.record_of_elements(end, outcome.map(|()| &elements[..]));
        }
        match self.key(key) {
            Ok(true) if self.rule.has_time() => self.time(time.first().copied(), content),
            Ok(true) => {}
            Ok(false) => return self.without_key(end),
            Err(reason) => return self.malformed(end, || reason),
        }
        self.parsed.ends.push(end as u32);
    }

    /// Adds a record that has a key for each element of an array, and none of its own.
    pub(super) fn record_of_elements(&mut self, end: usize, keys: Result<&[Field], String>) {
        let (before, mut misfit) = (self.parsed.element_records.len(), keys.clone().err());
        for key in keys.unwrap_or_default().chunks(self.parsed.width) {
            match self.key(key) {
                Ok(true) => self.make_last_key_an_element(),
                Ok(false) => {}
                Err(reason) => misfit = misfit.or(Some(reason)),
            }
        }
        match misfit {
            Some(reason) => self.malformed(end, || reason),
            None if self.parsed.element_records.len() == before => self.without_key(end),
            None => self.keyless(end),
        }
    }

    fn make_last_key_an_element(&mut self) {
        let Parsed { fields, elements, element_records, ends, width, .. } = &mut *self.parsed;
        elements.extend(fields.drain(fields.len() - *width..));
        element_records.push(ends.len() as u32);
    }

    /// Adds the fields of a key, unless there is none.
    #[inline(always)]
    fn key(&mut self, key: &[Field]) -> Result<bool, String> {
        if let Some(kind) = self.kind {
            self.check_kind(kind, key[0])?;
        }
        if self.is_plain && !key.iter().any(|&field| self.is_empty(field)) {
            key.iter().for_each(|&field| self.parsed.fields.push(field));
            return Ok(true);
        }
        if self.rule.integers {
            return self.integer_key(key[0]);
        }
        if self.tries_guesses {
            self.add_guesses(key);
        }
        self.read_key(key, Guess::default())
    }

    /// Fails if `field` is of another kind than `kind` has, or takes from it.
    #[inline(always)]
    fn check_kind(&mut self, kind: &OnceLock<Kind>, field: Field) -> Result<(), String> {
        let own = if matches!(field, Field::Json(_)) { Kind::Structured } else { Kind::Text };
        if kind.get() == Some(&own) || self.is_empty(field) || self.is_null(field) {
            return Ok(());
        }
        let wanted = *kind.get_or_init(|| own);
        if wanted == own {
            return Ok(());
        }
        self.parsed.other_kind += 1;
        let shown = excerpt(self.text(field));
        Err(format!(
            "\"{shown}\" is a {own} key, but the filter holds {wanted} keys, and kinds do not mix"
        ))
    }

    /// Adds, as elements, the other keys that these fields may have been exported from.
    #[inline(never)]
    fn add_guesses(&mut self, key: &[Field]) {
        let empties = key
            .iter()
            .filter(|&&field| !matches!(field, Field::Missing) && self.is_empty(field))
            .count();
        let has_floats = self.rule.types.iter().any(|it| it.may_be_narrow());
        for (empty, floats_are_narrow) in
            (0..=empties.min(2)).flat_map(|it| [(it, false), (it, true)])
        {
            let guess = Guess {
                empty_is_text: empty == 1,
                quoted_empty_is_text: empty == 2,
                floats_are_narrow,
            };
            if guess != Guess::default()
                && (has_floats || !floats_are_narrow)
                && self.read_key(key, guess) == Ok(true)
            {
                self.make_last_key_an_element();
            }
        }
    }

    #[inline(never)]
    fn read_key(&mut self, key: &[Field], guess: Guess) -> Result<bool, String> {
        let (before, mut has_value, mut outcome) = (self.parsed.fields.len(), false, Ok(true));
        for (index, &field) in key.iter().enumerate() {
            let field_type = self.rule.types.get(index).copied().unwrap_or(FieldType::TEXT);
            match self.read_field(field, field_type, guess) {
                Ok(Field::Null) if !self.rule.allow_missing && !field_type.has_nulls() => {
                    outcome = Ok(false)
                }
                Ok(part) => {
                    has_value |= !matches!(part, Field::Null);
                    self.parsed.fields.push(part);
                }
                Err(reason) => outcome = Err(reason),
            }
            if outcome != Ok(true) {
                break;
            }
        }
        let outcome = outcome.map(|is_whole| is_whole && has_value);
        if outcome != Ok(true) {
            self.parsed.fields.truncate(before);
        }
        outcome
    }

    #[inline(always)]
    fn read_field(
        &mut self,
        field: Field,
        field_type: FieldType,
        guess: Guess,
    ) -> Result<Field, String> {
        if let Field::Members(span) = field {
            return Ok(self.without_nulls(span.range()));
        }
        if matches!(field, Field::Missing) || self.is_null(field) {
            return Ok(Field::Null);
        }
        if self.is_empty(field) {
            let is_quoted = matches!(field, Field::Text(span) if self.chunk[..span.range().start].ends_with(b"\""));
            let is_text = guess.empty_is_text || (guess.quoted_empty_is_text && is_quoted);
            return Ok(if is_text && field_type.is_text() { field } else { Field::Null });
        }
        if field_type.takes_any_text() {
            return Ok(field);
        }
        Encoder::scoped(Normalization::default(), Masks::default(), Spelling::ByType, |encoder| {
            match field_type.read(self.text(field), guess.floats_are_narrow, encoder) {
                Reading::AsItIs => Ok(field),
                Reading::Missing => Ok(Field::Null),
                Reading::Encoded => {
                    Ok(Field::Encoded(self.unescape(|out| out.extend(encoder.written())).into()))
                }
                Reading::Misfit(why) => Err(format!("\"{}\" {why}", excerpt(self.text(field)))),
            }
        })
    }

    /// The members at `places`, which are the last, without those whose value means absent.
    fn without_nulls(&mut self, places: Range<usize>) -> Field {
        let mut end = places.start;
        for at in places.clone().step_by(2) {
            if !self.is_null(self.parsed.members[at + 1]) {
                self.parsed.members.copy_within(at..at + 2, end);
                end += 2;
            }
        }
        if end == places.start { Field::Null } else { Field::Members((places.start..end).into()) }
    }

    #[inline]
    fn integer_key(&mut self, field: Field) -> Result<bool, String> {
        if self.is_empty(field) || self.is_null(field) {
            return Ok(false);
        }
        let text = self.text(field).trim_ascii();
        let integer = match Decimal::parse(text).map(Decimal::narrowest) {
            None => return Err(format!("\"{}\" is not an integer", excerpt(self.text(field)))),
            Some(Canonical::Signed(value)) => Field::Signed(value),
            Some(Canonical::Wide { negative: false, magnitude })
                if magnitude <= u64::MAX.into() =>
            {
                Field::Unsigned(magnitude as u64)
            }
            Some(Canonical::Wide { negative: true, magnitude })
                if magnitude <= i64::MAX as u128 =>
            {
                Field::Signed(-(magnitude as i64))
            }
            Some(_) => {
                let text = text.to_vec();
                Field::Decimal(self.unescape(|out| out.extend(text)).into())
            }
        };
        self.parsed.fields.push(integer);
        Ok(true)
    }

    /// Reads the time in `field`, or with none, the first in the record.
    #[inline]
    fn time(&mut self, field: Option<Field>, record: Range<usize>) {
        let Rule { time_format, window, .. } = self.rule;
        let (field, time) = match field {
            Some(field) => (field, time::parse(self.text(field), time_format, *window)),
            None => {
                let (place, time) = time::find(&self.chunk[record.clone()], time_format, *window);
                (Field::Text((record.start + place.start..record.start + place.end).into()), time)
            }
        };
        match time {
            Ok(time) if !time.has_year => self.parsed.yearless.push(self.parsed.ends.len() as u32),
            Err(why) if self.parsed.first_timeless.is_none() => {
                let reason = format!("\"{}\" {why}", excerpt(self.text(field)));
                self.parsed.first_timeless = Some((self.lines_so_far(), reason));
            }
            _ => {}
        }
        self.parsed.times.push(time.ok().map(|time| time.instant));
        self.parsed.time_fields.push(field);
    }

    fn lines_so_far(&self) -> u64 {
        self.parsed.lines + self.parsed.ends.len() as u64
    }

    pub(super) fn blank(&mut self, end: usize) {
        self.parsed.blank += 1;
        self.keyless(end);
    }

    pub(super) fn without_key(&mut self, end: usize) {
        self.parsed.no_key += 1;
        self.keyless(end);
    }

    #[cold]
    pub(super) fn malformed(&mut self, end: usize, reason: impl FnOnce() -> String) {
        let lines_before = self.lines_so_far();
        self.parsed.first_malformed.get_or_insert_with(|| (lines_before, reason()));
        self.parsed.malformed.push(self.parsed.ends.len() as u32);
        self.without_key(end);
    }

    fn keyless(&mut self, end: usize) {
        self.parsed.ends.push(end as u32);
        self.parsed.fields.extend(std::iter::repeat_n(Field::Missing, self.parsed.width));
        if self.rule.has_time() {
            self.parsed.times.push(None);
            self.parsed.time_fields.push(Field::Missing);
        }
    }
}
