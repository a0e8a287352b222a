//! The rules on kinds of key and on capacity, for programs that turn a silent miss into an error.

use super::BloomFilter;
use crate::error::{Error, Result};
use crate::key::{Kind, Kinds};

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
