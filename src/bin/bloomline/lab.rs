//! `lab`: measure hashes and layouts on the user's keys.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use bloomline::ingest::{Event, Rule};
use bloomline::lab::{Hash, KeySet, Lab, Layout, Report, Sampler};
use bloomline::{Keys, parse_count};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish};

use crate::args::{Common, parse_size};
use crate::failure::{Failure, Outcome, refuse};
use crate::input::{Input, expand, is_among_inputs};
use crate::key_args::KeyArgs;
use crate::output::print;

/// Compare hashes, layouts and rates on your keys and this machine
#[derive(Args)]
// The key option --json gives way to one whose PATH is optional.
#[command(mut_arg("json", |key| key.long("json-key").hide(true)), after_help = "\
Hashes:  xxh3, murmur3, siphash, fnv1a, rapidhash, city, sha256, murmur32x2
Layouts: classic-independent, classic-double, classic-enhanced, register, split-256, split-512,
         block-free, block-double, engine, paged, binary-fuse, compact

Examples:
  bloomline lab keys.txt --html report.html
  bloomline lab --csv email users.csv.gz --hash xxh3,siphash --layout paged,compact -p 1e-4
  bloomline lab --json client.ip access.jsonl --json > report.json")]
pub struct LabArgs {
    /// Files or folders, plain or compressed, of which the first million distinct keys are used; - is stdin
    /// [default: built-in key sets]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Write the report with its plots as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Alone: print one JSON object. With a PATH: take keys from that member of JSON Lines
    #[arg(id = "output_or_path", long = "json", value_name = "PATH", num_args = 0..=1, default_missing_value = "")]
    json: Vec<String>,
    /// The rates to size for; the advice is for the lowest
    #[arg(
        short = 'p',
        long,
        value_delimiter = ',',
        default_value = "1e-2,1e-4,1e-6",
        allow_hyphen_values = true
    )]
    rate: Vec<f64>,
    /// The hashes to test; layouts use the first [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_values_t = Hash::BUILT_IN.to_vec(), hide_default_value = true)]
    hash: Vec<Hash>,
    /// The layouts to compare [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_values_t = Layout::ALL.to_vec(), hide_default_value = true)]
    layout: Vec<Layout>,
    /// The most absent keys to ask of one filter; a rate needs at least 10 divided by it
    #[arg(long, value_name = "COUNT", value_parser = parse_count, default_value_t = Lab::default().probes)]
    probes: u64,
    /// The size of the table for timings out of cache
    #[arg(long, value_name = "SIZE", value_parser = parse_size, default_value = "256MiB")]
    memory: u64,
    #[command(flatten)]
    keys: KeyArgs,
}

impl LabArgs {
    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        let prints_json = self.take_json_switch();
        self.keys.json.append(&mut self.json);
        let rule = self.keys.rule()?;
        expand(&mut self.files, &self.keys)?;
        let key_flags = self.keys.words();
        if let Some(page) = self.html.as_ref().filter(|page| page.is_file())
            && (is_among_inputs(same_file::Handle::from_path(page), &self.files)
                || bloomline::FileType::of(page)?.is_some())
        {
            return refuse(format!(
                "{} is also an input, or a filter or a state; write to another file",
                page.display()
            ));
        }
        let key_sets = match (&self.files[..], &key_flags[..]) {
            ([], []) => KeySet::built_in(),
            ([], [flag, ..]) => return refuse(format!("{flag} needs a FILE, or - for stdin")),
            _ => vec![self.sample(rule, common)?],
        };

        let mut report = self.measure(&key_sets, common)?;
        let Report { fastest, smallest, recommendation, .. } = &mut report;
        for advice in [fastest, smallest, recommendation].into_iter().flatten() {
            for word in &key_flags {
                advice.build_flags += " ";
                advice.build_flags += &shlex::try_quote(word).expect("an argument has no NUL");
            }
        }
        // Neither output is lost because the other cannot be written.
        let saved = self.html.as_ref().map_or(Ok(()), |page| {
            std::fs::write(page, report.to_html()).map_err(Failure::io(page.display()))
        });
        let text = match prints_json {
            true => serde_json::to_string(&report).expect("a report has only named fields"),
            false => report.to_string(),
        };
        saved.and(print((text + "\n").as_bytes()))?;
        let distinct: usize = report.key_sets.iter().map(|keys| keys.distinct).sum();
        crate::report::Report::default().with("keys", distinct).print_stats(common, started);
        Ok(ExitCode::SUCCESS)
    }

    /// Whether `--json` asks for JSON output. It leaves only the paths of keys in `self.json`.
    fn take_json_switch(&mut self) -> bool {
        let given = self.json.len();
        self.json.retain(|path| !path.is_empty());
        // A path needs a file to be read from, so in `lab --json keys.txt` the word is the file.
        if self.files.is_empty() {
            self.files.extend(self.json.pop().map(PathBuf::from));
        }
        self.json.len() < given
    }

    fn sample(&self, rule: Rule, common: &Common) -> Outcome<KeySet> {
        let mut sampler = Sampler::new(self.keys.normalization()).masks(self.keys.masks()?);
        let takes_elements = rule.takes_elements();
        Input::files(&self.files, rule, common)?.run(
            |_| (),
            |event| {
                let Event::Batch(batch, ()) = event else { return Ok(ControlFlow::Continue(())) };
                let (keys, (elements, _)) = (batch.keys(), batch.elements());
                if takes_elements {
                    return Ok(
                        (0..elements.size()).try_for_each(|index| sampler.add(elements.key(index)))
                    );
                }
                Ok((0..keys.size()).try_for_each(|index| sampler.add(keys.key(index))))
            },
        )?;
        let name = match self.files[0].display().to_string() {
            name if self.files.len() > 1 => format!("{name} and {} more", self.files.len() - 1),
            name if name == "-" => "stdin".into(),
            name => name,
        };
        Ok(sampler.finish(&name)?)
    }

    fn measure(&self, key_sets: &[KeySet], common: &Common) -> bloomline::Result<Report> {
        let lab = Lab {
            hashes: self.hash.clone(),
            layouts: self.layout.clone(),
            rates: self.rate.clone(),
            probes: self.probes,
            large_table_bytes: self.memory,
        };
        // The bar hides itself unless stderr is a terminal.
        let bar = if common.quiet { ProgressBar::hidden() } else { ProgressBar::no_length() };
        let bar = bar.with_finish(ProgressFinish::AndClear);
        lab.run_with_progress(key_sets, |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        })
    }
}
