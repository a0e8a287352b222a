//! `--metrics`: a run's counts as Prometheus text, for a textfile collector.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use bloomline::ingest::{Event, Summary};

use crate::failure::{Failure, Outcome, refuse};

const WRITE_EVERY: Duration = Duration::from_secs(2);

/// What a subcommand knows beyond the counts of its input.
#[derive(Clone, Copy, Default)]
pub struct Figures {
    pub printed: u64,
    pub late: u64,
    pub unlearned: u64,
    pub keys: f64,
    pub memory_bytes: u64,
    pub rate: f64,
    pub saved_at: Option<SystemTime>,
}

impl Figures {
    /// Those of two filters that are asked together.
    pub fn beside(self, other: Self) -> Self {
        Self {
            keys: self.keys + other.keys,
            memory_bytes: self.memory_bytes + other.memory_bytes,
            rate: self.rate + other.rate - self.rate * other.rate,
            saved_at: self.saved_at.max(other.saved_at),
            ..self
        }
    }
}

pub struct Metrics {
    path: Option<PathBuf>,
    command: &'static str,
    input: Summary,
    written_at: Instant,
    has_failed: bool,
}

impl Metrics {
    /// Writes the file at once, so that a bad name is an error before any record is read.
    pub fn start(
        path: Option<&Path>,
        command: &'static str,
        figures: impl FnOnce() -> Figures,
    ) -> Outcome<Self> {
        // Renaming over a link would replace the link.
        let path = path.map(crate::output::resolved);
        let path = path.as_deref();
        let (input, written_at) = (Summary::default(), Instant::now());
        let metrics =
            Self { path: path.map(Path::to_owned), command, input, written_at, has_failed: false };
        if let Some(path) = path {
            if (path.symlink_metadata().is_ok() && !path.is_file())
                || crate::output::is_stderr(path)
            {
                return refuse(format!(
                    "--metrics {} is replaced whole, so it must be a regular file of its own",
                    path.display()
                ));
            }
            metrics.write(path, &figures()).map_err(Failure::io(path.display()))?;
        }
        Ok(metrics)
    }

    pub fn note<T>(&mut self, event: &Event<'_, T>) {
        if let Event::Batch(batch, _) = event {
            self.input = batch.read_so_far();
        }
    }

    pub fn update_if_due(&mut self, figures: impl FnOnce() -> Figures) {
        if self.written_at.elapsed() >= WRITE_EVERY {
            self.update(figures);
        }
    }

    /// A failure is told once, and never stops the records.
    pub fn update(&mut self, figures: impl FnOnce() -> Figures) {
        let Some(path) = &self.path else { return };
        let failure = self.write(path, &figures()).err();
        if let Some(error) = failure.as_ref().filter(|_| !self.has_failed) {
            crate::say(format_args!(
                "{}: {error}; the metrics will be written once they can be",
                path.display()
            ));
        }
        (self.written_at, self.has_failed) = (Instant::now(), failure.is_some());
    }

    fn write(&self, path: &Path, figures: &Figures) -> std::io::Result<()> {
        // A collector reads `*.prom`, so it never sees this name.
        let mut draft = path.as_os_str().to_owned();
        draft.push(format!(".{}.tmp", std::process::id()));
        let written = std::fs::write(&draft, self.text(path, figures))
            .and_then(|()| std::fs::rename(&draft, path));
        written.inspect_err(|_| _ = std::fs::remove_file(&draft))
    }

    fn text(&self, path: &Path, figures: &Figures) -> String {
        let Summary { records, blank, no_key, malformed, .. } = self.input;
        let saved_at = figures.saved_at.and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        let counters = [
            ("read", "Records read.", records),
            ("printed", "Records printed.", figures.printed),
            ("dropped", "Records not printed.", records - figures.printed),
            ("keyless", "Well-formed records with no key.", blank + no_key - malformed),
            ("malformed", "Records that could not be parsed.", malformed),
            ("late", "Records that came too late to be judged by older ones.", figures.late),
            (
                "unlearned",
                "Records whose key could not be kept, for want of memory.",
                figures.unlearned,
            ),
        ];
        let gauges = [
            ("keys", "Keys held.", Some(figures.keys)),
            ("memory_bytes", "The size of the filters.", Some(figures.memory_bytes as f64)),
            (
                "false_positive_rate",
                "The chance that an unknown key is now taken for a known one.",
                Some(figures.rate),
            ),
            (
                "last_save_timestamp_seconds",
                "When the state or the filter was saved.",
                saved_at.map(|it| it.as_secs_f64()),
            ),
        ];
        let counters = counters.map(|(name, help, count)| {
            (format!("records_{name}_total"), "counter", help, Some(count as f64))
        });
        let gauges = gauges.map(|(name, help, value)| (name.to_owned(), "gauge", help, value));
        // The name keeps the files of several runs apart in one collector.
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let name = name.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let (labels, mut text) =
            (format!("command=\"{}\",name=\"{name}\"", self.command), String::new());
        for (metric, kind, help, value) in counters.into_iter().chain(gauges) {
            if let Some(value) = value {
                let metric = format!("bloomline_{metric}");
                writeln!(
                    text,
                    "# HELP {metric} {help}\n# TYPE {metric} {kind}\n{metric}{{{labels}}} {value}"
                )
                .expect("a String takes every write");
            }
        }
        text
    }
}
