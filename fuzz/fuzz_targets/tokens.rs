//! The reader of lists and the tokeniser. The lines before the first NUL are a list; the rest, texts.
#![no_main]

use bloomline::{BloomFilter, Scanner, TokenList};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let end = input.iter().position(|&byte| byte == 0).unwrap_or(input.len());
    let lines = |bytes| <[u8]>::split(bytes, |&byte| byte == b'\n').collect::<Vec<_>>();
    let (entries, texts) = (lines(&input[..end]), lines(&input[end..]));
    let mut list = TokenList::default();
    let mut plain = Vec::new();
    for entry in entries {
        let before = list.len();
        let is_plain =
            entry.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(byte));
        if list.read(entry).is_ok()
            && list.len() == before + 1
            && is_plain
            && entry[0].is_ascii_alphanumeric()
        {
            plain.push(entry);
        }
    }
    let mut filter = BloomFilter::builder().tokens(true).build(4_096).unwrap();
    filter.insert_list(&list).unwrap();
    let scanner = Scanner::new([&filter]).unwrap();

    let mut found = vec![false; plain.len()];
    scanner.mark(&plain, &mut found).unwrap();
    assert!(!found.contains(&false), "an entry is not found in itself");

    // A text has the same hits wherever it stands among others.
    let hits = scanner.hits(&texts).unwrap();
    for (index, text) in texts.iter().enumerate().take(8) {
        let alone = scanner.hits([text]).unwrap();
        assert!(alone.iter().all(|hit| text[hit.span.clone().unwrap()] == hit.token));
        let together = hits.iter().filter(|hit| hit.index == index);
        assert!(together.map(|hit| &hit.span).eq(alone.iter().map(|hit| &hit.span)));
    }
});
