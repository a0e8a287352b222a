//! Reading a list as people publish it.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::candidates::{Span, Spans};
use super::forms::{
    HEX_DIGITS, MAX_URL_BYTES, fold_url, ipv4_key, ipv6_key, is_domain, is_label,
    is_word_character, kind_of, url_key_bytes,
};
use super::texts::for_each_text;
use crate::bulk::lock;
use crate::error::{Error, Result};
use crate::filter::{BloomFilter, Collector};
use crate::key::spelling::ipv4_at;
use crate::key::{Key, Shape, TextKind, Tokens};

const MAX_WORDS: usize = 8;
const MAX_WORDS_BYTES: usize = 255;

/// The keys are found by positions of 32 bits.
const MAX_LIST_BYTES: usize = 1 << 31;

/// How lists disarm their entries, and what each stands for.
const DISARMED: [(&str, &str); 9] = [
    ("[.]", "."),
    ("(.)", "."),
    ("{.}", "."),
    ("[dot]", "."),
    ("[:]", ":"),
    ("[://]", "://"),
    ("[/]", "/"),
    ("[@]", "@"),
    ("[at]", "@"),
];

/// What separates the columns of a list that has several.
const SEPARATORS: [char; 7] = [' ', '\t', ',', ';', '|', '#', '"'];

/// Why a line is malformed.
type Reading<T = ()> = std::result::Result<T, &'static str>;

/// Entries on their way into a filter of tokens: addresses and ranges, domains, e-mail addresses,
/// URLs, hex digests and words. See [`Scanner`](crate::Scanner) for an example.
#[derive(Clone, Default)]
pub struct TokenList {
    tokens: Tokens,
    numbers: Vec<u64>,
    bytes: Vec<u8>,
    texts: Vec<Span>,
}

impl TokenList {
    /// Adds the entries on one line of a list, of which a blank line or a comment has none. In a
    /// structured key, each string and integer is a line. Fails if no token could equal an entry.
    ///
    /// # Panics
    ///
    /// If `line` is a [`Digest`](crate::Digest).
    pub fn read(&mut self, line: impl Key) -> Result<()> {
        let mut outcome = Ok(());
        for_each_text(line, |line| {
            // A comment may be in any encoding.
            let line = String::from_utf8_lossy(line);
            if let (Err(why), Ok(())) = (self.line(&line), &outcome) {
                let shown: String = line.chars().take(80).collect();
                outcome = Err(Error::InvalidParameter(format!("{shown:?} {why}")));
            }
        });
        outcome
    }

    /// The number of keys that it adds to a filter, repeats included.
    pub fn len(&self) -> usize {
        self.numbers.len() + self.texts.len()
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn line(&mut self, line: &str) -> Reading {
        if self.bytes.len() > MAX_LIST_BYTES {
            return Err("is past the 2 GiB that one list holds; insert it and start another");
        }
        let (line, comment) = split_comment(line.trim_start_matches('\u{feff}').trim());
        let line =
            line.strip_prefix('"').and_then(|it| it.strip_suffix('"')).map_or(line, str::trim);
        if !line.is_ascii() && line.contains(char::REPLACEMENT_CHARACTER) {
            return Err("is not UTF-8");
        }
        let line = blocked_host(line).unwrap_or(line);
        if line.is_empty() || self.indicator(line)? || self.hosts_line(line) {
            return Ok(());
        }
        if line.bytes().any(|byte| matches!(byte, b'[' | b'(' | b'{' | b'x' | b'X')) {
            let line = rearmed(line);
            if self.indicator(&line)? || self.hosts_line(&line) {
                return Ok(());
            }
        }
        if line.contains(SEPARATORS)
            && line.split(SEPARATORS).any(|it| Self::default().indicator(&rearmed(it)) == Ok(true))
        {
            return Err(
                "has several columns; select the one with the entries, as with --csv, -f or -w",
            );
        }
        if line.split_once(':').is_some_and(|(it, _)| kind_of(it.as_bytes()) == TextKind::Hex) {
            return Err("has more than a digest; select that with -d : -f 1");
        }
        if comment.chars().nth(1).is_some_and(is_word_character) {
            return Err("may end in a comment or be one entry; put a blank after a comment's mark");
        }
        self.words(line)
    }

    /// Adds an entry of any kind but words, and returns whether it was one.
    fn indicator(&mut self, entry: &str) -> Reading<bool> {
        if self.addresses(entry)? {
            return Ok(true);
        }
        let digits = entry.strip_prefix("0x").or(entry.strip_prefix("0X"));
        let digits = digits.filter(|it| HEX_DIGITS.contains(&it.len()));
        let (entry, kind) = match kind_of(entry.as_bytes()) {
            TextKind::Words => match (bare_domain(entry), digits) {
                (Some(domain), _) => (domain, TextKind::Domain),
                (_, Some(digits)) if kind_of(digits.as_bytes()) == TextKind::Hex => {
                    (digits, TextKind::Hex)
                }
                _ => return Ok(false),
            },
            TextKind::Url if is_disarmed_url(entry) => return Ok(false),
            kind => (entry, kind),
        };
        self.add_text(kind, entry);
        Ok(true)
    }

    fn add_text(&mut self, kind: TextKind, entry: &str) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(entry.as_bytes());
        let (key, mut length) = (&mut self.bytes[start..], entry.len());
        match kind {
            TextKind::Domain | TextKind::Hex => key.make_ascii_lowercase(),
            TextKind::Email => key[entry.find('@').unwrap_or(0)..].make_ascii_lowercase(),
            TextKind::Url => length = url_key_bytes(entry.as_bytes(), fold_url(key)),
            TextKind::Words => {}
        }
        self.texts.push((start..start + length).into());
        self.tokens.add_text(kind, length);
    }

    /// Adds an address or a range of them, and returns whether it was one.
    fn addresses(&mut self, entry: &str) -> Reading<bool> {
        if let Some(address) = address(entry).or_else(|| address(without_port(entry)?)) {
            self.add_range(address, width(address));
        } else if let Some((Some(address), prefix)) =
            entry.split_once('/').map(|(it, rest)| (address(it), rest))
        {
            let is_numeric = prefix.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
            let of_netmask = || {
                let mask = prefix.parse::<Ipv4Addr>().ok().filter(|_| address.is_ipv4())?.to_bits();
                (mask.leading_ones() == mask.count_ones()).then_some(mask.count_ones())
            };
            match prefix.parse().ok().or_else(of_netmask).filter(|&prefix| prefix <= width(address))
            {
                Some(prefix) => self.add_range(address, prefix),
                None if is_numeric => return Err("is no range, since its prefix length is wrong"),
                None => return Ok(false),
            }
        } else if let Some((first, last)) = ends_of_range(entry) {
            self.add_span(first, last)?;
        } else if entry
            .split('.')
            .map(|part| (1..=3).contains(&part.len()) && part.parse::<u16>().is_ok())
            .eq([true; 4])
        {
            return Err("is no address, since a part is over 255");
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Adds the fewest ranges that make up the addresses from `first` to `last`.
    fn add_span(&mut self, first: IpAddr, last: IpAddr) -> Reading {
        if first.is_ipv4() != last.is_ipv4() || first > last {
            return Err("is no range, since it does not run from a lower address to a higher one");
        }
        let bits = |address| match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().to_bits(),
            IpAddr::V6(address) => address.to_bits(),
        };
        let (mut next, last) = (Some(bits(first)), bits(last));
        while let Some(first) = next.filter(|&first| first <= last) {
            let free_bits = first.trailing_zeros().min((last - first).saturating_add(1).ilog2());
            self.add_range(Ipv6Addr::from_bits(first).into(), 128 - free_bits);
            next = first.checked_add(1 << free_bits);
        }
        Ok(())
    }

    fn add_range(&mut self, address: IpAddr, prefix: u32) {
        match (address, address.to_canonical()) {
            (IpAddr::V4(address), _) => {
                self.numbers.push(ipv4_key(address.to_bits(), prefix));
                self.tokens.add_ipv4(prefix);
            }
            (_, mapped @ IpAddr::V4(_)) if prefix >= 96 => self.add_range(mapped, prefix - 96),
            _ if prefix == 0 => [0, 1 << 127]
                .into_iter()
                .for_each(|half| self.add_range(Ipv6Addr::from_bits(half).into(), 1)),
            (IpAddr::V6(address), _) => {
                let start = self.bytes.len();
                self.bytes.extend(ipv6_key(address, prefix));
                self.texts.push((start..self.bytes.len()).into());
                self.tokens.add_ipv6(prefix);
            }
        }
    }

    /// Adds the names on a line of a hosts file, and returns whether it was one. The address counts
    /// too, unless it only serves to block the names.
    fn hosts_line(&mut self, line: &str) -> bool {
        let mut fields = line.split_ascii_whitespace();
        let Some(target) = fields.next().and_then(address) else { return false };
        let is_sink = match target {
            IpAddr::V4(it) => it.is_broadcast(),
            IpAddr::V6(it) => it.is_unicast_link_local() || it.segments()[0] == 0xfe00,
        } || target.is_unspecified()
            || target.is_loopback()
            || target.is_multicast();
        let is_name = |name: &str| {
            bare_domain(name).is_some()
                || (is_sink && (is_label(name.as_bytes()) || name == "0.0.0.0"))
        };
        if !fields.clone().all(is_name) {
            return false;
        }
        if !is_sink {
            self.add_range(target, width(target));
        }
        for name in fields.filter_map(bare_domain).filter(|&name| name != "localhost.localdomain") {
            self.add_text(TextKind::Domain, name);
        }
        true
    }

    fn words(&mut self, entry: &str) -> Reading {
        let count =
            entry.split(|it| !is_word_character(it)).filter(|word| !word.is_empty()).count();
        if entry.len() > MAX_WORDS_BYTES {
            const { assert!(MAX_WORDS_BYTES == 255 && MAX_URL_BYTES == 8192) };
            return Err("is too long: words may have 255 bytes, and a URL 8,192");
        } else if entry.contains(|it: char| it.is_control() && it != '\t') {
            return Err("has a control character");
        } else if !entry.starts_with(is_word_character) || !entry.ends_with(is_word_character) {
            return Err(
                "is no address, domain, URL or digest, and does not start and end with a letter or a digit",
            );
        } else if count > MAX_WORDS {
            return Err("has more than 8 words");
        }
        self.add_text(TextKind::Words, entry);
        self.tokens.add_words(count, entry.as_bytes()[0]);
        Ok(())
    }
}

/// A line's entry and its comment. That starts with `#` or `;`, at the start or after a blank, or
/// is a whole line of an ad blocker's list.
fn split_comment(line: &str) -> (&str, &str) {
    if line.starts_with('!') || line.starts_with("[Adblock") {
        return ("", line);
    }
    let bytes = line.as_bytes();
    let starts = |&at: &usize| {
        matches!(bytes[at], b'#' | b';') && bytes[..at].last().is_none_or(u8::is_ascii_whitespace)
    };
    let (entry, comment) = line.split_at((0..line.len()).find(starts).unwrap_or(line.len()));
    (entry.trim_end(), comment)
}

/// The host in a rule of an ad blocker or of dnsmasq, unless the rule holds only for some sites.
fn blocked_host(rule: &str) -> Option<&str> {
    if let Some(rule) = rule.strip_prefix("||") {
        let (host, options) = rule.split_once('^').unwrap_or((rule, ""));
        let is_general = options.is_empty() || (options.starts_with('$') && !options.contains('='));
        return is_general.then_some(host);
    }
    let rule = ["address=/", "server=/", "local=/"].iter().find_map(|it| rule.strip_prefix(it))?;
    rule.rsplit_once('/').map(|(host, _)| host).filter(|host| is_domain(host.as_bytes()))
}

/// The addresses of `192.0.2.5-192.0.2.9`, or of `192.0.2.5-9`.
fn ends_of_range(entry: &str) -> Option<(IpAddr, IpAddr)> {
    let (first, last) = entry.split_once('-')?;
    match (address(first.trim())?, last.parse()) {
        (IpAddr::V4(first), Ok(octet)) => {
            let [a, b, c, _] = first.octets();
            Some((first.into(), [a, b, c, octet].into()))
        }
        (first, _) => Some((first, address(last.trim())?)),
    }
}

fn is_disarmed_url(entry: &str) -> bool {
    entry.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("hxxp"))
        || (entry.contains(['[', '(', '{'])
            && DISARMED.iter().any(|(disarmed, _)| entry.contains(disarmed)))
}

fn rearmed(entry: &str) -> String {
    let mut entry = DISARMED
        .iter()
        .fold(entry.to_owned(), |entry, (disarmed, plain)| entry.replace(disarmed, plain));
    if entry.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("hxxp"))
        && entry.contains("://")
    {
        entry.replace_range(..4, "http");
    }
    entry
}

/// An address alone or in brackets, without its zone.
fn address(text: &str) -> Option<IpAddr> {
    let text = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    match ipv4_at(text.as_bytes(), 0) {
        Some((address, end)) if end == text.len() => Some(Ipv4Addr::from_bits(address).into()),
        _ if !text.contains(':') => None,
        _ => {
            let zoneless = text.split_once('%').filter(|(_, zone)| is_label(zone.as_bytes()));
            zoneless.map_or(text, |it| it.0).parse::<Ipv6Addr>().ok().map(IpAddr::from)
        }
    }
}

fn width(address: IpAddr) -> u32 {
    if address.is_ipv4() { 32 } else { 128 }
}

fn without_port(entry: &str) -> Option<&str> {
    entry.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host)
}

/// A domain, without the marks that lists put around it to say that its subdomains count.
fn bare_domain(entry: &str) -> Option<&str> {
    let name = ["*.", ".", "@"].iter().find_map(|mark| entry.strip_prefix(mark)).unwrap_or(entry);
    let name = without_port(name).or(name.strip_suffix(['.', '/'])).unwrap_or(name);
    is_domain(name.as_bytes()).then_some(name)
}

impl fmt::Debug for TokenList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TokenList").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl BloomFilter {
    /// Adds the entries of a list. Fails unless the filter is for [tokens](crate::Builder::tokens).
    pub fn insert_list(&mut self, list: &TokenList) -> Result<()> {
        self.header.spec.check_has_tokens("the filter")?;
        self.header.tokens |= list.tokens;
        self.insert_batch(&list.numbers[..]);
        self.insert_batch(Spans(&list.bytes, &list.texts));
        // Tokens are held as integers and as text, which must not count as mixing kinds of key.
        self.header = self.header.holding(Shape::default());
        Ok(())
    }
}

impl Collector {
    /// See [`BloomFilter::insert_list`].
    pub fn insert_list(&self, list: &TokenList) -> Result<()> {
        self.model()?.spec.check_has_tokens("the filter")?;
        *lock(&self.tokens) |= list.tokens;
        self.insert_batch(&list.numbers[..])?;
        self.insert_batch(Spans(&list.bytes, &list.texts))
    }
}
