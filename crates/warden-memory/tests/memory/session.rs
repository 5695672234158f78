//! Sessions made of events, one a second.

use warden_core::*;
use warden_memory::*;

#[derive(Default)]
pub struct Session(pub Observed, pub i64);

impl Session {
    /// One that begins after the session of `previous` has ended.
    pub fn after(previous: &Handoff) -> Self {
        Self(Observed::default(), previous.last_at.map_or(0, Timestamp::as_second))
    }

    pub fn hear(self, sender: Sender, text: &str) -> Self {
        let mut prompt = Prompt::new(text);
        prompt.sender = Some(sender);
        self.add(EventKind::Prompt(prompt)).reply("Understood.")
    }

    pub fn command(self, command: &str, output: &str) -> Self {
        let result = ToolResult::new(&self.1.to_string(), false, output);
        self.call(Intent::Command(command.into())).add(EventKind::ToolResult(result))
    }

    pub fn add(mut self, kind: EventKind) -> Self {
        self.1 += 1;
        self.0.add(&Event::new(Timestamp::from_second(self.1).ok(), kind));
        // It is stored between passes, so it has to survive that.
        Self(serde_json::from_str(&serde_json::to_string(&self.0).unwrap()).unwrap(), self.1)
    }

    pub fn ask(self, text: &str) -> Self {
        self.add(EventKind::Prompt(Prompt::new(text)))
    }

    pub fn reply(self, text: &str) -> Self {
        self.add(EventKind::Reply(Reply::new(text, true)))
    }

    pub fn call(self, intent: Intent) -> Self {
        let id = self.1.to_string();
        self.add(EventKind::ToolCall(ToolCall::new(&id, "Tool", intent, "")))
    }

    pub fn run(self, intent: Intent, error: Option<&str>) -> Self {
        let result = ToolResult::new(&self.1.to_string(), error.is_some(), error.unwrap_or("fine"));
        self.call(intent).add(EventKind::ToolResult(result))
    }

    pub fn handoff(&self, previous: Option<&Handoff>) -> Handoff {
        Handoff::build(
            &self.0,
            previous,
            self.0.unfinished().map_or(Ending::Finished, Ending::CutOff),
        )
    }
}

pub fn texts(handoff: &Handoff) -> Vec<&str> {
    handoff.items.iter().map(|item| item.text.as_str()).collect()
}
