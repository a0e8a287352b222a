//! Time windows: which generations of keys are alive, and which of them judge a record.
//!
//! Time is cut into quarters of the window, and a generation holds the keys emitted in one
//! quarter. A record is checked against the generations within four quarters of its own, so a key
//! is suppressed for at least one window and less than 1.25. That depends on the record's own time
//! alone, so freeing a generation too soon can let duplicates through but never drop a record.
//!
//! Records may come from hosts whose clocks disagree, so no one time says what has expired. A
//! generation is freed once records have stopped asking for it.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::stages::Stages;

/// The quarters in a window.
const REACH: i64 = 4;

/// Quarters kept behind a record: its reach, and one more for records slightly out of order.
const KEPT_BEHIND: i64 = REACH + 1;

/// Generations alive in a steady stream: the latest and those kept behind it.
pub(super) const STEADY_GENERATIONS: usize = KEPT_BEHIND as usize + 1;

/// Generations alive at once, which share the rate: enough for two clocks.
pub(super) const MAX_GENERATIONS: usize = 2 * STEADY_GENERATIONS;

/// After this many records in a row that had no use for an old generation, time really jumped.
pub(super) const PATIENCE: u64 = 10_000;

/// A generation needs this many keys before older records count as late. Fewer may be one bad timestamp.
const KEYS_OF_A_STREAM: u64 = 3;

/// The keys emitted in one quarter of a window. With no window there is one, for ever.
#[derive(Debug)]
pub(super) struct Generation {
    pub(super) quarter: i64,
    pub(super) stages: Stages,
    /// It began more than a window behind the stream, or among generations that were crowded out, so
    /// the keys before it may be forgotten.
    pub(super) is_late: bool,
    /// The timeline's count of records when it was opened, and when one last looked back at it.
    opened_at: u64,
    used_at: u64,
}

/// The quarter of `window` that a time, in nanoseconds since 1970, falls in.
pub(super) fn quarter_of(nanoseconds: i128, window: Duration) -> i64 {
    let quarter = (nanoseconds * i128::from(REACH)).div_euclid(window.as_nanos() as i128);
    quarter.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// The times that fall in a quarter of `window`, if they are all after 1970.
pub(super) fn times_of(quarter: i64, window: Duration) -> Option<Range<SystemTime>> {
    let start = |quarter: u128| {
        let nanoseconds = (quarter * window.as_nanos()).div_ceil(REACH as u128);
        UNIX_EPOCH.checked_add(Duration::from_nanos(nanoseconds.try_into().ok()?))
    };
    let quarter = u128::try_from(quarter).ok().filter(|_| quarter < i64::MAX)?;
    Some(start(quarter)?..start(quarter + 1)?)
}

/// Whether a key emitted in one quarter suppresses a record of the other.
pub(super) fn in_reach(a: i64, b: i64) -> bool {
    a.abs_diff(b) <= REACH as u64
}

/// Where the stream is. It is saved, since short runs must add up to a jump in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Position {
    /// The quarter of the last record.
    pub(super) front: Option<i64>,
    /// The records since one had a use for any generation that has expired at the front.
    pub(super) idle_records: u32,
}

#[derive(Debug, Default)]
pub(super) struct Timeline {
    pub(super) generations: Vec<Generation>,
    /// Whether a generation has been freed since its owner last reset this.
    pub(super) has_freed: bool,
    front: Option<i64>,
    records: u64,
    /// The earliest and the latest quarter that was forgotten for want of room.
    crowded_out: Option<(i64, i64)>,
}

impl Timeline {
    pub(super) fn position(&self) -> Position {
        let idle = self
            .generations
            .iter()
            .filter(|generation| self.front.is_some_and(|front| has_expired_at(generation, front)))
            .map(|generation| self.records - generation.used_at);
        Position { front: self.front, idle_records: idle.min().unwrap_or(0).min(PATIENCE) as u32 }
    }

    /// Continues from a saved position, once the saved generations are open.
    pub(super) fn resume(&mut self, Position { front, idle_records }: Position) {
        self.records = idle_records.into();
        front.into_iter().for_each(|quarter| self.touch(quarter));
    }

    /// Moves to a time from our own clock, which is trusted: all that is behind it has expired.
    pub(super) fn move_to(&mut self, quarter: i64) {
        self.touch(quarter);
        self.free(|generation| has_expired_at(generation, quarter));
    }

    /// Counts `records` in a row that claimed `quarter`, once they are judged.
    pub(super) fn pass(&mut self, quarter: i64, records: usize) {
        self.records += records as u64;
        self.touch(quarter);
        let now = self.records;
        self.free(|old| has_expired_at(old, quarter) && now - old.used_at >= PATIENCE);
    }

    /// Whether so many `records` of these `quarters` would open no generation, be none of them late,
    /// and free none that judges any of them.
    pub(super) fn is_steady_for(
        &self,
        quarters: impl Iterator<Item = i64> + Clone,
        records: usize,
    ) -> bool {
        let is_open =
            |quarter| self.generations.iter().any(|it| it.quarter == quarter && !it.is_late);
        let may_be_missed = |generation: &Generation| {
            self.records + records as u64 - generation.used_at >= PATIENCE
                && quarters.clone().any(|quarter| in_reach(generation.quarter, quarter))
                && quarters.clone().any(|quarter| has_expired_at(generation, quarter))
        };
        quarters.clone().all(is_open) && !self.generations.iter().any(may_be_missed)
    }

    fn touch(&mut self, quarter: i64) {
        self.front = Some(quarter);
        // Not those ahead, or a slow clock would keep all that a fast one has left behind.
        let is_used = |it: &&mut Generation| it.quarter <= quarter && in_reach(it.quarter, quarter);
        for generation in self.generations.iter_mut().filter(is_used) {
            generation.used_at = self.records;
        }
    }

    pub(super) fn free(&mut self, is_done: impl Fn(&Generation) -> bool) {
        let before = self.generations.len();
        self.generations.retain(|generation| !is_done(generation));
        self.has_freed |= self.generations.len() < before;
    }

    /// The generations that judge a record of `quarter`, or of any.
    pub(super) fn in_reach(&self, quarter: Option<i64>) -> impl Iterator<Item = &Stages> {
        let judges = move |generation: &&Generation| {
            quarter.is_none_or(|it| in_reach(generation.quarter, it))
        };
        self.generations.iter().rev().filter(judges).map(|generation| &generation.stages)
    }

    /// The generations, other than its own, that judge a record of `quarter`.
    pub(super) fn others_in_reach(&self, quarter: i64) -> impl Iterator<Item = &Stages> {
        let judges = move |generation: &&Generation| {
            generation.quarter != quarter && in_reach(generation.quarter, quarter)
        };
        self.generations.iter().rev().filter(judges).map(|generation| &generation.stages)
    }

    /// The generation of `quarter`. If there is none, `open` makes it, given a guess at its count:
    /// from the generations before it, or else `expected` unless its time may be wild.
    pub(super) fn generation(
        &mut self,
        quarter: i64,
        expected: Option<u64>,
        open: impl FnOnce(Option<u64>) -> Stages,
    ) -> &mut Generation {
        if let Some(index) = self.generations.iter().position(|it| it.quarter == quarter) {
            return &mut self.generations[index];
        }
        let continues = (1..=REACH).any(|back| self.before(quarter, back).is_some());
        let expected = expected.filter(|_| continues || self.generations.is_empty());
        let stages = open(self.guess_count(quarter).or(expected));
        let may_be_forgotten = self.generations.len() >= MAX_GENERATIONS
            && self.crowded_out.is_some_and(|(first, last)| (first..=last).contains(&quarter));
        let is_late = !continues && (may_be_forgotten || self.is_behind_stream(quarter));
        self.make_room(quarter);
        let generation = self.push(quarter, stages);
        generation.is_late = is_late;
        generation
    }

    pub(super) fn push(&mut self, quarter: i64, stages: Stages) -> &mut Generation {
        let (opened_at, used_at) = (self.records, self.records);
        self.generations.push(Generation { quarter, stages, is_late: false, opened_at, used_at });
        self.generations.last_mut().expect("it was just pushed")
    }

    fn before(&self, quarter: i64, back: i64) -> Option<&Generation> {
        self.generations.iter().find(|it| Some(it.quarter) == quarter.checked_sub(back))
    }

    fn is_behind_stream(&self, quarter: i64) -> bool {
        self.front.is_some_and(|front| {
            let near_front = self.generations.iter().filter(|it| in_reach(it.quarter, front));
            quarter < front.saturating_sub(REACH)
                && near_front.map(|it| it.stages.count()).sum::<u64>() >= KEYS_OF_A_STREAM
        })
    }

    /// A quarter more than the lesser of the two generations before, so that a steady stream
    /// needs one stage per generation and a burst is not paid for twice.
    fn guess_count(&self, quarter: i64) -> Option<u64> {
        let count = |back| self.before(quarter, back).map(|generation| generation.stages.count());
        Some(count(1)?.min(count(2)?))
            .filter(|&count| count > 0)
            .map(|count| count.saturating_add(count / 4 + 64))
    }

    /// Frees what a clock leaves behind as it enters `quarter`, unless another clock has used it
    /// during the quarter before. If that is not enough, it forgets the generation with the fewest
    /// keys for how long it has been idle, which is the likeliest to be wild or done with.
    fn make_room(&mut self, quarter: i64) {
        if let Some(since) = self.before(quarter, 1).map(|previous| previous.opened_at) {
            self.free(|old| {
                has_expired_at(old, quarter)
                    && old.quarter.abs_diff(quarter) < MAX_GENERATIONS as u64
                    && old.used_at <= since
            });
        }
        if self.generations.len() >= MAX_GENERATIONS {
            let worth =
                |it: &Generation| it.stages.count() as f64 / (self.records - it.used_at + 1) as f64;
            let least = self
                .generations
                .iter()
                .filter(|generation| !in_reach(generation.quarter, quarter))
                .min_by(|a, b| worth(a).total_cmp(&worth(b)))
                .map(|generation| generation.quarter);
            let Some(least) = least else { return };
            self.free(|generation| generation.quarter == least);
            let (first, last) = self.crowded_out.unwrap_or((least, least));
            self.crowded_out = Some((first.min(least), last.max(least)));
        }
    }

    pub(super) fn sum<T: std::iter::Sum>(&self, of: impl Fn(&Stages) -> T) -> T {
        self.generations.iter().map(|generation| of(&generation.stages)).sum()
    }
}

fn has_expired_at(generation: &Generation, quarter: i64) -> bool {
    generation.quarter < quarter.saturating_sub(KEPT_BEHIND)
}
