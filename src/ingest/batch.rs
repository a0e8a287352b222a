//! A chunk of records, with the key of each.

use std::sync::Arc;
use std::time::SystemTime;

use super::chunks::Chunk;
use super::csv::CsvHeader;
use super::field::Field;
use super::json::{self, LeftOut};
use super::wording::excerpt;
use crate::error::{Error, Result};
use crate::key::{Canonical, Decimal, Eight, Encoder, Key, Keys, Value};

/// What a run read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Records of every sort, but not CSV headers.
    pub records: u64,
    /// Blank lines and empty rows that were given no key.
    pub blank: u64,
    /// Other records with no key, the malformed among them.
    pub no_key: u64,
    /// Records that could not be parsed.
    pub malformed: u64,
    /// The further keys that records gave. See [`Batch::elements`].
    pub elements: u64,
    /// The bytes of the records, after decompression.
    pub bytes: u64,
}

/// Neighbouring records of one input, and their keys.
#[derive(Debug, Default)]
pub struct Batch {
    pub(super) chunk: Chunk,
    pub(super) origin: Arc<str>,
    pub(super) header: Option<Arc<CsvHeader>>,
    pub(super) input_position: u64,
    /// Known only once the batches before it have been parsed.
    pub(super) first_line: u64,
    pub(super) parsed: Parsed,
    pub(super) read_so_far: Summary,
    /// In the place of a chunk, for Parquet.
    #[cfg(feature = "parquet")]
    pub(super) rows: Option<Rows>,
    /// What it counts as holding, if it was read before its input's turn.
    pub(super) ahead_bytes: usize,
}

#[cfg(feature = "parquet")]
#[derive(Debug)]
pub(super) struct Rows {
    pub(super) keys: crate::arrow::ArrowKeys,
    pub(super) memory: usize,
}

#[derive(Debug, Default)]
pub(super) struct Parsed {
    /// The position after each record's line ending.
    pub(super) ends: Vec<u32>,
    /// `width` for each record. The first is `Missing` if the record has no key.
    pub(super) fields: Vec<Field>,
    pub(super) width: usize,
    pub(super) unescaped: Vec<u8>,
    pub(super) members: Vec<Field>,
    pub(super) left_out: Arc<LeftOut>,
    pub(super) times: Vec<Option<SystemTime>>,
    /// The records whose time has yet to get its year.
    pub(super) yearless: Vec<u32>,
    pub(super) time_fields: Vec<Field>,
    /// The further keys of records, `width` fields for each, and the record of each.
    pub(super) elements: Vec<Field>,
    pub(super) element_records: Vec<u32>,
    pub(super) doubtful: Vec<u32>,
    pub(super) malformed: Vec<u32>,
    pub(super) records: u64,
    pub(super) lines: u64,
    pub(super) blank: u64,
    /// Malformed records are among these, and blank ones are not.
    pub(super) no_key: u64,
    /// The malformed records whose only fault is the kind of their key.
    pub(super) other_kind: u64,
    /// The lines before the first malformed record, and what is wrong with it.
    pub(super) first_malformed: Option<(u64, String)>,
    /// Likewise for the first record with a key and no time that can be read.
    pub(super) first_timeless: Option<(u64, String)>,
    /// Why the input cannot be read past these records.
    pub(super) fault: Option<String>,
    /// For each of the rule's names, whether any record had it.
    pub(super) seen: Vec<bool>,
    /// What ends a line, and a Parquet row when it is printed.
    pub(super) terminator: u8,
}

impl Batch {
    /// The number of records, blank and malformed ones included.
    pub fn len(&self) -> usize {
        #[cfg(feature = "parquet")]
        if let Some(rows) = &self.rows {
            return rows.keys.size();
        }
        self.parsed.ends.len()
    }

    /// Whether it has no records, as after [`select`](Self::select).
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes of each record, with its line ending. The rows of Parquet have none.
    pub fn records(&self) -> impl Iterator<Item = &[u8]> {
        let starts = std::iter::once(&0).chain(&self.parsed.ends);
        starts
            .zip(&self.parsed.ends)
            .map(|(&start, &end)| &self.chunk.buffer.bytes()[start as usize..end as usize])
    }

    /// Appends a record with its line ending. A Parquet row gives its key as text.
    pub fn write_record(&self, index: usize, out: &mut Vec<u8>) {
        #[cfg(feature = "parquet")]
        if let Some(rows) = &self.rows {
            return rows.keys.write_row(index, self.parsed.terminator, out);
        }
        out.extend_from_slice(
            &self.chunk.buffer.bytes()[self.start_of(index)..self.start_of(index + 1)],
        );
    }

    fn start_of(&self, record: usize) -> usize {
        record.checked_sub(1).map_or(0, |before| self.parsed.ends[before] as usize)
    }

    /// The key of each record. A record that is blank or malformed, or in which a field is
    /// missing, null or empty, has none.
    pub fn keys(&self) -> impl Keys + Sync {
        RecordKeys {
            #[cfg(feature = "parquet")]
            rows: self.rows.as_ref().map(|rows| &rows.keys),
            ..self.keys_of(&self.parsed.fields, self.len())
        }
    }

    /// The further keys of its records, and the index of the record of each: one for each element
    /// under a path with `[]`. Under [`KindRule::OrArrayOf`](super::KindRule::OrArrayOf) they are also
    /// the elements of an array, and the other values that an empty field or a float may stand for.
    pub fn elements(&self) -> (impl Keys + Sync, &[u32]) {
        let Parsed { elements, element_records, .. } = &self.parsed;
        (self.keys_of(elements, element_records.len()), element_records)
    }

    fn keys_of<'a>(&'a self, fields: &'a [Field], size: usize) -> RecordKeys<'a> {
        let Parsed { width, unescaped, members, left_out, .. } = &self.parsed;
        RecordKeys {
            chunk: self.chunk.buffer.bytes(),
            unescaped,
            members,
            left_out,
            fields,
            width: *width,
            size,
            #[cfg(feature = "parquet")]
            rows: None,
        }
    }

    /// The indices of the records that could not be parsed, in order.
    pub fn malformed(&self) -> &[u32] {
        &self.parsed.malformed
    }

    /// How many of its lines, or Parquet rows, come before each of some records that are in order.
    pub fn lines_before(&self, records: impl IntoIterator<Item = usize>) -> Vec<u64> {
        let (mut from, mut lines) = (0, 0);
        let count = |record: usize| {
            if self.parsed.lines == self.parsed.records {
                return record as u64;
            }
            let start = self.start_of(record);
            let between = &self.chunk.buffer.bytes()[std::mem::replace(&mut from, start)..start];
            lines += memchr::memchr_iter(self.parsed.terminator, between).count() as u64;
            lines
        };
        records.into_iter().map(count).collect()
    }

    /// In the sink, the number of its first line in its input, counted from 1.
    pub fn first_line(&self) -> u64 {
        self.first_line
    }

    /// The indices of the CSV rows that follow a stray quote, and may be the lines of one cell.
    /// They have keys, so that none is missed, but dropping one as a repeat could spoil that cell.
    /// Also of the lines that go on with a record that is not there, which have none.
    pub fn doubtful(&self) -> &[u32] {
        &self.parsed.doubtful
    }

    /// Whether the input ended inside the record that this batch holds, with no line ending or in
    /// an open quote. That may be all of the record, or as much as its writer has written so far.
    pub fn is_cut(&self) -> bool {
        self.chunk.is_cut
    }

    /// The time field of a record as it was written, shortened and made safe to print.
    pub fn time_text(&self, record: usize) -> String {
        let field = self.parsed.time_fields.get(record).unwrap_or(&Field::Missing);
        excerpt(field.text(self.chunk.buffer.bytes(), &self.parsed.unescaped))
    }

    /// The time of each record, if the rule takes one. Those written with no year have theirs in
    /// the sink, not yet in a worker.
    pub fn times(&self) -> &[Option<SystemTime>] {
        &self.parsed.times
    }

    /// In the sink, what the run has read up to the end of this batch.
    pub fn read_so_far(&self) -> Summary {
        self.read_so_far
    }

    /// How many stored bytes of all the inputs had been read when this batch was cut.
    pub fn input_position(&self) -> u64 {
        self.input_position
    }

    /// Fails with the file, line and cause of the first malformed record, if there is one.
    /// Lines are known in the sink, not yet in a worker.
    pub fn check_well_formed(&self) -> Result<()> {
        self.error_at(&self.parsed.first_malformed).map_or(Ok(()), Err)
    }

    pub(super) fn error_at(&self, place: &Option<(u64, String)>) -> Option<Error> {
        place.as_ref().map(|(lines_before, reason)| Error::Input {
            origin: self.origin.to_string(),
            line: Some(self.first_line + lines_before),
            reason: reason.clone(),
        })
    }

    /// Gathers, in place, the bytes of the records for which `selected` is true. The batch is
    /// then used up: it has no records or keys left. Parquet rows give their keys as text.
    ///
    /// # Panics
    ///
    /// If `selected` does not have one entry per record.
    pub fn select(&mut self, selected: &[bool]) -> &[u8] {
        assert_eq!(selected.len(), self.len(), "there must be one choice per record");
        #[cfg(feature = "parquet")]
        if self.rows.is_some() {
            let mut text = Vec::new();
            (0..self.len())
                .filter(|&row| selected[row])
                .for_each(|row| self.write_record(row, &mut text));
            (self.chunk.buffer, self.rows) = (text.into(), None);
            return self.selected();
        }
        let (bytes, ends) = (self.chunk.buffer.bytes_mut(), &self.parsed.ends);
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
        self.chunk.buffer.truncate(kept);
        self.selected()
    }

    /// What [`select`](Self::select) gave, for a sink whose worker has called that.
    pub fn selected(&self) -> &[u8] {
        if self.is_empty() { self.chunk.buffer.bytes() } else { &[] }
    }

    /// Uses the batch up. A worker that is done with the records should call this or
    /// [`select`](Self::select), since later inputs are read ahead only while they hold little.
    pub fn discard(&mut self) {
        self.parsed.ends.clear();
        self.chunk.buffer.clear();
        #[cfg(feature = "parquet")]
        self.rows.take();
    }

    /// Frees what a used-up batch no longer needs.
    pub(super) fn shed(&mut self) {
        if self.is_empty() {
            self.chunk.buffer.shrink_to_fit();
            let Parsed { ends, fields, unescaped, elements, members, .. } = &mut self.parsed;
            (*ends, *fields, *unescaped, *elements, *members) = Default::default();
        }
    }

    /// About how much it holds, with what a worker may have made of each record.
    pub(super) fn memory(&self) -> usize {
        const OVERHEAD_BYTES: usize = 2 << 10;
        const BYTES_PER_RESULT: usize = 48;
        let Self { chunk, parsed, .. } = self;
        let text =
            chunk.buffer.capacity().max(chunk.unread.as_ref().map_or(0, |lines| lines.bytes));
        #[cfg(feature = "parquet")]
        let text = text + self.rows.as_ref().map_or(0, |rows| rows.memory);
        let fields =
            (parsed.fields.capacity() + parsed.elements.capacity() + parsed.members.capacity())
                * size_of::<Field>()
                + parsed.unescaped.capacity();
        OVERHEAD_BYTES + text + fields + parsed.ends.len() * BYTES_PER_RESULT
    }
}

#[derive(Clone, Copy)]
struct RecordKeys<'a> {
    chunk: &'a [u8],
    unescaped: &'a [u8],
    members: &'a [Field],
    left_out: &'a LeftOut,
    fields: &'a [Field],
    width: usize,
    size: usize,
    #[cfg(feature = "parquet")]
    rows: Option<&'a crate::arrow::ArrowKeys>,
}

impl Keys for RecordKeys<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        #[cfg(feature = "parquet")]
        if let Some(rows) = self.rows {
            return rows.key(index).map(Either::Row);
        }
        let first = &self.fields[index * self.width];
        let key =
            (!matches!(first, Field::Missing)).then_some(RecordKey { keys: self, first, index });
        #[cfg(feature = "parquet")]
        let key = key.map(Either::Record);
        key
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        #[cfg(feature = "parquet")]
        if let Some(rows) = self.rows {
            return rows.eight(start);
        }
        let Some(fields) = self.fields[start..].first_chunk::<8>().filter(|_| self.width == 1)
        else {
            return Eight::Unlike;
        };
        let (mut values, mut texts, mut integers) = ([0; 8], 0, 0);
        if let [
            Field::Text(a),
            Field::Text(b),
            Field::Text(c),
            Field::Text(d),
            Field::Text(e),
            Field::Text(f),
            Field::Text(g),
            Field::Text(h),
        ] = *fields
        {
            return Eight::texts(
                u8::MAX,
                #[inline(always)]
                |lane| [a, b, c, d, e, f, g, h][lane].of(self.chunk),
            );
        }
        for (lane, field) in fields.iter().enumerate() {
            match *field {
                Field::Missing => {}
                Field::Text(_) | Field::Unescaped(_) => texts |= 1 << lane,
                Field::Signed(value) => {
                    (values[lane], integers) = (value as u64, integers | 1 << lane)
                }
                _ => return Eight::Unlike,
            }
        }
        match (texts, integers) {
            (_, 0) => Eight::texts(
                texts,
                #[inline(always)]
                |lane| fields[lane].text(self.chunk, self.unescaped),
            ),
            (0, _) => Eight::Integers { words: values, signed: true, occupied: integers },
            _ => Eight::Unlike,
        }
    }
}

#[cfg(feature = "parquet")]
enum Either<'a, K> {
    Record(RecordKey<'a>),
    Row(K),
}

#[cfg(feature = "parquet")]
impl<K: Key> Key for Either<'_, K> {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        match self {
            Self::Record(key) => key.canonical(),
            Self::Row(key) => key.canonical(),
        }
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
        let RecordKeys { chunk, unescaped, members, left_out, fields, width, .. } = *self.keys;
        let write = |encoder: &mut Encoder| {
            for field in &fields[self.index * width..][..width] {
                match *field {
                    Field::Text(span) => encoder.bytes(span.of(chunk)),
                    Field::Unescaped(span) => encoder.bytes(span.of(unescaped)),
                    Field::Json(span) => {
                        json::encode(span.of(chunk), left_out, encoder).expect("it was checked")
                    }
                    Field::Encoded(span) => encoder.verbatim(span.of(unescaped)),
                    Field::Null => encoder.null(),
                    Field::Members(span) => {
                        let text = |field: Field| field.text(chunk, unescaped);
                        encode_members(members[span.range()].as_chunks().0, text, encoder)
                    }
                    _ => unreachable!("an integer is never part of a structured key"),
                }
            }
        };
        if width == 1 { write(encoder) } else { encoder.sequence(write) }
    }
}

/// Writes a map. Values with no name keep their order, as one member.
fn encode_members<'a>(
    members: &[[Field; 2]],
    text: impl Fn(Field) -> &'a [u8],
    encoder: &mut Encoder,
) {
    let has_name = |[name, _]: &&[Field; 2]| !matches!(name, Field::Missing);
    encoder.map(|encoder| {
        members.iter().filter(has_name).flatten().for_each(|&field| encoder.bytes(text(field)));
        let mut nameless = members.iter().filter(|member| !has_name(member)).peekable();
        if nameless.peek().is_some() {
            encoder.null();
            encoder.sequence(|encoder| nameless.for_each(|&[_, value]| encoder.bytes(text(value))));
        }
    });
}
