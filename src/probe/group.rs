//! Hashing a batch eight keys at a time.

use super::Prober;
use super::walk::Walk;
use crate::block::WORDS;
use crate::hash::KeyHasher;
use crate::key::{Canonical, Key, Keys, Kind, Kinds};
use crate::simd::{Kernel, Lanes, xxh3_128_of_words};

/// The lanes of a group that hold a key, one bit each.
#[derive(Clone, Copy, Default)]
pub(crate) struct Occupied(u8);

impl Occupied {
    const ALL: Self = Self(u8::MAX);

    /// The first `count` lanes, or all of them.
    #[inline(always)]
    pub(super) fn first(count: usize) -> Self {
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
            let mut left = self.0;
            while left != 0 {
                visit(left.trailing_zeros() as usize % WORDS);
                left &= left - 1;
            }
        }
    }
}

/// The digests of up to eight neighbouring keys.
pub(super) struct Group<L: Lanes> {
    pub(super) low: L::Vector,
    pub(super) high: L::Vector,
    pub(super) occupied: Occupied,
    pub(super) kinds: Kinds,
}

impl<L: Lanes> Group<L> {
    /// Hashes the keys from position `start`.
    #[inline(always)]
    pub(super) fn hash(lanes: L, hasher: &KeyHasher, keys: &impl Keys, start: usize) -> Self {
        let count = (keys.size() - start).min(WORDS);
        if count == WORDS
            && let Some(seed) = hasher.integer_xxh3_seed()
            && let Some(group) = Self::of_integers(lanes, seed, keys, start)
        {
            return group;
        }
        let (mut low, mut high) = ([0; WORDS], [0; WORDS]);
        let (mut occupied, mut kinds) = (Occupied::first(count), Kinds::default());
        for lane in 0..count {
            match keys.key(start + lane) {
                Some(key) => {
                    kinds |= key.canonical().kind().into();
                    let digest = hasher.digest(key);
                    (low[lane], high[lane]) = (digest.low, digest.high);
                }
                None => occupied.0 &= !(1 << lane),
            }
        }
        Self { low: lanes.load(low), high: lanes.load(high), occupied, kinds }
    }

    /// Hashes across the lanes if all eight keys are 64-bit integers. For most key types the
    /// compiler knows the answer, and this becomes one vector load or nothing.
    #[inline(always)]
    fn of_integers(lanes: L, seed: u64, keys: &impl Keys, start: usize) -> Option<Self> {
        let (mut words, mut negative) = ([0; WORDS], [0; WORDS]);
        // Backwards, so that the first bounds check covers the rest.
        for lane in (0..WORDS).rev() {
            (words[lane], negative[lane]) = match keys.key(start + lane)?.canonical() {
                Canonical::Unsigned(value) => (value, 0),
                Canonical::Signed(value) => (value as u64, (value >> 63) as u64),
                _ => return None,
            };
        }
        let (low, high) = xxh3_128_of_words(lanes, lanes.load(words), seed);
        let swap = lanes.and(lanes.xor(low, high), lanes.load(negative));
        Some(Self {
            low: lanes.xor(low, swap),
            high: lanes.xor(high, swap),
            occupied: Occupied::ALL,
            kinds: Kind::Integer.into(),
        })
    }

    #[inline(always)]
    pub(super) fn walk(&self, lanes: L) -> Walk<L> {
        Walk::new(lanes, self.low, self.high)
    }
}

impl Prober {
    /// Calls `visit` with the position and the digest's bits of every key. Returns the kinds met.
    #[inline(always)]
    pub(crate) fn for_each_digest(&self, keys: impl Keys, visit: impl FnMut(usize, u128)) -> Kinds {
        self.backend.run(ForEachDigest { hasher: &self.hasher, keys, visit })
    }
}

struct ForEachDigest<'a, B, F> {
    hasher: &'a KeyHasher,
    keys: B,
    visit: F,
}

impl<B: Keys, F: FnMut(usize, u128)> Kernel for ForEachDigest<'_, B, F> {
    type Output = Kinds;

    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) -> Kinds {
        let mut kinds = Kinds::default();
        for start in (0..self.keys.size()).step_by(WORDS) {
            let group = Group::hash(lanes, self.hasher, &self.keys, start);
            let (low, high) = (lanes.store(group.low), lanes.store(group.high));
            kinds |= group.kinds;
            group.occupied.for_each(
                #[inline(always)]
                |lane| {
                    (self.visit)(start + lane, u128::from(high[lane]) << 64 | u128::from(low[lane]))
                },
            );
        }
        kinds
    }
}
