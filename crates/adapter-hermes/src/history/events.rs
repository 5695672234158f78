//! From messages to events.

use serde_json::Value;
use warden_core::{
    Compaction, Event, EventKind, Prompt, Reply, Speaker, Timestamp, ToolCall, ToolResult, Wants,
};
use warden_extract::function_call;

use super::copies::Original;
use super::text::{images, is_from_hermes, without_notes};
use crate::database::{Message, Role};
use crate::senders::Senders;

pub fn of(originals: Vec<Original>, senders: &Senders, wants: Wants) -> Vec<Event> {
    let mut story = Story { keeps_outputs: wants.any_of(Wants::OUTPUTS), ..Story::default() };
    for original in originals {
        match original {
            Original::Summary(at, summary) => {
                story.push(at, EventKind::Compaction(Compaction::new(None)));
                story.push(at, EventKind::CompactionSummary(summary));
            }
            Original::Message(row) => match row.role {
                Role::User => story.prompt(&row, senders),
                Role::Assistant => story.reply(&row),
                Role::Tool => story.result(&row),
            },
        }
    }
    story.events
}

pub fn calls(row: &Message) -> Vec<ToolCall> {
    let call = |call: &Value| {
        let (function, text) =
            (&call["function"], |value: &Value| value.as_str().map(str::to_owned));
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
struct Story {
    keeps_outputs: bool,
    events: Vec<Event>,
    /// The name by which Hermes will report each piece of background work, and its call's id.
    background: Vec<(String, String)>,
}

impl Story {
    fn push(&mut self, at: Timestamp, kind: EventKind) {
        self.events.push(Event::new(Some(at), kind));
    }

    fn prompt(&mut self, row: &Message, senders: &Senders) {
        if !is_from_hermes(&row.content) {
            let text = without_notes(&row.content);
            let mut prompt = Prompt::new(text);
            if prompt.speaker == Speaker::Person {
                (prompt.sender, prompt.attachments) = (senders.of_message(text), images(text));
            }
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
        if row.ends_turn() || !row.content.trim().is_empty() {
            self.push(row.at, EventKind::Reply(Reply::new(&row.content, row.ends_turn())));
        }
        calls(row).into_iter().for_each(|call| self.push(row.at, EventKind::ToolCall(call)));
    }

    fn result(&mut self, row: &Message) {
        // Hermes may add a warning after the JSON.
        let outcome = serde_json::Deserializer::from_str(&row.content).into_iter::<Value>().next();
        let outcome = outcome.and_then(Result::ok).unwrap_or_default();
        let said = |field: &str| outcome[field].as_str().filter(|text| !text.is_empty());
        let failed = said("error").is_some()
            || outcome["success"] == false
            || outcome["exit_code"].as_i64().is_some_and(|code| code != 0);
        let output = said("error").or(outcome["output"].as_str()).unwrap_or(&row.content);
        let mut result = ToolResult::new(&row.call_id, failed, output);
        result.output = self.keeps_outputs.then(|| match outcome.is_null() {
            true => row.content.clone(),
            false => texts_in(&outcome),
        });

        let delegation = said("delegation_id").filter(|_| outcome["status"] == "dispatched");
        let process =
            said("session_id").filter(|_| said("output") == Some("Background process started"));
        if let Some(name) = delegation.or(process) {
            result.in_background = true;
            result.pid = outcome["pid"].as_u64().and_then(|pid| pid.try_into().ok());
            self.background.push((name.to_owned(), row.call_id.clone()));
        }
        if outcome["todos"].is_array() {
            self.complete_todos(&row.call_id, &outcome);
        }
        self.push(row.at, EventKind::ToolResult(result));
    }

    /// A call can change a part of the to-do list, and its result has the whole.
    fn complete_todos(&mut self, call_id: &str, outcome: &Value) {
        let call = self.events.iter_mut().rev().find_map(|event| match &mut event.kind {
            EventKind::ToolCall(call) if call.id == call_id => Some(call),
            _ => None,
        });
        if let Some(call) = call.filter(|call| call.name == "todo") {
            call.intent = function_call(call_id, &call.name, &outcome.to_string()).intent;
        }
    }
}
