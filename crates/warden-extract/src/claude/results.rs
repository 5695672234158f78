//! Reads tool results, and what the person said in the dialogs that led to them.

use std::collections::HashMap;

use serde::Deserialize;
use warden_core::{EventKind, RemarkKind, Wants};

use super::lines::Line;
use super::prompts::owners_remark;
use crate::content::{self, Block, Raw, flag, parse, string, words};

/// The largest `toolUseResult` that is parsed, in bytes. Those that we need are small, and a large
/// one only repeats the tool's output.
const MAX_OUTCOME: usize = 64 << 10;
/// How the `toolUseResult` of a file read or edit begins. It only repeats the file, so it is not
/// parsed.
const OUTCOMES_OF_FILES: [&str; 2] = ["{\"type\":", "{\"filePath\":"];
/// How the result begins when the person has refused a tool call.
const REFUSAL: &str = "The user doesn't want to proceed with this tool use";
/// The Claude Code version from which, at the latest, a refusal is flagged in a field that no tool
/// can forge. In older versions it is also recognised by its text.
const FIRST_VERSION_MARKING_REFUSALS: [u32; 3] = [2, 1, 358];

/// The fields that we read from `toolUseResult`, which Claude Code records beside a tool result.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Outcome<'a> {
    #[serde(borrow)]
    status: Raw<'a>,
    task: Raw<'a>,
    id: Raw<'a>,
    stdout: Raw<'a>,
    background_task_id: Raw<'a>,
    agent_id: Raw<'a>,
    #[serde(rename = "task_id")]
    stopped_task: Raw<'a>,
    questions: Raw<'a>,
    answers: Raw<'a>,
    annotations: Raw<'a>,
    plan: Raw<'a>,
    file_path: Raw<'a>,
    is_agent: Raw<'a>,
}

/// Emits the events of one `tool_result` block: any answer, approval or refusal by the person, and
/// then the result.
pub(super) fn events(
    line: &Line<'_>,
    block: &Block<'_>,
    wants: Wants,
    emit: &mut dyn FnMut(EventKind),
) {
    let outcome = line.tool_use_result.filter(|raw| {
        let json = raw.get();
        json.len() <= MAX_OUTCOME && !OUTCOMES_OF_FILES.iter().any(|own| json.starts_with(own))
    });
    let outcome: Outcome<'_> = parse(outcome).unwrap_or_default();
    if !flag(line.is_sidechain) {
        answers(&outcome, emit);
        if let Some(plan) = string(outcome.plan).filter(|_| !flag(outcome.is_agent)) {
            let file = string(outcome.file_path).map(Into::into);
            emit(owners_remark(RemarkKind::Approval(file), &plan));
        }
    }
    if flag(block.is_error) {
        refusal(line, block, emit);
    }
    if !wants.any_of(Wants::TOOLS) {
        return;
    }
    let mut result = content::tool_result(block.tool_use_id, block.is_error, block.content, wants);
    if outcome.stdout.is_some() || result.is_error {
        content::add_ending(&mut result, block.content);
    }
    let launched = string(outcome.status).is_some_and(|status| status == "async_launched");
    let started = outcome.background_task_id.or(outcome.agent_id.filter(|_| launched));
    result.in_background = launched || started.is_some();
    result.job = string(started.or(outcome.stopped_task)).map(Into::into);
    result.todo_id =
        parse::<Outcome<'_>>(outcome.task).and_then(|task| string(task.id)).map(Into::into);
    emit(EventKind::ToolResult(result));
}

/// Emits the person's answer to each question that the agent asked in a dialog.
fn answers(outcome: &Outcome<'_>, emit: &mut dyn FnMut(EventKind)) {
    #[derive(Deserialize)]
    struct Asked {
        question: String,
    }
    #[derive(Deserialize)]
    struct Annotation {
        notes: Option<String>,
    }
    let Some(mut given) = parse::<HashMap<String, String>>(outcome.answers) else { return };
    let mut notes: HashMap<String, Annotation> = parse(outcome.annotations).unwrap_or_default();
    for Asked { question } in parse::<Vec<Asked>>(outcome.questions).unwrap_or_default() {
        let added = notes.remove(&question).and_then(|annotation| annotation.notes);
        let mut parts: Vec<_> = given.remove(&question).into_iter().chain(added).collect();
        parts.dedup();
        if !parts.is_empty() {
            emit(owners_remark(RemarkKind::Answer(question), &parts.join("\n")));
        }
    }
}

/// Emits a remark, with any reason given, if the failed result in `block` is the person's refusal
/// of the call.
fn refusal(line: &Line<'_>, block: &Block<'_>, emit: &mut dyn FnMut(EventKind)) {
    let version = string(line.version).unwrap_or_default();
    let is_older =
        version.split('.').map(|part| part.parse().unwrap_or(0)).lt(FIRST_VERSION_MARKING_REFUSALS);
    let is_marked = line.user_feedback.is_some()
        || string(line.tool_denial_kind).is_some_and(|kind| kind == "user-rejected");
    let text = words(block.content);
    if !(is_marked || is_older && text.starts_with(REFUSAL)) {
        return;
    }
    let in_text = text.split_once("the user said:\n").unwrap_or_default().1;
    let in_text = in_text.split("\n\nNote: The user's next message").next().unwrap_or_default();
    let reason = string(line.user_feedback).unwrap_or(in_text.into());
    // Claude Code writes this reason itself when the person wants to discuss a question, so it is
    // not the person's words.
    let is_stock = reason.starts_with("The user wants to clarify these questions");
    let call = string(block.tool_use_id).unwrap_or_default().into();
    emit(owners_remark(RemarkKind::Refusal(call), if is_stock { "" } else { &reason }));
}
