//! Masks secrets in text. A secret is recognised by its shape, by the name that it is assigned to,
//! or by its place in a command, a statement or a URL.

mod escapes;
mod named;
mod places;
mod shapes;
mod values;

use std::borrow::Cow;
use std::ops::Range;

use escapes::Unescaped;
use regex::bytes::{Captures, Regex, RegexBuilder};
use serde_json::Value;
use warden_core::{Event, EventKind, EventSink, Intent, Message, RemarkKind, Wants};

const MASK: &str = "[REDACTED]";

/// Compiles `source` as a byte regex with Unicode off, which takes far less memory.
fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("the patterns are fixed, and tested")
}

/// The range of the first capture group that took part in the match, or of the whole match if none
/// did.
fn first_group(found: &Captures<'_>) -> Range<usize> {
    found.iter().skip(1).flatten().next().unwrap_or(found.get_match()).range()
}

/// `text` with keys, tokens, passwords and private keys masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    if text.is_empty() {
        return text.into();
    }
    let plain = Unescaped::of(text, "");
    let found = shapes::find(&plain.text).chain(places::find(&plain.text));
    let mut secrets: Vec<_> =
        found.chain(named::find(&plain.text)).map(|at| plain.in_original(at)).collect();
    // A colour code can be in the middle of a key, or be all that separates a key from the word
    // before it. So search again with each code replaced by a space.
    if plain.has_gaps() {
        let spaced = Unescaped::of(text, " ");
        secrets.extend(shapes::find(&spaced.text).map(|at| spaced.in_original(at)));
    }
    if secrets.is_empty() {
        return text.into();
    }
    secrets.sort_by_key(|secret| secret.start);
    let mut masked = String::new();
    let mut copied_to = 0;
    for secret in secrets {
        if let Some(before) = text.get(copied_to..secret.start) {
            masked.extend([before, MASK]);
        }
        copied_to = copied_to.max(text.ceil_char_boundary(secret.end));
    }
    (masked + &text[copied_to..]).into()
}

/// Masks the secrets in `message`. If there were any, the text as it was sent is kept in `verbatim`
/// for a replay.
pub fn redact_message(mut message: Message) -> Message {
    let sent = message.text.trim().to_owned();
    message.text = redact(&sent).into_owned();
    message.verbatim = (message.text != sent).then_some(sent);
    message
}

/// Masks the secrets in a model's answer. If the answer holds a JSON object, the object still
/// parses afterwards.
pub fn redact_answer(text: &str) -> String {
    let parts = || {
        let start = text.find('{')?;
        let end = text.rfind('}')? + 1;
        Some((&text[..start], serde_json::from_str(text.get(start..end)?).ok()?, &text[end..]))
    };
    match (redact(text), parts()) {
        (Cow::Owned(_), Some((before, mut object, after))) => {
            redact_value(&mut object);
            format!("{}{object}{}", redact(before), redact(after))
        }
        (masked, _) => masked.into_owned(),
    }
}

fn redact_value(value: &mut Value) {
    match value {
        Value::String(text) => *text = redact(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(redact_value),
        Value::Object(fields) => {
            let field = |(name, mut value): (String, Value)| {
                match named::is_secret_name(&name) {
                    true => value = MASK.into(),
                    false => redact_value(&mut value),
                }
                (redact(&name).into_owned(), value)
            };
            *fields = std::mem::take(fields).into_iter().map(field).collect();
        }
        _ => {}
    }
}

/// Masks the secrets in each text of `event`.
pub fn redact_event(event: &mut Event) {
    let clean = |text: &mut String| {
        if let Cow::Owned(masked) = redact(text) {
            *text = masked;
        }
    };
    match &mut event.kind {
        EventKind::Prompt(prompt) | EventKind::Queued(prompt) => clean(&mut prompt.text),
        EventKind::Dequeued(words) | EventKind::Goal(words) => words.iter_mut().for_each(clean),
        EventKind::Remark(remark) => {
            if let RemarkKind::Answer(question) = &mut remark.kind {
                clean(question);
            }
            clean(&mut remark.text);
        }
        EventKind::Reply(reply) => clean(&mut reply.text),
        EventKind::ToolResult(result) => result
            .output
            .iter_mut()
            .chain([&mut result.excerpt, &mut result.ending])
            .for_each(clean),
        EventKind::CompactionSummary(summary) => clean(summary),
        EventKind::Retry(failure) | EventKind::ApiError(failure) => clean(&mut failure.message),
        EventKind::ToolCall(call) => match &mut call.intent {
            Intent::SetTodos(todos) => todos.iter_mut().for_each(|todo| clean(&mut todo.text)),
            Intent::Patch(paths) => paths.iter_mut().for_each(clean),
            Intent::Edit(text)
            | Intent::Change(text)
            | Intent::Command(text)
            | Intent::Script(text)
            | Intent::Spawn(text)
            | Intent::AddTodo(text)
            | Intent::Other(text) => clean(text),
            _ => {}
        },
        _ => {}
    }
}

/// An event sink that masks the secrets in each event, and passes the event on to the sink that it
/// wraps.
#[derive(Debug)]
pub struct Redacting<'a, S>(pub &'a mut S);

impl<S: EventSink> EventSink for Redacting<'_, S> {
    fn wants(&self) -> Wants {
        self.0.wants()
    }

    fn event(&mut self, mut event: Event) {
        redact_event(&mut event);
        self.0.event(event);
    }

    fn damaged(&mut self) {
        self.0.damaged();
    }

    fn restart(&mut self) {
        self.0.restart();
    }
}
