use serde::Serialize;

/// What one look at an installation found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A word for what was looked at, the same at each run.
    pub name: String,
    /// How bad it is.
    pub status: Status,
    /// What was found, in words.
    pub finding: String,
    /// The command that mends it.
    pub fix: Option<String>,
}

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// All is well.
    Ok,
    /// It works, and a person may want to know.
    Warn,
    /// It needs a person.
    Fail,
}

impl Check {
    /// All is well with `name`.
    pub fn ok(name: &str, finding: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Ok, finding: finding.into(), fix: None }
    }

    /// `name` works, and `fix` would make it better.
    pub fn warn(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warn, fix: Some(fix.into()), ..Self::ok(name, finding) }
    }

    /// `name` is broken, and `fix` mends it.
    pub fn fail(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fail, ..Self::warn(name, finding, fix) }
    }
}

/// What the list of an agent's skills takes up in each of its prompts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillList {
    /// The agent.
    pub agent: String,
    /// How many skills it has.
    pub count: u64,
    /// How many characters they take.
    pub chars: u64,
    /// The most characters, if the runtime's own settings name that.
    pub max_chars: Option<u64>,
    /// The command that raises that limit, less the new number.
    pub raise_with: String,
}
