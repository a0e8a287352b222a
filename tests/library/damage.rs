//! Files that are cut, flipped, too new or forged.

use std::fs;
use std::path::Path;

use bloomline::{
    BloomFilter, Combine, DedupOptions, DedupStats, Deduper, Error, FilterReader, FilterView,
    Result,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::support::{
    W, WINDOW, assert_fails, count_first, count_first_at, filled, first_seen_at, lazily_mapped,
    mapped, scratch, shaped,
};

/// What a reader may allocate beyond the file's length: messages, paths and its own structures.
const OVERHEAD_BYTES: u64 = 16 << 10;

const EXTREMES: [u64; 14] = [
    0,
    1,
    2,
    17,
    10_000,
    1 << 24,
    (1 << 32) + 1,
    1 << 44,
    1 << 58,
    1 << 60,
    f64::NAN.to_bits(),
    i64::MAX as u64,
    i64::MIN as u64,
    u64::MAX,
];

fn small_filter() -> BloomFilter {
    filled(40, 1e-6, 0..40)
}

fn options() -> DedupOptions {
    Deduper::options().window(WINDOW).key_rule("id").expected_count(8).max_memory(1 << 20)
}

/// Where the parts of [`small_state`] begin.
const DIRECTORY: std::ops::Range<usize> = 128..128 + 2 * 16 + 16 + 2;
const FIRST_STAGE: usize = 192;

/// Two generations, a refused key and a key rule.
fn small_state(path: &Path) -> Vec<u8> {
    let mut deduper = options().open(path).unwrap();
    first_seen_at(&mut deduper, &[(1, 0), (2, 0), (3, W / 4)]);
    deduper.refuse(&[3u64][..], &[true]);
    deduper.commit().unwrap();
    fs::read(path).unwrap()
}

fn cuts_and_flips(file: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let cuts = (0..file.len()).map(|length| file[..length].to_vec());
    let flips = (0..file.len()).flat_map(|at| {
        [1 << (at % 8), 0xFF]
            .map(|bits| [&file[..at], &[file[at] ^ bits], &file[at + 1..]].concat())
    });
    cuts.chain(flips).chain([[file, &[0]].concat()])
}

/// Overwrites bytes at `at`, and mends the checksum of the header that starts at `header`.
fn forged(file: &[u8], header: usize, at: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[at..][..bytes.len()].copy_from_slice(bytes);
    let checksum = xxh3_64(&file[header..][..120]);
    file[header + 120..][..8].copy_from_slice(&checksum.to_le_bytes());
    file
}

/// Runs `open` on a file of `length` bytes, which must either open or be called damaged.
#[track_caller]
fn opened<T>(length: usize, open: impl FnOnce() -> Result<T>) -> Option<T> {
    let mut result = None;
    let allocated = allocation_counter::measure(|| result = Some(open())).bytes_max;
    assert!(allocated <= length as u64 + OVERHEAD_BYTES, "{allocated} bytes for {length}");
    result?.inspect_err(|error| assert!(matches!(error, Error::Damaged { .. }), "{error}")).ok()
}

#[test]
fn every_cut_and_flip_of_a_filter_is_refused() {
    let (_folder, path) = scratch("filter");
    let filter = small_filter();
    for file in cuts_and_flips(&filter.to_bytes()) {
        fs::write(&path, &file).unwrap();
        assert!(opened(file.len(), || BloomFilter::from_bytes(&file)).is_none());
        assert!(opened(file.len(), || FilterView::new(&file)).is_none());
        assert!(opened(file.len(), || FilterReader::new("pipe", &file[..])?.load()).is_none());
        assert!(opened(file.len(), || BloomFilter::load(&path)).is_none());
        assert!(opened(file.len(), || mapped(&path)).is_none());
        assert!(opened(file.len(), || filter.clone().merge_file(&path, Combine::Union)).is_none());
        assert!(opened(file.len(), || lazily_mapped(&path)?.contains(0)).is_none());
        assert_eq!(fs::read(&path).unwrap(), file);
    }
}

#[test]
fn every_cut_and_flip_of_a_paged_filter_is_refused() {
    let mut filter = shaped(BloomFilter::builder(), 64, 2);
    filter.insert_batch(0..40);
    for file in cuts_and_flips(&filter.to_bytes()) {
        assert!(opened(file.len(), || BloomFilter::from_bytes(&file)).is_none());
        assert!(opened(file.len(), || FilterView::new(&file)).is_none());
        assert!(opened(file.len(), || FilterReader::new("pipe", &file[..])?.load()).is_none());
    }
    let flat = small_filter().to_bytes();
    assert_fails(BloomFilter::from_bytes(&forged(&flat, 0, 10, &[2])), "out of range");
}

#[test]
fn every_cut_and_flip_of_a_state_is_refused() {
    let (_folder, path) = scratch("state");
    for file in cuts_and_flips(&small_state(&path)) {
        fs::write(&path, &file).unwrap();
        assert!(opened(file.len(), || DedupStats::of_state(&path)).is_none());
        assert!(opened(file.len(), || options().open(&path)).is_none());
        assert_eq!(fs::read(&path).unwrap(), file);
    }
}

#[test]
fn damage_in_any_piece_is_found_and_placed() {
    const PIECE: usize = 2 << 20;
    let file = filled(2_000_000, 1e-6, 0..10_000).to_bytes();
    for piece in 0..4 {
        let (mut file, start) = (file.clone(), 128 + piece * PIECE);
        file[start + 1_000] ^= 1;
        assert_fails(BloomFilter::from_bytes(&file), &format!("from byte {start} "));
    }
    let mut swapped = file;
    swapped[128..][..2 * PIECE].rotate_left(PIECE);
    assert_fails(BloomFilter::from_bytes(&swapped), "checksum");
}

#[test]
fn files_from_a_newer_release_ask_for_an_upgrade() {
    let (_folder, path) = scratch("state");
    let (filter, state) = (small_filter().to_bytes(), small_state(&path));
    // The version, a flag, the hash, the normalisation and the kinds.
    for (at, byte) in [(10, 3), (15, 0x80), (32, 3), (33, 8), (34, 8)] {
        assert_fails(BloomFilter::from_bytes(&forged(&filter, 0, at, &[byte])), "upgrade");
        fs::write(&path, forged(&state, 0, at, &[byte])).unwrap();
        assert_fails(options().open(&path), "upgrade");
    }
    assert_fails(BloomFilter::from_bytes(&forged(&filter, 0, 8, &[3])), "upgrade");
    assert_fails(BloomFilter::from_bytes(&state), "dedup state, not a Bloomline filter");
    assert_eq!(BloomFilter::from_bytes(&forged(&filter, 0, 100, &[1])).unwrap(), small_filter());
}

#[test]
fn a_forged_filter_is_refused_or_usable() {
    let file = small_filter().to_bytes();
    for at in (8..120).step_by(8) {
        for value in EXTREMES {
            let file = forged(&file, 0, at, &value.to_le_bytes());
            let Some(mut filter) = opened(file.len(), || BloomFilter::from_bytes(&file)) else {
                continue;
            };
            assert_eq!(filter.header().spec.blocks, small_filter().header().spec.blocks);
            filter.insert("key");
            assert!(filter.contains("key"));
            assert!(matches!(filter.check_capacity(), Ok(_) | Err(Error::OverCapacity { .. })));
        }
    }
}

#[test]
fn a_forged_state_is_refused_or_loses_no_record() {
    let (_folder, path) = scratch("state");
    let state = small_state(&path);
    assert_eq!(state[FIRST_STAGE..][..8], state[..8]);
    let mut files = Vec::new();
    for value in EXTREMES.map(u64::to_le_bytes) {
        for header in [0, FIRST_STAGE] {
            files.extend((8..120).step_by(8).map(|at| forged(&state, header, header + at, &value)));
        }
        for at in DIRECTORY.step_by(8).take(4) {
            let file = forged(&state, 0, at, &value);
            files.push(forged(&file, 0, 96, &xxh3_64(&file[DIRECTORY]).to_le_bytes()));
        }
    }
    let mut resumed = 0;
    for file in files {
        fs::write(&path, &file).unwrap();
        let Some(stats) = opened(file.len(), || DedupStats::of_state(&path)) else { continue };
        let Ok(mut deduper) = options().window(stats.window.unwrap_or(WINDOW)).open(&path) else {
            continue;
        };
        // A forged capacity can overfill a stage, but not with this few keys.
        assert_eq!(count_first_at(&mut deduper, 100..105, 0), 5);
        assert_eq!(count_first(&mut deduper, 200..205), 5);
        resumed += 1;
    }
    assert!(resumed > 100, "only {resumed} forgeries got past the checksums");
}

#[test]
fn a_state_cannot_list_more_stages_than_a_deduper_makes() {
    let (_folder, path) = scratch("state");
    let state = small_state(&path);
    for quarters in [vec![0; 65], (0..13).collect::<Vec<u64>>()] {
        let listed = quarters.iter().flat_map(|&quarter| [quarter, 0]).flat_map(u64::to_le_bytes);
        let directory: Vec<u8> = listed.collect();
        let fields = [quarters.len() as u64, 0, 0, xxh3_64(&directory)].map(u64::to_le_bytes);
        let header = forged(&state[..128], 0, 72, fields.as_flattened());
        fs::write(&path, [header, directory].concat()).unwrap();
        assert_fails(DedupStats::of_state(&path), "out of range");
    }
}
