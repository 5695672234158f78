//! The ways to look at a fleet: the dashboard, the board, the metrics, the overseer's status file
//! and tables in a terminal. This crate is internal to session-warden: its API may change at any time.

pub mod board;
pub mod metrics;
pub mod names;
pub mod overseer;
pub mod sessions;
pub mod table;
pub mod top;
