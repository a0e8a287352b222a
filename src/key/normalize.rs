//! The stored rules that make different spellings of a text one key.

use std::fmt;

use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

/// How text is changed before it is hashed. A filter stores this and applies it to every text
/// and byte string, also inside structured keys. Bytes that are not UTF-8 stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Normalization {
    /// Drop ASCII whitespace at both ends.
    pub trim: bool,
    /// Apply Unicode simple case folding.
    pub ignore_case: bool,
    /// Compose to Unicode normal form C.
    pub nfc: bool,
}

impl Normalization {
    /// Whether text is hashed as it is.
    #[inline(always)]
    pub(crate) fn is_none(self) -> bool {
        self == Self::default()
    }

    #[inline]
    pub(crate) fn trimmed(self, text: &[u8]) -> &[u8] {
        if self.trim { text.trim_ascii() } else { text }
    }

    /// Whether trimming is all that `text` needs, as far as a quick look can tell.
    #[inline]
    pub(crate) fn only_trims(self, text: &[u8]) -> bool {
        !self.ignore_case && (!self.nfc || text.is_ascii())
    }

    /// Appends the normal form of `text` to `out`.
    #[inline]
    pub(crate) fn append(self, text: &[u8], out: &mut Vec<u8>) {
        let text = self.trimmed(text);
        if self.only_trims(text) {
            out.extend_from_slice(text);
        } else if text.is_ascii() {
            out.extend(text.iter().map(u8::to_ascii_lowercase));
        } else {
            for chunk in text.utf8_chunks() {
                self.append_unicode(chunk.valid(), out);
                out.extend_from_slice(chunk.invalid());
            }
        }
    }

    fn append_unicode(self, text: &str, out: &mut Vec<u8>) {
        let push = |c: char| out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        match (self.nfc, self.ignore_case) {
            // Folding can put a letter that composes where one that did not stood.
            (true, true) => text.nfc().map(fold).nfc().for_each(push),
            (false, true) => text.chars().map(fold).for_each(push),
            (true, false) if is_nfc_quick(text.chars()) != IsNormalized::Yes => {
                text.nfc().for_each(push)
            }
            _ => out.extend_from_slice(text.as_bytes()),
        }
    }

    pub(crate) fn to_bits(self) -> u8 {
        u8::from(self.trim) | u8::from(self.ignore_case) << 1 | u8::from(self.nfc) << 2
    }

    pub(crate) fn from_bits(bits: u8) -> Option<Self> {
        (bits < 8).then_some(Self {
            trim: bits & 1 != 0,
            ignore_case: bits & 2 != 0,
            nfc: bits & 4 != 0,
        })
    }
}

/// Whether NFC may change `text`, as far as a quick look can tell.
pub(super) fn may_compose(text: &[u8]) -> bool {
    !text.is_ascii()
        && text.utf8_chunks().any(|chunk| is_nfc_quick(chunk.valid().chars()) != IsNormalized::Yes)
}

fn fold(c: char) -> char {
    unicode_case_mapping::case_folded(c)
        .and_then(|folded| char::from_u32(folded.get()))
        .unwrap_or(c)
}

impl fmt::Display for Normalization {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rules = [(self.trim, "trim"), (self.ignore_case, "ignore-case"), (self.nfc, "nfc")];
        let names: Vec<_> = rules.iter().filter_map(|&(on, name)| on.then_some(name)).collect();
        f.write_str(&if names.is_empty() { "none".into() } else { names.join("+") })
    }
}
