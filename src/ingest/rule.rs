//! Which part of a record is its key.

use std::fmt;
use std::time::{Duration, SystemTime};

use super::json::Level;
use super::pick::span_of;
use super::time::TimeFormat;
use super::typed::FieldType;
use crate::error::{Error, Result};
use crate::key::{Kind, Kinds, Pattern, Shape};

/// The parts of a record that make its key. Several fields make the key that a tuple of their
/// byte strings does. In JSON, CSV and logfmt, the one name `.` stands for all fields, as a map.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fields {
    /// The whole record, without its line ending.
    Line,
    /// Members of a JSON Lines record, by paths such as `client.ip` or `items.0.id`. A dot may also
    /// be part of a member's name. `items[].id` gives [a key for each element](super::Batch::elements).
    Json(Vec<String>),
    /// Columns of a CSV or TSV file, by the names in its header.
    Csv(Vec<String>),
    /// Columns of Parquet files, by name, as `ArrowKeys` has them. A dot may lead into a struct.
    /// It needs the feature `parquet`.
    Parquet(Vec<String>),
    /// Values of `name=value name="a value"` records, by name.
    Logfmt(Vec<String>),
    /// The capture groups of the first match, or if it has none, the match.
    Regex(Pattern),
    /// Fields between runs of spaces and tabs, counted from 1.
    Words(Vec<usize>),
    /// Fields between delimiters, with no quoting.
    Delimited {
        /// The fields, counted from 1.
        numbers: Vec<usize>,
        /// What stands between two fields.
        delimiter: Vec<u8>,
    },
}

/// What a `"` at the start of a CSV cell means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Quotes {
    /// It quotes the cell. But if the cell's lines look like whole rows, its row is malformed.
    #[default]
    UnlessAmbiguous,
    /// It quotes the cell.
    Always,
    /// It is plain text.
    Never,
}

/// Which kinds of key one JSON field may give. A record that gives another is malformed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum KindRule {
    /// Text, or a structured key for an object or array.
    #[default]
    Any,
    /// The kind of the first key in the input.
    AsFirst,
    /// This kind.
    Only(Kind),
    /// This kind. If that is text or integer, an array gives its [elements](super::Batch::elements).
    OrArrayOf(Kind),
}

/// How records are cut, and what is taken from each.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The parts that make the key.
    pub fields: Fields,
    /// With numbered fields, one more part: the text from this field to the end of the record.
    pub rest_from: Option<usize>,
    /// The fields that `.` leaves out.
    pub except: Vec<String>,
    /// The values that mean that a field is absent.
    pub nulls: Vec<String>,
    /// An absent part of a key is null, unless all are. Otherwise its record has no key.
    pub allow_missing: bool,
    /// A line that starts with one of these has no key.
    pub comments: Vec<String>,
    /// A record runs from a line that matches to the next. Lines before the first have no key.
    pub record_start: Option<Pattern>,
    /// Read the one field as a decimal integer; a record where it is anything else is malformed.
    pub integers: bool,
    /// Records end with NUL rather than LF or CRLF.
    pub nul_terminated: bool,
    /// A field of nothing but ASCII whitespace is empty. Set it if keys will be trimmed.
    pub trim: bool,
    /// With [`Fields::Line`], a blank line has the empty key rather than none.
    pub blank_is_key: bool,
    /// A record's time is the first that is written in it.
    pub log_time: bool,
    /// The time of the last record of an earlier run, whose times this one goes on from. The first
    /// time with no year gets the one that is nearest to this, or else to now.
    pub continues_from: Option<SystemTime>,
    /// The field that has a record's time, named as the key's are, or for whole lines by a JSON
    /// path. `1-2` joins numbered fields. A capture group that is the time is no part of the key.
    pub time_field: Option<String>,
    /// How that time is written.
    pub time_format: TimeFormat,
    /// The window that the times are for. A time too coarse for it, such as a date, is none.
    pub window: Option<Duration>,
    /// What separates CSV cells, if the header is not to tell.
    pub csv_delimiter: Option<u8>,
    /// Whether CSV cells are quoted.
    pub quotes: Quotes,
    /// The kinds of key that are wanted.
    pub kind: KindRule,
    /// What [`read_as`](Self::read_as) was given, and the type of each field unless all are text.
    pub(super) shape: Option<Shape>,
    pub(super) types: Vec<FieldType>,
}

impl Rule {
    /// Text keys from `fields`, in lines.
    pub fn new(fields: Fields) -> Self {
        Self {
            fields,
            rest_from: None,
            except: Vec::new(),
            nulls: Vec::new(),
            allow_missing: false,
            comments: Vec::new(),
            record_start: None,
            log_time: false,
            continues_from: None,
            integers: false,
            nul_terminated: false,
            trim: false,
            blank_is_key: false,
            time_field: None,
            time_format: TimeFormat::default(),
            window: None,
            csv_delimiter: None,
            quotes: Quotes::default(),
            kind: KindRule::default(),
            shape: None,
            types: Vec::new(),
        }
    }

    /// The kinds of key that it can give. One JSON field gives text or a structured value.
    pub fn kinds(&self) -> Kinds {
        match (&self.fields, self.width()) {
            (Fields::Parquet(_), 1) => Kind::ALL.into_iter().collect(),
            _ if self.integers => Kind::Integer.into(),
            _ if self.types.iter().any(|it| !it.is_text()) => Kind::Structured.into(),
            (Fields::Json(_), 1) => Kinds::from(Kind::Text) | Kind::Structured.into(),
            (_, 1) if !self.takes_all() => Kind::Text.into(),
            _ => Kind::Structured.into(),
        }
    }

    /// The number of fields in a key.
    pub(super) fn width(&self) -> usize {
        match &self.fields {
            Fields::Line => 1,
            Fields::Json(names)
            | Fields::Csv(names)
            | Fields::Logfmt(names)
            | Fields::Parquet(names) => names.len(),
            Fields::Regex(_) => self.groups().len() - usize::from(self.time_group().is_some()),
            Fields::Delimited { numbers, .. } | Fields::Words(numbers) => {
                numbers.len() + usize::from(self.rest_from.is_some())
            }
        }
    }

    /// Whether each record has a time.
    #[inline]
    pub fn has_time(&self) -> bool {
        self.log_time || self.time_field.is_some()
    }

    /// Whether a path has `[]`, so that records have [elements](super::Batch::elements) rather than keys.
    pub fn takes_elements(&self) -> bool {
        matches!(&self.fields, Fields::Json(paths) if paths.iter().any(|path| path.contains("[]")))
    }

    pub(super) fn takes_all(&self) -> bool {
        let (Fields::Json(names) | Fields::Csv(names) | Fields::Logfmt(names)) = &self.fields
        else {
            return false;
        };
        names.iter().any(|name| name == ".")
    }

    pub(super) fn takes_lines_as_they_are(&self) -> bool {
        self.cuts_at_lines()
            && self.nulls.is_empty()
            && self.types.is_empty()
            && !self.integers
            && !self.has_time()
    }

    fn time_group(&self) -> Option<usize> {
        let (Fields::Regex(pattern), Some(wanted)) = (&self.fields, &self.time_field) else {
            return None;
        };
        let mut groups = pattern.0.capture_names().enumerate().skip(1);
        groups
            .find(|&(number, name)| name == Some(wanted) || wanted.parse() == Ok(number))
            .map(|it| it.0)
    }

    /// The capture groups of the key, and then that of any time.
    pub(super) fn groups(&self) -> Vec<usize> {
        let Fields::Regex(pattern) = &self.fields else { return Vec::new() };
        let (count, time) = (pattern.0.captures_len(), self.time_group());
        (usize::from(count > 1)..count).filter(|&number| Some(number) != time).chain(time).collect()
    }

    /// Fits it to a dedup state whose key rule is `stored`. Fails if that shows that no key could
    /// match: it has another number of fields, or the same names in another order.
    pub fn fit_to_state(&mut self, stored: &str) -> Result<()> {
        static LISTED: std::sync::LazyLock<[regex::Regex; 2]> = std::sync::LazyLock::new(|| {
            let rule = r"^(?:line|(?:json|csv|logfmt|fields|words)((?: '(?:[^']|'')*')+)(?: by '.*?')?)( as integer)?(?:, |$)";
            [rule, r"'((?:[^']|'')*)'"].map(|it| it.parse().expect("they are valid"))
        });
        let Some(parts) = LISTED[0].captures(stored) else { return Ok(()) };
        self.integers |= parts.get(2).is_some();
        let list = parts.get(1).map_or("", |it| it.as_str());
        let theirs: Vec<_> =
            LISTED[1].captures_iter(list).map(|name| name[1].replace("''", "'")).collect();
        let ours: Vec<_> = self.names().into_iter().take(self.width()).collect();
        let is_named = matches!(self.fields, Fields::Json(_) | Fields::Csv(_) | Fields::Logfmt(_));
        let is_reordered = is_named
            && ours != theirs
            && ours.len() > 1
            && ours.iter().all(|it| theirs.contains(it));
        // One JSON field may be an array of any length.
        let may_be_array = (self.width() == 1 && matches!(self.fields, Fields::Json(_)))
            || (theirs.len() == 1 && stored.starts_with("json"));
        if is_reordered || (self.width() != theirs.len().max(1) && !may_be_array) {
            return Err(Error::Mismatch(format!(
                "its keys are {stored}; select as many fields, in that order"
            )));
        }
        Ok(())
    }

    /// The byte that ends a record.
    pub fn terminator(&self) -> u8 {
        if self.nul_terminated { 0 } else { b'\n' }
    }

    /// Every field to look for: those of the key or those that it leaves out, then the time.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names = match &self.fields {
            _ if self.takes_all() => self.except.clone(),
            Fields::Line => Vec::new(),
            Fields::Regex(pattern) => return vec![pattern.to_string()],
            Fields::Json(names)
            | Fields::Csv(names)
            | Fields::Logfmt(names)
            | Fields::Parquet(names) => names.clone(),
            Fields::Delimited { numbers, .. } | Fields::Words(numbers) => {
                let rest = self.rest_from.map(|first| format!("{first}-"));
                numbers.iter().map(usize::to_string).chain(rest).collect()
            }
        };
        names.extend(self.time_field.clone());
        names
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_numbered = matches!(self.fields, Fields::Delimited { .. } | Fields::Words(_));
        let problem = match &self.fields {
            _ if self.width() == 0 => "a key needs at least one field",
            _ if self.takes_all() && self.width() > 1 => ". is every field, so name no other",
            _ if self.takes_all() && self.integers => "an integer key is one field, not all",
            _ if !self.takes_all() && !self.except.is_empty() => {
                "--except leaves fields out of `--json .`, `--csv .` or `--logfmt .`"
            }
            _ if self.log_time && self.time_field.is_some() => "a record has one time, not two",
            _ if self.comments.iter().any(String::is_empty) => "the start of a comment is empty",
            _ if self.takes_elements() && self.has_time() => {
                "the elements of an array have no time"
            }
            Fields::Json(paths) if Level::of(paths).is_none() => {
                "the paths go through different arrays, whose elements do not pair up"
            }
            Fields::Regex(_) if self.time_field.is_some() && self.time_group().is_none() => {
                "the time field is no capture group of the pattern"
            }
            Fields::Csv(_) if self.record_start.is_some() => {
                "CSV rows end by their own rules, not at a pattern"
            }
            Fields::Parquet(_) if !self.cuts_at_lines() || !self.nulls.is_empty() => {
                "Parquet has its own rows and nulls, and no comments"
            }
            _ if self.integers && self.width() > 1 => "an integer key is one field, not several",
            Fields::Parquet(_) if !cfg!(feature = "parquet") => {
                "Parquet needs the feature `parquet`"
            }
            Fields::Parquet(_) if self.has_time() => "Parquet rows have no time field",
            Fields::Csv(_) if self.nul_terminated => "CSV rows end with line breaks, not NUL",
            _ if matches!(self.csv_delimiter, Some(b'"' | b'\n' | b'\r')) => {
                "a quote or a line break cannot separate CSV cells"
            }
            Fields::Delimited { delimiter, .. } if delimiter.is_empty() => "the delimiter is empty",
            _ if is_numbered && !self.names().iter().all(|name| span_of(name).is_some()) => {
                "delimited fields go by number, from 1"
            }
            Fields::Regex(_) => return Ok(()),
            _ if self.names().iter().any(|name| name.trim().is_empty()) => {
                "a field's name is empty"
            }
            _ => return Ok(()),
        };
        Err(Error::InvalidParameter(problem.into()))
    }
}

/// Says which keys and times the rule takes. Dedup states store this text and compare it, so it
/// must not change from one release to the next. How the input spells them (its CSV dialect and
/// time format) is left out, so that a state resumes when one of those has to be named.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |name: &str| format!("'{}'", name.replace('\'', "''"));
        let list =
            |names: &[String]| names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(" ");
        match &self.fields {
            Fields::Line => write!(f, "line")?,
            Fields::Json(paths) => write!(f, "json {}", list(paths))?,
            Fields::Csv(names) => write!(f, "csv {}", list(names))?,
            Fields::Parquet(names) => write!(f, "parquet {}", list(names))?,
            Fields::Logfmt(names) => write!(f, "logfmt {}", list(names))?,
            Fields::Regex(pattern) => write!(f, "regex {}", quoted(&pattern.to_string()))?,
            Fields::Words(_) => write!(f, "words {}", list(&self.names()[..self.width()]))?,
            Fields::Delimited { delimiter, .. } => {
                write!(
                    f,
                    "fields {} by '{}'",
                    list(&self.names()[..self.width()]),
                    delimiter.escape_ascii()
                )?;
            }
        }
        if self.integers {
            write!(f, " as integer")?;
        }
        if self.nul_terminated {
            write!(f, ", NUL-terminated")?;
        }
        let starts = self.record_start.iter().map(Pattern::to_string).collect();
        for (label, names) in [
            ("except", &self.except),
            ("null", &self.nulls),
            ("comment", &self.comments),
            ("starting at", &starts),
        ] {
            let names: std::collections::BTreeSet<_> = names.iter().cloned().collect();
            if !names.is_empty() {
                write!(f, ", {label} {}", list(&Vec::from_iter(names)))?;
            }
        }
        for (label, is_on) in
            [("allowing missing", self.allow_missing), ("log time", self.log_time)]
        {
            if is_on {
                write!(f, ", {label}")?;
            }
        }
        self.time_field.iter().try_for_each(|name| write!(f, ", time {}", quoted(name)))
    }
}
