use serde_json::{Value, json};
use warden_core::Activity;
use warden_core::policy::{Action, Finding, Reason, Verdict};
use warden_supervisor::{ChatReport, Orphan, Outcome, Scan};

use super::report_problems;
use crate::app::App;
use crate::logging;
use crate::output::{Done, is_watched, say, say_json, warn};

#[derive(clap::Args)]
pub struct Pass {
    /// Print what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Only this agent
    #[arg(long)]
    pub agent: Option<String>,
}

/// One pass over all chats, or with `stalls_only` the reaper's.
pub async fn run(app: App, stalls_only: bool, json: bool) -> Done {
    let mut scan = Scan::default();
    if app.is_dry() {
        scan.survey = app.observer()?.survey().await?;
        super::warn_of_unknown_agents(&app, &scan.survey);
        scan.survey.chats.retain(|chat| !stalls_only || chat.state.activity == Activity::Running);
        app.warn_of_remarks();
        for Orphan { agent, pid, .. } in
            app.observer()?.orphans().await?.iter().filter(|_| stalls_only)
        {
            warn(&format!("would end process {pid} of {agent}, which outlived its gateway"));
        }
    } else if app.ensure_runtime().is_ok() {
        logging::start(Some(app.settings.log.clone()), false);
        let supervisor = app.supervisor()?;
        scan = if stalls_only { supervisor.reap().await? } else { supervisor.scan().await? };
    }
    report_problems(&app, &mut scan.survey.problems);
    for taken in &scan.taken {
        if let Outcome::Failed(error) = &taken.outcome {
            warn(&format!("{}: {error}", taken.session));
        }
    }

    match (json, app.is_dry() || is_watched()) {
        (true, _) => say_json(&as_json(&scan, app.is_dry())),
        (false, true) => print(&scan, app.is_dry()),
        (false, false) => Ok(()),
    }
}

fn due(scan: &Scan) -> impl Iterator<Item = (&ChatReport, Action, &Finding)> {
    scan.survey.chats.iter().filter_map(|chat| match &chat.decision.verdict {
        Verdict::Act(action, finding) => Some((chat, *action, finding)),
        _ => None,
    })
}

/// A word for what came of acting on `chat`, and the particulars.
fn result(scan: &Scan, chat: &ChatReport) -> (&'static str, String) {
    match scan
        .taken
        .iter()
        .find(|taken| taken.runtime == chat.runtime && taken.session == chat.state.key)
    {
        Some(taken) => describe(&taken.outcome),

        None => ("skipped", "it is left to another warden or the next scan".into()),
    }
}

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

fn as_json(scan: &Scan, dry_run: bool) -> Value {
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
            (entry["outcome"], entry["detail"]) = (outcome.into(), detail.into());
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

fn held(scan: &Scan) -> impl Iterator<Item = (&ChatReport, &Finding, String)> {
    scan.survey.chats.iter().filter_map(|chat| match &chat.decision.verdict {
        Verdict::Hold(gate, finding) => Some((chat, finding, gate.to_string())),
        Verdict::Alert(finding) if matches!(finding.reason, Reason::Loop | Reason::Stall) => {
            Some((chat, finding, format!("the {} is only reported", finding.reason.as_str())))
        }
        Verdict::Alert(finding) if finding.reason == Reason::Unexplained => {
            Some((chat, finding, "nothing shows that the fault is in the session".into()))
        }
        Verdict::Alert(finding) => Some((chat, finding, "a new session would not help".into())),
        _ => None,
    })
}

/// One line for each chat that is due or held.
fn lines(scan: &Scan, dry_run: bool) -> Vec<String> {
    let about = |chat: &ChatReport, finding: &Finding| {
        let key = &chat.state.key;
        format!(
            "{} {} [{}] {}",
            key.agent,
            chat.state.short_channel(),
            finding.reason.as_str(),
            finding.evidence
        )
    };
    let acted = due(scan).map(|(chat, action, finding)| match result(scan, chat) {
        _ if dry_run => format!("would {} {}", action.as_str(), about(chat, finding)),
        (outcome @ "rotated", _) => format!("{outcome} {}", about(chat, finding)),
        (outcome, detail) => format!("{outcome} {}\n  {detail}", about(chat, finding)),
    });
    let kept =
        held(scan).map(|(chat, finding, why)| format!("kept {}\n  {why}", about(chat, finding)));
    let left = scan
        .left_to_others
        .iter()
        .map(|runtime| format!("another warden is supervising {runtime}"));
    acted.chain(kept).chain(left).collect()
}

pub fn print(scan: &Scan, dry_run: bool) -> Done {
    match lines(scan, dry_run) {
        lines if lines.is_empty() => {
            say(&format!("Nothing is due in {} chats.", scan.survey.chats.len()))
        }
        lines => lines.iter().try_for_each(|line| say(line)),
    }
}
