//! `plan`: the size or the rate of a filter, without making it.

use bloomline::{BloomFilter, Builder, CompactPlan, parse_count};
use clap::Args;

use crate::args::parse_size;
use crate::failure::Outcome;
use crate::report::Report;

/// Work out a filter's size from a rate, or its rate from a size
#[derive(Args)]
#[command(
    after_help = "Examples:\n  bloomline plan -n 1B -p 1e-9\n  bloomline plan -n 1B --memory 2GB"
)]
pub struct PlanArgs {
    /// The number of distinct keys, such as 2.5M
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = parse_count, allow_negative_numbers = true)]
    capacity: u64,
    /// The false-positive rate
    #[arg(short = 'p', long, default_value = "1e-6", allow_negative_numbers = true)]
    rate: f64,
    /// The memory to spend, such as 500MB or 2GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size, conflicts_with = "rate")]
    memory: Option<u64>,
    /// For a filter that is built with --compact
    #[arg(long)]
    compact: bool,
    /// For a filter that is built with this many cache lines for each key
    #[arg(long, value_name = "C", conflicts_with_all = ["memory", "compact"])]
    blocks_per_key: Option<u32>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl PlanArgs {
    pub fn run(self) -> Outcome {
        if self.compact {
            let plan = self.memory.map_or_else(
                || CompactPlan::for_rate(self.capacity, self.rate),
                |bytes| CompactPlan::for_memory(self.capacity, bytes),
            )?;
            return Report::default()
                .with("capacity", plan.capacity)
                .with("rate", plan.rate)
                .with("fingerprint_bits", plan.fingerprint_bits)
                .with("bytes", plan.bytes)
                .with("bits_per_key", plan.bits_per_key())
                .print(self.json);
        }
        let builder =
            self.memory.into_iter().fold(BloomFilter::builder().rate(self.rate), Builder::memory);
        let plan = self
            .blocks_per_key
            .into_iter()
            .fold(builder, Builder::blocks_per_key)
            .plan(self.capacity)?;
        Report::default()
            .with("capacity", plan.capacity)
            .with("rate", plan.rate)
            .with("blocks", plan.blocks)
            .with("blocks_per_key", plan.blocks_per_key)
            .with("paged", plan.paged)
            .with("bytes", plan.bytes())
            .with("bits_per_key", plan.bits_per_key())
            .print(self.json)
    }
}
