//! Finding every occurrence of a few bytes. `memchr` starts afresh for each one, which costs more
//! than the search when they are only a field or a short line apart.
//!
//! The places in a window are listed first and visited afterwards, so that no branch depends on how
//! many there are in one vector.

use std::convert::Infallible;
use std::ops::ControlFlow;

use crate::simd::{Backend, Kernel, Lanes};

const STRIDE: usize = 64;
const WINDOW: usize = 16 * STRIDE;

/// Calls `visit` with the position of each byte that is one of `needles`, in order.
#[inline(always)]
pub(super) fn for_each_mark<const N: usize>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(usize),
) {
    let ControlFlow::Continue(()) = try_for_each_mark::<N, Infallible>(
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
    try_for_each_window(
        bytes,
        needles,
        #[inline(always)]
        |start, places| {
            for &place in places {
                visit(start + place as usize)?;
            }
            ControlFlow::Continue(())
        },
    )
}

/// Calls `visit` with the start of each window of `bytes`, and the places of the needles in it.
#[inline(always)]
pub(super) fn for_each_window<const N: usize>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(usize, &[u32]),
) {
    let ControlFlow::Continue(()) = try_for_each_window::<N, Infallible>(
        bytes,
        needles,
        #[inline(always)]
        |start, places| {
            visit(start, places);
            ControlFlow::Continue(())
        },
    );
}

#[inline(always)]
fn try_for_each_window<const N: usize, B>(
    bytes: &[u8],
    needles: [u8; N],
    mut visit: impl FnMut(usize, &[u32]) -> ControlFlow<B>,
) -> ControlFlow<B> {
    // A level that the CPU lacks is reported when a filter is made, and changes no result.
    let backend = Backend::preferred().unwrap_or(Backend::Portable);
    let mut places = [0; WINDOW + STRIDE];
    for (start, window) in (0..).step_by(WINDOW).zip(bytes.chunks(WINDOW)) {
        let count = backend.run(ListPlaces { window, needles, places: &mut places });
        visit(start, &places[..count])?;
    }
    ControlFlow::Continue(())
}

struct ListPlaces<'a, const N: usize> {
    window: &'a [u8],
    needles: [u8; N],
    places: &'a mut [u32; WINDOW + STRIDE],
}

impl<const N: usize> Kernel for ListPlaces<'_, N> {
    type Output = usize;

    #[inline(always)]
    fn run(mut self, lanes: impl Lanes) -> usize {
        let ((strides, rest), mut count) = (self.window.as_chunks::<STRIDE>(), 0);
        for (index, stride) in strides.iter().enumerate() {
            count = self.list(lanes, stride, u64::MAX, index, count);
        }
        if !rest.is_empty() {
            let mut padded = [0; STRIDE];
            padded[..rest.len()].copy_from_slice(rest);
            count = self.list(lanes, &padded, (1 << rest.len()) - 1, strides.len(), count);
        }
        count
    }
}

impl<const N: usize> ListPlaces<'_, N> {
    /// Adds the places among the `valid` bytes of a stride to the `count` so far, and returns the sum.
    #[inline(always)]
    fn list(
        &mut self,
        lanes: impl Lanes,
        stride: &[u8; STRIDE],
        valid: u64,
        index: usize,
        count: usize,
    ) -> usize {
        let mut marks = 0;
        for needle in self.needles {
            marks |= lanes.find_byte(stride, needle) & valid;
        }
        let out = self.places[count % WINDOW..].first_chunk_mut().expect("a stride is spare");
        lanes.list_bits(marks, (index * STRIDE) as u32, out);
        count + marks.count_ones() as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::SimdLevel;

    #[test]
    fn every_level_lists_what_a_plain_search_finds() {
        for (length, alphabet) in (0..=WINDOW).zip([1, 3, 7, 200].into_iter().cycle()) {
            let byte =
                |at: usize| xxhash_rust::xxh3::xxh3_64(&(at + length).to_le_bytes()) % alphabet;
            let window: Vec<u8> = (0..length).map(|at| byte(at) as u8).collect();
            let expected: Vec<u32> =
                (0..).zip(&window).filter(|(_, byte)| **byte < 2).map(|(at, _)| at).collect();
            for level in SimdLevel::supported() {
                let mut places = [0; WINDOW + STRIDE];
                let kernel = ListPlaces { window: &window, needles: [0, 1], places: &mut places };
                let count = Backend::new(level).unwrap().run(kernel);
                assert_eq!(places[..count], expected, "{length} bytes at {level}");
            }
        }
    }
}
