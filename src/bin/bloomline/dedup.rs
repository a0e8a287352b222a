//! `dedup`: print the first record with each key, and keep the state behind the output.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use bloomline::ingest::{Batch, Event, Fields, Rule};
use bloomline::{
    DedupStats, Deduper, Digest, FileType, HashAlgorithm, Keys, Screened, parse_count,
};
use clap::Args;
use same_file::Handle;

use crate::archive::{Continuation, Dropped};
use crate::args::{Common, parse_duration, parse_size};
use crate::delivery;
use crate::failure::{Failure, Outcome, refuse};
use crate::input::{Input, expand, is_among_inputs};
use crate::key_args::{KeyArgs, TimeArgs};
use crate::output::{SingleHeader, check_stdout_is_not_read, print};
use crate::report::Report;
use crate::termination::{self, OUTPUT_GRACE};

/// A run that ends sooner has its summary to tell of late records.
const TELL_LATE_AFTER: Duration = Duration::from_secs(2);

/// Print the first record with each key, in order and in little memory
#[derive(Args)]
#[command(after_help = "\
A record that has no key, or cannot be judged, always passes.

Examples:
  bloomline dedup urls.txt.gz
  bloomline dedup --mask all --log-time --window 5m /var/log/auth.log
  bloomline dedup --json . --except @timestamp events.jsonl.gz
  tail -n +1 -F app.log | bloomline dedup --json host --json req.id --window 1h --state app.state")]
pub struct Dedup {
    /// Files or folders, plain or compressed; none or - is stdin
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
    /// Write the dropped records to this file; with --state, append to it
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    /// xxh3, murmur3, or siphash for keys that an adversary chooses [default: the state's, or xxh3]
    #[arg(long, value_name = "NAME")]
    hash: Option<HashAlgorithm>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    time: TimeArgs,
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
        expand(&mut self.files, &self.keys)?;
        rule.blank_is_key = true;
        rule.window = self.window;
        check_stdout_is_not_read(&self.files)?;
        let deduper = self.open(&rule)?;
        rule.continues_from =
            self.state.as_ref().map(|_| deduper.latest_time().unwrap_or_else(SystemTime::now));
        let input = Input::files(&self.files, rule.clone(), common)?.printing()?;
        let (hasher, screen) = (*deduper.hasher(), deduper.screen());
        let dropped =
            self.dropped.as_deref().map(|path| self.open_dropped(path, &rule)).transpose()?;
        let Continuation { missing_terminator, header } = match &self.state {
            Some(state) => {
                Continuation::of(Path::new("/dev/stdout"), "stdout", &rule, state.exists())?
            }
            None => Continuation::default(),
        };
        print(missing_terminator.as_slice())?;
        let mut run = Run {
            args: &self,
            deduper,
            dropped,
            header,
            has_times: rule.has_time(),
            is_live: !input.is_finite(),
            first: Vec::new(),
            saved_at: started,
            has_failed_to_save: false,
            failure: None,
            tell_late_at: (!input.is_finite() && !common.quiet).then(|| started + TELL_LATE_AFTER),
            first_late: None,
        };

        // A later run may get all of a record that was cut, and must not take it for a repeat.
        let distrusts_cut = self.state.is_some() && rule.fields != Fields::Line;
        let hash = |batch: &mut Batch| {
            let is_distrusted = distrusts_cut && batch.is_cut();
            if !is_distrusted && batch.doubtful().is_empty() {
                return screen.screen(batch.keys());
            }
            let keys = batch.keys();
            let is_trusted = |&at: &usize| {
                !is_distrusted && batch.doubtful().binary_search(&(at as u32)).is_err()
            };
            let digest = |at| Some(hasher.digest(keys.key(Some(at).filter(is_trusted)?)?));
            screen.screen((0..batch.len()).map(digest).collect::<Vec<Option<Digest>>>())
        };
        let summary = input.run(hash, |event| run.take(event))?;
        run.finish()?;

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

    fn open_dropped(&self, path: &Path, rule: &Rule) -> Outcome<Dropped> {
        let name = path.display();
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
        Dropped::open(path, rule, self.state.is_some())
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

struct Run<'a> {
    args: &'a Dedup,
    deduper: Deduper,
    dropped: Option<Dropped>,
    header: SingleHeader,
    has_times: bool,
    /// The input is a pipe, so what has been read from it is lost if the run stops.
    is_live: bool,
    first: Vec<bool>,
    saved_at: Instant,
    has_failed_to_save: bool,
    /// Why `--dropped` cannot be written. From then on every record passes, and nothing is saved.
    failure: Option<Failure>,
    /// When to tell of the first late record, if that is still to be done.
    tell_late_at: Option<Instant>,
    first_late: Option<String>,
}

impl Run<'_> {
    fn take(&mut self, event: Event<'_, Screened>) -> Outcome<ControlFlow<()>> {
        match event {
            // It has no rows, and the rest of it may yet come to a later run.
            Event::Header(header) if header.is_cut() && self.args.state.is_some() => {}
            Event::Header(header) => {
                let row = self.header.admit(&header)?;
                if let Some(dropped) = &mut self.dropped {
                    dropped.header.admit(&header).and_then(|row| dropped.write([row]))?;
                }
                print(row)?;
            }
            Event::Batch(batch, screened) => self.pass_on(batch, screened)?,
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
        if self.saved_at.elapsed() >= self.args.checkpoint && termination::requested().is_none() {
            self.checkpoint()?;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn pass_on(&mut self, batch: &mut Batch, screened: Screened) -> Outcome<()> {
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
        if let Some(dropped) = &mut self.dropped {
            let records = batch.records().zip(&self.first);
            let written =
                dropped.write(records.filter_map(|(record, first)| (!first).then_some(record)));
            self.survive(written)?;
        }
        if self.failure.is_some() {
            self.first.fill(true);
        }
        print(batch.select(&self.first))
    }

    /// Goes on after a failure of `--dropped` if stopping would lose records.
    fn survive(&mut self, outcome: Outcome<()>) -> Outcome<()> {
        match outcome {
            Err(Failure::Error(message)) if self.is_live => {
                crate::say(format_args!("{message}; from here on every record passes"));
                (self.dropped, self.failure) = (None, Some(Failure::Error(message)));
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
        self.survive(self.dropped.as_ref().map_or(Ok(()), Dropped::sync))?;
        self.failure.is_none().then(|| delivery::wait_for_stdout(give_up)).transpose()
    }

    fn checkpoint(&mut self) -> Outcome<()> {
        if self.is_ready_to_save(|| termination::requested().is_some())? != Some(true) {
            return Ok(());
        }
        match termination::saving(|| self.deduper.commit()) {
            Ok(()) => self.has_failed_to_save = false,
            Err(error) if !self.is_live => return Err(error.into()),
            Err(_) if self.has_failed_to_save => {}
            Err(error) => {
                crate::say(format_args!("{error}; the state will be saved once it can be"));
                self.has_failed_to_save = true;
            }
        }
        self.saved_at = Instant::now();
        Ok(())
    }

    fn finish(&mut self) -> Outcome<()> {
        let started = Instant::now();
        let give_up = || {
            termination::requested()
                .is_some_and(|since| since.min(started.elapsed()) >= OUTPUT_GRACE)
        };
        match self.is_ready_to_save(give_up)? {
            Some(true) => termination::saving(|| self.deduper.commit())?,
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
