//! Structured keys from serde's data model.

use serde::de::value::Error;
use serde::ser::{self, Serialize};

use super::encoder::Tag;
use super::{Canonical, Encoder, Key, Value};

/// Makes any `Serialize` type a structured [`Key`].
///
/// The shape is JSON's: a struct is a map by field name, `None` and `()` are null, and an enum
/// variant is its name, or a map from its name to its content. Serde presents `Vec<u8>` as a
/// sequence of integers unless the field uses `serde_bytes`, and a `HashSet` in no fixed order:
/// use a `BTreeSet`.
///
/// ```
/// use bloomline::{BloomFilter, Serialized};
///
/// #[derive(serde::Serialize)]
/// struct Visit<'a> { user: u64, page: &'a str }
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert(Serialized(Visit { user: 7, page: "/" }));
/// assert!(filter.contains(Serialized(serde_json::json!({"page": "/", "user": 7}))));
/// # Ok::<(), bloomline::Error>(())
/// ```
///
/// # Panics
///
/// Hashing panics if the type's own `serialize` fails, since any stand-in could match another key.
#[derive(Clone, Copy, Debug)]
pub struct Serialized<T>(pub T);

impl<T: Serialize> Value for Serialized<T> {
    fn encode(&self, encoder: &mut Encoder) {
        if let Err(error) = self.0.serialize(Writer(encoder)) {
            panic!("a key could not be serialized: {error}");
        }
    }
}

impl<T: Serialize> Key for Serialized<T> {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        Canonical::Structured(self)
    }
}

type Written = Result<(), Error>;

struct Writer<'a>(&'a mut Encoder);

/// An open sequence or map, and the map from a variant's name that encloses it, if one does.
struct Compound<'a> {
    encoder: &'a mut Encoder,
    start: usize,
    variant_start: Option<usize>,
}

impl<'a> Writer<'a> {
    fn open(self, tag: Tag, variant: Option<&str>) -> Result<Compound<'a>, Error> {
        let encoder = self.0;
        let variant_start = variant.map(|name| {
            let start = encoder.open(Tag::Map);
            encoder.text(name);
            start
        });
        Ok(Compound { start: encoder.open(tag), encoder, variant_start })
    }
}

macro_rules! scalars {
    ($($method:ident($($argument:tt: $type:ty),*) => $value:expr;)+) => {$(
        fn $method(self, $($argument: $type),*) -> Written {
            Value::encode(&$value, self.0);
            Ok(())
        }
    )+};
}

macro_rules! compounds {
    ($($method:ident($($argument:tt: $type:ty),*) => $tag:ident, $variant:expr;)+) => {$(
        fn $method(self, $($argument: $type),*) -> Result<Compound<'a>, Error> {
            self.open(Tag::$tag, $variant)
        }
    )+};
}

impl<'a> ser::Serializer for Writer<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Compound<'a>;
    type SerializeTuple = Compound<'a>;
    type SerializeTupleStruct = Compound<'a>;
    type SerializeTupleVariant = Compound<'a>;
    type SerializeMap = Compound<'a>;
    type SerializeStruct = Compound<'a>;
    type SerializeStructVariant = Compound<'a>;

    scalars! {
        serialize_bool(value: bool) => value;
        serialize_i8(value: i8) => value;
        serialize_i16(value: i16) => value;
        serialize_i32(value: i32) => value;
        serialize_i64(value: i64) => value;
        serialize_i128(value: i128) => value;
        serialize_u8(value: u8) => value;
        serialize_u16(value: u16) => value;
        serialize_u32(value: u32) => value;
        serialize_u64(value: u64) => value;
        serialize_u128(value: u128) => value;
        serialize_f32(value: f32) => value;
        serialize_f64(value: f64) => value;
        serialize_char(value: char) => &*value.encode_utf8(&mut [0; 4]);
        serialize_str(value: &str) => value;
        serialize_bytes(value: &[u8]) => value;
        serialize_none() => None::<bool>;
        serialize_unit() => None::<bool>;
        serialize_unit_struct(_: &'static str) => None::<bool>;
        serialize_unit_variant(_: &'static str, _: u32, variant: &'static str) => variant;
    }

    compounds! {
        serialize_seq(_: Option<usize>) => Sequence, None;
        serialize_tuple(_: usize) => Sequence, None;
        serialize_tuple_struct(_: &'static str, _: usize) => Sequence, None;
        serialize_tuple_variant(_: &'static str, _: u32, variant: &'static str, _: usize) => Sequence, Some(variant);
        serialize_map(_: Option<usize>) => Map, None;
        serialize_struct(_: &'static str, _: usize) => Map, None;
        serialize_struct_variant(_: &'static str, _: u32, variant: &'static str, _: usize) => Map, Some(variant);
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> Written {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Written {
        self.0.map(|encoder| {
            encoder.text(variant);
            value.serialize(Writer(encoder))
        })
    }
}

macro_rules! compound_parts {
    ($($trait:ident { $($method:ident($($name:ident)?)),+ })+) => {$(
        impl ser::$trait for Compound<'_> {
            type Ok = ();
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Written {
                $(self.encoder.text($name);)?
                value.serialize(Writer(self.encoder))
            })+

            fn end(self) -> Written {
                self.encoder.close(self.start);
                if let Some(start) = self.variant_start {
                    self.encoder.close(start);
                }
                Ok(())
            }
        }
    )+};
}

compound_parts! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key(), serialize_value() }
    SerializeStruct { serialize_field(name) }
    SerializeStructVariant { serialize_field(name) }
}
