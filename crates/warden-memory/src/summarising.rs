//! Asking a model about a conversation, in as many parts as it takes.

use std::collections::VecDeque;

use warden_core::Question;

use crate::conversation::Conversation;
use crate::{Handoff, Observed, Summary};

/// Roughly the most parts that a conversation is split into for the model.
const MAX_PARTS: usize = 8;

/// The series of questions to a model that produces one [`Summary`]. Each question has the summary
/// so far and the next part of the conversation. To save calls, the agent's replies are shortened,
/// but what people said is not.
#[derive(Clone, Debug)]
pub struct Summarising {
    /// The handoff, with the model's answers so far merged into it.
    handoff: Handoff,
    conversation: Conversation,
    parts: VecDeque<String>,
    summary: Option<Summary>,
}

impl Summarising {
    /// Creates an [`Observed`] that keeps as much conversation as the model can be shown, when each
    /// part has this many `bytes`.
    pub fn observer(bytes: usize) -> Observed {
        Observed::with_room(bytes.saturating_mul(MAX_PARTS))
    }

    /// Prepares to summarise the session that `observed` has read, in parts of at most `bytes`.
    /// `handoff` is that session's handoff. Turns of earlier sessions that no summary covers come
    /// first.
    pub fn new(handoff: &Handoff, observed: Observed, bytes: usize) -> Self {
        let mut conversation = observed.conversation;
        let mut earlier = handoff.narrative.conversation.clone();
        if !conversation.is_empty() {
            let covered = handoff.summary.as_ref().and_then(|summary| summary.up_to);
            let began = conversation.turns.first().and_then(|first| first.at);
            earlier
                .turns
                .retain(|turn| turn.at < began && (covered.is_none() || turn.at > covered));
            conversation.follow(&earlier);
        }
        let words = conversation.requests().map(|turn| &turn.words);
        let said: usize = words.map(|words| words.chars().count() + 40).sum();
        let whole = conversation.texts().concat();
        let per_part = bytes.saturating_mul(whole.chars().count()) / whole.len().max(1);
        // Allow twice the size of what people said, because fitting spends up to half of the room
        // on other things before all of their words are in.
        let parts = (2 * said).div_ceil(per_part.max(1)).clamp(1, MAX_PARTS);
        let shown = conversation.fitted(per_part.saturating_mul(parts) / 20 * 19).0;
        let parts = split(&shown.texts(), bytes);
        Self { handoff: handoff.clone(), conversation, parts, summary: None }
    }

    /// The next question for the model, or `None` once all have been answered.
    pub fn question(&self) -> Option<Question> {
        Some(Summary::question(&self.handoff, self.parts.front()?))
    }

    /// Records the model's answer to the current question and moves on to the next. Returns false,
    /// and stays at the same question, if the model refused or said too little.
    pub fn answer(&mut self, answer: &str) -> bool {
        let Some(mut summary) = Summary::parse(answer) else { return false };
        self.parts.pop_front();
        summary.check_quotations(&self.conversation);
        summary.up_to = self.handoff.last_at;
        self.handoff.compose(&summary);
        self.summary = Some(summary.joined_to(self.summary.take().unwrap_or_default()));
        true
    }

    /// The summary for [`Handoff::compose`], or `None` if there was nothing to ask.
    pub fn finish(self) -> Option<Summary> {
        self.summary
    }
}

/// Packs `turns` into parts of at most `bytes`. Only a turn that is longer than a part is split.
fn split(turns: &[String], bytes: usize) -> VecDeque<String> {
    let mut parts = VecDeque::<String>::new();
    for mut rest in turns.iter().map(String::as_str) {
        while !rest.is_empty() {
            let piece;
            (piece, rest) = rest.split_at(rest.floor_char_boundary(bytes.max(4)));
            match parts.back_mut().filter(|last| last.len() + piece.len() <= bytes) {
                Some(last) => last.push_str(piece),
                None => parts.push_back(piece.to_owned()),
            }
        }
    }
    parts
}
