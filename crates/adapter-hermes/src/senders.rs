//! Works out who wrote a message. Hermes stores a user for each session, but not for each message.

use std::collections::BTreeSet;

use serde_json::Value;
use warden_core::Sender;
use warden_host::files;

use crate::Home;
use crate::database::Session;

/// Whether several people write in the session of the chat `key`, which `user` began.
pub fn is_shared(key: &str, user: &str) -> bool {
    !key.contains(":dm:") && !key.ends_with(&format!(":{user}"))
}

/// What is needed to identify the senders of one conversation's messages.
#[derive(Default)]
pub struct Senders {
    platform: String,
    user: Option<(String, Option<String>)>,
    is_shared: bool,
    /// Whether the session's user is the only one allowed on the platform. Such a user counts as
    /// the owner, because Hermes names no owner.
    has_sole_user: bool,
}

impl Senders {
    pub fn of(home: &Home, key: &str, session: &Session) -> Self {
        let user = session.user.as_deref().filter(|user| !user.is_empty());
        Self {
            platform: session.source.clone(),
            user: user.map(|id| (id.to_owned(), session.user_name.clone())),
            is_shared: user.is_some_and(|user| is_shared(key, user)),
            has_sole_user: user.is_some_and(|user| is_sole_user(home, &session.source, user)),
        }
    }

    /// The sender of the message `text`, if that can be determined.
    pub fn of_message(&self, text: &str) -> Option<Sender> {
        let (id, name) = match self.user.clone()? {
            // In a shared session, Hermes puts `[name]` before each message.
            _ if self.is_shared && !self.has_sole_user => {
                let (name, _) = text.strip_prefix('[')?.split_once("] ")?;
                (format!("named {name}"), Some(name.to_owned()))
            }
            user => user,
        };
        let mut sender = Sender::guest(format!("{}:{id}", self.platform));
        sender.name = name;
        sender.is_owner = self.has_sole_user;
        Some(sender)
    }
}

/// The sender of a message that the plugin has seen arrive.
pub fn of_user(home: &Home, platform: &str, user: &str, name: Option<String>) -> Sender {
    let mut sender = Sender::guest(format!("{platform}:{user}"));
    sender.name = name;
    sender.is_owner = is_sole_user(home, platform, user);
    sender
}

fn is_sole_user(home: &Home, platform: &str, user: &str) -> bool {
    let dotenv = files::dotenv(&home.folder.join(".env"));
    let mut allowed = BTreeSet::new();
    for prefix in [platform.to_uppercase().as_str(), "GATEWAY"] {
        let setting = |name: &str| dotenv.get(&format!("{prefix}_{name}")).unwrap_or_default();
        let is_open =
            ["true", "1", "yes"].contains(&setting("ALLOW_ALL_USERS").to_lowercase().as_str());
        if is_open
            || !setting("GROUP_ALLOWED_CHATS").is_empty()
            || !setting("ALLOWED_ROLES").is_empty()
        {
            return false;
        }
        let listed = ["ALLOWED_USERS", "GROUP_ALLOWED_USERS"].map(setting).join(",");
        allowed.extend(
            listed.split(',').map(str::trim).filter(|id| !id.is_empty()).map(str::to_owned),
        );
    }
    for folder in ["pairing", "platforms/pairing"] {
        if let Value::Object(paired) = home.json(&format!("{folder}/{platform}-approved.json")) {
            allowed.extend(paired.into_iter().map(|(id, _)| id));
        }
    }
    allowed.iter().eq([user])
}
