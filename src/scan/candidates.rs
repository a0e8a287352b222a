//! The tokens of a text that might be entries, gathered for the batch path.

use std::ops::Range;

use crate::key::{Eight, Key, Keys, TextKind};

/// So many fill the prefetch pipeline, and stay in the cache.
const MOST_CANDIDATES: usize = 2048;

/// Two positions, in a text that is far below 4 GiB.
#[derive(Clone, Copy)]
pub(super) struct Span(u32, u32);

impl Span {
    #[inline(always)]
    pub(super) fn range(self) -> Range<usize> {
        self.0 as usize..self.1 as usize
    }
}

impl From<Range<usize>> for Span {
    #[inline(always)]
    fn from(range: Range<usize>) -> Self {
        Self(range.start as u32, range.end as u32)
    }
}

#[derive(Default)]
pub(super) struct Candidates {
    /// The keys of IPv4 ranges, and the token that each is for.
    pub(super) numbers: Vec<u64>,
    pub(super) number_tokens: Vec<Span>,
    /// Likewise for all others.
    pub(super) texts: Vec<Span>,
    pub(super) text_tokens: Vec<Span>,
    /// The bytes of those keys that stand in no text as they are.
    pub(super) built: Vec<u8>,
}

/// What becomes of the candidates of a kind, which is `None` for addresses. The bytes are those that
/// their keys point into.
pub(super) type Judge<'a> = &'a mut dyn FnMut(Option<TextKind>, &Candidates, &[u8]);

/// Takes the candidates of one kind.
pub(super) struct Gathering<'a> {
    pub(super) candidates: &'a mut Candidates,
    pub(super) judge: Judge<'a>,
    pub(super) kind: Option<TextKind>,
    /// The text that the keys stand in, unless they are built.
    pub(super) source: Option<&'a [u8]>,
}

impl Gathering<'_> {
    #[inline(always)]
    pub(super) fn add_number(&mut self, key: u64, token: Range<usize>) {
        self.candidates.numbers.push(key);
        self.candidates.number_tokens.push(token.into());
    }

    #[inline(always)]
    pub(super) fn add(&mut self, key: Range<usize>, token: Range<usize>) {
        self.candidates.texts.push(key.into());
        self.candidates.text_tokens.push(token.into());
    }

    /// Copies the bytes of a key, and gives their place.
    #[inline(always)]
    pub(super) fn build(&mut self, parts: &[&[u8]]) -> Range<usize> {
        let (start, built) = (self.candidates.built.len(), &mut self.candidates.built);
        parts.iter().for_each(|part| built.extend_from_slice(part));
        start..built.len()
    }

    #[inline(always)]
    pub(super) fn judge_if_full(&mut self) {
        let Candidates { numbers, texts, built, .. } = &*self.candidates;
        if numbers.len() + texts.len() + built.len() / 64 >= MOST_CANDIDATES {
            self.judge();
        }
    }

    #[inline(never)]
    pub(super) fn judge(&mut self) {
        (self.judge)(self.kind, self.candidates, self.source.unwrap_or(&self.candidates.built));
        let Candidates { numbers, number_tokens, texts, text_tokens, built } =
            &mut *self.candidates;
        numbers.clear();
        built.clear();
        [number_tokens, texts, text_tokens].into_iter().for_each(Vec::clear);
    }
}

/// Parts of some bytes, as a batch.
#[derive(Clone, Copy)]
pub(super) struct Spans<'a>(pub(super) &'a [u8], pub(super) &'a [Span]);

impl Keys for Spans<'_> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.1.len()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        Some(&self.0[self.1[index].range()])
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        let spans = &self.1[start..start + 8];
        Eight::texts(
            u8::MAX,
            #[inline(always)]
            |lane| &self.0[spans[lane].range()],
        )
    }
}
