//! What a key is: the canonical form that is hashed, whatever type held it.

mod batch;
mod decimal;
mod eight;
mod encoder;
mod form;
mod kind;
mod mask;
mod normalize;
mod parts;
#[cfg(feature = "regex")]
mod pattern;
#[cfg(feature = "serde")]
mod serialized;
mod shape;
pub(crate) mod spelling;
mod tokens;
mod value;
mod written;

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

pub(crate) use batch::{BATCH_KEYS, Each, Window, window};
pub use batch::{Keys, keys_from_fn};
pub use decimal::{Decimal, Scaled};
pub use eight::Eight;
pub(crate) use eight::stand_ins;
pub use encoder::Encoder;
pub(crate) use encoder::Spelling;
pub(crate) use encoder::{Tag, values_in};
pub(crate) use form::{Form, Sort, Sorts};
pub use kind::{Kind, Kinds};
pub(crate) use mask::MAX_PATTERN_BYTES;
#[cfg(feature = "ingest")]
pub(crate) use mask::{ESCAPE, MARK_NAMES, mark_name};
pub use mask::{Mask, Masks};
pub use normalize::Normalization;
pub(crate) use parts::{LaneParts, Parts};
#[cfg(feature = "regex")]
pub use pattern::Pattern;
#[cfg(feature = "serde")]
pub use serialized::Serialized;
pub use shape::Shape;
pub(crate) use shape::{SharedShape, StoredShape, TYPES};
pub use tokens::Tokens;
pub(crate) use tokens::{Lengths, TextKind};
pub(crate) use value::unix_nanoseconds;
pub use value::{Absent, Structured, Value};
pub use written::WriteBytes;

/// Anything that a filter can hold.
///
/// Text, bytes, integers, floats, booleans, IP addresses, tuples and [`Digest`]s are keys already.
/// A type of your own names the form that stands for it, and takes the same fast paths:
///
/// ```
/// use bloomline::{BloomFilter, Canonical, Key};
///
/// struct UserId(u32);
///
/// impl Key for UserId {
///     fn canonical(&self) -> Canonical<'_> {
///         self.0.canonical()
///     }
/// }
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(UserId(7));
/// assert!(filter.contains(7));
/// # Ok::<(), bloomline::Error>(())
/// ```
///
/// If its bytes have to be computed, see [`WriteBytes`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key",
    note = "text, bytes, numbers, addresses and tuples are keys; wrap a sequence, a map or a type that implements `Value` in `bloomline::Structured`, or a `Serialize` type in `bloomline::Serialized` (feature `serde`)",
    note = "an `Option` is a key only in a batch or a tuple"
)]
pub trait Key {
    /// The form that is hashed. Equal keys must give equal forms.
    fn canonical(&self) -> Canonical<'_>;

    /// Stops the build if `Batch`, a slice of these, would be a slip rather than a batch.
    #[doc(hidden)]
    #[inline(always)]
    fn check_batch<Batch: ?Sized>()
    where
        Self: Sized,
    {
    }
}

/// The form of a [`Key`] that is hashed. Integer variants of equal value are one key.
#[derive(Clone, Copy)]
#[non_exhaustive]
pub enum Canonical<'a> {
    /// Bytes, or text as its UTF-8.
    Bytes(&'a [u8]),
    /// Bytes that are written when they are needed.
    Written(&'a dyn WriteBytes),
    /// An unsigned integer.
    Unsigned(u64),
    /// A signed integer.
    Signed(i64),
    /// An integer of up to 128 bits and a sign.
    Wide {
        /// Whether it is below zero.
        negative: bool,
        /// Its absolute value.
        magnitude: u128,
    },
    /// An integer of any size.
    Decimal(Decimal<'a>),
    /// Any other value.
    Structured(&'a dyn Value),
    /// A key that has been hashed already.
    Hashed(Digest),
}

impl Canonical<'_> {
    /// The kind of key that this is.
    #[inline(always)]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Bytes(_) | Self::Written(_) => Kind::Text,
            Self::Unsigned(_) | Self::Signed(_) | Self::Wide { .. } | Self::Decimal(_) => {
                Kind::Integer
            }
            Self::Structured(_) => Kind::Structured,
            Self::Hashed(digest) => digest.kind,
        }
    }
}

impl fmt::Debug for Canonical<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "Bytes(\"{}\")", bytes.escape_ascii()),
            Self::Written(_) => f.write_str("Written(..)"),
            Self::Unsigned(value) => write!(f, "Unsigned({value})"),
            Self::Signed(value) => write!(f, "Signed({value})"),
            Self::Wide { negative, magnitude } => {
                write!(f, "Wide({}{magnitude})", if *negative { "-" } else { "" })
            }
            Self::Decimal(value) => value.fmt(f),
            Self::Structured(_) => f.write_str("Structured(..)"),
            Self::Hashed(digest) => digest.fmt(f),
        }
    }
}

/// A hashed key. It stands for that key in any filter with the same hash, seed and normalisation.
///
/// Get one from [`KeyHasher::digest`](crate::KeyHasher::digest), and pass it wherever a key goes.
#[derive(Clone, Copy, Debug)]
pub struct Digest {
    pub(crate) low: u64,
    pub(crate) high: u64,
    pub(crate) kind: Kind,
    pub(crate) parts: Parts,
    pub(crate) form: Form,
}

impl PartialEq for Digest {
    fn eq(&self, other: &Self) -> bool {
        (self.kind, self.bits()) == (other.kind, other.bits())
    }
}

impl Eq for Digest {}

impl Hash for Digest {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bits().hash(state);
    }
}

impl Digest {
    /// A digest from its bits. The rate holds only if all 128 of them are evenly mixed. A filter
    /// that is given one no longer knows its [`Shape`].
    #[inline(always)]
    pub fn new(kind: Kind, bits: u128) -> Self {
        Self::described(kind, bits, Parts::default(), Form::UNKNOWN)
    }

    #[inline(always)]
    pub(crate) fn described(kind: Kind, bits: u128, parts: Parts, form: Form) -> Self {
        Self { low: bits as u64, high: (bits >> 64) as u64, kind, parts, form }
    }

    /// Whether its key may have [other spellings](crate::KeyHasher::other_spellings).
    #[inline(always)]
    pub fn has_other_spellings(self) -> bool {
        self.parts.are_uncomposed()
    }

    /// The kind of its key.
    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.kind
    }

    /// The 128 bits of the hash.
    #[inline(always)]
    pub fn bits(self) -> u128 {
        u128::from(self.high) << 64 | u128::from(self.low)
    }
}

macro_rules! keys {
    ($($($type:ty),+ => |$key:ident| $canonical:expr;)+) => {$($(
        impl Key for $type {
            #[inline(always)]
            fn canonical(&self) -> Canonical<'_> {
                let $key = self;
                $canonical
            }
        }
    )+)+};
}

keys! {
    str, String => |key| Canonical::Bytes(key.as_bytes());
    [u8], Vec<u8> => |key| Canonical::Bytes(key);
    u16, u32, usize => |key| Canonical::Unsigned(*key as u64);
    u64 => |key| Canonical::Unsigned(*key);
    i8, i16, i32, isize => |key| Canonical::Signed(*key as i64);
    i64 => |key| Canonical::Signed(*key);
    u128 => |key| Canonical::Wide { negative: false, magnitude: *key };
    i128 => |key| Canonical::Wide { negative: *key < 0, magnitude: key.unsigned_abs() };
    Decimal<'_> => |key| key.narrowest();
    bool, f32, f64, Scaled<'_>, std::time::SystemTime => |key| Canonical::Structured(key);
    Digest => |key| Canonical::Hashed(*key);
    Canonical<'_> => |key| *key;
}

impl Key for u8 {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        Canonical::Unsigned((*self).into())
    }

    fn check_batch<Batch: ?Sized>() {
        const {
            panic!(
                "a byte string is one key, not a batch: put it in an array; for bytes as small integers, use `extend` or `keys_from_fn`"
            )
        }
    }
}

impl<const N: usize> Key for [u8; N] {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        Canonical::Bytes(self)
    }
}

macro_rules! keys_behind_pointers {
    ($($pointer:ty $(: $bound:path)?),+) => {$(
        impl<K: Key + ?Sized $(+ $bound)?> Key for $pointer {
            #[inline(always)]
            fn canonical(&self) -> Canonical<'_> {
                (**self).canonical()
            }
        }
    )+};
}

keys_behind_pointers!(&K, Box<K>, Rc<K>, Arc<K>, Cow<'_, K>: ToOwned);
