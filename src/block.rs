//! The cache line that a filter is made of, and the bits that a pattern picks in it.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicU64;

/// The words in a block, which is also the number of lanes in a vector.
pub(crate) const WORDS: usize = 8;

pub(crate) const BLOCK_BYTES: usize = size_of::<Block>();

/// The bits of a pattern that pick one bit of a word.
pub(crate) const SLICE_BITS: u64 = 6;

/// How far to shift a pattern right to bring each word's 6-bit slice to the bottom.
pub(crate) const SLICE_SHIFTS: [u64; WORDS] = [58, 52, 46, 40, 34, 28, 22, 16];

/// The low bits of a pattern, which no slice uses.
pub(crate) const SPARE_PATTERN_BITS: u32 = 16;

#[cfg(target_endian = "big")]
compile_error!(
    "blocks are mapped from little-endian files, so big-endian targets are not supported"
);

/// One cache line. A key sets one bit in each word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(64))]
pub(crate) struct Block(pub(crate) [u64; WORDS]);

// SAFETY: a block is 64 bytes of integers with no padding, so every bit pattern is valid.
unsafe impl bytemuck::Zeroable for Block {}
// SAFETY: as above.
unsafe impl bytemuck::Pod for Block {}

/// The same cache line while threads share it. `W` is `AtomicU64` outside the model checker.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct AtomicBlock<W = AtomicU64>(pub(crate) [W; WORDS]);
