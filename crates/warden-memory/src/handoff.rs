use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warden_core::text::one_line;
use warden_core::{Message, Sender, Timestamp};

use crate::conversation::{Turn, id_of, request_line};
use crate::effects::Kind;
use crate::items::MAX_ITEMS;
use crate::narrative::Narrative;
use crate::observed::DEFAULT_CONVERSATION_CHARS;
use crate::rules::{note_mentions, note_said_since};
use crate::{Item, ItemKind, Observed, Pins, Summary};

/// How a session's last turn ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// The turn ran to its end, with or without a reply.
    Finished,
    /// The turn was cut off. The text says how.
    CutOff(String),
    /// The turn was cut off by something outside the session, so none of the session's messages is
    /// to blame. The text says how.
    Blocked(String),
}

/// What a new session is told about the one that it replaces. It is useful even without a model's
/// summary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Handoff {
    /// The time of the session's last event.
    pub last_at: Option<Timestamp>,
    /// How the last turn was cut off, if it was.
    pub cut_off: Option<String>,
    /// Whether work was cut off that a wake should resume.
    pub interrupted_work: bool,
    /// Messages that got no answer, word for word.
    pub unanswered: Vec<Message>,
    /// Who sent the last message. Work that was cut off goes on with their rights.
    pub last_sender: Option<Sender>,
    /// Messages that failed again when they were replayed, and may be the cause of the failure.
    /// Only the full text of the handoff shows them.
    pub withheld: Vec<Message>,
    /// Open work and rules, the newest first.
    pub items: Vec<Item>,
    /// A model's summary of this session, or of the sessions before it.
    pub summary: Option<Summary>,
    /// Whether a model was asked for a summary and gave no usable one.
    pub summary_failed: bool,
    /// The file that holds the full text of the handoff.
    pub full_text_at: Option<PathBuf>,
    /// The folder that holds the archived conversation.
    pub archive: Option<PathBuf>,
    /// A notice shown at the top, for a session that continues and is not replaced. The next
    /// handoff does not inherit it.
    pub notice: Option<String>,
    /// Whether the handoff describes the same session that it is given to, as a checkpoint does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
    /// Whether the handoff is given to a session that was restored by undoing a rotation. It then
    /// has the turns that took place in the other session meanwhile.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub follows_an_undo: bool,
    /// The next step, as the agent or the user wrote it down.
    pub next: Option<String>,
    /// What would finish the work, as the agent or the user wrote it down. The next handoff
    /// inherits it.
    pub goal: Option<String>,
    /// Lines about the state of the folder that the session works in.
    pub workspace: Vec<String>,
    /// The context window of the session, in tokens, if that is known.
    pub window: Option<u64>,
    /// Instructions for how the next session can close an open item. With `None`, it is told to use
    /// its own to-do list.
    pub how_to_close: Option<String>,
    /// Instructions for how the next session can search everything that was said.
    pub how_to_recall: Option<String>,
    #[serde(rename = "story")]
    pub(crate) narrative: Narrative,
    /// Whether a person has asked for something since the open work was last touched.
    has_newer_request: bool,
    /// Whether the conversation has gone on since the summary was made.
    pub(crate) summary_is_old: bool,
    /// The ids of the items that the owner dropped, kept so that no summary brings them back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    dropped: Vec<String>,
}

impl Handoff {
    /// Builds the handoff for the session in `observed`. `previous` is the handoff that this
    /// session was given when it began, and what still applies of it is carried over.
    pub fn build(observed: &Observed, previous: Option<&Self>, ending: Ending) -> Self {
        let mut handoff = Self {
            last_at: observed.last_at,
            narrative: Narrative::of(observed),
            ..Self::default()
        };
        handoff.last_sender.clone_from(&observed.last_sender);
        let blameless = matches!(ending, Ending::Blocked(_));
        if let Ending::CutOff(how) | Ending::Blocked(how) = ending {
            handoff.cut_off = Some(one_line(how.trim_end_matches('.'), 300));
            // If a stopped turn counts as failed, a time limit stopped it and not a person, so its
            // messages still need an answer.
            handoff.unanswered = [&observed.stopped[..], &observed.unanswered].concat();
            handoff.add_unanswered(observed.queued().cloned());
            // Work that one of our own wakes started does not count, or each failed wake would
            // cause another, for ever.
            handoff.interrupted_work = !observed.in_wake && observed.was_at_work();
        }
        handoff.items = observed.todos.open().cloned().collect();
        handoff.has_newer_request = observed.has_newer_request;
        if let Some(previous) = previous {
            handoff.carry_over(observed, previous, observed.woken && !blameless);
        }
        note_mentions(&mut handoff.items, &observed.conversation);
        handoff.narrative.conversation.fit(DEFAULT_CONVERSATION_CHARS);
        handoff
    }

    /// Adds `messages` to the unanswered ones, skipping any that are already unanswered or
    /// withheld.
    pub fn add_unanswered(&mut self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            if !self.unanswered.contains(&message) && !self.withheld.contains(&message) {
                self.unanswered.push(message);
            }
        }
    }

    /// A handoff that holds only open work, such as the work that another tool left.
    pub fn of_open_items<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let items = texts.into_iter().map(|text| Item::new(ItemKind::Open, text)).collect();
        Self { items, ..Self::default() }
    }

    /// Copies from `previous` what still applies. With `replay_failed`, messages that went
    /// unanswered in both sessions are withheld.
    fn carry_over(&mut self, observed: &Observed, previous: &Self, replay_failed: bool) {
        let carried = previous.items.iter().filter(|item| !observed.todos.knows(&item.id));
        self.has_newer_request |= self.items.is_empty()
            && (previous.has_newer_request || observed.last_request().is_some());
        self.items.extend(carried.take(MAX_ITEMS).cloned());
        self.goal.clone_from(&previous.goal);
        self.summary.clone_from(&previous.summary);
        self.summary_is_old = previous.summary_is_old || observed.answered;
        self.follow_conversation(observed, previous);

        if !observed.was_prompted {
            self.last_sender.clone_from(&previous.last_sender);
        }
        // A message that broke the last session, and then this one, may itself be the cause.
        let suspects = previous.unanswered.iter().filter(|message| match &observed.replayed[..] {
            [] => !observed.answered,
            replayed => replayed.contains(message) && self.unanswered.contains(message),
        });
        self.withheld = suspects.filter(|_| replay_failed).cloned().collect();

        if !observed.answered {
            // A session that never answered has learnt nothing, so the previous handoff's state
            // still holds.
            self.narrative.inherit_open_calls(&previous.narrative);
            self.next.clone_from(&previous.next);
            self.last_at = self.last_at.max(previous.last_at);
            self.withheld.splice(..0, previous.withheld.iter().cloned());
            let own = std::mem::take(&mut self.unanswered);
            self.add_unanswered(previous.unanswered.iter().cloned().chain(own));
            if !replay_failed {
                self.interrupted_work |= previous.interrupted_work;
                self.cut_off = self.cut_off.take().or_else(|| previous.cut_off.clone());
            }
        }
        self.forget_withheld();
    }

    /// Puts the conversation of `previous` before this session's, without repeating turns that both
    /// have.
    fn follow_conversation(&mut self, observed: &Observed, previous: &Self) {
        let own = &mut self.narrative.conversation;
        let mut earlier = previous.narrative.conversation.clone();
        // A message that came from a queue or from the chat service is in no transcript.
        for message in &previous.unanswered {
            if !earlier.has(message) {
                earlier.push(Turn::of_message(None, message));
            }
        }
        // `previous` repeats this session's turns if it is the session's own checkpoint, or the
        // handoff of the session that this one was forked from.
        let name = |turn: &Turn| (turn.at, turn.message_id);
        if let Some(first @ (began, id)) = own.turns.first().map(name) {
            let is_fork =
                began.is_some() && id != 0 && earlier.turns.iter().any(|turn| name(turn) == first);
            if previous.is_own || previous.follows_an_undo || is_fork {
                for turn in earlier.turns.extract_if(.., |turn| turn.at >= began) {
                    let was_held_elsewhere = previous.follows_an_undo
                        && !observed.was_rewound(turn.at)
                        && own.turns.iter().all(|known| name(known) != name(&turn));
                    if was_held_elsewhere {
                        own.insert(turn);
                    }
                }
            }
        }
        own.follow(&earlier);
    }

    /// Removes the withheld messages from the unanswered list and from the conversation, so that a
    /// message that breaks the model cannot reach it again.
    fn forget_withheld(&mut self) {
        let withheld: Vec<_> = self.withheld.iter().map(id_of).collect();
        self.unanswered.retain(|message| !self.withheld.contains(message));
        self.narrative.conversation.turns.retain(|turn| !withheld.contains(&turn.message_id));
    }

    /// Replaces this handoff's conversation, unfinished calls and summary with those of `other`.
    pub fn take_conversation_of(&mut self, other: Self) {
        self.narrative = other.narrative;
        self.summary = other.summary;
        self.summary_is_old = true;
    }

    /// Updates the items to match what the owner has pinned and dropped.
    pub fn apply(&mut self, pins: &Pins) {
        let mut pinned = pins.rules.clone();
        for rule in &mut pinned {
            let known = self.items.iter().find(|item| (&item.id, item.at) == (&rule.id, rule.at));
            rule.said_since = known.map(|known| known.said_since.clone()).unwrap_or_default();
        }
        note_mentions(&mut pinned, &self.narrative.conversation);
        self.items.retain(|item| {
            item.kind != ItemKind::Pinned && pinned.iter().all(|rule| rule.id != item.id)
        });
        self.items.append(&mut pinned);
        self.dropped.clone_from(&pins.dropped);
        self.items.retain(|item| !self.dropped.contains(&item.id));
    }

    /// Merges a model's `summary` into the handoff. The summary can add items, but closes only
    /// those whose id it names. It can set or withdraw a rule only by quoting words that are found
    /// in the owner's messages.
    pub fn compose(&mut self, summary: &Summary) {
        let mut summary = summary.clone();
        summary.check_quotations(&self.narrative.conversation);
        let open = summary.pending.iter().map(|text| Item::new(ItemKind::Open, text));
        let mut new: Vec<_> = open.chain(summary.rules.iter().rev().cloned()).collect();
        // An unproven `Instruction` gives way to the quoted rule with the same text, which has been
        // found in the owner's messages.
        self.items.retain(|own| {
            own.kind != ItemKind::Instruction || new.iter().all(|item| item.id != own.id)
        });
        new.retain(|item| {
            !self.dropped.contains(&item.id) && self.items.iter().all(|own| own.id != item.id)
        });
        self.items.splice(..0, new);
        self.items.retain_mut(|item| {
            let withdrawal =
                summary.withdrawals.iter().find(|own| own.id == item.id && own.at >= item.at);
            match (item.kind, withdrawal) {
                (ItemKind::Open | ItemKind::Instruction, None) => {
                    !summary.closed.contains(&item.id)
                }
                (ItemKind::Pinned, Some(withdrawal)) => {
                    note_said_since(item, &withdrawal.text);
                    true
                }
                (_, withdrawal) => withdrawal.is_none(),
            }
        });
        self.summary_is_old = summary.up_to.is_some() && summary.up_to < self.last_request();
        self.summary = Some(summary.after(self.summary.as_ref()));
        self.summary_failed = false;
    }

    fn last_request(&self) -> Option<Timestamp> {
        self.narrative.conversation.requests().next_back()?.at
    }

    /// The rules among the items, the newest first.
    pub fn rules(&self) -> Vec<&Item> {
        let mut rules: Vec<_> = self.items.iter().filter(|item| item.is_rule()).collect();
        rules.sort_by_key(|rule| std::cmp::Reverse(rule.at));
        rules
    }

    /// The facts worth adding to the daily notes, one line each. Unless `with_words` is set,
    /// nothing that anyone said in the chat is included.
    pub fn facts(&self, with_words: bool) -> Vec<String> {
        fn labelled(label: &str, lines: impl Iterator<Item = String>, max: usize) -> Vec<String> {
            lines.take(max).map(|line| format!("{label}: {}", one_line(&line, 300))).collect()
        }
        let conversation = &self.narrative.conversation;
        let replies = conversation.requests().rev().map(|turn| turn.reply.clone());
        let rules = self.rules().into_iter().filter(|rule| rule.kind != ItemKind::Instruction);
        let words = [
            labelled("First request", conversation.requests().map(request_line), 1),
            labelled("Request", conversation.requests().rev().map(request_line), 3),
            labelled("Standing instruction", rules.map(|rule| rule.text.clone()), 10),
            labelled("Last reply", replies.filter(|reply| !reply.is_empty()), 1),
        ];
        let effects = || conversation.effects().rev();
        let files = effects().filter(|effect| effect.kind == Kind::File).map(|file| file.line());
        let commands = effects()
            .map(|effect| effect.line())
            .filter(|line| line.contains("` ok") || line.contains("` failed"));
        let open = self.items.iter().filter(|item| !item.is_rule()).map(|item| item.text.clone());
        let work = [
            labelled("Open", open, 10),
            labelled("Changed", files, 15),
            labelled("Ran", commands, 5),
        ];
        words.into_iter().filter(|_| with_words).chain(work).flatten().collect()
    }

    /// The next step: the one that was written down, or else the summary's, or else the first open
    /// item. Open items do not count once a person has asked for something else.
    pub fn next_step(&self) -> Option<&str> {
        let open = || self.items.iter().find(|item| !item.is_rule() && !self.has_newer_request);
        self.next.as_deref().or(self.planned_step()).or_else(|| Some(&open()?.text))
    }

    /// The next step that the model's summary gives, unless the summary is out of date.
    pub(crate) fn planned_step(&self) -> Option<&str> {
        self.summary.as_ref().filter(|_| !self.summary_is_old)?.next.as_deref()
    }

    /// Whether the handoff has no conversation, unfinished calls, open work, next step or goal.
    /// Rules do not count.
    pub fn is_empty(&self) -> bool {
        let Narrative { conversation, open_calls, risky, background } = &self.narrative;
        conversation.is_empty()
            && [open_calls, risky, background].iter().all(|calls| calls.is_empty())
            && self.items.iter().all(Item::is_rule)
            && (&self.next, &self.goal) == (&None, &None)
    }

    /// Leaves out the summary of the last compaction, for a session that has it already.
    pub fn forget_compaction(&mut self) {
        self.narrative.conversation.forget_compaction();
    }

    /// Whether someone is waiting for the agent, so that waking it is worth the tokens.
    pub fn needs_wake(&self) -> bool {
        !self.unanswered.is_empty() || self.interrupted_work
    }
}
