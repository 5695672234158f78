//! Who sent a message, as the transcript and the plugin record that.

use serde::{Deserialize, Serialize};
use warden_core::{Message, Sender};

use crate::media::{Media, attachments};

/// Who wrote a message, on which channel, and with what rights in OpenClaw. It is stored as JSON in
/// a [`Sender`]'s origin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub channel: Option<String>,
    pub account_id: Option<String>,
    pub sender_id: Option<String>,
    #[serde(skip_serializing)]
    pub name: Option<String>,
    /// Whether OpenClaw itself regards the sender as an owner. Only then does a turn get the
    /// owner's tools.
    pub is_owner: bool,
}

impl Origin {
    /// Parses the origin of `sender`. If it is missing or not in our format, the result has no
    /// rights.
    pub fn of(sender: Option<&Sender>) -> Self {
        let json = sender.and_then(|sender| sender.origin.as_deref());
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The sender's id as `channel:sender`, which is the form that the plugin uses too.
    pub fn id(&self) -> Option<String> {
        Some(format!(
            "{}:{}",
            self.channel.as_deref().unwrap_or_default(),
            self.sender_id.as_ref()?
        ))
    }

    /// Converts this to a `Sender`, or `None` for an unidentified guest. An owner without an id
    /// wrote through the gateway's own interface.
    pub fn into_sender(self) -> Option<Sender> {
        let mut sender =
            self.id().map(Sender::guest).or_else(|| self.is_owner.then(Sender::owner))?;
        sender.origin = serde_json::to_string(&self).ok();
        sender.is_owner = self.is_owner;
        sender.name = self.name;
        Some(sender)
    }
}

/// An incoming message as the plugin recorded it.
#[derive(Deserialize)]
pub struct RecordedMessage {
    pub text: String,
    pub sender: Option<Origin>,
    #[serde(default)]
    media: Vec<Media>,
}

impl RecordedMessage {
    pub fn into_message(self) -> Message {
        let mut message = Message::new(self.text, self.sender.and_then(Origin::into_sender));
        message.attachments = attachments(self.media);
        message
    }
}
