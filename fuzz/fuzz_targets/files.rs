//! Filter and state files. Seed the corpus with `tests/golden`.
#![no_main]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use bloomline::{BloomFilter, DedupStats, Deduper, FilterView};
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: &[u8] = b"\x89BLOOML\n";
const HEADER_BYTES: usize = 128;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());

/// Repairs the checksums of headers, of an annex and of a state's directory, or no mutation would get past them.
fn reseal(bytes: &mut [u8]) {
    let word = |bytes: &[u8], at: usize| {
        u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize
    };
    for start in (0..bytes.len().saturating_sub(HEADER_BYTES - 1)).step_by(64) {
        let file = &mut bytes[start..];
        if !file.starts_with(MAGIC) {
            continue;
        }
        let directory_bytes = word(file, 72)
            .wrapping_add(word(file, 80))
            .wrapping_mul(16)
            .wrapping_add(word(file, 88));
        if let (2, Some(directory)) = (file[8], file[HEADER_BYTES..].get(..directory_bytes)) {
            let checksum = xxh3_64(directory);
            file[96..104].copy_from_slice(&checksum.to_le_bytes());
        }
        if let (1, Some(annex)) = (file[8], file.get(HEADER_BYTES..4096)) {
            let checksum = xxh3_64(annex);
            file[104..112].copy_from_slice(&checksum.to_le_bytes());
        }
        let checksum = xxh3_64(&file[..HEADER_BYTES - 8]);
        file[HEADER_BYTES - 8..HEADER_BYTES].copy_from_slice(&checksum.to_le_bytes());
    }
}

fn use_filter(mut filter: BloomFilter) {
    let _ = filter.check_capacity();
    filter.insert_batch(0..20);
    assert!(filter.contains(19));
    assert_eq!(BloomFilter::from_bytes(&filter.to_bytes()).unwrap(), filter);
}

/// It has no checksums to guard it, so damaged offsets and token profiles are used as they are.
fn use_view(view: FilterView<'_>) {
    assert!(view.contains_iter(0..100).eq((0..100).map(|key| view.contains(key))));
    let text = "192.0.2.1 2001:db8::1 ops@a.example http://a.example/b req-1";
    let _ = bloomline::Scanner::new([view]).and_then(|scanner| scanner.hits([text]));
}

fn use_state(bytes: &[u8]) {
    let path = FOLDER.path().join("state");
    std::fs::write(&path, bytes).unwrap();
    let Ok(stats) = DedupStats::of_state(&path) else { return };
    let options = Deduper::options().key_rule(stats.key_rule).max_memory(1 << 20);
    let options = if let Some(window) = stats.window { options.window(window) } else { options };
    let Ok(mut deduper) = options.open(&path) else { return };
    let times: Vec<_> = (0..40)
        .map(|index| Some(SystemTime::UNIX_EPOCH + Duration::from_secs(1 << index)))
        .collect();
    deduper.first_seen_at(0..40, &times, &mut [false; 40]);
    deduper.first_seen(0..40, &mut [false; 40]);
    assert_eq!(deduper.stats().read, 80);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut bytes = input.to_vec();
    reseal(&mut bytes);
    let _ = FilterView::unverified(&bytes).map(use_view);
    match BloomFilter::from_bytes(&bytes) {
        Ok(filter) => use_filter(filter),
        Err(_) => use_state(&bytes),
    }
});
