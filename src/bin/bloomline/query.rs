//! `query`: print the records whose key is in a filter.

use std::ffi::OsString;
use std::io::Cursor;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use bloomline::ingest::{Batch, Event, Rule, Source};
use bloomline::{BloomFilter, Error, Key, Keys, Kinds, parse_count};
use clap::Args;

use crate::args::{Common, KeyArgs};
use crate::failure::{Outcome, refuse};
use crate::input::Input;
use crate::output::{SingleHeader, check_stdout_is_not_read, print};
use crate::report::Report;

/// Print the records whose key is in a filter, as grep does
#[derive(Args)]
#[command(after_help = "\
Exits 0 if it selected a record, 1 if none, 2 on an error.

Examples:
  bloomline query blocked.bloom --json client.ip access.jsonl.gz
  bloomline query seen.bloom -v --csv email signups.csv
  bloomline query words.bloom -q -e colour && echo known")]
pub struct Query {
    /// The filter to ask
    filter: PathBuf,
    /// Plain, gzip or zstd; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Ask for this key rather than read files; may be repeated
    #[arg(short = 'e', long = "key", value_name = "KEY", conflicts_with_all = ["files", "csv"], allow_hyphen_values = true)]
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
    #[command(flatten)]
    keys: KeyArgs,
}

impl Query {
    pub fn reads_files(&self) -> bool {
        self.given.is_empty()
    }

    pub fn run(self, common: &Common) -> Outcome {
        let started = Instant::now();
        let filter = self.open()?;
        let held = filter.header().kinds;
        let mut rule = self.keys.rule_for(&self.filter, &filter.header())?;
        rule.blank_is_key = true;
        // Only the records can tell whether one JSON field holds text or objects.
        let met_held_kind = AtomicBool::new(rule.kinds() == held || held.is_empty());
        let prints = !self.count && !self.silent;
        let input = self.input(rule, common)?;
        let input = if prints {
            check_stdout_is_not_read(&self.files).map(|()| input.printing())?
        } else {
            input
        };

        let limit = self.max_count.unwrap_or(u64::MAX).min(if self.silent { 1 } else { u64::MAX });
        let (mut header, mut total) = (SingleHeader::default(), 0);
        let choose = |batch: &mut Batch| {
            if !met_held_kind.load(Relaxed) && has_kind(batch.keys(), held) {
                met_held_kind.store(true, Relaxed);
            }
            let mut selected = vec![false; batch.len()];
            filter.contains_batch(batch.keys(), &mut selected);
            selected.iter_mut().for_each(|choice| *choice ^= self.invert_match);
            selected
        };
        let summary = input.run(choose, |event| {
            match event {
                Event::Header(found) => {
                    let row = header.admit(found)?;
                    if prints {
                        print(row)?;
                    }
                }
                Event::Batch(batch, mut selected) => {
                    let count = keep_first(&mut selected, limit - total);
                    total += count;
                    if prints && count > 0 {
                        print(batch.select(&selected))?;
                    }
                }
                _ => {}
            }
            Ok(if total == limit { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        })?;
        if !met_held_kind.into_inner() && summary.records > summary.blank + summary.no_key {
            return refuse(format!(
                "{} holds {held} keys, but no record gave one; select the same fields as when it was built",
                self.filter.display()
            ));
        }
        if self.count && !self.silent {
            print(format!("{total}\n").as_bytes())?;
        }
        Report::default().with_input(&summary).with("selected", total).print_stats(common, started);
        Ok(if total > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// A copy on huge pages answers faster, but a few keys do not repay making it.
    fn open(&self) -> bloomline::Result<BloomFilter> {
        match self.reads_files().then(|| BloomFilter::load(&self.filter)) {
            None | Some(Err(Error::OutOfMemory { .. })) => BloomFilter::open_mapped(&self.filter),
            Some(loaded) => loaded,
        }
    }

    fn input(&self, rule: Rule, common: &Common) -> Outcome<Input> {
        if self.reads_files() {
            return Input::files(&self.files, rule, common);
        }
        let terminator = [rule.terminator()];
        let records: Vec<u8> = self
            .given
            .iter()
            .flat_map(|key| [key.as_encoded_bytes(), &terminator].concat())
            .collect();
        Input::sources(vec![Source::reader("-e", Cursor::new(records))], rule, common)
    }
}

fn has_kind(keys: impl Keys, kinds: Kinds) -> bool {
    (0..keys.size())
        .filter_map(|index| keys.key(index))
        .any(|key| kinds.contains(key.canonical().kind()))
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
