//! The cache line that a filter is made of, and the bits that a pattern picks in it.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The words in a block, which is also the number of lanes in a vector.
pub(crate) const WORDS: usize = 8;

pub(crate) const BLOCK_BYTES: usize = size_of::<Block>();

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

/// The same cache line while threads share it. Relaxed ordering is enough for its words: bits are
/// only ever set, and publish no other data.
#[derive(Debug, Default)]
#[repr(C, align(64))]
pub(crate) struct AtomicBlock(pub(crate) [AtomicU64; WORDS]);

impl AtomicBlock {
    #[inline(always)]
    pub(crate) fn words(&self) -> [u64; WORDS] {
        self.0.each_ref().map(|word| word.load(Relaxed))
    }
}

/// A block in someone else's bytes, at any alignment.
pub(crate) type StoredBlock = [u8; BLOCK_BYTES];

/// Declares a struct that is stored as its bytes. It does not build if the struct has padding.
macro_rules! plain_data {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        $visibility struct $name { $($(#[$field_doc])* $field: $type,)+ }

        #[allow(unsafe_code)]
        const _: () = {
            assert!(size_of::<$name>() == 0 $(+ size_of::<$type>())+);
            // SAFETY: any bits are valid for each field, and the fields fill the struct.
            unsafe impl bytemuck::Zeroable for $name where $($type: bytemuck::Pod),+ {}
            // SAFETY: as above.
            unsafe impl bytemuck::Pod for $name where $($type: bytemuck::Pod),+ {}
        };
    };
}
pub(crate) use plain_data;
