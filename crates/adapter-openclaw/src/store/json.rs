//! `sessions.json` and the transcript files beside it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::value::RawValue;
use warden_core::{Error, Mark, Reset, Result, Timestamp};
use warden_host::files;

use super::{Entries, OwnTranscript, Place, Row, parse_entry};
use crate::entry::{Entry, is_file_name};

/// The fields that the gateway's own reset removes from an entry.
const DROPPED: [&str; 15] = [
    "status",
    "startedAt",
    "endedAt",
    "runtimeMs",
    "sessionStartedAt",
    "lastInteractionAt",
    "cliSessionIds",
    "cliSessionBindings",
    "claudeCliSessionId",
    "cacheRead",
    "cacheWrite",
    "numTurns",
    "sessionFile",
    "systemPromptReport",
    "contextBudgetStatus",
];
const ZEROED: [&str; 4] = ["totalTokens", "inputTokens", "outputTokens", "compactionCount"];

pub fn entries(store: &Path, text: &str) -> Result<Entries> {
    let raw: BTreeMap<String, &RawValue> =
        serde_json::from_str(text).map_err(|error| not_a_store(store, error))?;
    Ok(raw
        .iter()
        .map(|(key, json)| (key.clone(), parse_entry(store, key, json.get()).map(Arc::new)))
        .collect())
}

pub fn rows(store: &Path, entries: &Entries, only: Option<&str>) -> Vec<Result<Row>> {
    let row = |(key, entry): (&String, &Result<Arc<Entry>>)| {
        let entry = entry.clone()?;
        let generation =
            entry.session_id.as_deref().or(entry.claude_session()).unwrap_or_default().to_owned();
        Ok(Row {
            transcript: transcript(store, &entry),
            key: key.clone(),
            entry,
            generation,
            reset_reason: None,
        })
    };
    match only {
        Some(key) => entries.by_key.get_key_value(key).into_iter().map(row).collect(),
        None => entries.by_key.iter().map(row).collect(),
    }
}

fn not_a_store(store: &Path, error: impl std::fmt::Display) -> Error {
    Error::invalid(store, format!("it is not a JSON object of sessions: {error}"))
        .remedy("Restore it from a backup, or run `openclaw doctor`")
}

fn transcript(store: &Path, entry: &Entry) -> Option<OwnTranscript> {
    // The recorded path is stale once the state folder has moved, so look beside the store first.
    let recorded = entry.session_file.as_deref().map(Path::new);
    let by_name = recorded.and_then(Path::file_name).map(|name| store.with_file_name(name));
    let id = entry.session_id.as_deref().filter(|id| is_file_name(id));
    let by_id = id.map(|id| store.with_file_name(format!("{id}.jsonl")));
    let elsewhere = recorded.filter(|path| path.is_absolute()).map(Path::to_owned);
    let mut places = [by_name, by_id, elsewhere].into_iter().flatten();
    let (stamp, path) = places.find_map(|path| Some((files::stamp(&path)?, path)))?;
    Some(OwnTranscript {
        has_messages: entry.status.is_some() || has_messages(&path),
        stamp,
        place: Place::File(path),
    })
}

/// Whether the transcript holds a message. Only its start is read, because only a few short records
/// come before the first message.
fn has_messages(transcript: &Path) -> bool {
    const HEADER: usize = 2048;
    let mut start = Vec::new();
    let read =
        File::open(transcript).and_then(|file| file.take(HEADER as u64).read_to_end(&mut start));
    read.is_err() || start.len() == HEADER || String::from_utf8_lossy(&start).contains("\"role\"")
}

/// The current path of the transcript that was at `path`. A reset or a deletion renames the file.
pub fn locate(path: &Path) -> PathBuf {
    let renamed = || {
        let prefix = format!("{}.", path.file_name()?.to_str()?);
        files::list(path.parent()?).ok()?.into_iter().rfind(|other| {
            let ending = other.file_name().and_then(|name| name.to_str()?.strip_prefix(&prefix));
            ending.is_some_and(|ending| {
                ending.starts_with("reset.") || ending.starts_with("deleted.")
            })
        })
    };
    if path.exists() { None } else { renamed() }.unwrap_or_else(|| path.to_owned())
}

/// Resets the chat by editing `sessions.json` as the gateway would. The gateway must be stopped,
/// because it does not lock the file.
pub fn reset(store: &Path, key: &str, expected: &Mark, new_id: &str) -> Result<Reset> {
    let mut outcome = Reset::AlreadyDone;
    files::update(store, |old| {
        let text = files::as_text(store, old.unwrap_or(b"{}"))?.trim_start_matches('\u{feff}');
        let row = rows(store, &entries(store, text)?, Some(key)).pop().transpose()?;
        outcome = crate::control::obstacle(row.as_ref(), expected).unwrap_or(Reset::Done);
        let root = CstRootNode::parse(text, &Default::default())
            .map_err(|error| not_a_store(store, error))?;
        let entry = root.object_value().and_then(|all| all.object_value(key));
        let Some(entry) = entry.filter(|_| outcome == Reset::Done) else { return Ok(None) };

        let set = |name: &str, value: CstInputValue| match entry.get(name) {
            Some(field) => field.set_value(value),
            None => drop(entry.append(name, value)),
        };
        DROPPED.iter().filter_map(|name| entry.get(name)).for_each(|field| field.remove());
        ZEROED.iter().for_each(|name| set(name, CstInputValue::Number("0".into())));
        set("sessionId", new_id.into());
        set("updatedAt", CstInputValue::Number(Timestamp::now().as_millisecond().to_string()));
        set("systemSent", false.into());
        set("abortedLastRun", false.into());
        Ok(Some(root.to_string().into_bytes()))
    })?;
    Ok(outcome)
}
