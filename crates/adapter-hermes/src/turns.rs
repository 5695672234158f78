//! Runs turns whose replies go to us and not to a chat.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Error, ErrorKind, Recovery, Result, SessionKey};
use warden_host::{Command, find_program};

use crate::Hermes;
use crate::agent::Agent;
use crate::chat::Snapshot;
use crate::config::Config;
use crate::database::Database;
use crate::gateway::{Api, Gateway};

impl Agent {
    pub fn program(&self) -> Option<PathBuf> {
        let of_gateway = || {
            Gateway::look(self)
                .program
                .filter(|path| path.ends_with("hermes") && path.is_absolute())
        };
        let named = self.home.program.clone();
        named.or_else(|| find_program("hermes", &self.home.env)).or_else(of_gateway)
    }

    pub fn command(&self) -> Result<Command> {
        let home = &self.home;
        let program = self.program().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the hermes command is not on PATH")
                .remedy("Set hermes_bin")
        })?;
        let env = home.env.clone().with("HERMES_HOME", home.folder.to_string_lossy());
        // An `active_profile` file would redirect the command to another agent, so ask for the
        // default profile explicitly.
        let is_redirected = !home.is_profile() && home.folder.join("active_profile").exists();
        Ok(Command::new(&program, &env).args(["-p", "default"].iter().filter(|_| is_redirected)))
    }
}

impl Hermes {
    pub(crate) async fn turn_in_session(
        &self,
        session: &SessionKey,
        turn: &Recovery,
        deadline: Duration,
    ) -> Result<()> {
        let key = session.clone();
        let (api, id) = self
            .with_agent(move |agent| {
                let id = Snapshot::take(&agent.home)?.chat(&key)?.conversation.tip().id.clone();
                let api = Api::of(&agent.home, &Gateway::look(agent), &Config::load(&agent.home)?);
                let off =
                    || Error::unsupported("run a turn inside a session while its HTTP API is off");
                api.ok_or_else(off).map(|api| (api, id))
            })
            .await?;
        api.turn(&id, &turn.text, deadline).await
    }

    pub(crate) async fn run_one_shot(&self, prompt: &str, deadline: Duration) -> Result<String> {
        let arguments = ["chat", "-Q", "--source", "session-warden", &format!("--query={prompt}")];
        let mut output = self.0.command()?.args(arguments).run(deadline).await?;
        let names_session =
            |line: &str| line.strip_prefix("session_id: ").map(|id| id.trim().to_owned());
        let Some(id) =
            output.stderr.lines().rev().find_map(names_session).filter(|_| output.status.success())
        else {
            // Look at both streams, because Hermes versions differ in which one gets the error.
            output.stderr.insert_str(0, &output.stdout);
            let cause = format!("`hermes chat` failed with {}", output.complaint());
            return Err(Error::new(ErrorKind::Unavailable, cause));
        };
        // Read the answer from the database, because the command's output can also hold reasoning
        // and warnings.
        self.with_agent(move |agent| {
            let last =
                Database::open(&agent.home)?.map(|db| db.last_message(db.conversation(&id)?.tip()));
            let answer = last.transpose()?.flatten().filter(|last| last.ends_turn());
            let silent = || Error::new(ErrorKind::Unavailable, "`hermes chat` recorded no answer");
            answer.map(|answer| answer.content).ok_or_else(silent)
        })
        .await
    }
}
