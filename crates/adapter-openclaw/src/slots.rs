//! Slots: the small JSON files through which session-warden and its plugin exchange state, mostly
//! about one chat. See `plugin/slots.js`.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use warden_core::{Began, Refusal, Result, SessionKey, Slot, Timestamp};
use warden_host::files;

use crate::Home;
use crate::sender::RecordedMessage;

const VERSION: u32 = 1;

pub fn folder(home: &Home) -> PathBuf {
    home.own_folder().join("chats")
}

/// The file that the plugin writes once the process `pid` has loaded it.
pub fn sign_in(home: &Home, pid: u64) -> PathBuf {
    folder(home).join(format!("loaded/{pid}"))
}

fn path(home: &Home, chat: &str, slot: &str) -> PathBuf {
    folder(home).join(format!("{}.{slot}.json", hex::encode(Sha256::digest(chat))))
}

/// What a slot holds, or null if it is missing or damaged.
fn read(home: &Home, chat: &str, slot: &str) -> Result<Value> {
    let bytes = files::read(&path(home, chat, slot))?;
    Ok(bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
}

fn write(home: &Home, chat: &str, slot: &str, mut content: Value) -> Result<()> {
    content["version"] = VERSION.into();
    content["sessionKey"] = chat.into();
    files::write(&path(home, chat, slot), content.to_string().as_bytes()).map(drop)
}

/// Writes the handoff `text` to one of the chat's slots, or empties the slot. The plugin switches
/// to the standby text once the Claude Code `transcript` is gone.
pub fn publish(
    home: &Home,
    chat: &str,
    slot: Slot,
    text: Option<&str>,
    transcript: Option<&Path>,
) -> Result<()> {
    let slot = if slot == Slot::Current { "current" } else { "standby" };
    match text {
        Some(text) => write(
            home,
            chat,
            slot,
            json!({"text": text, "transcript": transcript.and_then(Path::to_str)}),
        ),
        None => files::remove(&path(home, chat, slot)).map(drop),
    }
}

pub fn forget(home: &Home, chat: &str) -> Result<()> {
    let slots = [
        "current",
        "standby",
        "news",
        "waiting",
        "began",
        "resetting",
        "tools",
        "ending",
        "stopped",
    ];
    slots.iter().try_for_each(|slot| files::remove(&path(home, chat, slot)).map(drop))
}

/// Has the plugin put `text` before the chat's next message.
pub fn announce(home: &Home, chat: &str, text: &str) -> Result<()> {
    write(home, chat, "news", json!({"text": text}))
}

/// Has the plugin refuse the turns of `agent`, or lifts that if `refusal` is `None`. This slot is
/// keyed by the agent's id instead of a chat's key.
pub fn refuse(home: &Home, agent: &str, refusal: Option<&Refusal>) -> Result<()> {
    let Some(Refusal { notice, until, .. }) = refusal else {
        return files::remove(&path(home, agent, "paused")).map(drop);
    };
    write(
        home,
        agent,
        "paused",
        json!({"text": notice, "until": until.map(Timestamp::as_millisecond)}),
    )
}

/// Has the plugin ask for a budget check before each turn and tool call, up to the time `until`.
/// The slot applies to the whole gateway, so its key is empty.
pub fn require_checks(home: &Home, until: Option<Timestamp>) -> Result<()> {
    match until.filter(|_| home.own_folder().is_dir()) {
        Some(until) => write(home, "", "checks", json!({"until": until.as_millisecond()})),
        None => files::remove(&path(home, "", "checks")).map(drop),
    }
}

/// The result of asking a turn to end: whether it had been asked before.
#[derive(PartialEq)]
pub enum StopRequest {
    First,
    /// The turn was already asked after the same model call, because one reply can call several
    /// tools.
    AfterTheSameCall,
    InVain,
}

/// Records that the turn that started at `turn` is being asked to end after the model call `call`,
/// and returns whether it had been asked before.
pub fn request_stop(
    home: &Home,
    chat: &str,
    turn: Option<Timestamp>,
    call: Option<&str>,
) -> Result<StopRequest> {
    let note = read(home, chat, "ending")?;
    match note.get("turn") == Some(&json!(turn)) {
        true if call.is_some() && note["call"].as_str() == call => {
            Ok(StopRequest::AfterTheSameCall)
        }
        true => Ok(StopRequest::InVain),
        false => write(home, chat, "ending", json!({"turn": turn, "call": call}))
            .map(|()| StopRequest::First),
    }
}

/// Records that we are stopping the turn that started at `turn`.
pub fn note_stopped(home: &Home, chat: &str, turn: Option<Timestamp>) -> Result<()> {
    write(home, chat, "stopped", json!({"turn": turn}))
}

/// Whether we stopped the turn that started at `turn`.
pub fn was_stopped(home: &Home, chat: &str, turn: Option<Timestamp>) -> bool {
    read(home, chat, "stopped").is_ok_and(|note| turn.is_some() && note["turn"] == json!(turn))
}

/// Tells the plugin that we are about to reset the chat, because it would otherwise take the reset
/// for a person's `/reset`. With `holds_messages`, the plugin also saves messages that arrive
/// during the reset, as it does for a paused agent.
pub fn announce_reset(home: &Home, session: &SessionKey, holds_messages: bool) -> Result<()> {
    forget_who_began(home, &session.channel)?;
    let holds_for = holds_messages.then_some(&session.agent);
    let announcement = json!({"at": Timestamp::now().as_millisecond(), "holdsFor": holds_for});
    write(home, &session.channel, "resetting", announcement)
}

pub fn withdraw_announcement(home: &Home, chat: &str) -> Result<()> {
    files::remove(&path(home, chat, "resetting")).map(drop)
}

pub fn forget_who_began(home: &Home, chat: &str) -> Result<()> {
    files::remove(&path(home, chat, "began")).map(drop)
}

/// Who made the last reset, as the plugin saw it.
pub fn who_began(home: &Home, chat: &str) -> Began {
    let note = read(home, chat, "began").unwrap_or_default();
    match note["text"].as_str() {
        Some("person") => Began::ByPerson,
        Some("runtime") => Began::ByRuntime,
        _ => Began::Unknown,
    }
}

/// A message that the gateway has received and for which no turn has started yet.
#[derive(Deserialize)]
pub struct Waiting {
    /// When the message arrived, in milliseconds since the Unix epoch.
    pub at: i64,
    #[serde(flatten)]
    pub message: RecordedMessage,
}

pub fn waiting(home: &Home, chat: &str) -> Result<Vec<Waiting>> {
    #[derive(Deserialize)]
    struct Slot {
        messages: Vec<Waiting>,
    }
    let slot = files::read(&path(home, chat, "waiting"))?;
    let slot = slot.and_then(|bytes| serde_json::from_slice::<Slot>(&bytes).ok());
    Ok(slot.map(|slot| slot.messages).unwrap_or_default())
}

/// Writes the plugin's settings for limit notices and raw errors. Does nothing if `home` was not
/// given these settings.
pub fn publish_notice_settings(home: &Home) -> Result<()> {
    let path = home.own_folder().join("manners.json");
    match home.notices {
        None => Ok(()),
        Some((quiet, false)) if quiet.is_zero() => files::remove(&path).map(drop),
        Some((quiet, rewords)) => {
            let manners = json!({"version": VERSION, "quietMs": quiet.as_millis() as u64, "rewords": rewords});
            files::write(&path, manners.to_string().as_bytes()).map(drop)
        }
    }
}
