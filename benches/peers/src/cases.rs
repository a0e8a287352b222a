//! The table of cases. Names read `library/OPERATION/CAPACITY/KEYS/VARIANT`.

use bloomline::{HashAlgorithm, SimdLevel};

use crate::case::Contender::{self, Probes};
use crate::case::{Case, Operation, Work};
use crate::keys::KeyType::{self, Integer, Mixed, Text};
use crate::tables::{BoostLayout, Call, Engine};

const K: usize = 1_000;
const M: usize = 1_000_000;
const IN_CACHE: usize = 100 * K;
const PAGED: usize = 200 * M;
const BEYOND_CACHE: usize = 400 * M;
const BILLION: usize = 1_000 * M;

const PLAIN: Engine = Engine::Plain(HashAlgorithm::Xxh3);
const BATCH: Call = Call::ONE_BATCH;

/// The target of a call that should only be no slower than another, allowing for noise.
const NO_SLOWER: f64 = 0.95;

pub fn all() -> Vec<Case> {
    let rows = [
        default_rates(),
        at_one_percent(),
        variations(),
        single_calls(),
        shared(),
        against_serial(),
        whole_filters(),
    ];
    let mut cases: Vec<Case> = rows.into_iter().flatten().flat_map(Row::into_cases).collect();
    // Cases that share filled filters run together, so that few are in memory at once.
    cases.sort_by_key(|Case { work, .. }| {
        (work.rate == 0.01, work.capacity, std::cmp::Reverse(work.rate.to_bits()))
    });
    cases
}

/// The rates of filters and of dedup that users get unless they ask for another.
fn default_rates() -> Vec<Row> {
    let mut rows = Vec::new();
    for (rate, keys, in_cache, fastest, parallel) in [
        (1e-6, Integer, Some((1.0, 1.2)), (1.5, 1.7), Some((2.5, 3.2))),
        (1e-6, Text(36), Some((1.35, 1.5)), (1.8, 1.8), Some((2.8, 3.2))),
        (1e-9, Integer, None, (1.7, 2.0), Some((2.7, 3.6))),
        (1e-9, Text(36), None, (1.7, 1.8), None),
    ] {
        let at = |capacity, variant| row(capacity, keys, &format!("{rate:e}-{variant}")).rate(rate);
        let aim =
            |row: Row, targets: Option<(f64, f64)>| Row { targets: targets.unzip().into(), ..row };
        let against_plain = |variant, engine| {
            at(PAGED, variant).engine(engine).against([Probes(PLAIN, BATCH)]).target(1.0 / 1.7)
        };
        rows.extend([
            aim(at(IN_CACHE, "fastest"), in_cache),
            at(10 * M, "fastest"),
            at(PAGED, "equal-memory").against(&boost(rate, BATCH)[..1]).target(2.0),
            aim(at(PAGED, "fastest"), Some(fastest)),
            aim(at(PAGED, "parallel").call(Call::Parallel).sample(4 * M), parallel),
        ]);
        if keys == Integer {
            rows.extend([
                at(PAGED, "none-present").present(0.0),
                at(PAGED, "all-present").present(1.0),
                against_plain("small-pages", Engine::SmallPages),
                against_plain("mapped", Engine::Mapped).only(Operation::Query),
            ]);
        }
    }
    rows
}

fn at_one_percent() -> Vec<Row> {
    let parallel = |keys| row(BEYOND_CACHE, keys, "parallel").call(Call::Parallel).sample(4 * M);
    vec![
        row(K, Integer, "batch"),
        row(K, Text(36), "batch"),
        row(IN_CACHE, Integer, "batch").target(1.2),
        row(IN_CACHE, Text(36), "batch").target(1.7),
        row(10 * M, Integer, "batch"),
        row(10 * M, Text(36), "batch"),
        row(BEYOND_CACHE, Integer, "batch"),
        row(BEYOND_CACHE, Text(36), "batch"),
        row(BILLION, Integer, "batch"),
        parallel(Integer),
        parallel(Text(36)),
        row(100 * M, Integer, "mapped").engine(Engine::Mapped).only(Operation::Query),
    ]
}

/// One thing at a time differs from the batch call, in the cache and beyond it.
fn variations() -> Vec<Row> {
    let mut rows = Vec::new();
    for capacity in [IN_CACHE, BEYOND_CACHE] {
        let aim_in_cache = |row: Row, applies: bool, target| {
            if applies && capacity == IN_CACHE { row.target(target) } else { row }
        };
        let integers = |variant: &str| row(capacity, Integer, variant);
        rows.extend([1, 8, 64, 4096].map(|size| {
            let call = Call::Batches(size);
            let calls = integers(&format!("calls-of-{size}")).call(call).against(boost(0.01, call));
            aim_in_cache(calls, size == 8, 0.8)
        }));
        rows.extend(
            [Text(8), Text(13), Text(200), Text(2000), Mixed]
                .map(|keys| aim_in_cache(row(capacity, keys, "batch"), keys == Text(8), 1.4)),
        );
        rows.extend([
            integers("iterator").call(Call::Iterator),
            integers("none-present").present(0.0),
            integers("all-present").present(1.0),
            integers("atomic").engine(Engine::Atomic),
        ]);
        // The best level is what every other case runs.
        for level in SimdLevel::supported().filter(|&level| level != SimdLevel::Avx512) {
            rows.extend([Integer, Text(36)].map(|keys| {
                let forced = row(capacity, keys, level.name()).call(Call::Forced(level));
                aim_in_cache(forced, level == SimdLevel::Avx2, 0.8)
            }));
        }
    }
    for hash in [HashAlgorithm::Murmur3, HashAlgorithm::SipHash] {
        rows.extend(
            [(IN_CACHE, Integer), (IN_CACHE, Text(36)), (100 * M, Text(36))].map(
                |(capacity, keys)| row(capacity, keys, hash.name()).engine(Engine::Plain(hash)),
            ),
        );
    }
    rows
}

fn single_calls() -> Vec<Row> {
    let mut rows = Vec::new();
    for capacity in [IN_CACHE, BEYOND_CACHE] {
        for keys in [Integer, Text(36)] {
            let single = |variant, peer| {
                row(capacity, keys, variant)
                    .call(Call::Single)
                    .against([Probes(peer, Call::Single)])
            };
            rows.push(single("single-vs-fastbloom", Engine::Fastbloom).target(2.0));
            rows.push(single("single-vs-sbbf", Engine::Sbbf).target(1.0 / 1.3));
        }
    }
    rows
}

/// The atomic filter against the plain one, the plain one behind a mutex, and fastbloom's.
fn shared() -> Vec<Row> {
    let mut rows = Vec::new();
    for (rate, single_target) in [(1e-2, Some(1.0)), (1e-6, Some(2.0)), (1e-9, None)] {
        let atomic = |capacity, variant: &str, call, rival| {
            row(capacity, Integer, &format!("{rate:e}-atomic-{variant}"))
                .rate(rate)
                .engine(Engine::Atomic)
                .call(call)
                .against([Probes(rival, call)])
                .only(Operation::Insert)
        };
        let large = if rate == 1e-2 { BEYOND_CACHE } else { PAGED };
        for capacity in [IN_CACHE, large] {
            rows.push(atomic(capacity, "vs-plain", BATCH, PLAIN).target(1.0 / 2.5));
            rows.extend(single_target.map(|target| {
                atomic(capacity, "single", Call::Single, Engine::AtomicFastbloom).target(target)
            }));
        }
        let reporting = |capacity, threads| {
            let variant = format!("{threads}-threads");
            atomic(capacity, &variant, Call::Reporting(threads), Engine::Locked).sample(4 * M)
        };
        rows.extend([M, 10 * M, large].map(|capacity| reporting(capacity, 2).target(1.0)));
        rows.push(reporting(large, 64));
    }
    rows
}

fn against_serial() -> Vec<Row> {
    let scaling = |engine, call, label: &str, capacity, sample| {
        row(capacity, Integer, &format!("{label}-{}-vs-serial", count_name(sample)))
            .engine(engine)
            .call(call)
            .sample(sample)
            .against([Probes(engine, BATCH)])
            .target(NO_SLOWER)
    };
    let parallel = |capacity, sample| scaling(PLAIN, Call::Parallel, "parallel", capacity, sample);
    let large = |engine, call, label| scaling(engine, call, label, BEYOND_CACHE, 4 * M);
    let paged = |call, label, capacity, sample| {
        scaling(PLAIN, call, &format!("1e-6-{label}"), capacity, sample).rate(1e-6)
    };
    let fresh = |capacity| {
        row(capacity, Integer, "1e-6-fresh-table-vs-serial")
            .rate(1e-6)
            .whole("bulk-load", Contender::BulkLoad)
            .against([Contender::SerialLoad])
            .target(NO_SLOWER)
    };
    vec![
        paged(Call::Parallel, "parallel", M, M),
        paged(Call::Parallel, "parallel", 10 * M, 10 * M),
        paged(Call::Parallel, "parallel", PAGED, 200 * K),
        paged(Call::Parallel, "parallel", PAGED, 4 * M),
        paged(Call::ParallelIterator, "parallel-iterator", M, M).only(Operation::Insert),
        paged(Call::ParallelIterator, "parallel-iterator", PAGED, 4 * M).only(Operation::Insert),
        paged(Call::Parallel, "repeated-keys", PAGED, 4 * M).distinct(16).only(Operation::Insert),
        fresh(M),
        fresh(10 * M),
        fresh(100 * M),
        parallel(K, K),
        parallel(IN_CACHE, IN_CACHE),
        parallel(M, 200 * K),
        parallel(M, M),
        parallel(10 * M, 200 * K),
        parallel(10 * M, 10 * M),
        parallel(BEYOND_CACHE, 10 * K),
        parallel(BEYOND_CACHE, 200 * K),
        parallel(BEYOND_CACHE, M),
        parallel(BEYOND_CACHE, 16 * M).targets(1.5, 1.8),
        large(PLAIN, Call::Parallel, "parallel").key_type(Text(36)).targets(1.5, 1.8),
        large(PLAIN, Call::ParallelIterator, "parallel-iterator").only(Operation::Insert),
        large(PLAIN, Call::Oversubscribed, "64-threads"),
        scaling(PLAIN, Call::Oversubscribed, "64-threads", M, M),
        large(PLAIN, Call::Parallel, "repeated-keys").distinct(16).only(Operation::Insert),
        large(Engine::Atomic, Call::Parallel, "atomic-parallel"),
        large(Engine::Atomic, Call::Oversubscribed, "atomic-64-threads").only(Operation::Insert),
        large(Engine::Atomic, Call::Parallel, "atomic-repeated-keys")
            .distinct(16)
            .only(Operation::Insert),
    ]
}

fn whole_filters() -> Vec<Row> {
    let floors = [16, 32, 64, 128].map(|distance| Contender::Floor { distance });
    let versus_copy = |verb, ours, copy| {
        row(BEYOND_CACHE, Integer, "vs-copy").whole(verb, ours).against([copy]).target(0.5)
    };
    vec![
        row(BEYOND_CACHE, Integer, "vs-floor")
            .only(Operation::Query)
            .against(floors)
            .target(1.0 / 1.15),
        row(BILLION, Integer, "parallel").whole("bulk-load", Contender::BulkLoad).target(4.0),
        row(K, Integer, "vs-copy").whole("view", Contender::View).against([Contender::FromBytes]),
        versus_copy("load", Contender::Load, Contender::ReadFile),
        versus_copy("union", Contender::Union, Contender::CopyMemory),
    ]
}

/// Boost.Bloom's fast layouts that reach `rate` in up to a fifth more memory than Bloomline takes.
/// At the default rates, the first is the one of equal memory.
fn boost(rate: f64, call: Call) -> Vec<Contender> {
    let layouts = match rate {
        1e-3.. => [(1, 8, 32), (1, 8, 64)],
        1e-7.. => [(2, 8, 64), (1, 16, 64)],
        _ => [(3, 8, 64), (1, 24, 64)],
    };
    let contender = |&(blocks, words, word_bits)| {
        let layout = BoostLayout { blocks, words, word_bits };
        Probes(Engine::Boost { layout, huge_pages: false }, call)
    };
    layouts.iter().map(contender).collect()
}

fn count_name(count: usize) -> String {
    match count {
        BILLION.. => format!("{}B", count / BILLION),
        M.. => format!("{}M", count / M),
        _ => format!("{}k", count / K),
    }
}

/// An insert case and a query case that differ in nothing else.
struct Row {
    variant: String,
    work: Work,
    engine: Engine,
    call: Call,
    whole: Option<(&'static str, Contender)>,
    rivals: Option<Vec<Contender>>,
    only: Option<Operation>,
    targets: [Option<f64>; 2],
}

/// One batch call at 1%, half of the queries present, against Boost.Bloom, with no target.
fn row(capacity: usize, key_type: KeyType, variant: &str) -> Row {
    let work = Work {
        operation: Operation::Insert,
        capacity,
        rate: 0.01,
        key_type,
        sample: 500 * K,
        present: 0.5,
        distinct: usize::MAX,
    };
    Row {
        variant: variant.to_owned(),
        work,
        engine: PLAIN,
        call: BATCH,
        whole: None,
        rivals: None,
        only: None,
        targets: [None; 2],
    }
}

impl Row {
    fn engine(self, engine: Engine) -> Self {
        Self { engine, ..self }
    }

    fn call(self, call: Call) -> Self {
        Self { call, ..self }
    }

    fn whole(self, verb: &'static str, ours: Contender) -> Self {
        Self { whole: Some((verb, ours)), ..self }.only(Operation::Insert)
    }

    fn against(self, rivals: impl Into<Vec<Contender>>) -> Self {
        Self { rivals: Some(rivals.into()), ..self }
    }

    fn only(self, operation: Operation) -> Self {
        Self { only: Some(operation), ..self }
    }

    fn target(self, both: f64) -> Self {
        self.targets(both, both)
    }

    fn targets(self, insert: f64, query: f64) -> Self {
        Self { targets: [Some(insert), Some(query)], ..self }
    }

    fn key_type(self, key_type: KeyType) -> Self {
        Self { work: Work { key_type, ..self.work }, ..self }
    }

    fn rate(self, rate: f64) -> Self {
        Self { work: Work { rate, ..self.work }, ..self }
    }

    fn sample(self, sample: usize) -> Self {
        Self { work: Work { sample, ..self.work }, ..self }
    }

    fn present(self, present: f64) -> Self {
        Self { work: Work { present, ..self.work }, ..self }.only(Operation::Query)
    }

    fn distinct(self, distinct: usize) -> Self {
        Self { work: Work { distinct, ..self.work }, ..self }
    }

    fn into_cases(self) -> Vec<Case> {
        let Work { capacity, key_type, rate, .. } = self.work;
        [(Operation::Insert, "insert"), (Operation::Query, "query")]
            .into_iter()
            .zip(self.targets)
            .filter(|((operation, _), _)| self.only.is_none_or(|only| only == *operation))
            .map(|((operation, verb), target)| {
                let (verb, ours) = self.whole.unwrap_or((verb, Probes(self.engine, self.call)));
                Case {
                    name: format!(
                        "library/{verb}/{}/{key_type}/{}",
                        count_name(capacity),
                        self.variant
                    ),
                    work: Work { operation, ..self.work },
                    ours,
                    rivals: self.rivals.clone().unwrap_or_else(|| boost(rate, BATCH)),
                    target,
                }
            })
            .collect()
    }
}
