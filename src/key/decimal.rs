//! Numbers of any size, written in decimal.

use super::Canonical;

/// An integer of any size, borrowed from its decimal text. It is the same key as an equal `i64`.
///
/// ```
/// use bloomline::{BloomFilter, Decimal};
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(Decimal::parse(b"-007").unwrap());
/// assert!(filter.contains(-7));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decimal<'a> {
    pub(crate) negative: bool,
    /// No leading zero, but for zero itself.
    pub(crate) digits: &'a [u8],
}

impl<'a> Decimal<'a> {
    /// Reads an optional sign and ASCII digits. Anything else gives `None`.
    #[inline]
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (negative, mut digits) = match text {
            [b'-', rest @ ..] => (true, rest),
            [b'+', rest @ ..] => (false, rest),
            _ => (false, text),
        };
        if digits.is_empty() || !digits.iter().all(u8::is_ascii_digit) {
            return None;
        }
        while let [b'0', _, ..] = digits {
            digits = &digits[1..];
        }
        Some(Self { negative: negative && digits != b"0", digits })
    }

    /// The same integer in the narrowest form that holds it.
    #[inline]
    pub(crate) fn narrowest(self) -> Canonical<'a> {
        const DIGITS_THAT_FIT_I64: usize = 18;
        let mut digits = self.digits.iter().map(|digit| digit - b'0');
        if self.digits.len() <= DIGITS_THAT_FIT_I64 {
            let magnitude = digits.fold(0, |value, digit| value * 10 + i64::from(digit));
            return Canonical::Signed(if self.negative { -magnitude } else { magnitude });
        }
        digits
            .try_fold(0u128, |value, digit| value.checked_mul(10)?.checked_add(digit.into()))
            .map_or(Canonical::Decimal(self), |magnitude| Canonical::Wide {
                negative: self.negative,
                magnitude,
            })
    }
}

/// A decimal number whose scale is not zero, such as a price. Equal values are one key, so 1.5 is
/// 1.50, but none is an integer or a float: 2.00 is neither 2 nor 2.0.
///
/// ```
/// use bloomline::{BloomFilter, Scaled};
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(Scaled::parse(b"1.50").unwrap());
/// assert!(filter.contains(Scaled::parse(b"15e-1").unwrap()) && !filter.contains(1.5));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Scaled<'a> {
    negative: bool,
    /// The digits before and after the point.
    digits: [&'a [u8]; 2],
    exponent: i32,
}

impl<'a> Scaled<'a> {
    /// `unscaled` divided by 10 to the power of `scale`, as databases store it.
    pub fn new(unscaled: Decimal<'a>, scale: i8) -> Self {
        Self {
            negative: unscaled.negative,
            digits: [unscaled.digits, &[]],
            exponent: -i32::from(scale),
        }
    }

    /// Reads an optional sign, digits with an optional point, and an optional exponent.
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let split =
            |text: &'a [u8], marks: &[u8]| match text.iter().position(|it| marks.contains(it)) {
                Some(at) => (&text[..at], Some(&text[at + 1..])),
                None => (text, None),
            };
        let (number, exponent) = split(text, b"eE");
        let exponent = exponent.map_or(Some(0), |it| str::from_utf8(it).ok()?.parse().ok())?;
        let unsigned = number.strip_prefix(b"-").or(number.strip_prefix(b"+")).unwrap_or(number);
        let (whole, fraction) = split(unsigned, b".");
        let digits = [whole, fraction.unwrap_or_default()];
        let is_valid = digits.iter().any(|it| !it.is_empty())
            && digits.iter().all(|it| it.iter().all(u8::is_ascii_digit));
        is_valid.then_some(Self { negative: number.starts_with(b"-"), digits, exponent })
    }

    /// Appends its sign, its digits with no zero at either end, `e` and their exponent; or `0`.
    pub(super) fn write_canonical(self, out: &mut Vec<u8>) {
        let [whole, fraction] = self.digits;
        let digits = || whole.iter().chain(fraction);
        let Some(first) = digits().position(|&digit| digit != b'0') else { return out.push(b'0') };
        let zeros = digits().rev().take_while(|&&digit| digit == b'0').count();
        out.extend(self.negative.then_some(b'-'));
        out.extend(digits().take(whole.len() + fraction.len() - zeros).skip(first));
        out.push(b'e');
        let exponent = i64::from(self.exponent) - fraction.len() as i64 + zeros as i64;
        out.extend_from_slice(itoa::Buffer::new().format(exponent).as_bytes());
    }
}
