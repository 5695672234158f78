//! The `run` command, which starts the daemon in the foreground.

use warden_app::{Frontend, daemon};
use warden_core::Env;

use crate::executor::block_on;
use crate::output::Done;

#[derive(clap::Args)]
pub struct Run {
    /// Only record in `history` what would be done, as a trial beside another supervisor
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Write to the log alone, and not to the terminal too
    #[arg(long, short)]
    quiet: bool,
    /// Exit at once if a daemon runs already, and do not stand by
    #[arg(long)]
    unless_running: bool,
}

pub fn run(frontend: &Frontend, env: Env, Run { dry_run, quiet, unless_running }: Run) -> Done {
    daemon::with_a_small_heap(&env);
    let options = daemon::Options { dry_run, quiet, unless_running };
    block_on(async { Ok(daemon::run(frontend, env, options).await?) })
}
