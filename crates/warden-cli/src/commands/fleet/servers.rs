//! `mcp-supervisor`, and its job.

use std::time::Duration;

use serde_json::json;
use warden_core::{Error, ErrorKind, Result, async_trait};
use warden_ops::mcp_servers::{Report, Servers, Wish};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::app::App;
use crate::output::{Done, Failure, GREEN, RED, Table, is_watched, say_json};

#[derive(clap::Args)]
pub struct Which {
    /// Only this server
    name: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start each server that is not running, or whose definition has changed
    Start(Which),
    /// Stop them
    Stop(Which),
    /// Stop them, and start them again
    Restart(Which),
    /// Show how each is doing. Exits 1 unless all are running
    Status(Which),
    /// The same as `start`, and silent under cron unless one fails
    Ensure(Which),
    #[command(hide = true)]
    Keep,
}

async fn apply(app: &App, wish: Wish, only: Option<&str>) -> Result<Vec<Report>> {
    let (setup, gateways) = (app.setup(), app.openclaw());
    let variables = |name: &str| {
        gateways.iter().take(1).flat_map(|gateway| gateway.mcp_variables(name)).collect()
    };
    let servers = Servers::of(&setup, &variables, if app.is_dry() { Wish::Status } else { wish })?;
    servers.apply(only).await
}

fn trouble(report: &Report) -> String {
    let why = report.fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
    format!("{} is {}{why}. Its log is {}", report.name, report.state, report.log.display())
}

pub async fn run(app: &App, action: Action, json: bool) -> Done {
    let is_quiet = matches!(action, Action::Ensure(_)) && !is_watched();
    let (wish, Which { name }) = match action {
        Action::Start(which) | Action::Ensure(which) => (Wish::Start, which),
        Action::Stop(which) => (Wish::Stop, which),
        Action::Restart(which) => (Wish::Restart, which),
        Action::Status(which) => (Wish::Status, which),
        Action::Keep => return Ok(()),
    };
    let reports = apply(app, wish, name.as_deref()).await?;
    let mut table = Table::new(&["SERVER", " PORT", "STATE", " PID", " RESTARTS"]);
    for report in &reports {
        let [port, pid, restarts] = [Some(report.port.into()), report.pid, Some(report.restarts)]
            .map(|number| number.map(|own| own.to_string()).unwrap_or_default());
        table.row(
            if report.is_running() { GREEN } else { RED },
            &[&report.name, &port, report.state, &pid, &restarts],
        );
    }
    match json {
        true => say_json(&json!({"servers": reports})),
        false if is_quiet => Ok(()),
        false => table.print(),
    }?;
    let failing = reports
        .iter()
        .find(|report| report.state != if wish == Wish::Stop { "stopped" } else { "running" });
    failing.map_or(Ok(()), |report| Err(Failure::Exit(1, trouble(report))))
}

pub struct Tending(pub App);

#[async_trait]
impl Job for Tending {
    fn plan(&self) -> Plan {
        let mut plan = Plan::new(
            "mcp-supervisor",
            Timing::Every(Duration::from_secs(60)),
            Duration::from_hours(2),
        );
        plan.needs_consent = true;
        plan
    }

    async fn run(&self, _supervisor: &Supervisor) -> Result<String> {
        let reports = apply(&self.0, Wish::Tend, None).await?;
        match reports
            .iter()
            .find(|report| !matches!(report.state, "running" | "stopped") && report.restarts > 2)
        {
            Some(failing) => Err(Error::new(ErrorKind::Unavailable, trouble(failing))),
            None => Ok(format!(
                "{} of {} are running",
                reports.iter().filter(|report| report.is_running()).count(),
                reports.len()
            )),
        }
    }
}
