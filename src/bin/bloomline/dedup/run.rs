//! The sink of `dedup`: judging each batch, passing it on, and saving the state behind it.

use std::io::Write;
use std::ops::ControlFlow;
use std::time::{Duration, Instant, SystemTime};

use bloomline::ingest::{Batch, Event};
use bloomline::{Deduper, Screened};

use super::Dedup;
use crate::delivery;
use crate::failure::{Failure, Outcome};
use crate::metrics::{Figures, Metrics};
use crate::output::{SingleHeader, print};
use crate::repeats::Repeats;
use crate::side_file::SideFile;
use crate::termination::{self, OUTPUT_GRACE};

/// How long a run waits to warn of a late record. A shorter run reports it in its summary.
const TELL_LATE_AFTER: Duration = Duration::from_secs(2);

/// A batch as a worker leaves it, with the fingerprints of its keys if repeats are counted.
pub type Prepared = (Screened, Vec<u64>);

/// Where a run writes, besides the records that pass.
pub struct Outputs {
    /// The CSV header that stdout already has, if any.
    pub header: SingleHeader,
    pub dropped: Option<(SideFile, SingleHeader)>,
    pub repeats: Option<Repeats>,
}

pub struct Run<'a> {
    args: &'a Dedup,
    pub deduper: Deduper,
    outputs: Outputs,
    metrics: Metrics,
    /// The records printed so far, which are more than the deduper knows of after a failure.
    pub printed: u64,
    has_times: bool,
    /// The input is a pipe, so what has been read from it is lost if the run stops.
    is_live: bool,
    first: Vec<bool>,
    /// When a save was last tried, and when one last succeeded.
    tried_at: Instant,
    saved_at: Option<SystemTime>,
    has_failed_to_save: bool,
    has_failed_to_count: bool,
    /// Why `--dropped` cannot be written. From then on every record passes, and nothing is saved.
    failure: Option<Failure>,
    /// When to tell of the first late record, if that is still to be done.
    tell_late_at: Option<Instant>,
    first_late: Option<String>,
}

fn figures(deduper: &Deduper, printed: u64, saved_at: Option<SystemTime>) -> Figures {
    let stats = deduper.stats();
    let (keys, memory_bytes, rate) = (stats.keys as f64, stats.memory, stats.current_rate);
    Figures {
        printed,
        late: stats.late,
        unlearned: stats.unlearned,
        keys,
        memory_bytes,
        rate,
        saved_at,
    }
}

impl<'a> Run<'a> {
    pub fn start(
        args: &'a Dedup,
        deduper: Deduper,
        open_outputs: impl FnOnce(&Deduper) -> Outcome<Outputs>,
        [is_live, has_times, is_quiet]: [bool; 3],
    ) -> Outcome<Self> {
        let saved_at = args
            .state
            .as_ref()
            .and_then(|state| state.metadata().and_then(|it| it.modified()).ok());
        let metrics =
            Metrics::start(args.metrics.as_deref(), "dedup", || figures(&deduper, 0, saved_at))?;
        let mut run = Self {
            args,
            outputs: open_outputs(&deduper)?,
            deduper,
            metrics,
            printed: 0,
            has_times,
            is_live,
            first: Vec::new(),
            tried_at: Instant::now(),
            saved_at,
            has_failed_to_save: false,
            has_failed_to_count: false,
            failure: None,
            tell_late_at: (is_live && !is_quiet).then(|| Instant::now() + TELL_LATE_AFTER),
            first_late: None,
        };
        // So that `info` and `query` find a state from the start.
        if args.state.is_some() && run.deduper.stats().kinds.is_empty() {
            run.deduper.mark_uncommitted();
            run.save_or_retry()?;
        }
        Ok(run)
    }

    pub fn take(&mut self, event: Event<'_, Prepared>) -> Outcome<ControlFlow<()>> {
        self.metrics.note(&event);
        self.outputs.dropped.iter_mut().for_each(|(file, _)| file.follow_rotation());
        let written = self.outputs.repeats.as_mut().map_or(Ok(()), Repeats::write_if_due);
        self.survive_repeats(written)?;
        match event {
            // It has no rows, and the rest of it may yet come to a later run.
            Event::Header(header) if header.is_cut() && self.args.state.is_some() => {}
            Event::Header(header) => {
                let row = self.outputs.header.admit(&header)?;
                if let Some((file, its_header)) = &mut self.outputs.dropped {
                    its_header
                        .admit(&header)
                        .and_then(|row| file.write(|out| out.write_all(row)))?;
                    file.heading = header.row().into();
                }
                print(row)?;
            }
            Event::Batch(batch, prepared) => self.pass_on(batch, prepared)?,
            // An empty batch moves arrival time on, which frees what has expired.
            _ if !self.has_times => self.deduper.first_seen(0..0, &mut []),
            _ => {}
        }
        if let Some(time) = &self.first_late
            && self.tell_late_at.take_if(|at| *at <= Instant::now()).is_some()
        {
            crate::say(format_args!(
                "the time \"{time}\" is more than a window behind the stream, too late to judge by older records"
            ));
        }
        if self.tried_at.elapsed() >= self.args.checkpoint && termination::requested().is_none() {
            self.checkpoint()?;
        }
        self.metrics.update_if_due(|| figures(&self.deduper, self.printed, self.saved_at));
        Ok(ControlFlow::Continue(()))
    }

    fn pass_on(&mut self, batch: &mut Batch, (screened, fingerprints): Prepared) -> Outcome<()> {
        let had_room = !self.deduper.has_hit_memory_limit();
        self.first.resize(batch.len(), false);
        let times = self.has_times.then(|| batch.times());
        self.deduper.first_screened(screened, times, &mut self.first);
        if had_room && self.deduper.has_hit_memory_limit() {
            crate::say(
                "the memory limit is reached: known keys are still dropped, but new ones pass unlearned; raise --max-memory or use a --window",
            );
        }
        if let (None, Some(late)) = (&self.first_late, self.deduper.first_late_time()) {
            let record = batch.times().iter().position(|&time| time == Some(late));
            self.first_late = record.map(|record| batch.time_text(record));
        }
        if let Some((file, _)) = &mut self.outputs.dropped {
            let mut dropped = batch.records().zip(&self.first).filter(|&(_, first)| !first);
            let written =
                file.write(|out| dropped.try_for_each(|(record, _)| out.write_all(record)));
            drop(dropped);
            self.survive(written)?;
        }
        if self.failure.is_some() {
            self.first.fill(true);
        }
        let counted =
            self.outputs.repeats.as_mut().map(|it| it.count(batch, &fingerprints, &self.first));
        self.survive_repeats(counted.unwrap_or(Ok(())))?;
        self.printed += self.first.iter().filter(|&&first| first).count() as u64;
        print(batch.select(&self.first))
    }

    /// Counts are not worth stopping a live stream for. They go on once the file can be written.
    fn survive_repeats(&mut self, outcome: Outcome<()>) -> Outcome<()> {
        match outcome {
            Err(Failure::Error(message)) if self.is_live => {
                if !std::mem::replace(&mut self.has_failed_to_count, true) {
                    crate::say(format_args!(
                        "{message}; until it can be written, repeats are only summed"
                    ));
                }
                Ok(())
            }
            other => other,
        }
    }

    /// Goes on after a failure of `--dropped` if stopping would lose records.
    fn survive(&mut self, outcome: Outcome<()>) -> Outcome<()> {
        match outcome {
            Err(Failure::Error(message)) if self.is_live => {
                crate::say(format_args!("{message}; from here on every record passes"));
                (self.outputs.dropped, self.failure) = (None, Some(Failure::Error(message)));
                Ok(())
            }
            other => other,
        }
    }

    /// Whether all that the state counts as seen has left our hands before `give_up` ends the wait,
    /// or `None` if there is nothing to save.
    fn is_ready_to_save(&mut self, give_up: impl Fn() -> bool) -> Outcome<Option<bool>> {
        if self.args.state.is_none() || !self.deduper.has_uncommitted() {
            return Ok(None);
        }
        self.survive(self.outputs.dropped.as_ref().map_or(Ok(()), |(file, _)| file.sync()))?;
        self.failure.is_none().then(|| delivery::wait_for_stdout(give_up)).transpose()
    }

    fn checkpoint(&mut self) -> Outcome<()> {
        if self.is_ready_to_save(|| termination::requested().is_some())? != Some(true) {
            return Ok(());
        }
        self.save_or_retry()
    }

    fn save(&mut self) -> bloomline::Result<()> {
        termination::saving(|| self.deduper.commit())
            .map(|()| self.saved_at = Some(SystemTime::now()))
    }

    fn save_or_retry(&mut self) -> Outcome<()> {
        match self.save() {
            Ok(()) => self.has_failed_to_save = false,
            Err(error) if !self.is_live => return Err(error.into()),
            Err(_) if self.has_failed_to_save => {}
            Err(error) => {
                crate::say(format_args!("{error}; the state will be saved once it can be"));
                self.has_failed_to_save = true;
            }
        }
        self.tried_at = Instant::now();
        Ok(())
    }

    /// Writes the last counts however the input ended, and if it ended well, saves the state.
    pub fn finish<T>(&mut self, read: Outcome<T>) -> Outcome<T> {
        let counted = self.outputs.repeats.as_mut().map_or(Ok(()), Repeats::write);
        let outcome = read.and_then(|read| self.save_last().map(|()| read));
        self.metrics.update(|| figures(&self.deduper, self.printed, self.saved_at));
        outcome.and_then(|read| counted.map(|()| read))
    }

    fn save_last(&mut self) -> Outcome<()> {
        let started = Instant::now();
        let give_up = || {
            termination::requested()
                .is_some_and(|since| since.min(started.elapsed()) >= OUTPUT_GRACE)
        };
        match self.is_ready_to_save(give_up)? {
            Some(true) => self.save()?,
            Some(false) => {
                crate::say(
                    "the state was not saved, because the last records were never read from the pipe",
                );
                termination::leave_work();
            }
            None => {}
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}
