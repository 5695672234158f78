pub mod config;
pub mod extract;
pub mod history;
pub mod install;
pub mod logs;
pub mod rotate;
pub mod run;
pub mod scan;
pub mod status;

use serde_json::json;
use warden_core::Problem;

use crate::app::App;
use crate::output::{Done, say, say_json, warn};

pub fn version(json: bool) -> Done {
    let version = env!("CARGO_PKG_VERSION");
    if json {
        say_json(&json!({"version": version}))
    } else {
        say(&format!("session-warden {version}"))
    }
}

/// Adds the lack of any runtime to `problems`, and tells of them all.
fn report_problems(app: &App, problems: &mut Vec<Problem>) {
    problems.extend(app.ensure_runtime().err().map(|error| Problem::new(None, &error)));
    problems.iter().for_each(|problem| warn(&problem.message));
}

/// A chat's key without the part that only repeats its agent.
fn short_channel(key: &warden_core::SessionKey) -> &str {
    key.channel.strip_prefix(&format!("agent:{}:", key.agent)).unwrap_or(&key.channel)
}
