//! The forms in which every type of filter gives the answers of its batch query.

use crate::bulk::{self, TASK_KEYS, workers_for};
use crate::error::Result;
use crate::key::{BATCH_KEYS, Each, Keys, Window, window};
use crate::layout::Header;
use crate::probe::check_one_answer_per_key;

/// A filter of any type, in memory or mapped, for code that only asks.
pub trait Filter {
    /// The spec, capacity, rate and kinds of key.
    fn header(&self) -> Header;

    /// [`contains_batch`](crate::BloomFilter::contains_batch). Only a map of a damaged file fails.
    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()>;
}

impl<F: Filter> Filter for &F {
    fn header(&self) -> Header {
        F::header(self)
    }

    fn ask(&self, keys: impl Keys, found: &mut [bool]) -> Result<()> {
        F::ask(self, keys, found)
    }
}

/// Replaces `positions` with those of the keys for which `answer` writes true.
#[inline]
pub(crate) fn matching<B: Keys>(
    keys: &B,
    positions: &mut Vec<usize>,
    answer: impl Fn(Window<'_, B>, &mut [bool]),
) {
    positions.clear();
    let mut found = vec![false; keys.size().min(TASK_KEYS)];
    for task in bulk::tasks(0..keys.size()) {
        let (found, before) = (&mut found[..task.len()], positions.len());
        answer(window(keys, task.clone()), found);
        let count = found.iter().filter(|&&found| found).count();
        // Every position is written and only those found are kept, so that nothing branches.
        positions.resize(before + count + 1, 0);
        let (listed, mut end) = (&mut positions[before..], 0);
        for (position, &found) in task.zip(&*found) {
            listed[end] = position;
            end += usize::from(found);
        }
        positions.pop();
    }
}

#[track_caller]
pub(crate) fn par_contains<B: Keys + Sync>(
    keys: &B,
    found: &mut [bool],
    answer: impl Fn(Window<'_, B>, &mut [bool]) + Sync,
) {
    check_one_answer_per_key(keys, found);
    let workers = workers_for(keys.size());
    if workers == 1 {
        return answer(window(keys, 0..found.len()), found);
    }
    let parts = bulk::tasks(0..found.len()).zip(found.chunks_mut(TASK_KEYS));
    bulk::for_each_task(parts, workers, |(positions, found)| {
        answer(window(keys, positions), found)
    });
}

/// Refills `batch`, and returns whether there may be more keys.
#[inline]
fn next_batch<K>(keys: &mut impl Iterator<Item = K>, batch: &mut Vec<K>) -> bool {
    batch.clear();
    batch.extend(keys.take(BATCH_KEYS));
    batch.len() == BATCH_KEYS
}

pub(crate) fn for_each_batch<K>(
    keys: impl IntoIterator<Item = K>,
    mut visit: impl FnMut(Each<'_, K>),
) {
    let (mut keys, mut batch, mut more) = (keys.into_iter(), Vec::new(), true);
    while more {
        more = next_batch(&mut keys, &mut batch);
        visit(Each(&batch));
    }
}

pub(crate) fn answer_in_batches<K>(
    keys: impl IntoIterator<Item = K>,
    answer: impl Fn(Each<'_, K>, &mut [bool]),
) -> impl Iterator<Item = bool> {
    let (mut keys, mut batch, mut more) = (keys.into_iter(), Vec::new(), true);
    let batches = std::iter::from_fn(move || {
        more.then(|| {
            more = next_batch(&mut keys, &mut batch);
            let mut found = vec![false; batch.len()];
            answer(Each(&batch), &mut found);
            found
        })
    });
    batches.flatten()
}
