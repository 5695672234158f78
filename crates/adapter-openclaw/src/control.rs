//! Resetting a chat and starting turns in it.

use std::time::Duration;

use serde_json::json;
use warden_core::time::between;
use warden_core::{
    Activity, Answer, Control, Error, ErrorKind, Mark, Message, Probe, Question, Recovery, Reset,
    Result, Runtime, SessionKey, Timestamp, async_trait,
};
use warden_host::{Lock, files};

use crate::entry::{Number, Status};
use crate::gateway::{self, CALL_DEADLINE, Connection, Gateway};
use crate::installation::Agent;
use crate::slots::Waiting;
use crate::store::{Row, Store, json};
use crate::wake::Started;
use crate::{OpenClaw, runs, slots};

/// The longest that the gateway takes to start the turn of a waiting message, after the previous
/// turn was stopped or failed.
const RELEASED_WITHIN: Duration = Duration::from_secs(3);
/// If an idle chat has not started a turn for a waiting message within this time, we assume that it
/// never will.
const WAITING_MESSAGE_TIMEOUT: Duration = Duration::from_secs(20);
/// The supervisor fetches the waiting messages at most this many milliseconds before it asks for a
/// reset. It may not have seen a message that arrived since, so such a message stops the reset.
const ASKED_WITHIN_MS: i64 = 1000;

/// The reason not to reset the chat at `row`, or `None` if the chat is still at the `expected`
/// mark.
pub fn obstacle(row: Option<&Row>, expected: &Mark) -> Option<Reset> {
    row.map_or(Some(Reset::AlreadyDone), |row| Reset::obstacle(&row.mark(), expected))
}

impl OpenClaw {
    pub(crate) async fn find_gateway(&self) -> Result<Gateway> {
        self.with_installation(Gateway::of).await
    }

    /// Reads the agent of `session`, and fails unless the config declares it. Calls to the gateway
    /// are preceded by this check, because the gateway creates any session key that it is given,
    /// and an older one even runs a retired agent.
    pub(crate) async fn declared_agent(&self, session: &SessionKey) -> Result<Agent> {
        let key = session.clone();
        let agent = self.with_installation(move |installation| installation.agent(&key)).await?;
        if !agent.declared {
            let cause = format!("the agent {} is not declared in OpenClaw's config", agent.id);
            return Err(Error::new(ErrorKind::Refused, cause));
        }
        Ok(agent)
    }

    /// Waits up to 30 seconds until the chat is not running and its mark has stopped changing. The
    /// gateway reports the end of a turn a moment before it has finished writing it.
    pub(crate) async fn until_recorded(&self, session: &SessionKey) -> Result<()> {
        let mut before = None;
        // The wait has to be long, because an older gateway leaves a turn that it stopped marked as
        // running for 15 s.
        for _ in 0..60 {
            let state = self.read_state(session).await?;
            if state.activity != Activity::Running && before.as_ref() == Some(&state.mark) {
                break;
            }
            before = Some(state.mark);
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// Whether a turn is starting that the store does not show yet. A reset would kill that turn
    /// and lose its message.
    async fn has_turn_starting(
        &self,
        session: &SessionKey,
        connection: &mut Connection,
    ) -> Result<bool> {
        let entry = self.declared_agent(session).await?.row(session)?.entry.clone();
        // A stalled turn that could not be stopped is still marked as running. It must not block
        // the reset, because the reset is what clears it.
        if entry.status == Some(Status::Running) {
            return Ok(false);
        }
        let ended_at = entry.ended_at.and_then(Number::instant).unwrap_or_default();
        let since_end = between(ended_at, Timestamp::now());
        if entry.status != Some(Status::Done) {
            tokio::time::sleep(RELEASED_WITHIN.saturating_sub(since_end)).await;
        }
        let is_on_its_way = |waiting: &Waiting| {
            let received = Timestamp::from_millisecond(waiting.at).unwrap_or_default();
            between(received.max(ended_at), Timestamp::now()) < WAITING_MESSAGE_TIMEOUT
        };
        let active = match connection {
            // Do not ask through the `openclaw` command. An older gateway would pair the command
            // with read-only scope, and then refuse its reset call.
            Connection::Command(..) => Default::default(),
            _ => runs::active_chats(connection, &session.agent, Some(&session.channel)).await?,
        };
        Ok(active.contains(&session.channel)
            || slots::waiting(&self.0.home, &session.channel)?.iter().any(is_on_its_way))
    }
}

#[async_trait]
impl Control for OpenClaw {
    async fn tidy_up(&self) -> Result<()> {
        let is_first =
            !self.0.has_published_manners.swap(true, std::sync::atomic::Ordering::Relaxed);
        if is_first {
            self.with_installation(|installation| {
                slots::publish_notice_settings(&installation.home)
            })
            .await
        } else {
            Ok(())
        }
    }

    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        let asked_at = Timestamp::now().as_millisecond() - ASKED_WITHIN_MS;
        // Connect first, to leave as little time as possible between the check of the mark and the
        // reset.
        let gateway = self.find_gateway().await?;
        let mut connection = gateway.connect().await;
        let is_starting = match &mut connection {
            Ok(connection) => self.has_turn_starting(session, connection).await?,
            Err(_) => false,
        };
        let agent = self.declared_agent(session).await?;
        if let Some(obstacle) = obstacle(agent.row(session).ok(), expected) {
            return Ok(obstacle);
        } else if is_starting {
            return Ok(Reset::Moved);
        }
        let home = &self.0.home;
        let chat = &session.channel;
        match (connection, agent.store) {
            (Ok(mut connection), store) => {
                slots::announce_reset(home, session, matches!(store, Store::Json(_)))?;
                // Look for new messages after announcing the reset, so that each message is either
                // seen here or held by the plugin.
                if slots::waiting(home, chat)?.iter().any(|waiting| waiting.at >= asked_at) {
                    return slots::withdraw_announcement(home, chat).map(|()| Reset::Moved);
                }
                let answer =
                    connection.call("sessions.reset", &json!({"key": chat}), CALL_DEADLINE).await;
                if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Refused) {
                    slots::withdraw_announcement(home, chat)?;
                }
                answer.map(|_| Reset::Done)
            }
            (Err(down), Store::Json(store)) if down.kind() == ErrorKind::Unavailable => {
                let chat = chat.clone();
                let expected = expected.clone();
                self.with_installation(move |installation| {
                    if !gateway.is_stopped(installation) {
                        return Err(down);
                    }
                    // Lock the store, because chats share one file and several may be rotated at
                    // once.
                    let _editing = Lock::take(&installation.home.own_folder().join("locks/store"))?;
                    slots::forget_who_began(&installation.home, &chat)?;
                    json::reset(&store, &chat, &expected, &gateway::new_uuid()?)
                })
                .await
            }
            (Err(error), _) => Err(error),
        }
    }

    async fn waiting_messages(&self, session: &SessionKey) -> Result<Vec<Message>> {
        let chat = session.channel.clone();
        self.with_installation(move |installation| {
            let waiting = slots::waiting(&installation.home, &chat)?.into_iter();
            Ok(waiting.map(|waiting| installation.message_of(waiting.message)).collect())
        })
        .await
    }

    async fn probe(&self, session: &SessionKey) -> Result<Probe> {
        self.call_model(session, &Probe::question(), Probe::DEADLINE).await.map(Probe::of)
    }

    async fn ask_model(
        &self,
        chat: &SessionKey,
        question: &Question,
        limit: Duration,
    ) -> Result<Answer> {
        self.call_model(chat, question, limit).await?
    }

    /// Touches `sessions.json`, so that an older gateway drops its cache. After a reset, its cached
    /// entry and the one on disk end up with different key orders, and it refuses the chat's
    /// messages until the file's modification time changes.
    async fn settle(&self, session: &SessionKey) -> Result<()> {
        match self.declared_agent(session).await?.store {
            Store::Json(store) => files::touch(&store),
            Store::Sqlite(_) => Ok(()),
        }
    }

    async fn one_shot(&self, agent: &str, prompt: &str, deadline: Duration) -> Result<String> {
        self.run_one_shot(agent, prompt, deadline).await
    }

    async fn silent_turn(
        &self,
        session: &SessionKey,
        turn: &Recovery,
        deadline: Duration,
    ) -> Result<()> {
        let agent = self.declared_agent(session).await?;
        if matches!(agent.store, Store::Json(_)) && agent.runs_on_claude(agent.row(session)?) {
            return Err(Error::unsupported("run a turn inside a chat's own Claude session"));
        }
        let Started { mut connection, run_id } = self.start_turn(session, turn).await?;
        let params = json!({"runId": run_id, "timeoutMs": deadline.as_millis() as u64});
        match connection.call("agent.wait", &params, deadline + CALL_DEADLINE).await?["status"]
            .as_str()
        {
            Some("ok") => self.until_recorded(session).await,
            status => Err(Error::new(
                ErrorKind::Timeout,
                format!("the turn ended as {}", status.unwrap_or("unknown")),
            )),
        }
    }
}
