//! Whole filters as sets: union, intersection, equality.

use std::ops::{BitAndAssign, BitOrAssign};

use super::BloomFilter;
use crate::block::Block;
use crate::bulk::{PIECE_BLOCKS, map_pieces};
use crate::error::Result;
use crate::layout::Header;

/// How [`BloomFilter::merge_file`] combines two filters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// Keep the keys of either.
    Union,
    /// Keep the keys of both.
    Intersection,
}

impl Combine {
    pub(crate) fn blocks(self, ours: &mut [Block], theirs: &[Block]) {
        let words = bytemuck::cast_slice_mut::<_, u64>(ours)
            .iter_mut()
            .zip(bytemuck::cast_slice::<_, u64>(theirs));
        match self {
            Self::Union => words.for_each(|(ours, theirs)| *ours |= theirs),
            Self::Intersection => words.for_each(|(ours, theirs)| *ours &= theirs),
        }
    }

    pub(crate) fn headers(self, ours: &mut Header, theirs: &Header) {
        *ours = ours.holding(match self {
            Self::Union => ours.shape | theirs.shape,
            Self::Intersection => ours.shape & theirs.shape,
        });
        ours.tokens |= theirs.tokens;
    }
}

impl BloomFilter {
    /// Adds every key of `other`, which gives the bits of one filter built from both sets of keys.
    /// Fails, and changes nothing, if the specs differ.
    pub fn union(&mut self, other: &Self) -> Result<()> {
        self.combine(other, Combine::Union)
    }

    /// Keeps the keys that `other` holds too. A key of only one filter is then found at the other
    /// filter's rate. Fails, and changes nothing, if the specs differ.
    pub fn intersect(&mut self, other: &Self) -> Result<()> {
        self.combine(other, Combine::Intersection)
    }

    /// Removes every key.
    pub fn clear(&mut self) {
        map_pieces(self.blocks.chunks_mut(PIECE_BLOCKS), bytemuck::fill_zeroes);
        self.header = self.header.emptied();
    }

    fn combine(&mut self, other: &Self, how: Combine) -> Result<()> {
        self.header.spec.check_combines_with(&other.header.spec)?;
        map_pieces(
            self.blocks.chunks_mut(PIECE_BLOCKS).zip(other.blocks.chunks(PIECE_BLOCKS)),
            |(ours, theirs)| how.blocks(ours, theirs),
        );
        how.headers(&mut self.header, &other.header);
        self.provenance.absorb(&other.provenance);
        Ok(())
    }
}

/// [`BloomFilter::union`], which panics if the specs differ.
impl BitOrAssign<&Self> for BloomFilter {
    #[track_caller]
    fn bitor_assign(&mut self, other: &Self) {
        if let Err(error) = self.union(other) {
            panic!("{error}");
        }
    }
}

/// [`BloomFilter::intersect`], which panics if the specs differ.
impl BitAndAssign<&Self> for BloomFilter {
    #[track_caller]
    fn bitand_assign(&mut self, other: &Self) {
        if let Err(error) = self.intersect(other) {
            panic!("{error}");
        }
    }
}

/// Filters are equal if their specs and their bits are, so that they answer every query alike.
impl PartialEq for BloomFilter {
    fn eq(&self, other: &Self) -> bool {
        let pieces = self.blocks.chunks(PIECE_BLOCKS).zip(other.blocks.chunks(PIECE_BLOCKS));
        self.header.spec == other.header.spec
            && !map_pieces(pieces, |(ours, theirs)| ours == theirs).contains(&false)
    }
}

impl Eq for BloomFilter {}
