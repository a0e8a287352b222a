//! A regular expression that compares, and is stored, as its text.

use std::fmt;
use std::str::FromStr;

use regex::bytes::Regex;

use crate::error::{Error, Result};

/// A regular expression in the syntax of the `regex` crate, for text that need not be UTF-8. A
/// search takes time linear in the text.
#[derive(Clone, Debug)]
pub struct Pattern(pub(crate) Regex);

impl FromStr for Pattern {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Regex::new(text).map(Self).map_err(|error| Error::InvalidParameter(error.to_string()))
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

impl Eq for Pattern {}
