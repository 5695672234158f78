//! One module for each command or group of commands. It defines the arguments, calls `warden-app`
//! or a supervisor or guard that the app builds, and prints the result.

pub mod burn;
pub mod calibrate;
pub mod chat;
pub mod config;
pub mod demo;
pub mod doctor;
pub mod extract;
pub mod fleet;
pub mod forget;
pub mod handoff;
pub mod health;
pub mod history;
pub mod install;
pub mod jobs;
pub mod learn;
pub mod logs;
pub mod migrate;
pub mod notes;
pub mod oversee;
pub mod overview;
pub mod own;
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

use crate::output::{Done, say, say_json};

pub fn version(json: bool) -> Done {
    let version = env!("CARGO_PKG_VERSION");
    if json {
        say_json(&json!({"version": version}))
    } else {
        say(&format!("session-warden {version}"))
    }
}
