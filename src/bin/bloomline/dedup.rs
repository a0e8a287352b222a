//! `dedup`: print the first record with each key, and keep the state behind the output.

mod run;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use bloomline::ingest::{Batch, Fields, Rule};
use bloomline::{DedupStats, Deduper, HashAlgorithm, Keyless, parse_count};
use clap::{ArgGroup, Args};

use self::run::{Outputs, Run};
use crate::archive::{self, Continuation};
use crate::args::{Common, TUNING, parse_duration, parse_size};
use crate::failure::{Outcome, refuse};
use crate::input::{Input, expand_without};
use crate::key_args::{KeyArgs, TimeArgs};
use crate::output::{check_side_files, check_stdout_is_not_read, print};
use crate::repeats::Repeats;
use crate::report::Report;
use crate::side_file::SideFile;
use crate::termination;

const REPORTS: &str = "What was dropped";

/// Print the first record with each key, in order and in little memory
#[derive(Args)]
#[command(group = ArgGroup::new("periodic").args(["state", "repeats"]).multiple(true), after_help = "\
A record that cannot be judged always passes.

Examples:
  bloomline dedup urls.txt.gz
  bloomline dedup --mask all --log-time --window 5m /var/log/auth.log
  bloomline dedup --json . --except @timestamp events.jsonl.gz
  tail -n +1 -F app.log | bloomline dedup --json host --json req.id --window 1h --state app.state")]
pub struct Dedup {
    /// Files or folders, plain or compressed; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Let a key through again this long (at most 1.25 times it) after it was printed
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Resume from this file, and save to it
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// The most that a new record risks being dropped [default: the state's, or 1e-9]
    #[arg(short = 'p', long, allow_negative_numbers = true)]
    rate: Option<f64>,
    /// About how many distinct keys will come (per window); saves time and memory
    #[arg(short = 'n', long = "capacity", value_name = "COUNT", value_parser = parse_count, allow_negative_numbers = true)]
    expected: Option<u64>,
    /// Count the window from when a key was last seen, so that only a quiet spell lets it through
    #[arg(long, requires = "window")]
    sliding: bool,
    /// What to do with a record that has no key: pass or drop
    #[arg(long, value_name = "ACTION", default_value = "pass")]
    keyless: Keyless,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    time: TimeArgs,
    /// Write how often each key was dropped to this file, as JSON Lines; with --state, append to it
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    repeats: Option<PathBuf>,
    /// Keep counts in this file, as Prometheus text
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    metrics: Option<PathBuf>,
    /// Write the dropped records to this file; with --state, append to it
    #[arg(long, value_name = "FILE", help_heading = REPORTS)]
    dropped: Option<PathBuf>,
    /// How often to save the state while new keys come, and with no window to write --repeats
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration, requires = "periodic", help_heading = TUNING)]
    checkpoint: Duration,
    /// Stop learning at this size, and exit 3 at the end [default: half of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = TUNING)]
    max_memory: Option<u64>,
    /// xxh3, murmur3, or siphash for keys that an adversary chooses [default: the state's, or xxh3]
    #[arg(long, value_name = "NAME", help_heading = TUNING)]
    hash: Option<HashAlgorithm>,
}

impl Dedup {
    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        let mut rule = self.time.added_to(self.keys.rule()?);
        if let Fields::Parquet(_) = rule.fields {
            return refuse(
                "dedup passes records on as they came, which Parquet rows cannot be; use Python's Deduper",
            );
        }
        if rule.takes_elements() {
            return refuse(
                "dedup judges whole records, so its key cannot have []; leave that out to take the whole array",
            );
        }
        if rule.has_time() && self.window.is_none() {
            return refuse("a record's time is for --window; give that too");
        }
        expand_without(&mut self.files, &self.keys, self.state.as_deref())?;
        rule.blank_is_key = true;
        rule.window = self.window;
        check_stdout_is_not_read(&self.files)?;
        let side_files = [
            ("--dropped", &self.dropped),
            ("--repeats", &self.repeats),
            ("--metrics", &self.metrics),
        ];
        check_side_files(
            self.state.as_deref(),
            &side_files.map(|(flag, path)| (flag, path.as_deref())),
            &self.files,
        )?;
        let deduper = self.open(&rule)?;
        rule.continues_from =
            self.state.as_ref().map(|_| deduper.latest_time().unwrap_or_else(SystemTime::now));
        let input = Input::files(&self.files, rule.clone(), common)?.printing()?;
        let (screen, shown) = (deduper.screen(), input.printed.clone());
        let outputs = |deduper: &Deduper| self.open_outputs(&rule, deduper);
        let mut run = Run::start(
            &self,
            deduper,
            outputs,
            [!input.is_finite(), rule.has_time(), common.quiet],
        )?;

        // A later run may get all of a record that was cut, and must not take it for a repeat.
        let distrusts_cut = self.state.is_some() && rule.fields != Fields::Line;
        let prepare = |batch: &mut Batch| {
            let mut passing = match distrusts_cut && batch.is_cut() {
                true => (0..batch.len() as u32).collect(),
                false => [batch.doubtful(), batch.malformed()].concat(),
            };
            passing.sort_unstable();
            let screened = screen.screen_all_but(batch.keys(), passing);
            let fingerprints = self.repeats.is_some().then(|| screened.fingerprints());
            (screened, fingerprints.unwrap_or_default())
        };
        let read =
            input.run(prepare, |event| run.take(event).inspect(|_| shown.set(Some(run.printed))));
        let summary = run.finish(read)?;

        let stats = run.deduper.stats();
        if stats.unjudged > summary.no_key + summary.blank && !common.quiet {
            let count = stats.unjudged - summary.no_key - summary.blank;
            crate::say(format_args!(
                "{count} {} passed with no readable time, or one too late to judge",
                if count == 1 { "record" } else { "records" }
            ));
        }
        let report = Report::default()
            .with_input(&summary)
            .with("emitted", stats.emitted)
            .with("dropped", stats.dropped);
        describe(report.with("unlearned", stats.unlearned), &stats)
            .with("expected_lost", stats.expected_lost)
            .print_stats(common, started);
        if termination::has_left_work() {
            drop(run);
            termination::die();
        }
        Ok(if stats.unlearned > 0 { ExitCode::from(3) } else { ExitCode::SUCCESS })
    }

    fn open(&self, rule: &Rule) -> Outcome<Deduper> {
        let mut options =
            Deduper::options().key_rule(rule.to_string()).normalization(self.keys.normalization());
        // The rule gives no key when a field is missing. A null inside a field's value is a value.
        options = options.allow_missing(true).masks(self.keys.masks()?);
        options = options.sliding(self.sliding).keyless(self.keyless);
        macro_rules! set_if_given {
            ($($field:ident => $setter:ident),+) => {$(
                if let Some(value) = self.$field {
                    options = options.$setter(value);
                }
            )+};
        }
        set_if_given!(rate => rate, hash => hash, window => window, expected => expected_count, max_memory => max_memory);
        Ok(match &self.state {
            Some(path) => options.open(path),
            None => options.build(),
        }?)
    }

    fn open_outputs(&self, rule: &Rule, deduper: &Deduper) -> Outcome<Outputs> {
        let appends = self.state.is_some();
        let dropped =
            self.dropped.as_deref().map(|path| archive::open(path, rule, appends)).transpose()?;
        let repeats = self
            .repeats
            .as_deref()
            .map(|path| archive::open(path, &Rule::new(Fields::Line), appends));
        let counting =
            |(file, _): (SideFile, _)| Repeats::new(file, self.window.unwrap_or(self.checkpoint));
        let has_printed = !deduper.stats().kinds.is_empty();
        let Continuation { missing_terminator, header } = match appends {
            true => Continuation::of(Path::new("/dev/stdout"), "stdout", rule, has_printed)?,
            false => Continuation::default(),
        };
        print(missing_terminator.as_slice())?;
        Ok(Outputs { header, dropped, repeats: repeats.transpose()?.map(counting) })
    }
}

/// What a deduper holds, for `--stats` and for `info`.
pub fn describe(report: Report, stats: &DedupStats) -> Report {
    report
        .with("window_seconds", stats.window.map(|window| window.as_secs_f64()))
        .with("keys", stats.keys)
        .with("stages", stats.stages)
        .with("memory_bytes", stats.memory)
        .with("rate", stats.rate)
        .with("current_rate", stats.current_rate)
}
