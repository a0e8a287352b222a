//! The texts that a key is made of.

use crate::key::{Canonical, Encoder, Key, Masks, Normalization, Spelling, Tag, values_in};

/// Calls `visit` with each string and integer in `key`, but not with the names of a map's members.
#[inline(always)]
pub(super) fn for_each_text(key: impl Key, mut visit: impl FnMut(&[u8])) {
    match key.canonical() {
        Canonical::Bytes(text) => visit(text),
        other => for_each_part(other, &mut visit),
    }
}

fn for_each_part(key: Canonical<'_>, visit: &mut dyn FnMut(&[u8])) {
    Encoder::scoped(Normalization::default(), Masks::default(), Spelling::AllBytes, |encoder| {
        match key {
            Canonical::Bytes(text) => visit(text),
            Canonical::Written(key) => {
                encoder.untagged_written(key);
                return visit(encoder.written());
            }
            Canonical::Unsigned(value) => visit(itoa::Buffer::new().format(value).as_bytes()),
            Canonical::Signed(value) => visit(itoa::Buffer::new().format(value).as_bytes()),
            Canonical::Wide { magnitude, .. } => {
                visit(itoa::Buffer::new().format(magnitude).as_bytes())
            }
            Canonical::Decimal(value) => encoder.decimal(value),
            Canonical::Structured(value) => value.encode(encoder),
            Canonical::Hashed(_) => panic!("a digest has no text to find tokens in"),
        }
        values_in(encoder.written()).for_each(|value| for_each_leaf(value, visit));
    });
}

fn for_each_leaf((tag, payload): (Tag, &[u8]), visit: &mut dyn FnMut(&[u8])) {
    match tag {
        Tag::String | Tag::Integer | Tag::Number => visit(payload),
        Tag::Sequence => values_in(payload).for_each(|value| for_each_leaf(value, visit)),
        Tag::Map => {
            values_in(payload).skip(1).step_by(2).for_each(|value| for_each_leaf(value, visit))
        }
        _ => {}
    }
}
