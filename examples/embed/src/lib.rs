//! A small agent runtime that lives inside its host program. Its chats are vectors of events.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warden_core::*;

const WINDOW: u64 = 2000;

/// Agents whose model is a function. Clones share their chats.
#[derive(Clone)]
pub struct Agents {
    id: RuntimeId,
    model: fn(&str) -> String,
    chats: Arc<Mutex<BTreeMap<SessionKey, Chat>>>,
}

#[derive(Default)]
struct Chat {
    ended: Vec<Vec<Event>>,
    events: Vec<Event>,
    context: String,
    handoff: Option<String>,
}

impl Chat {
    fn mark(&self) -> Mark {
        Mark::new(self.ended.len().to_string(), self.events.len().to_string())
    }

    fn state(&self, key: &SessionKey) -> SessionState {
        let last_at = self.events.last().and_then(|event| event.at);
        let activity = if last_at.is_some() { Activity::Idle } else { Activity::Fresh };
        let mut state =
            SessionState::new(key.clone(), self.mark(), activity, last_at.unwrap_or_default());
        state.context_tokens = Some(self.context.len() as u64 / 4);
        state.context_window = Some(WINDOW);
        state
    }
}

impl Agents {
    /// Agents that answer through `model`, which is given the whole prompt.
    pub fn new(model: fn(&str) -> String) -> Self {
        Self { id: RuntimeId::new("in-process"), model, chats: Arc::default() }
    }

    /// Runs one turn, and returns the reply.
    pub fn say(&self, key: &SessionKey, message: &str) -> String {
        let mut chats = self.chats();
        let chat = chats.entry(key.clone()).or_default();
        chat.context += &format!("USER: {message}\n");
        let reply = (self.model)(&format!(
            "{}\n{}",
            chat.handoff.as_deref().unwrap_or_default(),
            chat.context
        ));
        chat.context += &format!("AGENT: {reply}\n");
        let turn =
            [EventKind::Prompt(Prompt::new(message)), EventKind::Reply(Reply::new(&reply, true))];
        chat.events.extend(turn.map(|kind| Event::new(Some(Timestamp::now()), kind)));
        reply
    }

    fn chats(&self) -> MutexGuard<'_, BTreeMap<SessionKey, Chat>> {
        self.chats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_chat<T>(&self, key: &SessionKey, visit: impl FnOnce(&mut Chat) -> T) -> Result<T> {
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no chat {key}"));
        self.chats().get_mut(key).map(visit).ok_or_else(missing)
    }

    fn events(&self, source: &Source) -> Result<Vec<Event>> {
        let generation: usize = source.generation.parse().unwrap_or_default();
        self.with_chat(&source.session, |chat| {
            chat.ended.get(generation).unwrap_or(&chat.events).clone()
        })
    }
}

#[async_trait]
impl Runtime for Agents {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        Ok(self.chats().iter().map(|(key, chat)| chat.state(key)).collect())
    }

    async fn read_state(&self, key: &SessionKey) -> Result<SessionState> {
        self.with_chat(key, |chat| chat.state(key))
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }
}

#[async_trait]
impl Control for Agents {
    async fn reset(&self, key: &SessionKey, expected: &Mark) -> Result<Reset> {
        self.with_chat(key, |chat| {
            Reset::obstacle(&chat.mark(), expected).unwrap_or_else(|| {
                chat.ended.push(std::mem::take(&mut chat.events));
                chat.context.clear();
                Reset::Done
            })
        })
    }
}

impl Memory for Agents {
    fn layout(&self, _: &SessionKey) -> Result<MemoryLayout> {
        let mut layout = MemoryLayout::default();
        layout.hooked = true;
        layout.budget = 1500;
        Ok(layout)
    }

    /// This runtime never resets a chat by itself, so it has no use for the standby slot.
    fn publish(&self, key: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        self.with_chat(key, |chat| {
            if slot == Slot::Current {
                chat.handoff = text.map(str::to_owned);
            }
        })
    }
}

impl History for Agents {
    fn sources(&self) -> Result<Sources> {
        let source = |(key, chat): (&SessionKey, &Chat)| {
            let Mark { generation, progress, .. } = chat.mark();
            Source::new(&format!("{key} {generation}"), key, &generation, progress)
        };
        Ok(self.chats().iter().map(source).collect())
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let events = self.events(source)?;
        let seen = from.as_str().parse().ok();
        if seen.is_none() && *from != Cursor::default() {
            sink.restart();
        }
        events.iter().skip(seen.unwrap_or(0)).for_each(|event| sink.event(event.clone()));
        Ok(Cursor::new(events.len().to_string()))
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        write!(to, "{:#?}", self.events(source)?).map_err(|error| Error::new(ErrorKind::Io, error))
    }
}

/// Compiles and runs the code of the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/embedding.md")]
struct Manual;
