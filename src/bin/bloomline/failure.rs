//! Why a run ended early, and the exit code for it.

use std::process::ExitCode;

use bloomline::Error;

pub type Outcome<T = ExitCode> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// Bad arguments, bad input, or the system refused.
    Error(String),
    /// The rate or the memory limit could not be kept.
    BrokenPromise(String),
    /// Whoever read our output has gone, as `head` does.
    ReaderGone,
}

impl Failure {
    pub fn report(self) -> ExitCode {
        let (message, code) = match self {
            Self::Error(message) => (message, 2),
            Self::BrokenPromise(message) => (message, 3),
            Self::ReaderGone => return ExitCode::SUCCESS,
        };
        crate::say(message);
        ExitCode::from(code)
    }

    /// For `map_err`: names the file that an I/O error came from.
    pub fn io(origin: impl std::fmt::Display) -> impl FnOnce(std::io::Error) -> Self {
        move |error| Self::Error(format!("{origin}: {error}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::OverCapacity { .. } => Self::BrokenPromise(error.to_string()),
            _ => Self::Error(error.to_string()),
        }
    }
}

pub fn refuse<T>(message: impl Into<String>) -> Outcome<T> {
    Err(Failure::Error(message.into()))
}
