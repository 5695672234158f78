//! Raises alerts for a person, and limits how often they repeat.

mod sending;
pub mod texts;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use warden_core::text::{is_among, shell_word, stable_hash};
use warden_core::time::{apart, clock_time};
use warden_core::{ChatName, Error, Gateway, Notifier, Result, Runtime, RuntimeId, Timestamp};
use warden_extract::redact;

use crate::base::store::ActionKind;
use crate::base::{Base, Chat, ChatId, Record, Subject, keys};
use crate::outbox::Outbox;

pub use self::sending::NotifierResult;

/// Alerts a person to what needs their attention, with duplicates removed and the rate limited.
pub struct Alerts {
    pub base: Arc<Base>,
    pub outbox: Arc<Outbox>,
    pub notifiers: Vec<Box<dyn Notifier>>,
}

impl Alerts {
    /// Raises an alert about an error in this chat. If that fails because the store does, the error
    /// is only logged.
    pub fn report_chat_fault(&self, chat: &Chat, error: &Error) {
        if self.report_fault(Some(&chat.id), error).is_err() {
            tracing::error!("ERROR {chat}: {error}");
        }
    }

    /// Logs, records and queues an alert, unless one with the same `cause`, subject and `occasion`
    /// has already been raised.
    pub fn alert<'a>(
        &self,
        cause: &str,
        about: impl Into<Subject<'a>>,
        occasion: &str,
        text: impl Into<String>,
    ) -> Result<()> {
        let about = about.into();
        let key = format!("alert {cause} {} {:x}", about.name(), stable_hash(occasion.as_bytes()));
        if self.base.store().was_queued(&key, self.base.now())? {
            return Ok(());
        }
        let mut text = redact(&text.into()).into_owned();
        let runtime = about.agent().and_then(|(runtime, _)| self.base.runtime(runtime).ok());
        if runtime.is_some_and(|own| own.gateway().is_some_and(Gateway::has_chat_command)) {
            text = with_chat_command(&text);
        }
        let record = Record::new(self.base.now(), about, ActionKind::Alert, cause, &text);
        let is_new = self.notify(&key, cause, about, &text, Some(&record))?;
        match (is_new, cause) {
            (false, _) => {}
            (true, "fault") => tracing::error!("ERROR{about}: {text}"),
            (true, _) => tracing::warn!("ALERT {cause}{about}: {text}"),
        }
        Ok(())
    }

    /// Raises an alert, unless one with the same `cause`, `kind` and subject was raised within the
    /// configured `alarm_cooldown`.
    pub fn alarm(
        &self,
        cause: &str,
        about: Subject<'_>,
        kind: &str,
        text: impl Into<String>,
    ) -> Result<()> {
        self.alarm_within(self.base.settings().alarm_cooldown, cause, about, kind, text)
    }

    /// Raises an alert about the whole fleet and sends it, unless one with the same `cause` and
    /// `kind` was raised within `cooldown`.
    pub async fn raise(
        &self,
        cause: &str,
        kind: &str,
        text: &str,
        cooldown: Duration,
    ) -> Result<()> {
        self.base.ensure_may_act()?;
        self.alarm_within(cooldown, cause, Subject::Fleet, kind, text)?;
        self.flush().await
    }

    /// Like `alarm`, with the given `cooldown` instead of the configured one.
    pub fn alarm_within(
        &self,
        cooldown: Duration,
        cause: &str,
        about: Subject<'_>,
        kind: &str,
        text: impl Into<String>,
    ) -> Result<()> {
        let _alone = self.base.lock("alarms").take()?;
        let now = self.base.now();
        let mut raised: BTreeMap<String, (Timestamp, Duration)> =
            self.base.store().value(keys::ALARMS)?.unwrap_or_default();
        raised.retain(|_, (at, quiet)| apart(*at, now) < *quiet);
        if raised.insert(format!("{cause} {} {kind}", about.name()), (now, cooldown)).is_some() {
            return Ok(());
        }
        self.alert(cause, about, &format!("{kind} {now}"), text)?;
        self.base.store().commit(|changes| changes.set_value(keys::ALARMS, &raised))
    }

    /// Raises an alert about `error`, at most once an hour while the error lasts.
    pub fn report_fault(&self, chat: Option<&ChatId>, error: &Error) -> Result<()> {
        self.alert_hourly("fault", chat, &error.to_string(), texts::fault(error))
    }

    /// `at` as a time of day in the supervisor's zone, with the day if that is not today.
    pub fn time(&self, at: Timestamp) -> String {
        clock_time(at, self.base.now(), self.base.time_zone())
    }

    /// The arguments by which a command finds `agent` and, if it is given, the agent's `chat`.
    pub fn arguments(&self, runtime: &RuntimeId, agent: &str, chat: Option<&ChatName>) -> String {
        let has_it_too = |other: &Arc<dyn Runtime>| {
            other.id() != runtime
                && other.models().is_some_and(|models| models.chain(agent).is_ok())
        };
        let in_runtime =
            self.base.runtimes().iter().any(has_it_too).then_some(["--runtime", runtime.as_str()]);
        let words =
            [agent].into_iter().chain(chat.map(word_for)).chain(in_runtime.into_iter().flatten());
        words.map(shell_word).collect::<Vec<_>>().join(" ")
    }

    pub fn alert_hourly(
        &self,
        cause: &str,
        chat: Option<&ChatId>,
        subject: &str,
        text: impl Into<String>,
    ) -> Result<()> {
        self.alert(cause, chat, &format!("{} {subject}", self.base.now().as_second() / 3600), text)
    }
}

/// The word for `chat` in a command that the person is to copy. Anyone in a group may have chosen its
/// title, so that is used only if it is short, has no punctuation, and cannot be another chat's key.
fn word_for(chat: &ChatName) -> &str {
    let is_plain = |title: &&str| {
        title.len() <= 40
            && title.chars().all(|c| c.is_alphanumeric() || c == ' ')
            && title.chars().any(|c| c.is_uppercase() || c == ' ')
    };
    chat.title.as_deref().filter(is_plain).unwrap_or_else(|| chat.short_key())
}

/// If `/warden` can do what the command of the alert `text` does, this adds a line that says so.
fn with_chat_command(text: &str) -> String {
    let line = |line: &str| match line.strip_prefix("session-warden ") {
        Some(words)
            if is_among(
                "status burn rotate resume",
                words.split(' ').next().unwrap_or_default(),
            ) =>
        {
            format!("{line}\nOr write this to the agent, in a private chat:\n/warden {words}")
        }
        _ => line.to_owned(),
    };
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}
