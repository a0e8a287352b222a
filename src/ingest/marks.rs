//! Finding every occurrence of a few bytes. `memchr` starts afresh for each one, which costs more
//! than the search when they are only a field or a short line apart.

use std::ops::ControlFlow;

use wide::u8x16;

const STRIDE: usize = 64;

/// Calls `visit` with the position of each byte that is one of `needles`, in order.
#[inline(always)]
pub(super) fn for_each_mark<const N: usize>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(usize),
) {
    let ControlFlow::Continue(()) = try_for_each_mark::<N, std::convert::Infallible>(
        bytes,
        needles,
        #[inline(always)]
        |at| {
            visit(at);
            ControlFlow::Continue(())
        },
    );
}

/// [`for_each_mark`] until `visit` breaks.
#[inline(always)]
pub(super) fn try_for_each_mark<const N: usize, B>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(usize) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let (strides, rest) = bytes.as_chunks::<STRIDE>();
    let mut padded = [0; STRIDE];
    padded[..rest.len()].copy_from_slice(rest);
    for index in 0..=strides.len() {
        let mut marks = match strides.get(index) {
            Some(stride) => marks_in(stride, needles),
            None => marks_in(&padded, needles) & ((1 << rest.len()) - 1),
        };
        while marks != 0 {
            visit(index * STRIDE + marks.trailing_zeros() as usize)?;
            marks &= marks - 1;
        }
    }
    ControlFlow::Continue(())
}

#[inline(always)]
fn marks_in<const N: usize>(stride: &[u8; STRIDE], needles: [u8; N]) -> u64 {
    let mut marks = 0;
    for (index, &lanes) in stride.as_chunks::<16>().0.iter().enumerate() {
        let hits = needles.iter().fold(u8x16::splat(0), |hits, &needle| {
            hits | u8x16::from_array(lanes).simd_eq(u8x16::splat(needle))
        });
        marks |= u64::from(hits.to_bitmask()) << (16 * index);
    }
    marks
}
