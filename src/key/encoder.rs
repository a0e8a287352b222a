//! The one encoding of structured keys: every value is a tag, a length and a payload.

use std::cell::Cell;
use std::ops::Range;

use super::normalize::may_compose;
use super::{Decimal, Form, Mask, Masks, Normalization, Parts, Scaled, Sort, Sorts, WriteBytes};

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
    Scaled = 10,
}

/// How the strings that are direct parts of a tuple are written. A field of a file is bytes and a
/// string of Rust or Python is text, so a filter may hold one pair of strings in either way.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) enum Spelling {
    /// Text in NFC, and bytes as they are.
    #[default]
    ByType,
    AllBytes,
    AllText,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Next {
    Item,
    Name,
    NamedValue,
}

/// Writes the canonical bytes of a structured key. See [`Value`](crate::Value).
#[derive(Debug, Default)]
pub struct Encoder {
    bytes: Vec<u8>,
    members: Vec<Range<usize>>,
    /// For a [`WriteBytes`], before it is normalised.
    raw: Vec<u8>,
    normalization: Normalization,
    masks: Masks,
    /// A text after its masks, before it is normalised.
    masked: Vec<u8>,
    /// Under masks, which spare the names in a map: for each open value, what comes next in it.
    expected: Vec<Next>,
    spelling: Spelling,
    /// How many values are open.
    depth: usize,
    has_null: bool,
    /// A text part was not in NFC before it was written.
    has_uncomposed_part: bool,
}

thread_local! {
    /// Reused, so that a key costs no allocation.
    static SPARE: Cell<Option<Box<Encoder>>> = const { Cell::new(None) };
}

impl Encoder {
    /// Runs `work` on an empty encoder.
    #[inline]
    pub(crate) fn scoped<T>(
        normalization: Normalization,
        masks: Masks,
        spelling: Spelling,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let mut encoder = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        encoder.bytes.clear();
        encoder.expected.clear();
        (encoder.normalization, encoder.masks, encoder.spelling) = (normalization, masks, spelling);
        (encoder.depth, encoder.has_null, encoder.has_uncomposed_part) = (0, false, false);
        let result = work(&mut encoder);
        if encoder.bytes.capacity() + encoder.raw.capacity() + encoder.masked.capacity()
            <= KEPT_BUFFER_BYTES
        {
            // This fails only while the thread is ending, when there is no next key.
            let _ = SPARE.try_with(|spare| spare.set(Some(encoder)));
        }
        result
    }

    #[inline]
    pub(crate) fn written(&self) -> &[u8] {
        &self.bytes
    }

    /// Describes the parts of the one value that has been written.
    #[inline]
    pub(crate) fn parts(&self) -> Parts {
        if self.has_null || self.has_uncomposed_part || !is_ascii(&self.bytes) {
            self.count_parts()
        } else {
            Parts::default()
        }
    }

    /// The sort of the one value that has been written, or if it is a sequence, of each item.
    #[inline]
    pub(crate) fn form(&self) -> Form {
        let bytes = &self.bytes[..];
        // The marks of masks would pass for raw bytes.
        let sort_at = |bytes, at| match sort_at(bytes, at) {
            sort if !self.masks.is_empty() && sort.sorts().has(Sorts::STRING) => {
                Sort::ORDINARY_STRING
            }
            sort => sort,
        };
        match sort_at(bytes, 0) {
            _ if bytes.first() == Some(&(Tag::Sequence as u8)) => {
                let next = |&at: &usize| Some(after_value(bytes, at));
                let starts = std::iter::successors(Some(PREFIX_BYTES), next);
                Form::tuple(starts.take_while(|&at| at < bytes.len()).map(|at| sort_at(bytes, at)))
            }
            // As keys of this kind, no field of a file gives them.
            sort if sort.sorts().has(Sorts::STRING | Sorts::INTEGER | Sorts::NULL) => {
                Form::single(Sort::NESTED)
            }
            sort => Form::single(sort),
        }
    }

    fn count_parts(&self) -> Parts {
        let is_map = self.bytes[0] == Tag::Map as u8;
        if !is_map && self.bytes[0] != Tag::Sequence as u8 {
            return Parts::default();
        }
        let (mut at, mut count, mut missing) = (PREFIX_BYTES, 0, 0);
        let mut is_uncomposed = self.has_uncomposed_part;
        while at < self.bytes.len() {
            at = if is_map { after_value(&self.bytes, at) } else { at };
            count += 1;
            missing += usize::from(self.bytes.get(at).is_none_or(|&tag| tag <= Tag::Null as u8));
            let end = after_value(&self.bytes, at);
            is_uncomposed |= !is_map
                && self.bytes[at] == Tag::String as u8
                && may_compose(&self.bytes[at + PREFIX_BYTES..end]);
            at = end;
        }
        Parts::new(count, missing, is_uncomposed)
    }

    /// A value that is not there, which differs from null.
    pub fn absent(&mut self) {
        self.has_null = true;
        self.scalar(Tag::Absent, &[]);
    }

    /// Null.
    pub fn null(&mut self) {
        self.has_null = true;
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

    /// A decimal number whose scale is not zero.
    pub fn scaled(&mut self, value: Scaled<'_>) {
        let start = self.open(Tag::Scaled);
        value.write_canonical(&mut self.bytes);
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
        self.string(value, false);
    }

    /// Text: the byte string of its NFC form in UTF-8.
    #[inline]
    pub fn text(&mut self, value: &str) {
        self.string(value.as_bytes(), true);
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

    /// A value that another encoder has written, and that has no string in it.
    #[cfg(feature = "ingest")]
    pub(crate) fn verbatim(&mut self, encoded: &[u8]) {
        values_in(encoded).for_each(|(tag, payload)| self.scalar(tag, payload));
    }

    /// Removes what was written from `start` on: the name of a member, or the outermost value.
    #[cfg(feature = "ingest")]
    pub(crate) fn take_back(&mut self, start: usize) {
        self.bytes.truncate(start);
        self.expected.last_mut().into_iter().for_each(|next| *next = Next::Name);
    }

    pub(crate) fn primitive_integer(&mut self, value: impl itoa::Integer) {
        self.scalar(Tag::Integer, itoa::Buffer::new().format(value).as_bytes());
    }

    /// Normalised bytes with no tag, for a text key that borrows this buffer.
    pub(crate) fn untagged(&mut self, text: &[u8]) {
        self.append(self.normalization, text);
    }

    #[inline(always)]
    fn append(&mut self, normalization: Normalization, text: &[u8]) {
        if self.masks.is_empty() || self.is_in_name() {
            normalization.append(text, &mut self.bytes);
        } else if normalization.is_none() {
            self.masks.append(text, &mut self.bytes);
        } else {
            self.masked.clear();
            self.masks.append(text, &mut self.masked);
            normalization.append(&self.masked, &mut self.bytes);
        }
    }

    fn is_in_name(&self) -> bool {
        matches!(self.expected[..], [.., Next::Name, _])
    }

    /// Ends the value whose payload is from `start`. A number or a time is masked as its text would be.
    fn close_masked(&mut self, start: usize) {
        let tag = self.bytes[start - PREFIX_BYTES];
        let is_number =
            [Tag::Integer, Tag::Float, Tag::Number, Tag::Scaled].iter().any(|&it| it as u8 == tag);
        let masked = match tag == Tag::Timestamp as u8 {
            true => Some((Mask::Time, Tag::Timestamp)),
            false => is_number.then_some((Mask::Num, Tag::Integer)),
        };
        if let Some((mask, tag)) =
            masked.filter(|&(mask, _)| self.masks.has(mask) && !self.is_in_name())
        {
            self.bytes[start - PREFIX_BYTES] = tag as u8;
            self.bytes.truncate(start);
            self.bytes.push(mask.mark());
        }
        self.expected.pop();
        match self.expected.last_mut() {
            Some(next @ Next::Name) => *next = Next::NamedValue,
            Some(next @ Next::NamedValue) => *next = Next::Name,
            _ => {}
        }
    }

    /// Like [`untagged`](Self::untagged), for bytes that have yet to be written.
    #[inline]
    pub(crate) fn untagged_written(&mut self, key: &dyn WriteBytes) {
        if self.normalization.is_none() && self.masks.is_empty() {
            return key.write_bytes(&mut self.bytes);
        }
        self.with_raw(key, Self::untagged);
    }

    pub(crate) fn written_text(&mut self, text: &dyn WriteBytes) {
        self.with_raw(text, |encoder, text| encoder.string(text, true));
    }

    fn with_raw(&mut self, source: &dyn WriteBytes, work: impl FnOnce(&mut Self, &[u8])) {
        let mut raw = std::mem::take(&mut self.raw);
        raw.clear();
        source.write_bytes(&mut raw);
        work(self, &raw);
        self.raw = raw;
    }

    #[inline(always)]
    pub(crate) fn string(&mut self, value: &[u8], is_text: bool) {
        let mut normalization = self.normalization;
        let may_change = is_text || matches!(self.spelling, Spelling::AllText);
        if may_change && !normalization.nfc && !value.is_ascii() {
            normalization.nfc = self.composes(value, is_text);
        }
        let start = self.open(Tag::String);
        self.append(normalization, value);
        self.close(start);
    }

    /// Whether to write a string in NFC when the filter does not ask for that itself.
    fn composes(&mut self, value: &[u8], is_text: bool) -> bool {
        if self.depth != 1 || self.bytes[0] != Tag::Sequence as u8 {
            return is_text;
        }
        self.has_uncomposed_part |= may_compose(value);
        match self.spelling {
            Spelling::ByType => is_text,
            Spelling::AllBytes => false,
            Spelling::AllText => true,
        }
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
        self.depth += 1;
        if !self.masks.is_empty() {
            self.expected.push(if matches!(tag, Tag::Map) { Next::Name } else { Next::Item });
        }
        self.bytes.extend_from_slice(&[tag as u8; PREFIX_BYTES]);
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn close(&mut self, start: usize) {
        self.depth -= 1;
        if !self.masks.is_empty() {
            self.close_masked(start);
        }
        if self.bytes[start - PREFIX_BYTES] == Tag::Map as u8 {
            self.sort_members(start);
        }
        let length = (self.bytes.len() - start) as u64;
        self.bytes[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }

    fn sort_members(&mut self, start: usize) {
        let Self { bytes, members, .. } = self;
        let end = bytes.len();
        members.clear();
        let mut at = start;
        while at < end {
            let next = after_value(bytes, after_value(bytes, at));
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

/// By whole words, since `is_ascii` takes the last bytes one by one, and keys are short.
#[inline]
fn is_ascii(encoding: &[u8]) -> bool {
    let words = encoding.as_chunks().0.iter().chain(encoding.last_chunk());
    words.fold(0, |bits, &word| bits | u64::from_le_bytes(word)) & u64::from_le_bytes([0x80; 8])
        == 0
}

#[inline]
fn sort_at(bytes: &[u8], at: usize) -> Sort {
    const BY_TAG: [Sort; 11] = [
        Sort::NULL,
        Sort::NULL,
        Sort::BOOLEAN,
        Sort::INTEGER,
        Sort::NESTED,
        Sort::NESTED,
        Sort::TIME,
        Sort::NESTED,
        Sort::NESTED,
        Sort::NESTED,
        Sort::DECIMAL,
    ];
    let Some(payload) = bytes.get(at + PREFIX_BYTES..after_value(bytes, at)) else {
        return Sort::NESTED;
    };
    match (bytes[at], payload.first_chunk()) {
        (tag, _) if tag == Tag::String as u8 => Sort::of_string(payload),
        (tag, Some(&bits)) if tag == Tag::Float as u8 => Sort::of_float(f64::from_le_bytes(bits)),
        (tag, _) => BY_TAG[usize::from(tag)],
    }
}

/// The tag and the payload of each value that `encoded` consists of.
pub(crate) fn values_in(mut encoded: &[u8]) -> impl Iterator<Item = (Tag, &[u8])> {
    use Tag::*;
    const TAGS: [Tag; 11] =
        [Absent, Null, Boolean, Integer, Float, Number, Timestamp, String, Sequence, Map, Scaled];
    std::iter::from_fn(move || {
        let value = encoded.split_off(..after_value(encoded, 0))?;
        Some((TAGS[usize::from(*value.first()?)], &value[PREFIX_BYTES..]))
    })
}

/// The position after the encoded value at `at`, or the end of `bytes` if there is none.
fn after_value(bytes: &[u8], at: usize) -> usize {
    match bytes[at..].first_chunk::<PREFIX_BYTES>() {
        Some([_, length @ ..]) => at + PREFIX_BYTES + u64::from_le_bytes(*length) as usize,
        None => bytes.len(),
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
