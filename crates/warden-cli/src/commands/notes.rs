//! The `note` and `memory rotate` commands, which add to the daily notes and archive old ones.

use std::path::Path;

use serde_json::json;
use warden_app::App;
use warden_app::commands::notes::notes;
use warden_core::{Error, ErrorKind};
use warden_host::files;

use super::own::handoffs::{self, Intent};
use crate::output::{Done, say, say_json};

#[derive(clap::Subcommand)]
pub enum MemoryAction {
    /// Move the daily notes that are older than KEEP_DAYS into archive/
    Rotate {
        /// Use this agent's folder of daily notes
        #[arg(long)]
        agent: Option<String>,
        /// Print what would be moved, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
}

pub fn add(
    app: &App,
    given: Vec<String>,
    agent: Option<&str>,
    intent: &Intent,
    json: bool,
) -> Done {
    let noted = handoffs::note(app, intent)?;
    match &noted {
        Some((report, _)) if json && given.is_empty() => return say_json(report),
        Some((_, text)) if given.is_empty() => return say(text),
        _ => {}
    }
    let mut facts = Vec::new();
    for fact in given {
        if fact == "-" {
            let input = files::decode(Path::new("standard input"), &crate::input::read()?)?;
            facts.extend(input.lines().map(str::to_owned));
        } else {
            facts.push(fact);
        }
    }
    facts.retain(|fact| !fact.trim().is_empty());
    if facts.is_empty() {
        return Err(
            Error::new(ErrorKind::Invalid, "no fact was given, so nothing was noted").into()
        );
    }
    let (file, added) = notes(app, agent)?.add(&facts, app.now())?;
    let known = facts.len() - added;
    let (mut report, text) =
        noted.map_or((json!({}), String::new()), |(report, text)| (report, text + "\n"));
    report["file"] = file.to_string_lossy().into();
    report["added"] = added.into();
    report["known"] = known.into();
    match json {
        true => say_json(&report),
        false => say(&format!("{text}{}: {added} added, {known} there already", file.display())),
    }
}

pub fn rotate(app: &App, agent: Option<&str>, json: bool) -> Done {
    let notes = notes(app, agent)?;
    let keep_days = app.settings.config.keep_days;
    let mut moved = Vec::new();
    for file in notes.older_than(keep_days, app.now())? {
        let to = (!app.is_dry()).then(|| notes.archive(&file)).transpose()?;
        match &to {
            _ if json => {}
            Some(to) => say(&format!("Moved {} to {}", file.display(), to.display()))?,
            None => say(&format!("Would archive {}", file.display()))?,
        }
        moved.push(json!({"file": file.to_string_lossy(), "to": to.as_ref().map(|to| to.to_string_lossy())}));
    }
    match json {
        true => {
            say_json(&json!({"archived": moved, "keepDays": keep_days, "dryRun": app.is_dry()}))
        }
        false if moved.is_empty() => {
            say(&format!("No daily file is more than {keep_days} days old."))
        }
        false => Ok(()),
    }
}
