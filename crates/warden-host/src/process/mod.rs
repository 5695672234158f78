//! Finds the user's processes, and signals a process only after verifying its identity.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;
mod signals;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::time::Duration;

#[cfg(target_os = "linux")]
use linux as system;
#[cfg(not(target_os = "linux"))]
use portable as system;
pub use signals::{Signal, Tree, Verified};
use warden_core::{Env, Liveness, Timestamp};

/// The id of the process that holds a lock on the file at `path`. It takes no lock itself, because
/// even a brief one could make another program's attempt fail. It is `Liveness::Unknown` on a
/// system that cannot list locks.
pub fn lock_holder(path: &Path) -> Liveness {
    path.metadata().map_or(Liveness::Gone, |file| system::lock_holder(&file))
}

/// The id of the user that this process runs as.
pub fn own_uid() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Detaches this process from the terminal and the process group that it was started in, so that it
/// keeps running when they end.
pub fn detach() {
    let _ = rustix::process::setsid();
}

/// Starts this program again with `arguments`, and does not wait for it. The new process outlives this
/// one, and holds none of its pipes open.
pub fn start_in_background(arguments: &[&str]) -> warden_core::Result<()> {
    use std::os::unix::process::CommandExt;
    use std::process::{Command, Stdio};

    let started = std::env::current_exe().and_then(|program| {
        let mut command = Command::new(program);
        command.args(arguments).process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    });
    started
        .map(drop)
        .map_err(|error| warden_core::Error::io("start", "session-warden".as_ref(), &error))
}

/// Kills what is left of the process group that `child` leads. Call this before waiting for the
/// child, because afterwards another process may have its id.
pub fn end_group(child: &std::process::Child) {
    let leader = rustix::process::Pid::from_child(child);
    let _ = rustix::process::kill_process_group(leader, rustix::process::Signal::KILL);
}

/// The facts that distinguish a process from a later process with the same id.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// The process id.
    pub pid: u32,
    /// When the process started: on Linux in clock ticks since boot, and elsewhere in seconds since
    /// 1970.
    pub start_ticks: u64,
    /// The id of the user that owns the process.
    pub uid: u32,
    /// The process's command line, which names the session that it serves.
    pub cmdline: Vec<String>,
}

impl Identity {
    /// The identity of the living process `pid`.
    pub fn of(pid: u32) -> Option<Self> {
        system::identity(pid)
    }

    /// When the process started, by the wall clock.
    pub fn start_time(&self) -> Option<Timestamp> {
        system::start_time(self.start_ticks)
    }

    /// Whether the process started at the time that another program `recorded` in a file. Returns
    /// `None` if no time was recorded, and on systems other than Linux, which have no standard form
    /// for that time.
    pub fn started_at(&self, recorded: Option<u64>) -> Option<bool> {
        recorded.filter(|_| cfg!(target_os = "linux")).map(|ticks| ticks == self.start_ticks)
    }
}

/// The resources that a process uses.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Load {
    /// The processor time that the process has used so far.
    pub cpu: Duration,
    /// The process's resident memory, in bytes.
    pub memory: u64,
    /// The number of threads, if the system reports it.
    pub threads: Option<u32>,
    /// Whether a signal has stopped the process.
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
    /// The process's id, start time, owner and command line.
    pub identity: Identity,
    /// The id of the parent process.
    pub parent: u32,
    /// The process's short name.
    pub name: String,
    /// The process's working folder.
    pub cwd: Option<PathBuf>,
    /// The process's environment, limited to the variables that the caller asked for.
    pub env: Env,
}

/// A view of the running processes. It is a trait so that a test can supply its own list.
pub trait ProcessTable: Send + Sync {
    /// The current user's processes whose name starts with one of `names`, each with its values of
    /// the environment `variables`. Returns `None` if this system cannot list processes.
    fn find(&self, names: &[&str], variables: &[&str]) -> Option<Vec<Process>>;

    /// Whether the process with this id and start time, as another program's file recorded them, is
    /// still running.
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

/// The `ProcessTable` of the real processes on this machine.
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
