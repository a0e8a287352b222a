//! The one encoding of structured keys: every value is a tag, a length and a payload.

use std::cell::Cell;
use std::ops::Range;

use super::{Decimal, Normalization};

/// A tag byte and a little-endian `u64` length.
const PREFIX_BYTES: usize = 9;

/// A buffer that one huge key has grown past this is not kept for the next.
const KEPT_BUFFER_BYTES: usize = 1 << 20;

/// These numbers are part of the file format.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    Absent = 0,
    Null = 1,
    Boolean = 2,
    Integer = 3,
    Float = 4,
    Number = 5,
    Timestamp = 6,
    String = 7,
    Sequence = 8,
    Map = 9,
}

/// Writes the canonical bytes of a structured key. See [`Value`](crate::Value).
#[derive(Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    members: Vec<Range<usize>>,
    normalization: Normalization,
}

thread_local! {
    /// Reused, so that a key costs no allocation.
    static SPARE: Cell<Option<Box<Encoder>>> = const { Cell::new(None) };
}

impl Encoder {
    /// Runs `write` on an empty encoder, then `read` on what it wrote.
    #[inline]
    pub(crate) fn scoped<T>(
        normalization: Normalization,
        write: impl FnOnce(&mut Self),
        read: impl FnOnce(&[u8]) -> T,
    ) -> T {
        let mut encoder = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        encoder.bytes.clear();
        encoder.normalization = normalization;
        write(&mut encoder);
        let result = read(&encoder.bytes);
        if encoder.bytes.capacity() <= KEPT_BUFFER_BYTES {
            // This fails only while the thread is ending, when there is no next key.
            let _ = SPARE.try_with(|spare| spare.set(Some(encoder)));
        }
        result
    }

    /// A value that is not there, which differs from null.
    pub fn absent(&mut self) {
        self.scalar(Tag::Absent, &[]);
    }

    /// Null.
    pub fn null(&mut self) {
        self.scalar(Tag::Null, &[]);
    }

    /// A boolean, which differs from 0 and 1.
    pub fn boolean(&mut self, value: bool) {
        self.scalar(Tag::Boolean, &[value.into()]);
    }

    /// An integer.
    pub fn integer(&mut self, value: i128) {
        self.primitive_integer(value);
    }

    /// An integer of any size.
    pub fn decimal(&mut self, value: Decimal<'_>) {
        let start = self.open(Tag::Integer);
        self.bytes.extend(value.negative.then_some(b'-'));
        self.bytes.extend_from_slice(value.digits);
        self.close(start);
    }

    /// A float. Every NaN is one value, and -0.0 is 0.0.
    pub fn float(&mut self, value: f64) {
        const QUIET_NAN: u64 = 0x7FF8 << 48;
        let bits = if value.is_nan() { QUIET_NAN } else { (value + 0.0).to_bits() };
        self.scalar(Tag::Float, &bits.to_le_bytes());
    }

    /// A number as a document wrote it. Different texts stay different keys; an integer, or a
    /// float in its shortest plain form such as `1.5`, is the same key as that integer or float.
    pub fn number(&mut self, text: &str) {
        if let Some(integer) = Decimal::parse(text.as_bytes())
            && integer.digits.len() + usize::from(integer.negative) == text.len()
        {
            self.decimal(integer);
        } else if let Some(float) = shortest_plain_float(text) {
            self.float(float);
        } else {
            self.scalar(Tag::Number, text.as_bytes());
        }
    }

    /// An instant, in nanoseconds since 1970-01-01T00:00:00Z.
    pub fn timestamp(&mut self, nanoseconds: i128) {
        self.scalar(Tag::Timestamp, &nanoseconds.to_le_bytes());
    }

    /// A byte string.
    #[inline]
    pub fn bytes(&mut self, value: &[u8]) {
        self.string(self.normalization, value);
    }

    /// Text: the byte string of its NFC form in UTF-8.
    #[inline]
    pub fn text(&mut self, value: &str) {
        self.string(Normalization { nfc: true, ..self.normalization }, value.as_bytes());
    }

    /// The sequence of the values that `items` writes.
    #[inline]
    pub fn sequence<T>(&mut self, items: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.open(Tag::Sequence);
        let result = items(self);
        self.close(start);
        result
    }

    /// The map of the members that `members` writes, each a name and then a value, in any order.
    pub fn map<T>(&mut self, members: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.open(Tag::Map);
        let result = members(self);
        self.close(start);
        result
    }

    pub(crate) fn primitive_integer(&mut self, value: impl itoa::Integer) {
        self.scalar(Tag::Integer, itoa::Buffer::new().format(value).as_bytes());
    }

    /// Normalised bytes with no tag, for a text key that borrows this buffer.
    pub(crate) fn untagged(&mut self, text: &[u8]) {
        self.normalization.append(text, &mut self.bytes);
    }

    #[inline]
    fn string(&mut self, normalization: Normalization, value: &[u8]) {
        let start = self.open(Tag::String);
        normalization.append(value, &mut self.bytes);
        self.close(start);
    }

    #[inline]
    fn scalar(&mut self, tag: Tag, payload: &[u8]) {
        let start = self.open(tag);
        self.bytes.extend_from_slice(payload);
        self.close(start);
    }

    /// Begins a value, and returns the start of its payload for [`close`](Self::close).
    #[inline]
    pub(crate) fn open(&mut self, tag: Tag) -> usize {
        self.bytes.extend_from_slice(&[tag as u8; PREFIX_BYTES]);
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn close(&mut self, start: usize) {
        if self.bytes[start - PREFIX_BYTES] == Tag::Map as u8 {
            self.sort_members(start);
        }
        let length = (self.bytes.len() - start) as u64;
        self.bytes[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }

    fn sort_members(&mut self, start: usize) {
        let Self { bytes, members, .. } = self;
        let end = bytes.len();
        let after_value = |at: usize| match bytes[at..].first_chunk::<PREFIX_BYTES>() {
            Some([_, length @ ..]) => at + PREFIX_BYTES + u64::from_le_bytes(*length) as usize,
            None => end,
        };
        members.clear();
        let mut at = start;
        while at < end {
            let next = after_value(after_value(at));
            members.push(at..next);
            at = next;
        }
        members.sort_unstable_by(|a, b| bytes[a.clone()].cmp(&bytes[b.clone()]));
        for member in members.drain(..) {
            bytes.extend_from_within(member);
        }
        bytes.drain(start..end);
    }
}

/// The float that prints as exactly `text`. Each float has one such text, so no two merge.
fn shortest_plain_float(text: &str) -> Option<f64> {
    use std::io::Write;

    let value: f64 = text.parse().ok()?;
    let mut printed = std::io::Cursor::new([0; 32]);
    write!(printed, "{value:?}").ok()?;
    let is_shortest = printed.get_ref()[..printed.position() as usize] == *text.as_bytes();
    (is_shortest && value.is_finite() && !text.contains('e') && text != "-0.0").then_some(value)
}
