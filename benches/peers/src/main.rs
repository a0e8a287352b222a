//! Times the library beside its peers, and prints one JSON object per case for `benches/run`.

mod case;
mod cases;
mod compact;
mod keys;
mod measure;
mod probes;
mod tables;
mod whole;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::json;

use crate::case::Case;
use crate::probes::Fixtures;

#[derive(Parser)]
struct Arguments {
    /// Run the cases whose name contains any of these; by default all.
    patterns: Vec<String>,
    /// Shrink large filters and samples by this factor, to try the harness.
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Print the names of the cases and time nothing.
    #[arg(long)]
    list: bool,
}

fn main() -> Result<()> {
    let Arguments { patterns, scale, list } = Arguments::parse();
    let is_wanted =
        |name: &String| patterns.is_empty() || patterns.iter().any(|part| name.contains(part));
    let compact_sizes =
        compact::SIZES.into_iter().filter(|(size, _)| compact::names(size).iter().any(is_wanted));
    let cases: Vec<Case> = cases::all()
        .into_iter()
        .filter(|case| is_wanted(&case.name))
        .map(|case| Case { work: case.work.scaled(scale), ..case })
        .collect();
    if list {
        cases.iter().for_each(|case| println!("{}", case.name));
        compact_sizes
            .flat_map(|(size, _)| compact::names(size))
            .for_each(|name| println!("{name}"));
        return Ok(());
    }
    for (size, count) in compact_sizes {
        let count = ((count as f64 * scale) as usize).max(10_000);
        compact::run(size, count)?.iter().for_each(|row| println!("{row}"));
    }
    let mut fixtures = Fixtures::new();
    for (index, case) in cases.iter().enumerate() {
        fixtures.keep_only_for(&cases[index..]);
        let outcome = measure::run(case, &mut fixtures).with_context(|| case.name.clone())?;
        let row = json!({
            "name": case.name,
            "unit": case.ours.unit(),
            "ours": outcome.ours,
            "peer": outcome.rival.0.to_string(),
            "theirs": outcome.rival.1,
            "theirs_on_huge_pages": outcome.on_huge_pages,
        });
        println!("{row}");
    }
    Ok(())
}
