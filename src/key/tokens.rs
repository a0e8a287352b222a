//! What a filter of tokens says of its entries, so that a scan cuts only the tokens that could be one.

use std::fmt;
use std::ops::{BitOrAssign, RangeInclusive};

use crate::block::plain_data;

/// A kind of token that is held as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TextKind {
    Domain,
    Email,
    Url,
    Hex,
    Words,
}

impl TextKind {
    pub(crate) const ALL: [Self; 5] =
        [Self::Domain, Self::Email, Self::Url, Self::Hex, Self::Words];
}

plain_data! {
    /// The kinds, prefix lengths and token lengths of the entries of a filter of tokens.
    #[derive(Debug, Default, PartialEq, Eq)]
    pub struct Tokens {
        /// Bit n is for a prefix of n bits.
        ipv4_prefixes: u64,
        /// Bit n is for a prefix of n + 1 bits.
        ipv6_prefixes: [u64; 2],
        /// For each [`TextKind`], bit n is for the lengths that are n + 1 modulo 64.
        lengths: [u64; 5],
        longest: [u16; 5],
        most_words: u8,
        /// Of the first bytes of words in lower case, 255 less the least, and the greatest.
        first_bytes: [u8; 2],
        unused: [u8; 3],
    }
}

/// The lengths that the entries of one kind may have.
#[derive(Clone, Copy)]
pub(crate) struct Lengths {
    /// Bit n is for the lengths that are n + 1 modulo 64.
    pub(crate) remainders: u64,
    pub(crate) longest: usize,
}

impl Lengths {
    #[inline(always)]
    pub(crate) fn has(self, length: usize) -> bool {
        (length <= self.longest) & (self.remainders >> (length.wrapping_sub(1) % 64) & 1 == 1)
    }
}

impl Tokens {
    pub(crate) fn add_ipv4(&mut self, prefix: u32) {
        self.ipv4_prefixes |= 1 << prefix;
    }

    /// For a prefix of 1 or more.
    pub(crate) fn add_ipv6(&mut self, prefix: u32) {
        self.ipv6_prefixes[(prefix as usize - 1) / 64] |= 1 << ((prefix - 1) % 64);
    }

    pub(crate) fn add_text(&mut self, kind: TextKind, length: usize) {
        self.lengths[kind as usize] |= 1 << ((length - 1) % 64);
        self.longest[kind as usize] = self.longest[kind as usize].max(length as u16);
    }

    pub(crate) fn add_words(&mut self, count: usize, first_byte: u8) {
        // Another case of a letter that is not ASCII may start with another byte.
        let folded = first_byte.to_ascii_lowercase();
        let first_bytes = if first_byte.is_ascii() { [!folded, folded] } else { [!0x80, 0xFF] };
        *self |= Self { most_words: count as u8, first_bytes, ..Self::default() };
    }

    pub(crate) fn ipv4_prefixes(&self) -> impl Iterator<Item = u32> {
        (0..=32).filter(|prefix| self.ipv4_prefixes >> prefix & 1 == 1)
    }

    pub(crate) fn ipv6_prefixes(&self) -> impl Iterator<Item = u32> {
        (1..=128)
            .filter(|prefix| bytemuck::cast::<_, u128>(self.ipv6_prefixes) >> (prefix - 1) & 1 == 1)
    }

    /// The kinds that are also looked for after an escape. Words keep to grep's rule, and URLs have their own.
    pub(crate) fn after_escapes(mut self) -> Self {
        self.lengths[TextKind::Words as usize] = 0;
        self.lengths[TextKind::Url as usize] = 0;
        self
    }

    pub(crate) fn has_any(&self) -> bool {
        self.has_addresses() || self.lengths != [0; 5]
    }

    pub(crate) fn has_addresses(&self) -> bool {
        (self.ipv4_prefixes, self.ipv6_prefixes) != (0, [0; 2])
    }

    pub(crate) fn has(&self, kind: TextKind) -> bool {
        self.lengths[kind as usize] != 0
    }

    pub(crate) fn lengths(&self, kind: TextKind) -> Lengths {
        Lengths {
            remainders: self.lengths[kind as usize],
            longest: self.longest[kind as usize].into(),
        }
    }

    pub(crate) fn most_words(&self) -> u32 {
        self.most_words.into()
    }

    pub(crate) fn first_bytes(&self) -> RangeInclusive<u8> {
        !self.first_bytes[0]..=self.first_bytes[1]
    }
}

impl BitOrAssign for Tokens {
    fn bitor_assign(&mut self, other: Self) {
        fn join<T: Copy, const N: usize>(ours: &mut [T; N], theirs: [T; N], how: fn(T, T) -> T) {
            ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| *ours = how(*ours, theirs));
        }
        self.ipv4_prefixes |= other.ipv4_prefixes;
        join(&mut self.ipv6_prefixes, other.ipv6_prefixes, |a, b| a | b);
        join(&mut self.lengths, other.lengths, |a, b| a | b);
        join(&mut self.longest, other.longest, Ord::max);
        join(&mut self.first_bytes, other.first_bytes, Ord::max);
        self.most_words = self.most_words.max(other.most_words);
    }
}

/// The kinds, with the prefix lengths of addresses.
impl fmt::Display for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addresses = |name: &str, prefixes: Vec<u32>| {
            let listed: String = prefixes.iter().map(|prefix| format!(" /{prefix}")).collect();
            (!prefixes.is_empty()).then(|| format!("{name}{listed}"))
        };
        let texts = TextKind::ALL.into_iter().zip([
            "domains",
            "e-mail addresses",
            "URLs",
            "hex digests",
            "words",
        ]);
        let kinds = [
            addresses("IPv4", self.ipv4_prefixes().collect()),
            addresses("IPv6", self.ipv6_prefixes().collect()),
        ]
        .into_iter()
        .flatten()
        .chain(texts.filter(|&(kind, _)| self.has(kind)).map(|(_, name)| name.into()));
        match kinds.collect::<Vec<_>>() {
            none if none.is_empty() => f.write_str("none"),
            kinds => f.write_str(&kinds.join(", ")),
        }
    }
}
