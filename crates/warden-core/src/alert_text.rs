//! The form that the text of every alert has.

use std::fmt;

use crate::text::one_line;

/// The most characters of one detail. A service that shortens a long alert then still shows the
/// lines before the details.
const LONGEST_DETAIL: usize = 600;

/// The text of an alert, written for a phone. It has one line each for what happened, what we did,
/// what is left for the person, and the command for that. Keys, paths, exact figures and error
/// messages follow as details.
#[derive(Clone, Debug)]
#[must_use]
pub struct AlertText {
    happened: String,
    done: String,
    to_do: String,
    command: Option<String>,
    details: Vec<String>,
}

impl AlertText {
    /// Starts a text that says what `happened` and what was `done` about it, and that leaves nothing
    /// for the person to do.
    pub fn new(happened: impl Into<String>, done: impl Into<String>) -> Self {
        Self {
            happened: happened.into(),
            done: done.into(),
            to_do: "Nothing is left for you to do.".into(),
            command: None,
            details: Vec::new(),
        }
    }

    /// Says what the person should do, where no command does it.
    pub fn to_do(self, to_do: impl Into<String>) -> Self {
        Self { to_do: to_do.into(), ..self }
    }

    /// Says what the person should do, and with which `command`. The command gets a line of its own,
    /// so that it is easy to copy.
    pub fn to_run(self, to_do: impl Into<String>, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..self.to_do(to_do) }
    }

    /// Adds a line to the details, unless `detail` is empty.
    pub fn detail(mut self, detail: impl fmt::Display) -> Self {
        let line = one_line(&detail.to_string(), LONGEST_DETAIL);
        self.details.extend(Some(line).filter(|line| !line.is_empty()));
        self
    }

    /// Adds a line to the details for each of `details`.
    pub fn details(self, details: impl IntoIterator<Item = impl fmt::Display>) -> Self {
        details.into_iter().fold(self, Self::detail)
    }
}

impl fmt::Display for AlertText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}\n{}", self.happened, self.done, self.to_do)?;
        self.command.iter().try_for_each(|command| write!(f, "\n{command}"))?;
        match self.details.is_empty() {
            true => Ok(()),
            false => write!(f, "\n\nDetails: {}", self.details.join("\n")),
        }
    }
}

impl From<AlertText> for String {
    fn from(text: AlertText) -> Self {
        text.to_string()
    }
}
