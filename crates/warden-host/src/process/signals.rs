//! Signalling a process that has proved who it is, and all that it started.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Pid;
use warden_core::{Error, ErrorKind, Result};

use super::{Identity, own_uid, system};

/// A process that is still there this long after KILL is stuck in the kernel.
const KILL_PATIENCE: Duration = Duration::from_secs(5);

/// What a process is told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// To end. It may clean up first.
    Term,
    /// To end at once.
    Kill,
    /// To go on, after it was stopped.
    Continue,
}

/// A process that has proved its identity. The handle cannot come to mean another process.
#[derive(Debug)]
pub struct Verified(system::Handle, Identity);

impl Verified {
    /// Gets a handle if the process is still the `wanted` one, and belongs to this user.
    pub fn check(wanted: &Identity) -> Result<Self> {
        Self::check_by(wanted, |found| found == wanted)
    }

    fn check_by(wanted: &Identity, is_it: impl Fn(&Identity) -> bool) -> Result<Self> {
        let refuse = |kind, why: &str| Error::new(kind, format!("process {} {why}", wanted.pid));
        let gone = || refuse(ErrorKind::NotFound, "has ended");
        let pid = wanted.pid.try_into().ok().and_then(Pid::from_raw).ok_or_else(gone)?;
        // Pin first, inspect second: the other way round, the id could be reused in between.
        let handle = system::Handle::open(pid).map_err(|error| match error {
            Errno::SRCH => gone(),
            _ => refuse(ErrorKind::Refused, &format!("cannot be pinned: {error}")),
        })?;
        match Identity::of(wanted.pid).ok_or_else(gone)? {
            found if !is_it(&found) => Err(refuse(ErrorKind::Refused, "is not the expected one")),
            found if found.uid != own_uid() => {
                Err(refuse(ErrorKind::Refused, "belongs to another user"))
            }
            found => Ok(Self(handle, found)),
        }
    }

    /// Sends the signal. A process that has already ended is a success.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        let signal = match signal {
            Signal::Term => rustix::process::Signal::TERM,
            Signal::Kill => rustix::process::Signal::KILL,
            Signal::Continue => rustix::process::Signal::CONT,
        };
        match self.0.send(signal) {
            Ok(()) | Err(Errno::SRCH) => Ok(()),
            Err(error) => Err(Error::new(ErrorKind::Refused, format!("cannot signal: {error}"))),
        }
    }

    /// Whether it still runs.
    pub fn is_there(&self) -> bool {
        Identity::of(self.1.pid).is_some_and(|found| found.start_ticks == self.1.start_ticks)
    }
}

/// A verified process and its descendants, which stay known when their parent ends.
#[derive(Debug)]
pub struct Tree(Vec<Verified>);

impl Tree {
    /// The tree below `root`, or `None` if that process has ended or is no longer the same.
    pub fn pin(root: &Identity) -> Result<Option<Self>> {
        let mut tree = match Verified::check(root) {
            Ok(root) => Self(vec![root]),
            Err(_) if Identity::of(root.pid).as_ref() != Some(root) => return Ok(None),
            Err(error) => return Err(error),
        };
        tree.grow();
        Ok(Some(tree))
    }

    /// Adds the children of the members, and theirs. We may be among them, and are left out.
    fn grow(&mut self) {
        let mut others = system::find(&[""], &[]).unwrap_or_default();
        let mut next = 0;
        others.retain(|other| other.identity.pid != std::process::id());
        others.retain(|other| self.0.iter().all(|member| member.1.pid != other.identity.pid));
        while let Some(member) = self.0.get(next) {
            // Once a member has ended, its id may be a stranger's.
            let parent = member.is_there().then_some(member.1.pid);
            for child in others.extract_if(.., |other| Some(other.parent) == parent) {
                // A tool may run another program at any moment, so its command line proves nothing.
                let is_it = |found: &Identity| found.start_ticks == child.identity.start_ticks;
                self.0.extend(Verified::check_by(&child.identity, is_it));
            }
            next += 1;
        }
    }

    /// Sends TERM to all, and KILL to what is left after `grace`. Returns the last signal needed.
    pub async fn end(mut self, grace: Duration) -> Result<Signal> {
        for (signal, patience) in [(Signal::Term, grace), (Signal::Kill, KILL_PATIENCE)] {
            self.grow();
            // Whether a signal arrived shows in who is left.
            self.0.iter().for_each(|member| drop(member.signal(signal)));
            let all_gone = || {
                self.0.retain(Verified::is_there);
                Ok(self.0.is_empty().then_some(()))
            };
            if crate::within(patience, all_gone).await?.is_some() {
                return Ok(signal);
            }
        }
        let pids: Vec<_> = self.0.iter().map(|member| member.1.pid.to_string()).collect();
        let cause = format!("process {} outlived KILL", pids.join(", "));
        Err(Error::new(ErrorKind::Refused, cause).remedy("Look for a hung disk or network mount"))
    }
}
