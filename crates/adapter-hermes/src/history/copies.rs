//! Separates a conversation's original messages from the copies that a compaction makes, and from
//! undone turns.

use std::collections::HashSet;
use std::time::Duration;

use warden_core::Timestamp;
use warden_core::text::stable_hash;
use warden_core::time::between;

use super::text::{split_summary, without_notes, words};
use crate::database::{Message, Role};

/// Rows whose timestamps are closer than this are assumed to come from one write.
const ONE_WRITE: Duration = Duration::from_secs(2);

pub enum Original {
    Message(Message),
    Summary(Timestamp, String),
}

/// The messages and compaction summaries of a conversation's `sessions`, without copies or undone
/// turns.
pub fn originals(sessions: Vec<Vec<Message>>) -> Vec<Original> {
    let undone = sessions.iter().flatten().filter(|row| row.is_undone && row.role == Role::User);
    let mut sieve = CopyFilter { undone: undone.map(identity).collect(), ..CopyFilter::default() };
    for rows in sessions {
        let began_at = rows.first().map(|row| row.at).unwrap_or_default();
        sieve.inherited.clone_from(&sieve.seen);
        for row in rows.into_iter().filter(|row| !row.is_undone) {
            let is_opening = between(began_at, row.at) < ONE_WRITE;
            sieve.add(Message { content: words(&row.content), ..row }, is_opening);
        }
    }
    sieve.originals
}

/// A key that is the same for a person's message and its copies: the time and a hash of the first
/// line. A copy keeps the time, but may have been joined with the next message.
fn identity(prompt: &Message) -> (Timestamp, u64) {
    let text = words(&prompt.content);
    let first_line = without_notes(&text).lines().next().unwrap_or_default();
    (prompt.at, stable_hash(first_line.trim().as_bytes()))
}

/// A hash of the parts of a message that stay the same when a compaction copies it.
fn content_hash(row: &Message) -> u64 {
    let text = match row.role {
        // Hash only the call ids, because a copy may shorten a tool's output and a call's
        // arguments.
        Role::Tool => row.call_id.clone(),
        Role::Assistant if !row.ends_turn() => {
            super::events::calls(row).into_iter().map(|call| call.id).collect()
        }
        _ => without_notes(&row.content).trim().to_owned(),
    };
    stable_hash(format!("{:?} {text}", row.role).as_bytes())
}

/// Goes through a conversation's rows in order, and keeps those that are not copies.
#[derive(Default)]
struct CopyFilter {
    originals: Vec<Original>,
    seen: HashSet<u64>,
    /// The hashes of the messages in the sessions before the current one.
    inherited: HashSet<u64>,
    prompts: HashSet<(Timestamp, u64)>,
    undone: HashSet<(Timestamp, u64)>,
    /// The hash and time of the last prompt, while it has no answer.
    open_prompt: Option<(u64, Timestamp)>,
    turn: Turn,
}

/// Whether the turn that the current rows belong to is new, copied or undone.
#[derive(Clone, Copy, Default, PartialEq)]
enum Turn {
    #[default]
    New,
    Copied,
    /// A copy of the turn that was running at the compaction, which continues after its copied
    /// rows.
    Resumed,
    /// The original of a turn whose copy was undone.
    Undone,
}

impl CopyFilter {
    fn add(&mut self, mut row: Message, is_opening: bool) {
        if let Some((summary, rest)) =
            split_summary(&row.content).filter(|_| row.role != Role::Tool)
        {
            if self.seen.insert(stable_hash(format!("{summary} {}", self.prompts.len()).as_bytes()))
            {
                self.originals.push(Original::Summary(row.at, summary.to_owned()));
            }
            self.turn = Turn::Copied;
            row.content = rest.to_owned();
            if row.content.is_empty() && (row.ends_turn() || row.role == Role::User) {
                return;
            }
        }
        let content_hash = content_hash(&row);
        if row.role == Role::User {
            self.turn = self.turn_of(&row, content_hash, is_opening);
        }
        let is_original = match self.turn {
            Turn::New => true,
            Turn::Undone => false,
            Turn::Resumed if row.ends_turn() => true,
            Turn::Copied | Turn::Resumed => {
                row.role != Role::User && !self.seen.contains(&content_hash)
            }
        };
        self.seen.insert(content_hash);
        if is_original {
            if row.role == Role::User || row.ends_turn() {
                self.open_prompt = (row.role == Role::User).then_some((content_hash, row.at));
            }
            self.originals.push(Original::Message(row));
        }
    }

    fn turn_of(&mut self, prompt: &Message, content_hash: u64, is_opening: bool) -> Turn {
        let identity = identity(prompt);
        let is_copy = !self.prompts.insert(identity)
            || (is_opening && self.inherited.contains(&content_hash));
        match self.open_prompt.filter(|(open, _)| *open == content_hash) {
            _ if self.undone.contains(&identity) => Turn::Undone,
            // A repeat of the unanswered prompt continues the same turn. Besides a compaction's
            // copy, this covers an older Hermes writing the message of a failed turn twice.
            Some((_, at))
                if is_copy || self.turn == Turn::Copied || between(at, prompt.at) < ONE_WRITE =>
            {
                Turn::Resumed
            }
            _ if is_copy => Turn::Copied,
            _ => Turn::New,
        }
    }
}
