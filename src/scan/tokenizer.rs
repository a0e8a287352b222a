//! Cutting from a text the tokens that could be entries.
//!
//! Each kind has an anchor that is rare in other text and that bit operations find, such as three
//! dots between digits. Only there does any code look at single bytes.

use std::ops::Range;

use super::bitmap::{Bitmap, END_STRIDES, STRIDE, for_each_anchor};
use super::candidates::{Candidates, Gathering, Judge};
use super::escapes::find_runs_after_escapes;
use super::forms::{
    fold_url, ipv4_key, ipv6_key, is_never_in_url, is_word_character, mailbox_start, scheme_start,
    url_key_bytes, url_reach,
};
use crate::key::spelling::{end_of, follows_word, ipv4_at, ipv6_around, word_goes_on};
use crate::key::{Lengths, TextKind, Tokens};
use crate::simd::{Backend, Kernel, Lanes};

type Stride = [u8; STRIDE];

/// Texts with a line break after each, and the scratch to cut them with.
#[derive(Default)]
pub(super) struct Tokenizer {
    text: Vec<u8>,
    /// The same in ASCII lower case.
    folded: Vec<u8>,
    maps: [Bitmap; 3],
    candidates: Candidates,
    after_escapes: Vec<Range<usize>>,
}

impl Tokenizer {
    /// Adds a text, and returns where it starts.
    #[inline(always)]
    pub(super) fn push(&mut self, text: &[u8]) -> usize {
        if self.text.is_empty() {
            self.text.resize(STRIDE, b'\n');
        }
        let start = self.text.len();
        self.text.extend_from_slice(text);
        self.text.push(b'\n');
        start
    }

    pub(super) fn text(&self) -> &[u8] {
        &self.text
    }

    /// What [`cut`](Self::cut) found after escapes, to be cut again as texts of their own.
    pub(super) fn after_escapes(&self) -> &[Range<usize>] {
        &self.after_escapes
    }

    pub(super) fn clear(&mut self) {
        self.after_escapes.clear();
        self.text.clear();
    }

    /// Gives `judge` every token that a filter of these `tokens` could hold.
    pub(super) fn cut(&mut self, backend: Backend, tokens: &Tokens, judge: Judge<'_>) {
        self.text.resize((self.text.len().div_ceil(STRIDE) + END_STRIDES) * STRIDE, b'\n');
        self.folded.resize(self.text.len(), 0);
        backend.run(Cut { tokenizer: self, tokens, judge });
    }
}

struct Cut<'a, 'j> {
    tokenizer: &'a mut Tokenizer,
    tokens: &'a Tokens,
    judge: Judge<'j>,
}

impl Kernel for Cut<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run(self, lanes: impl Lanes) {
        let Self { tokenizer, tokens, judge } = self;
        let Tokenizer { text, folded, maps, candidates, after_escapes } = tokenizer;
        if tokens.after_escapes().has_any() {
            find_runs_after_escapes(lanes, text, after_escapes);
        }
        for (lower, byte) in folded.iter_mut().zip(&*text) {
            *lower = byte.to_ascii_lowercase();
        }
        let cutter = Cutter { lanes, text, folded, tokens };
        if tokens.has_addresses() {
            let mut out = Gathering { candidates, judge, kind: None, source: None };
            cutter.addresses(maps, &mut out);
            out.judge();
        }
        if tokens.has(TextKind::Domain) || tokens.has(TextKind::Email) {
            cutter.map_names(maps);
        }
        // Domains and e-mail addresses come first, while their maps are there.
        for kind in TextKind::ALL.into_iter().filter(|&kind| tokens.has(kind)) {
            let source = match kind {
                TextKind::Domain | TextKind::Hex => Some(cutter.folded),
                TextKind::Words => Some(cutter.text),
                TextKind::Email | TextKind::Url => None,
            };
            let (out, lengths) = (
                &mut Gathering { candidates, judge, kind: Some(kind), source },
                tokens.lengths(kind),
            );
            match kind {
                TextKind::Domain => cutter.domains(maps, lengths, out),
                TextKind::Email => cutter.emails(maps, lengths, out),
                TextKind::Url => cutter.urls(maps, lengths, out),
                TextKind::Hex => cutter.hex_digests(maps, lengths, out),
                TextKind::Words => cutter.words(maps, lengths, out),
            }
            out.judge();
        }
    }
}

#[derive(Clone, Copy)]
struct Cutter<'a, L> {
    lanes: L,
    text: &'a [u8],
    folded: &'a [u8],
    tokens: &'a Tokens,
}

/// The places that have one of `bits` from `least` to `most` places after them.
#[inline(always)]
fn followed_by(bits: u128, least: u32, most: u32) -> u128 {
    (least..=most).fold(0, |all, distance| all | bits >> distance)
}

impl<L: Lanes> Cutter<'_, L> {
    #[inline(always)]
    fn digits(self, stride: &Stride) -> u64 {
        self.lanes.find_range(stride, b'0', b'9')
    }

    #[inline(always)]
    fn hex_digits(self, stride: &Stride) -> u64 {
        self.digits(stride) | self.lanes.find_range(stride, b'a', b'f')
    }

    #[inline(always)]
    fn word_bytes(self, stride: &Stride) -> u64 {
        self.digits(stride)
            | self.lanes.find_range(stride, b'a', b'z')
            | self.lanes.find_byte(stride, b'_')
    }

    #[inline(always)]
    fn addresses(self, [digits, dots, colons]: &mut [Bitmap; 3], out: &mut Gathering<'_>) {
        let (Self { lanes, text, folded, tokens }, mut done) = (self, 0);
        let ipv4_prefixes: Vec<u32> = tokens.ipv4_prefixes().collect();
        let ipv6_prefixes: Vec<u32> = tokens.ipv6_prefixes().collect();
        let add_ipv4 = |address: u32, token: Range<usize>, out: &mut Gathering<'_>| {
            for &prefix in &ipv4_prefixes {
                out.add_number(ipv4_key(address, prefix), token.clone());
            }
        };
        digits.fill(
            folded,
            #[inline(always)]
            |stride, _| self.digits(stride),
        );
        dots.fill(
            folded,
            #[inline(always)]
            |stride, index| {
                lanes.find_byte(stride, b'.') & digits.before(index) & digits.after(index)
            },
        );
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |_, index| {
                let dots = dots.pair(index);
                let first_of_three = dots & followed_by(dots & followed_by(dots, 2, 4), 2, 4);
                digits.stride(index)
                    & !digits.before(index)
                    & followed_by(first_of_three, 1, 3) as u64
            },
            #[inline(always)]
            |start| {
                if let Some((address, end)) = ipv4_at(text, start) {
                    add_ipv4(address, start..end, out);
                    out.judge_if_full();
                }
            },
        );

        colons.fill(
            folded,
            #[inline(always)]
            |stride, _| lanes.find_byte(stride, b':'),
        );
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |_, index| {
                // An IPv6 address has two colons together, or six with short groups between them.
                let colons = colons.pair(index);
                let mut first_of_many = colons;
                for _ in 1..6 {
                    first_of_many = colons & followed_by(first_of_many, 2, 5);
                }
                (colons & colons >> 1 | first_of_many) as u64
            },
            #[inline(always)]
            |colon| {
                if colon < done {
                    return;
                }
                let is_part = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
                done = end_of(text, colon, is_part);
                // The colon may be that of a label, as in `ip:2001:db8:0:0:0:0:0:1`.
                let Some((address, token)) =
                    ipv6_around(text, colon).or_else(|| ipv6_around(text, colon + 1))
                else {
                    return;
                };
                match address.to_ipv4_mapped() {
                    Some(_) if text[token.clone()].contains(&b'.') => {}
                    Some(address) => add_ipv4(address.to_bits(), token, out),
                    None => {
                        for &prefix in &ipv6_prefixes {
                            let key = out.build(&[&ipv6_key(address, prefix)]);
                            out.add(key, token.clone());
                        }
                    }
                }
                out.judge_if_full();
            },
        );
    }

    /// Marks the bytes of labels, the dots between two labels, and both.
    #[inline(always)]
    fn map_names(self, [labels, dots, names]: &mut [Bitmap; 3]) {
        let Self { lanes, folded, .. } = self;
        labels.fill(
            folded,
            #[inline(always)]
            |stride, _| self.word_bytes(stride) | lanes.find_byte(stride, b'-'),
        );
        dots.fill(
            folded,
            #[inline(always)]
            |stride, index| {
                lanes.find_byte(stride, b'.') & labels.before(index) & labels.after(index)
            },
        );
        names.fill(
            folded,
            #[inline(always)]
            |_, index| labels.stride(index) | dots.stride(index),
        );
    }

    /// `end`, or less if the name before it ends with marks.
    #[inline(always)]
    fn trimmed_end(self, end: usize) -> usize {
        end - self.text[..end].iter().rev().take_while(|byte| matches!(byte, b'-' | b'_')).count()
    }

    #[inline(always)]
    fn domains(self, [labels, dots, _]: &[Bitmap; 3], lengths: Lengths, out: &mut Gathering<'_>) {
        let Self { lanes, text, folded, .. } = self;
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |stride, index| lanes.find_range(stride, b'a', b'z') & dots.before(index),
            #[inline(always)]
            |top| {
                let end = labels.run_end(top);
                if dots.has(end) {
                    return;
                }
                let (end, mut start) = (self.trimmed_end(end), top);
                while dots.has(start - 1) && end - start < lengths.longest {
                    start = labels.run_start(start - 1);
                    let first = end_of(text, start, |&byte| byte == b'-');
                    if lengths.has(end - first) {
                        out.add(first..end, first..end);
                    }
                }
                out.judge_if_full();
            },
        );
    }

    #[inline(always)]
    fn emails(self, [labels, _, names]: &[Bitmap; 3], lengths: Lengths, out: &mut Gathering<'_>) {
        let Self { lanes, text, folded, .. } = self;
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |stride, index| lanes.find_byte(stride, b'@') & labels.after(index),
            #[inline(always)]
            |at| {
                let end = self.trimmed_end(names.run_end(at + 1));
                if let Some(start) =
                    mailbox_start(text, at).filter(|start| lengths.has(end - start))
                {
                    let key = out.build(&[&text[start..at], &folded[at..end]]);
                    out.add(key, start..end);
                    out.judge_if_full();
                }
            },
        );
    }

    #[inline(always)]
    fn urls(self, [slashes, ..]: &mut [Bitmap; 3], lengths: Lengths, out: &mut Gathering<'_>) {
        /// The marks of a sentence that may stand between a URL and what shows that it has ended.
        const TRAILING_BYTES: usize = 8;
        /// Each place where a URL may end costs a hash of it, so only so many of the first and of
        /// the last are tried.
        const ENDS: usize = 12;
        let (Self { lanes, text, folded, .. }, mut ends) = (self, Vec::new());
        slashes.fill(
            folded,
            #[inline(always)]
            |stride, _| lanes.find_byte(stride, b'/'),
        );
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |stride, index| {
                lanes.find_byte(stride, b':')
                    & slashes.after(index)
                    & (slashes.pair(index) >> 2) as u64
            },
            #[inline(always)]
            |colon| {
                let Some(start) = scheme_start(text, colon) else { return };
                let length = url_reach(
                    &text[start..text.len().min(start + lengths.longest + TRAILING_BYTES)],
                );
                let key = out.build(&[&text[start..start + length]]);
                let (host_end, mut may_end) =
                    (fold_url(&mut out.candidates.built[key.clone()]), false);
                ends.clear();
                for end in (colon + 4..=start + length).rev() {
                    may_end = match text[end] {
                        // The first bytes of quotes, dashes and the marks of East Asian text are among these.
                        b',' | b';' | b')' | b']' | b'}' | b'\'' | b'|' | 0xE2 | 0xE3 | 0xEF => {
                            true
                        }
                        b'.' | b':' | b'!' | b'?' => may_end,
                        other => is_never_in_url(other),
                    };
                    if may_end && lengths.has(url_key_bytes(&text[start..end], host_end)) {
                        ends.push(end);
                    }
                }
                if ends.len() > 2 * ENDS {
                    ends.drain(ENDS..ends.len() - ENDS);
                }
                for &end in &ends {
                    let key_bytes = url_key_bytes(&text[start..end], host_end);
                    out.add(key.start..key.start + key_bytes, start..end);
                }
                out.judge_if_full();
            },
        );
    }

    #[inline(always)]
    fn hex_digests(
        self,
        [digits, ..]: &mut [Bitmap; 3],
        lengths: Lengths,
        out: &mut Gathering<'_>,
    ) {
        let Self { lanes, folded, .. } = self;
        digits.fill(
            folded,
            #[inline(always)]
            |stride, _| self.hex_digits(stride),
        );
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |_, index| {
                let mut first_of_32 = digits.pair(index);
                for distance in [1, 2, 4, 8, 16] {
                    first_of_32 &= first_of_32 >> distance;
                }
                first_of_32 as u64 & !digits.before(index)
            },
            #[inline(always)]
            |start| {
                let end = digits.run_end(start);
                let word = if folded[..start].ends_with(b"0x") { start - 2 } else { start };
                if lengths.has(end - start)
                    && !follows_word(folded, word)
                    && !word_goes_on(folded, end)
                {
                    out.add(start..end, start..end);
                    out.judge_if_full();
                }
            },
        );
    }

    #[inline(always)]
    fn words(self, [words, lasts, _]: &mut [Bitmap; 3], lengths: Lengths, out: &mut Gathering<'_>) {
        let Self { lanes, text, folded, tokens } = self;
        words.fill(
            folded,
            #[inline(always)]
            |stride, _| self.word_bytes(stride),
        );
        if !text.is_ascii() {
            for_each_anchor(
                lanes,
                folded,
                #[inline(always)]
                |stride, _| lanes.find_range(stride, 0xC2, 0xF4),
                |at| {
                    let character = text[at..at + 4]
                        .utf8_chunks()
                        .next()
                        .and_then(|it| it.valid().chars().next());
                    let bytes =
                        character.filter(|&it| is_word_character(it)).map_or(0, char::len_utf8);
                    (at..at + bytes).for_each(|at| words.set(at));
                },
            );
        }
        lasts.fill(
            folded,
            #[inline(always)]
            |_, index| words.stride(index) & !words.after(index),
        );
        let (least, greatest) = tokens.first_bytes().into_inner();
        for_each_anchor(
            lanes,
            folded,
            #[inline(always)]
            |stride, index| {
                words.stride(index)
                    & !words.before(index)
                    & lanes.find_range(stride, least, greatest)
            },
            #[inline(always)]
            |start| {
                let (mut words_left, mut from) = (tokens.most_words(), start);
                while words_left > 0 && from - start < lengths.longest {
                    let ends = lasts.from(from);
                    let mut wanted = ends & lengths.remainders;
                    while wanted != 0 {
                        let end = from + wanted.trailing_zeros() as usize + 1;
                        let earlier = ends & ((1 << wanted.trailing_zeros()) - 1);
                        if earlier.count_ones() >= words_left || end - start > lengths.longest {
                            break;
                        }
                        out.add(start..end, start..end);
                        wanted &= wanted - 1;
                    }
                    (words_left, from) =
                        (words_left.saturating_sub(ends.count_ones()), from + STRIDE);
                }
                out.judge_if_full();
            },
        );
    }
}
