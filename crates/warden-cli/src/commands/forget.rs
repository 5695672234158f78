//! The `forget` command, which deletes session-warden's copies of a chat, session or project.

use std::path::PathBuf;

use serde_json::json;
use warden_app::App;
use warden_app::commands::forget::{self, Deletion};

use crate::output::{Done, Failure, ask, say, say_changes, say_json};

const STILL_THERE: &str = "Its runtime has its own copy. Delete the chat there too, or `recall` still finds it and it may be archived again.";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Asked {
    /// The agent of the chat to forget
    #[arg(group = "what", requires = "channel")]
    agent: Option<String>,
    /// The key or the full name of the chat to forget
    channel: Option<String>,
    /// Forget one session instead, given by its id, the start of its id, or its full title
    #[arg(long, value_name = "ID", group = "what")]
    session: Option<String>,
    /// Forget your own sessions in this folder and its subfolders instead
    #[arg(long, value_name = "FOLDER", group = "what")]
    project: Option<PathBuf>,
    /// List what would be deleted, and delete nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(app: App, asked: Asked, json: bool) -> Done {
    let dry_run = app.is_dry();
    let target = match (&asked.session, &asked.project) {
        (Some(id), _) => forget::session(&app, id)?,
        (_, Some(folder)) => forget::project(&app, folder)?,
        _ => {
            forget::chat(&app, &asked.agent.unwrap_or_default(), &asked.channel.unwrap_or_default())
                .await?
        }
    };
    let deletion = Deletion::plan(&app, &target).await?;
    let changes = &deletion.changes;
    if !dry_run {
        let lines: String = changes.iter().map(|change| format!("  {change}\n")).collect();
        let question = format!("This will, for good:\n{lines}Go ahead?");
        match if asked.yes { Some(true) } else { ask(&question)? } {
            Some(true) => {}
            Some(false) => return Err(Failure::Exit(1, "nothing was deleted".into())),
            None => {
                return Err(Failure::Exit(
                    1,
                    format!("nothing was deleted. With --yes it will:\n{lines}"),
                ));
            }
        }
        deletion.apply().await?;
    }
    let advice = Vec::from_iter(deletion.is_still_in_a_runtime().then_some(STILL_THERE));
    if json {
        return say_json(&json!({"changes": changes, "advice": advice, "dryRun": dry_run}));
    }
    say_changes(changes, dry_run)?;
    advice.iter().try_for_each(|line| say(line))
}
