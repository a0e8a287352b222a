//! Time windows: which generations of keys are alive, and which of them judge a record.
//!
//! Time is cut into quarters of the window, and a generation holds the keys emitted in one
//! quarter. A record is checked against the generations within four quarters of its own, so a key
//! is suppressed for at least one window and less than 1.25. That depends on the record's own time
//! alone. The stream's *front* only decides when memory is freed and what is too late to judge, so
//! a wrong front can let duplicates through but never drop a record.

use std::time::Duration;

use super::stages::Stages;

/// The quarters in a window.
const REACH: i64 = 4;

/// Quarters kept behind the front: its reach, and one more for records slightly out of order.
const KEPT_BEHIND: i64 = REACH + 1;

/// Generations alive in a steady stream: the front and those behind it.
pub(super) const STEADY_GENERATIONS: usize = KEPT_BEHIND as usize + 1;

/// Generations alive at once, which share the rate: as many again for times ahead of the front.
pub(super) const MAX_GENERATIONS: usize = 2 * STEADY_GENERATIONS;

/// This many new keys in a row from far ahead mean that time really jumped.
const JUMP_WITNESSES: u32 = 3;

/// This many late records in a row mean a replay, or that the front followed a wrong clock.
const REWIND_WITNESSES: u32 = 10_000;

/// The keys emitted in one quarter of a window. With no window there is one, for ever.
#[derive(Debug)]
pub(super) struct Generation {
    pub(super) quarter: i64,
    pub(super) stages: Stages,
}

/// The quarter of `window` that a time, in nanoseconds since 1970, falls in.
pub(super) fn quarter_of(nanoseconds: i128, window: Duration) -> i64 {
    let quarter = (nanoseconds * i128::from(REACH)).div_euclid(window.as_nanos() as i128);
    quarter.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Whether a key emitted in one quarter suppresses a record of the other.
pub(super) fn in_reach(a: i64, b: i64) -> bool {
    a.abs_diff(b) <= REACH as u64
}

/// Where the stream is. All of it is saved, since short runs must add up to a jump or a rewind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Position {
    /// The quarter that the stream has reached.
    pub(super) front: Option<i64>,
    /// The run of new keys far ahead of the front: how many, and their earliest quarter.
    pub(super) ahead: Option<(u32, i64)>,
    pub(super) late_in_a_row: u32,
}

impl Position {
    pub(super) fn is_in_range(&self) -> bool {
        self.ahead.is_none_or(|(count, _)| count < JUMP_WITNESSES)
            && self.late_in_a_row <= REWIND_WITNESSES
    }
}

#[derive(Debug, Default)]
pub(super) struct Timeline {
    pub(super) generations: Vec<Generation>,
    pub(super) position: Position,
}

impl Timeline {
    /// Moves the front, and frees the generations that fall behind it.
    pub(super) fn move_to(&mut self, quarter: i64) {
        self.position = Position { front: Some(quarter), ..Position::default() };
        self.generations
            .retain(|generation| generation.quarter >= quarter.saturating_sub(KEPT_BEHIND));
    }

    /// Takes in `records` in a row that claim `quarter`, and returns how many of them, from the
    /// first, are too late to judge.
    pub(super) fn admit(&mut self, quarter: i64, records: usize) -> usize {
        let position = &mut self.position;
        let Some(front) = position.front else { return 0 };
        if quarter < front.saturating_sub(REACH) {
            let late = records.min((REWIND_WITNESSES - position.late_in_a_row) as usize);
            position.late_in_a_row += late as u32;
            position.ahead = None;
            if late < records {
                self.move_to(quarter);
            }
            return late;
        }
        position.late_in_a_row = 0;
        if quarter <= front.saturating_add(1) {
            self.move_to(front.max(quarter));
        }
        0
    }

    /// Whether the front has yet to reach `quarter`.
    pub(super) fn is_ahead(&self, quarter: i64) -> bool {
        Some(quarter) > self.position.front
    }

    /// Notes a new key far ahead of the front as a witness of a jump. Repeats are no witnesses,
    /// as one wild record may come many times.
    pub(super) fn witness(&mut self, quarter: i64) {
        let (count, earliest) = self.position.ahead.unwrap_or((0, quarter));
        match (count + 1, earliest.min(quarter)) {
            (JUMP_WITNESSES, earliest) => self.move_to(earliest),
            run => self.position.ahead = Some(run),
        }
    }

    /// The generations, other than its own, that judge a record of `quarter`.
    pub(super) fn others_in_reach(&self, quarter: i64) -> impl Iterator<Item = &Stages> {
        let judges = move |generation: &&Generation| {
            generation.quarter != quarter && in_reach(generation.quarter, quarter)
        };
        self.generations.iter().rev().filter(judges).map(|generation| &generation.stages)
    }

    /// The generation of `quarter`. If there is none, `open` makes it, given a guess at its count.
    pub(super) fn generation(
        &mut self,
        quarter: i64,
        open: impl FnOnce(Option<u64>) -> Stages,
    ) -> &mut Stages {
        let index = self
            .generations
            .iter()
            .position(|generation| generation.quarter == quarter)
            .unwrap_or_else(|| {
                let stages = open(self.guess_count(quarter));
                self.make_room();
                self.generations.push(Generation { quarter, stages });
                self.generations.len() - 1
            });
        &mut self.generations[index].stages
    }

    /// A quarter more than the lesser of the two generations before, so that a steady stream
    /// needs one stage per generation and a burst is not paid for twice.
    fn guess_count(&self, quarter: i64) -> Option<u64> {
        let count = |back: i64| {
            let generation = self
                .generations
                .iter()
                .find(|generation| Some(generation.quarter) == quarter.checked_sub(back));
            generation.map(|generation| generation.stages.count())
        };
        Some(count(1)?.min(count(2)?))
            .filter(|&count| count > 0)
            .map(|count| count.saturating_add(count / 4 + 64))
    }

    /// Forgets the smallest generation ahead of the front, which is the likeliest to be wild.
    fn make_room(&mut self) {
        if self.generations.len() >= MAX_GENERATIONS {
            let worth = |generation: &Generation| {
                (!self.is_ahead(generation.quarter), generation.stages.count())
            };
            let least =
                (0..self.generations.len()).min_by_key(|&index| worth(&self.generations[index]));
            self.generations.remove(least.unwrap_or_default());
        }
    }

    pub(super) fn sum<T: std::iter::Sum>(&self, of: impl Fn(&Stages) -> T) -> T {
        self.generations.iter().map(|generation| of(&generation.stages)).sum()
    }
}
