//! The `migrate` command, which takes over from the bash tool or undoes that.

use serde_json::json;
use warden_app::{App, Frontend};
use warden_core::Env;
use warden_ops::migrate::{self, Migration};
use warden_ops::service::Service;

use crate::output::{Done, ask, confirm, say, say_changes, say_json, warn};

#[derive(clap::Args)]
pub struct Asked {
    /// Print the changes, and make none
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Undo the migration
    #[arg(long)]
    undo: bool,
    /// Ask no questions. Archives are then never deleted, unless you give --adopt-retention
    #[arg(long, short)]
    yes: bool,
    /// Delete archives after the same number of days as the bash version did
    #[arg(long, conflicts_with = "undo")]
    adopt_retention: bool,
}

pub async fn run(frontend: &Frontend, env: Env, asked: &Asked, json: bool) -> Done {
    let app = if asked.undo { App::load_anyhow(frontend, env) } else { App::load(frontend, env) }?;
    if app.is_dry() && !asked.dry_run {
        warn(&format!(
            "this is a dry run, because dry_run is set in {}",
            app.settings.get("dry_run")?.source
        ));
    }
    let setup = app.setup();
    let dry_run = app.is_dry() || asked.dry_run;
    let may_ask = !dry_run && !asked.yes;
    app.log_to(None, true);
    let (changes, notes) = if asked.undo {
        let planned = migrate::changes_to_undo(&setup)?;
        if !dry_run && !planned.is_empty() {
            may_ask.then(|| confirm(&planned)).transpose()?;
            migrate::undo(&setup, &app.supervisor_anyhow()?).await?;
        }
        let runs_on = !dry_run && !planned.is_empty() && Service(&setup).manager().is_some();
        let note = "our service was there before, and now runs beside the bash tool. To stop it: session-warden uninstall service";
        (planned, Vec::from_iter(runs_on.then(|| note.to_owned())))
    } else {
        // Do not retire the bash tool if the daemon would find no runtime, since nothing would then
        // supervise the agents.
        app.ensure_runtime()?;
        let inspector = app.inspector()?;
        let undecided =
            migrate::unadopted_retention(&setup).filter(|_| may_ask && !asked.adopt_retention);
        let answer = undecided.map(|days| {
            ask(&format!(
                "The bash tool deletes archived conversations after {days} days. Do so too?"
            ))
        });
        let adopts = asked.adopt_retention || answer.transpose()?.flatten() == Some(true);
        let migration = Migration::plan(&setup, &inspector, adopts).await?;
        let told = (migration.changes(), migration.notes.clone());
        if !dry_run && !told.0.is_empty() {
            may_ask.then(|| confirm(&told.0)).transpose()?;
            migration.apply(&setup, &app.supervisor()?).await?;
        }
        told
    };
    if json {
        return say_json(&json!({"changes": changes, "notes": notes, "dryRun": dry_run}));
    }
    notes.iter().try_for_each(|note| say(&format!("note: {note}")))?;
    say_changes(&changes, dry_run)?;
    match dry_run || asked.undo || changes.is_empty() {
        true => Ok(()),
        false => say(
            "Next: `session-warden install`, and then `session-warden doctor`. To go back: `session-warden migrate --undo`.",
        ),
    }
}
