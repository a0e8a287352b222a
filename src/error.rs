//! Everything that can go wrong, as one type.

use std::path::Path;
use std::{fmt, io};

use crate::key::{Kinds, Shape};

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message says what is wrong, where, and what to do.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// An argument is outside its range.
    InvalidParameter(String),

    /// A table does not fit in memory.
    OutOfMemory {
        /// The size of the table in bytes.
        needed: u64,
        /// The memory that was free, if that is why the table was refused.
        available: Option<u64>,
    },

    /// A filter holds so many keys that it no longer keeps its rate.
    OverCapacity {
        /// The number of keys that it was sized for.
        capacity: u64,
        /// The rate that was asked for.
        rate: f64,
        /// The rate that its bits give now.
        current_rate: f64,
        /// About how many keys it holds, or `None` if it is too full to tell.
        estimated_count: Option<u64>,
    },

    /// Two filters, or a saved state and the settings that resume it, do not agree.
    Mismatch(String),

    /// A filter is given a kind of key that it does not hold, and that could never match.
    WrongKind {
        /// The kinds that it holds.
        held: Kinds,
        /// The kinds that it was given.
        given: Kinds,
    },

    /// A filter is given a key that could never match, because a part of it is of another type.
    WrongShape {
        /// The shape of the keys that it holds.
        held: Shape,
        /// That of those which it was given.
        given: Shape,
        /// What would make them match.
        advice: String,
    },

    /// Stored bytes are damaged, of another type, or from a newer release.
    Damaged {
        /// The file, or a description of the bytes.
        origin: String,
        /// What is wrong with them.
        reason: String,
    },

    /// Another writer holds the lock on a file.
    Locked {
        /// The file.
        origin: String,
    },

    /// Records cannot be read from an input.
    Input {
        /// The file or stream.
        origin: String,
        /// The line, counted from 1, where there is one.
        line: Option<u64>,
        /// What is wrong there.
        reason: String,
    },

    /// The operating system refused an operation.
    Io {
        /// The file or stream.
        origin: String,
        /// The system's error.
        source: io::Error,
    },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InvalidParameter(message) | Self::Mismatch(message) => f.write_str(message),
            Self::OutOfMemory { needed, available } => {
                write!(
                    f,
                    "the filter needs {} ({needed} bytes) of memory, but ",
                    rounded(*needed)
                )?;
                match available {
                    Some(bytes) => write!(f, "only {} is available", rounded(*bytes))?,
                    None => f.write_str("the system refused it")?,
                }
                f.write_str("; lower the count or raise the rate")
            }
            Self::OverCapacity { capacity, rate, current_rate, estimated_count } => write!(
                f,
                "over capacity: the filter was sized for {capacity} keys at a rate of {rate:e}, but {} and its rate is {current_rate:.1e}",
                estimated_count
                    .map_or("is saturated".into(), |count| format!("holds about {count}")),
            ),
            Self::WrongKind { held, given } => {
                write!(f, "the filter holds {held} keys, which never match {given} keys")
            }
            Self::WrongShape { held, given, advice } if *given == Shape::default() => {
                write!(f, "the filter holds {held} keys, but {advice}")
            }
            Self::WrongShape { held, given, advice } => {
                write!(f, "the filter holds {held} keys, which never match {given} keys; {advice}")
            }
            Self::Locked { origin } => {
                write!(f, "{origin}: another writer is using this file; wait for it to finish")
            }
            Self::Damaged { origin, reason } | Self::Input { origin, line: None, reason } => {
                write!(f, "{origin}: {reason}")
            }
            Self::Input { origin, line: Some(line), reason } => {
                write!(f, "{origin}: line {line}: {reason}")
            }
            Self::Io { origin, source } => write!(f, "{origin}: {source}"),
        }
    }
}

fn rounded(bytes: u64) -> String {
    let power = bytes.max(1).ilog(1000);
    let unit = ["B", "kB", "MB", "GB", "TB", "PB", "EB"][power as usize];
    format!("{:.1} {unit}", bytes as f64 / 1000u64.pow(power) as f64)
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        if let Self::Io { source, .. } = self { Some(source) } else { None }
    }
}

impl Error {
    /// For `map_err`: names the file that an I/O error came from.
    pub(crate) fn io(origin: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { origin: origin.as_ref().display().to_string(), source }
    }

    pub(crate) fn damaged(origin: &str, reason: impl Into<String>) -> Self {
        Self::Damaged { origin: origin.to_owned(), reason: reason.into() }
    }

    pub(crate) fn damaged_file(origin: &str, what: impl fmt::Display) -> Self {
        let advice = "restore it from a copy or build it again";
        Self::damaged(origin, format!("the file is damaged: {what}; {advice}"))
    }

    pub(crate) fn cut_short(origin: &str, length: u64, needed: u64) -> Self {
        let what = format_args!("it is cut short, at {length} bytes of at least {needed}");
        Self::damaged_file(origin, what)
    }
}
