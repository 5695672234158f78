//! `session_<channel>.md` in Claude Code's memory folder, and its line in the index there.

use warden_core::text::{safe_name, unique_name};

use super::{Caption, in_style_of, lines};
use crate::render::PENDING;
use crate::summary::{bullets, sections};

const OWNER: &str = "_Channel: ";
/// How our line in the index ends. The bash tool's lines end otherwise.
pub(super) const INDEX_ENDING: &str = " — handoff; read it only in that chat";
const MAX_NAME: usize = 200;

/// The note's file name. Ask for the `unique` one where another chat's key folds to the same.
pub fn note_name(channel: &str, unique: bool) -> String {
    let plain = safe_name(channel);
    format!(
        "session_{}.md",
        if unique || plain.len() > MAX_NAME { unique_name(channel) } else { plain }
    )
}

/// The note that holds `body`.
pub fn note(caption: &Caption, body: &str) -> String {
    let Caption { time, session, channel } = caption;
    let name = safe_name(channel);
    format!(
        "---\nname: session-context-{name}\ndescription: Handoff for the chat {name} only\n\
         type: project\n---\n\n_Captured: {time}_\n_Session: {session}_\n{OWNER}{channel}_\n\n{body}"
    )
}

/// The chat that `note` belongs to. A note from the bash tool does not say.
pub fn note_owner(note: &str) -> Option<&str> {
    note.lines().take(10).find_map(|line| line.strip_prefix(OWNER)?.strip_suffix('_'))
}

/// The unfinished work that a note lists.
pub fn pending_in_note(note: &str) -> Vec<&str> {
    let pending =
        sections(note).into_iter().filter(|(heading, _)| *heading == PENDING.to_lowercase());
    pending.flat_map(|(_, lines)| bullets(&lines).collect::<Vec<_>>()).collect()
}

/// `index` with one line for the note `file_name`. Every chat loads it, so it tells nothing.
pub fn index_with(index: &[u8], caption: &Caption, file_name: &str) -> Vec<u8> {
    let label = caption.channel.replace(['[', ']'], "_");
    let entry = format!("- [Session: {label}]({file_name}){INDEX_ENDING}\n");
    let mut entry = Some(in_style_of(index, &entry));
    let link = format!("]({file_name})");
    let mut text = Vec::new();
    for line in lines(index) {
        let is_ours =
            line.starts_with(b"- [Session: ") && String::from_utf8_lossy(line).contains(&link);
        text.extend(if is_ours { entry.take().unwrap_or_default() } else { line.to_vec() });
    }
    if let Some(entry) = entry {
        if !text.is_empty() && !text.ends_with(b"\n") {
            text.extend(in_style_of(index, "\n"));
        }
        text.extend(entry);
    }
    text
}
