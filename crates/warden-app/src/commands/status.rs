//! `status`: how every chat is doing.

use serde_json::{Value, json};
use warden_core::policy::{Health, Verdict};
use warden_core::time::between;
use warden_core::{Activity, ChatName, Liveness, Result, SessionKey, Timestamp};
use warden_supervisor::{ChatReport, Pause, Supervisor, Survey};
use warden_views::sessions::{self, Row, State};

use crate::app::{App, HORIZON};
use crate::logging::local_time;

/// The chats of a survey, with their names.
pub struct Status {
    /// The chats, and the verdict on each.
    pub survey: Survey,
    /// The name of each of the survey's chats, in the same order.
    pub names: Vec<ChatName>,
}

impl Status {
    /// Names the chats of `survey`, which `supervisor` has made.
    pub fn of(app: &App, supervisor: &Supervisor, survey: Survey) -> Self {
        Self { names: sessions::names(supervisor, &survey, app.shows_titles()), survey }
    }

    /// The rows that a person is shown.
    pub fn rows(&self, now: Timestamp) -> Vec<Row> {
        sessions::rows(&self.survey, self.names.clone(), now)
    }
}

/// Judges every chat. Unless `all` is set, a person's own sessions and one-shot sessions are left
/// out once they have been idle for `HORIZON`.
pub async fn survey(app: &mut App, all: bool) -> Result<Status> {
    app.looks_back_for = all.then(String::new);
    app.warn_of_remarks();
    let observer = app.observer()?;
    let mut survey = observer.survey().await?;
    app.report_problems(&mut survey.problems);
    let has_lapsed = |chat: &ChatReport| {
        chat.state.one_shot && between(chat.state.updated_at, app.now()) > HORIZON
    };
    survey.chats.retain(|chat| all || !has_lapsed(chat));
    app.warn_of_unknown_agents(&survey);
    Ok(Status::of(app, &observer, survey))
}

/// How the chat's last turn stands, as the JSON's `status`. Scripts rely on these words.
fn status(chat: &ChatReport) -> &'static str {
    match chat.state.activity {
        Activity::Running => "running",
        Activity::Failed(_) => "failed",
        Activity::Aborted => "killed",
        Activity::Idle if chat.state.has_ended => "ended",
        Activity::Idle => "done",
        Activity::Unknown => "unknown",
        _ => "active",
    }
}

fn health(chat: &ChatReport) -> &'static str {
    match chat.health {
        Health::Healthy => "HEALTHY",
        Health::Warning => "WARNING",
        _ => "CRITICAL",
    }
}

/// The chat's verdict as `reason: action`, and the evidence for it. Returns `None` if nothing is
/// due.
fn verdict(chat: &ChatReport) -> Option<(String, &str)> {
    let (what, finding) = match &chat.decision.verdict {
        Verdict::Act(action, finding) => (action.as_str().to_owned(), finding),
        Verdict::Hold(gate, finding) => (format!("wait, as {gate}"), finding),
        Verdict::Alert(finding) => ("alert".to_owned(), finding),
        _ => return None,
    };
    Some((format!("{}: {what}", finding.reason.as_str()), &finding.evidence))
}

/// The number of chats that have this `health`.
fn count(survey: &Survey, health: Health) -> usize {
    survey.chats.iter().filter(|chat| chat.health == health).count()
}

/// The status as JSON.
pub fn as_json(Status { survey, names }: &Status) -> Value {
    let session = |(chat, name): &(&ChatReport, &ChatName)| {
        let state = &chat.state;
        let pid = if let Liveness::Alive(pid) = state.process { Some(pid) } else { None };
        json!({
            "channel": state.key.channel,
            "status": status(chat),
            "state": State::of(chat, survey).as_str(),
            "name": name.to_string(),
            "project": name.project,
            "branch": name.branch,
            "title": name.title,
            "pane": name.pane,
            "job": name.job,
            "health": health(chat),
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
    let chats: Vec<_> = survey.chats.iter().zip(names).collect();
    let by_agent =
        chats.chunk_by(|(_, a), (_, b)| a.runtime == b.runtime && a.key.agent == b.key.agent);
    let agent = |chats: &[(&ChatReport, &ChatName)]| {
        let ChatName { runtime, key: SessionKey { agent, .. }, .. } = chats[0].1;
        let sessions = chats.iter().map(session).collect::<Vec<_>>();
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
        "agents": by_agent.map(agent).collect::<Vec<_>>(),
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
