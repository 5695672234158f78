//! Who sent a message, as the transcript and the plugin record that.

use serde::{Deserialize, Serialize};
use warden_core::{Message, Sender};

use crate::media::{Media, attachments};

/// Where a person wrote, and the rights that OpenClaw gave them. As JSON, it is a [`Sender`]'s origin.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    pub channel: Option<String>,
    pub account_id: Option<String>,
    pub sender_id: Option<String>,
    #[serde(skip_serializing)]
    pub name: Option<String>,
    /// Whether OpenClaw itself takes them for an owner. Only that earns the owner's tools.
    pub is_owner: bool,
}

impl Origin {
    /// That of `sender`. One that is missing, or is not ours, has no rights.
    pub fn of(sender: Option<&Sender>) -> Self {
        let json = sender.and_then(|sender| sender.origin.as_deref());
        json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
    }

    /// The plugin knows a sender by the same id.
    pub fn id(&self) -> Option<String> {
        Some(format!(
            "{}:{}",
            self.channel.as_deref().unwrap_or_default(),
            self.sender_id.as_ref()?
        ))
    }

    /// An owner with no id has come by the gateway's own interface.
    pub fn into_sender(self) -> Option<Sender> {
        let mut sender =
            self.id().map(Sender::guest).or_else(|| self.is_owner.then(Sender::owner))?;
        sender.origin = serde_json::to_string(&self).ok();
        sender.is_owner = self.is_owner;
        sender.name = self.name;
        Some(sender)
    }
}

/// A message that the plugin has noted.
#[derive(Deserialize)]
pub struct Noted {
    pub text: String,
    pub sender: Option<Origin>,
    #[serde(default)]
    media: Vec<Media>,
}

impl Noted {
    pub fn into_message(self) -> Message {
        let mut message = Message::new(self.text, self.sender.and_then(Origin::into_sender));
        message.attachments = attachments(self.media);
        message
    }
}
