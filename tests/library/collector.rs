//! Filters sized after their keys have been seen.

use bloomline::{BloomFilter, Builder, Collector, HashAlgorithm, Kind, Plan};

use crate::support::{assert_fails, count_found, on_threads, scratch};

/// Checks a filter that was given the keys `0..distinct`.
#[track_caller]
fn assert_fits(filter: &BloomFilter, distinct: u64) {
    let header = filter.header();
    assert!((distinct..=distinct * 115 / 100).contains(&header.capacity), "{distinct}: {header:?}");
    assert!(filter.estimate().rate <= header.rate);
    let mut direct = BloomFilter::like(&header).unwrap();
    direct.insert_batch(0..distinct);
    assert_eq!((filter, header.kinds), (&direct, direct.header().kinds));
}

/// Gives each of the keys `0..distinct` twice.
fn collect(builder: Builder, distinct: u64) -> BloomFilter {
    let collector = Collector::new(builder, std::env::temp_dir()).unwrap();
    collector.insert_batch(0..distinct / 3).unwrap();
    collector.par_insert(0..distinct).unwrap();
    collector.insert_batch(distinct / 3..distinct).unwrap();
    collector.finish().unwrap()
}

#[test]
fn capacity_follows_the_distinct_keys() {
    // Counting is exact up to 32,768 keys, and the sample is smallest just past each doubling.
    let edges = [0, 1, 2, 7, 32_767, 32_768, 32_769, 65_000, 66_000, 132_000, 530_000];
    for (seed, distinct) in (0..).zip(edges.into_iter().chain((1..40).map(|n| n * n * 97))) {
        assert_fits(&collect(BloomFilter::builder().seed(seed), distinct), distinct);
    }
}

#[test]
fn the_hash_and_its_random_key_reach_the_filter() {
    let filter = collect(BloomFilter::builder().hash(HashAlgorithm::SipHash), 40_000);
    assert_eq!(filter.header().spec.hash, HashAlgorithm::SipHash);
    assert_eq!(count_found(&filter, 0..40_000), 40_000);
    assert_eq!(filter.header().kinds, Kind::Integer.into());
}

#[test]
fn the_filter_is_the_same_at_any_thread_count() {
    let [one, many] =
        [1, 5].map(|threads| on_threads(threads, || collect(BloomFilter::builder(), 300_001)));
    assert!(one.to_bytes() == many.to_bytes());
}

#[test]
fn unlucky_keys_get_more_memory_or_under_a_budget_an_honest_rate() {
    const KEYS: u64 = 29;
    let plan = Plan::for_memory(KEYS, 320).unwrap();
    let by_rate = BloomFilter::builder().rate(plan.rate);
    let is_unlucky = |&seed: &u128| {
        let mut filter = by_rate.seed(seed).build_planned(&plan).unwrap();
        filter.insert_batch(0..KEYS);
        filter.estimate().rate > plan.rate
    };
    let builder = by_rate.seed((0..100_000).find(is_unlucky).unwrap());
    let [grown, kept] = [builder, builder.memory(320)].map(|builder| collect(builder, KEYS));
    assert_fits(&grown, KEYS);
    assert_fits(&kept, KEYS);
    assert!(grown.header().rate == plan.rate && grown.header().spec.bytes() > 320);
    assert!(kept.header().rate > plan.rate && kept.header().spec.bytes() == 320);
}

#[test]
fn a_memory_budget_is_kept() {
    for (bytes, distinct) in [(64, 40), (640, 3_000), (4_096, 1_000), (50_000, 50_000)] {
        let filter = collect(BloomFilter::builder().memory(bytes), distinct);
        assert!(filter.header().spec.bytes() <= bytes);
        assert_fits(&filter, distinct);
    }
    let collector = Collector::new(BloomFilter::builder().memory(64), ".").unwrap();
    collector.insert_batch(0..100_000).unwrap();
    assert_fails(collector.finish(), "allow more memory");
}

#[test]
fn many_keys_spool_to_a_file_without_a_name() {
    const KEYS: u64 = 5_000_001;
    let (_parent, folder) = scratch("spool");
    let collector = Collector::new(BloomFilter::builder().rate(0.01), &folder).unwrap();
    collector.par_insert(0..4_000_000).unwrap();
    assert_fails(collector.insert_batch(4_000_000..KEYS), "a temporary file in");
    std::fs::create_dir(&folder).unwrap();
    collector.par_insert(4_000_000..KEYS).unwrap();
    assert_eq!(folder.read_dir().unwrap().count(), 0);
    assert_fits(&collector.finish().unwrap(), KEYS);
}
