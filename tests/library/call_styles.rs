//! Every SIMD level, call style and thread count gives the reference's bytes and answers.

use bloomline::{
    AtomicBloomFilter, BloomFilter, FilterView, HashAlgorithm, Key, Keys, SimdLevel, keys_from_fn,
};
use proptest::collection::vec;
use proptest::prelude::*;
use rayon::prelude::*;

use crate::reference::{Reference, Sample};
use crate::support::{on_threads, random, seeded, shaped};

type Batch = [Option<Sample>];

fn keys(batch: &Batch) -> impl Keys + Sync {
    keys_from_fn(batch.len(), |index| batch[index].as_ref())
}

fn present(batch: &Batch) -> Vec<&Sample> {
    batch.iter().flatten().collect()
}

fn shared(filter: BloomFilter, work: impl FnOnce(&AtomicBloomFilter)) -> BloomFilter {
    let filter = AtomicBloomFilter::from(filter);
    work(&filter);
    filter.into()
}

fn owned(mut filter: BloomFilter, work: impl FnOnce(&mut BloomFilter)) -> BloomFilter {
    work(&mut filter);
    filter
}

type Insert = fn(BloomFilter, &Batch) -> BloomFilter;

const SERIAL_INSERTS: &[(&str, Insert)] = &[
    ("single", |f, batch| owned(f, |f| batch.iter().flatten().for_each(|key| f.insert(key)))),
    ("batch", |f, batch| owned(f, |f| f.insert_batch(keys(batch)))),
    ("iterator", |f, batch| owned(f, |f| f.extend(present(batch)))),
    ("digests", |f, batch| {
        let digests: Vec<_> = batch.iter().flatten().map(|key| f.hasher().digest(key)).collect();
        owned(f, |f| f.insert_batch(digests))
    }),
    ("loader", |f, batch| {
        owned(f, |f| {
            let loader = f.loader();
            batch.chunks(37).for_each(|part| loader.insert_batch(keys(part)));
        })
    }),
    ("atomic single", |f, batch| {
        shared(f, |f| batch.iter().flatten().for_each(|key| f.insert(key)))
    }),
    ("atomic batch", |f, batch| shared(f, |f| f.insert_batch(keys(batch)))),
    ("atomic iterator", |f, batch| shared(f, |f| f.extend(present(batch)))),
];

const PARALLEL_INSERTS: &[(&str, Insert)] = &[
    ("parallel", |f, batch| owned(f, |f| f.par_insert(keys(batch)))),
    ("parallel iterator", |f, batch| owned(f, |f| f.par_extend(batch.par_iter().flatten()))),
    ("sized parallel iterator", |f, batch| owned(f, |f| f.par_extend(present(batch)))),
    ("parallel loader", |f, batch| owned(f, |f| f.loader().par_insert(keys(batch)))),
    ("atomic parallel", |f, batch| shared(f, |f| f.par_insert(keys(batch)))),
    ("atomic parallel iterator", |f, batch| shared(f, |f| f.par_extend(present(batch)))),
];

/// Starts from `true`, so that an answer that is never written shows.
fn answers(batch: &Batch, ask: impl FnOnce(&mut [bool])) -> Vec<bool> {
    let mut answers = vec![true; batch.len()];
    ask(&mut answers);
    answers
}

fn each(batch: &Batch, mut ask: impl FnMut(&Sample) -> bool) -> Vec<bool> {
    batch.iter().map(|key| key.as_ref().is_some_and(&mut ask)).collect()
}

fn at_level(filter: &BloomFilter, level: SimdLevel) -> BloomFilter {
    let copy = owned(filter.clone(), |copy| copy.set_simd_level(level).unwrap());
    assert_eq!(copy.simd_level(), level);
    copy
}

fn integers() -> impl Strategy<Value = Sample> + Clone {
    prop_oneof![
        any::<u64>().prop_map(Sample::Unsigned),
        any::<i64>().prop_map(Sample::Signed),
        (-20..20i64).prop_map(Sample::Signed),
        prop::sample::select(&[i64::MIN, i64::MAX]).prop_map(Sample::Signed),
    ]
}

fn batches() -> impl Strategy<Value = Vec<Option<Sample>>> {
    let bytes = prop_oneof![vec(any::<u8>(), 0..20), vec(any::<u8>(), 0..300)];
    let mixed = prop_oneof![
        integers(),
        bytes.clone().prop_map(Sample::Bytes),
        (any::<i128>(), 0..70).prop_map(|(wide, shift)| Sample::Wide(wide >> shift)),
        (bytes, any::<i64>()).prop_map(Sample::Pair),
    ];
    let texts = |lengths: std::ops::Range<usize>| {
        vec(vec(any::<u8>(), lengths).prop_map(|text| Some(Sample::Bytes(text))), 0..100)
    };
    let short = vec(any::<u8>(), 0..22).prop_map(Sample::Bytes);
    // Eight integers in a row, or eight texts of up to 128 bytes, are hashed across lanes.
    prop_oneof![
        texts(16..130),
        vec(prop::option::weighted(0.9, short), 0..200),
        (1..17usize, 1..9usize)
            .prop_flat_map(move |(shortest, spread)| texts(shortest..shortest + spread)),
        (17..129usize, 1..20usize)
            .prop_flat_map(move |(shortest, spread)| texts(shortest..shortest + spread)),
        vec(integers().prop_map(Some), 0..1100),
        vec(prop::option::weighted(0.9, integers()), 0..300),
        vec(prop::option::weighted(0.8, mixed), 0..200),
    ]
}

fn empty_filters() -> impl Strategy<Value = BloomFilter> {
    let hashes = prop_oneof![Just(HashAlgorithm::Xxh3), prop::sample::select(HashAlgorithm::ALL)];
    let seeds = prop_oneof![1 => Just(0), 4 => any::<u128>()];
    // Overfull tables, where keys fail at a later block; roomy ones; ones that are prefetched;
    // and whole pages.
    let paged = prop_oneof![3 => 1..8u64, 1 => 129..140u64].prop_map(|pages| pages * 64);
    let blocks = prop_oneof![4 => 1..40u64, 4 => 40..500u64, 1 => 8_193..9_000u64, 5 => paged];
    (hashes, seeds, blocks, prop_oneof![1..5u32, 1..=16u32]).prop_map(|(hash, seed, blocks, c)| {
        shaped(BloomFilter::builder().hash(hash).seed(seed), blocks, c)
    })
}

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn inserts_match_the_reference(empty in empty_filters(), batch in batches()) {
        let mut reference = Reference::new(empty.header());
        let new = each(&batch, |key| reference.insert(key));
        let file = reference.file();
        let digests: Vec<_> = batch.iter().map(|key| key.as_ref().map(|key| empty.hasher().digest(key))).collect();
        prop_assert_eq!(empty.hasher().digest_batch(keys(&batch)), digests);
        for level in SimdLevel::supported() {
            let fresh = || at_level(&empty, level);
            for (style, insert) in SERIAL_INSERTS.iter().chain(PARALLEL_INSERTS) {
                prop_assert!(insert(fresh(), &batch).to_bytes() == file, "{style} at {level}");
            }
            let (mut single, mut batched) = (fresh(), fresh());
            let [atomic, atomic_batched] = [fresh(), fresh()].map(AtomicBloomFilter::from);
            for told in [
                each(&batch, |key| single.insert_new(key)),
                answers(&batch, |new| batched.insert_new_batch(keys(&batch), new)),
                each(&batch, |key| atomic.insert_new(key)),
                answers(&batch, |new| atomic_batched.insert_new_batch(keys(&batch), new)),
            ] {
                prop_assert_eq!(&told, &new, "at {}", level);
            }
            for filter in [single, batched, atomic.snapshot().unwrap(), atomic_batched.into()] {
                prop_assert!(filter.to_bytes() == file, "insert_new at {level}");
            }
        }
    }

    #[test]
    fn queries_match_the_reference(empty in empty_filters(), batch in batches(), step in 1..5usize) {
        let mut reference = Reference::new(empty.header());
        for key in batch.iter().step_by(step).flatten() {
            reference.insert(key);
        }
        let expected = each(&batch, |key| reference.contains(key));
        let without_gaps: Vec<_> = batch.iter().flatten().map(|key| reference.contains(key)).collect();
        let file = reference.file();
        let (loaded, view) = (BloomFilter::from_bytes(&file).unwrap(), FilterView::new(&file).unwrap());
        let mut positions = vec![9];
        loaded.matching(keys(&batch), &mut positions);
        prop_assert!(positions.into_iter().eq((0..batch.len()).filter(|&at| expected[at])));
        for level in SimdLevel::supported() {
            let filter = at_level(&loaded, level);
            let atomic = AtomicBloomFilter::from(filter.clone());
            for found in [
                each(&batch, |key| filter.contains(key)),
                each(&batch, |key| filter.contains(filter.hasher().digest(key))),
                each(&batch, |key| atomic.contains(key)),
                answers(&batch, |found| view.contains_batch(keys(&batch), found)),
                answers(&batch, |found| filter.contains_batch(keys(&batch), found)),
                answers(&batch, |found| atomic.contains_batch(keys(&batch), found)),
            ] {
                prop_assert_eq!(&found, &expected, "at {}", level);
            }
            prop_assert!(filter.contains_iter(present(&batch)).eq(without_gaps.clone()));
            prop_assert!(atomic.contains_iter(present(&batch)).eq(without_gaps.clone()));
        }
    }
}

#[test]
fn parallel_calls_match_the_reference_at_every_thread_count() {
    let key = |index| match index % 101 {
        0 => None,
        1 => Some(Sample::Bytes(format!("key {index}").into())),
        _ => Some(Sample::Signed(random(1, index) as i64)),
    };
    let queried: Vec<_> = (0..200_003).map(key).collect();
    let inserted = &queried[..140_001];
    for (blocks, blocks_per_key) in
        [(3_001, 1), (140_001, 3), (8_001, 16), (2_201 * 64, 2), (64, 5)]
    {
        let empty = shaped(BloomFilter::builder().seed(7 << 64 | 9), blocks, blocks_per_key);
        let mut reference = Reference::new(empty.header());
        each(inserted, |key| reference.insert(key));
        let expected = each(&queried, |key| reference.contains(key));
        let whole = BloomFilter::from_bytes(&reference.file()).unwrap();
        let check = |level, threads| {
            for (style, insert) in PARALLEL_INSERTS {
                let filter = insert(at_level(&empty, level), inserted);
                assert!(filter == whole, "{style}, {blocks} blocks, {level}, {threads} threads");
                assert_eq!(filter.header(), whole.header());
            }
            let filter = at_level(&whole, level);
            assert!(answers(&queried, |all| filter.par_contains(keys(&queried), all)) == expected);
            let atomic = AtomicBloomFilter::from(filter);
            assert!(answers(&queried, |all| atomic.par_contains(keys(&queried), all)) == expected);
        };
        for level in SimdLevel::supported() {
            for threads in [1, 2, 5] {
                on_threads(threads, || check(level, threads));
            }
        }
    }
}

/// For a slice of one type, the compiler drops the branches that [`Sample`] keeps.
#[test]
fn slices_of_plain_types_match_the_reference() {
    fn check<K: Key>(keys: &[K], sample: impl Fn(&K) -> Sample) {
        let empty = shaped(BloomFilter::builder().seed(u128::MAX / 7), 97, 2);
        let (inserted, mut reference) = (&keys[..keys.len() / 2], Reference::new(empty.header()));
        for key in inserted {
            reference.insert(&sample(key));
        }
        let expected: Vec<_> = keys.iter().map(|key| reference.contains(&sample(key))).collect();
        for level in SimdLevel::supported() {
            let filter = owned(at_level(&empty, level), |filter| filter.insert_batch(inserted));
            let mut found = vec![true; keys.len()];
            filter.contains_batch(keys, &mut found);
            assert!(filter.to_bytes() == reference.file() && found == expected, "at {level}");
        }
    }
    let words: Vec<u64> = (0..2_003).map(|index| random(2, index)).collect();
    let narrow: Vec<i16> = words.iter().map(|&word| word as i16).collect();
    let texts: Vec<String> = words.iter().map(u64::to_string).collect();
    check(&words, |&key| Sample::Unsigned(key));
    check(&narrow, |&key| Sample::Signed(key.into()));
    check(&texts, |key| Sample::Bytes(key.clone().into()));
}

#[test]
#[should_panic(expected = "as long as the batch")]
fn too_few_answers_panic() {
    BloomFilter::new(10, 0.01).unwrap().contains_batch(0..9, &mut [false; 8]);
}

#[test]
fn short_texts_hash_alike_across_lanes_at_every_length() {
    let bytes: Vec<u8> = (0..300).map(|index| random(5, index) as u8).collect();
    for seed in [0, u128::MAX / 7] {
        let hasher = BloomFilter::builder().seed(seed).hashing().unwrap().hasher().unwrap();
        for (first, other) in
            (0..=17).flat_map(|first| [0, 2, 5, 12, 17, 256, 257].map(|it| (first, it)))
        {
            let length = |lane| if lane % 3 == 2 { other } else { first };
            let texts: Vec<&[u8]> = (0..16).map(|lane| &bytes[lane..][..length(lane)]).collect();
            let one_by_one: Vec<_> = texts.iter().map(|text| Some(hasher.digest(text))).collect();
            assert_eq!(hasher.digest_batch(&texts), one_by_one, "{first} and {other} bytes");
        }
    }
}
