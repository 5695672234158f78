use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;
use warden_core::{Event, EventKind, EventSink, Intent, Wants};

const MASK: &str = "[REDACTED]";
/// A quoted value, or a bare one. `$NAME` only points to a secret, and a mask is none.
const VALUE: &str = r#"(\[REDACTED\]|\\?"[^"\n]+"|'[^'\n]+'|[^\s"'`$=&][^\s"'`&]*)"#;
/// How the name of a secret ends. `max_tokens` and `sort_key` are not secrets.
const SECRET_NAME: &str = "(?i-u:secret|token|pass(?:word|wd|phrase)|credentials?|\
    (?:api|access|secret|private|auth|signing|encryption|master|license)[_-]?key)";

/// So many of the patterns come first that go by the secret alone.
const BY_SHAPE: usize = 3;
/// In each pattern the one capturing group is the secret.
static SECRETS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let token_shapes = [
        r"sk-[A-Za-z0-9_-]{20,}",
        r"sk-ant-[A-Za-z0-9_-]{6,}",
        r"(?:[sr]k_(?:live|test)|gh[pousr]|github_pat|npm|hf|ntn|whsec)_[A-Za-z0-9_]{16,}",
        r"(?:glpat|xox[a-z]|xapp|pypi)-[A-Za-z0-9_-]{10,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"(?:AIza|ya29\.)[A-Za-z0-9_-]{30,}",
        r"eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}(?:\.[A-Za-z0-9_-]*)?",
        r"(?:bot)?[0-9]{6,12}:[A-Za-z0-9_-]{30,}",
        r"[MNO][A-Za-z0-9_-]{23,27}\.[A-Za-z0-9_-]{6}\.[A-Za-z0-9_-]{27,}",
    ];
    [
        r"(-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z0-9 ]*-----|\z))".into(),
        format!(r"(?-u:\b)({})", token_shapes.join("|")),
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([A-Za-z0-9/_-]+)".into(),
        r#"(?i-u:authorization|x-api-key|x-auth-token|cookie)\\?["']?:[ \t]*\\?["']?([^\s"'][^"'\n]*)"#.into(),
        r"(?-u:\b)Bearer +([A-Za-z0-9._~+/=-]{16,})".into(),
        r"://[^\s/:@]*:([^\s/]+)@".into(),
        r"://([A-Za-z0-9_-]{20,})@".into(),
        r#"curl [^\n]*(?:-u|--user) +["']?[^\s:]+:([^\s"']+)"#.into(),
        format!(r"{SECRET_NAME}(?:=| = ){VALUE}"),
        format!(r"(?-u:\b)(?:[A-Z0-9]+_)*(?:[A-Z]*(?:SECRET|PASSWORD|TOKEN)|KEY|PASS)(?:_[A-Z0-9]+)*={VALUE}"),
        format!(r"--[a-z-]*{SECRET_NAME} +{VALUE}"),
        format!(r#"(?:(?i-u:pass(?:word|wd|phrase))|[_-]{SECRET_NAME}|{SECRET_NAME}\\?["']):[ \t]*{VALUE}"#),
        // After a colon in prose, only a value with a digit or quotes is taken for a secret.
        format!(r#"{SECRET_NAME}:[ \t]*("[^"\n]+"|'[^'\n]+'|\S{{5,}}[0-9]\S*|\S*[0-9]\S{{5,}})"#),
    ]
    .iter()
    .map(|pattern: &String| Regex::new(pattern).expect("the patterns are fixed, and tested"))
    .collect()
});

/// `text` with keys, tokens, passwords and private keys masked.
pub fn redact(text: &str) -> Cow<'_, str> {
    let mask = |found: &Captures<'_>| {
        let whole = found.get_match();
        let secret = found.get(1).map_or(whole.range(), |secret| secret.range());
        let (start, end) = (secret.start - whole.start(), secret.end - whole.start());
        format!("{}{MASK}{}", &whole.as_str()[..start], &whole.as_str()[end..])
    };
    SECRETS.iter().fold(Cow::Borrowed(text), |text, pattern| match pattern.is_match(&text) {
        true => Cow::Owned(pattern.replace_all(&text, mask).into_owned()),
        false => text,
    })
}

/// The same for a model's answer, in which a JSON object must still parse afterwards.
#[doc(hidden)]
pub fn redact_answer(text: &str) -> String {
    let parts = || {
        let (start, end) = (text.find('{')?, text.rfind('}')? + 1);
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
                match redact(&format!("\"{name}\": x")) {
                    Cow::Owned(_) => value = MASK.into(),
                    Cow::Borrowed(_) => redact_value(&mut value),
                }
                (redact(&name).into_owned(), value)
            };
            *fields = std::mem::take(fields).into_iter().map(field).collect();
        }
        _ => {}
    }
}

/// Whether `text` has a secret that can be told by its shape, which source code seldom has by chance.
#[doc(hidden)]
pub fn holds_a_key(text: &str) -> bool {
    SECRETS[..BY_SHAPE].iter().any(|pattern| pattern.is_match(text))
}

/// Masks the secrets in each text of `event`.
#[doc(hidden)]
pub fn redact_event(event: &mut Event) {
    let clean = |text: &mut String| {
        if let Cow::Owned(masked) = redact(text) {
            *text = masked;
        }
    };
    match &mut event.kind {
        EventKind::Prompt(prompt) | EventKind::Queued(prompt) => clean(&mut prompt.text),
        EventKind::Dequeued(words) => words.iter_mut().for_each(clean),
        EventKind::Reply(reply) => clean(&mut reply.text),
        EventKind::ToolResult(result) => {
            result.output.iter_mut().chain([&mut result.excerpt]).for_each(clean)
        }
        EventKind::CompactionSummary(summary) => clean(summary),
        EventKind::Retry(failure) | EventKind::ApiError(failure) => clean(&mut failure.message),
        EventKind::ToolCall(call) => match &mut call.intent {
            Intent::SetTodos(todos) => todos.iter_mut().for_each(|todo| clean(&mut todo.text)),
            Intent::Edit(text)
            | Intent::Command(text)
            | Intent::Spawn(text)
            | Intent::AddTodo(text)
            | Intent::Other(text) => clean(text),
            _ => {}
        },
        _ => {}
    }
}

/// Passes events on with their secrets masked.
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
