//! Turns that are more than a prompt and a reply: goals, questions, refusals and side chats.

use std::fs;

use serde_json::json;
use warden_tests::{files_under, fixture};

use super::{CODEX, CODEX_DAY, GEMINI, OPENCODE, assert_lacks};
use crate::{Warden, assert_has};

const MET: &str = "01a2d0d4-68e8-7e80-bc52-45f9f1a16cee";
const AT_A_LIMIT: &str = "01a2d0d4-83ff-78a3-9bb1-09b9ba0367ea";
const PAUSED: &str = "01a2d0d1-3e50-78d1-a522-c11685e3214f";

fn with_goals() -> Warden {
    let warden = Warden::with_coding_tools();
    for (name, bytes) in files_under(&fixture("codex/goals")) {
        fs::write(warden.home.join(CODEX_DAY).join(name), bytes).unwrap();
    }
    warden
}

impl Warden {
    /// Cuts the rollout of the thread `id` after the first line that has `text`.
    fn cut_rollout_after(&self, id: &str, text: &str) {
        let whole = self.home.read(self.rollout(id));
        let at = whole.find(text).unwrap();
        fs::write(self.rollout(id), &whole[..=at + whole[at..].find('\n').unwrap()]).unwrap();
    }

    fn load_thread(&self, id: &str) -> impl Sized + use<> {
        warden_host::Lock::take(&self.home.join(format!(".codex/thread-writer-locks/{id}.lock")))
            .unwrap()
    }
}

#[test]
fn a_codex_goal_is_handed_on_until_it_is_met_paused_or_cleared() {
    let warden = with_goals();
    assert_lacks(&(warden.handoff(MET) + &warden.handoff(PAUSED)), &["Standing goal"]);
    assert_has(&warden.handoff(AT_A_LIMIT), &["Standing goal: port all 40 modules"]);

    let goals = rusqlite::Connection::open(warden.home.join(".codex/goals_1.sqlite")).unwrap();
    let row = format!("'{AT_A_LIMIT}' AS thread_id, 'usage_limited' AS status");
    goals.execute_batch(&format!("CREATE TABLE thread_goals AS SELECT {row}")).unwrap();
    assert_has(&warden.handoff(AT_A_LIMIT), &["Standing goal"]);
    goals.execute_batch("DELETE FROM thread_goals").unwrap();
    assert_lacks(&warden.shop(&["resume", "--session", AT_A_LIMIT]), &["Standing goal"]);
}

#[test]
fn a_turn_that_a_codex_goal_started_runs_until_it_is_stopped() {
    let warden = with_goals();
    let _loaded = warden.load_thread(PAUSED);
    warden.cut_rollout_after(PAUSED, "turn_aborted");
    assert_eq!(warden.session(PAUSED)["status"], "killed");
    warden.cut_rollout_after(PAUSED, "task_started");
    assert_eq!(warden.session(PAUSED)["status"], "running");
}

#[test]
fn a_codex_thread_that_asks_a_question_waits_and_its_handoff_has_the_question() {
    let warden = Warden::with_coding_tools();
    let _loaded = warden.load_thread(CODEX);
    warden.cut_rollout_after(CODEX, "UserMessage");
    let asked = json!({"questions": [{"id": "db", "question": "Which database?"}]}).to_string();
    let call = json!({"type": "function_call", "name": "request_user_input", "arguments": asked, "call_id": "c"});
    let line =
        json!({"timestamp": "2026-12-30T05:51:44Z", "type": "response_item", "payload": call});
    fs::write(
        warden.rollout(CODEX),
        format!("{}{line}\n", warden.home.read(warden.rollout(CODEX))),
    )
    .unwrap();
    assert_eq!(warden.session(CODEX)["waitingFor"], "an answer");
    assert_has(&warden.handoff(CODEX), &["Which database?"]);
}

#[test]
fn a_side_chat_and_a_scripts_run_come_after_the_persons_main_work() {
    let warden = Warden::with_coding_tools();
    fs::remove_dir_all(warden.home.join(".gemini")).unwrap();
    let taken = || warden.shop_json(&["continue", "-n"])["session"].clone();
    assert_eq!(taken(), CODEX);
    let side = warden.home.read(warden.rollout(CODEX)).replacen(
        r#""thread_source":"user""#,
        r#""thread_source":"tui_side_chat""#,
        1,
    );
    fs::write(warden.rollout(CODEX), side).unwrap();
    assert_eq!(taken(), OPENCODE);
    warden.home.change_opencode(r#"UPDATE session SET permission = '[{"permission":"question","pattern":"*","action":"deny"}]'"#);
    assert_eq!(taken(), CODEX);
}

#[test]
fn an_answer_to_gemini_is_handed_on_and_its_own_notice_is_not() {
    let warden = Warden::with_coding_tools();
    let path = ".gemini/tmp/shop/chats/session-2026-12-30T05-43-55b0d679.jsonl";
    let response = json!({"response": {"output": r#"{"answers":{"0":"SQLite"}}"#}});
    let call = json!({"id": "ask", "name": "ask_user", "args": {"questions": [{"question": "Which database?"}]}, "status": "success", "result": [{"functionResponse": response}]});
    let notice = "[The previous response was interrupted before it completed.]";
    let line = json!({"id": "m", "timestamp": "2026-12-30T05:45:00Z", "type": "gemini", "content": notice, "toolCalls": [call]});
    warden.home.write(path, &format!("{}{line}\n", warden.home.read(path)));
    assert_has(&warden.handoff(GEMINI), &["Which database?", "SQLite"]);
    assert_lacks(&warden.handoff(GEMINI), &[notice]);
}

#[test]
fn in_opencode_a_refusal_ends_the_turn_and_the_persons_command_begins_none() {
    let warden = Warden::with_coding_tools();
    let add = |id: &str, at: i64, finish: &str, state: serde_json::Value| {
        let finish = Some(finish).filter(|finish| !finish.is_empty());
        let message = json!({"role": "assistant", "time": {"created": at, "completed": at}, "finish": finish});
        let part = json!({"type": "tool", "tool": "bash", "callID": id, "state": state});
        warden.home.change_opencode(&format!(
            "INSERT INTO message VALUES ('{id}', '{OPENCODE}', {at}, {at}, '{message}');
            INSERT INTO part VALUES ('{id}', '{id}', '{OPENCODE}', {at}, {at}, '{part}')"
        ));
    };
    add(
        "mine",
        1_798_609_600_000,
        "",
        json!({"status": "completed", "input": {"command": "echo mine"}}),
    );
    assert_eq!(warden.session(OPENCODE)["status"], "failed");
    let error = "The user rejected permission to use this specific tool call.";
    add(
        "refused",
        1_798_609_601_000,
        "tool-calls",
        json!({"status": "error", "input": {"command": "rm -r data"}, "error": error}),
    );
    assert_has(&warden.handoff(OPENCODE), &["refusing bash rm -r data"]);
    assert_lacks(&warden.handoff(OPENCODE), &["echo mine", "Answer the messages below"]);
}
