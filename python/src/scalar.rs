//! The one rule for which key a value is, whichever container it came from.

use bloomline::{Decimal, Digest, Encoder, Value};

use crate::hasher::RowHasher;

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Null,
    Signed(i64),
    Unsigned(u64),
    Big(Decimal<'a>),
    Text(&'a str),
    Bytes(&'a [u8]),
    Boolean(bool),
    /// NaN is null: pandas writes a missing value so, and turns it into one on the way to Arrow.
    Float(f64),
    /// Nanoseconds since 1970.
    Instant(i128),
    Nested(&'a dyn Value),
}

impl Scalar<'_> {
    /// The value as a key of its own; a null has none.
    #[inline(always)]
    pub fn digest(self, hasher: &RowHasher<'_>) -> Option<Digest> {
        Some(match self {
            Self::Null => return None,
            Self::Float(value) if value.is_nan() => return None,
            Self::Signed(value) => hasher.engine.digest(value),
            Self::Unsigned(value) => hasher.engine.digest(value),
            Self::Big(value) => hasher.engine.digest(value),
            Self::Text(text) => hasher.engine.digest(text),
            Self::Bytes(bytes) => hasher.engine.digest(bytes),
            _ => {
                self.note_number(0, hasher);
                hasher.structured(&self)
            }
        })
    }

    /// Writes the value as the part of a tuple at `index`.
    #[inline(always)]
    pub fn encode_part(self, index: usize, hasher: &RowHasher<'_>, encoder: &mut Encoder) {
        self.note_number(index + 1, hasher);
        self.encode(encoder);
    }

    #[inline(always)]
    fn note_number(self, place: usize, hasher: &RowHasher<'_>) {
        match self {
            Self::Signed(_) | Self::Unsigned(_) | Self::Big(_) => hasher.note_integer(place),
            Self::Float(value) => hasher.note_float(place, value),
            _ => {}
        }
    }
}

impl Value for Scalar<'_> {
    fn encode(&self, encoder: &mut Encoder) {
        match *self {
            Self::Null => encoder.null(),
            Self::Float(value) if value.is_nan() => encoder.null(),
            Self::Signed(value) => value.encode(encoder),
            Self::Unsigned(value) => value.encode(encoder),
            Self::Big(value) => encoder.decimal(value),
            Self::Text(text) => encoder.text(text),
            Self::Bytes(bytes) => encoder.bytes(bytes),
            Self::Boolean(value) => encoder.boolean(value),
            Self::Float(value) => encoder.float(value),
            Self::Instant(nanoseconds) => encoder.timestamp(nanoseconds),
            Self::Nested(value) => value.encode(encoder),
        }
    }
}

/// A [`Value`] that a closure writes.
pub struct Written<F>(pub F);

impl<F: Fn(&mut Encoder)> Value for Written<F> {
    fn encode(&self, encoder: &mut Encoder) {
        (self.0)(encoder);
    }
}
