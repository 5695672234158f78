//! The doctor's checks of the runtimes: their gateways, their stores, and whether content reaches
//! each agent's prompt.

use warden_config::Setup;
use warden_core::text::{counted, one_of, shell_word, thousands};
use warden_core::time::{between, roughly};
use warden_core::{Check, KindInfo, Pulse, Result, Runtime, SkillList};
use warden_supervisor::{Supervisor, Survey};

pub async fn checks(setup: &Setup, supervisor: &Supervisor) -> Result<Vec<Check>> {
    let survey = supervisor.survey_changes().await?;
    let config = &setup.settings.config;
    let mut checks = Vec::new();
    let kinds = setup.settings.catalog.kinds();
    if supervisor.runtimes().is_empty() {
        let key = kinds.first().map_or("", |kind| kind.folder_setting);
        let finding = format!("no {} was found", one_of(kinds.iter().map(|kind| kind.name)));
        checks.push(Check::fail(
            "runtimes",
            finding,
            format!("session-warden config set {key} FOLDER"),
        ));
    }
    for runtime in supervisor.runtimes() {
        if !config.doctor.skip_gateway {
            checks.extend(gateway(&**runtime).await.unwrap_or_default());
        }
        let Some(wiring) = runtime.wiring() else { continue };
        checks.extend(wiring.checks());
        checks.extend(wiring.skill_lists().iter().filter_map(|list| skills(list, setup)));
    }
    checks.extend(formats(&survey, kinds));
    let named = config.supervisor.agents.iter().chain(config.supervisor.agent_limits.keys());
    checks.extend(
        agents_without_chats(&survey, named)
            .map(|finding| Check::warn("settings", finding, "session-warden config")),
    );
    checks.extend(crate::worktrees::Worktrees::of(setup).checks());
    for (agent, why) in supervisor.rate_limits()?.failed() {
        let finding = format!("the models of {agent} could not be changed: {why}");
        checks.push(Check::warn(
            "rate-guard",
            finding,
            format!("session-warden handoff {}", shell_word(agent)),
        ));
    }
    let is_here = |kind: &KindInfo| {
        supervisor.runtimes().iter().any(|runtime| runtime.id().kind() == kind.id)
    };
    let with_roster = kinds.iter().find(|kind| !kind.declare_command.is_empty() && is_here(kind));
    let name = with_roster.map_or("its runtime", |kind| kind.name);
    for (agent, last) in &survey.undeclared_activity {
        let age = between(*last, supervisor.now());
        let finding = format!(
            "{agent} is not declared in {name}'s config, and ran {} ago. Something still starts it, such as a \
             binding or a cron job; remove that, or declare it again",
            roughly(age)
        );
        let fix = with_roster.map_or("session-warden status".into(), |kind| {
            format!("{} {}", kind.declare_command, shell_word(agent))
        });
        checks.extend(
            (age <= config.doctor.stray_age).then(|| Check::fail("undeclared", finding, fix)),
        );
    }
    Ok(checks)
}

/// Returns a warning for each of the `agents` that has no supervised chat, because its name may be
/// misspelt.
pub fn agents_without_chats<'a>(
    survey: &Survey,
    agents: impl IntoIterator<Item = &'a String>,
) -> impl Iterator<Item = String> {
    (agents.into_iter().filter(|agent| !survey.chat_counts.contains_key(*agent)))
        .map(|agent| format!("no supervised chat belongs to an agent named {agent}"))
}

async fn gateway(runtime: &dyn Runtime) -> Option<Vec<Check>> {
    let gateway = runtime.gateway()?;
    let id = runtime.id();
    let failed = |how| {
        vec![Check::fail(
            "gateway",
            format!("the gateway of {id} {how}"),
            gateway.restart_command(),
        )]
    };
    Some(match gateway.pulse().await {
        Pulse::Up(_) => [
            vec![Check::ok("gateway", format!("the gateway of {id} is up"))],
            gateway.checks().await,
        ]
        .concat(),
        Pulse::Down => failed("is not running"),
        _ => failed("is running, but does not answer"),
    })
}

fn formats(survey: &Survey, kinds: &[KindInfo]) -> Vec<Check> {
    if survey.problems.is_empty() {
        let chats: usize = survey.chat_counts.values().sum();
        return vec![Check::ok("formats", format!("{} can be read", counted(chats, "chat")))];
    }
    let check = |problem: &warden_core::Problem| {
        let message = problem.message.to_lowercase();
        let kind =
            kinds.iter().find(|kind| !kind.repair_command.is_empty() && message.contains(kind.id));
        let fix = kind.map_or("session-warden status", |kind| kind.repair_command);
        Check::fail("formats", &problem.message, fix)
    };
    survey.problems.iter().take(10).map(check).collect()
}

/// Checks an agent's skills against the limits on their number and size, and warns above 80%. The
/// runtime silently drops the skills that are over a limit.
fn skills(list: &SkillList, setup: &Setup) -> Option<Check> {
    let config = &setup.settings.config.doctor;
    let most_chars = list.max_chars.unwrap_or(config.skill_chars);
    let most = config.skill_count;
    let finding = format!(
        "{} has {} of {most} skills, which take {} of {} characters",
        list.agent,
        list.count,
        thousands(list.chars),
        thousands(most_chars)
    );
    let over = |percent: u64| {
        [(list.chars, most_chars), (list.count, most)]
            .map(|(used, limit)| used.saturating_mul(100) > limit.saturating_mul(percent))
    };
    let fix = match over(80) {
        [false, false] => return (list.count > 0).then(|| Check::ok("skills", finding)),
        [_, true] => list.disable_with.clone(),
        _ => format!("{} {}", list.raise_with, (list.chars * 3 / 2).next_multiple_of(1000)),
    };
    let found = if over(100).contains(&true) { Check::fail } else { Check::warn };
    Some(found("skills", finding, fix))
}
