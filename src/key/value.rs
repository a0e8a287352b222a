//! The Rust types that make up structured keys.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use super::{Canonical, Decimal, Encoder, Key, Scaled};

/// A structured key, or a part of one.
///
/// ```
/// use bloomline::{BloomFilter, Encoder, Structured, Value};
///
/// struct Request { host: String, id: u64 }
///
/// impl Value for Request {
///     fn encode(&self, encoder: &mut Encoder) {
///         (&self.host, self.id).encode(encoder);
///     }
/// }
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(Structured(Request { host: "web-1".into(), id: 7 }));
/// assert!(filter.contains(("web-1", 7)));
/// # Ok::<(), bloomline::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be part of a structured key",
    note = "implement `bloomline::Value` for it, or wrap a `Serialize` type in `bloomline::Serialized` (feature `serde`)"
)]
pub trait Value {
    /// Writes exactly one value.
    fn encode(&self, encoder: &mut Encoder);

    /// Lets a slice of `u8` be a byte string while every other slice is a sequence.
    #[doc(hidden)]
    fn encode_slice(items: &[Self], encoder: &mut Encoder)
    where
        Self: Sized,
    {
        encoder.sequence(|encoder| items.iter().for_each(|item| item.encode(encoder)));
    }
}

/// Makes any [`Value`] a [`Key`] of the structured kind. Tuples need no wrapper.
#[derive(Clone, Copy, Debug)]
pub struct Structured<V>(pub V);

impl<V: Value> Key for Structured<V> {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        Canonical::Structured(&self.0)
    }
}

/// A value that is not there. It differs from `None`, which is null.
#[derive(Clone, Copy, Debug)]
pub struct Absent;

macro_rules! values {
    ($($($type:ty),+ => |$value:pat_param, $encoder:ident| $encode:expr;)+) => {$($(
        impl Value for $type {
            #[inline]
            fn encode(&self, $encoder: &mut Encoder) {
                let $value = self;
                $encode
            }
        }
    )+)+};
}

values! {
    Absent => |_, encoder| encoder.absent();
    bool => |value, encoder| encoder.boolean(*value);
    u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize => |value, encoder| encoder.primitive_integer(*value);
    Decimal<'_> => |value, encoder| encoder.decimal(*value);
    Scaled<'_> => |value, encoder| encoder.scaled(*value);
    f32 => |value, encoder| encoder.float((*value).into());
    f64 => |value, encoder| encoder.float(*value);
    str, String => |value, encoder| encoder.text(value);
    SystemTime => |value, encoder| encoder.timestamp(unix_nanoseconds(*value));
}

pub(crate) fn unix_nanoseconds(time: SystemTime) -> i128 {
    match time.duration_since(UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    }
}

impl Value for u8 {
    fn encode(&self, encoder: &mut Encoder) {
        encoder.primitive_integer(*self);
    }

    fn encode_slice(items: &[Self], encoder: &mut Encoder) {
        encoder.bytes(items);
    }
}

macro_rules! values_behind_pointers {
    ($($pointer:ty $(: $bound:path)?),+) => {$(
        impl<V: Value + ?Sized $(+ $bound)?> Value for $pointer {
            fn encode(&self, encoder: &mut Encoder) {
                (**self).encode(encoder);
            }
        }
    )+};
}

values_behind_pointers!(&V, Box<V>, Rc<V>, Arc<V>, Cow<'_, V>: ToOwned);

impl<V: Value> Value for Option<V> {
    fn encode(&self, encoder: &mut Encoder) {
        match self {
            Some(value) => value.encode(encoder),
            None => encoder.null(),
        }
    }
}

macro_rules! sequences {
    ($($type:ty $(, $length:ident)?;)+) => {$(
        impl<V: Value $(, const $length: usize)?> Value for $type {
            fn encode(&self, encoder: &mut Encoder) {
                V::encode_slice(self, encoder);
            }
        }
    )+};
}

sequences!([V]; Vec<V>; [V; N], N;);

macro_rules! maps {
    ($($type:ty $(, $state:ident)?;)+) => {$(
        impl<N: Value, V: Value $(, $state)?> Value for $type {
            fn encode(&self, encoder: &mut Encoder) {
                encoder.map(|encoder| {
                    for (name, value) in self {
                        name.encode(encoder);
                        value.encode(encoder);
                    }
                });
            }
        }
    )+};
}

maps!(BTreeMap<N, V>; HashMap<N, V, S>, S;);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<$first: Value, $($rest: Value),*> Value for ($first, $($rest),*) {
            #[expect(non_snake_case)]
            fn encode(&self, encoder: &mut Encoder) {
                let ($first, $($rest),*) = self;
                encoder.sequence(|encoder| {
                    $first.encode(encoder);
                    $($rest.encode(encoder);)*
                });
            }
        }

        impl<$first: Value, $($rest: Value),*> Key for ($first, $($rest),*) {
            #[inline(always)]
            fn canonical(&self) -> Canonical<'_> {
                Canonical::Structured(self)
            }
        }

        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H);
