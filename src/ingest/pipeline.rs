//! The ordered, bounded pipeline: one reader, a pool of workers, and the caller as the sink.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, select, unbounded};

use super::batch::Batch;
use super::chunks::{Chunker, Fault};
use super::csv::CsvHeader;
use super::extract;
use super::rule::Rule;
use super::source::Source;
use super::tally::{Summary, Survey, Tally};
use crate::error::{Error, Result};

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
}

/// A run over some inputs, one after another.
#[derive(Debug)]
pub struct Ingest {
    sources: Vec<Source>,
    rule: Rule,
    threads: NonZeroUsize,
    total_bytes: Option<u64>,
}

/// What the reader tells the sink. A batch comes later, from a worker, on a channel of its own.
enum Item<T> {
    Opened,
    Header(Arc<CsvHeader>),
    Batch(Receiver<Done<T>>),
    Failed(Arc<str>, Fault),
}

type Job<T> = (Box<Batch>, Sender<Done<T>>);
type Done<T> = (Box<Batch>, Survey, T);

impl Ingest {
    /// Checks the rule, and that each file is there, before anything is read.
    pub fn new(sources: Vec<Source>, rule: Rule) -> Result<Self> {
        rule.check()?;
        let sizes = sources.iter().map(Source::size).collect::<Result<Vec<_>>>()?;
        let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
        Ok(Self { sources, rule, threads, total_bytes: sizes.into_iter().sum() })
    }

    /// The number of workers; by default one per core. The results do not depend on it.
    #[must_use]
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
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
        let Self { sources, rule, threads, .. } = self;
        // The channels are bounded by the number of batches, which only the reader creates.
        let ((send_item, items), (send_job, jobs), (recycle, recycled)) =
            (unbounded(), unbounded::<Job<T>>(), unbounded());
        let reader = Reader {
            items: send_item,
            jobs: send_job,
            recycled,
            spare: Vec::new(),
            most: 2 * threads.get() + 2,
            lent: 0,
        };
        let reader_rule = rule.clone();
        let reader = thread::Builder::new()
            .spawn(move || reader.read_all(sources, &reader_rule))
            .map_err(Error::io("a new thread"))?;
        let names = rule.names();

        thread::scope(|scope| {
            // Dropped when the sink stops, which frees the workers even if the reader is blocked.
            let (_running, stopped) = bounded::<()>(0);
            for _ in 0..threads.get() {
                let (stopped, jobs, rule, names, work) =
                    (stopped.clone(), jobs.clone(), &rule, &names, &work);
                let worker = move || {
                    while let Some((mut batch, done)) =
                        select! { recv(jobs) -> job => job.ok(), recv(stopped) -> _ => None }
                    {
                        extract::parse(&mut batch, rule, names);
                        let (survey, made) = (Survey::of(&batch, rule), work(&mut batch));
                        // If the sink has stopped, nobody wants the result.
                        let _ = done.send((batch, survey, made));
                    }
                };
                thread::Builder::new()
                    .spawn_scoped(scope, worker)
                    .map_err(Error::io("a new thread"))?;
            }

            let (mut tally, mut lines) = (Tally::default(), 0);
            loop {
                let flow = match items.recv_timeout(IDLE_AFTER) {
                    Err(RecvTimeoutError::Timeout) => sink(Event::Idle)?,
                    Err(RecvTimeoutError::Disconnected) => break,
                    Ok(Item::Opened) => {
                        lines = 0;
                        continue;
                    }
                    Ok(Item::Header(header)) => {
                        lines = header.lines;
                        sink(Event::Header(header))?
                    }
                    Ok(Item::Batch(done)) => {
                        // A worker has panicked, and the scope passes that on.
                        let Ok((mut batch, survey, made)) = done.recv() else {
                            return Ok(tally.summary);
                        };
                        batch.first_line = lines + 1;
                        lines += batch.parsed.lines;
                        tally.add(&batch, survey);
                        let flow = sink(Event::Batch(&mut batch, made))?;
                        batch.buffer.clear();
                        // The reader may have finished.
                        let _ = recycle.send(batch);
                        flow
                    }
                    Ok(Item::Failed(origin, fault)) => {
                        let (line, reason) = match fault {
                            Fault::AtRecord(reason) => (Some(lines + 1), reason),
                            Fault::InFile(reason) => (None, reason),
                        };
                        return Err(
                            Error::Input { origin: origin.to_string(), line, reason }.into()
                        );
                    }
                };
                if flow.is_break() {
                    return Ok(tally.summary);
                }
            }
            // A panic in a caller's reader must not pass for the end of the input.
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            Ok(tally.finish(&rule)?)
        })
    }
}

struct Reader<T> {
    items: Sender<Item<T>>,
    jobs: Sender<Job<T>>,
    recycled: Receiver<Box<Batch>>,
    #[expect(clippy::vec_box, reason = "they travel through channels boxed")]
    spare: Vec<Box<Batch>>,
    /// How many batches may be out at once, and how many are.
    most: usize,
    lent: usize,
}

impl<T> Reader<T> {
    fn read_all(mut self, sources: Vec<Source>, rule: &Rule) -> Option<()> {
        let position = Arc::new(AtomicU64::new(0));
        for source in sources {
            let origin = source.name.clone();
            self.items.send(Item::Opened).ok()?;
            match self.read(source, rule, &position) {
                Ok(sink_is_running) => sink_is_running?,
                Err(fault) => return self.items.send(Item::Failed(origin, fault)).ok(),
            }
        }
        Some(())
    }

    /// Gives `None` if the sink has stopped.
    fn read(
        &mut self,
        source: Source,
        rule: &Rule,
        position: &Arc<AtomicU64>,
    ) -> Result<Option<()>, Fault> {
        let origin = source.name.clone();
        let stream =
            source.open(position.clone()).map_err(|error| Fault::InFile(error.to_string()))?;
        let mut chunker = Chunker::new(stream, rule);
        let header = chunker.read_header(&origin)?;
        if let Some(header) = &header
            && self.items.send(Item::Header(header.clone())).is_err()
        {
            return Ok(None);
        }
        loop {
            if self.wait_until_lent(self.most - 1).is_none() {
                return Ok(None);
            }
            let mut batch = self.spare.pop().unwrap_or_default();
            // Long records go one at a time, so that memory does not grow with the thread count.
            if !chunker.next(&mut batch.buffer, || _ = self.wait_until_lent(0))? {
                self.spare.push(batch);
                return Ok(Some(()));
            }
            (batch.origin, batch.header, batch.input_position) =
                (origin.clone(), header.clone(), position.load(Relaxed));
            let (done, result) = bounded(1);
            self.lent += 1;
            if self.jobs.send((batch, done)).is_err()
                || self.items.send(Item::Batch(result)).is_err()
            {
                return Ok(None);
            }
        }
    }

    fn wait_until_lent(&mut self, at_most: usize) -> Option<()> {
        while self.lent > at_most || !self.recycled.is_empty() {
            self.spare.push(self.recycled.recv().ok()?);
            self.lent -= 1;
        }
        Some(())
    }
}
