use std::path::{Path, PathBuf};

use serde_json::json;
use warden_core::{Error, ErrorKind, Result};
use warden_supervisor::Record;

use crate::app::App;
use crate::output::{BOLD, Done, local_time, say, say_in, say_json};

pub fn list(app: &App, agent: Option<&str>, limit: u32, json: bool) -> Done {
    let records = app.observer()?.history(agent, limit)?;
    if json {
        return say_json(&json!({"history": records}));
    } else if records.is_empty() {
        return say("Nothing has been done yet.");
    }
    records.iter().rev().try_for_each(print)
}

fn print(record: &Record) -> Done {
    let Record { id, at, action, reason, evidence, .. } = record;
    let chat: String = [&record.agent, &record.channel]
        .into_iter()
        .flatten()
        .map(|part| format!(" {part}"))
        .collect();
    say_in(BOLD, &format!("#{id} {} {action} [{reason}]{chat}", local_time(*at)))?;
    say(&format!("    {}", warden_core::text::one_line(evidence, 2000)))?;
    record
        .archive
        .iter()
        .try_for_each(|archive| say(&format!("    archive: {}", archive.display())))
}

pub fn restore(app: &App, which: &str, to: Option<&Path>, json: bool) -> Done {
    let files = warden_supervisor::restore(&archive_named(app, which)?, to)?;
    if json {
        return say_json(&json!({"files": files}));
    }
    for file in &files {
        say(&format!(
            "{} {}",
            if file.written { "Restored" } else { "Already there:" },
            file.path.display()
        ))?;
    }
    let transcripts = files
        .iter()
        .map(|file| &file.path)
        .filter(|path| path.extension().is_some_and(|e| e == "jsonl"));
    match transcripts.filter_map(|path| path.file_stem()).next().filter(|_| to.is_none()) {
        Some(session) => say(&format!("Resume it with: claude --resume {}", session.display())),
        None => Ok(()),
    }
}

fn archive_named(app: &App, which: &str) -> Result<PathBuf> {
    if which.contains('/') {
        return Ok(which.into());
    }
    let number = which.trim_start_matches('#').parse().ok();
    let is_named =
        |record: &Record| Some(record.id) == number || record.session.as_deref() == Some(which);
    let observer = app.observer()?;
    let archive = observer
        .history(None, u32::MAX)?
        .into_iter()
        .filter(is_named)
        .find_map(|record| record.archive);
    let mut folders = observer.own_archive(which).into_iter().chain([which.into()]);
    archive.or_else(|| folders.find(|folder| folder.is_dir())).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("no rotation with an archive is named {which}"))
            .remedy("`session-warden history` lists them")
    })
}
