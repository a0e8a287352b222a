//! NumPy arrays, as `bloomline._columns` prepares them.

use std::sync::OnceLock;

use arrow_buffer::{BooleanBuffer, NullBuffer};
use bloomline::{Digest, KeyHasher};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::batch::{Integers, Layout, Strings, is_null, without_padding};
use super::strided::Strided;
use super::{Batch, Reader};
use crate::scalar::Scalar;

/// NumPy's "not a time".
const NAT: i64 = i64::MIN;

/// The fields of `bloomline._columns.Array`.
#[derive(FromPyObject)]
pub struct Array<'py> {
    values: Bound<'py, PyAny>,
    kind: char,
    unit_nanoseconds: u64,
    valid_bits: Option<Bound<'py, pyo3::types::PyBytes>>,
}

impl Reader<'_, '_> {
    pub(super) fn read_numpy(&mut self, array: Array<'_>) -> PyResult<()> {
        let (items, hasher) = (Strided::of_numpy(&array.values)?, self.hasher);
        let (len, unit) = (items.len(), i128::from(array.unit_nanoseconds));
        let nulls = array
            .valid_bits
            .map(|bits| NullBuffer::new(BooleanBuffer::new(bits.as_bytes().into(), 0, len)));
        let scalar: fn(&Strided, usize, i128) -> Scalar<'static> = match array.kind {
            'i' | 'u' => {
                let signed = array.kind == 'i';
                return self.push(Batch::Integers(Integers { items, signed, nulls }));
            }
            'S' => {
                let layout = Layout::Padded(items);
                return self.push(Batch::Strings(Strings { layout, len, nulls }));
            }
            'U' => return self.read_utf32(&items, &nulls),
            'b' => |items, row, _| Scalar::Boolean(items.item(row) != [0]),
            'f' if items.width() == 4 => {
                |items, row, _| Scalar::Float(f32::from_le_bytes(items.item(row)).into())
            }
            'f' => |items, row, _| Scalar::Float(f64::from_le_bytes(items.item(row))),
            'M' => |items, row, unit| match i64::from_le_bytes(items.item(row)) {
                NAT => Scalar::Null,
                count => Scalar::Instant(i128::from(count) * unit),
            },
            kind => unreachable!("`parts` lets no dtype of kind {kind} through"),
        };
        self.hash_rows(len, &|row| {
            if is_null(&nulls, row) { None } else { scalar(&items, row, unit).digest(hasher) }
        })
    }

    fn read_utf32(&mut self, items: &Strided, nulls: &Option<NullBuffer>) -> PyResult<()> {
        let (hasher, bad_row) = (self.hasher, OnceLock::new());
        self.hash_rows(items.len(), &|row| {
            if is_null(nulls, row) {
                return None;
            }
            let digest = digest_of_utf32(items.bytes(row), hasher.engine);
            if digest.is_none() {
                bad_row.get_or_init(|| row);
            }
            digest
        })?;
        bad_row.get().map_or(Ok(()), |row| {
            Err(PyValueError::new_err(format!("row {row} holds a surrogate, which has no UTF-8")))
        })
    }
}

/// The digest of zero-padded UTF-32, or `None` if it is not Unicode.
fn digest_of_utf32(padded: &[u8], hasher: &KeyHasher) -> Option<Digest> {
    /// Text this short, if it is ASCII, is narrowed on the stack by a loop that vectorises.
    const SHORT: usize = 128;
    let units = &padded.as_chunks().0[..without_padding(padded).len().div_ceil(4)];
    let units = units.iter().map(|&unit| u32::from_le_bytes(unit));
    if units.len() <= SHORT {
        let (mut narrowed, mut all_bits) = ([0; SHORT], 0);
        for (byte, unit) in narrowed.iter_mut().zip(units.clone()) {
            (*byte, all_bits) = (unit as u8, all_bits | unit);
        }
        if all_bits < 0x80 {
            return Some(hasher.digest(&narrowed[..units.len()]));
        }
    }
    Some(hasher.digest(units.map(char::from_u32).collect::<Option<String>>()?))
}
