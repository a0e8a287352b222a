//! Records of `name=value name="a value"`.

use std::ops::Range;

use memchr::{memchr, memchr2};

use super::Picker;
use crate::ingest::field::{Field, Found};

pub(in crate::ingest) struct Logfmt<'a> {
    /// The names of the key's values, or of those to leave out of it, and then of any time.
    pub(in crate::ingest) names: &'a [String],
    /// If the key is all the pairs, how many of `names` are left out.
    pub(in crate::ingest) all_but: Option<usize>,
}

/// The position after the quote that closes the one at `start`.
#[inline]
fn end_of_quotes(record: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        at += memchr2(b'"', b'\\', record.get(at..)?)?;
        if record[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

impl Logfmt<'_> {
    /// Calls `visit` with the name and the value of each pair of the record that `text` ends with. A
    /// word that stands alone has an empty name.
    #[inline(always)]
    pub(in crate::ingest) fn for_each_pair(
        text: &[u8],
        mut at: usize,
        mut visit: impl FnMut(Range<usize>, Range<usize>),
    ) -> Result<(), String> {
        let until = |at: usize, ends: fn(&u8) -> bool| {
            text[at..].iter().position(ends).map_or(text.len(), |it| at + it)
        };
        loop {
            let start = until(at, |byte| !byte.is_ascii_whitespace());
            if start == text.len() {
                return Ok(());
            }
            let stop =
                until(start, |&byte| byte.is_ascii_whitespace() || matches!(byte, b'=' | b'"'));
            let is_pair = stop > start && text.get(stop) == Some(&b'=');
            let (name, value) =
                if is_pair { (start..stop, stop + 1) } else { (start..start, start) };
            at = match (text.get(value) == Some(&b'"')).then(|| end_of_quotes(text, value)) {
                Some(None) if is_pair => return Err("a quoted value is never closed".into()),
                // A quote in prose need not be closed.
                Some(None) => text.len(),
                Some(Some(end)) => end,
                None => value,
            };
            at = until(at, u8::is_ascii_whitespace);
            visit(name, value..at);
        }
    }
}

/// Escapes are those of JSON. A value with any other is taken as it stands.
#[inline]
fn to_field(chunk: &[u8], value: Range<usize>, unescaped: &mut Vec<u8>) -> Field {
    let text = &chunk[value.clone()];
    let [b'"', inner @ .., b'"'] = text else { return Field::Text(value.into()) };
    if memchr(b'\\', inner).is_some() {
        let (start, mut parser) = (unescaped.len(), jiter::Jiter::new(text));
        if parser.next_str().map(|it| unescaped.extend_from_slice(it.as_bytes())).is_ok()
            && parser.finish().is_ok()
        {
            return Field::Unescaped((start..unescaped.len()).into());
        }
    }
    Field::Text((value.start + 1..value.end - 1).into())
}

impl Picker for Logfmt<'_> {
    #[inline]
    fn pick(&mut self, chunk: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String> {
        let Found { fields, seen, unescaped, members } = found;
        let (skipped, before, mut has_pair) = (self.all_but.unwrap_or(0), members.len(), false);
        let first = usize::from(self.all_but.is_some());
        fields.fill(Field::Missing);
        Self::for_each_pair(&chunk[..record.end], record.start, |name, value| {
            let mut is_in_key = self.all_but.is_some();
            has_pair |= !name.is_empty();
            for (index, _) in self
                .names
                .iter()
                .enumerate()
                .filter(|(_, it)| *it.as_bytes() == chunk[name.clone()])
            {
                seen[index] = true;
                match index.checked_sub(skipped) {
                    Some(at) => fields[first + at] = to_field(chunk, value.clone(), unescaped),
                    None => is_in_key = false,
                }
            }
            if is_in_key {
                let name = if name.is_empty() { Field::Missing } else { Field::Text(name.into()) };
                members.extend([name, to_field(chunk, value, unescaped)]);
            }
        })?;
        if self.all_but.is_some() && has_pair {
            fields[0] = Field::Members((before..members.len()).into());
        }
        Ok(())
    }
}
