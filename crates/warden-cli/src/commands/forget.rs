//! `forget`.

use std::path::PathBuf;

use serde_json::json;
use warden_core::{Error, ErrorKind, SessionKey};
use warden_host::files;
use warden_supervisor::Forget;

use crate::app::App;
use crate::output::{Done, Failure, ask, say, say_changes, say_json};

const STILL_THERE: &str = "Its runtime has its own copy. Delete the chat there too, or `recall` still finds it and it may be archived again.";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub struct Asked {
    /// The agent of the chat to forget
    #[arg(group = "what", requires = "channel")]
    agent: Option<String>,
    /// That chat's key, in full or as `status` shows it
    channel: Option<String>,
    /// Forget one session instead
    #[arg(long, value_name = "ID", group = "what")]
    session: Option<String>,
    /// Forget your own sessions in this folder and below it instead
    #[arg(long, value_name = "FOLDER", group = "what")]
    project: Option<PathBuf>,
    /// List what would be deleted, and delete nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
}

impl Asked {
    fn target(&self, app: &App) -> Result<Forget, Failure> {
        let guard = app.own_guard();
        Ok(match (&self.session, &self.project) {
            (Some(id), _) => match guard.session_named(id) {
                Err(unknown) if unknown.kind() == ErrorKind::NotFound => {
                    Forget::Session(id.clone())
                }
                named => Forget::Session(named?),
            },
            (_, Some(folder)) => {
                // The project itself may have been deleted.
                let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
                Forget::Project(folder.clone(), guard.sessions_in(&folder))
            }
            _ => {
                let [agent, channel] =
                    [&self.agent, &self.channel].map(|own| own.clone().unwrap_or_default());
                Forget::Chat(SessionKey::new(agent, channel))
            }
        })
    }
}

pub async fn run(app: App, asked: Asked, json: bool) -> Done {
    let (dry_run, guard) = (app.is_dry(), app.own_guard());
    let supervisor = if dry_run { app.inspector()? } else { app.reporter()? };
    if !dry_run {
        // What is on its way to its place would be missed.
        guard.upgrade_checkpoints(false)?;
        supervisor.deliver_pages().await?;
    }
    let copies = supervisor.copies_of(&asked.target(&app)?).await?;
    let sessions: Vec<_> = copies.sessions().collect();
    let mut listed = [copies.lines(), guard.forget(&sessions, true)?].concat();
    if listed.is_empty() {
        let error = Error::new(ErrorKind::NotFound, "we hold no copy of that");
        return Err(error
            .remedy("`session-warden status --all` and `history` show the names")
            .into());
    }
    let agents: Vec<_> = copies.chats().map(|(key, _)| key.agent.as_str()).collect();
    let quoting = warden_learn::quoting_files(&app.folders.state, Some(&agents))?;
    listed.extend(quoting.iter().map(|path| path.display().to_string()));
    let changes: Vec<_> = listed.iter().map(|line| format!("delete {line}")).collect();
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
        // The index of pages covers these handoffs, and is rewritten next.
        guard.forget(&sessions, false)?;
        quoting.iter().try_for_each(|path| files::remove_all(path))?;
        supervisor.forget(&copies).await?;
    }
    let advice =
        Vec::from_iter(copies.chats().any(|(_, is_listed)| is_listed).then_some(STILL_THERE));
    if json {
        return say_json(&json!({"changes": changes, "advice": advice, "dryRun": dry_run}));
    }
    say_changes(&changes, dry_run)?;
    advice.iter().try_for_each(|line| say(line))
}
