//! `status`: how every chat is doing.

use serde_json::{Value, json};
use warden_core::policy::{Health, Level, Verdict};
use warden_core::time::between;
use warden_core::{Activity, Liveness, Result};
use warden_supervisor::{ChatReport, Pause, Survey};

use crate::app::{App, HORIZON};
use crate::logging::local_time;

/// Judges every chat. Unless `all` is set, a person's own sessions and one-shot sessions are left
/// out once they have been idle for `HORIZON`.
pub async fn survey(app: &mut App, all: bool) -> Result<Survey> {
    app.looks_back_for = all.then(String::new);
    app.warn_of_remarks();
    let mut survey = app.observer()?.survey().await?;
    app.report_problems(&mut survey.problems);
    let has_lapsed = |chat: &ChatReport| {
        chat.state.one_shot && between(chat.state.updated_at, app.now()) > HORIZON
    };
    survey.chats.retain(|chat| all || !has_lapsed(chat));
    app.warn_of_unknown_agents(&survey);
    Ok(survey)
}

/// The chat's activity as one word. These are the words that the bash tool printed, and scripts
/// rely on them.
pub fn status(chat: &ChatReport) -> &'static str {
    match chat.state.activity {
        Activity::Running => "running",
        Activity::Failed(_) => "failed",
        Activity::Aborted => "killed",
        Activity::Idle => "done",
        Activity::Unknown => "unknown",
        _ => "active",
    }
}

/// The chat's health as one word, and the level that gives the word its colour.
pub fn health(chat: &ChatReport) -> (&'static str, Level) {
    match chat.health {
        Health::Healthy => ("HEALTHY", Level::Green),
        Health::Warning => ("WARNING", Level::Yellow),
        _ => ("CRITICAL", Level::Red),
    }
}

/// The chat's verdict as `reason: action`, and the evidence for it. Returns `None` if nothing is
/// due.
pub fn verdict(chat: &ChatReport) -> Option<(String, &str)> {
    let (what, finding) = match &chat.decision.verdict {
        Verdict::Act(action, finding) => (action.as_str().to_owned(), finding),
        Verdict::Hold(gate, finding) => (format!("wait, as {gate}"), finding),
        Verdict::Alert(finding) => ("alert".to_owned(), finding),
        _ => return None,
    };
    Some((format!("{}: {what}", finding.reason.as_str()), &finding.evidence))
}

/// The number of chats that have this `health`.
pub fn count(survey: &Survey, health: Health) -> usize {
    survey.chats.iter().filter(|chat| chat.health == health).count()
}

/// The survey as JSON.
pub fn as_json(survey: &Survey) -> Value {
    let session = |chat: &ChatReport| {
        let state = &chat.state;
        let (health, _) = health(chat);
        let pid = if let Liveness::Alive(pid) = state.process { Some(pid) } else { None };
        json!({
            "channel": state.key.channel,
            "status": status(chat),
            "health": health,
            "level": chat.level,
            "percent": chat.fill.percent,
            "tokens": chat.tokens,
            "turns": chat.turns,
            "compactions": chat.compactions,
            "updatedAt": state.updated_at.as_millisecond(),
            "cliSessionId": state.backend_session,
            "sessionId": state.session_id,
            "contextWindow": state.context_window,
            "windowSource": state.window_source,
            "model": state.model,
            "modelOverride": state.model_override,
            "cwd": state.folder.as_ref().map(|folder| folder.to_string_lossy()),
            "pid": pid,
            "waitingFor": state.waiting_for,
            "damagedLines": chat.vitals.damaged,
            "due": verdict(chat).map(|(what, _)| what),
            "evidence": verdict(chat).map(|(_, evidence)| evidence),
        })
    };
    let same_agent = |a: &ChatReport, b: &ChatReport| {
        a.runtime == b.runtime && a.state.key.agent == b.state.key.agent
    };
    let agent = |chats: &[ChatReport]| {
        let runtime = &chats[0].runtime;
        let sessions = chats.iter().map(session).collect::<Vec<_>>();
        let agent = &chats[0].state.key.agent;
        let paused = survey.pauses.iter().any(|pause| pause.is_of(runtime, agent));
        json!({"agent": agent, "runtime": runtime.kind(), "installation": runtime, "paused": paused, "sessions": sessions})
    };
    let pause = |pause: &Pause| {
        json!({
            "agent": pause.agent,
            "runtime": pause.runtime.kind(),
            "installation": pause.runtime,
            "reason": pause.reason(),
            "evidence": pause.evidence,
            "since": local_time(pause.since),
            "until": pause.until.map(local_time),
        })
    };
    json!({
        "agents": survey.chats.chunk_by(same_agent).map(agent).collect::<Vec<_>>(),
        "summary": {
            "total": survey.chats.len(),
            "healthy": count(survey, Health::Healthy),
            "warning": count(survey, Health::Warning),
            "critical": count(survey, Health::Critical),
        },
        "lastScan": survey.last_scan.map(local_time),
        "lastRotation": survey.last_rotation.map(local_time),
        "pauses": survey.pauses.iter().map(pause).collect::<Vec<_>>(),
        "cannotRefuse": survey.cannot_refuse,
        "otherHosts": survey.other_hosts.as_ref().map(|hosts| {
            json!({"count": hosts.count, "readAt": hosts.read_at.map(local_time), "fault": hosts.fault})
        }),
        "undeclared": survey.undeclared,
        "problems": survey.problems,
    })
}
