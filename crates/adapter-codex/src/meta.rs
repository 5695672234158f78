//! The `session_meta` line with which a rollout begins.

use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use adapter_common::Header;
use serde::Deserialize;
use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{Error, Result, Timestamp};
use warden_extract::jsonl::MAX_LINE;

use crate::names;

/// What a rollout's first line says about its thread.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Meta {
    pub id: String,
    /// For a subagent, the id of the thread at the top of its tree.
    session_id: Option<String>,
    parent_thread_id: Option<String>,
    pub forked_from_id: Option<String>,
    /// Where the earlier part of the conversation is, for a fork or a rewind.
    pub history_base: Option<Base>,
    /// A subagent's name, such as `/root/scout`.
    pub agent_path: Option<String>,
    timestamp: Option<Timestamp>,
    cwd: Option<PathBuf>,
    originator: Option<String>,
    source: Value,
    thread_source: Value,
    git: Value,
    history_mode: Option<String>,
    cli_version: Option<String>,
}

/// The start of another rollout, which a rollout continues.
#[derive(Deserialize)]
pub struct Base {
    /// The other rollout's id.
    pub thread_id: String,
    pub end_ordinal_exclusive: u64,
}

impl Meta {
    pub fn parse(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Line {
            payload: Meta,
        }
        let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line);
        let meta = serde_json::from_slice::<Line>(line).ok()?.payload;
        (!meta.id.is_empty()).then_some(meta)
    }

    /// For a subagent, the thread that it works for.
    pub fn parent(&self) -> Option<&str> {
        let spawn = &self.source["subagent"]["thread_spawn"];
        let direct = self.parent_thread_id.as_deref().or(spawn["parent_thread_id"].as_str())?;
        Some(self.session_id.as_deref().filter(|top| *top != self.id).unwrap_or(direct))
    }
}

/// The first line of the rollout at `path`.
pub fn first_line(path: &Path) -> Result<Vec<u8>> {
    names::open_with(path, |input| {
        let mut line = Vec::new();
        BufReader::new(input.take(MAX_LINE as u64)).read_until(b'\n', &mut line).map(|_| line)
    })
}

/// The header of the rollout at `path`. It is empty if the first line is damaged, because the rest
/// of the file can still be read.
pub fn header(path: &Path) -> Result<Header> {
    let Some(meta) = Meta::parse(&first_line(path)?) else { return Ok(Header::default()) };
    if let Some(mode) =
        meta.history_mode.as_deref().filter(|mode| !["legacy", "paginated"].contains(mode))
    {
        let version = one_line(meta.cli_version.as_deref().unwrap_or_default(), 40);
        let cause = format!(
            "Codex {version} wrote it in the unknown history mode {:?}",
            one_line(mode, 40)
        );
        return Err(Error::invalid(path, cause).remedy("Update session-warden"));
    }
    Ok(Header {
        parent: meta.parent().map(Into::into),
        branch: meta.git["branch"].as_str().map(Into::into),
        // A `/side` chat is no more the person's main work than a script's run is.
        is_scripted: !matches!(meta.source.as_str(), Some("cli" | "vscode"))
            || meta.thread_source == "tui_side_chat",
        folder: meta.cwd,
        started_at: meta.timestamp,
        started_by: meta.originator,
    })
}
