//! Alerts a person to the findings of a survey that need their attention.

use warden_core::Result;
use warden_core::policy::{Gate, Reason, Verdict};

use super::Loops;
use crate::base::store::repair;
use crate::base::{Chat, Subject};
use crate::judge::ChatReport;
use crate::surveyor::Survey;

const LEFT_RUNNING: &str = "The turn is left running. Stop it in the chat if it should not be.";

impl Loops {
    pub(super) fn alert_about_fleet(&self, survey: &Survey) -> Result<()> {
        for aside in self.base.set_aside()? {
            let text = format!(
                "Check `session-warden status` for a pause or a message that was lost, because {}.",
                repair::news(&aside)
            );
            self.alerts.alert("store", None, &text, &text)?;
        }
        for problem in &survey.problems {
            self.alerts.alert_hourly("fault", None, &problem.message, &problem.message)?;
        }
        let Some(due) = survey.breaker else { return Ok(()) };
        let text = format!(
            "{due} of {} sessions are due at once, which can mean that a format is misread. Only one a \
             minute is acted on. Check `session-warden status`.",
            survey.chats.len()
        );
        self.alerts.alert_hourly("breaker", None, "", &text)
    }

    /// Alerts a person if the verdict on this chat needs their attention, once for each episode.
    pub(super) fn alert_about_chat(&self, chat: &Chat, report: &ChatReport) -> Result<()> {
        let episode = format!("{} {:?}", report.state.mark.generation, report.vitals.last_answer);
        let alert = |cause, text: String| self.alerts.alert(cause, Some(&chat.id), &episode, &text);
        let Some(finding) = report.decision.verdict.finding() else { return Ok(()) };
        let reason = finding.reason.as_str();
        let evidence = finding.evidence.trim_end_matches('.');

        let advice = match (&report.decision.verdict, finding.reason) {
            (Verdict::Hold(Gate::BackOff, _), _) => {
                let tried = report.decision.unhelpful;
                let text = format!(
                    "{tried} remedies in a row did not help, so the chat is left alone for now: {evidence}."
                );
                // Deduplicate by the last remedy. The chat may keep answering during the backoff,
                // and that must not count as a new episode.
                let since =
                    report.chat_record.as_ref().map(|chat_record| chat_record.remedies.last_remedy);
                let text = text + " Look into it, then run `session-warden rotate`.";
                return self.alerts.alert("back-off", Some(&chat.id), &format!("{since:?}"), &text);
            }
            (Verdict::Hold(Gate::NoRoute, _), _) => {
                let Some(command) = chat.layout()?.needs_setup else { return Ok(()) };
                let agent = &chat.key().agent;
                let text = format!(
                    "A chat of {agent} is due for a new session ({evidence}), but its handoff could not \
                     reach that session, so it is left as it is. Run `{command}`."
                );
                return self.alerts.alert(
                    "handoff",
                    Subject::Agent(&chat.id.runtime, agent),
                    &command,
                    &text,
                );
            }
            // The `incidents` component reports these failures, with one alert for all affected
            // chats.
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
                return self.alerts.alarm(reason, Subject::Chat(&chat.id), advice, &text);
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
