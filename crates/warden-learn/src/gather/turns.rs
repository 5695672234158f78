//! Groups the events of a source into turns, each bounded in size and with its secrets masked.

use serde::{Deserialize, Serialize};
use warden_core::text::{printable, without_middle};
use warden_core::{Event, EventKind, EventSink, Intent, Reply, Speaker, Timestamp, Wants};
use warden_extract::{redact, redact_event, transcript_line};

/// The tag on the prompts that the scorecard sends to test an agent. Turns with this tag do not
/// count as the agent's work.
pub const TEST_TAG: &str = "scorecard";
const MOST_STEPS: usize = 16;
const IDLE_HEARTBEAT: &str = "HEARTBEAT_OK";

/// A prompt, and what the agent did about it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Turn {
    pub began: Timestamp,
    pub ended: Timestamp,
    pub session: String,
    pub prompt: String,
    /// Whether a person wrote the prompt.
    pub is_persons: bool,
    /// One line for each of the turn's first tool calls and failures.
    pub steps: Vec<String>,
    more_steps: usize,
    pub reply: String,
    pub has_failed: bool,
    has_effect: bool,
    is_test: bool,
}

impl Turn {
    /// Whether the agent saw the prompt and chose to do and say nothing. An empty reply to a person
    /// does not count, because a person's message can also go unanswered when another follows it.
    pub fn is_quiet(&self) -> bool {
        (Reply::is_silence(&self.reply) || self.reply.is_empty() && !self.is_persons)
            && !self.has_effect
            && !self.has_failed
            && self.steps.len() <= 3
    }

    fn is_work(&self) -> bool {
        let is_idle = self.reply == IDLE_HEARTBEAT && self.is_quiet();
        // A turn with neither prompt nor reply is dropped, because a runtime can keep a turn's tool
        // calls in a different source from its messages.
        !(is_idle || self.is_test || self.prompt.is_empty() && self.reply.is_empty())
    }

    /// Formats the turn for a model. A message's continuation lines are indented, so that they
    /// cannot pose as another speaker's message.
    pub fn text(&self) -> String {
        let said = |who: &str, text: &str| {
            (!text.is_empty()).then(|| format!("{who}: {}", text.replace('\n', "\n    ")))
        };
        let heading = format!(
            "--- {}, session {}",
            self.began.strftime("%a %Y-%m-%d %H:%M UTC"),
            self.session
        );
        let more = (self.more_steps > 0).then(|| format!("  and {} more", self.more_steps));
        let lines = [heading]
            .into_iter()
            .chain(said(if self.is_persons { "USER" } else { "SYSTEM" }, &self.prompt));
        let lines = lines
            .chain(self.steps.iter().cloned())
            .chain(more)
            .chain(said("ASSISTANT", &self.reply));
        lines.map(|line| line + "\n").collect()
    }
}

/// Masks the secrets in `text`, and cuts out its middle to leave its `head` and its `tail`. For a
/// prompt, callers keep more of the tail, because a runtime puts its own text before the person's.
fn shortened(text: &str, head: usize, tail: usize) -> String {
    printable(&without_middle(redact(text).trim(), head, tail)).into_owned()
}

/// An event sink that groups events into turns and passes each to `on_turn`. Most text is dropped,
/// so only the text that is kept is redacted. That happens before truncation, which could cut a
/// secret in half.
pub struct Turns<F> {
    session: String,
    current: Option<Turn>,
    last_reply: String,
    clock: Timestamp,
    on_turn: F,
}

impl<F: FnMut(Turn)> Turns<F> {
    pub fn new(session: String, on_turn: F) -> Self {
        let last_reply = String::new();
        let clock = Timestamp::UNIX_EPOCH;
        Self { session, current: None, last_reply, clock, on_turn }
    }

    pub fn finish(&mut self) {
        let reply = shortened(&std::mem::take(&mut self.last_reply), 900, 300);
        let turn = self.current.take().map(|turn| Turn { reply, ..turn });
        turn.filter(Turn::is_work).into_iter().for_each(&mut self.on_turn);
    }
}

impl<F: FnMut(Turn)> EventSink for Turns<F> {
    fn wants(&self) -> Wants {
        Wants::ALL.without(Wants::USAGE)
    }

    fn event(&mut self, mut event: Event) {
        if event.in_subagent || !self.wants().includes(&event.kind) {
            return;
        } else if matches!(event.kind, EventKind::Prompt(_)) {
            self.finish();
        }
        self.clock = event.at.unwrap_or(self.clock);
        let begin = || Turn { began: self.clock, session: self.session.clone(), ..Turn::default() };
        let turn = self.current.get_or_insert_with(begin);
        turn.ended = turn.ended.max(self.clock);
        match &mut event.kind {
            EventKind::Prompt(prompt) => {
                turn.is_test = prompt.text.contains(&format!("[session-warden {TEST_TAG}]"));
                turn.prompt = shortened(&prompt.text, 400, 800);
                turn.is_persons = prompt.speaker == Speaker::Person;
                return;
            }
            EventKind::Reply(reply) => {
                return (self.last_reply, turn.has_failed) =
                    (std::mem::take(&mut reply.text), false);
            }
            EventKind::ToolCall(call) => {
                turn.has_effect |= !matches!(call.intent, Intent::Other(_))
            }
            EventKind::ToolResult(result) if result.is_error => {}
            EventKind::ApiError(_) | EventKind::Interrupted => turn.has_failed = true,
            _ => return,
        }
        if turn.steps.len() < MOST_STEPS {
            redact_event(&mut event);
            turn.steps.extend(transcript_line(&event));
        } else {
            turn.more_steps += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use warden_core::{Failure, Prompt, ToolCall, ToolResult};

    use super::*;

    #[test]
    fn no_part_of_a_turn_holds_a_secret_even_one_that_a_cut_would_halve() {
        let text = |before: usize| {
            format!("{} sk-{} {}", "x".repeat(before), "Z".repeat(40), "y ".repeat(900))
        };
        let mut seen = Vec::new();
        let mut turns = Turns::new("s".into(), |turn: Turn| seen.push(turn.text()));
        for kind in [
            EventKind::Prompt(Prompt::new(text(388))),
            EventKind::ToolCall(ToolCall::new("1", "Bash", Intent::Command(text(85)), "")),
            EventKind::ToolResult(ToolResult::new("1", true, &text(85))),
            EventKind::ApiError(Failure::new(None, text(185))),
            EventKind::Reply(Reply::new("Replaced by the next", false)),
            EventKind::Reply(Reply::new(text(888), true)),
            EventKind::Prompt(Prompt::new("Unanswered")),
        ] {
            turns.event(Event::new(None, kind));
        }
        turns.finish();
        assert_eq!((seen[0].matches("[REDACTED]").count(), seen[0].contains("ZZ")), (5, false));
        assert!(!seen[0].contains("Replaced") && seen[1].ends_with(": Unanswered\n"), "{seen:?}");
    }
}
