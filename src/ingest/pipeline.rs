//! The ordered, bounded pipeline: readers, a pool of workers, and the caller as the sink.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, bounded, select};

use super::batch::{Batch, Summary};
use super::chunks::Fault;
use super::csv::CsvHeader;
use super::extract::Extractor;
use super::parts::Parts;
use super::reader::{Item, Job, Readers};
use super::rule::{Fields, Rule};
use super::source::{Source, Watch};
use super::tally::{Survey, Tally};
use super::turns::Turns;
use crate::error::{Error, Result};

/// How often a run on a pipe looks for a [`Event::Warning`] to give. One that ends sooner has its
/// summary and its errors to go by.
const WARN_EVERY: Duration = Duration::from_secs(2);

/// How long the input is silent before each [`Event::Idle`].
const IDLE_AFTER: Duration = Duration::from_millis(50);

/// What each further reader may hold before its input's turn, and what all may.
const AHEAD_BYTES: usize = 96 << 20;
const MOST_AHEAD_BYTES: usize = 512 << 20;

/// The parts that may be read before their turn, however little they hold.
const AHEAD_PARTS: usize = 256;

/// What the sink of [`Ingest::run`] is given, in the input's order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a, T> {
    /// The name of the input that all up to the next such event comes from.
    Input(Arc<str>),
    /// No more of an input can be read, in a run that goes on [past failures](Ingest::past_failures).
    Failed(Error),
    /// The header of a CSV input, before its batches.
    Header(Arc<CsvHeader>),
    /// Records, and what the worker made of them.
    Batch(&'a mut Batch, T),
    /// Every whole record read so far has been given, and none has come for 50 ms.
    Idle,
    /// The input is a pipe, whose end may never come, and something is amiss: a field that no
    /// record has, a malformed record, a time that cannot be read, or lines that are held back.
    /// Each is told once, within seconds. Of any input, it tells at the end of a field that no
    /// record had and that was allowed to be missing.
    Warning(String),
}

/// A run over some inputs, whose results come as if it read one after another.
#[derive(Debug)]
pub struct Ingest {
    sources: Vec<Source>,
    rule: Rule,
    threads: NonZeroUsize,
    total_bytes: Option<u64>,
    passes_failures: bool,
    watch: Watch,
}

impl Ingest {
    /// Checks the rule, and that each file is there, before anything is read.
    pub fn new(sources: Vec<Source>, rule: Rule) -> Result<Self> {
        rule.check()?;
        let sources = sources.into_iter().map(|source| source.expanded(&rule));
        let sources: Vec<_> = sources.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let sizes = sources.iter().map(Source::size).collect::<Result<Vec<_>>>()?;
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            sources,
            rule,
            threads,
            total_bytes: sizes.into_iter().sum(),
            passes_failures: false,
            watch: Watch::default(),
        })
    }

    /// The number of workers; by default one per core. The results do not depend on it.
    #[must_use]
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Ends an input that is a pipe, as if its writer had closed it, once `should_end` says so. That
    /// is asked before each read and every 50 ms, and is given how long the pipe has been silent.
    /// All that was read by then still reaches the sink. It applies on Unix only.
    #[must_use]
    pub fn until(mut self, should_end: impl Fn(Duration) -> bool + Send + Sync + 'static) -> Self {
        self.watch.should_end = Some(Box::new(should_end));
        self
    }

    /// On a pipe that falls quiet, ends a record of several lines within a second rather than wait
    /// for the next to start. Lines that would have gone on with it then have no key.
    #[must_use]
    pub fn promptly(mut self) -> Self {
        self.watch.is_prompt = true;
        self
    }

    /// Has [`run`](Self::run) go on with the next input when one cannot be read to its end.
    #[must_use]
    pub fn past_failures(self) -> Self {
        Self { passes_failures: true, ..self }
    }

    /// The stored size of all inputs, if all are regular files. See [`Batch::input_position`].
    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }

    /// Runs `work` on each batch in a worker, and then `sink` on this thread, until the inputs end
    /// or `sink` breaks or fails. A fault in an input is returned after the records before it have
    /// been given, and so is a field that no record had.
    ///
    /// If it stops early while a reader is waiting on a pipe, that thread ends with its read.
    pub fn run<T: Send + 'static, E: From<Error>>(
        self,
        work: impl Fn(&mut Batch) -> T + Sync,
        mut sink: impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
    ) -> Result<Summary, E> {
        let Self { sources, rule, threads, total_bytes, passes_failures, watch } = self;
        let extractor = Arc::new(Extractor::new(rule));
        let most_lent = 3 * threads.get() + 3;
        let ((announce, announced), (send_job, jobs)) =
            (bounded(AHEAD_PARTS), bounded::<Job<T>>(most_lent));
        let has_row_groups = matches!(extractor.rule.fields, Fields::Parquet(_));
        let reader_count =
            if has_row_groups { threads.get() } else { threads.get().min(sources.len()) };
        let turns = Stopping(Arc::new(Turns::new(most_lent)));
        let readers = Arc::new(Readers {
            parts: Mutex::new((Parts::new(sources), 0)),
            announced: announce,
            jobs: send_job,
            turns: turns.0.clone(),
            extractor: extractor.clone(),
            watch: Arc::new(watch),
            ahead_bytes: MOST_AHEAD_BYTES.min(AHEAD_BYTES * reader_count.saturating_sub(1)),
        });
        for readers in std::iter::repeat_n(readers, reader_count) {
            thread::Builder::new()
                .spawn(move || readers.read_parts())
                .map_err(Error::io("a new thread"))?;
        }
        let turns = &*turns.0;

        thread::scope(|scope| {
            // Dropped when the sink stops, which frees the workers even if a reader is blocked.
            let (_running, stopped) = bounded::<()>(0);
            for _ in 0..threads.get() {
                let (stopped, jobs, extractor, work) =
                    (stopped.clone(), jobs.clone(), &extractor, &work);
                let worker = move || {
                    while let Some((mut batch, done)) =
                        select! { recv(jobs) -> job => job.ok(), recv(stopped) -> _ => None }
                    {
                        let (survey, made) = prepare(&mut batch, extractor, work);
                        if batch.ahead_bytes > 0 {
                            batch.shed();
                            let bytes = batch.memory();
                            turns.charge(&mut batch, bytes);
                        }
                        // If the sink has stopped, nobody wants the result.
                        let _ = done.send((batch, survey, made));
                    }
                };
                thread::Builder::new()
                    .spawn_scoped(scope, worker)
                    .map_err(Error::io("a new thread"))?;
            }

            let (mut tally, mut warned_at) = (Tally::default(), Instant::now());
            let (mut items, mut failed) = (None, None);
            loop {
                let mut flow = match next_item(&announced, &mut items, turns) {
                    Err(RecvTimeoutError::Timeout) => sink(Event::Idle)?,
                    Err(RecvTimeoutError::Disconnected) => break,
                    Ok(Item::Opened(origin, header)) => {
                        begin_part(&mut tally, origin, header, &mut sink)?
                    }
                    Ok(Item::Batch(done)) => {
                        // A worker has panicked, and the scope passes that on.
                        let Ok((mut batch, survey, made)) = done.recv() else {
                            return Ok(tally.summary);
                        };
                        let flow = match is_same_input(&failed, &batch.origin) {
                            true => ControlFlow::Continue(()),
                            false => deliver(
                                &mut tally,
                                &extractor.rule,
                                &mut batch,
                                (survey, made),
                                &mut sink,
                            )?,
                        };
                        batch.discard();
                        turns.give_back(batch);
                        flow
                    }
                    Ok(Item::Holding(origin, why)) => {
                        tally.hold(&origin, why);
                        ControlFlow::Continue(())
                    }
                    Ok(Item::Panicked(panic)) => std::panic::resume_unwind(panic),
                    Ok(Item::Failed(origin, fault)) => {
                        tally.fail(origin, fault);
                        ControlFlow::Continue(())
                    }
                };
                if let Some((origin, error)) = tally
                    .failure
                    .take()
                    .filter(|(origin, _)| flow.is_continue() && !is_same_input(&failed, origin))
                {
                    if !passes_failures {
                        return Err(error.into());
                    }
                    (failed, flow) = (Some(origin), sink(Event::Failed(error))?);
                }
                if total_bytes.is_none() && flow.is_continue() && warned_at.elapsed() >= WARN_EVERY
                {
                    warned_at = Instant::now();
                    for concern in tally.new_concerns(&extractor.rule) {
                        if flow.is_continue() {
                            flow = sink(Event::Warning(concern))?;
                        }
                    }
                }
                if flow.is_break() {
                    return Ok(tally.summary);
                }
            }
            tally.last_concern(&extractor.rule).map(|it| sink(Event::Warning(it))).transpose()?;
            Ok(tally.finish(&extractor.rule)?)
        })
    }

    /// Like [`run`](Self::run) with no other thread, which is quicker for a few records. The sink
    /// gets no [`Event::Idle`] or [`Event::Warning`], since this thread also waits for the input.
    pub fn run_on_this_thread<T, E: From<Error>>(
        self,
        work: impl Fn(&mut Batch) -> T,
        mut sink: impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
    ) -> Result<Summary, E> {
        let (extractor, watch) = (Extractor::new(self.rule), Arc::new(self.watch));
        let (mut tally, mut batch) = (Tally::default(), Batch::default());
        let mut parts = Parts::new(self.sources);
        while let Some(part) = parts.next(&extractor.rule) {
            let origin = part.origin.clone();
            let opened = part.open(&extractor.rule, &watch, &mut |_| ());
            let mut part = opened.map_err(|fault| tally.error(&origin, fault))?;
            let mut flow = begin_part(&mut tally, origin.clone(), part.header.clone(), &mut sink)?;
            while flow.is_continue()
                && part
                    .next(&mut batch, &mut |_| ())
                    .map_err(|fault| tally.error(&origin, fault))?
            {
                let prepared = prepare(&mut batch, &extractor, &work);
                flow = deliver(&mut tally, &extractor.rule, &mut batch, prepared, &mut sink)?;
                if let Some((_, error)) = tally.failure.take().filter(|_| flow.is_continue()) {
                    return Err(error.into());
                }
                batch.discard();
            }
            if flow.is_break() {
                return Ok(tally.summary);
            }
        }
        Ok(tally.finish(&extractor.rule)?)
    }
}

/// Frees the readers however the run ends.
struct Stopping(Arc<Turns>);

impl Drop for Stopping {
    fn drop(&mut self) {
        self.0.stop();
    }
}

/// The next item of the `current` part, or once that has ended, of the next.
fn next_item<T>(
    announced: &Receiver<Receiver<Item<T>>>,
    current: &mut Option<Receiver<Item<T>>>,
    turns: &Turns,
) -> Result<Item<T>, RecvTimeoutError> {
    loop {
        match current.as_ref().map(|items| items.recv_timeout(IDLE_AFTER)) {
            None => *current = Some(announced.recv_timeout(IDLE_AFTER)?),
            Some(Err(RecvTimeoutError::Disconnected)) => {
                *current = None;
                turns.next_part();
            }
            Some(item) => return item,
        }
    }
}

/// A worker's part of a batch.
fn prepare<T>(
    batch: &mut Batch,
    extractor: &Extractor,
    work: impl Fn(&mut Batch) -> T,
) -> (Survey, T) {
    extractor.parse(batch);
    (Survey::of(batch, &extractor.rule), work(batch))
}

/// Two inputs may have one name, but each has its own copy of it.
fn is_same_input(known: &Option<Arc<str>>, origin: &Arc<str>) -> bool {
    known.as_ref().is_some_and(|known| Arc::ptr_eq(known, origin))
}

fn begin_part<T, E>(
    tally: &mut Tally,
    origin: Arc<str>,
    header: Option<Arc<CsvHeader>>,
    sink: &mut impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
) -> Result<ControlFlow<()>, E> {
    if is_same_input(&tally.origin.replace(origin.clone()), &origin) {
        return Ok(ControlFlow::Continue(()));
    }
    (tally.lines, tally.holding) = (header.as_ref().map_or(0, |header| header.lines), None);
    match (sink(Event::Input(origin))?, header) {
        (ControlFlow::Continue(()), Some(header)) => sink(Event::Header(header)),
        (flow, _) => Ok(flow),
    }
}

/// Gives the sink the next batch. If the input cannot be read past it, the tally then has that failure.
fn deliver<T, E>(
    tally: &mut Tally,
    rule: &Rule,
    batch: &mut Batch,
    (survey, made): (Survey, T),
    sink: &mut impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
) -> Result<ControlFlow<()>, E> {
    tally.add(batch, survey, rule);
    if let Some(reason) = batch.parsed.fault.take() {
        let fault = if tally.lines == 0 { Fault::InFile } else { Fault::AtRecord };
        tally.fail(batch.origin.clone(), fault(reason));
    }
    sink(Event::Batch(batch, made))
}
