//! `cleanup`, `checkpoint` and `reap-worktrees`, each of which runs one periodic job on demand.

use warden_core::Result;
use warden_host::blocking;
use warden_ops::cleanup::Cleanup;
use warden_ops::worktrees::{Collector, Swept, Worktrees};
use warden_supervisor::Job;

use crate::app::App;

/// Deletes what is past its retention period, and returns a description of each change.
pub async fn cleanup(app: &App) -> Result<Vec<String>> {
    let job = Cleanup(app.setup());
    if app.is_dry() {
        return job.sweep(&app.observer()?, true).await;
    }
    let supervisor = app.supervisor()?;
    let mut changes = Vec::new();
    let sweep = async {
        changes = job.sweep(&supervisor, false).await?;
        Ok(Cleanup::summary(&changes))
    };
    supervisor.perform(&job.plan(), sweep).await?;
    Ok(changes)
}

/// Seals every open session, and returns a summary for the user.
pub async fn checkpoint(app: &App) -> Result<String> {
    if app.is_dry() {
        return Ok("no handoff is saved in a dry run".into());
    }
    let job = app.checkpointing();
    let supervisor = app.meter()?;
    let result = supervisor.perform(&job.plan(), job.run(&supervisor)).await?;
    Ok(result.unwrap_or("the job is running already".into()))
}

/// Removes the worktrees whose work is merged or pushed, unless this is a `dry_run`.
pub async fn reap_worktrees(app: &App, dry_run: bool) -> Result<Swept> {
    let worktrees = Worktrees::of(&app.setup());
    let plan = Collector(worktrees.clone()).plan();
    let now = app.now();
    let sweep = blocking(move || worktrees.sweep(now, dry_run));
    if dry_run {
        return sweep.await;
    }
    app.start_log();
    Ok(app.meter()?.perform(&plan, sweep).await?.unwrap_or_default())
}
