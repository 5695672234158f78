use super::tests::{Chat, at};
use super::*;
use crate::*;

/// Builds a chat whose running turn made these `calls` a second apart. Each call is written as
/// `input=output`.
fn after_calls(calls: &str) -> Chat {
    let mut chat = Chat::new(Activity::Running);
    chat.add(0, EventKind::Prompt(Prompt::new("Go")));
    for (second, call) in (1..).zip(calls.split_whitespace()) {
        let (input, output) = call.split_once('=').unwrap_or((call, ""));
        if input == "heartbeat" {
            chat.add(second, EventKind::Prompt(Prompt::system("Look around")));
            continue;
        }
        chat.call(second, input, false);
        let output = "the same long opening ".repeat(1000) + output;
        let result = ToolResult::new(&second.to_string(), false, &output);
        chat.add(second, EventKind::ToolResult(result));
    }
    chat
}

#[test]
fn a_loop_is_calls_that_come_round_with_their_results() {
    for (calls, verdict) in [
        ("a a a a a", "leave"),
        ("a a a a a a", "alert loop"),
        ("a a a a a a b", "leave"),
        ("a=1 a=1 a=2 a=2 a=3 a=3", "leave"),
        ("a b a b a", "leave"),
        ("a=1 b=2 a=1 b=2 a=1 b=2", "alert loop"),
        ("a b=1 a b=2 a b=3", "leave"),
        ("a b c a b c", "leave"),
        ("x a b c a b c a b c", "alert loop"),
        ("a a heartbeat a a heartbeat a a heartbeat a a", "leave"),
    ] {
        assert_eq!(after_calls(calls).verdict(20), verdict, "{calls}");
    }
    assert_eq!(after_calls("a a a a a a").verdict(602), "leave");
    let chat = after_calls("x make test make test make test");
    let Verdict::Alert(finding) = decide(&chat.evidence(), &chat.limits, at(12)).verdict else {
        panic!()
    };
    assert_eq!(
        finding.evidence,
        "3 times in 10 s, with the same results: `Bash make`, `Bash test`"
    );
}

#[test]
fn a_run_of_errors_is_a_loop_that_is_stopped_only_for_a_cause_in_the_session() {
    for (error, verdict) in
        [("400 prompt is too long", "abort loop"), ("529", "alert loop"), ("400 no", "alert loop")]
    {
        let mut chat = after_calls("");
        chat.limits.enforce = true;
        let fail = |chat: &mut Chat, second| {
            chat.add(second, EventKind::Retry(Failure::new(None, error)));
        };
        (1..=5).for_each(|second| fail(&mut chat, second));
        chat.call(6, "make", true);
        (7..=11).for_each(|second| fail(&mut chat, second));
        assert_eq!(chat.verdict(20), "leave");
        fail(&mut chat, 12);
        assert_eq!(chat.verdict(20), verdict);
    }
}

#[test]
fn a_loop_is_stopped_once_an_hour_and_never_in_a_session_of_a_person() {
    let mut chat = after_calls("a a a a a a");
    chat.limits.enforce = true;
    chat.remedies.last_rotation = Some(at(-1));
    assert_eq!(chat.verdict(20), "abort loop");
    chat.remedies.last_abort = Some(at(-3500));
    assert_eq!([chat.verdict(99), chat.verdict(100)], ["hold Cooldown", "abort loop"]);
    chat.vitals.requests = 0;
    assert_eq!(chat.verdict(99), "abort loop", "our own wake loops");
    chat.state.personal = true;
    assert_eq!(chat.verdict(100), "alert loop");
}

#[test]
fn calls_that_wait_or_have_not_returned_or_were_answered_are_not_stopped() {
    for (command, returns, verdict) in [
        ("make", true, "abort loop"),
        ("make", false, "alert loop"),
        ("sleep 30; gh run view", true, "alert loop"),
    ] {
        let mut chat = after_calls("");
        chat.limits.enforce = true;
        (1..=6).for_each(|second| chat.call(second, command, returns));
        assert_eq!(chat.verdict(20), verdict, "{command}");
        chat.add(7, EventKind::Reply(Reply::new("Done", true)));
        assert_eq!(chat.verdict(20), "leave");
    }
}
