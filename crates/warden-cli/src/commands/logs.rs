//! The `logs` command, which prints the end of the log and can follow it.

use serde_json::json;
use warden_app::App;
use warden_app::commands::logs;

use crate::output::{Done, say, say_json, warn};

pub fn run(app: &App, count: usize, follow: bool, json: bool) -> Done {
    let log = &app.settings.log;
    let lines = log.tail(count)?;
    if json && !follow {
        return say_json(&json!({"path": log.path, "lines": lines}));
    } else if !log.path.exists() {
        warn(&format!("nothing has been logged to {} yet", log.path.display()));
    }
    let print = |line: &str| if json { say(&json!({"line": line}).to_string()) } else { say(line) };
    lines.iter().try_for_each(|line| print(line))?;
    if follow { logs::follow(&log.path, print) } else { Ok(()) }
}
