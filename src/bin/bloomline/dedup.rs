//! `dedup`: print the first record with each key, and keep the state behind the output.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bloomline::ingest::{Batch, Event, Rule};
use bloomline::{DedupStats, Deduper, Digest, FileType, HashAlgorithm, keys_from_fn, parse_count};
use clap::Args;
use same_file::Handle;

use crate::args::{Common, KeyArgs, parse_duration, parse_size};
use crate::delivery;
use crate::failure::{Failure, Outcome, refuse};
use crate::input::{Input, is_among_inputs};
use crate::output::{SingleHeader, check_stdout_is_not_read, last_byte, print};
use crate::report::Report;
use crate::termination::{Termination, may_block};

/// After SIGTERM, how long input that keeps coming is still passed on.
const INPUT_GRACE: Duration = Duration::from_millis(250);

/// After SIGTERM, how long the reader has to empty the pipe.
const OUTPUT_GRACE: Duration = Duration::from_secs(2);

/// Print the first record with each key, in order and in little memory
#[derive(Args)]
#[command(after_help = "\
A record that has no key, or cannot be judged, always passes.

Examples:
  bloomline dedup urls.txt.gz
  tail -n +1 -F app.log | bloomline dedup --json host --json req.id --window 1h --state app.state")]
pub struct Dedup {
    /// Plain, gzip or zstd; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The most that a new record risks being dropped [default: the state's, or 1e-9]
    #[arg(short = 'p', long, allow_negative_numbers = true)]
    rate: Option<f64>,
    /// About how many distinct keys will come (per window); saves time and memory
    #[arg(short = 'n', long = "capacity", value_name = "COUNT", value_parser = parse_count, allow_negative_numbers = true)]
    expected: Option<u64>,
    /// Resume from this file, and save to it
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,
    /// How often to save the state while new keys come
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration, requires = "state")]
    checkpoint: Duration,
    /// Stop learning at this size, and exit 3 at the end [default: half of the memory]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_memory: Option<u64>,
    /// Let a key through again this long (at most 1.25 times it) after it was printed
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    window: Option<Duration>,
    /// Run the window on this field (RFC 3339 or epoch), not on arrival time
    #[arg(long, value_name = "NAME", requires = "window")]
    time_field: Option<String>,
    /// Write the dropped records to this file; with --state, append to it
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    /// xxh3, murmur3, or siphash for keys that an adversary chooses [default: the state's, or xxh3]
    #[arg(long, value_name = "NAME")]
    hash: Option<HashAlgorithm>,
    #[command(flatten)]
    keys: KeyArgs,
}

impl Dedup {
    pub fn run(self, common: &Common) -> Outcome {
        let started = Instant::now();
        let termination = Termination::watch()?;
        let mut rule = self.keys.rule();
        rule.blank_is_key = true;
        rule.time_field.clone_from(&self.time_field);
        check_stdout_is_not_read(&self.files)?;
        let input = Input::files(&self.files, rule.clone(), common)?.printing();
        let deduper = self.open(&rule)?;
        let hasher = deduper.hasher().clone();
        let dropped = self
            .dropped
            .as_deref()
            .map(|path| self.open_dropped(path, rule.terminator()))
            .transpose()?;
        let appends_after = self.state.as_ref().and_then(|_| last_byte(Path::new("/dev/stdout")));
        print(missing_terminator(appends_after, rule.terminator()).as_slice())?;
        let mut run = Run {
            has_header: appends_after.is_some()
                && self.state.as_ref().is_some_and(|state| state.exists()),
            input_is_finite: input.is_finite(),
            args: &self,
            deduper,
            dropped,
            termination,
            header: SingleHeader::default(),
            first: Vec::new(),
            saved_at: started,
            cut_short: false,
        };

        let summary =
            input.run(|batch| hasher.digest_batch(batch.keys()), |event| run.take(event))?;
        run.commit()?;

        let stats = run.deduper.stats();
        if stats.unjudged > summary.no_key + summary.blank && !common.quiet {
            let count = stats.unjudged - summary.no_key - summary.blank;
            crate::say(format_args!(
                "{count} records passed with no readable time, or one too late to judge"
            ));
        }
        let report = Report::default()
            .with_input(&summary)
            .with("emitted", stats.emitted)
            .with("dropped", stats.dropped);
        describe(report.with("unlearned", stats.unlearned), &stats)
            .with("expected_lost", stats.expected_lost)
            .print_stats(common, started);
        if run.cut_short {
            drop(run);
            Termination::die();
        }
        Ok(if stats.unlearned > 0 { ExitCode::from(3) } else { ExitCode::SUCCESS })
    }

    fn open(&self, rule: &Rule) -> bloomline::Result<Deduper> {
        let mut options =
            Deduper::options().key_rule(rule.to_string()).normalization(self.keys.normalization());
        macro_rules! set_if_given {
            ($($field:ident => $setter:ident),+) => {$(
                if let Some(value) = self.$field {
                    options = options.$setter(value);
                }
            )+};
        }
        set_if_given!(rate => rate, hash => hash, window => window, expected => expected_count, max_memory => max_memory);
        match &self.state {
            Some(path) => options.open(path),
            None => options.build(),
        }
    }

    fn open_dropped(&self, path: &Path, terminator: u8) -> Outcome<Dropped> {
        let name = path.display().to_string();
        let is_state = self
            .state
            .as_ref()
            .is_some_and(|state| std::path::absolute(state).ok() == std::path::absolute(path).ok());
        let is_in_use = path.is_file()
            && (is_among_inputs(Handle::from_path(path), &self.files)
                || Handle::from_path(path).ok() == Handle::stdout().ok()
                || FileType::of(path)?.is_some());
        if is_state || is_in_use {
            return refuse(format!(
                "--dropped {name} is an input, the output, a state or a filter; choose another file"
            ));
        }
        let resumes = self.state.is_some();
        let open = || {
            File::options().create(true).write(true).append(resumes).truncate(!resumes).open(path)
        };
        let file = may_block(open).map_err(Failure::io(&name))?;
        let last = last_byte(path);
        let mut dropped = Dropped {
            name,
            has_header: last.is_some(),
            out: BufWriter::with_capacity(256 << 10, file),
        };
        dropped.write([missing_terminator(last, terminator).as_slice()])?;
        Ok(dropped)
    }
}

/// A kill or a full disk can cut the last record of a file short. Its replay must start a new line.
fn missing_terminator(last: Option<u8>, terminator: u8) -> Option<u8> {
    last.filter(|&last| last != terminator).map(|_| terminator)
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

struct Dropped {
    name: String,
    has_header: bool,
    out: BufWriter<File>,
}

impl Dropped {
    fn write<'a>(&mut self, records: impl IntoIterator<Item = &'a [u8]>) -> Outcome<()> {
        let write = || {
            records
                .into_iter()
                .try_for_each(|record| self.out.write_all(record))
                .and_then(|()| self.out.flush())
        };
        may_block(write).map_err(Failure::io(&self.name))
    }
}

struct Run<'a> {
    args: &'a Dedup,
    deduper: Deduper,
    dropped: Option<Dropped>,
    termination: Termination,
    header: SingleHeader,
    /// An earlier run has printed it into the same file.
    has_header: bool,
    input_is_finite: bool,
    first: Vec<bool>,
    saved_at: Instant,
    /// SIGTERM came while there was more input, or before the reader had taken all the output.
    cut_short: bool,
}

impl Run<'_> {
    fn take(&mut self, event: Event<'_, Vec<Option<Digest>>>) -> Outcome<ControlFlow<()>> {
        match event {
            Event::Header(header) => {
                let row = self.header.admit(header)?;
                if !self.has_header {
                    print(row)?;
                }
                self.dropped
                    .iter_mut()
                    .filter(|dropped| !dropped.has_header)
                    .try_for_each(|dropped| dropped.write([row]))?;
            }
            Event::Batch(batch, digests) => self.pass_on(batch, &digests)?,
            Event::Idle if self.termination.has_waited(Duration::ZERO) => {
                self.cut_short |= self.input_is_finite;
                return Ok(ControlFlow::Break(()));
            }
            // An empty batch moves arrival time on, which frees what has expired.
            _ if self.args.time_field.is_none() => self.judge(&[], &[]),
            _ => {}
        }
        self.cut_short |= self.termination.has_waited(INPUT_GRACE);
        if self.saved_at.elapsed() >= self.args.checkpoint && !self.cut_short {
            self.commit()?;
        }
        Ok(if self.cut_short { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    fn judge(&mut self, digests: &[Option<Digest>], times: &[Option<std::time::SystemTime>]) {
        self.first.resize(digests.len(), false);
        let keys = keys_from_fn(digests.len(), |index| digests[index]);
        match self.args.time_field {
            Some(_) => self.deduper.first_seen_at(keys, times, &mut self.first),
            None => self.deduper.first_seen(keys, &mut self.first),
        }
    }

    fn pass_on(&mut self, batch: &mut Batch, digests: &[Option<Digest>]) -> Outcome<()> {
        let had_room = !self.deduper.has_hit_memory_limit();
        self.judge(digests, batch.times());
        if had_room && self.deduper.has_hit_memory_limit() {
            crate::say(
                "the memory limit is reached: known keys are still dropped, but new ones pass unlearned; raise --max-memory or use a --window",
            );
        }
        if let Some(dropped) = &mut self.dropped {
            dropped.write(
                batch
                    .records()
                    .zip(&self.first)
                    .filter_map(|(record, first)| (!first).then_some(record)),
            )?;
        }
        print(batch.select(&self.first))
    }

    /// Saves, once everything that the state counts as seen has left our hands.
    fn commit(&mut self) -> Outcome<()> {
        if self.args.state.is_none() || !self.deduper.has_uncommitted() {
            return Ok(());
        }
        if let Some(dropped) = &self.dropped {
            delivery::sync(dropped.out.get_ref()).map_err(Failure::io(&dropped.name))?;
        }
        if delivery::wait_for_stdout(|| self.termination.has_waited(OUTPUT_GRACE))? {
            self.deduper.commit()?;
            self.saved_at = Instant::now();
        } else if !std::mem::replace(&mut self.cut_short, true) {
            crate::say(
                "the state was not saved, because the last records were never read from the pipe",
            );
        }
        Ok(())
    }
}
