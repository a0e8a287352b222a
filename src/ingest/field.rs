//! The value of one field of a record, as a place in its chunk.

use std::ops::Range;

/// A range of a chunk, which the limit on records keeps far below 4 GiB. Both ends share one
/// word, which lets a [`Field`] travel in two registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span(u64);

impl Span {
    #[inline(always)]
    pub(super) fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.range()]
    }

    #[inline(always)]
    pub(super) fn range(self) -> Range<usize> {
        self.0 as u32 as usize..(self.0 >> 32) as usize
    }
}

impl From<Range<usize>> for Span {
    #[inline(always)]
    fn from(range: Range<usize>) -> Self {
        Self(range.start as u64 | (range.end as u64) << 32)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Missing,
    /// Text that stands in the chunk as it is.
    Text(Span),
    /// Text in the batch's `unescaped` bytes.
    Unescaped(Span),
    /// A JSON object or array in the chunk, known to be valid.
    Json(Span),
    Signed(i64),
    Unsigned(u64),
    /// A wider integer, as its text in the `unescaped` bytes.
    Decimal(Span),
    /// A value of another type, as its encoding in the `unescaped` bytes.
    Encoded(Span),
    /// A part that is absent from a key that has others.
    Null,
    /// A map, as a name and a value for each member in the batch's `members`.
    Members(Span),
}

/// Where the fields of one record go, and what they may point into.
pub(super) struct Found<'a> {
    pub(super) fields: &'a mut [Field],
    /// For each of the rule's names, whether any record had it.
    pub(super) seen: &'a mut [bool],
    pub(super) unescaped: &'a mut Vec<u8>,
    pub(super) members: &'a mut Vec<Field>,
}

impl Field {
    /// What the record has there, before any conversion to an integer.
    #[inline(always)]
    pub(super) fn text<'a>(self, chunk: &'a [u8], unescaped: &'a [u8]) -> &'a [u8] {
        match self {
            Self::Text(span) | Self::Json(span) => span.of(chunk),
            Self::Unescaped(span) => span.of(unescaped),
            _ => &[],
        }
    }
}
