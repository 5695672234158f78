//! Keeping MCP servers running, so that they outlast the sessions that use them.

mod definitions;
mod keeper;

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use keeper::{GRACE, Kept, Orders, Pinned, listens};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use warden_config::Setup;
use warden_core::{Error, ErrorKind, Result};
use warden_host::process::Tree;
use warden_host::{Lock, blocking, files, within};

pub use definitions::{Definition, Variables};
pub use keeper::keep;

/// How one server stands.
#[derive(Serialize)]
pub struct Report {
    /// Its name.
    pub name: String,
    /// Its port.
    pub port: u16,
    /// `running`, `starting`, `backing-off`, `unkept`, `port-taken` or `stopped`.
    pub state: &'static str,
    /// Its process.
    pub pid: Option<u32>,
    /// How often its keeper has had to try again.
    pub restarts: u32,
    /// Why, the last time.
    pub fault: Option<String>,
    /// Its log.
    pub log: PathBuf,
}

impl Report {
    /// Whether it serves, and is looked after.
    pub fn is_running(&self) -> bool {
        self.state == "running"
    }
}

/// What is to be done.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerAction {
    /// Start each that is not kept, or whose definition has changed.
    Start,
    /// The same, less those that a person has stopped.
    Maintain,
    /// Stop them.
    Stop,
    /// Both.
    Restart,
    /// Nothing.
    Status,
}

/// The servers of this machine.
pub struct Servers<'a> {
    setup: &'a Setup,
    folder: PathBuf,
    defined: Vec<Definition>,
    server_action: ServerAction,
}

impl<'a> Servers<'a> {
    /// Reads their definitions. If one is at fault, nothing can be done to any.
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

    /// Does what was wished to the server `only`, or to all. One that is no longer defined can still be stopped.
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
        // One that was renamed still has its port.
        for (name, _) in all.extract_if(.., |(_, defined)| {
            server_action == ServerAction::Restart && defined.is_none()
        }) {
            self.stop(&name).await?;
        }
        for (name, defined) in &all {
            let kept = Kept::read(&self.folder, name);
            let stopped = self.folder.join(format!("{name}.stopped"));
            let is_kept = kept.keeper.and_then(Pinned::alive).is_some();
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
        let kept = Kept::read(&self.folder, name);
        let [keeper, server] =
            [kept.keeper, kept.server].map(|process| process.and_then(Pinned::alive));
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

    /// Returns once its keeper can be found.
    async fn start(&self, server: &Definition) -> Result<()> {
        let log = &self.setup.settings.log;
        let env = &self.setup.settings.env;
        let orders = Orders {
            server: server.clone(),
            folder: self.folder.clone(),
            log_bytes: log.max_bytes,
            logs_kept: log.keep,
        };
        let mut command = tokio::process::Command::new(&self.setup.program);
        // Our own secrets are none of a server's business.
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
            input
                .write_all(&serde_json::to_vec(&orders).unwrap_or_default())
                .await
                .map_err(failed)?;
        }
        let found = within(GRACE, || Ok(Kept::read(&self.folder, &server.name).keeper)).await?;
        found.map(drop).ok_or_else(|| {
            Error::invalid(&self.folder, format!("the keeper of {} did not start", server.name))
        })
    }

    /// The server is ended by itself too, as its keeper may have died.
    async fn stop(&self, name: &str) -> Result<()> {
        for which in [|kept: Kept| kept.keeper, |kept: Kept| kept.server] {
            let process = which(Kept::read(&self.folder, name)).and_then(Pinned::alive);
            if let Some(tree) = process.as_ref().map(Tree::pin).transpose()?.flatten() {
                tree.end(GRACE).await?;
            }
        }
        ["json", "pid"].iter().try_for_each(|ending| {
            files::remove(&self.folder.join(format!("{name}.{ending}"))).map(drop)
        })
    }
}
