//! `query`: print the records whose key is in a filter.

use std::ffi::OsString;
use std::path::Path;
use std::sync::Arc;

use bloomline::ingest::{Batch, Event, KindRule, Rule};
use bloomline::parse_count;
use clap::Args;

use crate::args::Common;
use crate::current::Known;
use crate::failure::{Outcome, refuse};
use crate::input::{Input, expand};
use crate::key_args::{Form, Held, KeyArgs};
use crate::output::{SingleHeader, print};
use crate::selecting::{Printer, Selecting, Selection, Selector};

/// Print the records whose key is in a filter or a dedup state, as grep does
#[derive(Args)]
#[command(after_help = "\
Exits 0 if it selected a record, 1 if none, 2 on an error or if a record was malformed.

Examples:
  bloomline query blocked.bloom --json client.ip access.jsonl.gz
  bloomline query seen.bloom --filter today.bloom -v --csv email signups.csv
  bloomline query words.bloom -q -e colour && echo known")]
pub struct Query {
    /// Ask for this key rather than read files; may be repeated
    #[arg(short = 'e', long = "key", value_name = "KEY", conflicts_with_all = ["files", "csv", "parquet", "metrics"], allow_hyphen_values = true)]
    given: Vec<OsString>,
    /// Stop after this many selected records
    #[arg(short, long, value_name = "COUNT", value_parser = parse_count)]
    max_count: Option<u64>,
    #[command(flatten)]
    selecting: Selecting,
    #[command(flatten)]
    keys: KeyArgs,
}

impl Query {
    pub fn run(mut self, common: &Common) -> Outcome {
        expand(&mut self.selecting.files, &self.keys)?;
        let printer = Records { flags: &self.selecting, header: SingleHeader::default() };
        self.selecting.run(&self, printer, &self.keys, common)
    }
}

impl Selector for Query {
    const NAME: &str = "query";

    type Kept = ();

    fn rule_for(keys: &KeyArgs, path: &Path, held: Held) -> Outcome<Rule> {
        if matches!(held.form, Form::Tokens) {
            let name = path.display();
            return refuse(format!("{name} holds tokens; find them with `bloomline scan {name}`"));
        }
        let mut rule = keys.rule_for(path, held)?;
        rule.blank_is_key = true;
        rule.kind = match rule.kind {
            KindRule::Only(kind) => KindRule::OrArrayOf(kind),
            _ => KindRule::Any,
        };
        Ok(rule)
    }

    fn input(&self, rule: Rule, common: &Common) -> Outcome<Input> {
        if self.given.is_empty() {
            return Input::files(&self.selecting.files, rule, common);
        }
        let terminator = [rule.terminator()];
        let records =
            self.given.iter().flat_map(|key| [key.as_encoded_bytes(), &terminator].concat());
        Input::in_memory("-e", records.collect(), rule, common)
    }

    fn is_brief(&self) -> bool {
        !self.given.is_empty()
    }

    fn limit(&self) -> u64 {
        self.max_count.unwrap_or(u64::MAX)
    }

    fn select(&self, filters: &[Arc<Known>], batch: &mut Batch) -> Selection<()> {
        let mut selected = matches(&filters[0], batch)?;
        for filter in &filters[1..] {
            selected.iter_mut().zip(matches(filter, batch)?).for_each(|(any, found)| *any |= found);
        }
        self.selecting.turn(batch, &mut selected);
        // With a limit, which records to print depends on those before.
        match (self.selecting.prints_records(), self.max_count) {
            (false, _) => batch.discard(),
            (true, None) => _ = batch.select(&selected),
            (true, Some(_)) => {}
        }
        Ok((selected, ()))
    }
}

fn matches(filter: &Known, batch: &Batch) -> bloomline::Result<Vec<bool>> {
    let (elements, their_records) = batch.elements();
    let (mut matches, mut found) = (vec![false; batch.len()], vec![false; their_records.len()]);
    filter.contains_batch(batch.keys(), &mut matches)?;
    if !found.is_empty() {
        filter.contains_batch(elements, &mut found)?;
    }
    their_records.iter().zip(found).for_each(|(&at, found)| matches[at as usize] |= found);
    Ok(matches)
}

/// Prints the selected records as they are, or their number.
struct Records<'a> {
    flags: &'a Selecting,
    header: SingleHeader,
}

impl Printer<()> for Records<'_> {
    fn note(&mut self, event: Event<'_, ()>) -> Outcome<()> {
        let Event::Header(found) = event else { return Ok(()) };
        let row = self.header.admit(&found)?;
        if self.flags.prints_records() { print(row) } else { Ok(()) }
    }

    fn print(&mut self, batch: &mut Batch, selected: &[bool], count: u64, (): ()) -> Outcome<bool> {
        if self.flags.prints_records() && count > 0 {
            print(if batch.is_empty() { batch.selected() } else { batch.select(selected) })?;
        }
        Ok(true)
    }

    fn finish(self, total: u64) -> Outcome<bool> {
        if self.flags.count && !self.flags.silent {
            print(format!("{total}\n").as_bytes())?;
        }
        Ok(true)
    }
}
