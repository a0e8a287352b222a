//! The thread that reads the inputs, and lends their chunks to the workers.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam::channel::{Receiver, Sender, bounded};

use super::batch::Batch;
use super::chunks::{Chunker, Delay, Fault};
use super::csv::CsvHeader;
use super::extract::Extractor;
use super::source::{Source, Watch};
use super::tally::Survey;

/// What the reader tells the sink. A batch comes later, from a worker, on a channel of its own.
pub(super) enum Item<T> {
    Opened(Option<Arc<CsvHeader>>),
    Batch(Receiver<Done<T>>),
    Holding(Arc<str>, Fault),
    Failed(Arc<str>, Fault),
}

pub(super) type Job<T> = (Box<Batch>, Sender<Done<T>>);
type Done<T> = (Box<Batch>, Survey, T);

pub(super) struct Reader<T> {
    items: Sender<Item<T>>,
    jobs: Sender<Job<T>>,
    recycled: Receiver<Box<Batch>>,
    extractor: Arc<Extractor>,
    #[expect(clippy::vec_box, reason = "they travel through channels boxed")]
    spare: Vec<Box<Batch>>,
    /// How many batches may be out at once, and how many are.
    most: usize,
    lent: usize,
}

impl<T> Reader<T> {
    pub(super) fn new(
        items: Sender<Item<T>>,
        jobs: Sender<Job<T>>,
        recycled: Receiver<Box<Batch>>,
        most: usize,
        extractor: Arc<Extractor>,
    ) -> Self {
        Self { items, jobs, recycled, extractor, spare: Vec::new(), most, lent: 0 }
    }

    pub(super) fn read_all(mut self, sources: Vec<Source>, watch: &Arc<Watch>) -> Option<()> {
        for source in sources {
            let origin = source.name.clone();
            match self.read(source, watch) {
                Ok(sink_is_running) => sink_is_running?,
                Err(fault) => return self.items.send(Item::Failed(origin, fault)).ok(),
            }
        }
        Some(())
    }

    /// Gives `None` if the sink has stopped.
    fn read(&mut self, source: Source, watch: &Arc<Watch>) -> Result<Option<()>, Fault> {
        let (origin, extractor) = (source.name.clone(), self.extractor.clone());
        let (mut chunker, header) = Chunker::open(source, &extractor.rule, watch, &mut |delay| {
            self.on_delay(&origin, delay)
        })?;
        if self.items.send(Item::Opened(header.clone())).is_err() {
            return Ok(None);
        }
        loop {
            let others = if extractor.awaits_first_key() { 0 } else { self.most - 1 };
            if self.wait_until_lent(others).is_none() {
                return Ok(None);
            }
            let mut batch = self.spare.pop().unwrap_or_default();
            if !chunker.next(&mut batch.chunk, &mut |delay| self.on_delay(&origin, delay))? {
                self.spare.push(batch);
                return Ok(Some(()));
            }
            (batch.origin, batch.header, batch.input_position) =
                (origin.clone(), header.clone(), watch.position.load(Relaxed));
            let (done, result) = bounded(1);
            self.lent += 1;
            if self.jobs.send((batch, done)).is_err()
                || self.items.send(Item::Batch(result)).is_err()
            {
                return Ok(None);
            }
        }
    }

    /// If the sink has stopped, the next batch finds that out.
    fn on_delay(&mut self, origin: &Arc<str>, delay: Delay) {
        match delay {
            // Long records go one at a time, so that memory does not grow with the thread count.
            Delay::LongRecord => _ = self.wait_until_lent(0),
            Delay::Holding(why) => _ = self.items.send(Item::Holding(origin.clone(), why)),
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
