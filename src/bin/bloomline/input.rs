//! Reading the inputs of a subcommand, with progress on a terminal.

use std::cell::Cell;
use std::io::{Cursor, IsTerminal, stderr, stdin, stdout};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bloomline::ingest::{Batch, Event, Ingest, Rule, Source, Summary};
use indicatif::{HumanCount, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use same_file::{Handle, is_same_file};

use crate::args::Common;
use crate::failure::{Outcome, refuse};
use crate::key_args::KeyArgs;
use crate::termination;

/// A run that ends sooner never shows a bar.
const PROGRESS_AFTER: Duration = Duration::from_millis(300);

pub struct Input {
    ingest: Ingest,
    shows_progress: bool,
    quiet: bool,
    is_in_memory: bool,
    /// For the progress bar: the records printed so far, if the run prints any.
    pub printed: Rc<Cell<Option<u64>>>,
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

pub fn source(path: &Path) -> Source {
    if is_stdin(path) { Source::stdin() } else { Source::path(path) }
}

/// The files that arguments stand for, so that checks against the output see those of folders too.
pub fn expand(paths: &mut Vec<PathBuf>, keys: &KeyArgs) -> Outcome<()> {
    let (rule, mut files) = (keys.rule()?, Vec::new());
    for path in &*paths {
        files.extend(if is_stdin(path) { vec![path.clone()] } else { rule.files_at(path)? });
    }
    if let (Some(marker), true) = (paths.first(), files.is_empty()) {
        return refuse(format!(
            "{}: a marker, and there is no other file to read",
            marker.display()
        ));
    }
    *paths = files;
    Ok(())
}

/// Like [`expand`], but a folder does not stand for the file that the run writes, nor for its lock.
pub fn expand_without(paths: &mut Vec<PathBuf>, keys: &KeyArgs, own: Option<&Path>) -> Outcome<()> {
    let named = paths.clone();
    expand(paths, keys)?;
    let is_own = |path: &Path| {
        own.is_some_and(|own| own.is_file() && is_same_file(own, path).unwrap_or(false))
    };
    let is_lock =
        |path: &Path| path.extension() == Some("lock".as_ref()) && is_own(&path.with_extension(""));
    paths.retain(|path| {
        !(path.is_file() && (is_own(path) || is_lock(path))) || named.contains(path)
    });
    match (named.first(), paths.is_empty()) {
        (Some(folder), true) => refuse(format!("{}: there is no file to read", folder.display())),
        _ => Ok(()),
    }
}

/// Like [`expand`], but it reports what cannot be read, and returns whether there was any such.
pub fn expand_readable(paths: &mut Vec<PathBuf>, keys: &KeyArgs) -> Outcome<bool> {
    let rule = keys.rule()?;
    let walk = |path: PathBuf| if is_stdin(&path) { vec![Ok(path)] } else { rule.walk(&path) };
    let entries: Vec<_> = paths.drain(..).flat_map(walk).collect();
    let count = entries.len();
    paths.extend(entries.into_iter().filter_map(|entry| entry.map_err(crate::say).ok()));
    Ok(paths.len() < count)
}

impl Input {
    /// No file, or `-`, is stdin.
    pub fn files(files: &[PathBuf], rule: Rule, common: &Common) -> Outcome<Self> {
        let mut sources: Vec<_> = files.iter().map(|path| source(path)).collect();
        if sources.is_empty() {
            sources.push(Source::stdin());
        }
        let mut input = Self::sources(sources, rule, common)?;
        input.shows_progress &= !(reads_stdin(files) && stdin().is_terminal());
        Ok(input)
    }

    /// A few records that need no threads; messages call them `name`.
    pub fn in_memory(name: &str, records: Vec<u8>, rule: Rule, common: &Common) -> Outcome<Self> {
        let input = Self::sources(vec![Source::reader(name, Cursor::new(records))], rule, common)?;
        Ok(Self { is_in_memory: true, ..input })
    }

    fn sources(sources: Vec<Source>, rule: Rule, common: &Common) -> Outcome<Self> {
        let mut ingest = Ingest::new(sources, rule)?;
        if let Some(threads) = common.threads {
            ingest = ingest.threads(threads);
        }
        Ok(Self {
            ingest,
            shows_progress: !common.quiet && stderr().is_terminal(),
            quiet: common.quiet,
            is_in_memory: false,
            printed: Rc::default(),
        })
    }

    /// For a run that prints records, and so finishes in good order on a signal. A bar would garble
    /// them on a terminal, also when they get there through a pipe, so it shows only if they go to
    /// a file.
    pub fn printing(mut self) -> Outcome<Self> {
        self.shows_progress &= !stdout().is_terminal() && !crate::delivery::stdout_is_pipe();
        if !self.is_in_memory {
            termination::watch(self.is_finite())?;
            self.ingest = self.ingest.until(termination::ends_pipe).promptly();
        }
        Ok(self)
    }

    pub fn past_failures(self) -> Self {
        Self { ingest: self.ingest.past_failures(), ..self }
    }

    /// Reads on so few threads that their buffers are a small part of `bytes`.
    pub fn within_memory(self, bytes: u64) -> Self {
        const BYTES_PER_THREAD: u64 = 32_000_000;
        let threads = rayon::current_num_threads().min((bytes / BYTES_PER_THREAD) as usize);
        Self {
            ingest: self.ingest.threads(threads.try_into().unwrap_or(NonZeroUsize::MIN)),
            ..self
        }
    }

    /// Whether the inputs are regular files, so that silence only means that they are slow.
    pub fn is_finite(&self) -> bool {
        self.ingest.total_bytes().is_some()
    }

    /// See [`Ingest::run`]. It passes warnings on, and at the end says how many records had no key.
    pub fn run<T: Send + 'static>(
        self,
        work: impl Fn(&mut Batch) -> T + Sync,
        mut sink: impl FnMut(Event<'_, T>) -> Outcome<ControlFlow<()>>,
    ) -> Outcome<Summary> {
        let (started, total) = (Instant::now(), self.ingest.total_bytes());
        let bar = self.shows_progress.then(|| progress_bar(total));
        let sink = |event: Event<'_, T>| {
            match (&event, &bar) {
                (Event::Batch(batch, _), Some(bar)) => {
                    if bar.is_hidden() && started.elapsed() > PROGRESS_AFTER {
                        bar.set_draw_target(ProgressDrawTarget::stderr());
                    }
                    let printed =
                        self.printed.get().map(|count| format!(", {} printed", HumanCount(count)));
                    let read = HumanCount(batch.read_so_far().records);
                    bar.set_message(format!("{read} records{}", printed.unwrap_or_default()));
                    bar.set_position(batch.input_position());
                }
                (Event::Warning(text), Some(bar)) => bar.suspend(|| crate::say(text)),
                (Event::Warning(text), None) if !self.quiet => crate::say(text),
                _ => {}
            }
            let flow = sink(event)?;
            Outcome::Ok(if termination::ends_run(total.is_some()) {
                ControlFlow::Break(())
            } else {
                flow
            })
        };
        let summary = match self.is_in_memory {
            true => self.ingest.run_on_this_thread(work, sink),
            false => self.ingest.run(work, sink),
        }?;
        drop(bar);
        if !self.quiet && summary.no_key > 0 {
            let malformed = if summary.malformed > 0 {
                format!(" ({} malformed)", summary.malformed)
            } else {
                String::new()
            };
            crate::say(format_args!(
                "{} of {} records had no key{malformed}",
                summary.no_key, summary.records
            ));
        }
        Ok(summary)
    }
}

fn progress_bar(total_bytes: Option<u64>) -> ProgressBar {
    let template = match total_bytes {
        Some(_) => "{wide_bar} {msg}, {decimal_bytes_per_sec}, {eta} left",
        None => "{spinner} {msg}, {decimal_bytes_per_sec}, {elapsed}",
    };
    ProgressBar::with_draw_target(total_bytes, ProgressDrawTarget::hidden())
        .with_style(ProgressStyle::with_template(template).expect("the templates are valid"))
        .with_finish(ProgressFinish::AndClear)
}

fn reads_stdin(files: &[PathBuf]) -> bool {
    files.is_empty() || files.iter().any(|path| is_stdin(path))
}

/// Whether `output` is a regular file that is also read, which would destroy it or never end.
pub fn is_among_inputs(output: std::io::Result<Handle>, files: &[PathBuf]) -> bool {
    let Ok(output) = output else { return false };
    let inputs = files
        .iter()
        .filter(|path| path.is_file())
        .map(Handle::from_path)
        .chain(reads_stdin(files).then(Handle::stdin));
    output.as_file().metadata().is_ok_and(|metadata| metadata.is_file())
        && inputs.flatten().any(|input| input == output)
}
