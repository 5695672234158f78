//! The `history` command, and `restore` of an archived transcript.

use std::path::Path;

use serde_json::json;
use warden_app::commands::history::{archive_named, named_records};
use warden_app::{App, local_time};
use warden_core::ChatName;
use warden_supervisor::Record;

use crate::output::{BOLD, Done, say, say_in, say_json};

pub fn list(app: &App, agent: Option<&str>, limit: u32, json: bool) -> Done {
    if json {
        return say_json(&json!({"history": app.observer()?.history(agent, limit)?}));
    }
    let records = named_records(app, agent, limit)?;
    if records.is_empty() {
        return say("Nothing has been done yet.");
    }
    records.iter().rev().try_for_each(print)
}

fn print((record, name): &(Record, Option<ChatName>)) -> Done {
    let Record { id, at, action, reason, evidence, .. } = record;
    let chat = name.as_ref().map(ChatName::to_string).or(record.agent.clone());
    let chat = chat.map(|chat| format!(" {chat}")).unwrap_or_default();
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
