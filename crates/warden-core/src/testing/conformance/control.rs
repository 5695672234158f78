//! Conformance checks for a runtime's brake, resets and wakes.

use std::task::Poll;
use std::time::{Duration, Instant};

use super::history::{events, prompts};
use super::{Broken, Case, Conformance, Outcome, ensure};
use crate::{
    Activity, Control, Delivery, ErrorKind, Event, EventKind, Mark, Recovery, Refusal, Reset,
    Source, Speaker,
};

const TAG: &str = "wake-conformance";
const WAKE_SHOWS_WITHIN: Duration = Duration::from_secs(30);

pub async fn check(case: &Case<'_>, report: &mut Conformance) {
    match case.runtime.control() {
        Some(control) => check_reset(case, control, report).await,
        None => report.skipped.push("control"),
    }
    let wake = Recovery::new("Reply only: OK", TAG, false);
    let delivery = case.runtime.deliver_recovery(&case.subject.key, &wake).await;
    match delivery.as_ref().map_err(crate::Error::kind) {
        Err(ErrorKind::Unsupported) => return report.skipped.push("wakes"),
        Err(ErrorKind::Unavailable) => return report.unavailable.push("wakes"),
        _ => {}
    }
    let asks = "a wake that was started shows in the history with its tag";
    report.rule("wake-is-recognised", asks, wake_shows(case, delivery).await);
    let stray = case.runtime.deliver_recovery(&case.unknown_chat_key(), &wake).await;
    let refused = ensure(stray.is_err(), || format!("the answer was {stray:?}"));
    report.rule("wake-needs-a-chat", "a wake for an unknown chat fails", refused);
}

pub async fn check_brake(case: &Case<'_>, report: &mut Conformance) {
    let Some(brake) = case.runtime.brake() else { return report.skipped.push("brake") };
    let harmless = async {
        let key = &case.subject.key;
        let refusal = Refusal::new("Paused.", None);
        let refusals = [Some(&refusal), Some(&refusal), None, None];
        refusals.into_iter().try_for_each(|refusal| brake.refuse(&key.agent, refusal))?;
        brake.refused()?;
        brake.abort(key).await?;
        case.unchanged(|_| true).await
    };
    let asks =
        "a refusal can be made and lifted, twice over, and stopping an idle chat changes nothing";
    report.rule("brake-spares-idle-chats", asks, harmless.await);
}

async fn check_reset(case: &Case<'_>, control: &dyn Control, report: &mut Conformance) {
    let key = &case.subject.key;
    let mark = &case.subject.mark;
    let asks = "at another mark, `reset` answers `Moved` or `AlreadyDone` and changes nothing";
    let checked = checks_the_mark(case, control).await;
    let is_intact = checked.is_ok();
    report.rule("reset-checks-the-mark", asks, checked);
    if !is_intact {
        return;
    }

    let before = conversation(case);
    let answer = control.reset(key, mark).await;
    if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unavailable) {
        return report.unavailable.push("resets");
    }
    let asks = "after `Done` the chat is still listed, `Fresh`, and in a new generation";
    report.rule("reset-starts-a-generation", asks, begins_anew(case, answer).await);
    let untouched = case.unchanged(|other| other != key).await;
    report.rule("reset-touches-one-chat", "a reset leaves the other chats alone", untouched);
    let asks = "a repeated reset answers `AlreadyDone` and changes nothing";
    report.rule(
        "reset-is-repeatable",
        asks,
        answers(case, control, mark, Reset::AlreadyDone).await,
    );
    if case.runtime.history().is_some() {
        let asks =
            "the old sources stay readable, and the new generation has none of their prompts";
        let kept = before.and_then(|before| history_is_kept_apart(case, &before));
        report.rule("history-survives-a-reset", asks, kept);
    }
}

async fn checks_the_mark(case: &Case<'_>, control: &dyn Control) -> Outcome {
    let Mark { generation, progress } = &case.subject.mark;
    answers(case, control, &Mark::new(generation, "elsewhere"), Reset::Moved).await?;
    answers(case, control, &Mark::new("elsewhere", progress), Reset::AlreadyDone).await
}

/// Fails unless a reset at `mark` returns `expected` and leaves the chat's mark unchanged.
async fn answers(case: &Case<'_>, control: &dyn Control, mark: &Mark, expected: Reset) -> Outcome {
    let key = &case.subject.key;
    let before = case.runtime.read_state(key).await?.mark;
    let answer = control.reset(key, mark).await?;
    ensure(answer == expected, || format!("it answered {answer:?} for {mark:?}"))?;
    let after = case.runtime.read_state(key).await?.mark;
    ensure(after == before, || format!("the chat went from {before:?} to {after:?}"))
}

async fn begins_anew(case: &Case<'_>, answer: crate::Result<Reset>) -> Outcome {
    let answer = answer?;
    let old = &case.subject;
    ensure(answer == Reset::Done, || format!("it answered {answer:?} at the chat's own mark"))?;
    let listed = case.runtime.list_sessions().await?.sessions;
    let new = listed.into_iter().find(|chat| chat.key == old.key);
    let new = new.ok_or_else(|| Broken("it is no longer listed".into()))?;
    ensure(new.mark.generation != old.mark.generation, || "its generation is the same".into())?;
    ensure(new.activity == Activity::Fresh, || format!("it is {:?}", new.activity))
}

fn conversation(case: &Case<'_>) -> Outcome<Vec<(Source, Vec<Event>)>> {
    let Some(history) = case.runtime.history() else { return Ok(Vec::new()) };
    let read = |source| events(&*history, &source).map(|events| (source, events));
    history.sources_of(&case.subject.key)?.sources.into_iter().map(read).collect()
}

fn history_is_kept_apart(case: &Case<'_>, before: &[(Source, Vec<Event>)]) -> Outcome {
    let Some(history) = case.runtime.history() else { return Ok(()) };
    for (source, old) in before {
        let is_whole = events(&*history, source)?.starts_with(old);
        ensure(is_whole, || format!("{} has lost events", source.id))?;
    }
    let carried = prompts(&*history, &history.sources_of(&case.subject.key)?.sources)?;
    ensure(carried.is_empty(), || format!("it has {} prompts", carried.len()))
}

async fn wake_shows(case: &Case<'_>, delivery: crate::Result<Delivery>) -> Outcome {
    let (Delivery::Started, Some(history)) = (delivery?, case.runtime.history()) else {
        return Ok(());
    };
    let key = &case.subject.key;
    let since = Instant::now();
    loop {
        let running = case.runtime.read_state(key).await?.activity == Activity::Running;
        let seen = prompts(&*history, &history.sources_of(key)?.sources)?;
        let last = seen.last().map(|event| &event.kind);
        match last {
            Some(EventKind::Prompt(prompt)) if prompt.speaker == Speaker::Warden(TAG.into()) => {
                return Ok(());
            }
            _ if since.elapsed() > WAKE_SHOWS_WITHIN || (last.is_some() && !running) => {
                return Err(Broken(format!("the last prompt is {last:?}")));
            }
            _ => pause().await,
        }
    }
}

/// A short sleep that needs no timer from the executor.
async fn pause() {
    let mut has_slept = false;
    std::future::poll_fn(|context| {
        if std::mem::replace(&mut has_slept, true) {
            return Poll::Ready(());
        }
        let waker = context.waker().clone();
        std::thread::spawn(|| {
            std::thread::sleep(Duration::from_millis(50));
            waker.wake();
        });
        Poll::Pending
    })
    .await;
}
