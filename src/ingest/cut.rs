//! The first step of a rule: which lines make a record.

use std::ops::Range;

use memchr::memrchr;

use super::marks::for_each_mark;
use super::rule::Rule;

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// How many bytes at the start of a record are no part of it, but show where files were joined: a
/// byte-order mark, or the NULs of a hole that a crash or a truncation left.
#[inline(always)]
pub(super) fn seam_bytes(record: &[u8]) -> usize {
    /// Fewer may be the start of a binary key.
    const LEAST_HOLE: usize = 16;
    #[cold]
    fn measure(record: &[u8]) -> usize {
        let zeros = record.iter().take_while(|&&byte| byte == 0).count();
        let hole = if zeros >= LEAST_HOLE { zeros } else { 0 };
        hole + if record[hole..].starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }
    }
    if matches!(record.first(), Some(0 | 0xEF)) { measure(record) } else { 0 }
}

/// The content of the line from `start` to `end`, which is after its terminator.
#[inline(always)]
pub(super) fn content(chunk: &[u8], start: usize, end: usize) -> Range<usize> {
    let text = match &chunk[start..end] {
        [text @ .., b'\r', b'\n'] | [text @ .., _] | text => text,
    };
    start + seam_bytes(text)..start + text.len()
}

/// Calls `visit` with each line's content and the position after its ending.
#[inline(always)]
pub(super) fn for_each_line(
    chunk: &[u8],
    terminator: u8,
    mut visit: impl FnMut(Range<usize>, usize),
) {
    let mut start = 0;
    for_each_mark(
        chunk,
        [terminator],
        #[inline(always)]
        |at| visit(content(chunk, std::mem::replace(&mut start, at + 1), at + 1), at + 1),
    );
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Start,
    Comment,
    /// It goes on with the record above. With none there, it has no key.
    Continuation,
}

pub(super) struct Cut {
    /// That of its first line.
    pub(super) role: Role,
    /// Without the empty lines at its end.
    pub(super) content: Range<usize>,
    pub(super) end: usize,
    pub(super) inner_lines: u64,
}

impl Rule {
    /// Whether every line is a record that may have a key.
    pub(super) fn cuts_at_lines(&self) -> bool {
        self.comments.is_empty() && self.record_start.is_none()
    }

    #[inline]
    pub(super) fn is_comment(&self, line: &[u8]) -> bool {
        self.comments.iter().any(|start| line.starts_with(start.as_bytes()))
    }

    fn role(&self, line: &[u8]) -> Role {
        match &self.record_start {
            _ if self.is_comment(line) => Role::Comment,
            Some(start) if !start.0.is_match(line) => Role::Continuation,
            _ => Role::Start,
        }
    }

    pub(super) fn cut(&self, chunk: &[u8]) -> Vec<Cut> {
        let mut records: Vec<Cut> = Vec::new();
        for_each_line(chunk, self.terminator(), |content, end| {
            match (self.role(&chunk[content.clone()]), records.last_mut()) {
                (Role::Continuation, Some(open)) if open.role == Role::Start => {
                    (open.end, open.inner_lines) = (end, open.inner_lines + 1);
                    if !content.is_empty() {
                        open.content.end = content.end;
                    }
                }
                (role, _) => records.push(Cut { role, content, end, inner_lines: 0 }),
            }
        });
        records
    }
}

/// Finds where a chunk of records of several lines may end, while more bytes come.
#[derive(Default)]
pub(super) struct OpenRecord {
    /// The end of the whole lines of the one record so far, which may yet go on.
    pub(super) held: usize,
}

impl OpenRecord {
    /// The end of the last record that is known to be whole. The last whole line ends at `lines_end`.
    pub(super) fn last_end(
        &mut self,
        rule: &Rule,
        bytes: &[u8],
        lines_end: usize,
    ) -> Option<usize> {
        let mut end = lines_end;
        while end > self.held {
            let start = memrchr(rule.terminator(), &bytes[..end - 1]).map_or(0, |at| at + 1);
            match rule.role(&bytes[content(bytes, start, end)]) {
                Role::Start if start > 0 => return Some(start),
                Role::Start => self.held = end,
                Role::Comment => return Some(lines_end),
                Role::Continuation => end = start,
            }
        }
        if self.held == 0 {
            return Some(lines_end);
        }
        self.held = lines_end;
        None
    }
}
