//! Finding the user's processes, and signalling one only after it has proved who it is.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;
mod signals;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use portable as system;
pub use signals::{Signal, Tree, Verified};
use warden_core::{Env, Liveness};

/// The id of the user that we run as.
pub fn own_uid() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Leaves the terminal and the process group that we were started in, so that their end is not ours.
pub fn detach() {
    let _ = rustix::process::setsid();
}

/// Ends what is left of the process group that our own `child` leads. Call it before that is waited for,
/// as only then is the id sure to be its own.
pub fn end_group(child: &std::process::Child) {
    let leader = rustix::process::Pid::from_child(child);
    let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
}

/// What tells a process from a later one with the same id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// Its id.
    pub pid: u32,
    /// When it started: on Linux in clock ticks since boot, and elsewhere in seconds since 1970.
    pub start_ticks: u64,
    /// The user that owns it.
    pub uid: u32,
    /// Its command line, which names the session that it serves.
    pub cmdline: Vec<String>,
}

impl Identity {
    /// The identity of the living process `pid`.
    pub fn of(pid: u32) -> Option<Self> {
        system::identity(pid)
    }

    /// Whether it started when another program's file says. Only Linux has one way to write that.
    pub fn started_at(&self, recorded: Option<u64>) -> Option<bool> {
        recorded.filter(|_| cfg!(target_os = "linux")).map(|ticks| ticks == self.start_ticks)
    }
}

/// What a process uses.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Load {
    /// Its processor time so far.
    pub cpu: Duration,
    /// Its resident memory, in bytes.
    pub memory: u64,
    /// Its threads, where the system tells.
    pub threads: Option<u32>,
    /// Whether a signal has stopped it.
    pub is_stopped: bool,
}

impl Load {
    /// The load of the process `pid`.
    pub fn of(pid: u32) -> Option<Self> {
        system::load(pid)
    }
}

/// A running process of the current user.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Process {
    /// Who it is.
    pub identity: Identity,
    /// The id of its parent.
    pub parent: u32,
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
    match found.map(|found| (found.pid, found.started_at(start_ticks))) {
        Some((pid, Some(true))) => Liveness::Alive(pid),
        Some((_, None)) => Liveness::Unknown,
        _ => Liveness::Gone,
    }
}

/// The processes of this machine.
#[derive(Clone, Copy, Debug)]
pub struct ThisMachine;

impl ProcessTable for ThisMachine {
    fn find(&self, names: &[&str], variables: &[&str]) -> Option<Vec<Process>> {
        system::find(names, variables)
    }

    fn liveness(&self, pid: u32, start_ticks: Option<u64>) -> Liveness {
        compare(Identity::of(pid).as_ref(), start_ticks)
    }
}

impl ProcessTable for Vec<Process> {
    fn find(&self, names: &[&str], _variables: &[&str]) -> Option<Vec<Process>> {
        let named = |process: &&Process| names.iter().any(|name| process.name.starts_with(name));
        Some(self.iter().filter(named).cloned().collect())
    }
}
