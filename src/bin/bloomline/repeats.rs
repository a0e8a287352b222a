//! `--repeats`: how often each key was dropped, in a table of bounded size that keeps the loudest.

use std::collections::hash_map::Entry;
use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use bloomline::ingest::Batch;

use crate::failure::Outcome;
use crate::side_file::SideFile;

/// With their texts, and a list of them while the quietest are sorted out, these take under 64 MB.
const MAX_KEYS: usize = 110_000;
const MAX_TEXT_BYTES: usize = 32 << 20;

/// A longer record is shown up to here.
const MAX_RECORD_BYTES: usize = 16 << 10;

/// Some dropped records.
#[derive(Clone)]
struct Tally {
    count: u64,
    /// The earliest and the latest of their times.
    times: [SystemTime; 2],
}

impl Tally {
    #[inline]
    fn add(&mut self, other: &Self) {
        self.count += other.count;
        self.times = [self.times[0].min(other.times[0]), self.times[1].max(other.times[1])];
    }
}

#[derive(Clone)]
struct Row {
    tally: Tally,
    /// The place of the first of them in the texts.
    text: Range<u32>,
}

impl Row {
    fn text(&self) -> Range<usize> {
        self.text.start as usize..self.text.end as usize
    }
}

pub struct Repeats {
    pub file: SideFile,
    /// By the fingerprint of their key.
    rows: foldhash::HashMap<u64, Row>,
    texts: Vec<u8>,
    /// The records whose key has no row.
    rest: Option<Tally>,
    every: Duration,
    written_at: Instant,
    /// The record times that the rows are for. Past them rows are due, as when the clock says so.
    period: Option<Range<SystemTime>>,
    records_behind: u32,
}

impl Repeats {
    pub fn new(file: SideFile, every: Duration) -> Self {
        let (rows, texts) = Default::default();
        Self {
            file,
            rows,
            texts,
            rest: None,
            every,
            written_at: Instant::now(),
            period: None,
            records_behind: 0,
        }
    }

    /// Counts the records that are not `first`. One with no key has the fingerprint 0.
    pub fn count(&mut self, batch: &Batch, fingerprints: &[u64], first: &[bool]) -> Outcome<()> {
        let (now, times, mut outcome) = (SystemTime::now(), batch.times(), Ok(()));
        for (at, record) in batch.records().enumerate() {
            let time = times.get(at).copied().flatten();
            if let Some(time) = time {
                outcome = outcome.and(self.write_if_due_at(time));
            }
            if !first[at] {
                self.count_one(
                    fingerprints[at],
                    record,
                    Tally { count: 1, times: [time.unwrap_or(now); 2] },
                );
            }
        }
        outcome
    }

    #[inline]
    fn write_if_due_at(&mut self, time: SystemTime) -> Outcome<()> {
        /// After this many records in a row from before the period, a bad timestamp must have started it.
        const PATIENCE: u32 = 50;
        let Some(period) = &self.period else {
            self.start_period(time);
            return Ok(());
        };
        self.records_behind = if time < period.start { self.records_behind + 1 } else { 0 };
        let written = (time >= period.end).then(|| self.write());
        if written.is_some() || self.records_behind > PATIENCE {
            self.start_period(time);
        }
        written.unwrap_or(Ok(()))
    }

    fn start_period(&mut self, time: SystemTime) {
        (self.period, self.records_behind) = (time.checked_add(self.every).map(|end| time..end), 0);
    }

    #[inline]
    fn count_one(&mut self, fingerprint: u64, record: &[u8], tally: Tally) {
        match self.rows.entry(fingerprint) {
            Entry::Occupied(row) => return row.into_mut().tally.add(&tally),
            Entry::Vacant(_) if fingerprint == 0 => return self.count_in_rest(tally),
            Entry::Vacant(place) => {
                let text = match record {
                    [text @ .., b'\r', b'\n'] | [text @ .., _] | text => text,
                };
                // One byte more shows that it was cut.
                let start = self.texts.len() as u32;
                self.texts.extend_from_slice(&text[..text.len().min(MAX_RECORD_BYTES + 1)]);
                place.insert(Row { tally, text: start..self.texts.len() as u32 });
            }
        }
        if self.rows.len() >= MAX_KEYS || self.texts.len() + MAX_RECORD_BYTES >= MAX_TEXT_BYTES {
            self.keep_loudest();
        }
    }

    fn count_in_rest(&mut self, tally: Tally) {
        match &mut self.rest {
            Some(rest) => rest.add(&tally),
            None => self.rest = Some(tally),
        }
    }

    /// Makes room, so that a key which is loud from now on has time to show it.
    #[cold]
    fn keep_loudest(&mut self) {
        let mut rows: Vec<_> = self.rows.drain().collect();
        let mut kept = rows.len() / 4;
        loop {
            rows.select_nth_unstable_by_key(kept, |(_, row)| std::cmp::Reverse(row.tally.count));
            rows.drain(kept..).for_each(|(_, row)| self.count_in_rest(row.tally));
            if rows.iter().map(|(_, row)| row.text.len()).sum::<usize>() <= MAX_TEXT_BYTES / 2 {
                break;
            }
            kept /= 2;
        }
        rows.sort_unstable_by_key(|(_, row)| row.text.start);
        let mut end = 0;
        for (fingerprint, mut row) in rows {
            self.texts.copy_within(row.text(), end as usize);
            row.text = end..end + row.text.len() as u32;
            end = row.text.end;
            self.rows.insert(fingerprint, row);
        }
        self.texts.truncate(end as usize);
    }

    pub fn write_if_due(&mut self) -> Outcome<()> {
        self.file.follow_rotation();
        if self.written_at.elapsed() >= self.every { self.write() } else { Ok(()) }
    }

    /// Writes the rows, the loudest first, and starts counting afresh.
    pub fn write(&mut self) -> Outcome<()> {
        (self.written_at, self.period) = (Instant::now(), None);
        self.file.look();
        let mut rows: Vec<_> = self.rows.drain().map(|(_, row)| row).collect();
        rows.sort_unstable_by_key(|row| (std::cmp::Reverse(row.tally.count), row.text.start));
        let shown = rows.iter().map(|row| (Some(&self.texts[row.text()]), &row.tally));
        let mut shown = shown.chain(self.rest.iter().map(|rest| (None, rest)));
        let written =
            self.file.write(|out| shown.try_for_each(|(text, tally)| write_row(text, tally, out)));
        match written {
            Ok(()) => self.rest = None,
            Err(_) => rows.into_iter().for_each(|row| self.count_in_rest(row.tally)),
        }
        self.texts.clear();
        written
    }
}

fn write_row(
    text: Option<&[u8]>,
    Tally { count, times }: &Tally,
    out: &mut impl Write,
) -> std::io::Result<()> {
    let [first, last] =
        times.map(|time| jiff::Timestamp::try_from(time).unwrap_or(jiff::Timestamp::MAX));
    write!(out, r#"{{"count":{count},"first":"{first:.3}","last":"{last:.3}","record":"#)?;
    let shown = text.map(|text| String::from_utf8_lossy(&text[..text.len().min(MAX_RECORD_BYTES)]));
    serde_json::to_writer(&mut *out, &shown)?;
    let is_cut = text.is_some_and(|text| text.len() > MAX_RECORD_BYTES);
    out.write_all(if is_cut { b",\"truncated\":true}\n" } else { b"}\n" })
}
