//! Building a filter of any type from a column, with no count.

use std::path::PathBuf;

use bloomline::{Builder, Collector};
use pyo3::prelude::*;
use rayon::prelude::*;

use crate::column::{self, Batch, with_keys};
use crate::errors::exception;
use crate::filter::BloomFilter;
use crate::hasher::{Purpose, RowHasher};
use crate::settings::Count;
use crate::table::{Bits, Table};
use crate::threads::Effort::Parallel;

/// The arguments of `from_keys`.
pub struct Collecting {
    pub builder: Builder,
    pub tokens: bool,
    pub spool_dir: Option<PathBuf>,
    pub max_memory: Option<Count>,
}

impl Collecting {
    pub fn run<'py>(
        self,
        column: &Bound<'py, PyAny>,
        finish: impl FnOnce(Collector) -> bloomline::Result<Bits> + Send,
    ) -> PyResult<Bound<'py, BloomFilter>> {
        let (py, folder) = (column.py(), self.spool_dir.unwrap_or_else(std::env::temp_dir));
        let mut collector =
            Collector::new(self.builder.tokens(self.tokens), folder).map_err(exception)?;
        if let Some(Count(bytes)) = self.max_memory {
            collector = collector.max_memory(bytes).map_err(exception)?;
        }
        let purpose = if self.tokens { Purpose::ReadText } else { Purpose::Insert };
        let collect = |batch: &Batch| match self.tokens {
            true => {
                let (list, read) = batch.as_list();
                read.and_then(|()| collector.insert_list(&list))
            }
            false => with_keys!(batch, |keys| collector.par_insert(keys)),
        };
        column::for_each_group(
            column,
            &RowHasher::new(collector.hasher(), purpose),
            &mut |batches| {
                Parallel.run(py, || batches.par_iter().try_for_each(collect)).map_err(exception)
            },
        )?;
        let bits = Parallel.run(py, || finish(collector)).map_err(exception)?;
        BloomFilter::of_its_class(py, Table::of(bits))
    }
}
