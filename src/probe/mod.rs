//! The hot path: keys to digests, digests to entries, and entries through the prefetch pipeline.
//!
//! An *entry* is a block's index and a *pattern*, whose eight 6-bit slices pick one bit in each
//! word. Everything here is written once, over any back end and over plain or atomic blocks.

mod gather;
mod group;
mod insert;
mod pipeline;
mod query;
mod table;
mod walk;

pub(crate) use query::check_one_answer_per_key;
pub(crate) use table::{Line, Word};

use crate::error::Result;
use crate::hash::KeyHasher;
use crate::simd::Backend;
use crate::spec::Spec;

/// A [`Spec`] made ready to run on this CPU.
#[derive(Clone, Debug)]
pub(crate) struct Prober {
    pub(crate) hasher: KeyHasher,
    pub(crate) backend: Backend,
    blocks: u64,
    blocks_per_key: u32,
}

impl Prober {
    pub(crate) fn new(spec: &Spec) -> Result<Self> {
        Ok(Self {
            hasher: spec.hasher(),
            backend: Backend::preferred()?,
            blocks: spec.blocks,
            blocks_per_key: spec.blocks_per_key,
        })
    }
}
