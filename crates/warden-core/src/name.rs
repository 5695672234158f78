//! What people call a chat.

use std::fmt;

use crate::{RuntimeId, SessionKey, short_channel};

/// What people call a chat or a session, and where they find it. It is displayed as
/// `shop (main): Add partial refunds` for a person's own session, and as `builder: Billing team` for
/// a gateway's chat.
///
/// An adapter fills in what it knows in [`Runtime::fill_in_names`](crate::Runtime::fill_in_names).
/// Those texts are untrusted, and the supervisor cleans them before anyone sees them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChatName {
    /// The runtime that has the chat.
    pub runtime: RuntimeId,
    /// The chat's key.
    pub key: SessionKey,
    /// For a person's own session, the name of the project's folder.
    pub project: Option<String>,
    /// The git branch that the session works on.
    pub branch: Option<String>,
    /// The session's title, or the name of the group, person or cron job.
    pub title: Option<String>,
    /// The person's last request. It stands in for a missing title, except in alerts.
    pub last_request: Option<String>,
    /// The tmux pane that the session runs in, such as `work:1.0`.
    pub pane: Option<String>,
    /// The chat service in which people write to the chat, such as `telegram`.
    pub service: Option<String>,
    /// For a cron job or one of its runs, the channel that stands for the whole job.
    pub job: Option<String>,
}

impl ChatName {
    /// Creates the name of a chat of which only the key is known.
    pub fn new(runtime: &RuntimeId, key: &SessionKey) -> Self {
        Self {
            runtime: runtime.clone(),
            key: key.clone(),
            project: None,
            branch: None,
            title: None,
            last_request: None,
            pane: None,
            service: None,
            job: None,
        }
    }

    /// The chat's key as commands take it: without its `agent:<id>:`, or the start of a session's id.
    pub fn short_key(&self) -> &str {
        let channel = &self.key.channel;
        let is_uuid = channel.len() == 36 && channel.split('-').map(str::len).eq([8, 4, 4, 4, 12]);
        short_channel(channel, self.project.is_some() || is_uuid)
    }

    /// The three parts of the name: the project or the agent, the branch (which may be empty), and
    /// the title or what stands in for it.
    pub fn parts(&self) -> [&str; 3] {
        let title = self.title.as_deref().or(self.last_request.as_deref());
        [
            self.project.as_ref().unwrap_or(&self.key.agent),
            self.branch.as_deref().unwrap_or_default(),
            title.unwrap_or_else(|| self.short_key()),
        ]
    }

    /// Joins `parts`, which may have been shortened, into a name.
    pub fn join([owner, branch, title]: [&str; 3]) -> String {
        match branch {
            "" => format!("{owner}: {title}"),
            _ => format!("{owner} ({branch}): {title}"),
        }
    }

    /// Where a person finds the chat: `tmux work:1.0`, `cron job` or `telegram`.
    pub fn place(&self) -> Option<String> {
        let in_tmux = self.pane.as_ref().map(|pane| format!("tmux {pane}"));
        in_tmux.or(self.job.as_ref().map(|_| "cron job".into())).or(self.service.clone())
    }

    /// The name and the place, for an alert. An alert leaves this machine, so it does not quote the
    /// person's last request.
    pub fn in_an_alert(&self) -> String {
        let name = Self { last_request: None, ..self.clone() };
        match self.place().filter(|place| !name.parts()[2].starts_with(place)) {
            Some(place) => format!("{name} ({place})"),
            None => name.to_string(),
        }
    }

    /// Removes the words that came from the chat itself, for a reader who may not see them.
    pub fn hide_title(&mut self) {
        (self.title, self.last_request) = (None, None);
    }
}

impl fmt::Display for ChatName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Self::join(self.parts()))
    }
}
