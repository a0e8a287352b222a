//! Batches of keys that are read by position, so that they can be split and never need copying.

use std::ops::{Range, RangeInclusive};

use super::{Canonical, Eight, Key};

/// How many keys an iterator hands over at once: enough that draining the pipeline is noise.
pub(crate) const BATCH_KEYS: usize = 1024;

/// A batch of keys: a slice, array or `Vec` of keys or of `Option`s of them, a range of
/// integers, or [`keys_from_fn`].
///
/// A position may hold no key, as a null does in a column. Inserts skip it, queries answer
/// `false`, and a [`Deduper`](crate::Deduper) lets it pass.
///
/// A byte string is one key. Given as a batch it would be so many integers, so that does not build:
///
/// ```compile_fail,E0080
/// # let mut filter = bloomline::BloomFilter::new(100, 1e-6).unwrap();
/// filter.insert_batch(b"alice");
/// ```
///
/// ```
/// # let mut filter = bloomline::BloomFilter::new(100, 1e-6).unwrap();
/// filter.insert_batch([b"alice"]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a batch of keys",
    note = "a batch is a slice, array or `Vec` of keys or of `Option`s of them, a range of integers, or `bloomline::keys_from_fn`; for an iterator, use `extend` or `contains_iter`",
    note = "to make a key of a type that is none, see `bloomline::Structured`"
)]
pub trait Keys {
    /// The number of positions.
    fn size(&self) -> usize;

    /// The key at `index`, which is below [`size`](Self::size). It may be asked for more than once.
    fn key(&self, index: usize) -> Option<impl Key>;

    /// Gives `prefetch` the addresses of keys some way past the eight from `start`. While the
    /// filter's own misses fill the queue, the hardware does not fetch them in time.
    #[doc(hidden)]
    #[inline(always)]
    fn look_ahead(&self, _start: usize, _prefetch: impl Fn(*const u8)) {}

    /// The eight keys from `start`, which are all in the batch.
    #[doc(hidden)]
    #[inline(always)]
    fn eight(&self, _start: usize) -> Eight<'_> {
        Eight::Unknown
    }
}

#[inline(always)]
fn look_ahead_in<K: Key>(keys: &[K], start: usize, prefetch: impl Fn(*const u8)) {
    /// The text of a key is asked for this far ahead, and its place in the slice twice as far.
    const DISTANCE: usize = 128;
    let Some(ahead) = keys.get(start + DISTANCE..).and_then(<[K]>::first_chunk::<8>) else {
        return;
    };
    for offset in (0..size_of_val(ahead)).step_by(64) {
        prefetch(ahead.as_ptr().wrapping_add(DISTANCE).cast::<u8>().wrapping_add(offset));
    }
    for key in ahead {
        if let Canonical::Bytes(text) = key.canonical() {
            prefetch(text.as_ptr());
        }
    }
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
pub(crate) fn window<B: Keys + ?Sized>(keys: &B, positions: Range<usize>) -> Window<'_, B> {
    Window { keys, start: positions.start, size: positions.len() }
}

pub(crate) struct Window<'a, B: ?Sized> {
    keys: &'a B,
    start: usize,
    size: usize,
}

impl<B: Keys + ?Sized> Keys for Window<'_, B> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        self.keys.key(self.start + index)
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        self.keys.look_ahead(self.start + start, prefetch);
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        self.keys.eight(self.start + start)
    }
}

/// Keys that a caller gave one by one, so that bytes among them are meant as integers.
pub(crate) struct Each<'a, K>(pub(crate) &'a [K]);

impl<K: Key> Keys for Each<'_, K> {
    #[inline(always)]
    fn size(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        Some(&self.0[index])
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        look_ahead_in(self.0, start, prefetch);
    }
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
    ($($type:ty, $optional:ty $(, $length:ident)?;)+) => {$(
        impl<K: Key $(, const $length: usize)?> Keys for $type {
            #[inline(always)]
            fn size(&self) -> usize {
                K::check_batch::<Self>();
                self.len()
            }

            #[inline(always)]
            fn key(&self, index: usize) -> Option<impl Key> {
                Some(&self[index])
            }

            #[inline(always)]
            fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
                look_ahead_in(self, start, prefetch);
            }
        }

        impl<K: Key $(, const $length: usize)?> Keys for $optional {
            #[inline(always)]
            fn size(&self) -> usize {
                self.len()
            }

            #[inline(always)]
            fn key(&self, index: usize) -> Option<impl Key> {
                self[index].as_ref()
            }
        }
    )+};
}

slices! {
    [K], [Option<K>];
    Vec<K>, Vec<Option<K>>;
    Box<[K]>, Box<[Option<K>]>;
    [K; N], [Option<K>; N], N;
}

const TOO_MANY_KEYS: &str = "the range has more keys than a slice could";

macro_rules! ranges {
    ($($type:ty),+) => {$(
        impl Keys for Range<$type> {
            #[inline(always)]
            fn size(&self) -> usize {
                self.size_hint().1.expect(TOO_MANY_KEYS)
            }

            #[inline(always)]
            fn key(&self, index: usize) -> Option<impl Key> {
                Some(self.start.wrapping_add(index as $type))
            }
        }

        impl Keys for RangeInclusive<$type> {
            #[inline(always)]
            fn size(&self) -> usize {
                self.size_hint().1.expect(TOO_MANY_KEYS)
            }

            #[inline(always)]
            fn key(&self, index: usize) -> Option<impl Key> {
                Some(self.start().wrapping_add(index as $type))
            }
        }
    )+};
}

ranges!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);

impl<B: Keys + ?Sized> Keys for &B {
    #[inline(always)]
    fn size(&self) -> usize {
        (**self).size()
    }

    #[inline(always)]
    fn key(&self, index: usize) -> Option<impl Key> {
        (**self).key(index)
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        (**self).look_ahead(start, prefetch);
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        (**self).eight(start)
    }
}
