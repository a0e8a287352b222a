//! Counting what a run read, and telling when it never met a field that was asked for.

use std::sync::Arc;

use memchr::memmem;

use super::batch::Batch;
use super::json;
use super::rule::{Fields, Rule};
use crate::error::{Error, Result};

/// What a run read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Records of every sort, but not CSV headers.
    pub records: u64,
    /// Blank lines and empty rows that were given no key.
    pub blank: u64,
    /// Other records with no key, the malformed among them.
    pub no_key: u64,
    /// Records that could not be parsed.
    pub malformed: u64,
    /// The bytes of the records, after decompression.
    pub bytes: u64,
}

/// Notes on a batch that a worker takes before the caller's function can use the batch up.
pub(super) struct Survey {
    bytes: u64,
    /// The fields that its first records have, if they lack one that was asked for.
    other_fields: Vec<String>,
}

impl Survey {
    pub(super) fn of(batch: &Batch, rule: &Rule) -> Self {
        const RECORDS: usize = 32;
        let mut other_fields = Vec::new();
        if batch.parsed.seen.contains(&false) {
            let records = batch.records().take(RECORDS);
            if let Fields::Delimited { delimiter, .. } = &rule.fields {
                let most = records
                    .map(|record| memmem::find_iter(record, delimiter).count() + 1)
                    .max()
                    .unwrap_or(1);
                other_fields.push(format!("{most} when split at '{}'", delimiter.escape_ascii()));
            } else {
                records.for_each(|record| json::list_paths(record, &mut other_fields));
            }
        }
        Self { bytes: batch.buffer.bytes().len() as u64, other_fields }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) summary: Summary,
    seen: Vec<bool>,
    has_time: bool,
    other_fields: Vec<String>,
    first_origin: Option<Arc<str>>,
    first_malformed: Option<Error>,
}

impl Tally {
    pub(super) fn add(&mut self, batch: &Batch, survey: Survey) {
        let (summary, parsed) = (&mut self.summary, &batch.parsed);
        summary.records += parsed.records;
        summary.blank += parsed.blank;
        summary.no_key += parsed.no_key;
        summary.malformed += parsed.malformed;
        summary.bytes += survey.bytes;
        self.seen.resize(parsed.seen.len(), false);
        self.seen.iter_mut().zip(&parsed.seen).for_each(|(ever, now)| *ever |= now);
        self.has_time = self.has_time || parsed.times.iter().any(Option::is_some);
        self.first_origin.get_or_insert_with(|| batch.origin.clone());
        if self.other_fields.is_empty() {
            self.other_fields = survey.other_fields;
        }
        if self.first_malformed.is_none() {
            self.first_malformed = batch.check_well_formed().err();
        }
    }

    /// Fails if there were records but none had one of the fields: that is a misspelt name, or
    /// another format, rather than an answer.
    pub(super) fn finish(self, rule: &Rule) -> Result<Summary> {
        let Summary { records, blank, no_key, malformed, .. } = self.summary;
        let reason = match self.seen.iter().position(|seen| !seen) {
            _ if records == blank => return Ok(self.summary),
            Some(_)
                if malformed > 0
                    && (self.other_fields.is_empty() || malformed + blank == records) =>
            {
                return self.first_malformed.map_or(Ok(self.summary), Err);
            }
            Some(unseen) => format!(
                "no record has the field {:?}; the fields seen are {}",
                rule.names()[unseen],
                list_names(self.other_fields.iter().map(String::as_str))
            ),
            None => match &rule.time_field {
                Some(name) if !self.has_time && records > blank + no_key => {
                    format!("no record has an RFC 3339 or epoch time in {name:?}")
                }
                _ => return Ok(self.summary),
            },
        };
        Err(Error::Input {
            origin: self.first_origin.unwrap_or_default().to_string(),
            line: None,
            reason,
        })
    }
}

/// The start of some input, safe to print on a terminal.
pub(super) fn excerpt(text: &[u8]) -> String {
    const BYTES: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(BYTES)]);
    format!("{}{}", shown.escape_debug(), if text.len() > BYTES { "..." } else { "" })
}

pub(super) fn list_names<'a>(names: impl Iterator<Item = &'a str>) -> String {
    const SHOWN: usize = 40;
    let mut names: Vec<String> =
        names.take(SHOWN + 1).map(|name| excerpt(name.as_bytes()).replace("\\'", "'")).collect();
    if let Some(last) = names.get_mut(SHOWN) {
        *last = "...".into();
    }
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
