//! Keys and times as text, as they are after masks and normalisation.

use std::io::Write;

use super::batch::Batch;
use crate::hash::Hashing;
use crate::key::{
    Canonical, ESCAPE, Encoder, Key, Keys, MARK_NAMES, Spelling, Tag, mark_name, values_in,
};

impl Batch {
    /// Appends a line for each key, which is empty for a record with none. Two keys are equal if
    /// their lines are. The parts of a key are separated by tabs, after its time if it has one; a
    /// masked part is its name in angle brackets; and a backslash starts an escape.
    pub fn write_keys(&self, hashing: Hashing, out: &mut Vec<u8>) {
        let (keys, (elements, their_records)) = (self.keys(), self.elements());
        let mut element = 0;
        for record in 0..self.len() {
            let count =
                their_records[element..].iter().take_while(|&&it| it as usize == record).count();
            for index in element..element + count {
                write_line(elements.key(index), hashing, out);
            }
            element += count;
            if let (Some(time), Some(_)) = (self.times().get(record), keys.key(record)) {
                let time = time.and_then(|time| jiff::Timestamp::try_from(time).ok());
                out.extend(time.map_or("\t".into(), |time| format!("{time}\t")).into_bytes());
            }
            if count == 0 {
                write_line(keys.key(record), hashing, out);
            }
        }
    }
}

fn write_line(key: Option<impl Key>, hashing: Hashing, out: &mut Vec<u8>) {
    Encoder::scoped(hashing.normalization, hashing.masks, Spelling::ByType, |encoder| {
        let mut shown = Shown { out, has_marks: !hashing.masks.is_empty() };
        match key.as_ref().map(Key::canonical) {
            Some(Canonical::Bytes(text)) => encoder.untagged(text),
            Some(Canonical::Written(key)) => encoder.untagged_written(key),
            Some(Canonical::Structured(value)) => {
                value.encode(encoder);
                return shown.values(encoder.written(), 0);
            }
            Some(Canonical::Unsigned(value)) => return shown.plain(value),
            Some(Canonical::Signed(value)) => return shown.plain(value),
            Some(Canonical::Wide { negative, magnitude }) => {
                return shown.plain(format_args!("{}{magnitude}", if negative { "-" } else { "" }));
            }
            Some(Canonical::Decimal(value)) => {
                encoder.decimal(value);
                return shown.values(encoder.written(), 0);
            }
            Some(Canonical::Hashed(_)) | None => {}
        }
        shown.text(encoder.written(), false);
    });
    out.push(b'\n');
}

struct Shown<'a> {
    out: &'a mut Vec<u8>,
    has_marks: bool,
}

impl Shown<'_> {
    fn plain(&mut self, value: impl std::fmt::Display) {
        write!(self.out, "{value}").expect("a Vec takes every write");
    }

    fn values(&mut self, encoded: &[u8], depth: usize) {
        values_in(encoded).for_each(|(tag, payload)| self.value(tag, payload, depth));
    }

    /// A tuple is its parts with tabs between, and whatever is nested looks like JSON.
    fn value(&mut self, tag: Tag, payload: &[u8], depth: usize) {
        match (tag, payload) {
            (Tag::Absent | Tag::Null, _) if depth == 1 => {}
            (Tag::Absent | Tag::Null, _) => self.plain("null"),
            (Tag::Boolean, _) => self.plain(payload != [0]),
            (Tag::Float, _) => {
                self.plain(format_args!("{:?}", bytemuck::pod_read_unaligned::<f64>(payload)))
            }
            (Tag::Timestamp, [_, _, ..]) => {
                let nanoseconds = bytemuck::pod_read_unaligned::<i128>(payload);
                match super::time::timestamp(nanoseconds) {
                    Some(time) => self.plain(time),
                    None => self.plain(nanoseconds),
                }
            }
            (Tag::Sequence | Tag::Map, _) => {
                let (marks, inner): ([&str; 4], _) = match tag {
                    Tag::Map => (["{", ",", ":", "}"], 2),
                    _ if depth == 0 => (["", "\t", "\t", ""], 1),
                    _ => (["[", ",", ",", "]"], 2),
                };
                self.plain(marks[0]);
                for (index, (tag, payload)) in values_in(payload).enumerate() {
                    self.plain(if index == 0 { "" } else { marks[1 + index % 2] });
                    self.value(tag, payload, inner);
                }
                self.plain(marks[3]);
            }
            _ => self.text(payload, matches!(tag, Tag::String) && depth > 1),
        }
    }

    fn text(&mut self, text: &[u8], is_quoted: bool) {
        self.out.extend(is_quoted.then_some(b'"'));
        let mut is_escaped = false;
        for chunk in text.utf8_chunks() {
            let valid = chunk.valid();
            for (at, character) in valid.char_indices() {
                let spells = |name: &&str| {
                    valid[at + 1..].strip_prefix(name).is_some_and(|it| it.starts_with('>'))
                };
                match character {
                    '"' if is_quoted => self.plain("\\\""),
                    '<' if self.has_marks && MARK_NAMES.iter().any(spells) => self.plain("\\<"),
                    _ if character == '\\' || character.is_control() => {
                        self.plain(character.escape_default())
                    }
                    _ => self.out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
                }
            }
            for &byte in chunk.invalid() {
                let is_literal = std::mem::take(&mut is_escaped) || !self.has_marks;
                match mark_name(byte) {
                    Some(name) if !is_literal => self.plain(format_args!("<{name}>")),
                    _ if byte == ESCAPE && !is_literal => is_escaped = true,
                    _ => self.plain(format_args!("\\x{byte:02x}")),
                }
            }
        }
        self.out.extend(is_quoted.then_some(b'"'));
    }
}
