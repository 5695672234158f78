//! The demo's example of a person's own Claude Code session. Its context is nearly full, but the
//! supervisor only observes it.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use warden_core::{Result, Timestamp};
use warden_extract::claude::project_folder;
use warden_host::files;

use super::story::{Beat, claude_transcript};

const SESSION: &str = "5ad0c0de-0000-4000-8000-000000000000";

pub fn lay_out(home: &Path, now: Timestamp) -> Result<()> {
    let beats = [
        Beat::User("Why does the cart lose its coupon on reload?"),
        Beat::Tool("Read", json!({"file_path": "src/cart.ts"}), None),
        Beat::Tool("Bash", json!({"command": "npm test cart"}), Some("coupon: expected SAVE10")),
        Beat::Tool("Edit", json!({"file_path": "src/cart.ts"}), None),
        Beat::Reply("The coupon was never saved with the cart. It is now."),
    ];
    let folder = home.join("shop").to_string_lossy().into_owned();
    let common =
        json!({"sessionId": SESSION, "cwd": folder, "entrypoint": "cli", "gitBranch": "main"});
    let transcript = claude_transcript(&beats, now - Duration::from_secs(20), 158_000, &common);
    let project = home.join(".claude/projects").join(project_folder(&folder));
    files::write(&project.join(format!("{SESSION}.jsonl")), transcript.as_bytes())?;
    files::write(&home.join(".config/session-warden/agent-paths.env"), b"~/shop* = shop\n")
        .map(drop)
}
