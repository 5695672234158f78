//! The `demo` command, which runs one scan over a made-up fleet and shows what it did.

use std::path::{Path, PathBuf};

use warden_app::Frontend;
use warden_app::commands::status::Status;
use warden_core::{Env, Error, ErrorKind};
use warden_host::files;
use warden_supervisor::Outcome;

use super::{scan, status};
use crate::output::{BOLD, Done, say, say_in};

pub async fn run(frontend: &Frontend, kept_in: Option<PathBuf>, env: &Env) -> Done {
    let Some(folder) = kept_in else {
        let scratch = tempfile::TempDir::with_prefix("session-warden-demo-")
            .map_err(|error| Error::io("write to", &std::env::temp_dir(), &error))?;
        show(frontend, scratch.path(), env).await?;
        return say(
            "The scratch folder is deleted. To look around in one: session-warden demo --dir FOLDER",
        );
    };
    if !files::list(&folder)?.is_empty() {
        let error = Error::new(ErrorKind::Refused, "it is not empty").at(&folder);
        return Err(error.remedy("Name a new or empty folder for the demo").into());
    }
    files::create_folder(&folder)?;
    let folder = folder.canonicalize()?;
    show(frontend, &folder, env).await?;
    say(&format!(
        "Look around with: HOME={} session-warden top (or history, burn, board)",
        folder.display()
    ))
}

async fn show(frontend: &Frontend, home: &Path, env: &Env) -> Done {
    let heading = |text: &str| say_in(BOLD, &format!("\n{text}\n"));
    let (app, supervisor) = warden_app::demo::set_up(frontend, home, env)?;
    say(&format!(
        "A made-up fleet on OpenClaw, Hermes and Claude Code, in their real file formats, is in {}",
        home.display()
    ))?;

    let show_status = async || {
        status::print(&app, &Status::of(&app, &supervisor, supervisor.survey().await?), false)
    };
    heading("1. Status before")?;
    show_status().await?;

    heading("2. One scan")?;
    let scanned = supervisor.scan().await?;
    scan::print(&app, &scanned)?;

    let mut taken = scanned.taken;
    taken.sort_by(|a, b| a.session.cmp(&b.session));
    for taken in taken {
        if let Outcome::Rotated(Some(archive)) = taken.outcome {
            let name =
                app.names(supervisor.runtimes(), [(&taken.runtime, &taken.session)]).remove(0);
            heading(&format!("3. The handoff for {name}, made without a model"))?;
            let text = files::read_text(&archive.join("handoff.md"))?.unwrap_or_default();
            text.lines().try_for_each(|line| say(format!("  | {line}").trim_end()))?;
        }
    }

    heading("4. Status after")?;
    show_status().await?;
    say("\nWith a gateway running, the failed chat would now be woken to answer its message.")?;
    say("The Claude Code session is a person's own, so it is only observed.")
}
