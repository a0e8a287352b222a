//! The one partitioner: keys to entries, sorted by the range of the table that they fall in.
//!
//! An entry is one word: a pattern, with the block's offset in its range in the spare bits.

use crate::block::{Block, SPARE_PATTERN_BITS, WORDS};
use crate::hash::DigestSource;
use crate::key::{Digest, Keys, Kind, Kinds, keys_from_fn};
use crate::layout::{Entries, Walk};
use crate::probe::Prober;
use crate::simd::{Kernel, Lanes};

/// The bits of an entry that hold its offset.
const OFFSET_MASK: u64 = (1 << SPARE_PATTERN_BITS) - 1;

/// A little-endian word of an entry, at any alignment, since it may come from a message.
pub(crate) type Word = [u8; 8];

/// A table cut into ranges of equal length, but for the last.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) prober: Prober,
    /// A range holds 2^`range_bits` blocks.
    range_bits: u32,
}

impl Partition {
    /// Into at least `ranges`, if the table has so many blocks.
    pub(crate) fn new(prober: Prober, ranges: u64) -> Self {
        let range_bits = (prober.layout.blocks / ranges).max(1).ilog2().min(SPARE_PATTERN_BITS);
        Self { prober, range_bits }
    }

    pub(crate) fn range_blocks(&self) -> usize {
        1 << self.range_bits
    }

    pub(crate) fn ranges(&self) -> usize {
        self.prober.layout.blocks.div_ceil(1 << self.range_bits) as usize
    }

    /// Sets the entries of one range in `blocks`, which are that range of the table.
    pub(crate) fn set(&self, blocks: &mut [Block], words: &[Word]) {
        let entry = |at| Digest::new(Kind::Text, u64::from_le_bytes(words[at]).into());
        let entries = keys_from_fn(
            words.len(),
            #[inline(always)]
            |at| Some(entry(at)),
        );
        self.prober.insert_far(Unpack, blocks, entries);
    }
}

/// The walk of a packed entry, given as the low half of a digest.
#[derive(Clone, Copy)]
struct Unpack;

impl Walk for Unpack {
    type Position<L: Lanes> = L::Vector;

    #[inline(always)]
    fn start<L: Lanes>(self, _: L, entries: L::Vector, _: L::Vector) -> L::Vector {
        entries
    }

    #[inline(always)]
    fn entries<L: Lanes>(self, lanes: L, entries: &L::Vector) -> Entries {
        Entries::new(lanes, lanes.and(*entries, lanes.splat(OFFSET_MASK)), *entries)
    }
}

/// One thread's bucket of entries for each range.
pub(crate) struct Buckets {
    words: Vec<Word>,
    lengths: Vec<u32>,
    bucket_words: usize,
}

impl Buckets {
    /// Buckets of about `bytes` in all, unless that would leave them under three groups each.
    pub(crate) fn new(partition: &Partition, bytes: usize) -> Self {
        /// More would not amortise emptying one any better, and would fall out of the cache.
        const MOST_WORDS: usize = 768;
        let affordable = (bytes / size_of::<Word>() / partition.ranges()).min(MOST_WORDS);
        // Off a power of two, so that the buckets' ends spread over the cache's sets.
        let bucket_words = affordable.saturating_sub(WORDS).max(3 * WORDS);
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
        let hasher = &partition.prober.hasher;
        let source = hasher.source(keys, true);
        hasher.backend.run(Fill { buckets: self, partition, source, empty }).kinds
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
    buckets: &'a mut Buckets,
    partition: &'a Partition,
    source: S,
    empty: F,
}

impl<S: DigestSource, F: FnMut(usize, &[Word])> Kernel for Fill<'_, S, F> {
    type Output = S::Seen;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> S::Seen {
        let Self { buckets, partition, source, mut empty } = self;
        let (words, lengths) = (buckets.words.as_mut_slice(), buckets.lengths.as_mut_slice());
        let (range_bits, bucket_words) = (partition.range_bits, buckets.bucket_words);
        let in_range = (1 << range_bits) - 1;
        crate::probe::for_each_slot(
            lanes,
            partition.prober.layout,
            source,
            #[inline(always)]
            |slot| {
                let Entries { blocks, patterns } = slot.entries;
                // All the places first: a load cannot always pass a store whose address is unknown.
                let (mut places, mut fullest) = ([0; WORDS], 0);
                slot.occupied.for_each(
                    #[inline(always)]
                    |lane| {
                        let range = (blocks[lane] >> range_bits) as usize;
                        places[lane] = range * bucket_words + lengths[range] as usize;
                        lengths[range] += 1;
                        fullest = fullest.max(lengths[range]);
                    },
                );
                slot.occupied.for_each(
                    #[inline(always)]
                    |lane| {
                        words[places[lane]] =
                            (patterns[lane] & !OFFSET_MASK | blocks[lane] & in_range).to_le_bytes();
                    },
                );
                // A bucket is full when it has no room for a whole group.
                let is_full = |length: u32| length as usize + WORDS > bucket_words;
                if is_full(fullest) {
                    for range in blocks.map(|block| (block >> range_bits) as usize) {
                        if is_full(lengths[range]) {
                            let length = std::mem::take(&mut lengths[range]) as usize;
                            empty(range, &words[range * bucket_words..][..length]);
                        }
                    }
                }
            },
        )
    }
}
