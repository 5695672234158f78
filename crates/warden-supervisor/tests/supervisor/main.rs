//! The engine, on a runtime in memory and a clock that the tests move.
#![allow(clippy::unwrap_used)]

mod alarms;
mod budgets;
mod checkpoints;
mod crashes;
mod daemon;
mod embedding;
mod enforcement;
mod growth;
mod handoffs;
mod incidents;
mod knowledge;
mod month;
mod notices;
mod recovery;
mod senders;
mod stalls;
mod upkeep;

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warden_core::testing::{FakeChat, FakeRuntime};
use warden_core::*;
use warden_supervisor::{Builder, Settings, Storage, Supervisor};
use warden_tests::Scratch;

const SUMMARY: &str = "## What was happening\nYou were mapping the caves.";
const DAY: i64 = 86_400;

/// With the status 400 it is one whose cause lies in the session.
fn failure(status: u16) -> Failure {
    Failure::new(Some(status), if status == 400 { "prompt is too long" } else { "no" })
}

struct World {
    home: Scratch,
    runtime: FakeRuntime,
    key: SessionKey,
    clock: Arc<AtomicI64>,
    settings: Settings,
    model: Option<Scripted>,
}

/// A model that gives its answers in turn, over and over. `None` is no answer, ever.
#[derive(Clone)]
struct Scripted {
    answers: Vec<Option<&'static str>>,
    asked: Arc<Mutex<Vec<String>>>,
}

#[async_trait]
impl Model for Scripted {
    async fn ask(&self, question: &Question) -> Result<Answer> {
        self.asked.lock().unwrap().push(question.material.clone());
        let turn = self.asked.lock().unwrap().len() - 1;
        match self.answers[turn % self.answers.len()] {
            Some(text) => Ok(Answer::new(text, Usage::default())),
            None => std::future::pending().await,
        }
    }
}

impl World {
    fn new() -> Self {
        let runtime = FakeRuntime::default();
        let key = SessionKey::new("scout", "chat:one");
        let clock = Arc::new(AtomicI64::new(1_798_000_000));
        let mut settings = Settings::default();
        settings.summary_timeout = Duration::from_millis(20);
        settings.digest_hour = None;
        let world = Self { home: Scratch::empty(), runtime, key, clock, settings, model: None };
        world.open(&world.key);
        world
    }

    fn with_model(mut self, answers: &[Option<&'static str>]) -> Self {
        self.model = Some(Scripted { answers: answers.to_vec(), asked: Arc::default() });
        self
    }

    fn asked(&self) -> Vec<String> {
        self.model.as_ref().unwrap().asked.lock().unwrap().clone()
    }

    fn open(&self, key: &SessionKey) {
        self.runtime.chat(key, |chat| {
            chat.layout.workspace = Some(self.home.join("work"));
            chat.layout.notes = Some(self.home.join("notes"));
        });
    }

    fn chat<T>(&self, visit: impl FnOnce(&mut FakeChat) -> T) -> T {
        self.runtime.chat(&self.key, visit)
    }

    fn seen(&self) -> FakeChat {
        self.chat(|chat| chat.clone())
    }

    /// The handoff that the chat's model is shown.
    fn shown(&self) -> String {
        self.seen().current.unwrap_or_default()
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_second(self.clock.load(Ordering::SeqCst)).unwrap()
    }

    fn wait(&self, seconds: i64) {
        self.clock.fetch_add(seconds, Ordering::SeqCst);
    }

    fn add(&self, kind: EventKind, activity: Activity) {
        self.wait(1);
        self.chat(|chat| chat.add(self.now(), kind, activity));
    }

    fn ask(&self, text: &str) {
        self.add(EventKind::Prompt(Prompt::new(text)), Activity::Running);
    }

    fn answer(&self) {
        self.add(EventKind::Reply(Reply::new("Done.", true)), Activity::Idle);
    }

    fn fail(&self, status: u16) {
        self.fail_with(failure(status));
    }

    fn fail_with(&self, failure: Failure) {
        self.add(EventKind::ApiError(failure.clone()), Activity::Failed(failure));
    }

    /// A turn with one model call, which writes `cache_write` and puts out `output` tokens.
    fn spend(&self, cache_write: u64, output: u64) {
        self.ask("Go on");
        let mut usage = Usage::default();
        usage.call_id = self.now().to_string();
        usage.model = "claude-haiku-4-5".into();
        usage.cache_write = cache_write;
        usage.output = output;
        self.add(EventKind::Usage(usage), Activity::Running);
        self.answer();
    }

    /// A turn that leaves the chat over its limit, and then enough quiet for every gate.
    fn bloat(&self, text: &str) {
        self.ask(text);
        self.answer();
        self.chat(|chat| chat.state.context_tokens = Some(3_000_000));
        self.wait(600);
    }

    fn builder(&self) -> Builder {
        let clock = self.clock.clone();
        let builder = Supervisor::builder()
            .store(Storage::Folder(self.home.join("state")))
            .runtime(self.runtime.clone())
            .settings(self.settings.clone())
            .clock(move || Timestamp::from_second(clock.load(Ordering::SeqCst)).unwrap());
        self.model.clone().into_iter().fold(builder, Builder::model)
    }

    /// Each scan is a new start, as under cron.
    async fn scan(&self) {
        self.builder().build().unwrap().scan().await.unwrap();
    }

    async fn scan_after(&self, seconds: i64) {
        self.wait(seconds);
        self.scan().await;
    }

    /// What was done, oldest first, as `action reason`.
    fn history(&self) -> Vec<String> {
        let records = self.builder().read_only().build().unwrap().history(None, 999).unwrap();
        records.iter().rev().map(|record| format!("{} {}", record.action, record.reason)).collect()
    }
}
