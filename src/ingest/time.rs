//! A record's time from its text.

use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use jiff::civil::date;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use crate::error::{Error, Result};
use crate::key::spelling::{Stamp, follows_word, next_digits};

pub(super) const DAY_SECONDS: i64 = 86_400;

/// A time with no year stands in this leap year until it gets its own.
pub(super) const YEAR_OF_YEARLESS: i16 = 2000;

/// The years 2001 to 2100, in seconds since 1970. The span is under a thousandfold, so at most one
/// unit puts a number in it.
const PLAUSIBLE_SECONDS: Range<f64> = 978_307_200.0..4_133_980_800.0;

/// How the times of records are written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeFormat {
    /// Any of the usual spellings, or a count since 1970 in the one unit below that puts it in 2001 to 2100.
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
    /// A strftime pattern, such as `%d.%m.%Y %H:%M:%S`.
    Pattern(String),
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
        if let Some((unit, ..)) =
            UNITS.into_iter().find(|(_, name, _)| name.eq_ignore_ascii_case(text))
        {
            return Ok(unit);
        }
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::InvalidParameter(format!(
                "no time format {text:?}: {cause}; give a strftime pattern with a date, or unix, unix-ms, unix-us or unix-ns"
            ))
        };
        let sample =
            Timestamp::constant(1_700_000_000, 0).to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let written = jiff::fmt::strtime::format(text, &sample).map_err(|error| refuse(&error))?;
        let read = BrokenDownTime::parse(text, written).map_err(|error| refuse(&error))?;
        of_broken_down(read, None).map_err(|_| refuse(&"it has no month and day"))?;
        Ok(Self::Pattern(text.into()))
    }
}

/// Why a text is no time, in words that follow the text.
type Unreadable = &'static str;

const NO_TIME: Unreadable = "is not an RFC 3339, log or epoch time; --time-format reads others";
const HAS_NO_TIME: Unreadable = "has no time in a known spelling; --time-format reads others";
const NOT_AS_TOLD: Unreadable = "has no time in the format of --time-format";
const NO_UNIT: Unreadable = "is not an RFC 3339 time, nor an epoch time from 2001 to 2100 in any unit; if it counts from 1970, name its unit with --time-format";
const TOO_COARSE: Unreadable = "is too coarse for the window: a date alone needs a window of four days, and a time with no seconds one of four minutes or hours";

#[derive(Clone, Copy)]
pub(super) struct Time {
    /// In [`YEAR_OF_YEARLESS`] unless it `has_year`.
    pub(super) instant: SystemTime,
    pub(super) has_year: bool,
}

impl Time {
    #[inline(always)]
    fn new(since_1970: SignedDuration, has_year: bool) -> Result<Self, Unreadable> {
        let moved = if since_1970.is_negative() {
            SystemTime::checked_sub
        } else {
            SystemTime::checked_add
        };
        let instant = moved(&SystemTime::UNIX_EPOCH, since_1970.unsigned_abs()).ok_or(NO_TIME)?;
        Ok(Self { instant, has_year })
    }
}

pub(super) fn is_leap(year: i64) -> bool {
    year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)
}

/// Counts years from March, so that the leap day is the last and the months follow one formula.
#[inline]
pub(super) fn days_since_1970(year: i64, month: u8, day: u8) -> i64 {
    const DAYS_TO_1970: i64 = 719_468;
    let (year, month) =
        if month < 3 { (year - 1, u32::from(month) + 9) } else { (year, u32::from(month) - 3) };
    let centuries = year.div_euclid(100);
    let leap_days = (year >> 2) - centuries + (centuries >> 2);
    365 * year + leap_days + i64::from((153 * month + 2) / 5 + u32::from(day)) - 1 - DAYS_TO_1970
}

#[inline(always)]
fn of_stamp(Stamp { year, month, day, seconds, nanoseconds }: Stamp) -> Result<Time, Unreadable> {
    let number = year.unwrap_or(YEAR_OF_YEARLESS);
    if day > 28 && jiff::civil::Date::new(number, month as i8, day as i8).is_err() {
        return Err(NO_TIME);
    }
    let seconds = days_since_1970(number.into(), month, day) * DAY_SECONDS + i64::from(seconds);
    if let Ok(seconds) = u32::try_from(seconds) {
        let instant = SystemTime::UNIX_EPOCH + Duration::new(seconds.into(), nanoseconds);
        return Ok(Time { instant, has_year: year.is_some() });
    }
    Time::new(SignedDuration::new(seconds, nanoseconds as i32), year.is_some())
}

/// A window is kept to a quarter of its length, so a time that stands for more would stretch it.
fn check_fine_enough(coarseness: Duration, window: Option<Duration>) -> Result<(), Unreadable> {
    if window.is_some_and(|window| window < 4 * coarseness) { Err(TOO_COARSE) } else { Ok(()) }
}

fn of_broken_down(mut parts: BrokenDownTime, window: Option<Duration>) -> Result<Time, Unreadable> {
    if let Some(timestamp) = parts.timestamp() {
        return Time::new(timestamp.as_duration(), true);
    }
    let has_year = parts.year().or(parts.iso_week_year()).is_some();
    if !has_year {
        parts.set_year(Some(YEAR_OF_YEARLESS)).map_err(|_| NOT_AS_TOLD)?;
        parts.set_weekday(None);
    }
    let spans = [(parts.second(), 0), (parts.minute(), 60), (parts.hour(), 3_600)];
    let coarseness = spans.iter().find_map(|&(part, span)| part.and(Some(span)));
    check_fine_enough(Duration::from_secs(coarseness.unwrap_or(DAY_SECONDS as u64)), window)?;
    let local = parts.to_datetime().map_err(|_| NOT_AS_TOLD)?;
    Time::new(in_utc(local, parts.offset().unwrap_or(Offset::UTC)), has_year)
}

fn in_utc(local: jiff::civil::DateTime, offset: Offset) -> SignedDuration {
    local.duration_since(date(1970, 1, 1).into())
        - SignedDuration::from_secs(offset.seconds().into())
}

#[inline(always)]
fn first_stamp(text: &[u8]) -> Option<(Stamp, Range<usize>)> {
    let mut at = 0;
    loop {
        let digits = next_digits(text, at)?;
        at = digits.end;
        if let Some(found) = Stamp::around(text, digits) {
            return Some(found);
        }
    }
}

/// Reads a field as a time that is precise enough for `window`. One with no offset is in UTC.
#[inline]
pub(super) fn parse(
    text: &[u8],
    format: &TimeFormat,
    window: Option<Duration>,
) -> Result<Time, Unreadable> {
    let text = text.trim_ascii();
    if let TimeFormat::Pattern(pattern) = format {
        return of_broken_down(
            BrokenDownTime::parse(pattern, text).map_err(|_| NOT_AS_TOLD)?,
            window,
        );
    }
    if let Some((stamp, place)) = first_stamp(text) {
        // Splitting at blanks leaves the brackets of an access log on the time.
        let is_mark = |byte: &u8| b"[]\"".contains(byte);
        if text[..place.start].iter().chain(&text[place.end..]).all(is_mark) {
            return of_stamp(stamp);
        }
    }
    let text = str::from_utf8(text).map_err(|_| NO_TIME)?;
    if text.as_bytes().get(4) != Some(&b'-') {
        return Time::new(from_count(text, format)?.as_duration(), true);
    }
    let elapsed = since_1970(text).ok_or(NO_TIME)?;
    check_fine_enough(coarseness(text), window).and_then(|()| Time::new(elapsed, true))
}

/// The first time in a record and its place, or why there is none, with the place of all.
#[inline]
pub(super) fn find(
    record: &[u8],
    format: &TimeFormat,
    window: Option<Duration>,
) -> (Range<usize>, Result<Time, Unreadable>) {
    /// Trying a pattern is slow, and a time stands near the start.
    const PATTERN_REACH: usize = 512;
    /// Fewer are some other number, in any unit.
    const EPOCH_DIGITS: usize = 9;
    let found = match format {
        TimeFormat::Detected => first_stamp(record).map(|(stamp, place)| (place, of_stamp(stamp))),
        TimeFormat::Pattern(pattern) => {
            let is_inside = |at: usize| {
                follows_word(record, at)
                    && record[at - 1].is_ascii_digit() == record[at].is_ascii_digit()
            };
            (0..record.len().min(PATTERN_REACH)).filter(|&at| !is_inside(at)).find_map(|at| {
                let (parts, length) = BrokenDownTime::parse_prefix(pattern, &record[at..]).ok()?;
                Some((at..at + length, of_broken_down(parts, window)))
            })
        }
        _ => {
            std::iter::successors(next_digits(record, 0), |digits| next_digits(record, digits.end))
                .find(|digits| digits.len() >= EPOCH_DIGITS)
                .map(|digits| (digits.clone(), parse(&record[digits], format, window)))
        }
    };
    found.unwrap_or((
        0..record.len(),
        Err(if *format == TimeFormat::Detected { HAS_NO_TIME } else { NOT_AS_TOLD }),
    ))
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
    Some(in_utc(pieces.date().to_datetime(pieces.time().unwrap_or_default()), offset))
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

fn from_count(text: &str, format: &TimeFormat) -> Result<Timestamp, Unreadable> {
    let count = text.parse::<f64>().ok().filter(|count| count.abs() < 1e21).ok_or(NO_TIME)?;
    let is_meant = |(unit, _, nanoseconds): &(TimeFormat, &str, i128)| match format {
        TimeFormat::Detected => PLAUSIBLE_SECONDS.contains(&(count * *nanoseconds as f64 / 1e9)),
        named => named == unit,
    };
    let (.., each) = UNITS.into_iter().find(is_meant).ok_or(NO_UNIT)?;
    let nanoseconds =
        text.parse::<i128>().map_or((count * each as f64) as i128, |whole| whole * each);
    timestamp(nanoseconds).ok_or(NO_TIME)
}

pub(super) fn timestamp(nanoseconds: i128) -> Option<Timestamp> {
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    range.contains(&nanoseconds).then(|| Timestamp::from_nanosecond(nanoseconds).ok()).flatten()
}
