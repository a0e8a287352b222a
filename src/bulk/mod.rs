//! Sharing work. Inserts are cut by range of the table, and each range has one owner at a time.

mod buckets;
mod loader;
mod partition;
mod shared;
mod spool;
mod strategy;
mod threads;

pub(crate) use buckets::Buckets;
pub use loader::Loader;
pub(crate) use loader::par_insert;
pub(crate) use partition::{Partition, Word};
pub(crate) use shared::RangeLocks;
pub(crate) use spool::{Count, RANGES, Spool};
pub(crate) use strategy::workers_for;
pub(crate) use threads::{
    PIECE_BLOCKS, TASK_KEYS, cores, for_each_task, lock, map_pieces, par_for_each_batch, tasks,
    try_each_task, workers,
};
