//! `merge`: shards into one filter, in the memory of one.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use bloomline::{BloomFilter, Combine, FileType, FilterReader, Header, check_available_memory};
use clap::Args;

use crate::args::Common;
use crate::build::{lock_target, save_if_sound};
use crate::failure::{Outcome, refuse};
use crate::input::source;

/// Combine filters that were built alike
#[derive(Args)]
#[command(after_help = "\
Build each shard with the same -n, large enough for the keys of all, or with --like.

Examples:
  bloomline merge -o all.bloom part-*.bloom
  ssh east cat part.bloom.zst | bloomline merge -o all.bloom all.bloom -")]
pub struct Merge {
    /// The filter to write; it may be one of the shards
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// The filters to combine: files or pipes, plain or compressed; - is stdin
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    /// Keep the keys that every shard holds, not those of any
    #[arg(long)]
    intersect: bool,
}

impl Merge {
    pub fn run(self, common: &Common) -> Outcome {
        let started = Instant::now();
        let _lock = lock_target(&self.output, common)?;
        // Files are compared before any body is read. A stream can only be compared in its turn.
        let mut alike = Alike::default();
        let (files, streams): (Vec<_>, Vec<_>) =
            self.shards.iter().partition(|shard| is_plain_file(shard));
        files.iter().try_for_each(|file| alike.admit(file, Header::read(file)?))?;
        let how = if self.intersect { Combine::Intersection } else { Combine::Union };
        let mut merged: Option<BloomFilter> = None;
        for file in files {
            merged = Some(match merged {
                Some(merged) => merged.merge_file(file, how),
                None => BloomFilter::load(file),
            }?);
        }
        for stream in streams {
            let reader = open(stream)?;
            alike.admit(stream, reader.header())?;
            merged = Some(match merged {
                Some(merged) => reader.merge_into(merged, how),
                None => reader.load(),
            }?);
        }
        let merged = merged.expect("a shard is required");
        let report = save_if_sound(&merged, &self.output, alike.capacity, "build every shard")?;
        report.with("shards", self.shards.len()).print_stats(common, started);
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether a shard is an uncompressed filter file. A missing one counts, so that it fails before any stream is read.
fn is_plain_file(shard: &Path) -> bool {
    shard != "-" && (!shard.exists() || FileType::of(shard).is_ok_and(|found| found.is_some()))
}

fn open(shard: &Path) -> bloomline::Result<FilterReader<impl Read>> {
    let source = source(shard);
    let name = source.name().to_owned();
    FilterReader::new(&name, source.decompressed()?)
}

/// What the shards so far have in common.
#[derive(Default)]
struct Alike<'a> {
    /// The first, with the kinds of all.
    first: Option<(&'a Path, Header)>,
    /// The sum of their capacities.
    capacity: u64,
}

impl<'a> Alike<'a> {
    fn admit(&mut self, shard: &'a Path, header: Header) -> Outcome<()> {
        header.spec.check_takes_keys(shard.display())?;
        if self.first.is_none() {
            check_available_memory(header.spec.bytes())?;
        }
        let (first_name, first) = self.first.get_or_insert((shard, header));
        let checked =
            first.spec.check_same(&header.spec).and(first.kinds.check_given(header.kinds));
        if let Err(error) = checked {
            let (first_name, name) = (first_name.display(), shard.display());
            return refuse(format!(
                "{first_name} and {name}: {error}; build every shard with --like {first_name}"
            ));
        }
        // Rows that were read as other types would be missed in silence.
        if let Err(error) = first.shape.check_same_types(&header.shape) {
            let (first_name, name) = (first_name.display(), shard.display());
            return refuse(format!(
                "{first_name} and {name}: {error}; build every shard with --like {first_name}, or if the keys do mix types, one filter of all"
            ));
        }
        first.kinds |= header.kinds;
        first.shape |= header.shape;
        self.capacity = self.capacity.saturating_add(header.capacity);
        Ok(())
    }
}
