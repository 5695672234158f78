//! The operator's tools. This crate is internal to session-warden: its API may change at any time.

mod folders;
pub mod log_file;
pub mod prices;
pub mod settings;
mod status_payload;

pub use folders::Folders;
pub use status_payload::StatusPayload;
