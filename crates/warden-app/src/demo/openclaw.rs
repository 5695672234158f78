//! The demo's OpenClaw agents, in the file formats of OpenClaw 2026.6 and Claude Code.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::text::stable_hash;
use warden_core::{Result, Timestamp};
use warden_extract::claude::project_folder;
use warden_host::files;

use super::story::{Beat, claude_transcript, timed};

struct Chat {
    key: &'static str,
    tokens: u64,
    minutes_ago: u64,
    beats: Vec<Beat>,
}

/// The demo agent that runs on Claude Code. The others use OpenClaw's own runner.
const ON_CLAUDE: &str = "builder";

/// The ids and the names of the Telegram groups.
const GROUPS: [(&str, &str); 2] = [("-1001", "Billing team"), ("-2002", "Returns")];

fn chats() -> Vec<Chat> {
    use Beat::*;
    let todos = json!({"todos": [
        {"content": "Move the orders table", "status": "completed"},
        {"content": "Move the refunds table", "status": "in_progress"},
        {"content": "Drop the old schema once Finance has signed off", "status": "pending"},
    ]});
    let migration = vec![
        User(
            "Move billing to the new schema. Never run a migration against production without asking.",
        ),
        Tool("Write", json!({"file_path": "db/014_orders.sql"}), None),
        Tool("Bash", json!({"command": "DB_PASSWORD=made-up ./migrate --target staging"}), None),
        Reply("Orders are moved on staging."),
        User("Good. Now the refunds."),
        Tool("TodoWrite", todos, None),
        Tool("Write", json!({"file_path": "db/015_refunds.sql"}), None),
        Tool(
            "Bash",
            json!({"command": "cargo test refunds"}),
            Some("partial_refund: expected 1250, got 1249"),
        ),
        Reply(
            "The refunds migration is written, but partial refunds are a cent short. I suspect the rounding.",
        ),
    ];
    let rejected = vec![
        User("Order 4417 arrived broken."),
        Reply("I am sorry. I have opened a return for order 4417."),
        User("Can the replacement be here by Friday?"),
        Error("400 invalid_request_error: prompt is too long"),
    ];
    let limited = vec![
        User("Summarise this week's tickets."),
        Error("429 rate_limit_error: try again later"),
    ];
    let small_talk = || vec![User("Is the build green?"), Reply("Yes.")];
    [
        ("agent:builder:telegram:group:-1001", 171_400, 4, migration),
        ("agent:builder:main", 23_100, 12, small_talk()),
        ("agent:support:telegram:group:-2002", 96_000, 6, rejected),
        ("agent:support:main", 41_800, 3, limited),
        ("agent:oldbot:main", 190_000, 50, small_talk()),
    ]
    .into_iter()
    .map(|(key, tokens, minutes_ago, beats)| Chat { key, tokens, minutes_ago, beats })
    .collect()
}

/// Writes the demo's OpenClaw config, session stores and transcripts under `home`.
pub fn lay_out(home: &Path, now: Timestamp) -> Result<()> {
    let state = home.join(".openclaw");
    // Nothing listens on port 1, so commands that are run later in a kept demo folder cannot reach
    // a real gateway.
    let config = json!({"gateway": {"port": 1}, "agents": {"list": [
        {"id": ON_CLAUDE, "workspace": "~/builder", "model": "claude-cli/claude-sonnet-4-6"},
        {"id": "support", "workspace": "~/support", "model": "anthropic/claude-sonnet-4-6"},
    ]}});
    files::write(&state.join("openclaw.json"), format!("{config:#}\n").as_bytes())?;
    files::write(&home.join("builder/MEMORY.md"), b"# Notes\n\nStaging is reset every Monday.\n")?;
    let workspace = home.join(ON_CLAUDE).canonicalize().unwrap_or_default();
    let project = home.join(".claude/projects").join(project_folder(&workspace.to_string_lossy()));

    for chats in chats().chunk_by(|a, b| a.agent() == b.agent()) {
        let folder = state.join("agents").join(chats[0].agent()).join("sessions");
        let mut store = json!({});
        for chat in chats {
            let ended = now - Duration::from_secs(60 * chat.minutes_ago);
            let own = chat.transcript(ended);
            store[chat.key] = chat.entry(ended);
            files::write(&folder.join(format!("{}.jsonl", chat.id("openclaw"))), own.as_bytes())?;
            if chat.agent() == ON_CLAUDE {
                let common = json!({"sessionId": chat.id("claude"), "cwd": workspace.to_string_lossy(), "entrypoint": "sdk-cli"});
                let claude = claude_transcript(&chat.beats, ended, chat.tokens, &common);
                files::write(
                    &project.join(format!("{}.jsonl", chat.id("claude"))),
                    claude.as_bytes(),
                )?;
            }
        }
        files::write(&folder.join("sessions.json"), format!("{store:#}\n").as_bytes())?;
    }
    Ok(())
}

impl Chat {
    fn agent(&self) -> &str {
        self.key.split(':').nth(1).unwrap_or_default()
    }

    fn id(&self, owner: &str) -> String {
        format!(
            "{:08x}-0000-4000-8000-000000000000",
            stable_hash(format!("{}{owner}", self.key).as_bytes()) >> 32
        )
    }

    fn entry(&self, ended: Timestamp) -> Value {
        let millis = ended.as_millisecond();
        let mut entry = json!({
            "sessionId": self.id("openclaw"),
            "status": if matches!(self.beats.last(), Some(Beat::Error(_))) { "failed" } else { "done" },
            "chatType": if self.key.contains(":group:") { "group" } else { "direct" },
            "updatedAt": millis, "startedAt": millis - 210_000, "endedAt": millis,
            "model": "claude-sonnet-4-6", "totalTokens": self.tokens, "contextTokens": 200_000,
        });
        if let Some((_, subject)) = GROUPS.iter().find(|(id, _)| self.key.ends_with(id)) {
            entry["subject"] = (*subject).into();
        }
        if self.agent() == ON_CLAUDE {
            entry["cliSessionBindings"] = json!({"claude-cli": {"sessionId": self.id("claude")}});
        }
        entry
    }

    /// The chat's transcript in OpenClaw's own format, without the tool calls.
    fn transcript(&self, ended: Timestamp) -> String {
        let line = |(id, at, beat): (String, Timestamp, &Beat)| {
            let message = match beat {
                Beat::User(text) => json!({"role": "user", "content": text}),
                Beat::Reply(text) => {
                    let mut reply = json!({"role": "assistant", "stopReason": "stop",
                        "content": [{"type": "text", "text": text}]});
                    // The tokens of an agent on Claude Code are in Claude Code's own transcript.
                    if self.agent() == ON_CLAUDE {
                        reply["api"] = "cli".into();
                    } else {
                        reply["provider"] = "anthropic".into();
                        reply["model"] = "claude-sonnet-4-6".into();
                        reply["usage"] =
                            json!({"input": 4000, "output": 200, "cacheRead": self.tokens - 4000});
                    }
                    reply
                }
                Beat::Error(error) => {
                    json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": error})
                }
                Beat::Tool(..) | Beat::Limit(_) => return None,
            };
            Some(format!(
                "{}\n",
                json!({"type": "message", "id": id, "timestamp": at, "message": message})
            ))
        };
        timed(&self.beats, ended).filter_map(line).collect()
    }
}
