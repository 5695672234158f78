//! The `run` command, which starts the daemon in the foreground.

use warden_app::{Frontend, daemon};
use warden_core::Env;

use crate::executor::block_on;
use crate::output::Done;

#[derive(clap::Args)]
pub struct Run {
    /// Only record in `history` what would be done. Use this to try session-warden while another
    /// supervisor is running
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Write only to the log, not to the terminal
    #[arg(long, short)]
    quiet: bool,
    /// If a daemon is already running, exit at once instead of waiting to take over
    #[arg(long)]
    unless_running: bool,
}

pub fn run(frontend: &Frontend, env: Env, Run { dry_run, quiet, unless_running }: Run) -> Done {
    daemon::with_a_small_heap(&env);
    let options = daemon::Options { dry_run, quiet, unless_running };
    block_on(async { Ok(daemon::run(frontend, env, options).await?) })
}
