//! Arrow columns as keys, for the command, Python and Rust alike.

mod cell;
mod column;

use arrow_array::{Array, RecordBatch};
use arrow_schema::Field;

use self::cell::Cell;
use self::column::Column;
use crate::error::{Error, Result};
use crate::hash::KeyHasher;
use crate::key::{Canonical, Digest, Eight, Encoder, Key, Keys, Value};

/// The values of an Arrow column, or the rows of several, as a batch of keys. Nothing is copied.
///
/// | Arrow type | Key |
/// |---|---|
/// | Strings and binary | Text |
/// | `arrow.uuid` | Its 36 characters, as text |
/// | Integers, and decimals of scale 0 | Integer |
/// | Other decimals; floats; booleans | [`Scaled`](crate::Scaled); `f64`; `bool` |
/// | Timestamps and dates | The instant. With no zone it is in UTC, and a date is its midnight |
/// | Lists; structs; dictionaries | A sequence; a map by field name; the value |
///
/// A null or a NaN is no key. Inside a row, a list or a struct it is null.
///
/// ```
/// use std::sync::Arc;
///
/// use arrow_array::{ArrayRef, Int16Array, RecordBatch, StringArray};
/// use bloomline::{ArrowKeys, BloomFilter};
///
/// let ids: ArrayRef = Arc::new(Int16Array::from(vec![7, 8]));
/// let hosts: ArrayRef = Arc::new(StringArray::from(vec!["web-1", "web-2"]));
/// let rows = RecordBatch::try_from_iter([("id", ids), ("host", hosts)])?;
///
/// let mut filter = BloomFilter::new(100, 1e-6)?;
/// filter.insert_batch(ArrowKeys::of_rows(&rows)?);
/// assert!(filter.contains((8, "web-2")));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct ArrowKeys {
    first: Column,
    others: Vec<Column>,
    rows: usize,
}

impl ArrowKeys {
    /// The values of one column. `field` tells whether its type is an extension, such as UUID.
    pub fn of_column(field: &Field, array: &dyn Array) -> Result<Self> {
        Self::of_columns([(field, array)])
    }

    /// The tuple of each row, or if there is only one column, its values.
    pub fn of_rows(batch: &RecordBatch) -> Result<Self> {
        let fields = batch.schema_ref().fields().iter().map(|field| &**field);
        Self::of_columns(fields.zip(batch.columns().iter().map(|array| &**array)))
    }

    /// Like [`of_rows`](Self::of_rows), for columns of one length.
    pub fn of_columns<'a>(
        columns: impl IntoIterator<Item = (&'a Field, &'a dyn Array)>,
    ) -> Result<Self> {
        let columns: Vec<_> = columns.into_iter().collect();
        let rows = columns.first().map(|(_, array)| array.len());
        let rows = rows.filter(|&rows| columns.iter().all(|(_, array)| array.len() == rows));
        let rows = rows.ok_or_else(|| {
            Error::InvalidParameter("keys need one column, or several of one length".into())
        })?;
        let mut others = columns
            .iter()
            .map(|&(field, array)| Column::new(field, array))
            .collect::<Result<Vec<_>>>()?;
        Ok(Self { first: others.remove(0), others, rows })
    }

    /// Fails, as the constructors would, unless the values of `field` can be keys.
    pub fn check_type(field: &Field) -> Result<()> {
        Column::new(field, &arrow_array::new_empty_array(field.data_type())).map(drop)
    }

    /// The digests of a few rows that show the type of every column, for
    /// [`Shape::check_keys`](crate::Shape::check_keys).
    pub fn samples(&self, hasher: &KeyHasher) -> Vec<Digest> {
        /// Several, since raw bytes can happen to look like text.
        const EACH: usize = 8;
        let with_value =
            |column| (0..self.rows).filter(move |&row| Cell::at(column, row).is_some()).take(EACH);
        self.columns()
            .flat_map(with_value)
            .filter_map(|row| Some(hasher.digest(self.key(row)?)))
            .collect()
    }

    /// Whether its keys are integers or strings, which are hashed eight at a time.
    pub fn is_plain(&self) -> bool {
        self.others.is_empty() && self.first.is_plain()
    }

    fn columns(&self) -> impl Iterator<Item = &Column> {
        [&self.first].into_iter().chain(&self.others)
    }
}

#[cfg(feature = "parquet")]
impl ArrowKeys {
    /// What decides the keys of each column, in words.
    pub(crate) fn types(&self) -> Vec<String> {
        self.columns().map(Column::type_name).collect()
    }

    pub(crate) fn keyless_rows(&self) -> usize {
        if self.others.is_empty() { self.first.null_count() } else { 0 }
    }

    /// Appends a row as text, with tabs between its columns.
    pub(crate) fn write_row(&self, row: usize, terminator: u8, out: &mut Vec<u8>) {
        let separators = [terminator, if self.others.is_empty() { terminator } else { b'\t' }];
        for column in self.columns() {
            Cell::at(column, row).into_iter().for_each(|cell| cell.write_escaped(separators, out));
            out.push(b'\t');
        }
        *out.last_mut().expect("there is a column") = terminator;
    }
}

impl Keys for ArrowKeys {
    #[inline(always)]
    fn size(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    fn key(&self, row: usize) -> Option<impl Key> {
        match self.others.is_empty() {
            true => Cell::at(&self.first, row).map(Row::Value),
            false => Some(Row::Tuple(self, row)),
        }
    }

    #[inline(always)]
    fn look_ahead(&self, start: usize, prefetch: impl Fn(*const u8)) {
        self.first.look_ahead(start, prefetch);
    }

    #[inline(always)]
    fn eight(&self, start: usize) -> Eight<'_> {
        if self.others.is_empty() { self.first.eight(start) } else { Eight::Unlike }
    }
}

enum Row<'a> {
    Value(Cell<'a>),
    Tuple(&'a ArrowKeys, usize),
}

impl Key for Row<'_> {
    #[inline(always)]
    fn canonical(&self) -> Canonical<'_> {
        match self {
            Self::Value(cell) => cell.canonical(),
            Self::Tuple(..) => Canonical::Structured(self),
        }
    }
}

impl Value for Row<'_> {
    fn encode(&self, encoder: &mut Encoder) {
        match *self {
            Self::Value(cell) => cell.encode(encoder),
            Self::Tuple(keys, row) => encoder.sequence(|encoder| {
                keys.columns().for_each(|column| Cell::at(column, row).encode(encoder))
            }),
        }
    }
}
