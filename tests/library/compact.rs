//! The compact filter: its answers, its size and its bytes.

use bloomline::{
    AnyFilter, BloomFilter, Collector, CompactFilter, CompactPlan, FilterView, HashAlgorithm,
    Scanner, SimdLevel, TokenList,
};

use crate::reference::{INTEGER, TEXT, compact_contains, hash};
use crate::support::{
    assert_fails, binomial_interval, count_true, lazily_mapped, on_threads, random, scratch,
};

fn answers(filter: &CompactFilter, keys: std::ops::Range<u64>) -> Vec<bool> {
    let mut found = vec![false; keys.clone().count()];
    filter.par_contains(keys, &mut found);
    found
}

fn rate_of(bits: i32) -> f64 {
    0.5f64.powi(bits).max(1e-15)
}

#[test]
fn every_way_of_asking_agrees_with_the_reference() {
    for (index, bits) in [1, 2, 7, 8, 9, 16, 20, 25, 41, 50].into_iter().enumerate() {
        for count in [0, 1, 63, 700, 5_000] {
            let algorithm = HashAlgorithm::ALL[index % 3];
            let builder = BloomFilter::builder().rate(rate_of(bits)).hash(algorithm).seed(9);
            let filter = builder.build_compact(0..count).unwrap();
            let file = filter.to_bytes();
            let digest = |key: u64| hash(algorithm, 9, INTEGER, &key.to_le_bytes());
            let keys = 0..count + 1_003;
            let expected: Vec<_> =
                keys.clone().map(|key| compact_contains(&file, digest(key))).collect();
            assert_eq!(
                (count_true(&expected[..count as usize]), filter.header().capacity),
                (count, count)
            );

            let shifted = [&[0][..], &file].concat();
            let view = FilterView::new(&shifted[1..]).unwrap();
            assert!(view.contains_iter(keys.clone()).eq(expected.iter().copied()));
            for level in SimdLevel::supported() {
                let mut filter = CompactFilter::from_bytes(&file).unwrap();
                filter.set_simd_level(level).unwrap();
                assert!(
                    answers(&filter, keys.clone()) == expected
                        && answers(&filter, 0..9) == expected[..9]
                );
                assert!(keys.clone().map(|key| filter.contains(key)).eq(expected.iter().copied()));
            }
        }
    }
}

fn assert_keeps_its_rate(filter: &CompactFilter, count: u64, bits: i32, probes: u64) {
    let found = |keys: std::ops::Range<u64>| -> u64 {
        let starts = keys.clone().step_by(1 << 24);
        starts
            .map(|start| count_true(&answers(filter, start..keys.end.min(start + (1 << 24)))))
            .sum()
    };
    assert_eq!(found(0..count), count);
    let (wrong, interval) =
        (found(count..count + probes), binomial_interval(probes, rate_of(bits)));
    assert!(interval.contains(&wrong), "{count} keys, {bits} bits: {wrong} is not in {interval:?}");
}

#[test]
fn the_rate_is_that_of_its_bits() {
    for (count, bits) in [(0, 4), (1, 4), (100, 1), (3_000, 8), (30_000, 13), (500_000, 11)] {
        let filter = CompactFilter::from_keys(0..count, rate_of(bits) * 1.5).unwrap();
        assert_keeps_its_rate(&filter, count, bits, 2_000_000);
    }
}

#[test]
#[ignore = "takes minutes, 16 GB of disk and 3 GB of memory"]
fn a_billion_keys_are_all_found_at_the_rate() {
    let (folder, path) = scratch("f");
    let collector = Collector::new(BloomFilter::builder(), folder.path()).unwrap();
    let collector = collector.max_memory(1_000_000_000).unwrap();
    collector.par_insert(0..1_000_000_000u64).unwrap();
    collector.save_compact(&path).unwrap();
    assert_keeps_its_rate(&CompactFilter::load(&path).unwrap(), 1_000_000_000, 20, 1_000_000_000);
}

#[test]
fn a_million_keys_take_at_most_4_percent_more_than_their_bits_however_they_repeat() {
    for (bits, copies) in [(1, 1), (20, 3), (50, 1)] {
        let keys = bloomline::keys_from_fn(copies * 1_000_000, |index| Some(index % 1_000_000));
        let bytes = CompactFilter::from_keys(keys, rate_of(bits)).unwrap().to_bytes().len() as f64;
        assert!(bytes * 8.0 <= 1.04e6 * f64::from(bits), "{bits} bits: {bytes} bytes");
        let planned = CompactPlan::for_rate(1_000_000, rate_of(bits)).unwrap().bytes as f64;
        assert!((planned / bytes - 1.0).abs() < 0.01);
    }
    assert_eq!(CompactPlan::for_memory(1_000_000, 2_600_000).unwrap().fingerprint_bits, 20);
}

#[test]
fn the_bytes_depend_on_the_set_of_keys_alone() {
    let count = 900_000;
    let expected = on_threads(1, || CompactFilter::from_keys(0..count, 1e-6).unwrap().to_bytes());
    let shuffled: Vec<u64> =
        (0..count).rev().chain((0..count).map(|it| random(1, it) % 1_000)).collect();
    for threads in [2, 5] {
        let (folder, path) = scratch("f");
        let collector = Collector::new(BloomFilter::builder(), folder.path());
        let collector = collector.unwrap().max_memory(32_000_000).unwrap();
        on_threads(threads, || {
            collector.par_insert(&shuffled).and_then(|()| collector.save_compact(&path))
        })
        .unwrap();
        assert!(std::fs::read(&path).unwrap() == expected, "{threads} threads");
    }
}

#[test]
fn keys_that_all_fall_in_one_shard_give_a_filter() {
    let is_in_first = |key: &u64| {
        (hash(HashAlgorithm::Xxh3, 0, INTEGER, &key.to_le_bytes()) as u64) < u64::MAX / 32
    };
    let keys: Vec<u64> = (0..).filter(is_in_first).take(40_000).collect();
    let filter = CompactFilter::from_keys(&keys, 1e-6).unwrap();
    assert!(filter.contains_iter(&keys).all(|found| found));
    assert!(filter.to_bytes().len() * 8 < keys.len() * 24);
}

#[test]
fn damage_is_found_and_wrong_offsets_stay_in_bounds() {
    let (_folder, path) = scratch("f");
    let file = CompactFilter::from_keys(0..20_000, 1e-3).unwrap().to_bytes();
    let offsets = file.len() - 8 - 64..file.len() - 8;
    for round in 0..200 {
        let mut damaged = file.clone();
        let at = offsets.start + 4 * (round % 11);
        let word = [0, u32::MAX, random(2, round as u64) as u32][round % 3];
        damaged[at..at + 4].copy_from_slice(&word.to_le_bytes());
        let view = FilterView::unverified(&damaged).unwrap();
        assert!(view.contains_iter(0..2_000).eq((0..2_000).map(|key| view.contains(key))));
        if round < 3 {
            std::fs::write(&path, &damaged).unwrap();
            assert_fails(lazily_mapped(&path).unwrap().contains(1), "checksum");
            assert_fails(AnyFilter::load(&path), "checksum");
        }
    }
    assert_fails(BloomFilter::from_bytes(&file), "CompactFilter");
    assert_fails(
        CompactFilter::from_bytes(&BloomFilter::from_iter(0..9).to_bytes()),
        "BloomFilter",
    );
    assert_fails(BloomFilter::builder().memory(1_000).build_compact(0..9), "only a rate");
}

#[test]
fn the_golden_files_are_what_is_written_and_hold_their_keys() {
    let keys: Vec<String> = (0..5_000).map(|it| format!("key {it}")).collect();
    let file = std::fs::read("tests/golden/compact.bloom").unwrap();
    assert!(CompactFilter::from_keys(&keys, 1e-3).unwrap().to_bytes() == file);
    assert!(
        keys.iter()
            .all(|key| compact_contains(&file, hash(HashAlgorithm::Xxh3, 0, TEXT, key.as_bytes())))
    );

    let digest = "d41d8cd98f00b204e9800998ecf8427e";
    let entries = [
        "192.0.2.0/24",
        "2001:db8::/32",
        "a.example",
        "ops@b.example",
        "http://c.example/d",
        digest,
        "req-1",
    ];
    let (folder, _) = scratch("f");
    let (mut list, builder) = (TokenList::default(), BloomFilter::builder().tokens(true));
    entries.iter().for_each(|entry| list.read(entry).unwrap());
    let collector = Collector::new(builder, folder.path()).unwrap();
    collector.insert_list(&list).unwrap();
    let golden = AnyFilter::load("tests/golden/compact-tokens.bloom").unwrap();
    assert!(
        matches!(&golden, AnyFilter::Compact(it) if *it == collector.finish_compact().unwrap())
    );
    assert_eq!(Scanner::new([golden]).unwrap().hits(entries).unwrap().len(), entries.len());
}
