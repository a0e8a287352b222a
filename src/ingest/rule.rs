//! Which part of a record is its key.

use std::fmt;
use std::time::Duration;

use super::time::TimeFormat;
use super::typed::FieldType;
use crate::error::{Error, Result};
use crate::key::{Kind, Kinds, Shape};

/// The parts of a record that make its key. Several fields make the key that a tuple of their
/// byte strings does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fields {
    /// The whole record, without its line ending.
    Line,
    /// Members of a JSON Lines record, by paths such as `client.ip` or `items.0.id`. A dot may also
    /// be part of a member's name.
    Json(Vec<String>),
    /// Columns of a CSV or TSV file, by the names in its header.
    Csv(Vec<String>),
    /// Columns of Parquet files, by name, as `ArrowKeys` has them. A dot may lead into a struct.
    /// It needs the feature `parquet`.
    Parquet(Vec<String>),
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
    /// Read the one field as a decimal integer; a record where it is anything else is malformed.
    pub integers: bool,
    /// Records end with NUL rather than LF or CRLF.
    pub nul_terminated: bool,
    /// A field of nothing but ASCII whitespace is empty. Set it if keys will be trimmed.
    pub trim: bool,
    /// With [`Fields::Line`], a blank line has the empty key rather than none.
    pub blank_is_key: bool,
    /// Where a record's time is: a column or a field's number if the key is, or else a JSON path.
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
            (_, 1) => Kind::Text.into(),
            _ => Kind::Structured.into(),
        }
    }

    /// The number of fields in a key.
    pub(super) fn width(&self) -> usize {
        match &self.fields {
            Fields::Line => 1,
            Fields::Json(names) | Fields::Csv(names) | Fields::Parquet(names) => names.len(),
            Fields::Delimited { numbers, .. } => numbers.len(),
        }
    }

    /// The byte that ends a record.
    pub fn terminator(&self) -> u8 {
        if self.nul_terminated { 0 } else { b'\n' }
    }

    /// Every field to look for: those of the key, then the time.
    pub(super) fn names(&self) -> Vec<String> {
        let mut names = match &self.fields {
            Fields::Line => Vec::new(),
            Fields::Json(names) | Fields::Csv(names) | Fields::Parquet(names) => names.clone(),
            Fields::Delimited { numbers, .. } => numbers.iter().map(usize::to_string).collect(),
        };
        names.extend(self.time_field.clone());
        names
    }

    pub(super) fn check(&self) -> Result<()> {
        let is_number = |name: &String| name.parse::<usize>().is_ok_and(|number| number > 0);
        let problem = match &self.fields {
            _ if self.width() == 0 => "a key needs at least one field",
            _ if self.integers && self.width() > 1 => "an integer key is one field, not several",
            Fields::Parquet(_) if !cfg!(feature = "parquet") => {
                "Parquet needs the feature `parquet`"
            }
            Fields::Parquet(_) if self.time_field.is_some() => "Parquet rows have no time field",
            Fields::Csv(_) if self.nul_terminated => "CSV rows end with line breaks, not NUL",
            _ if matches!(self.csv_delimiter, Some(b'"' | b'\n' | b'\r')) => {
                "a quote or a line break cannot separate CSV cells"
            }
            Fields::Delimited { delimiter, .. } if delimiter.is_empty() => "the delimiter is empty",
            Fields::Delimited { .. } if !self.names().iter().all(is_number) => {
                "delimited fields go by number, from 1"
            }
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
        self.time_field.iter().try_for_each(|name| write!(f, ", time {}", quoted(name)))
    }
}
