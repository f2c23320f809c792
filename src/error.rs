//! Errors that a person can act on.

use std::fmt::{self, Display};
use std::io;

use crate::model::printable;

/// An error says what went wrong and what to do about it, on two lines.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    cause: String,
    remedy: String,
    unread: bool,
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Both parts may quote a target or a file, so they are made safe for a terminal here.
    pub(crate) fn new(cause: impl Display, remedy: impl Display) -> Self {
        let tame = |text: String| printable(&text).into_owned();
        Self {
            cause: tame(cause.to_string()),
            remedy: tame(remedy.to_string()),
            unread: false,
        }
    }

    /// Describes a write that failed.
    pub(crate) fn writing(error: &io::Error, doing: impl Display, remedy: impl Display) -> Self {
        let unread = error.kind() == io::ErrorKind::BrokenPipe;
        Self {
            unread,
            ..Self::new(format_args!("{doing}: {error}"), remedy)
        }
    }

    /// Returns whether the only problem is that the reader of a pipe has closed it.
    pub(crate) fn is_unread(&self) -> bool {
        self.unread
    }

    pub(crate) fn cause(&self) -> &str {
        &self.cause
    }
}

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}\n{}", self.cause, self.remedy)
    }
}

impl std::error::Error for Error {}

pub(crate) trait Explain<T> {
    /// Puts `doing` before the underlying error, and `remedy` after it.
    fn explain(self, doing: impl Display, remedy: impl Display) -> Result<T>;
}

impl<T, E: Display> Explain<T> for Result<T, E> {
    fn explain(self, doing: impl Display, remedy: impl Display) -> Result<T> {
        self.map_err(|error| Error::new(format_args!("{doing}: {error}"), remedy))
    }
}
