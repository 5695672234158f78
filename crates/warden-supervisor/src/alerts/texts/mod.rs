//! The text of each alert that the supervisor raises. [`AlertText`] describes their form.

use std::path::Path;
use std::time::Duration;

use warden_burn::CacheFailure;
use warden_burn::quota::Limit;
use warden_burn::wall::{Mode, Wall};
use warden_core::policy::{Finding, Reason};
use warden_core::text::{counted, in_short, thousands};
use warden_core::time::{between, roughly};
use warden_core::{
    AlertText, Cause, ChatName, Error, ErrorKind, Failure, Problem, RuntimeId, Timestamp,
};

/// The most chats that an alert lists by name. The rest are only counted.
const NAMED: usize = 12;
const LEFT_RUNNING: &str = "We left it running.";
const STOP_IT: &str = "If it should not go on, stop it in the chat.";

fn command(words: &str) -> String {
    format!("session-warden {words}")
}

fn kept_in(file: Option<&Path>) -> Option<String> {
    file.map(|file| format!("The message is kept in {}", file.display()))
}

/// Lists `chats`, which are waiting for an answer.
fn waiting(chats: &[ChatName]) -> String {
    let named: Vec<_> = chats.iter().take(NAMED).map(ChatName::in_an_alert).collect();
    match chats.len().saturating_sub(NAMED) {
        0 => format!("Waiting: {}.", named.join("; ")),
        more => format!("Waiting: {}; and {more} more.", named.join("; ")),
    }
}

// Sessions

/// What is wrong with a session that is to be replaced for this `reason`.
fn trouble(reason: Reason) -> &'static str {
    match reason {
        Reason::Context => "The session's context was nearly full.",
        Reason::Tokens => "The session's context grew past the size that you allow.",
        Reason::Turns => "The session had more prompts than you allow.",
        Reason::Compactions => "The session was compacted more often than you allow.",
        Reason::Zombie => "The agent's process died in the middle of a turn.",
        Reason::Stall => "A turn was stuck.",
        _ => "A turn failed, because the session was broken.",
    }
}

/// `set_up` is the command without which the handoff cannot reach the new session.
pub fn replaced(finding: &Finding, is_replayed: bool, set_up: Option<&str>) -> AlertText {
    let text = |done| AlertText::new(trouble(finding.reason), done).detail(&finding.evidence);
    match set_up {
        Some(command) => text("We saved its work and started a new session, but have no way yet to hand the work over.")
            .to_run("Finish the set-up:", command),
        None if is_replayed => text("We saved its work and gave it to a new session, which is to answer the waiting messages.")
            .to_do("Nothing is left for you to do, unless another alert follows."),
        None => text("We saved its work and gave it to a new session."),
    }
}

pub fn cannot_replace(finding: &Finding) -> AlertText {
    AlertText::new(
        trouble(finding.reason),
        "We cannot start a new session in this runtime, so we left it as it is.",
    )
    .to_do("Start a new session yourself.")
    .detail(&finding.evidence)
}

pub fn handoff_has_no_route(finding: &Finding, set_up: &str) -> AlertText {
    AlertText::new(
        "One of this agent's chats needs a new session, but we have no way yet to hand its work over.",
        "We left the chat as it is.",
    )
    .to_run("Finish the set-up:", set_up)
    .detail(&finding.evidence)
}

/// `chat` is how `rotate` is told which chat is meant.
pub fn backing_off(finding: &Finding, attempts: u64, chat: &str) -> AlertText {
    AlertText::new(
        format!(
            "The chat is still not well, after {} to repair it.",
            counted(attempts as usize, "attempt")
        ),
        "We have stopped trying for now.",
    )
    .to_run(
        "Look at the chat. If another new session may help, run:",
        command(&format!("rotate {chat}")),
    )
    .detail(&finding.evidence)
}

pub fn looping(finding: &Finding, is_stopped: bool) -> AlertText {
    let happened = "The agent is in a loop: it repeats the same step and gets no further.";
    match is_stopped {
        true => AlertText::new(happened, "We are stopping the turn, and starting a new session."),
        false => AlertText::new(happened, LEFT_RUNNING).to_do(STOP_IT),
    }
    .detail(&finding.evidence)
}

pub fn stalled(finding: &Finding) -> AlertText {
    AlertText::new(format!("A turn seems to be stuck: {}.", finding.evidence), LEFT_RUNNING)
        .to_do(STOP_IT)
}

pub fn too_many_due(due: usize, sessions: usize) -> AlertText {
    AlertText::new(
        format!(
            "{due} of {sessions} sessions need repair at once. That can mean that we misread them."
        ),
        "To limit the harm, we act on only one a minute.",
    )
    .to_run("Check that they really need it:", command("status"))
}

// Messages

pub fn too_old_to_replay(finding: &Finding) -> AlertText {
    AlertText::new(
        "A message got no answer, because its turn failed.",
        "We did not try it again, because it is too old.",
    )
    .to_do("Send it again if it still matters.")
    .detail(&finding.evidence)
}

pub fn poison_message(file: Option<&Path>) -> AlertText {
    AlertText::new(
        "A message failed or hung in a new session too, so it may be the cause.",
        "We started another session without that message.",
    )
    .to_do("Ask its sender to put it in other words.")
    .details(kept_in(file))
}

pub fn answered_with_next_message() -> AlertText {
    AlertText::new(
        "A message is unanswered.",
        "We gave it to the agent, but cannot start a turn in this chat.",
    )
    .to_do("Write anything in the chat, and the agent will answer it.")
}

pub fn could_not_wake(file: Option<&Path>) -> AlertText {
    AlertText::new("A message is still unanswered.", "We tried to wake the agent, and could not.")
        .to_do("Send the message again.")
        .details(kept_in(file))
}

pub fn handoff_not_delivered(file: Option<&Path>) -> AlertText {
    AlertText::new(
        "The chat has a new session, which does not know what the old one was doing.",
        "We saved the work, but have no way to give it to the new session.",
    )
    .to_run("Finish the set-up:", command("install"))
    .details(file.map(|file| format!("The handoff is {}", file.display())))
}

// Failures outside a session

/// `agent` and `chat` are how commands are told which agent and chat are meant. `lifts` is the time
/// at which a limit lifts.
pub fn outside_failure(
    chats: &[ChatName],
    failure: &Failure,
    lifts: Option<String>,
    [agent, chat]: [&str; 2],
) -> AlertText {
    let why = match failure.cause {
        Cause::RateLimit => "the provider's rate limit is reached",
        Cause::Provider => "the provider or the network is down",
        Cause::Login => "the provider refuses the login",
        Cause::Credit => "the account has no credit",
        Cause::Account => "the account is disabled",
        Cause::Model => "the provider does not offer the model",
        _ => "of an error that we do not know",
    };
    let who = if chats.len() == 1 { "This chat".into() } else { counted(chats.len(), "chat") };
    let text = AlertText::new(
        format!("{who} cannot answer, because {why}."),
        "The cause seems to lie outside the session, so we replaced none. We try the unanswered messages again once it has passed.",
    );
    let switch = command(&format!("model-switch {agent} MODEL"));
    match (failure.cause, lifts) {
        (Cause::RateLimit, Some(time)) => {
            text.to_run(format!("Wait until {time}, or change to another model:"), switch)
        }
        (Cause::RateLimit, None) => {
            text.to_run("Wait for the limit to reset, or change to another model:", switch)
        }
        (Cause::Provider, _) => {
            text.to_do("If it lasts, check this machine's network and the provider's status page.")
        }
        (Cause::Login, _) => text.to_do("Log in again, or replace the key."),
        (Cause::Credit, _) => {
            text.to_do("Add credit, or raise the spending limit, at the provider.")
        }
        (Cause::Account, _) => {
            text.to_do("Ask the provider to enable the account, or use another.")
        }
        (Cause::Model, _) => text.to_run("Change to a model that it offers:", switch),
        _ => text.to_run(
            "Read the gateway's log. If it shows that a session is broken, replace that:",
            command(&format!("rotate {chat}")),
        ),
    }
    .details((chats.len() > 1).then(|| waiting(chats)))
    .detail(&failure.message)
}

pub fn outside_failure_ended(since: &str, retried: usize) -> AlertText {
    let done = match retried {
        0 => "No message was left waiting.".into(),
        _ => {
            format!("We are trying the unanswered messages of {} again.", counted(retried, "chat"))
        }
    };
    AlertText::new(format!("All clear: the failures that began at {since} have ended."), done)
}

pub fn unexplained_failure(failure: &Failure, chat: &str) -> AlertText {
    AlertText::new(
        "A turn failed, and so did our retry.",
        "We cannot tell whether the session is the cause, so we kept it.",
    )
    .to_run("To try a new session, run:", command(&format!("rotate {chat}")))
    .detail(&failure.message)
}

pub fn gateway_out(
    runtime: &RuntimeId,
    is_down: bool,
    since: &str,
    restart: &str,
    chats: &[ChatName],
) -> AlertText {
    let state = if is_down { "has been down" } else { "has not answered" };
    AlertText::new(
        format!(
            "The gateway of {runtime} {state} since {since}, so none of its chats gets an answer."
        ),
        "We have not restarted it.",
    )
    .to_run("Restart it:", restart)
    .details((!chats.is_empty()).then(|| waiting(chats)))
}

pub fn gateway_back(runtime: &RuntimeId, after: Duration) -> AlertText {
    AlertText::new(
        format!("All clear: the gateway of {runtime} is up again, after {}.", roughly(after)),
        "We are looking after its chats again.",
    )
}

/// `trouble` completes "the gateway …".
pub fn gateway_restarted(runtime: &RuntimeId, trouble: &str) -> AlertText {
    AlertText::new(
        format!("A turn hung, and the gateway of {runtime} {trouble}."),
        "We restarted the gateway, which may have cut off other turns.",
    )
    .to_do("If this happens again, read the gateway's log.")
}

// Spending

fn with_where_it_went(text: AlertText) -> AlertText {
    text.to_run("To see where the tokens went, run:", command("burn"))
}

pub fn spike(consumed: u64, limit: u64, within: Duration) -> AlertText {
    let happened = format!(
        "The session is spending unusually fast: {} tokens in {}.",
        in_short(consumed),
        roughly(within)
    );
    with_where_it_went(AlertText::new(happened, LEFT_RUNNING)).detail(format!(
        "{} tokens, limit {}",
        thousands(consumed),
        thousands(limit)
    ))
}

pub fn cache_failed(failure: &CacheFailure) -> AlertText {
    let cost = match failure.dollars_an_hour {
        Some(dollars) => format!("costs an extra ${dollars:.2} an hour at list prices"),
        None => format!("sends {} tokens an hour again", in_short(failure.tokens_an_hour)),
    };
    AlertText::new(
        format!("The session's prompt cache has stopped working. That {cost}."),
        LEFT_RUNNING,
    )
    .to_do("Look for something in its system prompt or its tools that changes with each call.")
    .detail(format!(
        "The last {} calls read {:.0}% of their prompts from the cache.",
        failure.calls,
        failure.hit_rate * 100.0
    ))
}

/// Splits a `BudgetStanding::in_words` into its sentence and its figures.
fn standing(in_words: &str) -> (String, &str) {
    let (sentence, figures) = in_words.split_once(": ").unwrap_or((in_words, ""));
    (format!("{sentence}."), figures)
}

/// `has_room_at` is when a used-up budget has room again.
pub fn budget(in_words: &str, has_room_at: Option<String>, is_enforced: bool) -> AlertText {
    let (happened, figures) = standing(in_words);
    let done = match (has_room_at, is_enforced) {
        (None, true) => "Nothing is paused before it reaches 100%.".into(),
        (None, false) => "We only warn, and pause nothing.".into(),
        (Some(time), true) => {
            format!("We pause new turns until it has room again, at {time} at the earliest.")
        }
        (Some(time), false) => {
            format!("We only warn, and pause nothing. It has room again at {time} at the earliest.")
        }
    };
    with_where_it_went(AlertText::new(happened, done)).detail(figures)
}

/// `agent` is how `resume` is told which agent is meant. `obstacle` is why the runtime cannot refuse
/// the agent's turns.
pub fn paused(in_words: &str, until: &str, agent: &str, obstacle: Option<String>) -> AlertText {
    let (happened, figures) = standing(in_words);
    match obstacle {
        None => AlertText::new(
            happened,
            format!("We paused the agent until {until}. Its messages are kept, and answered then."),
        )
        .to_run("To let it go on now, run:", command(&format!("resume {agent}")))
        .detail(figures),
        Some(why) => AlertText::new(
            happened,
            "We tried to pause the agent, but its runtime still lets it answer.",
        )
        .to_run("To see what is missing, run:", command("doctor"))
        .detail(figures)
        .detail(why),
    }
}

pub fn unpriced(model: &str) -> AlertText {
    AlertText::new(
        format!("We know no price for the model {model}."),
        "Your budgets in dollars leave its calls out.",
    )
    .to_do("Add its price to prices.json, beside your settings.")
}

/// `figures` says what the budgets now count.
pub fn other_hosts_unknown(figures: &str) -> AlertText {
    AlertText::new(
        "We cannot find out what your other hosts are spending.",
        "The plan's budgets count this host, and the last figures of the others, if any.",
    )
    .to_do("Check that Prometheus is running, and that this host can reach it.")
    .detail(format!("The budgets count what this host spends, {figures}."))
}

// A plan's limits

/// `with_room` is the command that continues the work in an account that has room.
fn at_a_limit(happened: String, left: Option<Duration>, with_room: Option<String>) -> AlertText {
    let lifts = left.map_or("The provider has not said when it resets.".into(), |left| {
        format!("It resets in {}.", roughly(left))
    });
    let text = AlertText::new(
        format!("{happened} {lifts}"),
        "We can hand the work to another session, so none of it is lost.",
    );
    match (with_room, left) {
        (Some(with_room), _) => {
            text.to_run("To continue now, run this in the project's folder:", with_room)
        }
        (None, Some(_)) => text.to_run(
            "To continue when it resets, run this in the project's folder:",
            command("continue --after-reset"),
        ),
        (None, None) => text.to_do("Try again later."),
    }
}

pub fn limit_hit(account: &str, left: Option<Duration>, with_room: Option<String>) -> AlertText {
    at_a_limit(format!("{account} has hit a limit."), left, with_room)
}

pub fn limit(account: &str, limit: &Limit, now: Timestamp, with_room: Option<String>) -> AlertText {
    let left = limit.resets_at.map(|at| between(now, at));
    if limit.forecast.mode == Mode::HardStopped {
        return at_a_limit(format!("{account} has used up {}.", limit.axis), left, with_room);
    }
    let pace = match limit.forecast.wall {
        Wall::In(left) => format!(" At this pace it runs out in about {}.", roughly(left)),
        _ => String::new(),
    };
    let resets = left.map(|left| format!(" It resets in {}.", roughly(left))).unwrap_or_default();
    AlertText::new(
        format!(
            "{account} has used {}% of {}.{pace}{resets}",
            limit.forecast.used.floor(),
            limit.axis
        ),
        "We have stopped nothing.",
    )
    .to_run("To see which sessions are using it, run:", command("walls"))
}

/// `moved` are the agents that now use another provider first.
pub fn provider_limited(provider: &str, until: &str, moved: &[String]) -> AlertText {
    let happened = format!("{provider} is at or near its weekly limit, until {until}.");
    match moved {
        [] => AlertText::new(happened, "We moved no agent to another provider.")
            .to_do("To have an agent moved, give it a fallback model of another provider."),
        _ => AlertText::new(
            happened,
            format!("Until then we have moved {} to another provider.", moved.join(", ")),
        )
        .to_run("To move them back sooner, run:", command("rate-guard --restore")),
    }
}

pub fn provider_back(provider: &str) -> AlertText {
    AlertText::new(
        format!("The limit of {provider} has reset."),
        "We gave the agents their own models back.",
    )
}

// session-warden itself

pub fn fault(error: &Error) -> AlertText {
    let why = match error.kind() {
        ErrorKind::Io => ", because a file cannot be read or written",
        ErrorKind::NotFound => ", because something is missing",
        ErrorKind::Invalid => ", because a file or a setting cannot be understood",
        ErrorKind::Unavailable | ErrorKind::Timeout => ", because a program does not answer",
        _ => "",
    };
    AlertText::new(format!("Some of our work has failed{why}."), "We will try again.")
        .to_run("If this alert comes again, look for the cause:", command("doctor"))
        .detail(error)
}

pub fn unreadable(problem: &Problem) -> AlertText {
    let whose = problem.agent.as_ref().map(|agent| format!(" of {agent}")).unwrap_or_default();
    AlertText::new(
        format!("We cannot read a file or a chat{whose}."),
        "We leave alone whatever we cannot read.",
    )
    .to_run("Look for the cause:", command("doctor"))
    .detail(&problem.message)
}

pub fn job_failed(job: &str, error: &Error) -> AlertText {
    AlertText::new(format!("The job {job} has failed."), "We run it again at its next time.")
        .to_run("To try it now, run:", command(job))
        .detail(error)
}

pub fn store_damaged(aside: &Path) -> AlertText {
    AlertText::new(
        "One of our databases was damaged.",
        "We set it aside, and copied all that could still be read to a new one.",
    )
    .to_run("Check that no pause and no waiting message was lost:", command("status"))
    .detail(format!("It has been set aside as {}", aside.display()))
}

#[cfg(test)]
mod tests;
