//! Keeping up with a chat's history, so that a pass reads only what is new.

use serde::{Deserialize, Serialize};
use warden_core::policy::Fill;
use warden_core::text::stable_hash;
use warden_core::{
    Activity, Cursor, Error, ErrorKind, Event, EventKind, EventSink, History, Prompt, Result,
    SessionState, Source, Vitals,
};
use warden_extract::{Excerpt, Redacting, redact, redact_event};
use warden_memory::Observed;

use crate::chat::Chat;
use crate::outbox::Attempt;
use crate::subagents::Worker;

/// Raised when events are read or folded in a new way, so that what is stored is read again.
const VERSION: u32 = 3;

/// All that has been read of one generation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    pub glance: Glance,
    pub observed: Observed,
    /// A source stays here once the runtime stops listing it, as when a backend session is replaced.
    pub sources: Vec<Tracked>,
    /// A person's own session gets no replay, so none of its secrets has to be kept.
    #[serde(default)]
    is_personal: bool,
    /// The goal that the chat's state last showed.
    #[serde(default)]
    goal: Option<String>,
    #[serde(default)]
    version: u32,
}

/// The small part of a reading, which is all that a pass needs of a chat that has not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Glance {
    stamp: u64,
    pub vitals: Vitals,
    /// The subagents that have not finished.
    pub workers: Vec<Worker>,
    /// The last fill and the falls before it, for a runtime that records no compactions.
    inferred: Fill,
    /// A source in which there is damage, and nothing else.
    unintelligible: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub source: Source,
    pub cursor: Cursor,
    has_events: bool,
    worker: Worker,
}

impl Glance {
    /// Fails if a verdict would rest on a history that we cannot understand.
    pub fn ensure_intelligible(&self) -> Result<()> {
        let Some(source) = &self.unintelligible else { return Ok(()) };
        let path = source.path.clone().unwrap_or_else(|| source.name.clone().into());
        let error = Error::invalid(
            &path,
            format!("no message can be read in this transcript of {}", source.session),
        );
        Err(error.remedy("Repair the file, or replace the session with `session-warden rotate`"))
    }
}

impl Reading {
    /// Drops all that was said. The cursors stay, so none of it is read again.
    pub fn forget_words(&mut self) {
        (self.observed, self.goal) = Default::default();
        self.glance.vitals.forget_words();
        let workers = self.sources.iter_mut().map(|known| &mut known.worker);
        workers.chain(&mut self.glance.workers).for_each(Worker::forget_label);
    }

    /// Reads what is new in the `listed` sources, or with `None` in every known one.
    fn advance(
        &mut self,
        history: &dyn History,
        listed: Option<&[Source]>,
        last_wake: Option<&Attempt>,
    ) -> Result<()> {
        let mut changed = vec![listed.is_none(); self.sources.len()];
        for source in listed.unwrap_or_default() {
            match self.sources.iter().position(|known| known.source.id == source.id) {
                Some(at) => {
                    changed[at] = self.sources[at].source.stamp != source.stamp;
                    self.sources[at].source = source.clone();
                }
                None => {
                    self.sources.push(Tracked {
                        source: source.clone(),
                        cursor: Cursor::default(),
                        has_events: false,
                        worker: Worker::default(),
                    });
                    changed.push(true);
                }
            }
        }
        if self.version != VERSION || self.read(history, &changed, last_wake)? {
            self.version = VERSION;
            // What a replaced source once added cannot be taken out again, so start over.
            (self.glance, self.observed, self.goal) = Default::default();
            self.sources.iter_mut().for_each(|known| {
                (known.cursor, known.has_events, known.worker) = Default::default()
            });
            self.read(history, &vec![true; changed.len()], last_wake)?;
        }
        Ok(())
    }

    fn workers(&self, state: &SessionState) -> Vec<Worker> {
        if state.one_shot {
            return vec![Worker::joined(self.sources.iter().map(|known| &known.worker), state)];
        }
        let named = |known: &Tracked| {
            let (mut worker, file) = (known.worker.clone(), known.source.name.rsplit('/').next());
            worker.id = file.unwrap_or_default().trim_end_matches(".jsonl").to_owned();
            worker
        };
        let unfinished = |known: &&Tracked| known.worker.is_unfinished_subagent_of(state);
        self.sources.iter().filter(unfinished).map(named).collect()
    }

    /// Returns whether a source turned out to have been replaced.
    fn read(
        &mut self,
        history: &dyn History,
        which: &[bool],
        last_wake: Option<&Attempt>,
    ) -> Result<bool> {
        for (known, _) in self.sources.iter_mut().zip(which).filter(|(_, chosen)| **chosen) {
            let damaged_before = self.glance.vitals.damaged;
            let mut fold = Fold {
                glance: &mut self.glance,
                observed: &mut self.observed,
                worker: &mut known.worker,
                last_wake,
                keeps_verbatim: !self.is_personal,
                saw_event: false,
                restarted: false,
            };
            match history.read(&known.source, &known.cursor, &mut fold) {
                _ if fold.restarted => return Ok(true),
                Ok(cursor) => known.cursor = cursor,
                // Runtimes delete their files when they please.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            known.has_events |= fold.saw_event;
            if known.has_events {
                self.glance.unintelligible.take_if(|source| source.id == known.source.id);
            } else if self.glance.vitals.damaged > damaged_before {
                self.glance.unintelligible = Some(known.source.clone());
            }
        }
        Ok(false)
    }
}

struct Fold<'a> {
    glance: &'a mut Glance,
    observed: &'a mut Observed,
    worker: &'a mut Worker,
    last_wake: Option<&'a Attempt>,
    keeps_verbatim: bool,
    saw_event: bool,
    restarted: bool,
}

impl EventSink for Fold<'_> {
    fn event(&mut self, mut event: Event) {
        let sent = awaited_prompt(&mut event).map(|prompt| prompt.text.clone());
        redact_event(&mut event);
        if let Some(prompt) = awaited_prompt(&mut event).filter(|_| self.keeps_verbatim) {
            prompt.verbatim =
                sent.filter(|sent| *sent != prompt.text).map(|sent| sent.trim().into());
        }
        self.saw_event = true;
        self.glance.vitals.add(&event);
        observe(self.observed, &event, self.last_wake);
        self.worker.add(&event);
    }

    fn damaged(&mut self) {
        self.glance.vitals.damaged += 1;
    }

    fn restart(&mut self) {
        self.restarted = true;
    }
}

fn awaited_prompt(event: &mut Event) -> Option<&mut Prompt> {
    match &mut event.kind {
        EventKind::Prompt(prompt) | EventKind::Queued(prompt) if prompt.is_awaited() => {
            Some(prompt)
        }
        _ => None,
    }
}

fn observe(observed: &mut Observed, event: &Event, last_wake: Option<&Attempt>) {
    observed.add(event);
    if let EventKind::Prompt(prompt) = &event.kind
        && let Some(messages) = last_wake.and_then(|wake| wake.replayed_by(prompt))
    {
        observed.add_replayed(prompt, messages);
    }
}

fn stamp_of(state: &SessionState, sources: &[Source]) -> u64 {
    let stamps: String =
        sources.iter().flat_map(|source| [source.id.as_str(), &source.stamp]).collect();
    stable_hash(
        format!("{VERSION} {stamps} {} {:?} {:?}", state.mark.progress, state.activity, state.goal)
            .as_bytes(),
    )
}

/// What the state shows to have happened, and a runtime need not record.
fn unrecorded(state: &SessionState, vitals: &Vitals, last_wake: Option<&Attempt>) -> Vec<Event> {
    if !matches!(state.activity, Activity::Aborted | Activity::Failed(_)) {
        return Vec::new();
    }
    // A wake that ended without a trace must not be sent over and over.
    let wake = last_wake.and_then(|attempt| attempt.as_failed_turn(state, vitals));
    // Nor may what a person stopped be replayed.
    let was_stopped =
        state.activity == Activity::Aborted && vitals.last_prompt <= Some(state.updated_at);
    wake.into_iter().chain(was_stopped.then(|| Event::new(None, EventKind::Interrupted))).collect()
}

/// These calls block.
impl Chat {
    /// The chat's vitals, given its `sources`.
    pub fn glance(&self, state: &SessionState, sources: &[Source]) -> Result<Glance> {
        match self.store().glance(&self.id, &state.mark.generation) {
            Some(glance) if glance.stamp == stamp_of(state, sources) => Ok(glance),

            _ => self.read_sources(state, sources).map(|reading| reading.glance),
        }
    }

    /// Everything up to now in the generation of `state`.
    pub fn read(&self, state: &SessionState) -> Result<Reading> {
        let listed =
            self.runtime.history().map(|history| history.sources_of(self.key())).transpose()?;
        let mut sources = listed.unwrap_or_default().sources;
        sources.retain(|source| source.generation == state.mark.generation);
        self.read_sources(state, &sources)
    }

    fn read_sources(&self, state: &SessionState, sources: &[Source]) -> Result<Reading> {
        let (generation, stamp) = (&state.mark.generation, stamp_of(state, sources));
        let mut reading = self.store().reading(&self.id, generation).unwrap_or_default();
        if reading.glance.stamp == stamp {
            return Ok(reading);
        }
        reading.is_personal = state.personal;
        let last_wake = self.last_attempt()?;
        match self.runtime.history() {
            Some(history) => reading.advance(&*history, Some(sources), last_wake.as_ref())?,
            None => self.infer_compactions(state, &mut reading.glance),
        }
        for event in unrecorded(state, &reading.glance.vitals, last_wake.as_ref()) {
            reading.glance.vitals.add(&event);
            observe(&mut reading.observed, &event, last_wake.as_ref());
        }
        let goal = state.goal.as_deref().map(|goal| redact(goal).into_owned());
        if goal != reading.goal {
            reading.observed.add(&Event::new(None, EventKind::Goal(goal.clone())));
            reading.goal = goal;
        }
        (reading.glance.stamp, reading.glance.workers) = (stamp, reading.workers(state));
        if !self.store().is_read_only() {
            // A person's sessions come and go, and no reset would ever clear their readings away.
            let closed_at = state.personal.then(|| self.supervisor.now());
            self.store()
                .note(|changes| changes.set_reading(&self.id, generation, &reading, closed_at))?;
        }
        Ok(reading)
    }

    fn infer_compactions(&self, state: &SessionState, glance: &mut Glance) {
        let tokens = state.context_tokens.filter(|_| state.compactions.is_none());
        if let Some(percent) =
            tokens.and_then(|tokens| Fill::of_tokens(tokens, state.context_window, 0).percent)
        {
            let limits = self.limits();
            glance.inferred = glance.inferred.followed_by(percent, limits);
            glance.vitals.compactions = glance.inferred.compactions;
        }
    }

    /// A generation that has ended, up to its last event. `known` are its sources, in case the
    /// stored reading is gone.
    pub fn read_ended(&self, generation: &str, known: &[Tracked]) -> Result<Reading> {
        let mut reading = self.store().reading(&self.id, generation).unwrap_or_default();
        if let Some(history) = self.runtime.history() {
            let known: Vec<_> = known.iter().map(|known| known.source.clone()).collect();
            let last_wake = self.last_attempt()?;
            reading.advance(&*history, Some(&known), last_wake.as_ref())?;
            reading.advance(&*history, None, last_wake.as_ref())?;
        }
        Ok(reading)
    }

    /// The conversation in `sources` as redacted text of at most about `bytes`.
    pub fn transcript(&self, sources: &[Tracked], bytes: usize) -> Result<String> {
        let mut excerpt = Excerpt::new(bytes);
        self.read_whole(sources, &mut excerpt, Excerpt::next_source)?;
        Ok(excerpt.into_text())
    }

    /// Gives `sink` all the events of `sources`, with their secrets masked.
    pub fn read_whole<S: EventSink>(
        &self,
        sources: &[Tracked],
        sink: &mut S,
        before_each: impl Fn(&mut S),
    ) -> Result<()> {
        let Some(history) = self.runtime.history() else { return Ok(()) };
        for known in sources {
            before_each(sink);
            match history.read(&known.source, &Cursor::default(), &mut Redacting(sink)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }
}
