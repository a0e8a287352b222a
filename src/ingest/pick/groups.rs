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
        if is_match {
            found.seen.fill(true);
        }
        Ok(())
    }
}
