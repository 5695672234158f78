//! The conversation as a handoff keeps it: turns in order, each with its speaker and its effects.

mod fitting;
mod shorten;
mod text;

use serde::{Deserialize, Serialize};
use warden_core::text::{clip, one_line, printable, stable_hash, without_middle};
use warden_core::{Message, Reply, Sender, Timestamp};

pub(crate) use self::shorten::sentences;
use crate::effects::{Effect, Kind};
use crate::fit::length;

/// The most characters that are kept of one message.
pub(crate) const MAX_MESSAGE: usize = 32_000;
const MAX_REPLY: usize = 12_000;
const MAX_PROGRESS_NOTES: usize = 20;
const MAX_EFFECTS: usize = 80;

/// Who began a turn.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Voice {
    Owner,
    /// A person who may or may not be the owner, because the runtime does not say.
    Person,
    /// A guest, with the label that names them.
    Guest(String),
    Agent,
    /// The runtime or session-warden, with a prompt that is not worth passing on.
    #[default]
    Nobody,
    /// Not a real turn. It holds a compaction's summary in place of a reply.
    Compaction,
}

impl Voice {
    pub fn of(sender: Option<&Sender>) -> Self {
        sender.map_or(Self::Person, |sender| sender.guest_label().map_or(Self::Owner, Self::Guest))
    }

    pub fn is_person(&self) -> bool {
        matches!(self, Self::Owner | Self::Person | Self::Guest(_))
    }
}

/// What someone said, and what the agent did and replied until someone spoke again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Turn {
    pub at: Option<Timestamp>,
    pub voice: Voice,
    /// What the words respond to, such as `asked "Which port?"`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub occasion: String,
    pub words: String,
    /// The hash of the whole message, which identifies it even after `words` has been shortened.
    pub message_id: u64,
    /// Whether `words` holds a plan that the agent wrote and the person approved.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_plan: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_stopped: bool,
    /// What the agent said between its tool calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub progress: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
    pub reply: String,
    /// How many messages from people were left out just before this turn.
    #[serde(skip_serializing_if = "is_zero")]
    pub left_out_before: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

pub(crate) fn id_of(message: &Message) -> u64 {
    stable_hash(message.full_text().as_bytes())
}

/// `text` without empty lines or terminal control characters.
fn tidy(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().map(str::trim_end).filter(|l| !l.is_empty()).collect();
    printable(&lines.join("\n")).into_owned()
}

impl Turn {
    pub fn new(at: Option<Timestamp>, voice: Voice, words: &str) -> Self {
        let words = tidy(&without_middle(words, MAX_MESSAGE / 2, MAX_MESSAGE / 2));
        Self { at, voice, words, ..Self::default() }
    }

    pub fn of_message(at: Option<Timestamp>, message: &Message) -> Self {
        let turn = Self::new(at, Voice::of(message.sender.as_ref()), &message.full_text());
        Self { message_id: id_of(message), ..turn }
    }

    fn has_response(&self) -> bool {
        !(self.reply.is_empty() && self.progress.is_empty() && self.effects.is_empty())
    }

    fn is_empty(&self) -> bool {
        self.words.is_empty() && self.occasion.is_empty() && !self.has_response()
    }

    /// Whether this turn got no response and `next` repeats it: as a retry, or as the same message
    /// sent again with more text after a stop.
    fn is_repeated_by(&self, next: &Self) -> bool {
        let is_extended = self.was_stopped && next.words.starts_with(&self.words);
        (self.words == next.words || is_extended)
            && (&self.voice, &self.occasion) == (&next.voice, &next.occasion)
            && !self.has_response()
    }
}

/// The turns of a chat, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Conversation {
    pub turns: Vec<Turn>,
    /// Whether anything that people said has been shortened or left out.
    pub lacks_words: bool,
    /// How many characters have been added since the last call of `fit`.
    growth: usize,
}

impl Conversation {
    /// Appends `turn`, first removing any turns at the end that are empty or that it repeats.
    pub fn push(&mut self, mut turn: Turn) {
        self.growth += length(&turn.words) + 20;
        while let Some(last) =
            self.turns.pop_if(|last| last.is_empty() || last.is_repeated_by(&turn))
        {
            turn.left_out_before += last.left_out_before;
        }
        // A clock can run backwards, so trust the order of the turns and keep their times from
        // decreasing.
        turn.at = turn.at.max(self.turns.last().and_then(|last| last.at));
        self.turns.push(turn);
    }

    /// Inserts `turn` at its place by time. A runtime may record a turn in a source that is read
    /// after later turns.
    pub fn insert(&mut self, turn: Turn) {
        let later = self.turns.split_off(self.count_up_to(turn.at));
        self.push(turn);
        self.turns.extend(later);
    }

    fn count_up_to(&self, at: Option<Timestamp>) -> usize {
        at.map_or(self.turns.len(), |at| self.turns.partition_point(|turn| turn.at <= Some(at)))
    }

    /// The turn that was under way at the time `at`, or the last turn if `at` is `None`. Starts a
    /// new turn if there is none, or if the last is a compaction.
    pub fn turn_at(&mut self, at: Option<Timestamp>) -> &mut Turn {
        if self.turns.last().is_none_or(|last| last.voice == Voice::Compaction) {
            self.push(Turn { at, ..Turn::default() });
        }
        let place = self.count_up_to(at).saturating_sub(1);
        &mut self.turns[place]
    }

    pub fn add_reply(&mut self, reply: &Reply, at: Option<Timestamp>) {
        let text = tidy(&without_middle(&reply.text, MAX_REPLY / 2, MAX_REPLY / 2));
        if text.is_empty() || Reply::is_silence(&text) {
            return;
        }
        self.growth += length(&text);
        let turn = self.turn_at(at.filter(|_| !reply.ends_turn));
        if !reply.ends_turn {
            return add_progress(turn, text);
        } else if turn.reply.is_empty() || turn.reply == text {
            return turn.reply = text;
        }
        // The turn already has a different reply, so something that we do not see, such as a hook
        // or a notice, has started the agent again.
        self.push(Turn { at, reply: text, ..Turn::default() });
    }

    /// Turns the last reply into a progress note, for when that reply did not end its turn after
    /// all.
    pub fn reopen_turn(&mut self) {
        let Some(mut last) = self.turns.pop() else { return };
        let text = std::mem::take(&mut last.reply);
        self.turns.extend((!last.is_empty()).then_some(last));
        add_progress(self.turn_at(None), text);
    }

    pub fn add_effect(&mut self, effect: Effect, at: Option<Timestamp>) {
        self.growth += length(&effect.subject) + length(&effect.outcome);
        let effects = &mut self.turn_at(at).effects;
        effects.retain(|older| !effect.replaces(older));
        if effects.len() >= MAX_EFFECTS {
            effects.remove(effects.iter().position(|own| own.kind == Kind::Command).unwrap_or(0));
        }
        effects.push(effect);
    }

    pub fn add_compaction(&mut self, summary: &str, at: Option<Timestamp>) {
        self.forget_compaction();
        let reply = tidy(&clip(summary, MAX_REPLY));
        self.growth += length(&reply);
        self.insert(Turn { at, voice: Voice::Compaction, reply, ..Turn::default() });
    }

    pub fn forget_compaction(&mut self) {
        self.turns.retain(|turn| turn.voice != Voice::Compaction);
    }

    pub fn rewind(&mut self, since: Timestamp) {
        self.turns.retain(|turn| turn.at < Some(since));
    }

    /// Keeps the conversation near `room` characters as it grows. Fitting is slow, so it runs only
    /// after more than `room` characters have been added.
    pub fn keep_within(&mut self, room: usize) {
        if self.growth > room {
            self.fit(room);
        }
    }

    /// Puts the turns of an `earlier` session before this conversation's own.
    pub fn follow(&mut self, earlier: &Self) {
        self.turns.splice(..0, earlier.turns.iter().cloned());
        self.lacks_words |= earlier.lacks_words;
    }

    pub fn has(&self, message: &Message) -> bool {
        let id = id_of(message);
        self.turns.iter().any(|turn| turn.message_id == id)
    }

    pub fn effects(&self) -> impl DoubleEndedIterator<Item = &Effect> {
        self.turns.iter().flat_map(|turn| &turn.effects)
    }

    /// The turns that a person began with their own words, which leaves out approved plans.
    pub fn requests(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        let is_request = |turn: &&Turn| turn.voice.is_person() && !turn.is_plan;
        self.turns.iter().filter(is_request).filter(|turn| !turn.words.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.turns.iter().all(Turn::is_empty)
    }
}

fn add_progress(turn: &mut Turn, text: String) {
    // Skip a short note that ends in a colon, such as "Now the tests:". It only announces the next
    // call.
    if length(&text) > 120 || !text.is_empty() && !text.ends_with([':', '：']) {
        turn.progress.drain(..turn.progress.len().saturating_sub(MAX_PROGRESS_NOTES - 1));
        turn.progress.push(text);
    }
}

/// A turn's words on one line, prefixed with the speaker's label if the speaker is a guest.
pub(crate) fn request_line(turn: &Turn) -> String {
    match &turn.voice {
        Voice::Guest(guest) => format!("From {guest}: {}", one_line(&turn.words, 600)),
        _ => one_line(&turn.words, 600),
    }
}
