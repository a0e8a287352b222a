//! Asking filters for the tokens of texts.

use std::cell::Cell;
use std::fmt;
use std::ops::Range;

use super::candidates::{Candidates, Span, Spans};
use super::forms::kind_of;
use super::texts::for_each_text;
use super::tokenizer::Tokenizer;
use crate::bulk::{self, TASK_KEYS, try_each_task};
use crate::error::{Error, Result};
use crate::filter::Filter;
use crate::hash::{Digests, KeyHasher};
use crate::key::{Canonical, Key, Keys, TextKind, Tokens, window};
use crate::probe::check_one_answer_per_key;

/// So much text is cut at once: it stays in the cache, and has enough tokens to fill the pipeline.
const WINDOW_BYTES: usize = 64 << 10;

/// Positions are kept in 32 bits.
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A token that a filter holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// The position of its text in the batch.
    pub index: usize,
    /// The position of the filter among the scanner's.
    pub filter: usize,
    /// The token as it is written. Of a subdomain, it is the part that is listed.
    pub token: Vec<u8>,
    /// Where that is in its text, unless the text is one part of a structured key.
    pub span: Option<Range<usize>>,
}

/// Finds the entries of filters of tokens anywhere in texts.
///
/// ```
/// use bloomline::{BloomFilter, Scanner, TokenList};
///
/// let mut list = TokenList::default();
/// list.read("192.0.2.0/24 ; a range")?;
/// list.read("bad[.]example")?;
/// let mut filter = BloomFilter::builder().tokens(true).build(100)?;
/// filter.insert_list(&list)?;
///
/// let hits = Scanner::new([&filter])?.hits(["from 192.0.2.7:443", "notbad.example", "to WWW.Bad.example"])?;
/// let found: Vec<_> = hits.iter().map(|hit| (hit.index, &hit.token[..])).collect();
/// assert_eq!(found, [(0, &b"192.0.2.7"[..]), (2, b"Bad.example")]);
/// # Ok::<(), bloomline::Error>(())
/// ```
pub struct Scanner<F> {
    filters: Vec<Listed<F>>,
    /// One for each distinct hashing.
    hashers: Vec<KeyHasher>,
    /// Those of all the filters.
    tokens: Tokens,
}

struct Listed<F> {
    filter: F,
    hasher: usize,
    tokens: Tokens,
}

#[derive(Default)]
struct Scratch {
    tokenizer: Tokenizer,
    /// For each text in the tokenizer, its start there, its key's position, and whether it is all of that key.
    texts: Vec<(usize, usize, bool)>,
    /// For the runs that follow escapes.
    second: Tokenizer,
    asking: Asking,
}

#[derive(Default)]
struct Asking {
    digests: Digests,
    found: Vec<bool>,
    /// The start and the end of each token that was found, and its filter.
    hits: Vec<(u32, u32, u32)>,
}

thread_local! {
    static SPARE: Cell<Option<Box<Scratch>>> = const { Cell::new(None) };
}

impl<F: Filter> Scanner<F> {
    /// Fails unless there is a filter, and each was built for [tokens](crate::Builder::tokens).
    pub fn new(filters: impl IntoIterator<Item = F>) -> Result<Self> {
        let mut scanner =
            Self { filters: Vec::new(), hashers: Vec::new(), tokens: Tokens::default() };
        for filter in filters {
            let (header, hashers) = (filter.header(), &mut scanner.hashers);
            header.spec.check_has_tokens("the filter")?;
            let known = hashers.iter().position(|hasher| hasher.hashing() == header.spec.hashing());
            let hasher = known.unwrap_or(hashers.len());
            hashers.extend(known.is_none().then(|| header.spec.hashing().hasher()).transpose()?);
            scanner.tokens |= header.tokens;
            scanner.filters.push(Listed { filter, hasher, tokens: header.tokens });
        }
        if scanner.filters.is_empty() {
            return Err(Error::InvalidParameter("a scan needs at least one filter".into()));
        }
        Ok(scanner)
    }

    /// Every hit in a batch, in the order of the texts, of the places in them, and of the filters.
    /// In a structured key each string and integer is scanned by itself. A text is at most 1 GiB.
    ///
    /// # Panics
    ///
    /// If a key is a [`Digest`](crate::Digest).
    pub fn hits(&self, texts: impl Keys) -> Result<Vec<Hit>> {
        let mut hits = Vec::new();
        self.for_each_hit(texts, &mut |index, filter, token, span| {
            hits.push(Hit { index, filter, token: token.into(), span })
        })?;
        Ok(hits)
    }

    /// Writes to `found` whether each text has a hit.
    ///
    /// # Panics
    ///
    /// If `found` is not as long as `texts`, or as [`hits`](Self::hits) does.
    #[track_caller]
    pub fn mark(&self, texts: impl Keys, found: &mut [bool]) -> Result<()> {
        check_one_answer_per_key(&texts, found);
        found.fill(false);
        self.for_each_hit(texts, &mut |index, _, _, _| found[index] = true)
    }

    /// [`mark`](Self::mark) on every thread of the current rayon pool. Small batches run on the calling thread.
    #[track_caller]
    pub fn par_mark(&self, texts: impl Keys + Sync, found: &mut [bool]) -> Result<()>
    where
        F: Sync,
    {
        check_one_answer_per_key(&texts, found);
        let workers = if found.len() > TASK_KEYS { bulk::workers() } else { 1 };
        let tasks = bulk::tasks(0..found.len()).zip(found.chunks_mut(TASK_KEYS));
        try_each_task(tasks, workers, |(positions, found)| {
            self.mark(window(&texts, positions), found)
        })
    }

    fn for_each_hit(&self, keys: impl Keys, visit: Visit<'_>) -> Result<()> {
        let (mut scratch, mut longest) = (SPARE.take().unwrap_or_default(), 0);
        for index in 0..keys.size() {
            let Some(key) = keys.key(index) else { continue };
            let (is_whole, mut outcome) = (matches!(key.canonical(), Canonical::Bytes(_)), Ok(()));
            for_each_text(key, |text| {
                longest = longest.max(text.len());
                if longest <= MAX_TEXT_BYTES && outcome.is_ok() {
                    scratch.texts.push((scratch.tokenizer.push(text), index, is_whole));
                    if scratch.tokenizer.text().len() >= WINDOW_BYTES {
                        outcome = self.scan_window(&mut scratch, visit);
                    }
                }
            });
            outcome?;
        }
        if longest > MAX_TEXT_BYTES {
            return Err(Error::InvalidParameter(format!(
                "a text of {longest} bytes is over the limit of 1 GiB"
            )));
        }
        self.scan_window(&mut scratch, visit)?;
        SPARE.set((longest <= WINDOW_BYTES).then_some(scratch));
        Ok(())
    }

    #[inline(never)]
    fn scan_window(
        &self,
        Scratch { tokenizer, texts, second, asking }: &mut Scratch,
        visit: Visit<'_>,
    ) -> Result<()> {
        self.cut_and_judge(tokenizer, &self.tokens, asking)?;
        if !tokenizer.after_escapes().is_empty() {
            self.scan_after_escapes(tokenizer, second, asking)?;
        }
        asking.hits.sort_unstable_by_key(|&(start, end, filter)| (start, !end, filter));
        asking.hits.dedup();
        let mut later = &texts[..];
        for (start, end, filter) in asking.hits.drain(..) {
            let (start, end) = (start as usize, end as usize);
            later = &later[later.iter().take_while(|text| text.0 <= start).count() - 1..];
            let (first, index, is_whole) = later[0];
            visit(
                index,
                filter as usize,
                &tokenizer.text()[start..end],
                is_whole.then(|| start - first..end - first),
            );
        }
        tokenizer.clear();
        texts.clear();
        Ok(())
    }

    /// Adds the hits in the runs that follow escapes, at their places in the text of `first`.
    fn scan_after_escapes(
        &self,
        first: &Tokenizer,
        second: &mut Tokenizer,
        asking: &mut Asking,
    ) -> Result<()> {
        let (runs, known) = (first.after_escapes(), asking.hits.len());
        let starts: Vec<_> =
            runs.iter().map(|run| second.push(&first.text()[run.clone()])).collect();
        self.cut_and_judge(second, &self.tokens.after_escapes(), asking)?;
        for (start, end, _) in &mut asking.hits[known..] {
            let run = starts.partition_point(|&it| it <= *start as usize) - 1;
            let moved = |at: u32| (runs[run].start + (at as usize - starts[run])) as u32;
            (*start, *end) = (moved(*start), moved(*end));
        }
        second.clear();
        Ok(())
    }

    fn cut_and_judge(
        &self,
        tokenizer: &mut Tokenizer,
        tokens: &Tokens,
        asking: &mut Asking,
    ) -> Result<()> {
        let mut outcome = Ok(());
        tokenizer.cut(self.hashers[0].backend, tokens, &mut |kind, candidates, bytes| {
            if outcome.is_ok() {
                outcome = self.judge(kind, candidates, bytes, asking);
            }
        });
        outcome
    }

    fn judge(
        &self,
        kind: Option<TextKind>,
        candidates: &Candidates,
        bytes: &[u8],
        asking: &mut Asking,
    ) -> Result<()> {
        let Candidates { numbers, number_tokens, texts, text_tokens, .. } = candidates;
        self.ask(None, &numbers[..], number_tokens, |_, _| true, asking)?;
        // The words `a.example` of `a.example.org` are spelt like the key of that domain.
        let is_of_its_kind = |index: usize, held: &Tokens| {
            let is_alone = TextKind::ALL.iter().filter(|&&kind| held.has(kind)).count() < 2;
            is_alone || kind.is_none_or(|kind| kind_of(&bytes[texts[index].range()]) == kind)
        };
        self.ask(kind, Spans(bytes, texts), text_tokens, is_of_its_kind, asking)
    }

    fn ask(
        &self,
        kind: Option<TextKind>,
        keys: impl Keys,
        tokens: &[Span],
        counts: impl Fn(usize, &Tokens) -> bool,
        Asking { digests, found, hits }: &mut Asking,
    ) -> Result<()> {
        found.resize(tokens.len(), false);
        for (number, hasher) in self.hashers.iter().enumerate().filter(|_| !tokens.is_empty()) {
            let holds_kind =
                |held: &Tokens| kind.map_or(held.has_addresses(), |kind| held.has(kind));
            let filters = (0..)
                .zip(&self.filters)
                .filter(|(_, it)| it.hasher == number && holds_kind(&it.tokens));
            for (turn, (filter, listed)) in filters.enumerate() {
                if turn == 0 {
                    digests.refill::<false>(hasher, &keys, |_| true);
                }
                listed.filter.ask(digests.first(tokens.len()), found)?;
                if bytemuck::cast_slice::<_, u8>(found).contains(&1) {
                    let held = (0..found.len())
                        .filter(|&index| found[index] && counts(index, &listed.tokens));
                    hits.extend(
                        held.map(|index| tokens[index].range())
                            .map(|it| (it.start as u32, it.end as u32, filter)),
                    );
                }
            }
        }
        Ok(())
    }
}

/// Takes the fields of a [`Hit`].
type Visit<'a> = &'a mut dyn FnMut(usize, usize, &[u8], Option<Range<usize>>);

impl<F> fmt::Debug for Scanner<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scanner").field("filters", &self.filters.len()).finish_non_exhaustive()
    }
}
