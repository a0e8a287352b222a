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
    /// Every key's digest, in case a stage expires before the batch is judged; `None` if `unknown` has them all.
    pub(super) all: Option<Digests>,
    /// The positions that are not to be judged.
    pub(super) passing: Vec<u32>,
}

impl Screened {
    /// For each position, 64 bits of its key's digest, or 0 if it has no key.
    pub fn fingerprints(&self) -> Vec<u64> {
        let (keys, mut all) =
            (self.all.as_ref().unwrap_or(&self.unknown.digests), vec![0; self.size]);
        keys.positions()
            .iter()
            .zip(keys.low_halves())
            .for_each(|(&at, &low)| all[at as usize] = low);
        all
    }
}

impl Screen {
    /// Hashes a batch, and notes which of its keys are known for good.
    pub fn screen(&self, keys: impl Keys) -> Screened {
        self.screen_all_but(keys, Vec::new())
    }

    /// Like [`screen`](Self::screen), but the records at `passing`, which ascend, pass and are not learned.
    pub fn screen_all_but(&self, keys: impl Keys, passing: Vec<u32>) -> Screened {
        let (size, mut unknown) = (keys.size(), Pending::default());
        let shape = unknown
            .digests
            .refill::<false>(&self.hasher, keys, |parts| parts.identify(self.allow_missing));
        if !passing.is_empty() {
            let passes = |&position: &u64| passing.binary_search(&(position as u32)).is_ok();
            let unwanted: Vec<_> = unknown.digests.positions().iter().map(passes).collect();
            unknown.digests.remove(self.hasher.backend, &unwanted);
        }
        let closed = lock(&self.closed).clone();
        let all = (!closed.is_empty()).then(|| unknown.digests.clone());
        closed.iter().for_each(|filter| unknown.drop_known(filter));
        unknown.asked = closed;
        Screened { hasher: self.hasher, size, kinds: shape.kinds(), unknown, all, passing }
    }
}
