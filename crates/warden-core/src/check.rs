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
    /// A warning, if this `version` of `program` is newer than the newest that was `tested`.
    pub fn untested_version(program: &str, version: &str, tested: &str) -> Option<Self> {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).take(3).collect()
        };
        let finding = format!(
            "{program} {version} is newer than {tested}, the newest that this session-warden was \
             tested with. Update session-warden, and check that it reads your chats rightly"
        );
        (numbers(version) > numbers(tested))
            .then(|| Self::warn("version", finding, "session-warden status"))
    }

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
    /// The command that turns a skill off, with `NAME` in place of the skill's name.
    pub disable_with: String,
}
