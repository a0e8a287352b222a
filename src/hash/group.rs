//! Hashing a batch eight keys at a time.

use std::ops::RangeBounds;

use super::hasher::KeyHasher;
use crate::block::WORDS;
use crate::key::{Canonical, Digest, Key, Keys, Kind, Kinds, LaneParts, Parts};
use crate::simd::{Kernel, Lanes, MEDIUM_BYTES, prefetch, xxh3_128_of_medium, xxh3_128_of_words};

/// The lanes of a group that hold a key, one bit each.
#[derive(Clone, Copy)]
pub(crate) struct Occupied(pub(crate) u8);

impl Occupied {
    const ALL: Self = Self(u8::MAX);

    /// The first `count` lanes, or all of them.
    #[inline(always)]
    pub(crate) fn first(count: usize) -> Self {
        Self(((1u32 << count.min(WORDS)) - 1) as u8)
    }

    /// Visits the lanes in order. A full group, which is the rule, gets a loop that unrolls.
    #[inline(always)]
    pub(crate) fn for_each(self, mut visit: impl FnMut(usize)) {
        if self.0 == Self::ALL.0 {
            for lane in 0..WORDS {
                visit(lane);
            }
        } else {
            for lane in self.lanes() {
                visit(lane);
            }
        }
    }

    #[inline(always)]
    fn lanes(self) -> impl Iterator<Item = usize> {
        let mut left = self.0;
        std::iter::from_fn(move || {
            let lane = (left != 0).then(|| left.trailing_zeros() as usize % WORDS)?;
            left &= left - 1;
            Some(lane)
        })
    }
}

/// The digests of up to eight neighbouring keys.
pub(crate) struct Group<L: Lanes> {
    pub(crate) low: L::Vector,
    pub(crate) high: L::Vector,
    pub(crate) occupied: Occupied,
    kinds: Kinds,
    pub(super) parts: LaneParts,
}

/// Where a kernel gets its digests.
pub(crate) trait DigestSource {
    /// What it learned about the keys on the way.
    type Seen;

    fn len(&self) -> usize;

    /// The digests from position `start`.
    fn group<L: Lanes>(&mut self, lanes: L, start: usize) -> Group<L>;

    fn seen(self) -> Self::Seen;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Seen {
    pub(crate) kinds: Kinds,
    pub(crate) has_other_spellings: bool,
}

/// A batch of keys, hashed as they are asked for.
pub(crate) struct Hashed<'a, B> {
    hasher: &'a KeyHasher,
    keys: B,
    looks_ahead: bool,
    seen: Seen,
}

impl<B: Keys> DigestSource for Hashed<'_, B> {
    type Seen = Seen;

    #[inline(always)]
    fn len(&self) -> usize {
        self.keys.size()
    }

    #[inline(always)]
    fn group<L: Lanes>(&mut self, lanes: L, start: usize) -> Group<L> {
        if self.looks_ahead {
            self.keys.look_ahead(start, prefetch);
        }
        let group = Group::hash(lanes, self.hasher, &self.keys, start);
        self.seen.kinds |= group.kinds;
        self.seen.has_other_spellings |= group.parts.any_uncomposed();
        group
    }

    #[inline(always)]
    fn seen(self) -> Seen {
        self.seen
    }
}

/// Binds the texts of eight keys, with a stand-in for a missing one, or returns `None` at the first
/// key that is no text of such a length. It is spelt out so that the keys stay in registers.
macro_rules! texts {
    (let ($texts:ident, $occupied:ident) = $keys:ident[$start:ident], each of $lengths:expr, or $blank:expr) => {
        let mut $occupied = 0;
        texts!($keys, $start, $occupied, $lengths, $blank; h 7, g 6, f 5, e 4, d 3, c 2, b 1, a 0);
        let $texts = [a, b, c, d, e, f, g, h];
    };
    ($keys:ident, $start:ident, $occupied:ident, $lengths:expr, $blank:expr; $($key:ident $lane:literal),+) => {$(
        let $key = $keys.key($start + $lane);
        $occupied |= u8::from($key.is_some()) << $lane;
        let $key: &[u8] = match $key.as_ref().map(Key::canonical) {
            Some(Canonical::Bytes(text)) if ($lengths).contains(&text.len()) => text,
            Some(_) => return None,
            None => $blank,
        };
    )+};
}

impl<L: Lanes> Group<L> {
    #[inline(always)]
    fn hash(lanes: L, hasher: &KeyHasher, keys: &impl Keys, start: usize) -> Self {
        let count = (keys.size() - start).min(WORDS);
        if L::HASHES_ACROSS && count == WORDS {
            if let Some(group) = Self::of_integers(lanes, hasher, keys, start) {
                return group;
            }
            if let Some(group) = Self::of_medium_text(lanes, hasher, keys, start) {
                return group;
            }
            if let Some(group) = Self::of_short_text(lanes, hasher, keys, start) {
                return group;
            }
        }
        if count == WORDS
            && let Some(group) = Self::of_digests(lanes, keys, start)
        {
            return group;
        }
        let (mut low, mut high, mut parts) = ([0; WORDS], [0; WORDS], LaneParts::default());
        let (mut occupied, mut kinds) = (Occupied::first(count), Kinds::default());
        for lane in 0..count {
            match keys.key(start + lane) {
                Some(key) => {
                    kinds |= key.canonical().kind().into();
                    let digest = hasher.digest(key);
                    (low[lane], high[lane]) = (digest.low, digest.high);
                    parts.set(lane, digest.parts);
                }
                None => occupied.0 &= !(1 << lane),
            }
        }
        Self { low: lanes.load(low), high: lanes.load(high), occupied, kinds, parts }
    }

    /// Hashes across the lanes if all the keys there are 64-bit integers. For most key types the
    /// compiler knows the answer, and this becomes one vector load or nothing.
    #[inline(always)]
    fn of_integers(lanes: L, hasher: &KeyHasher, keys: &impl Keys, start: usize) -> Option<Self> {
        let seed = hasher.integer_xxh3_seed()?;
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
        let (low, high) = xxh3_128_of_words(lanes, lanes.load(words), seed);
        let swap = lanes.and(lanes.xor(low, high), lanes.load(negative));
        Some(Self::of_kind(Kind::Integer, lanes.xor(low, swap), lanes.xor(high, swap), occupied))
    }

    /// Likewise if they are text of medium length, as most identifiers and log lines are.
    #[inline(always)]
    fn of_medium_text(
        lanes: L,
        hasher: &KeyHasher,
        keys: &impl Keys,
        start: usize,
    ) -> Option<Self> {
        let seed = hasher.text_xxh3_seed()?;
        texts!(let (texts, occupied) = keys[start], each of MEDIUM_BYTES, or &[0; 32]);
        let (low, high) = xxh3_128_of_medium(lanes, texts, seed);
        Some(Self::of_kind(Kind::Text, low, high, occupied))
    }

    /// Likewise if most are short, as words and addresses are. The others are hashed one by one.
    #[inline(always)]
    fn of_short_text(lanes: L, hasher: &KeyHasher, keys: &impl Keys, start: usize) -> Option<Self> {
        let seed = hasher.text_xxh3_seed()?;
        texts!(let (texts, occupied) = keys[start], each of .., or &[0; 8]);
        let ((mut low, mut high), short) = lanes.xxh3_128_of_short(texts, seed)?;
        if short != u8::MAX {
            let (mut lows, mut highs) = (lanes.store(low), lanes.store(high));
            for lane in Occupied(!short).lanes() {
                let digest = hasher.digest(keys.key(start + lane)?);
                (lows[lane], highs[lane]) = (digest.low, digest.high);
            }
            (low, high) = (lanes.load(lows), lanes.load(highs));
        }
        Some(Self::of_kind(Kind::Text, low, high, occupied))
    }

    #[inline(always)]
    fn of_kind(kind: Kind, low: L::Vector, high: L::Vector, occupied: u8) -> Self {
        let kinds = if occupied == 0 { Kinds::default() } else { kind.into() };
        Self { low, high, occupied: Occupied(occupied), kinds, parts: Default::default() }
    }

    /// Likewise if all eight are hashed already.
    #[inline(always)]
    fn of_digests(lanes: L, keys: &impl Keys, start: usize) -> Option<Self> {
        let (mut low, mut high, mut kinds) = ([0; WORDS], [0; WORDS], Kinds::default());
        let mut parts = LaneParts::default();
        for lane in (0..WORDS).rev() {
            let key = keys.key(start + lane)?;
            let canonical @ Canonical::Hashed(digest) = key.canonical() else { return None };
            (low[lane], high[lane]) = (digest.low, digest.high);
            parts.set(lane, digest.parts);
            kinds |= canonical.kind().into();
        }
        Some(Self {
            low: lanes.load(low),
            high: lanes.load(high),
            occupied: Occupied::ALL,
            kinds,
            parts,
        })
    }
}

impl KeyHasher {
    /// `looks_ahead` is for a table whose misses would keep the hardware from fetching the keys.
    #[inline(always)]
    pub(crate) fn source<B: Keys>(&self, keys: B, looks_ahead: bool) -> Hashed<'_, B> {
        Hashed { hasher: self, keys, looks_ahead, seen: Seen::default() }
    }

    /// Calls `visit` with the position, the digest's bits and the parts of every key. Returns the
    /// kinds met.
    #[inline(always)]
    pub(crate) fn for_each_digest(
        &self,
        keys: impl Keys,
        visit: impl FnMut(usize, u128, Parts),
    ) -> Kinds {
        self.backend.run(ForEachDigest { source: self.source(keys, false), visit })
    }

    /// The [`digest`](Self::digest) at each position of a batch, several times faster than one by one.
    pub fn digest_batch(&self, keys: impl Keys) -> Vec<Option<Digest>> {
        let mut digests = vec![None; keys.size()];
        let visit = |position: usize, bits, parts| {
            digests[position] = keys
                .key(position)
                .map(|key| Digest::with_parts(key.canonical().kind(), bits, parts));
        };
        self.for_each_digest(&keys, visit);
        digests
    }
}

struct ForEachDigest<'a, B, F> {
    source: Hashed<'a, B>,
    visit: F,
}

impl<B: Keys, F: FnMut(usize, u128, Parts)> Kernel for ForEachDigest<'_, B, F> {
    type Output = Kinds;

    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) -> Kinds {
        for start in (0..self.source.len()).step_by(WORDS) {
            let group = self.source.group(lanes, start);
            let (low, high) = (lanes.store(group.low), lanes.store(group.high));
            group.occupied.for_each(
                #[inline(always)]
                |lane| {
                    let bits = u128::from(high[lane]) << 64 | u128::from(low[lane]);
                    (self.visit)(start + lane, bits, group.parts.get(lane))
                },
            );
        }
        self.source.seen.kinds
    }
}
