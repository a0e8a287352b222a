//! The parts of a text that a key ignores. `docs/keys.md` defines each.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use super::spelling::{
    Stamp, end_of, follows_word, ipv4_at, ipv6_around, next_digits, word_goes_on,
};
use crate::error::{Error, Result};

/// A masked part becomes one byte from here up, which UTF-8 never has. Where a text has such a
/// byte itself, [`ESCAPE`] stands before it, so that a masked part equals no literal text.
const FIRST_MARK: u8 = 0xF8;
pub(crate) const ESCAPE: u8 = 0xFF;

/// The name of each mark, in order. The last stands for a match of the pattern.
pub(crate) const MARK_NAMES: [&str; 6] = ["time", "ip", "uuid", "hex", "num", "regex"];
#[cfg(feature = "regex")]
const PATTERN_MARK: u8 = FIRST_MARK + 5;

/// What a filter's file has room for.
pub(crate) const MAX_PATTERN_BYTES: usize = 3_800;

/// A sort of text that differs between the repeats of one log message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mask {
    /// A date with a time, in any of the spellings that logs use.
    Time,
    /// An IPv4 or IPv6 address.
    Ip,
    /// A UUID, in either case.
    Uuid,
    /// A word of eight or more hex digits with a numeral among them, or `0x` and hex digits.
    Hex,
    /// A run of digits.
    Num,
}

impl Mask {
    /// Every mask.
    pub const ALL: &[Self] = &[Self::Time, Self::Ip, Self::Uuid, Self::Hex, Self::Num];

    pub(crate) fn mark(self) -> u8 {
        FIRST_MARK + self as u8
    }
}

impl fmt::Display for Mask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MARK_NAMES[*self as usize])
    }
}

impl FromStr for Mask {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let known = Self::ALL.iter().find(|mask| mask.to_string().eq_ignore_ascii_case(name));
        known.copied().ok_or_else(|| {
            Error::InvalidParameter(format!(
                "no mask {name:?}; choose time, ip, uuid, hex, num or all"
            ))
        })
    }
}

/// The parts of every text key, and of every string in a structured key, that are ignored. A filter
/// stores them, and applies them before its [`Normalization`](crate::Normalization).
///
/// ```
/// use bloomline::{BloomFilter, Mask, Masks};
///
/// let mut filter = BloomFilter::builder().masks(Masks::new(Mask::ALL)).build(100)?;
/// filter.insert("refused 192.0.2.7 port 4711");
/// assert!(filter.contains("refused 2001:db8::1 port 22") && !filter.contains("refused 7 port 22"));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Masks(Option<&'static Set>);

struct Set {
    kinds: u8,
    /// With a NUL between two.
    pattern: String,
    #[cfg(feature = "regex")]
    compiled: Vec<super::Pattern>,
}

impl Masks {
    /// These masks.
    pub fn new(masks: &[Mask]) -> Self {
        let kinds = masks.iter().fold(0, |kinds, &mask| kinds | 1 << mask as u8);
        Self::from_stored(kinds, "").expect("there is no pattern to refuse")
    }

    /// These, and before them whatever matches `pattern`. Each distinct set of masks is kept until
    /// the process ends, so that a filter's header can be copied freely.
    #[cfg(feature = "regex")]
    pub fn with_pattern(self, pattern: &super::Pattern) -> Result<Self> {
        let (kinds, before) = self.to_stored();
        let separator = if before.is_empty() { "" } else { "\0" };
        let text = pattern.to_string().replace('\0', r"\x00");
        Self::from_stored(kinds, &[before, separator, &text].concat())
    }

    pub(crate) fn to_stored(self) -> (u8, &'static str) {
        self.0.map_or((0, ""), |set| (set.kinds, &set.pattern))
    }

    pub(crate) fn from_stored(kinds: u8, pattern: &str) -> Result<Self> {
        static KNOWN: Mutex<Vec<&Set>> = Mutex::new(Vec::new());
        let refuse = |reason: &str| Err(Error::InvalidParameter(reason.into()));
        if kinds == 0 && pattern.is_empty() {
            return Ok(Self(None));
        } else if kinds >> Mask::ALL.len() != 0 {
            return refuse("it has a mask from a newer Bloomline; upgrade to read it");
        } else if pattern.len() > MAX_PATTERN_BYTES {
            return refuse("the patterns of the masks are over the limit of 3,800 bytes");
        } else if !pattern.is_empty() && !cfg!(feature = "regex") {
            return refuse("a pattern as a mask needs the feature `regex`");
        }
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(set) = known.iter().find(|set| set.kinds == kinds && set.pattern == pattern) {
            return Ok(Self(Some(set)));
        }
        let set = Set {
            kinds,
            pattern: pattern.into(),
            #[cfg(feature = "regex")]
            compiled: pattern.split_terminator('\0').map(str::parse).collect::<Result<_>>()?,
        };
        known.push(Box::leak(Box::new(set)));
        Ok(Self(known.last().copied()))
    }

    /// Whether nothing is masked.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0.is_none()
    }

    #[inline(always)]
    pub(crate) fn has(self, mask: Mask) -> bool {
        self.0.is_some_and(|set| set.kinds >> mask as u8 & 1 != 0)
    }

    /// Appends `text` with a mark in the place of each masked part.
    pub(crate) fn append(self, text: &[u8], out: &mut Vec<u8>) {
        #[cfg_attr(not(feature = "regex"), expect(unused_mut))]
        let mut done = 0;
        #[cfg(feature = "regex")]
        if let Some(patterns) = self.0.map(|set| &set.compiled).filter(|it| !it.is_empty()) {
            let find = |pattern: &super::Pattern, mut at: usize| loop {
                let found = (at <= text.len()).then(|| pattern.0.find_at(text, at))??;
                at = found.end() + 1;
                if !found.is_empty() {
                    return Some(found.range());
                }
            };
            // Each keeps its next match, since searching them as one would go to the end for every match.
            let mut next: Vec<_> = patterns.iter().map(|pattern| find(pattern, 0)).collect();
            while let Some(found) = next.iter().flatten().min_by_key(|found| found.start).cloned() {
                self.append_by_kind(&text[done..found.start], out);
                out.push(PATTERN_MARK);
                done = found.end;
                for (next, pattern) in next.iter_mut().zip(patterns) {
                    if next.as_ref().is_some_and(|it| it.start < done) {
                        *next = find(pattern, done);
                    }
                }
            }
        }
        self.append_by_kind(&text[done..], out);
    }

    /// Every masked part has a digit, so it goes from one run of digits to the next and looks around.
    #[inline]
    fn append_by_kind(self, text: &[u8], out: &mut Vec<u8>) {
        let has_marks = text.iter().fold(0, |most, &byte| byte.max(most)) >= FIRST_MARK;
        let copy = |literal: &[u8], out: &mut Vec<u8>| match has_marks {
            false => out.extend_from_slice(literal),
            true => literal.iter().for_each(|&byte| {
                out.extend((byte >= FIRST_MARK).then_some(ESCAPE).into_iter().chain([byte]))
            }),
        };
        let has_only_num = self.to_stored().0 == 1 << Mask::Num as u8;
        let (mut done, mut at) = (0, 0);
        while let Some(digits) = next_digits(text, at) {
            at = digits.end;
            let found = if has_only_num { None } else { self.around(text, digits.clone()) };
            let found = found.filter(|(_, part)| part.start >= done);
            if let Some((mask, part)) = found.or(self.has(Mask::Num).then_some((Mask::Num, digits)))
            {
                copy(&text[done..part.start], out);
                out.push(mask.mark());
                (done, at) = (part.end, part.end);
            }
        }
        copy(&text[done..], out);
    }

    /// The part, other than a number, whose first run of digits is `digits`.
    #[inline(always)]
    fn around(self, text: &[u8], digits: Range<usize>) -> Option<(Mask, Range<usize>)> {
        let is_hex_letter = |byte: &&u8| matches!(byte, b'a'..=b'f' | b'A'..=b'F');
        let start =
            digits.start - text[..digits.start].iter().rev().take_while(is_hex_letter).count();
        if !follows_word(text, start) {
            let word = start..end_of(text, digits.end, u8::is_ascii_hexdigit);
            if let Some(found) = self.at_hex_word(text, word) {
                return Some(found);
            }
        }
        let (_, part) = self.has(Mask::Time).then(|| Stamp::around(text, digits))??;
        Some((Mask::Time, part))
    }

    #[inline(always)]
    fn at_hex_word(self, text: &[u8], word: Range<usize>) -> Option<(Mask, Range<usize>)> {
        // An id that happens to have no letter must equal those that have.
        let hex = if self.has(Mask::Num) { Mask::Num } else { Mask::Hex };
        if word_goes_on(text, word.end) {
            let [b'0', b'x' | b'X', ..] = text[word.start..] else { return None };
            let end = end_of(text, word.start + 2, u8::is_ascii_hexdigit);
            let is_hex = self.has(Mask::Hex) && end > word.start + 2 && !word_goes_on(text, end);
            return is_hex.then_some((hex, word.start..end));
        }
        let (before, after) = (text[..word.start].last(), text.get(word.end));
        let is_beside = |mark: u8| before == Some(&mark) || after == Some(&mark);
        if self.has(Mask::Uuid)
            && is_beside(b'-')
            && let Some(part) = uuid_around(text, word.clone())
        {
            return Some((Mask::Uuid, part));
        }
        if self.has(Mask::Ip) && word.len() <= 4 {
            if is_beside(b':')
                && let Some((_, part)) = ipv6_around(text, word.start)
            {
                return Some((Mask::Ip, part));
            }
            if after == Some(&b'.')
                && let Some((_, end)) = ipv4_at(text, word.start)
            {
                return Some((Mask::Ip, word.start..end));
            }
        }
        (self.has(Mask::Hex) && word.len() >= 8).then_some((hex, word))
    }
}

/// The UUID that has `group` as one of its five.
#[inline]
fn uuid_around(text: &[u8], group: Range<usize>) -> Option<Range<usize>> {
    let offsets: &[usize] = match group.len() {
        8 => &[0],
        4 => &[9, 14, 19],
        12 => &[24],
        _ => return None,
    };
    offsets.iter().filter_map(|&offset| group.start.checked_sub(offset)).find_map(|start| {
        let uuid = text[start..].first_chunk::<36>()?;
        let is_uuid = [8, 13, 18, 23].iter().all(|&at| uuid[at] == b'-')
            && uuid.iter().filter(|byte| byte.is_ascii_hexdigit()).count() == 32;
        (is_uuid && !follows_word(text, start) && !word_goes_on(text, start + 36))
            .then_some(start..start + 36)
    })
}

/// The name of the mask that `byte` is the mark of.
#[cfg(feature = "ingest")]
pub(crate) fn mark_name(byte: u8) -> Option<&'static str> {
    (FIRST_MARK..=PATTERN_MARK).contains(&byte).then(|| MARK_NAMES[usize::from(byte - FIRST_MARK)])
}

impl PartialEq for Masks {
    fn eq(&self, other: &Self) -> bool {
        self.to_stored() == other.to_stored()
    }
}

impl Eq for Masks {}

/// Dedup states store this text and compare it, so it must not change.
impl fmt::Display for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds = Mask::ALL.iter().filter(|&&mask| self.has(mask)).map(Mask::to_string);
        let pattern =
            Some(self.to_stored().1).filter(|it| !it.is_empty()).map(|it| format!("/{it}/"));
        let names: Vec<_> = kinds.chain(pattern).collect();
        f.write_str(&if names.is_empty() { "none".into() } else { names.join(",") })
    }
}

impl fmt::Debug for Masks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Masks({self})")
    }
}
