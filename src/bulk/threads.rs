//! Handing out tasks to the caller's rayon pool.

use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock, PoisonError};

use rayon::prelude::*;

use crate::block::BLOCK_BYTES;
use crate::key::{BATCH_KEYS, Each};

/// The blocks in 2 MiB: the unit of checksums, and of parallel work on a whole table.
pub(crate) const PIECE_BLOCKS: usize = (2 << 20) / BLOCK_BYTES;

/// Keys per task: long enough to hide the pipeline's start and end, short enough to balance.
pub(crate) const TASK_KEYS: usize = 16 << 10;

/// The threads of the current pool, but no more than can run at once: any others would only add
/// scratch, and hold locks while they wait for a core.
pub(crate) fn workers() -> usize {
    rayon::current_num_threads().min(cores())
}

/// The threads that can run at once, or if the system does not say, those of the pool.
pub(crate) fn cores() -> usize {
    static CORES: LazyLock<Option<usize>> =
        LazyLock::new(|| std::thread::available_parallelism().ok().map(usize::from));
    CORES.unwrap_or_else(rayon::current_num_threads)
}

/// For locks that guard what a panic in a caller's key leaves whole.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps each piece of a table, in parallel if there are enough to repay waking the pool.
pub(crate) fn map_pieces<P: Send, T: Send>(
    pieces: impl Iterator<Item = P>,
    map: impl Fn(P) -> T + Sync + Send,
) -> Vec<T> {
    match pieces.collect::<Vec<P>>() {
        few if few.len() < 3 => few.into_iter().map(map).collect(),
        many => many.into_par_iter().map(map).collect(),
    }
}

/// The positions of a batch, cut into tasks.
pub(crate) fn tasks(keys: Range<usize>) -> impl Iterator<Item = Range<usize>> + Send {
    keys.clone().step_by(TASK_KEYS).map(move |start| start..keys.end.min(start + TASK_KEYS))
}

/// Gives each task, in order, to the first of `workers` that is free. The calling thread is one of
/// them, so the work starts while the pool is still waking.
pub(crate) fn for_each_task<T>(
    tasks: impl Iterator<Item = T> + Send,
    workers: usize,
    work: impl Fn(T) + Sync,
) {
    let others = workers.min(tasks.size_hint().1.unwrap_or(workers)).saturating_sub(1);
    if others == 0 {
        return tasks.for_each(work);
    }
    let tasks = Mutex::new(tasks);
    let take = || lock(&tasks).next();
    let run = || std::iter::from_fn(take).for_each(&work);
    rayon::in_place_scope(|scope| {
        (0..others).for_each(|_| scope.spawn(|_| run()));
        run();
    });
}

/// [`for_each_task`] until one fails.
pub(crate) fn try_each_task<T, E: Send + Sync>(
    tasks: impl Iterator<Item = T> + Send,
    workers: usize,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let failure = OnceLock::new();
    let tasks = tasks.take_while(|_| failure.get().is_none());
    for_each_task(tasks, workers, |task| _ = work(task).map_err(|error| failure.set(error)));
    failure.into_inner().map_or(Ok(()), Err)
}

/// Gathers the keys of a parallel iterator into batches.
pub(crate) fn par_for_each_batch<K: Send>(
    keys: impl ParallelIterator<Item = K>,
    visit: impl Fn(Each<'_, K>) + Sync + Send,
) {
    /// Visits the rest when its part of the iterator ends.
    struct Gathered<K, F: Fn(Each<'_, K>)>(Vec<K>, F);

    impl<K, F: Fn(Each<'_, K>)> Drop for Gathered<K, F> {
        fn drop(&mut self) {
            if !std::thread::panicking() {
                (self.1)(Each(&self.0));
            }
        }
    }

    keys.for_each_init(
        || Gathered(Vec::new(), &visit),
        |Gathered(batch, visit), key| {
            batch.push(key);
            if batch.len() == BATCH_KEYS {
                visit(Each(batch));
                batch.clear();
            }
        },
    );
}
