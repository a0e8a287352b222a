//! The one rule for which key a value is, whichever container it came from.

use bloomline::{Canonical, Decimal, Digest, Encoder, Scaled, Value};

use crate::hasher::RowHasher;

#[derive(Clone, Copy)]
pub enum Scalar<'a> {
    Null,
    Signed(i64),
    Unsigned(u64),
    Big(Decimal<'a>),
    Scaled(Scaled<'a>),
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
            _ => hasher.digest(Canonical::Structured(&self)),
        })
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
            Self::Scaled(value) => encoder.scaled(value),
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
