//! Hashing the values of one call, and noting what their digests cannot tell afterwards.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

use bloomline::{Digest, Key, KeyHasher};

/// What a call does with its keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Insert,
    Query,
    Deduplicate,
    /// Looks into their text, so that none may be hashed.
    ReadText,
}

pub struct RowHasher<'a> {
    pub engine: &'a KeyHasher,
    pub purpose: Purpose,
    /// The number of columns, if the keys are the rows of a table of several.
    pub columns: OnceLock<usize>,
    /// For a query: the further digests of the keys that have other spellings.
    spellings: Mutex<HashMap<Digest, Vec<Digest>>>,
}

impl<'a> RowHasher<'a> {
    pub fn new(engine: &'a KeyHasher, purpose: Purpose) -> Self {
        Self { engine, purpose, columns: OnceLock::new(), spellings: Mutex::default() }
    }

    pub fn digest(&self, key: impl Key) -> Digest {
        let digest = self.engine.digest(&key);
        if digest.has_other_spellings() && self.purpose == Purpose::Query {
            let others = self.engine.other_spellings(key);
            self.spellings.lock().unwrap_or_else(PoisonError::into_inner).insert(digest, others);
        }
        digest
    }

    /// Those of a key that this has hashed.
    pub fn other_spellings(&self, digest: Digest) -> Vec<Digest> {
        let spellings = || self.spellings.lock().unwrap_or_else(PoisonError::into_inner);
        let others = digest.has_other_spellings().then(|| spellings().get(&digest).cloned());
        others.flatten().unwrap_or_default()
    }

    pub fn has_other_spellings(&self) -> bool {
        !self.spellings.lock().unwrap_or_else(PoisonError::into_inner).is_empty()
    }
}
