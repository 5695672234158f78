//! A chat's note, `session_<channel>.md`, in Claude Code's memory folder, and the note's line in
//! that folder's index.

use warden_core::text::{safe_name, unique_name};

use super::{Caption, lines, with_line_ends_of};
use crate::render::PENDING;
use crate::summary::{bullets, sections};

/// How the line begins that names the chat a note belongs to.
const OWNER: &str = "_Channel: ";
/// The ending of each index line that we write. The bash tool's lines end differently.
pub(super) const INDEX_ENDING: &str = " — handoff; read it only in that chat";
const MAX_NAME: usize = 200;

/// The file name of the note for `channel`. Pass `unique` if another chat's key would give the same
/// file name.
pub fn note_name(channel: &str, unique: bool) -> String {
    let plain = safe_name(channel);
    format!(
        "session_{}.md",
        if unique || plain.len() > MAX_NAME { unique_name(channel) } else { plain }
    )
}

/// The content of a chat's note: front matter, the caption, and then `body`.
pub fn note(caption: &Caption, body: &str) -> String {
    let Caption { time, session, channel } = caption;
    let name = safe_name(channel);
    format!(
        "---\nname: session-context-{name}\ndescription: Handoff for the chat {name} only\n\
         type: project\n---\n\n_Captured: {time}_\n_Session: {session}_\n{OWNER}{channel}_\n\n{body}"
    )
}

/// The chat that `note` belongs to, or `None` if it names none, as with a note from the bash tool.
pub fn note_owner(note: &str) -> Option<&str> {
    note.lines().take(10).find_map(|line| line.strip_prefix(OWNER)?.strip_suffix('_'))
}

/// The unfinished work that a note lists.
pub fn pending_in_note(note: &str) -> Vec<&str> {
    let pending =
        sections(note).into_iter().filter(|(heading, _)| *heading == PENDING.to_lowercase());
    pending.flat_map(|(_, lines)| bullets(&lines).collect::<Vec<_>>()).collect()
}

/// Returns `index` with exactly one line that links to the note `file_name`. Every chat loads the
/// index, so the line reveals nothing of the note's content.
pub fn index_with(index: &[u8], caption: &Caption, file_name: &str) -> Vec<u8> {
    let label = caption.channel.replace(['[', ']'], "_");
    let entry = format!("- [Session: {label}]({file_name}){INDEX_ENDING}\n");
    let mut entry = Some(with_line_ends_of(index, &entry));
    let link = format!("]({file_name})");
    let mut text = Vec::new();
    for line in lines(index) {
        let is_ours =
            line.starts_with(b"- [Session: ") && String::from_utf8_lossy(line).contains(&link);
        text.extend(if is_ours { entry.take().unwrap_or_default() } else { line.to_vec() });
    }
    if let Some(entry) = entry {
        if !text.is_empty() && !text.ends_with(b"\n") {
            text.extend(with_line_ends_of(index, "\n"));
        }
        text.extend(entry);
    }
    text
}
