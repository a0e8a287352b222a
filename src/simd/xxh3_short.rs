//! xxh3-128 of eight texts of 1 to 16 bytes at once. It takes AVX-512, whose masked loads read a
//! text of any such length without a branch and without touching the bytes after it.

use std::arch::x86_64::*;

use super::Lanes;
use super::avx512::Avx512;
use super::xxh3::{PRIME_1, PRIME_2, State, avalanche, of_4_to_8, scramble};
use crate::block::WORDS;

const PRIME_3: u64 = 0x1656_67B1_9E37_79F9;
const PRIME_32_2: u64 = 0x85EB_CA77;

/// See [`Lanes::xxh3_128_of_short`].
#[inline(always)]
pub(super) fn xxh3_128_of_short(
    lanes: Avx512,
    texts: [&[u8]; WORDS],
    seed: u64,
) -> Option<(State<Avx512>, u8)> {
    // SAFETY: `lanes` proves AVX-512 and BMI2, and each load is masked to the length of its text.
    unsafe {
        let (mut lengths, mut starts) = ([0; WORDS], [[0; 16]; WORDS]);
        for (lane, text) in texts.into_iter().enumerate() {
            lengths[lane] = text.len() as u64;
            // Only the low byte of a length counts here, which never reads further.
            let mask = _bzhi_u32(u32::MAX, text.len() as u32) as u16;
            starts[lane] = bytemuck::cast(_mm_maskz_loadu_epi8(mask, text.as_ptr().cast()));
        }
        let lengths = lanes.load(lengths);
        let up_to = |bytes| lanes.below(lanes.sub(lengths, lanes.splat(1)), bytes);
        let (up_to_3, up_to_8, short) = (up_to(3), up_to(8), up_to(16));
        if short.count_ones() < WORDS as u32 / 2 {
            return None;
        }
        let (first, second) = lanes.load_pairs(starts.each_ref());
        let bits = lanes.shl(lengths, 3);
        let mut hashes = (first, second);
        let mut take = |chosen: u8, (low, high)| {
            hashes = (
                _mm512_mask_mov_epi64(hashes.0, chosen, low),
                _mm512_mask_mov_epi64(hashes.1, chosen, high),
            );
        };
        if short != up_to_8 {
            let last = lanes.or(
                _mm512_srlv_epi64(first, lanes.sub(bits, lanes.splat(64))),
                _mm512_sllv_epi64(second, lanes.sub(lanes.splat(128), bits)),
            );
            take(u8::MAX, of_9_to_16(lanes, first, last, lengths, seed));
        }
        if up_to_8 != up_to_3 {
            let last = _mm512_srlv_epi64(first, lanes.sub(bits, lanes.splat(32)));
            let ends =
                lanes.or(lanes.and(first, lanes.splat(u32::MAX.into())), lanes.shl(last, 32));
            take(up_to_8, of_4_to_8(lanes, ends, lengths, seed));
        }
        if up_to_3 != 0 {
            take(up_to_3, of_1_to_3(lanes, first, lengths, seed));
        }
        Some((hashes, short))
    }
}

#[inline(always)]
fn of_1_to_3(lanes: Avx512, bytes: __m512i, lengths: __m512i, seed: u64) -> State<Avx512> {
    /// Bytes 0..16 of the default secret, as four words XORed in pairs.
    const SECRET: [u64; 2] = [0x396C_FEB8 ^ 0xBE4B_A423, 0x2C81_017C ^ 0x1CAD_21F7];
    // SAFETY: `lanes` proves AVX-512.
    let (combined, turned) = unsafe {
        let middle = _mm512_srlv_epi64(bytes, lanes.shl(lanes.shr(lengths, 1), 3));
        let last = _mm512_srlv_epi64(bytes, lanes.shl(lanes.sub(lengths, lanes.splat(1)), 3));
        let byte = lanes.splat(0xFF);
        let upper = lanes.or(lanes.and(bytes, byte), lanes.shl(lanes.and(middle, byte), 8));
        let combined = lanes.or(lanes.or(last, lanes.shl(lengths, 8)), lanes.shl(upper, 16));
        (combined, _mm512_rol_epi32::<13>(lanes.shr(swap_bytes(lanes, combined), 32)))
    };
    (
        xxh64_avalanche(lanes, lanes.xor(combined, lanes.splat(SECRET[0].wrapping_add(seed)))),
        xxh64_avalanche(lanes, lanes.xor(turned, lanes.splat(SECRET[1].wrapping_sub(seed)))),
    )
}

/// From the first and the last eight bytes.
#[inline(always)]
fn of_9_to_16(
    lanes: Avx512,
    first: __m512i,
    last: __m512i,
    lengths: __m512i,
    seed: u64,
) -> State<Avx512> {
    /// Bytes 32..64 of the default secret, as four words XORed in pairs.
    const SECRET: [u64; 2] = [
        0x78E5_C0CC_4EE6_79CB ^ 0x2172_FFCC_7DD0_5A82,
        0x8E24_43F7_7446_08B8 ^ 0x4C26_3A81_E690_35E0,
    ];
    let keyed = lanes.xor(lanes.xor(first, last), lanes.splat(SECRET[0].wrapping_sub(seed)));
    let (low, high) = lanes.mul_wide(keyed, lanes.splat(PRIME_1));
    let low = lanes.add(low, lanes.shl(lanes.sub(lengths, lanes.splat(1)), 54));
    let last = lanes.xor(last, lanes.splat(SECRET[1].wrapping_add(seed)));
    let high =
        lanes.add(high, lanes.add(last, lanes.mul_halves(last, lanes.splat(PRIME_32_2 - 1))));
    let (low, carried) =
        lanes.mul_wide(lanes.xor(low, swap_bytes(lanes, high)), lanes.splat(PRIME_2));
    let high = lanes.add(carried, lanes.mul_low(high, lanes.splat(PRIME_2)));
    (avalanche(lanes, low), avalanche(lanes, high))
}

#[inline(always)]
fn xxh64_avalanche(lanes: Avx512, value: __m512i) -> __m512i {
    let value = lanes.mul_low(scramble(lanes, value, 33, PRIME_2, 29), lanes.splat(PRIME_3));
    lanes.xor(value, lanes.shr(value, 32))
}

#[inline(always)]
fn swap_bytes(lanes: Avx512, words: __m512i) -> __m512i {
    const EVEN: u64 = 0x0001_0203_0405_0607;
    const ODD: u64 = 0x0809_0A0B_0C0D_0E0F;
    // SAFETY: `lanes` proves AVX-512.
    unsafe { _mm512_shuffle_epi8(words, lanes.load([EVEN, ODD, EVEN, ODD, EVEN, ODD, EVEN, ODD])) }
}
