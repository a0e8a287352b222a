//! Paths with `[]`, which stand for every element of an array.

use std::ops::Range;

use jiter::{JiterError, Peek};

use super::{Finder, describe, parser, to_field, trimmed};
use crate::ingest::field::Field;

/// The paths of a key as seen from one value: those that end inside it, and the one array that the
/// others go through.
#[derive(Debug)]
pub(in crate::ingest) struct Level {
    /// The array's comes last. An empty one is the value itself.
    paths: Vec<String>,
    /// For each path but the array's, its place in the key.
    places: Vec<usize>,
    elements: Option<Box<Level>>,
}

impl Level {
    /// `None` if the paths go through different arrays, whose elements do not pair up.
    pub(in crate::ingest) fn of(paths: &[String]) -> Option<Self> {
        Self::of_rests(paths.iter().map(String::as_str).enumerate().collect())
    }

    fn of_rests(rests: Vec<(usize, &str)>) -> Option<Self> {
        let (mut level, mut array, mut inner) =
            (Self { paths: Vec::new(), places: Vec::new(), elements: None }, None, Vec::new());
        for (place, rest) in rests {
            match rest.split_once("[]") {
                Some((path, _)) if *array.get_or_insert(path) != path => return None,
                Some((_, after)) => inner.push((place, after.strip_prefix('.').unwrap_or(after))),
                None => {
                    level.paths.push(rest.into());
                    level.places.push(place);
                }
            }
        }
        if let Some(array) = array {
            level.paths.push(if array == "." { "" } else { array }.into());
            level.elements = Some(Box::new(Self::of_rests(inner)?));
        }
        Some(level)
    }
}

pub(in crate::ingest) struct ElementFinder<'a> {
    level: &'a Level,
    finder: Finder<'a>,
    elements: Option<Box<ElementFinder<'a>>>,
}

/// Where the fields of each element's key go.
pub(in crate::ingest) struct Gathered<'a> {
    /// Those of the current element.
    pub(in crate::ingest) fields: &'a mut [Field],
    pub(in crate::ingest) keys: &'a mut Vec<Field>,
    pub(in crate::ingest) seen: &'a mut [bool],
    pub(in crate::ingest) unescaped: &'a mut Vec<u8>,
}

impl<'a> ElementFinder<'a> {
    pub(in crate::ingest) fn new(level: &'a Level) -> Self {
        let elements = level.elements.as_deref().map(|level| Box::new(Self::new(level)));
        Self { level, finder: Finder::in_any_value(&level.paths), elements }
    }

    pub(in crate::ingest) fn gather(
        &mut self,
        chunk: &[u8],
        value: Range<usize>,
        out: &mut Gathered<'_>,
    ) -> Result<(), String> {
        let (whole, values) = (trimmed(chunk, value.clone()), self.finder.find(chunk, value)?);
        let value_at = |index: usize| {
            if self.level.paths[index].is_empty() {
                Some(whole.clone())
            } else {
                values[index].clone()
            }
        };
        for (index, &place) in self.level.places.iter().enumerate() {
            out.seen[place] |= value_at(index).is_some();
            out.fields[place] = to_field(chunk, value_at(index), out.unescaped)?;
        }
        let Some(elements) = &mut self.elements else {
            out.keys.extend_from_slice(out.fields);
            return Ok(());
        };
        let Some(array) = value_at(self.level.places.len()) else { return Ok(()) };
        let items = items_of(chunk, array)?;
        if items.is_empty() {
            elements.mark_seen(out.seen);
        }
        items.into_iter().try_for_each(|item| elements.gather(chunk, item, out))
    }

    /// An empty array shows that the path is right as far as it can.
    fn mark_seen(&self, seen: &mut [bool]) {
        self.level.places.iter().for_each(|&place| seen[place] = true);
        self.elements.iter().for_each(|elements| elements.mark_seen(seen));
    }
}

/// The items of a valid array. Any other value is its own one item, as logs write a list of one.
fn items_of(chunk: &[u8], array: Range<usize>) -> Result<Vec<Range<usize>>, String> {
    let list = || {
        let (mut jiter, mut items) = (parser(&chunk[array.clone()]), Vec::new());
        if jiter.peek()? != Peek::Array {
            return Ok(vec![array.clone()]);
        }
        let mut item = jiter.known_array()?;
        while let Some(peek) = item {
            let start = array.start + jiter.current_index();
            jiter.known_skip(peek)?;
            items.push(start..array.start + jiter.current_index());
            item = jiter.array_step()?;
        }
        Ok::<_, JiterError>(items)
    };
    list().or_else(|error| match super::without_surrogates(&chunk[array.clone()]) {
        Some(copy) => {
            let moved = |item: Range<usize>| array.start + item.start..array.start + item.end;
            Ok(items_of(&copy, 0..copy.len())?.into_iter().map(moved).collect())
        }
        None => Err(describe(error)),
    })
}

/// Adds the elements of the valid array at `array`, and of any arrays in it.
pub(in crate::ingest) fn flatten(
    chunk: &[u8],
    array: Range<usize>,
    out: &mut Vec<Field>,
    unescaped: &mut Vec<u8>,
) -> Result<(), String> {
    items_of(chunk, array)?.into_iter().try_for_each(|item| match chunk[item.start] {
        b'[' => flatten(chunk, item, out, unescaped),
        _ => to_field(chunk, Some(item), unescaped).map(|field| out.push(field)),
    })
}
