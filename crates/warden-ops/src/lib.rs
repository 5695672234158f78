//! The maintenance of a machine: the service, the doctor, clean-up, migration from the bash tool,
//! worktrees and MCP servers. This crate is internal to session-warden: its API may change at any
//! time.

pub mod bash;
pub mod cleanup;
pub mod crontab;
pub mod doctor;
pub mod mcp_servers;
pub mod migrate;
pub mod service;
pub mod worktrees;
