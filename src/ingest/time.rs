//! A record's time from its text.

use std::time::SystemTime;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;

/// Reads RFC 3339, taken as UTC if it has no offset, or a count of seconds, milliseconds,
/// microseconds or nanoseconds since 1970.
pub(super) fn parse(text: &[u8]) -> Option<SystemTime> {
    let text = str::from_utf8(text).ok()?.trim_ascii();
    let timestamp = if text.as_bytes().get(4) == Some(&b'-') {
        text.parse().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?)).ok()?
    } else if is_compact_date(text) {
        return None;
    } else {
        let count = text.parse::<f64>().ok().filter(|count| count.abs() < 1e21)?;
        // Seconds reach 1e11 in the year 5138, and milliseconds passed it in 1973.
        let unit = [(1e11, 1_000_000_000), (1e14, 1_000_000), (1e17, 1_000)]
            .into_iter()
            .find(|&(below, _)| count.abs() < below);
        let nanoseconds_each = unit.map_or(1, |(_, nanoseconds)| nanoseconds);
        let nanoseconds = text
            .parse::<i128>()
            .map_or((count * nanoseconds_each as f64) as i128, |whole| whole * nanoseconds_each);
        Timestamp::from_nanosecond(nanoseconds).ok()?
    };
    SystemTime::UNIX_EPOCH.checked_add(timestamp.as_duration().try_into().ok()?)
}

/// Such as 20270102080000. Read as a count, it would squeeze days into one window.
fn is_compact_date(text: &str) -> bool {
    let date = text.get(..8).filter(|_| matches!(text.len(), 8 | 12 | 14 | 17));
    date.and_then(|date| date.parse::<Date>().ok())
        .is_some_and(|date| (1990..2100).contains(&date.year()))
}
