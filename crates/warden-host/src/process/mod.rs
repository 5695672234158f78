//! Finding the user's processes, and signalling one only after it has proved who it is.

#[cfg(target_os = "linux")]
mod linux;

use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use linux::{Signal, Verified};
use warden_core::{Env, Liveness};

/// What tells a process from a later one with the same id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Its id.
    pub pid: u32,
    /// When it started, in clock ticks since boot.
    pub start_ticks: u64,
    /// The user that owns it.
    pub uid: u32,
    /// Its command line, which names the session that it serves.
    pub cmdline: Vec<String>,
}

/// A running process of the current user.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Process {
    /// Who it is.
    pub identity: Identity,
    /// Its short name.
    pub name: String,
    /// Its working folder.
    pub cwd: Option<PathBuf>,
    /// Those of its variables that were asked for.
    pub env: Env,
}

/// The running processes. A test supplies its own.
pub trait ProcessTable: Send + Sync {
    /// The current user's processes whose name starts with one of `names`, each with the
    /// `variables` that it has. `None` if this system cannot tell.
    fn find(&self, names: &[&str], variables: &[&str]) -> Option<Vec<Process>>;

    /// Whether the process that a file names by its id and start time is still there.
    fn liveness(&self, pid: u32, start_ticks: Option<u64>) -> Liveness {
        let Some(all) = self.find(&[""], &[]) else { return Liveness::Unknown };
        let found = all.iter().map(|process| &process.identity).find(|found| found.pid == pid);
        compare(found, start_ticks)
    }
}

fn compare(found: Option<&Identity>, start_ticks: Option<u64>) -> Liveness {
    match (found, start_ticks) {
        (Some(found), Some(ticks)) if found.start_ticks == ticks => Liveness::Alive(found.pid),
        (Some(_), None) => Liveness::Unknown,
        _ => Liveness::Gone,
    }
}

/// The processes of this machine.
#[derive(Clone, Copy, Debug)]
pub struct ThisMachine;

#[cfg(not(target_os = "linux"))]
impl ProcessTable for ThisMachine {
    fn find(&self, _names: &[&str], _variables: &[&str]) -> Option<Vec<Process>> {
        None
    }
}

impl ProcessTable for Vec<Process> {
    fn find(&self, names: &[&str], _variables: &[&str]) -> Option<Vec<Process>> {
        let named = |process: &&Process| names.iter().any(|name| process.name.starts_with(name));
        Some(self.iter().filter(named).cloned().collect())
    }
}
