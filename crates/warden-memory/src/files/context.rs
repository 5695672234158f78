//! `CONTEXT.md`, which holds a section for each of the agent's chats. No runtime loads it.

use super::{Caption, end_paragraph, in_style_of, lines};

const OPENING: &str = "_Last updated: ";
/// Older sections are dropped. Their chats keep their own `session_<channel>.md`.
const MAX_CHATS: usize = 20;

/// `context` with the chat's section first, and every other chat's after it.
pub fn with_context(context: &[u8], caption: &Caption, body: &str) -> Vec<u8> {
    let Caption { time, session, channel } = caption;
    let ending = format!(" | Channel: {channel}_");
    let body = body.trim_end().replace(&format!("\n{OPENING}"), &format!("\n {OPENING}"));
    let section = in_style_of(
        context,
        &format!("{OPENING}{time} | Session: {session}{ending}\n\n{body}\n\n"),
    );

    // The first part is whatever the agent wrote above the sections.
    let mut parts = vec![Vec::new()];
    for line in lines(context) {
        match parts.last_mut() {
            Some(part) if !line.starts_with(OPENING.as_bytes()) => part.extend(line),
            _ => parts.push(line.to_vec()),
        }
    }
    if parts.contains(&section) {
        return context.to_vec();
    }
    let mut text = parts.remove(0);
    end_paragraph(&mut text);
    let is_ours = |part: &Vec<u8>| {
        lines(part).take(1).any(|line| line.trim_ascii_end().ends_with(ending.as_bytes()))
    };
    text.extend(section);
    text.extend(parts.into_iter().filter(|part| !is_ours(part)).take(MAX_CHATS - 1).flatten());
    text
}
