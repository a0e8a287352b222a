//! One cell of an Arrow array of any type, as the key that its Python value is.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, downcast_dictionary_array};
use arrow_schema::{DataType, Field, TimeUnit};
use bloomline::{Digest, Encoder, Value};
use pyo3::PyResult;
use pyo3::exceptions::PyTypeError;

use crate::hasher::RowHasher;
use crate::scalar::{Scalar, Written};

const DAY_MILLISECONDS: i64 = 86_400_000;

/// Fails unless every value of `field` has a key.
pub fn check_type(field: &Field) -> PyResult<()> {
    // An extension's Python values need not be those of its storage.
    match field.extension_type_name() {
        Some(name) => refuse(name),
        None => check_storage(field.data_type()),
    }
}

fn check_storage(data_type: &DataType) -> PyResult<()> {
    use DataType::*;
    match data_type {
        Null | Boolean | Timestamp(..) | Date32 | Date64 => Ok(()),
        Utf8 | LargeUtf8 | Utf8View | Binary | LargeBinary | BinaryView => Ok(()),
        FixedSizeBinary(_) => Ok(()),
        number if number.is_integer() || number.is_floating() => Ok(()),
        Dictionary(_, values) => check_storage(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => check_type(item),
        Struct(fields) => fields.iter().try_for_each(|field| check_type(field)),
        other => refuse(other),
    }
}

fn refuse(name: impl std::fmt::Display) -> PyResult<()> {
    Err(PyTypeError::new_err(format!(
        "values of Arrow type {name} are not keys; cast them to integers, text or bytes"
    )))
}

pub fn digest(array: &dyn Array, row: usize, hasher: &RowHasher<'_>) -> Option<Digest> {
    let mut digest = None;
    visit(array, row, &mut |scalar| digest = scalar.digest(hasher));
    digest
}

/// The digest of the tuple of a table's cells.
pub fn digest_row(columns: &[ArrayRef], row: usize, hasher: &RowHasher<'_>) -> Digest {
    hasher.structured(&Written(|encoder: &mut Encoder| {
        encoder.sequence(|encoder| {
            for (index, column) in columns.iter().enumerate() {
                visit(column, row, &mut |part| part.encode_part(index, hasher, encoder));
            }
        });
    }))
}

fn encode(array: &dyn Array, row: usize, encoder: &mut Encoder) {
    visit(array, row, &mut |scalar| scalar.encode(encoder));
}

fn visit(array: &dyn Array, row: usize, take: &mut dyn FnMut(Scalar)) {
    fn at<T: ArrowPrimitiveType>(array: &dyn Array, row: usize) -> T::Native {
        array.as_primitive::<T>().value(row)
    }
    let instant = |count: i64, nanoseconds: i128| Scalar::Instant(i128::from(count) * nanoseconds);
    let day = |days: i64| instant(days, i128::from(DAY_MILLISECONDS) * 1_000_000);
    if array.is_null(row) {
        return take(Scalar::Null);
    }
    let scalar = match array.data_type() {
        DataType::Null => Scalar::Null,
        DataType::Boolean => Scalar::Boolean(array.as_boolean().value(row)),
        DataType::Int8 => Scalar::Signed(at::<Int8Type>(array, row).into()),
        DataType::Int16 => Scalar::Signed(at::<Int16Type>(array, row).into()),
        DataType::Int32 => Scalar::Signed(at::<Int32Type>(array, row).into()),
        DataType::Int64 => Scalar::Signed(at::<Int64Type>(array, row)),
        DataType::UInt8 => Scalar::Unsigned(at::<UInt8Type>(array, row).into()),
        DataType::UInt16 => Scalar::Unsigned(at::<UInt16Type>(array, row).into()),
        DataType::UInt32 => Scalar::Unsigned(at::<UInt32Type>(array, row).into()),
        DataType::UInt64 => Scalar::Unsigned(at::<UInt64Type>(array, row)),
        DataType::Float16 => Scalar::Float(at::<Float16Type>(array, row).into()),
        DataType::Float32 => Scalar::Float(at::<Float32Type>(array, row).into()),
        DataType::Float64 => Scalar::Float(at::<Float64Type>(array, row)),
        DataType::Utf8 => Scalar::Text(array.as_string::<i32>().value(row)),
        DataType::LargeUtf8 => Scalar::Text(array.as_string::<i64>().value(row)),
        DataType::Utf8View => Scalar::Text(array.as_string_view().value(row)),
        DataType::Binary => Scalar::Bytes(array.as_binary::<i32>().value(row)),
        DataType::LargeBinary => Scalar::Bytes(array.as_binary::<i64>().value(row)),
        DataType::BinaryView => Scalar::Bytes(array.as_binary_view().value(row)),
        DataType::FixedSizeBinary(_) => Scalar::Bytes(array.as_fixed_size_binary().value(row)),
        DataType::Date32 => day(at::<Date32Type>(array, row).into()),
        DataType::Date64 => day(at::<Date64Type>(array, row).div_euclid(DAY_MILLISECONDS)),
        DataType::Timestamp(unit, _) => match unit {
            TimeUnit::Second => instant(at::<TimestampSecondType>(array, row), 1_000_000_000),
            TimeUnit::Millisecond => instant(at::<TimestampMillisecondType>(array, row), 1_000_000),
            TimeUnit::Microsecond => instant(at::<TimestampMicrosecondType>(array, row), 1_000),
            TimeUnit::Nanosecond => instant(at::<TimestampNanosecondType>(array, row), 1),
        },
        DataType::List(_) => {
            let (list, offsets) = (array.as_list::<i32>(), array.as_list::<i32>().value_offsets());
            return visit_list(list.values(), offsets[row] as _..offsets[row + 1] as _, take);
        }
        DataType::LargeList(_) => {
            let (list, offsets) = (array.as_list::<i64>(), array.as_list::<i64>().value_offsets());
            return visit_list(list.values(), offsets[row] as _..offsets[row + 1] as _, take);
        }
        &DataType::FixedSizeList(_, size) => {
            let (list, size) = (array.as_fixed_size_list(), size as usize);
            return visit_list(list.values(), row * size..(row + 1) * size, take);
        }
        DataType::Struct(fields) => {
            return take(Scalar::Nested(&Written(|encoder: &mut Encoder| {
                encoder.map(|encoder| {
                    for (field, column) in fields.iter().zip(array.as_struct().columns()) {
                        encoder.text(field.name());
                        encode(column, row, encoder);
                    }
                });
            })));
        }
        _ => downcast_dictionary_array!(
            array => match array.key(row) {
                Some(index) => return visit(array.values(), index, take),
                None => Scalar::Null,
            },
            other => unreachable!("`check_type` refuses {other}"),
        ),
    };
    take(scalar);
}

fn visit_list(items: &dyn Array, rows: Range<usize>, take: &mut dyn FnMut(Scalar)) {
    take(Scalar::Nested(&Written(|encoder: &mut Encoder| {
        encoder.sequence(|encoder| rows.clone().for_each(|row| encode(items, row, encoder)));
    })));
}
