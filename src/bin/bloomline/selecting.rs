//! What `query` and `scan` share: asking filters about each record, and grep's flags and exit codes.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use bloomline::ingest::{Batch, Event, Rule};
use clap::Args;

use crate::args::Common;
use crate::current::{Current, Known};
use crate::failure::{Outcome, refuse};
use crate::input::Input;
use crate::key_args::{Held, KeyArgs};
use crate::metrics::{Figures, Metrics};
use crate::output::{check_side_files, check_stdout_is_not_read};
use crate::report::Report;
use crate::termination;

#[derive(Args)]
pub struct Selecting {
    /// The filter to ask
    filter: PathBuf,
    /// Files or folders, plain or compressed; none or - is stdin
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Ask this filter too; may be repeated
    #[arg(long = "filter", value_name = "MORE")]
    more_filters: Vec<PathBuf>,
    /// Select the records that do not match
    #[arg(short = 'v', long)]
    pub invert_match: bool,
    /// Print only the number of selected records
    #[arg(short, long)]
    pub count: bool,
    /// Print nothing, and stop at the first selected record
    #[arg(short = 'q', long)]
    pub silent: bool,
    /// Take records that cannot be parsed for ones that do not match, rather than exit 2 at the end
    #[arg(long)]
    skip_malformed: bool,
    /// Keep counts in this file, as Prometheus text
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
}

/// What is particular to a subcommand that selects records.
pub trait Selector: Sync + 'static {
    const NAME: &str;

    /// What a worker keeps of a batch for the printer.
    type Kept: Send + 'static;

    /// The rule for asking a filter that holds such keys, or why it cannot be asked.
    fn rule_for(keys: &KeyArgs, path: &Path, held: Held) -> Outcome<Rule>;

    fn input(&self, rule: Rule, common: &Common) -> Outcome<Input>;

    /// Whether it needs no thread but this one.
    fn is_brief(&self) -> bool {
        false
    }

    /// The run ends after this many selected records.
    fn limit(&self) -> u64;

    /// Which records match any of the filters, after [`Selecting::turn`].
    fn select(&self, filters: &[Arc<Known>], batch: &mut Batch) -> Selection<Self::Kept>;
}

pub type Selection<T> = bloomline::Result<(Vec<bool>, T)>;

/// Gets the events of a run in order. A batch comes with its selected records, and their number.
pub trait Printer<T> {
    fn note(&mut self, event: Event<'_, ()>) -> Outcome<()>;

    /// Returns whether any later record could matter.
    fn print(&mut self, batch: &mut Batch, selected: &[bool], count: u64, kept: T)
    -> Outcome<bool>;

    /// Returns whether every input could be read.
    fn finish(self, total: u64) -> Outcome<bool>;
}

impl Selecting {
    pub fn filters(&self) -> impl Iterator<Item = &PathBuf> {
        std::iter::once(&self.filter).chain(&self.more_filters)
    }

    pub fn prints_records(&self) -> bool {
        !self.count && !self.silent
    }

    /// Turns the records that match into those that are selected.
    pub fn turn(&self, batch: &Batch, selected: &mut [bool]) {
        if self.invert_match {
            selected.iter_mut().for_each(|choice| *choice = !*choice);
        }
        if self.invert_match && self.silent && !self.skip_malformed {
            // A record that was not judged must not be the one that answers.
            batch.malformed().iter().for_each(|&at| selected[at as usize] = false);
        }
    }

    pub fn run<S: Selector>(
        &self,
        selector: &S,
        mut printer: impl Printer<S::Kept>,
        keys: &KeyArgs,
        common: &Common,
    ) -> Outcome {
        let started = Instant::now();
        let (filters, input) = self.open(selector, keys, common)?;
        let figures = |printed| {
            let each = filters.iter().map(|filter| filter.figures());
            each.fold(Figures { printed, ..Figures::default() }, Figures::beside)
        };
        let mut metrics = Metrics::start(self.metrics.as_deref(), S::NAME, || figures(0))?;
        let latest = || filters.iter().map(|filter| filter.get()).collect::<Vec<_>>();

        let limit = selector.limit().min(if self.silent { 1 } else { u64::MAX });
        let (shown, mut total, mut unjudged) = (input.printed.clone(), 0, None);
        let summary = input.run(
            |batch| selector.select(&latest(), batch),
            |event| {
                metrics.note(&event);
                let mut goes_on = true;
                match event {
                    Event::Batch(batch, selection) => {
                        let (mut selected, kept) = selection?;
                        let count = keep_first(&mut selected, limit - total);
                        total += count;
                        // What comes after the last record that was asked for does not matter.
                        let is_needed =
                            |&at: &u32| total < limit || selected[at as usize..].contains(&true);
                        if unjudged.is_none() && batch.malformed().first().is_some_and(is_needed) {
                            unjudged = batch.check_well_formed().err();
                        }
                        goes_on = printer.print(batch, &selected, count, kept)?;
                    }
                    Event::Input(name) => printer.note(Event::Input(name))?,
                    Event::Header(header) => printer.note(Event::Header(header))?,
                    Event::Failed(error) => printer.note(Event::Failed(error))?,
                    _ => {
                        for filter in latest().iter().filter_map(|known| known.filter()) {
                            filter.copy_if_due(0)?;
                        }
                    }
                }
                shown.set(Some(total));
                metrics.update_if_due(|| figures(total));
                Ok(if goes_on && total < limit {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                })
            },
        );
        metrics.update(|| figures(total));
        let (summary, has_read_all) = (summary?, printer.finish(total)?);
        Report::default().with_input(&summary).with("selected", total).print_stats(common, started);
        if termination::has_ended_input() {
            termination::die();
        }
        // One match answers -q, as in grep. If every record is malformed, the key flags are wrong,
        // which --skip-malformed does not excuse.
        let is_answered = self.silent && total > 0;
        let is_excused = self.skip_malformed && summary.malformed + summary.blank < summary.records;
        match unjudged.filter(|_| !is_answered && !is_excused) {
            Some(error) if self.skip_malformed => {
                refuse(format!("{error}; no record could be judged"))
            }
            Some(error) => refuse(format!(
                "{error}; such records were not judged, and --skip-malformed accepts that"
            )),
            None if !has_read_all && !is_answered => Ok(ExitCode::from(2)),
            None => Ok(if total > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        }
    }

    /// The filters, which on a live stream follow their files, and the input that is read for them.
    fn open<S: Selector>(
        &self,
        selector: &S,
        keys: &KeyArgs,
        common: &Common,
    ) -> Outcome<(Vec<Arc<Current>>, Input)> {
        let metrics = self.metrics.as_deref();
        check_side_files(Some(&self.filter), &[("--metrics", metrics)], &self.files)?;
        let opened = self.filters().map(|path| {
            Current::open(path, selector.is_brief(), metrics.is_some()).map(|it| (path, it))
        });
        let filters = opened.collect::<Outcome<Vec<_>>>()?;
        // An empty filter says nothing of how keys are read, so another sets the rule.
        let has_keys = |(_, filter): &&(_, Current)| !filter.get().held().kinds.is_empty();
        let (leader, current) = filters.iter().find(has_keys).unwrap_or(&filters[0]);
        let rule = S::rule_for(keys, leader, current.get().held())?;
        let agrees = |path: &Path| {
            let (keys, path, rule) = (keys.clone(), path.to_owned(), rule.clone());
            move |held: Held| {
                let is_empty = held.kinds.is_empty();
                S::rule_for(&keys, &path, held).map(|own| is_empty || own.gives_keys_of(&rule))
            }
        };
        for (path, filter) in &filters {
            if !agrees(path)(filter.get().held())? {
                let (path, leader) = (path.display(), leader.display());
                return refuse(format!(
                    "{path} holds other kinds of key than {leader}; build both with the same key flags"
                ));
            }
        }
        let mut input = selector.input(rule.clone(), common)?;
        if self.prints_records() {
            input = check_stdout_is_not_read(&self.files).and_then(|()| input.printing())?;
        }
        let is_live = !input.is_finite() && !selector.is_brief();
        let follow = |(path, filter): (&PathBuf, Current)| {
            let (agrees, name) = (agrees(path), path.display().to_string());
            let accepts = move |held| match agrees(held)? {
                true => Ok(()),
                false => refuse(format!(
                    "{name} now holds other kinds of key, which only a new run can ask for"
                )),
            };
            if is_live { filter.follow(accepts) } else { Ok(Arc::new(filter)) }
        };
        Ok((filters.into_iter().map(follow).collect::<Outcome<_>>()?, input))
    }
}

/// Unselects all but the first `most` selected records, and returns how many stay.
fn keep_first(selected: &mut [bool], most: u64) -> u64 {
    let count = selected.iter().filter(|&&choice| choice).count() as u64;
    if count > most {
        selected
            .iter_mut()
            .filter(|choice| **choice)
            .skip(most as usize)
            .for_each(|choice| *choice = false);
    }
    count.min(most)
}
