//! The keeper, a small process that supervises one MCP server: it writes the server's log, watches
//! its port and restarts it.

use std::io::{BufRead, BufReader, Read};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warden_config::LogFile;
use warden_core::text::{printable, stable_hash};
use warden_core::time::to_the_second;
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_extract::redact;
use warden_host::clocks::boot_id;
use warden_host::process::{self, Identity, Tree};
use warden_host::{Lock, block_on, files};

use super::Definition;

const TICK: Duration = Duration::from_millis(250);
const LOOK_EVERY: Duration = Duration::from_secs(5);
const MISSES_ALLOWED: u32 = 3;
/// How long a server must run, beyond its allowed start-up time, for its restart backoff to be
/// reset.
const BACKOFF_RESET_AFTER: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 16 << 10;
pub const GRACE: Duration = Duration::from_secs(10);

/// A keeper's whole configuration, which it reads as JSON from its standard input.
#[derive(Serialize, Deserialize)]
pub struct KeeperConfig {
    pub server: Definition,
    pub folder: PathBuf,
    pub log_bytes: u64,
    pub logs_kept: u64,
}

/// A process id with the process's start time, which distinguishes it from a later process that
/// reuses the id.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ProcessRef(u32, u64);

impl ProcessRef {
    fn of(pid: u32) -> Option<Self> {
        Identity::of(pid).map(|found| Self(pid, found.start_ticks))
    }

    pub fn alive(self) -> Option<Identity> {
        Identity::of(self.0).filter(|found| found.start_ticks == self.1)
    }
}

/// The status that a keeper publishes about itself and its server, in a JSON file.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeeperStatus {
    pub keeper: Option<ProcessRef>,
    pub server: Option<ProcessRef>,
    /// The fingerprint of the definition that the keeper was started with.
    pub definition: u64,
    pub port: u16,
    pub restarts: u32,
    pub fault: Option<String>,
    /// The id of the boot in which the status was written. Process start times count from boot, so
    /// a status from another boot is ignored.
    boot: Option<String>,
}

impl KeeperStatus {
    pub fn read(folder: &Path, name: &str) -> Self {
        files::read_json(&folder.join(format!("{name}.json")))
            .filter(|kept: &Self| kept.boot == boot_id())
            .unwrap_or_default()
    }
}

impl Definition {
    pub(super) fn fingerprint(&self) -> u64 {
        stable_hash(&files::to_json(self))
    }
}

pub fn listens(port: u16) -> bool {
    let hosts: [IpAddr; 2] = [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()];
    hosts.into_iter().any(|host| {
        TcpStream::connect_timeout(&(host, port).into(), Duration::from_secs(2)).is_ok()
    })
}

/// Runs the server that `orders` describes, and restarts it whenever it fails, until this process
/// is ended. Returns at once if the server already has a keeper.
pub fn keep(orders: impl Read) -> Result<()> {
    let KeeperConfig { server, folder, log_bytes, logs_kept } = serde_json::from_reader(orders)
        .map_err(|error| Error::caused_by(ErrorKind::Invalid, error))?;
    process::detach();
    let file = |ending: &str| folder.join(format!("{}.{ending}", server.name));
    let Some(_alone) = Lock::try_take(&file("lock"))? else { return Ok(()) };
    let log = LogFile { path: file("log"), max_bytes: log_bytes, keep: logs_kept };
    let mut kept = KeeperStatus {
        keeper: ProcessRef::of(std::process::id()),
        definition: server.fingerprint(),
        port: server.port,
        boot: boot_id(),
        ..KeeperStatus::default()
    };
    let publish = |kept: &KeeperStatus| {
        let pid = kept.server.map(|ProcessRef(pid, _)| format!("{pid}\n")).unwrap_or_default();
        files::publish(&file("json"), &files::to_json(kept))
            .and(files::publish(&file("pid"), pid.as_bytes()))
    };
    // Do not start the server if the status cannot be written, because no later command could find
    // or stop it.
    publish(&kept)?;
    let mut failures = 0;
    loop {
        let began = Instant::now();
        let fault = match start(&server, &log) {
            Err(fault) => fault,
            Ok(child) => {
                kept.server = ProcessRef::of(child.id());
                let _ = publish(&kept);
                watch(child, &server)
            }
        };
        failures =
            if began.elapsed() > BACKOFF_RESET_AFTER + Duration::from_secs(server.start_seconds) {
                0
            } else {
                failures
            };
        let rest = Duration::from_secs(1 << failures.min(8));
        let _ = log.append(&format!(
            "[{}] session-warden: {fault}; the next try is in {} s",
            to_the_second(Timestamp::now()),
            rest.as_secs()
        ));
        kept.server = None;
        kept.fault = Some(fault);
        kept.restarts = kept.restarts.saturating_add(1);
        failures += 1;
        let _ = publish(&kept);
        std::thread::sleep(rest);
    }
}

fn start(server: &Definition, log: &LogFile) -> std::result::Result<Child, String> {
    let (program, arguments) = server.command.split_first().ok_or("it has no command")?;
    if listens(server.port) {
        return Err(format!("another process has the port {}", server.port));
    }
    let spawn = || {
        let (output, writer) = std::io::pipe()?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .envs(&server.env)
            .current_dir(server.folder.as_deref().unwrap_or(Path::new(".")));
        let child = command
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer)
            .spawn()?;
        Ok((child, BufReader::new(output)))
    };
    let (child, mut output) =
        spawn().map_err(|error: std::io::Error| format!("cannot run {program}: {error}"))?;
    let log = log.clone();
    std::thread::spawn(move || {
        let mut line = Vec::new();
        while output
            .by_ref()
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .is_ok_and(|count| count > 0)
        {
            let _ = log.append(&printable(&redact(String::from_utf8_lossy(&line).trim_end())));
            line.clear();
        }
    });
    Ok(child)
}

/// Waits until the server exits, or ends it if it does not answer on its port. Returns the reason,
/// once the server and all its child processes have ended.
fn watch(mut child: Child, server: &Definition) -> String {
    let began = Instant::now();
    let mut looked = Instant::now();
    let mut has_served = false;
    let mut misses = 0;
    let silence = loop {
        std::thread::sleep(TICK);
        let Some(identity) = Identity::of(child.id()) else { break None };
        if has_served && looked.elapsed() < LOOK_EVERY {
            continue;
        }
        let answers = listens(server.port);
        looked = Instant::now();
        has_served = has_served || answers;
        misses = if answers { 0 } else { misses + 1 };
        if if has_served {
            misses >= MISSES_ALLOWED
        } else {
            began.elapsed().as_secs() >= server.start_seconds
        } {
            let _ = Tree::pin(&identity).ok().flatten().map(|tree| block_on(tree.end(GRACE)));
            break Some(format!("it did not answer on port {}", server.port));
        }
    };
    process::end_group(&child);
    let status = child.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
    silence.unwrap_or(format!("it ended with {status}"))
}
