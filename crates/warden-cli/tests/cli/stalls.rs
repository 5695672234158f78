use serde_json::json;
use warden_core::Timestamp;
use warden_tests::{JSON, SQLITE};

use crate::{Warden, text};

const CHAT: &str = "agent:alpha:discord:channel:1001";

impl Warden {
    fn would_abort(&self) -> Vec<String> {
        let actions = self.json(&["reap-stalls", "-n"])["actions"].as_array().unwrap().clone();
        actions.iter().map(|action| text(&action["channel"]).to_owned()).collect()
    }
}

#[test]
fn a_turn_that_the_gateway_began_anew_in_another_claude_session_is_at_work() {
    for version in [JSON, SQLITE] {
        let warden = Warden::at(version, "busy", 1000);
        assert!(warden.would_abort().contains(&CHAT.into()));
        let now: i64 = warden.variables[0].1.parse().unwrap();
        let retry = |prompt: &str| {
            let at = Timestamp::from_second(now - 20).unwrap();
            let line = json!({"type": "user", "timestamp": at, "message": {"role": "user", "content": prompt}});
            warden.home.write(
                ".claude/projects/-home-dev--openclaw-workspace-alpha/retry.jsonl",
                &format!("{line}\n"),
            );
            warden.would_abort().contains(&CHAT.into())
        };
        assert!(
            retry("A person's own work in the same folder") && !retry("LAB_HANG h2"),
            "{version}"
        );
    }
}

#[test]
fn a_turn_whose_transcripts_are_out_of_sight_is_only_reported() {
    let warden = Warden::at(JSON, "busy", 1000);
    std::fs::remove_dir_all(warden.home.join(".claude/projects")).unwrap();
    assert_eq!(warden.would_abort(), ["agent:beta:hang"]);
    assert!(warden.ok(&["scan", "-n"]).contains("the stall is only reported"));

    let config = warden.home.read(".openclaw/openclaw.json");
    warden.home.write(".openclaw/openclaw.json", &config.replace("mock/", "google-gemini-cli/"));
    assert_eq!(warden.would_abort(), [""; 0]);
}
