//! The rules on kinds and shapes of key and on capacity, for programs that turn a silent miss into an error.

use super::BloomFilter;
use crate::error::{Error, Result};
use crate::key::{Digest, Form, Kind, Kinds, Shape, Sort, Sorts, TYPES};

impl Kinds {
    /// Fails with [`Error::WrongKind`] if a filter that holds these kinds is `given` another, whose
    /// keys could never match. An empty filter takes any.
    #[inline(always)]
    pub fn check_given(self, given: Self) -> Result<()> {
        if self & given == given || self.is_empty() {
            return Ok(());
        }
        Err(Error::WrongKind { held: self, given })
    }

    /// The one kind, for a reader that has only text to go by. Fails if there are several.
    pub fn sole(self) -> Result<Option<Kind>> {
        match self.iter().count() {
            0 | 1 => Ok(self.iter().next()),
            _ => Err(Error::Mismatch(format!(
                "it mixes {self} keys, and a field does not say which it is; use it from Rust or Python"
            ))),
        }
    }
}

impl Shape {
    /// Fails with [`Error::WrongKind`] or [`Error::WrongShape`] at the first key that could not match
    /// in a filter of this shape, because it, or a part of it, is of another type. An empty filter
    /// takes any.
    #[inline]
    pub fn check_keys(&self, keys: impl IntoIterator<Item = Digest>) -> Result<()> {
        let mut accepted = None;
        keys.into_iter().try_for_each(|key| {
            let is_usual =
                key.form.as_single().is_some_and(|sort| sort.sorts().0 & !self.whole().0 == 0);
            if (is_usual && self.kinds().contains(key.kind))
                || accepted == Some((key.kind, key.form))
            {
                return Ok(());
            }
            accepted = Some((key.kind, key.form));
            self.check_unusual(key)
        })
    }

    fn check_unusual(&self, key: Digest) -> Result<()> {
        self.kinds().check_given(key.kind.into())?;
        if key.form == Form::UNKNOWN || (self.whole().0, self.arities()) == (0, 0) {
            return Ok(());
        }
        let advice = match key.form.as_single() {
            Some(_) if self.whole().0 == 0 => Some("give a tuple".into()),
            Some(sort) => cast_for(sort, self.whole(), "it"),
            None if self.arities() == 0 => Some("give the value by itself".into()),
            // A list of another length is just another key.
            None if self.arities() >> key.form.parts().count() & 1 == 0 => None,
            None => (0..).zip(key.form.parts()).find_map(|(index, sort)| {
                cast_for(sort, self.part(index), &format!("part {}", index + 1))
            }),
        };
        advice.map_or(Ok(()), |advice| {
            Err(Error::WrongShape { held: *self, given: [key].into_iter().collect(), advice })
        })
    }

    /// Fails if the rows of a table of several `columns` could not match, since no key has that many parts.
    pub fn check_columns(&self, columns: usize) -> Result<()> {
        if self.arities() == 0 || self.arities() >> columns.min(Form::PARTS) & 1 == 1 {
            return Ok(());
        }
        Err(Error::WrongShape {
            held: *self,
            given: Self::default(),
            advice: format!("it was given {columns} fields; select the same as when it was built"),
        })
    }

    fn places(self) -> impl Iterator<Item = Sorts> {
        [self.whole()].into_iter().chain((0..Form::PARTS).map(move |at| self.part(at)))
    }

    /// Fails with [`Error::WrongShape`] if some place has other types in `other`, as when one shard
    /// was built from Parquet and another from its CSV export.
    pub fn check_same_types(&self, other: &Self) -> Result<()> {
        let types = |sorts: Sorts| TYPES.map(|(all, _)| sorts.has(all));
        let differs = |(ours, theirs): (Sorts, Sorts)| {
            let is_hex = |sorts: Sorts| sorts.has(Sorts::HEX_LENGTHS) && !sorts.has(Sorts::RAW);
            let is_raw = |sorts: Sorts| sorts.has(Sorts::RAW) && !sorts.has(Sorts::ANY_LENGTH);
            let have_values = [ours, theirs].iter().all(|sorts| sorts.has(!Sorts::NULL));
            (have_values && types(ours) != types(theirs))
                || (is_raw(ours) && is_hex(theirs))
                || (is_hex(ours) && is_raw(theirs))
        };
        if self.is_unknown()
            || other.is_unknown()
            || !self.places().zip(other.places()).any(differs)
        {
            return Ok(());
        }
        Err(Error::WrongShape {
            held: *self,
            given: *other,
            advice: "cast them to one type".into(),
        })
    }

    /// Fails with [`Error::WrongShape`] if a place has both integers and decimals, as one column of
    /// decimals does whose scale is sometimes 0. Its whole values would not match a table's.
    pub fn check_one_scale(&self) -> Result<()> {
        let is_mixed = |sorts: Sorts| sorts.has(Sorts::INTEGER) && sorts.has(Sorts::DECIMAL);
        if self.is_unknown() || !self.places().any(is_mixed) {
            return Ok(());
        }
        let advice = "2 is an integer and 2.0 a decimal, so cast the decimals to one scale".into();
        Err(Error::WrongShape { held: *self, given: Self::default(), advice })
    }

    /// Fails with [`Error::WrongShape`] if `given` has whole floats in a place where this has only
    /// integers, or the reverse: a sign that integers were converted on the way.
    pub fn check_numbers_like(&self, given: &Self) -> Result<()> {
        let is_converted = |(held, given): (Sorts, Sorts)| {
            [(Sorts::INTEGER, Sorts::WHOLE_FLOAT), (Sorts::WHOLE_FLOAT, Sorts::INTEGER)]
                .iter()
                .any(|&(old, new)| held.has(old) && !held.has(new) && given.has(new))
        };
        let mut held = *self;
        if self.is_unknown() && self.kinds() == Kind::Integer.into() {
            held = Self::default();
            held.note_whole(Sort::INTEGER.sorts());
        }
        if given.is_unknown() || !held.places().zip(given.places()).any(is_converted) {
            return Ok(());
        }
        Err(Error::WrongShape {
            held,
            given: *given,
            advice: "cast floats and integers to one type".into(),
        })
    }
}

/// What to do about a value, called `name`, that could not match in a place that holds these sorts.
fn cast_for(given: Sort, held: Sorts, name: &str) -> Option<String> {
    let type_of = |sorts: Sorts| TYPES.iter().find(|(all, _)| sorts.has(*all));
    let (&(own, _), _) = (type_of(given.sorts())?, type_of(held)?);
    if !held.has(own) {
        return Some(format!("cast {name} to {held}"));
    }
    given.is_spelt_otherwise_in(held).then(|| match held.has(Sorts::RAW) {
        true => format!(
            "cast {name} from a UUID or hex to its raw bytes, or build the filter from UUIDs or hex"
        ),
        false => format!("cast {name} from raw bytes to a UUID, or to hex text"),
    })
}

/// A full filter is checked again after this part of its capacity, since a check is a pass over the
/// table. So many more keys raise the rate by about a sixth at 1e-6.
const RECHECK_PARTS: u64 = 128;

/// Keeps an eye on a filter's capacity as keys come, with few passes over its table.
///
/// ```
/// let mut filter = bloomline::BloomFilter::new(1_000, 1e-6)?;
/// let mut watch = bloomline::CapacityWatch::of_empty(&filter);
/// for (keys, has_room) in [(0..900, true), (900..1_800, false)] {
///     filter.insert_batch(keys);
///     watch.count(900);
///     assert_eq!(watch.check(&filter).is_ok(), has_room);
/// }
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CapacityWatch {
    /// How many more keys can come before the next check. Below zero, one is due.
    allowance: i64,
    /// The current rate and the estimated count, if the last check failed.
    overfull: Option<(f64, Option<u64>)>,
}

/// For a filter that holds an unknown number of keys.
impl Default for CapacityWatch {
    fn default() -> Self {
        Self { allowance: -1, overfull: None }
    }
}

impl CapacityWatch {
    /// For a filter that holds no keys yet.
    pub fn of_empty(filter: &BloomFilter) -> Self {
        Self { allowance: filter.header.capacity as i64, overfull: None }
    }

    /// Notes that at most so many new keys were inserted.
    #[inline(always)]
    pub fn count(&mut self, keys: usize) {
        self.allowance -= keys as i64;
    }

    /// How many more keys can come before [`check`](Self::check) may fail, if it does not already.
    #[inline(always)]
    pub fn room(&self) -> Option<u64> {
        u64::try_from(self.allowance).ok().filter(|_| self.overfull.is_none())
    }

    /// What [`BloomFilter::check_capacity`] says, at the latest about 1% of the capacity after it
    /// first would.
    pub fn check(&mut self, filter: &BloomFilter) -> Result<()> {
        let (capacity, rate) = (filter.header.capacity, filter.header.rate);
        if self.allowance < 0 {
            let room;
            (room, self.overfull) = match filter.check_capacity() {
                Ok(estimate) => (capacity as f64 - estimate.count, None),
                Err(Error::OverCapacity { current_rate, estimated_count, .. }) => {
                    (0.0, Some((current_rate, estimated_count)))
                }
                Err(error) => return Err(error),
            };
            self.allowance = (room as i64).max((capacity / RECHECK_PARTS) as i64);
        }
        self.overfull.map_or(Ok(()), |(current_rate, estimated_count)| {
            Err(Error::OverCapacity { capacity, rate, current_rate, estimated_count })
        })
    }
}
