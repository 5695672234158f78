//! Keeping MCP servers running, so that they outlast the sessions that use them.

mod definitions;
mod keeper;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use keeper::{GRACE, KeeperConfig, KeeperStatus, ProcessRef, listens};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use warden_config::Setup;
use warden_core::{Error, ErrorKind, Result};
use warden_host::process::Tree;
use warden_host::{Lock, blocking, files, within};

pub use definitions::{Definition, Variables};
pub use keeper::keep;

/// The status of one MCP server.
#[derive(Serialize)]
pub struct Report {
    /// The server's name.
    pub name: String,
    /// The server's loopback port.
    pub port: u16,
    /// One of `running`, `starting`, `backing-off`, `unkept` (running without a keeper process),
    /// `port-taken` or `stopped`.
    pub state: &'static str,
    /// The server's process id, if it is alive.
    pub pid: Option<u32>,
    /// How many times the server's keeper process has had to restart it.
    pub restarts: u32,
    /// The reason for the last restart.
    pub fault: Option<String>,
    /// The path of the server's log.
    pub log: PathBuf,
}

impl Report {
    /// Whether the server answers on its port and has a keeper process watching it.
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }
}

/// What to do with the MCP servers.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerAction {
    /// Start each server that has no keeper process, and restart each whose definition has changed.
    Start,
    /// Start each server that has no keeper process or a changed definition, except the servers
    /// that a person has stopped.
    Maintain,
    /// Stop the servers.
    Stop,
    /// Stop the servers and start them again.
    Restart,
    /// Change nothing, and only report on the servers.
    Status,
}

/// The MCP servers defined on this machine, and the action to apply to them.
pub struct Servers<'a> {
    setup: &'a Setup,
    folder: PathBuf,
    defined: Vec<Definition>,
    server_action: ServerAction,
}

impl<'a> Servers<'a> {
    /// Reads the server definitions. One invalid definition is an error, so that no server is
    /// touched.
    pub fn of(
        setup: &'a Setup,
        variables: Variables<'_>,
        server_action: ServerAction,
    ) -> Result<Self> {
        let folder = setup.folders.state.join("mcp-supervisor");
        Ok(Self {
            setup,
            folder,
            server_action,
            defined: definitions::read(
                setup,
                variables,
                !matches!(server_action, ServerAction::Stop | ServerAction::Status),
            )?,
        })
    }

    /// Applies the action to the server named `only`, or to all servers, and reports their status.
    /// A server that is no longer defined can still be stopped.
    pub async fn apply(&self, only: Option<&str>) -> Result<Vec<Report>> {
        let server_action = self.server_action;
        let mut all: Vec<_> =
            self.defined.iter().map(|one| (one.name.clone(), Some(one))).collect();
        for file in files::list(&self.folder)?
            .iter()
            .filter(|file| file.extension().is_some_and(|own| own == "json"))
        {
            let name = file.file_stem().unwrap_or_default().to_string_lossy();
            all.extend(all.iter().all(|(known, _)| *known != name).then(|| (name.into(), None)));
        }
        all.retain(|(name, _)| only.is_none_or(|only| only == name));
        if all.is_empty() {
            let cause = only
                .map_or("no server is defined".into(), |name| format!("there is no server {name}"));
            let file = self.setup.folders.config.join("mcp-servers.toml");
            return Err(Error::new(ErrorKind::NotFound, cause).remedy(format!(
                "Give each a table with its command and port in {}",
                file.display()
            )));
        }
        let folder = self.folder.clone();
        let alone = blocking(move || {
            (server_action != ServerAction::Status).then(|| Lock::take_folder(&folder)).transpose()
        })
        .await?;
        let mut started = Vec::new();
        let mut reports = Vec::new();
        // On a restart, stop the servers that are no longer defined first. A renamed server still
        // holds its port under its old name.
        for (name, _) in all.extract_if(.., |(_, defined)| {
            server_action == ServerAction::Restart && defined.is_none()
        }) {
            self.stop(&name).await?;
        }
        for (name, defined) in &all {
            let kept = KeeperStatus::read(&self.folder, name);
            let stopped = self.folder.join(format!("{name}.stopped"));
            let is_kept = kept.keeper.and_then(ProcessRef::alive).is_some();
            match (server_action, defined) {
                (ServerAction::Stop, _) => {
                    self.stop(name).await.and_then(|()| files::publish(&stopped, b""))?
                }
                (ServerAction::Status, _) | (_, None) => {}
                (ServerAction::Maintain, _) if stopped.exists() => {}
                (ServerAction::Start | ServerAction::Maintain, Some(server))
                    if is_kept && kept.definition == server.fingerprint() => {}
                (_, Some(server)) => {
                    self.stop(name).await.and_then(|()| files::remove(&stopped))?;
                    self.start(server).await?;
                    started.push(server);
                }
            }
        }
        drop(alone);
        for server in started {
            let has_an_outcome = || {
                Ok(Some(self.report(&server.name, Some(server)))
                    .filter(|report| report.state != "starting" || report.restarts > 0))
            };
            within(Duration::from_secs(server.start_seconds), has_an_outcome).await?;
        }
        reports.extend(all.iter().map(|(name, defined)| self.report(name, *defined)));
        Ok(reports)
    }

    fn report(&self, name: &str, defined: Option<&Definition>) -> Report {
        let kept = KeeperStatus::read(&self.folder, name);
        let [keeper, server] =
            [kept.keeper, kept.server].map(|process| process.and_then(ProcessRef::alive));
        let port = defined.filter(|_| keeper.is_none()).map_or(kept.port, |defined| defined.port);
        let state = match (keeper.is_some(), server.is_some(), listens(port)) {
            (true, true, true) => "running",
            (false, true, _) => "unkept",
            (true, false, true) if kept.restarts == 0 => "starting",
            (_, false, true) => "port-taken",
            (true, false, false) if kept.restarts > 0 => "backing-off",
            (true, _, false) => "starting",
            (false, false, false) => "stopped",
        };
        let pid = server.map(|server| server.pid);
        let log = self.folder.join(format!("{name}.log"));
        Report {
            name: name.into(),
            port,
            state,
            pid,
            restarts: kept.restarts,
            fault: kept.fault,
            log,
        }
    }

    /// Starts a keeper process for `server`, and returns once the keeper has published its status.
    async fn start(&self, server: &Definition) -> Result<()> {
        let log = &self.setup.settings.log;
        let env = &self.setup.settings.env;
        let orders = KeeperConfig {
            server: server.clone(),
            folder: self.folder.clone(),
            log_bytes: log.max_bytes,
            logs_kept: log.keep,
        };
        let mut command = tokio::process::Command::new(&self.setup.program);
        // The `WARDEN_` variables can hold session-warden's secrets, which a server must not see.
        command
            .args(["mcp-supervisor", "keep"])
            .env_clear()
            .envs(env.iter().filter(|(name, _)| !name.starts_with("WARDEN_")));
        command
            .current_dir(env.expand("~/"))
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        let failed = |error| Error::io("run", &self.setup.program, &error);
        let mut keeper = command.spawn().map_err(failed)?;
        if let Some(mut input) = keeper.stdin.take() {
            input.write_all(&files::to_json(&orders)).await.map_err(failed)?;
        }
        let found =
            within(GRACE, || Ok(KeeperStatus::read(&self.folder, &server.name).keeper)).await?;
        found.map(drop).ok_or_else(|| {
            Error::invalid(&self.folder, format!("the keeper of {} did not start", server.name))
        })
    }

    /// Ends the keeper of the server `name`, and deletes its status files. The server is also ended
    /// separately, because its keeper may have died.
    async fn stop(&self, name: &str) -> Result<()> {
        for which in [|kept: KeeperStatus| kept.keeper, |kept: KeeperStatus| kept.server] {
            let process = which(KeeperStatus::read(&self.folder, name)).and_then(ProcessRef::alive);
            if let Some(tree) = process.as_ref().map(Tree::pin).transpose()?.flatten() {
                tree.end(GRACE).await?;
            }
        }
        ["json", "pid"].iter().try_for_each(|ending| {
            files::remove(&self.folder.join(format!("{name}.{ending}"))).map(drop)
        })
    }
}
