//! The logic of session-warden's commands. This crate is internal to session-warden: its API may
//! change at any time.
//!
//! An [`App`] holds the settings, and builds the supervisors, guards and services from them. Each
//! module of [`commands`] does the work of a command, or of a few related ones, and returns the
//! result. This crate does not print, parse the command line or depend on an adapter. The
//! [`Frontend`] supplies the adapters and the ways to show output.

mod app;
pub mod commands;
pub mod daemon;
pub mod demo;
pub mod hook;
mod logging;
mod period;

pub use app::{App, Frontend, HORIZON, accounts, find, here, mcp_servers, rate_guard};

pub use logging::local_time;
