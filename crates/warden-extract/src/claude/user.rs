//! Lines of type `user`, most of which no person wrote.

use serde::Deserialize;
use warden_core::{EventKind, Prompt, Sender, Speaker, ToolResult, Wants};

use super::lines::{Line, Message};
use crate::content::{self, Block, Raw, flag, parse, string};

/// How the echoes of slash commands and shell escapes begin.
const LOCAL_ECHOES: [&str; 4] = ["<command-", "<local-command-", "<bash-", "<system-reminder>"];
/// How the instructions that follow a compaction's summary begin.
const SUMMARY_TRAILERS: [&str; 4] = [
    "\n\nIf you need specific details",
    "\n\nRecent messages are preserved",
    "\nContinue the conversation from",
    "\nPlease continue the conversation",
];
/// The outcomes that we read are small, and a large one is a tool's output over again.
const MAX_OUTCOME: usize = 64 << 10;

pub(super) fn events(
    line: &Line<'_>,
    message: &Message<'_>,
    wants: Wants,
    emit: &mut dyn FnMut(EventKind),
) {
    let Some(content) = &message.content else { return };
    let results = || content.blocks("tool_result");
    results().for_each(|block| {
        emit(EventKind::ToolResult(tool_result(block, line.tool_use_result, wants)))
    });

    let text = content.words();
    let opening = text.trim_start();
    if opening.starts_with("[Request interrupted by user") {
        emit(EventKind::Interrupted);
    } else if flag(line.is_compact_summary) {
        emit(EventKind::CompactionSummary(summary_in(&text).to_owned()));
    } else if opening.starts_with("<task-notification>") {
        let id = text.split_once("<tool-use-id>").and_then(|(_, rest)| rest.split_once('<'));
        id.into_iter().for_each(|(id, _)| emit(EventKind::BackgroundEnded(id.to_owned())));
    } else if !opening.is_empty()
        && results().next().is_none()
        && !flag(line.is_meta)
        && !LOCAL_ECHOES.iter().any(|echo| opening.starts_with(echo))
    {
        let by_system = string(line.prompt_source).is_some_and(|source| source == "system");
        emit(EventKind::Prompt(if by_system { Prompt::system(text) } else { typed(text) }));
    }
}

/// A session has one person, who is its owner.
pub(super) fn typed(text: String) -> Prompt {
    let mut prompt = Prompt::new(text);
    prompt.sender = (prompt.speaker == Speaker::Person).then(Sender::owner);
    prompt
}

/// A change to the queue of what was typed during a turn.
pub(super) fn queue_operation(operation: &str, content: Option<String>) -> Option<EventKind> {
    match (operation, content) {
        // Slash commands and Claude Code's own notices pass through the queue too.
        ("enqueue", Some(text)) if text.starts_with(['/', '<', '!']) => {
            Some(EventKind::Queued(Prompt::system(text)))
        }
        ("enqueue", text) => Some(EventKind::Queued(text.map_or(Prompt::system(""), typed))),
        ("dequeue" | "remove" | "popAll", text) => Some(EventKind::Dequeued(text)),
        _ => None,
    }
}

fn tool_result(block: &Block<'_>, outcome: Raw<'_>, wants: Wants) -> ToolResult {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Outcome<'a> {
        #[serde(borrow)]
        status: Raw<'a>,
        task: Raw<'a>,
        id: Raw<'a>,
        background_task_id: Raw<'a>,
    }
    let outcome: Outcome<'_> =
        parse(outcome.filter(|raw| raw.get().len() <= MAX_OUTCOME)).unwrap_or_default();
    let mut result = content::tool_result(block.tool_use_id, block.is_error, block.content, wants);
    result.in_background = outcome.background_task_id.is_some()
        || string(outcome.status).is_some_and(|status| status == "async_launched");
    result.todo_id =
        parse::<Outcome<'_>>(outcome.task).and_then(|task| string(task.id)).map(Into::into);
    result
}

fn summary_in(text: &str) -> &str {
    let summary = text.split_once("Summary:\n").map_or(text, |(_, summary)| summary);
    let end = SUMMARY_TRAILERS.iter().filter_map(|trailer| summary.rfind(trailer)).min();
    summary[..end.unwrap_or(summary.len())].trim()
}
