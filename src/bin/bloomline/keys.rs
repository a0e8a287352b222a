//! `keys`: print each record's key, so that a rule can be seen before it deletes anything.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use bloomline::Hashing;
use bloomline::ingest::{Batch, Event};
use clap::Args;

use crate::args::Common;
use crate::failure::Outcome;
use crate::input::{Input, expand};
use crate::key_args::{KeyArgs, TimeArgs};
use crate::output::{check_stdout_is_not_read, print};
use crate::report::Report;

/// Print each record's key, to see what the key flags do
#[derive(Args)]
#[command(after_help = "\
A record with no key gives an empty line. The parts of a key are separated by tabs, after its time.

Examples:
  bloomline keys --mask all --log-time /var/log/auth.log
  bloomline keys -w -f 5- --mask num syslog | sort | uniq -c | sort -rn")]
pub struct Keys {
    /// Files or folders, plain or compressed; none or - is stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    keys: KeyArgs,
    #[command(flatten)]
    time: TimeArgs,
}

impl Keys {
    pub fn run(mut self, common: &Common) -> Outcome {
        let started = Instant::now();
        expand(&mut self.files, &self.keys)?;
        check_stdout_is_not_read(&self.files)?;
        let rule = self.time.added_to(self.keys.rule()?);
        let (normalization, masks) = (self.keys.normalization(), self.keys.masks()?);
        let lines_of = |batch: &mut Batch| {
            let mut lines = Vec::new();
            batch.write_keys(Hashing { normalization, masks, ..Hashing::default() }, &mut lines);
            batch.discard();
            lines
        };
        // A time that has no year gets it only once the records before it have.
        let has_time = rule.has_time();
        let summary = Input::files(&self.files, rule, common)?.printing()?.run(
            |batch| (!has_time).then(|| lines_of(batch)),
            |event| {
                if let Event::Batch(batch, lines) = event {
                    print(&lines.unwrap_or_else(|| lines_of(batch)))?;
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Report::default().with_input(&summary).print_stats(common, started);
        if crate::termination::has_ended_input() {
            crate::termination::die();
        }
        Ok(ExitCode::SUCCESS)
    }
}
