use std::time::Duration;

use jiff::Timestamp;

use super::{Action, Decision, Evidence, Finding, Gate, Limits, Reason, Verdict};
use crate::time::{after, between, roughly};
use crate::{Activity, Cause, Cycle, Liveness, Vitals};

/// A verdict, and the time at which it may change even if nothing else happens.
pub(super) type Ruling = (Verdict, Option<Timestamp>);

/// A runtime may be compacting a context that is within this many tokens of filling its window.
const COMPACTS_WITHIN: u64 = 50_000;

/// Decides what should be done with the chat that `seen` describes, at the time `now`.
pub fn decide(seen: &Evidence<'_>, limits: &Limits, now: Timestamp) -> Decision {
    let unhelpful = unhelpful_remedies(seen, limits);
    let (verdict, look_again) = match (&seen.state.activity, seen.failure()) {
        (Activity::Idle, _) if let Some(finding) = over_personal_limit(seen) => {
            rotate_healthy(seen, finding, limits, now)
        }
        _ if seen.state.one_shot || seen.state.personal => {
            let is_ours = !seen.state.personal
                && !predates_supervision(seen, seen.last_sign_of_work(), limits);
            let is_told = |found: &Finding| {
                found.reason == Reason::Loop || found.reason == Reason::Stall && is_ours
            };
            let found = stuck(seen, limits, now).filter(is_told);
            (found.map_or(Verdict::Leave, Verdict::Alert), None)
        }
        (Activity::Fresh | Activity::Unknown, _) => (Verdict::Leave, None),
        (Activity::Running, _) => judge_running(seen, limits, now),
        (_, Some(failure)) => super::failed::judge(seen, failure, unhelpful, limits, now),
        (Activity::Idle, _) if let Some(finding) = overtaken(seen, limits, now) => {
            (Verdict::Act(Action::Wake, finding), None)
        }
        _ => match seen.over(limits, 100) {
            Some(finding) => rotate_healthy(seen, finding, limits, now),
            None => (Verdict::Leave, None),
        },
    };
    apply_gates(seen, (verdict, look_again), unhelpful, limits, now)
}

/// Decides whether a rotation that a person asked for may go ahead. The back-off after unhelpful
/// remedies does not apply.
pub fn decide_manual(seen: &Evidence<'_>, why: &str, limits: &Limits, now: Timestamp) -> Decision {
    let finding = Finding::new(Reason::Manual, why);
    let working = seen.state.activity == Activity::Running && stuck(seen, limits, now).is_none();
    let ruling = match working {
        true => (Verdict::Hold(Gate::Busy, finding), None),
        false => rotate_once_idle(seen, finding, limits, now),
    };
    apply_gates(seen, ruling, 0, limits, now)
}

/// Checks a personal session against the share of its window that its owner set in `replace_above`.
/// No other size limit applies to such a session.
fn over_personal_limit(seen: &Evidence<'_>) -> Option<Finding> {
    let max_context_percent = seen.state.replace_above?;
    let max_tokens = 0;
    let max_turns = 0;
    let max_compactions = 0;
    let only =
        Limits { max_tokens, max_turns, max_compactions, max_context_percent, ..Limits::default() };
    seen.over(&only, 100)
}

/// Judges a healthy chat that is over a size limit. The rotation waits until it costs the chat
/// nothing: the chat must be idle and have no background work.
fn rotate_healthy(
    seen: &Evidence<'_>,
    finding: Finding,
    limits: &Limits,
    now: Timestamp,
) -> Ruling {
    match seen.has_background_work {
        true => (Verdict::Hold(Gate::Background, finding), None),
        false => rotate_once_idle(seen, finding, limits, now),
    }
}

fn rotate_once_idle(
    seen: &Evidence<'_>,
    finding: Finding,
    limits: &Limits,
    now: Timestamp,
) -> Ruling {
    match limits.idle.checked_sub(seen.age(seen.quiet_since(now), now)) {
        Some(rest) if !rest.is_zero() => {
            (Verdict::Hold(Gate::Busy, finding), Some(after(now, rest)))
        }
        _ => (Verdict::Act(Action::Rotate, finding), None),
    }
}

fn judge_running(seen: &Evidence<'_>, limits: &Limits, now: Timestamp) -> Ruling {
    let Some(finding) = stuck(seen, limits, now) else {
        let held = seen.over(limits, 100).map(|finding| Verdict::Hold(Gate::Busy, finding));
        let rest = silence_allowed(seen, limits)
            .and_then(|allowed| allowed.checked_sub(seen.age(seen.last_sign_of_work(), now)));
        return (held.unwrap_or(Verdict::Leave), rest.map(|rest| after(now, rest)));
    };
    let since = seen.last_sign_of_work();
    let verdict = match finding.reason {
        _ if predates_supervision(seen, since, limits) => Verdict::Leave,
        Reason::Zombie => Verdict::Act(Action::Rotate, finding),
        Reason::Loop if !limits.enforce || !is_loop_confirmed(seen.vitals, limits) => {
            Verdict::Alert(finding)
        }
        Reason::Stall if !limits.reap || seen.state.works_unseen => Verdict::Alert(finding),
        _ => Verdict::Act(Action::Abort, finding),
    };
    (verdict, None)
}

/// Whether a loop is certain to make no progress, and a new session may do better.
fn is_loop_confirmed(vitals: &Vitals, limits: &Limits) -> bool {
    match vitals.errors_since(1) {
        Some(_) => vitals.error_of_last_turn().is_some_and(|error| error.cause == Cause::Session),
        None => usize::try_from(limits.loop_repeats)
            .ok()
            .and_then(|repeats| vitals.cycle(repeats))
            .is_some_and(|cycle| cycle.is_futile),
    }
}

/// How long a running turn may go without progress, if there is a limit.
fn silence_allowed(seen: &Evidence<'_>, limits: &Limits) -> Option<Duration> {
    // Most runtimes do not report that they are compacting, but all of them compact when the window
    // is nearly full.
    let may_be_compacting = seen.window().is_some_and(|window| {
        seen.tokens() >= window.saturating_sub(COMPACTS_WITHIN).max(window / 4 * 3)
    });
    let excused = seen.state.compacting
        || may_be_compacting
        || seen.state.in_unseen_call
        || seen.vitals.has_open_call();
    let extension = if excused { limits.stall_extension } else { Duration::ZERO };
    (!limits.stall.is_zero()).then(|| limits.stall.saturating_add(extension))
}

/// Returns a finding if a running turn is a zombie, has stalled or is in a loop.
pub(super) fn stuck(seen: &Evidence<'_>, limits: &Limits, now: Timestamp) -> Option<Finding> {
    let state = seen.state;
    let vitals = seen.vitals;
    if state.activity != Activity::Running || state.waiting_for.is_some() {
        return None;
    }
    let untouched = seen.age(state.updated_at.max(state.turn_changed_at.unwrap_or_default()), now);
    if state.process == Liveness::Gone
        && (limits.zombie_grace..=limits.repair_window).contains(&untouched)
        && vitals.last_progress.is_none_or(|at| seen.age(at, now) > limits.zombie_silence)
    {
        let evidence =
            format!("marked running for {}, but its process is gone", roughly(untouched));
        return Some(Finding::new(Reason::Zombie, evidence));
    }

    let silence = seen.age(seen.last_sign_of_work(), now);
    if silence_allowed(seen, limits).is_some_and(|allowed| silence > allowed) {
        return Some(Finding::new(Reason::Stall, format!("no progress for {}", roughly(silence))));
    }

    let repeats = usize::try_from(limits.loop_repeats).ok().filter(|repeats| *repeats > 1)?;
    let lately = |since| Some(seen.age(since, now)).filter(|span| *span <= limits.loop_window);
    let of_calls = vitals.cycle(repeats).and_then(|Cycle { calls, rounds, since, .. }| {
        let calls = calls.join("`, `");
        let span = roughly(lately(since)?);
        Some(format!("{rounds} times in {span}, with the same results: `{calls}`"))
    });
    let of_errors = || {
        let span = roughly(lately(vitals.errors_since(repeats)?)?);
        let cause = vitals.error_of_last_turn().map_or(Cause::Unknown, |error| error.cause);
        Some(format!("{repeats} failed model calls in a row in {span} ({cause})"))
    };
    of_calls.or_else(of_errors).map(|evidence| Finding::new(Reason::Loop, evidence))
}

/// Returns a finding if a person's message failed and a later automatic turn, such as a heartbeat,
/// succeeded. That turn shows that the cause has passed, but did not answer the message, so a wake
/// is due.
fn overtaken(seen: &Evidence<'_>, limits: &Limits, now: Timestamp) -> Option<Finding> {
    let (failed_at, failure) = seen.vitals.overtaken_failure()?;
    let is_due = seen.remedies.last_remedy < seen.vitals.last_answer
        && !predates_supervision(seen, failed_at, limits)
        && seen.time_to_wake(seen.last_sign_of_work(), now) <= limits.repair_window;
    let evidence = format!("a message failed ({}), and the chat works again", failure.cause);
    is_due.then(|| Finding::new(Reason::Outside, evidence))
}

/// Whether a turn broke more than `repair_window` before supervision began. Such turns are left
/// alone, so that a first run on months of old sessions wakes nobody.
pub(super) fn predates_supervision(
    seen: &Evidence<'_>,
    broke_at: Timestamp,
    limits: &Limits,
) -> bool {
    between(broke_at, seen.watching_since) > limits.repair_window
}

/// The number of remedies in a row that have not helped. A remedy helped if the chat has answered
/// since, and its session started within the size limits.
fn unhelpful_remedies(seen: &Evidence<'_>, limits: &Limits) -> u64 {
    let answered = match seen.vitals.last_answer {
        Some(at) => Some(at) >= seen.remedies.last_remedy,
        None => seen.state.activity == Activity::Idle,
    };
    let started_over = seen.vitals.first_context.is_some_and(|tokens| {
        [limits.max_tokens, seen.context_limit(limits)].iter().any(|max| (1..tokens).contains(max))
    });
    if answered && !started_over { 0 } else { seen.remedies.in_a_row }
}

/// Turns a ruling into a decision, and holds back its remedy if the agent is undeclared or paused,
/// or the chat is in its back-off or cooldown.
fn apply_gates(
    seen: &Evidence<'_>,
    (verdict, look_again): Ruling,
    unhelpful: u64,
    limits: &Limits,
    now: Timestamp,
) -> Decision {
    // A time in the future means that the clock was set back. It is ignored if it would keep a gate
    // shut for long.
    let shut_until = |since: Option<Timestamp>, wait| {
        since
            .filter(|at| between(now, *at) < wait)
            .map(|at| after(at, wait))
            .filter(|end| now < *end)
    };
    let exhausted = limits.max_remedies > 0 && unhelpful >= limits.max_remedies;
    let back_off = shut_until(seen.remedies.last_remedy.filter(|_| exhausted), limits.back_off);
    let cooldown = match &verdict {
        // The cooldown applies only once a person has written in this generation. The turn that
        // follows a stop is a wake, which must be stopped at once if it loops too.
        Verdict::Act(Action::Abort, finding) if finding.reason == Reason::Loop => {
            let last_abort = seen.remedies.last_abort.filter(|_| seen.vitals.requests > 0);
            shut_until(last_abort, limits.abort_cooldown)
        }
        _ => shut_until(seen.remedies.last_rotation, limits.cooldown),
    };

    // Retries during an outage have their own growing waits. They do not show that a first rotation
    // would fail, so they must not make that rotation back off.
    let has_only_retried = seen.remedies.last_retry.is_some()
        && seen.remedies.last_rotation <= seen.vitals.last_answer;
    let may_back_off = |finding: &Finding| match finding.reason {
        Reason::Outside => false,
        Reason::Failed => !has_only_retried,
        _ => true,
    };

    let (verdict, look_again) = match verdict {
        Verdict::Act(_, finding) | Verdict::Hold(_, finding) | Verdict::Alert(finding)
            if !seen.state.declared =>
        {
            (Verdict::Hold(Gate::Undeclared, finding), None)
        }
        Verdict::Act(Action::Wake, finding) if seen.is_paused => {
            (Verdict::Hold(Gate::Paused, finding), None)
        }
        Verdict::Act(_, finding) if back_off.is_some() && may_back_off(&finding) => {
            (Verdict::Hold(Gate::BackOff, finding), back_off)
        }
        Verdict::Act(action, finding) if action != Action::Wake && cooldown.is_some() => {
            (Verdict::Hold(Gate::Cooldown, finding), cooldown)
        }
        verdict => (verdict, look_again),
    };
    Decision { verdict, look_again, unhelpful }
}
