//! What the commands of session-warden do. This crate is internal to it: its API may change at any
//! time.
//!
//! An [`App`] holds the settings, and builds the supervisors, guards and services from them. Each
//! module of [`commands`] does the work of one command and returns the result. Nothing here prints,
//! parses arguments or knows an adapter: those come from the [`Frontend`].

mod app;
pub mod commands;
pub mod daemon;
pub mod demo;

pub mod hook;
mod logging;
mod period;

pub use app::{App, Frontend, HORIZON, here, mcp_servers, rate_guard};

pub use logging::local_time;
