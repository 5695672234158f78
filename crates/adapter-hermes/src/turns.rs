//! Turns and messages that come from us. No public call runs a turn in a chat and answers there.

use std::time::Duration;

use serde_json::Value;
use warden_core::{Delivery, Error, ErrorKind, Memory, Recovery, Result, SessionKey};
use warden_host::{Command, find_program};

use crate::Hermes;
use crate::agent::Agent;
use crate::chat::Snapshot;
use crate::config::Config;
use crate::database::Database;
use crate::gateway::{Api, Gateway};
use crate::notes::Notes;

const PLEASE_RESEND: &str =
    "Your last message could not be answered. Please send it again; the work so far is saved.";
const SEND_DEADLINE: Duration = Duration::from_secs(60);

impl Agent {
    fn command(&self) -> Result<Command> {
        let home = &self.home;
        let of_gateway = || {
            Gateway::look(self)
                .program
                .filter(|path| path.ends_with("hermes") && path.is_absolute())
        };
        let program = home.program.clone().or_else(|| find_program("hermes", &home.env));
        let program = program.or_else(of_gateway).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "the hermes command is not on PATH")
                .remedy("Set hermes_bin")
        })?;
        let env = home.env.clone().with("HERMES_HOME", home.folder.to_string_lossy());
        // That file would redirect the call to another agent.
        let is_redirected = !home.is_profile() && home.folder.join("active_profile").exists();
        Ok(Command::new(&program, &env).args(["-p", "default"].iter().filter(|_| is_redirected)))
    }
}

/// The chat as `hermes send` names it. An id that it has to look up can end in the home channel.
fn target(origin: &Value) -> Option<String> {
    let (platform, chat) = (origin["platform"].as_str()?, origin["chat_id"].as_str()?);
    let is_literal = chat.parse::<i128>().is_ok()
        || (platform == "slack" && chat.starts_with(['C', 'G', 'D']))
        || (platform == "matrix" && chat.starts_with('!'));
    let thread = match origin["thread_id"].as_str() {
        Some(thread) if matches!(platform, "telegram" | "discord" | "slack") => {
            format!(":{thread}")
        }
        _ => String::new(),
    };
    is_literal.then(|| format!("{platform}:{chat}{thread}"))
}

impl Hermes {
    pub(crate) async fn ask_to_resend(
        &self,
        session: &SessionKey,
        wake: &Recovery,
    ) -> Result<Delivery> {
        let (key, notes) = (session.clone(), Notes::of(&self.0.home, &session.channel));
        let (hooked, target) = self
            .with_agent(move |agent| {
                let snapshot = Snapshot::take(&agent.home)?;
                let chat = snapshot.chat(&key)?;
                // The older Hermes has no such command.
                let target = target(&chat.route.origin).filter(|_| chat.database.is_modern);
                agent.layout(&key).map(|layout| (layout.hooked, target))
            })
            .await?;
        let Some(target) = target.filter(|_| wake.reply_in_chat) else {
            let unreachable = || Error::unsupported("wake an agent");
            return hooked.then_some(Delivery::WithNextMessage).ok_or_else(unreachable);
        };
        if !notes.has_asked(&wake.tag) {
            let command = self.0.command()?.args(["send", "--to", &target, PLEASE_RESEND]);
            let output = command.run(SEND_DEADLINE).await?;
            if !output.status.success() {
                let cause = format!("`hermes send` failed with {}", output.complaint());
                return Err(Error::new(ErrorKind::Unavailable, cause));
            }
            notes.set_asked(&wake.tag)?;
        }
        Ok(Delivery::AskedToResend)
    }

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

    pub(crate) async fn turn_of_its_own(&self, prompt: &str, deadline: Duration) -> Result<String> {
        let arguments = ["chat", "-Q", "--source", "session-warden", &format!("--query={prompt}")];
        let mut output = self.0.command()?.args(arguments).run(deadline).await?;
        let names_session =
            |line: &str| line.strip_prefix("session_id: ").map(|id| id.trim().to_owned());
        let Some(id) =
            output.stderr.lines().rev().find_map(names_session).filter(|_| output.status.success())
        else {
            // Each version puts its error on another stream.
            output.stderr.insert_str(0, &output.stdout);
            let cause = format!("`hermes chat` failed with {}", output.complaint());
            return Err(Error::new(ErrorKind::Unavailable, cause));
        };
        // Its output can hold reasoning and warnings beside the answer.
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
