//! Stopping a turn through the gateway, and refusing new ones through the plugin.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Value, json};
use warden_core::{Brake, Error, ErrorKind, Refusal, Refused, Result, SessionKey, async_trait};
use warden_host::files;
use warden_host::process::Identity;

use crate::backend::Children;
use crate::entry::{Entry, Status, is_file_name};
use crate::gateway::CALL_DEADLINE;
use crate::store::Store;
use crate::{OpenClaw, slots, wiring};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    agent_id: String,
    session_key: String,
    sender: Option<Value>,
    text: String,
}

impl Kept {
    fn into_refused(self, id: &str) -> Refused {
        // As a rule all of an agent's direct chats share one session.
        let is_direct =
            !self.session_key.split(':').any(|part| matches!(part, "group" | "channel"));
        let mut message =
            Refused::new(id, SessionKey::new(self.agent_id, self.session_key), self.text);
        message.reply_to = self.sender.filter(|_| is_direct).map(|sender| sender.to_string());
        message
    }
}

/// Points the `params` of a turn at the `sender` of a kept message, unless the chat's route leads there.
pub fn address(params: &mut Value, sender: &str, entry: &Entry) {
    let sender: Value = serde_json::from_str(sender).unwrap_or_default();
    let (Some(channel), Some(id)) = (sender["channel"].as_str(), sender["senderId"].as_str())
    else {
        return;
    };
    if channel == "webchat" {
        params["deliver"] = false.into();
    } else if !entry.leads_to(channel, id) {
        let kind = if matches!(channel, "discord" | "slack") { "user:" } else { "" };
        params["deliver"] = true.into();
        (params["replyChannel"], params["replyTo"]) =
            (channel.into(), format!("{kind}{id}").into());
        if sender["accountId"].is_string() {
            params["replyAccountId"] = sender["accountId"].clone();
        }
    }
}

impl OpenClaw {
    /// The plugin writes a file here for each message, named so that they sort by time.
    fn refused_folder(&self) -> PathBuf {
        self.0.home.own_folder().join("refused")
    }
}

#[cfg(target_os = "linux")]
async fn terminate(child: &Identity) -> Result<()> {
    use warden_host::process::{Signal, Verified};
    // A process that is ending loses its command line, and no longer proves who it is.
    let Ok(process) = Verified::check(child) else { return Ok(()) };
    process.signal(Signal::Term)?;
    let has_ended = || Ok(Verified::check(child).is_err().then_some(()));
    let stays = || {
        Error::new(ErrorKind::Refused, format!("Claude Code, process {}, does not end", child.pid))
    };
    warden_host::within(CALL_DEADLINE, has_ended).await?.ok_or_else(stays)
}

#[cfg(not(target_os = "linux"))]
async fn terminate(_child: &Identity) -> Result<()> {
    Err(Error::unsupported("signal a process on this system"))
}

#[async_trait]
impl Brake for OpenClaw {
    async fn abort(&self, session: &SessionKey) -> Result<()> {
        let (agent, chat) = (self.declared_agent(session).await?, session.channel.clone());
        if agent.row(session)?.entry.status != Some(Status::Running) {
            return Ok(());
        }
        let mut connection = self.gateway().await?.connect().await?;
        if matches!(agent.store, Store::Sqlite(_)) {
            connection.call("sessions.abort", &json!({"key": chat}), CALL_DEADLINE).await?;
            return self.until_recorded(session).await;
        }
        // The older gateway's abort misses a turn that came from a channel. Steering ends one
        // before it sends its message, and this message starts none.
        let steer = json!({"key": chat, "message": "/stop"});
        let child = self
            .with_fleet(move |fleet| Children::find(fleet).of_chat(&agent, &chat, &fleet.home))
            .await;
        connection.call("sessions.steer", &steer, CALL_DEADLINE).await?;
        // Claude Code can outlive that, and a reset too, whatever the gateway answers.
        if let Some(child) = child {
            terminate(&child.process.identity).await?;
        }
        self.until_recorded(session).await
    }

    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()> {
        slots::refuse(&self.0.home, agent, refusal)
    }

    fn cannot_refuse(&self) -> Option<String> {
        match self.0.trusted_config() {
            Ok(config) => wiring::why_inactive(&self.0, &config).map(Into::into),
            Err(error) => Some(error.to_string()),
        }
    }

    fn refused(&self) -> Result<Vec<Refused>> {
        let mut messages = Vec::new();
        for path in files::list(&self.refused_folder())? {
            let Some(name) = path
                .file_name()
                .and_then(|name| name.to_str())
                .filter(|name| name.ends_with(".json"))
            else {
                continue;
            };
            let Some(bytes) = files::read(&path)? else { continue };
            match serde_json::from_slice::<Kept>(&bytes) {
                Ok(kept) => messages.push(kept.into_refused(name)),
                // Set aside, so that it is told of once and holds up no other.
                Err(error) => {
                    let aside = path.with_extension("damaged");
                    std::fs::rename(&path, &aside)
                        .map_err(|error| Error::io("rename", &path, &error))?;
                    return Err(Error::invalid(
                        &aside,
                        format!("a kept message cannot be read: {error}"),
                    ));
                }
            }
        }
        Ok(messages)
    }

    fn forget(&self, message: &Refused) -> Result<()> {
        if !is_file_name(&message.id) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{} is no kept message", message.id),
            ));
        }
        files::remove(&self.refused_folder().join(&message.id)).map(drop)
    }
}
