//! NumPy arrays, as `bloomline._columns` prepares them.

use std::sync::OnceLock;

use bloomline::{Canonical, Digest, Eight, Key, KeyHasher, Keys};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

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

/// An array whose items are keys as they lie, if they are integers or padded bytes.
pub struct InPlace {
    items: Strided,
    /// NumPy's letter for their type.
    kind: char,
    valid_bits: Option<Vec<u8>>,
}

impl InPlace {
    pub fn of_integers(integers: Vec<i64>) -> Self {
        Self { items: Strided::of_integers(integers), kind: 'i', valid_bits: None }
    }

    #[inline(always)]
    fn is_null(&self, row: usize) -> bool {
        self.valid_bits.as_ref().is_some_and(|bits| bits[row / 8] >> (row % 8) & 1 == 0)
    }
}

impl Keys for InPlace {
    #[inline(always)]
    fn size(&self) -> usize {
        self.items.len()
    }

    #[inline(always)]
    fn key(&self, row: usize) -> Option<impl Key> {
        (!self.is_null(row)).then(
            #[inline(always)]
            || match self.kind {
                'S' => Canonical::Bytes(without_padding(self.items.bytes(row))),
                'i' => Canonical::Signed(self.items.word(row, true) as i64),
                _ => Canonical::Unsigned(self.items.word(row, false)),
            },
        )
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        prefetch(Eight::ahead_of(self.items.bytes(start).as_ptr(), self.items.stride()));
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        let (items, signed) = (&self.items, self.kind == 'i');
        let occupied = self.valid_bits.as_ref().map_or(u8::MAX, |bits| Eight::bits_at(bits, start));
        if self.kind == 'S' {
            return Eight::texts(
                occupied,
                #[inline(always)]
                |lane| without_padding(items.bytes(start + lane)),
            );
        }
        if let Some(bytes) = items.adjacent() {
            return Eight::integers(
                &bytes[start * items.width()..],
                items.width(),
                signed,
                occupied,
            );
        }
        let mut words = [0; 8];
        for (lane, word) in words.iter_mut().enumerate() {
            *word = items.word(start + lane, signed);
        }
        Eight::Integers { words, signed, occupied }
    }
}

#[inline(always)]
fn without_padding(mut bytes: &[u8]) -> &[u8] {
    while let Some((rest, last)) = bytes.split_last_chunk() {
        match u64::from_le_bytes(*last) {
            0 => bytes = rest,
            last => return &bytes[..bytes.len() - last.leading_zeros() as usize / 8],
        }
    }
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

impl Reader<'_, '_> {
    pub(super) fn read_numpy(&mut self, array: Array<'_>) -> PyResult<()> {
        let (hasher, unit) = (self.hasher, i128::from(array.unit_nanoseconds));
        let array = InPlace {
            items: Strided::of_numpy(&array.values)?,
            kind: array.kind,
            valid_bits: array.valid_bits.map(|bits| bits.as_bytes().into()),
        };
        let items = &array.items;
        let scalar: fn(&Strided, usize, i128) -> Scalar<'static> = match array.kind {
            'i' | 'u' | 'S' => return self.push(Batch::Numpy(array)),
            'U' => return self.read_utf32(&array),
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
        self.hash_rows(items.len(), &|row| {
            if array.is_null(row) { None } else { scalar(items, row, unit).digest(hasher) }
        })
    }

    fn read_utf32(&mut self, array: &InPlace) -> PyResult<()> {
        let (hasher, items, bad_row) = (self.hasher, &array.items, OnceLock::new());
        self.hash_rows(items.len(), &|row| {
            if array.is_null(row) {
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
