//! Renders a handoff as text: cut to a budget, in full, or as a wake message.

use warden_core::text::{clip, one_line, printable};
use warden_core::time::to_the_second;
use warden_core::{MemoryLayout, Message, Sender};

use crate::conversation::{Conversation, id_of};
use crate::fit::{Section, fit, length};
use crate::{Handoff, Item, ItemKind, Summary};

const UNANSWERED: &str = "Messages that got no answer";
pub(crate) const PENDING: &str = "Pending / unfinished";
const CONVERSATION: &str = "\n## The conversation: requests and replies, oldest first\n";
/// The percentage of the budget that is reserved for the conversation, if it needs that much.
const CONVERSATIONS_SHARE: usize = 45;
/// How many characters a handoff may take for every 100 tokens of context window. At four
/// characters to a token, this is 3% of the window.
const CHARACTERS_PER_100_TOKENS: u64 = 12;
/// A budget so large that nothing is cut, yet small enough to multiply without overflow.
const UNLIMITED_BUDGET: usize = usize::MAX / 1000;

impl Handoff {
    /// Renders the handoff in at most `budget` characters. It gives the state of the work, the
    /// lasting rules and decisions, the conversation, and where to find the rest.
    pub fn render(&self, budget: usize) -> String {
        let (text, _) = self.render_with(self.sections(), budget);
        clip(&text, budget).into_owned()
    }

    /// How many characters the handoff may take when it is delivered as `layout` describes: a small
    /// share of the context window, within the layout's bounds.
    pub fn budget_in(&self, layout: &MemoryLayout) -> usize {
        let share = self.window.unwrap_or(0).saturating_mul(CHARACTERS_PER_100_TOKENS) / 100;
        layout.largest_budget.min(share.try_into().unwrap_or(usize::MAX)).max(layout.budget)
    }

    /// Whether everything that people said is still in the handoff when it is cut to `budget`
    /// characters.
    pub fn keeps_all_words(&self, budget: usize) -> bool {
        !self.narrative.conversation.lacks_words
            && !self.render_with(self.sections(), budget).1.lacks_words
    }

    /// Renders the whole handoff, uncut, for the file that the shorter forms point to.
    pub fn render_full(&self) -> String {
        let summary = self.summary.clone().filter(|_| !self.summary_is_old).unwrap_or_default();
        let more = [
            ("Lessons candidates", bullets(&summary.lessons)),
            ("Entities", bullets(&summary.entities)),
            ("Withheld, because the model failed on them twice", quote_messages(&self.withheld)),
        ];
        let mut sections = self.sections();
        sections.extend(more.map(|(heading, entries)| Section { heading, entries, share: 0 }));
        self.render_with(sections, UNLIMITED_BUDGET).0
    }

    /// The wake message that starts the new session's work. It quotes the unanswered messages in
    /// full.
    ///
    /// Pass a `budget` if no hook shows the handoff to the session. The message then includes the
    /// handoff, in about that many characters.
    pub fn wake_text(&self, budget: Option<usize>) -> String {
        let mut text = match (self.needs_wake(), budget) {
            (true, _) => self.retry_text(),
            (false, None) => return "Carry on from the handoff.".to_owned(),
            (false, Some(_)) => String::new(),
        };
        if let Some(budget) = budget {
            let mut sections = self.sections();
            sections.retain(|section| section.heading != UNANSWERED);
            text += if text.is_empty() { "" } else { "\n" };
            text += &self.render_with(sections, budget).0;
        }
        if !self.needs_wake() {
            text += "\nNobody is waiting for you. Start nothing now, and reply only: OK\n";
        }
        text
    }

    fn retry_text(&self) -> String {
        let how = self.cut_off.as_deref().unwrap_or("the last turn has no answer");
        let mut text = format!("INCOMPLETE: {how}.\n");
        if self.unanswered.is_empty() {
            return text + "Check what the interrupted work left behind, then finish it.\n";
        }
        text += "The messages below are still waiting. Answer them now, and no others, after \
            checking that you repeat no step that already took effect.\n";
        text + &paragraphs(&self.unanswered)
    }

    /// Renders `sections` and the conversation to fit `budget`. Returns the text, and the
    /// conversation as it was cut for that text.
    fn render_with(&self, sections: Vec<Section>, budget: usize) -> (String, Conversation) {
        let opening = self.opening();
        let closing = self.closing();
        let room = budget.saturating_sub(length(&opening) + length(&closing) + CONVERSATION.len());
        let conversation = self.conversation();
        let whole = conversation.texts().concat();
        let body = fit(sections, room - length(&whole).min(room * CONVERSATIONS_SHARE / 100));
        let (shown, talk) = match room.saturating_sub(length(&body)) {
            left if left < length(&whole) => conversation.fitted(left),
            _ => (conversation, whole),
        };
        let heading = if talk.is_empty() { "" } else { CONVERSATION };
        (format!("{opening}{body}{heading}{talk}{closing}"), shown)
    }

    /// The conversation to render. Long unanswered messages are replaced by a placeholder, because
    /// they have a section of their own.
    fn conversation(&self) -> Conversation {
        let mut conversation = self.narrative.conversation.clone();
        for id in self.unanswered.iter().map(id_of) {
            let turn = conversation.turns.iter_mut().rfind(|turn| turn.message_id == id);
            let turn = turn.filter(|turn| length(&turn.words) > 100);
            turn.into_iter()
                .for_each(|turn| turn.words = "(one of the messages that got no answer)".into());
        }
        conversation
    }

    fn opening(&self) -> String {
        let warning = match (&self.cut_off, self.summary_failed) {
            (Some(how), _) => format!("INCOMPLETE: {how}. Take nothing below for finished work.\n"),
            (None, true) => {
                "INCOMPLETE: no summary could be made, so this is only what was observed.\n".into()
            }
            (None, false) => String::new(),
        };
        let until =
            self.last_at.map(|at| format!(", up to {}", to_the_second(at))).unwrap_or_default();
        let title = match &self.notice {
            Some(notice) => format!("{}\nCheckpoint of this chat", one_line(notice, 500)),
            None => "Handoff from your previous session in this chat".into(),
        };
        format!(
            "{warning}{title}{until}. \
             It is a record: what happened since takes precedence.\n"
        )
    }

    fn closing(&self) -> String {
        let places = [("Full text", &self.full_text_at), ("Archived conversation", &self.archive)];
        let line = |(what, path): &(_, &Option<std::path::PathBuf>)| {
            Some(format!("{what}: {}\n", one_line(&path.as_ref()?.to_string_lossy(), 1000)))
        };
        let search =
            self.how_to_recall.iter().map(|how| format!("To search all that was said, {how}.\n"));
        let lines: String = search.chain(places.iter().filter_map(line)).collect();
        if lines.is_empty() { lines } else { format!("\n{lines}") }
    }

    fn next_action(&self) -> Vec<String> {
        let noted = self.next.as_ref().map(|next| format!("Noted: {}", one_line(next, 2000)));
        let observed = match self.next_step() {
            // The next turn may be that of someone with more rights than the waiting guest, and the
            // guest's request must not run with those rights.
            _ if self.unanswered.iter().any(|message| guest_of(message).is_some()) => {
                "Answer each message below only in a turn of its own sender, unless you have since."
                    .into()
            }
            _ if !self.unanswered.is_empty() => {
                "Answer the messages below, unless you have since.".into()
            }
            _ if self.interrupted_work => {
                "Check what the calls that never returned left behind.".into()
            }
            _ if !self.withheld.is_empty() => {
                "A message made the model fail twice and is left out. Ask for it in other words."
                    .into()
            }
            _ if noted.is_some() => return Vec::from_iter(noted),
            Some(step) if self.planned_step().is_some() => format!("Planned: {step}"),
            Some(step) => format!("Go on with: {step}"),
            None => return Vec::new(),
        };
        [observed].into_iter().chain(noted).collect()
    }

    fn open_work(&self) -> Vec<String> {
        let mut lines: Vec<_> =
            self.items.iter().filter(|item| !item.is_rule()).map(item_line).collect();
        if let Some(first) = lines.first_mut() {
            let how = self.how_to_close.as_deref();
            let how = how.unwrap_or("complete a to-do of the same words in your own list");
            *first = format!("When one is done, {how}.\n{first}");
        }
        lines
    }

    /// Every section but the conversation, in order of priority, each with its percentage of the
    /// budget.
    fn sections(&self) -> Vec<Section> {
        let narrative = &self.narrative;
        let no_summary = Summary::default();
        let summary = self.summary.as_ref().unwrap_or(&no_summary);
        let quoted = |text: Option<&String>| {
            text.iter().filter(|t| !t.is_empty()).map(|t| quote(t)).collect()
        };
        let (said, rules): (Vec<_>, Vec<_>) =
            self.rules().into_iter().partition(|rule| rule.kind == ItemKind::Instruction);
        let summarised = match self.summary_is_old {
            true => "What was happening earlier",
            false => "What was happening",
        };
        let decisions: Vec<_> = summary.decisions.iter().rev().cloned().collect();
        [
            (
                "Risky commands that never returned (check their effect first)",
                10,
                bullets(&narrative.risky),
            ),
            ("Next action", 10, self.next_action()),
            ("Goal", 5, quoted(self.goal.as_ref())),
            (UNANSWERED, 35, quote_messages(&self.unanswered)),
            (
                "Calls that never returned (they may have taken effect)",
                8,
                bullets(&narrative.open_calls),
            ),
            (PENDING, 15, self.open_work()),
            ("Still running in the background", 4, bullets(&narrative.background)),
            ("Workspace", 8, bullets(&self.workspace)),
            ("The owner's rules, newest first", 15, rules.into_iter().map(item_line).collect()),
            (summarised, 15, quoted(Some(&summary.happening))),
            ("Decisions made, newest first", 12, bullets(&decisions)),
            ("Said in earlier sessions", 5, said.into_iter().map(item_line).collect()),
        ]
        .into_iter()
        .map(|(heading, share, entries)| Section { heading, entries, share })
        .collect()
    }
}

/// The message that delivers to an agent the `messages` that arrived while it was paused or being
/// reset.
pub fn kept_messages(messages: &[Message]) -> String {
    let opening = "You were paused or being reset when these messages came. Answer them \
        now, in one reply. Oldest first:\n";
    opening.to_owned() + &paragraphs(messages)
}

fn bullets(lines: &[String]) -> Vec<String> {
    lines.iter().map(|line| format!("- {line}")).collect()
}

pub(crate) fn item_line(item: &Item) -> String {
    let later = item.said_since.iter().map(|words| format!("\n  Said since: {words}"));
    format!("- [{}] {}{}", item.id, item.text, later.collect::<String>())
}

fn guest_of(message: &Message) -> Option<String> {
    message.sender.as_ref().and_then(Sender::guest_label)
}

fn quote_messages(messages: &[Message]) -> Vec<String> {
    let quoted = |message: &Message| match guest_of(message) {
        Some(guest) => format!("From {guest}:\n{}", quote(&message.full_text())),
        None => quote(&message.full_text()),
    };
    messages.iter().map(quoted).collect()
}

/// Quotes each message exactly as it was sent, with secrets unmasked, because the agent may need a
/// key that was sent to it.
fn paragraphs(messages: &[Message]) -> String {
    let sent: Vec<_> = messages.iter().map(Message::as_sent).collect();
    quote_messages(&sent).iter().map(|quoted| format!("\n{quoted}\n")).collect()
}

/// Formats `text` as a Markdown quotation, so that none of its lines can pass for a heading, a
/// marker or a tag.
fn quote(text: &str) -> String {
    format!("> {}", printable(text).replace('\n', "\n> "))
}
