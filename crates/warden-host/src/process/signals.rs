//! Sends signals to a process whose identity has been verified, and to its descendants.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::Pid;
use warden_core::{Error, ErrorKind, Result};

use super::{Identity, own_uid, system};

/// How long to wait for a process to end after KILL. A process that lasts longer is stuck in the
/// kernel.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);

/// A signal that can be sent to a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// `SIGTERM`: asks the process to end. It may clean up first.
    Term,
    /// `SIGKILL`: ends the process at once.
    Kill,
    /// `SIGCONT`: resumes a process that was stopped.
    Continue,
}

/// A handle to a process whose identity has been verified. The handle never refers to another
/// process, even if the process id is reused.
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
        // The handle is opened before the identity is read. In the other order, the process id
        // could be reused between the two steps.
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

    /// Sends the signal. If the process has already ended, that counts as success.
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

    /// Whether the process is still running.
    pub fn is_there(&self) -> bool {
        Identity::of(self.1.pid).is_some_and(|found| found.start_ticks == self.1.start_ticks)
    }
}

/// A verified process and its descendants. A descendant stays in the tree even after its parent
/// ends.
#[derive(Debug)]
pub struct Tree(Vec<Verified>);

impl Tree {
    /// Gets handles to `root` and its descendants. Returns `None` if `root` has ended or no longer
    /// has this identity.
    pub fn pin(root: &Identity) -> Result<Option<Self>> {
        let mut tree = match Verified::check(root) {
            Ok(root) => Self(vec![root]),
            Err(_) if Identity::of(root.pid).as_ref() != Some(root) => return Ok(None),
            Err(error) => return Err(error),
        };
        tree.grow();
        Ok(Some(tree))
    }

    /// Adds all descendants of the tree's members. The current process may be a descendant, and is
    /// left out.
    fn grow(&mut self) {
        let mut others = system::find(&[""], &[]).unwrap_or_default();
        let mut next = 0;
        others.retain(|other| other.identity.pid != std::process::id());
        others.retain(|other| self.0.iter().all(|member| member.1.pid != other.identity.pid));
        while let Some(member) = self.0.get(next) {
            // Once a member has ended, its id may belong to an unrelated process, whose children
            // must not be added.
            let parent = member.is_there().then_some(member.1.pid);
            for child in others.extract_if(.., |other| Some(other.parent) == parent) {
                // Only the start time is compared, because a tool may exec another program at any
                // moment, which changes its command line.
                let is_it = |found: &Identity| found.start_ticks == child.identity.start_ticks;
                self.0.extend(Verified::check_by(&child.identity, is_it));
            }
            next += 1;
        }
    }

    /// Sends TERM to every process in the tree, and KILL to those that are left after `grace`.
    /// Returns the last signal that was needed.
    pub async fn end(mut self, grace: Duration) -> Result<Signal> {
        for (signal, patience) in [(Signal::Term, grace), (Signal::Kill, KILL_TIMEOUT)] {
            self.grow();
            // Errors are ignored, because the processes that remain show whether a signal arrived.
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
