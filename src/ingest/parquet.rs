//! The key columns of Parquet files, a row group at a time.

use std::fs::File;
use std::io::BufReader;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask};
use parquet::basic::Type;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use positioned_io::{Cursor, ReadAt};

use super::wording::list_names;
use crate::arrow::ArrowKeys;

/// About as many as a chunk of short lines has, so that they stay in a core's L2.
const BATCH_ROWS: usize = 16 << 10;

/// Wide rows come in smaller batches, of about this size.
const BATCH_BYTES: i64 = 1 << 20;

/// An open file whose key columns have been found.
pub(super) struct ParquetFile {
    file: SharedFile,
    metadata: ArrowReaderMetadata,
    /// For each key column, its name, or the names that lead to it through structs.
    paths: Vec<Vec<String>>,
    /// See [`ArrowKeys::types`].
    pub(super) types: Vec<String>,
}

/// The library panics on some damage, which must end the run as any other does.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, String> {
    let outcome = catch_unwind(AssertUnwindSafe(read)).map_err(|_| "it cannot be decoded".into());
    let outcome = outcome.and_then(|read| read.map_err(|error| error.to_string()));
    outcome.map_err(|cause| format!("the Parquet data is cut short or damaged ({cause})"))
}

impl ParquetFile {
    pub(super) fn open(file: File, names: &[String]) -> Result<Self, String> {
        let metadata = file.metadata().map_err(|error| error.to_string())?;
        let (file, mut start) = (SharedFile(Arc::new(file), metadata.len()), [0; 3]);
        if file.0.read_exact_at(0, &mut start).is_err() || &start != b"PAR" {
            return Err("not a Parquet file".into());
        }
        let metadata = guarded(|| {
            // polars notes types that Arrow lacks, which must not cost us the other columns.
            let load = |skips| {
                ArrowReaderMetadata::load(
                    &file,
                    ArrowReaderOptions::new().with_skip_arrow_metadata(skips),
                )
            };
            load(false).and_then(with_our_types).or_else(|_| with_our_types(load(true)?))
        })?;
        let fields = metadata.schema().fields();
        let missing = |name: &String| {
            format!(
                "no column {name:?}; the file has {}",
                list_names(fields.iter().map(|it| &**it.name()))
            )
        };
        let paths = names.iter().map(|name| find(fields, name).ok_or_else(|| missing(name)));
        let paths: Vec<_> = paths.collect::<Result<_, _>>()?;
        let types = keys_of(&RecordBatch::new_empty(metadata.schema().clone()), &paths)?.types();
        Ok(Self { file, metadata, paths, types })
    }

    pub(super) fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    pub(super) fn rows(self: Arc<Self>, group: usize) -> Result<Rows, String> {
        let schema = self.metadata.parquet_schema();
        let is_wanted = |&leaf: &usize| {
            self.paths.iter().any(|path| schema.columns()[leaf].path().parts().starts_with(path))
        };
        let projection =
            ProjectionMask::leaves(schema, (0..schema.num_columns()).filter(is_wanted));
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(
            self.file.clone(),
            self.metadata.clone(),
        );
        let stored = self.metadata.metadata().row_group(group);
        let wanted = (0..stored.num_columns()).filter(is_wanted);
        let bytes = wanted.fold(1i64, |sum, leaf| {
            sum.saturating_add(stored.column(leaf).uncompressed_size().max(0))
        });
        let batch_rows =
            (BATCH_BYTES.saturating_mul(stored.num_rows()) / bytes).clamp(1, BATCH_ROWS as i64);
        let builder = builder.with_projection(projection).with_row_groups(vec![group]);
        let reader = guarded(|| builder.with_batch_size(batch_rows as usize).build())?;
        let rows_left = stored.num_rows();
        Ok(Rows { file: self, reader, rows_left })
    }
}

/// What is left of one row group.
pub(super) struct Rows {
    file: Arc<ParquetFile>,
    reader: ParquetRecordBatchReader,
    rows_left: i64,
}

impl Rows {
    /// The next keys, the memory that they take, and their share of the file's bytes.
    pub(super) fn next(&mut self) -> Result<Option<(ArrowKeys, usize, u64)>, String> {
        let batch = guarded(|| match self.reader.next().transpose()? {
            None if self.rows_left != 0 => {
                Err(ParquetError::General("a row group has other rows than it says".into()))
            }
            batch => Ok(batch),
        })?;
        let Some(batch) = batch else { return Ok(None) };
        self.rows_left -= batch.num_rows() as i64;
        let ParquetFile { file, metadata, paths, .. } = &*self.file;
        let share =
            batch.num_rows() as f64 / metadata.metadata().file_metadata().num_rows().max(1) as f64;
        Ok(Some((
            keys_of(&batch, paths)?,
            batch.get_array_memory_size(),
            (share * file.1 as f64) as u64,
        )))
    }
}

/// Reads strings as views, which copies none. Reads 96-bit times in microseconds, as Spark and Hive
/// do, unless Arrow wrote them: in nanoseconds, those outside 1678 to 2261 would wrap around.
fn with_our_types(metadata: ArrowReaderMetadata) -> Result<ArrowReaderMetadata, ParquetError> {
    /// `widens` has an answer for each leaf, in order.
    fn changed(field: &FieldRef, widens: &mut dyn Iterator<Item = bool>) -> FieldRef {
        use DataType::*;
        let data_type = match field.data_type() {
            Struct(members) => Struct(members.iter().map(|it| changed(it, widens)).collect()),
            List(item) => List(changed(item, widens)),
            LargeList(item) => LargeList(changed(item, widens)),
            ListView(item) => ListView(changed(item, widens)),
            LargeListView(item) => LargeListView(changed(item, widens)),
            FixedSizeList(item, size) => FixedSizeList(changed(item, widens), *size),
            Map(entries, is_sorted) => Map(changed(entries, widens), *is_sorted),
            leaf => match (widens.next(), leaf) {
                (Some(true), Timestamp(_, zone)) => Timestamp(TimeUnit::Microsecond, zone.clone()),
                (_, Utf8 | LargeUtf8) => Utf8View,
                _ => leaf.clone(),
            },
        };
        Field::clone(field).with_data_type(data_type).into()
    }
    let mut notes = metadata.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let is_from_arrow = notes.any(|note| note.key == ARROW_SCHEMA_META_KEY);
    let leaves = metadata.parquet_schema().columns().iter();
    let mut widens = leaves.map(|leaf| leaf.physical_type() == Type::INT96 && !is_from_arrow);
    let fields = metadata.schema().fields().iter().map(|field| changed(field, &mut widens));
    let schema = Schema::new(fields.collect::<Fields>());
    if schema.fields() == metadata.schema().fields() {
        return Ok(metadata);
    }
    ArrowReaderMetadata::try_new(
        metadata.metadata().clone(),
        ArrowReaderOptions::new().with_schema(schema.into()),
    )
}

/// The column called `name`, in any letter case if none is spelt so. A dot may lead into a struct.
fn find(fields: &Fields, name: &str) -> Option<Vec<String>> {
    let named =
        |is_same: fn(&str, &str) -> bool| fields.iter().find(|field| is_same(field.name(), name));
    let inside = |field: &FieldRef| {
        let DataType::Struct(members) = field.data_type() else { return None };
        let rest = find(members, name.strip_prefix(field.name())?.strip_prefix('.')?)?;
        Some([vec![field.name().clone()], rest].concat())
    };
    let whole = named(str::eq).or(named(str::eq_ignore_ascii_case));
    whole.map(|field| vec![field.name().clone()]).or_else(|| fields.iter().find_map(inside))
}

fn keys_of(batch: &RecordBatch, paths: &[Vec<String>]) -> Result<ArrowKeys, String> {
    let root = arrow_array::StructArray::from(batch.clone());
    let columns: Vec<_> = paths.iter().map(|path| column_at(&root, path)).collect();
    ArrowKeys::of_columns(columns.iter().map(|(field, array)| (&**field, &**array)))
        .map_err(|error| error.to_string())
}

/// A member of a struct is null where the struct is.
fn column_at(parent: &arrow_array::StructArray, path: &[String]) -> (FieldRef, ArrayRef) {
    let (index, field) = parent.fields().find(&path[0]).expect("the path was found in this schema");
    let mut array = parent.column(index).clone();
    if parent.null_count() > 0 && array.data_type() != &DataType::Null {
        let data =
            array.to_data().into_builder().nulls(NullBuffer::union(parent.nulls(), array.nulls()));
        array = arrow_array::make_array(data.build().expect("more nulls keep an array valid"));
    }
    if path.len() == 1 { (field.clone(), array) } else { column_at(array.as_struct(), &path[1..]) }
}

/// A file and its length. Unlike a clone of a `File`, it has no position for threads to fight over.
#[derive(Clone)]
struct SharedFile(Arc<File>, u64);

impl Length for SharedFile {
    fn len(&self) -> u64 {
        self.1
    }
}

impl ReadAt for SharedFile {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.0.read_at(offset, buffer)
    }
}

impl ChunkReader for SharedFile {
    type T = BufReader<Cursor<Self>>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Cursor::new_pos(self.clone(), start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.1 {
            return Err(ParquetError::EOF("it points past its end".into()));
        }
        let mut bytes = vec![0; length];
        self.read_exact_at(start, &mut bytes)?;
        Ok(bytes.into())
    }
}
