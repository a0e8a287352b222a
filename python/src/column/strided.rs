//! Items of one width at a fixed distance, in memory that NumPy or Arrow owns.

use arrow_buffer::Buffer;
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

    pub fn of_arrow(buffer: &Buffer, width: usize) -> Self {
        Self {
            first: buffer.as_ptr(),
            stride: width as isize,
            width,
            len: buffer.len() / width,
            _owner: Box::new(buffer.clone()),
        }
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

    /// Reads items like [`item`](Self::item), from fields that can stay in registers.
    #[inline(always)]
    pub fn reader<const N: usize>(&self) -> Option<impl Fn(usize) -> [u8; N] + Sync> {
        let (first, stride, len) = (self.first.expose_provenance(), self.stride, self.len);
        (self.width == N).then_some(
            #[inline(always)]
            move |row: usize| {
                assert!(row < len);
                let item = first.wrapping_add_signed(row as isize * stride);
                // SAFETY: as in `bytes`; the closure borrows `self`, and so its owner.
                unsafe { *std::ptr::with_exposed_provenance(item) }
            },
        )
    }

    /// The items as a slice, if they are `N` bytes wide and adjacent.
    pub fn adjacent<const N: usize>(&self) -> Option<&[[u8; N]]> {
        (self.width == N && self.stride == N as isize && self.len > 0).then(|| {
            // SAFETY: as in `bytes`; with no gaps, the items are `len` arrays, of alignment one.
            unsafe { std::slice::from_raw_parts(self.first.cast(), self.len) }
        })
    }
}
