//! Stopping a turn through the gateway, and refusing new ones through the plugin.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use warden_core::{
    Brake, Cursor, ErrorKind, Event, EventKind, EventSink, History, Message, Refusal, Refused,
    Result, SessionKey, Timestamp, Wants, async_trait,
};
use warden_host::KeptMessages;
use warden_host::process::Tree;

use crate::backend::Children;
use crate::entry::Status;
use crate::gateway::CALL_DEADLINE;
use crate::sender::RecordedMessage;
use crate::slots::StopRequest;
use crate::store::Store;
use crate::{OpenClaw, slots, wiring};

/// How long the processes of a turn that the gateway has stopped get to exit before they are
/// killed.
const ABORT_GRACE: Duration = Duration::from_secs(3);

/// A message that the plugin held back, and saved so that it can be delivered later.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    agent_id: String,
    session_key: String,
    #[serde(flatten)]
    message: RecordedMessage,
}

/// An event sink that keeps the time and id of the latest model call.
struct LastCall(Option<(Option<Timestamp>, String)>);

impl EventSink for LastCall {
    fn wants(&self) -> Wants {
        Wants::USAGE
    }

    fn event(&mut self, event: Event) {
        if let EventKind::Usage(usage) = event.kind {
            self.0 = self.0.take().max(Some((event.at, usage.call_id)));
        }
    }
}

impl OpenClaw {
    fn kept(&self) -> KeptMessages {
        KeptMessages(self.0.home.own_folder().join("refused"))
    }

    /// Records that the first turn of a Claude Code session has been asked to end, and returns
    /// `None` for any other turn.
    ///
    /// The gateway forgets a session whose first turn is aborted, and with it all its work. So that
    /// turn first gets a chance to end by itself, which the plugin tells it to do when it refuses
    /// its tool call.
    async fn request_stop(&self, session: &SessionKey) -> Result<Option<StopRequest>> {
        let agent = self.declared_agent(session).await?;
        let session = session.clone();
        self.with_installation(move |installation| {
            let row = agent.row(&session)?;
            if !agent.runs_on_claude(row) || row.entry.claude_session().is_some() {
                return Ok(None);
            }
            let mut last = LastCall(None);
            for source in installation.sources_of_row(&agent, row) {
                installation.read(&source, &Cursor::default(), &mut last)?;
            }
            let call = last.0.map(|(_, id)| id);
            slots::request_stop(
                &installation.home,
                &session.channel,
                row.entry.turn_started(),
                call.as_deref(),
            )
            .map(Some)
        })
        .await
    }

    /// The pid and process tree of the Claude Code that runs the chat's turn, if it can be
    /// identified for certain.
    async fn process_of_turn(&self, session: &SessionKey) -> Result<Option<(u32, Tree)>> {
        let agent = self.declared_agent(session).await?;
        let session = session.clone();
        self.with_installation(move |installation| {
            let Some(child) =
                Children::find(installation).of_turn(&agent, agent.row(&session)?, installation)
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
        let agent = self.declared_agent(session).await?;
        let chat = &session.channel;
        let entry = &agent.row(session)?.entry;
        if entry.status != Some(Status::Running) {
            return Ok(());
        }
        let mut connection = self.find_gateway().await?.connect().await?;
        let (method, params) = match agent.store {
            Store::Sqlite(_) => ("sessions.abort", json!({"key": chat})),
            // An older gateway's abort misses a turn that came from a channel. Steering ends the
            // turn before it sends its message, and `/stop` starts no new turn.
            Store::Json(_) => {
                slots::note_stopped(&self.0.home, chat, entry.turn_started())?;
                ("sessions.steer", json!({"key": chat, "message": "/stop"}))
            }
        };
        let turn = self.process_of_turn(session).await?;
        connection.call(method, &params, CALL_DEADLINE).await?;
        // Whatever the gateway answers, Claude Code and its tools can outlive the abort and even a
        // reset, so end them here.
        if let Some((_, tree)) = turn {
            tree.end(ABORT_GRACE).await?;
        }
        self.until_recorded(session).await
    }

    /// True for a chat on Claude Code under an older gateway. That gateway gives a wake a different
    /// system prompt from a normal turn, and so starts a new Claude Code session for it.
    async fn abort_loses_context(&self, session: &SessionKey) -> Result<bool> {
        let agent = self.declared_agent(session).await?;
        Ok(matches!(agent.store, Store::Json(_)) && agent.runs_on_claude(agent.row(session)?))
    }

    async fn abort_for_pause(&self, session: &SessionKey, notice: Option<&Message>) -> Result<()> {
        let told = match self.abort_loses_context(session).await? {
            true => None,
            false => self.request_stop(session).await?,
        };
        if matches!(told, None | Some(StopRequest::InVain)) {
            self.abort(session).await?;
        }
        let Some(notice) = notice.filter(|_| matches!(told, None | Some(StopRequest::First)))
        else {
            return Ok(());
        };
        match self.post(session, notice, &format!("paused {}", Timestamp::now())).await {
            // A chat in the gateway's own web page has no channel to write to.
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(()),
            posted => posted,
        }
    }

    fn require_checks(&self, until: Option<Timestamp>) -> Result<()> {
        slots::require_checks(&self.0.home, until)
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
        let refused = |(name, kept): (String, Kept)| {
            let mut refused =
                Refused::new(name, SessionKey::new(kept.agent_id, kept.session_key), "");
            refused.message = self.0.message_of(kept.message);
            refused
        };
        Ok(self.kept().all()?.into_iter().map(refused).collect())
    }

    fn forget(&self, message: &Refused) -> Result<()> {
        self.kept().forget(&message.id)
    }
}
