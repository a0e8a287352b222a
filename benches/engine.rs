//! The engine's own speed, for comparing one change with the next. `benches/run` has the peers.

use std::cell::{LazyCell, OnceCell};
use std::hint::black_box;
use std::time::{Duration, Instant};

use bloomline::{AtomicBloomFilter, BloomFilter, Deduper, Key};
use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion, SamplingMode, Throughput};

/// A filter that fits in the cache and one far beyond it, each with the keys of one timed call.
const SIZES: [(&str, u64, u64); 2] = [("100k", 100_000, 5_000), ("200M", 200_000_000, 1_000_000)];

type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// A filter that keys from 0 up fill to 95%; the rest is room for timed inserts. Each call gets
/// fresh keys, so that a large filter's blocks come from memory.
struct Filled<K> {
    make: fn(u64) -> K,
    capacity: u64,
    per_call: u64,
    filter: OnceCell<BloomFilter>,
}

impl<K: Key + Sync> Filled<K> {
    fn held(&self) -> u64 {
        self.capacity / 20 * 19
    }

    /// Filled on first use, so that benchmarks which are filtered out cost nothing.
    fn copy<F: From<BloomFilter>>(&self) -> F {
        let fill = || {
            let (mut filter, make) = (BloomFilter::new(self.capacity, 0.01).unwrap(), self.make);
            let key = |index| Some(make(index as u64));
            filter.par_insert(bloomline::keys_from_fn(self.held() as usize, key));
            filter
        };
        self.filter.get_or_init(fill).clone().into()
    }

    fn inserts<F: From<BloomFilter>>(&self, group: &mut Group, name: &str, call: fn(&mut F, &[K])) {
        let mut filter = None;
        let mut next = self.held();
        group.bench_function(format!("insert/{name}"), |bencher| {
            bencher.iter_custom(|calls| {
                let mut timed_call = || {
                    if next + self.per_call > self.capacity {
                        (filter, next) = (None, self.held());
                    }
                    let filter = filter.get_or_insert_with(|| self.copy());
                    let keys: Vec<K> = (next..next + self.per_call).map(self.make).collect();
                    next += self.per_call;
                    timed(|| call(filter, &keys))
                };
                (0..calls).map(|_| timed_call()).sum()
            });
        });
    }

    fn queries<F: From<BloomFilter>>(
        &self,
        group: &mut Group,
        name: &str,
        call: fn(&F, &[K], &mut [bool]),
    ) {
        let mut filter = None;
        let mut numbers = (0..).map(|count| half_below(self.held(), count));
        let mut found = vec![true; self.per_call as usize];
        group.bench_function(format!("query/{name}"), |bencher| {
            let filter = filter.get_or_insert_with(|| self.copy());
            bencher.iter_custom(|calls| {
                let mut timed_call = || {
                    let keys: Vec<K> = numbers.by_ref().take(found.len()).map(self.make).collect();
                    timed(|| call(filter, &keys, black_box(&mut found)))
                };
                (0..calls).map(|_| timed_call()).sum()
            });
        });
    }
}

/// The `count`th of a sequence of numbers of which an unpredictable half are below `bound`.
fn half_below(bound: u64, count: u64) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&count.to_le_bytes()) % (2 * bound)
}

fn timed(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// As long as a UUID, and quick enough to make by the hundred million.
fn text(number: u64) -> [u8; 36] {
    let mut key = [b'-'; 36];
    key[..8].copy_from_slice(&number.to_le_bytes());
    key
}

fn group(criterion: &mut Criterion, name: String, keys_per_call: u64) -> Group<'_> {
    let mut group = criterion.benchmark_group(name);
    group.sampling_mode(SamplingMode::Flat).throughput(Throughput::Elements(keys_per_call));
    group
}

fn filters<K: Key + Sync>(criterion: &mut Criterion, key_name: &str, make: fn(u64) -> K) {
    for (size, capacity, per_call) in SIZES {
        let filled = Filled { make, capacity, per_call, filter: OnceCell::new() };
        let group = &mut group(criterion, format!("{size}/{key_name}"), per_call);

        filled.inserts(group, "single", |filter: &mut BloomFilter, keys| {
            keys.iter().for_each(|key| filter.insert(key));
        });
        filled.inserts(group, "batch", |filter: &mut BloomFilter, keys| filter.insert_batch(keys));
        filled.inserts(group, "parallel", |filter: &mut BloomFilter, keys| filter.par_insert(keys));
        filled.inserts(group, "atomic", |filter: &mut AtomicBloomFilter, keys| {
            filter.par_insert(keys);
        });

        filled.queries(group, "single", |filter: &BloomFilter, keys, found| {
            keys.iter().zip(found).for_each(|(key, found)| *found = filter.contains(key));
        });
        filled.queries(group, "batch", |filter: &BloomFilter, keys, found| {
            filter.contains_batch(keys, found);
        });
        filled.queries(group, "parallel", |filter: &BloomFilter, keys, found| {
            filter.par_contains(keys, found);
        });
        filled.queries(group, "atomic", |filter: &AtomicBloomFilter, keys, found| {
            filter.par_contains(keys, found);
        });
    }
}

/// A whole stream through a new deduper, since growing is part of its cost.
fn dedup(criterion: &mut Criterion) {
    const RECORDS: u64 = 4_000_000;
    const BATCH: usize = 4096;
    let group = &mut group(criterion, "dedup".to_owned(), RECORDS);
    let keys = LazyCell::new(|| {
        (0..RECORDS).map(|count| text(half_below(RECORDS / 3, count))).collect::<Vec<_>>()
    });
    let settings = [
        ("growing", Deduper::options as fn() -> _),
        ("with-count", || Deduper::options().expected_count(RECORDS / 3 * 2)),
        ("window", || Deduper::options().window(Duration::from_secs(3600))),
    ];
    for (name, options) in settings {
        group.bench_function(name, |bencher| {
            let (keys, mut first) = (&*keys, [false; BATCH]);
            bencher.iter(|| {
                let mut deduper = options().build().unwrap();
                for batch in keys.chunks(BATCH) {
                    deduper.first_seen(batch, black_box(&mut first[..batch.len()]));
                }
            });
        });
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    filters(&mut criterion, "u64", |number| number);
    filters(&mut criterion, "36B", text);
    dedup(&mut criterion);
    criterion.final_summary();
}
