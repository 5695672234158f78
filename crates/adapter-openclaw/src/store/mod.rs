//! Reads an agent's sessions from either store format: `sessions.json` or SQLite.

pub mod json;
mod memo;
pub mod packed;
pub mod sqlite;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memo::Memo;
use warden_core::{Error, Mark, Result};
use warden_host::files;

use crate::entry::{Entry, Number};

const FORMAT_CHANGE_REMEDY: &str =
    "If OpenClaw was updated, update session-warden too; otherwise run `openclaw doctor`";

/// The path and format of an agent's session store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Store {
    Json(PathBuf),
    Sqlite(PathBuf),
}

/// Every entry of a store.
pub struct Entries {
    pub by_key: BTreeMap<String, Result<Arc<Entry>>>,
    /// The entries of subagents, which are also in `by_key`. Each chat's state depends on them, and
    /// searching all entries for each chat would take quadratic time.
    pub subagents: Vec<(String, Arc<Entry>)>,
}

impl FromIterator<(String, Result<Arc<Entry>>)> for Entries {
    fn from_iter<I: IntoIterator<Item = (String, Result<Arc<Entry>>)>>(entries: I) -> Self {
        let by_key = BTreeMap::from_iter(entries);
        let subagents = (by_key.iter())
            .filter_map(|(key, entry)| Some((key, entry.as_ref().ok()?)))
            .filter(|(_, entry)| entry.spawned_by.is_some())
            .map(|(key, entry)| (key.clone(), entry.clone()))
            .collect();
        Self { by_key, subagents }
    }
}

/// Caches what was read from the stores, so that working on one chat does not parse every chat
/// again.
#[derive(Default)]
pub struct Cache {
    entries: Memo<Arc<Entries>>,
    holds_sessions: Memo<bool>,
    rows: Memo<Vec<Result<Row>>>,
    resets: sqlite::Resets,
}

/// One chat in a store.
#[derive(Clone, Debug)]
pub struct Row {
    pub key: String,
    pub entry: Arc<Entry>,
    pub generation: String,
    /// Why the previous generation ended, if the store records that.
    pub reset_reason: Option<String>,
    pub transcript: Option<OwnTranscript>,
}

/// Where OpenClaw keeps the messages of a chat's current generation.
#[derive(Clone, Debug)]
pub struct OwnTranscript {
    pub place: Place,
    pub stamp: String,
    /// Whether the generation has any message. The transcript is checked only if the entry has no
    /// status; otherwise this is true.
    pub has_messages: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    File(PathBuf),
    Rows(sqlite::Rows),
}

impl Row {
    pub fn mark(&self) -> Mark {
        // The mark combines the times, the status and the transcript's stamp, because a new message
        // can show in any one of them first.
        let millis = |time: Option<Number>| time.map_or(0, Number::count);
        let started = millis(self.entry.started_at);
        let touched = millis(self.entry.last_interaction_at);
        let stamp = self.transcript.as_ref().map_or("", |transcript| &transcript.stamp);
        Mark::new(&self.generation, format!("{started}/{touched}/{:?}/{stamp}", self.entry.status))
    }

    pub fn has_messages(&self) -> bool {
        self.transcript.as_ref().is_some_and(|transcript| transcript.has_messages)
    }
}

impl Store {
    /// Finds the agent's store, given the path `json` where its `sessions.json` would be. Returns
    /// `None` if the agent never ran.
    pub fn find(json: &Path, agent: &str, cache: &Cache) -> Result<Option<Self>> {
        // Either the database or the JSON file can be a leftover, so the database's tables decide
        // which is in use.
        for database in databases_for(json, agent) {
            if database.exists()
                && cache.holds_sessions.once_settled(&database, sqlite::holds_sessions)?
            {
                return Ok(Some(Self::Sqlite(database)));
            }
        }
        if json.exists() && json.extension().is_none_or(|ending| ending != "sqlite") {
            return Ok(Some(Self::Json(json.to_owned())));
        }
        let beside = json.parent().map(files::list).transpose()?.unwrap_or_default();
        if json.ends_with(format!("{agent}/sessions/sessions.json"))
            && beside.iter().any(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
        {
            return Err(Error::invalid(
                json,
                "it is missing, though there are transcripts beside it",
            )
            .remedy(FORMAT_CHANGE_REMEDY));
        }
        Ok(None)
    }

    /// The row of every chat, or only of the chat with the key `only`. A chat that cannot be read
    /// gives its own error, and does not hide the others.
    pub fn rows(
        &self,
        entries: &Entries,
        only: Option<&str>,
        cache: &Cache,
    ) -> Result<Vec<Result<Row>>> {
        let from_sqlite = |path: &Path| sqlite::rows(path, only, entries, &cache.resets);
        match self {
            Self::Json(path) => Ok(json::rows(path, entries, only)),
            Self::Sqlite(path) if only.is_some() => from_sqlite(path),
            Self::Sqlite(path) => cache.rows.once_settled(path, from_sqlite),
        }
    }

    /// Every entry, without looking at any transcript.
    pub fn entries(&self, cache: &Cache) -> Result<Arc<Entries>> {
        match self {
            Self::Json(path) => cache.entries.at_once(path, |path| {
                json::entries(path, &files::read_text(path)?.unwrap_or_else(|| "{}".into()))
                    .map(Arc::new)
            }),
            Self::Sqlite(path) => {
                cache.entries.at_once(path, |path| sqlite::entries(path).map(Arc::new))
            }
        }
    }
}

/// The paths at which OpenClaw may put the SQLite database that replaces the `sessions.json` at
/// `json`.
pub fn databases_for(json: &Path, agent: &str) -> Vec<PathBuf> {
    let agent_folder = json.ancestors().nth(2).filter(|folder| {
        json.ends_with("sessions/sessions.json")
            && folder.parent().is_some_and(|up| up.ends_with("agents"))
    });
    let database = match agent_folder {
        Some(folder) => return vec![folder.join("agent/openclaw-agent.sqlite")],
        None if json.ends_with("sessions.json") => json.with_file_name("openclaw-agent.sqlite"),
        None => json.with_extension("sqlite"),
    };
    vec![database.with_extension(format!("{agent}.sqlite")), database]
}

fn parse_entry(store: &Path, key: &str, json: &str) -> Result<Entry> {
    let fault = |cause: &dyn std::fmt::Display| {
        Error::invalid(store, format!("the entry of {key} cannot be understood: {cause}"))
            .remedy(FORMAT_CHANGE_REMEDY)
    };
    if !json.trim_start().starts_with('{') {
        return Err(fault(&"it is not an object"));
    }
    let entry: Entry = serde_json::from_str(json).map_err(|error| fault(&error))?;
    match entry.updated_at.and_then(Number::instant) {
        Some(_) => Ok(entry),
        None => Err(fault(&"it has no usable updatedAt")),
    }
}
