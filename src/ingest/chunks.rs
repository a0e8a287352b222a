//! Cutting one input into chunks of whole records, as soon as they arrive.

use std::io::{ErrorKind, Read};
use std::sync::Arc;

use memchr::{memchr2, memrchr};

use super::csv::{CsvHeader, RowEnds, Search};
use super::rule::{Fields, Rule};
use super::source::Stream;

/// The longest record, without its line ending.
const MAX_RECORD_BYTES: usize = 256 << 20;

/// The most that one read asks for. A chunk and its keys then stay in a core's L2.
pub(super) const READ_BYTES: usize = 192 << 10;

/// The search for a CSV header starts over with each line, and gives up after this many bytes in all.
const HEADER_SEARCH_BYTES: usize = 16 << 20;

/// Bytes that were read, in a buffer whose tail is initialised once and then reused.
#[derive(Debug, Default)]
pub(super) struct Buffer {
    storage: Vec<u8>,
    length: usize,
}

impl Buffer {
    #[inline(always)]
    pub(super) fn bytes(&self) -> &[u8] {
        &self.storage[..self.length]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.storage[..self.length]
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.length = length;
    }

    /// Empties it, and gives back the memory that a long record took.
    pub(super) fn clear(&mut self) {
        self.length = 0;
        if self.storage.len() > 4 * READ_BYTES {
            self.storage = Vec::new();
        }
    }

    fn spare(&mut self, bytes: usize) -> Result<&mut [u8], String> {
        let needed = self.length + bytes;
        if self.storage.is_empty() {
            // Zeroed by the system, so a small input touches only the pages that it fills.
            self.storage = vec![0; needed.max(2 * READ_BYTES)];
        } else if needed > self.storage.len() {
            let capacity =
                needed.next_power_of_two().min(MAX_RECORD_BYTES + 2 * READ_BYTES).max(needed);
            self.storage
                .try_reserve_exact(capacity - self.storage.len())
                .map_err(|_| "there is not enough memory for a record this long")?;
            self.storage.resize(needed, 0);
        }
        Ok(&mut self.storage[self.length..needed])
    }

    fn append(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.spare(bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Ok(())
    }
}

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

pub(super) struct Chunker<'a> {
    stream: Stream,
    rule: &'a Rule,
    header: Option<Arc<CsvHeader>>,
    /// Read, but not yet part of a chunk.
    carry: Buffer,
    ended: bool,
    has_cut: bool,
}

impl<'a> Chunker<'a> {
    pub(super) fn new(stream: Stream, rule: &'a Rule) -> Self {
        Self { stream, rule, header: None, carry: Buffer::default(), ended: false, has_cut: false }
    }

    /// Reads up to the end of the header, if the input is CSV and has any row.
    pub(super) fn read_header(
        &mut self,
        origin: &Arc<str>,
    ) -> Result<Option<Arc<CsvHeader>>, Fault> {
        if !matches!(self.rule.fields, Fields::Csv(_)) {
            return Ok(None);
        }
        // Line by line, so that the answer never depends on how far a read happened to reach.
        let (mut start, wanted, mut scanned, mut searched) =
            (Buffer::default(), self.rule.names(), 0, 0);
        while searched + scanned <= HEADER_SEARCH_BYTES {
            let bytes = start.bytes();
            let at =
                memchr2(b'\n', b'\r', &bytes[scanned..]).map_or(bytes.len(), |at| scanned + at);
            scanned = match bytes[at..] {
                [] if self.ended => at,
                // A final CR may be half of a CRLF.
                [] | [b'\r'] => {
                    scanned = at;
                    self.read_into(&mut start)?;
                    if self.ended {
                        self.terminate(&mut start)?;
                    }
                    continue;
                }
                [b'\r', b'\n', ..] => at + 2,
                _ => at + 1,
            };
            searched += scanned;
            match Search::run(origin, &bytes[..scanned], &wanted, at == bytes.len()) {
                Search::NeedsMore => {}
                Search::Empty => return Ok(None),
                Search::Failed(reason) => return Err(Fault::InFile(reason)),
                Search::Found(header) => {
                    self.carry.append(&bytes[header.end..])?;
                    self.header = Some(Arc::new(header));
                    return Ok(self.header.clone());
                }
            }
        }
        Err(Fault::InFile("no header row ends near its start; is a quote left open?".into()))
    }

    /// Fills an empty buffer with one or more terminated records, and returns whether there were
    /// any. `before_growing` is called if one record needs many reads.
    pub(super) fn next(
        &mut self,
        buffer: &mut Buffer,
        mut before_growing: impl FnMut(),
    ) -> Result<bool, Fault> {
        buffer.append(self.carry.bytes())?;
        self.carry.clear();
        let (mut rows, mut scanned) = (RowEnds::default(), 0);
        loop {
            let bytes = buffer.bytes();
            let end = match &self.header {
                Some(header) => rows.last(bytes, header.dialect),
                None => {
                    memrchr(self.rule.terminator(), &bytes[scanned..]).map(|at| scanned + at + 1)
                }
            };
            scanned = bytes.len();
            if let Some(end) = end {
                self.carry.append(&bytes[end..])?;
                buffer.truncate(end);
                self.has_cut = true;
                return Ok(true);
            }
            let hint = if rows.is_inside_quotes() { "; is a quote left open?" } else { "" };
            if bytes.strip_suffix(b"\r").unwrap_or(bytes).len() > MAX_RECORD_BYTES {
                return Err(format!("a record is longer than the limit of 256 MiB{hint}").into());
            }
            if self.ended && rows.is_inside_quotes() {
                return Err(Fault::AtRecord(
                    "a quote opens in this row and is never closed".into(),
                ));
            }
            if self.ended {
                self.terminate(buffer)?;
                return Ok(buffer.length > 0);
            }
            if buffer.length > 4 * READ_BYTES {
                before_growing();
            }
            self.read_into(buffer)?;
        }
    }

    /// One read, so that whatever a live pipe has is passed on at once.
    fn read_into(&mut self, buffer: &mut Buffer) -> Result<(), Fault> {
        // Never far past the limit, so that a record over it cannot slip by with its end.
        let wanted = (MAX_RECORD_BYTES + 1).saturating_sub(buffer.length).clamp(1, READ_BYTES);
        let read = loop {
            match self.stream.read(buffer.spare(wanted)?) {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                result => break result.map_err(|error| error.to_string())?,
            }
        };
        buffer.length += read;
        self.ended = read == 0;
        Ok(())
    }

    /// Ends the input's last record, if it has no line ending of its own.
    fn terminate(&self, buffer: &mut Buffer) -> Result<(), String> {
        let terminator = self.rule.terminator();
        if !self.has_cut && terminator == b'\n' && !matches!(self.rule.fields, Fields::Csv(_)) {
            // An input with no LF at all ends its lines with CR, as classic Mac OS did.
            buffer
                .bytes_mut()
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
        if buffer.bytes().last().is_some_and(|&last| last != terminator) {
            buffer.append(&[terminator])
        } else {
            Ok(())
        }
    }
}
