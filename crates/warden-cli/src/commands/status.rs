use serde_json::{Value, json};
use warden_core::policy::{Health, Verdict};
use warden_core::text::thousands;
use warden_core::time::{between, roughly};
use warden_core::{Activity, Timestamp};
use warden_supervisor::{ChatReport, Survey};

use super::{report_problems, short_channel};
use crate::app::App;
use crate::output::{Done, GREEN, RED, Table, YELLOW, local_time, say, say_json, warn};

const DAY: std::time::Duration = std::time::Duration::from_secs(86_400);

pub async fn run(app: App, all: bool, json: bool) -> Done {
    let mut survey = app.observer()?.survey().await?;
    report_problems(&app, &mut survey.problems);
    let has_lapsed =
        |chat: &ChatReport| chat.state.one_shot && between(chat.state.updated_at, app.now()) > DAY;
    survey.chats.retain(|chat| all || !has_lapsed(chat));
    let named = app.settings.config.supervisor.agents.iter();
    for agent in
        named.filter(|agent| !survey.chats.iter().any(|chat| chat.state.key.agent == **agent))
    {
        warn(&format!("no supervised chat belongs to an agent named {agent}"));
    }
    if json { say_json(&as_json(&survey)) } else { print(&survey, app.now()) }
}

/// In the words of OpenClaw's store, which the bash tool passed on.
fn status(chat: &ChatReport) -> &'static str {
    match chat.state.activity {
        Activity::Running => "running",
        Activity::Failed(_) => "failed",
        Activity::Aborted => "killed",
        Activity::Idle => "done",
        _ => "active",
    }
}

fn health(chat: &ChatReport) -> (&'static str, &'static str, anstyle::Style) {
    match chat.health {
        Health::Healthy => ("HEALTHY", "GREEN", GREEN),
        Health::Warning => ("WARNING", "YELLOW", YELLOW),
        _ => ("CRITICAL", "RED", RED),
    }
}

/// What is due, in a few words, and the evidence.
fn verdict(chat: &ChatReport) -> Option<(String, &str)> {
    let (what, finding) = match &chat.decision.verdict {
        Verdict::Act(action, finding) => (action.as_str().to_owned(), finding),
        Verdict::Hold(gate, finding) => (format!("wait, as {gate}"), finding),
        Verdict::Alert(finding) => ("alert".to_owned(), finding),
        _ => return None,
    };
    Some((format!("{}: {what}", finding.reason.as_str()), &finding.evidence))
}

fn count(survey: &Survey, health: Health) -> usize {
    survey.chats.iter().filter(|chat| chat.health == health).count()
}

fn as_json(survey: &Survey) -> Value {
    let session = |chat: &ChatReport| {
        let (state, (health, level, _)) = (&chat.state, health(chat));
        json!({
            "channel": state.key.channel,
            "status": status(chat),
            "health": health,
            "level": level,
            "tokens": chat.tokens,
            "turns": chat.turns,
            "compactions": chat.compactions,
            "updatedAt": state.updated_at.as_millisecond(),
            "cliSessionId": state.backend_session,
            "sessionId": state.session_id,
            "contextWindow": state.context_window,
            "model": state.model,
            "damagedLines": chat.vitals.damaged,
            "evidence": verdict(chat).map(|(_, evidence)| evidence),
        })
    };
    let same_agent = |a: &ChatReport, b: &ChatReport| {
        a.runtime == b.runtime && a.state.key.agent == b.state.key.agent
    };
    let agent = |chats: &[ChatReport]| {
        let (runtime, sessions) =
            (&chats[0].runtime, chats.iter().map(session).collect::<Vec<_>>());
        json!({"agent": chats[0].state.key.agent, "runtime": runtime.kind(), "installation": runtime, "sessions": sessions})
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
        "undeclared": survey.undeclared,
        "problems": survey.problems,
    })
}

pub fn print(survey: &Survey, now: Timestamp) -> Done {
    let ago = |at| format!("{} ago", roughly(between(at, now)));
    let mut table = Table::new(&[
        "AGENT", "CHAT", "STATE", " TOKENS", " WINDOW", " TURNS", " UPDATED", "HEALTH", "DUE",
    ]);
    for chat in &survey.chats {
        let (state, (health, _, style)) = (&chat.state, health(chat));
        let agent = match chat.runtime.as_str().split_once(':') {
            Some((_, profile)) => format!("{} ({profile})", state.key.agent),
            None => state.key.agent.clone(),
        };
        let share = state
            .context_window
            .and_then(|window| chat.tokens.saturating_mul(100).checked_div(window));
        table.row(
            style,
            &[
                &agent,
                short_channel(&state.key),
                if state.activity == Activity::Fresh { "fresh" } else { status(chat) },
                &thousands(chat.tokens),
                &share.map_or("-".into(), |share| format!("{share}%")),
                &chat.turns.to_string(),
                &ago(state.updated_at),
                if chat.readable { health } else { "UNREADABLE" },
                &verdict(chat).map(|(what, _)| what).unwrap_or_default(),
            ],
        );
    }
    if !survey.chats.is_empty() {
        table.print()?;
        say("")?;
    }
    let [healthy, warning, critical] =
        [Health::Healthy, Health::Warning, Health::Critical].map(|health| count(survey, health));
    let [scan, rotation] =
        [survey.last_scan, survey.last_rotation].map(|at| at.map_or("never".into(), ago));
    say(&format!(
        "{healthy} healthy, {warning} warning, {critical} critical. Last scan: {scan}. Last rotation: {rotation}."
    ))?;
    survey
        .undeclared
        .iter()
        .try_for_each(|agent| say(&format!("Not in the roster, so left alone: {agent}")))
}
