//! Runs one-off turns outside any chat, and posts Discord cards with buttons.

use std::time::Duration;

use serde_json::json;
use warden_core::{Cursor, Error, ErrorKind, Event, EventKind, History, Result, SessionKey};

use crate::OpenClaw;
use crate::gateway::{self, CALL_DEADLINE};

/// The part of a session key that marks one of our one-off turns. Such a session is kept so that
/// its usage is metered, but is not listed as a chat.
const OWN_SESSION: &str = ":explicit:session-warden-";
const SEND_DEADLINE: Duration = Duration::from_secs(90);

pub fn is_one_shot(key: &str) -> bool {
    key.contains(OWN_SESSION)
}

impl OpenClaw {
    /// Runs `prompt` as one turn of `agent` in a new session of its own, and returns the reply.
    pub(crate) async fn run_one_shot(
        &self,
        agent: &str,
        prompt: &str,
        deadline: Duration,
    ) -> Result<String> {
        let id = gateway::new_uuid()?;
        let session = SessionKey::new(agent, format!("agent:{agent}{OWN_SESSION}{id}"));
        let name = agent.to_owned();
        if !self
            .with_installation(move |installation| {
                installation.trusted_config().map(|config| config.names(&name))
            })
            .await?
        {
            let cause = format!("the agent {agent} is not declared in OpenClaw's config");
            return Err(Error::new(ErrorKind::NotFound, cause));
        }
        let mut connection = self.find_gateway().await?.connect().await?;
        let turn = json!({"sessionKey": session.channel, "message": prompt, "deliver": false, "idempotencyKey": id});
        connection.call("agent", &turn, CALL_DEADLINE).await?;
        let wait = json!({"runId": id, "timeoutMs": deadline.as_millis() as u64});
        let ending = connection.call("agent.wait", &wait, deadline + CALL_DEADLINE).await?;
        if ending["status"] == "timeout" {
            connection
                .call("sessions.abort", &json!({"key": session.channel}), CALL_DEADLINE)
                .await?;
            return Err(Error::new(ErrorKind::Timeout, "the turn did not end in time"));
        }
        let failed =
            |why: &str| Error::new(ErrorKind::Unavailable, format!("the turn failed: {why}"));
        if ending["status"] != "ok" {
            return Err(failed(ending["error"].as_str().unwrap_or("OpenClaw does not say why")));
        }
        self.until_recorded(&session).await?;
        self.with_installation(move |installation| {
            let mut events = Vec::<Event>::new();
            for source in installation.sources_of(&session)?.sources {
                installation.read(&source, &Cursor::default(), &mut events)?;
            }
            let last = events.into_iter().rev().find_map(|event| match event.kind {
                _ if event.in_subagent => None,
                EventKind::Reply(reply) => Some(Ok(reply.text)),
                EventKind::ApiError(failure) => Some(Err(failed(&failure.message))),
                _ => None,
            });
            last.unwrap_or_else(|| Err(failed("no answer was recorded")))
        })
        .await
    }

    /// Posts `text` to a Discord `channel` through the gateway's `account`, with `buttons` that each
    /// have a label and a value.
    pub(crate) async fn send_card(
        &self,
        account: &str,
        channel: &str,
        text: &str,
        buttons: &[(&str, String)],
    ) -> Result<()> {
        let openclaw = self.find_gateway().await?.openclaw()?;
        // Without `reusable`, any click, even a refused one, would use the card up. Without the
        // `callback` type, a click that no plugin handles would reach an agent as a message.
        let button = |(label, value): &(&str, String)| json!({"label": label, "reusable": true, "action": {"type": "callback", "value": value}});
        let buttons: Vec<_> = buttons.iter().map(button).collect();
        let blocks =
            json!([{"type": "text", "text": text}, {"type": "buttons", "buttons": buttons}]);
        let presentation = json!({"blocks": blocks});
        let command = openclaw.args(["message", "send", "--channel=discord", "--json"]);
        let command = command.args([
            format!("--account={account}"),
            format!("--target=channel:{channel}"),
            format!("--presentation={presentation}"),
        ]);
        command.run(SEND_DEADLINE).await?.succeeded("`openclaw message send`").map(drop)
    }
}
