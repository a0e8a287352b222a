//! The ordered, bounded pipeline: one reader, a pool of workers, and the caller as the sink.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, bounded, select, unbounded};

use super::batch::Batch;
use super::chunks::{Chunker, Fault};
use super::csv::CsvHeader;
use super::extract::Extractor;
use super::reader::{Item, Job, Reader};
use super::rule::Rule;
use super::source::{Source, Watch};
use super::tally::{Summary, Survey, Tally};
use crate::error::{Error, Result};

/// How often a run on a pipe looks for a [`Event::Warning`] to give. One that ends sooner has its
/// summary and its errors to go by.
const WARN_EVERY: Duration = Duration::from_secs(2);

/// How long the input is silent before each [`Event::Idle`].
const IDLE_AFTER: Duration = Duration::from_millis(50);

/// What the sink of [`Ingest::run`] is given, in the input's order.
#[derive(Debug)]
#[non_exhaustive]
pub enum Event<'a, T> {
    /// The header of a CSV input, before its batches.
    Header(Arc<CsvHeader>),
    /// Records, and what the worker made of them.
    Batch(&'a mut Batch, T),
    /// Every whole record read so far has been given, and none has come for 50 ms.
    Idle,
    /// The input is a pipe, whose end may never come, and something is amiss: a field that no
    /// record has, a malformed record, a time that cannot be read, or lines that are held back.
    /// Each is told once, within seconds.
    Warning(String),
}

/// A run over some inputs, one after another.
#[derive(Debug)]
pub struct Ingest {
    sources: Vec<Source>,
    rule: Rule,
    threads: NonZeroUsize,
    total_bytes: Option<u64>,
    watch: Watch,
}

impl Ingest {
    /// Checks the rule, and that each file is there, before anything is read.
    pub fn new(sources: Vec<Source>, rule: Rule) -> Result<Self> {
        rule.check()?;
        let sizes = sources.iter().map(Source::size).collect::<Result<Vec<_>>>()?;
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self {
            sources,
            rule,
            threads,
            total_bytes: sizes.into_iter().sum(),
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

    /// The stored size of all inputs, if all are regular files. See [`Batch::input_position`].
    pub fn total_bytes(&self) -> Option<u64> {
        self.total_bytes
    }

    /// Runs `work` on each batch in a worker, and then `sink` on this thread, until the inputs end
    /// or `sink` breaks or fails. A fault in an input is returned after the records before it have
    /// been given, and so is a field that no record had.
    ///
    /// If it stops early while the reader is waiting on a pipe, that thread ends with its read.
    pub fn run<T: Send + 'static, E: From<Error>>(
        self,
        work: impl Fn(&mut Batch) -> T + Sync,
        mut sink: impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
    ) -> Result<Summary, E> {
        let Self { sources, rule, threads, total_bytes, watch } = self;
        let extractor = Arc::new(Extractor::new(rule));
        // The channels are bounded by the number of batches, which only the reader creates.
        let ((send_item, items), (send_job, jobs), (recycle, recycled)) =
            (unbounded(), unbounded::<Job<T>>(), unbounded());
        let reader =
            Reader::new(send_item, send_job, recycled, 2 * threads.get() + 2, extractor.clone());
        let reader = thread::Builder::new()
            .spawn(move || reader.read_all(sources, &Arc::new(watch)))
            .map_err(Error::io("a new thread"))?;

        thread::scope(|scope| {
            // Dropped when the sink stops, which frees the workers even if the reader is blocked.
            let (_running, stopped) = bounded::<()>(0);
            for _ in 0..threads.get() {
                let (stopped, jobs, extractor, work) =
                    (stopped.clone(), jobs.clone(), &extractor, &work);
                let worker = move || {
                    while let Some((mut batch, done)) =
                        select! { recv(jobs) -> job => job.ok(), recv(stopped) -> _ => None }
                    {
                        let (survey, made) = prepare(&mut batch, extractor, work);
                        // If the sink has stopped, nobody wants the result.
                        let _ = done.send((batch, survey, made));
                    }
                };
                thread::Builder::new()
                    .spawn_scoped(scope, worker)
                    .map_err(Error::io("a new thread"))?;
            }

            let (mut tally, mut warned_at) = (Tally::default(), Instant::now());
            loop {
                let mut flow = match items.recv_timeout(IDLE_AFTER) {
                    Err(RecvTimeoutError::Timeout) => sink(Event::Idle)?,
                    Err(RecvTimeoutError::Disconnected) => break,
                    Ok(Item::Opened(header)) => begin_input(&mut tally, header, &mut sink)?,
                    Ok(Item::Batch(done)) => {
                        // A worker has panicked, and the scope passes that on.
                        let Ok((mut batch, survey, made)) = done.recv() else {
                            return Ok(tally.summary);
                        };
                        let flow = deliver(&mut tally, &mut batch, (survey, made), &mut sink)?;
                        // The reader may have finished.
                        let _ = recycle.send(batch);
                        flow
                    }
                    Ok(Item::Holding(origin, why)) => {
                        tally.hold(&origin, why);
                        ControlFlow::Continue(())
                    }
                    Ok(Item::Failed(origin, fault)) => {
                        return Err(tally.error(&origin, fault).into());
                    }
                };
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
            // A panic in a caller's reader must not pass for the end of the input.
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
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
        for source in self.sources {
            batch.origin = source.name.clone();
            let opened = Chunker::open(source, &extractor.rule, &watch, &mut |_| ());
            let mut chunker;
            (chunker, batch.header) = opened.map_err(|fault| tally.error(&batch.origin, fault))?;
            let mut flow = begin_input(&mut tally, batch.header.clone(), &mut sink)?;
            while flow.is_continue()
                && chunker
                    .next(&mut batch.chunk, &mut |_| ())
                    .map_err(|fault| tally.error(&batch.origin, fault))?
            {
                batch.input_position = watch.position.load(Relaxed);
                let prepared = prepare(&mut batch, &extractor, &work);
                flow = deliver(&mut tally, &mut batch, prepared, &mut sink)?;
            }
            if flow.is_break() {
                return Ok(tally.summary);
            }
        }
        Ok(tally.finish(&extractor.rule)?)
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

fn begin_input<T, E>(
    tally: &mut Tally,
    header: Option<Arc<CsvHeader>>,
    sink: &mut impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
) -> Result<ControlFlow<()>, E> {
    (tally.lines, tally.holding) = (header.as_ref().map_or(0, |header| header.lines), None);
    header.map_or(Ok(ControlFlow::Continue(())), |header| sink(Event::Header(header)))
}

/// Gives the sink the next batch, and empties it for its next use.
fn deliver<T, E: From<Error>>(
    tally: &mut Tally,
    batch: &mut Batch,
    (survey, made): (Survey, T),
    sink: &mut impl FnMut(Event<'_, T>) -> Result<ControlFlow<()>, E>,
) -> Result<ControlFlow<()>, E> {
    tally.add(batch, survey);
    let flow = sink(Event::Batch(batch, made))?;
    batch.chunk.buffer.clear();
    match batch.parsed.fault.take().filter(|_| flow.is_continue()) {
        Some(reason) => Err(tally.error(&batch.origin, Fault::AtRecord(reason)).into()),
        None => Ok(flow),
    }
}
