//! Integers of any size, written in decimal.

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
