//! The header of a CSV input, and what it says about the rows under it.

use std::sync::Arc;

use super::names::{Directive, Names, fold};
use super::rows::{Comments, Dialect, Row};
use crate::error::{Error, Result};

/// The header row of one CSV input.
#[derive(Debug)]
pub struct CsvHeader {
    origin: Arc<str>,
    row: Vec<u8>,
    names: Names,
    named_width: usize,
    /// For each first byte of a name, a bit for each length that such a name has.
    name_lengths: Box<[u64; 256]>,
    is_cut: bool,
    pub(in crate::ingest) dialect: Dialect,
    /// The index of each column that was asked for.
    pub(in crate::ingest) columns: Vec<usize>,
    /// The lines from the start of the input to the end of the header.
    pub(in crate::ingest) lines: u64,
}

/// A line among the rows that is not one.
pub(in crate::ingest) enum Interruption {
    /// A comment, or the header again.
    Remark,
    /// A header with other columns, and the message for it.
    OtherColumns(String),
}

impl CsvHeader {
    pub(super) fn new(
        origin: &Arc<str>,
        row: Vec<u8>,
        names: Names,
        columns: Vec<usize>,
        lines: u64,
        is_cut: bool,
    ) -> Self {
        let mut name_lengths = Box::new([0; 256]);
        for name in names.names.iter().map(|name| name.trim().as_bytes()) {
            for first in name
                .iter()
                .take(1)
                .flat_map(|it| [it.to_ascii_lowercase(), it.to_ascii_uppercase()])
            {
                name_lengths[usize::from(first)] |= 1 << name.len().min(63);
            }
        }
        let (origin, dialect, named_width) = (origin.clone(), names.dialect, names.named_width());
        Self { origin, row, names, named_width, name_lengths, is_cut, dialect, columns, lines }
    }

    /// The row as it was written, with its line ending. In a Zeek or W3C log it is all the `#` lines
    /// above the first record.
    pub fn row(&self) -> &[u8] {
        &self.row
    }

    /// Whether the input ended before the header's line did, so that it may lack some columns.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Fails unless rows under `other` could stand under this header.
    pub fn check_same_columns(&self, other: &Self) -> Result<()> {
        let reason = if self.names.folded() != other.names.folded() {
            format!(
                "its columns ({}) differ from those of {} ({})",
                other.names.list(),
                self.origin,
                self.names.list()
            )
        } else if self.dialect.delimiter != other.dialect.delimiter {
            format!(
                "its columns are separated by {:?}, those of {} by {:?}",
                char::from(other.dialect.delimiter),
                self.origin,
                char::from(self.dialect.delimiter)
            )
        } else {
            return Ok(());
        };
        Err(Error::Input {
            origin: other.origin.to_string(),
            line: Some(other.lines),
            reason: format!("{reason}; give each layout an output of its own"),
        })
    }

    /// The number and the folded name of every column but the first `skipped` of those asked for.
    /// Columns that share a name are told apart by a count.
    pub(in crate::ingest) fn others(&self, skipped: usize) -> Vec<(usize, String)> {
        let mut counts = foldhash::HashMap::<String, usize>::default();
        let named = self.names.names.iter().enumerate().map(|(column, name)| {
            let (name, count) =
                (fold(name), counts.entry(fold(name)).and_modify(|it| *it += 1).or_insert(1));
            (column, if *count > 1 { format!("{name}\n{count}") } else { name })
        });
        named.filter(|(column, _)| !self.columns[..skipped].contains(column)).collect()
    }

    pub(in crate::ingest) fn width(&self) -> usize {
        self.names.names.len()
    }

    /// Whether a row of this many cells has every named column, and no other.
    pub(super) fn fits(&self, cells: usize) -> bool {
        (self.named_width..=self.width()).contains(&cells)
    }

    /// Whether its last column has a name, so that rows do not end in a delimiter as a rule.
    pub(super) fn names_last_column(&self) -> bool {
        self.named_width == self.width()
    }

    #[inline(always)]
    pub(in crate::ingest) fn has_extra_cells(&self, bytes: &[u8], row: &Row<'_>) -> bool {
        let extra = row.cells.get(self.width()..).unwrap_or_default();
        !extra.iter().all(|cell| self.dialect.is_blank(bytes, cell))
    }

    #[inline(always)]
    pub(in crate::ingest) fn is_name(&self, text: &[u8]) -> bool {
        text.first().is_some_and(|&first| {
            self.name_lengths[usize::from(first)] >> text.len().min(63) & 1 != 0
        }) && self.spells_name(text)
    }

    #[cold]
    fn spells_name(&self, text: &[u8]) -> bool {
        let spells = |name: &String| name.as_bytes().trim_ascii().eq_ignore_ascii_case(text);
        self.names.names.iter().any(spells)
    }

    #[inline(always)]
    pub(in crate::ingest) fn may_be_comment(&self, line: &[u8]) -> bool {
        self.dialect.comments != Comments::None && line.starts_with(b"#")
    }

    /// What a terminated line of `cells` cells is, if it is not a row. `starts_file` says that a
    /// byte-order mark stood before it, as it does where two files were joined.
    #[cold]
    pub(in crate::ingest) fn interruption(
        &self,
        line: &[u8],
        cells: usize,
        starts_file: bool,
    ) -> Option<Interruption> {
        let is_comment = self.may_be_comment(line);
        let is_directive = is_comment && Directive::of(line).is_some();
        let given =
            (self.dialect.delimiter != b'\n' && !is_directive).then_some(self.dialect.delimiter);
        let theirs = Names::readings(line, given).into_iter().rev().max_by_key(Names::filled)?;
        let (ours, folded) = (self.names.folded(), theirs.folded());
        if folded == ours {
            // With nothing to mark it, it may as well be a row whose values spell the names.
            return (is_comment || starts_file).then_some(Interruption::Remark);
        }
        let has_all = |all: &[String], some: &[String]| {
            let all: foldhash::HashSet<&String> = all.iter().collect();
            some.iter().all(|name| all.contains(name))
        };
        let asked: Vec<String> = self
            .columns
            .iter()
            .map(|&column| ours.get(column).cloned().unwrap_or_default())
            .collect();
        if is_directive
            || (ours.len() > 1 && has_all(&folded, &ours))
            || (starts_file && !asked.is_empty() && has_all(&folded, &asked))
        {
            return Some(Interruption::OtherColumns(format!(
                "the columns change here, from {} to {}; split the input at this line",
                self.names.list(),
                theirs.list()
            )));
        }
        // `#rust,ann` is a short row, and `# by ann, today` is not.
        let is_short_row = (2..self.width()).contains(&cells) && !line.starts_with(b"# ");
        let is_row = self.fits(cells) || is_short_row;
        (is_comment && (self.dialect.comments == Comments::Directives || !is_row))
            .then_some(Interruption::Remark)
    }
}
