//! Converts Hermes's messages to events.

use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{
    Compaction, Event, EventKind, Prompt, Remark, RemarkKind, Reply, Speaker, Timestamp, ToolCall,
    ToolResult, Wants,
};
use warden_extract::function_call;

use super::copies::Original;
use super::text::{images, is_from_hermes, split_context, steering, without_notes};
use crate::database::{Message, Role};
use crate::senders::Senders;

pub fn of(originals: Vec<Original>, senders: &Senders, wants: Wants) -> Vec<Event> {
    let mut builder =
        EventBuilder { keeps_outputs: wants.any_of(Wants::OUTPUTS), ..EventBuilder::default() };
    for original in originals {
        match original {
            Original::Summary(at, summary) => {
                builder.push(at, EventKind::Compaction(Compaction::new(None)));
                builder.push(at, EventKind::CompactionSummary(summary));
            }
            Original::Message(row) => match row.role {
                Role::User => builder.prompt(&row, senders),
                Role::Assistant => builder.reply(&row),
                Role::Tool => builder.result(&row, senders),
            },
        }
    }
    builder.events
}

pub fn calls(row: &Message) -> Vec<ToolCall> {
    let call = |call: &Value| {
        let function = &call["function"];
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let arguments =
            text(&function["arguments"]).unwrap_or_else(|| function["arguments"].to_string());
        function_call(
            &text(&call["id"]).unwrap_or_default(),
            &text(&function["name"]).unwrap_or_default(),
            &arguments,
        )
    };
    serde_json::from_str::<Vec<Value>>(&row.calls).unwrap_or_default().iter().map(call).collect()
}

fn texts_in(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        Value::Array(items) => items.iter().map(texts_in).collect(),
        Value::Object(fields) => fields.values().map(texts_in).collect(),
        _ => String::new(),
    }
}

#[derive(Default)]
struct EventBuilder {
    keeps_outputs: bool,
    events: Vec<Event>,
    /// For each running background job, the name by which Hermes will report it and the id of the
    /// tool call that started it.
    background: Vec<(String, String)>,
}

impl EventBuilder {
    fn push(&mut self, at: Timestamp, kind: EventKind) {
        self.events.push(Event::new(Some(at), kind));
    }

    fn prompt(&mut self, row: &Message, senders: &Senders) {
        if !is_from_hermes(&row.content) {
            let (quoted, text) = split_context(without_notes(&row.content));
            let mut prompt = Prompt::new(&text);
            if prompt.speaker == Speaker::Person {
                prompt.sender = senders.of_message(&text);
                prompt.attachments = images(&text);
            }
            // Format the replied-to message as a quotation, so that it is not taken for the
            // sender's own words.
            quoted.inspect(|quoted| prompt.text = format!("> {}\n{text}", one_line(quoted, 500)));
            return self.push(row.at, EventKind::Prompt(prompt));
        }
        let heading = row.content.lines().next().unwrap_or_default();
        if let Some(at) = self.background.iter().position(|(name, _)| heading.contains(name)) {
            let (_, call) = self.background.remove(at);
            self.push(row.at, EventKind::BackgroundEnded(call));
        }
        self.push(row.at, EventKind::Prompt(Prompt::system(&row.content)));
    }

    fn reply(&mut self, row: &Message) {
        // Hermes itself writes this text to close a turn that was stopped after a tool call.
        if row.ends_turn() && row.content.starts_with("Operation interrupted") {
            return self.push(row.at, EventKind::Interrupted);
        }
        if row.ends_turn() || !row.content.trim().is_empty() {
            self.push(row.at, EventKind::Reply(Reply::new(&row.content, row.ends_turn())));
        }
        calls(row).into_iter().for_each(|call| self.push(row.at, EventKind::ToolCall(call)));
    }

    fn result(&mut self, row: &Message, senders: &Senders) {
        // Parse only the first JSON value, because Hermes may add a warning after it.
        let mut values = serde_json::Deserializer::from_str(&row.content).into_iter::<Value>();
        let outcome = values.next().and_then(Result::ok).unwrap_or_default();
        let said = |field: &str| outcome[field].as_str().filter(|text| !text.is_empty());
        let failed = said("error").is_some()
            || outcome["success"] == false
            || matches!(said("status"), Some("error" | "killed" | "blocked"))
            || outcome["exit_code"].as_i64().is_some_and(|code| code != 0);
        let output = said("error").or(outcome["output"].as_str()).unwrap_or(&row.content);
        let mut result = ToolResult::new(&row.call_id, failed, output);
        result.output = self.keeps_outputs.then(|| match outcome.is_null() {
            true => row.content.clone(),
            false => texts_in(&outcome),
        });

        if outcome["exit_code"].is_number() {
            result.set_ending(output);
        }

        let delegation = said("delegation_id").filter(|_| outcome["status"] == "dispatched");
        let process =
            said("session_id").filter(|_| said("output") == Some("Background process started"));
        if let Some(name) = delegation.or(process) {
            result.in_background = true;
            result.job = Some(name.to_owned());
            result.pid = outcome["pid"].as_u64().and_then(|pid| pid.try_into().ok());
            self.background.push((name.to_owned(), row.call_id.clone()));
        } else if matches!(said("status"), Some("exited" | "already_exited" | "killed")) {
            // Take the job's name from the call, because the result of the `process` tool does not
            // always name the process.
            result.job = self.call(&row.call_id).map(|call| call.intent.subject().to_owned());
        }
        if outcome["todos"].is_array() {
            self.complete_todos(&row.call_id, &outcome);
        }
        self.push(row.at, EventKind::ToolResult(result));

        let is_clarify = self.call(&row.call_id).is_some_and(|call| call.name == "clarify");
        let answer = said("question").zip(said("user_response")).filter(|_| is_clarify);
        let answer = answer.map(|(question, answer)| (RemarkKind::Answer(question.into()), answer));
        // Look for a person's steering messages only after the JSON. The tool's own output, which
        // could imitate one, is all inside the JSON.
        let added = if outcome.is_object() { &row.content[values.byte_offset()..] } else { "" };
        for (kind, text) in
            answer.into_iter().chain(steering(added).map(|text| (RemarkKind::Other, text)))
        {
            let mut remark = Remark::new(kind, text);
            remark.sender = senders.of_message(text);
            self.push(row.at, EventKind::Remark(remark));
        }
    }

    fn call(&mut self, id: &str) -> Option<&mut ToolCall> {
        self.events.iter_mut().rev().find_map(|event| match &mut event.kind {
            EventKind::ToolCall(call) if call.id == id => Some(call),
            _ => None,
        })
    }

    /// Replaces the list in a `todo` call with the one in its result. A call may change only part
    /// of the to-do list, but its result has the whole list.
    fn complete_todos(&mut self, call_id: &str, outcome: &Value) {
        if let Some(call) = self.call(call_id).filter(|call| call.name == "todo") {
            call.intent = function_call(call_id, &call.name, &outcome.to_string()).intent;
        }
    }
}
