//! Detects a running gateway from its lock files and processes, which works even if its port is
//! closed.

use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::Timestamp;
use warden_host::files;
use warden_host::process::{ProcessTable, ThisMachine};

use super::Gateway;
use crate::Home;
use crate::home::LOCATION_VARIABLES;
use crate::installation::Installation;

/// The process names that a gateway or an `openclaw` command can have.
pub const NAMES: [&str; 2] = ["openclaw", "node"];

/// The contents of the gateway lock files that name this installation's config and a process that
/// is still running.
fn live_locks(home: &Home, processes: &dyn ProcessTable) -> Vec<Value> {
    let temporary = home.env.path("TMPDIR").unwrap_or_else(|| "/tmp".into());
    let named = |folder: PathBuf, prefix: &'static str| {
        let paths = files::list(&folder).unwrap_or_default().into_iter();
        paths.filter(move |path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
        })
    };
    let folders =
        [home.state.join("tmp"), temporary].into_iter().flat_map(|tmp| named(tmp, "openclaw-"));
    // Read only the `.lock` files. The lock databases beside them are held locked, and must not be
    // opened.
    let paths = folders
        .flat_map(|folder| named(folder, "gateway."))
        .filter(|path| path.extension().is_some_and(|e| e == "lock"));
    let mut locks: Vec<Value> = paths.filter_map(|path| files::read_json(&path)).collect();
    locks.retain(|lock| {
        lock["configPath"].as_str().is_some_and(|path| same_file(Path::new(path), &home.config))
    });
    if !locks.is_empty()
        && let Some(running) = processes.find(&NAMES, &[])
    {
        locks.retain(|lock| {
            running.iter().map(|process| &process.identity).any(|process| {
                lock["pid"] == process.pid
                    && process.started_at(lock["startTime"].as_u64()) != Some(false)
            })
        });
    }
    locks
}

fn same_file(one: &Path, other: &Path) -> bool {
    one == other
        || one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}

pub fn holds_lock(home: &Home) -> bool {
    !live_locks(home, &ThisMachine).is_empty()
}

/// The pids of the running gateways that this installation's lock files name.
pub fn pids(home: &Home, processes: &dyn ProcessTable) -> Vec<u32> {
    let locks = live_locks(home, processes);
    locks.iter().filter_map(|lock| lock["pid"].as_u64()?.try_into().ok()).collect()
}

/// When the gateway last started, including a restart within the same process.
pub fn started_at(home: &Home, processes: &dyn ProcessTable) -> Option<Timestamp> {
    let locks = live_locks(home, processes);
    locks.iter().filter_map(|lock| lock["createdAt"].as_str()?.parse().ok()).max()
}

pub(super) fn locked_port(home: &Home) -> Option<u16> {
    live_locks(home, &ThisMachine).iter().find_map(|lock| lock["port"].as_u64()?.try_into().ok())
}

impl Gateway {
    /// Whether the gateway is stopped, so that nothing can be writing to the store. Locks and
    /// processes are checked as well as the port, because a starting gateway has not opened its
    /// port yet.
    pub fn is_stopped(&self, installation: &Installation) -> bool {
        let uses_our_state = |env: &warden_core::Env| {
            Home::state_for(env).is_none_or(|state| same_file(&state, &self.home.state))
        };
        let running =
            || installation.processes.find(&NAMES[..1], &LOCATION_VARIABLES).unwrap_or_default();
        self.home.offline
            || (std::net::TcpStream::connect(("127.0.0.1", self.port)).is_err()
                || !self.home.config.exists())
                && live_locks(&self.home, &*installation.processes).is_empty()
                && !running().iter().any(|process| uses_our_state(&process.env))
    }
}
