//! Notes: the small JSON files through which the supervisor and the hook exchange state about one
//! chat.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warden_core::text::unique_name;
use warden_core::{Result, Slot, Timestamp};
use warden_host::files;

use crate::Home;
use crate::routes::Route;

const VERSION: u32 = 1;

/// A handoff, and the generation that the chat was in when it was published.
#[derive(Serialize, Deserialize)]
pub struct Shown {
    pub generation: String,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resetter {
    Warden,
    Runtime,
}

/// The last turn that the hook saw start. A failed turn has no `ending`, because Hermes calls no
/// hook for it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    pub generation: String,
    /// The turn's id, which only a newer Hermes provides.
    pub id: Option<String>,
    pub started_at: Timestamp,
    /// When the turn last finished a tool call, or ended.
    pub active_at: Timestamp,
    pub ending: Option<Ending>,
    /// The message that began the turn. It is saved only for an older Hermes, whose database gets
    /// it when the turn ends.
    pub message: Option<String>,
    /// Whether the turn came through the HTTP API. The gateway does not count such a turn among its
    /// active ones.
    pub via_api: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Completed,
    Interrupted,
    Unfinished,
}

/// A chat's route as it was when we last reset the chat. We save it because Hermes drops the route,
/// but keeps the chat's chosen model in memory.
#[derive(Serialize, Deserialize)]
pub struct Left {
    pub route: Route,
    pub at: Timestamp,
}

/// The key and saved route of each chat that we reset, except for the chats whose keys are in
/// `known`.
pub fn saved_routes(home: &Home, known: impl Iterator<Item = String>) -> Vec<(String, Route)> {
    let known: HashSet<_> = known.map(|chat| Notes::of(home, &chat).path("left")).collect();
    let paths = files::list(&folder(home)).unwrap_or_default().into_iter();
    let route = |path: PathBuf| {
        let file: Value = files::read_json(&path)?;
        let chat = file["chat"].as_str()?;
        Some((chat.to_owned(), Notes::of(home, chat).left()?.route))
    };
    let is_unknown =
        |path: &PathBuf| path.to_string_lossy().ends_with(".left.json") && !known.contains(path);
    paths.filter(is_unknown).filter_map(route).collect()
}

pub fn folder(home: &Home) -> PathBuf {
    home.own_folder().join("chats")
}

pub struct Notes<'a> {
    home: &'a Home,
    chat: &'a str,
}

impl<'a> Notes<'a> {
    pub fn of(home: &'a Home, chat: &'a str) -> Self {
        Self { home, chat }
    }

    fn path(&self, name: &str) -> PathBuf {
        folder(self.home).join(format!("{}.{name}.json", unique_name(self.chat)))
    }

    fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        let mut file: Value = files::read_json(&self.path(name))?;
        let is_ours = file["version"] == VERSION && file["chat"] == self.chat;
        serde_json::from_value(file.get_mut("note").filter(|_| is_ours)?.take()).ok()
    }

    fn write(&self, name: &str, note: Option<&impl Serialize>) -> Result<()> {
        let Some(note) = note else { return files::remove(&self.path(name)).map(drop) };
        let file = json!({"version": VERSION, "chat": self.chat, "note": note});
        files::write(&self.path(name), file.to_string().as_bytes()).map(drop)
    }

    pub fn shown(&self, slot: Slot) -> Option<Shown> {
        self.read(slot_name(slot))
    }

    pub fn set_shown(&self, slot: Slot, shown: Option<&Shown>) -> Result<()> {
        self.write(slot_name(slot), shown)
    }

    pub fn who_began(&self, generation: &str) -> Option<Resetter> {
        self.read::<(String, Resetter)>("began")
            .filter(|(of, _)| of == generation)
            .map(|(_, who)| who)
    }

    pub fn set_began(&self, began: Option<(&str, Resetter)>) -> Result<()> {
        self.write("began", began.as_ref())
    }

    /// Whether a person's `/new` began the conversation whose first session is `id`.
    pub fn is_clean_slate(&self, id: &str) -> bool {
        self.read::<String>("cleared").is_some_and(|session| session == id)
    }

    /// Records that a person's `/new` began `new_session`, and deletes the chat's handoffs and
    /// saved route.
    pub fn clear(&self, new_session: &str) -> Result<()> {
        self.write("cleared", Some(&new_session))?;
        ["current", "standby", "left"]
            .into_iter()
            .try_for_each(|name| self.write(name, None::<&()>))
    }

    pub fn forget(&self) -> Result<()> {
        let names = ["current", "standby", "left", "began", "cleared", "turn", "asked"];
        names.into_iter().try_for_each(|name| self.write(name, None::<&()>))
    }

    pub fn left(&self) -> Option<Left> {
        self.read("left")
    }

    pub fn set_left(&self, left: &Left) -> Result<()> {
        self.write("left", Some(left))
    }

    pub fn turn(&self, generation: &str) -> Option<Turn> {
        self.read::<Turn>("turn").filter(|turn| turn.generation == generation)
    }

    pub fn set_turn(&self, turn: &Turn) -> Result<()> {
        self.write("turn", Some(turn))
    }

    /// Whether the chat has already been asked to resend its message for the wake `tag`.
    pub fn has_asked(&self, tag: &str) -> bool {
        self.read::<String>("asked").is_some_and(|last| last == tag)
    }

    pub fn set_asked(&self, tag: &str) -> Result<()> {
        self.write("asked", Some(&tag))
    }
}

fn slot_name(slot: Slot) -> &'static str {
    if slot == Slot::Current { "current" } else { "standby" }
}
