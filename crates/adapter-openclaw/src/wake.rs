//! Starts a turn in a chat, with no more rights than the person whose message it answers.
//!
//! A turn that we start has the owner's rights if our connection has the admin scope, and the
//! gateway applies no per-sender tool policy to it. Where the config has such a policy, the plugin
//! limits the turn.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use warden_core::{Attachment, Delivery, Error, ErrorKind, Message, Recovery, Result, SessionKey};
use warden_host::{blocking, files};

use crate::entry::Entry;
use crate::gateway::{CALL_DEADLINE, Connection};
use crate::installation::{Agent, Installation};
use crate::sender::Origin;
use crate::store::Store;
use crate::{OpenClaw, wiring};

const PLEASE_RESEND: &str = "A message here could not be answered. Please send it again.";
/// The gateway's limit, in bytes, on an image that is attached to a call.
const LARGEST_IMAGE: u64 = 5_000_000;

/// A turn that has been started.
pub struct Started {
    pub connection: Connection,
    pub run_id: String,
}

impl Installation {
    /// The id for a run that must have no more tools than `origin`, or `None` if that cannot be
    /// ensured. The plugin reads from the id which sender's tools the run gets.
    fn run_id(
        &self,
        agent: &Agent,
        chat: &SessionKey,
        origin: &Origin,
        tag: &str,
    ) -> Option<String> {
        if !agent.config.may_limit_tools(chat, origin) {
            return Some(tag.to_owned());
        }
        let sender = hex::encode(Sha256::digest(origin.id().unwrap_or_default()));
        // An older gateway does not let a plugin remove tools from a turn.
        let can_limit =
            matches!(agent.store, Store::Sqlite(_)) && wiring::limits_replays(self, &agent.config);
        can_limit.then(|| format!("{tag}:as:{sender}"))
    }
}

impl OpenClaw {
    pub(crate) async fn wake(&self, session: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        match self.start_turn(session, wake).await {
            Ok(_) => Ok(Delivery::Started),
            Err(error) if error.kind() == ErrorKind::Unsupported && wake.reply_in_chat => {
                let request = Message::new(PLEASE_RESEND, wake.sender.clone());
                self.post(session, &request, &wake.tag).await.map(|()| Delivery::AskedToResend)
            }
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn start_turn(
        &self,
        session: &SessionKey,
        turn: &Recovery,
    ) -> Result<Started> {
        let agent = self.declared_agent(session).await?;
        let entry = agent.row(session)?.entry.clone();
        let origin = Origin::of(turn.sender.as_ref());
        let gateway = self.find_gateway().await?;
        // Connect as the owner first even for a guest's turn, because an older gateway pairs a
        // device with the scopes of its first connection.
        let as_owner = gateway.connect().await?;
        let chat = session.clone();
        let sender = origin.clone();
        let tag = turn.tag.clone();
        let run_id = self
            .with_installation(move |installation| {
                installation.run_id(&agent, &chat, &sender, &tag)
            })
            .await;
        let run_id = run_id.ok_or_else(|| Error::unsupported("give a turn its sender's tools"))?;
        let mut connection =
            if origin.is_owner { as_owner } else { gateway.connect_as_guest().await? };

        let mut params = json!({
            "sessionKey": session.channel,
            "message": turn.text,
            "deliver": turn.reply_in_chat && entry.has_route(),
            "idempotencyKey": run_id,
            // Without this provenance, the chat's next message would start another new Claude Code
            // session.
            "inputProvenance": {"kind": "internal_system", "sourceTool": "session-warden"},
        });
        if let Some(route) = own_route(session, &origin, &entry).filter(|_| turn.reply_in_chat) {
            params["deliver"] = (route.channel != "webchat").into();
            if route.channel != "webchat" {
                params["replyChannel"] = route.channel.into();
                params["replyTo"] = route.to.into();
                route
                    .account
                    .into_iter()
                    .for_each(|account| params["replyAccountId"] = account.into());
            }
        }
        let attachments = turn.attachments.clone();
        let images: Vec<_> = blocking(move || attachments.iter().filter_map(image).collect()).await;
        if !images.is_empty() {
            let mut with_images = params.clone();
            with_images["attachments"] = images.into();
            match connection.call("agent", &with_images, CALL_DEADLINE).await {
                // The model does not accept images, so retry without them. The text says where the
                // files are.
                Err(error) if error.kind() == ErrorKind::Refused => {}
                answer => return answer.map(|_| Started { connection, run_id }),
            }
        }
        connection.call("agent", &params, CALL_DEADLINE).await?;
        Ok(Started { connection, run_id })
    }

    /// Posts `message` where a reply to its sender would go, without a model call. The gateway
    /// sends it only once for each `key`.
    pub(crate) async fn post(
        &self,
        session: &SessionKey,
        message: &Message,
        key: &str,
    ) -> Result<()> {
        let entry = self.declared_agent(session).await?.row(session)?.entry.clone();
        let route = own_route(session, &Origin::of(message.sender.as_ref()), &entry)
            .or_else(|| entry.reply_route());
        let route = route
            .filter(|route| route.channel != "webchat")
            .ok_or_else(|| Error::unsupported("write to this chat"))?;
        let mut params = json!({
            "agentId": session.agent,
            "channel": route.channel,
            "to": route.to,
            "message": message.text,
            "idempotencyKey": key,
        });
        for (name, value) in [("accountId", route.account), ("threadId", route.thread)] {
            value.into_iter().for_each(|value| params[name] = value.into());
        }
        self.find_gateway()
            .await?
            .connect()
            .await?
            .call("send", &params, CALL_DEADLINE)
            .await
            .map(drop)
    }
}

/// Where a reply goes.
pub struct ReplyRoute {
    pub channel: String,
    pub to: String,
    pub account: Option<String>,
    pub thread: Option<String>,
}

/// A reply route to the sender `origin`, if the chat's own route leads to someone else. That can
/// happen because all of an agent's direct chats usually share one session.
fn own_route(session: &SessionKey, origin: &Origin, entry: &Entry) -> Option<ReplyRoute> {
    let is_shared = session.channel.split(':').count() == 3;
    let (channel, id) = match (&origin.channel, &origin.sender_id) {
        (Some(channel), Some(id)) => (channel.clone(), id.as_str()),
        // An owner without an id wrote in the gateway's own interface, which shows them the
        // session, so no delivery is needed.
        (_, None) if origin.is_owner => ("webchat".to_owned(), ""),
        _ => return None,
    };
    let kind = if matches!(channel.as_str(), "discord" | "slack") { "user:" } else { "" };
    (is_shared && !entry.leads_to(&channel, id)).then(|| ReplyRoute {
        to: format!("{kind}{id}"),
        channel,
        account: origin.account_id.clone(),
        thread: None,
    })
}

/// Encodes `attachment` for the gateway's `agent` call, which accepts only images. Returns `None`
/// for any other file, or one that is too large or unreadable.
fn image(attachment: &Attachment) -> Option<Value> {
    let path = Path::new(&attachment.location);
    let fits = path.is_absolute() && path.metadata().is_ok_and(|file| file.len() <= LARGEST_IMAGE);
    let bytes = (fits && attachment.media_type.starts_with("image/"))
        .then(|| files::read(path))?
        .ok()??;
    Some(json!({
        "mimeType": attachment.media_type,
        "fileName": path.file_name()?.to_string_lossy(),
        "content": STANDARD.encode(bytes),
    }))
}
