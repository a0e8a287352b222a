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

pub fn all() -> Vec<Case> {
    let rows = [
        default_rates(),
        at_one_percent(),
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
    for (rate, keys) in [(1e-6, Integer), (1e-6, Text(36)), (1e-9, Integer), (1e-9, Text(36))] {
        let at = |capacity, variant| row(capacity, keys, &format!("{rate:e}-{variant}")).rate(rate);
        let against_plain =
            |variant, engine| at(PAGED, variant).engine(engine).against([Probes(PLAIN, BATCH)]);
        rows.extend([IN_CACHE, 10 * M, PAGED].map(|capacity| at(capacity, "fastest")));
        rows.push(at(PAGED, "equal-memory").against(&boost(rate, BATCH)[..1]));
        rows.push(at(PAGED, "parallel").call(Call::Parallel).sample(4 * M));
        if (rate, keys) == (1e-6, Integer) {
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

/// The plain batch call, and calls that differ from it in one thing, in the cache and beyond it.
fn at_one_percent() -> Vec<Row> {
    let mut rows = Vec::new();
    for capacity in [IN_CACHE, BEYOND_CACHE] {
        let key_types = [Integer, Text(8), Text(36), Text(200), Mixed];
        rows.extend(key_types.map(|keys| row(capacity, keys, "batch")));
        rows.extend([8, 64].map(|size| {
            let (call, variant) = (Call::Batches(size), format!("calls-of-{size}"));
            row(capacity, Integer, &variant).call(call).against(boost(0.01, call))
        }));
        rows.push(row(capacity, Integer, "iterator").call(Call::Iterator));
        // The best level is what every other case runs.
        let levels = SimdLevel::supported().filter(|&level| level != SimdLevel::Avx512);
        rows.extend(levels.map(|it| row(capacity, Integer, it.name()).call(Call::Forced(it))));
    }
    let hashes = [HashAlgorithm::Murmur3, HashAlgorithm::SipHash];
    rows.extend(
        hashes.map(|hash| row(IN_CACHE, Text(36), hash.name()).engine(Engine::Plain(hash))),
    );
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
            rows.push(single("single-vs-fastbloom", Engine::Fastbloom));
            rows.push(single("single-vs-sbbf", Engine::Sbbf));
        }
    }
    rows
}

/// The atomic filter against the plain one, the plain one behind a mutex, and fastbloom's.
fn shared() -> Vec<Row> {
    let mut rows = Vec::new();
    for rate in [1e-2, 1e-6, 1e-9] {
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
            rows.push(atomic(capacity, "vs-plain", BATCH, PLAIN));
            rows.push(atomic(capacity, "single", Call::Single, Engine::AtomicFastbloom));
        }
        let reporting = |capacity, threads| {
            let variant = format!("{threads}-threads");
            atomic(capacity, &variant, Call::Reporting(threads), Engine::Locked).sample(4 * M)
        };
        rows.extend([M, 10 * M, large].map(|capacity| reporting(capacity, 2)));
        rows.push(reporting(large, 64));
    }
    rows
}

/// Whether a parallel call is ever slower than a batch on one thread.
fn against_serial() -> Vec<Row> {
    let scaling = |call, label: &str, capacity, sample| {
        row(capacity, Integer, &format!("1e-6-{label}-{}-vs-serial", count_name(sample)))
            .rate(1e-6)
            .call(call)
            .sample(sample)
            .against([Probes(PLAIN, BATCH)])
    };
    let parallel = |capacity, sample| scaling(Call::Parallel, "parallel", capacity, sample);
    let fresh = |capacity| {
        row(capacity, Integer, "1e-6-fresh-table-vs-serial")
            .rate(1e-6)
            .whole("bulk-load", Contender::BulkLoad)
            .against([Contender::SerialLoad])
    };
    vec![
        parallel(K, K),
        parallel(M, M),
        parallel(10 * M, 10 * M),
        parallel(PAGED, 200 * K),
        parallel(PAGED, 4 * M),
        scaling(Call::ParallelIterator, "parallel-iterator", PAGED, 4 * M).only(Operation::Insert),
        scaling(Call::Oversubscribed, "64-threads", PAGED, 4 * M),
        scaling(Call::Parallel, "repeated-keys", PAGED, 4 * M).distinct(16).only(Operation::Insert),
        fresh(M),
        fresh(100 * M),
    ]
}

fn whole_filters() -> Vec<Row> {
    let versus_copy = |capacity, verb, ours, copy| {
        row(capacity, Integer, "vs-copy").whole(verb, ours).against([copy])
    };
    vec![
        row(BILLION, Integer, "parallel").whole("bulk-load", Contender::BulkLoad),
        versus_copy(K, "view", Contender::View, Contender::FromBytes),
        versus_copy(BEYOND_CACHE, "load", Contender::Load, Contender::ReadFile),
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
}

/// One batch call at 1%, half of the queries present, against Boost.Bloom.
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
            .filter(|(operation, _)| self.only.is_none_or(|only| only == *operation))
            .map(|(operation, verb)| {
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
                }
            })
            .collect()
    }
}
