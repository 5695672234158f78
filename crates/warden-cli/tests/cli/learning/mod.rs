//! The learning loop, with a model on loopback that answers as each test tells it.

mod gbrain;
mod knowledge;
mod lessons;
mod running;
mod scores;
mod skills;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use warden_core::Timestamp;
use warden_learn::Prompt;
use warden_tests::{Server, files_under};

use crate::{Warden, assert_has, text};

/// 2026-12-25, 10:00 UTC.
const START: i64 = 1_798_192_800;
const DAY: i64 = 86_400;
const STATE: &str = ".local/state/session-warden";
const MEMORY: &str = ".openclaw/ada/MEMORY.md";
const PENDING: &str = ".openclaw/ada/memory/pending-lessons-2026-12-25.md";
const CORRECTION: &str = "No, run the migrations on staging before you touch production";
const LESSON: &str = "Try each migration on staging first.";

/// What the model was asked.
#[derive(Clone)]
struct Asked {
    prompt: String,
    model: String,
    material: String,
}

type Script = Box<dyn FnMut(&Asked) -> (u16, String) + Send>;

/// An OpenClaw with the agents `ada` and `bob`, a model, and a webhook for alerts.
struct School {
    warden: Warden,
    script: Arc<Mutex<Script>>,
    asked: Arc<Mutex<Vec<Asked>>>,
    hook: Server,
}

fn said(role: &str, content: Value) -> Value {
    json!({"role": role, "content": content, "stopReason": "stop"})
}

fn user(text: &str) -> Value {
    said("user", json!([{"type": "text", "text": text}]))
}

fn agent(text: &str) -> Value {
    said("assistant", json!([{"type": "text", "text": text}]))
}

/// A call and its result.
fn tool(name: &str, input: Value, output: &str) -> [Value; 2] {
    let call = said(
        "assistant",
        json!([{"type": "toolCall", "id": "c", "name": name, "arguments": input}]),
    );
    [
        call,
        json!({"role": "toolResult", "toolCallId": "c", "content": [{"type": "text", "text": output}]}),
    ]
}

fn lessons(pairs: &[(&str, &str)]) -> Value {
    json!({"lessons": pairs.iter().map(|(lesson, quote)| json!({"lesson": lesson, "quote": quote})).collect::<Vec<_>>()})
}

fn verdicts(keep: &[bool]) -> Value {
    json!({"verdicts": (1..).zip(keep).map(|(id, keep)| json!({"id": id, "keep": keep, "reason": "it is about today"})).collect::<Vec<_>>()})
}

impl School {
    fn new() -> Self {
        let school = Self::in_home(Warden::empty());
        let entry = |id: &str| json!({"id": id, "workspace": format!("~/.openclaw/{id}"), "model": {"primary": "acme/zeta-2"}});
        let config =
            json!({"gateway": {"port": 1}, "agents": {"list": [entry("ada"), entry("bob")]}});
        school.warden.home.write(".openclaw/openclaw.json", &config.to_string());
        school
    }

    fn in_home(warden: Warden) -> Self {
        let script: Arc<Mutex<Script>> = Arc::new(Mutex::new(Box::new(|_| (200, String::new()))));
        let asked = Arc::<Mutex<Vec<_>>>::default();
        let hook = Server::accepting();
        let answer = script.clone();
        let log = asked.clone();
        let model = Server::start(move |heard| {
            let body = heard.json();
            let system = text(&heard.json()["system"]).to_owned();
            let known = Prompt::ALL.iter().find(|prompt| prompt.text == system);
            let question = Asked {
                prompt: known.map_or(system, |prompt| prompt.name.into()),
                model: text(&body["model"]).into(),
                material: text(&body["messages"][0]["content"]).into(),
            };
            log.lock().unwrap().push(question.clone());
            let (status, words) = answer.lock().unwrap()(&question);
            (
                status,
                "",
                json!({"content": [{"type": "text", "text": words}], "error": {"message": words}})
                    .to_string(),
            )
        });
        let warden = (warden.with("SUMMARY_PROVIDER", "api").with("ANTHROPIC_API_KEY", "made-up"))
            .with("ANTHROPIC_BASE_URL", &model.url)
            .with("WEBHOOK_URL", &hook.url);
        let has_clock = warden.variables.iter().any(|(name, _)| name == "WARDEN_NOW");
        let warden = if has_clock { warden } else { warden.with("NOW", &START.to_string()) };
        Self { warden, script, asked, hook }
    }

    fn set(&mut self, setting: &str, value: impl ToString) {
        self.warden.variables.push((format!("WARDEN_{setting}"), value.to_string()));
    }

    /// `ada` has been corrected, and the model draws the lesson and keeps it.
    fn corrected() -> Self {
        let school = Self::new();
        school.session(
            "ada",
            "s1",
            START - 3600,
            &[
                user("Add the column to the orders table"),
                agent("I have migrated production."),
                user(CORRECTION),
                agent("Understood."),
            ],
        );
        school.answers(&[
            ("reflect", lessons(&[(LESSON, "run the migrations on staging")])),
            ("skeptic", verdicts(&[true])),
        ]);
        school
    }

    /// The `messages` are a second apart.
    fn session(&self, agent: &str, id: &str, began: i64, messages: &[Value]) {
        let line = |(at, message): (i64, &Value)| {
            format!(
                "{}\n",
                json!({"type": "message", "id": at.to_string(), "timestamp": Timestamp::from_second(at).unwrap(), "message": message})
            )
        };
        let path = format!(".openclaw/agents/{agent}/sessions/{id}.jsonl");
        self.warden.home.write(&path, &(began..).zip(messages).map(line).collect::<String>());
        self.warden.home.write(format!(".openclaw/agents/{agent}/sessions/sessions.json"), "{}");
        self.date(&path, began + messages.len() as i64);
    }

    fn date(&self, path: &str, at: i64) {
        let file = std::fs::File::open(self.warden.home.join(path)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(at as u64))
            .unwrap();
    }

    fn script(&self, script: impl FnMut(&Asked) -> (u16, String) + Send + 'static) {
        *self.script.lock().unwrap() = Box::new(script);
    }

    /// The answer to each prompt. A text is given as it is.
    fn answers(&self, answers: &[(&'static str, Value)]) {
        let answers = answers.to_vec();
        self.script(move |asked| {
            let answer = answers
                .iter()
                .find(|(prompt, _)| *prompt == asked.prompt)
                .map(|(_, answer)| answer);
            (
                200,
                answer
                    .map(|answer| answer.as_str().map_or(answer.to_string(), Into::into))
                    .unwrap_or_default(),
            )
        });
    }

    /// What the model has been asked since the last call of this.
    fn questions(&self) -> Vec<Asked> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }

    fn alerts(&self) -> Vec<String> {
        self.hook.heard().iter().map(|heard| text(&heard.json()["text"]).to_owned()).collect()
    }

    fn has(&self, path: &str) -> bool {
        self.warden.home.join(path).exists()
    }

    fn read(&self, path: &str) -> String {
        self.warden.home.read(path)
    }

    fn state(&self, path: &str) -> String {
        self.read(&format!("{STATE}/{path}"))
    }

    /// Every file outside our own state.
    fn theirs(&self) -> Vec<(std::path::PathBuf, Vec<u8>)> {
        files_under(self.warden.home.path())
            .into_iter()
            .filter(|(path, _)| !path.starts_with(STATE))
            .collect()
    }
}
