//! Python objects as texts, for a scan or a list of tokens, where a digest would not do.

use arrow_array::Array;
use arrow_array::builder::LargeBinaryBuilder;
use arrow_schema::Field;
use pyo3::prelude::*;

use super::Reader;
use crate::object;

/// Enough for every core, and a bound on what is copied at once.
const PIECE_ROWS: usize = 256 << 10;
const PIECE_BYTES: usize = 32 << 20;

impl Reader<'_, '_> {
    pub(super) fn read_texts(&mut self, objects: &Bound<'_, PyAny>) -> PyResult<()> {
        let (mut texts, mut rows) = (LargeBinaryBuilder::new(), 0);
        for object in objects.try_iter()? {
            let read =
                object.and_then(|it| object::with_text(&it, |text| texts.append_option(text)));
            if read.is_err() {
                // An update keeps the entries before a failure.
                return self.push_texts(&mut texts).and(read);
            }
            rows += 1;
            if rows == PIECE_ROWS || texts.values_slice().len() >= PIECE_BYTES {
                rows = 0;
                self.push_texts(&mut texts)?;
            }
        }
        self.push_texts(&mut texts)
    }

    fn push_texts(&mut self, texts: &mut LargeBinaryBuilder) -> PyResult<()> {
        let texts = texts.finish();
        let field = Field::new("", texts.data_type().clone(), true);
        self.read_chunk(&field, &texts, false).and_then(|()| self.flush())
    }
}
