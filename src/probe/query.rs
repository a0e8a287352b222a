//! Kernels that test bits.

use super::Prober;
use super::group::{Group, Occupied};
use super::pipeline::{Pipeline, Slot};
use super::table::Line;
use super::walk::{Scalar, Walk};
use crate::block::WORDS;
use crate::key::{Digest, Keys};
use crate::simd::{Kernel, Lanes};

impl Prober {
    #[inline(always)]
    pub(crate) fn contains_one(&self, lines: &[impl Line], digest: Digest) -> bool {
        self.backend.run(ContainsOne {
            lines,
            low: digest.low,
            high: digest.high,
            blocks_per_key: self.blocks_per_key,
        })
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn contains(&self, lines: &[impl Line], keys: impl Keys, found: &mut [bool]) {
        check_one_answer_per_key(&keys, found);
        self.backend.run(Contains { prober: self, lines, keys, found });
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

struct ContainsOne<'a, L> {
    lines: &'a [L],
    low: u64,
    high: u64,
    blocks_per_key: u32,
}

impl<L: Line> Kernel for ContainsOne<'_, L> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        let blocks = self.lines.len() as u64;
        let mut walk = Walk::new(Scalar, self.low, self.high);
        let mut found = self.lines[walk.block(blocks) as usize].holds(lanes, walk.pattern);
        // With one block per key nothing branches on the answer, so callers' misses overlap.
        if self.blocks_per_key > 1 && found {
            for _ in 1..self.blocks_per_key {
                walk.advance();
                found &= self.lines[walk.block(blocks) as usize].holds(lanes, walk.pattern);
            }
        }
        found
    }
}

struct Contains<'a, L, B> {
    prober: &'a Prober,
    lines: &'a [L],
    keys: B,
    found: &'a mut [bool],
}

/// Where a group's answers go, and the halves of its digests that its first entries lack.
#[derive(Clone, Copy, Default)]
struct Origin {
    start: usize,
    low: [u64; WORDS],
}

/// Probes the first block of every key, and the further blocks only of the keys that pass, so
/// that an absent key costs one miss at any rate.
impl<L: Line, B: Keys> Kernel for Contains<'_, L, B> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { prober, lines, keys, found } = self;
        let mut first = Pipeline::<L, Origin>::new(lines);
        let mut survivors = None;
        if prober.blocks_per_key > 1 {
            survivors = Some(Survivors::new(prober, lines));
        }
        let mut start = 0;
        loop {
            let draining = start >= keys.size();
            if let Some(Slot { entries, occupied, note: origin }) = first.pop(draining) {
                let mut passed = [false; WORDS];
                occupied.for_each(
                    #[inline(always)]
                    |lane| {
                        passed[lane] = lines[entries.blocks[lane] as usize]
                            .holds(lanes, entries.patterns[lane])
                    },
                );
                match &mut found[origin.start..] {
                    answers if answers.len() >= WORDS => answers[..WORDS].copy_from_slice(&passed),
                    answers => answers.copy_from_slice(&passed[..answers.len()]),
                }
                if let Some(survivors) = &mut survivors {
                    survivors.add(lanes, passed, origin, &entries.patterns, found);
                }
            } else if draining {
                break;
            }
            if !draining {
                let group = Group::hash(lanes, &prober.hasher, &keys, start);
                let note = Origin { start, low: lanes.store(group.low) };
                first.push(Slot {
                    entries: group.walk(lanes).entries(prober.blocks),
                    occupied: group.occupied,
                    note,
                });
                start += WORDS;
            }
        }
        if let Some(survivors) = &mut survivors {
            survivors.finish(lanes, found);
        }
    }
}

/// Keys whose first block passed, gathered into full groups for their further blocks.
struct Survivors<'a, L> {
    prober: &'a Prober,
    lines: &'a [L],
    /// A ring of four groups, so that a group is read a while after its last lane was written.
    low: [[u64; WORDS]; 4],
    high: [[u64; WORDS]; 4],
    positions: [[usize; WORDS]; 4],
    added: usize,
    sent: usize,
    pipeline: Pipeline<L, [usize; WORDS]>,
}

impl<'a, L: Line> Survivors<'a, L> {
    #[inline(always)]
    fn new(prober: &'a Prober, lines: &'a [L]) -> Self {
        let (low, high, positions) = Default::default();
        Self {
            prober,
            lines,
            low,
            high,
            positions,
            added: 0,
            sent: 0,
            pipeline: Pipeline::new(lines),
        }
    }

    #[inline(always)]
    fn add(
        &mut self,
        lanes: impl Lanes,
        passed: [bool; WORDS],
        origin: &Origin,
        high: &[u64; WORDS],
        found: &mut [bool],
    ) {
        if self.added - self.sent >= WORDS {
            self.send(lanes, found);
        }
        if passed == [false; WORDS] {
            return;
        }
        // Every lane is written and only survivors move the end on, so nothing is mispredicted.
        for lane in 0..WORDS {
            let end = self.added % (4 * WORDS);
            self.low.as_flattened_mut()[end] = origin.low[lane];
            self.high.as_flattened_mut()[end] = high[lane];
            self.positions.as_flattened_mut()[end] = origin.start + lane;
            self.added += usize::from(passed[lane]);
        }
    }

    /// Queues the further entries of the oldest group.
    #[inline(always)]
    fn send(&mut self, lanes: impl Lanes, found: &mut [bool]) {
        let (group, occupied) = (self.sent / WORDS % 4, Occupied::first(self.added - self.sent));
        self.sent += WORDS;
        let mut walk = Walk::new(lanes, lanes.load(self.low[group]), lanes.load(self.high[group]));
        for _ in 1..self.prober.blocks_per_key {
            walk.advance();
            self.probe_due(lanes, false, found);
            self.pipeline.push(Slot {
                entries: walk.entries(self.prober.blocks),
                occupied,
                note: self.positions[group],
            });
        }
    }

    #[inline(always)]
    fn probe_due(&mut self, lanes: impl Lanes, draining: bool, found: &mut [bool]) -> bool {
        let Some(Slot { entries, occupied, note: positions }) = self.pipeline.pop(draining) else {
            return false;
        };
        occupied.for_each(
            #[inline(always)]
            |lane| {
                found[positions[lane]] &=
                    self.lines[entries.blocks[lane] as usize].holds(lanes, entries.patterns[lane])
            },
        );
        true
    }

    #[inline(always)]
    fn finish(&mut self, lanes: impl Lanes, found: &mut [bool]) {
        while self.sent < self.added {
            self.send(lanes, found);
        }
        while self.probe_due(lanes, true, found) {}
    }
}
