//! Kernels that set bits.

use super::pipeline::{Pipeline, Slot, needs_pipeline, needs_prefetch};
use super::table::{Lines, Settable, TableMut};
use crate::block::WORDS;
use crate::hash::DigestSource;
use crate::layout::{Layout, Walk};
use crate::simd::{Backend, Kernel, Lanes};

/// Sets every entry of every digest.
#[inline(always)]
pub(crate) fn insert<S: DigestSource>(
    backend: Backend,
    walk: impl Walk,
    table: impl TableMut,
    source: S,
) -> S::Seen {
    if needs_pipeline(source.len()) {
        backend.run(Pipelined { prefetches: needs_prefetch(table.span()), walk, table, source })
    } else {
        backend.run(Direct { walk, table, source })
    }
}

/// Hands over the entries of all the digests, eight at a time, with the first one's position.
#[inline(always)]
fn for_each_slot<S: DigestSource>(
    lanes: impl Lanes,
    walk: impl Walk,
    mut source: S,
    mut visit: impl FnMut(Slot<usize>),
) -> S::Seen {
    let mut start = 0;
    while start < source.len() {
        let group = source.group(lanes, start);
        let (mut position, mut step) = (walk.start(lanes, group.low, group.high), 0);
        loop {
            let entries = walk.entries(lanes, &position);
            visit(Slot { entries, occupied: group.occupied, note: start });
            step += 1;
            if step == walk.steps() {
                break;
            }
            walk.advance(lanes, &mut position, step);
        }
        start += WORDS;
    }
    source.seen()
}

#[inline(always)]
fn set(lanes: impl Lanes, table: &mut impl TableMut, Slot { entries, occupied, .. }: &Slot<usize>) {
    occupied.for_each_at_least_once(
        #[inline(always)]
        |lane| table.set(lanes, entries.blocks[lane] as usize, entries.patterns[lane]),
    );
}

struct Direct<W, T, S> {
    walk: W,
    table: T,
    source: S,
}

impl<W: Walk, T: TableMut, S: DigestSource> Kernel for Direct<W, T, S> {
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let Self { walk, mut table, source } = self;
        for_each_slot(
            lanes,
            walk,
            source,
            #[inline(always)]
            |slot| set(lanes, &mut table, &slot),
        )
    }
}

pub(super) struct Pipelined<W, T, S> {
    pub(super) walk: W,
    pub(super) table: T,
    pub(super) prefetches: bool,
    pub(super) source: S,
}

impl<W: Walk, T: TableMut, S: DigestSource> Kernel for Pipelined<W, T, S> {
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let Self { walk, mut table, prefetches, source } = self;
        let mut pipeline = Pipeline::new(table.span(), prefetches);
        let seen = for_each_slot(
            lanes,
            walk,
            source,
            #[inline(always)]
            |slot| {
                if let Some(due) = pipeline.pop(false) {
                    set(lanes, &mut table, due);
                }
                pipeline.push(slot);
            },
        );
        while let Some(due) = pipeline.pop(true) {
            set(lanes, &mut table, due);
        }
        seen
    }
}

pub(super) struct InsertNew<'a, T, S> {
    pub(super) layout: Layout,
    pub(super) table: T,
    pub(super) source: S,
    pub(super) new: &'a mut [bool],
}

/// Sets all the entries of one key before any of the next, since a later key that got to a bit
/// first could make an earlier one look old.
impl<T: Lines, S: DigestSource> Kernel for InsertNew<'_, T, S> {
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        #[inline(always)]
        fn set_group(
            lanes: impl Lanes,
            table: &mut impl Lines,
            pipeline: &mut Pipeline<usize>,
            blocks_per_key: u32,
            draining: bool,
            new: &mut [bool],
        ) -> bool {
            let Some((first, slots)) = pipeline.pop_many(blocks_per_key as usize, draining) else {
                return false;
            };
            first.occupied.for_each(
                #[inline(always)]
                |lane| {
                    let mut changed = false;
                    for Slot { entries, .. } in slots.clone() {
                        changed |= table
                            .line(entries.blocks[lane] as usize)
                            .set(lanes, entries.patterns[lane]);
                    }
                    new[first.note + lane] = changed;
                },
            );
            true
        }

        let Self { layout, mut table, source, new } = self;
        let mut pipeline = Pipeline::new(table.span(), needs_prefetch(table.span()));
        let seen = for_each_slot(
            lanes,
            layout,
            source,
            #[inline(always)]
            |slot| {
                set_group(lanes, &mut table, &mut pipeline, layout.blocks_per_key, false, new);
                pipeline.push(slot);
            },
        );
        while set_group(lanes, &mut table, &mut pipeline, layout.blocks_per_key, true, new) {}
        seen
    }
}
