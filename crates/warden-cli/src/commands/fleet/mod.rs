//! The commands for operating a fleet, such as `top`, `rate-guard`, `wt` and `mcp-supervisor`.

mod openclaw;
mod rate_guard;
mod servers;
mod views;
mod worktrees;

pub use openclaw::ChannelHealer;

use warden_app::App;
use warden_core::Result;

use crate::executor::block_on;
use crate::output::Done;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Watch your sessions live.
    ///
    /// From there you can read a session's handoff, replace the session, or pause its agent.
    Top(views::Top),
    /// Write a web page about your agents.
    ///
    /// Unless you give --private, the page is safe to publish.
    Board(views::Board),
    /// Print the metrics for Prometheus
    Metrics,
    /// Move agents off a provider that is near its weekly limit.
    ///
    /// They are moved back when the limit resets.
    #[command(alias = "rateguard")]
    RateGuard(rate_guard::Asked),
    /// Check that each channel of OpenClaw is connected.
    ///
    /// It exits with 1 if an enabled channel has no plugin or no connection.
    ChannelParity(openclaw::Parity),
    /// Update OpenClaw, or go back to the version before.
    ///
    /// You restart the gateway yourself.
    OpenclawUpdate(openclaw::Update),
    /// Give each task a git worktree of its own
    Wt {
        #[command(subcommand)]
        action: worktrees::Action,
    },
    /// Remove the worktrees whose work is merged or pushed
    ReapWorktrees {
        /// Print what would be done, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Keep MCP servers running
    McpSupervisor {
        #[command(subcommand)]
        action: servers::Action,
    },
}

pub fn run(app: impl Fn() -> Result<App>, command: Command, json: bool) -> Done {
    match command {
        Command::Top(asked) => block_on(views::top(&app()?, asked, json)),
        Command::Board(asked) => block_on(views::board(&app()?, asked, json)),
        Command::Metrics => block_on(views::metrics(&app()?, json)),
        Command::RateGuard(asked) => block_on(rate_guard::run(app()?.dry(asked.dry_run), asked)),
        Command::ChannelParity(asked) => {
            block_on(openclaw::parity(app()?.dry(asked.dry_run), asked, json))
        }
        Command::OpenclawUpdate(asked) => {
            block_on(openclaw::update(app()?.dry(asked.dry_run), asked, json))
        }
        Command::Wt { action } => worktrees::run(&app()?, action, json),
        Command::ReapWorktrees { dry_run } => block_on(worktrees::reap(app()?.dry(dry_run), json)),
        Command::McpSupervisor { action: servers::Action::Keep } => {
            Ok(warden_ops::mcp_servers::keep(std::io::stdin())?)
        }
        Command::McpSupervisor { action } => block_on(servers::run(&app()?, action, json)),
    }
}
