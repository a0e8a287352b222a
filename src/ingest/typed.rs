//! Reading the text of a field as the type that a filter holds in its place.

use super::rule::{Fields, KindRule, Rule};
use super::time;
use crate::error::{Error, Result};
use crate::key::{Decimal, Encoder, Kind, Scaled, Shape, Sort, Sorts, TYPES};

/// What a filter holds in one place of its keys: one type, and perhaps nulls.
#[derive(Clone, Copy, Debug)]
pub(super) struct FieldType(Sorts);

/// What the text of a field turned out to be.
pub(super) enum Reading {
    /// It is the key as it stands.
    AsItIs,
    /// Its value has been written.
    Encoded,
    /// NaN.
    Missing,
    /// What it is not, in words that follow the text.
    Misfit(&'static str),
}

impl Rule {
    /// Reads each field as the type that a filter of this shape holds in its place, so that a CSV
    /// row matches the same row from Python or Parquet. A field that is no such value is malformed.
    /// Fails if no record could match.
    pub fn read_as(&mut self, shape: Shape) -> Result<()> {
        self.shape = Some(shape);
        let (width, arities) = (self.width(), shape.arities());
        if shape.is_unknown()
            || matches!(self.fields, Fields::Parquet(_))
            || self.integers
            || self.takes_all()
        {
            return Ok(());
        }
        let places = match width {
            1 if arities == 0 => vec![shape.whole()],
            // One JSON field may be an array, and with any other field the kinds differ.
            1 => Vec::new(),
            _ if arities == 0 && shape.kinds().contains(Kind::Structured) => {
                return Err(Error::Mismatch(format!(
                    "it holds {shape} keys, which never match {width} fields; select the same fields as when it was built"
                )));
            }
            _ if arities == 0 => Vec::new(),
            _ => shape
                .check_columns(width)
                .map(|()| (0..width).map(|at| shape.part(at)).collect())?,
        };
        let is_json = matches!(self.fields, Fields::Json(_));
        for &held in &places {
            let as_json =
                if held.has(Sorts::NESTED) && is_json { Sorts::NESTED | Sorts::STRING } else { 0 };
            let types = TYPES.iter().filter(|(sorts, _)| held.has(sorts & !as_json)).count();
            if types + usize::from(as_json != 0) > 1 || (held.has(Sorts::NESTED) && !is_json) {
                let message = format!(
                    "it holds {shape} keys, and a field cannot say which it is of {held}; use it from Rust or Python"
                );
                return Err(Error::Mismatch(message));
            }
        }
        let is_special = |held: &Sorts| !held.has(Sorts::NESTED) && FieldType(*held).is_special();
        if places.iter().any(is_special) {
            self.types = places.into_iter().map(FieldType).collect();
        }
        Ok(())
    }

    /// Whether it gives the keys that `other` does, which is the same rule fitted to another filter.
    pub fn gives_keys_of(&self, other: &Self) -> bool {
        let types = |rule: &Self| {
            let reading = |it: &FieldType| {
                (TYPES.map(|(sorts, _)| it.0.has(sorts)), it.has_nulls(), it.is_raw())
            };
            rule.types.iter().map(reading).collect::<Vec<_>>()
        };
        let is_of_kind =
            self.kind == other.kind || [self, other].iter().any(|rule| rule.kind == KindRule::Any);
        is_of_kind
            && (self.integers, self.trim, types(self)) == (other.integers, other.trim, types(other))
    }
}

impl FieldType {
    pub(super) const TEXT: Self = Self(Sorts(Sorts::STRING));

    pub(super) fn takes_any_text(self) -> bool {
        !self.0.has(!(Sorts::STRING | Sorts::NULL)) && !self.is_raw()
    }

    /// Whether the floats here may have come from 32 bits.
    pub(super) fn may_be_narrow(self) -> bool {
        self.0.has(Sorts::NARROW_FLOAT | Sorts::WHOLE_FLOAT)
    }

    /// Whether a field needs more than to be taken as text.
    fn is_special(self) -> bool {
        self.0.has(!Sorts::STRING) || self.is_raw()
    }

    fn is_raw(self) -> bool {
        self.0.has(Sorts::RAW) && !self.0.has(Sorts::ANY_LENGTH)
    }

    pub(super) fn is_text(self) -> bool {
        self.0.has(Sorts::STRING)
    }

    pub(super) fn has_nulls(self) -> bool {
        self.0.has(Sorts::NULL)
    }

    pub(super) fn read(self, text: &[u8], is_narrow: bool, encoder: &mut Encoder) -> Reading {
        let (held, value) = (self.0, text.trim_ascii());
        let is_any_of =
            |words: &[&str]| words.iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
        let (encoded, misfit) = if held.has(Sorts::INTEGER) {
            (Decimal::parse(value).map(|it| encoder.decimal(it)), "is not an integer")
        } else if held.has(Sorts::DECIMAL) {
            (Scaled::parse(value).map(|it| encoder.scaled(it)), "is not a decimal number")
        } else if held.has(Sorts::FLOAT) {
            match str::from_utf8(value).ok().and_then(|value| value.parse::<f64>().ok()) {
                Some(float) if float.is_nan() => return Reading::Missing,
                float => (
                    float.map(|it| encoder.float(if is_narrow { narrowed(it) } else { it })),
                    "is not a number",
                ),
            }
        } else if held.has(Sorts::BOOLEAN) {
            let (is_true, is_false) =
                (is_any_of(&["true", "t", "1"]), is_any_of(&["false", "f", "0"]));
            ((is_true || is_false).then(|| encoder.boolean(is_true)), "is not true or false")
        } else if held.has(Sorts::TIME) {
            let instant = str::from_utf8(value).ok().and_then(time::nanoseconds_of_date);
            (
                instant.map(|it| encoder.timestamp(it)),
                "is not a date or a time; cast it to RFC 3339 text, such as 2027-01-02T10:00:00Z",
            )
        } else if self.is_raw() && Sort::of_string(text).is_spelt_otherwise_in(held) {
            (
                None,
                "is text, but the filter holds raw bytes there; cast those to UUIDs or hex, and build it again",
            )
        } else {
            return Reading::AsItIs;
        };
        encoded.map_or(Reading::Misfit(misfit), |()| Reading::Encoded)
    }
}

/// An `f32` is written as its own shortest text, 0.1, but its key is 0.10000000149011612.
fn narrowed(float: f64) -> f64 {
    if (float as f32).to_string().parse() == Ok(float) { f64::from(float as f32) } else { float }
}
