//! The `continue` command, which starts a new session with the handoff of the work that was cut
//! off.

use std::io::{self, IsTerminal};

use serde_json::json;
use warden_app::commands::continuing::Continuation;
use warden_app::{App, local_time};
use warden_guard::Choice;

use crate::output::{Done, Failure, say, say_json, warn};

#[derive(clap::Args)]
pub struct Asked {
    /// The tool to continue in, such as codex, or one of its accounts, such as claude:work. The
    /// default is where the work was being done
    #[arg(long = "in", value_name = "TOOL")]
    tool: Option<String>,
    /// The session to continue, by its name or the start of its id. The default is the session that
    /// was last cut off in this folder
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Wait until the limit resets, then continue in the same tool, unless the work has already
    /// been continued
    #[arg(long, conflicts_with = "tool")]
    after_reset: bool,
    /// Print the new session's first prompt, and start nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

pub fn run(app: &App, asked: &Asked, json: bool) -> Done {
    let choice = if asked.after_reset { Choice::AfterLimit } else { Choice::Continue };
    let mut plan =
        Continuation::plan(app, asked.session.as_deref(), asked.tool.as_deref(), choice)?;
    let resets_at = asked.after_reset.then(|| plan.resets_at()).transpose()?;
    if let Some(at) = resets_at.filter(|_| !app.is_dry()) {
        let state = if at > app.now() { "waiting until" } else { "the limit reset at" };
        warn(&format!("{state} {}. {}", local_time(at), plan.in_words(app.now())));
        plan = match plan.after_reset(app, at)? {
            Ok(fresh) => fresh,
            Err(why) if json => return say_json(&json!({"started": false, "why": why})),
            Err(why) => return say(&format!("Nothing was started, because {why}.")),
        };
    }
    if resets_at.is_none() && plan.goes_on_by_itself() {
        warn(
            "the stopped session is still open, and would do the same work when its limit resets. Close it, or press Esc in it",
        );
    }
    let prompt = plan.prompt(app)?;
    let work = &plan.work;
    if json {
        say_json(&json!({
            "started": !app.is_dry(),
            "session": work.saved.session,
            "from": work.guard.name(),
            "to": plan.target.name(),
            "folder": work.folder().to_string_lossy(),
            "resetsAt": resets_at,
            "changes": work.changes,
            "prompt": prompt,
        }))?;
    } else {
        say(&plan.in_words(app.now()))?;
        match resets_at {
            Some(at) if app.is_dry() => {
                say(&format!("It would wait until {}.\n\n{prompt}", local_time(at)))
            }
            _ if app.is_dry() => say(&format!("\n{prompt}")),
            _ => say(&work.changes_text()),
        }?;
    }
    if app.is_dry() {
        return Ok(());
    }
    match plan.start(app, &prompt, io::stdin().is_terminal() && io::stdout().is_terminal())? {
        0 => Ok(()),
        code => Err(Failure::Exit(code, String::new())),
    }
}
