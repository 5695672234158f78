use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

/// The result of anything that a runtime or a port does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong. Match on this, never on the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The runtime cannot do this at all.
    Unsupported,
    /// The session, file or record does not exist.
    NotFound,
    /// Data or settings that cannot be understood.
    Invalid,
    /// The other side is down, or does not answer as it should.
    Unavailable,
    /// Nothing is wrong, but other work has to end first.
    Busy,
    /// A deadline passed.
    Timeout,
    /// The other side, or a safety check, said no.
    Refused,
    /// The operating system reported a failure.
    Io,
}

/// A failure that names its file, its cause and what to do about it.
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
    /// An error of `kind` that `cause` describes.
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

    /// An error of `kind` that has the message of `source`, and keeps it as its source.
    pub fn caused_by(
        kind: ErrorKind,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, &source).with_source(source)
    }

    /// The runtime cannot do `what`.
    pub fn unsupported(what: &str) -> Self {
        Self::new(ErrorKind::Unsupported, format!("this runtime cannot {what}"))
    }

    /// The content of `path` cannot be understood.
    pub fn invalid(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Invalid, cause).at(path)
    }

    /// `doing` something (such as "read") to `path` failed.
    pub fn io(doing: &str, path: &Path, error: &io::Error) -> Self {
        use io::ErrorKind as Os;
        let (kind, remedy) = match error.kind() {
            Os::NotFound => (ErrorKind::NotFound, "Check the path"),
            Os::StorageFull | Os::QuotaExceeded => (ErrorKind::Io, "Free some disk space"),
            Os::IsADirectory => (ErrorKind::Invalid, "A file is expected there"),
            Os::NotADirectory => (ErrorKind::Invalid, "A file is in the way of this path"),
            _ => (ErrorKind::Io, "Check that this user may read and write it"),
        };
        // An `io::Error` cannot be cloned, so the source is a copy with its code or its kind and text.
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

    /// Says what a person can do, as a sentence without its full stop.
    #[must_use]
    pub fn remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Says how long the other side has asked to be left alone.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.retry_after = Some(wait);
        self
    }

    /// How long the other side has asked to be left alone.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// What sort of thing went wrong.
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
