//! The part of a handoff that is only for display, and its conversion from format version 1.

use serde::{Deserialize, Serialize};

use crate::Observed;
use crate::calls::Call;
use crate::conversation::{Conversation, Turn, Voice};
use crate::effects::{Effect, Kind};

/// A session's conversation, and a line for each tool call that had not finished.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub(crate) struct Narrative {
    pub conversation: Conversation,
    pub open_calls: Vec<String>,
    pub risky: Vec<String>,
    pub background: Vec<String>,
}

impl Narrative {
    pub fn of(observed: &Observed) -> Self {
        let lines = |calls: &[Call], test: &dyn Fn(&Call) -> bool| -> Vec<String> {
            calls.iter().rev().filter(|call| test(call)).map(Call::line).collect()
        };
        let open = &observed.calls.open;
        let background = &observed.calls.background;
        // List only the last turn's open calls. The conversation has gone on since any older call,
        // and shows what came of it.
        let is_of_last_turn = |call: &Call| call.at >= observed.turn_started && !call.is_risky();
        Self {
            conversation: observed.conversation.clone(),
            open_calls: lines(open, &is_of_last_turn),
            risky: [lines(open, &Call::is_risky), lines(background, &Call::is_risky)].concat(),
            background: lines(background, &|call| !call.is_risky()),
        }
    }

    /// Adds the calls that an `older` session left open, for a session that never checked on them.
    pub fn inherit_open_calls(&mut self, older: &Self) {
        for (own, older) in
            [(&mut self.open_calls, &older.open_calls), (&mut self.risky, &older.risky)]
        {
            let unseen: Vec<_> = older.iter().filter(|line| !own.contains(line)).cloned().collect();
            own.extend(unseen);
            own.truncate(50);
        }
    }
}

/// A `Narrative` as any format version stored it. Version 1 had no `conversation`. It had the fields
/// declared after that one, whose lists begin with the newest entry.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    open_calls: Vec<String>,
    risky: Vec<String>,
    background: Vec<String>,
    conversation: Option<Conversation>,
    earlier: Option<String>,
    objective: Option<String>,
    compaction: Option<String>,
    requests: Vec<String>,
    files: Vec<String>,
    commands: Vec<String>,
    last_reply: Option<String>,
}

impl From<Stored> for Narrative {
    fn from(mut stored: Stored) -> Self {
        let conversation = stored.conversation.take().unwrap_or_else(|| stored.as_conversation());
        let Stored { open_calls, risky, background, .. } = stored;
        Self { conversation, open_calls, risky, background }
    }
}

impl Stored {
    /// Builds a conversation from the fields of format version 1.
    fn as_conversation(&self) -> Conversation {
        let mut conversation = Conversation::default();
        let request = |words: &String| Turn::new(None, Voice::Person, words);
        if let Some(gist) = &self.earlier {
            conversation.push(Turn { occasion: "in the session before".into(), ..request(gist) });
        }
        let first = self.objective.iter().filter(|first| !self.requests.contains(first));
        first.for_each(|first| conversation.push(request(first)));
        self.compaction.iter().for_each(|summary| conversation.add_compaction(summary, None));
        self.requests.iter().rev().for_each(|words| conversation.push(request(words)));
        let command = |line: &String| Effect {
            kind: Kind::Check,
            subject: line.clone(),
            outcome: String::new(),
        };
        let files = self.files.iter().rev().map(|path| Effect::file(path));
        files
            .chain(self.commands.iter().rev().map(command))
            .for_each(|effect| conversation.add_effect(effect, None));
        let replies = self.last_reply.iter().map(|text| warden_core::Reply::new(text, true));
        replies.for_each(|reply| conversation.add_reply(&reply, None));
        conversation
    }
}
