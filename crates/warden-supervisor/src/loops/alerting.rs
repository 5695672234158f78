//! Alerts a person to the findings of a survey that need their attention.

use warden_core::Result;
use warden_core::policy::{Gate, Reason, Verdict};

use super::Loops;
use crate::alerts::texts;
use crate::base::{Chat, Subject};
use crate::judge::ChatReport;
use crate::surveyor::Survey;

impl Loops {
    pub(super) fn alert_about_fleet(&self, survey: &Survey) -> Result<()> {
        for aside in self.base.set_aside()? {
            self.alerts.alert(
                "store",
                None,
                &aside.to_string_lossy(),
                texts::store_damaged(&aside),
            )?;
        }
        for problem in &survey.problems {
            self.alerts.alert_hourly(
                "fault",
                None,
                &problem.message,
                texts::unreadable(problem),
            )?;
        }
        let Some(due) = survey.breaker else { return Ok(()) };
        self.alerts.alert_hourly("breaker", None, "", texts::too_many_due(due, survey.chats.len()))
    }

    /// Alerts a person if the verdict on this chat needs their attention, once for each episode.
    pub(super) fn alert_about_chat(&self, chat: &Chat, report: &ChatReport) -> Result<()> {
        let Some(finding) = report.decision.verdict.finding() else { return Ok(()) };
        let reason = finding.reason.as_str();
        let (runtime, agent) = (&chat.id.runtime, &chat.key().agent);
        let text = match (&report.decision.verdict, finding.reason) {
            (Verdict::Hold(Gate::BackOff, _), _) => {
                let arguments =
                    self.alerts.arguments(runtime, agent, Some(&self.base.name_of(&chat.id)));
                let text = texts::backing_off(finding, report.decision.unhelpful, &arguments);
                // Deduplicate by the last remedy. The chat may keep answering during the backoff,
                // and that must not count as a new episode.
                let since =
                    report.chat_record.as_ref().map(|chat_record| chat_record.remedies.last_remedy);
                return self.alerts.alert("back-off", Some(&chat.id), &format!("{since:?}"), text);
            }
            (Verdict::Hold(Gate::NoRoute, _), _) => {
                let Some(command) = chat.layout()?.needs_setup else { return Ok(()) };
                let text = texts::handoff_has_no_route(finding, &command);
                return self.alerts.alert(
                    "handoff",
                    Subject::Agent(runtime, agent),
                    &command,
                    text,
                );
            }
            // The `incidents` component reports these failures, with one alert for all affected
            // chats.
            (Verdict::Alert(_), Reason::Outside | Reason::Unexplained) => return Ok(()),
            (Verdict::Alert(_), Reason::Unanswered) => texts::too_old_to_replay(finding),
            (verdict, Reason::Loop) => {
                let is_stopped = matches!(verdict, Verdict::Act(..));
                let text = texts::looping(finding, is_stopped);
                return self.alerts.alarm(
                    reason,
                    Subject::Chat(&chat.id),
                    &is_stopped.to_string(),
                    text,
                );
            }
            (Verdict::Alert(_), Reason::Stall) => texts::stalled(finding),
            (Verdict::Alert(_), _) => texts::cannot_replace(finding),
            _ => return Ok(()),
        };
        let episode = format!("{} {:?}", report.state.mark.generation, report.vitals.last_answer);
        self.alerts.alert(reason, Some(&chat.id), &episode, text)
    }
}
