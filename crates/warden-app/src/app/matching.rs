//! Decides which of several chats a person means by what they typed.

use warden_core::text::one_line;
use warden_core::{ChatName, Error, ErrorKind, Result, SessionState};

use super::App;

/// The most chats that an error lists.
const LISTED: usize = 12;
/// The key of an agent's private chat with its owner. If the agent has none, a group that is called
/// "Main" or "Maintenance" must not take its place.
const MAIN_CHAT: &str = "main";

/// How closely a text fits a chat. The closest is listed first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// It is the chat's key, in full or as `status` shows it, or the id of its session.
    Key,
    /// It is the chat's whole name, or its whole title.
    Name,
    /// It is the whole of the session's project, branch or pane.
    Place,
    /// It is the start of a session's id, or each of its words begins a word of the chat's name.
    Start,
}

/// A chat that a person may mean.
pub struct Candidate {
    /// What people call the chat.
    pub name: ChatName,
    /// The ids of the chat's sessions.
    pub ids: Vec<String>,
    /// Whether the chat is closed, or served only one job. An open chat that fits as well comes first.
    pub is_over: bool,
}

fn words(text: &str) -> Vec<String> {
    let all = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    all.map(str::to_lowercase).collect()
}

impl Candidate {
    /// The candidate for the chat `name`, which is in this `state`.
    pub fn new(name: ChatName, state: &SessionState) -> Self {
        let ids = [&state.session_id, &state.backend_session].into_iter().flatten().cloned();
        let own_key = state.personal.then(|| state.key.channel.clone());
        Self { name, ids: ids.chain(own_key).collect(), is_over: state.has_ended || state.one_shot }
    }

    fn fit(&self, text: &str) -> Option<Fit> {
        let name = &self.name;
        let is_text = |own: &Option<String>| {
            own.as_ref().is_some_and(|own| own.to_lowercase() == text.to_lowercase())
        };
        if [&name.key.channel, name.short_key()].contains(&text)
            || self.ids.iter().any(|id| id == text)
        {
            Some(Fit::Key)
        } else if text == MAIN_CHAT && name.project.is_none() {
            None
        } else if is_text(&Some(name.to_string())) || is_text(&name.title) {
            Some(Fit::Name)
        } else if [&name.project, &name.branch, &name.pane].into_iter().any(is_text) {
            Some(Fit::Place)
        } else {
            self.starts_with(text).then_some(Fit::Start)
        }
    }

    fn starts_with(&self, text: &str) -> bool {
        let typed = words(text);
        // The key of a chat that is gone must not be taken for another whose key begins the same.
        if typed.is_empty() || text.contains(':') && !text.contains(' ') {
            return false;
        }
        let name = &self.name;
        let own =
            words(&format!("{name} {} {}", name.short_key(), name.place().unwrap_or_default()));
        let is_there = |word: &String| match word.chars().all(|c| c.is_ascii_digit()) {
            true => own.contains(word),
            false => own.iter().any(|own| own.starts_with(word)),
        };
        self.ids.iter().any(|id| id.starts_with(text)) || typed.iter().all(is_there)
    }
}

impl App {
    /// The place in `all` of the one chat that `text` fits best, if it fits any at least as closely as
    /// `loosest`. It fails if several fit equally well.
    pub fn pick(&self, all: &[Candidate], text: &str, loosest: Fit) -> Result<Option<usize>> {
        let rank = |own: &Candidate| {
            let fit = own.fit(text).filter(|fit| *fit <= loosest)?;
            Some((fit, loosest == Fit::Start && own.is_over))
        };
        let ranks: Vec<_> = all.iter().map(rank).collect();
        let Some(best) = ranks.iter().flatten().min() else { return Ok(None) };
        let found: Vec<_> = (0..all.len()).filter(|at| ranks[*at].as_ref() == Some(best)).collect();
        let [first, ..] = found[..] else { return Ok(None) };
        let names = found.iter().map(|at| &all[*at].name);
        let cause = match found.len() {
            1 => return Ok(Some(first)),
            _ if names.clone().all(|name| name.key == all[first].name.key) => {
                let ids: Vec<_> = names.map(|name| name.runtime.as_str()).collect();
                format!(
                    "several installations have this chat. Choose one with --runtime: {}",
                    ids.join(", ")
                )
            }
            _ if names.clone().all(|name| name.short_key() == all[first].name.short_key()) => {
                let agents: Vec<_> =
                    names.map(|name| format!("{} of {}", name.key.agent, name.runtime)).collect();
                format!(
                    "several agents have a chat {text}. Name one of them too: {}",
                    agents.join(", ")
                )
            }
            _ => format!(
                "{text} fits several. Use more words, or the key on the left:{}",
                self.list_of(names)
            ),
        };
        Err(Error::new(ErrorKind::Invalid, cause))
    }

    /// `names` with their keys, a line each, for an error.
    pub fn list_of<'a>(&self, names: impl ExactSizeIterator<Item = &'a ChatName>) -> String {
        let more =
            names.len().checked_sub(LISTED + 1).map(|rest| format!("\n  and {} more", rest + 1));
        let shows_titles = self.shows_titles();
        let line = |name: &ChatName| {
            let mut name = name.clone();
            (!shows_titles).then(|| name.hide_title());
            let place = name.place().map(|place| format!(", {place}")).unwrap_or_default();
            format!("\n  {}", one_line(&format!("{} ({name}{place})", name.short_key()), 400))
        };
        names.take(LISTED).map(line).chain(more).collect()
    }
}
