use serde::Serialize;

/// The result of one health check of an installation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// A word for what was checked, which is the same on each run.
    pub name: String,
    /// How serious the finding is.
    pub status: Status,
    /// What was found, in words.
    pub finding: String,
    /// The command that fixes the problem.
    pub fix: Option<String>,
}

/// How a [`Check`] came out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// Nothing is wrong.
    Ok,
    /// The checked part works, but there is something that a person may want to know.
    Warn,
    /// The checked part is broken, and a person has to fix it.
    Fail,
}

impl Check {
    /// Returns a warning if this `version` of `program` is newer than `tested`, the newest version
    /// that session-warden was tested with.
    pub fn untested_version(program: &str, version: &str, tested: &str) -> Option<Self> {
        let numbers = |version: &str| -> Vec<u64> {
            version.split(['.', '-', '+']).map_while(|part| part.parse().ok()).take(3).collect()
        };
        let finding = format!(
            "{program} {version} is newer than {tested}, the newest that this session-warden was \
             tested with. Update session-warden, and check that it reads your chats correctly"
        );
        (numbers(version) > numbers(tested))
            .then(|| Self::warn("version", finding, "session-warden status"))
    }

    /// Creates a check that found nothing wrong with `name`.
    pub fn ok(name: &str, finding: impl Into<String>) -> Self {
        Self { name: name.into(), status: Status::Ok, finding: finding.into(), fix: None }
    }

    /// Creates a warning: `name` works, but the command `fix` would improve it.
    pub fn warn(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Warn, fix: Some(fix.into()), ..Self::ok(name, finding) }
    }

    /// Creates a failed check: `name` is broken, and the command `fix` repairs it.
    pub fn fail(name: &str, finding: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { status: Status::Fail, ..Self::warn(name, finding, fix) }
    }
}

/// How much room the list of an agent's skills takes in each of its prompts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SkillList {
    /// The agent's name.
    pub agent: String,
    /// The number of skills that the agent has.
    pub count: u64,
    /// The number of characters that the skills take in a prompt.
    pub chars: u64,
    /// The most characters that the list may take, if the runtime's own settings give a limit.
    pub max_chars: Option<u64>,
    /// The command that raises `max_chars`. The new number is appended.
    pub raise_with: String,
    /// The command that turns a skill off, with `NAME` in place of the skill's name.
    pub disable_with: String,
}
