//! The conformance suite, which checks an adapter against the contract of [`Runtime`].

mod abilities;
mod control;
mod history;
mod listing;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::{Activity, ErrorKind, Result, Runtime, SessionKey, SessionState};

/// A rule of the contract that a runtime breaks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The rule's name, such as `reset-checks-the-mark`.
    pub rule: &'static str,
    /// What the rule asks, and what happened instead.
    pub detail: String,
}

/// What [`conformance`] found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[must_use = "call `assert_ok`, or look at the violations"]
pub struct Conformance {
    /// The rules that were checked and hold.
    pub passed: Vec<&'static str>,
    /// The rules that are broken.
    pub violations: Vec<Violation>,
    /// The abilities that were not checked, because the runtime lacks them.
    pub skipped: Vec<&'static str>,
    /// The abilities that the runtime has but that could not be checked, for example because its
    /// gateway is down.
    pub unavailable: Vec<&'static str>,
}

impl Conformance {
    /// Asserts that the runtime conforms.
    ///
    /// # Panics
    ///
    /// If a rule is broken or an ability was unavailable. The message names each of them.
    #[track_caller]
    pub fn assert_ok(&self) {
        assert!(self.violations.is_empty() && self.unavailable.is_empty(), "{self}");
    }

    fn rule(&mut self, rule: &'static str, asks: &str, outcome: Outcome) {
        match outcome {
            Ok(()) => self.passed.push(rule),
            Err(Broken(what)) => {
                self.violations.push(Violation { rule, detail: format!("{asks}, but {what}") });
            }
        }
    }
}

impl fmt::Display for Conformance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rules hold, {} are broken", self.passed.len(), self.violations.len())?;
        for (why, list) in [("not offered", &self.skipped), ("unavailable", &self.unavailable)] {
            if !list.is_empty() {
                write!(f, "; {why}: {}", list.join(", "))?;
            }
        }
        self.violations
            .iter()
            .try_for_each(|broken| write!(f, "\n{}: {}", broken.rule, broken.detail))
    }
}

/// Checks `runtime` against the whole contract, and chooses the cases by the runtime's abilities.
///
/// **This resets a chat, wakes it, changes a model and runs the installer**, so give it a scratch
/// runtime. The runtime must have an idle chat with a message in it, and should have a second chat.
/// No turn may make progress during the check. It runs on any async executor.
pub async fn conformance(runtime: &dyn Runtime) -> Conformance {
    let mut report = Conformance::default();
    let case = match Case::choose(runtime).await {
        Ok(case) => case,
        Err(broken) => {
            let asks = "the runtime under test must list an idle chat, and no problems";
            report.rule("lists-its-chats", asks, Err(broken));
            return report;
        }
    };
    listing::check(&case, &mut report).await;
    history::check(&case, &mut report);
    abilities::check(&case, &mut report);
    let unchanged = case.unchanged(|_| true).await;
    report.rule("only-control-changes-a-chat", "reading and publishing move no mark", unchanged);
    control::check_brake(&case, &mut report).await;
    control::check(&case, &mut report).await;
    report
}

/// The failure of a rule, with a description of what happened instead of what the rule requires.
struct Broken(String);

impl From<crate::Error> for Broken {
    fn from(error: crate::Error) -> Self {
        Self(format!("a call failed: {error}"))
    }
}

type Outcome<T = ()> = std::result::Result<T, Broken>;

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(Broken(otherwise())) }
}

fn ensure_not_found<T: fmt::Debug>(answer: Result<T>) -> Outcome {
    let is_not_found = answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    ensure(is_not_found, || format!("the answer was {answer:?}"))
}

/// The runtime under test, with its chats as they were before any check ran.
struct Case<'a> {
    runtime: &'a dyn Runtime,
    chats: Vec<SessionState>,
    /// The chat that the checks reset and wake.
    subject: SessionState,
}

impl<'a> Case<'a> {
    async fn choose(runtime: &'a dyn Runtime) -> Outcome<Self> {
        let listing = runtime.list_sessions().await?;
        ensure(listing.problems.is_empty(), || format!("it has {:?}", listing.problems))?;
        let suits = |chat: &&SessionState| {
            chat.activity == Activity::Idle && chat.declared && !chat.one_shot
        };
        let subject = listing.sessions.iter().find(suits).cloned();
        let subject = subject.ok_or_else(|| Broken("it lists none".into()))?;
        Ok(Self { runtime, chats: listing.sessions, subject })
    }

    /// The key of a chat that does not exist, but whose agent does.
    fn unknown_chat_key(&self) -> SessionKey {
        SessionKey::new(&self.subject.key.agent, "no-such-chat")
    }

    /// Fails if the mark of any chat that `chosen` selects has changed since the checks began.
    async fn unchanged(&self, chosen: impl Fn(&SessionKey) -> bool) -> Outcome {
        for before in self.chats.iter().filter(|chat| chosen(&chat.key)) {
            let was = &before.mark;
            let is = self.runtime.read_state(&before.key).await?.mark;
            ensure(*was == is, || format!("{} went from {was:?} to {is:?}", before.key))?;
        }
        Ok(())
    }
}
