//! Counting what a run read, and telling when it does not find what it was asked for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use memchr::memmem;

use super::batch::{Batch, Summary};
use super::chunks::Fault;
use super::json;
use super::pick::Logfmt;
use super::rule::{Fields, KindRule, Rule};
use super::wording::{excerpt, list_names};
use super::years::Years;
use crate::error::{Error, Result};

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
            let mut most = |count: &dyn Fn(&[u8]) -> usize, separator: String| {
                let most = batch.records().take(RECORDS).map(count).max().unwrap_or(1);
                other_fields.push(format!("{most} when split at {separator}"));
            };
            match &rule.fields {
                Fields::Delimited { delimiter, .. } => most(
                    &|record| memmem::find_iter(record, delimiter).count() + 1,
                    format!("'{}'", delimiter.escape_ascii()),
                ),
                Fields::Words(_) => most(
                    &|record| {
                        record.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()).count()
                    },
                    "blanks".into(),
                ),
                Fields::Regex(_) => {
                    other_fields.extend(records.take(1).map(|it| excerpt(it.trim_ascii_end())))
                }
                Fields::Logfmt(_) => {
                    records.for_each(|record| list_logfmt_names(record, &mut other_fields))
                }
                _ => records.for_each(|record| json::list_paths(record, &mut other_fields)),
            }
        }
        Self { bytes: batch.chunk.buffer.bytes().len() as u64, other_fields }
    }
}

fn list_logfmt_names(record: &[u8], names: &mut Vec<String>) {
    const MAX_NAMES: usize = 200;
    // This only helps to word another error.
    let _ = Logfmt::for_each_pair(record, 0, |name, _| {
        let name = String::from_utf8_lossy(&record[name]).into_owned();
        if !name.is_empty() && names.len() < MAX_NAMES && !names.contains(&name) {
            names.push(name);
        }
    });
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) summary: Summary,
    /// The current input, and its lines so far.
    pub(super) origin: Option<Arc<str>>,
    pub(super) lines: u64,
    /// Why the reader is holding lines back, if it is, and since when.
    pub(super) holding: Option<(Error, Instant)>,
    /// An input that can be read no further, and why, until that has been passed on.
    pub(super) failure: Option<(Arc<str>, Error)>,
    seen: Vec<bool>,
    has_time: bool,
    years: Option<Years>,
    other_kind: u64,
    other_fields: Vec<String>,
    first_origin: Option<Arc<str>>,
    first_malformed: Option<Error>,
    first_timeless: Option<Error>,
    /// For each sort of concern, whether it has been told.
    told: [bool; 4],
}

impl Tally {
    /// Counts the next batch of the current input, and tells it its first line and its years.
    pub(super) fn add(&mut self, batch: &mut Batch, survey: Survey, rule: &Rule) {
        let years = self.years.get_or_insert_with(|| Years::new(rule.continues_from));
        years.settle(&mut batch.parsed.times, &batch.parsed.yearless);
        batch.first_line = self.lines + 1;
        let (summary, parsed) = (&mut self.summary, &batch.parsed);
        self.lines += parsed.lines;
        summary.records += parsed.records;
        summary.blank += parsed.blank;
        summary.no_key += parsed.no_key;
        summary.malformed += parsed.malformed.len() as u64;
        summary.elements += parsed.element_records.len() as u64;
        summary.bytes += survey.bytes;
        self.other_kind += parsed.other_kind;
        self.seen.resize(parsed.seen.len(), false);
        self.seen.iter_mut().zip(&parsed.seen).for_each(|(ever, now)| *ever |= now);
        self.has_time = self.has_time || parsed.times.iter().any(Option::is_some);
        self.first_origin.get_or_insert_with(|| batch.origin.clone());
        if self.other_fields.is_empty() {
            self.other_fields = survey.other_fields;
        }
        self.first_malformed =
            self.first_malformed.take().or_else(|| batch.check_well_formed().err());
        self.first_timeless =
            self.first_timeless.take().or_else(|| batch.error_at(&parsed.first_timeless));
        (self.holding, batch.read_so_far) = (None, self.summary);
    }

    pub(super) fn error(&self, origin: &str, fault: Fault) -> Error {
        let (line, reason) = match fault {
            Fault::AtRecord(reason) => (Some(self.lines + 1), reason),
            Fault::InFile(reason) => (None, reason),
        };
        Error::Input { origin: origin.into(), line, reason }
    }

    pub(super) fn fail(&mut self, origin: Arc<str>, fault: Fault) {
        // An input that fails as it is opened has no lines yet.
        if !self.origin.as_ref().is_some_and(|current| Arc::ptr_eq(current, &origin)) {
            self.lines = 0;
        }
        let error = self.error(&origin, fault);
        self.failure = Some((origin, error));
    }

    pub(super) fn hold(&mut self, origin: &str, why: Fault) {
        let since = self.holding.as_ref().map_or_else(Instant::now, |&(_, since)| since);
        self.holding = Some((self.error(origin, why), since));
    }

    fn keyed(&self) -> u64 {
        self.summary.records - self.summary.blank - self.summary.no_key
    }

    fn about_input(&self, reason: String) -> Error {
        self.error(self.first_origin.as_deref().unwrap_or_default(), Fault::InFile(reason))
    }

    /// If records have been parsed but none had one of the fields, that is a misspelt name or
    /// another format, rather than an answer.
    fn missing_field(&self, rule: &Rule) -> Option<Error> {
        let Summary { records, blank, malformed, .. } = self.summary;
        let unseen = self.seen.iter().position(|seen| !seen)?;
        (records > blank + malformed && (malformed == 0 || !self.other_fields.is_empty())).then(
            || {
                let name = &rule.names()[unseen];
                self.about_input(match rule.fields {
                    Fields::Regex(_) => format!(
                        "no record matches '{name}'; the first is \"{}\"",
                        self.other_fields.concat()
                    ),
                    _ => format!(
                        "no record has the field {name:?}; the fields seen are {}",
                        list_names(self.other_fields.iter().map(String::as_str))
                    ),
                })
            },
        )
    }

    /// What has gone wrong so far and has not been told yet, for a run that may never end.
    pub(super) fn new_concerns(&mut self, rule: &Rule) -> Vec<String> {
        /// Lines are held for a moment at the edge of many reads, which is no news.
        const HELD_LONG: Duration = Duration::from_secs(1);
        let held = self.holding.as_ref().filter(|(_, since)| since.elapsed() >= HELD_LONG);
        let keyless = self.missing_field(rule).or_else(|| {
            (self.keyed() == 0 && self.summary.no_key > self.summary.malformed)
                .then(|| self.about_input("no record so far has a value in every key field".into()))
        });
        [
            keyless.as_ref(),
            self.first_malformed.as_ref(),
            self.first_timeless.as_ref(),
            held.map(|(why, _)| why),
        ]
        .into_iter()
        .zip(&mut self.told)
        .filter_map(|(concern, told)| concern.filter(|_| !std::mem::replace(told, true)))
        .map(Error::to_string)
        .collect()
    }

    /// Whether all the fields that no record had are parts of a key that may lack them.
    fn misses_only_optional(&self, rule: &Rule) -> bool {
        let (parts, time) = self.seen.split_at(rule.width().min(self.seen.len()));
        rule.allow_missing && !rule.takes_all() && parts.contains(&true) && !time.contains(&false)
    }

    /// What [`finish`](Self::finish) lets pass, but may be a misspelt name.
    pub(super) fn last_concern(&self, rule: &Rule) -> Option<String> {
        let is_due = self.misses_only_optional(rule) && !self.told[0];
        self.missing_field(rule).filter(|_| is_due).map(|error| error.to_string())
    }

    /// Fails if the run as a whole did not find the fields, times or kind that it was asked for.
    pub(super) fn finish(self, rule: &Rule) -> Result<Summary> {
        let is_missing = self.seen.contains(&false) && !self.misses_only_optional(rule);
        let error = if let Some(error) = self.missing_field(rule).filter(|_| is_missing) {
            Some(error)
        } else if is_missing {
            self.first_malformed
        } else if rule.kind == KindRule::AsFirst
            && self.other_kind > self.keyed().max(self.summary.elements)
        {
            Some(self.about_input(format!(
                "the first key decides the kind, but {} records mix in another and only {} agree; remove the first",
                self.other_kind,
                self.keyed()
            )))
        } else {
            match self.first_timeless.filter(|_| !self.has_time) {
                Some(Error::Input { origin, line, reason }) => {
                    let place = rule.time_field.as_ref().map(|name| format!(" in {name:?}"));
                    let reason =
                        format!("no record has a time{}: {reason}", place.unwrap_or_default());
                    Some(Error::Input { origin, line, reason })
                }
                other => other,
            }
        };
        error.map_or(Ok(self.summary), Err)
    }
}
