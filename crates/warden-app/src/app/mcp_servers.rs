//! Keeping MCP servers running, as a job and as a command.

use std::time::Duration;

use warden_core::{Error, ErrorKind, Result, async_trait};
use warden_ops::mcp_servers::{Report, ServerAction, Servers};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use super::App;

/// Applies `server_action` to every MCP server, or only to the one named `only`, and reports each
/// server's state. A dry run only reports.
pub async fn apply(
    app: &App,
    server_action: ServerAction,
    only: Option<&str>,
) -> Result<Vec<Report>> {
    let setup = app.setup();
    let runtimes = app.runtimes();
    let gateway = runtimes.iter().find_map(|runtime| runtime.gateway());
    let variables =
        |name: &str| gateway.map(|gateway| gateway.mcp_variables(name)).unwrap_or_default();
    let servers = Servers::of(
        &setup,
        &variables,
        if app.is_dry() { ServerAction::Status } else { server_action },
    )?;
    servers.apply(only).await
}

/// The error message for an MCP server that is in the wrong state: its state, the cause if that is
/// known, and the path of its log.
pub fn trouble(report: &Report) -> String {
    let why = report.fault.as_ref().map(|fault| format!(": {fault}")).unwrap_or_default();
    format!("{} is {}{why}. Its log is {}", report.name, report.state, report.log.display())
}

/// The periodic job that restarts MCP servers that have exited.
pub(super) struct McpServersJob(pub App);

#[async_trait]
impl Job for McpServersJob {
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
        let reports = apply(&self.0, ServerAction::Maintain, None).await?;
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
