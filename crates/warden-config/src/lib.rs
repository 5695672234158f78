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

/// This installation of session-warden.
#[derive(Clone)]
pub struct Setup {
    /// Where its files are.
    pub folders: Folders,
    /// Its settings, and its environment.
    pub settings: Loaded,
    /// The path by which other programs should run it.
    pub program: PathBuf,

    /// The commands that it has.
    pub commands: Vec<String>,
    /// Gives the state of the plan's limits at a time, as the status lines have recorded it.
    pub plan_limits: Arc<dyn Fn(Timestamp) -> Vec<Limit> + Send + Sync>,
}

impl Setup {
    /// Whether this program has `command`.
    pub fn has_command(&self, command: &str) -> bool {
        self.commands.iter().any(|own| own == command)
    }
}
