//! The settings and the folders of session-warden. This crate is internal to it: its API may change
//! at any time.
//!
//! Each setting is declared once, in the [`Catalog`]. [`load`] reads them from layers of files and
//! variables, and [`set`] edits one in place.

pub mod bash;
mod catalog;
mod config;
mod folders;
mod inherited;
mod layers;
mod log_file;
pub mod prices;
mod retired;
mod shell;
mod toml_file;
mod value;

use std::path::PathBuf;
use std::sync::Arc;

use warden_burn::quota::Limit;
use warden_core::Timestamp;

pub use catalog::Catalog;
pub use config::{Config, OverseerConfig, WorktreeConfig};
pub use folders::Folders;
pub use inherited::Remark;
pub use layers::{Loaded, Shown, load};
pub use log_file::LogFile;
pub use toml_file::{line_at, reset, set, unset, with_values};
pub use value::{address, length};

/// A description of this installation of session-warden: its folders, settings and executable.
#[derive(Clone)]
pub struct Setup {
    /// The folders that hold session-warden's files.
    pub folders: Folders,
    /// The loaded settings and environment.
    pub settings: Loaded,
    /// The path that other programs should use to run session-warden.
    pub program: PathBuf,

    /// The names of the subcommands that this program has.
    pub commands: Vec<String>,
    /// Returns the state of the plan's limits at a given time, from what the status lines have
    /// recorded.
    pub plan_limits: Arc<dyn Fn(Timestamp) -> Vec<Limit> + Send + Sync>,
}

impl Setup {
    /// Whether this program has `command`.
    pub fn has_command(&self, command: &str) -> bool {
        self.commands.iter().any(|own| own == command)
    }
}
