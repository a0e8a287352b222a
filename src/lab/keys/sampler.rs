//! The first distinct keys of an input of any size, in bounded time and memory.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use super::{KeyList, KeySet};
use crate::error::{Error, Result};
use crate::key::{Canonical, Encoder, Key, Normalization, Spelling};
use crate::lab::printable;
use crate::lab::report::grouped;

/// Below this, no test of a hash has any power.
const MIN_KEYS: usize = 100;
const MAX_KEYS: usize = 1_000_000;
const MAX_MEBIBYTES: usize = 128;
const MAX_KEY_BYTES: usize = 4096;
const MAX_TIME: Duration = Duration::from_secs(10);

/// Gathers a [`KeySet`] from records as they are read.
///
/// It keeps the first distinct keys, since neighbours in a file are what a weak hash confuses, and
/// stops at a million keys, 128 MiB or ten seconds. Keys of more than 4,096 bytes are left out.
#[derive(Debug)]
pub struct Sampler {
    normalization: Normalization,
    masks: crate::key::Masks,
    started: Instant,
    seen: HashSet<Box<[u8]>, foldhash::fast::RandomState>,
    keys: KeyList,
    records: u64,
    repeats: u64,
    too_long: u64,
    keyless: u64,
    /// The limit that ended the sample.
    limit: Option<String>,
}

impl Sampler {
    /// An empty sample, whose text will be normalised as a filter would.
    pub fn new(normalization: Normalization) -> Self {
        Self {
            normalization,
            masks: Default::default(),
            started: Instant::now(),
            seen: HashSet::default(),
            keys: KeyList::default(),
            records: 0,
            repeats: 0,
            too_long: 0,
            keyless: 0,
            limit: None,
        }
    }

    /// Also masks that text.
    #[must_use]
    pub fn masks(self, masks: crate::key::Masks) -> Self {
        Self { masks, ..self }
    }

    /// Takes the key of the next record, if it has one, or breaks because the sample is full.
    pub fn add(&mut self, key: Option<impl Key>) -> ControlFlow<()> {
        self.limit = self.limit.take().or_else(|| self.limit_reached());
        if self.limit.is_some() {
            return ControlFlow::Break(());
        }
        self.records += 1;
        // The lab hashes bytes, so an integer stands as the bytes of its type.
        match key.as_ref().map(Key::canonical) {
            Some(Canonical::Bytes(text)) => self.keep_encoded(|encoder| encoder.untagged(text)),
            Some(Canonical::Written(key)) => {
                self.keep_encoded(|encoder| encoder.untagged_written(key))
            }
            Some(Canonical::Structured(value)) => {
                self.keep_encoded(|encoder| value.encode(encoder))
            }
            Some(Canonical::Unsigned(value)) => self.keep(&value.to_le_bytes()),
            Some(Canonical::Signed(value)) => self.keep(&value.to_le_bytes()),
            Some(Canonical::Wide { negative, magnitude }) => {
                self.keep(&[&[negative.into()], &magnitude.to_le_bytes()[..]].concat())
            }
            Some(Canonical::Decimal(value)) => self.keep_encoded(|encoder| encoder.decimal(value)),
            Some(Canonical::Hashed(digest)) => self.keep(&digest.bits().to_le_bytes()),
            None => self.keyless += 1,
        }
        ControlFlow::Continue(())
    }

    fn keep_encoded(&mut self, encode: impl FnOnce(&mut Encoder)) {
        Encoder::scoped(self.normalization, self.masks, Spelling::ByType, |encoder| {
            encode(encoder);
            self.keep(encoder.written());
        });
    }

    fn limit_reached(&self) -> Option<String> {
        if self.keys.len() == MAX_KEYS {
            Some(format!("{} distinct keys", grouped(MAX_KEYS as u64)))
        } else if self.keys.bytes.len() >= MAX_MEBIBYTES << 20 {
            Some(format!("{MAX_MEBIBYTES} MiB of keys"))
        } else if self.started.elapsed() > MAX_TIME {
            Some(format!("{} seconds", MAX_TIME.as_secs()))
        } else {
            None
        }
    }

    fn keep(&mut self, key: &[u8]) {
        if key.len() > MAX_KEY_BYTES {
            self.too_long += 1;
        } else if self.seen.contains(key) {
            self.repeats += 1;
        } else {
            self.seen.insert(key.into());
            self.keys.push(key);
        }
    }

    /// The keys, under a name for reports. Fails if there are fewer than a hundred.
    pub fn finish(self, name: &str) -> Result<KeySet> {
        let origin = self.origin();
        if self.keys.len() < MIN_KEYS {
            return Err(Error::Input {
                origin: printable(name),
                line: None,
                reason: format!(
                    "the lab needs at least {MIN_KEYS} distinct keys and found {}. {origin}",
                    self.keys.len()
                ),
            });
        }
        Ok(KeySet::of_distinct(name, self.keys, self.limit.is_some(), origin))
    }

    fn origin(&self) -> String {
        let records = grouped(self.records);
        let mut origin = match &self.limit {
            Some(limit) => format!(
                "Sampled: the first {records} records, up to the limit of {limit}; \
                 the rest was not used."
            ),
            None => format!("All {records} records were read."),
        };
        let too_long = format!("longer than {MAX_KEY_BYTES} bytes");
        let left_out: Vec<String> =
            [(self.repeats, "repeated"), (self.keyless, "with no key"), (self.too_long, &too_long)]
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, why)| format!("{} {why}", grouped(*count)))
                .collect();
        if !left_out.is_empty() {
            origin += &format!(" Left out: {}.", left_out.join(", "));
        }
        origin
    }
}
