//! Stopping a turn through the gateway, and refusing new ones through the plugin.

use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use warden_core::{Brake, Error, ErrorKind, Refusal, Refused, Result, SessionKey, async_trait};
use warden_host::files;
use warden_host::process::Tree;

use crate::backend::Children;
use crate::entry::{Status, is_file_name};
use crate::gateway::CALL_DEADLINE;
use crate::sender::Noted;
use crate::store::Store;
use crate::{OpenClaw, slots, wiring};

/// What is left of a turn that the gateway has stopped gets this long to end by itself.
const ABORT_GRACE: Duration = Duration::from_secs(3);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    agent_id: String,
    session_key: String,
    #[serde(flatten)]
    message: Noted,
}

impl OpenClaw {
    /// The plugin writes a file here for each message, named so that they sort by time.
    fn refused_folder(&self) -> PathBuf {
        self.0.home.own_folder().join("refused")
    }

    /// The Claude Code that surely works on the chat's running turn, and its tools.
    async fn process_of_turn(&self, session: &SessionKey) -> Result<Option<(u32, Tree)>> {
        let (agent, session) = (self.declared_agent(session).await?, session.clone());
        self.with_fleet(move |fleet| {
            let Some(child) = Children::find(fleet).of_turn(&agent, agent.row(&session)?, fleet)
            else {
                return Ok(None);
            };
            let identity = &child.process.identity;
            Ok(Tree::pin(identity)?.map(|tree| (identity.pid, tree)))
        })
        .await
    }
}

#[async_trait]
impl Brake for OpenClaw {
    async fn abort(&self, session: &SessionKey) -> Result<()> {
        let (agent, chat) = (self.declared_agent(session).await?, &session.channel);
        if agent.row(session)?.entry.status != Some(Status::Running) {
            return Ok(());
        }
        let mut connection = self.find_gateway().await?.connect().await?;
        let (method, params) = match agent.store {
            Store::Sqlite(_) => ("sessions.abort", json!({"key": chat})),
            // The older gateway's abort misses a turn that came from a channel. Steering ends one
            // before it sends its message, and this message starts none.
            Store::Json(_) => ("sessions.steer", json!({"key": chat, "message": "/stop"})),
        };
        let turn = self.process_of_turn(session).await?;
        connection.call(method, &params, CALL_DEADLINE).await?;
        // Claude Code and its tools can outlive that, and a reset too, whatever the gateway answers.
        if let Some((_, tree)) = turn {
            tree.end(ABORT_GRACE).await?;
        }
        self.until_recorded(session).await
    }

    async fn kill(&self, session: &SessionKey, grace: Duration) -> Result<Option<u32>> {
        let Some((pid, tree)) = self.process_of_turn(session).await? else { return Ok(None) };
        tree.end(grace).await.map(|_| Some(pid))
    }

    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()> {
        slots::refuse(&self.0.home, agent, refusal)
    }

    fn cannot_refuse(&self) -> Option<String> {
        match self.0.trusted_config() {
            Ok(config) => wiring::why_inactive(&self.0, &config)
                .map(|(why, fix)| format!("{why}; run `{fix}`")),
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
                Ok(kept) => {
                    let mut refused =
                        Refused::new(name, SessionKey::new(kept.agent_id, kept.session_key), "");
                    refused.message = self.0.message_of(kept.message);
                    messages.push(refused);
                }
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
