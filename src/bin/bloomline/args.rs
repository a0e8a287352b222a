//! Arguments that several subcommands share.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::time::Duration;

use bloomline::ingest::{Fields, KindRule, Quotes, Rule};
use bloomline::{Header, Kind, Normalization};
use clap::builder::TypedValueParser;
use clap::{ArgGroup, Args, ValueEnum};

use crate::failure::{Failure, Outcome, refuse};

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

#[derive(Args)]
#[command(
    next_help_heading = "Keys (the whole line by default; repeat a flag for a key of several fields)",
    group = ArgGroup::new("delimited").args(["csv", "field"]).multiple(true)
)]
pub struct KeyArgs {
    /// A member of each JSON Lines record, such as client.ip
    #[arg(long, value_name = "PATH", conflicts_with_all = ["csv", "field"])]
    json: Vec<String>,
    /// A column of a CSV or TSV file, by its name in the header
    #[arg(long, value_name = "NAME", conflicts_with = "field")]
    csv: Vec<String>,
    /// A column of Parquet files, with its own type
    #[arg(long, value_name = "NAME", conflicts_with_all = ["json", "csv", "field", "delimiter", "int"])]
    parquet: Vec<String>,
    /// A delimited field, counted from 1
    #[arg(short, long, value_name = "N", value_delimiter = ',')]
    field: Vec<usize>,
    /// What separates the fields [default: tab for -f, and what the header shows for --csv]
    #[arg(
        short,
        long,
        value_name = "DELIM",
        requires = "delimited",
        conflicts_with = "json",
        allow_hyphen_values = true
    )]
    delimiter: Option<OsString>,
    /// In CSV, a " is plain text
    #[arg(long, requires = "delimited", conflicts_with = "json")]
    no_quotes: bool,
    /// In CSV, a quoted cell is one cell even if its lines look like rows
    #[arg(long, requires = "csv", conflicts_with_all = ["json", "field", "no_quotes"])]
    quotes: bool,
    /// Records end with NUL, not a line break
    #[arg(short, long)]
    zero_terminated: bool,
    /// Read keys as integers, which match those of Rust and Python
    #[arg(long)]
    int: bool,
    /// Ignore ASCII whitespace around a key
    #[arg(long)]
    trim: bool,
    /// Ignore the case of letters
    #[arg(short, long)]
    ignore_case: bool,
    /// Treat composed and decomposed Unicode spellings as one
    #[arg(long)]
    nfc: bool,
}

impl KeyArgs {
    pub fn normalization(&self) -> Normalization {
        Normalization { trim: self.trim, ignore_case: self.ignore_case, nfc: self.nfc }
    }

    pub fn rule(&self) -> Outcome<Rule> {
        let delimiter =
            self.delimiter.as_ref().map(|delimiter| match delimiter.as_encoded_bytes() {
                br"\t" => b"\t",
                other => other,
            });
        let fields = if !self.json.is_empty() {
            Fields::Json(self.json.clone())
        } else if !self.csv.is_empty() {
            Fields::Csv(self.csv.clone())
        } else if !self.parquet.is_empty() {
            Fields::Parquet(self.parquet.clone())
        } else if !self.field.is_empty() {
            let delimiter = delimiter.unwrap_or(b"\t").to_vec();
            Fields::Delimited { numbers: self.field.clone(), delimiter }
        } else {
            Fields::Line
        };
        let mut rule = Rule::new(fields);
        rule.integers = self.int;
        rule.nul_terminated = self.zero_terminated;
        rule.trim = self.trim;
        rule.csv_delimiter = match delimiter.filter(|_| !self.csv.is_empty()) {
            None => None,
            Some(&[byte]) => Some(byte),
            Some(_) => return refuse("with --csv, the delimiter of -d is one byte"),
        };
        rule.quotes = match (self.no_quotes, self.quotes) {
            (true, _) => Quotes::Never,
            (_, true) => Quotes::Always,
            _ => Quotes::default(),
        };
        Ok(rule)
    }

    /// The rule for keys that go with an existing filter. Keys of another kind, or normalised
    /// another way, would all miss without a word, so they are refused.
    pub fn rule_for(&self, name: &std::path::Path, header: &Header) -> Outcome<Rule> {
        let (name, kinds, stored) = (name.display(), header.kinds, header.spec.normalization);
        let asked = [
            ("--trim", self.trim, stored.trim),
            ("-i", self.ignore_case, stored.ignore_case),
            ("--nfc", self.nfc, stored.nfc),
        ];
        if let Some((flag, ..)) = asked.iter().find(|&&(_, asked, stored)| asked && !stored) {
            return refuse(format!(
                "{name} was built without {flag}; build it again with that flag, which it then remembers"
            ));
        }
        let named = |error| Failure::Error(format!("{name}: {error}"));
        let mut rule = self.rule()?;
        rule.kind = kinds.sole().map_err(named)?.map_or(KindRule::AsFirst, KindRule::Only);
        rule.trim = stored.trim;
        rule.integers |= kinds.contains(Kind::Integer);
        rule.read_as(header.shape).map_err(named)?;
        // One JSON field can give either of two kinds, and one of them will do.
        let given = Some(kinds & rule.kinds()).filter(|it| !it.is_empty()).unwrap_or(rule.kinds());
        if let Err(error) = kinds.check_given(given) {
            return refuse(format!(
                "{name}: {error}; select the same fields as when it was built, and leave out --int"
            ));
        }
        Ok(rule)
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
