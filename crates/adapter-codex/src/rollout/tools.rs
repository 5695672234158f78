//! Reads the tool calls in a rollout, and their results.
//!
//! A model either calls a tool itself, or writes a script for the tool `exec` that does. The calls
//! that a script makes are recorded only as items, and only once they have ended.

use std::collections::BTreeMap;

use adapter_common::command_result;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::text::{clip, one_line};
use warden_core::{EventKind, Intent, Remark, RemarkKind, ToolCall, ToolResult};
use warden_extract::content::{Raw, flag, parse, string};
use warden_extract::{function_call, redact};

use super::line::Payload;
use super::{Out, script};

/// The most characters that are kept of a command.
const MAX_COMMAND: usize = 1000;
/// The most calls that are remembered as open, and as running in the background.
const MAX_CALLS: usize = 16;

/// What has to be remembered to pair calls with their results.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Calls {
    /// Whether the rollout has items. In a `legacy` one, a script's commands leave no other trace
    /// than the script and its output.
    pub has_items: bool,
    /// The ids of the calls that have no output yet.
    open: Vec<String>,
    /// The questions of an open `request_user_input`, by their ids. Their secrets are masked.
    questions: BTreeMap<String, String>,
    /// Codex's numbers for the commands that are still running in the background.
    jobs: Vec<String>,
}

fn remember(list: &mut Vec<String>, entry: String) {
    list.push(entry);
    list.drain(..list.len().saturating_sub(MAX_CALLS));
}

/// Removes `entry` from `list`, and returns whether it was there.
fn take(list: &mut Vec<String>, entry: &str) -> bool {
    list.extract_if(.., |own| own == entry).count() > 0
}

/// Emits a call that has already ended, and its result.
fn add_ended(call: ToolCall, is_error: bool, output: &str, out: &mut Out<'_>) {
    let result = command_result(&call.id, is_error, output, out.wants);
    out.emit(EventKind::ToolCall(call));
    out.emit(EventKind::ToolResult(result));
}

/// The shell command in `words`, which are usually a shell, `-lc` and the command.
fn command_in(words: &[String]) -> String {
    match words {
        [_, flag, command] if flag.starts_with('-') && flag.ends_with('c') => {
            clip(command, MAX_COMMAND).into()
        }
        _ => clip(&words.join(" "), MAX_COMMAND).into(),
    }
}

impl Calls {
    pub fn add_call(&mut self, call: &Payload<'_>, out: &mut Out<'_>) {
        let id = string(call.call_id).unwrap_or_default();
        let name = string(call.name).unwrap_or_default();
        let input = string(call.arguments.or(call.input)).unwrap_or_default();
        let arguments = || serde_json::from_str::<Value>(&input).unwrap_or_default();
        let mut parsed = match (&*name, string(call.namespace)) {
            ("exec", _) if call.input.is_some() => self.script_call(&id, &input, out),
            // The patch is reported once it has been applied, with the files' whole paths.
            ("apply_patch", _) => {
                ToolCall::new(&id, &name, Intent::Other(one_line(&input, 120)), &input)
            }
            (_, Some(server)) if server.starts_with("mcp__") => {
                function_call(&id, &format!("{}__{name}", server.trim_end_matches('_')), &input)
            }
            _ => function_call(&id, &name, &input),
        };
        if name == "shell"
            && let Ok(words) = Vec::<String>::deserialize(&arguments()["command"])
        {
            parsed.intent = Intent::Command(command_in(&words));
        } else if name == "request_user_input" {
            let asked = |own: &Value| {
                Some((
                    own["id"].as_str()?.into(),
                    one_line(&redact(own["question"].as_str()?), 300),
                ))
            };
            self.questions = arguments()["questions"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(asked)
                .collect();
            parsed.intent =
                Intent::Other(self.questions.values().cloned().collect::<Vec<_>>().join(" "));
        }
        remember(&mut self.open, id.into());
        out.emit(EventKind::ToolCall(parsed));
    }

    /// The call that stands for the script `source`. A plan that the script sets is emitted first,
    /// because it leaves no item.
    fn script_call(&self, id: &str, source: &str, out: &mut Out<'_>) -> ToolCall {
        if let Some(plan) = script::arguments(source, "update_plan").pop() {
            add_ended(
                function_call(&format!("{id} plan"), "update_plan", &plan.to_string()),
                false,
                "",
                out,
            );
        }
        let arguments = script::arguments(source, "exec_command");
        let commands: Vec<_> = arguments.iter().filter_map(|own| own["cmd"].as_str()).collect();
        let commands = clip(&commands.join("; "), MAX_COMMAND).into_owned();
        let intent = match (commands.is_empty(), self.has_items) {
            (true, _) => Intent::Other(one_line(source, MAX_COMMAND)),
            (false, true) => Intent::Script(commands),
            (false, false) => Intent::Command(commands),
        };
        ToolCall::new(id, "exec", intent, source)
    }

    /// Takes in a call's `output`. Returns the thread's goal, if the call was to one of its tools.
    pub fn add_output(&mut self, output: &Payload<'_>, out: &mut Out<'_>) -> Option<Value> {
        let id = string(output.call_id).unwrap_or_default();
        take(&mut self.open, &id);
        let text = Output::parse(output.output);
        if let Ok(answered) = serde_json::from_str::<Answers>(&text.body) {
            self.add_answers(answered, out);
        }
        let mut result = command_result(&id, text.is_error, &text.body, out.wants);
        // Only an item can say that a command in the background has ended.
        if let Some(job) = text.job.filter(|job| self.has_items && !self.jobs.contains(job)) {
            remember(&mut self.jobs, job.clone());
            result.in_background = true;
            result.job = Some(job);
        }
        out.emit(EventKind::ToolResult(result));
        let returned =
            Some(&text.body).filter(|body| body.starts_with(r#"{"goal":{"threadId":"#))?;
        Some(serde_json::from_str::<Value>(returned).ok()?["goal"].take())
    }

    fn add_answers(&mut self, answered: Answers, out: &mut Out<'_>) {
        for (id, question) in std::mem::take(&mut self.questions) {
            let Some(given) = answered.answers.get(&id).filter(|own| !own.answers.is_empty())
            else {
                continue;
            };
            let remark = Remark::by_owner(RemarkKind::Answer(question), given.answers.join("\n"));
            out.emit(EventKind::Remark(remark));
        }
    }

    /// Takes in a `CommandExecution` item. `is_late` says that its turn has already ended.
    pub fn add_command(&mut self, item: &Payload<'_>, is_late: bool, out: &mut Out<'_>) {
        let id = string(item.id).unwrap_or_default();
        let command = command_in(&parse::<Vec<String>>(item.command).unwrap_or_default());
        let call = ToolCall::new(&id, "exec_command", Intent::Command(command.clone()), &command);
        let status = string(item.status).unwrap_or_default();
        let output = string(item.aggregated_output).unwrap_or_default();
        let job = string(item.process_id).filter(|job| take(&mut self.jobs, job));
        let is_the_persons = string(item.source).is_some_and(|source| source == "user_shell");
        let is_called_directly = self.open.iter().any(|open| *open == id);
        if let Some(job) = job {
            let mut result = command_result(&id, status != "completed", &output, out.wants);
            result.job = Some(job.into());
            out.emit(EventKind::ToolResult(result));
        } else if status == "declined" {
            if !is_called_directly {
                out.emit(EventKind::ToolCall(call));
            }
            let refusal = Remark::by_owner(RemarkKind::Refusal(id.to_string()), "");
            out.emit(EventKind::Remark(refusal));
            if !is_called_directly {
                out.emit(EventKind::ToolResult(ToolResult::new(&id, true, "declined")));
            }
        } else if !is_called_directly && !is_the_persons && !is_late {
            add_ended(call, status != "completed", &output, out);
        }
    }

    /// Takes in a `FileChange` item, or a `patch_apply_end` event. It has the files' whole paths.
    pub fn add_patch(&mut self, patch: &Payload<'_>, out: &mut Out<'_>) {
        let id = string(patch.id.or(patch.call_id)).unwrap_or_default();
        let changes: BTreeMap<String, IgnoredAny> = parse(patch.changes).unwrap_or_default();
        let intent = Intent::Patch(changes.into_keys().collect());
        let call = ToolCall::new(
            &format!("{id} patch"),
            "apply_patch",
            intent,
            patch.changes.map_or("", |raw| raw.get()),
        );
        let is_applied =
            flag(patch.success) || string(patch.status).is_some_and(|status| status == "completed");
        add_ended(call, !is_applied, "", out);
    }

    /// Takes in an `McpToolCall` item.
    pub fn add_mcp_call(&mut self, item: &Payload<'_>, out: &mut Out<'_>) {
        let [id, server, tool, status] = [item.id, item.server, item.tool, item.status]
            .map(|field| string(field).unwrap_or_default());
        if self.open.iter().all(|open| *open != id) {
            let call = function_call(
                &id,
                &format!("mcp__{server}__{tool}"),
                item.arguments.map_or("", |raw| raw.get()),
            );
            add_ended(call, status != "completed", "", out);
        }
    }
}

#[derive(Deserialize)]
struct Answers {
    answers: BTreeMap<String, Answer>,
}

#[derive(Deserialize)]
struct Answer {
    answers: Vec<String>,
}

/// A tool's output, without the lines that Codex puts before it.
#[derive(Default)]
struct Output {
    body: String,
    is_error: bool,
    /// Codex's number for a command that is still running.
    job: Option<String>,
}

/// What `exec_command` returns to a script.
#[derive(Deserialize)]
struct Returned {
    output: String,
    exit_code: Option<i64>,
    session_id: Option<u64>,
}

impl Output {
    fn parse(field: Raw<'_>) -> Self {
        let parts = parse::<Vec<Payload<'_>>>(field)
            .map(|parts| parts.iter().map(|part| part.text).collect());
        let mut output = Self::default();
        for text in parts.unwrap_or_else(|| vec![field]).into_iter().filter_map(string) {
            output.add(&text);
        }
        output
    }

    fn add(&mut self, text: &str) {
        if let Ok(returned) = serde_json::from_str::<Returned>(text) {
            self.is_error |= returned.exit_code.is_some_and(|code| code != 0);
            self.job = returned.session_id.map(|job| job.to_string()).or(self.job.take());
            self.body += &returned.output;
            return;
        }
        let has_head = ["Chunk ID: ", "Exit code: ", "Wall time", "Script "]
            .iter()
            .any(|start| text.starts_with(start));
        let (head, body) = text.split_once("Output:\n").filter(|_| has_head).unwrap_or(("", text));
        let after = |start: &str| head.lines().find_map(|line| line.strip_prefix(start));
        let code = after("Process exited with code ").or(after("Exit code: "));
        let refusals = [
            "aborted",
            "apply_patch verification failed",
            "exec command rejected",
            "exec_command failed",
            "patch rejected",
        ];
        self.is_error |= code.is_some_and(|code| code != "0")
            || head.starts_with("Script failed")
            || refusals.iter().any(|start| text.starts_with(start));
        self.job = after("Process running with session ID ").map(Into::into).or(self.job.take());
        self.body += body;
    }
}
