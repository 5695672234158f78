//! `note` and `memory rotate`.

use std::path::{Path, PathBuf};

use serde_json::json;
use warden_core::{Error, ErrorKind, Result};
use warden_host::files;
use warden_supervisor::{DailyNotes, TimeZone};

use super::claude::handoffs::{self, Intent};
use crate::app::App;
use crate::output::{Done, say, say_json};

/// The folder of the notes that name no agent.
pub fn own_folder(app: &App) -> PathBuf {
    let of_openclaw =
        || Some(app.env.expand("~/.openclaw/workspace/memory")).filter(|own| own.is_dir());
    let named = app.settings.config.supervisor.daily_folder.clone();
    named.or_else(of_openclaw).unwrap_or_else(|| app.env.expand("~/.claude/memory"))
}

fn notes(app: &App, agent: Option<&str>) -> Result<DailyNotes> {
    let of_agent = |agent| {
        let runtimes = app.runtimes();
        let mut folders =
            runtimes.iter().filter_map(|runtime| runtime.memory()?.daily_folder(agent));
        match (folders.next(), folders.next()) {
            (Some(folder), None) => Ok(folder),
            (None, _) => Err(Error::new(
                ErrorKind::NotFound,
                format!("no gateway has an agent named {agent}"),
            )),
            _ => Err(Error::new(ErrorKind::Invalid, format!("several installations have {agent}"))
                .remedy("Name the folder in MEMORY_DIR")),
        }
    };
    let folder = match (&app.settings.config.supervisor.daily_folder, agent) {
        (None, Some(agent)) => of_agent(agent)?,
        _ => own_folder(app),
    };
    Ok(DailyNotes::new(folder, TimeZone::system()))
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
    (report["file"], report["added"], report["known"]) =
        (file.to_string_lossy().into(), added.into(), known.into());
    match json {
        true => say_json(&report),
        false => say(&format!("{text}{}: {added} added, {known} there already", file.display())),
    }
}

pub fn rotate(app: &App, agent: Option<&str>, json: bool) -> Done {
    let (notes, keep_days) = (notes(app, agent)?, app.settings.config.keep_days);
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
