//! The flags that say what a record's key and time are.

use std::ffi::OsString;
use std::path::Path;

use bloomline::ingest::{Fields, KindRule, Quotes, Rule, TimeFormat};
use bloomline::{Hashing, Header, Kind, Kinds, Mask, Masks, Normalization, Pattern, Shape};
use clap::{ArgGroup, Args};

use crate::failure::{Failure, Outcome, refuse};

/// A range of `-f` gives each field a part of its own, so a huge one is a slip.
const MAX_FIELDS_IN_RANGE: usize = 10_000;

/// What a filter or a state says of its keys.
pub struct Held {
    pub kinds: Kinds,
    pub hashing: Hashing,
    pub form: Form,
}

pub enum Form {
    Filter(Shape),
    Tokens,
    /// Its key rule.
    State(String),
}

impl From<Header> for Held {
    fn from(header: Header) -> Self {
        Self {
            kinds: header.kinds,
            hashing: header.spec.hashing(),
            form: if header.spec.tokens { Form::Tokens } else { Form::Filter(header.shape) },
        }
    }
}

const IGNORING: &str = "What to ignore in a key";
const RECORDS: &str = "Unusual records";

#[derive(Args, Clone)]
#[command(
    next_help_heading = "Keys (the whole line by default; repeat a flag for a key of several fields)",
    group = ArgGroup::new("format").args(["json", "csv", "logfmt", "regex", "parquet", "field"]),
    group = ArgGroup::new("delimited").args(["csv", "field"]).multiple(true)
)]
pub struct KeyArgs {
    /// A member of each JSON Lines record, such as client.ip or Records[].id; . is all of them
    #[arg(long, value_name = "PATH")]
    pub json: Vec<String>,
    /// A column of a CSV or TSV file, by its name in the header; . is all of them
    #[arg(long, value_name = "NAME")]
    csv: Vec<String>,
    /// A column of Parquet files, with its own type
    #[arg(long, value_name = "NAME", conflicts_with_all = ["delimiter", "int"])]
    parquet: Vec<String>,
    /// A value of name=value records; . is all of them
    #[arg(long, value_name = "NAME")]
    logfmt: Vec<String>,
    /// The capture groups of a regular expression, or with none, what it matches
    #[arg(long, value_name = "RE", allow_hyphen_values = true)]
    regex: Option<Pattern>,
    /// Delimited fields, counted from 1, such as 1,3 or 2-4; 6- is the rest from field 6
    #[arg(short, long, value_name = "LIST", value_delimiter = ',')]
    field: Vec<String>,
    /// What separates the fields [default: tab for -f, and what the header shows for --csv]
    #[arg(short, long, value_name = "DELIM", requires = "delimited", conflicts_with_all = ["json", "logfmt", "regex"], allow_hyphen_values = true)]
    delimiter: Option<OsString>,
    /// Split fields at runs of blanks, as awk does
    #[arg(short, long, requires = "field", conflicts_with_all = ["delimiter", "json", "csv", "logfmt", "regex", "parquet"])]
    whitespace: bool,
    /// Leave this field out of .
    #[arg(long, value_name = "NAME")]
    except: Vec<String>,
    /// Read keys as integers, which match those of Rust and Python
    #[arg(long)]
    int: bool,
    /// Ignore these parts of the key: time, ip, uuid, hex, num, or all
    #[arg(long, value_name = "KIND", value_delimiter = ',', conflicts_with = "int", help_heading = IGNORING)]
    mask: Vec<String>,
    /// Ignore what this regular expression matches in the key
    #[arg(long, value_name = "RE", allow_hyphen_values = true, conflicts_with = "int", help_heading = IGNORING)]
    mask_regex: Vec<Pattern>,
    /// Ignore ASCII whitespace around a key
    #[arg(long, help_heading = IGNORING)]
    trim: bool,
    /// Ignore the case of letters
    #[arg(short, long, help_heading = IGNORING)]
    ignore_case: bool,
    /// Treat composed and decomposed Unicode spellings as one
    #[arg(long, help_heading = IGNORING)]
    nfc: bool,
    /// This value means that the field is absent
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = RECORDS)]
    null: Vec<String>,
    /// In a key of several fields, an absent one is a value of its own
    #[arg(long, help_heading = RECORDS)]
    allow_missing: bool,
    /// Lines that start with this have no key
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true, help_heading = RECORDS)]
    comment: Vec<String>,
    /// A record runs until the next line that this regular expression matches
    #[arg(long, value_name = "RE", allow_hyphen_values = true, help_heading = RECORDS)]
    record_start: Option<Pattern>,
    /// Records end with NUL, not a line break
    #[arg(short, long, help_heading = RECORDS)]
    zero_terminated: bool,
    /// In CSV, a " is plain text
    #[arg(long, requires = "delimited", conflicts_with_all = ["json", "logfmt", "regex"], help_heading = RECORDS)]
    no_quotes: bool,
    /// In CSV, a quoted cell is one cell even if its lines look like rows
    #[arg(long, requires = "csv", conflicts_with_all = ["json", "logfmt", "regex", "field", "no_quotes"], help_heading = RECORDS)]
    quotes: bool,
}

impl KeyArgs {
    pub fn normalization(&self) -> Normalization {
        Normalization { trim: self.trim, ignore_case: self.ignore_case, nfc: self.nfc }
    }

    pub fn masks(&self) -> Outcome<Masks> {
        let mut kinds = Vec::new();
        for name in &self.mask {
            match name.eq_ignore_ascii_case("all") {
                true => kinds.extend(Mask::ALL),
                false => kinds.push(name.parse::<Mask>()?),
            }
        }
        Ok(self.mask_regex.iter().try_fold(Masks::new(&kinds), Masks::with_pattern)?)
    }

    /// The numbers of `-f`, and the field from which the rest is one more part.
    fn field_numbers(&self) -> Outcome<(Vec<usize>, Option<usize>)> {
        let (mut numbers, mut rest_from) = (Vec::new(), None);
        for item in &self.field {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (first.parse::<usize>(), last.parse::<usize>()) {
                _ if rest_from.is_some() => {
                    return refuse("with -f, a range with no end comes last");
                }
                (Ok(first), _) if last.is_empty() => rest_from = Some(first),
                (Ok(first), Ok(last)) if first <= last && last - first < MAX_FIELDS_IN_RANGE => {
                    numbers.extend(first..=last)
                }
                _ => {
                    return refuse(format!(
                        "-f {item}: give fields by number from 1, as 3, 2-4 or 6-"
                    ));
                }
            }
        }
        Ok((numbers, rest_from))
    }

    pub fn rule(&self) -> Outcome<Rule> {
        let delimiter =
            self.delimiter.as_ref().map(|delimiter| match delimiter.as_encoded_bytes() {
                br"\t" => b"\t",
                other => other,
            });
        let (numbers, rest_from) = self.field_numbers()?;
        let named = |names: &Vec<String>, fields: fn(Vec<String>) -> Fields| {
            (!names.is_empty()).then(|| fields(names.clone()))
        };
        let fields = [
            named(&self.json, Fields::Json),
            named(&self.csv, Fields::Csv),
            named(&self.logfmt, Fields::Logfmt),
            named(&self.parquet, Fields::Parquet),
            self.regex.clone().map(Fields::Regex),
            (!self.field.is_empty()).then(|| match self.whitespace {
                true => Fields::Words(numbers),
                false => {
                    Fields::Delimited { numbers, delimiter: delimiter.unwrap_or(b"\t").to_vec() }
                }
            }),
        ];
        let mut fields = fields.into_iter().flatten();
        let mut rule = Rule::new(fields.next().unwrap_or(Fields::Line));
        if fields.next().is_some() {
            return refuse("give only one of --json, --csv, --logfmt, --parquet, --regex and -f");
        }
        (rule.rest_from, rule.except) = (rest_from, self.except.clone());
        (rule.nulls, rule.allow_missing) = (self.null.clone(), self.allow_missing);
        (rule.comments, rule.record_start) = (self.comment.clone(), self.record_start.clone());
        (rule.integers, rule.nul_terminated, rule.trim) =
            (self.int, self.zero_terminated, self.trim);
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

    /// The rule for a list of tokens, or for texts to find them in. Each field counts by itself.
    pub fn rule_for_tokens(&self) -> Outcome<Rule> {
        if self.int {
            return refuse("tokens are found in text, so leave out --int");
        }
        let mut rule = self.rule()?;
        rule.allow_missing = true;
        Ok(rule)
    }

    /// The rule for keys that go with an existing filter. Keys of another kind, or masked or
    /// normalised another way, would all miss without a word, so they are refused.
    pub fn rule_for(&self, name: &Path, Held { kinds, hashing, form }: Held) -> Outcome<Rule> {
        let (name, stored) = (name.display(), hashing.normalization);
        let asked = [
            ("--trim", self.trim, stored.trim || matches!(form, Form::Tokens)),
            ("-i", self.ignore_case, stored.ignore_case),
            ("--nfc", self.nfc, stored.nfc),
        ];
        if let Some((flag, ..)) = asked.iter().find(|&&(_, asked, stored)| asked && !stored) {
            return refuse(format!(
                "{name} was built without {flag}; build it again with that flag, which it then remembers"
            ));
        }
        let (masks, stored_masks) = (self.masks()?, hashing.masks);
        if !masks.is_empty() && masks != stored_masks {
            return refuse(format!(
                "{name} has other masks ({stored_masks}), which it remembers; leave out {masks}, or build it again"
            ));
        }
        let named = |error| Failure::Error(format!("{name}: {error}"));
        let mut rule = self.rule()?;
        rule.kind = match kinds.sole() {
            // `dedup` takes whichever kind a JSON field gives.
            Err(_) if matches!(form, Form::State(_)) && !kinds.contains(Kind::Integer) => {
                KindRule::Any
            }
            sole => sole.map_err(named)?.map_or(KindRule::AsFirst, KindRule::Only),
        };
        rule.trim = stored.trim;
        rule.integers |= kinds.contains(Kind::Integer);
        match form {
            Form::Tokens => return self.rule_for_tokens(),
            Form::Filter(shape) => rule.read_as(shape),
            Form::State(key_rule) => rule.fit_to_state(&key_rule),
        }
        .map_err(named)?;
        // One JSON field can give either of two kinds, and one of them will do.
        let given = Some(kinds & rule.kinds()).filter(|it| !it.is_empty()).unwrap_or(rule.kinds());
        if let Err(error) = kinds.check_given(given) {
            return refuse(format!(
                "{name}: {error}; select the same fields as when it was built, and leave out --int"
            ));
        }
        Ok(rule)
    }

    /// The arguments that give these flags again.
    pub fn words(&self) -> Vec<String> {
        fn texts<'a, T: ToString + 'a>(values: impl IntoIterator<Item = &'a T>) -> Vec<String> {
            values.into_iter().map(T::to_string).collect()
        }
        let options = [
            ("--json", texts(&self.json)),
            ("--csv", texts(&self.csv)),
            ("--logfmt", texts(&self.logfmt)),
            ("--regex", texts(&self.regex)),
            ("--parquet", texts(&self.parquet)),
            ("-f", texts(&self.field)),
            ("-d", self.delimiter.iter().map(|it| it.display().to_string()).collect()),
            ("--except", texts(&self.except)),
            ("--mask", texts(&self.mask)),
            ("--mask-regex", texts(&self.mask_regex)),
            ("--null", texts(&self.null)),
            ("--comment", texts(&self.comment)),
            ("--record-start", texts(&self.record_start)),
        ];
        let switches = [
            ("-w", self.whitespace),
            ("--allow-missing", self.allow_missing),
            ("--no-quotes", self.no_quotes),
            ("--quotes", self.quotes),
            ("-z", self.zero_terminated),
            ("--int", self.int),
            ("--trim", self.trim),
            ("-i", self.ignore_case),
            ("--nfc", self.nfc),
        ];
        let options = options
            .into_iter()
            .flat_map(|(flag, values)| values.into_iter().flat_map(move |it| [flag.into(), it]));
        options
            .chain(switches.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.to_string()))
            .collect()
    }
}

#[derive(Args)]
#[command(next_help_heading = "Record times", group = ArgGroup::new("time").args(["log_time", "time_field"]))]
pub struct TimeArgs {
    /// Take the first timestamp in each record as its time
    #[arg(long)]
    log_time: bool,
    /// Take this field as the time: a name, or with -f a number or a range such as 1-2
    #[arg(long, value_name = "NAME")]
    time_field: Option<String>,
    /// A strftime pattern, or unix, unix-ms, unix-us or unix-ns [default: the usual spellings, and
    /// a number in the unit that puts it in 2001 to 2100]
    #[arg(long, value_name = "FORMAT", requires = "time")]
    time_format: Option<TimeFormat>,
}

impl TimeArgs {
    pub fn added_to(&self, mut rule: Rule) -> Rule {
        (rule.log_time, rule.time_field) = (self.log_time, self.time_field.clone());
        rule.time_format = self.time_format.clone().unwrap_or_default();
        rule
    }
}
