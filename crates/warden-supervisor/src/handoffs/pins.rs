//! The file that lists the rules that an owner has pinned or dropped.

use std::path::PathBuf;

use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_host::files;
use warden_memory::{Handoff, Item, Pins};

use super::Handoffs;
use crate::base::Chat;

/// A change to the rules of a chat or a project.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleChange {
    /// Pin a rule with this text.
    Add(String),
    /// Drop the rule with this id.
    Drop(String),
}

/// The file that holds the [`Pins`] of one chat or project. It survives new sessions, including
/// those started with `/new`.
pub struct PinFile(pub PathBuf);

impl PinFile {
    fn parse(&self, bytes: Option<&[u8]>) -> Result<Pins> {
        bytes.map_or(Ok(Pins::default()), serde_json::from_slice).map_err(|error| {
            Error::invalid(&self.0, format!("it holds no rules: {error}"))
                .remedy("Correct or delete it")
        })
    }

    /// Reads the pinned and dropped rules. A missing file has none.
    pub fn load(&self) -> Result<Pins> {
        self.parse(files::read(&self.0)?.as_deref())
    }

    /// Applies the pinned and dropped rules to `handoff`. If the file cannot be read, a warning is
    /// logged and `handoff` keeps the rules that it already has.
    pub fn apply_to(&self, handoff: &mut Handoff) {
        match self.load() {
            Ok(pins) => handoff.apply(&pins),
            Err(error) => tracing::warn!("RULES not read: {error}"),
        }
    }

    /// Applies `change` to the file. `rules` are the rules that are currently in force. Returns the
    /// rule that was added or dropped.
    pub fn change(&self, change: &RuleChange, rules: &[Item], now: Timestamp) -> Result<Item> {
        let mut pins = self.load()?;
        let rule = match change {
            RuleChange::Add(text) => pins.add(&warden_extract::redact(text), now)?,
            RuleChange::Drop(id) => {
                let start = id.trim_matches(['[', ']']);
                let fitting =
                    rules.iter().filter(|rule| !start.is_empty() && rule.id.starts_with(start));
                let fault = |kind, cause| {
                    Err(Error::new(kind, cause).remedy("`session-warden rules` lists them"))
                };
                let rule = match Vec::from_iter(fitting)[..] {
                    [rule] => rule,
                    [] => return fault(ErrorKind::NotFound, format!("there is no rule {id}")),
                    _ => {
                        return fault(
                            ErrorKind::Invalid,
                            format!("the ids of several rules start with {id}"),
                        );
                    }
                };
                pins.drop(&rule.id);
                rule.clone()
            }
        };
        let json =
            serde_json::to_vec_pretty(&pins).map_err(|error| Error::invalid(&self.0, error))?;
        files::write(&self.0, &json).map(|_| rule)
    }
}

impl Handoffs {
    pub fn pins(&self, chat: &Chat) -> Option<PinFile> {
        self.base.path(&format!("rules/{}.json", chat.id.name())).map(PinFile)
    }
}
