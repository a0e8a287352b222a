//! Fields from one JSON Lines record, which is checked whole but never built into a tree.

mod shape;

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};

use self::shape::Shapes;
use super::field::{Field, Span};
use crate::key::{Encoder, Normalization, Spelling};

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
    /// For each path, where its value is and how deep.
    found: Vec<Option<(Range<usize>, usize)>>,
    shapes: Shapes,
}

impl<'a> Finder<'a> {
    pub(super) fn new(paths: &'a [String]) -> Self {
        Self { paths, open: Vec::new(), found: vec![None; paths.len()], shapes: Shapes::default() }
    }

    /// Writes the value at each path to `fields`. The whole record is checked, since a line that
    /// was cut short must not claim the key of its complete copy.
    pub(super) fn find(
        &mut self,
        chunk: &[u8],
        record: Range<usize>,
        fields: &mut [Field],
        seen: &mut [bool],
        unescaped: &mut Vec<u8>,
    ) -> Result<(), String> {
        if let Some(values) = self.shapes.find(chunk, record.clone()) {
            return to_fields(chunk, values, fields, seen, unescaped);
        }
        let text = &chunk[record.clone()];
        self.parse(text)
            .or_else(|error| self.parse(&without_surrogates(text).ok_or(error)?))
            .map_err(describe)?;
        let is_index = |path: &String| path.starts_with(|first: char| first.is_ascii_digit());
        if text.trim_ascii_start().starts_with(b"[") && !self.paths.iter().any(is_index) {
            return Err(
                "the record is an array; give one object per line, as `jq -c '.[]'` does".into()
            );
        }
        let in_chunk = |(value, _): &(Range<usize>, usize)| {
            record.start + value.start..record.start + value.end
        };
        let values = self.found.iter().map(|found| found.as_ref().map(in_chunk));
        self.shapes.learn(chunk, record.clone(), values.clone());
        to_fields(chunk, values, fields, seen, unescaped)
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

#[inline(always)]
fn to_fields(
    chunk: &[u8],
    values: impl Iterator<Item = Option<Range<usize>>>,
    fields: &mut [Field],
    seen: &mut [bool],
    unescaped: &mut Vec<u8>,
) -> Result<(), String> {
    for ((value, field), seen) in values.zip(fields).zip(seen) {
        *seen |= value.is_some();
        *field = value.map_or(Ok(Field::Missing), |value| to_field(chunk, value, unescaped))?;
    }
    Ok(())
}

#[inline]
fn to_field(chunk: &[u8], value: Range<usize>, unescaped: &mut Vec<u8>) -> Result<Field, String> {
    let text = &chunk[value.clone()];
    Ok(match text {
        [b'"', inner @ .., _] if memchr::memchr(b'\\', inner).is_none() => {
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
            // Hashing cannot fail, so anything that would make it fail has to show now.
            Encoder::scoped(Normalization::default(), Spelling::ByType, |encoder| {
                encode(text, encoder)
            })
            .map_err(describe)?;
            Field::Json(value.into())
        }
        _ => Field::Text(value.into()),
    })
}

/// The elements of the valid array at `array`, and of any arrays in it.
pub(super) fn elements(
    chunk: &[u8],
    array: Range<usize>,
    unescaped: &mut Vec<u8>,
) -> Result<Vec<Field>, String> {
    fn find(jiter: &mut Jiter<'_>, peek: Peek, found: &mut Vec<Span>) -> Result<(), JiterError> {
        let start = jiter.current_index();
        if peek != Peek::Array {
            return jiter
                .known_skip(peek)
                .map(|()| found.push((start..jiter.current_index()).into()));
        }
        let mut item = jiter.known_array()?;
        while let Some(peek) = item {
            find(jiter, peek, found)?;
            item = jiter.array_step()?;
        }
        Ok(())
    }
    let (mut jiter, mut found) = (parser(&chunk[array.clone()]), Vec::new());
    jiter.peek().and_then(|peek| find(&mut jiter, peek, &mut found)).map_err(describe)?;
    let in_chunk = |value: Range<usize>| array.start + value.start..array.start + value.end;
    found.iter().map(|value| to_field(chunk, in_chunk(value.range()), unescaped)).collect()
}

/// Writes a JSON value, whose depth the parser has already limited, as a structured key.
pub(super) fn encode(text: &[u8], encoder: &mut Encoder) -> Result<(), JiterError> {
    let mut jiter = parser(text);
    let peek = jiter.peek()?;
    encode_value(&mut jiter, peek, encoder)
}

fn encode_value(
    jiter: &mut Jiter<'_>,
    peek: Peek,
    encoder: &mut Encoder,
) -> Result<(), JiterError> {
    match peek {
        Peek::Null => jiter.known_null().map(|()| encoder.null()),
        Peek::True | Peek::False => jiter.known_bool(peek).map(|value| encoder.boolean(value)),
        Peek::String => jiter.known_str().map(|text| encoder.text(text)),
        Peek::Array => encoder.sequence(|encoder| {
            let mut item = jiter.known_array()?;
            while let Some(peek) = item {
                encode_value(jiter, peek, encoder)?;
                item = jiter.array_step()?;
            }
            Ok(())
        }),
        Peek::Object => encoder.map(|encoder| {
            let mut member = jiter.known_object()?;
            while let Some(name) = member {
                encoder.text(name);
                let peek = jiter.peek()?;
                encode_value(jiter, peek, encoder)?;
                member = jiter.next_key()?;
            }
            Ok(())
        }),
        _ => jiter
            .known_number_bytes(peek)
            .map(|number| encoder.number(&String::from_utf8_lossy(number))),
    }
}

/// Adds the paths of a record's members to `paths`, as far as it can be read.
pub(super) fn list_paths(record: &[u8], paths: &mut Vec<String>) {
    const MAX_DEPTH: usize = 4;
    const MAX_PATHS: usize = 200;
    /// More than a message shows. A whole name would be copied for each member under it.
    const MAX_NAME_CHARACTERS: usize = 64;

    fn list(
        jiter: &mut Jiter<'_>,
        prefix: &str,
        depth: usize,
        paths: &mut Vec<String>,
    ) -> Result<(), JiterError> {
        let mut member = jiter.next_object()?;
        while let Some(path) = member.map(|name| format!("{prefix}{name:.MAX_NAME_CHARACTERS$}")) {
            if jiter.peek()? == Peek::Object && depth < MAX_DEPTH {
                list(jiter, &format!("{path}."), depth + 1, paths)?;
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
    let _ = list(&mut parser(record), "", 0, paths);
}
