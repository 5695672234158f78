//! The demo's person, who works in Claude Code: a session of last week, and one of today that runs
//! into the 5-hour limit.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::{Result, Timestamp};
use warden_extract::claude::project_folder;
use warden_host::files;

use super::story::{Beat, claude_transcript};

const TODAYS_SESSION: &str = "5ad0c0de-0000-4000-8000-000000000000";
const OLD_SESSION: &str = "01d0c0de-0000-4000-8000-000000000000";
const CONTEXT_TOKENS: u64 = 118_000;
/// How long after the demo the 5-hour limit resets.
const RESETS_IN: Duration = Duration::from_mins(130);

/// The folder of the person's project.
pub fn project(home: &Path) -> PathBuf {
    home.join("shop")
}

fn transcript(home: &Path, session: &str) -> PathBuf {
    let folder = project_folder(&project(home).to_string_lossy());
    home.join(".claude/projects").join(folder).join(format!("{session}.jsonl"))
}

/// Writes the project and the transcripts of its two sessions under `home`.
pub fn lay_out(home: &Path, now: Timestamp) -> Result<()> {
    use Beat::{Limit, Reply, Tool, User};
    let last_week = [
        User("Should coupons be stored in the cookie or on the server?"),
        Reply("Store them on the server. A cookie can be edited to use a coupon twice."),
    ];
    let todos = json!({"todos": [
        {"content": "Keep the coupon on reload", "status": "completed"},
        {"content": "Refuse expired coupons", "status": "in_progress"},
    ]});
    let today = [
        User("The cart loses its coupon on reload. Fix it, but leave the API as it is."),
        Tool("Edit", json!({"file_path": "src/cart.ts"}), None),
        Reply("The cart now saves its coupon."),
        User("Good. Now refuse expired ones."),
        Tool("TodoWrite", todos, None),
        Tool("Bash", json!({"command": "npm test"}), Some("SUMMER24 was accepted")),
        Limit(now + RESETS_IN),
    ];
    let sessions: [(_, _, _, _, &[_]); 2] = [
        (OLD_SESSION, "Plan the discounts", Duration::from_hours(6 * 24), 31_000, &last_week),
        (TODAYS_SESSION, "Fix the cart's coupon", Duration::ZERO, CONTEXT_TOKENS, &today),
    ];
    for (id, title, age, tokens, beats) in sessions {
        let folder = project(home).to_string_lossy().into_owned();
        let common =
            json!({"sessionId": id, "cwd": folder, "entrypoint": "cli", "gitBranch": "main"});
        let title = json!({"type": "ai-title", "aiTitle": title, "sessionId": id});
        let lines = claude_transcript(beats, now - age, tokens, &common);
        files::write(&transcript(home, id), format!("{title}\n{lines}").as_bytes())?;
    }
    files::write(&project(home).join("src/cart.ts"), b"export const cart = { coupon: null };\n")?;
    files::write(&home.join(".config/session-warden/agent-paths.env"), b"~/shop* = shop\n")
        .map(drop)
}

/// What Claude Code gave its status line in the half hour before `now`, each with its time.
pub fn status_line_inputs(home: &Path, now: Timestamp) -> [(Timestamp, Value); 4] {
    [(30, 55), (20, 70), (10, 85), (2, 97)].map(|(minutes_ago, used)| {
        let tokens = CONTEXT_TOKENS - 600 * minutes_ago;
        let window = |used: u64, resets_in: Duration| {
            json!({"used_percentage": used, "resets_at": (now + resets_in).as_second()})
        };
        let input = json!({
            "session_id": TODAYS_SESSION,
            "transcript_path": transcript(home, TODAYS_SESSION).to_string_lossy(),
            "cwd": project(home).to_string_lossy(),
            "context_window": {
                "context_window_size": 200_000,
                "current_usage": {"input_tokens": tokens},
                "used_percentage": tokens / 2000,
            },
            "rate_limits": {
                "five_hour": window(used, RESETS_IN),
                "seven_day": window(41, Duration::from_hours(80)),
            },
        });
        (now - Duration::from_mins(minutes_ago), input)
    })
}

/// What Claude Code gave its hook when the limit stopped today's session.
pub fn limit_hook_input(home: &Path) -> Value {
    json!({
        "session_id": TODAYS_SESSION,
        "transcript_path": transcript(home, TODAYS_SESSION).to_string_lossy(),
        "cwd": project(home).to_string_lossy(),
        "hook_event_name": "StopFailure",
        "error": "rate_limit",
        "last_assistant_message": super::story::LIMIT_MESSAGE,
    })
}
