//! Arguments that several subcommands share.

use std::num::NonZeroUsize;
use std::time::Duration;

use clap::builder::TypedValueParser;
use clap::{Args, ValueEnum};

use crate::failure::{Failure, Outcome};

/// The heading in `--help` of options that few runs need.
pub const TUNING: &str = "Tuning";

#[derive(Args)]
#[command(next_help_heading = "Common options")]
pub struct Common {
    /// Worker threads [default: one per core]
    #[arg(short = 'j', long, global = true, value_name = "THREADS", value_parser = clap::value_parser!(u16).range(1..=1024).try_map(|count| NonZeroUsize::try_from(usize::from(count))))]
    pub threads: Option<NonZeroUsize>,
    /// Print counts and timings on stderr at the end, as text or with --stats=json
    #[arg(long, global = true, value_name = "FORMAT", num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    pub stats: Option<Format>,
    /// No progress bar, and no word about records without a key or a time
    #[arg(long, global = true)]
    pub quiet: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Common {
    /// Left to start by itself, the pool would panic if the system refused it a thread.
    pub fn start_threads(&self) -> Outcome<()> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        pool.build_global()
            .map_err(|error| Failure::Error(format!("cannot start threads: {error}; lower -j")))
    }
}

pub fn parse_size(text: &str) -> Result<u64, String> {
    text.parse::<bytesize::ByteSize>()
        .map(|size| size.0)
        .map_err(|_| "expected a size such as 500MB or 2GiB".into())
}

/// `m` and `M` both mean minutes, and a day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.to_ascii_lowercase().parse::<jiff::Span>();
    let duration = span
        .and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()))
        .and_then(Duration::try_from);
    duration.map_err(|_| "expected a duration such as 500ms, 30s, 15m, 1h or 7d".into())
}

pub fn parse_seed(text: &str) -> Result<u128, std::num::ParseIntError> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u128::from_str_radix(hex, 16))
}
