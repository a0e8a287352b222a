//! The stored shape of a filter's keys.

use bloomline::{BloomFilter, Digest, Key, Kind, Scaled};

use crate::support::{assert_fails, without_shape};

fn stored(keys: impl IntoIterator<Item: Key>) -> BloomFilter {
    BloomFilter::from_bytes(&BloomFilter::from_iter(keys).to_bytes()).unwrap()
}

fn check(filter: &BloomFilter, key: impl Key) -> bloomline::Result<()> {
    filter.header().shape.check_keys([filter.hasher().digest(key)])
}

#[test]
fn a_key_that_cannot_match_names_the_cast() {
    let (raw, text) = ([0x9F; 16], "9f9f9f9f-9f9f-9f9f-9f9f-9f9f9f9f9f9f");
    assert_fails(check(&stored([raw]), text), "to its raw bytes");
    assert_fails(check(&stored([text]), raw), "from raw bytes to a UUID");
    assert_fails(check(&stored([[0x9F; 32]]), "9f".repeat(32)), "to its raw bytes");
    assert_fails(check(&stored([(1, text)]), (1, raw)), "cast part 2 from raw bytes");
    assert_fails(check(&stored([(1, "a")]), ("1", "a")), "cast part 1 to integer");
    assert_fails(stored([(1, "a")]).header().shape.check_columns(3), "3 fields");
    assert_fails(check(&stored([Scaled::parse(b"1.5").unwrap()]), 1.5), "cast it to decimal");
}

#[test]
fn a_key_that_is_merely_absent_is_no_error() {
    let uuid = "9f9f9f9f-9f9f-9f9f-9f9f-9f9f9f9f9f9f";
    check(&stored([uuid]), "exactly 16 bytes").unwrap();
    check(&stored([uuid]), "päivää päivä").unwrap();
    check(&stored([uuid, "word"]), [0x9F; 16]).unwrap();
    check(&stored([(1, "a")]), (None::<u8>, "b")).unwrap();
    check(&stored([(None::<u8>, "a")]), (1.5, "b")).unwrap();
    check(&stored([2.0]), 0.1).unwrap();
    check(&stored([(1, "a")]), ("a", 1, 2)).unwrap();
}

#[test]
fn with_no_stored_shape_only_kinds_count_even_after_more_keys() {
    let mut old = BloomFilter::from_bytes(&without_shape(stored([(1, "a")]).to_bytes())).unwrap();
    old.insert((2, "b"));
    let mut merged = BloomFilter::like(&old.header()).unwrap();
    merged.insert((3, "c"));
    merged.union(&old).unwrap();
    for filter in [old, merged, stored([Digest::new(Kind::Structured, 7)])] {
        let filter = BloomFilter::from_bytes(&filter.to_bytes()).unwrap();
        check(&filter, ("1", "a", 2.0)).unwrap();
        assert_fails(check(&filter, 1), "holds structured keys");
    }
}

#[test]
fn equal_decimals_are_one_key_and_no_other_number() {
    let hasher = *stored([0]).hasher();
    let digest = |text: &str| hasher.digest(Scaled::parse(text.as_bytes()).unwrap());
    for equal in [["1.5", "+01.500", "15e-1"], ["0", "-0.00", "0e9"], ["-200", "-2E2", "-200."]] {
        assert!(equal.iter().all(|text| digest(text) == digest(equal[0])), "{equal:?}");
    }
    let others = [digest("-2"), digest("0.2"), digest("20"), hasher.digest(2), hasher.digest(2.0)];
    assert!(!others.contains(&digest("2.00")));
    assert!(
        ["", ".", "1e", "1.2.3", "NaN"].iter().all(|it| Scaled::parse(it.as_bytes()).is_none())
    );
}
