//! The `wt` and `reap-worktrees` commands, which manage a git worktree for each task.

use std::path::PathBuf;

use anstyle::Style;
use serde_json::json;
use warden_app::App;
use warden_app::commands::upkeep;
use warden_core::time::{between, roughly};
use warden_ops::worktrees::Worktrees;
use warden_views::table::Table;

use crate::output::{Done, say, say_changes, say_json, say_table, stdout_is_terminal, warn};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a worktree and a branch for a task, and print its path
    Start {
        /// The repository: a path, or a NAME that is found at `~/NAME` or `~/*/NAME`
        repo: String,
        /// A short name for the task
        task: String,
    },
    /// Remove a worktree whose work is pushed. Its branch stays
    Done {
        /// The worktree's folder
        #[arg(default_value = ".")]
        path: PathBuf,
        /// Remove the worktree even if its work is not pushed. Uncommitted changes are stashed
        #[arg(long, short)]
        force: bool,
    },
    /// List the worktrees, and whether their work is safe
    List,
}

pub fn run(app: &App, action: Action, json: bool) -> Done {
    let worktrees = Worktrees::of(&app.setup());
    match action {
        Action::Start { repo, task } => {
            let (worktree, unfetched) = worktrees.start(&repo, &task, app.now())?;
            unfetched
                .iter()
                .for_each(|fault| warn(&format!("it may start from an old commit: {fault}")));
            if json { say_json(&json!(worktree)) } else { say(&worktree.path.to_string_lossy()) }
        }
        Action::Done { path, force } => {
            let (path, kept) = worktrees.done(&path, force)?;
            match json {
                true => say_json(&json!({"removed": path, "kept": kept})),
                false => say(format!("Removed {}. {}", path.display(), kept.join(" ")).trim_end()),
            }
        }
        Action::List => {
            let mut table = Table::new(&["PATH", "BRANCH", " AGE", "STATE"]);
            let mut rows = Vec::new();
            for worktree in worktrees.list()? {
                let work_state =
                    worktrees.work_state(&worktree.path).map_err(|fault| warn(&fault.to_string()));
                let state = work_state.map_or("unknown".into(), |own| own.to_string());
                let age = between(worktree.created, app.now());
                table.row(
                    Style::new(),
                    &[&worktree.path.to_string_lossy(), &worktree.branch, &roughly(age), &state],
                );
                let mut row = json!(worktree);
                row["state"] = state.into();
                rows.push(row);
            }
            match json {
                true => say_json(&json!({"worktrees": rows})),
                false if rows.is_empty() => say("There are no worktrees."),
                false => say_table(&table),
            }
        }
    }
}

pub async fn reap(app: App, json: bool) -> Done {
    let dry_run = app.is_dry() || app.settings.config.worktrees.dry_run;
    let swept = upkeep::reap_worktrees(&app, dry_run).await?;
    let lines = |all: &[(PathBuf, String)], verb: &str| {
        all.iter()
            .map(|(path, why)| format!("{verb} {}: {why}", path.display()))
            .collect::<Vec<_>>()
    };
    if json {
        let each = |all: &[(PathBuf, String)]| {
            all.iter().map(|(path, why)| json!({"path": path, "why": why})).collect::<Vec<_>>()
        };
        say_json(
            &json!({"removed": each(&swept.removed), "stale": each(&swept.stale), "left": swept.left, "dryRun": dry_run}),
        )
    } else if dry_run || stdout_is_terminal() {
        say_changes(&lines(&swept.removed, "remove"), dry_run)?;
        lines(&swept.stale, "look at").iter().try_for_each(|line| say(line))
    } else {
        Ok(())
    }
}
