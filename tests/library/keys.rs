//! Which values are one key, and the bytes that stand for them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hint::black_box;
use std::time::{Duration, UNIX_EPOCH};

use bloomline::{
    Absent, BloomFilter, Decimal, Digest, Encoder, HashAlgorithm, Key, KeyHasher, Kind,
    Normalization, Structured, Value,
};

use crate::reference::{STRUCTURED, hash, value};

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

fn hasher(trim: bool, ignore_case: bool, nfc: bool) -> KeyHasher {
    let builder = BloomFilter::builder().normalization(Normalization { trim, ignore_case, nfc });
    builder.hashing().unwrap().hasher().unwrap()
}

pub fn digest(key: impl Key) -> Digest {
    hasher(false, false, false).digest(key)
}

fn decimal(text: &str) -> Decimal<'_> {
    Decimal::parse(text.as_bytes()).unwrap()
}

struct Number(&'static str);

impl Value for Number {
    fn encode(&self, encoder: &mut Encoder) {
        encoder.number(self.0);
    }
}

/// A map whose members are written in the order given.
struct Members<V>(Vec<(&'static str, V)>);

impl<V: Value> Value for Members<V> {
    fn encode(&self, encoder: &mut Encoder) {
        encoder.map(|encoder| {
            for (name, value) in &self.0 {
                name.encode(encoder);
                value.encode(encoder);
            }
        });
    }
}

#[test]
fn different_values_are_different_keys_under_every_hash() {
    let huge = "9".repeat(50);
    let (two_to_the_64, minus_huge) = (1i128 << 64, format!("-{huge}"));
    let keys: &[&dyn Key] = &[
        &"123",
        &123,
        &123u64.to_le_bytes(),
        &123.0,
        &Structured(123),
        &Structured("123"),
        &Structured([1, 2, 3]),
        &Structured([1u8, 2, 3]),
        &Structured(BTreeMap::from([("a", 1), ("b", 2)])),
        &Structured(BTreeMap::from([("a", 2), ("b", 1)])),
        &("a", 1, "b", 2),
        &Structured(None::<bool>),
        &Structured(Absent),
        &"",
        &Structured(""),
        &Structured([0; 0]),
        &Structured(BTreeMap::<&str, bool>::new()),
        &("ab", "c"),
        &("a", "bc"),
        &("a", "x"),
        &("b", "x"),
        &("x", "a"),
        &((1, 2), 3),
        &(1, (2, 3)),
        &false,
        &true,
        &0,
        &1,
        &0.0,
        &UNIX_EPOCH,
        &COMPOSED,
        &DECOMPOSED,
        &-1,
        &u64::MAX,
        &i64::MIN,
        &(1u64 << 63),
        &(i128::from(i64::MIN) - 1),
        &i64::MAX,
        &two_to_the_64,
        &-two_to_the_64,
        &(1 - two_to_the_64),
        &u128::MAX,
        &i128::MIN,
        &decimal(&huge),
        &decimal(&minus_huge),
        &huge,
    ];
    for &hash in HashAlgorithm::ALL {
        let filter = BloomFilter::builder().hash(hash).seed(0).build(1).unwrap();
        let mut seen = HashSet::new();
        for (index, key) in keys.iter().enumerate() {
            assert!(seen.insert(filter.hasher().digest(key).bits()), "key {index} under {hash}");
        }
    }
}

#[test]
fn an_integer_is_one_key_at_any_width() {
    let mut filter = BloomFilter::new(2, 1e-9).unwrap();
    filter.insert(5i8);
    filter.insert(-1i8);
    let same: &[&dyn Key] = &[
        &5u8, &5i16, &5u16, &5i32, &5u32, &5i64, &5u64, &5usize, &5i128, &5u128, &-1i16, &-1i32,
        &-1i64, &-1isize, &-1i128,
    ];
    assert!(same.iter().all(|key| filter.contains(key)));
    assert!(!filter.contains(u8::MAX) && !filter.contains(u64::MAX));

    let edges = [0, 10i128.pow(18), 1 << 63, 1 << 64, i128::MAX - 1];
    for edge in edges.into_iter().flat_map(|edge| [edge - 1, edge, edge + 1, -edge - 1, -edge]) {
        let padded = format!("{edge:+050}");
        assert_eq!(digest(decimal(&padded)), digest(edge), "{edge}");
        assert_eq!(digest((decimal(&padded),)), digest((edge,)), "{edge}");
    }
    assert_eq!(digest(decimal(&u128::MAX.to_string())), digest(u128::MAX));
    assert_eq!(digest(decimal("-0")), digest(0));
    for text in ["", "-", "1.0", " 1", "--1", "1e3"] {
        assert_eq!(Decimal::parse(text.as_bytes()), None);
    }
}

#[test]
fn equal_structured_values_are_one_key() {
    let forwards = || Members(vec![("a", 1), ("b", 2)]);
    let backwards = || Members(vec![("b", 2), ("a", 1)]);
    assert_eq!(digest(Structured(forwards())), digest(Structured(backwards())));
    assert_eq!(digest((forwards(),)), digest((HashMap::from([("b", 2u8), ("a", 1)]),)));
    assert_eq!(
        digest(Structured(Members(vec![("x", forwards()), ("long", backwards())]))),
        digest(Structured(Members(vec![("long", forwards()), ("x", forwards())]))),
    );
    assert_eq!(digest((COMPOSED, 1)), digest((DECOMPOSED, 1)));
    assert_eq!(digest(("a", "b")), digest((b"a", b"b")));
    assert_eq!(digest((1, 2)), digest(Structured(vec![Some(1), Some(2)])));
    assert_eq!(digest(-0.0), digest(0.0f32));
    assert_eq!(digest(f64::NAN), digest(-f64::from_bits(f64::NAN.to_bits() | 1)));
}

#[test]
fn structured_values_have_the_documented_bytes() {
    #[track_caller]
    fn check(key: impl Value, bytes: Vec<u8>) {
        assert_eq!(
            digest(Structured(key)).bits(),
            hash(HashAlgorithm::Xxh3, 0, STRUCTURED, &bytes)
        );
    }
    check(Absent, value(0, b""));
    check(None::<u8>, value(1, b""));
    check(true, value(2, &[1]));
    check(-12, value(3, b"-12"));
    check(1.5, value(4, &1.5f64.to_le_bytes()));
    check(f32::NAN, value(4, &[0, 0, 0, 0, 0, 0, 0xF8, 0x7F]));
    check(UNIX_EPOCH - Duration::from_secs(1), value(6, &(-1_000_000_000i128).to_le_bytes()));
    check(DECOMPOSED, value(7, COMPOSED.as_bytes()));
    check(DECOMPOSED.as_bytes(), value(7, DECOMPOSED.as_bytes()));
    check((1, ""), value(8, &[value(3, b"1"), value(7, b"")].concat()));
    // The length sorts before the name.
    let members = [value(7, b"z"), value(3, b"2"), value(7, b"aa"), value(3, b"1")];
    check(Members(vec![("aa", 1), ("z", 2)]), value(9, &members.concat()));

    check(Number("-12"), value(3, b"-12"));
    for text in ["1.5", "100.0", "0.0001", "0.0"] {
        check(Number(text), value(4, &text.parse::<f64>().unwrap().to_le_bytes()));
    }
    for text in ["1.50", "1e2", "1e16", "0.00001", "-0", "-0.0", "012", "+1", "NaN", "inf"] {
        check(Number(text), value(5, text.as_bytes()));
    }
}

#[test]
fn normalisation_gives_the_documented_text() {
    let cases: [(_, &[u8], &[u8]); 11] = [
        ((true, false, false), b" \t\r\n\x0cA b ", b"A b"),
        ((true, false, false), "\x0ba\u{a0}".as_bytes(), "\x0ba\u{a0}".as_bytes()),
        ((false, true, false), b" AbZ[@", b" abz[@"),
        ((false, true, false), "ΣςẞßK\u{212a}".as_bytes(), "σσßßkk".as_bytes()),
        ((false, true, false), "İı".as_bytes(), "İı".as_bytes()),
        ((false, true, false), "CAFE\u{301}".as_bytes(), DECOMPOSED.as_bytes()),
        ((false, true, false), b"A\xff\xc3\x89\xc3", b"a\xff\xc3\xa9\xc3"),
        ((false, false, true), DECOMPOSED.as_bytes(), COMPOSED.as_bytes()),
        ((false, false, true), b"e\xcc\x81\xffe\xfe\xcc\x81", b"\xc3\xa9\xffe\xfe\xcc\x81"),
        ((true, true, true), " CAFE\u{301}\n".as_bytes(), COMPOSED.as_bytes()),
        // Only the small letter has a composed form.
        ((false, true, true), "J\u{30c}".as_bytes(), "\u{1f0}".as_bytes()),
    ];
    for ((trim, ignore_case, nfc), text, normal) in cases {
        let hasher = hasher(trim, ignore_case, nfc);
        assert_eq!(hasher.digest(text), digest(normal), "{}", text.escape_ascii());
        assert_eq!(hasher.digest((text, 1)), digest((normal, 1)), "{}", text.escape_ascii());
    }
}

#[test]
fn a_filter_records_the_kinds_that_it_holds() {
    let kinds = |filter: &BloomFilter| filter.header().kinds.iter().collect::<Vec<_>>();
    let mut filter = BloomFilter::new(10, 1e-6).unwrap();
    filter.insert_batch(0..0);
    assert_eq!(kinds(&filter), []);
    filter.insert(filter.hasher().digest(1.5));
    filter.insert_batch(0..8);
    assert_eq!(kinds(&filter), [Kind::Integer, Kind::Structured]);
    filter.clear();
    assert_eq!(kinds(&filter), []);
}

/// After the first call, which sets up the thread's buffer.
#[track_caller]
pub fn assert_allocates_nothing(key: impl Key) {
    let hashers = [hasher(false, false, false), hasher(true, true, true)];
    let hash = || black_box(hashers.each_ref().map(|hasher| hasher.digest(&key)));
    let first = hash();
    assert_eq!(allocation_counter::measure(|| assert_eq!(hash(), first)).count_total, 0);
}

#[test]
fn keys_cost_no_allocation() {
    assert_allocates_nothing(" Mixed Case ");
    assert_allocates_nothing(DECOMPOSED);
    assert_allocates_nothing(("host", 7, 1.5, DECOMPOSED, [Some(1), None], Number("1.25")));
    assert_allocates_nothing(Structured(Members(vec![("b", Members(vec![("d", 1), ("c", 2)]))])));
}

#[test]
fn a_siphash_key_is_random_and_stays_out_of_messages() {
    let builder = BloomFilter::builder().hash(HashAlgorithm::SipHash);
    let [ours, theirs] = [(); 2].map(|()| builder.build(1).unwrap());
    let seed = ours.header().spec.seed;
    let mismatch = ours.estimate_union(&theirs).unwrap_err().to_string();
    assert!(mismatch.contains("seed"));
    for text in [mismatch, format!("{ours:?} {:?} {:?}", ours.hasher(), builder.seed(seed))] {
        assert!(!text.contains(&seed.to_string()), "{text}");
    }
}

#[test]
fn bytes_that_are_given_one_by_one_are_integers() {
    use rayon::iter::ParallelExtend;

    let mut filter = BloomFilter::new(100, 1e-9).unwrap();
    filter.extend(0..3u8);
    filter.par_extend(3..5u8);
    assert!(filter.contains_iter(0..6u8).eq([true, true, true, true, true, false]));
    assert!(bloomline::Deduper::options().build().unwrap().is_first(1u8));
}

#[test]
fn addresses_characters_and_uuids_are_their_text() {
    use std::net::{IpAddr, Ipv4Addr};

    let normalization = bloomline::Normalization { ignore_case: true, ..Default::default() };
    for hashing in [Default::default(), bloomline::Hashing { normalization, ..Default::default() }]
    {
        let hasher = hashing.hasher().unwrap();
        for octet in 0..=255 {
            let address = Ipv4Addr::new(octet, 255 - octet, octet / 3, octet.reverse_bits());
            assert_eq!(hasher.digest(address), hasher.digest(address.to_string()));
        }
        for (written, canonical) in [
            ("2001:0DB8:0:0:1:0:0:1", "2001:db8::1:0:0:1"),
            ("2001:db8:0:1:1:1:1:1", "2001:db8:0:1:1:1:1:1"),
            ("::ffff:102:304", "::ffff:1.2.3.4"),
        ] {
            let address: IpAddr = written.parse().unwrap();
            assert_eq!(hasher.digest(address), hasher.digest(canonical));
            assert_eq!(hasher.digest((address, 'É')), hasher.digest((canonical, "É")));
        }
        assert_eq!(hasher.digest('É'), hasher.digest("É"));
        #[cfg(feature = "uuid")]
        assert_eq!(
            hasher.digest(uuid::Uuid::from_u128(0xABC << 100 | 7)),
            hasher.digest("0000abc0-0000-0000-0000-000000000007")
        );
    }
}

#[test]
fn pointers_inside_tuples_are_what_they_point_to() {
    use std::{borrow::Cow, sync::Arc};

    let hasher = bloomline::Hashing::default().hasher().unwrap();
    let pointers = (Arc::<str>::from("a"), Cow::Borrowed("b"), Box::<[u8]>::from(*b"c"));
    assert_eq!(hasher.digest(pointers), hasher.digest(("a", "b", "c")));
}

#[test]
fn every_range_of_integers_is_a_batch() {
    let hasher = bloomline::Hashing::default().hasher().unwrap();
    macro_rules! check {
        ($($range:expr),+) => {$(
            let one_by_one: Vec<_> = $range.map(|key| Some(hasher.digest(key))).collect();
            assert_eq!(hasher.digest_batch($range), one_by_one);
        )+};
    }
    check!(
        i8::MIN..=i8::MAX,
        0..=u8::MAX,
        -20..20,
        7usize..7,
        u64::MAX - 20..=u64::MAX,
        i128::MIN..i128::MIN + 9
    );
}

#[test]
fn a_collected_filter_is_sized_for_its_distinct_keys_and_operators_combine() {
    let mut low: BloomFilter = (0..3_000).map(|key| key % 600).collect();
    let mut high = BloomFilter::like(&low.header()).unwrap();
    high.insert_batch(500..700);
    assert_eq!((low.header().capacity, low.header().rate), (600, bloomline::DEFAULT_RATE));
    let mut both = low.clone();
    both &= &high;
    low |= &high;
    assert!(low.contains(0) && low.contains(699) && both.contains(550) && !both.contains(0));
}
