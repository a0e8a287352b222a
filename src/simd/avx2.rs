//! The AVX2 back end: a vector is two registers.

use std::arch::asm;
use std::arch::x86_64::*;

use super::{Kernel, Lanes};
use crate::block::{AtomicBlock, SLICE_SHIFTS, WORDS};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

type Pair = [__m256i; 2];

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt"))
        .then_some(Self(()))
    }

    #[inline(always)]
    pub(super) fn join(self, low: &[u8; 16], high: &[u8; 16]) -> __m256i {
        // SAFETY: `self` proves AVX2, and each pointer is to 16 bytes.
        unsafe { _mm256_loadu2_m128i(high.as_ptr().cast(), low.as_ptr().cast()) }
    }

    #[inline(always)]
    pub(super) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn enabled<K: Kernel>(lanes: Avx2, kernel: K) -> K::Output {
            kernel.run(lanes)
        }
        // SAFETY: `self` exists only if `detect` found these features.
        unsafe { enabled(self, kernel) }
    }
}

macro_rules! on_both_halves {
    ($($method:ident($b:ident: $type:ty) => $intrinsic:ident($first:expr, $second:expr);)+) => {$(
        #[inline(always)]
        fn $method(self, a: Pair, $b: $type) -> Pair {
            // SAFETY: `self` proves AVX2.
            unsafe { [$intrinsic(a[0], $first), $intrinsic(a[1], $second)] }
        }
    )+};
}

impl Lanes for Avx2 {
    type Vector = Pair;

    on_both_halves! {
        add(b: Pair) => _mm256_add_epi64(b[0], b[1]);
        sub(b: Pair) => _mm256_sub_epi64(b[0], b[1]);
        and(b: Pair) => _mm256_and_si256(b[0], b[1]);
        or(b: Pair) => _mm256_or_si256(b[0], b[1]);
        xor(b: Pair) => _mm256_xor_si256(b[0], b[1]);
        mul_halves(b: Pair) => _mm256_mul_epu32(b[0], b[1]);
        shl(bits: u32) => _mm256_sll_epi64(_mm_cvtsi32_si128(bits as i32), _mm_cvtsi32_si128(bits as i32));
        shr(bits: u32) => _mm256_srl_epi64(_mm_cvtsi32_si128(bits as i32), _mm_cvtsi32_si128(bits as i32));
    }

    #[inline(always)]
    fn opaque(self, a: Pair) -> Pair {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn hide(mut a: __m256i) -> __m256i {
            // SAFETY: the template is only a comment.
            unsafe {
                asm!("/* {} */", inout(ymm_reg) a, options(pure, nomem, nostack, preserves_flags))
            };
            a
        }
        // SAFETY: `self` proves AVX2.
        unsafe { [hide(a[0]), hide(a[1])] }
    }

    #[inline(always)]
    fn load_shared(self, block: &AtomicBlock) -> Pair {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn load(block: &AtomicBlock) -> Pair {
            let (low, high);
            // SAFETY: it reads one aligned block; the trait says why a race is harmless.
            unsafe {
                asm!(
                    "vmovdqa {1}, [{0}]", "vmovdqa {2}, [{0} + 32]",
                    in(reg) block, out(ymm_reg) low, out(ymm_reg) high,
                    options(readonly, nostack, preserves_flags),
                )
            };
            [low, high]
        }
        // SAFETY: `self` proves AVX2.
        unsafe { load(block) }
    }

    #[inline(always)]
    fn store_shared(self, block: &AtomicBlock, words: Pair) {
        #[inline]
        #[target_feature(enable = "avx2")]
        fn store(block: &AtomicBlock, [low, high]: Pair) {
            // SAFETY: it writes one aligned block, whose words may change behind a shared reference.
            unsafe {
                asm!(
                    "vmovdqa [{0}], {1}", "vmovdqa [{0} + 32], {2}",
                    in(reg) block, in(ymm_reg) low, in(ymm_reg) high,
                    options(nostack, preserves_flags),
                )
            };
        }
        // SAFETY: `self` proves AVX2.
        unsafe { store(block, words) }
    }

    #[inline(always)]
    fn load_pairs(self, pairs: [&[u8; 16]; WORDS]) -> (Pair, Pair) {
        let (even, odd) = (self.join(pairs[0], pairs[2]), self.join(pairs[1], pairs[3]));
        let (upper_even, upper_odd) =
            (self.join(pairs[4], pairs[6]), self.join(pairs[5], pairs[7]));
        // SAFETY: `self` proves AVX2.
        unsafe {
            (
                [_mm256_unpacklo_epi64(even, odd), _mm256_unpacklo_epi64(upper_even, upper_odd)],
                [_mm256_unpackhi_epi64(even, odd), _mm256_unpackhi_epi64(upper_even, upper_odd)],
            )
        }
    }

    #[inline(always)]
    fn find_byte(self, bytes: &[u8; 64], needle: u8) -> u64 {
        let [low, high]: Pair = bytemuck::cast(*bytes);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let needle = _mm256_set1_epi8(needle as i8);
            let low = _mm256_movemask_epi8(_mm256_cmpeq_epi8(low, needle)) as u32;
            let high = _mm256_movemask_epi8(_mm256_cmpeq_epi8(high, needle)) as u32;
            u64::from(low) | u64::from(high) << 32
        }
    }

    #[inline(always)]
    fn find_range(self, bytes: &[u8; 64], first: u8, last: u8) -> u64 {
        let mut found = 0;
        for half in bytemuck::cast::<_, Pair>(*bytes).into_iter().rev() {
            // SAFETY: `self` proves AVX2.
            let within = unsafe {
                let above = _mm256_sub_epi8(half, _mm256_set1_epi8(first as i8));
                let clamped =
                    _mm256_min_epu8(above, _mm256_set1_epi8(last.wrapping_sub(first) as i8));
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(clamped, above))
            };
            found = found << 32 | u64::from(within as u32);
        }
        found
    }

    #[inline(always)]
    fn below(self, a: Pair, limit: u64) -> u8 {
        // The comparison is signed, so both sides move down by half of the range.
        let (a, limit) = (self.xor(a, self.splat(1 << 63)), self.splat(limit ^ 1 << 63));
        // SAFETY: `self` proves AVX2.
        unsafe {
            let low = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(limit[0], a[0])));
            let high = _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(limit[1], a[1])));
            (low | high << 4) as u8
        }
    }

    #[inline(always)]
    fn mask(self, pattern: u64) -> Pair {
        let shifts = self.load(SLICE_SHIFTS);
        // SAFETY: `self` proves AVX2.
        unsafe {
            let (pattern, one) = (_mm256_set1_epi64x(pattern as i64), _mm256_set1_epi64x(1));
            let shifted =
                [_mm256_srlv_epi64(pattern, shifts[0]), _mm256_srlv_epi64(pattern, shifts[1])];
            let slices = self.and(shifted, self.splat(63));
            [_mm256_sllv_epi64(one, slices[0]), _mm256_sllv_epi64(one, slices[1])]
        }
    }

    #[inline(always)]
    fn covers(self, block: Pair, mask: Pair) -> bool {
        // SAFETY: `self` proves AVX2.
        unsafe {
            let missing = _mm256_or_si256(
                _mm256_andnot_si256(block[0], mask[0]),
                _mm256_andnot_si256(block[1], mask[1]),
            );
            _mm256_testz_si256(missing, missing) != 0
        }
    }
}
