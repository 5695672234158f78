use serde_json::{Value, json};
use warden_core::policy::{Health, Level, Verdict};
use warden_core::text::thousands;
use warden_core::time::{between, roughly};
use warden_core::{Activity, Liveness, Timestamp, WindowSource};
use warden_supervisor::{ChatReport, Pause, Survey};

use super::report_problems;
use crate::app::App;
use crate::output::{Done, Table, YELLOW, local_time, say, say_in, say_json, style_of};
use crate::runtimes::HORIZON;

pub async fn run(mut app: App, all: bool, json: bool) -> Done {
    app.looks_back_for = all.then(String::new);
    app.warn_of_remarks();
    let mut survey = app.observer()?.survey().await?;
    report_problems(&app, &mut survey.problems);
    let has_lapsed = |chat: &ChatReport| {
        chat.state.one_shot && between(chat.state.updated_at, app.now()) > HORIZON
    };
    survey.chats.retain(|chat| all || !has_lapsed(chat));
    super::warn_of_unknown_agents(&app, &survey);
    if json { say_json(&as_json(&survey)) } else { print(&survey, app.now()) }
}

/// In the words of OpenClaw's store, which the bash tool passed on.
fn status(chat: &ChatReport) -> &'static str {
    match chat.state.activity {
        Activity::Running => "running",
        Activity::Failed(_) => "failed",
        Activity::Aborted => "killed",
        Activity::Idle => "done",
        Activity::Unknown => "unknown",
        _ => "active",
    }
}

/// The word for its health, and the level whose colour that has.
fn health(chat: &ChatReport) -> (&'static str, Level) {
    match chat.health {
        Health::Healthy => ("HEALTHY", Level::Green),
        Health::Warning => ("WARNING", Level::Yellow),
        _ => ("CRITICAL", Level::Red),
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

/// Its window's size and where that comes from, such as `200k reported`.
fn window(chat: &ChatReport) -> String {
    let Some(tokens) = chat.state.context_window else { return "unknown".into() };
    let source = chat.state.window_source.map_or("reported", WindowSource::as_str);
    format!("{}k {source}", thousands(tokens / 1000))
}

fn count(survey: &Survey, health: Health) -> usize {
    survey.chats.iter().filter(|chat| chat.health == health).count()
}

fn as_json(survey: &Survey) -> Value {
    let session = |chat: &ChatReport| {
        let (state, (health, _)) = (&chat.state, health(chat));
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
        let (runtime, sessions) =
            (&chats[0].runtime, chats.iter().map(session).collect::<Vec<_>>());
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

pub fn print(survey: &Survey, now: Timestamp) -> Done {
    let ago = |at| format!("{} ago", roughly(between(at, now)));
    let mut table = Table::new(&[
        "RUNTIME", "AGENT", "CHAT", "STATE", " TOKENS", " WINDOW", "OF", "LEVEL", " TURNS",
        " UPDATED", "HEALTH", "DUE",
    ]);
    for chat in &survey.chats {
        let (state, (health, colour)) = (&chat.state, health(chat));
        // The installation is worth a mention only if it is not just the agent's name again.
        let runtime = match chat.runtime.as_str().ends_with(&state.key.agent) {
            true => chat.runtime.kind(),
            false => chat.runtime.as_str(),
        };
        let activity = match state.activity {
            Activity::Fresh => "fresh",
            _ if state.waiting_for.is_some() => "waiting",
            _ => status(chat),
        };
        table.row(
            style_of(colour.max(chat.level)),
            &[
                runtime,
                &state.key.agent,
                state.short_channel(),
                activity,
                &thousands(chat.tokens),
                &chat.fill.percent.map_or("-".into(), |percent| format!("{percent}%")),
                &window(chat),
                &chat.level.to_string(),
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
    for Pause { agent, since, until, evidence, .. } in &survey.pauses {
        let end = until.map_or("it is resumed".into(), local_time);
        say_in(YELLOW, &format!("{agent} was paused {}, until {end}: {evidence}", ago(*since)))?;
    }
    if let Some(hosts) = &survey.other_hosts {
        let style = if hosts.fault.is_some() { YELLOW } else { anstyle::Style::new() };
        say_in(
            style,
            &format!("The plan's budgets go by what this host spends, {}.", hosts.in_words(now)),
        )?;
    }
    for (runtime, why) in &survey.cannot_refuse {
        say_in(YELLOW, &format!("{runtime} cannot refuse the turns of a paused agent: {why}"))?;
    }
    survey.undeclared.iter().try_for_each(|agent| {
        say(&format!("Not declared in its runtime's config, so left alone: {agent}"))
    })
}
