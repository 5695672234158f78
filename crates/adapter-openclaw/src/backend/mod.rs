//! Claude Code behind a CLI-backed agent: its processes and its transcripts.

mod children;
mod transcripts;
mod unmarked;

pub use children::{Children, registry};
pub use transcripts::{Transcripts, Unbound, memory_folder};
pub use unmarked::mark_running;
