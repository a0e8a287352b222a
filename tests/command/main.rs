//! Black-box tests of the `bloomline` command, and of the ingest module that feeds it.

#[cfg(target_os = "linux")]
mod access;
mod build;
mod csv;
#[cfg(target_os = "linux")]
mod cut;
mod dedup;
#[cfg(target_os = "linux")]
mod docs;
mod formats;
mod harness;
mod ingest;
mod inputs;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod live;
mod logs;
mod masks;
mod merge;
mod parquet;
mod query;
mod repeats;
#[cfg(target_os = "linux")]
mod rotation;
#[cfg(target_os = "linux")]
mod rsyslog;
mod rules;
mod scan;
#[cfg(target_os = "linux")]
mod signals;
#[cfg(target_os = "linux")]
mod spool;
#[cfg(target_os = "linux")]
mod streams;
mod tokens;
