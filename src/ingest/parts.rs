//! The inputs as parts that one thread reads from start to end: a stream, or a Parquet row group.

use std::collections::VecDeque;
use std::sync::Arc;

use super::batch::Batch;
use super::chunks::{Chunker, Delay, Fault};
use super::csv::CsvHeader;
#[cfg(feature = "parquet")]
use super::parquet::{ParquetFile, Rows};
use super::rule::Rule;
use super::source::{Source, Watch};

pub(super) struct Part {
    pub(super) origin: Arc<str>,
    content: Content,
}

enum Content {
    Stream(Source),
    #[cfg(feature = "parquet")]
    RowGroup(Arc<ParquetFile>, usize),
    #[cfg(feature = "parquet")]
    Refused(String),
}

/// The parts of the inputs in order. A Parquet file is opened when its first is asked for.
pub(super) struct Parts {
    sources: VecDeque<Source>,
    #[cfg(feature = "parquet")]
    row_groups: RowGroups,
}

impl Parts {
    pub(super) fn new(sources: Vec<Source>) -> Self {
        Self {
            sources: sources.into(),
            #[cfg(feature = "parquet")]
            row_groups: RowGroups::default(),
        }
    }

    #[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
    pub(super) fn next(&mut self, rule: &Rule) -> Option<Part> {
        #[cfg(feature = "parquet")]
        if let super::rule::Fields::Parquet(names) = &rule.fields {
            while self.row_groups.waiting.is_empty() {
                self.row_groups.open(self.sources.pop_front()?, names);
            }
            return self.row_groups.waiting.pop_front();
        }
        let source = self.sources.pop_front()?;
        Some(Part { origin: source.name.clone(), content: Content::Stream(source) })
    }
}

#[cfg(feature = "parquet")]
#[derive(Default)]
struct RowGroups {
    waiting: VecDeque<Part>,
    /// For each key column, its type and the first file that had a value there.
    types: Vec<Option<(String, Arc<str>)>>,
}

#[cfg(feature = "parquet")]
impl RowGroups {
    fn open(&mut self, source: Source, names: &[String]) {
        let origin = source.name.clone();
        let opened = source.into_file().map_err(|error| error.to_string());
        let opened = opened.and_then(|file| ParquetFile::open(file, names));
        let part = |content| Part { origin: origin.clone(), content };
        match opened
            .and_then(|file| self.check_types(&file, &origin, names).map(|()| Arc::new(file)))
        {
            Ok(file) => self
                .waiting
                .extend((0..file.row_groups()).map(|at| part(Content::RowGroup(file.clone(), at)))),
            Err(reason) => self.waiting.push_back(part(Content::Refused(reason))),
        }
    }

    fn check_types(
        &mut self,
        file: &ParquetFile,
        origin: &Arc<str>,
        names: &[String],
    ) -> Result<(), String> {
        self.types.resize(names.len(), None);
        for ((own, known), name) in
            file.types.iter().zip(&mut self.types).zip(names).filter(|((own, _), _)| *own != "null")
        {
            let (known, first) = known.get_or_insert_with(|| (own.clone(), origin.clone()));
            if known != own {
                return Err(format!(
                    "column {name:?} is {own} here but {known} in {first}, so equal values would be different keys; cast them to one type"
                ));
            }
        }
        Ok(())
    }
}

impl Part {
    /// Whether opening it before its turn could disturb another reader of it, or wait for a writer.
    pub(super) fn must_wait(&self) -> bool {
        matches!(&self.content, Content::Stream(source) if !source.is_regular_path())
    }

    pub(super) fn open<'a>(
        self,
        rule: &'a Rule,
        watch: &'a Arc<Watch>,
        on_delay: &mut dyn FnMut(Delay),
    ) -> Result<OpenPart<'a>, Fault> {
        let (records, header) = match self.content {
            Content::Stream(source) => Chunker::open(source, rule, watch, on_delay)
                .map(|(chunker, header)| (Records::Text(Box::new(chunker)), header))?,
            #[cfg(feature = "parquet")]
            Content::RowGroup(file, group) => {
                (Records::Rows(Box::new(file.rows(group).map_err(Fault::InFile)?)), None)
            }
            #[cfg(feature = "parquet")]
            Content::Refused(reason) => return Err(Fault::InFile(reason)),
        };
        Ok(OpenPart { origin: self.origin, header, records, watch })
    }
}

pub(super) struct OpenPart<'a> {
    origin: Arc<str>,
    pub(super) header: Option<Arc<CsvHeader>>,
    records: Records<'a>,
    watch: &'a Watch,
}

enum Records<'a> {
    Text(Box<Chunker<'a>>),
    #[cfg(feature = "parquet")]
    Rows(Box<Rows>),
}

impl OpenPart<'_> {
    /// Whether it has to be decoded, which takes long enough to be worth doing far ahead.
    pub(super) fn is_decoded(&self) -> bool {
        !matches!(&self.records, Records::Text(chunker) if chunker.is_plain_file())
    }

    /// Fills an empty batch with one or more records, and returns whether there were any.
    pub(super) fn next(
        &mut self,
        batch: &mut Batch,
        on_delay: &mut dyn FnMut(Delay),
    ) -> Result<bool, Fault> {
        let has_records = match &mut self.records {
            Records::Text(chunker) => chunker.next(&mut batch.chunk, on_delay)?,
            #[cfg(feature = "parquet")]
            Records::Rows(rows) => {
                rows.next().map_err(Fault::InFile)?.is_some_and(|(keys, memory, stored)| {
                    self.watch.advance(stored);
                    batch.rows = Some(super::batch::Rows { keys, memory });
                    true
                })
            }
        };
        (batch.origin, batch.header) = (self.origin.clone(), self.header.clone());
        batch.input_position = self.watch.position();
        Ok(has_records)
    }
}
