//! Keys made from numbers, so that any key can be made again and none needs keeping.

use std::fmt;

#[derive(Clone, Copy, PartialEq)]
pub enum KeyType {
    Integer,
    /// Printable bytes of this length.
    Text(usize),
    /// Printable bytes of unpredictable length, from 8 to 71.
    Mixed,
}

impl fmt::Display for KeyType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer => f.write_str("u64"),
            Self::Text(length) => write!(f, "{length}B"),
            Self::Mixed => f.write_str("mixed"),
        }
    }
}

/// A slice of bytes that C++ can read.
#[repr(C)]
pub struct TextView {
    start: *const u8,
    length: usize,
}

/// Keys in memory, ready to be timed.
#[derive(Clone, Copy)]
pub enum Batch<'a> {
    Integers(&'a [u64]),
    /// The same keys as Rust slices and as views.
    Text(&'a [&'a [u8]], &'a [TextView]),
}

/// Evaluates `$body` with `$keys` bound to the slice in a [`Batch`], whatever its type.
macro_rules! with_slice {
    ($batch:expr, |$keys:ident| $body:expr) => {
        match $batch {
            $crate::keys::Batch::Integers($keys) => $body,
            $crate::keys::Batch::Text($keys, _) => $body,
        }
    };
}
pub(crate) use with_slice;

/// One step of SplitMix64: a bijection, so different numbers give different integer keys.
pub fn scramble(number: u64) -> u64 {
    let mut bits = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

/// Makes the key of each number, and lends them to `visit`.
pub fn with_batch<T>(
    key_type: KeyType,
    numbers: impl Iterator<Item = u64>,
    visit: impl FnOnce(Batch<'_>) -> T,
) -> T {
    let seeds: Vec<u64> = numbers.map(scramble).collect();
    let (shortest, spread) = match key_type {
        KeyType::Integer => return visit(Batch::Integers(&seeds)),
        KeyType::Text(length) => (length, 0),
        KeyType::Mixed => (8, 63),
    };
    let length = |seed: u64| shortest + (seed as usize & spread);
    let mut text = Vec::with_capacity(seeds.len() * (shortest + spread) + 8);
    for &seed in &seeds {
        let end = text.len() + length(seed);
        for word in 0..length(seed).div_ceil(8) as u64 {
            let printable = scramble(seed ^ word) & 0x3f3f_3f3f_3f3f_3f3f | 0x4040_4040_4040_4040;
            text.extend_from_slice(&printable.to_le_bytes());
        }
        text.truncate(end);
    }
    let mut rest = text.as_slice();
    let slices: Vec<&[u8]> = seeds
        .iter()
        .map(|&seed| rest.split_off(..length(seed)).expect("every key was written"))
        .collect();
    let views: Vec<_> =
        slices.iter().map(|key| TextView { start: key.as_ptr(), length: key.len() }).collect();
    visit(Batch::Text(&slices, &views))
}
