//! The capture groups of a regular expression.

use std::ops::Range;

use regex::bytes::{CaptureLocations, Regex};

use super::Picker;
use crate::ingest::field::{Field, Found};

pub(in crate::ingest) struct Groups<'a> {
    regex: &'a Regex,
    /// The group of each field. Group 0 is the whole match.
    numbers: Vec<usize>,
    places: CaptureLocations,
}

impl<'a> Groups<'a> {
    pub(in crate::ingest) fn new(regex: &'a Regex, numbers: Vec<usize>) -> Self {
        Self { regex, numbers, places: regex.capture_locations() }
    }
}

impl Picker for Groups<'_> {
    #[inline]
    fn pick(&mut self, chunk: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String> {
        let is_match = self.regex.captures_read(&mut self.places, &chunk[record.clone()]).is_some();
        for (field, &number) in found.fields.iter_mut().zip(&self.numbers) {
            let place = self.places.get(number).filter(|_| is_match);
            *field = place.map_or(Field::Missing, |(start, end)| {
                Field::Text((record.start + start..record.start + end).into())
            });
        }
        if !is_match {
            return Ok(());
        }
        found.seen.fill(true);
        // No class matches a byte that is not UTF-8, so keys that differ only from there would merge.
        let is_cut = |(_, end): (usize, usize)| {
            let next = &chunk[record.start + end..record.end.min(record.start + end + 4)];
            !next.is_ascii() && next.utf8_chunks().next().is_some_and(|it| it.valid().is_empty())
        };
        if self.numbers.iter().filter_map(|&number| self.places.get(number)).any(is_cut)
            && !self.regex.as_str().contains("(?-u")
        {
            return Err(
                "a group stops at text that is not UTF-8; start the pattern with (?-u)".into()
            );
        }
        Ok(())
    }
}
