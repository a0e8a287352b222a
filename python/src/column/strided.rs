//! Items of one width at a fixed distance, as NumPy lays them out.

use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;

pub struct Strided {
    first: *const u8,
    stride: isize,
    width: usize,
    len: usize,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the owner keeps the memory alive on any thread, and it is only read.
unsafe impl Send for Strided {}
// SAFETY: as above.
unsafe impl Sync for Strided {}

impl Strided {
    pub fn of_numpy(array: &Bound<'_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(array)?;
        assert!(buffer.dimensions() == 1 && buffer.suboffsets().is_none());
        Ok(Self {
            first: buffer.buf_ptr().cast(),
            stride: buffer.strides()[0],
            width: buffer.item_size(),
            len: buffer.shape()[0],
            _owner: Box::new(buffer),
        })
    }

    pub fn of_integers(integers: Vec<i64>) -> Self {
        let (first, width, len) = (integers.as_ptr().cast(), size_of::<i64>(), integers.len());
        Self { first, stride: width as isize, width, len, _owner: Box::new(integers) }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn width(&self) -> usize {
        self.width
    }

    #[inline(always)]
    pub fn bytes(&self, row: usize) -> &[u8] {
        assert!(row < self.len);
        // SAFETY: the owner vouches for `width` bytes at each of `len` strides. As with NumPy's
        // own functions, that no thread writes them during the call is a documented condition.
        unsafe {
            std::slice::from_raw_parts(self.first.offset(row as isize * self.stride), self.width)
        }
    }

    /// The item at `row`, which is `N` bytes wide.
    #[inline(always)]
    pub fn item<const N: usize>(&self, row: usize) -> [u8; N] {
        self.bytes(row).try_into().expect("the caller knows the width")
    }

    /// The integer at `row`, widened to 64 bits.
    #[inline(always)]
    pub fn word(&self, row: usize, signed: bool) -> u64 {
        let word = match self.width {
            8 => return u64::from_le_bytes(self.item(row)),
            4 => u32::from_le_bytes(self.item(row)).into(),
            2 => u16::from_le_bytes(self.item(row)).into(),
            _ => u64::from(self.bytes(row)[0]),
        };
        let sign = u64::from(signed) << (8 * self.width - 1);
        (word ^ sign).wrapping_sub(sign)
    }

    /// The bytes from one item to the next.
    #[inline(always)]
    pub fn stride(&self) -> isize {
        self.stride
    }

    /// The bytes of all items, if there are no gaps between them.
    #[inline(always)]
    pub fn adjacent(&self) -> Option<&[u8]> {
        // SAFETY: as in `bytes`; with no gaps, the items are `len` times `width` bytes.
        (self.stride == self.width as isize && self.len > 0)
            .then(|| unsafe { std::slice::from_raw_parts(self.first, self.len * self.width) })
    }
}
