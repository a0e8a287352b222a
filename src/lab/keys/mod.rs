//! Distinct keys to measure with, and as many variants of them as a measurement needs.

mod built_in;
mod sampler;

use std::ops::Range;

use serde::Serialize;

pub use sampler::Sampler;

use crate::error::Result;
use crate::key::{Key, Normalization};

/// A variant is a key with this many bytes at its end replaced by a counter.
const TAIL_BYTES: usize = size_of::<u64>();

/// Work is cut in proportion for keys longer than this, so that a run takes about the same time.
const TYPICAL_KEY_BYTES: f64 = 64.0;

/// Distinct keys, in the order that they first came.
///
/// Every other key goes into the filters and the rest are asked as absent keys. Resolving a low
/// rate takes more keys than most samples have, so the lab goes on with *variants*: the same keys
/// with their last eight bytes replaced by a counter that no real key ends in.
#[derive(Debug)]
pub struct KeySet {
    summary: KeySummary,
    keys: KeyList,
    first_free_tail: u64,
}

/// What a report says of a [`KeySet`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct KeySummary {
    /// Its name.
    pub name: String,
    /// The number of distinct keys.
    pub distinct: usize,
    /// Their mean length in bytes.
    pub mean_bytes: f64,
    /// The start of one key.
    pub example: String,
    /// Whether the input went on past the keys that were taken.
    pub sampled: bool,
    /// Where the keys came from, and exactly which were taken.
    pub origin: String,
}

impl KeySet {
    /// The distinct keys among `keys`, up to the limits of a [`Sampler`].
    pub fn new(name: &str, keys: impl IntoIterator<Item: Key>) -> Result<Self> {
        let mut sampler = Sampler::new(Normalization::default());
        let _ = keys.into_iter().try_for_each(|key| sampler.add(Some(key)));
        sampler.finish(name)
    }

    /// What a report says of these keys.
    pub fn summary(&self) -> &KeySummary {
        &self.summary
    }

    fn of_distinct(name: &str, keys: KeyList, sampled: bool, origin: String) -> Self {
        let example = String::from_utf8_lossy(keys.get(keys.len() / 2));
        let mut example: String = super::printable(&example);
        if let Some((cut, _)) = example.char_indices().nth(100) {
            example.replace_range(cut.., "...");
        }
        let summary = KeySummary {
            name: super::printable(name),
            distinct: keys.len(),
            mean_bytes: keys.bytes.len() as f64 / keys.len() as f64,
            example,
            sampled,
            origin,
        };
        Self { summary, first_free_tail: first_free_tail(&keys), keys }
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.keys.get(index))
    }

    /// How many of these keys cost as much to hash as `count` typical ones.
    pub(super) fn affordable(&self, count: u64) -> u64 {
        (count as f64 * (TYPICAL_KEY_BYTES / self.summary.mean_bytes).min(1.0)).ceil() as u64
    }

    /// The variants with these numbers. No two are equal, and none equals a key.
    pub(super) fn variants(&self, numbers: Range<u64>) -> KeyList {
        let mut variants = KeyList::default();
        let mut source = (numbers.start % self.len() as u64) as usize;
        for number in numbers {
            let key = self.keys.get(source);
            variants.bytes.extend_from_slice(&key[..key.len().saturating_sub(TAIL_BYTES)]);
            variants.push(&(self.first_free_tail + number).to_be_bytes());
            source = if source + 1 == self.len() { 0 } else { source + 1 };
        }
        variants
    }
}

/// The start of the longest run of counters that no key ends in. A million keys leave 2^44.
fn first_free_tail(keys: &KeyList) -> u64 {
    let tail = |index| Some(u64::from_be_bytes(*keys.get(index).last_chunk()?));
    let mut taken: Vec<u64> = (0..keys.len()).filter_map(tail).chain([0, u64::MAX]).collect();
    taken.sort_unstable();
    taken.windows(2).max_by_key(|pair| pair[1] - pair[0]).map_or(0, |pair| pair[0] + 1)
}

/// Keys end to end in one buffer, as they would be in a file.
#[derive(Debug, Default)]
pub(super) struct KeyList {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl KeyList {
    pub(super) fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
    }

    fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[index]]
    }

    pub(super) fn slices(&self) -> Vec<&[u8]> {
        (0..self.len()).map(|index| self.get(index)).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn variants_differ_from_each_other_and_from_keys_that_look_like_counters() {
        let counters = (0..500u64).chain(u64::MAX - 500..=u64::MAX).map(|n| n.to_be_bytes().into());
        let short = (0..200).map(|length| vec![7; length % 20]);
        let keys = KeySet::new("counters", counters.chain(short)).unwrap();
        let variants = keys.variants(0..5_000);
        let all: HashSet<&[u8]> = keys.iter().chain(variants.slices()).collect();
        assert_eq!(all.len(), keys.len() + 5_000);
    }
}
