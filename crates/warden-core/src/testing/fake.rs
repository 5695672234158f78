use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::*;

/// An in-memory runtime whose chats a test sets up. Clones share the same chats.
#[derive(Clone)]
pub struct FakeRuntime {
    id: RuntimeId,
    chats: Arc<Mutex<BTreeMap<SessionKey, FakeChat>>>,
    pub(super) gateway: Arc<Mutex<super::FakeGateway>>,
}

/// One chat of a [`FakeRuntime`]: what the test set up, and what has been done to the chat since.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeChat {
    /// The state that the runtime reports for the chat. The reported mark is computed from
    /// `generations`.
    pub state: SessionState,
    /// The events of each generation, the current one last.
    pub generations: Vec<Vec<Event>>,
    /// The memory layout that the runtime reports for the chat.
    pub layout: MemoryLayout,
    /// The handoff in `Slot::Current`, which the chat's model is shown.
    pub current: Option<String>,
    /// The handoff in `Slot::Standby`, which the model would be shown after a reset by the runtime.
    pub standby: Option<String>,
    /// Every wake that was sent to the chat.
    pub wakes: Vec<Recovery>,
    /// Whether a wake is added to the chat's history when it is delivered.
    pub records_wakes: bool,
    /// Events that arrive after the next reset has checked its mark.
    pub slipping_in: Vec<Event>,
    /// The model chain of the chat's agent.
    pub models: Vec<String>,
    /// The refusal that is in force while the chat's agent is paused.
    pub refusal: Option<Refusal>,
    /// The messages that were refused.
    pub refused: Vec<Message>,
    /// The messages that are queued behind the chat's running turn. A reset drops them.
    pub waiting: Vec<Message>,
    /// The result of a probe of the chat's model. With `None`, probes are unsupported.
    pub probe: Option<Probe>,
    /// If set, resets, stops and wakes of the chat fail with this error.
    pub outage: Option<Error>,
    /// Whether the chat's running turn continues when it is asked to stop.
    pub ignores_abort: bool,
    /// Whether the chat's model forgets a turn that is stopped for a pause.
    pub abort_loses_context: bool,
}

impl FakeChat {
    /// Adds an event, after which the chat's turn is in the state `activity`.
    pub fn add(&mut self, at: Timestamp, kind: EventKind, activity: Activity) {
        self.generations
            .last_mut()
            .into_iter()
            .for_each(|events| events.push(Event::new(Some(at), kind.clone())));
        self.state.activity = activity;
        self.state.updated_at = at;
    }

    /// Starts the next generation.
    pub fn reset(&mut self, began: Began) {
        self.generations.push(Vec::new());
        self.waiting.clear();
        self.state.activity = Activity::Fresh;
        self.state.began = began;
        self.state.context_tokens = None;
    }

    fn mark(&self) -> Mark {
        let events = self.generations.last().map_or(0, Vec::len);
        Mark::new(self.generations.len().to_string(), events.to_string())
    }

    fn report(&self) -> SessionState {
        SessionState { mark: self.mark(), ..self.state.clone() }
    }
}

impl Default for FakeRuntime {
    fn default() -> Self {
        Self { id: RuntimeId::new("fake"), chats: Arc::default(), gateway: Arc::default() }
    }
}

impl FakeRuntime {
    /// Calls `visit` to read or change a chat. A chat that does not exist is first created, as
    /// `Fresh` and with a `hooked` memory layout.
    pub fn chat<T>(&self, key: &SessionKey, visit: impl FnOnce(&mut FakeChat) -> T) -> T {
        visit(self.chats().entry(key.clone()).or_insert_with(|| FakeChat {
            state: SessionState::new(
                key.clone(),
                Mark::new("", ""),
                Activity::Fresh,
                Timestamp::UNIX_EPOCH,
            ),
            generations: vec![Vec::new()],
            layout: MemoryLayout { hooked: true, ..MemoryLayout::default() },
            current: None,
            standby: None,
            wakes: Vec::new(),
            records_wakes: true,
            slipping_in: Vec::new(),
            models: vec!["fake/model".into()],
            refusal: None,
            refused: Vec::new(),
            waiting: Vec::new(),
            probe: None,
            outage: None,
            ignores_abort: false,
            abort_loses_context: false,
        }))
    }

    pub(super) fn chats(&self) -> MutexGuard<'_, BTreeMap<SessionKey, FakeChat>> {
        self.chats.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn existing<T>(
        &self,
        key: &SessionKey,
        visit: impl FnOnce(&mut FakeChat) -> Result<T>,
    ) -> Result<T> {
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no chat {key}"));
        visit(self.chats().get_mut(key).ok_or_else(missing)?)
    }

    fn events(&self, source: &Source) -> Result<Vec<Event>> {
        let index = source.generation.parse().unwrap_or(1_usize).saturating_sub(1);
        self.existing(&source.session, |chat| {
            Ok(chat.generations.get(index).cloned().unwrap_or_default())
        })
    }
}

#[async_trait]
impl Runtime for FakeRuntime {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        Ok(self.chats().values().map(FakeChat::report).collect())
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        self.existing(session, |chat| Ok(chat.report()))
    }

    async fn deliver_recovery(
        &self,
        session: &SessionKey,
        recovery: &Recovery,
    ) -> Result<Delivery> {
        self.existing(session, |chat| {
            self.answers(chat)?;
            chat.wakes.push(recovery.clone());
            chat.state.activity = Activity::Running;
            if chat.records_wakes {
                chat.add(
                    chat.state.updated_at,
                    EventKind::Prompt(Prompt::new(&recovery.text)),
                    Activity::Running,
                );
            }
            Ok(Delivery::Started)
        })
    }

    async fn restart_gateway(&self) -> Result<()> {
        self.restart()
    }

    fn gateway(&self) -> Option<&dyn Gateway> {
        Some(self)
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }

    fn brake(&self) -> Option<&dyn Brake> {
        Some(self)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(self)
    }

    fn models(&self) -> Option<&dyn Models> {
        Some(self)
    }
}

#[async_trait]
impl Control for FakeRuntime {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        self.existing(session, |chat| {
            self.answers(chat)?;
            if let Some(obstacle) = Reset::obstacle(&chat.mark(), expected) {
                return Ok(obstacle);
            }
            let mut slipped = std::mem::take(&mut chat.slipping_in);
            chat.generations.last_mut().into_iter().for_each(|events| events.append(&mut slipped));
            chat.reset(Began::Unknown);
            Ok(Reset::Done)
        })
    }

    async fn waiting_messages(&self, session: &SessionKey) -> Result<Vec<Message>> {
        self.existing(session, |chat| Ok(chat.waiting.clone()))
    }

    async fn probe(&self, session: &SessionKey) -> Result<Probe> {
        self.existing(session, |chat| {
            chat.probe.clone().ok_or_else(|| Error::unsupported("probe a model"))
        })
    }
}

impl Models for FakeRuntime {
    fn chain(&self, agent: &str) -> Result<Vec<String>> {
        let missing = || Error::new(ErrorKind::NotFound, format!("there is no agent {agent}"));
        let chats = self.chats();
        let chat = chats.values().find(|chat| chat.state.key.agent == agent);
        chat.map(|chat| chat.models.clone()).ok_or_else(missing)
    }

    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>> {
        self.chain(agent)?;
        let mut chats = self.chats();
        let own = chats.values_mut().filter(|chat| chat.state.key.agent == agent);
        own.for_each(|chat| chat.models = chain.to_vec());
        Ok(None)
    }
}

impl Memory for FakeRuntime {
    fn daily_folder(&self, agent: &str) -> Option<PathBuf> {
        let chats = self.chats();
        let chat = chats.values().find(|chat| chat.state.key.agent == agent)?;
        Some(chat.layout.workspace.as_ref()?.join("memory"))
    }
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout> {
        self.existing(session, |chat| Ok(chat.layout.clone()))
    }

    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        self.existing(session, |chat| {
            *(if slot == Slot::Current { &mut chat.current } else { &mut chat.standby }) =
                text.map(Into::into);
            Ok(())
        })
    }
}

impl History for FakeRuntime {
    fn sources(&self) -> Result<Sources> {
        let source = |(key, chat): (&SessionKey, &FakeChat)| {
            let Mark { generation, progress } = chat.mark();
            Source::new(
                &format!("{} {} {generation}", key.agent, key.channel),
                key,
                &generation,
                progress,
            )
        };
        Ok(self.chats().iter().map(source).collect())
    }

    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let events = self.events(source)?;
        let end = Cursor::new(events.len().to_string());
        let seen = from.as_str().parse().ok().filter(|seen| *seen <= events.len());
        if seen.is_none() && *from != Cursor::default() {
            sink.restart();
        }
        events.into_iter().skip(seen.unwrap_or(0)).for_each(|event| sink.event(event));
        Ok(end)
    }

    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()> {
        let written = self.events(source)?.iter().try_for_each(|event| writeln!(to, "{event:?}"));
        written.map_err(|error| Error::caused_by(ErrorKind::Io, error))
    }
}
