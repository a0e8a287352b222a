//! xxh3-128 of eight 8-byte inputs at once. `xxhash-rust` hashes everything else, and the tests
//! hold the two to the same bits.

use super::Lanes;

/// Bytes 16..24 and 24..32 of xxh3's default secret, XORed.
const SECRET: u64 = 0xDB97_9083_E96D_D4DE ^ 0x1F67_B3B7_A4A4_4072;
/// xxh3's first prime plus four times the input's length.
const SPREAD: u64 = 0x9E37_79B1_85EB_CA87 + 4 * 8;
const LOW_MIX: u64 = 0x9FB2_1C65_1E98_DF25;
const HIGH_MIX: u64 = 0x1656_6791_9E37_79F9;

/// The low and high halves of the hash of each lane's little-endian bytes.
#[inline(always)]
pub(crate) fn xxh3_128_of_words<L: Lanes>(
    lanes: L,
    words: L::Vector,
    seed: u64,
) -> (L::Vector, L::Vector) {
    let seed = seed ^ u64::from((seed as u32).swap_bytes()) << 32;
    let keyed = lanes.xor(words, lanes.splat(SECRET.wrapping_add(seed)));
    let (low, high) = lanes.mul_wide(keyed, lanes.splat(SPREAD));
    let high = lanes.add(high, lanes.shl(low, 1));
    let low = lanes.xor(low, lanes.shr(high, 3));
    (avalanche(lanes, low, 35, LOW_MIX, 28), avalanche(lanes, high, 37, HIGH_MIX, 32))
}

#[inline(always)]
fn avalanche<L: Lanes>(
    lanes: L,
    value: L::Vector,
    before: u32,
    multiplier: u64,
    after: u32,
) -> L::Vector {
    let value = lanes.mul_low(lanes.xor(value, lanes.shr(value, before)), lanes.splat(multiplier));
    lanes.xor(value, lanes.shr(value, after))
}
