//! The AVX-512 back end: a vector is one register.

use std::arch::x86_64::*;

use super::avx2::Avx2;
use super::{Kernel, Lanes};
use crate::block::SLICE_SHIFTS;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        let supported = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512bw");
        Avx2::detect().filter(|_| supported).map(|_| Self(()))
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

    one_instruction! {
        add(b: __m512i) => _mm512_add_epi64(b);
        and(b: __m512i) => _mm512_and_si512(b);
        or(b: __m512i) => _mm512_or_si512(b);
        xor(b: __m512i) => _mm512_xor_si512(b);
        mul_halves(b: __m512i) => _mm512_mul_epu32(b);
        mul_low(b: __m512i) => _mm512_mullo_epi64(b);
        shl(bits: u32) => _mm512_sll_epi64(_mm_cvtsi32_si128(bits as i32));
        shr(bits: u32) => _mm512_srl_epi64(_mm_cvtsi32_si128(bits as i32));
    }

    #[inline(always)]
    fn mask(self, pattern: u64) -> __m512i {
        // A rotation takes its count modulo 64, which trims each slice for free.
        // SAFETY: `self` proves AVX-512.
        unsafe {
            _mm512_rolv_epi64(
                self.splat(1),
                _mm512_srlv_epi64(self.splat(pattern), self.load(SLICE_SHIFTS)),
            )
        }
    }

    #[inline(always)]
    fn covers(self, block: __m512i, mask: __m512i) -> bool {
        // SAFETY: `self` proves AVX-512.
        unsafe { _mm512_testn_epi64_mask(block, mask) == 0 }
    }
}
