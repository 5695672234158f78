//! Trial mode, which watches beside another supervisor and records what we would have done.

use std::collections::BTreeSet;

use tokio::time::{sleep, timeout};
use warden_core::Result;
use warden_core::policy::Verdict;

use super::Loops;
use super::daemon::MIN_PASS_GAP;
use super::reaper::{Orphan, outlived};
use super::watcher::Watcher;
use crate::base::{ChatId, Record, Subject};

/// The store key for the set of verdicts that still apply and are already in the history, so that
/// each is recorded once.
const RECORDED: &str = "trial";

impl Loops {
    /// Records in the history what we would do, without doing it, until `stop` completes.
    /// Implements `Supervisor::trial`.
    pub async fn trial(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.base.ensure_may_act()?;
        let watching = async {
            let mut watcher = Watcher::new();
            loop {
                watcher
                    .watch(self.base.runtimes().iter().flat_map(|runtime| runtime.watch_folders()));
                self.record_verdicts().await?;
                sleep(MIN_PASS_GAP).await;
                let rest = self.base.settings().poll_interval.saturating_sub(MIN_PASS_GAP);
                let _ = timeout(rest, watcher.changed.notified()).await;
            }
        };
        tokio::select! {
            () = stop => Ok(()),
            failed = watching => failed,
        }
    }

    async fn record_verdicts(&self) -> Result<()> {
        let survey = self.surveyor.survey().await?;
        let now = self.base.now();
        let verdicts = survey.chats.iter().filter_map(|chat| {
            let (action, finding) = match &chat.decision.verdict {
                Verdict::Act(action, finding) => (action.as_str(), finding),
                Verdict::Alert(finding) => ("alert", finding),
                _ => return None,
            };
            let id = ChatId { runtime: chat.runtime.clone(), key: chat.state.key.clone() };
            let action = format!("would-{action}");
            let reason = finding.reason.as_str();
            let key = format!("{action} {reason} {} {}", id.name(), chat.state.mark.generation);
            Some((key, Record::named(now, Some(&id), &action, reason, &finding.evidence)))
        });
        let faults = survey.problems.iter().map(|problem| {
            (
                problem.message.clone(),
                Record::named(now, None, "would-alert", "fault", &problem.message),
            )
        });
        let orphans = self.orphans().await?.into_iter().map(|Orphan { runtime, agent, pid }| {
            (
                outlived(pid),
                Record::named(
                    now,
                    Subject::Agent(&runtime, &agent),
                    "would-kill",
                    "orphan",
                    &outlived(pid),
                ),
            )
        });
        let standing: Vec<_> = verdicts.chain(faults).chain(orphans).collect();
        let known: BTreeSet<String> = self.base.store().value(RECORDED)?.unwrap_or_default();
        self.base.store().note(|changes| {
            for (_, record) in standing.iter().filter(|(key, _)| !known.contains(key)) {
                let Record { action, reason, evidence, agent, channel, .. } = record;
                let chat =
                    agent.iter().chain(channel).fold(String::new(), |all, part| all + " " + part);
                tracing::info!("DRY-RUN {action}{chat} [{reason}] {evidence}");
                changes.record(record)?;
            }
            changes.set_value(RECORDED, &standing.iter().map(|(key, _)| key).collect::<Vec<_>>())
        })
    }
}
