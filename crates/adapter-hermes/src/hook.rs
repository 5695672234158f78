//! The shell hook that Hermes runs during its turns. It records each turn's progress, and shows
//! each chat its own handoff.

use serde::Deserialize;
use serde_json::{Value, json};
use warden_core::{Result, Slot, Timestamp};
use warden_extract::content::{Raw, parse, string, words};

use crate::Home;
use crate::chat::{Chat, Snapshot};
use crate::notes::{Ending, Notes, Resetter, Turn};

const TURN_STARTS: &str = "pre_llm_call";
const TOOL_RETURNED: &str = "post_tool_call";
const TURN_ENDS: &str = "on_session_end";
const PERSON_RESETS: &str = "on_session_reset";
pub const EVENTS: [&str; 4] = [TURN_STARTS, TOOL_RETURNED, TURN_ENDS, PERSON_RESETS];

/// The prefixes of Hermes's review prompts. Now and then Hermes has a copy of the agent review the
/// chat under the chat's own session id, and that is not one of the chat's turns.
const REVIEWS: [&str; 3] = [
    "Review the conversation above and consider saving to memory",
    "Review the conversation above and update the skill library",
    "Review the conversation above and update two things",
];

#[derive(Deserialize)]
struct Payload<'a> {
    hook_event_name: String,
    session_id: String,
    #[serde(borrow, default)]
    extra: Extra<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Extra<'a> {
    #[serde(borrow)]
    user_message: Raw<'a>,
    conversation_history: Raw<'a>,
    platform: Option<String>,
    turn_id: Option<String>,
    is_first_turn: bool,
    completed: bool,
    interrupted: bool,
}

pub fn answer(home: &Home, payload: &[u8]) -> Value {
    let context = serde_json::from_slice(payload).ok().and_then(|payload| {
        // A gateway that serves several profiles runs the hook of the home that started it.
        let mut homes = [home.clone()].into_iter().chain(home.served_profiles());
        homes.find_map(|home| serve(&home, &payload).ok().flatten())
    });
    context.map_or(json!({}), |text| json!({"context": text}))
}

fn serve(home: &Home, payload: &Payload<'_>) -> Result<Option<String>> {
    let snapshot = Snapshot::take(home)?;
    let Some(chat) = snapshot.chat_in(&payload.session_id)? else { return Ok(None) };
    let notes = Notes::of(home, &chat.route.key);
    let extra = &payload.extra;
    let went_on = |ending| {
        let turn = notes
            .turn(&chat.generation)
            .filter(|turn| turn.ending.is_none() && turn.id == extra.turn_id);
        turn.map_or(Ok(()), |turn| {
            // Drop the saved message once the turn completes, because it can hold secrets and will
            // not need to be replayed.
            let message = turn.message.filter(|_| ending != Some(Ending::Completed));
            notes.set_turn(&Turn { active_at: Timestamp::now(), ending, message, ..turn })
        })
    };
    match payload.hook_event_name.as_str() {
        TURN_STARTS if is_review(extra) || is_noted(&chat, &notes, extra) => {}
        TURN_STARTS => {
            // Ignore a failed write, so that the chat gets its handoff even on a full disk.
            let _ = notes.set_turn(&new_turn(&chat, extra));
            return Ok(handoff(&chat, &notes, extra).filter(|text| !is_in_history(text, extra)));
        }
        TOOL_RETURNED if !chat.database.is_modern => went_on(None)?,
        // An older Hermes gives turns no ids. If the chat's own turn is not in the database yet,
        // this must be the end of a review, so ignore it.
        TURN_ENDS if !chat.database.is_modern && !is_written(&chat, &notes)? => {}
        TURN_ENDS if extra.interrupted => went_on(Some(Ending::Interrupted))?,
        TURN_ENDS if extra.completed => went_on(Some(Ending::Completed))?,
        TURN_ENDS => went_on(Some(Ending::Unfinished))?,
        PERSON_RESETS => notes.clear(&chat.conversation.root().id)?,
        _ => {}
    }
    Ok(None)
}

fn is_review(extra: &Extra<'_>) -> bool {
    string(extra.user_message)
        .is_some_and(|text| REVIEWS.iter().any(|review| text.starts_with(review)))
}

/// Whether a hook has already handled this turn. That happens if a profile and its root home both
/// have the hook installed.
fn is_noted(chat: &Chat<'_>, notes: &Notes<'_>, extra: &Extra<'_>) -> bool {
    extra.turn_id.is_some()
        && notes.turn(&chat.generation).is_some_and(|turn| turn.id == extra.turn_id)
}

fn is_written(chat: &Chat<'_>, notes: &Notes<'_>) -> Result<bool> {
    let last = chat.database.last_message(chat.conversation.tip())?;
    Ok(last.map(|last| last.at) > notes.turn(&chat.generation).map(|turn| turn.started_at))
}

fn new_turn(chat: &Chat<'_>, extra: &Extra<'_>) -> Turn {
    let now = Timestamp::now();
    Turn {
        generation: chat.generation.clone(),
        id: extra.turn_id.clone(),
        started_at: now,
        active_at: now,
        ending: None,
        message: (!chat.database.is_modern).then(|| words(extra.user_message)),
        via_api: extra.platform.as_deref() == Some("api_server"),
    }
}

fn handoff(chat: &Chat<'_>, notes: &Notes<'_>, extra: &Extra<'_>) -> Option<String> {
    // The handoff is published before the reset, so it carries the old generation's name. Accept it
    // anyway if a reset is recorded as having begun this generation.
    let is_heir = notes.who_began(&chat.generation).is_some();
    let current =
        notes.shown(Slot::Current).filter(|shown| is_heir || shown.generation == chat.generation);
    if current.is_some() || is_heir || chat.is_clean_slate || !extra.is_first_turn {
        return current.map(|current| current.text);
    }
    // Neither we nor a person asked for this new conversation, so Hermes reset the chat itself, and
    // the standby handoff becomes current.
    let standby =
        notes.shown(Slot::Standby).filter(|standby| standby.generation != chat.generation)?;
    let _ = (notes.set_shown(Slot::Current, Some(&standby)))
        .and_then(|()| notes.set_began(Some((&chat.generation, Resetter::Runtime))));
    Some(standby.text)
}

/// Whether the model's history already contains `text`. A newer Hermes keeps what a hook added
/// until it compacts, and an older one keeps it for one turn.
fn is_in_history(text: &str, extra: &Extra<'_>) -> bool {
    #[derive(Deserialize)]
    struct Sent<'a> {
        #[serde(borrow, default)]
        api_content: Raw<'a>,
    }
    let history: Vec<Sent<'_>> = parse(extra.conversation_history).unwrap_or_default();
    history
        .iter()
        .filter_map(|sent| string(sent.api_content))
        .any(|sent| sent.contains(text.trim()))
}
