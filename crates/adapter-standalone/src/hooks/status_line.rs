//! Decodes the JSON that Claude Code gives a status line, and reads subagents' progress from their
//! files.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::{
    Env, Event, EventKind, EventSink, Result, StatusFigures, StatusLineCall, SubagentProgress,
    Timestamp, Wants,
};
use warden_extract::{claude, jsonl};
use warden_host::files;

use crate::install::HOOKS;
use crate::install::status_line::foreign_command;

/// The terminal columns that the status line must leave free. Claude Code indents the line, and
/// wraps it if it reaches the edge.
const MARGIN: usize = 4;

pub fn decode(arguments: &[OsString], env: &Env, input: &[u8]) -> StatusLineCall {
    let payload: Value = serde_json::from_slice(input).unwrap_or_default();
    let folder = payload["workspace"]["project_dir"].as_str().or(payload["cwd"].as_str());
    let mut call = StatusLineCall::default();
    call.session = payload["session_id"].as_str().unwrap_or_default().to_owned();
    call.transcript = payload["transcript_path"].as_str().map(PathBuf::from);
    call.folder = folder.map(PathBuf::from);
    call.project = env.path("CLAUDE_PROJECT_DIR");
    call.figures = payload.is_object().then(|| figures(&payload));
    call.chained = chained_command(arguments);
    call.margin = MARGIN;
    call
}

/// The command of the status line that ours replaced. It is either the value of `--after`, or the
/// command that is currently in the settings file named by `--after-file`.
fn chained_command(arguments: &[OsString]) -> Option<Result<String>> {
    let value_of = |flag: &str| arguments.iter().skip_while(|word| *word != flag).nth(1);
    if let Some(command) = value_of("--after") {
        return Some(Ok(command.to_string_lossy().into_owned()));
    }
    let file = HOOKS.read(Path::new(value_of("--after-file")?));
    file.map(|file| foreign_command(&file)).transpose()
}

/// Extracts the figures from a status-line payload. A figure that is missing or has the wrong type
/// is left out.
fn figures(payload: &Value) -> StatusFigures {
    let limit = |name: &str| {
        let limit = &payload["rate_limits"][name];
        let resets_at = Timestamp::from_second(limit["resets_at"].as_f64()? as i64).ok()?;
        Some((limit["used_percentage"].as_f64()?, resets_at))
    };
    let context = &payload["context_window"];
    let mut figures = StatusFigures::default();
    figures.model = payload["model"]["id"].as_str().map(Into::into);
    figures.tokens = context["total_input_tokens"].as_u64();
    figures.window = context["context_window_size"].as_u64();
    figures.percent = context["used_percentage"].as_f64();
    figures.cost = payload["cost"]["total_cost_usd"].as_f64();
    figures.api_millis = payload["cost"]["total_api_duration_ms"].as_u64();
    figures.five_hour = limit("five_hour");
    figures.seven_day = limit("seven_day");
    figures
}

/// Reads the progress of the subagent `id` from its files. Returns `None` if it has finished.
pub fn subagent(call: &StatusLineCall, id: &str) -> Option<SubagentProgress> {
    let folder = call.transcript.as_ref()?.with_extension("").join("subagents");
    let path = |ending| folder.join(format!("agent-{id}.{ending}"));
    let about: Value = files::read_json(&path("meta.json")).unwrap_or_default();
    if about["finished"] == true {
        return None;
    }
    let mut progress = SubagentProgress::default();
    progress.task = about["description"].as_str().map(Into::into);
    if let Some((model, tokens)) = last_call(&path("jsonl")) {
        // A subagent that uses its parent's model has the same context window as its parent.
        let has_model = |parent: &&StatusFigures| {
            parent.model.as_ref().is_some_and(|own| own.starts_with(&model))
        };
        let shared = call.figures.as_ref().filter(has_model).and_then(|parent| parent.window);
        progress.tokens = Some(tokens);
        progress.window =
            shared.or_else(|| claude::window_of(&model).filter(|window| tokens <= *window));
    }
    Some(progress)
}

/// How many bytes at the end of a transcript are searched for the last model call, on the first and
/// the second attempt. The first is usually enough.
const TAILS: [u64; 2] = [32 << 10, 512 << 10];

struct LastCall(Option<(String, u64)>);

impl EventSink for LastCall {
    fn wants(&self) -> Wants {
        Wants::USAGE
    }

    fn event(&mut self, event: Event) {
        if let EventKind::Usage(usage) = event.kind
            && !usage.is_aside
        {
            self.0 = Some((usage.model.clone(), usage.context()));
        }
    }
}

/// The model and the prompt size of the last call in a transcript.
fn last_call(transcript: &Path) -> Option<(String, u64)> {
    TAILS.into_iter().find_map(|length| {
        let tail = files::tail(transcript, length).ok()?;
        memchr::memmem::rfind_iter(&tail, b"\"usage\":").find_map(|at| {
            let start = memchr::memrchr(b'\n', &tail[..at]).map_or(0, |end| end + 1);
            let end = at + memchr::memchr(b'\n', &tail[at..])?;
            let mut last = LastCall(None);
            jsonl::read_record(
                &tail[start..end],
                &claude::Transcript,
                &mut String::new(),
                &mut last,
            );
            last.0
        })
    })
}
