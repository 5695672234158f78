//! The `demo` command, which runs real commands on made-up sessions and explains what they show.

use std::path::{Path, PathBuf};

use anstyle::Style;
use warden_app::Frontend;
use warden_app::commands::status::Status;
use warden_app::demo::Demo;
use warden_core::time::{between, roughly};
use warden_core::{Env, Error, ErrorKind};
use warden_host::files;

use super::own::continuing;
use super::{recall, scan, status};
use crate::executor::block_on;
use crate::output::{
    BOLD, Done, Failure, GREEN, say, say_in, say_wrapped, terminal_width, wait_for_enter,
};

pub fn run(frontend: &Frontend, kept_in: Option<PathBuf>, env: &Env) -> Done {
    let Some(folder) = kept_in else {
        let scratch = tempfile::TempDir::with_prefix("session-warden-demo-")
            .map_err(|error| Error::io("write to", &std::env::temp_dir(), &error))?;
        show(frontend, &scratch.path().canonicalize()?, env)?;
        return say("To try commands on these sessions: session-warden demo --dir FOLDER");
    };
    if !files::list(&folder)?.is_empty() {
        let error = Error::new(ErrorKind::Refused, "it is not empty").at(&folder);
        return Err(error.remedy("Name a new or empty folder for the demo").into());
    }
    files::create_folder(&folder)?;
    let folder = folder.canonicalize()?;
    show(frontend, &folder, env)?;
    say(&format!("To try commands on these sessions: HOME={} session-warden top", folder.display()))
}

fn show(frontend: &Frontend, home: &Path, env: &Env) -> Done {
    let demo = Demo::set_up(frontend, home, env)?;
    // `continue` looks for the work of the current folder.
    std::env::set_current_dir(demo.project())?;
    explain("These are real commands on made-up sessions. None of your own is read or changed.")?;
    show_one_coding_agent(&demo)?;
    block_on(show_a_fleet(&demo))?;
    say("\nTo see what is on your own machine: session-warden")
}

fn show_one_coding_agent(demo: &Demo) -> Done {
    step(
        "1. A limit comes near",
        "You work in Claude Code. Its status line shows how long the 5-hour limit will last \
         (⚠) and when it resets (↻). At LAND, Claude is told to write down its next step.",
    )?;
    let width = terminal_width().map(|width| width.saturating_sub("30 min ago  ".len()));
    for (at, line) in demo.run_into_the_limit(width) {
        say(&format!("{:>6} ago  {line}", roughly(between(at, demo.app.now()))))?;
    }
    wait_for_enter()?;
    step(
        "2. The limit stops you, and the work goes on elsewhere",
        "Codex, or another account, gets a handoff: what you asked, what was done and what is \
         next. A new session gets the same after a compaction. No model is needed to write \
         it.",
    )?;
    let asked: continuing::Asked = typed("continue --in codex --dry-run")?;
    continuing::run(&demo.app.clone().dry(asked.dry_run), &asked, false)?;
    wait_for_enter()?;
    step("3. Nothing that was said is lost", "You and the agent can search all earlier sessions.")?;
    recall::run(
        demo.app.clone(),
        typed("recall where to store coupons --project shop --limit 2")?,
        false,
    )
}

async fn show_a_fleet(Demo { app, supervisor, .. }: &Demo) -> Done {
    wait_for_enter()?;
    step(
        "4. If you run a fleet",
        "These agents run on OpenClaw and Hermes. Two chats are nearly full, and two have failed.",
    )?;
    show_command("status")?;
    status::print(app, &Status::of(app, supervisor, supervisor.survey().await?), false)?;
    wait_for_enter()?;
    step(
        "5. A chat gets a new session only if that helps",
        "Each new session gets a handoff. With a gateway running, the chat Returns would now \
         answer the message that it missed. Your own session is left alone.",
    )?;
    show_command("scan")?;
    scan::print(app, &supervisor.scan().await?)
}

fn step(heading: &str, explanation: &str) -> Done {
    say_in(BOLD, &format!("\n{heading}"))?;
    explain(explanation)?;
    say("")
}

fn explain(text: &str) -> Done {
    say_wrapped(Style::new(), text)
}

fn show_command(line: &str) -> Done {
    say_in(GREEN, &format!("$ session-warden {line}"))
}

/// Shows the command `line`, and parses its arguments, so that what is run is what was shown.
fn typed<A: clap::Args>(line: &str) -> Result<A, Failure> {
    show_command(line)?;
    let matches = A::augment_args(clap::Command::new("")).try_get_matches_from(line.split(' '));
    let asked = matches.and_then(|matches| A::from_arg_matches(&matches));
    asked.map_err(|error| Failure::Exit(1, error.to_string()))
}
