use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The result of any call to a runtime or a port.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The category of an `Error`. Match on this, and never on the error's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The runtime does not support the operation at all.
    Unsupported,
    /// The session, file or record does not exist.
    NotFound,
    /// Data or settings that cannot be understood.
    Invalid,
    /// The service that was called is down, or does not answer as it should.
    Unavailable,
    /// Nothing is wrong, but other work has to end before the operation can run.
    Busy,
    /// A deadline passed.
    Timeout,
    /// The service that was called, or a safety check, refused the operation.
    Refused,
    /// The operating system reported a failure.
    Io,
}

/// An error that names the file it concerns, its cause, and what to do about it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    path: Option<PathBuf>,
    remedy: Option<String>,
    retry_after: Option<Duration>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Creates an error of `kind` with the message `cause`.
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self {
            kind,
            cause: cause.to_string(),
            path: None,
            remedy: None,
            retry_after: None,
            source: None,
        }
    }

    /// Creates an error of `kind` that has the message of `source`, and keeps `source` as its
    /// underlying error.
    pub fn caused_by(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// Creates an `Unsupported` error with the message "this runtime cannot `what`".
    pub fn unsupported(what: &str) -> Self {
        Self::new(ErrorKind::Unsupported, format!("this runtime cannot {what}"))
    }

    /// Creates an `Invalid` error, for a file at `path` whose content cannot be understood.
    pub fn invalid(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause).at(path)
    }

    /// Creates an error for a failed I/O operation on `path`, with a fitting kind and remedy.
    /// `doing` is the verb for the message, such as "read".
    pub fn io(doing: &str, path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind as Os;
        let (kind, remedy) = match error.kind() {
            Os::NotFound => (ErrorKind::NotFound, "Check the path"),
            Os::StorageFull | Os::QuotaExceeded => (ErrorKind::Io, "Free some disk space"),
            Os::IsADirectory => (ErrorKind::Invalid, "A file is expected there"),
            Os::NotADirectory => (ErrorKind::Invalid, "A file is in the way of this path"),
            _ => (ErrorKind::Io, "Check that this user may read and write it"),
        };
        // An `io::Error` cannot be cloned, so the source is rebuilt from its OS error code, or else
        // from its kind and text.
        let copy = match error.raw_os_error() {
            Some(code) => io::Error::from_raw_os_error(code),
            None => io::Error::new(error.kind(), error.to_string()),
        };
        Self::new(kind, format!("cannot {doing} it: {error}"))
            .at(path)
            .remedy(remedy)
            .with_source(copy)
    }

    /// Keeps the error that led to this one, for [`source`](std::error::Error::source). It does not
    /// change the message.
    #[must_use]
    pub fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.source = Some(Arc::new(source));
        self
    }

    /// Names the file that the error is about.
    #[must_use]
    pub fn at(mut self, path: &Path) -> Self {
        self.path = Some(path.to_owned());
        self
    }

    /// Adds advice on what a person can do, as a sentence without its full stop.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Records how long the service has asked callers to wait before they retry.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// How long the service has asked callers to wait before they retry.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// The category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file that the error is about.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// Whether the same call may succeed later without anyone's help.
    pub fn is_retryable(&self) -> bool {
        matches!(
            self.kind,
            ErrorKind::Unavailable | ErrorKind::Busy | ErrorKind::Timeout | ErrorKind::Io
        )
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        match &self.remedy {
            Some(remedy) => write!(f, "{}. {remedy}.", self.cause.trim_end_matches('.')),
            None => f.write_str(&self.cause),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}
