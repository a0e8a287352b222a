//! An Arrow array with its type worked out once, so that no row has to ask for it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal256Type, Float16Type, Float32Type, Float64Type};
use arrow_array::{
    Array, BinaryArray, BinaryViewArray, FixedSizeBinaryArray, Float16Array, LargeBinaryArray,
    LargeStringArray,
};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_schema::{DataType, Field, TimeUnit};

use crate::error::{Error, Result};
use crate::key::Eight;

pub(super) const DAY_NANOSECONDS: i128 = 86_400 * 1_000_000_000;

#[derive(Debug)]
pub(super) struct Column {
    pub(super) values: Values,
    nulls: Option<NullBuffer>,
}

#[derive(Debug)]
pub(super) enum Values {
    Nulls,
    Booleans(BooleanBuffer),
    /// Or with a scale other than 0, decimals.
    Integers(Integers, i8),
    /// The same as digits, for those of 256 bits.
    Digits(LargeStringArray, i8),
    Floats(Floats),
    /// Counts of so many nanoseconds since 1970, and whether they stand for their day.
    Instants(Integers, i128, bool),
    /// And whether they are text rather than bytes.
    Strings(Strings, bool),
    Uuids(FixedSizeBinaryArray),
    Lists(Bounds, Box<Column>),
    Structs(Vec<(String, Column)>),
    /// For each row, its row among the values of a dictionary.
    Indices(Vec<usize>, Box<Column>),
}

#[derive(Debug)]
pub(super) struct Integers {
    bytes: Buffer,
    width: usize,
    signed: bool,
}

#[derive(Debug)]
pub(super) enum Floats {
    Half(Float16Array),
    Single(ScalarBuffer<f32>),
    Double(ScalarBuffer<f64>),
}

#[derive(Debug)]
pub(super) enum Strings {
    Offsets(BinaryArray),
    LargeOffsets(LargeBinaryArray),
    Views(BinaryViewArray),
    Fixed(FixedSizeBinaryArray),
}

#[derive(Debug)]
pub(super) enum Bounds {
    Offsets(OffsetBuffer<i32>),
    LargeOffsets(OffsetBuffer<i64>),
    Every(usize),
}

impl Column {
    pub(super) fn new(field: &Field, array: &dyn Array) -> Result<Self> {
        let values = Values::new(field, array)?;
        let rows_where = |is_valid: &dyn Fn(usize) -> bool| {
            NullBuffer::new(BooleanBuffer::collect_bool(array.len(), is_valid))
        };
        // pandas writes a missing value as NaN, and turns it into a null on the way to Arrow.
        let more_nulls = match &values {
            Values::Nulls => Some(NullBuffer::new_null(array.len())),
            Values::Floats(floats) => Some(rows_where(&|row| !floats.get(row).is_nan())),
            Values::Indices(rows, values) if values.nulls.is_some() => {
                Some(rows_where(&|row| values.is_valid(rows[row])))
            }
            _ => None,
        };
        let nulls = NullBuffer::union(array.nulls(), more_nulls.as_ref());
        Ok(Self { values, nulls: nulls.filter(|nulls| nulls.null_count() > 0) })
    }

    #[inline(always)]
    pub(super) fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    pub(super) fn is_plain(&self) -> bool {
        match &self.values {
            Values::Indices(_, values) => matches!(values.values, Values::Strings(..)),
            Values::Integers(integers, 0) => integers.width <= 8,
            values => matches!(values, Values::Strings(..)),
        }
    }

    #[inline(always)]
    pub(super) fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        if let Values::Integers(Integers { bytes, width, .. }, _) = &self.values {
            prefetch(Eight::ahead_of(bytes.as_ptr().wrapping_add(start * width), *width as isize));
        }
    }

    #[inline(always)]
    pub(super) fn eight(&self, start: usize) -> Eight<'_> {
        let occupied = self
            .nulls
            .as_ref()
            .map_or(u8::MAX, |nulls| Eight::bits_at(nulls.validity(), nulls.offset() + start));
        match &self.values {
            Values::Integers(Integers { bytes, width, signed }, 0) => {
                Eight::integers(&bytes[start * width..], *width, *signed, occupied)
            }
            Values::Strings(strings, _) => strings.eight(start, occupied),
            Values::Indices(rows, values) => match &values.values {
                Values::Strings(strings, _) => Eight::texts(
                    occupied,
                    #[inline(always)]
                    |lane| strings.get(rows[start + lane]),
                ),
                _ => Eight::Unlike,
            },
            _ => Eight::Unlike,
        }
    }
}

#[cfg(feature = "parquet")]
impl Column {
    pub(super) fn null_count(&self) -> usize {
        self.nulls.as_ref().map_or(0, NullBuffer::null_count)
    }

    /// Equal values of two columns are one key if these names are equal.
    pub(super) fn type_name(&self) -> String {
        match &self.values {
            Values::Nulls => "null",
            Values::Booleans(_) => "boolean",
            Values::Integers(_, 0) | Values::Digits(_, 0) => "integer",
            Values::Integers(..) | Values::Digits(..) => "decimal",
            Values::Floats(Floats::Double(_)) => "64-bit float",
            Values::Floats(_) => "narrow float",
            Values::Instants(..) => "time",
            Values::Strings(_, true) | Values::Uuids(_) => "text",
            Values::Strings(_, false) => "binary",
            Values::Lists(_, items) => return format!("list of {}", items.type_name()),
            Values::Structs(members) => {
                let members =
                    members.iter().map(|(name, it)| format!("{name:?}: {}", it.type_name()));
                return format!("{{{}}}", members.collect::<Vec<_>>().join(", "));
            }
            Values::Indices(_, values) => return values.type_name(),
        }
        .into()
    }
}

impl Values {
    fn new(field: &Field, array: &dyn Array) -> Result<Self> {
        use DataType::*;
        let refuse = |name: &dyn std::fmt::Display| {
            Err(Error::InvalidParameter(format!(
                "values of Arrow type {name} are not keys; cast them to integers, text or bytes"
            )))
        };
        // The values of an extension need not be those of its storage.
        match (field.extension_type_name(), array.data_type()) {
            (Some("arrow.uuid"), FixedSizeBinary(16)) => {
                return Ok(Self::Uuids(array.as_fixed_size_binary().clone()));
            }
            (None | Some("arrow.json"), _) => {}
            (Some(name), _) => return refuse(&name),
        }
        let instants =
            |nanoseconds, is_day| Self::Instants(Integers::new(array), nanoseconds, is_day);
        let text = |strings| Self::Strings(strings, true);
        let bytes = |strings| Self::Strings(strings, false);
        let lists = |bounds, item: &Field, items: &Arc<dyn Array>| {
            Column::new(item, items).map(|items| Self::Lists(bounds, Box::new(items)))
        };
        Ok(match array.data_type() {
            Null => Self::Nulls,
            Boolean => Self::Booleans(array.as_boolean().values().clone()),
            integer if integer.is_integer() => Self::Integers(Integers::new(array), 0),
            &(Decimal32(_, scale) | Decimal64(_, scale) | Decimal128(_, scale)) => {
                Self::Integers(Integers::new(array), scale)
            }
            &Decimal256(_, scale) => {
                let values = array.as_primitive::<Decimal256Type>().values();
                Self::Digits(
                    LargeStringArray::from_iter_values(values.iter().map(ToString::to_string)),
                    scale,
                )
            }
            Float16 => Self::Floats(Floats::Half(array.as_primitive::<Float16Type>().clone())),
            Float32 => {
                Self::Floats(Floats::Single(array.as_primitive::<Float32Type>().values().clone()))
            }
            Float64 => {
                Self::Floats(Floats::Double(array.as_primitive::<Float64Type>().values().clone()))
            }
            Date32 => instants(DAY_NANOSECONDS, true),
            Date64 => instants(1_000_000, true),
            Timestamp(TimeUnit::Second, _) => instants(1_000_000_000, false),
            Timestamp(TimeUnit::Millisecond, _) => instants(1_000_000, false),
            Timestamp(TimeUnit::Microsecond, _) => instants(1_000, false),
            Timestamp(TimeUnit::Nanosecond, _) => instants(1, false),
            Utf8 => text(Strings::Offsets(array.as_string::<i32>().clone().into())),
            LargeUtf8 => text(Strings::LargeOffsets(array.as_string::<i64>().clone().into())),
            Utf8View => text(Strings::Views(array.as_string_view().clone().to_binary_view())),
            Binary => bytes(Strings::Offsets(array.as_binary().clone())),
            LargeBinary => bytes(Strings::LargeOffsets(array.as_binary().clone())),
            BinaryView => bytes(Strings::Views(array.as_binary_view().clone())),
            FixedSizeBinary(_) => bytes(Strings::Fixed(array.as_fixed_size_binary().clone())),
            List(item) => lists(
                Bounds::Offsets(array.as_list().offsets().clone()),
                item,
                array.as_list::<i32>().values(),
            )?,
            LargeList(item) => lists(
                Bounds::LargeOffsets(array.as_list().offsets().clone()),
                item,
                array.as_list::<i64>().values(),
            )?,
            FixedSizeList(item, size) => {
                lists(Bounds::Every(*size as usize), item, array.as_fixed_size_list().values())?
            }
            Struct(fields) => {
                let member = |(field, array): (&Arc<Field>, _)| {
                    Ok((field.name().clone(), Column::new(field, array)?))
                };
                let arrays = array.as_struct().columns().iter().map(|array| &**array);
                Self::Structs(fields.iter().zip(arrays).map(member).collect::<Result<_>>()?)
            }
            Dictionary(..) => {
                let (dictionary, values) =
                    (array.as_any_dictionary(), array.as_any_dictionary().values());
                let column = Column::new(field, values)?;
                // With no values every row is null, and no index could be made valid.
                if values.is_empty() && !array.is_empty() {
                    return Ok(Self::Nulls);
                }
                let rows =
                    if values.is_empty() { Vec::new() } else { dictionary.normalized_keys() };
                Self::Indices(rows, Box::new(column))
            }
            other => return refuse(other),
        })
    }
}

impl Integers {
    fn new(array: &dyn Array) -> Self {
        let (data, data_type) = (array.to_data(), array.data_type());
        let width = data_type.primitive_width().expect("integers have a width");
        let bytes = data.buffers()[0].slice_with_length(data.offset() * width, data.len() * width);
        Self { bytes, width, signed: !data_type.is_unsigned_integer() }
    }

    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> i128 {
        #[inline(always)]
        fn widened<const N: usize>(bytes: &[u8], row: usize, signed: bool) -> i128 {
            let mut wide = [0; 16];
            wide[16 - N..].copy_from_slice(&bytes.as_chunks::<N>().0[row]);
            match signed {
                true => i128::from_le_bytes(wide) >> (128 - 8 * N),
                false => (u128::from_le_bytes(wide) >> (128 - 8 * N)) as i128,
            }
        }
        match self.width {
            8 => widened::<8>(&self.bytes, row, self.signed),
            4 => widened::<4>(&self.bytes, row, self.signed),
            2 => widened::<2>(&self.bytes, row, self.signed),
            1 => widened::<1>(&self.bytes, row, self.signed),
            _ => widened::<16>(&self.bytes, row, self.signed),
        }
    }
}

impl Floats {
    #[inline]
    pub(super) fn get(&self, row: usize) -> f64 {
        match self {
            Self::Half(values) => values.value(row).into(),
            Self::Single(values) => values[row].into(),
            Self::Double(values) => values[row],
        }
    }
}

impl Strings {
    #[inline(always)]
    pub(super) fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Offsets(array) => between(array.value_data(), array.value_offsets(), row),
            Self::LargeOffsets(array) => between(array.value_data(), array.value_offsets(), row),
            Self::Views(array) => array.value(row),
            Self::Fixed(array) => array.value(row),
        }
    }

    #[inline(always)]
    fn eight(&self, start: usize, occupied: u8) -> Eight<'_> {
        #[inline(always)]
        fn by_offsets<'a>(
            data: &'a [u8],
            offsets: &[impl Into<i64> + Copy],
            occupied: u8,
        ) -> Eight<'a> {
            let offsets: &[_; 9] = offsets.first_chunk().expect("eight rows have nine offsets");
            Eight::texts(
                occupied,
                #[inline(always)]
                |lane| between(data, offsets, lane),
            )
        }
        match self {
            Self::Offsets(array) => {
                by_offsets(array.value_data(), &array.value_offsets()[start..], occupied)
            }
            Self::LargeOffsets(array) => {
                by_offsets(array.value_data(), &array.value_offsets()[start..], occupied)
            }
            Self::Views(array) => Eight::texts(
                occupied,
                #[inline(always)]
                |lane| array.value(start + lane),
            ),
            Self::Fixed(array) => Eight::texts(
                occupied,
                #[inline(always)]
                |lane| array.value(start + lane),
            ),
        }
    }
}

#[inline(always)]
fn between<'a>(data: &'a [u8], offsets: &[impl Into<i64> + Copy], row: usize) -> &'a [u8] {
    &data[offsets[row].into() as usize..offsets[row + 1].into() as usize]
}

impl Bounds {
    pub(super) fn get(&self, row: usize) -> std::ops::Range<usize> {
        match self {
            Self::Offsets(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
            Self::LargeOffsets(offsets) => offsets[row] as usize..offsets[row + 1] as usize,
            Self::Every(size) => row * size..(row + 1) * size,
        }
    }
}
