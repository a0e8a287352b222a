//! The second step of a rule: finding the fields in a record. CSV rows come with their cells.

mod groups;
mod logfmt;
mod split;

pub(super) use groups::Groups;
pub(super) use logfmt::Logfmt;
pub(super) use split::{Split, span_of};

use std::ops::Range;

use super::field::{Field, Found};
use super::json::{ElementFinder, Finder, Gathered, Level};

pub(super) trait Picker {
    /// Sets every field of `found`: those of the key, then any time. Fails if the record is malformed.
    fn pick(&mut self, chunk: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String>;
}

/// The record is the key.
pub(super) struct Whole;

impl Picker for Whole {
    #[inline(always)]
    fn pick(&mut self, _: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String> {
        found.fields[0] = Field::Text(record.into());
        Ok(())
    }
}

/// Members of a JSON record.
pub(super) struct Json<'a> {
    pub(super) finder: Finder<'a>,
    pub(super) key: JsonKey,
    /// The paths to leave out that go through an array, which `finder` cannot see, with their indices.
    pub(super) excepted_arrays: &'a [(usize, Level)],
}

#[derive(Clone, Copy)]
pub(super) enum JsonKey {
    /// The values at its paths.
    Members,
    /// The record's text; its one path is the time.
    Line,
    /// The record's value. So many of its paths are members to leave out.
    AllBut(usize),
}

impl Picker for Json<'_> {
    #[inline(always)]
    fn pick(&mut self, chunk: &[u8], record: Range<usize>, found: Found<'_>) -> Result<(), String> {
        let Found { fields, seen, unescaped, .. } = found;
        let (first, skipped) = match self.key {
            JsonKey::Members => (0, 0),
            JsonKey::Line => (1, 0),
            JsonKey::AllBut(skipped) => (1, skipped),
        };
        let values = self.finder.find(chunk, record.clone())?;
        for (index, (value, seen)) in values.iter().zip(&mut *seen).enumerate() {
            *seen |= value.is_some();
            if index >= skipped {
                fields[first + index - skipped] =
                    super::json::to_field(chunk, value.clone(), unescaped)?;
            }
        }
        for (index, level) in self.excepted_arrays {
            if let seen @ [false] = &mut seen[*index..=*index] {
                let (fields, keys) = (&mut [Field::Missing], &mut Vec::new());
                ElementFinder::new(level).gather(
                    chunk,
                    record.clone(),
                    &mut Gathered { fields, keys, seen, unescaped },
                )?;
            }
        }
        match self.key {
            JsonKey::Members => {}
            JsonKey::Line => fields[0] = Field::Text(record.into()),
            JsonKey::AllBut(_) => {
                fields[0] = super::json::to_field(
                    chunk,
                    Some(super::json::trimmed(chunk, record)),
                    unescaped,
                )?
            }
        }
        Ok(())
    }
}
