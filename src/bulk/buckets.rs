//! Hashing keys and sorting them into a bucket for each range of a partition.

use arrayvec::ArrayVec;

use super::partition::{OFFSET_MASK, Partition, Route, Word};
use crate::block::WORDS;
use crate::hash::{DigestSource, Occupied};
use crate::key::{Keys, Shape};
use crate::layout::{Entries, Walk};
use crate::simd::{Kernel, Lanes};

/// So many groups are hashed before any is sorted. Otherwise each would wait for the hash of the
/// one before, where a load cannot pass a store whose address is unknown.
const RUN_GROUPS: usize = 32;

/// One thread's bucket of entries for each range.
pub(crate) struct Buckets {
    words: Vec<Word>,
    lengths: Vec<u32>,
    bucket_words: usize,
}

impl Buckets {
    /// Buckets of about `bytes` in all, unless that would leave them under three groups each.
    pub(crate) fn new(partition: &Partition, bytes: usize) -> Self {
        let width = partition.width();
        let affordable = bytes / partition.entry_bytes() / partition.ranges();
        // Off a power of two, so that the buckets' ends spread over the cache's sets.
        let bucket_words = affordable.saturating_sub(WORDS).max(3 * WORDS) * width;
        let words = bytemuck::zeroed_vec(partition.ranges() * bucket_words);
        Self { words, lengths: vec![0; partition.ranges()], bucket_words }
    }

    /// Adds the entries of `keys`, and returns their shape. A bucket that fills is given to `empty`
    /// with its range.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        partition: &Partition,
        keys: impl Keys,
        empty: impl FnMut(usize, &[Word]),
    ) -> Shape {
        let (Self { words, lengths, bucket_words }, hasher) = (self, &partition.prober.hasher);
        let range_blocks = partition.range_blocks;
        let sorter = Sorter { words, lengths, bucket_words: *bucket_words, range_blocks, empty };
        hasher
            .backend
            .run(Fill { sorter, partition, source: hasher.source::<_, true>(keys, true) })
            .shape
    }

    /// The entries that wait in the bucket of `range`.
    pub(crate) fn waiting(&self, range: usize) -> &[Word] {
        &self.words[range * self.bucket_words..][..self.lengths[range] as usize]
    }

    pub(crate) fn clear(&mut self) {
        self.lengths.fill(0);
    }
}

struct Fill<'a, S, F> {
    sorter: Sorter<'a, F>,
    partition: &'a Partition,
    source: S,
}

impl<S: DigestSource, F: FnMut(usize, &[Word])> Kernel for Fill<'_, S, F> {
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let Self { mut sorter, partition, mut source } = self;
        let (layout, route) = (partition.prober.layout, partition.route);
        let mut run = ArrayVec::<Located, RUN_GROUPS>::new();
        for first in (0..source.len()).step_by(RUN_GROUPS * WORDS) {
            run.clear();
            for start in (first..source.len()).step_by(WORDS).take(RUN_GROUPS) {
                let group = source.group(lanes, start);
                let position = layout.start(lanes, group.low, group.high);
                run.push(Located {
                    entries: layout.entries(lanes, &position),
                    low: lanes.store(group.low),
                    occupied: group.occupied,
                });
            }
            if route == Route::Picked {
                sorter.pick(lanes, &run);
                continue;
            }
            for &Located { entries: Entries { blocks, patterns: high }, low, occupied } in &run {
                if route == Route::Placed {
                    sorter.place(blocks, [low, high], occupied);
                    continue;
                }
                let mut position = layout.start(lanes, lanes.load(low), lanes.load(high));
                for step in 1..=layout.steps() {
                    let Entries { blocks, patterns } = layout.entries(lanes, &position);
                    let packed = lanes.or(
                        lanes.and(lanes.load(patterns), lanes.splat(!OFFSET_MASK)),
                        lanes.and(lanes.load(blocks), lanes.splat(sorter.range_blocks - 1)),
                    );
                    sorter.place(blocks, [lanes.store(packed)], occupied);
                    layout.advance(lanes, &mut position, step);
                }
            }
        }
        source.seen()
    }
}

/// A group's digests, whose high halves are the patterns of their first entries.
struct Located {
    entries: Entries,
    low: [u64; WORDS],
    occupied: Occupied,
}

/// [`Buckets`] as plain slices and numbers, which stay in registers.
struct Sorter<'a, F> {
    words: &'a mut [Word],
    lengths: &'a mut [u32],
    bucket_words: usize,
    range_blocks: u64,
    empty: F,
}

impl<F: FnMut(usize, &[Word])> Sorter<'_, F> {
    /// Lets each range take the digests whose blocks are in it.
    #[inline(always)]
    fn pick(&mut self, lanes: impl Lanes, run: &[Located]) {
        for range in 0..self.lengths.len() {
            let bucket = &mut self.words[range * self.bucket_words..][..self.bucket_words];
            let mut length = self.lengths[range] as usize;
            let first_block = lanes.splat(range as u64 * self.range_blocks);
            for Located { entries, low, occupied } in run {
                let offsets = lanes.sub(lanes.load(entries.blocks), first_block);
                let chosen = occupied.0 & lanes.below(offsets, self.range_blocks);
                let (mut lows, mut highs) = ([0; WORDS], [0; WORDS]);
                lanes.compress(lanes.load(*low), chosen, &mut lows);
                lanes.compress(lanes.load(entries.patterns), chosen, &mut highs);
                let pairs = lanes.interleave(lanes.load(lows), lanes.load(highs));
                bucket[length..][..2 * WORDS].copy_from_slice(bytemuck::cast_slice(&pairs));
                length += 2 * chosen.count_ones() as usize;
                if is_full::<2>(length, bucket.len()) {
                    (self.empty)(range, &bucket[..std::mem::take(&mut length)]);
                }
            }
            self.lengths[range] = length as u32;
        }
    }

    /// Puts the words of each occupied lane in the bucket of its block.
    #[inline(always)]
    fn place<const WIDTH: usize>(
        &mut self,
        blocks: [u64; WORDS],
        entries: [[u64; WORDS]; WIDTH],
        occupied: Occupied,
    ) {
        let range_bits = self.range_blocks.trailing_zeros();
        // All the places first, so that no load waits for the address of an entry's store.
        let (mut places, mut fullest) = ([0; WORDS], 0);
        occupied.for_each(
            #[inline(always)]
            |lane| {
                let range = (blocks[lane] >> range_bits) as usize;
                places[lane] = range * self.bucket_words + self.lengths[range] as usize;
                self.lengths[range] += WIDTH as u32;
                fullest = fullest.max(self.lengths[range]);
            },
        );
        occupied.for_each(
            #[inline(always)]
            |lane| {
                for (word, column) in self.words[places[lane]..][..WIDTH].iter_mut().zip(&entries) {
                    *word = column[lane].to_le_bytes();
                }
            },
        );
        if is_full::<WIDTH>(fullest as usize, self.bucket_words) {
            for range in blocks.map(|block| (block >> range_bits) as usize) {
                if is_full::<WIDTH>(self.lengths[range] as usize, self.bucket_words) {
                    let length = std::mem::take(&mut self.lengths[range]) as usize;
                    (self.empty)(range, &self.words[range * self.bucket_words..][..length]);
                }
            }
        }
    }
}

/// A bucket is full when it has no room for a whole group.
#[inline(always)]
fn is_full<const WIDTH: usize>(length: usize, bucket_words: usize) -> bool {
    length + WIDTH * WORDS > bucket_words
}
