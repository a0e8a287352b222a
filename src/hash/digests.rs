//! The digests of a batch, kept for work that takes several passes over them.

use std::ops::Range;

use super::group::{DigestSource, Seen};
use super::hasher::KeyHasher;
use crate::block::WORDS;
use crate::key::{Digest, Keys, Kind, Parts, Shape, keys_from_fn};
use crate::simd::{Backend, Kernel, Lanes};

const LANE_NUMBERS: [u64; WORDS] = [0, 1, 2, 3, 4, 5, 6, 7];

/// Digests in their order, each with the position of its key.
#[derive(Clone, Debug, Default)]
pub(crate) struct Digests {
    /// The low halves, the high halves and the positions, with room for a whole last group.
    columns: [Vec<u64>; 3],
    length: usize,
}

impl Digests {
    /// Starts over with the keys of a batch whose parts it `accepts`, and returns their shape if
    /// they are to be `STORED`, or else their kinds alone.
    #[inline(always)]
    pub(crate) fn refill<const STORED: bool>(
        &mut self,
        hasher: &KeyHasher,
        keys: impl Keys,
        accepts: impl Fn(Parts) -> bool,
    ) -> Shape {
        let (packer, source) = (self.packer(keys.size()), hasher.source::<_, STORED>(keys, false));
        let shape;
        (self.length, shape) = hasher.backend.run(Refill { packer, source, accepts });
        shape
    }

    /// Starts over with these positions and digests.
    pub(crate) fn reset(&mut self, digests: &[(usize, Digest)]) {
        let [low, high, positions] = self.packer(digests.len()).columns;
        for (index, &(position, digest)) in digests.iter().enumerate() {
            (low[index], high[index]) = (digest.low, digest.high);
            positions[index] = position as u64;
        }
        self.length = digests.len();
    }

    /// The indices of the digests whose keys are at `positions`.
    pub(crate) fn indices_at(&self, positions: Range<usize>) -> Range<usize> {
        let index = |position: usize| self.positions().partition_point(|&it| it < position as u64);
        index(positions.start)..index(positions.end)
    }

    /// Starts over with those of `other` at `indices`.
    pub(crate) fn copy_from(
        &mut self,
        other: &Self,
        indices: impl ExactSizeIterator<Item = usize> + Clone,
    ) {
        for (ours, theirs) in self.packer(indices.len()).columns.into_iter().zip(&other.columns) {
            ours.iter_mut().zip(indices.clone()).for_each(|(word, index)| *word = theirs[index]);
        }
        self.length = indices.len();
    }

    /// A copy with no spare room.
    pub(crate) fn compacted(&self) -> Self {
        let mut copy = Self::default();
        copy.copy_from(self, 0..self.length);
        copy
    }

    /// Removes the digests for which `unwanted`, which is as long as they are, is true.
    pub(crate) fn remove(&mut self, backend: Backend, unwanted: &[bool]) {
        self.length = backend.run(Remove { packer: self.packer(self.length), unwanted });
    }

    pub(crate) fn remove_first(&mut self, count: usize) {
        self.columns.iter_mut().for_each(|column| column.copy_within(count..self.length, 0));
        self.length -= count;
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub(crate) fn low_halves(&self) -> &[u64] {
        &self.columns[0][..self.length]
    }

    #[inline(always)]
    pub(crate) fn positions(&self) -> &[u64] {
        &self.columns[2][..self.length]
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, Digest)> {
        let digest = self.reader();
        (0..).zip(self.positions()).map(move |(at, &position)| (position as usize, digest(at)))
    }

    /// The first `count` as keys. They all pass for text, so their owner has to track the kinds.
    #[inline(always)]
    pub(crate) fn first(&self, count: usize) -> impl Keys {
        let digest = self.reader();
        keys_from_fn(
            count,
            #[inline(always)]
            move |index| Some(digest(index)),
        )
    }

    /// Like [`first`](Self::first), for those at `indices`.
    #[inline(always)]
    pub(crate) fn at(&self, indices: &[u32]) -> impl Keys {
        let digest = self.reader();
        keys_from_fn(
            indices.len(),
            #[inline(always)]
            move |at| Some(digest(indices[at] as usize)),
        )
    }

    #[inline(always)]
    fn reader(&self) -> impl Fn(usize) -> Digest {
        let (low, high) = (self.low_halves(), &self.columns[1][..self.length]);
        #[inline(always)]
        move |index| Digest::new(Kind::Text, u128::from(high[index]) << 64 | u128::from(low[index]))
    }

    #[inline(always)]
    fn packer(&mut self, most: usize) -> Packer<'_> {
        let room = most.next_multiple_of(WORDS);
        if self.columns[0].len() < room {
            self.columns.iter_mut().for_each(|column| column.resize(room, 0));
        }
        Packer { columns: self.columns.each_mut().map(|column| &mut column[..room]), length: 0 }
    }
}

/// Writes chosen lanes to the columns, from their start.
struct Packer<'a> {
    columns: [&'a mut [u64]; 3],
    length: usize,
}

impl Packer<'_> {
    #[inline(always)]
    fn push<L: Lanes>(&mut self, lanes: L, values: [L::Vector; 3], chosen: u8) {
        for (column, values) in self.columns.iter_mut().zip(values) {
            let out = column[self.length..].first_chunk_mut().expect("there is room for a group");
            if L::COMPRESSES_AT_ONCE || chosen != u8::MAX {
                lanes.compress(values, chosen, out);
            } else {
                *out = lanes.store(values);
            }
        }
        self.length += chosen.count_ones() as usize;
    }
}

struct Refill<'a, S, F> {
    packer: Packer<'a>,
    source: S,
    accepts: F,
}

impl<S: DigestSource<Seen = Seen>, F: Fn(Parts) -> bool> Kernel for Refill<'_, S, F> {
    type Output = (usize, Shape);

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> (usize, Shape) {
        let (Self { mut packer, mut source, accepts }, mut start) = (self, 0);
        while start < source.len() {
            let group = source.group(lanes, start);
            let positions = lanes.add(lanes.splat(start as u64), lanes.load(LANE_NUMBERS));
            let chosen = group.occupied.0 & group.parts.lanes_where(&accepts);
            packer.push(lanes, [group.low, group.high, positions], chosen);
            start += WORDS;
        }
        (packer.length, source.seen().shape)
    }
}

struct Remove<'a> {
    packer: Packer<'a>,
    unwanted: &'a [bool],
}

impl Kernel for Remove<'_> {
    type Output = usize;

    #[inline(always)]
    fn run(self, lanes: impl Lanes) -> usize {
        /// Multiplying by it gathers the low bit of each byte in the top byte.
        const GATHER_BITS: u64 = 0x0102_0408_1020_4080;
        let Self { mut packer, unwanted } = self;
        let (groups, rest) = bytemuck::cast_slice::<_, u8>(unwanted).as_chunks::<WORDS>();
        let mut last = [1; WORDS];
        last[..rest.len()].copy_from_slice(rest);
        for index in 0..unwanted.len().div_ceil(WORDS) {
            let bytes = u64::from_le_bytes(*groups.get(index).unwrap_or(&last));
            let mut values = [lanes.splat(0); 3];
            for (values, column) in values.iter_mut().zip(&packer.columns) {
                *values = lanes.load(column.as_chunks().0[index]);
            }
            packer.push(lanes, values, !((bytes.wrapping_mul(GATHER_BITS) >> 56) as u8));
        }
        packer.length
    }
}
