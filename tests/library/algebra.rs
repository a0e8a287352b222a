//! Combining filters, and what their bits tell.

use bloomline::{AtomicBloomFilter, BloomFilter, Combine, Error, HashAlgorithm, Normalization};

use crate::support::{assert_fails, binomial_interval, count_found, filled, scratch, shaped};

#[test]
fn merged_shards_equal_one_build() {
    let (_folder, path) = scratch("shard");
    // One piece, and enough of them for several tasks with a short one at the end.
    for capacity in [3_000, 5_000_000] {
        let whole = filled(capacity, 1e-6, 0..30_000);
        let [mut in_memory, mut from_files] =
            [(); 2].map(|()| BloomFilter::like(&whole.header()).unwrap());
        for keys in [0..20_000, 10_000..30_000] {
            assert_ne!(in_memory, whole);
            let shard = filled(capacity, 1e-6, keys);
            shard.save(&path).unwrap();
            in_memory.union(&shard).unwrap();
            from_files = from_files.merge_file(&path, Combine::Union).unwrap();
        }
        for merged in [in_memory, from_files] {
            assert_eq!(merged, whole);
            assert_eq!(merged.header(), whole.header());
        }
    }
}

#[test]
fn an_intersection_keeps_the_common_keys() {
    let (_folder, path) = scratch("other");
    let (mut ours, theirs) =
        (filled(20_000, 0.01, 0..20_000), filled(20_000, 0.01, 15_000..35_000));
    theirs.save(&path).unwrap();
    let streamed = ours.clone().merge_file(&path, Combine::Intersection).unwrap();
    ours.intersect(&theirs).unwrap();
    assert_eq!(ours, streamed);
    assert_eq!(count_found(&ours, 15_000..20_000), 5_000);
    assert!(
        binomial_interval(15_000, theirs.estimate().rate).contains(&count_found(&ours, 0..15_000))
    );
}

#[test]
fn unlike_filters_do_not_combine() {
    let (_folder, path) = scratch("other");
    let plain = BloomFilter::builder();
    let trim = Normalization { trim: true, ..Normalization::default() };
    let mut ours = shaped(plain, 10, 2);
    ours.insert("ours");
    let before = ours.to_bytes();
    for (mut theirs, difference) in [
        (shaped(plain.seed(1), 10, 2), "seed"),
        (shaped(plain, 11, 2), "size in blocks (10 and 11)"),
        (shaped(plain, 10, 3), "blocks per key (2 and 3)"),
        (shaped(plain.hash(HashAlgorithm::Murmur3), 10, 2), "hash (xxh3 and murmur3)"),
        (shaped(plain.normalization(trim), 10, 2), "normalisation (none and trim)"),
    ] {
        theirs.insert(1);
        theirs.save(&path).unwrap();
        assert_fails(ours.union(&theirs), difference);
        assert_fails(ours.intersect(&theirs), difference);
        assert_fails(ours.estimate_intersection_count(&theirs), difference);
        assert_fails(ours.clone().merge_file(&path, Combine::Union), difference);
        assert_eq!(ours.to_bytes(), before);
    }
    assert_ne!(shaped(plain, 10, 2), shaped(plain.seed(1), 10, 2));
}

#[test]
fn a_cleared_filter_is_a_new_one() {
    let mut filter = filled(2_000_000, 1e-6, 0..100_000);
    filter.clear();
    assert!(filter.to_bytes() == BloomFilter::new(2_000_000, 1e-6).unwrap().to_bytes());
}

#[track_caller]
fn assert_near(estimate: f64, count: u64, tolerance: f64) {
    assert!((estimate / count as f64 - 1.0).abs() < tolerance, "{estimate} for {count}");
}

#[test]
fn counts_are_within_one_percent() {
    for rate in [0.1, 1e-2, 1e-9] {
        let ours = filled(1_000_000, rate, 0..1_000_000);
        let theirs = filled(1_000_000, rate, 600_000..1_300_000);
        let estimate = ours.estimate();
        assert_near(estimate.count, 1_000_000, 0.01);
        assert_near(ours.estimate_union(&theirs).unwrap().count, 1_300_000, 0.01);
        assert_near(ours.estimate_intersection_count(&theirs).unwrap(), 400_000, 0.01);
        assert_eq!(AtomicBloomFilter::from(ours).estimate(), estimate);
    }
}

#[test]
fn an_overfull_merge_is_noticed_and_a_repeated_one_is_not() {
    let shard = filled(1_000, 1e-6, 0..600);
    let mut merged = shard.clone();
    merged.union(&shard).unwrap();
    assert_near(merged.check_capacity().unwrap().count, 600, 0.03);
    merged.union(&filled(1_000, 1e-6, 600..1_200)).unwrap();
    let error = merged.check_capacity().unwrap_err();
    let Error::OverCapacity { estimated_count: Some(count), .. } = error else { panic!("{error}") };
    assert_near(count as f64, 1_200, 0.03);
}

#[test]
fn a_saturated_filter_says_so() {
    let filter = filled(1_000, 1e-6, 0..100_000);
    let estimate = filter.estimate();
    assert_eq!((estimate.count, estimate.rate, estimate.fill), (f64::INFINITY, 1.0, 1.0));
    assert_fails(filter.check_capacity(), "saturated");
    assert_near(
        filter.estimate_intersection_count(&filled(1_000, 1e-6, 0..500)).unwrap(),
        500,
        0.03,
    );
}
