//! Plans: their memory, their promise, and the requests that they refuse.

use bloomline::{
    AtomicBloomFilter, BloomFilter, Error, GrowingFilter, MIN_RATE, Plan, parse_count,
};

use crate::support::{assert_fails, binomial_interval, count_found, filled};

#[test]
fn memory_is_within_fifteen_percent_of_the_classic_optimum() {
    for capacity in [1_000_000, 3_000_000, 1_000_000_000] {
        for step in 0..=500 {
            let rate = 10f64.powf(-2.0 - f64::from(step) / 50.0);
            let classic = -rate.log2() / std::f64::consts::LN_2;
            let ratio = Plan::for_rate(capacity, rate).unwrap().bits_per_key() / classic;
            assert!((1.0..=1.15).contains(&ratio), "{ratio} for {capacity} keys at {rate:e}");
        }
    }
}

#[test]
fn small_filters_keep_their_promise_at_exactly_their_capacity() {
    const SEEDS: u64 = 2_000;
    const BEYOND_THREE_DEVIATIONS: f64 = 0.00135;
    let allowed = *binomial_interval(SEEDS, BEYOND_THREE_DEVIATIONS).end();
    for rate in [0.5, 1e-2, 1e-4, 1e-6, 1e-9, 1e-15] {
        for capacity in [1, 2, 5, 17, 40, 100, 300, 2_000] {
            let (mut filter, mut over) = (BloomFilter::new(capacity, rate).unwrap(), 0);
            for seed in 0..SEEDS {
                filter.clear();
                filter.insert_batch(seed << 32..(seed << 32) + capacity);
                over += u64::from(filter.check_capacity().unwrap().rate > rate);
            }
            assert!(over <= allowed, "{over} filters of {capacity} keys exceed {rate:e}");
        }
    }
}

#[test]
fn the_model_predicts_the_rate_of_the_bits() {
    for rate in [0.3, 1e-2, 1e-6, 1e-12] {
        let plan = Plan::for_rate(500_000, rate).unwrap();
        for keys in [250_000, 500_000, 1_000_000] {
            let ratio = filled(500_000, rate, 0..keys).estimate().rate / plan.expected_rate(keys);
            assert!((0.9..1.1).contains(&ratio), "{ratio} with {keys} keys at {rate:e}");
        }
    }
}

#[test]
fn the_paged_model_predicts_the_rate_of_the_bits() {
    const KEYS: u64 = 3_600_000;
    for (rate, blocks_per_key) in
        [(1e-4, 2), (1e-6, 2), (1e-9, 2), (1e-9, 3), (1e-12, 3), (1e-12, 4), (1e-15, 6), (1e-4, 16)]
    {
        let plan = Plan::for_blocks_per_key(KEYS, rate, blocks_per_key).unwrap();
        let mut filter = BloomFilter::builder().build_planned(&plan).unwrap();
        assert!(filter.header().spec.paged, "{plan:?}");
        for (start, keys) in [(0, KEYS), (KEYS, 2 * KEYS)] {
            filter.insert_batch(start..keys);
            let estimate = filter.estimate();
            let ratio = estimate.rate / plan.expected_rate(keys);
            assert!((0.95..1.05).contains(&ratio), "{ratio} with {keys} keys in {plan:?}");
            assert!((estimate.count / keys as f64 - 1.0).abs() < 0.002, "{estimate:?} in {plan:?}");
            assert_eq!(estimate.rate <= rate, keys == KEYS, "{estimate:?} in {plan:?}");
            assert_eq!(filter.check_capacity().is_ok(), keys == KEYS);
        }
    }
}

#[test]
fn only_large_tables_with_several_blocks_per_key_are_paged() {
    for (keys, rate, paged) in
        [(2_000_000, 1e-6, false), (2_200_000, 1e-6, true), (1 << 30, 1e-2, false)]
    {
        let plan = Plan::for_rate(keys, rate).unwrap();
        assert_eq!(plan.paged, paged, "{plan:?}");
    }
    let budget = Plan::for_memory(10_000_000, 40_000_001).unwrap();
    assert!(budget.paged && budget.blocks == 40_000_001 / 4096 * 64, "{budget:?}");
    assert!(!Plan::for_memory(1_000_000, 8 << 20).unwrap().paged);
    let mut header = BloomFilter::new(2_200_000, 1e-6).unwrap().header();
    header.spec.blocks += 1;
    assert_fails(BloomFilter::like(&header), "out of range");
}

#[test]
fn a_memory_budget_is_kept_and_used() {
    for capacity in [0, 1, 1_000, 1_000_000] {
        for bytes in [64, 1_000, 100_000, 2_000_000, u64::MAX] {
            if bytes < capacity / 8 {
                assert_fails(Plan::for_memory(capacity, bytes), "allow more memory");
                continue;
            }
            let plan = Plan::for_memory(capacity, bytes).unwrap();
            assert!(plan.bytes() <= bytes && plan.expected_rate(capacity) <= plan.rate, "{plan:?}");
            if plan.rate > 2.0 * MIN_RATE {
                assert!(Plan::for_rate(capacity, plan.rate / 2.0).unwrap().bytes() > bytes);
            }
        }
    }
    assert_fails(Plan::for_memory(1, 63), "allow more memory");
}

#[test]
fn huge_counts_are_planned_or_refused() {
    assert!((56 << 30..61 << 30).contains(&Plan::for_rate(10_000_000_000, 1e-10).unwrap().bytes()));
    for rate in [0.99, 0.01, MIN_RATE] {
        assert_fails(Plan::for_rate(u64::MAX, rate), "1 PiB");
    }
    let bytes = Plan::for_rate(200_000_000_000_000, 1e-6).unwrap().bytes();
    assert_fails(bloomline::check_available_memory(bytes), "is available");
    // More than any address space, so that the system refuses it however it overcommits.
    let refused = BloomFilter::new(200_000_000_000_000, 1e-6);
    assert!(
        matches!(refused, Err(Error::OutOfMemory { needed, available: None }) if needed == bytes)
    );
}

#[test]
fn a_plan_is_the_smallest_that_keeps_its_rate() {
    for rate in [0.9, 0.3, 1e-2, 1e-4, 1e-6, 1e-9, 1e-15] {
        for capacity in (0..40).map(|step| 1.4f64.powi(step) as u64) {
            let plan = Plan::for_rate(capacity, rate).unwrap();
            let with =
                |blocks_per_key| Plan::for_blocks_per_key(capacity, rate, blocks_per_key).unwrap();
            let smallest =
                (1..=8).map(|it| with(it.max(plan.blocks_per_key)).blocks).min().unwrap();
            assert!(
                plan == with(plan.blocks_per_key) && plan.blocks * 100 <= smallest * 105,
                "{plan:?}"
            );
            let one_block_less = Plan::for_memory(capacity, plan.bytes() - 64);
            let is_beaten =
                |less: Plan| less.blocks_per_key == plan.blocks_per_key && less.rate < rate;
            assert!(!one_block_less.is_ok_and(is_beaten), "{plan:?}");
        }
    }
}

#[test]
fn bad_parameters_are_errors() {
    for rate in [0.0, 1.0, 2.0, -1.0, f64::NAN, f64::INFINITY, MIN_RATE / 2.0] {
        assert_fails(BloomFilter::new(10, rate), "rate must be");
        assert_fails(AtomicBloomFilter::new(10, rate), "rate must be");
        assert_fails(GrowingFilter::new(rate), "rate must be");
        assert_fails(bloomline::Deduper::options().rate(rate).build(), "rate must be");
    }
    for blocks_per_key in [0, 17] {
        assert_fails(Plan::for_blocks_per_key(10, 0.01, blocks_per_key), "from 1 to 16");
    }
    let mut header = BloomFilter::new(10, 0.01).unwrap().header();
    header.spec.blocks = 0;
    assert_fails(BloomFilter::like(&header), "out of range");
}

#[test]
fn extreme_parameters_work() {
    assert_eq!(count_found(&filled(3, 0.99, 0..3), 0..3), 3);
    let empty = BloomFilter::from_bytes(&BloomFilter::new(0, 1e-6).unwrap().to_bytes()).unwrap();
    assert_eq!(count_found(&empty, 0..1_000), 0);
    assert_eq!(empty.check_capacity().unwrap().count, 0.0);
}

#[test]
fn counts_are_read_as_people_type_them() {
    for text in ["2500000", "2_500_000", "2.5M", "2500k", "2.5e6", "0.0025B", "0.0025g"] {
        assert_eq!(parse_count(text).unwrap(), 2_500_000, "{text}");
    }
    assert_eq!(parse_count("18446744073709551615").unwrap(), u64::MAX);
    for text in ["", "k", "-1", "1.5", "1e-3", "nan", "inf", "1MB", "18446744073709551616"] {
        assert_fails(parse_count(text), "not a whole count");
    }
}
