//! One line read as the names of columns.

use std::ops::Range;

use super::rows::{Comments, Dialect};

/// In order of preference when two give as many columns.
pub(super) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// A line that may be the header, as one delimiter reads it.
#[derive(Clone, Debug)]
pub(super) struct Names {
    pub(super) dialect: Dialect,
    pub(super) names: Vec<String>,
    /// The `#` and spaces before the first name, which may also be asked for with them.
    pub(super) marker: String,
}

impl Names {
    /// Reads a terminated line with each delimiter that it could have.
    pub(super) fn readings(line: &[u8], given: Option<u8>) -> Vec<Self> {
        let directive = Directive::of(line);
        let delimiters = match (given, directive) {
            (_, Some(Directive::Zeek(delimiter))) | (Some(delimiter), None) => vec![delimiter],
            (_, Some(Directive::W3c)) => [&DELIMITERS[..], b" ", given.as_slice()].concat(),
            (None, None) => DELIMITERS.to_vec(),
        };
        delimiters.into_iter().map(|delimiter| Self::read(line, delimiter, directive)).collect()
    }

    fn read(line: &[u8], delimiter: u8, directive: Option<Directive>) -> Self {
        let (start, comments) = match (directive, line) {
            (Some(_), _) => (Directive::NAME.len() + 1, Comments::Directives),
            (None, [b'#', ..]) => (1, Comments::UnlessWholeRows),
            (None, _) => (0, Comments::None),
        };
        let padding = line[start..].iter().take_while(|&&byte| byte == b' ' && start > 0).count();
        let (marker, line) = line.split_at(start + padding);
        let has_quotes = !matches!(directive, Some(Directive::Zeek(_)));
        let mut dialect = Dialect { delimiter, spaced: false, has_quotes, comments };
        let mut names = Vec::new();
        let mut take = |cells: &[Range<usize>], dialect: Dialect| {
            names = cells.iter().map(|raw| dialect.text(line, raw.clone())).collect();
            cells.len() > 1 && cells[1..].iter().all(|raw| line[raw.clone()].starts_with(b" "))
        };
        let mut spaced = None;
        // A quote that is left open gives no row, and is then a part of its name.
        for dialect in [dialect, Dialect { has_quotes: false, ..dialect }] {
            if spaced.is_none() {
                dialect.for_each_row(line, 0..line.len(), |row| {
                    spaced.get_or_insert_with(|| take(row.cells, dialect));
                });
            }
        }
        dialect.spaced = spaced == Some(true);
        Self { dialect, names, marker: String::from_utf8_lossy(marker).into_owned() }
    }

    pub(super) fn filled(&self) -> usize {
        self.names.iter().filter(|name| !name.trim().is_empty()).count()
    }

    /// Spreadsheets add empty columns on the right.
    pub(super) fn named_width(&self) -> usize {
        self.names.iter().rposition(|name| !name.trim().is_empty()).map_or(0, |last| last + 1)
    }

    pub(super) fn folded(&self) -> Vec<String> {
        self.names[..self.named_width()].iter().map(|name| fold(name)).collect()
    }

    /// The columns that `wanted` may mean: those spelt exactly so, or else those spelt nearly so.
    pub(super) fn matches(&self, wanted: &str) -> Vec<usize> {
        let marked = self.names.first().map(|name| format!("{}{name}", self.marker));
        let find = |same: &dyn Fn(&str) -> bool| {
            let is_named = |&index: &usize| {
                same(&self.names[index]) || (index == 0 && marked.as_deref().is_some_and(same))
            };
            (0..self.names.len()).filter(is_named).collect::<Vec<_>>()
        };
        let (exact, folded) = (find(&|name| name.trim() == wanted.trim()), fold(wanted));
        if exact.is_empty() { find(&|name| fold(name) == folded) } else { exact }
    }

    pub(super) fn count_found(&self, wanted: &[String]) -> usize {
        wanted.iter().filter(|name| !self.matches(name).is_empty()).count()
    }

    pub(super) fn list(&self) -> String {
        crate::ingest::wording::list_names(self.names.iter().map(|name| name.trim()))
    }
}

pub(super) fn fold(name: &str) -> String {
    use unicode_normalization::UnicodeNormalization;
    name.trim().to_lowercase().nfc().collect()
}

/// A comment that says what the columns are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Directive {
    /// `#fields`, the delimiter, and the names.
    Zeek(u8),
    /// `#Fields:` and the names, as in the extended log format of IIS and CloudFront.
    W3c,
}

impl Directive {
    const NAME: &[u8] = b"#fields";

    pub(super) fn of(line: &[u8]) -> Option<Self> {
        let (name, rest) = line.split_at_checked(Self::NAME.len())?;
        match rest.first().filter(|_| name.eq_ignore_ascii_case(Self::NAME))? {
            b':' => Some(Self::W3c),
            delimiter => DELIMITERS.contains(delimiter).then_some(Self::Zeek(*delimiter)),
        }
    }
}
