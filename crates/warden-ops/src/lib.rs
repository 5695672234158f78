//! The operator's tools. This crate is internal to session-warden: its API may change at any time.

pub mod bash;
pub mod board;
pub mod cleanup;
mod crontab;
pub mod doctor;
mod folders;
pub mod log_file;
pub mod mcp_servers;
pub mod metrics;
pub mod migrate;
pub mod overseer;
pub mod prices;
pub mod service;
pub mod settings;
mod status_payload;
pub mod top;
pub mod worktrees;

use std::path::PathBuf;

pub use folders::Folders;
pub use status_payload::StatusPayload;

/// This installation of session-warden.
#[derive(Clone)]
pub struct Setup {
    /// Where its files are.
    pub folders: Folders,
    /// Its settings, and its environment.
    pub settings: settings::Loaded,
    /// The path by which other programs should run it.
    pub program: PathBuf,

    /// The commands that it has.
    pub commands: Vec<String>,
}
