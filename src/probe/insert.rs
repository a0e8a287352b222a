//! Kernels that set bits.

use super::Prober;
use super::group::{Group, Occupied};
use super::pipeline::{Pipeline, Slot};
use super::table::Table;
use super::walk::{Entries, Scalar, Walk};
use crate::block::WORDS;
use crate::key::{Digest, Keys, Kinds};
use crate::simd::{Kernel, Lanes};

impl Prober {
    /// Sets the bits of one key, and returns whether one of them was clear.
    #[inline(always)]
    pub(crate) fn insert_one(&self, table: impl Table, digest: Digest) -> bool {
        self.backend.run(InsertOne {
            table,
            low: digest.low,
            high: digest.high,
            blocks_per_key: self.blocks_per_key,
        })
    }

    /// Inserts `keys` in order, and calls `on_entry` with a key's position for each of its
    /// entries, and whether that entry set a bit. Returns the kinds that it met.
    #[inline(always)]
    pub(crate) fn insert(
        &self,
        table: impl Table,
        keys: impl Keys,
        on_entry: impl FnMut(usize, bool),
    ) -> Kinds {
        self.backend.run(Insert { prober: self, table, keys, on_entry })
    }

    /// Calls `visit` with the block and the pattern of every entry of `keys`, and sets nothing.
    #[inline(always)]
    pub(crate) fn for_each_entry(&self, keys: impl Keys, visit: impl FnMut(u64, u64)) -> Kinds {
        self.backend.run(ForEachEntry { prober: self, keys, visit })
    }

    /// Sets entries that [`for_each_entry`](Self::for_each_entry) gave earlier. `unpack` turns an
    /// item into its block in `table` and its pattern.
    #[inline(always)]
    pub(crate) fn set_entries<E>(
        &self,
        table: impl Table,
        items: &[E],
        unpack: impl Fn(&E) -> (u64, u64),
    ) {
        self.backend.run(SetEntries { table, items, unpack });
    }

    /// Hashes `keys` and hands over their entries, eight at a time, with the first one's position.
    #[inline(always)]
    fn for_each_slot(
        &self,
        lanes: impl Lanes,
        keys: &impl Keys,
        mut visit: impl FnMut(Slot<usize>),
    ) -> Kinds {
        let mut kinds = Kinds::default();
        let mut start = 0;
        while start < keys.size() {
            let group = Group::hash(lanes, &self.hasher, keys, start);
            kinds |= group.kinds;
            let (mut walk, mut left) = (group.walk(lanes), self.blocks_per_key);
            loop {
                visit(Slot {
                    entries: walk.entries(self.blocks),
                    occupied: group.occupied,
                    note: start,
                });
                left -= 1;
                if left == 0 {
                    break;
                }
                walk.advance();
            }
            start += WORDS;
        }
        kinds
    }
}

struct InsertOne<T> {
    table: T,
    low: u64,
    high: u64,
    blocks_per_key: u32,
}

impl<T: Table> Kernel for InsertOne<T> {
    type Output = bool;

    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) -> bool {
        let blocks = self.table.lines().len() as u64;
        let mut walk = Walk::new(Scalar, self.low, self.high);
        let mut changed = self.table.set(lanes, walk.block(blocks) as usize, walk.pattern);
        for _ in 1..self.blocks_per_key {
            walk.advance();
            changed |= self.table.set(lanes, walk.block(blocks) as usize, walk.pattern);
        }
        changed
    }
}

/// Sets the entries of the pipeline's oldest slot, if it is due. Returns whether one was.
#[inline(always)]
fn set_due<T: Table>(
    lanes: impl Lanes,
    table: &mut T,
    pipeline: &mut Pipeline<T::Line, usize>,
    draining: bool,
    on_entry: &mut impl FnMut(usize, bool),
) -> bool {
    let Some(slot) = pipeline.pop(draining) else { return false };
    slot.occupied.for_each(
        #[inline(always)]
        |lane| {
            on_entry(
                slot.note + lane,
                table.set(lanes, slot.entries.blocks[lane] as usize, slot.entries.patterns[lane]),
            )
        },
    );
    true
}

struct Insert<'a, T, B, F> {
    prober: &'a Prober,
    table: T,
    keys: B,
    on_entry: F,
}

impl<T: Table, B: Keys, F: FnMut(usize, bool)> Kernel for Insert<'_, T, B, F> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        let Self { prober, mut table, keys, mut on_entry } = self;
        let mut pipeline = Pipeline::new(table.lines());
        let kinds = prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |slot| {
                set_due(lanes, &mut table, &mut pipeline, false, &mut on_entry);
                pipeline.push(slot);
            },
        );
        while set_due(lanes, &mut table, &mut pipeline, true, &mut on_entry) {}
        kinds
    }
}

struct ForEachEntry<'a, B, F> {
    prober: &'a Prober,
    keys: B,
    visit: F,
}

impl<B: Keys, F: FnMut(u64, u64)> Kernel for ForEachEntry<'_, B, F> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        let Self { prober, keys, mut visit } = self;
        prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |Slot { entries, occupied, .. }| {
                occupied.for_each(
                    #[inline(always)]
                    |lane| visit(entries.blocks[lane], entries.patterns[lane]),
                );
            },
        )
    }
}

struct SetEntries<'a, T, E, F> {
    table: T,
    items: &'a [E],
    unpack: F,
}

impl<T: Table, E, F: Fn(&E) -> (u64, u64)> Kernel for SetEntries<'_, T, E, F> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { mut table, items, unpack } = self;
        let mut pipeline = Pipeline::new(table.lines());
        for items in items.chunks(WORDS) {
            let (mut entries, occupied) = (Entries::default(), Occupied::first(items.len()));
            occupied.for_each(
                #[inline(always)]
                |lane| (entries.blocks[lane], entries.patterns[lane]) = unpack(&items[lane]),
            );
            set_due(lanes, &mut table, &mut pipeline, false, &mut |_, _| {});
            pipeline.push(Slot { entries, occupied, note: 0 });
        }
        while set_due(lanes, &mut table, &mut pipeline, true, &mut |_, _| {}) {}
    }
}
