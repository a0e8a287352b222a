//! Black-box tests of the `bloomline` command, and of the ingest module that feeds it.

mod build;
mod dedup;
#[cfg(target_os = "linux")]
mod docs;
mod formats;
mod harness;
mod ingest;
mod merge;
mod query;
#[cfg(target_os = "linux")]
mod streams;
