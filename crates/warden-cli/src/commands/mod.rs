pub mod burn;
pub mod calibrate;
pub mod claude;
pub mod config;
pub mod doctor;
pub mod extract;
mod find;
pub mod fleet;
pub mod forget;
pub mod handoff;
pub mod health;
pub mod history;
pub mod install;
pub mod jobs;
pub mod learn;
pub mod logs;
pub mod manuals;
pub mod migrate;
pub mod notes;
pub mod oversee;
pub mod pause;
pub mod recall;
pub mod rotate;
pub mod rules;
pub mod run;
pub mod scan;
pub mod status;
pub mod undo;
pub mod upkeep;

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

fn warn_of_unknown_agents(app: &App, survey: &warden_supervisor::Survey) {
    let named = &app.settings.config.supervisor.agents;
    warden_ops::doctor::agents_without_chats(survey, named).for_each(|finding| warn(&finding));
}

/// Adds the lack of any runtime to `problems`, and tells of them all.
fn report_problems(app: &App, problems: &mut Vec<Problem>) {
    problems.extend(app.ensure_runtime().err().map(|error| Problem::new(None, &error)));
    problems.iter().for_each(|problem| warn(&problem.message));
}
