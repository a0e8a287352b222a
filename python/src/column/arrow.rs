//! Arrow arrays and streams, through the PyCapsule interface.

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi};
use arrow_array::ffi_stream::ArrayStreamReader;
use arrow_array::{Array, ArrayReader, make_array};
use arrow_schema::{ArrowError, Field};
use bloomline::{ArrowKeys, Keys, Kind};
use pyo3::exceptions::{PyOSError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::{Batch, Reader};
use crate::hasher::Purpose;

fn no_key(error: bloomline::Error) -> PyErr {
    PyTypeError::new_err(error.to_string())
}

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
            let field = Field::try_from(schema).map_err(unknown_type)?;
            // SAFETY: and this one a valid array of that schema, which a consumer may move out.
            let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.cast().as_ptr()), schema) };
            return self.read_chunk(&field, &make_array(data.map_err(unknown_type)?), is_table);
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
        let field = stream.field().clone();
        ArrowKeys::check_type(&field).map_err(no_key)?;
        while let Some(chunk) = self.py.detach(|| stream.next()) {
            let chunk = chunk
                .map_err(|error| PyOSError::new_err(format!("the Arrow stream failed: {error}")))?;
            self.read_chunk(&field, &chunk, is_table)?;
        }
        Ok(())
    }

    pub(super) fn read_chunk(
        &mut self,
        field: &Field,
        chunk: &dyn Array,
        is_table: bool,
    ) -> PyResult<()> {
        let keys = match chunk.as_struct_opt().filter(|_| is_table) {
            None => ArrowKeys::of_column(field, chunk),
            Some(table) => {
                if table.num_columns() > 1 {
                    self.hasher.columns.get_or_init(|| table.num_columns());
                }
                let fields = table.fields().iter().map(|field| &**field);
                ArrowKeys::of_columns(fields.zip(table.columns().iter().map(|array| &**array)))
            }
        };
        let (keys, hasher) = (keys.map_err(no_key)?, self.hasher);
        if hasher.purpose == Purpose::ReadText && !keys.is_plain() {
            let samples = keys.samples(hasher.engine);
            if samples.iter().any(|sample| sample.kind() == Kind::Structured) {
                let found = field.data_type();
                return Err(PyTypeError::new_err(format!(
                    "expected one column of strings, not {found}"
                )));
            }
        }
        if keys.is_plain() || hasher.purpose == Purpose::ReadText {
            return self.push(Batch::Arrow(keys));
        }
        self.hash_rows(keys.size(), &|row| keys.key(row).map(|key| hasher.digest(key)))
    }
}
