//! The engine's sliced build, for `bloomline.spark`.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::column::{self, with_keys};
use crate::errors::exception;
use crate::filter::BloomFilter;
use crate::hasher::{Purpose, RowHasher};
use crate::settings::{Count, Hashing};
use crate::table::Table;
use crate::threads::Effort::{Parallel, Serial};

/// The plan of a filter that is built in slices.
#[pyclass(frozen, module = "bloomline._native")]
pub struct Slicing(bloomline::Slicing);

#[pymethods]
impl Slicing {
    /// Plans at least `min_slices` slices, and more if one would exceed `slice_bytes`.
    #[new]
    #[pyo3(signature = (capacity, fp_rate, min_slices, slice_bytes, /, **hashing))]
    fn new(
        capacity: Count,
        fp_rate: f64,
        min_slices: usize,
        slice_bytes: u64,
        hashing: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let builder = Hashing::parse(hashing)?.builder(Some(fp_rate));
        let bytes = builder.plan(capacity.0).map_err(exception)?.bytes();
        let slices = min_slices.max(bytes.div_ceil(slice_bytes) as usize);
        bloomline::Slicing::new(builder, capacity.0, slices).map(Self).map_err(exception)
    }

    #[staticmethod]
    fn from_bytes(data: &[u8]) -> PyResult<Self> {
        bloomline::Slicing::from_bytes(data).map(Self).map_err(exception)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }

    #[getter]
    fn slices(&self) -> usize {
        self.0.slices()
    }

    #[getter]
    fn nbytes(&self) -> u64 {
        self.0.header().spec.bytes()
    }

    fn router(&self) -> Router {
        Router { router: self.0.router(), hasher: *self.0.hasher() }
    }

    fn slice_builder(&self, slice: usize) -> PyResult<SliceBuilder> {
        self.0.slice_builder(slice).map(SliceBuilder).map_err(exception)
    }

    /// The filter of the `built` slices. Its table is allocated before the first is asked for.
    fn assemble(&self, built: &Bound<'_, PyAny>) -> PyResult<BloomFilter> {
        let (py, mut assembler) = (built.py(), self.0.assembler().map_err(exception)?);
        for slice in built.try_iter()? {
            let slice = slice?;
            let bytes = slice.extract()?;
            Serial.run(py, || assembler.add(bytes)).map_err(exception)?;
        }
        let mut table = Table::filled(assembler.finish().map_err(exception)?);
        Parallel.run(py, || table.check_capacity())?;
        Ok(table.into())
    }
}

/// Turns keys into parcels, one for each slice.
#[pyclass(module = "bloomline._native")]
pub struct Router {
    router: bloomline::Router,
    hasher: bloomline::KeyHasher,
}

#[pymethods]
impl Router {
    fn update(&mut self, column: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, router) = (column.py(), &mut self.router);
        column::for_each_group(
            column,
            &RowHasher::new(&self.hasher, Purpose::Insert),
            &mut |batches| {
                for batch in &batches {
                    Serial.run(py, || with_keys!(batch, |keys| router.insert_batch(keys)));
                }
                Ok(())
            },
        )
    }

    fn is_full(&self) -> bool {
        self.router.is_full()
    }

    fn take_parcels(&mut self, most_bytes: usize) -> Vec<(usize, Vec<u8>)> {
        self.router.take_parcels_of(most_bytes)
    }
}

/// Turns the parcels of one slice into that slice of the table.
#[pyclass(module = "bloomline._native")]
pub struct SliceBuilder(bloomline::SliceBuilder);

#[pymethods]
impl SliceBuilder {
    fn add(&mut self, py: Python<'_>, parcel: &[u8]) -> PyResult<()> {
        Serial.run(py, || self.0.add(parcel)).map_err(exception)
    }

    fn to_bytes(&self) -> Vec<u8> {
        self.0.to_bytes()
    }
}
