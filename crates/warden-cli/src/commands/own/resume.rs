//! The `resume` command, which prints a handoff or lists the sessions that have one.

use anstyle::Style;
use serde_json::json;
use warden_app::App;
use warden_app::commands::resume;
use warden_core::short_channel;
use warden_core::time::{between, roughly};
use warden_views::table::Table;

use super::{Which, handoffs};
use crate::output::{Done, say, say_json, say_table};

pub fn run(app: &App, which: &Which, is_agent: bool, json: bool) -> Done {
    let found = resume::find(app, which.session.as_deref(), is_agent)?;
    if json {
        let mut report = handoffs::as_json(&found.saved);
        report["account"] = found.guard.name().into();
        report["text"] = found.text().into();
        report["changes"] = json!(found.changes);
        report["others"] = json!(found.others);
        return say_json(&report);
    }
    say(found.text().trim_end())?;
    let others: Vec<_> = found.others.iter().take(5).map(|id| short_channel(id, true)).collect();
    match others.is_empty() {
        true => Ok(()),
        false => say(&format!(
            "\nOther sessions have a handoff here too, for --session: {}",
            others.join(", ")
        )),
    }
}

pub fn list(app: &App, json: bool) -> Done {
    let all = resume::list(app);
    if json {
        return say_json(
            &json!({"sessions": all.iter().map(resume::Listed::as_json).collect::<Vec<_>>()}),
        );
    } else if all.is_empty() {
        return say("No session was found.");
    }
    let mut table = Table::new(&["SESSION", "TOOL", "STATE", " AGE", "PROJECT", "BRANCH", "TITLE"]);
    for listed in &all {
        let state = &listed.state;
        let folder = state.folder.as_deref().unwrap_or("-".as_ref());
        let in_home = app.env.home().and_then(|home| folder.strip_prefix(home).ok());
        table.row(
            Style::new(),
            &[
                short_channel(&state.mark.generation, true),
                &listed.account,
                listed.ending(),
                &roughly(between(state.updated_at, app.now())),
                &in_home
                    .map_or(folder.display().to_string(), |rest| format!("~/{}", rest.display())),
                state.branch.as_deref().unwrap_or("-"),
                state.title.as_deref().unwrap_or("-"),
            ],
        );
    }
    say_table(&table)?;
    say("\n`session-warden continue --session SESSION [--in TOOL]` continues one of them.")
}
