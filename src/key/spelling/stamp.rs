//! The one table of the ways in which logs write a time.

use std::ops::Range;

use super::{end_of, follows_word, word_goes_on};

/// A date and a time as they were written. The day may be one that its month lacks.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "ingest"), expect(dead_code, reason = "masks need only its place"))]
pub(crate) struct Stamp {
    pub(crate) year: Option<i16>,
    pub(crate) month: u8,
    pub(crate) day: u8,
    /// Since the midnight of that day in UTC.
    pub(crate) seconds: i32,
    pub(crate) nanoseconds: u32,
}

#[inline(always)]
fn two_digits(tens: u8, ones: u8) -> Option<u8> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| tens * 10 + ones)
}

#[inline(always)]
fn year([a, b, c, d]: [u8; 4]) -> Option<i16> {
    Some(i16::from(two_digits(a, b)?) * 100 + i16::from(two_digits(c, d)?))
}

/// Which of the three-letter `names` is `name`, counted from 1.
#[inline(always)]
fn place_in(names: &[u8], name: [u8; 3]) -> Option<u8> {
    let is_named = name[0].is_ascii_uppercase().then_some(names.as_chunks().0)?;
    is_named.iter().position(|&known| known == name).map(|index| index as u8 + 1)
}

const NANOSECONDS_BY_DIGITS: [u32; 9] =
    [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1];

const MONTHS: &[u8] = b"JanFebMarAprMayJunJulAugSepOctNovDec";
const WEEKDAYS: &[u8] = b"MonTueWedThuFriSatSun";

impl Stamp {
    /// The time whose first run of digits is `digits`, and its place.
    #[inline(always)]
    pub(crate) fn around(text: &[u8], digits: Range<usize>) -> Option<(Self, Range<usize>)> {
        match (digits.len(), text.get(digits.end)) {
            (4, Some(b'-' | b'/')) | (2, Some(b'/')) => Self::from_date(text, digits.start),
            (1 | 2, Some(b' ')) if digits.start > 3 && text[digits.start - 1] == b' ' => {
                Self::after_month(text, digits)
            }
            _ => None,
        }
    }

    /// `2015-10-18T18:01:47Z`, `2015/10/18 18:01:47` or `17/May/2015:10:05:03 +0000`.
    #[inline(always)]
    fn from_date(text: &[u8], start: usize) -> Option<(Self, Range<usize>)> {
        let (year, month, day, length) = match text[start..] {
            [a, b, c, d, mark @ (b'-' | b'/'), m, n, again, e, f, b'T' | b't' | b' ', ..]
                if mark == again =>
            {
                (year([a, b, c, d])?, two_digits(m, n)?, two_digits(e, f)?, 11)
            }
            [e, f, b'/', l, m, n, b'/', a, b, c, d, b':', ..] => {
                (year([a, b, c, d])?, place_in(MONTHS, [l, m, n])?, two_digits(e, f)?, 12)
            }
            _ => return None,
        };
        let (mut stamp, end) = Self::with_clock(Some(year), month, day, text, start + length)?;
        let end = stamp.take_zone(text, end);
        Some((stamp, start..end))
    }

    /// `Dec 10 06:55:46` or `Sun Dec 04 04:47:44 2005`, whose day may be padded with a space.
    #[inline]
    fn after_month(text: &[u8], day: Range<usize>) -> Option<(Self, Range<usize>)> {
        let is_padded = day.len() == 1 && text[day.start - 2] == b' ';
        let start = day.start.checked_sub(4 + usize::from(is_padded))?;
        let month = place_in(MONTHS, *text[start..].first_chunk()?)
            .filter(|_| !follows_word(text, start))?;
        let number = text[day.clone()].iter().fold(0, |number, digit| number * 10 + (digit - b'0'));
        let (stamp, end) = Self::with_clock(None, month, number, text, day.end + 1)?;
        let [.., l, m, n, b' '] = text[..start] else { return Some((stamp, start..end)) };
        if place_in(WEEKDAYS, [l, m, n]).is_none() || follows_word(text, start - 4) {
            return Some((stamp, start..end));
        }
        let mut zoned = stamp;
        let mut after = zoned.take_zone(text, end);
        // A zone such as CET has no one offset, so the time counts as UTC.
        if let [b' ', b'A'..=b'Z', b'A'..=b'Z', b'A'..=b'Z', ..] = text[after..] {
            after = end_of(text, after + 1, u8::is_ascii_uppercase);
        }
        Some(match text[after..] {
            [b' ', a, b, c, d, ..]
                if year([a, b, c, d]).is_some() && !word_goes_on(text, after + 5) =>
            {
                (Self { year: year([a, b, c, d]), ..zoned }, start - 4..after + 5)
            }
            _ => (stamp, start - 4..end),
        })
    }

    /// Reads `18:01:47` and any fraction at `at`.
    #[inline(always)]
    fn with_clock(
        year: Option<i16>,
        month: u8,
        day: u8,
        text: &[u8],
        at: usize,
    ) -> Option<(Self, usize)> {
        let [a, b, b':', c, d, b':', e, f, ref rest @ ..] = text[at..] else { return None };
        let (hour, minute, second) = (two_digits(a, b)?, two_digits(c, d)?, two_digits(e, f)?);
        let is_date = (1..=12).contains(&month) && (1..=31).contains(&day);
        if !is_date || hour > 23 || minute > 59 || second > 60 {
            return None;
        }
        let seconds = i32::from(hour) * 3_600 + i32::from(minute) * 60 + i32::from(second.min(59));
        let (mut nanoseconds, mut end) = (0, at + 8);
        match rest {
            [b'0'..=b'9', ..] => return None,
            [b'.' | b',', b'0'..=b'9', ..] => {
                let fraction = end + 1..end_of(text, end + 1, u8::is_ascii_digit);
                // After a comma, anything else is more likely the next field.
                let is_field =
                    !fraction.len().is_multiple_of(3) || text.get(fraction.end) == Some(&b',');
                if rest[0] == b',' && is_field {
                    return Some((Self { year, month, day, seconds, nanoseconds }, end));
                }
                let kept = &text[fraction.start..fraction.end.min(fraction.start + 9)];
                let value =
                    kept.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
                (nanoseconds, end) = (value * NANOSECONDS_BY_DIGITS[kept.len() - 1], fraction.end);
            }
            _ => {}
        }
        Some((Self { year, month, day, seconds, nanoseconds }, end))
    }

    /// Applies the zone at `at` if there is one, and returns where the time ends.
    #[inline(always)]
    fn take_zone(&mut self, text: &[u8], at: usize) -> usize {
        let is_apart = text.get(at) == Some(&b' ');
        let mut start = at + usize::from(is_apart);
        if let [b'U', b'T', b'C', b'+' | b'-', ..] | [b'G', b'M', b'T', b'+' | b'-', ..] =
            text[start..]
        {
            start += 3;
        }
        let offset = |sign, [a, b, c, d]: [u8; 4]| {
            let hours = two_digits(a, b).filter(|&hours| hours <= 14)?;
            let minutes = two_digits(c, d).filter(|&minutes| minutes < 60 && minutes % 15 == 0)?;
            Some((i32::from(hours) * 60 + i32::from(minutes)) * if sign == b'-' { -60 } else { 60 })
        };
        let (seconds, length) = match text[start..] {
            [b'Z' | b'z', ..] if start == at => (Some(0), 1),
            [b'U', b'T', b'C', ..] | [b'G', b'M', b'T', ..] => (Some(0), 3),
            [sign @ (b'+' | b'-'), a, b, b':', c, d, ..] => (offset(sign, [a, b, c, d]), 6),
            [sign @ (b'+' | b'-'), a, b, c @ b'0'..=b'9', d, ..] => (offset(sign, [a, b, c, d]), 5),
            [sign @ (b'+' | b'-'), a, b, ..] if start == at => {
                (offset(sign, [a, b, b'0', b'0']), 3)
            }
            _ => return at,
        };
        // In `10:00:00-11:00:00` the second clock is no offset.
        let end = start + length;
        let goes_on = word_goes_on(text, end) || matches!(text[end..], [b':', b'0'..=b'9', ..]);
        let Some(seconds) = seconds.filter(|_| !goes_on) else { return at };
        self.seconds -= seconds;
        end
    }
}
