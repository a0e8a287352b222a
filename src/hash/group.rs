//! Hashing a batch eight keys at a time.

use super::across::GroupHasher;
use super::hasher::KeyHasher;
use crate::block::WORDS;
use crate::key::{
    Canonical, Digest, Form, Key, Keys, Kind, LaneParts, Parts, Shape, Sort, keys_from_fn,
    stand_ins,
};
use crate::simd::{Kernel, Lanes, prefetch};

/// The lanes of a group that hold a key, one bit each.
#[derive(Clone, Copy)]
pub(crate) struct Occupied(pub(crate) u8);

impl Occupied {
    pub(super) const ALL: Self = Self(u8::MAX);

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

    /// Like [`for_each`](Self::for_each) where a second visit does no harm, with no branch on a lane.
    #[inline(always)]
    pub(crate) fn for_each_at_least_once(self, mut visit: impl FnMut(usize)) {
        if self.0 == Self::ALL.0 {
            for lane in 0..WORDS {
                visit(lane);
            }
        } else if self.0 != 0 {
            for lane in stand_ins(self.0) {
                visit(usize::from(lane) % WORDS);
            }
        }
    }

    #[inline(always)]
    pub(super) fn lanes(self) -> impl Iterator<Item = usize> {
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
    /// Only its kinds, unless the keys are to be stored.
    pub(crate) shape: Shape,
    pub(crate) has_other_spellings: bool,
}

/// A batch of keys, hashed as they are asked for. If they are to be `STORED`, it notes their shape.
pub(crate) struct Hashed<'a, B, const STORED: bool> {
    hasher: &'a KeyHasher,
    keys: B,
    looks_ahead: bool,
    seen: Seen,
}

impl<B: Keys, const STORED: bool> DigestSource for Hashed<'_, B, STORED> {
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
        let shape = &mut self.seen.shape;
        let group =
            GroupHasher::<L, STORED> { lanes, hasher: self.hasher, shape }.hash(&self.keys, start);
        self.seen.has_other_spellings |= group.parts.any_uncomposed();
        group
    }

    #[inline(always)]
    fn seen(self) -> Seen {
        self.seen
    }
}

impl KeyHasher {
    /// `looks_ahead` is for a table whose misses would keep the hardware from fetching the keys.
    #[inline(always)]
    pub(crate) fn source<B: Keys, const STORED: bool>(
        &self,
        keys: B,
        looks_ahead: bool,
    ) -> Hashed<'_, B, STORED> {
        Hashed { hasher: self, keys, looks_ahead, seen: Seen::default() }
    }

    /// Calls `visit` with the position, the digest's bits and the parts of every key.
    #[inline(always)]
    pub(crate) fn for_each_digest(&self, keys: impl Keys, visit: impl FnMut(usize, u128, Parts)) {
        self.backend.run(ForEachDigest { source: self.source(keys, false), visit });
    }

    /// The [`digest`](Self::digest) at each position of a batch, several times faster than one by one.
    pub fn digest_batch(&self, keys: impl Keys) -> Vec<Option<Digest>> {
        // The lanes help only plain text and words, whose form can be seen without hashing them.
        let plain = keys_from_fn(
            keys.size(),
            #[inline(always)]
            |at| keys.key(at).filter(|key| self.plain_form(key).is_some()),
        );
        let mut digests = vec![None; keys.size()];
        self.for_each_digest(plain, |at, bits, parts| {
            let describe = |key| {
                self.plain_form(&key).map(|(kind, form)| Digest::described(kind, bits, parts, form))
            };
            digests[at] = keys.key(at).and_then(describe);
        });
        for (at, digest) in digests.iter_mut().enumerate().filter(|(_, digest)| digest.is_none()) {
            *digest = keys.key(at).map(|key| self.digest(key));
        }
        digests
    }

    #[inline(always)]
    fn plain_form(&self, key: &impl Key) -> Option<(Kind, Form)> {
        match key.canonical() {
            Canonical::Bytes(text) => {
                self.text_xxh3_seed().map(|_| (Kind::Text, Form::single(Sort::of_string(text))))
            }
            Canonical::Unsigned(_) | Canonical::Signed(_) => {
                Some((Kind::Integer, Form::single(Sort::INTEGER)))
            }
            _ => None,
        }
    }
}

struct ForEachDigest<'a, B, F> {
    source: Hashed<'a, B, false>,
    visit: F,
}

impl<B: Keys, F: FnMut(usize, u128, Parts)> Kernel for ForEachDigest<'_, B, F> {
    type Output = ();

    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) {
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
    }
}
