//! Everything that can go wrong, as one type.

use std::io;
use std::path::Path;

use bytesize::ByteSize;

use crate::key::Kinds;

/// The result of a fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message says what is wrong, where, and what to do.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An argument is outside its range.
    #[error("{0}")]
    InvalidParameter(String),

    /// A table does not fit in memory.
    #[error(
        "the filter needs {} ({needed} bytes) of memory, but {}; lower the count or raise the rate",
        ByteSize(*needed).display().si(),
        available.map_or("the system refused it".into(), |bytes| format!("only {} is available", ByteSize(bytes).display().si())),
    )]
    OutOfMemory {
        /// The size of the table in bytes.
        needed: u64,
        /// The memory that was free, if that is why the table was refused.
        available: Option<u64>,
    },

    /// A filter holds so many keys that it no longer keeps its rate.
    #[error(
        "over capacity: the filter was sized for {capacity} keys at a rate of {rate:e}, but {} and its rate is {current_rate:.1e}",
        estimated_count.map_or("is saturated".into(), |count| format!("holds about {count}")),
    )]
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
    #[error("{0}")]
    Mismatch(String),

    /// A filter is given a kind of key that it does not hold, and that could never match.
    #[error("the filter holds {held} keys, which never match {given} keys")]
    WrongKind {
        /// The kinds that it holds.
        held: Kinds,
        /// The kinds that it was given.
        given: Kinds,
    },

    /// Stored bytes are damaged, of another type, or from a newer release.
    #[error("{origin}: {reason}")]
    Damaged {
        /// The file, or a description of the bytes.
        origin: String,
        /// What is wrong with them.
        reason: String,
    },

    /// Another writer holds the lock on a file.
    #[error("{origin}: another writer is using this file; wait for it to finish")]
    Locked {
        /// The file.
        origin: String,
    },

    /// Records cannot be read from an input.
    #[error("{origin}{}: {reason}", line.map_or(String::new(), |line| format!(": line {line}")))]
    Input {
        /// The file or stream.
        origin: String,
        /// The line, counted from 1, where there is one.
        line: Option<u64>,
        /// What is wrong there.
        reason: String,
    },

    /// The operating system refused an operation.
    #[error("{origin}: {source}")]
    Io {
        /// The file or stream.
        origin: String,
        /// The system's error.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: names the file that an I/O error came from.
    pub(crate) fn io(origin: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { origin: origin.as_ref().display().to_string(), source }
    }

    pub(crate) fn damaged(origin: &str, reason: impl Into<String>) -> Self {
        Self::Damaged { origin: origin.to_owned(), reason: reason.into() }
    }
}
