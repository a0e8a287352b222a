//! Hashing one group: across the lanes if its keys are alike, and else one by one.

use super::group::{Group, Occupied};
use super::hasher::KeyHasher;
use crate::block::WORDS;
use crate::key::{Canonical, Digest, Eight, Key, Keys, Kind, Kinds, LaneParts, Shape, Sort, Sorts};
use crate::simd::{Lanes, MEDIUM_BYTES, xxh3_128_of_medium, xxh3_128_of_words};

/// Binds the texts of eight keys, or returns `None` at the first key that is something else. It is
/// spelt out so that the keys stay in registers.
macro_rules! texts {
    (let ($texts:ident, $occupied:ident) = $keys:ident[$start:ident]) => {
        let mut $occupied = 0;
        texts!($keys, $start, $occupied; h 7, g 6, f 5, e 4, d 3, c 2, b 1, a 0);
        let $texts = [a, b, c, d, e, f, g, h];
    };
    ($keys:ident, $start:ident, $occupied:ident; $($key:ident $lane:literal),+) => {$(
        let $key = $keys.key($start + $lane);
        $occupied |= u8::from($key.is_some()) << $lane;
        let $key: &[u8] = match $key.as_ref().map(Key::canonical) {
            Some(Canonical::Bytes(text)) => text,
            Some(_) => return None,
            None => &[0; 32],
        };
    )+};
}

/// If the keys are to be `STORED`, it adds them to `shape`, and otherwise only their kinds.
pub(super) struct GroupHasher<'a, L, const STORED: bool> {
    pub(super) lanes: L,
    pub(super) hasher: &'a KeyHasher,
    pub(super) shape: &'a mut Shape,
}

impl<L: Lanes, const STORED: bool> GroupHasher<'_, L, STORED> {
    #[inline(always)]
    pub(super) fn hash(&mut self, keys: &impl Keys, start: usize) -> Group<L> {
        let count = (keys.size() - start).min(WORDS);
        if count == WORDS
            && let Some(group) = self.across_lanes(keys, start)
        {
            return group;
        }
        let (mut low, mut high, mut parts) = ([0; WORDS], [0; WORDS], LaneParts::default());
        let mut occupied = Occupied::first(count);
        for lane in 0..count {
            match keys.key(start + lane) {
                Some(key) => {
                    let digest = self.hasher.digest(key);
                    (low[lane], high[lane]) = (digest.low, digest.high);
                    parts.set(lane, digest.parts);
                    self.note(digest);
                }
                None => occupied.0 &= !(1 << lane),
            }
        }
        Group { low: self.lanes.load(low), high: self.lanes.load(high), occupied, parts }
    }

    #[inline(always)]
    fn across_lanes(&mut self, keys: &impl Keys, start: usize) -> Option<Group<L>> {
        match keys.eight(start) {
            Eight::Unknown => {}
            Eight::Integers { words, signed, occupied } if L::HASHES_ACROSS => {
                let (lanes, words) = (self.lanes, self.lanes.load(words));
                let signs = lanes.and(lanes.shr(words, 63), lanes.splat(signed.into()));
                return self.of_integers(words, lanes.sub(lanes.splat(0), signs), occupied);
            }
            Eight::Texts { texts, occupied } if L::HASHES_ACROSS => {
                return self.of_texts(texts, occupied);
            }
            _ => return None,
        }
        if L::HASHES_ACROSS {
            if let Some(group) = self.if_integers(keys, start) {
                return Some(group);
            }
            if let Some(group) = self.if_texts(keys, start) {
                return Some(group);
            }
        }
        self.if_digests(keys, start)
    }

    #[inline(always)]
    fn note(&mut self, digest: Digest) {
        if STORED { self.shape.note(digest) } else { self.shape.note_kinds(digest.kind.into()) }
    }

    /// For most key types the compiler knows whether they are 64-bit integers, and this becomes one
    /// vector load or nothing.
    #[inline(always)]
    fn if_integers(&mut self, keys: &impl Keys, start: usize) -> Option<Group<L>> {
        self.hasher.integer_xxh3_seed()?;
        let (mut words, mut negative, mut occupied) = ([0; WORDS], [0; WORDS], 0);
        // Backwards, so that the first bounds check covers the rest.
        for lane in (0..WORDS).rev() {
            let key = keys.key(start + lane);
            occupied = 2 * occupied + u8::from(key.is_some());
            (words[lane], negative[lane]) = match key.as_ref().map(Key::canonical) {
                Some(Canonical::Unsigned(value)) => (value, 0),
                Some(Canonical::Signed(value)) => (value as u64, (value >> 63) as u64),
                Some(_) => return None,
                None => (0, 0),
            };
        }
        self.of_integers(self.lanes.load(words), self.lanes.load(negative), occupied)
    }

    /// `negative` has every bit of the lanes that are below zero.
    #[inline(always)]
    fn of_integers(
        &mut self,
        words: L::Vector,
        negative: L::Vector,
        occupied: u8,
    ) -> Option<Group<L>> {
        let lanes = self.lanes;
        let (low, high) = xxh3_128_of_words(lanes, words, self.hasher.integer_xxh3_seed()?);
        let swap = lanes.and(lanes.xor(low, high), negative);
        if STORED && occupied != 0 {
            self.shape.note_whole(Sort::INTEGER.sorts());
        }
        Some(self.of_kind(Kind::Integer, (lanes.xor(low, swap), lanes.xor(high, swap)), occupied))
    }

    #[inline(always)]
    fn if_texts(&mut self, keys: &impl Keys, start: usize) -> Option<Group<L>> {
        self.hasher.text_xxh3_seed()?;
        // Knowing that this is a multiple of eight, the compiler loses sight of the keys being
        // neighbours, and fetches their lengths with a slow gather.
        let start = std::hint::black_box(start);
        texts!(let (texts, occupied) = keys[start]);
        self.of_texts(texts, occupied)
    }

    /// Hashes across the lanes if all are of medium length, as most identifiers and log lines are, or
    /// most are short, as words and addresses are.
    #[inline(always)]
    fn of_texts(&mut self, texts: [&[u8]; WORDS], occupied: u8) -> Option<Group<L>> {
        let (lanes, seed) = (self.lanes, self.hasher.text_xxh3_seed()?);
        let mut is_medium = true;
        for text in texts {
            is_medium = is_medium && MEDIUM_BYTES.contains(&text.len());
        }
        if is_medium {
            self.note_texts(texts, occupied);
            return Some(self.of_kind(
                Kind::Text,
                xxh3_128_of_medium(lanes, texts, seed),
                occupied,
            ));
        }
        let ((mut low, mut high), short) = lanes.xxh3_128_of_short(texts, seed)?;
        if occupied & !short != 0 {
            let (mut lows, mut highs) = (lanes.store(low), lanes.store(high));
            // A copy, so that only this case needs the texts in memory.
            let texts = std::hint::black_box(texts);
            for lane in Occupied(occupied & !short).lanes() {
                let digest = self.hasher.digest(texts[lane]);
                (lows[lane], highs[lane]) = (digest.low, digest.high);
            }
            (low, high) = (lanes.load(lows), lanes.load(highs));
        }
        self.note_texts(texts, occupied);
        Some(self.of_kind(Kind::Text, (low, high), occupied))
    }

    /// Ordinary text settles the shape at once. Until then all keys are likely of one length, and
    /// plain ASCII, or raw bytes of which one has been seen.
    #[inline(always)]
    fn note_texts(&mut self, texts: [&[u8]; WORDS], occupied: u8) {
        #[cold]
        #[inline(never)]
        fn sorts_of(texts: [&[u8]; WORDS], occupied: u8) -> Sorts {
            Sorts(
                Occupied(occupied)
                    .lanes()
                    .fold(0, |all, lane| all | Sort::of_string(texts[lane]).sorts().0),
            )
        }
        let (lanes, known) = (self.lanes, self.shape.whole());
        if !STORED || known.has(Sorts::ANY_LENGTH) || occupied == 0 {
            return;
        }
        let mut lengths = [0; WORDS];
        for lane in 0..WORDS {
            lengths[lane] = texts[lane].len() as u64;
        }
        let sort = Sort::of_length(texts[0].len());
        let mut unusual = lanes.xor(lanes.load(lengths), lanes.splat(lengths[0]));
        if sort.may_be_raw() && !known.has(Sorts::RAW) {
            let mut starts = [&[0; 16]; WORDS];
            for lane in 0..WORDS {
                starts[lane] = texts[lane].first_chunk().unwrap_or(starts[lane]);
            }
            let ((first, second), ones) = (lanes.load_pairs(starts), lanes.splat(u64::MAX / 0xFF));
            let less_one = lanes.or(lanes.sub(first, ones), lanes.sub(second, ones));
            let zero_or_high = lanes.or(lanes.or(first, second), less_one);
            unusual = lanes.or(unusual, lanes.and(zero_or_high, lanes.shl(ones, 7)));
        }
        let is_usual = lanes.below(unusual, 1) == u8::MAX;
        // A copy, so that only the unusual case needs the texts in memory.
        self.shape.note_whole(if is_usual {
            sort.sorts()
        } else {
            sorts_of(std::hint::black_box(texts), occupied)
        });
    }

    #[inline(always)]
    fn of_kind(
        &mut self,
        kind: Kind,
        (low, high): (L::Vector, L::Vector),
        occupied: u8,
    ) -> Group<L> {
        self.shape.note_kinds(if occupied == 0 { Kinds::default() } else { kind.into() });
        Group { low, high, occupied: Occupied(occupied), parts: LaneParts::default() }
    }

    #[inline(always)]
    fn if_digests(&mut self, keys: &impl Keys, start: usize) -> Option<Group<L>> {
        let (mut low, mut high, mut parts) = ([0; WORDS], [0; WORDS], LaneParts::default());
        for lane in (0..WORDS).rev() {
            let key = keys.key(start + lane)?;
            let Canonical::Hashed(digest) = key.canonical() else { return None };
            (low[lane], high[lane]) = (digest.low, digest.high);
            parts.set(lane, digest.parts);
            self.note(digest);
        }
        Some(Group {
            low: self.lanes.load(low),
            high: self.lanes.load(high),
            occupied: Occupied::ALL,
            parts,
        })
    }
}
