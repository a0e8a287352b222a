//! The `bloomline` command: arguments in, one subcommand run, an exit code out.

mod archive;
mod args;
mod asked;
mod build;
mod current;
mod dedup;
mod delivery;
mod failure;
mod info;
mod input;
mod key_args;
mod keys;
mod lab;
mod man;
mod merge;
mod metrics;
mod output;
mod plan;
mod process;
mod query;
mod repeats;
mod report;
mod scan;
mod selecting;
mod side_file;
mod termination;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::args::Common;
use crate::failure::Outcome;
use crate::selecting::Selector;

const EXAMPLES: &str = "\
Examples:
  zstdcat ids.zst | bloomline build -o ids.bloom
  bloomline query blocked.bloom --json client.ip access.jsonl.gz
  bloomline build --tokens -o feed.bloom ips.txt hosts && bloomline scan feed.bloom /var/log
  tail -n +1 -F app.log | bloomline dedup --json req.id --window 1h --state app.state

Exit codes: 0 success; 1 nothing was selected; 2 error; 3 over capacity or at the memory limit.";

/// Build, query and merge Bloom filters, and de-duplicate streams.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    Build(build::Build),
    Add(build::Add),
    Query(query::Query),
    Scan(scan::Scan),
    Merge(merge::Merge),
    Info(info::Info),
    Plan(plan::PlanArgs),
    Dedup(dedup::Dedup),
    Keys(keys::Keys),
    Lab(lab::LabArgs),
    /// Print the manual page
    #[command(after_help = "Example:\n  bloomline man | man -l -")]
    Man,
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(bloomline completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Cli { command, common } = Cli::parse();
    run(command, &common).unwrap_or_else(failure::Failure::report)
}

fn run(command: Command, common: &Common) -> Outcome {
    if !matches!(&command, Command::Build(build) if build.has_memory_limit()) {
        process::keep_freed_buffers();
    }
    // On many cores, starting the pool takes longer than asking a filter for a key.
    let is_brief = matches!(&command, Command::Query(query) if query.is_brief());
    if !is_brief {
        common.start_threads()?;
    }
    match command {
        Command::Build(build) => build.run(common),
        Command::Add(add) => add.run(common),
        Command::Query(query) => query.run(common),
        Command::Scan(scan) => scan.run(common),
        Command::Merge(merge) => merge.run(common),
        Command::Info(info) => info.run(),
        Command::Plan(plan) => plan.run(),
        Command::Dedup(dedup) => dedup.run(common),
        Command::Keys(keys) => keys.run(common),
        Command::Lab(lab) => lab.run(common),
        Command::Man => {
            let page = man::page(Cli::command()).expect("a Vec takes every write");
            output::print(&page).map(|()| ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            // Through a buffer, because the generator panics if its reader goes away.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "bloomline", &mut script);
            output::print(&script).map(|()| ExitCode::SUCCESS)
        }
    }
}

/// Prints a line on stderr.
fn say(message: impl std::fmt::Display) {
    output::print_on_stderr(&format!("bloomline: {message}\n"));
}
