//! The `mcp-supervisor` command, which starts, stops and lists MCP servers.

use serde_json::json;
use warden_app::App;
use warden_app::mcp_servers::{apply, trouble};
use warden_ops::mcp_servers::ServerAction;
use warden_views::table::Table;

use crate::output::{Done, Failure, GREEN, RED, say_json, say_table, stdout_is_terminal};

#[derive(clap::Args)]
pub struct Which {
    /// Only this server
    name: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start each server that is not running, or whose definition has changed
    Start(Which),
    /// Stop the servers
    Stop(Which),
    /// Stop the servers, and start them again
    Restart(Which),
    /// Show each server's state. Exits 1 unless all are running
    Status(Which),
    /// Like `start`, but silent under cron unless a server fails
    Ensure(Which),
    #[command(hide = true)]
    Keep,
}

pub async fn run(app: &App, action: Action, json: bool) -> Done {
    let is_quiet = matches!(action, Action::Ensure(_)) && !stdout_is_terminal();
    let (server_action, Which { name }) = match action {
        Action::Start(which) | Action::Ensure(which) => (ServerAction::Start, which),
        Action::Stop(which) => (ServerAction::Stop, which),
        Action::Restart(which) => (ServerAction::Restart, which),
        Action::Status(which) => (ServerAction::Status, which),
        Action::Keep => return Ok(()),
    };
    let reports = apply(app, server_action, name.as_deref()).await?;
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
        false => say_table(&table),
    }?;
    let failing = reports.iter().find(|report| {
        report.state != if server_action == ServerAction::Stop { "stopped" } else { "running" }
    });
    failing.map_or(Ok(()), |report| Err(Failure::Exit(1, trouble(report))))
}
