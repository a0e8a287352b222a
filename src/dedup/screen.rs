//! The part of judging that any thread can do: hashing, and asking the stages that no longer change.

use std::sync::{Arc, Mutex};

use super::stages::{Closed, Pending};
use crate::bulk::lock;
use crate::hash::{Digests, KeyHasher};
use crate::key::{Keys, Kinds};

/// Prepares batches for one [`Deduper`](crate::Deduper) on other threads, so that the thread which
/// judges them in order has only the open stage left to ask.
///
/// ```
/// let mut deduper = bloomline::Deduper::options().build()?;
/// let screen = deduper.screen();
/// let screened = std::thread::spawn(move || screen.screen(["a", "b", "a"])).join().unwrap();
///
/// let mut first = [false; 3];
/// deduper.first_screened(screened, None, &mut first);
/// assert_eq!(first, [true, true, false]);
/// # Ok::<(), bloomline::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Screen {
    pub(super) hasher: KeyHasher,
    pub(super) allow_missing: bool,
    /// The deduper keeps it up to date. A stale list only makes a batch slower to judge.
    pub(super) closed: Arc<Mutex<Closed>>,
}

/// A batch that a [`Screen`] has prepared.
#[derive(Debug)]
pub struct Screened {
    pub(super) hasher: KeyHasher,
    pub(super) size: usize,
    pub(super) kinds: Kinds,
    /// The keys that no closed stage held.
    pub(super) unknown: Pending,
    /// Every key, unless those are all. A stage may expire before the batch is judged.
    pub(super) all: Option<Digests>,
}

impl Screen {
    /// Hashes a batch, and notes which of its keys are known for good.
    pub fn screen(&self, keys: impl Keys) -> Screened {
        let (size, mut unknown) = (keys.size(), Pending::default());
        let shape = unknown
            .digests
            .refill::<false>(&self.hasher, keys, |parts| parts.identify(self.allow_missing));
        let closed = lock(&self.closed).clone();
        let all = (!closed.is_empty()).then(|| unknown.digests.clone());
        closed.iter().for_each(|filter| unknown.drop_known(filter));
        unknown.asked = closed;
        Screened { hasher: self.hasher, size, kinds: shape.kinds(), unknown, all }
    }
}
