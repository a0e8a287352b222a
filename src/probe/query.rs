//! Kernels that test bits.

use std::marker::PhantomData;

use super::gather::Gather;
use super::pipeline::{Pipeline, Places, Slot, needs_pipeline, needs_prefetch};
use super::table::Table;
use crate::block::{Block, WORDS};
use crate::hash::{DigestSource, Occupied};
use crate::layout::{Entries, Walk};
use crate::simd::{Backend, Kernel, Lanes};

/// A table as a query sees it, at places of the type `E`.
pub(crate) trait Lookup<E> {
    /// Where its blocks are, only to prefetch them.
    fn blocks(&self) -> *const [Block];

    /// One bit for each of eight keys that its place does not rule out.
    fn passes(&self, lanes: impl Lanes, places: &E) -> u8;
}

impl<T: Table> Lookup<Entries> for T {
    #[inline(always)]
    fn blocks(&self) -> *const [Block] {
        self.span()
    }

    #[inline(always)]
    fn passes(&self, lanes: impl Lanes, entries: &Entries) -> u8 {
        self.hold_each(lanes, entries)
    }
}

/// Writes to `found` whether the table has every entry of each digest.
#[inline(always)]
pub(crate) fn contains<E: Places, S: DigestSource>(
    backend: Backend,
    walk: impl Walk<E>,
    table: impl Lookup<E>,
    source: S,
    found: &mut [bool],
) -> S::Seen {
    if needs_pipeline(source.len()) {
        backend.run(Contains::<_, _, _, _, true> {
            walk,
            table,
            source,
            found,
            places: PhantomData,
        })
    } else {
        backend.run(Contains::<_, _, _, _, false> {
            walk,
            table,
            source,
            found,
            places: PhantomData,
        })
    }
}

struct Contains<'a, E, W, T, S, const PIPELINED: bool> {
    walk: W,
    table: T,
    source: S,
    found: &'a mut [bool],
    places: PhantomData<E>,
}

/// Probes a group's blocks at once, until none of its keys is left.
impl<E: Places, W: Walk<E>, T: Lookup<E>, S: DigestSource> Kernel
    for Contains<'_, E, W, T, S, false>
{
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let (Self { walk, table, mut source, found, .. }, mut start) = (self, 0);
        while start < source.len() {
            let group = source.group(lanes, start);
            let mut position = walk.start(lanes, group.low, group.high);
            let (mut passed, mut step) = (group.occupied.0, 0);
            loop {
                passed &= table.passes(lanes, &walk.entries(lanes, &position));
                step += 1;
                if step == walk.steps() || passed == 0 {
                    break;
                }
                walk.advance(lanes, &mut position, step);
            }
            write_answers(&mut found[start..], passed);
            start += WORDS;
        }
        source.seen()
    }
}

/// Where a group's answers go, and its digests.
#[derive(Clone, Copy)]
struct Origin {
    start: usize,
    halves: [[u64; WORDS]; 2],
}

/// Probes the first block of every key, and the further blocks only of the keys that pass, so
/// that an absent key costs one miss at any rate.
impl<E: Places, W: Walk<E>, T: Lookup<E>, S: DigestSource> Kernel
    for Contains<'_, E, W, T, S, true>
{
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let (Self { walk, table, mut source, found, .. }, mut start) = (self, 0);
        let prefetches = needs_prefetch(table.blocks());
        let mut first = Pipeline::new(table.blocks(), prefetches);
        let mut survivors =
            Survivors { walk, gathered: None, pipeline: Pipeline::new(table.blocks(), prefetches) };
        while start < source.len() {
            if let Some(slot) = first.pop(false) {
                survivors.answer(lanes, &table, slot, found);
            }
            let group = source.group(lanes, start);
            first.push(Slot {
                entries: walk.entries(lanes, &walk.start(lanes, group.low, group.high)),
                occupied: group.occupied,
                note: Origin { start, halves: [lanes.store(group.low), lanes.store(group.high)] },
            });
            start += WORDS;
        }
        while let Some(slot) = first.pop(true) {
            survivors.answer(lanes, &table, slot, found);
        }
        survivors.send(lanes, &table, true, found);
        while probe_further(lanes, &table, &mut survivors.pipeline, true, found) {}
        source.seen()
    }
}

/// The keys whose first block passed, on their way to their further blocks.
struct Survivors<E, W> {
    walk: W,
    /// The halves of their digests, and their positions.
    gathered: Option<Gather<3>>,
    pipeline: Pipeline<[u64; WORDS], E>,
}

impl<E: Places, W: Walk<E>> Survivors<E, W> {
    /// Answers for a group from its first blocks.
    #[inline(always)]
    fn answer(
        &mut self,
        lanes: impl Lanes,
        table: &impl Lookup<E>,
        slot: &Slot<Origin, E>,
        found: &mut [bool],
    ) {
        let Slot { entries, occupied, note: Origin { start, halves: [low, high] } } = slot;
        // An empty lane has some block too, and probing it is cheaper than a branch.
        let passed = table.passes(lanes, entries) & occupied.0;
        write_answers(&mut found[*start..], passed);
        if self.walk.steps() > 1 && passed != 0 {
            let positions =
                lanes.add(lanes.splat(*start as u64), lanes.load([0, 1, 2, 3, 4, 5, 6, 7]));
            let values = [lanes.load(*low), lanes.load(*high), positions];
            self.gathered.get_or_insert_with(Gather::new).add(lanes, values, passed);
            self.send(lanes, table, false, found);
        }
    }

    #[inline(always)]
    fn send(&mut self, lanes: impl Lanes, table: &impl Lookup<E>, all: bool, found: &mut [bool]) {
        let Self { walk, gathered: Some(gathered), pipeline } = self else { return };
        gathered.drain(
            all,
            #[inline(always)]
            |[low, high, positions], occupied| {
                let mut position = walk.start(lanes, lanes.load(low), lanes.load(high));
                for step in 1..walk.steps() {
                    walk.advance(lanes, &mut position, step);
                    probe_further(lanes, table, pipeline, false, found);
                    pipeline.push(Slot {
                        entries: walk.entries(lanes, &position),
                        occupied,
                        note: positions,
                    });
                }
            },
        );
    }
}

/// Probes the oldest slot of further entries, if it is due. Returns whether one was.
#[inline(always)]
fn probe_further<E: Places>(
    lanes: impl Lanes,
    table: &impl Lookup<E>,
    pipeline: &mut Pipeline<[u64; WORDS], E>,
    draining: bool,
    found: &mut [bool],
) -> bool {
    let Some(Slot { entries, occupied, note: positions }) = pipeline.pop(draining) else {
        return false;
    };
    let failed = Occupied(occupied.0 & !table.passes(lanes, entries));
    failed.for_each(|lane| found[positions[lane] as usize] = false);
    true
}

#[inline(always)]
fn write_answers(found: &mut [bool], passed: u8) {
    /// Out of line, or the compiler merges it with the usual case into a call of `memcpy`.
    #[cold]
    #[inline(never)]
    fn write_last(found: &mut [bool], answers: &[bool; WORDS]) {
        found.copy_from_slice(&answers[..found.len()]);
    }
    match found.first_chunk_mut() {
        Some(found) => *found = ANSWERS[usize::from(passed)],
        None => write_last(found, &ANSWERS[usize::from(passed)]),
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
