//! Batches of keys that are read by position, so that they can be split and never need copying.

use std::ops::Range;

use super::Key;

/// A batch of keys: a slice, array or `Vec`, a range of `u64`, or [`keys_from_fn`].
///
/// A position may hold no key, as a null does in a column. Inserts skip it, queries answer
/// `false`, and a [`Deduper`](crate::Deduper) lets it pass.
pub trait Keys {
    /// The number of positions.
    fn size(&self) -> usize;

    /// The key at `index`, which is below [`size`](Self::size). It may be asked for more than once.
    fn key(&self, index: usize) -> Option<impl Key>;
}

/// A batch of `size` keys that `key` makes on demand.
///
/// ```
/// use bloomline::{BloomFilter, keys_from_fn};
///
/// let users = [("ada", Some(17)), ("bo", None)];
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert_batch(keys_from_fn(users.len(), |row| users[row].1));
/// assert!(filter.contains(17));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[inline(always)]
pub fn keys_from_fn<K: Key, F: Fn(usize) -> Option<K>>(size: usize, key: F) -> impl Keys {
    FromFn { size, key }
}

/// The part of a batch at `positions`.
#[inline(always)]
pub(crate) fn window<B: Keys + ?Sized>(keys: &B, positions: Range<usize>) -> impl Keys {
    keys_from_fn(
        positions.len(),
        #[inline(always)]
        move |index| keys.key(positions.start + index),
    )
}

struct FromFn<F> {
    size: usize,
    key: F,
}

impl<K: Key, F: Fn(usize) -> Option<K>> Keys for FromFn<F> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        (self.key)(index)
    }
}

macro_rules! slices {
    ($($type:ty $(, $length:ident)?;)+) => {$(
        impl<K: Key $(, const $length: usize)?> Keys for $type {
            #[inline(always)]
            fn size(&self) -> usize {
                self.len()
            }

            #[inline(always)]
            fn key(&self, index: usize) -> Option<impl Key> {
                Some(&self[index])
            }
        }
    )+};
}

slices!([K]; Vec<K>; Box<[K]>; [K; N], N;);

impl Keys for Range<u64> {
    #[inline(always)]
    fn size(&self) -> usize {
        usize::try_from(self.end.saturating_sub(self.start))
            .expect("the range has more keys than a slice could")
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        Some(self.start + index as u64)
    }
}

impl<B: Keys + ?Sized> Keys for &B {
    #[inline(always)]
    fn size(&self) -> usize {
        (**self).size()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        (**self).key(index)
    }
}
