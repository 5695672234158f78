use serde::{Deserialize, Serialize};

use crate::text::one_line;

/// The person who sent a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Sender {
    /// An id that is unique among the runtime's senders, such as `telegram:4242`.
    pub id: String,
    /// The display name that the sender chose. It does not prove who they are.
    pub name: Option<String>,
    /// Whether the sender owns the agent. Every other sender is a guest.
    pub is_owner: bool,
    /// The data that the adapter needs to answer the sender and to give a turn the sender's rights,
    /// in the adapter's own format.
    pub origin: Option<String>,
}

impl Sender {
    /// Creates a sender who is a guest, and not the agent's owner.
    pub fn guest(id: impl Into<String>) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Creates the owner, for a runtime that has only one user, such as a tool in a terminal.
    pub fn owner() -> Self {
        Self { id: "owner".into(), is_owner: true, ..Self::default() }
    }

    /// How a handoff names a guest, such as `the guest "Bob"`. The owner gets no label.
    pub fn guest_label(&self) -> Option<String> {
        let name = one_line(self.name.as_ref().unwrap_or(&self.id), 60).replace('"', "'");
        (!self.is_owner).then(|| format!("the guest \"{name}\""))
    }
}

/// A photo, voice note or file that came with a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Attachment {
    /// The file's media type, such as `image/png`.
    pub media_type: String,
    /// Where the runtime keeps the file: a path, or else a URL.
    pub location: String,
}

impl Attachment {
    /// Creates an attachment of this `media_type` at `location`.
    pub fn new(media_type: impl Into<String>, location: impl Into<String>) -> Self {
        Self { media_type: media_type.into(), location: location.into() }
    }
}

/// A message from a person that the agent has yet to answer.
#[derive(Clone, Debug, Default, Eq, Serialize, Deserialize)]
#[serde(from = "Stored")]
#[non_exhaustive]
pub struct Message {
    /// The text of the message. It can be empty if the message has an attachment.
    pub text: String,
    /// Who sent the message, if the runtime says.
    pub sender: Option<Sender>,
    /// The files that came with the message.
    pub attachments: Vec<Attachment>,
    /// The text as it was sent, if secrets are masked in `text`. It may be used only to replay the
    /// message.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verbatim: Option<String>,
}

/// Equality ignores `verbatim`, so a message is the same whether or not its unmasked text was kept.
impl PartialEq for Message {
    fn eq(&self, other: &Self) -> bool {
        (&self.text, &self.sender, &self.attachments)
            == (&other.text, &other.sender, &other.attachments)
    }
}

/// The stored forms of a `Message`. Version 1 of the format stored only the text.
#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Words(String),
    Whole {
        text: String,
        sender: Option<Sender>,
        attachments: Vec<Attachment>,
        verbatim: Option<String>,
    },
}

impl From<Stored> for Message {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Words(text) => Self::new(text, None),
            Stored::Whole { text, sender, attachments, verbatim } => {
                Self { text, sender, attachments, verbatim }
            }
        }
    }
}

impl Message {
    /// Creates a message with no attachments.
    pub fn new(text: impl Into<String>, sender: Option<Sender>) -> Self {
        Self { text: text.into(), sender, attachments: Vec::new(), verbatim: None }
    }

    /// A copy of the message with its secrets unmasked, for a replay to the chat that it came from.
    #[must_use]
    pub fn as_sent(&self) -> Self {
        let mut sent = self.clone();
        sent.text = sent.verbatim.take().unwrap_or(sent.text);
        sent
    }

    /// The id of the message's sender, if that is known.
    pub fn sender_id(&self) -> Option<&str> {
        self.sender.as_ref().map(|sender| sender.id.as_str())
    }

    /// The message's text, followed by a line for each attachment.
    pub fn full_text(&self) -> String {
        let attached = self.attachments.iter().map(|file| {
            format!(
                "[attached: {} {}]",
                one_line(&file.media_type, 100),
                one_line(&file.location, 1000)
            )
        });
        let words = Some(self.text.clone()).filter(|text| !text.is_empty());
        words.into_iter().chain(attached).collect::<Vec<_>>().join("\n")
    }

    /// Groups `messages` by sender. The groups are in the order in which the senders first wrote.
    pub fn by_sender(messages: &[Self]) -> Vec<Vec<Self>> {
        let mut groups: Vec<Vec<Self>> = Vec::new();
        for message in messages {
            match groups.iter_mut().find(|group| group[0].sender_id() == message.sender_id()) {
                Some(group) => group.push(message.clone()),
                None => groups.push(vec![message.clone()]),
            }
        }
        groups
    }
}
