//! The threads that read the inputs, and lend their batches to the workers.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use crossbeam::channel::{Receiver, Sender, bounded, unbounded};

use super::batch::Batch;
use super::chunks::{Delay, Fault};
use super::csv::CsvHeader;
use super::extract::Extractor;
use super::parts::{Part, Parts};
use super::source::Watch;
use super::tally::Survey;
use super::turns::{Claim, Turns};
use crate::bulk::lock;

/// What a plain file may hold before its turn: enough that small ones do not wait for each other.
const PLAIN_AHEAD_BYTES: usize = 2 << 20;

/// What a reader tells the sink of one part. A batch comes later, from a worker, on a channel of its own.
pub(super) enum Item<T> {
    Opened(Arc<str>, Option<Arc<CsvHeader>>),
    Batch(Receiver<Done<T>>),
    Holding(Arc<str>, Fault),
    Failed(Arc<str>, Fault),
    Panicked(Box<dyn Any + Send>),
}

pub(super) type Job<T> = (Box<Batch>, Sender<Done<T>>);
type Done<T> = (Box<Batch>, Survey, T);

/// What the readers share.
pub(super) struct Readers<T> {
    /// The parts that nobody has taken, and the number of the first.
    pub(super) parts: Mutex<(Parts, usize)>,
    /// For each part in order, where its items come.
    pub(super) announced: Sender<Receiver<Item<T>>>,
    pub(super) jobs: Sender<Job<T>>,
    pub(super) turns: Arc<Turns>,
    pub(super) extractor: Arc<Extractor>,
    pub(super) watch: Arc<Watch>,
    /// What the parts that have to be decoded may hold before their turn.
    pub(super) ahead_bytes: usize,
}

impl<T> Readers<T> {
    /// Takes one part after another, until there are none or the sink has stopped.
    pub(super) fn read_parts(&self) -> Option<()> {
        loop {
            let (items, receiver) = unbounded();
            let read = || {
                let mut parts = lock(&self.parts);
                self.announced.send(receiver).ok()?;
                let (number, part) = (parts.1, parts.0.next(&self.extractor.rule));
                parts.1 += 1;
                drop(parts);
                let (origin, part) = part.map(|part| (part.origin.clone(), part))?;
                self.read(number, part, &items)
                    .unwrap_or_else(|fault| items.send(Item::Failed(origin, fault)).ok())
            };
            // A panic in a caller's reader must not pass for the end of the input.
            match catch_unwind(AssertUnwindSafe(read)) {
                Ok(goes_on) => goes_on?,
                Err(panic) => return items.send(Item::Panicked(panic)).ok(),
            }
        }
    }

    /// Gives `None` if the sink has stopped.
    fn read(
        &self,
        number: usize,
        part: Part,
        items: &Sender<Item<T>>,
    ) -> Result<Option<()>, Fault> {
        let (origin, turns) = (part.origin.clone(), &self.turns);
        let alone = |sent| Claim { part: number, sent, most_lent: 0, ahead_bytes: 0 };
        // If the sink has stopped, the next batch finds that out.
        let on_delay = |sent, delay| match delay {
            // Long records go one at a time, so that memory does not grow with the thread count.
            Delay::LongRecord => _ = turns.wait(alone(sent)),
            Delay::Holding(why) => _ = items.send(Item::Holding(origin.clone(), why)),
        };
        if part.must_wait() && turns.wait(alone(0)).is_none() {
            return Ok(None);
        }
        let mut part =
            part.open(&self.extractor.rule, &self.watch, &mut |delay| on_delay(0, delay))?;
        let _ = items.send(Item::Opened(origin.clone(), part.header.clone()));
        let ahead_bytes = if part.is_decoded() { self.ahead_bytes } else { PLAIN_AHEAD_BYTES };
        for sent in 0.. {
            let usual = Claim { most_lent: turns.most_lent - 1, ahead_bytes, ..alone(sent) };
            let claim = if self.extractor.awaits_first_key() { alone(sent) } else { usual };
            let Some(is_its_turn) = turns.wait(claim) else { return Ok(None) };
            let mut batch = turns.spare_batch();
            if !part.next(&mut batch, &mut |delay| on_delay(sent, delay))? {
                turns.keep_spare(batch);
                break;
            }
            if !is_its_turn {
                let bytes = batch.memory();
                turns.charge(&mut batch, bytes);
            }
            let (done, result) = bounded(1);
            if self.jobs.send((batch, done)).is_err() || items.send(Item::Batch(result)).is_err() {
                return Ok(None);
            }
        }
        Ok(Some(()))
    }
}
