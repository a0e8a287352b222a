//! The false-positive rate, measured.

use bloomline::{BloomFilter, HashAlgorithm, Key, Plan, keys_from_fn};

use crate::reference::block_of;
use crate::support::{binomial_interval, count_found, count_true, filled, random};

/// Checks that `found` of `queries` absent keys fits the rate that the bits give, and that this is
/// no more than was asked.
#[track_caller]
fn assert_rate(filter: &BloomFilter, queries: u64, found: u64) {
    let (header, computed) = (filter.header(), filter.estimate().rate);
    let interval = binomial_interval(queries, computed);
    assert!(computed <= header.rate, "{computed:e} in {header:?}");
    assert!(interval.contains(&found), "{found} is outside {interval:?} in {header:?}");
    let twice = binomial_interval(queries, 2.0 * header.rate);
    assert!(interval.end() < twice.start(), "too few queries to notice twice the rate");
}

fn check_integers(rate: f64, queries: u64, capacities: &[u64]) {
    for &capacity in capacities {
        let filter = filled(capacity, rate, 0..capacity);
        assert_eq!(count_found(&filter, 0..capacity), capacity);
        assert_rate(&filter, queries, count_found(&filter, capacity..capacity + queries));
    }
}

const CAPACITIES: [u64; 8] = [1, 2, 10, 100, 1_000, 10_000, 100_000, 1_000_000];

#[test]
fn one_in_a_hundred() {
    check_integers(1e-2, 1_000_000, &CAPACITIES);
}

#[test]
fn one_in_ten_thousand() {
    check_integers(1e-4, 5_000_000, &CAPACITIES);
}

#[test]
fn one_in_a_million_with_few_keys() {
    check_integers(1e-6, 50_000_000, &[1, 100]);
}

#[test]
fn one_in_a_million_with_many_keys() {
    check_integers(1e-6, 110_000_000, &[10_000, 1_000_000]);
}

#[test]
fn the_smallest_paged_tables() {
    for (rate, queries, capacity) in [(1e-4, 5_000_000, 3_330_000), (1e-6, 110_000_000, 2_150_000)]
    {
        assert!(Plan::for_rate(capacity, rate).unwrap().paged);
        check_integers(rate, queries, &[capacity]);
    }
}

/// Up to 4 GB and two minutes.
#[test]
#[ignore = "large"]
fn paged_tables_of_regular_keys_agree_with_the_model_up_to_a_billion() {
    fn check<K: Key>(capacity: u64, rate: f64, key: impl Fn(u64) -> K + Sync) {
        let keys = |range: std::ops::Range<u64>| {
            let key = &key;
            keys_from_fn((range.end - range.start) as usize, move |at| {
                Some(key(range.start + at as u64))
            })
        };
        let mut filter = BloomFilter::new(capacity, rate).unwrap();
        filter.par_insert(keys(0..capacity));
        let mut answers = vec![false; 10_000_000];
        let queries = (400.0 / rate).max(1e8).round() as u64;
        let starts = (capacity..capacity + queries).step_by(answers.len());
        let count = |start: u64| {
            filter.par_contains(keys(start..start + 10_000_000), &mut answers);
            count_true(&answers)
        };
        let found: u64 = starts.map(count).sum();
        let model = Plan::for_rate(capacity, rate).unwrap().expected_rate(capacity);
        let bits = filter.estimate().rate;
        println!(
            "{capacity} keys: measured {:.3e}, bits {bits:.3e}, model {model:.3e}",
            found as f64 / queries as f64
        );
        assert!(filter.header().spec.paged && (bits / model - 1.0).abs() < 0.05);
        assert_rate(&filter, queries, found);
    }
    for rate in [1e-4, 1e-6] {
        for capacity in [3_330_000, 50_000_000] {
            check(capacity, rate, |n| n << 24);
            check(capacity, rate, u64::to_be_bytes);
            check(capacity, rate, |n| u128::from(n).to_be_bytes());
        }
        check(1_000_000_000, rate, |n| n);
    }
}

#[test]
fn counters_keep_the_rate_under_every_hash() {
    const KEYS: u64 = 50_000;
    const QUERIES: u64 = 1_200_000;
    let spellings: [fn(u64) -> Vec<u8>; 3] =
        [|n| n.to_string().into(), |n| n.to_le_bytes().into(), |n| n.to_be_bytes().into()];
    for &hash in HashAlgorithm::ALL {
        for spell in spellings {
            let builder = BloomFilter::builder().rate(1e-4).hash(hash).seed(0);
            let mut filter = builder.build(KEYS).unwrap();
            (0..KEYS).for_each(|n| filter.insert(spell(n)));
            let found = (KEYS..KEYS + QUERIES).filter(|&n| filter.contains(spell(n))).count();
            assert_rate(&filter, QUERIES, found as u64);
        }
    }
}

#[test]
fn negative_integers_and_other_kinds_are_absent_keys_like_any_other() {
    const KEYS: u64 = 100_000;
    let filter = filled(KEYS, 1e-2, u64::MAX - KEYS..u64::MAX);
    let twins: [&dyn Fn(u64) -> bool; 3] =
        [&|n| filter.contains(n as i64), &|n| filter.contains(n.to_le_bytes()), &|n| {
            filter.contains((n,))
        }];
    for twin in twins {
        assert_rate(&filter, KEYS, (u64::MAX - KEYS..u64::MAX).filter(|&n| twin(n)).count() as u64);
    }
}

/// Rates this low cannot be counted. A key's blocks are evenly spaced rather than independent, as
/// the model takes them to be, so this averages the exact chance of passing over real spacings.
#[test]
fn small_filters_keep_rates_too_low_to_count() {
    const WALKS: u64 = 200_000;
    let digests: Vec<u128> = (0..WALKS)
        .map(|walk| u128::from(random(3, walk)) << 64 | u128::from(random(4, walk)))
        .collect();
    for rate in [1e-7, 1e-9, 1e-12, 1e-15] {
        for capacity in [1, 2, 10, 30, 100, 300, 1_000, 3_000, 10_000] {
            let filter = filled(capacity, rate, 0..capacity);
            let (spec, file) = (filter.header().spec, filter.to_bytes());
            let fill = |word: &[u8]| word.iter().map(|byte| byte.count_ones()).sum::<u32>();
            let passes: Vec<f64> = file[128..][..spec.bytes() as usize]
                .chunks(64)
                .map(|block| block.chunks(8).map(|word| f64::from(fill(word)) / 64.0).product())
                .collect();
            let chance = |&digest: &u128| -> f64 {
                (0..spec.blocks_per_key).map(|i| passes[block_of(digest, i, spec.blocks)]).product()
            };
            let actual = digests.iter().map(chance).sum::<f64>() / WALKS as f64;
            assert!(actual <= rate, "{actual:e} with {capacity} keys at {rate:e}");
        }
    }
}
