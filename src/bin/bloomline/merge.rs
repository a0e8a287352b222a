//! `merge`: shards into one filter, in the memory of one.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use bloomline::{BloomFilter, Combine, Header};
use clap::Args;

use crate::args::Common;
use crate::build::{lock_target, save_if_sound};
use crate::failure::{Outcome, refuse};

/// Combine filters that were built alike
#[derive(Args)]
#[command(after_help = "\
Build each shard with the same -n, large enough for the keys of all, or with --like.

Example:
  bloomline merge -o all.bloom part-*.bloom")]
pub struct Merge {
    /// The filter to write; it may be one of the shards
    #[arg(short, long, value_name = "FILTER")]
    output: PathBuf,
    /// The filters to combine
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
        let most_keys = self.check_alike()?;
        let how = if self.intersect { Combine::Intersection } else { Combine::Union };
        let merged = self.shards[1..]
            .iter()
            .try_fold(BloomFilter::load(&self.shards[0])?, |merged, shard| {
                merged.merge_file(shard, how)
            })?;
        let report = save_if_sound(&merged, &self.output, most_keys, "build every shard")?;
        report.with("shards", self.shards.len()).print_stats(common, started);
        Ok(ExitCode::SUCCESS)
    }

    /// Compares the headers before any body is read, and returns the sum of the capacities.
    fn check_alike(&self) -> Outcome<u64> {
        let (first, first_name) = (Header::read(&self.shards[0])?, self.shards[0].display());
        let (mut kinds, mut capacity) = (first.kinds, first.capacity);
        for shard in &self.shards[1..] {
            let (header, name) = (Header::read(shard)?, shard.display());
            if let Err(error) =
                first.spec.check_same(&header.spec).and(kinds.check_given(header.kinds))
            {
                return refuse(format!(
                    "{first_name} and {name}: {error}; build every shard with --like {first_name}"
                ));
            }
            kinds |= header.kinds;
            capacity = capacity.saturating_add(header.capacity);
        }
        Ok(capacity)
    }
}
