//! The processes and transcripts of Claude Code, for agents whose turns OpenClaw runs in it.

mod children;
mod transcripts;
mod unmarked;

pub use children::{Children, registry};
pub use transcripts::{Transcripts, Unbound, memory_folder};
pub use unmarked::mark_running;
