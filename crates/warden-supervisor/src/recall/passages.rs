//! Turns events into the passages that the index searches.

use warden_core::text::printable;
use warden_core::{Event, EventKind, Intent, RemarkKind, Reply, Sender, Speaker, Timestamp};
use warden_extract::redact;

/// The longest passage. A longer message is split, because a long paste would otherwise match some
/// word of every question.
const MAX_BYTES: usize = 1200;

/// A message, or a part of a long one.
pub struct Passage {
    pub at: Option<Timestamp>,
    pub speaker: String,
    pub text: String,
}

fn person(sender: Option<&Sender>) -> String {
    sender.and_then(Sender::guest_label).unwrap_or("user".into())
}

/// The searchable passages in `event`. There are none unless it is a message in the main
/// conversation.
pub fn of_event(event: Event) -> Vec<Passage> {
    let (speaker, text) = match event.kind {
        _ if event.in_subagent => return Vec::new(),
        EventKind::Prompt(prompt) if prompt.is_awaited() => {
            (person(prompt.sender.as_ref()), prompt.to_message().full_text())
        }
        EventKind::Prompt(prompt) if prompt.speaker == Speaker::Agent => {
            ("agent".into(), prompt.text)
        }
        EventKind::Remark(remark) => match remark.kind {
            RemarkKind::Answer(question) => {
                (person(remark.sender.as_ref()), format!("> {question}\n{}", remark.text))
            }
            RemarkKind::Approval(_) => ("assistant".into(), remark.text),
            _ => (person(remark.sender.as_ref()), remark.text),
        },
        EventKind::Reply(reply) if !Reply::is_silence(&reply.text) => {
            ("assistant".into(), reply.text)
        }
        // In a group chat, an agent's only way to speak may be a messaging tool.
        EventKind::ToolCall(call) if call.name.ends_with("message") => match call.intent {
            Intent::Change(sent) => ("assistant".into(), sent),
            _ => return Vec::new(),
        },
        _ => return Vec::new(),
    };
    of_text(event.at, &speaker, &text)
}

/// Masks the secrets in `text`, and splits it into passages of at most `MAX_BYTES`.
pub fn of_text(at: Option<Timestamp>, speaker: &str, text: &str) -> Vec<Passage> {
    let masked = printable(&redact(text)).into_owned();
    let mut passages = Vec::new();
    let mut rest = masked.trim();
    while !rest.is_empty() {
        let most = &rest[..rest.floor_char_boundary(MAX_BYTES)];
        let gap = |gap: char| {
            most.rfind(gap).filter(|end| *end > MAX_BYTES / 2 && most.len() < rest.len())
        };
        let (text, after) = rest.split_at(gap('\n').or(gap(' ')).unwrap_or(most.len()));
        passages.push(Passage { at, speaker: speaker.into(), text: text.trim_end().into() });
        rest = after.trim_start();
    }
    passages
}
