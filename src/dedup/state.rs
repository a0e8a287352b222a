//! What a deduper remembers, and its file: a header, a directory, and a filter for each stage.
//! `docs/format.md` is the specification.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use xxhash_rust::xxh3::Xxh3;

use super::refused::Refused;
use super::stages::{MAX_STAGES, Stage, Stages, find_known};
use super::window::{Generation, MAX_GENERATIONS, PATIENCE, Position, Timeline, in_reach};
use crate::block::{BLOCK_BYTES, plain_data};
use crate::error::Result;
use crate::file::format::{
    Features, FileType, HEADER_BYTES, HashingFields, Image, Stored, image_bytes, write_envelope,
};
use crate::file::{WriteLock, replace, with_stored};
use crate::filter::BloomFilter;
use crate::hash::{Hashing, KeyHasher};
use crate::key::{Digest, Keys, Kind, Kinds, Masks};
use crate::layout::check_rate;

/// Stands for "none" in a field that holds a time.
const NO_TIME: i64 = i64::MIN;

/// The settings that a state was written with.
#[derive(Debug)]
pub(super) struct Rule {
    /// That of its stages, which only ever get digests and so have no masks.
    pub(super) hashing: Hashing,
    pub(super) masks: Masks,
    pub(super) rate: f64,
    pub(super) window: Option<Duration>,
    pub(super) key_rule: String,
}

impl Rule {
    /// The most generations that are alive at once.
    fn generations(&self) -> usize {
        if self.window.is_some() { MAX_GENERATIONS } else { 1 }
    }

    /// An empty generation, with its share of the rate.
    pub(super) fn stages(&self, expected: Option<u64>) -> Stages {
        Stages::new(self.hashing, self.rate / self.generations() as f64, expected)
    }
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) rule: Rule,
    pub(super) kinds: Kinds,
    pub(super) timeline: Timeline,
    /// The latest arrival time, in nanoseconds since 1970.
    pub(super) latest_arrival: Option<i64>,
    pub(super) refused: Refused,
}

plain_data! {
    struct StateFields {
        hashing: HashingFields,
        rate: f64,
        window_nanoseconds: u64,
        front: i64,
        latest_arrival: i64,
        stages: u64,
        refused: u64,
        key_rule_bytes: u64,
        directory_checksum: u64,
        unused: [u32; 3],
        idle_records: u32,
    }
}

plain_data! {
    struct StageFields {
        quarter: i64,
        count: u64,
    }
}

fn checksum(directory: [&[u8]; 3]) -> u64 {
    let mut hasher = Xxh3::new();
    directory.iter().for_each(|part| hasher.update(part));
    hasher.digest()
}

/// Filters start on a cache line, as they do in a file of their own.
fn aligned(offset: u64) -> u64 {
    offset.next_multiple_of(BLOCK_BYTES as u64)
}

impl State {
    pub(super) fn new(rule: Rule) -> Self {
        Self {
            rule,
            kinds: Kinds::default(),
            timeline: Timeline::default(),
            latest_arrival: None,
            refused: Refused::default(),
        }
    }

    /// Whether it has never been given a key.
    pub(super) fn is_unused(&self) -> bool {
        self.kinds.is_empty() && self.timeline.generations.is_empty()
    }

    /// The generation of `quarter`, opened if need be for about `expected` keys.
    pub(super) fn generation(&mut self, quarter: i64, expected: Option<u64>) -> &mut Generation {
        self.timeline.generation(quarter, expected, |guess| self.rule.stages(guess))
    }

    #[inline]
    pub(super) fn prefetch(&self, digest: Digest, quarter: Option<i64>) {
        let filters =
            self.timeline.in_reach(quarter).flat_map(|it| &it.stages).map(|it| &it.filter);
        for filter in filters {
            filter.prober.prefetch(&filter.blocks, digest);
        }
    }

    /// Whether a record of `quarter` with this digest is a repeat.
    pub(super) fn contains(&self, digest: Digest, quarter: Option<i64>) -> bool {
        self.prefetch(digest, quarter);
        self.timeline.in_reach(quarter).any(|stages| stages.contains(digest))
            && !self.refused.contains(digest.bits())
    }

    pub(super) fn contains_batch(
        &self,
        hasher: &KeyHasher,
        keys: impl Keys,
        allow_missing: bool,
        quarter: Option<i64>,
        found: &mut [bool],
    ) {
        find_known(
            hasher,
            &keys,
            found,
            |parts| parts.identify(allow_missing),
            |pending| self.timeline.in_reach(quarter).for_each(|stages| stages.drop_known(pending)),
        );
        if !self.refused.is_empty() {
            hasher.for_each_digest(&keys, |at, bits, _| found[at] &= !self.refused.contains(bits));
        }
    }

    /// The filters that judge a record of `quarter` and will take no more keys, newest first. Under
    /// a sliding window a key that only another generation has is still to be learned.
    pub(super) fn closed(
        &self,
        quarter: i64,
        is_sliding: bool,
    ) -> impl Iterator<Item = &Arc<BloomFilter>> {
        let settles =
            move |own: i64| if is_sliding { own == quarter } else { in_reach(own, quarter) };
        let judges = self.timeline.generations.iter().rev().filter(move |it| settles(it.quarter));
        judges.flat_map(move |generation| {
            // Arrival time never returns to an earlier generation, but a record's own time may.
            let is_past = generation.quarter < quarter && self.latest_arrival.is_some();
            generation
                .stages
                .stages
                .iter()
                .rev()
                .skip(usize::from(!is_past))
                .map(|stage| &stage.filter)
        })
    }

    /// A refused key that no generation holds is first anyway, and may never be retried.
    pub(super) fn forget_expired_refusals(&mut self) {
        if !std::mem::take(&mut self.timeline.has_freed) {
            return;
        }
        self.refused.retain(|bits| {
            let digest = Digest::new(Kind::Text, bits);
            self.timeline.generations.iter().any(|generation| generation.stages.contains(digest))
        });
    }

    pub(super) fn save(&self, lock: &WriteLock) -> Result<()> {
        replace(lock, FileType::DedupState, self.rule.hashing.algorithm, |file| {
            let mut out = BufWriter::new(file);
            self.write_to(&mut out).and_then(|()| out.flush())
        })
    }

    pub(super) fn load(path: &Path) -> Result<Self> {
        with_stored(path, |stored, _| Self::read(stored))
    }

    fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let stages = || {
            self.timeline.generations.iter().flat_map(|generation| {
                generation.stages.stages.iter().map(|stage| (generation.quarter, stage))
            })
        };
        let listed: Vec<_> =
            stages().map(|(quarter, stage)| StageFields { quarter, count: stage.count }).collect();
        let refused = self.refused.ascending();
        let directory = [
            bytemuck::cast_slice(&listed),
            bytemuck::cast_slice(&refused),
            self.rule.key_rule.as_bytes(),
        ];
        let Position { front, idle_records } = self.timeline.position();
        let fields = StateFields {
            hashing: HashingFields::new(self.rule.hashing, self.kinds).with_masks(self.rule.masks),
            rate: self.rule.rate,
            window_nanoseconds: self.rule.window.map_or(0, |window| window.as_nanos() as u64),
            front: front.unwrap_or(NO_TIME),
            latest_arrival: self.latest_arrival.unwrap_or(NO_TIME),
            stages: listed.len() as u64,
            refused: refused.len() as u64,
            key_rule_bytes: self.rule.key_rule.len() as u64,
            directory_checksum: checksum(directory),
            unused: [0; 3],
            idle_records,
        };
        let paged = stages().any(|(_, stage)| stage.filter.header.spec.paged);
        write_envelope(
            FileType::DedupState,
            Features { paged, ..Features::default() },
            fields,
            out,
        )?;
        directory.iter().try_for_each(|part| out.write_all(part))?;
        let mut offset =
            (HEADER_BYTES + directory.iter().map(|part| part.len()).sum::<usize>()) as u64;
        for (_, stage) in stages() {
            out.write_all(&[0; BLOCK_BYTES][..(aligned(offset) - offset) as usize])?;
            stage.filter.write_to(&mut *out)?;
            offset = aligned(offset) + image_bytes(&stage.filter.header.spec);
        }
        Ok(())
    }

    fn read(stored: Stored<'_>) -> Result<Self> {
        let (fields, _): (StateFields, _) = stored.read_envelope(0, FileType::DedupState)?;
        let mut offset = HEADER_BYTES as u64;
        let listed: Vec<StageFields> = read_next(&stored, &mut offset, fields.stages)?;
        let refused: Vec<u128> = read_next(&stored, &mut offset, fields.refused)?;
        let key_rule: Vec<u8> = read_next(&stored, &mut offset, fields.key_rule_bytes)?;
        if checksum([bytemuck::cast_slice(&listed), bytemuck::cast_slice(&refused), &key_rule])
            != fields.directory_checksum
        {
            return Err(stored.damaged("its directory fails its checksum"));
        }
        check_rate(fields.rate).map_err(|error| stored.damaged(error))?;
        let (hashing, kinds) = fields.hashing.decode(&stored)?;
        let window = (fields.window_nanoseconds > 0)
            .then(|| Duration::from_nanos(fields.window_nanoseconds));
        let key_rule =
            String::from_utf8(key_rule).map_err(|_| stored.damaged("its key rule is not text"))?;
        let masks = fields.hashing.masks(&key_rule).map_err(|error| stored.damaged(error))?;
        let mut state = Self::new(Rule { hashing, masks, rate: fields.rate, window, key_rule });
        state.kinds = kinds;
        state.refused = refused.into();
        state.latest_arrival = (fields.latest_arrival != NO_TIME).then_some(fields.latest_arrival);
        let generations = || listed.chunk_by(|a, b| a.quarter == b.quarter);
        if u64::from(fields.idle_records) > PATIENCE
            || generations().count() > state.rule.generations()
            || generations().any(|stages| stages.len() > MAX_STAGES)
        {
            return Err(stored.damaged("its generations are out of range"));
        }
        for StageFields { quarter, count } in listed {
            let padding_bytes = aligned(offset) - offset;
            let padding: Vec<u8> = read_next(&stored, &mut offset, padding_bytes)?;
            let filter = Image::at(stored, offset)?.load()?;
            let header = filter.header;
            offset += image_bytes(&header.spec);
            let belongs = header.spec.hashing() == hashing
                && count <= header.capacity
                && header.capacity <= header.spec.bytes() * 8;
            let generations = &mut state.timeline.generations;
            let stages = match generations.iter().position(|known| known.quarter == quarter) {
                Some(index) => &mut generations[index].stages,
                None => &mut state.timeline.push(quarter, state.rule.stages(None)).stages,
            };
            stages.stages.push(Stage { filter: filter.into(), count });
            if !belongs || stages.unspent_rate() <= 0.0 || padding.iter().any(|&byte| byte != 0) {
                return Err(stored.damaged("a stage does not belong to it"));
            }
        }
        stored.check_ends_at(offset)?;
        state.timeline.resume(Position {
            front: (fields.front != NO_TIME).then_some(fields.front),
            idle_records: fields.idle_records,
        });
        Ok(state)
    }
}

fn read_next<T: Pod>(stored: &Stored<'_>, offset: &mut u64, count: u64) -> Result<Vec<T>> {
    let items = stored.read_vec(*offset, count)?;
    *offset += size_of_val(items.as_slice()) as u64;
    Ok(items)
}
