//! IP addresses inside a text.

use std::net::Ipv6Addr;
use std::ops::Range;

use super::{end_of, follows_word, word_goes_on};

/// The IPv4 address that starts at `start`, and its end, unless it is part of something longer.
#[inline]
pub(crate) fn ipv4_at(text: &[u8], start: usize) -> Option<(u32, usize)> {
    if follows_word(text, start) || matches!(text[..start], [.., b'0'..=b'9', b'.']) {
        return None;
    }
    let (mut address, mut at) = (0, start);
    for index in 0..4 {
        let digit = |byte: u8| u32::from(byte - b'0');
        let (octet, length) = match text[at..] {
            [a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ..] => {
                (100 * digit(a) + 10 * digit(b) + digit(c), 3)
            }
            [a @ b'0'..=b'9', b @ b'0'..=b'9', ..] => (10 * digit(a) + digit(b), 2),
            [a @ b'0'..=b'9', ..] => (digit(a), 1),
            _ => return None,
        };
        if octet > 255 || (index < 3 && text.get(at + length) != Some(&b'.')) {
            return None;
        }
        (address, at) = (address << 8 | octet, at + length + usize::from(index < 3));
    }
    let goes_on = word_goes_on(text, at) || matches!(text[at..], [b'.', b'0'..=b'9', ..]);
    (!goes_on).then_some((address, at))
}

/// The IPv6 address that the byte at `inside` is part of, unless it is part of something longer. A
/// label before it and a port after it are left out.
pub(crate) fn ipv6_around(text: &[u8], inside: usize) -> Option<(Ipv6Addr, Range<usize>)> {
    /// More than any address takes with a label and a port. It keeps a long run of colons linear.
    const REACH: usize = 80;
    let is_part = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
    let before = text[..inside].iter().rev().take(REACH).take_while(|byte| is_part(byte)).count();
    let mut end = end_of(&text[..text.len().min(inside + REACH)], inside, is_part);
    let mut start = inside - before;
    let run = &text[start..end];
    let has_colons = run.windows(2).any(|pair| pair == b"::")
        || run.iter().filter(|&&byte| byte == b':').count() >= 6;
    if run.len() >= REACH || !has_colons {
        return None;
    }
    let first_group = end_of(text, start, u8::is_ascii_hexdigit);
    if follows_word(text, start) || first_group - start > 4 {
        start = first_group;
    }
    start = end_of(text, start, |&byte| byte == b'.');
    start += usize::from(matches!(text[start..end], [b':', next, ..] if next != b':'));
    // A word that goes on is no group, and neither it nor the mark before it is part of the address.
    let is_cut = word_goes_on(text, end);
    end -=
        text[start..end].iter().rev().take_while(|byte| is_cut && byte.is_ascii_hexdigit()).count();
    end -= text[start..end].iter().rev().take_while(|&&byte| byte == b'.').count();
    end -= usize::from(matches!(text[start..end], [.., last, b':'] if last != b':'));
    let port = text[start..end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let without_port = (1..=5).contains(&port).then(|| (end - port).saturating_sub(1).max(start));
    let parse = |end: usize| {
        let is_whole = (start..end).contains(&inside)
            && !follows_word(text, start)
            && !word_goes_on(text, end);
        Some((
            str::from_utf8(&text[start..end]).ok().filter(|_| is_whole)?.parse().ok()?,
            start..end,
        ))
    };
    parse(end).or_else(|| parse(without_port?))
}
