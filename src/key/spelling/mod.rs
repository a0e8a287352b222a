//! How times, addresses and ids are written inside a text. Masks, record times and tokens share it.

mod address;
mod stamp;

pub(crate) use address::{ipv4_at, ipv6_around};
pub(crate) use stamp::Stamp;

use wide::u8x16;

/// Whether a letter or a digit stands just before `at`.
#[inline(always)]
pub(crate) fn follows_word(text: &[u8], at: usize) -> bool {
    text[..at].last().is_some_and(u8::is_ascii_alphanumeric)
}

/// Whether a letter or a digit stands at `at`.
#[inline(always)]
pub(crate) fn word_goes_on(text: &[u8], at: usize) -> bool {
    text.get(at).is_some_and(u8::is_ascii_alphanumeric)
}

/// The first position from `at` whose byte is not `wanted`.
#[inline(always)]
pub(crate) fn end_of(text: &[u8], at: usize, wanted: impl Fn(&u8) -> bool) -> usize {
    at + text[at..].iter().take_while(|byte| wanted(byte)).count()
}

/// Where the next run of digits from `at` is.
#[inline(always)]
pub(crate) fn next_digits(text: &[u8], mut at: usize) -> Option<std::ops::Range<usize>> {
    while let Some(&bytes) = text[at..].first_chunk() {
        let values = u8x16::from_array(bytes) - u8x16::splat(b'0');
        let digits = values.min(u8x16::splat(9)).simd_eq(values).to_bitmask();
        if digits != 0 {
            let skipped = digits.trailing_zeros();
            let length = (digits >> skipped).trailing_ones();
            let (start, end) = (at + skipped as usize, at + (skipped + length) as usize);
            let may_go_on = skipped + length == 16;
            return Some(
                start..if may_go_on { end_of(text, end, u8::is_ascii_digit) } else { end },
            );
        }
        at += 16;
    }
    let start = end_of(text, at, |byte| !byte.is_ascii_digit());
    (start < text.len()).then(|| start..end_of(text, start, u8::is_ascii_digit))
}
