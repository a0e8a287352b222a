//! What the test modules share.

use std::fmt::Debug;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bloomline::{BloomFilter, Builder, Clock, Deduper, Plan, Result};
use proptest::test_runner::{Config, RngSeed};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The same cases on every run.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// The value at `index` of a fixed random stream.
pub fn random(stream: u64, index: u64) -> u64 {
    xxh3_64_with_seed(&[index, stream].map(u64::to_le_bytes).concat(), 0)
}

/// An empty filter of this shape, whatever sizing would choose. It is paged if it can be.
pub fn shaped(builder: Builder, blocks: u64, blocks_per_key: u32) -> BloomFilter {
    let mut plan = Plan::for_rate(100, 0.01).unwrap();
    (plan.blocks, plan.blocks_per_key, plan.paged) = (blocks, blocks_per_key, true);
    builder.build_planned(&plan).unwrap()
}

pub fn filled(capacity: u64, rate: f64, keys: Range<u64>) -> BloomFilter {
    let mut filter = BloomFilter::new(capacity, rate).unwrap();
    filter.insert_batch(keys);
    filter
}

/// A filter file as a release that stores no shape writes it.
pub fn without_shape(mut file: Vec<u8>) -> Vec<u8> {
    file[80..104].fill(0);
    let checksum = xxh3_64_with_seed(&file[..120], 0);
    file[120..128].copy_from_slice(&checksum.to_le_bytes());
    file
}

pub fn count_true(answers: &[bool]) -> u64 {
    answers.iter().filter(|&&answer| answer).count() as u64
}

/// How many of `keys` the filter finds.
pub fn count_found(filter: &BloomFilter, keys: Range<u64>) -> u64 {
    let mut found = [false; 8192];
    let count = |start: u64| {
        let end = keys.end.min(start + 8192);
        let found = &mut found[..(end - start) as usize];
        filter.contains_batch(start..end, found);
        count_true(found)
    };
    keys.clone().step_by(8192).map(count).sum()
}

/// The counts of successes that leave less than 1e-5 of the binomial distribution on either side.
pub fn binomial_interval(trials: u64, chance: f64) -> RangeInclusive<u64> {
    const TAIL: f64 = 1e-5;
    let mut log_mass = trials as f64 * (-chance).ln_1p();
    let (mut total, mut low) = (0.0, 0);
    for count in 0..trials {
        total += log_mass.exp();
        if total < TAIL {
            low = count + 1;
        } else if total > 1.0 - TAIL {
            return low..=count;
        }
        log_mass += ((trials - count) as f64 / (count + 1) as f64 * chance / (1.0 - chance)).ln();
    }
    low..=trials
}

pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// A path in an empty folder that lasts as long as the first value.
pub fn scratch(name: &str) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(name);
    (folder, path)
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T>, words: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

/// The window of the dedup tests, which count time in seconds.
pub const W: u64 = 400;
pub const WINDOW: Duration = Duration::from_secs(W);

/// A time in 2023 at which a quarter of the window begins, plus `seconds`.
pub fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_700_000_000 + seconds)
}

#[derive(Clone, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    pub fn set(&self, seconds: u64) {
        self.0.store(seconds, Relaxed);
    }
}

impl Clock for ManualClock {
    fn now(&mut self) -> SystemTime {
        time(self.0.load(Relaxed))
    }
}

pub fn first_seen(deduper: &mut Deduper, keys: &[u64]) -> Vec<bool> {
    let mut first = vec![false; keys.len()];
    deduper.first_seen(keys, &mut first);
    first
}

/// How many of `keys` pass on arrival time.
pub fn count_first(deduper: &mut Deduper, keys: Range<u64>) -> u64 {
    count_true(&first_seen(deduper, &keys.collect::<Vec<_>>()))
}

/// A key and its time in seconds.
pub type Record = (u64, u64);

pub fn first_seen_at(deduper: &mut Deduper, records: &[Record]) -> Vec<bool> {
    let (keys, times): (Vec<_>, Vec<_>) =
        records.iter().map(|&(key, seconds)| (key, Some(time(seconds)))).unzip();
    let mut first = vec![false; keys.len()];
    deduper.first_seen_at(&keys[..], &times, &mut first);
    first
}

/// How many of `keys` pass when their records all have one time.
pub fn count_first_at(deduper: &mut Deduper, keys: Range<u64>, seconds: u64) -> u64 {
    count_true(&first_seen_at(deduper, &keys.map(|key| (key, seconds)).collect::<Vec<_>>()))
}

#[allow(unsafe_code)]
pub fn mapped(path: impl AsRef<std::path::Path>) -> Result<BloomFilter> {
    // SAFETY: no test reads a mapped filter after changing its file in place.
    unsafe { BloomFilter::open_mapped(path) }
}

#[allow(unsafe_code)]
pub fn lazily_mapped(path: impl AsRef<std::path::Path>) -> Result<bloomline::MappedFilter> {
    // SAFETY: no test reads a mapped filter after changing its file in place.
    unsafe { bloomline::MappedFilter::open(path) }
}
