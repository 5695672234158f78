//! `scan` and `reap-stalls`: one pass over the chats.

use serde_json::{Value, json};
use warden_core::policy::{Action, Finding, Reason, Verdict};
use warden_core::{Activity, Result};
use warden_supervisor::{ChatReport, Orphan, Outcome, Scan};

use crate::app::App;

/// Makes one pass over all chats, or with `stalls_only` over just the running turns. A dry run
/// judges the chats and does not act.
pub async fn run(app: &App, stalls_only: bool) -> Result<Scan> {
    let mut scan = Scan::default();
    if app.is_dry() {
        scan.survey = app.observer()?.survey().await?;
        app.warn_of_unknown_agents(&scan.survey);
        scan.survey.chats.retain(|chat| !stalls_only || chat.state.activity == Activity::Running);
        app.warn_of_remarks();
        let orphans = if stalls_only { app.observer()?.orphans().await? } else { Vec::new() };
        for Orphan { agent, pid, .. } in orphans {
            app.warn(&format!("would end process {pid} of {agent}, which outlived its gateway"));
        }
    } else if app.ensure_runtime().is_ok() {
        let supervisor = app.logged_supervisor()?;
        scan = if stalls_only { supervisor.reap().await? } else { supervisor.scan().await? };
    }
    app.report_problems(&mut scan.survey.problems);
    for taken in &scan.taken {
        if let Outcome::Failed(error) = &taken.outcome {
            app.warn(&format!("{}: {error}", taken.session));
        }
    }

    Ok(scan)
}

/// The chats for which an action is due.
pub fn due(scan: &Scan) -> impl Iterator<Item = (&ChatReport, Action, &Finding)> {
    scan.survey.chats.iter().filter_map(|chat| match &chat.decision.verdict {
        Verdict::Act(action, finding) => Some((chat, *action, finding)),
        _ => None,
    })
}

/// The chats in which the pass found a problem but took no action, each with the reason for not
/// acting.
pub fn held(scan: &Scan) -> impl Iterator<Item = (&ChatReport, &Finding, String)> {
    scan.survey.chats.iter().filter_map(|chat| match &chat.decision.verdict {
        Verdict::Hold(gate, finding) => Some((chat, finding, gate.to_string())),
        Verdict::Alert(finding) if matches!(finding.reason, Reason::Loop | Reason::Stall) => {
            Some((chat, finding, format!("the {} is only reported", finding.reason.as_str())))
        }
        Verdict::Alert(finding) if finding.reason == Reason::Unexplained => {
            Some((chat, finding, "nothing shows that the session is the cause".into()))
        }
        Verdict::Alert(finding) => Some((chat, finding, "a new session would not help".into())),
        _ => None,
    })
}

/// The outcome of the pass's action on `chat`, as one word and the details.
pub fn result(scan: &Scan, chat: &ChatReport) -> (&'static str, String) {
    match scan
        .taken
        .iter()
        .find(|taken| taken.runtime == chat.runtime && taken.session == chat.state.key)
    {
        Some(taken) => describe(&taken.outcome),

        None => ("skipped", "it is left to another session-warden, or to the next scan".into()),
    }
}

/// Describes `outcome` as one word, such as `rotated`, and the details.
pub fn describe(outcome: &Outcome) -> (&'static str, String) {
    match outcome {
        Outcome::Rotated(archive) => {
            ("rotated", archive.clone().unwrap_or_default().display().to_string())
        }
        Outcome::Woken => ("woken", "the unanswered turn is tried again".into()),
        Outcome::Waiting(why) => ("waiting", why.clone()),
        Outcome::Held(gate) => ("held", gate.to_string()),
        Outcome::Skipped(why) => ("skipped", why.clone()),
        Outcome::Failed(error) => ("failed", error.to_string()),
        _ => ("unknown", String::new()),
    }
}

/// The result of a pass as JSON.
pub fn as_json(scan: &Scan, dry_run: bool) -> Value {
    let entry = |chat: &ChatReport, finding: &Finding| {
        let key = &chat.state.key;
        json!({"runtime": chat.runtime.kind(), "agent": key.agent, "channel": key.channel,
            "reason": finding.reason, "evidence": finding.evidence})
    };
    let actions = due(scan).map(|(chat, action, finding)| {
        let mut entry = entry(chat, finding);
        entry["action"] = action.as_str().into();
        if !dry_run {
            let (outcome, detail) = result(scan, chat);
            entry["outcome"] = outcome.into();
            entry["detail"] = detail.into();
        }
        entry
    });
    let held = held(scan).map(|(chat, finding, why)| {
        let mut entry = entry(chat, finding);
        entry["why"] = why.into();
        entry
    });
    json!({
        "actions": actions.collect::<Vec<_>>(),
        "held": held.collect::<Vec<_>>(),
        "leftToOthers": scan.left_to_others,
        "problems": scan.survey.problems,
    })
}
