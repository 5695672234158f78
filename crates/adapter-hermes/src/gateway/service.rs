//! The gateway's systemd unit.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::{Error, ErrorKind, Liveness, Result};
use warden_host::systemd::{Unit, with_user_bus};
use warden_host::{Lock, files};

use super::Gateway;
use crate::Home;
use crate::agent::Agent;

/// How long a systemd start, stop or restart may take. An older gateway lets running turns finish
/// for up to three minutes.
const STOP_DEADLINE: Duration = Duration::from_secs(240);
const START_DEADLINE: Duration = Duration::from_secs(90);
const ASK_DEADLINE: Duration = Duration::from_secs(10);
const REMEDY: &str = "Run it as a systemd service, and name the unit in the setting hermes_unit";

/// The systemd unit that we have stopped. It is saved to a file, so that the unit is started again
/// even if we are killed.
#[derive(Serialize, Deserialize)]
struct Stopped {
    scope: String,
    name: String,
}

pub struct Service {
    agent: Arc<Agent>,
    unit: Unit,
}

impl Service {
    /// Finds the unit that runs the gateway. If no gateway is running, this is the unit that the
    /// user named, or else the one with Hermes's usual name.
    pub async fn find(agent: &Arc<Agent>) -> Result<Self> {
        let Gateway { home, process, .. } = Gateway::look(agent);
        let names = unit_names(&home);
        let units = ["--user", "--system"].map(|scope| names.iter().map(move |name| (scope, name)));
        let mut fallback = None;
        for (at, (scope, name)) in units.into_iter().flatten().enumerate().collect::<Vec<_>>() {
            let service = Self::new(agent, scope, name)?;
            match (service.unit.main_pid().await, process) {
                (Some(main), Liveness::Alive(pid)) if main == pid || service.unit.holds(pid) => {
                    return Ok(service);
                }
                (Some(0) | None, Liveness::Gone) if at == 0 => return Ok(service),
                (None, _) if at == 0 && home.unit.is_some() => fallback = Some(service),
                _ => {}
            }
        }
        // Fail instead of guessing, because stopping a unit that runs something else could take
        // down another agent's gateway.
        fallback.ok_or_else(|| {
            let cause =
                format!("none of these systemd units runs Hermes's gateway: {}", names.join(", "));
            Error::new(ErrorKind::Refused, cause).remedy(REMEDY)
        })
    }

    fn new(agent: &Arc<Agent>, scope: &str, name: &str) -> Result<Self> {
        let unit = Unit::new(scope, name, &agent.home.env).ok_or_else(|| {
            Error::new(ErrorKind::Refused, "there is no systemctl to restart Hermes's gateway with")
                .remedy(REMEDY)
        })?;
        Ok(Self { agent: agent.clone(), unit })
    }

    async fn call(&self, verb: &[&str], deadline: Duration) -> Result<String> {
        self.unit.call(verb, deadline).await.map_err(|error| match error.kind() {
            ErrorKind::Refused => error.remedy(REMEDY),
            _ => error,
        })
    }

    pub async fn restart(&self) -> Result<()> {
        let _alone = lock(&self.agent.home)?.ok_or_else(busy)?;
        self.bring_up("restart", Gateway::look(&self.agent).process).await
    }

    /// Runs `systemctl` with `verb`, and waits until `gateway.pid` shows a live process other than
    /// `old`. systemd reports success as soon as it has forked, which does not prove a start.
    async fn bring_up(&self, verb: &str, old: Liveness) -> Result<()> {
        self.call(&[verb], STOP_DEADLINE).await?;
        let is_up = |now| (now != old && matches!(now, Liveness::Alive(_))).then_some(());
        let up =
            warden_host::within(START_DEADLINE, || Ok(is_up(Gateway::look(&self.agent).process)));
        up.await?.ok_or_else(|| {
            Error::new(
                ErrorKind::Refused,
                format!("Hermes's gateway did not come up after a {verb}"),
            )
            .remedy(format!("See `systemctl {} status {}`", self.unit.scope, self.unit.name))
        })
    }

    /// Stops the gateway, runs `work`, and starts the gateway again whether or not `work`
    /// succeeded.
    pub async fn while_stopped<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let home = &self.agent.home;
        let _alone = lock(home)?.ok_or_else(busy)?;
        let stopped = Stopped { scope: self.unit.scope.clone(), name: self.unit.name.clone() };
        files::write(&stopped_note(home), serde_json::json!(stopped).to_string().as_bytes())?;
        let mut on_cancel = StartOnDrop(Some(self));
        let stopped = self.call(&["stop"], STOP_DEADLINE).await;
        let outcome = match (stopped, Gateway::look(&self.agent).process) {
            (_, Liveness::Gone) => work.await,
            (Err(error), _) => Err(error),
            (Ok(_), _) => {
                let cause = format!("stopping {} did not stop Hermes's gateway", self.unit.name);
                Err(Error::new(ErrorKind::Refused, cause).remedy(REMEDY))
            }
        };
        let started = self.start_again().await;
        on_cancel.0 = None;
        outcome.and_then(|value| started.map(|()| value))
    }

    async fn start_again(&self) -> Result<()> {
        let started = self.bring_up("start", Liveness::Gone).await;
        if Gateway::look(&self.agent).process != Liveness::Gone {
            files::remove(&stopped_note(&self.agent.home))?;
        }
        started
    }
}

/// The unit names to try for this home's gateway, most likely first. The name that Hermes itself
/// gives the unit comes first only if no other home could have it.
fn unit_names(home: &Home) -> Vec<String> {
    let plain = "hermes-gateway".to_owned();
    let agent = &home.agent;
    let as_profile = format!("{plain}-{agent}");
    let as_sibling = format!("hermes-{agent}-gateway");
    match home.id.as_str() {
        _ if let Some(named) = &home.unit => vec![named.clone()],
        "hermes" => vec![plain],
        _ if home.is_profile() => vec![as_profile, as_sibling],
        _ => vec![as_sibling, as_profile, plain],
    }
}

fn lock(home: &Home) -> Result<Option<Lock>> {
    Lock::try_take(&home.own_folder().join("locks/gateway"))
}

/// Takes the lock that allows changing what the gateway reads at startup. If we are restarting the
/// gateway, this waits up to `ASK_DEADLINE` for the restart to finish.
pub async fn wait_for_lock(home: &Home) -> Result<Lock> {
    warden_host::within(ASK_DEADLINE, || lock(home)).await?.ok_or_else(busy)
}

fn busy() -> Error {
    Error::new(ErrorKind::Busy, "Hermes's gateway is being restarted")
}

fn stopped_note(home: &Home) -> PathBuf {
    home.own_folder().join("stopped-unit.json")
}

/// Starts a gateway that we stopped, if we were killed before we could start it again.
pub async fn start_if_left_stopped(agent: &Arc<Agent>) -> Result<()> {
    let note = stopped_note(&agent.home);
    let Some(_alone) = note.exists().then(|| lock(&agent.home)).transpose()?.flatten() else {
        return Ok(());
    };
    match files::read(&note)?.and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        Some(Stopped { scope, name }) => Service::new(agent, &scope, &name)?.start_again().await,
        None => files::remove(&note).map(drop),
    }
}

/// A guard that starts the gateway's unit when it is dropped. A supervisor that is shutting down
/// drops its tasks, and must not leave the gateway stopped.
struct StartOnDrop<'a>(Option<&'a Service>);

impl Drop for StartOnDrop<'_> {
    fn drop(&mut self) {
        let Some(Service { agent, unit }) = self.0 else { return };
        let mut command = std::process::Command::new(&unit.systemctl);
        command.args([&unit.scope, "start", "--no-block", &unit.name]);
        command.env_clear().envs(with_user_bus(&agent.home.env).iter());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Ok(mut child) = command.spawn() {
            std::thread::spawn(move || child.wait());
        }
    }
}
