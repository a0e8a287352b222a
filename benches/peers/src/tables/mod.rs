//! Every filter under test behind one interface, and how each is filled.

mod boost;
mod crates;
mod ours;

use std::fmt;

use anyhow::Result;
use bloomline::{HashAlgorithm, SimdLevel};

pub use boost::BoostLayout;
pub use ours::FilledFilters;

use crate::keys::{Batch, KeyType, with_batch};

/// The capacity of the small filter whose bits fill a peer's large one.
const TILE_KEYS: usize = 1_000_000;

/// A filter's size, and how many keys it holds before a sample.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape {
    pub capacity: usize,
    pub rate: f64,
    pub prefilled: usize,
}

/// How keys are handed to a filter. A peer that lacks the call uses its nearest one.
#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    Single,
    /// Batch calls of at most this many keys.
    Batches(usize),
    /// One batch call at this SIMD level.
    Forced(SimdLevel),
    Iterator,
    Parallel,
    ParallelIterator,
    /// The parallel call in a pool of 64 threads.
    Oversubscribed,
    /// `insert_new_batch` of 1,000 keys at a time, from this many threads.
    Reporting(usize),
}

impl Call {
    pub const ONE_BATCH: Self = Self::Batches(usize::MAX);
}

pub trait Table {
    /// Goes back to holding only the prefilled keys.
    fn restore(&mut self) -> Result<()>;

    fn insert(&mut self, call: Call, keys: Batch<'_>);

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]);

    /// Inserts, untimed, the keys that a query is about to look for.
    fn plant(&mut self, keys: Batch<'_>) -> Result<()> {
        self.insert(Call::ONE_BATCH, keys);
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Plain(HashAlgorithm),
    Atomic,
    /// The plain filter behind a mutex.
    Locked,
    Mapped,
    /// The plain filter where the system gives no huge pages.
    SmallPages,
    Boost {
        layout: BoostLayout,
        huge_pages: bool,
    },
    Sbbf,
    Fastbloom,
    AtomicFastbloom,
}

impl Engine {
    /// A table that holds `shape.prefilled` keys.
    pub fn table(self, shape: Shape, filled: &mut FilledFilters) -> Result<Box<dyn Table>> {
        let default = HashAlgorithm::default();
        Ok(match self {
            Self::Plain(hash) => Box::new(ours::Plain::new(filled.get(shape, hash)?)?),
            Self::Atomic => Box::new(ours::Atomic::new(filled.get(shape, default)?)?),
            Self::Locked => Box::new(ours::Locked(ours::Plain::new(filled.get(shape, default)?)?)),
            Self::Mapped => Box::new(ours::Mapped::new(filled.get(shape, default)?)?),
            Self::SmallPages => Box::new(ours::Plain::on_small_pages(filled.get(shape, default)?)?),
            Self::Boost { layout, huge_pages } => {
                tiled(shape, |capacity, rate| boost::Boost::new(layout, huge_pages, capacity, rate))
            }
            Self::Sbbf => tiled(shape, crates::sbbf),
            Self::Fastbloom => tiled(shape, crates::fastbloom),
            Self::AtomicFastbloom => tiled(shape, crates::atomic_fastbloom),
        })
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Plain(_) | Self::Atomic | Self::Mapped | Self::SmallPages => {
                f.write_str("Bloomline")
            }
            Self::Boost { layout, .. } => {
                write!(f, "Boost.Bloom {}x{}x{}", layout.blocks, layout.words, layout.word_bits)
            }
            Self::Locked => f.write_str("Mutex<BloomFilter>"),
            Self::Sbbf => f.write_str("sbbf-rs"),
            Self::Fastbloom => f.write_str("fastbloom"),
            Self::AtomicFastbloom => f.write_str("fastbloom atomic"),
        }
    }
}

/// Another project's filter, whose bits can be set directly.
trait Peer {
    fn bits(&mut self) -> Vec<u8>;

    /// Overwrites the whole table with copies of `tile`.
    fn repeat_bits(&mut self, tile: &[u8]);

    fn insert(&mut self, call: Call, keys: Batch<'_>);

    fn query(&self, call: Call, keys: Batch<'_>, found: &mut [bool]);
}

/// A peer filled with copies of a small filter at the same load. A fresh key meets the same
/// distribution of bits as after real inserts, which would take minutes.
struct Tiled<P> {
    peer: P,
    tile: Vec<u8>,
}

fn tiled<P: Peer + 'static>(shape: Shape, new: impl Fn(usize, f64) -> P) -> Box<dyn Table> {
    let capacity = shape.capacity.min(TILE_KEYS);
    let mut small = new(capacity, shape.rate);
    let numbers = 0..(shape.prefilled * capacity / shape.capacity) as u64;
    with_batch(KeyType::Integer, numbers, |keys| small.insert(Call::ONE_BATCH, keys));
    let (mut peer, tile) = (new(shape.capacity, shape.rate), small.bits());
    peer.repeat_bits(&tile);
    Box::new(Tiled { peer, tile })
}

fn repeat_into(table: &mut [u8], tile: &[u8]) {
    table.chunks_mut(tile.len()).for_each(|part| part.copy_from_slice(&tile[..part.len()]));
}

impl<P: Peer> Table for Tiled<P> {
    fn restore(&mut self) -> Result<()> {
        self.peer.repeat_bits(&self.tile);
        Ok(())
    }

    fn insert(&mut self, call: Call, keys: Batch<'_>) {
        self.peer.insert(call, keys);
    }

    fn query(&mut self, call: Call, keys: Batch<'_>, found: &mut [bool]) {
        self.peer.query(call, keys, found);
    }
}

/// The loop of single queries, the same for every filter.
#[inline(always)]
pub fn answer_each<K: Copy>(keys: &[K], found: &mut [bool], contains: impl Fn(K) -> bool) {
    for (&key, found) in keys.iter().zip(found) {
        *found = contains(key);
    }
}
