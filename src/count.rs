//! Counts as people type them.

use crate::error::{Error, Result};

/// Reads a count written as `2500000`, `2_500_000`, `2.5M`, `1B` or `1e9`. The suffixes are K, M,
/// B or G, and T, in either case, and are powers of 1,000.
///
/// ```
/// assert_eq!(bloomline::parse_count("2.5M")?, 2_500_000);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub fn parse_count(text: &str) -> Result<u64> {
    let plain = text.replace('_', "").to_ascii_lowercase();
    let suffixes = [("k", "e3"), ("m", "e6"), ("b", "e9"), ("g", "e9"), ("t", "e12")];
    let scientific = suffixes
        .iter()
        .find_map(|(suffix, exponent)| Some(format!("{}{exponent}", plain.strip_suffix(suffix)?)));
    let whole = |count: &f64| (0.0..u64::MAX as f64).contains(count) && count.fract() == 0.0;
    let count = plain
        .parse()
        .ok()
        .or_else(|| Some(scientific.unwrap_or(plain).parse().ok().filter(whole)? as u64));
    count.ok_or_else(|| {
        Error::InvalidParameter(format!(
            "{text:?} is not a whole count below 2^64, such as 2500000, 2.5M, 1B or 1e9"
        ))
    })
}
