//! The plain bytes of one input, read into buffers a bounded piece at a time.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use memchr::{memchr, memchr_iter};
use positioned_io::ReadAt;

use super::decode::Stream;
use super::relay::Relay;
use super::source::{Text, Watch};

/// The longest record, without its line ending.
pub(super) const MAX_RECORD_BYTES: usize = 256 << 20;

/// The most that one read asks for. A chunk and its keys then stay in a core's L2.
pub(super) const READ_BYTES: usize = 192 << 10;

/// What a worker reads of a plain file at once. It goes straight to that core's L2.
const RANGE_BYTES: usize = 256 << 10;

/// The first read asks for this much, and each that is filled for more, so that a small input
/// takes little memory.
const FIRST_READ_BYTES: usize = 4 << 10;

pub(super) const NO_MEMORY: &str = "there is not enough memory for a record this long";

/// Bytes that were read, in a buffer whose tail is initialised once and then reused.
#[derive(Debug, Default)]
pub(super) struct Buffer {
    storage: Vec<u8>,
    length: usize,
}

impl From<Vec<u8>> for Buffer {
    fn from(storage: Vec<u8>) -> Self {
        Self { length: storage.len(), storage }
    }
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

    pub(super) fn capacity(&self) -> usize {
        self.storage.capacity()
    }

    pub(super) fn shrink_to_fit(&mut self) {
        self.storage = self.bytes().to_vec();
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
        if needed > self.storage.len() {
            let capacity =
                needed.next_power_of_two().min(MAX_RECORD_BYTES + 2 * READ_BYTES).max(needed);
            self.storage.try_reserve_exact(capacity - self.storage.len()).map_err(|_| NO_MEMORY)?;
            self.storage.resize(needed, 0);
        }
        Ok(&mut self.storage[self.length..needed])
    }

    pub(super) fn append(&mut self, bytes: &[u8]) -> Result<(), String> {
        self.spare(bytes.len())?.copy_from_slice(bytes);
        self.length += bytes.len();
        Ok(())
    }

    /// Removes the zeros from `start` on, up to the first other byte.
    fn remove_zeros(&mut self, start: usize) {
        let zeros = self.bytes()[start..].iter().take_while(|&&byte| byte == 0).count();
        self.bytes_mut().copy_within(start + zeros.., start);
        self.length -= zeros;
    }
}

/// Whole lines of a file.
#[derive(Debug)]
pub(super) struct Unread {
    file: Arc<File>,
    start: u64,
    pub(super) bytes: usize,
    line_end: u8,
}

impl Unread {
    pub(super) fn read_into(self, buffer: &mut Buffer) -> Result<(), String> {
        let spare = buffer.spare(self.bytes)?;
        match self.file.read_exact_at(self.start, spare) {
            Ok(()) if spare.last() == Some(&self.line_end) => buffer.length += self.bytes,
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.to_string()),
            _ => return Err("the file was cut or rewritten while it was being read".into()),
        }
        Ok(())
    }
}

pub(super) struct Feed {
    stream: Stream,
    /// In the place of the stream, if its silence is timed.
    relay: Option<Relay>,
    pub(super) plain_file: Option<Arc<File>>,
    watch: Arc<Watch>,
    has_ended: bool,
    read_bytes: usize,
    /// Bytes that were given back, of which the first `taken` have been read again.
    backlog: Buffer,
    taken: usize,
    /// A read gives about `most_lines` at most of this byte, since each record takes memory of its own.
    pub(super) line_end: u8,
    most_lines: usize,
    in_hole: bool,
    splits_at_returns: bool,
}

impl Feed {
    pub(super) fn new(
        Text { stream, plain_file }: Text,
        watch: Arc<Watch>,
        line_end: u8,
        most_lines: usize,
    ) -> Self {
        Self {
            stream,
            relay: None,
            plain_file,
            watch,
            has_ended: false,
            read_bytes: FIRST_READ_BYTES,
            backlog: Buffer::default(),
            taken: 0,
            line_end,
            most_lines,
            in_hole: line_end != 0,
            splits_at_returns: false,
        }
    }

    pub(super) fn time_silence(&mut self) -> io::Result<()> {
        let stream = std::mem::replace(&mut self.stream, Box::new(io::empty()));
        Relay::new(stream, READ_BYTES).map(|relay| self.relay = Some(relay))
    }

    /// Waits until there is more to read, or until `deadline` if its silence is timed.
    pub(super) fn is_silent_until(&self, deadline: std::time::Instant) -> bool {
        let has_more = self.has_ended || self.taken < self.backlog.length;
        !has_more && self.relay.as_ref().is_some_and(|relay| relay.is_silent_until(deadline))
    }

    /// Adds to `buffer` with one read, so that whatever a live pipe has is passed on at once, but
    /// not far past the length `limit`. Returns false at the end of the input.
    pub(super) fn read_into(&mut self, buffer: &mut Buffer, limit: usize) -> Result<bool, String> {
        let start = buffer.length;
        let wanted = limit.saturating_sub(start).clamp(1, READ_BYTES);
        let backlog = &self.backlog.bytes()[self.taken..];
        if !backlog.is_empty() {
            buffer.append(&backlog[..backlog.len().min(wanted)])?;
            self.taken += buffer.length - start;
        } else if !self.read_stream(buffer, wanted)? {
            return Ok(false);
        }
        if self.in_hole {
            buffer.remove_zeros(start);
            self.in_hole = buffer.length == start;
        }
        let fresh = &buffer.bytes()[start..];
        if self.has_too_many_lines(fresh)
            && let Some(last) = memchr_iter(self.line_end, fresh).nth(self.most_lines - 1)
        {
            self.give_back(buffer, start + last + 1)?;
        }
        Ok(true)
    }

    /// Passes over the next whole lines of a plain file, for another thread to read. That takes only
    /// a look at where they end. It gives `None` where lines are long, and near the end of the file.
    pub(super) fn skip_lines(&mut self) -> io::Result<Option<Unread>> {
        const SAMPLE_BYTES: usize = 2 << 10;
        let Some(mut file) =
            self.plain_file.clone().filter(|_| !self.splits_at_returns && !self.in_hole)
        else {
            return Ok(None);
        };
        let (position, mut sample) = (file.stream_position()?, [0; SAMPLE_BYTES]);
        let start = position - (self.backlog.length - self.taken) as u64;
        // No more than a few times the lines of a read, even if every byte should end one.
        let mut bytes = RANGE_BYTES.min(self.most_lines * 12);
        let end = loop {
            let read = file.read_at(start + bytes as u64, &mut sample)?;
            let mut ends = memchr_iter(self.line_end, &sample[..read]);
            let Some(first) = ends.next() else { return Ok(None) };
            if ends.count() * bytes <= self.most_lines * SAMPLE_BYTES || bytes <= self.most_lines {
                break start + (bytes + first + 1) as u64;
            }
            bytes /= 2;
        };
        file.seek(SeekFrom::Start(end))?;
        self.watch.advance(end.saturating_sub(position));
        self.backlog.clear();
        self.taken = 0;
        Ok(Some(Unread { file, start, bytes: (end - start) as usize, line_end: self.line_end }))
    }

    /// Counts a sample first, since counting all would slow every ordinary input.
    fn has_too_many_lines(&self, bytes: &[u8]) -> bool {
        const SAMPLE_BYTES: usize = 512;
        const ONE_IN: usize = 16;
        let count = |bytes: &[u8]| memchr_iter(self.line_end, bytes).count();
        let sampled = bytes.chunks(SAMPLE_BYTES).step_by(ONE_IN).map(count).sum::<usize>();
        2 * sampled * ONE_IN > self.most_lines && count(bytes) > self.most_lines
    }

    fn read_stream(&mut self, buffer: &mut Buffer, wanted: usize) -> Result<bool, String> {
        self.backlog.clear();
        self.taken = 0;
        let spare = buffer.spare(wanted.min(self.read_bytes))?;
        let stream: &mut dyn Read = match &mut self.relay {
            Some(relay) => relay,
            None => &mut self.stream,
        };
        let read = loop {
            match if self.has_ended { Ok(0) } else { stream.read(spare) } {
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) if self.watch.has_ended_early.load(Relaxed) => break 0,
                result => break result.map_err(|error| error.to_string())?,
            }
        };
        if self.splits_at_returns {
            if memchr(b'\n', &spare[..read]).is_some() {
                return Err("the lines began by ending with CR, and now end with LF; make them all end alike".into());
            }
            turn_returns_into_newlines(&mut spare[..read]);
        }
        if read == self.read_bytes {
            self.read_bytes = READ_BYTES.min(8 * read);
        }
        buffer.length += read;
        self.has_ended = read == 0;
        Ok(read > 0)
    }

    /// Cuts `buffer` at `end`, and puts the rest back to be read again.
    pub(super) fn give_back(&mut self, buffer: &mut Buffer, end: usize) -> Result<(), String> {
        let rest = &buffer.bytes()[end..];
        if let Some(start) = self.taken.checked_sub(rest.len()) {
            self.backlog.bytes_mut()[start..self.taken].copy_from_slice(rest);
            self.taken = start;
        } else {
            let unread = self.backlog.bytes()[self.taken..].to_vec();
            self.backlog.clear();
            self.taken = 0;
            self.backlog.append(rest)?;
            self.backlog.append(&unread)?;
        }
        buffer.length = end;
        Ok(())
    }

    /// Drops the zeros that `buffer` starts with, and those that continue them.
    pub(super) fn skip_hole(&mut self, buffer: &mut Buffer) {
        buffer.remove_zeros(0);
        self.in_hole = buffer.length == 0;
    }

    /// Reads `buffer` again, and all that follows it, with each CR as an LF.
    pub(super) fn split_at_returns(&mut self, buffer: &mut Buffer) -> Result<(), String> {
        self.splits_at_returns = true;
        self.give_back(buffer, 0)?;
        turn_returns_into_newlines(self.backlog.bytes_mut());
        buffer.clear();
        Ok(())
    }
}

fn turn_returns_into_newlines(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
}
