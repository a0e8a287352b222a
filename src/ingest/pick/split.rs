//! Fields between delimiters, or between runs of blanks.

use std::ops::{Range, RangeInclusive};

use memchr::memmem::Finder;

use super::Picker;
use crate::ingest::field::{Field, Found};

/// The fields that `3`, `1-2` or `6-` stands for. The last of an open span is `usize::MAX`.
pub(in crate::ingest) fn span_of(name: &str) -> Option<RangeInclusive<usize>> {
    let (first, last) = name.split_once('-').unwrap_or((name, name));
    let span =
        first.parse().ok()?..=if last.is_empty() { usize::MAX } else { last.parse().ok()? };
    (*span.start() > 0 && !span.is_empty()).then_some(span)
}

pub(in crate::ingest) struct Split<'a> {
    /// With none, it splits at blanks.
    delimiter: Option<Finder<'a>>,
    spans: Vec<RangeInclusive<usize>>,
    /// The places of the record's first fields, up to the last that a span needs.
    places: Vec<Range<usize>>,
    needed: usize,
}

impl<'a> Split<'a> {
    pub(in crate::ingest) fn new(delimiter: Option<&'a [u8]>, names: &[String]) -> Self {
        let spans: Vec<_> = names.iter().filter_map(|name| span_of(name)).collect();
        let ends = spans.iter().flat_map(|span| [*span.start(), *span.end()]);
        let needed = ends.filter(|&number| number != usize::MAX).max().unwrap_or(0);
        Self { delimiter: delimiter.map(Finder::new), spans, places: Vec::new(), needed }
    }

    #[inline(always)]
    fn find_places(&mut self, chunk: &[u8], Range { mut start, end }: Range<usize>) {
        let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t' | b'\r' | b'\n');
        self.places.clear();
        while self.places.len() < self.needed && start <= end {
            let (length, gap) = match &self.delimiter {
                Some(delimiter) => (delimiter.find(&chunk[start..end]), delimiter.needle().len()),
                None => {
                    let Some(blanks) = chunk[start..end].iter().position(|it| !is_blank(it)) else {
                        return;
                    };
                    start += blanks;
                    (chunk[start..end].iter().position(is_blank), 1)
                }
            };
            let stop = length.map_or(end, |length| start + length);
            self.places.push(start..stop);
            start = stop + gap;
        }
    }
}

impl Picker for Split<'_> {
    #[inline(always)]
    fn pick(&mut self, chunk: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String> {
        self.find_places(chunk, record.clone());
        for ((span, field), seen) in self.spans.iter().zip(found.fields).zip(found.seen) {
            let places = self.places.get(span.start() - 1..self.places.len().min(*span.end()));
            *field = match (places.unwrap_or_default(), *span.end()) {
                ([], _) => Field::Missing,
                ([first, ..], usize::MAX) => Field::Text((first.start..record.end).into()),
                ([only], _) => Field::Text(only.clone().into()),
                (several, _) => {
                    let start = found.unescaped.len();
                    for place in several {
                        found.unescaped.extend_from_slice(&chunk[place.clone()]);
                        found.unescaped.push(b' ');
                    }
                    Field::Unescaped((start..found.unescaped.len() - 1).into())
                }
            };
            *seen |= !matches!(field, Field::Missing);
        }
        Ok(())
    }
}
