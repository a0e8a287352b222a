//! `query`: print the records whose key is in a filter.

use std::ffi::OsString;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use bloomline::ingest::{Batch, Event, KindRule, Rule};
use bloomline::parse_count;
use clap::Args;

use crate::args::Common;
use crate::current::{Current, Known};
use crate::failure::{Outcome, refuse};
use crate::input::{Input, expand};
use crate::key_args::{Held, KeyArgs};
use crate::metrics::{Figures, Metrics};
use crate::output::{SingleHeader, check_side_files, check_stdout_is_not_read, print};
use crate::report::Report;
use crate::termination;

/// Print the records whose key is in a filter, as grep does
#[derive(Args)]
#[command(after_help = "\
Exits 0 if it selected a record, 1 if none, 2 on an error or if a record was malformed.

Examples:
  bloomline query blocked.bloom --json client.ip access.jsonl.gz
  bloomline query seen.bloom -v --csv email signups.csv
  bloomline query words.bloom -q -e colour && echo known")]
pub struct Query {
    /// The filter, or the dedup state, to ask
    filter: PathBuf,
    /// Files or folders, plain or compressed; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Ask for this key rather than read files; may be repeated
    #[arg(short = 'e', long = "key", value_name = "KEY", conflicts_with_all = ["files", "csv", "parquet", "metrics"], allow_hyphen_values = true)]
    given: Vec<OsString>,
    /// Select the records that do not match
    #[arg(short = 'v', long)]
    invert_match: bool,
    /// Print only the number of selected records
    #[arg(short, long)]
    count: bool,
    /// Print nothing, and stop at the first selected record
    #[arg(short = 'q', long)]
    silent: bool,
    /// Stop after this many selected records
    #[arg(short, long, value_name = "COUNT", value_parser = parse_count)]
    max_count: Option<u64>,
    /// Take records that cannot be parsed for ones that do not match, rather than exit 2 at the end
    #[arg(long)]
    skip_malformed: bool,
    /// Keep counts in this file, as Prometheus text
    #[arg(long, value_name = "FILE")]
    metrics: Option<PathBuf>,
    #[command(flatten)]
    keys: KeyArgs,
}

impl Query {
    /// Whether it needs no thread but this one.
    pub fn is_brief(&self) -> bool {
        !self.given.is_empty()
    }

    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        expand(&mut self.files, &self.keys)?;
        check_side_files(
            Some(&self.filter),
            &[("--metrics", self.metrics.as_deref())],
            &self.files,
        )?;
        let current = Current::open(&self.filter, self.is_brief(), self.metrics.is_some())?;
        let rule = rule_for(&self.keys, &self.filter, current.get().held())?;
        let prints = !self.count && !self.silent;
        let input = self.input(rule.clone(), common)?;
        let input = if prints {
            check_stdout_is_not_read(&self.files).and_then(|()| input.printing())?
        } else {
            input
        };
        let current = match input.is_finite() || self.is_brief() {
            true => Arc::new(current),
            false => self.follow(current, rule)?,
        };
        let figures = |printed| Figures { printed, ..current.figures() };
        let (mut metrics, shown) = (
            Metrics::start(self.metrics.as_deref(), "query", || figures(0))?,
            input.printed.clone(),
        );

        let limit = self.max_count.unwrap_or(u64::MAX).min(if self.silent { 1 } else { u64::MAX });
        let (mut header, mut total, mut unjudged) = (SingleHeader::default(), 0, None);
        let summary = input.run(
            |batch| {
                let selected = self.select(&current.get(), batch)?;
                // With a limit, which records to print depends on those before.
                match (prints, self.max_count) {
                    (false, _) => batch.discard(),
                    (true, None) => _ = batch.select(&selected),
                    (true, Some(_)) => {}
                }
                Ok::<_, bloomline::Error>(selected)
            },
            |event| {
                metrics.note(&event);
                match event {
                    Event::Header(found) => {
                        let row = header.admit(&found)?;
                        if prints {
                            print(row)?;
                        }
                    }
                    Event::Batch(batch, selected) => {
                        let mut selected = selected?;
                        let count = keep_first(&mut selected, limit - total);
                        total += count;
                        // What comes after the last record that was asked for does not matter.
                        let is_needed =
                            |&at: &u32| total < limit || selected[at as usize..].contains(&true);
                        if unjudged.is_none() && batch.malformed().first().is_some_and(is_needed) {
                            unjudged = batch.check_well_formed().err();
                        }
                        if prints && count > 0 {
                            print(if batch.is_empty() {
                                batch.selected()
                            } else {
                                batch.select(&selected)
                            })?;
                        }
                    }
                    _ => {
                        if let Known::Filter(filter) = &*current.get() {
                            filter.copy_if_due(0)?;
                        }
                    }
                }
                shown.set(Some(total));
                metrics.update_if_due(|| figures(total));
                Ok(if total == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        );
        metrics.update(|| figures(total));
        let summary = summary?;
        if self.count && !self.silent {
            print(format!("{total}\n").as_bytes())?;
        }
        Report::default().with_input(&summary).with("selected", total).print_stats(common, started);
        if termination::has_ended_input() {
            termination::die();
        }
        // One match answers -q, as in grep. A field that never has the filter's kind is the wrong one.
        let is_answered = self.silent && total > 0;
        let is_excused = self.skip_malformed && summary.malformed + summary.blank < summary.records;
        match unjudged.filter(|_| !is_answered && !is_excused) {
            Some(error) if self.skip_malformed => {
                refuse(format!("{error}; no record could be judged"))
            }
            Some(error) => refuse(format!(
                "{error}; such records were not judged, and --skip-malformed accepts that"
            )),
            None => Ok(if total > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        }
    }

    fn follow(&self, current: Current, rule: Rule) -> Outcome<Arc<Current>> {
        let (keys, path) = (self.keys.clone(), self.filter.clone());
        current.follow(move |held| match rule_for(&keys, &path, held)?.gives_keys_of(&rule) {
            true => Ok(()),
            false => refuse(format!(
                "{} now holds other kinds of key, which only a new run can ask for",
                path.display()
            )),
        })
    }

    fn select(&self, filter: &Known, batch: &Batch) -> bloomline::Result<Vec<bool>> {
        let (elements, their_records) = batch.elements();
        let (mut selected, mut found) =
            (vec![false; batch.len()], vec![false; their_records.len()]);
        filter.contains_batch(batch.keys(), &mut selected)?;
        if !found.is_empty() {
            filter.contains_batch(elements, &mut found)?;
        }
        their_records.iter().zip(found).for_each(|(&at, found)| selected[at as usize] |= found);
        if self.invert_match {
            selected.iter_mut().for_each(|choice| *choice = !*choice);
        }
        if self.invert_match && self.silent && !self.skip_malformed {
            // A record that was not judged must not be the one that answers.
            batch.malformed().iter().for_each(|&at| selected[at as usize] = false);
        }
        Ok(selected)
    }

    fn input(&self, rule: Rule, common: &Common) -> Outcome<Input> {
        if self.given.is_empty() {
            return Input::files(&self.files, rule, common);
        }
        let terminator = [rule.terminator()];
        let records =
            self.given.iter().flat_map(|key| [key.as_encoded_bytes(), &terminator].concat());
        Input::in_memory("-e", records.collect(), rule, common)
    }
}

fn rule_for(keys: &KeyArgs, path: &Path, held: Held) -> Outcome<Rule> {
    let mut rule = keys.rule_for(path, held)?;
    rule.blank_is_key = true;
    rule.kind = match rule.kind {
        KindRule::Only(kind) => KindRule::OrArrayOf(kind),
        _ => KindRule::Any,
    };
    Ok(rule)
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
