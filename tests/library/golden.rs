//! Digests and files of format versions 1 and 2. They are never made again: every release must agree
//! with them, on every platform.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use bloomline::{
    Absent, BloomFilter, Decimal, DedupStats, Deduper, HashAlgorithm, Key, Normalization, Plan,
    SimdLevel, Structured,
};

use crate::support::{
    ManualClock, W, WINDOW, count_first, count_first_at, mapped, scratch, shaped, without_shape,
};

fn golden(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(name)
}

#[test]
fn each_hash_matches_an_independent_implementation() {
    let text = fs::read_to_string(golden("digests.txt")).unwrap();
    let vectors: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).collect();
    assert!(vectors.len() > 100);
    for vector in vectors {
        let fields: Vec<_> = vector.split(' ').collect();
        let hex = |field: usize| u128::from_str_radix(fields[field], 16).unwrap();
        let builder = BloomFilter::builder().hash(fields[0].parse().unwrap()).seed(hex(1));
        let key: Vec<u8> = (0..fields[2].parse().unwrap()).map(|n: u32| n as u8).collect();
        assert_eq!(builder.build(1).unwrap().hasher().digest(key).bits(), hex(3), "{vector}");
    }
}

/// Keys of 0 to 300 high bytes, and some of every other form.
fn keys() -> Vec<Box<dyn Key>> {
    let mut keys: Vec<Box<dyn Key>> = vec![
        Box::new(" Cafe\u{301} ΣΊΣΥΦΟΣ\n"),
        Box::new(u64::MAX),
        Box::new(i128::MIN),
        Box::new(Decimal::parse(b"-1000000000000000000000000000000000000000000").unwrap()),
        Box::new(1.5),
        Box::new((" Cafe\u{301}", b"\xffA", -7, true, None::<u8>, Absent, UNIX_EPOCH)),
        Box::new(Structured(BTreeMap::from([("aa", [1, 2]), ("z", [3, 4])]))),
    ];
    keys.extend((-20..20).map(|key| Box::new(key) as _));
    let high_bytes = |length| (0..length).map(|n: u32| n as u8 | 0x80).collect::<Vec<_>>();
    keys.extend((0..=300).map(|length| Box::new(high_bytes(length)) as _));
    keys
}

#[test]
fn filters_are_read_and_rebuilt_byte_for_byte() {
    let seeded = BloomFilter::builder().seed(0x0F0E_0D0C_0B0A_0908_0706_0504_0302_0100 * 7);
    let every_rule = Normalization { trim: true, ignore_case: true, nfc: true };
    let keys = keys();
    for (name, builder, blocks) in [
        ("xxh3.bloom", BloomFilter::builder(), 29),
        ("xxh3-normalized.bloom", seeded.normalization(every_rule), 29),
        ("murmur3.bloom", seeded.hash(HashAlgorithm::Murmur3), 29),
        ("siphash.bloom", seeded.hash(HashAlgorithm::SipHash), 29),
        ("xxh3-paged.bloom", BloomFilter::builder(), 3 * 64),
    ] {
        let loaded = mapped(golden(name)).unwrap();
        assert!(keys.iter().all(|key| loaded.contains(key)), "{name}");
        assert!(loaded.to_bytes() == fs::read(golden(name)).unwrap(), "{name}");
        for level in SimdLevel::supported() {
            let mut filter = shaped(builder, blocks, 3);
            filter.set_simd_level(level).unwrap();
            filter.insert_batch(&keys);
            let bytes = without_shape(filter.to_bytes());
            assert!(bytes == fs::read(golden(name)).unwrap(), "{name} at {level}");
        }
    }
}

#[test]
fn a_large_flat_filter_takes_keys_and_merges_with_shards_like_it() {
    let mut plan = Plan::for_rate(3_000_000, 1e-6).unwrap();
    plan.paged = false;
    let bytes = BloomFilter::builder().build_planned(&plan).unwrap().to_bytes();
    let mut old = BloomFilter::from_bytes(&bytes).unwrap();
    old.par_insert(0..500_000);
    let mut shard = BloomFilter::like(&old.header()).unwrap();
    shard.insert("new");
    old.union(&shard).unwrap();
    assert!(old.contains("new") && old.contains(499_999) && old.to_bytes()[10] == 1);
    let message = old.union(&BloomFilter::new(3_000_000, 1e-6).unwrap()).unwrap_err().to_string();
    assert!(message.contains("layout (flat and paged)") && message.contains("::like"), "{message}");
}

/// Not a promise of the format, but shards from two machines merge only if they are sized alike.
#[test]
fn sizing_is_the_same_on_every_platform() {
    let shapes = [(1_000, 1e-2), (1_000_000, 1e-6), (1_000_000_000, 1e-9)].map(|(keys, rate)| {
        let plan = Plan::for_rate(keys, rate).unwrap();
        (plan.blocks, plan.blocks_per_key)
    });
    assert_eq!(shapes, [(22, 1), (61_578, 2), (93_160_768, 3)]);
}

fn copy_of(name: &str) -> (tempfile::TempDir, PathBuf) {
    let (folder, path) = scratch(name);
    fs::copy(golden(name), &path).unwrap();
    (folder, path)
}

/// It has seen the keys 0..300 in two stages, and a sink refused key 7.
#[test]
fn a_state_without_a_window_resumes() {
    let (_folder, path) = copy_of("forever.state");
    let stats = DedupStats::of_state(&path).unwrap();
    assert_eq!((stats.keys, stats.stages, stats.rate, stats.window), (300, 2, 1e-9, None));
    let mut deduper = Deduper::options().key_rule("id").open(&path).unwrap();
    assert!(deduper.is_first(7u64));
    assert_eq!(count_first(&mut deduper, 0..300), 0);
    assert_eq!(count_first(&mut deduper, 300..10_000), 9_700);
}

/// Ten keys arrived in each of three quarters, the last at half a window.
#[test]
fn a_state_on_arrival_time_resumes() {
    for (seconds, emitted) in [(W / 2, 0), (W + W / 4, 10), (W + W / 2, 20), (W / 2 - 1, 30)] {
        let ((_folder, path), clock) = (copy_of("arrival.state"), ManualClock::default());
        clock.set(seconds);
        let mut deduper = Deduper::options().window(WINDOW).clock(clock).open(&path).unwrap();
        assert_eq!(count_first(&mut deduper, 0..30), emitted, "at {seconds}");
    }
}

/// It has the keys 0..10 at time zero, and the keys 0 and 1 ten windows later.
#[test]
fn a_state_on_record_time_resumes() {
    let (_folder, path) = copy_of("record-time.state");
    let mut deduper = Deduper::options().window(WINDOW).key_rule("time").open(&path).unwrap();
    assert_eq!(deduper.stats().keys, 12);
    assert_eq!(count_first_at(&mut deduper, 0..3, 10 * W), 1);
    assert_eq!(count_first_at(&mut deduper, 0..11, 0), 1);
}

/// It has seen the keys 0..300, in a paged stage with room for 1,500,000. Its 9 MB are nearly all
/// zeros, so it is kept compressed.
#[test]
#[cfg(feature = "ingest")]
fn a_state_with_a_paged_stage_resumes() {
    let (_folder, path) = scratch("paged.state");
    let bytes = zstd::decode_all(&fs::read(golden("paged.state.zst")).unwrap()[..]).unwrap();
    assert_eq!(bytes[10], 2);
    fs::write(&path, bytes).unwrap();
    let mut deduper = Deduper::options().open(&path).unwrap();
    assert_eq!(count_first(&mut deduper, 0..10_000), 9_700);
}

/// `python/tests/test_interfaces.py` holds the same keys in Python to the same files.
#[test]
fn each_kind_of_key_makes_the_file_that_python_does() {
    let check = |name: &str, fill: &dyn Fn(&mut BloomFilter)| {
        let mut filter = BloomFilter::new(1_000, 1e-6).unwrap();
        fill(&mut filter);
        let file = std::fs::read(format!("tests/golden/keys/{name}.bloom")).unwrap();
        assert!(filter.to_bytes() == file, "{name}");
    };
    check("text", &|filter| filter.extend((0..500).map(|n| format!("clé-{n}"))));
    check("integers", &|filter| {
        filter.extend(-250..250);
        filter.extend([i128::from(u64::MAX), i128::from(i64::MIN) - 1]);
        filter.extend(bloomline::Decimal::parse(format!("1{:050}", 0).as_bytes()));
    });
    check("pairs", &|filter| filter.extend((0..500).map(|n| (format!("host-{n}"), n.to_string()))));
    check("structured", &|filter| {
        filter.insert(true);
        filter.insert(1.5);
        filter.insert(std::time::UNIX_EPOCH + std::time::Duration::from_secs(86_400));
        filter.insert((1, None::<u8>, "e\u{301}", b"\xff", [2.5, -0.0]));
        let members = std::collections::BTreeMap::from([("a", vec![1]), ("b", vec![])]);
        filter.insert(bloomline::Structured(members));
    });
}
