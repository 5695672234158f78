//! Processes as `/proc` shows them, and signals through a pidfd.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use procfs::process::Stat;
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
use rustix::time::{ClockId, clock_gettime};
use warden_core::time::before;
use warden_core::{Liveness, Timestamp};

use super::{Identity, Load, Process, own_uid};

fn open(pid: u32) -> Option<(procfs::process::Process, Stat)> {
    let process = procfs::process::Process::new(pid.try_into().ok()?).ok()?;
    process.stat().ok().map(|stat| (process, stat))
}

fn read(process: &procfs::process::Process, stat: &Stat) -> Option<Identity> {
    let pid = stat.pid.try_into().ok().filter(|_| !matches!(stat.state, 'Z' | 'X'))?;
    let cmdline = process.cmdline().unwrap_or_default();
    Some(Identity { pid, start_ticks: stat.starttime, uid: process.uid().ok()?, cmdline })
}

pub fn identity(pid: u32) -> Option<Identity> {
    open(pid).and_then(|(process, stat)| read(&process, &stat))
}

pub fn start_time(ticks: u64) -> Option<Timestamp> {
    let after_boot =
        Duration::from_millis(ticks.saturating_mul(1000).checked_div(procfs::ticks_per_second())?);
    let uptime = Duration::try_from(clock_gettime(ClockId::Boottime)).ok()?;
    Some(before(Timestamp::now(), uptime.saturating_sub(after_boot)))
}

pub fn lock_holder(file: &Metadata) -> Liveness {
    let Ok(locks) = procfs::locks() else { return Liveness::Unknown };
    // The device is not compared, because btrfs and overlayfs list another one than `stat` gives.
    let holds = |lock: &&procfs::Lock| {
        lock.inode == file.ino() && lock.lock_type == procfs::LockType::FLock
    };
    match locks.iter().find(holds).map(|lock| lock.pid.filter(|pid| *pid > 0)) {
        Some(Some(pid)) => Liveness::Alive(pid.unsigned_abs()),
        Some(None) => Liveness::Unknown,
        None => Liveness::Gone,
    }
}

pub fn load(pid: u32) -> Option<Load> {
    let (_, stat) = open(pid)?;
    let ticks = stat.utime.saturating_add(stat.stime).saturating_mul(1000);
    Some(Load {
        cpu: Duration::from_millis(ticks.checked_div(procfs::ticks_per_second())?),
        memory: stat.rss.saturating_mul(procfs::page_size()),
        threads: stat.num_threads.try_into().ok(),
        is_stopped: stat.state == 'T',
    })
}

pub fn find(names: &[&str], variables: &[&str]) -> Option<Vec<Process>> {
    let describe = |process: procfs::process::Process| {
        let stat = process.stat().ok()?;
        names.iter().find(|wanted| stat.comm.starts_with(**wanted))?;
        let identity = read(&process, &stat).filter(|found| found.uid == own_uid())?;
        // Only the requested variables are kept, because the rest of the environment can hold
        // secrets.
        let environ = variables.first().and_then(|_| process.environ().ok()).unwrap_or_default();
        let value = |name: &&str| {
            Some((name.to_string(), environ.get(OsStr::new(name))?.to_str()?.to_owned()))
        };
        let env = variables.iter().filter_map(value).collect();
        let parent = stat.ppid.unsigned_abs();
        Some(Process { identity, parent, name: stat.comm, cwd: process.cwd().ok(), env })
    };
    Some(procfs::process::all_processes().ok()?.flatten().filter_map(describe).collect())
}

/// A pidfd, which always refers to the same process, even after its process id has been reused.
#[derive(Debug)]
pub struct Handle(OwnedFd);

impl Handle {
    pub fn open(pid: Pid) -> Result<Self, Errno> {
        pidfd_open(pid, PidfdFlags::empty()).map(Self)
    }

    pub fn send(&self, signal: Signal) -> Result<(), Errno> {
        pidfd_send_signal(&self.0, signal)
    }
}
