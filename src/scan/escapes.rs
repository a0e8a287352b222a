//! Tokens that follow an escape, whose last character would otherwise run into them.

use std::ops::Range;

use super::bitmap::for_each_anchor;
use crate::key::spelling::end_of;
use crate::simd::Lanes;

const ESC: u8 = 0x1B;

/// Lists the runs of `text` that follow an escape and could be an address, a name or a digest.
/// None has the start of an escape, so none overlaps another.
#[inline(always)]
pub(super) fn find_runs_after_escapes(
    lanes: impl Lanes,
    text: &[u8],
    runs: &mut Vec<Range<usize>>,
) {
    /// No such token is shorter than `::1`.
    const LEAST_BYTES: usize = 3;
    for_each_anchor(
        lanes,
        text,
        #[inline(always)]
        |stride, _| {
            lanes.find_byte(stride, b'\\')
                | lanes.find_byte(stride, b'%')
                | lanes.find_byte(stride, b'#')
                | lanes.find_byte(stride, ESC)
        },
        |at| {
            let Some(start) = escape_end(text, at) else { return };
            let end = end_of(text, start, |byte| {
                byte.is_ascii_alphanumeric() || b".-_:@+".contains(byte)
            });
            if end - start >= LEAST_BYTES {
                runs.push(start..end);
            }
        },
    );
}

/// The end of the escape at `at`: one of C, JSON, URLs or rsyslog, and any colour code after it.
fn escape_end(text: &[u8], at: usize) -> Option<usize> {
    let digits = |from: usize, count: usize| {
        let digits = text.get(from..from + count)?;
        digits.iter().all(u8::is_ascii_hexdigit).then_some(from + count)
    };
    let end = match text[at..] {
        [b'\\', b'n' | b'r' | b't', ..] => at + 2,
        [b'\\', b'x', ..] => digits(at + 2, 2)?,
        [b'\\', b'u', ..] => digits(at + 2, 4)?,
        [b'\\' | b'#', b'0', ..] => digits(at + 2, 2)?,
        [b'%', ..] => digits(at + 1, 2)?,
        [ESC, ..] => at + 1,
        _ => return None,
    };
    if text.get(end) != Some(&b'[') {
        return Some(end);
    }
    let last = end_of(text, end + 1, |byte| byte.is_ascii_digit() || *byte == b';');
    matches!(text.get(last), Some(b'm' | b'K')).then_some(last + 1)
}
