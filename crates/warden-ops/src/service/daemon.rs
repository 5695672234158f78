//! The daemon's part in running as a service: its lock, noticing upgrades, and notifying systemd.

use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::time::Duration;

use warden_config::Folders;
use warden_core::{Env, Result};
use warden_host::process::{Identity, Process, ProcessTable, Signal, ThisMachine, Verified};
use warden_host::{Command, Lock, files, within};

fn lock_file(folders: &Folders) -> PathBuf {
    folders.state.join("locks/daemon")
}

fn pid_file(folders: &Folders) -> PathBuf {
    folders.state.join("cron-daemon.json")
}

/// Takes the lock that shows that a daemon is running on this state folder. Returns `None` if
/// another daemon holds it. With `under_cron`, it also writes a pid file so that the daemon can be
/// stopped.
pub fn claim(folders: &Folders, under_cron: bool) -> Result<Option<Lock>> {
    files::make_private(&folders.state)?;
    let lock = Lock::try_take(&lock_file(folders))?;
    if let Some(own) = Identity::of(std::process::id()).filter(|_| under_cron && lock.is_some()) {
        files::write(&pid_file(folders), format!("[{}, {}]", own.pid, own.start_ticks).as_bytes())?;
    }
    Ok(lock)
}

/// Stops the daemon that cron started, which no service manager knows of.
pub(super) async fn stop(folders: &Folders) -> Result<()> {
    let noted =
        files::read(&pid_file(folders))?.and_then(|json| serde_json::from_slice(&json).ok());
    let running = noted.and_then(|(pid, started): (u32, u64)| {
        Identity::of(pid).filter(|found| found.start_ticks == started)
    });
    if let Some(daemon) = running.and_then(|daemon| Verified::check(&daemon).ok()) {
        for signal in [Signal::Term, Signal::Kill] {
            daemon.signal(signal)?;
            within(Duration::from_secs(8), || Ok((!daemon.is_there()).then_some(()))).await?;
        }
    }
    files::remove(&pid_file(folders)).map(drop)
}

/// The path of the daemon's executable, and the file's stamp from when the daemon started.
pub struct Program(PathBuf, Option<String>);

impl Program {
    /// Records the current state of the executable at `path`.
    pub fn at(path: PathBuf) -> Self {
        let stamp = files::stamp(&path);
        Self(path, stamp)
    }
}

/// Waits until the file of `program` has been replaced by one that runs, for example by `cargo
/// install`, and returns its path. Never returns if `program` is `None`.
pub async fn until_replaced(program: Option<&Program>, env: &Env) -> PathBuf {
    let Some(Program(path, at_start)) = program else { return std::future::pending().await };
    let mut last_seen = at_start.clone();
    let mut tried = at_start.clone();
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let seen = files::stamp(path);
        // Wait until the stamp is stable, because a file that is still being copied changes between
        // polls.
        if std::mem::replace(&mut last_seen, seen.clone()) != seen || seen == tried {
            continue;
        }
        // Try the new version first. One that rejects the settings or does not start would leave
        // the chats unsupervised.
        let trial = Command::new(path, env).args(["config", "list"]).run(Duration::from_secs(60));
        match trial.await.and_then(|output| output.succeeded("the new program")) {
            Ok(_) => return path.clone(),
            Err(error) => tracing::warn!("UPGRADE put off, because {error}"),
        }
        tried = seen;
    }
}

/// Whether the running daemon's executable has since been replaced. This needs `/proc`, so it is
/// always false except on Linux.
pub(super) fn is_outdated(folders: &Folders) -> bool {
    let lock = lock_file(folders);
    let runs_old_file = |process: &Process| {
        let own = PathBuf::from(format!("/proc/{}", process.identity.pid));
        let holds_lock = || {
            let open = files::list(&own.join("fd")).unwrap_or_default();
            open.iter().any(|file| file.read_link().ok() == lock.canonicalize().ok())
        };
        let program = own.join("exe").read_link().unwrap_or_default();
        program.to_string_lossy().ends_with(" (deleted)") && lock.exists() && holds_lock()
    };
    ThisMachine.find(&[""], &[]).unwrap_or_default().iter().any(runs_old_file)
}

/// Returns how often to send `WATCHDOG=1` to systemd, which is half of its watchdog timeout.
/// Returns `None` if systemd has set no timeout.
pub fn watchdog_pace(env: &Env) -> Option<Duration> {
    env.get("WATCHDOG_USEC")?.parse().ok().map(|micros| Duration::from_micros(micros) / 2)
}

/// Sends `news`, such as `READY=1`, to systemd's notification socket. Does nothing if systemd did
/// not start this process.
pub fn notify_systemd(env: &Env, news: &str) {
    let Some(name) = env.get("NOTIFY_SOCKET") else { return };
    let address = match name.strip_prefix('@') {
        #[cfg(target_os = "linux")]
        Some(name) => <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name),
        _ => SocketAddr::from_pathname(name),
    };
    let _ = address.and_then(|to| UnixDatagram::unbound()?.send_to_addr(news.as_bytes(), &to));
}
