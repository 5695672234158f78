//! What the adapters for a person's own coding tools share. This crate is internal to
//! session-warden: its API may change at any time.
//!
//! An adapter implements [`Tool`], which only knows the tool's files. [`Sessions`] makes a
//! [`Runtime`](warden_core::Runtime) of it, and serves the hooks.

mod accounts;
mod attribution;
mod history;
mod hooked;
pub mod hooks_file;
mod installer;
mod last_turn;
mod reading;
mod sessions;
mod tool;

pub use accounts::Homes;
pub use attribution::Attribution;
pub use hooked::added_context;
pub use hooks_file::{HookSet, HooksFile};
pub use installer::{AccountHooks, Backup, HooksInstaller};
pub use last_turn::LastTurn;
pub use reading::{TimeLimited, command_result, owners_prompt, read_anew};
pub use sessions::Sessions;
pub use tool::{Header, Latest, Tool, Transcript, process_since};
