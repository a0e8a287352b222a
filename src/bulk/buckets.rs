//! Hashing keys and sorting them into a bucket for each range of a partition.

use super::partition::{OFFSET_MASK, Partition, Route, Word};
use crate::block::WORDS;
use crate::hash::{DigestSource, Occupied};
use crate::key::{Keys, Kinds};
use crate::layout::{Entries, Walk};
use crate::simd::{Kernel, Lanes};

/// More would not amortise emptying a bucket any better, and would fall out of the cache.
const MOST_ENTRIES: usize = 1024;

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
        let affordable = (bytes / size_of::<Word>() / width / partition.ranges()).min(MOST_ENTRIES);
        // Off a power of two, so that the buckets' ends spread over the cache's sets.
        let bucket_words = affordable.saturating_sub(WORDS).max(3 * WORDS) * width;
        let words = bytemuck::zeroed_vec(partition.ranges() * bucket_words);
        Self { words, lengths: vec![0; partition.ranges()], bucket_words }
    }

    /// Adds the entries of `keys`, and returns their kinds. A bucket that fills is given to `empty`
    /// with its range.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        partition: &Partition,
        keys: impl Keys,
        empty: impl FnMut(usize, &[Word]),
    ) -> Kinds {
        let (Self { words, lengths, bucket_words }, hasher) = (self, &partition.prober.hasher);
        let range_blocks = partition.range_blocks;
        let sorter = Sorter { words, lengths, bucket_words: *bucket_words, range_blocks, empty };
        hasher.backend.run(Fill { sorter, partition, source: hasher.source(keys, true) }).kinds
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
        for start in (0..source.len()).step_by(WORDS) {
            let group = source.group(lanes, start);
            let mut position = layout.start(lanes, group.low, group.high);
            let Entries { blocks, .. } = layout.entries(lanes, &position);
            let digests = [lanes.store(group.low), lanes.store(group.high)];
            match route {
                Route::Picked => sorter.pick(lanes, blocks, digests, group.occupied),
                Route::Placed => sorter.place(blocks, digests, group.occupied),
                Route::Packed => {
                    for step in 1..=layout.steps() {
                        let Entries { blocks, patterns } = layout.entries(lanes, &position);
                        let packed = lanes.or(
                            lanes.and(lanes.load(patterns), lanes.splat(!OFFSET_MASK)),
                            lanes.and(lanes.load(blocks), lanes.splat(sorter.range_blocks - 1)),
                        );
                        sorter.place(blocks, [lanes.store(packed)], group.occupied);
                        layout.advance(lanes, &mut position, step);
                    }
                }
            }
        }
        source.seen()
    }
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
    fn pick(
        &mut self,
        lanes: impl Lanes,
        blocks: [u64; WORDS],
        [low, high]: [[u64; WORDS]; 2],
        Occupied(mut left): Occupied,
    ) {
        for range in 0..self.lengths.len() {
            let chosen =
                left & lanes.below(lanes.load(blocks), (range as u64 + 1) * self.range_blocks);
            left &= !chosen;
            let (mut lows, mut highs) = ([0; WORDS], [0; WORDS]);
            lanes.compress(lanes.load(low), chosen, &mut lows);
            lanes.compress(lanes.load(high), chosen, &mut highs);
            let pairs = lanes.interleave(lanes.load(lows), lanes.load(highs));
            let end = range * self.bucket_words + self.lengths[range] as usize;
            self.words[end..][..2 * WORDS].copy_from_slice(bytemuck::cast_slice(&pairs));
            self.lengths[range] += 2 * chosen.count_ones();
            self.empty_if_full::<2>(range);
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
        // All the places first: a load cannot always pass a store whose address is unknown.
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
        if self.is_full::<WIDTH>(fullest) {
            for block in blocks {
                self.empty_if_full::<WIDTH>((block >> range_bits) as usize);
            }
        }
    }

    /// A bucket is full when it has no room for a whole group.
    #[inline(always)]
    fn is_full<const WIDTH: usize>(&self, length: u32) -> bool {
        length as usize + WIDTH * WORDS > self.bucket_words
    }

    #[inline(always)]
    fn empty_if_full<const WIDTH: usize>(&mut self, range: usize) {
        if self.is_full::<WIDTH>(self.lengths[range]) {
            let length = std::mem::take(&mut self.lengths[range]) as usize;
            (self.empty)(range, &self.words[range * self.bucket_words..][..length]);
        }
    }
}
