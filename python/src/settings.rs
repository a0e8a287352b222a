//! The arguments that several constructors share.

use bloomline::{Builder, HashAlgorithm, Normalization};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::exception;

/// A whole number that is not negative, which may be written as `1e9`.
pub struct Count(pub u64);

impl FromPyObject<'_, '_> for Count {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        match object.extract::<f64>()? {
            count if count >= 0.0 && count.fract() == 0.0 => Ok(Self(count as u64)),
            count => Err(PyValueError::new_err(format!("{count} is not a whole number from 0 up"))),
        }
    }
}

/// The keyword arguments that say how keys are hashed and placed.
#[derive(Default)]
pub struct Hashing {
    pub hash: Option<HashAlgorithm>,
    pub seed: Option<u128>,
    pub normalization: Normalization,
    pub blocks_per_key: Option<u32>,
}

impl Hashing {
    pub fn parse(keywords: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let mut hashing = Self::default();
        for (name, value) in keywords.into_iter().flatten() {
            match name.extract()? {
                "hash" => hashing.hash = Some(value.extract::<&str>()?.parse().map_err(exception)?),
                "seed" => hashing.seed = value.extract()?,
                "blocks_per_key" => hashing.blocks_per_key = value.extract()?,
                "trim" => hashing.normalization.trim = value.extract()?,
                "ignore_case" => hashing.normalization.ignore_case = value.extract()?,
                "nfc" => hashing.normalization.nfc = value.extract()?,
                other => {
                    let message = format!("unexpected keyword argument '{other}'");
                    return Err(PyTypeError::new_err(message));
                }
            }
        }
        Ok(hashing)
    }

    pub fn builder(self, rate: Option<f64>) -> Builder {
        let builder = Builder::default().hash(self.hash.unwrap_or_default());
        let builder = rate.into_iter().fold(builder, Builder::rate);
        let builder = self.blocks_per_key.into_iter().fold(builder, Builder::blocks_per_key);
        let builder = builder.normalization(self.normalization);
        self.seed.map_or(builder, |seed| builder.seed(seed))
    }
}
