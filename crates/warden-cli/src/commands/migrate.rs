use serde_json::json;
use warden_ops::migrate::{self, Migration};

use crate::app::App;
use crate::logging;
use crate::output::{Done, ask, confirm, say, say_changes, say_json};

#[derive(clap::Args)]
pub struct Asked {
    /// Print the changes, and make none
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Take the migration back
    #[arg(long)]
    undo: bool,
    /// Ask no questions. Archives are then kept for good
    #[arg(long, short)]
    yes: bool,
    /// Delete archives after as many days as the bash tool did
    #[arg(long, conflicts_with = "undo")]
    adopt_retention: bool,
}

pub async fn run(app: &App, asked: &Asked, json: bool) -> Done {
    let (setup, dry_run, inspector) = (app.setup(), app.is_dry(), app.inspector()?);
    let may_ask = !dry_run && !asked.yes;
    logging::start(None, true);
    let (changes, notes) = if asked.undo {
        let planned = migrate::undo(&setup, &inspector, true).await?;
        if !dry_run && !planned.is_empty() {
            may_ask.then(|| confirm(&planned)).transpose()?;
            migrate::undo(&setup, &inspector, false).await?;
        }
        (planned, Vec::new())
    } else {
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
