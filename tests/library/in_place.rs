//! Stored filters that are asked without being loaded, or read from a stream.

use std::fs;

use bloomline::{BloomFilter, Combine, FilterReader, FilterView};

use crate::support::{assert_fails, count_true, filled, lazily_mapped, scratch, shaped};

const PIECE: usize = 2 << 20;

#[test]
fn a_view_answers_at_any_alignment_and_allocates_nothing() {
    for mut filter in [filled(1_000, 1e-6, 0..0), shaped(BloomFilter::builder().seed(5), 128, 2)] {
        let long = "x".repeat(500);
        filter.insert_batch(0..1_000);
        filter.insert(&long);
        for offset in 0..65 {
            let mut bytes = vec![7; offset];
            filter.write_to(&mut bytes).unwrap();
            let mut found = [false; 2_000];
            let allocations = allocation_counter::measure(|| {
                let view = FilterView::unverified(&bytes[offset..]).unwrap();
                assert!(view.contains(999) && view.contains(&long) && !view.contains(1_000));
                view.contains_batch(0..2_000, &mut found);
            });
            assert_eq!((allocations.count_total, count_true(&found[..1_000])), (0, 1_000));
            assert_eq!(count_true(&found[1_000..]), 0);
            assert_eq!(FilterView::new(&bytes[offset..]).unwrap().estimate(), filter.estimate());
        }
    }
}

#[test]
fn an_unverified_view_still_checks_the_header_and_the_length() {
    let mut bytes = filled(100, 1e-6, 0..100).to_bytes();
    assert_fails(FilterView::unverified(&bytes[..bytes.len() - 1]), "cut short");
    assert_fails(FilterView::unverified(&[&bytes[..], &[0]].concat()), "follow its end");
    bytes[200] ^= 1;
    assert!(FilterView::unverified(&bytes).is_ok());
    bytes[50] ^= 1;
    assert_fails(FilterView::unverified(&bytes), "header");
}

#[test]
fn a_map_fails_for_the_keys_of_a_damaged_piece_and_answers_for_the_rest() {
    let (_folder, path) = scratch("filter");
    for (capacity, body) in [(2_000_000, 128), (3_000_000, 4_096)] {
        let mut file = filled(capacity, 1e-6, 0..200).to_bytes();
        file[body + PIECE..][..PIECE].fill(0);
        fs::write(&path, file).unwrap();
        let mapped = lazily_mapped(&path).unwrap();
        let answers: Vec<_> = (0..200).map(|key| mapped.contains(key).ok()).collect();
        assert!(answers.contains(&Some(true)) && answers.contains(&None));
        assert!(!answers.contains(&Some(false)));
        let place = format!("from byte {} ", body + PIECE);
        assert_fails(mapped.contains_batch(0..200, &mut [false; 200]), &place);
        assert_fails(mapped.par_contains(0..200, &mut [false; 200]), &place);
        assert_fails(mapped.matching(0..200, &mut Vec::new()), &place);
        assert_fails(mapped.verify(), &place);
        assert_fails(mapped.load(), &place);
        assert_fails(mapped.to_writable(), &place);
    }
}

#[test]
fn a_map_verifies_the_pieces_of_a_keys_other_spelling() {
    let (_folder, path) = scratch("filter");
    let mut filter = filled(3_000_000, 1e-6, 0..0);
    filter.extend((0..50).map(|number| ("e\u{301}".as_bytes(), number)));
    let mut file = filter.to_bytes();
    file[4_096..][..2 * PIECE].fill(0);
    fs::write(&path, file).unwrap();
    for number in 0..50 {
        assert_ne!(lazily_mapped(&path).unwrap().contains(("e\u{301}", number)).ok(), Some(false));
    }
}

#[test]
fn a_map_keeps_its_file_when_the_name_is_given_to_another() {
    let (_folder, path) = scratch("filter");
    let first = filled(1_000, 1e-6, 0..10);
    first.save(&path).unwrap();
    let mapped = lazily_mapped(&path).unwrap();
    filled(1_000, 1e-6, 10..20).save(&path).unwrap();
    assert!(mapped.contains(0).unwrap() && mapped.verify().unwrap().contains(9));
    assert_eq!(mapped.load().unwrap(), first);
    assert_fails(mapped.load().unwrap().save(&path), "has changed");
}

#[test]
fn streams_merge_as_files_do() {
    let [low, high] = [0..600, 400..1_000].map(|keys| filled(3_000_000, 1e-6, keys).to_bytes());
    let merged = |how| {
        let first = FilterReader::new("low", &low[..]).unwrap().load().unwrap();
        FilterReader::new("high", &high[..]).unwrap().merge_into(first, how).unwrap()
    };
    assert_eq!(merged(Combine::Union).to_bytes(), filled(3_000_000, 1e-6, 0..1_000).to_bytes());
    let mut positions = Vec::new();
    merged(Combine::Intersection).matching(0..1_000, &mut positions);
    assert!(positions.into_iter().eq(400..600));
    let unlike = FilterReader::new("low", &low[..])
        .unwrap()
        .merge_into(filled(9, 0.1, 0..0), Combine::Union);
    assert_fails(unlike, "low: the filters differ");
}
