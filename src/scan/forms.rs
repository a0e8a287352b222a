//! What makes a text a token of each kind, and the key that it then is. Lists and lines share these.

use std::net::Ipv6Addr;

use crate::key::TextKind;

pub(super) const MAX_DOMAIN_BYTES: usize = 253;
pub(super) const MAX_MAILBOX_BYTES: usize = 64;
pub(super) const MAX_URL_BYTES: usize = 8192;
pub(super) const HEX_DIGITS: std::ops::RangeInclusive<usize> = 32..=128;
/// The most `://` in a URL. It bounds how often the tokeniser reads a byte of URLs that run together.
const MAX_SCHEMES: usize = 4;
const MAX_SCHEME_BYTES: usize = 16;

/// The kind of a text that is no address. Whatever has no other is words.
pub(super) fn kind_of(text: &[u8]) -> TextKind {
    if HEX_DIGITS.contains(&text.len()) && text.iter().all(u8::is_ascii_hexdigit) {
        TextKind::Hex
    } else if is_domain(text) {
        TextKind::Domain
    } else if is_url(text) {
        TextKind::Url
    } else if is_email(text) {
        TextKind::Email
    } else {
        TextKind::Words
    }
}

pub(super) fn is_label(text: &[u8]) -> bool {
    !text.is_empty()
        && text.iter().all(|&byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

pub(super) fn is_domain(text: &[u8]) -> bool {
    let mut labels = text.rsplit(|&byte| byte == b'.');
    let top = labels.next().unwrap_or_default();
    matches!(top, [first, .., last] if first.is_ascii_alphabetic() && last.is_ascii_alphanumeric())
        && (top.len() + 2..=MAX_DOMAIN_BYTES).contains(&text.len())
        && text[0] != b'-'
        && is_label(top)
        && labels.all(is_label)
}

fn is_email(text: &[u8]) -> bool {
    let at = text.iter().position(|&byte| byte == b'@');
    at.is_some_and(|at| mailbox_start(text, at) == Some(0) && is_domain(&text[at + 1..]))
}

fn is_url(text: &[u8]) -> bool {
    text.iter().position(|&byte| byte == b':').is_some_and(|colon| {
        matches!(text[colon..], [_, b'/', b'/', host, ..] if host != b'/')
            && scheme_start(text, colon) == Some(0)
            && text.len() <= MAX_URL_BYTES
            && url_reach(text) == text.len()
    })
}

/// How many bytes at the start of `text` can be in one URL.
#[inline(always)]
pub(super) fn url_reach(text: &[u8]) -> usize {
    let mut schemes = 0;
    let stops = |&at: &usize| {
        schemes += usize::from(text[at] == b':' && text[at..].starts_with(b"://"));
        is_never_in_url(text[at]) || schemes > MAX_SCHEMES
    };
    (0..text.len()).find(stops).unwrap_or(text.len())
}

/// Where the part of an e-mail address before the `@` at `at` starts.
pub(super) fn mailbox_start(text: &[u8], at: usize) -> Option<usize> {
    let starts = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let is_part = |byte: &&u8| starts(byte) || b".%+-".contains(byte);
    let run = at - text[..at].iter().rev().take_while(is_part).count();
    let start = run + text[run..at].iter().position(starts)?;
    (at - start <= MAX_MAILBOX_BYTES).then_some(start)
}

/// Where the scheme that ends at `colon` starts. An escape such as `\n` or `%20` may run into it, so
/// the schemes of the web are taken whatever stands before them.
pub(super) fn scheme_start(text: &[u8], colon: usize) -> Option<usize> {
    let length = text[..colon].iter().rev().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let ends_with = |scheme: &&[u8]| {
        scheme.len() <= length && text[colon - scheme.len()..colon].eq_ignore_ascii_case(scheme)
    };
    let length = [&b"http"[..], b"https"].into_iter().find(ends_with).map_or(length, <[u8]>::len);
    (1..=MAX_SCHEME_BYTES).contains(&length).then(|| colon - length)
}

#[inline(always)]
pub(super) fn is_never_in_url(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b'"' | b'<' | b'>' | b'\\' | b'`' | 0x7F)
}

/// Makes the key of a URL in place, and returns where its host ends.
pub(super) fn fold_url(url: &mut [u8]) -> usize {
    let host =
        url.iter().position(|&byte| byte == b':').map_or(0, |colon| url.len().min(colon + 3));
    let end = host + url[host..].iter().take_while(|byte| !b"/?#".contains(byte)).count();
    url[..end].make_ascii_lowercase();
    end
}

/// How much of a `url` is its key: a path of one slash is no path.
#[inline(always)]
pub(super) fn url_key_bytes(url: &[u8], host_end: usize) -> usize {
    if url.get(host_end..) == Some(b"/") { host_end } else { url.len() }
}

/// The integer key of the range of `prefix` bits that has `address`.
#[inline(always)]
pub(super) fn ipv4_key(address: u32, prefix: u32) -> u64 {
    u64::from(prefix) << 32 | u64::from(address) >> (32 - prefix)
}

/// The text key of the range of `prefix` bits, from 1, that has `address`: a slash, and then a byte
/// from `0` to `?` for each half of a byte. No other token starts so, and it has no case.
pub(super) fn ipv6_key(address: Ipv6Addr, prefix: u32) -> [u8; 35] {
    let (network, mut key) = ((address.to_bits() >> (128 - prefix)).to_be_bytes(), [b'/'; 35]);
    for (pair, byte) in
        key[1..].as_chunks_mut().0.iter_mut().zip([prefix as u8].into_iter().chain(network))
    {
        *pair = [b'0' | byte >> 4, b'0' | byte & 15];
    }
    key
}

/// As grep has it in a UTF-8 locale.
#[inline]
pub(super) fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}
