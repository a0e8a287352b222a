//! One bit for each byte of a text, so that the ends of a token take no loop over its bytes.

use crate::simd::Lanes;

pub(super) const STRIDE: usize = 64;

/// A text starts with one stride of line breaks, and ends with this many.
pub(super) const END_STRIDES: usize = 2;

#[derive(Default)]
pub(super) struct Bitmap(Vec<u64>);

impl Bitmap {
    /// Starts over with what `class` says of each stride of `text`, and of its index.
    #[inline(always)]
    pub(super) fn fill(&mut self, text: &[u8], class: impl Fn(&[u8; STRIDE], usize) -> u64) {
        let strides = text.as_chunks().0;
        self.0.resize(strides.len(), 0);
        for (index, (bits, stride)) in self.0.iter_mut().zip(strides).enumerate() {
            *bits = class(stride, index);
        }
    }

    pub(super) fn set(&mut self, at: usize) {
        self.0[at / STRIDE] |= 1 << (at % STRIDE);
    }

    #[inline(always)]
    pub(super) fn has(&self, at: usize) -> bool {
        self.0[at / STRIDE] >> (at % STRIDE) & 1 == 1
    }

    #[inline(always)]
    pub(super) fn stride(&self, index: usize) -> u64 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// The bits of a stride, and above them those of the next.
    #[inline(always)]
    pub(super) fn pair(&self, index: usize) -> u128 {
        u128::from(self.stride(index + 1)) << STRIDE | u128::from(self.stride(index))
    }

    /// For each byte of a stride, the bit of the byte before it.
    #[inline(always)]
    pub(super) fn before(&self, index: usize) -> u64 {
        self.stride(index) << 1 | self.stride(index.wrapping_sub(1)) >> (STRIDE - 1)
    }

    /// For each byte of a stride, the bit of the byte after it.
    #[inline(always)]
    pub(super) fn after(&self, index: usize) -> u64 {
        (self.pair(index) >> 1) as u64
    }

    /// The 64 bits from `at`.
    #[inline(always)]
    pub(super) fn from(&self, at: usize) -> u64 {
        (self.pair(at / STRIDE) >> (at % STRIDE)) as u64
    }

    /// The first position from `at` whose bit is clear.
    #[inline(always)]
    pub(super) fn run_end(&self, mut at: usize) -> usize {
        loop {
            let ones = self.from(at).trailing_ones() as usize;
            at += ones;
            if ones < STRIDE {
                return at;
            }
        }
    }

    /// The start of the run of set bits that ends at `end`.
    #[inline(always)]
    pub(super) fn run_start(&self, mut end: usize) -> usize {
        loop {
            let ones = self.from(end - STRIDE).leading_ones() as usize;
            end -= ones;
            if ones < STRIDE {
                return end;
            }
        }
    }
}

/// Calls `visit` with each position for which `anchors`, given a stride of `text` and its index, has a
/// bit. They are listed first, so that no branch depends on how many one stride has.
#[inline(always)]
pub(super) fn for_each_anchor(
    lanes: impl Lanes,
    text: &[u8],
    anchors: impl Fn(&[u8; STRIDE], usize) -> u64,
    mut visit: impl FnMut(usize),
) {
    const WINDOW_STRIDES: usize = 32;
    let mut places = [0; (WINDOW_STRIDES + 1) * STRIDE];
    for (first, window) in
        (0..).step_by(WINDOW_STRIDES).zip(text.as_chunks().0.chunks(WINDOW_STRIDES))
    {
        let mut count = 0;
        for (index, stride) in (first..).zip(window) {
            let bits = anchors(stride, index);
            let out = places[count..].first_chunk_mut().expect("a stride is spare");
            lanes.list_bits(bits, (index * STRIDE) as u32, out);
            count += bits.count_ones() as usize;
        }
        for &place in &places[..count] {
            visit(place as usize);
        }
    }
}
