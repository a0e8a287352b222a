//! `info`: verify a file and describe it.

use std::path::PathBuf;

use bloomline::{DedupStats, FileType};
use clap::Args;

use crate::failure::Outcome;
use crate::report::Report;

/// Verify a filter or a dedup state, and describe it
#[derive(Args)]
#[command(after_help = "Example:\n  bloomline info ids.bloom --json")]
pub struct Info {
    /// A filter or a dedup state
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Info {
    pub fn run(self) -> Outcome {
        let report = if FileType::of(&self.file)? == Some(FileType::DedupState) {
            let stats = DedupStats::of_state(&self.file)?;
            crate::dedup::describe(
                Report::default()
                    .with("type", "dedup state")
                    .with("key_rule", stats.key_rule.as_str()),
                &stats,
            )
        } else {
            let filter = crate::asked::map(&self.file)?;
            let estimate = filter.verify().map(|view| view.estimate());
            let estimate = filter.check_file().and(estimate)?;
            Report::default().with("type", "filter").with_filter(&filter.header(), &estimate)
        };
        report.print(self.json)
    }
}
