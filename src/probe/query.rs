//! Kernels that test bits.

use super::Prober;
use super::gather::Gather;
use super::group::{Group, GroupHasher, Occupied};
use super::pipeline::{PIPELINE_FROM_KEYS, Pipeline, Slot};
use super::table::Line;
use super::walk::{Scalar, Walk};
use crate::block::WORDS;
use crate::key::{Digest, Key, Keys};
use crate::simd::{Kernel, Lanes};

impl Prober {
    #[inline(always)]
    pub(crate) fn contains_key(&self, lines: &[impl Line], key: impl Key) -> bool {
        let digest = self.hasher.digest(&key);
        self.contains_one(lines, digest)
            || (digest.has_other_spellings() && self.contains_other_spelling(lines, key))
    }

    #[cold]
    fn contains_other_spelling(&self, lines: &[impl Line], key: impl Key) -> bool {
        self.hasher.other_spellings(key).into_iter().any(|other| self.contains_one(lines, other))
    }

    #[inline(always)]
    pub(crate) fn contains_one(&self, lines: &[impl Line], digest: Digest) -> bool {
        // With one block per key nothing branches on the answer, so a caller's misses overlap.
        if self.blocks_per_key == 1 {
            return self.holds(lines, &Walk::new(Scalar, digest.low, digest.high));
        }
        self.holds_all(lines, digest.low, digest.high)
    }

    #[inline(always)]
    fn holds(&self, lines: &[impl Line], walk: &Walk<Scalar>) -> bool {
        self.backend.run(HoldsOne(&lines[walk.block(lines.len() as u64) as usize], walk.pattern))
    }

    /// Out of line, so that a caller's loop keeps its registers.
    #[inline(never)]
    fn holds_all(&self, lines: &[impl Line], low: u64, high: u64) -> bool {
        let mut walk = Walk::new(Scalar, low, high);
        self.holds(lines, &walk)
            && (1..self.blocks_per_key).fold(true, |found, _| {
                walk.advance();
                found & self.holds(lines, &walk)
            })
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn contains(&self, lines: &[impl Line], keys: impl Keys, found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        if found.len() < PIPELINE_FROM_KEYS {
            for (index, found) in found.iter_mut().enumerate() {
                *found = keys.key(index).is_some_and(|key| self.contains_key(lines, key));
            }
            return;
        }
        let has_other_spellings =
            self.backend.run(Contains { prober: self, lines, keys: &keys, found });
        if has_other_spellings {
            for (index, found) in found.iter_mut().enumerate().filter(|(_, found)| !**found) {
                *found =
                    keys.key(index).is_some_and(|key| self.contains_other_spelling(lines, key));
            }
        }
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
struct HoldsOne<'a, L>(&'a L, u64);

impl<L: Line> Kernel for HoldsOne<'_, L> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        self.0.holds(lanes, self.1)
    }
}

struct Contains<'a, L, B> {
    prober: &'a Prober,
    lines: &'a [L],
    keys: B,
    found: &'a mut [bool],
}

/// Where a group's answers go, and the halves of its digests that its first entries lack.
#[derive(Clone, Copy)]
struct Origin {
    start: usize,
    low: [u64; WORDS],
}

/// Probes the first block of every key, and the further blocks only of the keys that pass, so
/// that an absent key costs one miss at any rate. Returns whether a key has other spellings.
impl<L: Line, B: Keys> Kernel for Contains<'_, L, B> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let Self { prober, lines, keys, found } = self;
        let (hasher, blocks) = (GroupHasher::new(prober), prober.blocks);
        let mut first = Pipeline::new(lines);
        let mut survivors = Survivors {
            blocks_per_key: prober.blocks_per_key,
            gathered: None,
            pipeline: Pipeline::new(lines),
        };
        let (mut start, mut has_other_spellings) = (0, false);
        while start < keys.size() {
            if let Some(slot) = first.pop(false) {
                answer(lanes, lines, slot, &mut survivors, found);
            }
            let group = Group::hash(lanes, hasher, &keys, start);
            has_other_spellings |= group.parts.any_uncomposed();
            let note = Origin { start, low: lanes.store(group.low) };
            first.push(Slot {
                entries: group.walk(lanes).entries(blocks),
                occupied: group.occupied,
                note,
            });
            start += WORDS;
        }
        while let Some(slot) = first.pop(true) {
            answer(lanes, lines, slot, &mut survivors, found);
        }
        survivors.send(lanes, lines, true, found);
        while probe_further(lanes, lines, &mut survivors.pipeline, true, found) {}
        has_other_spellings
    }
}

/// Answers for a group from its first blocks.
#[inline(always)]
fn answer<L: Line>(
    lanes: impl Lanes,
    lines: &[L],
    slot: &Slot<Origin>,
    survivors: &mut Survivors<L>,
    found: &mut [bool],
) {
    let Slot { entries, occupied, note: origin } = slot;
    // An empty lane has some block too, and probing it is cheaper than a branch.
    let passed = L::hold_each(lines, lanes, entries) & occupied.0;
    let answers = &ANSWERS[usize::from(passed)];
    match found[origin.start..].first_chunk_mut() {
        Some(found) => *found = *answers,
        None => answer_last(&mut found[origin.start..], answers),
    }
    if survivors.blocks_per_key > 1 && passed != 0 {
        let positions =
            lanes.add(lanes.splat(origin.start as u64), lanes.load([0, 1, 2, 3, 4, 5, 6, 7]));
        let values = [lanes.load(origin.low), lanes.load(entries.patterns), positions];
        survivors.gathered.get_or_insert_with(Gather::new).add(lanes, values, passed);
        survivors.send(lanes, lines, false, found);
    }
}

/// Out of line, or the compiler merges it with the usual case into a call of `memcpy`.
#[cold]
#[inline(never)]
fn answer_last(found: &mut [bool], answers: &[bool; WORDS]) {
    found.copy_from_slice(&answers[..found.len()]);
}

/// The keys whose first block passed, on their way to their further blocks.
struct Survivors<L> {
    blocks_per_key: u32,
    /// The halves of their digests, and their positions.
    gathered: Option<Gather<3>>,
    pipeline: Pipeline<L, [u64; WORDS]>,
}

impl<L: Line> Survivors<L> {
    #[inline(always)]
    fn send(&mut self, lanes: impl Lanes, lines: &[L], all: bool, found: &mut [bool]) {
        let Self { blocks_per_key, gathered: Some(gathered), pipeline } = self else { return };
        gathered.drain(
            all,
            #[inline(always)]
            |[low, high, positions], occupied| {
                let mut walk = Walk::new(lanes, lanes.load(low), lanes.load(high));
                for _ in 1..*blocks_per_key {
                    walk.advance();
                    probe_further(lanes, lines, pipeline, false, found);
                    pipeline.push(Slot {
                        entries: walk.entries(lines.len() as u64),
                        occupied,
                        note: positions,
                    });
                }
            },
        );
    }
}

/// The eight answers that each set of lanes stands for.
static ANSWERS: [[bool; WORDS]; 256] = {
    let mut answers = [[false; WORDS]; 256];
    let mut index = 0;
    while index < 256 * WORDS {
        answers[index / WORDS][index % WORDS] = (index / WORDS) >> (index % WORDS) & 1 == 1;
        index += 1;
    }
    answers
};

/// Probes the oldest slot of further entries, if it is due. Returns whether one was.
#[inline(always)]
fn probe_further<L: Line>(
    lanes: impl Lanes,
    lines: &[L],
    pipeline: &mut Pipeline<L, [u64; WORDS]>,
    draining: bool,
    found: &mut [bool],
) -> bool {
    let Some(Slot { entries, occupied, note: positions }) = pipeline.pop(draining) else {
        return false;
    };
    let failed = Occupied(occupied.0 & !L::hold_each(lines, lanes, entries));
    failed.for_each(|lane| found[positions[lane] as usize] = false);
    true
}
