//! Fields from one JSON Lines record, which is checked whole but never built into a tree.

mod arrays;
mod encode;
mod shape;

pub(super) use arrays::{ElementFinder, Gathered, Level, flatten};
pub(super) use encode::{LeftOut, encode};

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use wide::u8x16;

use self::shape::Shapes;
use super::field::Field;
use crate::key::{Encoder, Masks, Normalization, Spelling};

/// The longest object or array that can be a key, since its encoding can be five times as long.
pub(super) const MAX_STRUCTURED_BYTES: usize = 16 << 20;

/// Python writes NaN and Infinity, and one of them elsewhere in a record should not cost it its key.
fn parser(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// Finds the values at some paths.
pub(super) struct Finder<'a> {
    paths: &'a [String],
    /// A stack with a frame per open object or array: each path that may go on inside it, and how
    /// many of its bytes are behind.
    open: Vec<(usize, usize)>,
    /// For each path, where in the record its value is, and how deep.
    found: Vec<Option<(Range<usize>, usize)>>,
    /// For each path, where in the chunk its value is.
    values: Vec<Option<Range<usize>>>,
    takes_arrays: bool,
    shapes: Shapes,
}

impl<'a> Finder<'a> {
    /// For records, of which an array is most likely a whole file in the wrong format.
    pub(super) fn new(paths: &'a [String]) -> Self {
        let is_index = |path: &String| path.starts_with(|first: char| first.is_ascii_digit());
        Self { takes_arrays: paths.iter().any(is_index), ..Self::in_any_value(paths) }
    }

    fn in_any_value(paths: &'a [String]) -> Self {
        let (found, values) = (vec![None; paths.len()], vec![None; paths.len()]);
        Self {
            paths,
            open: Vec::new(),
            found,
            values,
            takes_arrays: true,
            shapes: Shapes::default(),
        }
    }

    /// Where the value at each path is. The whole record is checked, since a line that was cut short
    /// must not claim the key of its complete copy.
    #[inline]
    pub(super) fn find(
        &mut self,
        chunk: &[u8],
        record: Range<usize>,
    ) -> Result<&[Option<Range<usize>>], String> {
        if let Some(values) = self.shapes.find(chunk, record.clone()) {
            self.values.iter_mut().zip(values).for_each(|(kept, value)| *kept = value);
            return Ok(&self.values);
        }
        let text = &chunk[record.clone()];
        self.parse(text)
            .or_else(|error| self.parse(&without_surrogates(text).ok_or(error)?))
            .map_err(describe)?;
        if text.trim_ascii_start().starts_with(b"[") && !self.takes_arrays {
            return Err(
                "the record is an array; give one object per line, as `jq -c '.[]'` does".into()
            );
        }
        for (kept, found) in self.values.iter_mut().zip(&self.found) {
            *kept = found
                .as_ref()
                .map(|(value, _)| record.start + value.start..record.start + value.end);
        }
        self.shapes.learn(chunk, record, self.values.iter().cloned());
        Ok(&self.values)
    }

    fn parse(&mut self, record: &[u8]) -> Result<(), JiterError> {
        self.found.fill(None);
        self.open.clear();
        self.open.extend((0..self.paths.len()).map(|path| (path, 0)));
        let mut jiter = parser(record);
        let peek = jiter.peek()?;
        self.walk(&mut jiter, peek, 0, 0)?;
        jiter.finish()
    }

    /// Consumes a value, looking inside it for the paths in the stack from `frame` up.
    fn walk(
        &mut self,
        jiter: &mut Jiter<'_>,
        peek: Peek,
        frame: usize,
        depth: usize,
    ) -> Result<(), JiterError> {
        let top = self.open.len();
        if peek == Peek::Object {
            let mut member = jiter.known_object()?;
            while let Some(name) = member {
                self.push_matches(frame, name.as_bytes());
                let peek = jiter.peek()?;
                self.enter(jiter, peek, top, depth)?;
                member = jiter.next_key()?;
            }
        } else if peek == Peek::Array {
            let (mut item, mut index) = (jiter.known_array()?, 0usize);
            while let Some(peek) = item {
                self.push_matches(frame, itoa::Buffer::new().format(index).as_bytes());
                self.enter(jiter, peek, top, depth)?;
                (item, index) = (jiter.array_step()?, index + 1);
            }
        } else {
            jiter.known_skip(peek)?;
        }
        Ok(())
    }

    /// Pushes the paths that go on with `name`. A name may hold dots, so paths are never split.
    #[inline(always)]
    fn push_matches(&mut self, frame: usize, name: &[u8]) {
        for index in frame..self.open.len() {
            let (path, behind) = self.open[index];
            let Some(rest) = self.paths[path].as_bytes().get(behind..) else { continue };
            if matches!(rest.get(name.len()), None | Some(b'.'))
                && rest.first() == name.first()
                && rest.starts_with(name)
            {
                self.open.push((path, behind + name.len() + 1));
            }
        }
    }

    /// Consumes the value of a member whose matching paths are in the stack from `frame` up.
    #[inline(always)]
    fn enter(
        &mut self,
        jiter: &mut Jiter<'_>,
        peek: Peek,
        frame: usize,
        depth: usize,
    ) -> Result<(), JiterError> {
        if self.open.len() == frame {
            return jiter.known_skip(peek);
        }
        let is_whole =
            |paths: &[String], (path, behind): (usize, usize)| behind > paths[path].len();
        let start = jiter.current_index();
        if self.open[frame..].iter().all(|&entry| is_whole(self.paths, entry)) {
            jiter.known_skip(peek)?;
        } else {
            self.walk(jiter, peek, frame, depth + 1)?;
        }
        for (path, _) in self.open.drain(frame..).filter(|&entry| is_whole(self.paths, entry)) {
            // A member named "a.b" wins over b inside a; of equals the last wins, as in jq.
            if self.found[path].as_ref().is_none_or(|&(_, found_depth)| depth <= found_depth) {
                self.found[path] = Some((start..jiter.current_index(), depth));
            }
        }
        Ok(())
    }
}

/// JavaScript writes half of a surrogate pair when it cuts a string inside an emoji, and the parser
/// refuses that even in a field that it skips. This copy has other escapes in the same places.
#[cold]
fn without_surrogates(record: &[u8]) -> Option<Vec<u8>> {
    let mut copy = None;
    for at in memchr::memmem::find_iter(record, br"\u") {
        if let Some(b'd' | b'D') = record.get(at + 2) {
            copy.get_or_insert_with(|| record.to_vec())[at + 2] = b'0';
        }
    }
    copy
}

#[cold]
fn describe(error: JiterError) -> String {
    format!("not one JSON value on one line: {} at column {}", error.error_type, error.index + 1)
}

/// Most values are too short to be worth a call of `memchr`.
#[inline(always)]
fn has_backslash(text: &[u8]) -> bool {
    let has =
        |bytes: &[u8; 16]| u8x16::from_array(*bytes).simd_eq(u8x16::splat(b'\\')).to_bitmask() != 0;
    match text.last_chunk() {
        Some(last) => has(last) || text.as_chunks().0.iter().any(has),
        None => text.iter().fold(false, |any, &byte| any | (byte == b'\\')),
    }
}

/// `value` without the whitespace around it.
pub(super) fn trimmed(chunk: &[u8], value: Range<usize>) -> Range<usize> {
    let start = value.end - chunk[value.clone()].trim_ascii_start().len();
    start..start + chunk[value].trim_ascii().len()
}

/// The valid value at `value`, if there is one.
#[inline(always)]
pub(super) fn to_field(
    chunk: &[u8],
    value: Option<Range<usize>>,
    unescaped: &mut Vec<u8>,
) -> Result<Field, String> {
    let Some(value) = value else { return Ok(Field::Missing) };
    let text = &chunk[value.clone()];
    Ok(match text {
        [b'"', inner @ .., _] if !has_backslash(inner) => {
            Field::Text((value.start + 1..value.end - 1).into())
        }
        [b'"', ..] => {
            let start = unescaped.len();
            unescaped.extend_from_slice(parser(text).next_str().map_err(describe)?.as_bytes());
            Field::Unescaped((start..unescaped.len()).into())
        }
        // Python writes a missing number as NaN.
        b"null" | b"NaN" => Field::Missing,
        [b'{' | b'[', inner @ .., _] if inner.trim_ascii().is_empty() => Field::Missing,
        [b'{' | b'[', ..] if text.len() > MAX_STRUCTURED_BYTES => {
            return Err("the key is an object or array over the limit of 16 MiB".into());
        }
        [b'{' | b'[', ..] => {
            // Hashing cannot fail, so a string that is not Unicode has to show now.
            let has_escape =
                || memchr::memchr_iter(b'\\', text).any(|at| text.get(at + 1) == Some(&b'u'));
            if str::from_utf8(text).is_err() || has_escape() {
                let encode = |encoder: &mut Encoder| encode(text, &LeftOut::default(), encoder);
                Encoder::scoped(
                    Normalization::default(),
                    Masks::default(),
                    Spelling::ByType,
                    encode,
                )
                .map_err(describe)?;
            }
            Field::Json(value.into())
        }
        _ => Field::Text(value.into()),
    })
}

/// Adds the paths of a record's members to `paths`, as far as it can be read.
pub(super) fn list_paths(record: &[u8], paths: &mut Vec<String>) {
    const MAX_DEPTH: usize = 4;
    const MAX_PATHS: usize = 200;
    /// More than a message shows. A whole name would be copied for each member under it.
    const MAX_NAME_CHARACTERS: usize = 64;

    fn list(
        record: &[u8],
        jiter: &mut Jiter<'_>,
        prefix: &str,
        depth: usize,
        paths: &mut Vec<String>,
    ) -> Result<(), JiterError> {
        let mut member = jiter.next_object()?;
        while let Some(path) = member.map(|name| format!("{prefix}{name:.MAX_NAME_CHARACTERS$}")) {
            let (peek, start) = (jiter.peek()?, jiter.current_index());
            let is_of_objects =
                peek == Peek::Array && record[start + 1..].trim_ascii_start().starts_with(b"{");
            if peek == Peek::Object && depth < MAX_DEPTH {
                list(record, jiter, &format!("{path}."), depth + 1, paths)?;
            } else if is_of_objects && depth < MAX_DEPTH {
                let first = &record[start + 1..];
                list(first, &mut parser(first), &format!("{path}[]."), depth + 1, paths)?;
                jiter.next_skip()?;
            } else {
                jiter.next_skip()?;
                if paths.len() < MAX_PATHS && !paths.contains(&path) {
                    paths.push(path);
                }
            }
            member = jiter.next_key()?;
        }
        Ok(())
    }
    // This only helps to word another error.
    let _ = list(record, &mut parser(record), "", 0, paths);
}
