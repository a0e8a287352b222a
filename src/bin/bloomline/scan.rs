//! `scan`: print the records that mention an entry of a list.

mod layout;
mod printer;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use bloomline::ingest::{Batch, Rule};
use bloomline::{Hit, Scanner};
use clap::{Args, ColorChoice};

use self::layout::Layout;
use self::printer::ByInput;
use crate::args::Common;
use crate::current::Known;
use crate::failure::{Outcome, refuse};
use crate::input::{Input, expand_readable};
use crate::key_args::{Form, Held, KeyArgs};
use crate::selecting::{Selecting, Selection, Selector};

/// Print the records that mention a listed address, domain, URL, digest or id, as grep does
#[derive(Args)]
#[command(after_help = "\
Build the filter with `bloomline build --tokens`. With key flags, only those fields are scanned.
Exits 0 if it selected a record, 1 if none, 2 on an error, such as a file that cannot be read.

Examples:
  bloomline scan feed.bloom -n /var/log/nginx
  tail -F access.log | bloomline scan feed.bloom --filter bazaar.bloom --jsonl")]
pub struct Scan {
    #[command(flatten)]
    selecting: Selecting,
    /// Print only the tokens that were found, each on a line of its own
    #[arg(short, long, conflicts_with = "invert_match")]
    only_matching: bool,
    /// Print only the names of the files that have a selected record
    #[arg(short = 'l', long)]
    files_with_matches: bool,
    /// Start each line with the name of its file [default: for several files or a folder]
    #[arg(short = 'H', long, overrides_with = "no_filename")]
    with_filename: bool,
    /// Never start a line with the name of its file
    #[arg(long)]
    no_filename: bool,
    /// Start each line with its number
    #[arg(short = 'n', long)]
    line_number: bool,
    /// Print one JSON object for each hit, with file, line, token, filter and record
    #[arg(long, conflicts_with_all = ["invert_match", "count", "only_matching", "files_with_matches"])]
    jsonl: bool,
    /// When to colour the output
    #[arg(long, alias = "colour", value_name = "WHEN", default_value = "auto", num_args = 0..=1, require_equals = true, default_missing_value = "auto")]
    color: ColorChoice,
    #[command(flatten)]
    keys: KeyArgs,
}

/// The selected records of a batch, for output that is more than the records as they are.
#[derive(Default)]
pub struct Found {
    text: Vec<u8>,
    /// For each, the lines before it in its batch, and its end in the text.
    records: Vec<(u64, usize)>,
    /// In order. The index of each is that of its record among these.
    hits: Vec<Hit>,
}

impl Scan {
    pub fn run(mut self, common: &Common) -> Outcome {
        let files = &mut self.selecting.files;
        let (is_named, is_several) = (!files.is_empty(), files.len() > 1);
        self.with_filename |=
            !self.no_filename && (is_several || files.iter().any(|it| it.is_dir()));
        let has_failed = expand_readable(files, &self.keys)?;
        if is_named && files.is_empty() {
            return Ok(ExitCode::from(if has_failed { 2 } else { 1 }));
        }
        let colours =
            anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
        if self.color == ColorChoice::Auto {
            self.color = if colours { ColorChoice::Always } else { ColorChoice::Never };
        }
        let printer = ByInput::new(&self, Layout::of(&self)?, has_failed);
        self.selecting.run(&self, printer, &self.keys, common)
    }

    fn prints_records(&self) -> bool {
        self.selecting.prints_records() && !self.files_with_matches
    }

    fn shows_hits(&self) -> bool {
        let marks_them = self.color == ColorChoice::Always && !self.selecting.invert_match;
        self.prints_records() && (self.only_matching || self.jsonl || marks_them)
    }

    /// Whether the output is rows that a header could stand over.
    fn prints_whole_rows(&self) -> bool {
        self.prints_records()
            && !(self.only_matching || self.jsonl || self.with_filename || self.line_number)
    }

    fn prints_as_they_are(&self) -> bool {
        self.prints_whole_rows() && self.color == ColorChoice::Never
    }
}

impl Selector for Scan {
    const NAME: &str = "scan";

    type Kept = Found;

    fn rule_for(keys: &KeyArgs, path: &Path, held: Held) -> Outcome<Rule> {
        match held.form {
            Form::Tokens => keys.rule_for(path, held),
            _ => refuse(format!(
                "{} holds whole keys, which `query` asks for; to scan, build a filter from the list with `bloomline build --tokens`",
                path.display()
            )),
        }
    }

    fn input(&self, rule: Rule, common: &Common) -> Outcome<Input> {
        Input::files(&self.selecting.files, rule, common).map(Input::past_failures)
    }

    fn limit(&self) -> u64 {
        u64::MAX
    }

    fn select(&self, filters: &[Arc<Known>], batch: &mut Batch) -> Selection<Found> {
        let scanner = Scanner::new(filters.iter().filter_map(|known| known.filter()))?;
        let (mut selected, mut hits) = (vec![false; batch.len()], Vec::new());
        {
            let (elements, their_records) = batch.elements();
            if self.shows_hits() {
                hits = scanner.hits(batch.keys())?;
            } else {
                scanner.mark(batch.keys(), &mut selected)?;
            }
            if !their_records.is_empty() {
                hits.extend(scanner.hits(elements)?.into_iter().map(|mut hit| {
                    hit.index = their_records[hit.index] as usize;
                    hit
                }));
                hits.sort_by_key(|hit| hit.index);
            }
        }
        hits.iter().for_each(|hit| selected[hit.index] = true);
        self.selecting.turn(batch, &mut selected);
        let mut found = Found::default();
        if self.prints_as_they_are() {
            batch.select(&selected);
            return Ok((selected, found));
        }
        if self.prints_records() {
            hits.retain(|_| self.shows_hits());
            found = Found::gather(batch, &selected, hits);
        }
        batch.discard();
        Ok((selected, found))
    }
}

impl Found {
    fn gather(batch: &Batch, selected: &[bool], mut hits: Vec<Hit>) -> Self {
        let indices: Vec<_> = (0..selected.len()).filter(|&index| selected[index]).collect();
        hits.iter_mut().for_each(|hit| hit.index = indices.partition_point(|&it| it < hit.index));
        let mut text = Vec::new();
        let ends = indices.iter().map(|&index| {
            batch.write_record(index, &mut text);
            text.len()
        });
        let records = batch.lines_before(indices.iter().copied()).into_iter().zip(ends).collect();
        Self { text, records, hits }
    }
}
