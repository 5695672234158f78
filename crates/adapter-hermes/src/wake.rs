//! Waking a chat and asking its model, which the plugin does inside the gateway.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::{
    Answer, Attachment, Delivery, Error, ErrorKind, Memory, Question, Recovery, Result, SessionKey,
    Usage,
};

use crate::agent::Agent;
use crate::chat::Snapshot;
use crate::gateway::Gateway;
use crate::notes::Notes;
use crate::{Hermes, plugin, senders};

const PLEASE_RESEND: &str =
    "Your last message could not be answered. Please send it again; the work so far is saved.";
const SEND_DEADLINE: Duration = Duration::from_secs(60);

/// The chat's address for `hermes send`, or `None` if Hermes would have to look its id up. Such a
/// lookup can send the message to the home channel instead.
fn target(origin: &Value) -> Option<String> {
    let platform = origin["platform"].as_str()?;
    let chat = origin["chat_id"].as_str()?;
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

impl Agent {
    /// The origin of the chat's route, which says where its messages come from. Returns `None` for
    /// an older Hermes, which supports neither our plugin nor `hermes send`.
    fn origin(&self, session: &SessionKey) -> Result<Option<Value>> {
        let snapshot = Snapshot::take(&self.home)?;
        let chat = snapshot.chat(session)?;
        Ok(Some(chat.route.origin.clone())
            .filter(|origin| chat.database.is_modern && origin.is_object()))
    }

    /// Adds the chat's key and origin to `request`, and sends it to the plugin.
    pub fn call_plugin(&self, session: &SessionKey, mut request: Value) -> Result<Value> {
        let mut origin =
            self.origin(session)?.ok_or_else(|| Error::unsupported("reach this chat"))?;
        // The origin describes the chat's first message, so clear its message id. In a shared
        // session clear its user too, because another person may have sent that message.
        origin["message_id"] = Value::Null;
        let is_shared = |field: &str| {
            senders::is_shared(&session.channel, origin[field].as_str().unwrap_or_default())
        };
        if is_shared("user_id") && is_shared("user_id_alt") {
            for field in ["user_id", "user_id_alt", "user_name"] {
                origin[field] = Value::Null;
            }
        }
        request["chat"] = session.channel.as_str().into();
        request["origin"] = origin;
        plugin::call(&Gateway::look(self), &request)
    }

    /// Starts the wake's turn through the plugin. The turn has the same tools as its sender,
    /// because Hermes gives every allowed user of a platform the same tools.
    fn start_turn(&self, session: &SessionKey, wake: &Recovery) -> Result<()> {
        // Attach only images from Hermes's own caches, because anybody can type the line that names
        // an image.
        let caches = [&self.home, &self.home.gateway_home()].map(|home| {
            ["cache/images", "image_cache"].map(|name| home.folder.join(name).canonicalize())
        });
        let was_received = |file: &&Attachment| {
            let path = Path::new(&file.location).canonicalize();
            path.is_ok_and(|path| {
                caches.iter().flatten().flatten().any(|cache| path.starts_with(cache))
            })
        };
        let images: Vec<_> = wake.attachments.iter().filter(was_received).collect();
        let request = json!({"call": "wake", "tag": wake.tag, "text": wake.text, "images": images});
        self.call_plugin(session, request).map(drop)
    }
}

impl Hermes {
    /// Asks the chat's model a `question` through the plugin. The inner error is the model's own
    /// failure, and the outer error means that the model could not be asked.
    pub(crate) async fn call_model(
        &self,
        session: &SessionKey,
        question: &Question,
        deadline: Duration,
    ) -> Result<Result<Answer>> {
        let chat = session.clone();
        let request = json!({"call": "ask", "instructions": question.instructions,
            "material": question.material, "seconds": deadline.as_secs()});
        let answer = self.with_agent(move |agent| agent.call_plugin(&chat, request)).await;
        let answer = answer.map_err(|error| Error::new(ErrorKind::Unsupported, error))?;
        let text = |name: &str| answer[name].as_str().unwrap_or_default();
        if text("outcome") == "failed" {
            return Ok(Err(Error::new(ErrorKind::Unavailable, text("error"))));
        }
        let mut usage = Usage::default();
        usage.model = text("model").into();
        [usage.input, usage.cache_read, usage.output] =
            ["input", "cached", "output"].map(|name| answer[name].as_u64().unwrap_or(0));
        Ok(Ok(Answer::new(text("text"), usage)))
    }

    pub(crate) async fn wake(&self, session: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        // Start a turn only if a reply is wanted in the chat, because Hermes posts the reply of
        // every turn there.
        if wake.reply_in_chat {
            let chat = session.clone();
            let turn = wake.clone();
            match self.with_agent(move |agent| agent.start_turn(&chat, &turn)).await {
                Err(error) if error.kind() == ErrorKind::Unsupported => {}
                started => return started.map(|()| Delivery::Started),
            }
        }
        let chat = session.clone();
        let look = move |agent: &Agent| Ok((agent.layout(&chat)?.hooked, agent.origin(&chat)?));
        let (hooked, origin) = self.with_agent::<Result<_>>(look).await?;
        match origin.as_ref().and_then(target).filter(|_| wake.reply_in_chat) {
            Some(target) => self.ask_to_resend(session, &wake.tag, &target).await,
            None if hooked => Ok(Delivery::WithNextMessage),
            None => Err(Error::unsupported("wake an agent")),
        }
    }

    async fn ask_to_resend(
        &self,
        session: &SessionKey,
        tag: &str,
        target: &str,
    ) -> Result<Delivery> {
        let notes = Notes::of(&self.0.home, &session.channel);
        if !notes.has_asked(tag) {
            let command = self.0.command()?.args(["send", "--to", target, PLEASE_RESEND]);
            let output = command.run(SEND_DEADLINE).await?;
            if !output.status.success() {
                let cause = format!("`hermes send` failed with {}", output.complaint());
                return Err(Error::new(ErrorKind::Unavailable, cause));
            }
            notes.set_asked(tag)?;
        }
        Ok(Delivery::AskedToResend)
    }
}
