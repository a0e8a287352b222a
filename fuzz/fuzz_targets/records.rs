//! Decoding, record splitting and field extraction. The first three bytes pick the rule and the
//! fourth the size of the reads, which must not change the result.
//!
//! It runs on one thread: under a sanitizer, starting threads takes far longer than reading does.
#![no_main]

use std::io::{Cursor, Read};
use std::ops::ControlFlow;
use std::sync::LazyLock;

use bloomline::ingest::{Event, Fields, Ingest, KindRule, Quotes, Rule, Source};
use bloomline::{BloomFilter, Digest, Error, Kind, Mask, Masks, Normalization, Pattern};

/// Enough to cross a chunk; an archive could expand to far more.
const MAX_RECORDS: usize = 100_000;

static FILTER: LazyLock<BloomFilter> = LazyLock::new(|| {
    let normalization = Normalization { trim: true, ignore_case: true, nfc: true };
    let masks = Masks::new(Mask::ALL).with_pattern(&PATTERNS[0]).unwrap();
    BloomFilter::builder().normalization(normalization).masks(masks).build(1).unwrap()
});

static PATTERNS: LazyLock<[Pattern; 2]> =
    LazyLock::new(|| ["^S", r"(\d+)-(a)?(\S*)"].map(|text| text.parse().unwrap()));

struct ShortReads(Cursor<Vec<u8>>, usize);

impl Read for ShortReads {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let size = self.1.min(buffer.len());
        self.0.read(&mut buffer[..size])
    }
}

fn rule(choice: u8, options: u8, more: u8) -> Rule {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let mut rule = Rule::new(match choice % 8 + 8 * (more & 1) {
        8 => Fields::Words(vec![2]),
        9 => Fields::Json(names(&["."])),
        10 => Fields::Json(names(&["a[].b", "c", "a[].d[]"])),
        11 => Fields::Logfmt(names(&["a", "b"])),
        12 => Fields::Logfmt(names(&["."])),
        13 => Fields::Csv(names(&["."])),
        14 => Fields::Regex(PATTERNS[1].clone()),
        0 | 15 => Fields::Line,
        1 | 2 => Fields::Json(names(&["a"])),
        3 => Fields::Json(names(&["a.b", "a", "b.0"])),
        4 | 5 => Fields::Csv(names(&["a"])),
        6 => Fields::Csv(names(&["b", "a"])),
        _ => Fields::Delimited { numbers: vec![2], delimiter: b"::".into() },
    });
    rule.integers = choice & 0x18 == 0x18;
    rule.nul_terminated = choice & 0x60 == 0x60;
    rule.time_field = (choice & 0x80 != 0).then(|| "1".into());
    rule.quotes = match options % 4 {
        0 => Quotes::Always,
        1 => Quotes::Never,
        _ => Quotes::UnlessAmbiguous,
    };
    rule.kind = match options >> 2 & 3 {
        0 => KindRule::AsFirst,
        1 => KindRule::OrArrayOf(Kind::Text),
        2 => KindRule::Only(Kind::Structured),
        _ => KindRule::Any,
    };
    rule.csv_delimiter = (options & 0x30 == 0x30).then_some(b' ');
    rule.rest_from = (options & 0x40 != 0).then_some(3);
    rule.except = names(if more & 3 == 3 { &["a.b"] } else { &[] });
    rule.nulls = names(if more & 4 != 0 { &["-"] } else { &[] });
    rule.comments = names(if more & 8 != 0 { &["#"] } else { &[] });
    (rule.allow_missing, rule.log_time) = (more & 0x10 != 0, more & 0x20 != 0);
    rule.record_start = (more & 0x40 != 0).then(|| PATTERNS[0].clone());
    rule.continues_from = (more & 0x80 != 0).then_some(std::time::UNIX_EPOCH);
    rule
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    records: Vec<Vec<u8>>,
    keys: Vec<Option<Digest>>,
    elements: Vec<Option<Digest>>,
    /// The keys and times as text.
    shown: Vec<u8>,
    /// For each record, whether it is malformed, doubtful and cut.
    marks: Vec<[bool; 3]>,
}

/// `None` if the input is refused.
fn read(rule: Rule, input: &[u8], read_size: usize) -> Option<Seen> {
    let source = Source::reader("input", ShortReads(Cursor::new(input.to_vec()), read_size));
    let mut seen = Seen::default();
    let sink = |event: Event<'_, ()>| {
        if let Event::Batch(batch, ()) = event {
            seen.records.extend(batch.records().map(<[u8]>::to_vec));
            seen.keys.extend(FILTER.hasher().digest_batch(batch.keys()));
            seen.elements.extend(FILTER.hasher().digest_batch(batch.elements().0));
            batch.write_keys(FILTER.hasher().hashing(), &mut seen.shown);
            seen.marks.extend((0..batch.len() as u32).map(|at| {
                let is_among = |records: &[u32]| records.binary_search(&at).is_ok();
                [is_among(batch.malformed()), is_among(batch.doubtful()), batch.is_cut()]
            }));
        }
        Ok::<_, Error>(if seen.records.len() > MAX_RECORDS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    };
    Ingest::new(vec![source], rule).ok()?.run_on_this_thread(|_| (), sink).ok()?;
    (seen.records.len() <= MAX_RECORDS).then_some(seen)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, options, more, read_size, input @ ..] = input else { return };
    let rule = rule(*choice, *options, *more);
    let in_pieces = read(rule.clone(), input, usize::from(*read_size) + 1);
    let Some(at_once) = read(rule.clone(), input, usize::MAX) else {
        // A live stream of NUL-terminated records cannot wait to see if it is an archive.
        return assert!(in_pieces.is_none() || rule.nul_terminated);
    };
    if matches!(rule.fields, Fields::Csv(_))
        && input.first().is_some_and(u8::is_ascii_lowercase)
        && !input.contains(&0)
    {
        let rows = at_once.records.concat();
        let ends_input = |rows: &[u8]| input.ends_with(rows);
        assert!(
            ends_input(&rows) || rows.strip_suffix(b"\n").is_some_and(ends_input),
            "a row is lost"
        );
    }
    assert_eq!(Some(at_once), in_pieces);
});
