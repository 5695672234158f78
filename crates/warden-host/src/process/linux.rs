use std::ffi::OsStr;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, getuid, pidfd_open, pidfd_send_signal};
use warden_core::{Error, ErrorKind, Liveness, Result};

use super::{Identity, Process, ProcessTable, ThisMachine};

impl Identity {
    /// The identity of the living process `pid`.
    pub fn of(pid: u32) -> Option<Self> {
        Self::read(&procfs::process::Process::new(pid.try_into().ok()?).ok()?)
    }

    fn read(process: &procfs::process::Process) -> Option<Self> {
        let stat = process.stat().ok().filter(|stat| !matches!(stat.state, 'Z' | 'X'))?;
        Some(Self {
            pid: stat.pid.try_into().ok()?,
            start_ticks: stat.starttime,
            uid: process.uid().ok()?,
            cmdline: process.cmdline().unwrap_or_default(),
        })
    }
}

impl ProcessTable for ThisMachine {
    fn liveness(&self, pid: u32, start_ticks: Option<u64>) -> Liveness {
        super::compare(Identity::of(pid).as_ref(), start_ticks)
    }
    fn find(&self, names: &[&str], variables: &[&str]) -> Option<Vec<Process>> {
        let describe = |process: procfs::process::Process| {
            let name = process.stat().ok()?.comm;
            names.iter().find(|wanted| name.starts_with(**wanted))?;
            let identity = Identity::read(&process).filter(|id| id.uid == getuid().as_raw())?;
            // Only what was asked for is kept, because the rest holds secrets.
            let environ = process.environ().unwrap_or_default();
            let value = |name: &&str| {
                Some((name.to_string(), environ.get(OsStr::new(name))?.to_str()?.to_owned()))
            };
            let env = variables.iter().filter_map(value).collect();
            Some(Process { identity, name, cwd: process.cwd().ok(), env })
        };
        Some(procfs::process::all_processes().ok()?.flatten().filter_map(describe).collect())
    }
}

/// How a process is asked to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// It may clean up first.
    Term,
    /// It may not.
    Kill,
}

/// A process that has proved its identity. The handle cannot come to mean another process.
#[derive(Debug)]
pub struct Verified(OwnedFd);

impl Verified {
    /// Gets a handle if the process is still the `wanted` one, and belongs to this user.
    pub fn check(wanted: &Identity) -> Result<Self> {
        let refuse = |kind, why: &str| Error::new(kind, format!("process {} {why}", wanted.pid));
        let gone = || refuse(ErrorKind::NotFound, "has ended");
        let pid = wanted.pid.try_into().ok().and_then(Pid::from_raw).ok_or_else(gone)?;
        // Pin first, inspect second: the other way round, the id could be reused in between.
        let handle = pidfd_open(pid, PidfdFlags::empty()).map_err(|error| match error {
            Errno::SRCH => gone(),
            _ => refuse(ErrorKind::Refused, &format!("cannot be pinned: {error}")),
        })?;
        match Identity::of(wanted.pid).ok_or_else(gone)? {
            found if found != *wanted => Err(refuse(ErrorKind::Refused, "is not the expected one")),
            found if found.uid != getuid().as_raw() => {
                Err(refuse(ErrorKind::Refused, "belongs to another user"))
            }
            _ => Ok(Self(handle)),
        }
    }

    /// Sends the signal. A process that has already ended is a success.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let signal = match signal {
            Signal::Term => rustix::process::Signal::TERM,
            Signal::Kill => rustix::process::Signal::KILL,
        };
        match pidfd_send_signal(&self.0, signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => Err(Error::new(ErrorKind::Refused, format!("cannot signal: {error}"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn only_the_process_that_was_seen_can_be_signalled() {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "echo; read line"]).env("SESSION", "one").env("SECRET", "no");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let _open_input = child.stdin.take();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();

        let found = ThisMachine.find(&["sh"], &["SESSION"]).unwrap();
        let seen = found.into_iter().find(|process| process.identity.pid == child.id()).unwrap();
        assert_eq!(seen.env.iter().collect::<Vec<_>>(), [("SESSION", "one")]);

        let seen = seen.identity;
        for other in [
            Identity { start_ticks: seen.start_ticks + 1, ..seen.clone() },
            Identity { uid: seen.uid + 1, ..seen.clone() },
            Identity { cmdline: vec!["claude".into()], ..seen.clone() },
        ] {
            assert_eq!(Verified::check(&other).unwrap_err().kind(), ErrorKind::Refused);
        }

        let handle = Verified::check(&seen).unwrap();
        handle.signal(Signal::Term).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(15));
        handle.signal(Signal::Kill).unwrap();
        assert_eq!(Verified::check(&seen).unwrap_err().kind(), ErrorKind::NotFound);
    }
}
