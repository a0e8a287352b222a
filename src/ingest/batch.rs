//! A chunk of records, with the key of each.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use super::chunks::Buffer;
use super::csv::CsvHeader;
use super::json;
use crate::error::{Error, Result};
use crate::key::{Canonical, Decimal, Encoder, Key, Keys, Value};

/// A range of a chunk, which the limit on records keeps far below 4 GiB.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span(u32, u32);

impl Span {
    #[inline(always)]
    pub(super) fn of(self, bytes: &[u8]) -> &[u8] {
        &bytes[self.0 as usize..self.1 as usize]
    }
}

impl From<Range<usize>> for Span {
    #[inline(always)]
    fn from(range: Range<usize>) -> Self {
        Self(range.start as u32, range.end as u32)
    }
}

/// The value of one field in one record.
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
}

/// Neighbouring records of one input, and their keys.
#[derive(Debug, Default)]
pub struct Batch {
    pub(super) buffer: Buffer,
    pub(super) origin: Arc<str>,
    pub(super) header: Option<Arc<CsvHeader>>,
    pub(super) input_position: u64,
    /// Known only once the batches before it have been parsed.
    pub(super) first_line: u64,
    pub(super) parsed: Parsed,
}

#[derive(Debug, Default)]
pub(super) struct Parsed {
    /// The position after each record's line ending.
    pub(super) ends: Vec<u32>,
    /// `width` for each record. The first is `Missing` if the record has no key.
    pub(super) fields: Vec<Field>,
    pub(super) width: usize,
    pub(super) unescaped: Vec<u8>,
    pub(super) times: Vec<Option<SystemTime>>,
    pub(super) records: u64,
    pub(super) lines: u64,
    pub(super) blank: u64,
    /// Malformed records are among these, and blank ones are not.
    pub(super) no_key: u64,
    pub(super) malformed: u64,
    /// The lines before the first malformed record, and what is wrong with it.
    pub(super) first_malformed: Option<(u64, String)>,
    /// For each of the rule's names, whether any record had it.
    pub(super) seen: Vec<bool>,
}

impl Batch {
    /// The number of records, blank and malformed ones included.
    pub fn len(&self) -> usize {
        self.parsed.ends.len()
    }

    /// Whether it has no records, as after [`select`](Self::select).
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of each record, with its line ending.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.parsed.ends);
        starts.zip(&self.parsed.ends).map(|(&start, &end)| Span(start, end).of(self.buffer.bytes()))
    }

    /// The key of each record. A record that is blank or malformed, or in which a field is
    /// missing, null or empty, has none.
    pub fn keys(&self) -> impl Keys + Sync {
        let Parsed { ends, fields, width, unescaped, .. } = &self.parsed;
        RecordKeys {
            chunk: self.buffer.bytes(),
            unescaped,
            fields,
            width: *width,
            size: ends.len(),
        }
    }

    /// The time of each record, if the rule has a time field.
    pub fn times(&self) -> &[Option<SystemTime>] {
        &self.parsed.times
    }

    /// How many stored bytes of all the inputs had been read when this batch was cut.
    pub fn input_position(&self) -> u64 {
        self.input_position
    }

    /// Fails with the file, line and cause of the first malformed record, if there is one.
    /// Lines are known in the sink, not yet in a worker.
    pub fn check_well_formed(&self) -> Result<()> {
        self.parsed.first_malformed.as_ref().map_or(Ok(()), |(lines_before, reason)| {
            Err(Error::Input {
                origin: self.origin.to_string(),
                line: Some(self.first_line + lines_before),
                reason: reason.clone(),
            })
        })
    }

    /// Gathers, in place, the bytes of the records for which `selected` is true. The batch is
    /// then used up: it has no records or keys left.
    ///
    /// # Panics
    ///
    /// If `selected` does not have one entry per record.
    pub fn select(&mut self, selected: &[bool]) -> &[u8] {
        assert_eq!(selected.len(), self.len(), "there must be one choice per record");
        let (bytes, ends) = (self.buffer.bytes_mut(), &self.parsed.ends);
        let (mut kept, mut next) = (0, 0);
        let find = |from: usize, wanted: bool| {
            selected[from..].iter().position(|&choice| choice == wanted).map(|offset| from + offset)
        };
        while let Some(first) = find(next, true) {
            next = find(first, false).unwrap_or(selected.len());
            let run = first.checked_sub(1).map_or(0, |before| ends[before] as usize)
                ..ends[next - 1] as usize;
            bytes.copy_within(run.clone(), kept);
            kept += run.len();
        }
        self.parsed.ends.clear();
        &bytes[..kept]
    }
}

#[derive(Clone, Copy)]
struct RecordKeys<'a> {
    chunk: &'a [u8],
    unescaped: &'a [u8],
    fields: &'a [Field],
    width: usize,
    size: usize,
}

impl Keys for RecordKeys<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        let first = &self.fields[index * self.width];
        (!matches!(first, Field::Missing)).then_some(RecordKey { keys: self, first, index })
    }
}

struct RecordKey<'a> {
    keys: &'a RecordKeys<'a>,
    first: &'a Field,
    index: usize,
}

impl Key for RecordKey<'_> {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        match *self.first {
            Field::Text(span) if self.keys.width == 1 => Canonical::Bytes(span.of(self.keys.chunk)),
            Field::Unescaped(span) if self.keys.width == 1 => {
                Canonical::Bytes(span.of(self.keys.unescaped))
            }
            Field::Signed(value) => Canonical::Signed(value),
            Field::Unsigned(value) => Canonical::Unsigned(value),
            Field::Decimal(span) => Canonical::Decimal(
                Decimal::parse(span.of(self.keys.unescaped)).expect("it parsed before"),
            ),
            _ => Canonical::Structured(self),
        }
    }
}

impl Value for RecordKey<'_> {
    fn encode(&self, encoder: &mut Encoder) {
        let RecordKeys { chunk, unescaped, fields, width, .. } = *self.keys;
        let write = |encoder: &mut Encoder| {
            for field in &fields[self.index * width..][..width] {
                match *field {
                    Field::Text(span) => encoder.bytes(span.of(chunk)),
                    Field::Unescaped(span) => encoder.bytes(span.of(unescaped)),
                    Field::Json(span) => {
                        json::encode(span.of(chunk), encoder).expect("it encoded before")
                    }
                    _ => unreachable!("an integer is never part of a structured key"),
                }
            }
        };
        if width == 1 { write(encoder) } else { encoder.sequence(write) }
    }
}
