use std::time::Duration;

use super::*;
use crate::*;

const BROKEN: &str = "API Error: 400 prompt is too long";
const START: i64 = 1_798_000_000;

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(START + seconds).unwrap()
}

/// A chat whose last turn started or ended at second 0.
pub struct Chat {
    pub state: SessionState,
    pub vitals: Vitals,
    pub remedies: Remedies,
    pub limits: Limits,
    sleeps: Vec<Sleep>,
    watching_since: i64,
}

impl Chat {
    pub fn new(activity: Activity) -> Self {
        Self {
            state: SessionState::new(
                SessionKey::new("a", "c"),
                Mark::new("1", "1"),
                activity,
                at(0),
            ),
            vitals: Vitals::default(),
            remedies: Remedies::default(),
            limits: Limits::default(),
            sleeps: Vec::new(),
            watching_since: -10,
        }
    }

    fn bloated() -> Self {
        let mut chat = Self::new(Activity::Idle);
        chat.state.context_tokens = Some(2_000_001);
        chat
    }

    fn failed(error: &str) -> Self {
        Self::new(Activity::Failed(Failure::new(None, error)))
    }

    pub fn add(&mut self, second: i64, kind: EventKind) {
        self.vitals.add(&Event::new(Some(at(second)), kind));
    }

    pub fn call(&mut self, second: i64, input: &str, returns: bool) {
        let id = second.to_string();
        let call = ToolCall::new(&id, "Bash", Intent::Command(input.into()), input);
        self.add(second, EventKind::ToolCall(call));
        if returns {
            self.add(second, EventKind::ToolResult(ToolResult::new(&id, false, "")));
        }
    }

    pub fn evidence(&self) -> Evidence<'_> {
        let mut seen = Evidence::new(&self.state, &self.vitals, at(self.watching_since));
        seen.remedies = self.remedies.clone();
        seen.sleeps = &self.sleeps;
        seen
    }

    pub fn verdict(&self, second: i64) -> String {
        brief(decide(&self.evidence(), &self.limits, at(second)))
    }
}

fn brief(decision: Decision) -> String {
    match decision.verdict {
        Verdict::Leave => "leave".into(),
        Verdict::Act(action, found) => format!("{} {}", action.as_str(), found.reason.as_str()),
        Verdict::Hold(gate, _) => format!("hold {gate:?}"),
        Verdict::Alert(found) => format!("alert {}", found.reason.as_str()),
    }
}

#[test]
fn size_limits_are_strict_and_the_first_match_wins() {
    let mut chat = Chat::new(Activity::Idle);
    chat.state.context_window = Some(200_000);
    chat.state.context_tokens = Some(150_000);
    chat.state.turns = Some(500);
    chat.state.compactions = Some(10);
    assert_eq!(chat.verdict(60), "leave");
    chat.state.context_tokens = Some(150_001);
    assert_eq!(chat.verdict(60), "rotate context");
    chat.state.compactions = Some(11);
    assert_eq!(chat.verdict(60), "rotate compactions");
    chat.state.turns = Some(501);
    assert_eq!(chat.verdict(60), "rotate turns");
    chat.state.context_tokens = Some(2_000_001);
    assert_eq!(chat.verdict(60), "rotate tokens");
}

#[test]
fn a_bloated_chat_is_rotated_only_once_it_is_idle() {
    let mut chat = Chat::bloated();
    assert_eq!(chat.verdict(59), "hold Busy");
    assert_eq!(decide(&chat.evidence(), &chat.limits, at(1)).look_again, Some(at(60)));
    chat.state.activity = Activity::Running;
    assert_eq!(chat.verdict(300), "hold Busy");
}

#[test]
fn stale_figures_of_a_fresh_chat_count_for_nothing() {
    let mut chat = Chat::bloated();
    chat.state.activity = Activity::Fresh;
    assert_eq!((chat.verdict(600).as_str(), chat.evidence().tokens()), ("leave", 0));
}

#[test]
fn a_failed_turn_is_repaired_between_two_minutes_and_two_hours() {
    let chat = Chat::failed(BROKEN);
    assert_eq!(chat.verdict(119), "hold Grace");
    assert_eq!(chat.verdict(120), "rotate failed");
    assert_eq!(chat.verdict(7200), "rotate failed");
    assert_eq!(chat.verdict(7201), "alert unanswered");
}

#[test]
fn what_broke_long_before_the_first_run_is_left_alone() {
    for mut chat in [Chat::failed(""), Chat::failed("429"), Chat::new(Activity::Running)] {
        chat.watching_since = 90 * 86_400;
        assert_eq!(chat.verdict(90 * 86_400), "leave");
    }
}

#[test]
fn an_outside_cause_keeps_the_session_and_retries_with_growing_gaps() {
    let mut chat = Chat::failed("API Error: 529 Overloaded");
    chat.state.context_tokens = Some(3_000_000);
    assert_eq!(chat.verdict(599), "alert outside");
    assert_eq!(chat.verdict(600), "wake outside");
    chat.remedies = Remedies { last_remedy: Some(at(600)), in_a_row: 1, ..Remedies::default() };
    chat.state.updated_at = at(601);
    assert_eq!(chat.verdict(1800), "alert outside");
    assert_eq!(chat.verdict(1801), "wake outside");
}

#[test]
fn the_history_supplies_a_cause_and_a_reset_time_that_the_runtime_left_out() {
    let mut chat = Chat::failed("");
    let mut limit = Failure::new(Some(429), "You've hit your 5-hour limit");
    limit.clears_at = Some(at(15_000));
    chat.add(-5, EventKind::Prompt(Prompt::new("hello")));
    chat.add(0, EventKind::ApiError(Failure::new(None, "exited with code 1")));
    chat.add(-1, EventKind::ApiError(limit));
    assert_eq!(chat.verdict(15_000), "alert outside");
    assert_eq!(chat.verdict(15_030), "wake outside");
    chat.add(1, EventKind::Prompt(Prompt::new("a later turn")));
    assert_eq!(chat.verdict(200), "wake unexplained");
}

#[test]
fn a_zombie_needs_a_missing_process_and_a_long_silence() {
    let mut chat = Chat::new(Activity::Running);
    chat.state.process = Liveness::Gone;
    assert_eq!(chat.verdict(599), "leave");
    assert_eq!(chat.verdict(600), "rotate zombie");
    chat.add(0, EventKind::Prompt(Prompt::new("hello")));
    assert_eq!(chat.verdict(800), "leave");
    assert_eq!(chat.verdict(1801), "rotate zombie");
    for process in [Liveness::Alive(7), Liveness::Unknown, Liveness::NotExpected] {
        chat.state.process = process;
        assert_eq!(chat.verdict(1801), "abort stall");
    }
    chat.state.activity = Activity::Idle;
    chat.state.process = Liveness::Gone;
    assert_eq!(chat.verdict(1801), "leave");
}

#[test]
fn an_open_call_excuses_silence_for_a_bounded_time() {
    let mut chat = Chat::new(Activity::Running);
    assert_eq!((chat.verdict(900), chat.verdict(901)), ("leave".into(), "abort stall".into()));
    chat.call(0, "make", false);
    assert_eq!((chat.verdict(3600), chat.verdict(3601)), ("leave".into(), "abort stall".into()));
}

#[test]
fn a_subagent_makes_progress_and_a_retry_does_not() {
    let mut chat = Chat::new(Activity::Running);
    chat.add(800, EventKind::Retry(Failure::new(None, "timed out")));
    assert_eq!(chat.verdict(901), "abort stall");
    let mut reply = Event::new(Some(at(800)), EventKind::Reply(Reply::new("hm", false)));
    reply.in_subagent = true;
    chat.vitals.add(&reply);
    assert_eq!(chat.verdict(901), "leave");
}

#[test]
fn sleep_counts_toward_no_stall_and_no_age() {
    let night = vec![Sleep::new(at(100), at(30_000))];
    let mut chat = Chat::new(Activity::Running);
    chat.sleeps.clone_from(&night);
    assert_eq!(chat.verdict(30_100), "leave");
    let mut chat = Chat::failed(BROKEN);
    chat.sleeps = night;
    assert_eq!(chat.verdict(30_100), "rotate failed");
}

#[test]
fn gates_hold_a_due_remedy() {
    let mut chat = Chat::failed(BROKEN);
    chat.remedies.last_rotation = Some(at(-100));
    assert_eq!(
        (chat.verdict(499), chat.verdict(500)),
        ("hold Cooldown".into(), "rotate failed".into())
    );
    chat.remedies.last_remedy = Some(at(-100));
    chat.remedies.in_a_row = 3;
    assert_eq!(chat.verdict(500), "hold BackOff");
    let manual = decide_manual(&chat.evidence(), "", &chat.limits, at(500));
    assert_eq!(brief(manual), "rotate manual");
    chat.add(-50, EventKind::Reply(Reply::new("it worked once", true)));
    assert_eq!(chat.verdict(500), "rotate failed");
    chat.state.declared = false;
    assert_eq!(chat.verdict(500), "hold Undeclared");
}

#[test]
fn rotating_a_chat_that_starts_above_its_limit_does_not_help() {
    let mut chat = Chat::bloated();
    chat.remedies = Remedies { last_remedy: Some(at(-900)), in_a_row: 3, ..Remedies::default() };
    chat.add(0, EventKind::Reply(Reply::new("done", true)));
    assert_eq!(chat.verdict(60), "rotate tokens");
    chat.add(0, EventKind::Usage(Usage { input: 2_000_001, ..Usage::default() }));
    assert_eq!(chat.verdict(60), "hold BackOff");
}

#[test]
fn a_clock_that_was_set_back_does_not_freeze_a_chat() {
    let mut chat = Chat::bloated();
    chat.remedies.last_rotation = Some(time::after(at(0), Duration::from_secs(86_400)));
    assert_eq!(chat.verdict(60), "rotate tokens");
}

#[test]
fn the_breaker_needs_more_than_ten_and_more_than_half() {
    assert!(breaker_trips(11, 21));
    assert!(!breaker_trips(10, 10));
    assert!(!breaker_trips(11, 22));
}

#[test]
fn a_window_that_a_request_has_outgrown_rotates_nothing() {
    let mut chat = Chat::new(Activity::Idle);
    chat.state.set_window(Some((200_000, WindowSource::Table)));
    chat.add(0, EventKind::Usage(Usage { input: 160_000, ..Usage::default() }));
    assert_eq!(chat.verdict(60), "rotate context");
    chat.add(0, EventKind::Usage(Usage { input: 210_000, ..Usage::default() }));
    assert_eq!((chat.verdict(60).as_str(), chat.evidence().window()), ("leave", None));
}

#[test]
fn a_compaction_or_a_nearly_full_context_excuses_silence_for_a_bounded_time() {
    for (tokens, compacting, allowed) in
        [(149_000, false, 900), (150_000, false, 3600), (9, true, 3600)]
    {
        let mut chat = Chat::new(Activity::Running);
        chat.state.context_tokens = Some(tokens);
        chat.state.context_window = Some(200_000);
        chat.state.compacting = compacting;
        assert_ne!(chat.verdict(allowed), "abort stall");
        assert_eq!(chat.verdict(allowed + 1), "abort stall");
    }
}

#[test]
fn a_chat_in_an_unknown_state_is_neither_idle_nor_stalled() {
    let mut chat = Chat::bloated();
    chat.state.activity = Activity::Unknown;
    assert_eq!([chat.verdict(600), chat.verdict(6000)], ["leave"; 2]);
}
