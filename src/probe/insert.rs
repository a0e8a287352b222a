//! Kernels that set bits.

use super::Prober;
use super::gather::Gather;
use super::group::{Group, GroupHasher, Occupied};
use super::pipeline::{PIPELINE_FROM_KEYS, Pipeline, Slot};
use super::table::{Settable, Table};
use super::walk::{Entries, Scalar, Walk};
use crate::block::{Block, WORDS};
use crate::key::{Digest, Key, Keys, Kinds};
use crate::simd::{Kernel, Lanes, prefetch};

impl Prober {
    /// Sets the bits of one key. If `REPORT`, returns whether one of them was clear.
    #[inline(always)]
    pub(crate) fn insert_one<const REPORT: bool>(
        &self,
        table: &mut impl Table,
        digest: Digest,
    ) -> bool {
        if self.blocks_per_key == 1 {
            return self.set::<REPORT>(table, &Walk::new(Scalar, digest.low, digest.high));
        }
        self.set_all::<REPORT>(table, digest.low, digest.high)
    }

    #[inline(always)]
    fn set<const REPORT: bool>(&self, table: &mut impl Table, walk: &Walk<Scalar>) -> bool {
        let block = walk.block(table.lines().len() as u64);
        self.backend.run(SetOne::<_, REPORT>(table.line(block as usize), walk.pattern))
    }

    /// Out of line, so that a caller's loop keeps its registers.
    #[inline(never)]
    fn set_all<const REPORT: bool>(&self, table: &mut impl Table, low: u64, high: u64) -> bool {
        let mut walk = Walk::new(Scalar, low, high);
        (1..self.blocks_per_key).fold(self.set::<REPORT>(table, &walk), |changed, _| {
            walk.advance();
            changed | self.set::<REPORT>(table, &walk)
        })
    }

    /// Inserts `keys`, and returns the kinds that it met.
    #[inline(always)]
    pub(crate) fn insert(&self, mut table: impl Table, keys: impl Keys) -> Kinds {
        if keys.size() < PIPELINE_FROM_KEYS {
            return self.insert_one_by_one(&mut table, keys, |_, _| {});
        }
        self.backend.run(Insert { prober: self, table, keys })
    }

    /// Inserts `keys` in order, and sets `new` where a key set a bit. Returns the kinds met.
    #[inline(always)]
    pub(crate) fn insert_new(
        &self,
        mut blocks: &mut [Block],
        keys: impl Keys,
        new: &mut [bool],
    ) -> Kinds {
        if keys.size() < PIPELINE_FROM_KEYS {
            return self
                .insert_one_by_one(&mut blocks, keys, |position, changed| new[position] = changed);
        }
        self.backend.run(InsertNew { prober: self, blocks, keys, new })
    }

    #[inline(always)]
    fn insert_one_by_one(
        &self,
        table: &mut impl Table,
        keys: impl Keys,
        mut on_key: impl FnMut(usize, bool),
    ) -> Kinds {
        let mut kinds = Kinds::default();
        for position in 0..keys.size() {
            if let Some(key) = keys.key(position) {
                kinds |= key.canonical().kind().into();
                on_key(position, self.insert_one::<true>(table, self.hasher.digest(key)));
            }
        }
        kinds
    }

    /// Hashes every key, but sets only the entries that fall in `part`, which starts at block
    /// `first`. Returns the kinds that it met.
    #[inline(always)]
    pub(crate) fn insert_part(&self, part: &mut [Block], first: u64, keys: impl Keys) -> Kinds {
        self.backend.run(InsertPart { prober: self, part, first, keys })
    }

    /// Calls `visit` with the block and the pattern of every entry of `keys`, and sets nothing.
    #[inline(always)]
    pub(crate) fn for_each_entry(&self, keys: impl Keys, mut visit: impl FnMut(u64, u64)) -> Kinds {
        self.for_each_group(
            keys,
            #[inline(always)]
            move |entries, occupied| {
                occupied.for_each(
                    #[inline(always)]
                    |lane| visit(entries.blocks[lane], entries.patterns[lane]),
                )
            },
        )
    }

    /// The same, eight entries at a time.
    #[inline(always)]
    pub(crate) fn for_each_group(
        &self,
        keys: impl Keys,
        visit: impl FnMut(&Entries, Occupied),
    ) -> Kinds {
        self.backend.run(ForEachGroup { prober: self, keys, visit })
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
        let (hasher, blocks, blocks_per_key, mut start) =
            (GroupHasher::new(self), self.blocks, self.blocks_per_key, 0);
        while start < keys.size() {
            let group = Group::hash(lanes, hasher, keys, start);
            kinds |= group.kinds;
            let (mut walk, mut left) = (group.walk(lanes), blocks_per_key);
            loop {
                visit(Slot {
                    entries: walk.entries(blocks),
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

/// Two words, so that it is passed in registers.
struct SetOne<S, const REPORT: bool>(S, u64);

impl<S: Settable, const REPORT: bool> Kernel for SetOne<S, REPORT> {
    type Output = bool;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> bool {
        self.0.set(lanes, self.1) && REPORT
    }
}

/// Sets the entries of the pipeline's oldest slot, if it is due. Returns whether one was.
#[inline(always)]
fn set_due<T: Table>(
    lanes: impl Lanes,
    table: &mut T,
    pipeline: &mut Pipeline<T::Line, usize>,
    draining: bool,
) -> bool {
    let Some(Slot { entries, occupied, .. }) = pipeline.pop(draining) else { return false };
    occupied.for_each(
        #[inline(always)]
        |lane| _ = table.line(entries.blocks[lane] as usize).set(lanes, entries.patterns[lane]),
    );
    true
}

struct Insert<'a, T, B> {
    prober: &'a Prober,
    table: T,
    keys: B,
}

impl<T: Table, B: Keys> Kernel for Insert<'_, T, B> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        let Self { prober, mut table, keys } = self;
        let mut pipeline = Pipeline::new(table.lines());
        let kinds = prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |slot| {
                set_due(lanes, &mut table, &mut pipeline, false);
                pipeline.push(slot);
            },
        );
        while set_due(lanes, &mut table, &mut pipeline, true) {}
        kinds
    }
}

struct InsertNew<'a, B> {
    prober: &'a Prober,
    blocks: &'a mut [Block],
    keys: B,
    new: &'a mut [bool],
}

/// Sets all the entries of one key before any of the next, since a later key that got to a bit
/// first could make an earlier one look old.
impl<B: Keys> Kernel for InsertNew<'_, B> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        #[inline(always)]
        fn set_group(
            lanes: impl Lanes,
            blocks: &mut [Block],
            pipeline: &mut Pipeline<Block, usize>,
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
                        changed |= blocks[entries.blocks[lane] as usize]
                            .set(lanes, entries.patterns[lane]);
                    }
                    new[first.note + lane] = changed;
                },
            );
            true
        }

        let Self { prober, blocks, keys, new } = self;
        let mut pipeline = Pipeline::new(blocks);
        let kinds = prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |slot| {
                set_group(lanes, blocks, &mut pipeline, prober.blocks_per_key, false, new);
                pipeline.push(slot);
            },
        );
        while set_group(lanes, blocks, &mut pipeline, prober.blocks_per_key, true, new) {}
        kinds
    }
}

struct InsertPart<'a, B> {
    prober: &'a Prober,
    part: &'a mut [Block],
    first: u64,
    keys: B,
}

impl<B: Keys> Kernel for InsertPart<'_, B> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        #[inline(always)]
        fn send(
            lanes: impl Lanes,
            own: &mut Gather<2>,
            all: bool,
            part: &mut &mut [Block],
            pipeline: &mut Pipeline<Block, usize>,
        ) {
            own.drain(
                all,
                #[inline(always)]
                |[blocks, patterns], occupied| {
                    set_due(lanes, part, pipeline, false);
                    pipeline.push_prefetched(Slot {
                        entries: Entries { blocks, patterns },
                        occupied,
                        note: 0,
                    });
                },
            );
        }

        let Self { prober, mut part, first, keys } = self;
        let (mut pipeline, mut own) = (Pipeline::new(part), Gather::new());
        let kinds = prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |Slot { entries, occupied, .. }| {
                let blocks = lanes.sub(lanes.load(entries.blocks), lanes.splat(first));
                // Now, rather than in a burst when enough are gathered, which keeps memory busy.
                for block in lanes.store(blocks) {
                    prefetch(part.as_ptr().wrapping_add(part.len().min(block as usize)));
                }
                own.add(
                    lanes,
                    [blocks, lanes.load(entries.patterns)],
                    occupied.0 & lanes.below(blocks, part.len() as u64),
                );
                send(lanes, &mut own, false, &mut part, &mut pipeline);
            },
        );
        send(lanes, &mut own, true, &mut part, &mut pipeline);
        while set_due(lanes, &mut part, &mut pipeline, true) {}
        kinds
    }
}

struct ForEachGroup<'a, B, F> {
    prober: &'a Prober,
    keys: B,
    visit: F,
}

impl<B: Keys, F: FnMut(&Entries, Occupied)> Kernel for ForEachGroup<'_, B, F> {
    type Output = Kinds;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> Kinds {
        let Self { prober, keys, mut visit } = self;
        prober.for_each_slot(
            lanes,
            &keys,
            #[inline(always)]
            |slot| visit(&slot.entries, slot.occupied),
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
        let mut pipeline = Pipeline::for_piece(table.lines());
        let (groups, rest) = items.as_chunks::<WORDS>();
        for group in groups {
            // With no branch on a lane, so that this stays in registers: a vector load of scalar
            // stores would wait for every earlier store to the table.
            let mut entries = Entries::default();
            for (lane, item) in group.iter().enumerate() {
                (entries.blocks[lane], entries.patterns[lane]) = unpack(item);
            }
            set_due(lanes, &mut table, &mut pipeline, false);
            pipeline.push(Slot { entries, occupied: Occupied::ALL, note: 0 });
        }
        for (block, pattern) in rest.iter().map(unpack) {
            table.line(block as usize).set(lanes, pattern);
        }
        while set_due(lanes, &mut table, &mut pipeline, true) {}
    }
}
