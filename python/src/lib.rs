//! The native part of the Python package: Python values and columns in, engine calls out.

mod collect;
mod column;
mod compact;
mod dedup;
mod errors;
mod filter;
mod hasher;
mod object;
mod quick_add;
mod scalar;
mod settings;
mod shared;
mod slices;
mod table;
mod threads;

/// The native part of `bloomline`. Import from `bloomline` itself.
#[pyo3::pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::compact::CompactFilter;
    #[pymodule_export]
    use crate::dedup::{Deduper, Delivery};
    #[pymodule_export]
    use crate::errors::{BloomlineError, CapacityError, DamagedError, LockedError, MismatchError};
    #[pymodule_export]
    use crate::filter::BloomFilter;
    #[pymodule_export]
    use crate::slices::{Router, SliceBuilder, Slicing};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        #[cfg(unix)]
        crate::threads::prepare_for_forks()?;
        crate::quick_add::install(module.py())?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
