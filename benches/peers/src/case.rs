//! The vocabulary of the table of cases: what work is done, and by whom.

use std::fmt;

use crate::keys::KeyType;
use crate::tables::{Call, Engine, Shape};

/// Bounds the memory, and the time to generate them, of one sample of long keys.
const SAMPLE_BYTES: usize = 32 << 20;

/// One row of the results.
pub struct Case {
    pub name: String,
    pub work: Work,
    pub ours: Contender,
    /// The fastest of these is the peer.
    pub rivals: Vec<Contender>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Operation {
    Insert,
    Query,
}

/// What each contender does in one timed sample.
#[derive(Clone, Copy)]
pub struct Work {
    pub operation: Operation,
    pub capacity: usize,
    pub rate: f64,
    pub key_type: KeyType,
    /// The number of keys that are timed, unless the filter or [`SAMPLE_BYTES`] allows fewer.
    pub sample: usize,
    /// The fraction of queries that ask for an inserted key.
    pub present: f64,
    /// Keys repeat after this many.
    pub distinct: usize,
}

impl Work {
    pub fn keys(&self) -> usize {
        let affordable = match self.key_type {
            KeyType::Text(length) if length > 64 => SAMPLE_BYTES / length,
            _ => usize::MAX,
        };
        self.sample.min(self.capacity).min(affordable)
    }

    /// The filter starts 95% full, so that many samples fit before it must be restored, or emptier
    /// if one sample needs more room.
    pub fn shape(&self) -> Shape {
        let room = self.keys().max(self.capacity / 20);
        Shape { capacity: self.capacity, rate: self.rate, prefilled: self.capacity - room }
    }

    pub fn scaled(self, scale: f64) -> Self {
        let shrink = |count: usize| ((count as f64 * scale) as usize).max(count.min(10_000));
        Self { capacity: shrink(self.capacity), sample: shrink(self.sample), ..self }
    }
}

/// One side of a comparison.
#[derive(Clone, Copy, PartialEq)]
pub enum Contender {
    /// Inserts or queries a sample of keys.
    Probes(Engine, Call),
    /// Allocates a filter and fills it to its capacity on every core.
    BulkLoad,
    /// The same in one serial batch.
    SerialLoad,
    /// Loads and verifies a filter file.
    Load,
    /// Reads the same file into fresh huge pages.
    ReadFile,
    /// Asks stored bytes for one key, through an unverified view that is made for it.
    View,
    /// The same through a copy.
    FromBytes,
}

impl Contender {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Probes(..) | Self::BulkLoad | Self::SerialLoad | Self::View | Self::FromBytes => {
                "ns/key"
            }
            Self::Load | Self::ReadFile => "ms",
        }
    }

    pub fn engine(self) -> Option<Engine> {
        match self {
            Self::Probes(engine, _) => Some(engine),
            _ => None,
        }
    }

    /// Boost.Bloom with an allocator that asks for huge pages, as Bloomline does.
    pub fn on_huge_pages(self) -> Option<Self> {
        match self {
            Self::Probes(Engine::Boost { layout, .. }, call) => {
                Some(Self::Probes(Engine::Boost { layout, huge_pages: true }, call))
            }
            _ => None,
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Probes(Engine::Plain(_) | Engine::Atomic, Call::Batches(_))
            | Self::SerialLoad => f.write_str("Bloomline, one thread"),
            Self::Probes(engine, _) => engine.fmt(f),
            Self::BulkLoad | Self::Load | Self::View => f.write_str("Bloomline"),
            Self::ReadFile => f.write_str("reading the file"),
            Self::FromBytes => f.write_str("Bloomline, copying"),
        }
    }
}
