//! The few layouts that the engine's kernels are compiled for.

use bloomline::{ArrowKeys, Digest, KeyHasher, Keys, TokenList};

use super::numpy::InPlace;

pub enum Batch {
    /// Of one column of integers or strings, unless it is read as text.
    Arrow(ArrowKeys),
    Numpy(InPlace),
    Hashed(Vec<Option<Digest>>),
}

/// Evaluates `$call` with `$keys` bound to the [`Keys`] of a batch.
macro_rules! with_keys {
    ($batch:expr, |$keys:ident| $call:expr) => {
        match $batch {
            $crate::column::Batch::Arrow($keys) => $call,
            $crate::column::Batch::Numpy($keys) => $call,
            $crate::column::Batch::Hashed($keys) => $call,
        }
    };
}
pub(crate) use with_keys;

impl Batch {
    pub fn len(&self) -> usize {
        with_keys!(self, |keys| keys.size())
    }

    /// The keys of a batch that was read as text.
    pub fn texts(&self) -> &ArrowKeys {
        let Self::Arrow(texts) = self else { unreachable!("texts are never hashed") };
        texts
    }

    /// The entries of a list whose lines are its texts, up to the first that is malformed.
    pub fn as_list(&self) -> (TokenList, bloomline::Result<()>) {
        let (texts, mut list) = (self.texts(), TokenList::default());
        let read =
            (0..texts.size()).filter_map(|row| texts.key(row)).try_for_each(|line| list.read(line));
        (list, read)
    }

    /// Digests that show every type of key in it.
    pub fn samples(&self, hasher: &KeyHasher) -> impl Iterator<Item = Digest> {
        /// Several, since raw bytes can happen to look like text.
        const SAMPLES: usize = 8;
        let (few, all) = match self {
            Self::Arrow(keys) => (keys.samples(hasher), &[][..]),
            Self::Numpy(keys) => {
                let keys = (0..keys.size()).filter_map(|row| keys.key(row));
                (keys.take(SAMPLES).map(|key| hasher.digest(key)).collect(), &[][..])
            }
            Self::Hashed(digests) => (Vec::new(), &digests[..]),
        };
        few.into_iter().chain(all.iter().flatten().copied())
    }
}
