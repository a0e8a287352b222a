//! Giving a year to the times that have none, in the order of the stream.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::time::{DAY_SECONDS, YEAR_OF_YEARLESS, days_since_1970, is_leap};

/// The 29th of February, counted from 0 in a leap year.
const LEAP_DAY: i64 = 59;

pub(super) struct Years {
    /// The day of the stream, and the latest that it has had, since 1970.
    near: i64,
    latest: Option<i64>,
    /// The years that were guessed to be common, and then had a 29th of February. Later days move up
    /// by one, so that the stream keeps its pace. It is `None` if times must mean the same in every run.
    given_leap_days: Option<Vec<i64>>,
    /// The last day of the year that was asked for, and the days to add to it.
    last: Option<(i64, i64)>,
}

fn day_of(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs() as i64 / DAY_SECONDS)
}

impl Years {
    pub(super) fn new(continues_from: Option<SystemTime>) -> Self {
        Self {
            near: day_of(continues_from.unwrap_or_else(SystemTime::now)),
            latest: None,
            given_leap_days: continues_from.is_none().then(Vec::new),
            last: None,
        }
    }

    /// Moves the times at `yearless` to the year that is nearest to the time before each.
    pub(super) fn settle(&mut self, times: &mut [Option<SystemTime>], yearless: &[u32]) {
        let mut settled = 0;
        for at in yearless.iter().map(|&at| at as usize) {
            self.follow(&times[settled..at]);
            times[at] = times[at].and_then(|time| self.moved(time));
            settled = at + 1;
        }
        self.follow(&times[settled..]);
    }

    #[inline]
    fn follow(&mut self, with_years: &[Option<SystemTime>]) {
        if let Some(&time) = with_years.iter().rev().flatten().next() {
            (self.near, self.last) = (day_of(time), None);
        }
    }

    fn moved(&mut self, time: SystemTime) -> Option<SystemTime> {
        let day = day_of(time);
        let shift = match self.last {
            Some((last, shift)) if last == day => shift,
            _ => self.nearest(day - days_since_1970(YEAR_OF_YEARLESS.into(), 1, 1)) - day,
        };
        self.last = Some((day, shift));
        let distance = Duration::from_secs((shift * DAY_SECONDS).unsigned_abs());
        if shift < 0 { time.checked_sub(distance) } else { time.checked_add(distance) }
    }

    /// The day since 1970 for a day of a leap year.
    fn nearest(&mut self, day: i64) -> i64 {
        let given = self.given_leap_days.as_deref().unwrap_or_default();
        let has_leap_day = |year| is_leap(year) || given.contains(&year);
        let day_in = |year| {
            let inserted = given.iter().filter(|&&earlier| earlier < year).count() as i64;
            days_since_1970(year, 1, 1) + inserted + day
                - i64::from(day > LEAP_DAY && !has_leap_day(year))
        };
        let (around, distance) =
            (1970 + self.near * 400 / 146_097, |&year: &i64| day_in(year).abs_diff(self.near));
        let year = (around - 1..=around + 1).min_by_key(distance).expect("there are three");
        let mut nearest = day_in(year);
        if day == LEAP_DAY && !has_leap_day(year) {
            let in_leap_year =
                day_in((year..year + 8).find(|&year| is_leap(year)).expect("one in eight is"));
            match &mut self.given_leap_days {
                // Records already have that day as the 1st of March, so these must keep apart.
                _ if self.latest >= Some(nearest) => return in_leap_year,
                Some(given) => given.push(year),
                None => nearest = in_leap_year,
            }
        }
        (self.near, self.latest) = (nearest, self.latest.max(Some(nearest)));
        nearest
    }
}
