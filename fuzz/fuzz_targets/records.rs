//! Decoding, record splitting and field extraction. The first byte picks the rule and the second
//! the size of the reads, which must not change the result.
#![no_main]

use std::io::{Cursor, Read};
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::LazyLock;

use bloomline::ingest::{Event, Fields, Ingest, Rule, Source};
use bloomline::{BloomFilter, Digest, Error, Keys, Normalization};

/// Enough to cross a chunk; an archive could expand to far more.
const MAX_RECORDS: usize = 100_000;

static FILTER: LazyLock<BloomFilter> = LazyLock::new(|| {
    let normalization = Normalization { trim: true, ignore_case: true, nfc: true };
    BloomFilter::builder().normalization(normalization).build(1).unwrap()
});

struct ShortReads(Cursor<Vec<u8>>, usize);

impl Read for ShortReads {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let size = self.1.min(buffer.len());
        self.0.read(&mut buffer[..size])
    }
}

fn rule(choice: u8) -> Rule {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect();
    let mut rule = Rule::new(match choice % 8 {
        0 => Fields::Line,
        1 | 2 => Fields::Json(names(&["a"])),
        3 => Fields::Json(names(&["a.b", "a", "b.0"])),
        4 | 5 => Fields::Csv(names(&["a"])),
        6 => Fields::Csv(names(&["b", "a"])),
        _ => Fields::Delimited { numbers: vec![2], delimiter: b"::".into() },
    });
    rule.integers = choice & 0x18 == 0x18;
    rule.nul_terminated = choice & 0x60 == 0x60;
    rule.time_field = (choice & 0x80 != 0).then(|| "1".into());
    rule
}

/// The records and their keys, or `None` if the input is refused.
fn read(rule: Rule, input: &[u8], read_size: usize) -> Option<Vec<(Vec<u8>, Option<Digest>)>> {
    let source = Source::reader("input", ShortReads(Cursor::new(input.to_vec()), read_size));
    let mut records = Vec::new();
    let sink = |event: Event<'_, ()>| {
        if let Event::Batch(batch, ()) = event {
            let keys = batch.keys();
            let digests = (0..keys.size())
                .map(|index| keys.key(index).map(|key| FILTER.hasher().digest(key)));
            records.extend(batch.records().map(<[u8]>::to_vec).zip(digests));
        }
        Ok::<_, Error>(if records.len() > MAX_RECORDS {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    };
    Ingest::new(vec![source], rule).ok()?.threads(NonZeroUsize::MIN).run(|_| (), sink).ok()?;
    (records.len() <= MAX_RECORDS).then_some(records)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [choice, read_size, input @ ..] = input {
        assert_eq!(
            read(rule(*choice), input, usize::MAX),
            read(rule(*choice), input, usize::from(*read_size) + 1)
        );
    }
});
