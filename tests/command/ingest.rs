//! The pipeline against the `csv` and `serde_json` crates, however its input is cut into reads.

use std::io::Read;
use std::ops::ControlFlow;

use bloomline::ingest::{Event, Fields, Ingest, Quotes, Rule, Source};
use bloomline::{BloomFilter, Digest, Error, Key, Keys};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

struct Dribble {
    bytes: std::io::Cursor<Vec<u8>>,
    sizes: std::iter::Cycle<std::vec::IntoIter<usize>>,
}

impl Read for Dribble {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let size = self.sizes.next().unwrap().min(buffer.len());
        self.bytes.read(&mut buffer[..size])
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Seen {
    pub records: Vec<Vec<u8>>,
    pub keys: Vec<Option<Digest>>,
    pub elements: Vec<Option<Digest>>,
    doubtful: Vec<usize>,
    first_error: Option<String>,
}

pub fn digest(key: impl Key) -> Digest {
    static FILTER: std::sync::LazyLock<BloomFilter> =
        std::sync::LazyLock::new(|| BloomFilter::new(1, 0.5).unwrap());
    FILTER.hasher().digest(key)
}

fn ingest(input: &[u8], fields: &Fields, sizes: Vec<usize>, threads: usize) -> Seen {
    ingest_by(input, Rule::new(fields.clone()), sizes, threads)
}

pub fn ingest_by(input: &[u8], rule: Rule, sizes: Vec<usize>, threads: usize) -> Seen {
    let reader =
        Dribble { bytes: std::io::Cursor::new(input.to_vec()), sizes: sizes.into_iter().cycle() };
    let ingest = Ingest::new(vec![Source::reader("input", reader)], rule).unwrap();
    let mut seen = Seen::default();
    let outcome = ingest.threads(threads.try_into().unwrap()).run(
        |_| (),
        |event| {
            if let Event::Batch(batch, ()) = event {
                let keys = batch.keys();
                seen.doubtful
                    .extend(batch.doubtful().iter().map(|&at| seen.keys.len() + at as usize));
                seen.keys.extend((0..keys.size()).map(|index| keys.key(index).map(digest)));
                let (elements, _) = batch.elements();
                seen.elements
                    .extend((0..elements.size()).map(|index| elements.key(index).map(digest)));
                seen.records.extend(batch.records().map(<[u8]>::to_vec));
                seen.first_error = seen
                    .first_error
                    .take()
                    .or(batch.check_well_formed().err().map(|error| error.to_string()));
            }
            Ok::<_, Error>(ControlFlow::Continue(()))
        },
    );
    seen.first_error = seen.first_error.or(outcome.err().map(|error| error.to_string()));
    seen
}

pub fn read_sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4usize, 1..200usize], 1..8)
}

pub fn text(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(proptest::sample::select(pieces), 0..most).prop_map(|pieces| pieces.concat())
}

const JSON_SCALARS: &[&str] =
    &["0", "-0", "12", "-1.50", "1e3", "true", "false", "null", "NaN", "{}", "[2]"];
const JSON_PIECES: &[&str] = &[
    "0", "1", "-", ".", "e", "a", "é", "\"", "\\", "\\u00e9", "\\ud83d", "\\ude00", "n", "u", "\t",
    ",", "}", " ",
];
const CSV_PIECES: &[&str] = &["a", "é", "k", ",", ";", "\t", "\"", "\n", "\r\n", "\r", " "];

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_bytes_give_the_same_records_however_they_are_read(
        start in proptest::sample::select(&["", "k\n", "k,a\r\n", "k, a\n", "# k,a\n", "#Fields: k a\n", "\u{feff}"][..]),
        body in text(CSV_PIECES, 120),
        sizes in read_sizes(),
        threads in 1..5usize,
    ) {
        let input = format!("{start}{body}");
        for fields in [Fields::Line, Fields::Csv(vec!["k".into()]), Fields::Delimited { numbers: vec![1], delimiter: b",".into() }] {
            prop_assert_eq!(ingest(input.as_bytes(), &fields, sizes.clone(), threads), ingest(input.as_bytes(), &fields, vec![usize::MAX], 1));
        }
    }

    #[test]
    fn csv_cells_are_those_that_the_csv_crate_wrote(
        rows in vec([text(CSV_PIECES, 6), text(CSV_PIECES, 6)], 0..20),
        delimiter in proptest::sample::select(&b",;\t"[..]),
        terminator in proptest::sample::select(&[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')][..]),
        sizes in read_sizes(),
    ) {
        let mut writer = csv::WriterBuilder::new().delimiter(delimiter).terminator(terminator).from_writer(Vec::new());
        writer.write_record(["n", "x", "y"]).unwrap();
        rows.iter().for_each(|[x, y]| writer.write_record(["1", x, y]).unwrap());
        let (input, mut rule) = (writer.into_inner().unwrap(), Rule::new(Fields::Csv(vec!["y".into(), "x".into()])));
        let unless_ambiguous = ingest_by(&input, rule.clone(), sizes.clone(), 2);
        rule.quotes = Quotes::Always;
        let seen = ingest_by(&input, rule, sizes, 2);
        prop_assert!(unless_ambiguous == seen || unless_ambiguous.first_error.is_some_and(|error| error.contains("--quotes")));
        let expected: Vec<_> = rows.iter().map(|[x, y]| (!x.is_empty() && !y.is_empty()).then(|| digest((y.as_bytes(), x.as_bytes())))).collect();
        prop_assert_eq!((seen.keys, seen.first_error), (expected, None));
    }

    /// Read in small pieces, each record is a batch of its own and never meets a known shape.
    #[test]
    fn json_records_of_one_shape_are_judged_as_each_would_be_alone(
        values in vec(vec(prop_oneof![3 => text(JSON_SCALARS, 2), 1 => text(JSON_PIECES, 5), 2 => text(JSON_PIECES, 5).prop_map(|text| format!("\"{text}\""))], 3), 1..30),
    ) {
        let record = |values: &Vec<String>| format!("{{\"a rather long name\": {},\"k\":{{\"id\":{}}},\"z\":[{}]}}\n", values[0], values[1], values[2]);
        let valid = vec!["1".to_owned(); 3];
        let input: String = values.iter().flat_map(|values| (0..3).map(|changed| {
            let mut one_changed = valid.clone();
            one_changed[changed].clone_from(&values[changed]);
            record(&valid) + &record(&one_changed)
        })).collect();
        let fields = Fields::Json(vec!["k.id".into(), "z.0".into()]);

        prop_assert_eq!(ingest(input.as_bytes(), &fields, vec![usize::MAX], 1), ingest(input.as_bytes(), &fields, vec![30], 1));
    }

    #[test]
    fn json_strings_are_those_that_serde_json_wrote(
        values in vec(text(&["a", "é", "\"", "\\", "\n", "\u{1}", "😀", "}", "."], 8), 1..20),
        sizes in read_sizes(),
    ) {
        let record = |value: &String| format!("{}\n", serde_json::json!({"id": value, "a": {value: [value], "b.c": {"d": value}}}));
        let input = crate::harness::gzip(values.iter().map(record).collect::<String>());
        let seen = ingest(&input, &Fields::Json(vec!["a.b.c.d".into()]), sizes, 2);
        let expected: Vec<_> = values.iter().map(|value| (!value.is_empty()).then(|| digest(value))).collect();
        prop_assert_eq!((seen.keys, seen.first_error), (expected, None));
    }
}

#[test]
fn a_panic_in_a_worker_reaches_the_caller() {
    let ingest = Ingest::new(
        vec![Source::reader("endless", std::io::repeat(b'\n'))],
        Rule::new(Fields::Line),
    )
    .unwrap();
    let run = || {
        ingest.run(
            |_| panic!("in a worker"),
            |_: Event<'_, ()>| Ok::<_, Error>(ControlFlow::Continue(())),
        )
    };
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(run)).is_err());
}
