//! Cutting one input into chunks of whole records, as soon as they arrive.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memchr::{memchr, memchr_iter, memrchr};

use super::csv::{self, CsvHeader, RowEnds, Strays};
use super::cut::OpenRecord;
use super::feed::{Buffer, Feed, MAX_RECORD_BYTES, NO_MEMORY, READ_BYTES, Unread};
use super::json::MAX_STRUCTURED_BYTES;
use super::rule::{Fields, Rule};
use super::source::{Source, Watch};

/// The fields that one read may bring. With the key, time and digest of each record, they take a
/// few times the bytes of a full read.
const FIELDS_PER_READ: usize = 32 << 10;

/// An input that has gone this far with [`MANY_RETURNS`] and no LF ends its lines with CR, as
/// classic Mac OS did. So does one that ends with no LF at all.
const RETURNS_DECIDED_AT: usize = 4 << 20;
const MANY_RETURNS: usize = 16;

/// So many NULs at the start of a record are dropped as they come, rather than kept with it.
const HOLE_BYTES: usize = 1 << 20;

/// A record of several lines ends once it is this old, at the first pause of [`PAUSE`].
const RECORD_PATIENCE: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(50);

/// Why an input cannot be read on.
pub(super) enum Fault {
    /// In the record after the last whole one.
    AtRecord(String),
    InFile(String),
}

impl From<String> for Fault {
    fn from(reason: String) -> Self {
        Self::AtRecord(reason)
    }
}

/// Why the chunker needs more reads before it can give anything.
pub(super) enum Delay {
    LongRecord,
    /// It holds whole lines back, for this reason.
    Holding(Fault),
}

/// Whole, terminated records.
#[derive(Debug, Default)]
pub(super) struct Chunk {
    pub(super) buffer: Buffer,
    /// Where they are, until a worker has read them.
    pub(super) unread: Option<Unread>,
    pub(super) strays: Strays,
    /// The input ended inside the record that these bytes belong to.
    pub(super) is_cut: bool,
}

pub(super) struct Chunker<'a> {
    feed: Feed,
    rule: &'a Rule,
    /// For CSV, once the header is known.
    rows: Option<RowEnds>,
    may_split_at_returns: bool,
    is_cut: bool,
}

impl<'a> Chunker<'a> {
    /// Opens an input, and reads its header if it is CSV and has any row.
    pub(super) fn open(
        source: Source,
        rule: &'a Rule,
        watch: &Arc<Watch>,
        on_delay: &mut dyn FnMut(Delay),
    ) -> Result<(Self, Option<Arc<CsvHeader>>), Fault> {
        let (origin, terminator) = (source.name.clone(), rule.terminator());
        let is_timed =
            watch.is_prompt && rule.record_start.is_some() && matches!(source.size(), Ok(None));
        let text =
            source.text(watch, terminator).map_err(|error| Fault::InFile(error.to_string()))?;
        let most_lines = FIELDS_PER_READ.div_ceil(rule.width());
        let mut feed = Feed::new(text, watch.clone(), terminator, most_lines);
        if is_timed {
            feed.time_silence().map_err(|error| Fault::InFile(error.to_string()))?;
        }
        let is_csv = matches!(rule.fields, Fields::Csv(_));
        let mut holding = |reason| on_delay(Delay::Holding(Fault::InFile(reason)));
        let header = is_csv.then(|| csv::find_header(&mut feed, &origin, rule, &mut holding));
        let header = header.transpose().map_err(Fault::InFile)?.flatten().map(Arc::new);
        if let Some(&line_end) = header.as_ref().and_then(|header| header.row().last()) {
            feed.line_end = line_end;
        }
        let chunker = Self {
            feed,
            rule,
            rows: header.clone().map(|header| RowEnds::new(header, rule.quotes)),
            may_split_at_returns: !is_csv && terminator == b'\n',
            is_cut: false,
        };
        Ok((chunker, header))
    }

    pub(super) fn is_plain_file(&self) -> bool {
        self.feed.plain_file.is_some()
    }

    /// Fills an empty chunk with one or more records, and returns whether there were any.
    pub(super) fn next(
        &mut self,
        chunk: &mut Chunk,
        on_delay: &mut dyn FnMut(Delay),
    ) -> Result<bool, Fault> {
        // Where a CSV row ends depends on every quote before it.
        if self.rows.is_none() && self.rule.record_start.is_none() && !self.may_split_at_returns {
            chunk.unread = self.feed.skip_lines().map_err(|error| error.to_string())?;
            if chunk.unread.is_some() {
                chunk.is_cut = false;
                return Ok(true);
            }
        }
        let buffer = &mut chunk.buffer;
        let (mut scanned, mut has_ended, mut has_told) = (0, false, false);
        let (mut open, mut opened_at) = (OpenRecord::default(), None);
        let end = loop {
            if self.starts_with_hole(buffer.bytes()) {
                self.feed.skip_hole(buffer);
                self.rows.iter_mut().for_each(RowEnds::restart);
                scanned = 0;
            }
            let bytes = buffer.bytes();
            let end = match &mut self.rows {
                Some(rows) => rows.last(bytes),
                None => {
                    memrchr(self.rule.terminator(), &bytes[scanned..]).map(|at| scanned + at + 1)
                }
            };
            scanned = bytes.len();
            self.may_split_at_returns &= end.is_none();
            let is_by_lines = self.rule.record_start.is_none();
            if let Some(end) = end.and_then(|end| {
                if is_by_lines { Some(end) } else { open.last_end(self.rule, bytes, end) }
            }) {
                break end;
            }
            if open.held > 0 {
                let due = *opened_at.get_or_insert_with(Instant::now) + RECORD_PATIENCE;
                let is_last = has_ended && open.held == bytes.len();
                if is_last || self.feed.is_silent_until(due.max(Instant::now() + PAUSE)) {
                    break open.held;
                }
            }
            let is_too_long = bytes.strip_suffix(b"\r").unwrap_or(bytes).len() > MAX_RECORD_BYTES;
            let mut open_quote = self.rows.as_mut().filter(|rows| rows.has_open_quote());
            if let Some(rows) = open_quote.as_mut().filter(|_| has_ended || is_too_long) {
                self.is_cut |= rows.give_up_quote(bytes) && has_ended;
                continue;
            }
            if open_quote.is_some() && !std::mem::replace(&mut has_told, true) {
                on_delay(Delay::Holding(Fault::AtRecord(csv::QUOTE_STILL_OPEN.into())));
            }
            if self.ends_lines_with_returns(bytes, has_ended) {
                self.feed.split_at_returns(buffer)?;
                (self.may_split_at_returns, scanned, has_ended) = (false, 0, false);
            } else if is_too_long {
                return Err(Fault::AtRecord("a record is longer than the limit of 256 MiB".into()));
            } else if !has_ended {
                if bytes.len() > 4 * READ_BYTES {
                    on_delay(Delay::LongRecord);
                }
                // Reads stop where a length decides something, so that their sizes never do.
                let is_undecided = self.may_split_at_returns && bytes.len() < RETURNS_DECIDED_AT;
                let limit = if is_undecided { RETURNS_DECIDED_AT } else { MAX_RECORD_BYTES + 1 };
                has_ended = !self.feed.read_into(buffer, limit)?;
            } else if bytes.is_empty() {
                return Ok(false);
            } else {
                self.is_cut |= !(self.rows.is_some() && bytes.ends_with(b"\r"));
                buffer.append(&[self.rule.terminator()])?;
            }
        };
        self.feed.give_back(buffer, end)?;
        self.check_memory_for_keys(end)?;
        chunk.strays = self.rows.as_mut().map(RowEnds::cut).unwrap_or_default();
        chunk.is_cut = self.is_cut;
        Ok(true)
    }

    fn starts_with_hole(&self, bytes: &[u8]) -> bool {
        bytes.get(..HOLE_BYTES).is_some_and(|start| start.iter().all(|&byte| byte == 0))
    }

    /// `bytes` have no LF.
    fn ends_lines_with_returns(&self, bytes: &[u8], has_ended: bool) -> bool {
        self.may_split_at_returns
            && match bytes.len() {
                _ if has_ended => memchr(b'\r', bytes).is_some(),
                RETURNS_DECIDED_AT => memchr_iter(b'\r', bytes).count() >= MANY_RETURNS,
                _ => false,
            }
    }

    /// Unescaping, normalising and encoding a key copy it, and would abort if memory were refused.
    /// So for a long record that memory is asked for here, where a refusal can be an error.
    fn check_memory_for_keys(&self, record_bytes: usize) -> Result<(), String> {
        /// A digit and a comma of JSON are encoded in ten bytes, and a buffer grows by doubling.
        const STRUCTURED_GROWTH: usize = 10;
        if record_bytes <= 4 * READ_BYTES {
            return Ok(());
        }
        let needed = match self.rule.fields {
            Fields::Line if self.rule.record_start.is_none() => record_bytes,
            Fields::Json(_) => {
                3 * record_bytes + STRUCTURED_GROWTH * record_bytes.min(MAX_STRUCTURED_BYTES)
            }
            _ => 3 * record_bytes,
        };
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(needed).map_err(|_| NO_MEMORY)?;
        std::hint::black_box(room);
        Ok(())
    }
}
