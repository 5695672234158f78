//! The `resume` command, which prints a handoff or lists the sessions that have one.

use anstyle::Style;
use serde_json::json;
use warden_app::App;
use warden_app::commands::resume;
use warden_core::short_channel;
use warden_core::time::{between, roughly};
use warden_views::table::Table;

use super::{Which, handoffs};
use crate::output::{Done, say, say_json, say_table, terminal_width};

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
    let mut table = Table::new(&["SESSION", "TOOL", "LAST TURN", " AGE", "ID"]);
    for listed in &all {
        let age = roughly(between(listed.state.updated_at, app.now()));
        let id = short_channel(&listed.state.mark.generation, true);
        table.row(Style::new(), &["", &listed.account, listed.ending(), &age, id]);
    }
    let names: Vec<_> = all.iter().map(|listed| &listed.name).collect();
    table.fit_with_names("SESSION", &names, terminal_width(), &[]);
    say_table(&table)?;
    say("\nTo continue one: session-warden continue --session NAME [--in TOOL]")
}
