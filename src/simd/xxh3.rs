//! xxh3-128 of eight inputs at once, for the lengths where that is several times faster than
//! one by one. `xxhash-rust` hashes everything else, and the tests hold the two to the same bits.

use std::ops::RangeInclusive;

use xxhash_rust::const_xxh3::const_custom_default_secret;

use super::Lanes;
use crate::block::WORDS;

/// The lengths that xxh3 hashes in up to four rounds of 32 bytes.
pub(crate) const MEDIUM_BYTES: RangeInclusive<usize> = 17..=128;

pub(super) const PRIME_1: u64 = 0x9E37_79B1_85EB_CA87;
pub(super) const PRIME_2: u64 = 0xC2B2_AE3D_27D4_EB4F;
const PRIME_4: u64 = 0x85EB_CA77_C2B2_AE63;

const SECRET_WORDS: [u64; 24] = bytemuck::must_cast(const_custom_default_secret(0));

/// The low and high halves of the hash of each lane's eight little-endian bytes.
#[inline(always)]
pub(crate) fn xxh3_128_of_words<L: Lanes>(
    lanes: L,
    words: L::Vector,
    seed: u64,
) -> (L::Vector, L::Vector) {
    of_4_to_8(lanes, words, lanes.splat(8), seed)
}

/// From the first and the last four bytes.
#[inline(always)]
pub(super) fn of_4_to_8<L: Lanes>(
    lanes: L,
    ends: L::Vector,
    lengths: L::Vector,
    seed: u64,
) -> State<L> {
    /// Bytes 16..24 and 24..32 of the default secret, XORed.
    const SECRET: u64 = 0xDB97_9083_E96D_D4DE ^ 0x1F67_B3B7_A4A4_4072;
    let seed = seed ^ u64::from((seed as u32).swap_bytes()) << 32;
    let keyed = lanes.xor(ends, lanes.splat(SECRET.wrapping_add(seed)));
    let (low, high) = lanes.mul_wide(keyed, lanes.add(lanes.splat(PRIME_1), lanes.shl(lengths, 2)));
    let high = lanes.add(high, lanes.shl(low, 1));
    let low = lanes.xor(low, lanes.shr(high, 3));
    (scramble(lanes, low, 35, 0x9FB2_1C65_1E98_DF25, 28), avalanche(lanes, high))
}

/// The same for texts of [`MEDIUM_BYTES`].
///
/// Each round mixes 16 bytes from the front and 16 from the back, from the middle outwards.
#[inline(always)]
pub(crate) fn xxh3_128_of_medium<L: Lanes>(
    lanes: L,
    texts: [&[u8]; WORDS],
    seed: u64,
) -> (L::Vector, L::Vector) {
    let mut lengths = [0; WORDS];
    for (length, text) in lengths.iter_mut().zip(texts) {
        *length = text.len() as u64;
    }
    let lengths = lanes.load(lengths);
    let mut state = (lanes.mul_low(lengths, lanes.splat(PRIME_1)), lanes.splat(0));
    macro_rules! rounds {
        ($($index:literal)+) => {$(
            let too_short = lanes.below(lengths, 32 * $index + 1);
            if too_short != u8::MAX {
                let next = round::<L, $index>(lanes, state, texts, seed);
                state = if too_short == 0 { next } else { where_longer(lanes, lengths, 32 * $index, next, state) };
            }
        )+};
    }
    rounds!(3 2 1);
    let (low, high) = round::<L, 0>(lanes, state, texts, seed);
    let mixed = lanes
        .add(lanes.mul_low(low, lanes.splat(PRIME_1)), lanes.mul_low(high, lanes.splat(PRIME_4)));
    let mixed = lanes
        .add(mixed, lanes.mul_low(lanes.sub(lengths, lanes.splat(seed)), lanes.splat(PRIME_2)));
    (avalanche(lanes, lanes.add(low, high)), lanes.sub(lanes.splat(0), avalanche(lanes, mixed)))
}

pub(crate) type State<L> = (<L as Lanes>::Vector, <L as Lanes>::Vector);

#[inline(always)]
fn round<L: Lanes, const INDEX: usize>(
    lanes: L,
    (low, high): State<L>,
    texts: [&[u8]; WORDS],
    seed: u64,
) -> State<L> {
    // A text too short for this round gives anything; its result is not used.
    let (mut fronts, mut backs) = ([&[0; 16]; WORDS], [&[0; 16]; WORDS]);
    for (lane, text) in texts.into_iter().enumerate() {
        let skipped = (16 * INDEX).min(text.len() - 16);
        fronts[lane] = text[skipped..].first_chunk().unwrap_or(fronts[lane]);
        backs[lane] = text[..text.len() - skipped].last_chunk().unwrap_or(backs[lane]);
    }
    let (front, back) = (lanes.load_pairs(fronts), lanes.load_pairs(backs));
    let keys = &SECRET_WORDS[4 * INDEX..];
    (
        lanes.xor(
            lanes.add(
                low,
                fold(lanes, front, keys[0].wrapping_add(seed), keys[1].wrapping_sub(seed)),
            ),
            lanes.add(back.0, back.1),
        ),
        lanes.xor(
            lanes.add(
                high,
                fold(lanes, back, keys[2].wrapping_add(seed), keys[3].wrapping_sub(seed)),
            ),
            lanes.add(front.0, front.1),
        ),
    )
}

#[inline(always)]
fn fold<L: Lanes>(
    lanes: L,
    (first, second): State<L>,
    first_key: u64,
    second_key: u64,
) -> L::Vector {
    let first = lanes.xor(first, lanes.splat(first_key));
    let (low, high) = lanes.mul_wide(first, lanes.xor(second, lanes.splat(second_key)));
    lanes.xor(low, high)
}

/// `longer` in the lanes whose length is above `bytes`, and `other` in the rest.
#[inline(always)]
fn where_longer<L: Lanes>(
    lanes: L,
    lengths: L::Vector,
    bytes: u64,
    longer: State<L>,
    other: State<L>,
) -> State<L> {
    let chosen = lanes.sub(lanes.splat(0), lanes.shr(lanes.sub(lanes.splat(bytes), lengths), 63));
    (
        lanes.xor(other.0, lanes.and(chosen, lanes.xor(other.0, longer.0))),
        lanes.xor(other.1, lanes.and(chosen, lanes.xor(other.1, longer.1))),
    )
}

#[inline(always)]
pub(super) fn avalanche<L: Lanes>(lanes: L, value: L::Vector) -> L::Vector {
    scramble(lanes, value, 37, 0x1656_6791_9E37_79F9, 32)
}

#[inline(always)]
pub(super) fn scramble<L: Lanes>(
    lanes: L,
    value: L::Vector,
    before: u32,
    multiplier: u64,
    after: u32,
) -> L::Vector {
    let value = lanes.mul_low(lanes.xor(value, lanes.shr(value, before)), lanes.splat(multiplier));
    lanes.xor(value, lanes.shr(value, after))
}
