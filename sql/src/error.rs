//! The one error type of every hakobu crate.

use std::fmt::{self, Display};

use arrow::error::ArrowError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The pipeline or the command line is wrong, and nothing was written.
    Invalid,
    /// Like `Invalid`: the pipeline names a column, the error's subject, that is not there.
    UnknownColumn,
    /// The run failed: bad rows, missing input, I/O or a service.
    Failed,
}

#[derive(Clone, Debug)]
pub struct Error(Box<Parts>);

#[derive(Clone, Debug)]
struct Parts {
    kind: ErrorKind,
    message: String,
    subject: Option<String>,
    data: Option<String>,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new(Parts { kind, message: message.to_string(), subject: None, data: None }))
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// Names the key or value of the pipeline file that is at fault, so that its line can be found.
    #[must_use]
    pub fn about(mut self, subject: impl Into<String>) -> Self {
        self.0.subject.get_or_insert(subject.into());
        self
    }

    /// Adds a remark that may quote the user's data. [`Error::without_data`] removes it.
    #[must_use]
    pub fn with_data(mut self, remark: impl Display) -> Self {
        self.0.data = Some(remark.to_string());
        self
    }

    #[must_use]
    pub fn without_data(mut self) -> Self {
        self.0.data = None;
        self
    }

    /// Applies `rewrite` to the message and to the part that may quote data. The kind and the subject are kept.
    #[must_use]
    pub fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        self.0.message = rewrite(&self.0.message);
        self.0.data = self.0.data.as_deref().map(rewrite);
        self
    }

    /// Puts `place` in front of the message.
    #[must_use]
    pub fn at(mut self, place: impl Display) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Like [`Error::at`], unless the message names `place` already.
    #[must_use]
    pub fn at_if_missing(self, place: &str) -> Self {
        if self.0.message.contains(place) { self } else { self.at(place) }
    }

    /// Adds a sentence to the message.
    #[must_use]
    pub fn and(mut self, sentence: impl Display) -> Self {
        let message = self.0.message.trim_end_matches('.');
        self.0.message = format!("{message}{} {sentence}", if message.ends_with('?') { "" } else { "." });
        self
    }

    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    pub fn subject(&self) -> Option<&str> {
        self.0.subject.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0.data {
            Some(data) => write!(f, "{} ({data})", self.0.message),
            None => f.write_str(&self.0.message),
        }
    }
}

impl std::error::Error for Error {}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, error) => error.into(),
            other => Self::failed("a column could not be converted").with_data(other),
        }
    }
}

/// An [`Error`] passes through `Read` and `Write` unchanged.
impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast::<Self>().unwrap_or_else(Self::failed)
    }
}

impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

/// Says what was being done when a foreign error came up.
pub trait Doing<T> {
    fn doing<D: Display>(self, what: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display> Doing<T> for Result<T, E> {
    fn doing<D: Display>(self, what: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| Error::failed(format!("{}: {error}", what())))
    }
}
