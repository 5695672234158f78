//! Reads and signals processes on systems without `/proc`. On macOS, sysinfo reads them from
//! libproc.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

use super::{Identity, Load, Process, own_uid};

fn look(which: ProcessesToUpdate<'_>, what: ProcessRefreshKind) -> Option<System> {
    let mut system = System::new().ok()?;
    let what = what.without_tasks().with_user(UpdateKind::Always).with_cmd(UpdateKind::Always);
    system.refresh_processes_specifics(which, true, what);
    Some(system)
}

fn with_one<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
    let pid = sysinfo::Pid::from_u32(pid);
    let what = ProcessRefreshKind::nothing();
    read(look(ProcessesToUpdate::Some(&[pid]), what.with_cpu().with_memory())?.process(pid)?)
}

fn read(process: &sysinfo::Process) -> Option<Identity> {
    let is_alive = !matches!(process.status(), ProcessStatus::Zombie | ProcessStatus::Dead);
    Some(Identity {
        pid: process.pid().as_u32(),
        start_ticks: Some(process.start_time()).filter(|second| is_alive && *second > 0)?,
        uid: **process.user_id()?,
        cmdline: process.cmd().iter().map(|word| word.to_string_lossy().into()).collect(),
    })
}

pub fn identity(pid: u32) -> Option<Identity> {
    with_one(pid, read)
}

#[cfg(not(target_os = "linux"))]
pub fn start_time(second: u64) -> Option<warden_core::Timestamp> {
    warden_core::Timestamp::from_second(second.try_into().ok()?).ok()
}

#[cfg(not(target_os = "linux"))]
pub fn lock_holder(_file: &std::fs::Metadata) -> warden_core::Liveness {
    warden_core::Liveness::Unknown
}

pub fn load(pid: u32) -> Option<Load> {
    with_one(pid, |process| {
        Some(Load {
            cpu: Duration::from_millis(process.accumulated_cpu_time()),
            memory: process.memory(),
            threads: None,
            is_stopped: process.status() == ProcessStatus::Stop,
        })
    })
}

pub fn find(names: &[&str], variables: &[&str]) -> Option<Vec<Process>> {
    let describe = |process: &sysinfo::Process| {
        let identity = read(process).filter(|found| found.uid == own_uid())?;
        // The first word of the command line is tried first, because the system names a process
        // after its executable file, and not after a link to that file or the title that the
        // process set.
        let called = identity.cmdline.first().and_then(|first| first.rsplit('/').next());
        let name = (called.into_iter().chain(process.name().to_str()))
            .find(|name| names.iter().any(|wanted| name.starts_with(wanted)))?
            .to_owned();
        let pairs = process.environ().iter().filter_map(|pair| pair.to_str()?.split_once('='));
        let env = pairs.filter(|(name, _)| variables.contains(name)).collect();
        let parent = process.parent().map_or(0, sysinfo::Pid::as_u32);
        Some(Process { identity, parent, name, cwd: process.cwd().map(Into::into), env })
    };
    let what = ProcessRefreshKind::nothing().with_cwd(UpdateKind::Always);
    let system = look(ProcessesToUpdate::All, what.with_environ(UpdateKind::Always))?;
    Some(system.processes().values().filter_map(describe).collect())
}

/// A process id and the process's start time. Without a pidfd nothing keeps the id from being
/// reused, so the start time is checked again just before each signal.
#[derive(Debug)]
pub struct Handle(Pid, u64);

fn start_of(pid: Pid) -> Option<u64> {
    identity(pid.as_raw_pid().unsigned_abs()).map(|found| found.start_ticks)
}

impl Handle {
    pub fn open(pid: Pid) -> Result<Self, Errno> {
        start_of(pid).map(|start| Self(pid, start)).ok_or(Errno::SRCH)
    }

    pub fn send(&self, signal: Signal) -> Result<(), Errno> {
        match start_of(self.0) == Some(self.1) {
            true => kill_process(self.0, signal),
            false => Err(Errno::SRCH),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::process::tests::started;

    #[test]
    fn a_process_is_found_and_signalled_only_while_it_is_the_same() {
        let mut child = started("echo; read line");
        let found = find(&["sh"], &["SESSION"]).unwrap();
        let seen = found.into_iter().find(|process| process.identity.pid == child.id()).unwrap();
        assert_eq!(seen.env.iter().collect::<Vec<_>>(), [("SESSION", "one")]);
        assert_eq!((seen.parent, Some(seen.identity)), (std::process::id(), identity(child.id())));
        assert!(load(child.id()).is_some_and(|load| load.memory > 0 && !load.is_stopped));

        let handle = Handle::open(Pid::from_child(&child)).unwrap();
        assert_eq!(Handle(handle.0, handle.1 - 1).send(Signal::KILL), Err(Errno::SRCH));
        handle.send(Signal::TERM).unwrap();
        let _open_input = child.stdin.take();
        assert_eq!(child.wait().unwrap().signal(), Some(15));
    }
}
