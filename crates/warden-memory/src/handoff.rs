use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warden_core::text::one_line;
use warden_core::{Message, Sender, Timestamp};

use crate::items::instructions_in;
use crate::observed::{Call, request_line};
use crate::{Item, ItemKind, Observed, Summary};

/// How a session's last turn ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Ending {
    /// It was over, whether or not it had a reply.
    Finished,
    /// It was cut off, in the way that the text describes.
    CutOff(String),
    /// It was cut off by something outside the session, so no message of it is to blame.
    Blocked(String),
}

/// What a new session is told. It is useful with no model at all.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Handoff {
    /// The last thing that happened in the session.
    pub last_at: Option<Timestamp>,
    /// How the last turn was cut off, if it was.
    pub cut_off: Option<String>,
    /// Whether work was cut off that a wake should take up.
    pub interrupted_work: bool,
    /// Messages that got no answer, word for word.
    pub unanswered: Vec<Message>,
    /// Who sent the last message. Work that was cut off goes on with their rights.
    pub last_sender: Option<Sender>,
    /// Messages that failed again when they were replayed. Only the full text shows them.
    pub withheld: Vec<Message>,
    /// Open work and standing instructions, this session's first.
    pub items: Vec<Item>,
    /// The model's account.
    pub summary: Option<Summary>,
    /// Whether a model was asked and gave no usable account.
    pub summary_failed: bool,
    /// The file that holds the full text.
    pub full_text_at: Option<PathBuf>,
    /// The folder that holds the archived conversation.
    pub archive: Option<PathBuf>,
    /// News for a session that goes on. It is not handed on.
    pub notice: Option<String>,
    /// Whether the session that carries it is the one that it tells of.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_own: bool,
    /// The next step, as the session or its person wrote it down.
    pub next: Option<String>,
    /// What would finish the work, from the same hand. It is handed on.
    pub goal: Option<String>,
    /// Lines about the state of the folder that the session works in.
    pub workspace: Vec<String>,
    pub(crate) story: Story,
    /// How many of the items this session added.
    fresh_items: usize,
}

/// The observed part that is only ever shown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Story {
    pub objective: Option<String>,
    pub requests: Vec<String>,
    pub last_reply: Option<String>,
    pub files: Vec<String>,
    pub commands: Vec<String>,
    pub open_calls: Vec<String>,
    pub risky: Vec<String>,
    pub background: Vec<String>,
    pub compaction: Option<String>,
    /// The gist of the session before.
    pub earlier: Option<String>,
}

impl Handoff {
    /// The handoff of a session that began with `previous` in front of it.
    pub fn build(observed: &Observed, previous: Option<&Self>, ending: Ending) -> Self {
        let mut handoff =
            Self { last_at: observed.last_at, story: story_of(observed), ..Self::default() };
        handoff.last_sender.clone_from(&observed.last_sender);
        let blameless = matches!(ending, Ending::Blocked(_));
        if let Ending::CutOff(how) | Ending::Blocked(how) = ending {
            handoff.cut_off = Some(one_line(how.trim_end_matches('.'), 300));
            // A turn that was stopped and counts as failed was stopped by a time limit, not by a person.
            handoff.unanswered = [&observed.stopped[..], &observed.unanswered].concat();
            handoff.add_unanswered(observed.queued().cloned());
            // Waking the agent because our own wake failed would go on for ever.
            handoff.interrupted_work = !observed.in_wake && observed.was_at_work();
        }
        let open = observed.todos.iter().filter(|todo| !todo.done).map(|todo| &todo.item);
        handoff.items = open.chain(&observed.instructions).cloned().collect();
        handoff.fresh_items = handoff.items.len();
        if let Some(previous) = previous {
            handoff.carry_over(observed, previous, observed.woken && !blameless);
        }
        handoff
    }

    /// Counts `messages` as unanswered, unless it has them already.
    pub fn add_unanswered(&mut self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            if !self.unanswered.contains(&message) && !self.withheld.contains(&message) {
                self.unanswered.push(message);
            }
        }
    }

    /// A handoff of nothing but open work, such as another tool left.
    #[doc(hidden)]
    pub fn of_open_items<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let items = texts.into_iter().map(|text| Item::new(ItemKind::Open, text)).collect();
        Self { items, ..Self::default() }
    }

    fn carry_over(&mut self, observed: &Observed, previous: &Self, replay_failed: bool) {
        let seen = observed.todos.iter().map(|todo| &todo.item).chain(&observed.instructions);
        let seen: HashSet<_> = seen.map(|item| &item.id).collect();
        // The oldest come first, so that the budget does not hide an item just for lasting.
        let (newer, older) =
            previous.items.split_at(previous.fresh_items.min(previous.items.len()));
        self.items
            .extend(older.iter().chain(newer).filter(|item| !seen.contains(&item.id)).cloned());

        self.goal.clone_from(&previous.goal);

        if !observed.was_prompted {
            self.last_sender.clone_from(&previous.last_sender);
        }
        // A message that broke the last session, and then this one, may itself be the cause.
        let suspects = previous.unanswered.iter().filter(|message| match &observed.replayed[..] {
            [] => !observed.answered,
            replayed => replayed.contains(message) && self.unanswered.contains(message),
        });
        self.withheld = suspects.filter(|_| replay_failed).cloned().collect();

        if observed.answered {
            self.story.earlier =
                if previous.is_own { previous.story.earlier.clone() } else { previous.gist() };
        } else {
            // A session that never got to answer has learnt nothing, so the last story still holds.
            self.story.inherit(&previous.story);
            self.summary.clone_from(&previous.summary);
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

    /// A message that breaks the model must not come back by way of the other sections.
    fn forget_withheld(&mut self) {
        let withheld: Vec<_> = self.withheld.iter().map(request_line).collect();
        let rules: Vec<_> =
            self.withheld.iter().flat_map(|message| instructions_in(&message.text)).collect();
        self.unanswered.retain(|message| !self.withheld.contains(message));
        self.items.retain(|item| !rules.contains(item));
        self.story.requests.retain(|request| !withheld.contains(request));
        self.story.objective.take_if(|objective| withheld.contains(objective));
    }

    fn gist(&self) -> Option<String> {
        let summarised = self.summary.as_ref().map(|summary| summary.happening.clone());
        summarised.or_else(|| self.story.objective.clone()).or_else(|| self.story.earlier.clone())
    }

    /// Adds a model's account. It can add items, and close only those whose id it names.
    pub fn compose(&mut self, summary: &Summary) {
        let open = summary.pending.iter().map(|text| Item::new(ItemKind::Open, text));
        let rules = summary.instructions.iter().map(|text| Item::new(ItemKind::Instruction, text));
        let mut older = self.items.split_off(self.fresh_items.min(self.items.len()));
        for item in open.chain(rules) {
            if !self.items.iter().chain(&older).any(|known| known.id == item.id) {
                self.items.push(item);
            }
        }
        for list in [&mut self.items, &mut older] {
            list.retain(|item| !summary.closed.contains(&item.id));
        }
        self.fresh_items = self.items.len();
        self.items.append(&mut older);
        (self.summary, self.summary_failed) = (Some(summary.clone()), false);
    }

    /// One line for each thing that is worth a daily note. Without `with_words`, nothing is
    /// included that anyone said in the chat.
    pub fn facts(&self, with_words: bool) -> Vec<String> {
        let story = &self.story;
        let labelled = |label: &str, lines: &[String], max: usize| -> Vec<String> {
            lines.iter().take(max).map(|line| format!("{label}: {}", one_line(line, 300))).collect()
        };
        let items = |kind| {
            let of_kind = self.items.iter().filter(|item| item.kind == kind);
            of_kind.map(|item| item.text.clone()).collect::<Vec<_>>()
        };
        let words = [
            labelled("First request", story.objective.as_slice(), 1),
            labelled("Request", &story.requests, 3),
            labelled("Standing instruction", &items(ItemKind::Instruction), 10),
            labelled("Last reply", story.last_reply.as_slice(), 1),
        ];
        let work = [
            labelled("Open", &items(ItemKind::Open), 10),
            labelled("Changed", &story.files, 15),
            labelled("Ran", &story.commands, 5),
        ];
        words.into_iter().filter(|_| with_words).chain(work).flatten().collect()
    }

    /// The next step that was written down, planned or left open, if there is one.
    pub fn next_step(&self) -> Option<&str> {
        let planned = || self.summary.as_ref()?.next.as_ref();
        let open = || self.items.iter().find(|item| item.kind == ItemKind::Open);
        self.next.as_ref().or_else(planned).or_else(|| Some(&open()?.text)).map(String::as_str)
    }

    /// Whether it tells of nothing that was asked, done or noted.
    pub fn is_empty(&self) -> bool {
        self.story == Story::default() && self.next_step().is_none() && self.goal.is_none()
    }

    /// Leaves out the summary of the last compaction, for a session that has it already.
    #[doc(hidden)]
    pub fn forget_compaction(&mut self) {
        self.story.compaction = None;
    }

    /// Whether someone is waiting for the agent, so that waking it is worth the tokens.
    pub fn needs_wake(&self) -> bool {
        !self.unanswered.is_empty() || self.interrupted_work
    }
}

fn story_of(observed: &Observed) -> Story {
    let newest_first = |list: &[String]| list.iter().rev().cloned().collect::<Vec<_>>();
    let calls = |calls: &[Call], risky| {
        calls
            .iter()
            .rev()
            .filter(|call| call.is_risky() == risky)
            .map(Call::line)
            .collect::<Vec<_>>()
    };
    Story {
        objective: observed.objective.clone(),
        requests: newest_first(&observed.requests),
        last_reply: observed.last_reply.clone(),
        files: newest_first(&observed.files),
        commands: [newest_first(&observed.milestones), newest_first(&observed.commands)].concat(),
        open_calls: calls(&observed.open_calls, false),
        risky: [calls(&observed.open_calls, true), calls(&observed.background, true)].concat(),
        background: calls(&observed.background, false),
        compaction: observed.compaction.clone(),
        earlier: None,
    }
}

impl Story {
    fn inherit(&mut self, older: &Self) {
        let append = |own: &mut Vec<String>, older: &[String], max| {
            let unseen: Vec<_> = older.iter().filter(|line| !own.contains(line)).cloned().collect();
            own.extend(unseen.into_iter().take(usize::saturating_sub(max, own.len())));
        };
        append(&mut self.requests, &older.requests, 5);
        append(&mut self.files, &older.files, 60);
        append(&mut self.commands, &older.commands, 24);
        append(&mut self.open_calls, &older.open_calls, 50);
        append(&mut self.risky, &older.risky, 50);
        self.objective = older.objective.clone().or(self.objective.take());
        self.last_reply = self.last_reply.take().or_else(|| older.last_reply.clone());
        self.compaction = self.compaction.take().or_else(|| older.compaction.clone());
        self.earlier.clone_from(&older.earlier);
    }
}
