//! Arrow arrays and streams, through the PyCapsule interface.

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{
    Array, ArrayReader, downcast_dictionary_array, downcast_integer_array, make_array,
};
use arrow_schema::{ArrowError, DataType, Field};
use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::batch::{Integers, Layout, Strings};
use super::strided::Strided;
use super::{Batch, Reader, cells, hash};

fn unknown_type(error: ArrowError) -> PyErr {
    PyTypeError::new_err(format!("cannot read this Arrow column: {error}"))
}

impl Reader<'_, '_> {
    pub(super) fn read_arrow(&mut self, source: &Bound<'_, PyAny>, is_table: bool) -> PyResult<()> {
        let py = self.py;
        if let Some(export) = source.getattr_opt(intern!(py, "__arrow_c_array__"))? {
            let capsules: (Bound<'_, PyCapsule>, Bound<'_, PyCapsule>) =
                export.call0()?.extract()?;
            let schema = capsules.0.pointer_checked(Some(c"arrow_schema"))?;
            let array = capsules.1.pointer_checked(Some(c"arrow_array"))?;
            // SAFETY: by the interface, a capsule of this name holds a schema for as long as it lives.
            let schema: &FFI_ArrowSchema = unsafe { schema.cast().as_ref() };
            cells::check_type(&Field::try_from(schema).map_err(unknown_type)?)?;
            // SAFETY: and this one a valid array of that schema, which a consumer may move out.
            let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.cast().as_ptr()), schema) };
            return self.read_chunk(&make_array(data.map_err(unknown_type)?), is_table);
        }
        let capsule = source.call_method0(intern!(py, "__arrow_c_stream__"))?;
        let stream = capsule.cast::<PyCapsule>()?.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: by the interface, a capsule of this name holds a stream that we may move out.
        let stream = unsafe { ArrayStreamReader::from_raw(stream.cast().as_ptr()) };
        let mut stream = stream.map_err(unknown_type)?;
        let outcome = self.read_stream(&mut stream, is_table);
        py.detach(|| drop(stream));
        outcome
    }

    /// Calls the producer without the GIL: it may read files, or wait for threads that want it.
    fn read_stream(&mut self, stream: &mut ArrayStreamReader, is_table: bool) -> PyResult<()> {
        cells::check_type(stream.field())?;
        while let Some(chunk) = self.py.detach(|| stream.next()) {
            let chunk = chunk
                .map_err(|error| PyOSError::new_err(format!("the Arrow stream failed: {error}")))?;
            self.read_chunk(&chunk, is_table)?;
        }
        Ok(())
    }

    fn read_chunk(&mut self, chunk: &dyn Array, is_table: bool) -> PyResult<()> {
        let hasher = self.hasher;
        match chunk.as_struct_opt().filter(|_| is_table).map(|table| table.columns()) {
            None => self.read_array(chunk),
            Some([only]) => self.read_array(only),
            Some(columns) => {
                self.hash_rows(chunk.len(), &|row| Some(cells::digest_row(columns, row, hasher)))
            }
        }
    }

    fn read_array(&mut self, array: &dyn Array) -> PyResult<()> {
        let (hasher, len, nulls) = (self.hasher, array.len(), array.nulls().cloned());
        if let Some(items) = integers(array) {
            let signed = array.data_type().is_signed_integer();
            return self.push(Batch::Integers(Integers { items, signed, nulls }));
        }
        if let Some(layout) = strings(array) {
            return self.push(Batch::Strings(Strings { layout, len, nulls }));
        }
        // Hash each value once, unless a small chunk shares a large dictionary.
        if let Some(values) = array.as_any_dictionary_opt().map(|dictionary| dictionary.values())
            && values.len() <= len
        {
            let digests = hash(self.py, 0..values.len(), &|at| cells::digest(values, at, hasher));
            return downcast_dictionary_array!(
                array => self.hash_rows(len, &|row| digests[array.key(row)?]),
                other => unreachable!("{other} is a dictionary"),
            );
        }
        self.hash_rows(len, &|row| cells::digest(array, row, hasher))
    }
}

fn integers(array: &dyn Array) -> Option<Strided> {
    let width = array.data_type().primitive_width()?;
    downcast_integer_array!(
        array => Some(Strided::of_arrow(array.values().inner(), width)),
        _ => None,
    )
}

fn strings(array: &dyn Array) -> Option<Layout> {
    Some(match array.data_type() {
        DataType::Utf8 => Layout::Offsets(array.as_string::<i32>().clone().into()),
        DataType::Binary => Layout::Offsets(array.as_binary().clone()),
        DataType::LargeUtf8 => Layout::LargeOffsets(array.as_string::<i64>().clone().into()),
        DataType::LargeBinary => Layout::LargeOffsets(array.as_binary().clone()),
        DataType::Utf8View => Layout::Views(array.as_string_view().clone().to_binary_view()),
        DataType::BinaryView => Layout::Views(array.as_binary_view().clone()),
        DataType::FixedSizeBinary(_) => Layout::Fixed(array.as_fixed_size_binary().clone()),
        _ => return None,
    })
}
