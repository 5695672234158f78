//! Ending the sessions that were left in detached tmux.

use adapter_standalone::{Open, Standalone};
use anstyle::Style;
use serde_json::json;
use warden_core::time::{between, roughly};
use warden_core::{Error, ErrorKind, Result};
use warden_guard::Guard;
use warden_host::process::Tree;

use crate::app::App;
use crate::logging;
use crate::output::{Done, Table, ask, last_of, say, say_json};

#[derive(clap::Args)]
pub struct Asked {
    /// Only the sessions whose id starts so
    sessions: Vec<String>,
    /// End them without asking
    #[arg(long, short)]
    yes: bool,
    /// Only list them
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

struct Left {
    open: Open,
    tmux: String,
    /// Why it is left alone, if it is.
    spared: Option<&'static str>,
    is_ended: bool,
}

fn detached(app: &App, claude: &Standalone, guard: &Guard) -> Result<Vec<Left>> {
    let pattern = |text: &String| {
        let fault =
            |error| Error::new(ErrorKind::Invalid, format!("reap_protect has {text:?}: {error}"));
        glob::Pattern::new(app.env.expand(text).to_string_lossy().trim_end_matches('/'))
            .map_err(fault)
    };
    let protected = guard.settings.protected.iter().map(pattern).collect::<Result<Vec<_>>>()?;
    let left = claude.open().into_iter().filter_map(|open| {
        let tmux = claude.pane_of(open.pid)?.detached_session().ok()??;
        let covers = |own: &glob::Pattern| {
            own.matches(&tmux) || open.folder.ancestors().any(|folder| own.matches_path(folder))
        };
        let reasons = [
            (guard.own_session() == Some(&open.id), "it runs this command"),
            (guard.is_kept(&open.id), "kept"),
            (protected.iter().any(covers), "protected"),
            (open.is_at_work, "at work"),
            (open.identity.is_none(), "its process cannot be verified"),
        ];
        let spared = reasons.into_iter().find_map(|(holds, why)| holds.then_some(why));
        Some(Left { open, tmux, spared, is_ended: false })
    });
    Ok(left.collect())
}

pub async fn run(app: App, asked: Asked, json: bool) -> Done {
    let (guard, claude) = (app.own_guard(), app.claude_code());
    let look = || claude.as_ref().map_or(Ok(Vec::new()), |claude| detached(&app, claude, &guard));
    let mut all = look()?;
    all.retain(|left| {
        asked.sessions.is_empty()
            || asked.sessions.iter().any(|start| left.open.id.starts_with(start))
    });
    let due = all.iter().filter(|left| left.spared.is_none()).count();
    if !json {
        print(&app, &all)?;
    }
    let is_agreed = due > 0
        && !app.is_dry()
        && (asked.yes || ask(&format!("Seal and end {due} of them?"))? == Some(true));
    let mut faults = Vec::new();
    logging::start(Some(app.settings.log.clone()), false);
    for left in all.iter_mut().filter(|left| is_agreed && left.spared.is_none()) {
        // The question may have stood for a long time.
        let is_still_due =
            look()?.iter().any(|now| now.open.id == left.open.id && now.spared.is_none());
        left.is_ended = is_still_due
            && end(&app, &guard, &left.open).await.map_err(|fault| faults.push(fault)).is_ok();
    }
    if json {
        let each = all.iter().map(|Left { open, tmux, spared, is_ended }| {
            json!({"session": open.id, "pid": open.pid, "tmux": tmux, "cwd": open.folder.to_string_lossy(), "spared": spared, "ended": is_ended})
        });
        say_json(&json!({"sessions": each.collect::<Vec<_>>()}))?;
    } else if is_agreed {
        let ended = all.iter().filter(|left| left.is_ended).count();
        say(&format!("Ended {ended}. `claude --resume ID` brings one back."))?;
    } else if due > 0 {
        say("Nothing was ended. `session-warden reap --yes` does that.")?;
    }
    last_of(faults)
}

async fn end(app: &App, guard: &Guard, open: &Open) -> Result<()> {
    guard.seal(Some(&open.id), &open.folder, "reap")?;
    if let Some(tree) = open.identity.as_ref().map(Tree::pin).transpose()?.flatten() {
        tree.end(app.settings.config.supervisor.kill_grace).await?;
        tracing::info!("REAP complete session={} pid={}", open.id, open.pid);
    }
    Ok(())
}

fn print(app: &App, all: &[Left]) -> Done {
    if all.is_empty() {
        return say("No Claude Code session is left in detached tmux.");
    }
    let mut table = Table::new(&["SESSION", "TMUX", "FOLDER", "OPEN FOR", "TO BE"]);
    for Left { open, tmux, spared, .. } in all {
        let age = open.started_at.map(|at| roughly(between(at, app.now()))).unwrap_or_default();
        let fate = spared.map_or("ended".into(), |why| format!("left alone: {why}"));
        table.row(
            Style::new(),
            &[
                open.id.get(..8).unwrap_or(&open.id),
                tmux,
                &open.folder.to_string_lossy(),
                &age,
                &fate,
            ],
        );
    }
    table.print()
}
