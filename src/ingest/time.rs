//! A record's time from its text.

use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::civil::date;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, Result};

/// The years 2001 to 2100, in seconds since 1970. The span is under a thousandfold, so at most one
/// unit puts a number in it.
const PLAUSIBLE_SECONDS: Range<f64> = 978_307_200.0..4_133_980_800.0;

/// How the times of records are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// RFC 3339, or a count since 1970 in the one unit below that puts it in 2001 to 2100.
    #[default]
    Detected,
    /// A number counts seconds since 1970.
    Unix,
    /// A number counts milliseconds.
    UnixMs,
    /// A number counts microseconds.
    UnixUs,
    /// A number counts nanoseconds.
    UnixNs,
}

/// Each unit, its name and its nanoseconds.
const UNITS: [(TimeFormat, &str, i128); 4] = [
    (TimeFormat::Unix, "unix", 1_000_000_000),
    (TimeFormat::UnixMs, "unix-ms", 1_000_000),
    (TimeFormat::UnixUs, "unix-us", 1_000),
    (TimeFormat::UnixNs, "unix-ns", 1),
];

impl FromStr for TimeFormat {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unit = UNITS.iter().find(|(_, name, _)| name.eq_ignore_ascii_case(text));
        unit.map(|&(format, ..)| format).ok_or_else(|| {
            Error::InvalidParameter(format!(
                "no time format {text:?}; choose unix, unix-ms, unix-us or unix-ns"
            ))
        })
    }
}

/// Why a text is no time, in words that follow the text.
type Unreadable = &'static str;

const NO_TIME: Unreadable = "is not an RFC 3339 or epoch time";
const NO_UNIT: Unreadable = "is not an RFC 3339 time, nor an epoch time from 2001 to 2100 in any unit; if it counts from 1970, name its unit with --time-format";
const TOO_COARSE: Unreadable = "is too coarse for the window: a date alone needs a window of four days, and a time with no seconds one of four minutes or hours";

/// Reads a time that is precise enough for `window`. One with no offset is in UTC.
pub(super) fn parse(
    text: &[u8],
    format: TimeFormat,
    window: Option<Duration>,
) -> Result<SystemTime, Unreadable> {
    let text = str::from_utf8(text).map_err(|_| NO_TIME)?.trim_ascii();
    let since_1970 = if text.as_bytes().get(4) == Some(&b'-') {
        let elapsed = since_1970(text).ok_or(NO_TIME)?;
        // A window is kept to a quarter of its length, so a coarser time would stretch it.
        if window.is_some_and(|window| window < 4 * coarseness(text)) {
            return Err(TOO_COARSE);
        }
        elapsed
    } else {
        from_count(text, format)?.as_duration()
    };
    let moved =
        if since_1970.is_negative() { SystemTime::checked_sub } else { SystemTime::checked_add };
    moved(&SystemTime::UNIX_EPOCH, since_1970.unsigned_abs()).ok_or(NO_TIME)
}

/// The instant of a date, with or without a time and an offset, in nanoseconds since 1970.
pub(super) fn nanoseconds_of_date(text: &str) -> Option<i128> {
    // Digits alone may as well be a count.
    since_1970(text).filter(|_| text.as_bytes().get(4) == Some(&b'-')).map(|it| it.as_nanos())
}

/// Not through a `Timestamp`, which ends before the 9999-12-31 that tables write for "never".
fn since_1970(text: &str) -> Option<SignedDuration> {
    let pieces = Pieces::parse(text).ok()?;
    let offset = pieces
        .to_numeric_offset()
        .or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
    let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    Some(
        local.duration_since(date(1970, 1, 1).into())
            - SignedDuration::from_secs(offset.seconds().into()),
    )
}

/// How much time a date with no seconds stands for.
fn coarseness(text: &str) -> Duration {
    let clock = text.bytes().skip("2027-01-02T".len()).take(8);
    let clock = clock.take_while(|&byte| byte.is_ascii_digit() || byte == b':');
    Duration::from_secs(match clock.filter(u8::is_ascii_digit).count() {
        0 => 86_400,
        2 => 3_600,
        4 => 60,
        _ => 0,
    })
}

fn from_count(text: &str, format: TimeFormat) -> Result<Timestamp, Unreadable> {
    let count = text.parse::<f64>().ok().filter(|count| count.abs() < 1e21).ok_or(NO_TIME)?;
    let is_meant = |&&(unit, _, nanoseconds): &&(TimeFormat, &str, i128)| match format {
        TimeFormat::Detected => PLAUSIBLE_SECONDS.contains(&(count * nanoseconds as f64 / 1e9)),
        named => named == unit,
    };
    let &(.., each) = UNITS.iter().find(is_meant).ok_or(NO_UNIT)?;
    let nanoseconds =
        text.parse::<i128>().map_or((count * each as f64) as i128, |whole| whole * each);
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    range
        .contains(&nanoseconds)
        .then(|| Timestamp::from_nanosecond(nanoseconds).ok())
        .flatten()
        .ok_or(NO_TIME)
}
