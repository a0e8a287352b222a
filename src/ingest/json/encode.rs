//! A JSON value as a structured key.

use jiter::{Jiter, JiterError, Peek};

use super::parser;
use crate::key::{Encoder, Tag, values_in};

/// The members to leave out of a key: those at some paths, and those with some values.
#[derive(Debug, Default)]
pub(in crate::ingest) struct LeftOut {
    pub(in crate::ingest) paths: Vec<String>,
    pub(in crate::ingest) nulls: Vec<String>,
}

/// Writes a JSON value, whose depth the parser has already limited.
pub(in crate::ingest) fn encode(
    text: &[u8],
    left_out: &LeftOut,
    encoder: &mut Encoder,
) -> Result<(), JiterError> {
    let mut walk = Walk { text, jiter: parser(text), nulls: &left_out.nulls };
    let peek = walk.jiter.peek()?;
    let start = encoder.written().len();
    walk.value(peek, &left_out.paths, encoder)?;
    // With every member left out, nothing tells the record from another, as when all are null.
    if matches!(values_in(&encoder.written()[start..]).next(), Some((Tag::Map, []))) {
        encoder.take_back(start);
        encoder.sequence(Encoder::null);
    }
    Ok(())
}

struct Walk<'a> {
    text: &'a [u8],
    jiter: Jiter<'a>,
    nulls: &'a [String],
}

/// What is left of the `paths` that go on with `name`, or `None` if one ends there.
#[inline(always)]
fn inside<'a>(paths: &'a [impl AsRef<str>], names: &[&str]) -> Option<Vec<&'a str>> {
    let mut rests = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        // A value that is no array is its own one element.
        let path = path.strip_prefix("[].").filter(|_| names.len() == 1).unwrap_or(path);
        for name in names.iter().filter(|name| name.as_bytes().first() == path.as_bytes().first()) {
            match path.strip_prefix(name) {
                Some("") => return None,
                Some(rest) => {
                    rests.extend(rest.strip_prefix('.').or(rest.starts_with("[]").then_some(rest)))
                }
                None => {}
            }
        }
    }
    Some(rests)
}

impl Walk<'_> {
    fn value(
        &mut self,
        peek: Peek,
        paths: &[impl AsRef<str>],
        encoder: &mut Encoder,
    ) -> Result<(), JiterError> {
        match peek {
            Peek::Null => self.jiter.known_null().map(|()| encoder.null()),
            Peek::True | Peek::False => {
                self.jiter.known_bool(peek).map(|value| encoder.boolean(value))
            }
            Peek::String => self.jiter.known_str().map(|text| encoder.text(text)),
            Peek::Array => encoder.sequence(|encoder| {
                let (mut item, mut index) = (self.jiter.known_array()?, 0usize);
                while let Some(peek) = item {
                    match inside(paths, &["[]", itoa::Buffer::new().format(index)]) {
                        Some(rests) => self.value(peek, &rests, encoder)?,
                        None => self.jiter.known_skip(peek)?,
                    }
                    (item, index) = (self.jiter.array_step()?, index + 1);
                }
                Ok(())
            }),
            Peek::Object => encoder.map(|encoder| {
                let mut member = self.jiter.known_object()?;
                while let Some(name) = member {
                    let (rests, start) = (inside(paths, &[name]), encoder.written().len());
                    encoder.text(name);
                    let peek = self.jiter.peek()?;
                    match rests.filter(|_| !self.is_at_null()) {
                        Some(rests) => self.value(peek, &rests, encoder)?,
                        None => self.jiter.known_skip(peek).map(|()| encoder.take_back(start))?,
                    }
                    member = self.jiter.next_key()?;
                }
                Ok(())
            }),
            _ => self
                .jiter
                .known_number_bytes(peek)
                .map(|number| encoder.number(&String::from_utf8_lossy(number))),
        }
    }

    #[inline(always)]
    fn is_at_null(&self) -> bool {
        self.nulls.iter().any(|null| {
            let mut jiter = parser(&self.text[self.jiter.current_index()..]);
            match jiter.peek() {
                Ok(Peek::String) => jiter.known_str().is_ok_and(|text| text == null),
                Ok(peek) if peek.is_num() => {
                    jiter.known_number_bytes(peek).is_ok_and(|text| text == null.as_bytes())
                }
                _ => false,
            }
        })
    }
}
