//! Turns the text of user-role messages into events. Much of that text was not written by a person.

use warden_core::text::is_among;
use warden_core::{EventKind, Prompt, Remark, RemarkKind, Sender, Speaker};

/// The prefixes of lines that only echo a shell escape, or a command that starts no turn.
const LOCAL_ECHOES: [&str; 5] =
    ["<command-name>", "<local-command-", "<bash-", "<system-reminder>", "Caveat: The messages"];
/// The prefixes of messages from other agents.
const FROM_AGENTS: [&str; 4] = [
    "<teammate-message",
    "<cross-session-message",
    "<agent-message",
    "Another Claude session sent a message",
];
/// The prefixes of automatic notices that Claude Code does not mark as such, or even marks as
/// coming from a person.
const NOTICES: [&str; 9] = [
    "<ci-monitor-event",
    "<scheduled-task",
    "<system-note",
    "<wake",
    "<relay",
    "<user-prompt-submit-hook",
    "Stop hook feedback",
    "Operation stopped by hook",
    "{\"task_id\":",
];
/// The slash commands that `install claude` adds.
const OUR_COMMANDS: &str =
    "reboot burn keep reap wait warden-config warden-doctor warden-off warden-on warden-status";
/// The openings of the instructions that Claude Code appends to a compaction's summary.
const SUMMARY_TRAILERS: [&str; 4] = [
    "\n\nIf you need specific details",
    "\n\nRecent messages are preserved",
    "\nContinue the conversation from",
    "\nPlease continue the conversation",
];

/// Emits the events of a user-role message with this `text`. `origin` is the kind of sender that
/// Claude Code recorded.
pub(super) fn events(text: String, origin: Option<&str>, emit: &mut dyn FnMut(EventKind)) {
    if text.trim().is_empty() || begins(&text, &LOCAL_ECHOES) {
    } else if begins(&text, &["<task-notification>"]) {
        ended_work(&text).for_each(emit);
    } else if begins(&text, &["<command-message>"]) {
        slash_command(&text, origin, emit);
    } else {
        emit(EventKind::Prompt(prompt(text, origin)));
    }
}

fn begins(text: &str, openings: &[&str]) -> bool {
    openings.iter().any(|own| text.trim_start().starts_with(own))
}

fn prompt(text: String, origin: Option<&str>) -> Prompt {
    let is_agents = begins(&text, &FROM_AGENTS);
    let is_notice = begins(&text, &NOTICES);
    let mut prompt = Prompt::new(text);
    (prompt.speaker, prompt.sender) = match origin {
        _ if prompt.speaker != Speaker::Person => return prompt,
        _ if is_agents => (Speaker::Agent, None),
        _ if is_notice => (Speaker::System, None),
        // A Claude Code session has only one user, who is its owner.
        None | Some("human") => (Speaker::Person, Some(Sender::owner())),
        Some("channel") => (Speaker::Person, Some(Sender::guest("channel"))),
        Some("peer" | "coordinator") => (Speaker::Agent, None),
        Some(_) => (Speaker::System, None),
    };
    prompt
}

/// Emits the events of a slash command that Claude Code expands to a prompt. The expansion follows
/// in a line of its own.
fn slash_command(text: &str, origin: Option<&str>, emit: &mut dyn FnMut(EventKind)) {
    let Some(name) = inside(text, "command-name").next() else { return };
    let arguments = inside(text, "command-args").next().unwrap_or_default().trim();
    if !is_among(OUR_COMMANDS, name.trim_start_matches('/').trim_start_matches("session-warden:")) {
        let typed = format!("{name} {arguments}").trim_end().to_owned();
        return emit(EventKind::Prompt(prompt(typed, origin)));
    } else if name.ends_with("reboot") && !arguments.is_empty() {
        emit(owners_remark(RemarkKind::Other, arguments));
    }
    // session-warden's commands manage the session, so they do not count as a person's request.
    emit(EventKind::Prompt(Prompt::system(name)));
}

pub(super) fn owners_remark(kind: RemarkKind, text: &str) -> EventKind {
    EventKind::Remark(Remark::by_owner(kind, text.trim()))
}

/// The text of each element named `tag`.
fn inside<'a>(text: &'a str, tag: &str) -> impl Iterator<Item = &'a str> {
    let opening = format!("<{tag}>");
    let closing = format!("</{tag}>");
    let parts: Vec<_> = text.split(&opening).skip(1).collect();
    parts.into_iter().filter_map(move |rest| Some(rest.split_once(&closing)?.0))
}

/// A `BackgroundEnded` event for each tool call that a task notification names.
fn ended_work(notification: &str) -> impl Iterator<Item = EventKind> {
    inside(notification, "tool-use-id").map(|id| EventKind::BackgroundEnded(id.to_owned()))
}

/// Emits the events for a change to the queue of messages that were typed during a turn.
pub(super) fn queue_operation(
    operation: &str,
    content: Option<String>,
    emit: &mut dyn FnMut(EventKind),
) {
    match (operation, content) {
        // Slash commands and Claude Code's own notices pass through the queue too.
        ("enqueue", Some(text)) if text.starts_with(['/', '<', '!']) => {
            // Older versions record a notice that arrives during a turn only here.
            ended_work(&text).for_each(&mut *emit);
            emit(EventKind::Queued(Prompt::system(text)));
        }
        ("enqueue", text) => {
            emit(EventKind::Queued(text.map_or(Prompt::system(""), |text| prompt(text, None))));
        }
        ("dequeue" | "remove" | "popAll", text) => emit(EventKind::Dequeued(text)),
        _ => {}
    }
}

/// The summary in a compaction's message, without the preamble or the instructions after it.
pub(super) fn summary_in(text: &str) -> &str {
    let summary = text.split_once("Summary:\n").map_or(text, |(_, summary)| summary);
    let end = SUMMARY_TRAILERS.iter().filter_map(|trailer| summary.rfind(trailer)).min();
    summary[..end.unwrap_or(summary.len())].trim()
}
