//! What a filter's keys look like, so that one which could never match is noticed.

use std::fmt;
use std::ops::{BitAnd, BitOr, BitOrAssign};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::form::{Form, Sort, Sorts};
use super::{Digest, Kind, Kinds};

/// The words of a shape: the sorts of whole keys, those of each part, and then these two.
const ARITIES: usize = 1 + Form::PARTS;
const KINDS: usize = ARITIES + 1;

/// The words that a file stores.
pub(crate) type StoredShape = [u16; KINDS + 1];

/// The types of a filter's keys: of each part, if they are tuples, and for strings, whether all are
/// raw digests or UUIDs, or all their text. A filter notes it as keys are inserted, and stores it.
///
/// ```
/// let mut filter = bloomline::BloomFilter::new(100, 1e-6)?;
/// filter.insert((7, "web-1"));
/// let shape = filter.header().shape;
/// assert_eq!(shape.to_string(), "(integer, text)");
/// assert!(shape.check_keys([filter.hasher().digest(("7", "web-1"))]).is_err());
/// # Ok::<(), bloomline::Error>(())
/// ```
///
/// That of a filter from Bloomline 0.1.0, or with keys from [`Digest::new`], is unknown, and takes
/// any key of the filter's kinds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape([u16; KINDS + 1]);

/// The types that a key, or a part of one, can have, by their sorts.
pub(crate) const TYPES: [(u16, &str); 7] = [
    (Sorts::STRING, "text"),
    (Sorts::INTEGER, "integer"),
    (Sorts::FLOAT, "float"),
    (Sorts::DECIMAL, "decimal"),
    (Sorts::BOOLEAN, "boolean"),
    (Sorts::TIME, "time"),
    (Sorts::NESTED, "nested"),
];

impl Shape {
    /// Whether nothing is known of the keys but their kinds.
    pub fn is_unknown(&self) -> bool {
        self.0[ARITIES] == u16::MAX
    }

    /// The kinds of the keys.
    #[inline(always)]
    pub fn kinds(&self) -> Kinds {
        Kinds(self.0[KINDS] as u8)
    }

    #[inline(always)]
    pub(crate) fn note(&mut self, digest: Digest) {
        self.note_kinds(digest.kind.into());
        match digest.form.as_single() {
            Some(sort) => self.note_whole(sort.sorts()),
            None => self.note_tuple(digest.form),
        }
    }

    #[inline(always)]
    pub(crate) fn note_kinds(&mut self, kinds: Kinds) {
        self.0[KINDS] |= u16::from(kinds.0);
    }

    #[inline(always)]
    pub(crate) fn note_whole(&mut self, sorts: Sorts) {
        self.0[0] |= sorts.0;
    }

    #[inline]
    fn note_tuple(&mut self, form: Form) {
        if form == Form::UNKNOWN {
            return self.0[..KINDS].fill(u16::MAX);
        }
        let mut count = 0;
        for (sorts, part) in self.0[1..].iter_mut().zip(form.parts()) {
            *sorts |= part.sorts().0;
            count += 1;
        }
        self.0[ARITIES] |= 1 << count;
    }

    /// The sorts of the keys that are not tuples.
    #[inline(always)]
    pub(crate) fn whole(&self) -> Sorts {
        Sorts(self.0[0])
    }

    /// The sorts of the parts of tuples at `index`, counted from 0.
    pub(crate) fn part(&self, index: usize) -> Sorts {
        Sorts(self.0[1 + index.min(Form::PARTS - 1)])
    }

    /// A bit for each number of parts that a tuple has had, up to [`Form::PARTS`].
    pub(crate) fn arities(&self) -> u16 {
        self.0[ARITIES]
    }

    /// Zeros if it is unknown, as they are in a file of the first release. The last word says
    /// that it is known.
    pub(crate) fn to_stored(self, kinds: Kinds) -> StoredShape {
        if self.is_unknown() || kinds.is_empty() {
            return StoredShape::default();
        }
        let mut words = self.0;
        words[KINDS] = 1;
        words
    }

    pub(crate) fn from_stored(mut words: StoredShape, kinds: Kinds) -> Self {
        if words[KINDS] != 1 {
            words.fill(if kinds.is_empty() { 0 } else { u16::MAX });
        }
        words[KINDS] = kinds.0.into();
        Self(words)
    }
}

impl FromIterator<Digest> for Shape {
    fn from_iter<I: IntoIterator<Item = Digest>>(digests: I) -> Self {
        let mut shape = Self::default();
        digests.into_iter().for_each(|digest| shape.note(digest));
        shape
    }
}

impl From<Kind> for Shape {
    /// Of no key yet, in a filter that is for this kind.
    fn from(kind: Kind) -> Self {
        let mut shape = Self::default();
        shape.note_kinds(kind.into());
        shape
    }
}

impl BitOr for Shape {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl BitOrAssign for Shape {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl BitAnd for Shape {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl fmt::Display for Sorts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_raw = self.has(Self::RAW) && !self.has(Self::ANY_LENGTH);
        let name =
            |&(sorts, name)| if sorts == Self::STRING && is_raw { "raw bytes" } else { name };
        let names: Vec<_> = TYPES.iter().filter(|(sorts, _)| self.has(*sorts)).map(name).collect();
        f.write_str(&if names.is_empty() { "null".into() } else { names.join(" or ") })
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_unknown() {
            return f.write_str("unknown");
        }
        let tuple = |longest: u32| {
            let parts: Vec<_> = (0..longest as usize).map(|at| self.part(at).to_string()).collect();
            let goes_on = longest as usize == Form::PARTS || !self.arities().is_power_of_two();
            format!("({}{})", parts.join(", "), if goes_on { ", ..." } else { "" })
        };
        let whole = (self.0[0] != 0).then(|| self.whole().to_string());
        let forms: Vec<_> =
            whole.into_iter().chain(self.arities().checked_ilog2().map(tuple)).collect();
        f.write_str(&if forms.is_empty() { "none".into() } else { forms.join(" or ") })
    }
}

impl fmt::Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Shape({self}, {:x?})", self.0)
    }
}

/// A shape that many threads add to.
#[derive(Default)]
pub(crate) struct SharedShape([AtomicU64; 3]);

impl SharedShape {
    /// Reads first, so that threads do not fight over a cache line that hardly ever changes.
    #[inline(always)]
    pub(crate) fn add(&self, shape: Shape) {
        for (ours, theirs) in self.0.iter().zip(bytemuck::must_cast::<_, [u64; 3]>(shape.0)) {
            if theirs != 0 && ours.load(Relaxed) & theirs != theirs {
                ours.fetch_or(theirs, Relaxed);
            }
        }
    }

    pub(crate) fn get(&self) -> Shape {
        Shape(bytemuck::must_cast(self.0.each_ref().map(|word| word.load(Relaxed))))
    }
}

impl Sort {
    /// Whether it is a string that a place which holds these sorts has in its other spelling: a
    /// digest's or UUID's text where all are raw bytes, or the reverse.
    #[inline(always)]
    pub(crate) fn is_spelt_otherwise_in(self, held: Sorts) -> bool {
        let own = self.sorts();
        own.0 & Sorts::LENGTHS & !held.0 != 0
            && !own.has(Sorts::ANY_LENGTH)
            && match held.has(Sorts::RAW) {
                true => own.has(Sorts::HEX_LENGTHS) && !own.has(Sorts::RAW),
                false => held.has(Sorts::HEX_LENGTHS) && own.has(Sorts::RAW),
            }
    }
}
