//! Tests that the conformance suite catches each flaw in a runtime, and reports it under the right
//! rule.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::conformance;
use crate::testing::FakeRuntime;
use crate::*;

/// The name of every rule. Each name also selects the flaw in `Flawed` that breaks the rule.
const RULES: [&str; 24] = [
    "lists-its-chats",
    "has-an-id",
    "keys-are-unique",
    "state-matches-listing",
    "unknown-chat-is-not-found",
    "sources-belong-to-chats",
    "reading-is-repeatable",
    "cursor-resumes",
    "unfit-cursor-restarts",
    "wanted-events-arrive",
    "history-holds-the-messages",
    "slots-can-be-rewritten",
    "unknown-agent-is-not-found",
    "model-is-set-for-one-agent",
    "wiring-is-repeatable",
    "only-control-changes-a-chat",
    "brake-spares-idle-chats",
    "reset-checks-the-mark",
    "reset-starts-a-generation",
    "reset-touches-one-chat",
    "reset-is-repeatable",
    "history-survives-a-reset",
    "wake-is-recognised",
    "wake-needs-a-chat",
];

#[derive(Clone)]
struct Flawed {
    id: RuntimeId,
    inner: FakeRuntime,
    flaw: &'static str,
}

fn key(agent: &str) -> SessionKey {
    SessionKey::new(agent, "general")
}

impl Flawed {
    fn new(flaw: &'static str) -> Self {
        let id = RuntimeId::new(if flaw == "has-an-id" { "" } else { "flawed" });
        let runtime = Self { id, inner: FakeRuntime::default(), flaw };
        ["ada", "bob"].into_iter().for_each(|agent| runtime.talk(&key(agent)));
        runtime
    }

    fn talk(&self, key: &SessionKey) {
        let hello = EventKind::Prompt(Prompt::new("Hello"));
        self.inner.chat(key, |chat| chat.add(Timestamp::UNIX_EPOCH, hello, Activity::Idle));
    }
}

#[async_trait]
impl Runtime for Flawed {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let mut listing = self.inner.list_sessions().await?;
        match self.flaw {
            "lists-its-chats" => listing.sessions.clear(),
            "keys-are-unique" => listing.sessions.extend(listing.sessions.clone()),
            "state-matches-listing" => listing.sessions[1].activity = Activity::Running,
            _ => {}
        }
        Ok(listing)
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        self.inner.read_state(session).await.map_err(|error| match self.flaw {
            "unknown-chat-is-not-found" => Error::new(ErrorKind::Io, error),
            _ => error,
        })
    }

    async fn deliver_recovery(&self, session: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        match self.flaw {
            "wake-is-recognised" => self.talk(session),
            "wake-needs-a-chat" => drop(self.inner.deliver_recovery(session, wake).await),
            _ => return self.inner.deliver_recovery(session, wake).await,
        }
        Ok(Delivery::Started)
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }

    fn brake(&self) -> Option<&dyn Brake> {
        if self.flaw == "brake-spares-idle-chats" {
            self.talk(&key("ada"));
        }
        Some(&self.inner)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }

    fn models(&self) -> Option<&dyn Models> {
        Some(self)
    }

    fn wiring(&self) -> Option<&dyn Wiring> {
        Some(self)
    }
}

#[async_trait]
impl Control for Flawed {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        let actual = self.inner.read_state(session).await?.mark;
        match self.flaw {
            "cannot-reset" if actual == *expected => return Err(Error::unsupported("reset")),
            "is-down" if actual == *expected => {
                return Err(Error::new(ErrorKind::Unavailable, "down"));
            }
            _ => {}
        }
        let is_blind = self.flaw == "reset-checks-the-mark"
            || (self.flaw == "reset-is-repeatable" && actual.generation != "1");
        let answer = self.inner.reset(session, if is_blind { &actual } else { expected }).await?;
        self.inner.chat(session, |chat| match self.flaw {
            _ if answer != Reset::Done => {}
            "reset-starts-a-generation" => chat.state.activity = Activity::Idle,
            "history-survives-a-reset" => chat.generations[0].clear(),
            _ => {}
        });
        if answer == Reset::Done && self.flaw == "reset-touches-one-chat" {
            self.inner.chat(&key("bob"), |chat| chat.reset(Began::Unknown));
        }
        Ok(answer)
    }
}

impl History for Flawed {
    fn sources(&self) -> Result<Sources> {
        let mut all = self.inner.sources()?;
        if self.flaw == "sources-belong-to-chats" {
            all.sources[1].generation = "0".into();
        }
        Ok(all)
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        match self.flaw {
            "cursor-resumes" => self.inner.read(source, from, sink).map(|_| Cursor::default()),
            "unfit-cursor-restarts" if from.as_str().len() > 9 => Ok(from.clone()),
            "wanted-events-arrive" if sink.wants() != Wants::ALL => Ok(from.clone()),
            "reading-is-repeatable" if *from == Cursor::default() => {
                let count = self.inner.chat(&source.session, |chat| {
                    chat.layout.budget += 1;
                    chat.layout.budget
                });
                sink.event(Event::new(None, EventKind::CompactionSummary(count.to_string())));
                self.inner.read(source, from, sink)
            }
            _ => self.inner.read(source, from, sink),
        }
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        if self.flaw == "history-holds-the-messages" {
            Ok(())
        } else {
            self.inner.export(source, to)
        }
    }
}

impl Memory for Flawed {
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout> {
        self.inner.layout(session)
    }

    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        match self.flaw {
            "slots-can-be-rewritten" if text.is_none() => return Err(Error::unsupported("forget")),
            "only-control-changes-a-chat" => self.talk(session),
            _ => {}
        }
        self.inner.publish(session, slot, text)
    }
}

impl Models for Flawed {
    fn chain(&self, agent: &str) -> Result<Vec<String>> {
        self.inner.chain(if self.flaw == "unknown-agent-is-not-found" { "ada" } else { agent })
    }

    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>> {
        if self.flaw == "model-is-set-for-one-agent" {
            self.inner.set_chain("bob", chain)?;
        }
        self.inner.set_chain(agent, chain)
    }
}

impl Wiring for Flawed {
    fn install(&self, _dry_run: bool) -> Result<Vec<String>> {
        Ok(Vec::from_iter((self.flaw == "wiring-is-repeatable").then(|| "add a hook".into())))
    }

    fn uninstall(&self, _dry_run: bool) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

#[test]
fn a_sound_runtime_passes_every_rule() {
    let report = pollster::block_on(conformance(&Flawed::new("none")));
    report.assert_ok();
    assert_eq!((&report.passed[..], report.skipped.len()), (&RULES[1..], 0));
}

#[test]
fn a_broken_runtime_is_told_which_rule_it_breaks() {
    for rule in RULES {
        let report = pollster::block_on(conformance(&Flawed::new(rule)));
        assert_eq!(report.violations.first().map(|broken| broken.rule), Some(rule), "{report}");
        assert!(report.to_string().contains(&format!("\n{rule}: ")), "{report}");
    }
}

#[test]
#[should_panic = "reset-checks-the-mark: at another mark, `reset` answers `Moved`"]
fn asserting_names_the_rule() {
    pollster::block_on(conformance(&Flawed::new("reset-checks-the-mark"))).assert_ok();
}

#[test]
fn a_reset_that_never_happens_is_no_pass() {
    for flaw in ["cannot-reset", "is-down"] {
        let report = pollster::block_on(conformance(&Flawed::new(flaw)));
        assert!(std::panic::catch_unwind(|| report.assert_ok()).is_err(), "{report}");
    }
}
