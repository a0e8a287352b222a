//! The kernels as a filter calls them: on keys, singly or in a batch.

use super::insert::{self, InsertNew};
use super::pipeline::needs_prefetch;
use super::query;
use super::table::{Line, Lines, Settable, Table};
use crate::error::Result;
use crate::hash::{KeyHasher, Seen};
use crate::key::{Digest, Key, Keys, Shape};
use crate::layout::{Layout, Spec, Walk};
use crate::simd::{Kernel, Lanes, prefetch};

/// Fewer keys go one by one, which is quicker than setting up for eight.
const GROUP_FROM_KEYS: usize = 4;

/// Whether to prefetch the keys too. With a small table, the hardware fetches them in time.
#[inline(always)]
pub(crate) fn looks_ahead(blocks: u64) -> bool {
    blocks >= 1 << 16
}

/// A [`Spec`] made ready to run on this CPU.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prober {
    pub(crate) hasher: KeyHasher,
    pub(crate) layout: Layout,
}

impl Prober {
    #[inline]
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        Ok(Self { hasher: spec.hashing().hasher()?, layout: spec.layout() })
    }

    /// Starts to load the blocks of one key, so that their misses overlap each other and other work.
    #[inline(always)]
    pub(crate) fn prefetch(&self, lines: &[impl Line], digest: Digest) {
        if !needs_prefetch(lines.span()) {
            return;
        }
        for (block, _) in self.layout.entries_of(digest.low, digest.high) {
            prefetch(lines.as_ptr().wrapping_add(block as usize));
        }
    }

    /// Sets the bits of one key. If `REPORT`, returns whether one of them was clear.
    #[inline(always)]
    pub(crate) fn insert_one<const REPORT: bool>(
        &self,
        table: &mut impl Lines,
        digest: Digest,
    ) -> bool {
        if self.layout.blocks_per_key == 1 {
            return self.set::<REPORT>(table, self.layout.only_entry(digest.low, digest.high));
        }
        self.set_all::<REPORT>(table, digest.low, digest.high)
    }

    #[inline(always)]
    fn set<const REPORT: bool>(
        &self,
        table: &mut impl Lines,
        (block, pattern): (u64, u64),
    ) -> bool {
        self.hasher.backend.run(SetOne::<_, REPORT>(table.line(block as usize), pattern))
    }

    /// Out of line, so that a caller's loop keeps its registers.
    #[inline(never)]
    fn set_all<const REPORT: bool>(&self, table: &mut impl Lines, low: u64, high: u64) -> bool {
        let entries = self.layout.entries_of(low, high);
        entries.fold(false, |changed, entry| changed | self.set::<REPORT>(table, entry))
    }

    /// Inserts `keys`, and returns their shape.
    #[inline(always)]
    pub(crate) fn insert(&self, mut table: impl Lines, keys: impl Keys) -> Shape {
        if keys.size() < GROUP_FROM_KEYS {
            return self.insert_one_by_one(&mut table, keys, |_, _| {});
        }
        let source = self.hasher.source::<_, true>(keys, looks_ahead(self.layout.blocks));
        insert::insert(self.hasher.backend, self.layout, table, source).shape
    }

    /// Inserts digests along `walk` into a piece of a larger table, which is not in the cache however
    /// small it is.
    #[inline(always)]
    pub(crate) fn insert_far(&self, walk: impl Walk, table: impl Lines, digests: impl Keys) {
        let source = self.hasher.source::<_, false>(digests, false);
        self.hasher.backend.run(insert::Pipelined { walk, table, prefetches: true, source });
    }

    /// Inserts `keys` in order, and sets `new` where a key set a bit. Returns their shape.
    #[inline(always)]
    pub(crate) fn insert_new(
        &self,
        mut table: impl Lines,
        keys: impl Keys,
        new: &mut [bool],
    ) -> Shape {
        if keys.size() < GROUP_FROM_KEYS {
            return self.insert_one_by_one(&mut table, keys, |at, changed| new[at] = changed);
        }
        let source = self.hasher.source::<_, true>(keys, looks_ahead(self.layout.blocks));
        self.hasher.backend.run(InsertNew { layout: self.layout, table, source, new }).shape
    }

    #[inline(always)]
    fn insert_one_by_one(
        &self,
        table: &mut impl Lines,
        keys: impl Keys,
        mut on_key: impl FnMut(usize, bool),
    ) -> Shape {
        let mut shape = Shape::default();
        for position in 0..keys.size() {
            if let Some(key) = keys.key(position) {
                let digest = self.hasher.digest(key);
                shape.note(digest);
                on_key(position, self.insert_one::<true>(table, digest));
            }
        }
        shape
    }

    #[inline(always)]
    pub(crate) fn contains_key(&self, lines: &[impl Line], key: impl Key) -> bool {
        Probed(self, lines).holds_key(key)
    }

    #[inline(always)]
    pub(crate) fn contains_one(&self, lines: &[impl Line], digest: Digest) -> bool {
        // With one block per key nothing branches on the answer, so a caller's misses overlap.
        if self.layout.blocks_per_key == 1 {
            return self.holds(lines, self.layout.only_entry(digest.low, digest.high));
        }
        self.holds_all(lines, digest.low, digest.high)
    }

    #[inline(always)]
    fn holds(&self, lines: &[impl Line], (block, pattern): (u64, u64)) -> bool {
        self.hasher.backend.run(HoldsOne(&lines[block as usize], pattern))
    }

    /// Out of line, so that a caller's loop keeps its registers.
    #[inline(never)]
    fn holds_all(&self, lines: &[impl Line], low: u64, high: u64) -> bool {
        let mut entries = self.layout.entries_of(low, high);
        entries.next().is_some_and(|first| self.holds(lines, first))
            && entries.fold(true, |found, entry| found & self.holds(lines, entry))
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn contains(&self, lines: &[impl Line], keys: impl Keys, found: &mut [bool]) {
        Probed(self, lines).hold_keys(keys, found);
    }
}

/// The queries of any type of filter, from its answers for digests.
pub(crate) trait Asks {
    fn hasher(&self) -> &KeyHasher;

    fn holds_digest(&self, digest: Digest) -> bool;

    /// Answers for the digest of each key, and for none of their other spellings.
    fn hold_batch(&self, keys: impl Keys, found: &mut [bool]) -> Seen;

    #[inline(always)]
    fn holds_key(&self, key: impl Key) -> bool {
        let digest = self.hasher().digest(&key);
        // Not `||`, which would branch on the answer.
        self.holds_digest(digest) | (digest.has_other_spellings() && self.holds_other_spelling(key))
    }

    #[cold]
    fn holds_other_spelling(&self, key: impl Key) -> bool {
        self.hasher().other_spellings(key).into_iter().any(|other| self.holds_digest(other))
    }

    #[inline(always)]
    #[track_caller]
    fn hold_keys(&self, keys: impl Keys, found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        if found.len() < GROUP_FROM_KEYS {
            for (index, found) in found.iter_mut().enumerate() {
                *found = match keys.key(index) {
                    Some(key) => self.holds_key(key),
                    None => false,
                };
            }
        } else if self.hold_batch(&keys, found).has_other_spellings {
            for (index, found) in found.iter_mut().enumerate().filter(|(_, found)| !**found) {
                *found = keys.key(index).is_some_and(|key| self.holds_other_spelling(key));
            }
        }
    }
}

/// The blocks of a Bloom filter.
struct Probed<'a, L>(&'a Prober, &'a [L]);

impl<L: Line> Asks for Probed<'_, L> {
    #[inline(always)]
    fn hasher(&self) -> &KeyHasher {
        &self.0.hasher
    }

    #[inline(always)]
    fn holds_digest(&self, digest: Digest) -> bool {
        self.0.contains_one(self.1, digest)
    }

    #[inline(always)]
    fn hold_batch(&self, keys: impl Keys, found: &mut [bool]) -> Seen {
        let Self(Prober { hasher, layout }, lines) = *self;
        let source = hasher.source::<_, false>(keys, looks_ahead(layout.blocks));
        query::contains(hasher.backend, *layout, lines, source, found)
    }
}

#[inline(always)]
#[track_caller]
pub(crate) fn check_one_answer_per_key(keys: &impl Keys, answers: &[bool]) {
    assert_eq!(
        keys.size(),
        answers.len(),
        "the slice of answers must be as long as the batch of keys"
    );
}

/// Two words, so that it is passed in registers.
struct SetOne<S, const REPORT: bool>(S, u64);

impl<S: Settable, const REPORT: bool> Kernel for SetOne<S, REPORT> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        self.0.set(lanes, self.1) && REPORT
    }
}

/// Two words, so that it is passed in registers.
struct HoldsOne<'a, L>(&'a L, u64);

impl<L: Line> Kernel for HoldsOne<'_, L> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        self.0.holds(lanes, self.1)
    }
}
