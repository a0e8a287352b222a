//! The AVX-512 back end: a vector is one register.

use std::arch::asm;
use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::xxh3::State;
use super::{Kernel, Lanes};
use crate::block::{AtomicBlock, SLICE_SHIFTS, WORDS};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(Avx2);

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512bw");
        Avx2::detect().filter(|_| supported).map(Self)
    }

    #[inline(always)]
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx512bw,bmi1,bmi2,popcnt")]
        fn enabled<K: Kernel>(lanes: Avx512, kernel: K) -> K::Output {
            kernel.run(lanes)
        }
        // SAFETY: `self` exists only if `detect` found these features.
        unsafe { enabled(self, kernel) }
    }
}

macro_rules! one_instruction {
    ($($method:ident($b:ident: $type:ty) => $intrinsic:ident($operand:expr);)+) => {$(
        #[inline(always)]
        fn $method(self, a: __m512i, $b: $type) -> __m512i {
            // SAFETY: `self` proves AVX-512.
            unsafe { $intrinsic(a, $operand) }
        }
    )+};
}

impl Lanes for Avx512 {
    type Vector = __m512i;

    const COMPRESSES_AT_ONCE: bool = true;

    one_instruction! {
        add(b: __m512i) => _mm512_add_epi64(b);
        sub(b: __m512i) => _mm512_sub_epi64(b);
        and(b: __m512i) => _mm512_and_si512(b);
        or(b: __m512i) => _mm512_or_si512(b);
        xor(b: __m512i) => _mm512_xor_si512(b);
        min(b: __m512i) => _mm512_min_epu64(b);
        shl_each(b: __m512i) => _mm512_sllv_epi64(b);
        shr_each(b: __m512i) => _mm512_srlv_epi64(b);
        mul_halves(b: __m512i) => _mm512_mul_epu32(b);
        mul_low(b: __m512i) => _mm512_mullo_epi64(b);
        shl(bits: u32) => _mm512_sll_epi64(_mm_cvtsi32_si128(bits as i32));
        shr(bits: u32) => _mm512_srl_epi64(_mm_cvtsi32_si128(bits as i32));
    }

    #[inline(always)]
    fn opaque(self, a: __m512i) -> __m512i {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn hide(mut a: __m512i) -> __m512i {
            // SAFETY: the template is only a comment.
            unsafe {
                asm!("/* {} */", inout(zmm_reg) a, options(pure, nomem, nostack, preserves_flags))
            };
            a
        }
        // SAFETY: `self` proves AVX-512.
        unsafe { hide(a) }
    }

    #[inline(always)]
    fn load_shared(self, block: &AtomicBlock) -> __m512i {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn load(block: &AtomicBlock) -> __m512i {
            let words;
            // SAFETY: it reads one aligned block; the trait says why a race is harmless.
            unsafe {
                asm!("vmovdqa64 {}, [{}]", out(zmm_reg) words, in(reg) block, options(readonly, nostack, preserves_flags))
            };
            words
        }
        // SAFETY: `self` proves AVX-512.
        unsafe { load(block) }
    }

    #[inline(always)]
    fn store_shared(self, block: &AtomicBlock, words: __m512i) {
        #[inline]
        #[target_feature(enable = "avx512f")]
        fn store(block: &AtomicBlock, words: __m512i) {
            // SAFETY: it writes one aligned block, whose words may change behind a shared reference.
            unsafe {
                asm!("vmovdqa64 [{}], {}", in(reg) block, in(zmm_reg) words, options(nostack, preserves_flags))
            };
        }
        // SAFETY: `self` proves AVX-512.
        unsafe { store(block, words) }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: [&[u8; 16]; WORDS]) -> (__m512i, __m512i) {
        let Self(half) = self;
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let even = _mm512_inserti64x4::<1>(
                _mm512_castsi256_si512(half.join(pairs[0], pairs[2])),
                half.join(pairs[4], pairs[6]),
            );
            let odd = _mm512_inserti64x4::<1>(
                _mm512_castsi256_si512(half.join(pairs[1], pairs[3])),
                half.join(pairs[5], pairs[7]),
            );
            (_mm512_unpacklo_epi64(even, odd), _mm512_unpackhi_epi64(even, odd))
        }
    }

    #[inline(always)]
    fn xxh3_128_of_short(self, texts: [&[u8]; WORDS], seed: u64) -> Option<(State<Self>, u8)> {
        super::xxh3_short::xxh3_128_of_short(self, texts, seed)
    }

    #[inline(always)]
    fn covers_each(self, mut block_and_mask: impl FnMut(usize) -> (__m512i, __m512i)) -> u8 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            // A byte of missing words for each block, joined without leaving the mask registers.
            let mut missing = [0; WORDS];
            for (lane, missing) in missing.iter_mut().enumerate() {
                let (block, mask) = block_and_mask(lane);
                *missing = _mm512_testn_epi64_mask(block, mask).into();
            }
            let [a, b, c, d, e, f, g, h] = missing;
            let low = _mm512_kunpackw(_mm512_kunpackb(d, c).into(), _mm512_kunpackb(b, a).into());
            let high = _mm512_kunpackw(_mm512_kunpackb(h, g).into(), _mm512_kunpackb(f, e).into());
            let bytes = _mm_cvtsi64_si128(_mm512_kunpackd(high.into(), low.into()) as i64);
            _mm_testn_epi8_mask(bytes, bytes) as u8
        }
    }

    #[inline(always)]
    fn find_byte(self, bytes: &[u8; 64], needle: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmpeq_epi8_mask(bytemuck::cast(*bytes), _mm512_set1_epi8(needle as i8)) }
    }

    #[inline(always)]
    fn find_range(self, bytes: &[u8; 64], first: u8, last: u8) -> u64 {
        // SAFETY: `self` proves AVX-512.
        unsafe {
            let above = _mm512_sub_epi8(bytemuck::cast(*bytes), _mm512_set1_epi8(first as i8));
            _mm512_cmple_epu8_mask(above, _mm512_set1_epi8(last.wrapping_sub(first) as i8))
        }
    }

    #[inline(always)]
    fn list_bits(self, bits: u64, first: u32, out: &mut [u32; 64]) {
        for skipped in [0, 16, 32, 48] {
            let indices: [u32; 16] = std::array::from_fn(|lane| skipped + lane as u32);
            // SAFETY: `self` proves AVX-512.
            let chosen = unsafe {
                let indices =
                    _mm512_add_epi32(bytemuck::cast(indices), _mm512_set1_epi32(first as i32));
                _mm512_maskz_compress_epi32((bits >> skipped) as u16, indices)
            };
            let before = (bits & ((1 << skipped) - 1)).count_ones() as usize;
            out[before..][..16].copy_from_slice(&bytemuck::cast::<_, [u32; 16]>(chosen));
        }
    }

    #[inline(always)]
    fn interleave(self, a: __m512i, b: __m512i) -> [__m512i; 2] {
        let (front, back) = ([0, 8, 1, 9, 2, 10, 3, 11], [4, 12, 5, 13, 6, 14, 7, 15]);
        // SAFETY: `self` proves AVX-512.
        unsafe {
            [
                _mm512_permutex2var_epi64(a, self.load(front), b),
                _mm512_permutex2var_epi64(a, self.load(back), b),
            ]
        }
    }

    #[inline(always)]
    fn below(self, a: __m512i, limit: u64) -> u8 {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_cmplt_epu64_mask(a, self.splat(limit)) }
    }

    #[inline(always)]
    fn compress(self, a: __m512i, chosen: u8, out: &mut [u64; WORDS]) {
        // SAFETY: `self` proves AVX-512.
        *out = self.store(unsafe { _mm512_maskz_compress_epi64(chosen, a) });
    }

    #[inline(always)]
    fn mask(self, pattern: u64) -> __m512i {
        // A rotation takes its count modulo 64, which trims each slice for free.
        // SAFETY: `self` proves AVX-512.
        unsafe {
            _mm512_rolv_epi64(
                self.splat(1),
                _mm512_srlv_epi64(self.splat(pattern), self.opaque(self.load(SLICE_SHIFTS))),
            )
        }
    }

    #[inline(always)]
    fn covers(self, block: __m512i, mask: __m512i) -> bool {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_testn_epi64_mask(block, mask) == 0 }
    }
}
