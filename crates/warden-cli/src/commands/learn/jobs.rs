//! Runs one of the learning loop's jobs on demand, and shows the jobs' prompts for `prompts`.

use std::io::IsTerminal;

use anstyle::Style;
use serde_json::json;
use warden_app::App;
use warden_app::commands::review::agent_named;
use warden_core::{Error, ErrorKind};
use warden_learn::{Asked, Prompt, Task};
use warden_views::table::Table;

use crate::output::{Done, say, say_json, say_table, stdout_is_terminal, warn};

pub async fn run(app: &App, task: Task, asked: Asked, json: bool) -> Done {
    let learning = app.learning();
    let supervisor = app.supervisor()?;
    asked.agent.iter().try_for_each(|name| agent_named(app, &supervisor, name).map(drop))?;
    let shows_progress = std::io::stderr().is_terminal();
    app.log_to((!asked.dry_run).then(|| app.settings.log.clone()), shows_progress);
    let work = learning.run(task, &supervisor, &asked);
    let outcome = match asked.dry_run {
        true => Some(work.await?),
        false => supervisor.perform(&learning.plan(task), work).await?,
    };
    let is_running = outcome.is_none();
    if is_running {
        warn(&format!("{} is running already", task.name()));
    }
    let outcome = outcome.unwrap_or_default();
    outcome.problems.iter().filter(|_| !shows_progress).for_each(|problem| warn(problem));
    if json {
        let mut report = json!(outcome);
        report["dryRun"] = asked.dry_run.into();
        report["alreadyRunning"] = is_running.into();
        return say_json(&report);
    } else if is_running || task == Task::Snapshot && !asked.dry_run && !stdout_is_terminal() {
        return Ok(());
    }
    let shows_text = !outcome.text.is_empty() && (asked.dry_run || outcome.summary.is_empty());
    if shows_text {
        say(&outcome.text)?;
    } else if outcome.summary.is_empty() && outcome.problems.is_empty() {
        say("There was no past work to learn from.")?;
    }
    outcome.summary.iter().try_for_each(|line| say(line))?;
    let verb = if asked.dry_run { "would write" } else { "written" };
    let mut writes = outcome.writes;
    writes.retain(|file| asked.dry_run || file.ends_with("REPORT.md"));
    writes.iter().try_for_each(|file| say(&format!("{verb}: {file}")))
}

pub fn prompts(app: &App, name: Option<&str>, json: bool) -> Done {
    let learning = app.learning();
    let chosen: Vec<_> =
        Prompt::ALL.iter().filter(|prompt| name.is_none_or(|name| name == prompt.name)).collect();
    if chosen.is_empty() {
        let error = Error::new(
            ErrorKind::NotFound,
            format!("there is no prompt {}", name.unwrap_or_default()),
        );
        return Err(error.remedy("`session-warden prompts` lists them").into());
    } else if json {
        let each = chosen.iter().map(|prompt| {
            let file = learning.file_of(**prompt);
            json!({"name": prompt.name, "text": prompt.text, "file": file.to_string_lossy(), "replaced": file.exists()})
        });
        return say_json(&json!({"prompts": each.collect::<Vec<_>>()}));
    } else if name.is_some() {
        return say(chosen[0].text.trim_end());
    }
    let mut table = Table::new(&["PROMPT", "IN USE", "YOUR FILE"]);
    for prompt in chosen {
        let file = learning.file_of(*prompt);
        table.row(
            Style::new(),
            &[prompt.name, if file.exists() { "yours" } else { "ours" }, &file.to_string_lossy()],
        );
    }
    say_table(&table)
}
