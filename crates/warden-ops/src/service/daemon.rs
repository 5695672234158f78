//! The daemon's side of being a service.

use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Env, Result};
use warden_host::process::{Identity, Signal, Verified};
use warden_host::{Lock, files, within};

use crate::Folders;

fn pid_file(folders: &Folders) -> PathBuf {
    folders.state.join("cron-daemon.json")
}

/// The mark that a daemon runs on this state folder, unless another has it.
pub fn claim(folders: &Folders, under_cron: bool) -> Result<Option<Lock>> {
    files::make_private(&folders.state)?;
    let lock = Lock::try_take(&folders.state.join("locks/daemon"))?;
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

/// How often systemd should hear `WATCHDOG=1`, if it has said how long it waits.
pub fn watchdog_pace(env: &Env) -> Option<Duration> {
    env.get("WATCHDOG_USEC")?.parse().ok().map(|micros| Duration::from_micros(micros) / 2)
}

/// Tells systemd `news`, such as `READY=1`, if it has started us.
pub fn tell_systemd(env: &Env, news: &str) {
    let Some(name) = env.get("NOTIFY_SOCKET") else { return };
    let address = match name.strip_prefix('@') {
        #[cfg(target_os = "linux")]
        Some(name) => <SocketAddr as std::os::linux::net::SocketAddrExt>::from_abstract_name(name),
        _ => SocketAddr::from_pathname(name),
    };
    let _ = address.and_then(|to| UnixDatagram::unbound()?.send_to_addr(news.as_bytes(), &to));
}
