//! What a person is told, and how often.

use std::collections::BTreeMap;
use std::time::Duration;

use warden_core::policy::{Gate, Reason, Verdict};
use warden_core::text::stable_hash;
use warden_core::time::apart;
use warden_core::{Error, Result, Timestamp};
use warden_extract::redact;

use crate::chat::{Chat, ChatId, Subject};

use crate::outbox::Lane;
use crate::store::mending;
use crate::survey::fact;
use crate::{ChatReport, Record, Supervisor, Survey};

const LEFT_RUNNING: &str = "The turn is left running. Stop it in the chat if it should not be.";

impl Supervisor {
    /// Logs, records and queues an alert, unless one with this `cause` and `occasion` has been.
    pub(crate) fn alert<'a>(
        &self,
        cause: &str,
        about: impl Into<Subject<'a>>,
        occasion: &str,
        text: &str,
    ) -> Result<()> {
        let about = about.into();
        let key = format!("alert {cause} {} {:x}", about.name(), stable_hash(occasion.as_bytes()));
        if self.store().recalls(&key, self.now())? {
            return Ok(());
        }
        let text = redact(text);
        let record = Record::new(self.now(), about, "alert", cause, &text);
        let is_new = self.tell(&key, cause, about, &text, Some(&record))?;
        match (is_new, cause) {
            (false, _) => {}
            (true, "fault") => tracing::error!("ERROR{about}: {text}"),
            (true, _) => tracing::warn!("ALERT {cause}{about}: {text}"),
        }
        Ok(())
    }

    /// Alerts, unless the same `cause` and `kind` have been for this subject within the cooldown.
    pub(crate) fn alarm(
        &self,
        cause: &str,
        about: Subject<'_>,
        kind: &str,
        text: &str,
    ) -> Result<()> {
        self.alarm_within(self.settings().alarm_cooldown, cause, about, kind, text)
    }

    /// Raises an alert about the whole fleet and sends it, unless one of the same `cause` and `kind`
    /// was raised within `cooldown`.
    pub async fn raise(
        &self,
        cause: &str,
        kind: &str,
        text: &str,
        cooldown: Duration,
    ) -> Result<()> {
        self.ensure_may_act()?;
        self.alarm_within(cooldown, cause, Subject::Fleet, kind, text)?;
        self.drain(Lane::Alerts).await
    }

    pub(crate) fn alarm_within(
        &self,
        cooldown: Duration,
        cause: &str,
        about: Subject<'_>,
        kind: &str,
        text: &str,
    ) -> Result<()> {
        let (_alone, now) = (self.own_latch("alarms").take()?, self.now());
        let mut raised: BTreeMap<String, (Timestamp, Duration)> =
            self.store().fact(fact::ALARMS)?.unwrap_or_default();
        raised.retain(|_, (at, quiet)| apart(*at, now) < *quiet);
        if raised.insert(format!("{cause} {} {kind}", about.name()), (now, cooldown)).is_some() {
            return Ok(());
        }
        self.alert(cause, about, &format!("{kind} {now}"), text)?;
        self.store().commit(|changes| changes.set_fact(fact::ALARMS, &raised))
    }

    /// Tells of something that went wrong, at most once an hour while it lasts.
    pub(crate) fn report_fault(&self, chat: Option<&ChatId>, error: &Error) -> Result<()> {
        self.alert_hourly("fault", chat, &error.to_string(), &error.to_string())
    }

    fn alert_hourly(
        &self,
        cause: &str,
        chat: Option<&ChatId>,
        subject: &str,
        text: &str,
    ) -> Result<()> {
        self.alert(cause, chat, &format!("{} {subject}", self.now().as_second() / 3600), text)
    }

    pub(crate) fn alert_about_fleet(&self, survey: &Survey) -> Result<()> {
        for aside in self.set_aside()? {
            let text = format!(
                "Check `session-warden status` for a pause or a message that was lost, because {}.",
                mending::news(&aside)
            );
            self.alert("store", None, &text, &text)?;
        }
        for problem in &survey.problems {
            self.alert_hourly("fault", None, &problem.message, &problem.message)?;
        }
        let Some(due) = survey.breaker else { return Ok(()) };
        let text = format!(
            "{due} of {} sessions are due at once, which can mean that a format is misread. Only one a \
             minute is acted on. Check `session-warden status`.",
            survey.chats.len()
        );
        self.alert_hourly("breaker", None, "", &text)
    }
}

impl Chat {
    /// Tells a person what the verdict on this chat leaves to them, once for each episode.
    pub fn alert_about(&self, report: &ChatReport) -> Result<()> {
        let episode = format!("{} {:?}", report.state.mark.generation, report.vitals.last_answer);
        let alert =
            |cause, text: String| self.supervisor.alert(cause, Some(&self.id), &episode, &text);
        let Some(finding) = report.decision.verdict.finding() else { return Ok(()) };
        let (reason, evidence) = (finding.reason.as_str(), finding.evidence.trim_end_matches('.'));

        let advice = match (&report.decision.verdict, finding.reason) {
            (Verdict::Hold(Gate::BackOff, _), _) => {
                let tried = report.decision.unhelpful;
                let text = format!(
                    "{tried} remedies in a row did not help, so the chat is left alone for now: {evidence}."
                );
                // The chat may go on answering meanwhile, which is no new episode.
                let since = report.lineage.as_ref().map(|lineage| lineage.remedies.last_remedy);
                let text = text + " Look into it, then run `session-warden rotate`.";
                return self.supervisor.alert(
                    "back-off",
                    Some(&self.id),
                    &format!("{since:?}"),
                    &text,
                );
            }
            (Verdict::Hold(Gate::NoRoute, _), _) => {
                let Some(command) = self.layout()?.needs_setup else { return Ok(()) };
                let agent = &self.key().agent;
                let text = format!(
                    "A chat of {agent} is due for a new session ({evidence}), but its handoff could not \
                     reach that session, so it is left as it is. Run `{command}`."
                );
                return self.supervisor.alert(
                    "handoff",
                    Subject::Agent(&self.id.runtime, agent),
                    &command,
                    &text,
                );
            }
            // The incidents tell of these, once for all chats.
            (Verdict::Alert(_), Reason::Outside | Reason::Unexplained) => return Ok(()),
            (Verdict::Alert(_), Reason::Unanswered) => {
                "It is too old to be replayed. Send it again if it still matters."
            }
            (verdict, Reason::Loop) => {
                let advice = match verdict {
                    Verdict::Act(..) => "The turn is being stopped, and its session replaced.",
                    _ => LEFT_RUNNING,
                };
                let text = format!("The turn loops: {evidence}. {advice}");
                return self.supervisor.alarm(reason, Subject::Chat(&self.id), advice, &text);
            }
            (Verdict::Alert(_), Reason::Stall) => LEFT_RUNNING,
            (Verdict::Alert(_), _) => {
                "This runtime cannot reset a session, so start a new one yourself."
            }
            _ => return Ok(()),
        };
        alert(reason, format!("{evidence}. {advice}"))
    }
}
