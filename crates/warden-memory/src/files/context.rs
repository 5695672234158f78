//! `CONTEXT.md`, which holds a section for each of the agent's chats. No runtime loads it.

use super::{Caption, end_paragraph, escape_markers, lines, with_line_ends_of};

/// How the first line of a chat's section begins.
const OPENING: &str = "_Last updated: ";
/// The marker that ends a section. Text after it is the agent's. A section that the bash tool wrote
/// has no such marker, and runs to the next section.
pub(super) const CLOSING: &str = "<!-- SESSION-WARDEN-SECTION-END -->";
/// The most chats that have a section in the file. Older sections are dropped, but their chats
/// still have their own `session_<channel>.md`.
const MAX_CHATS: usize = 20;

/// Returns `context` with a section that holds `body` for the chat in `caption`. It replaces that
/// chat's old section and comes before the other chats'. The agent's own text is kept.
pub fn with_context(context: &[u8], caption: &Caption, body: &str) -> Vec<u8> {
    let Caption { time, session, channel } = caption;
    let ending = format!(" | Channel: {channel}_");
    let body =
        escape_markers(body.trim_end()).replace(&format!("\n{OPENING}"), &format!("\n {OPENING}"));
    let section = with_line_ends_of(
        context,
        &format!("{OPENING}{time} | Session: {session}{ending}\n\n{body}\n{CLOSING}\n"),
    );

    // Split the file into parts, each either a section or the agent's text. The first part is
    // always the agent's, and may be empty.
    let mut parts = vec![Vec::new()];
    for line in lines(context) {
        match parts.last_mut() {
            Some(part) if !is_section(line) => part.extend(line),
            _ => parts.push(line.to_vec()),
        }
        if line.trim_ascii_end() == CLOSING.as_bytes() {
            parts.push(Vec::new());
        }
    }
    if parts.contains(&section) {
        return context.to_vec();
    }
    let mut text = parts.remove(0);
    end_paragraph(&mut text);
    text.extend(section);
    let mut chats = 1;
    for part in parts {
        let is_replaced =
            lines(&part).take(1).any(|line| line.trim_ascii_end().ends_with(ending.as_bytes()));
        chats += usize::from(is_section(&part) && !is_replaced);
        if !is_section(&part) || !is_replaced && chats <= MAX_CHATS {
            text.extend(part);
        }
    }
    text
}

/// The new content of `HANDOFF.md`, which only session-warden writes: front matter, and then a
/// section for each chat as in `CONTEXT.md`.
pub fn with_handoff(file: &[u8], caption: &Caption, body: &str) -> Vec<u8> {
    let sections: Vec<u8> =
        lines(file).skip_while(|line| !is_section(line)).flatten().copied().collect();
    let name = warden_core::text::safe_name(&caption.channel);
    let opening = format!(
        "---\nname: handoff-{name}\ndescription: What each chat was doing\ntype: project\n---\n\n"
    );
    [opening.into_bytes(), with_context(&sections, caption, body)].concat()
}

pub(super) fn is_section(text: &[u8]) -> bool {
    let first = String::from_utf8_lossy(lines(text).next().unwrap_or_default());
    first.starts_with(OPENING) && first.contains(" | Channel: ")
}
