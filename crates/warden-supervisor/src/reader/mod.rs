//! Reads each chat's history incrementally, so that a pass reads only what is new.

mod last_wake;
mod reading;
mod worker;

use std::sync::Arc;

use warden_core::policy::Fill;
use warden_core::text::stable_hash;
use warden_core::{
    Activity, Cursor, ErrorKind, Event, EventKind, EventSink, Result, SessionState, Source, Vitals,
};
use warden_extract::{Excerpt, Redacting, redact};

pub use self::last_wake::LastWake;
pub use self::reading::{Reading, ReadingSummary, Tracked};
use self::reading::{VERSION, observe};
pub use self::worker::Worker;
use crate::base::{Base, Chat};

/// A hash that changes whenever the chat's stored reading needs an update.
fn stamp_of(state: &SessionState, sources: &[Source]) -> u64 {
    let stamps: String =
        sources.iter().flat_map(|source| [source.id.as_str(), &source.stamp]).collect();
    stable_hash(
        format!("{VERSION} {stamps} {} {:?} {:?}", state.mark.progress, state.activity, state.goal)
            .as_bytes(),
    )
}

/// Makes up the events that the chat's state implies but that its runtime may not have recorded: a
/// wake whose turn failed, and an interruption.
fn unrecorded(state: &SessionState, vitals: &Vitals, last_wake: Option<&LastWake>) -> Vec<Event> {
    if !matches!(state.activity, Activity::Aborted | Activity::Failed(_)) {
        return Vec::new();
    }
    // Count a wake that ended without a trace, or it would be sent over and over.
    let wake = last_wake.and_then(|attempt| attempt.as_failed_turn(state, vitals));
    // Record the interruption, so that a message that a person stopped is not replayed.
    let was_stopped =
        state.activity == Activity::Aborted && vitals.last_prompt <= Some(state.updated_at);
    wake.into_iter().chain(was_stopped.then(|| Event::new(None, EventKind::Interrupted))).collect()
}

/// Reads each chat's history from where it last stopped. Its calls block.
pub struct Reader {
    pub base: Arc<Base>,
}

impl Reader {
    /// The chat's vitals and unfinished subagents. The stored summary is used if the chat's state
    /// and `sources` have not changed, and otherwise the new events are read.
    pub fn summary_of(
        &self,
        chat: &Chat,
        state: &SessionState,
        sources: &[Source],
    ) -> Result<ReadingSummary> {
        match ReadingSummary::load(self.base.store(), &chat.id, &state.mark.generation) {
            Some(summary) if summary.stamp == stamp_of(state, sources) => Ok(summary),

            _ => self.read_sources(chat, state, sources).map(|reading| reading.summary),
        }
    }

    /// Brings the reading of the generation in `state` up to date, and returns it.
    pub fn read(&self, chat: &Chat, state: &SessionState) -> Result<Reading> {
        let listed =
            chat.runtime.history().map(|history| history.sources_of(chat.key())).transpose()?;
        let mut sources = listed.unwrap_or_default().sources;
        sources.retain(|source| source.generation == state.mark.generation);
        self.read_sources(chat, state, &sources)
    }

    fn read_sources(
        &self,
        chat: &Chat,
        state: &SessionState,
        sources: &[Source],
    ) -> Result<Reading> {
        let generation = &state.mark.generation;
        let stamp = stamp_of(state, sources);
        let mut reading =
            Reading::load(self.base.store(), &chat.id, generation).unwrap_or_default();
        if reading.summary.stamp == stamp {
            return Ok(reading);
        }
        reading.is_personal = state.personal;
        let last_wake = LastWake::load(self.base.store(), &chat.id)?;
        match chat.runtime.history() {
            Some(history) => reading.advance(&*history, Some(sources), last_wake.as_ref())?,
            None => self.infer_compactions(chat, state, &mut reading.summary),
        }
        for event in unrecorded(state, &reading.summary.vitals, last_wake.as_ref()) {
            reading.summary.vitals.add(&event);
            observe(&mut reading.observed, &event, last_wake.as_ref());
        }
        let goal = state.goal.as_deref().map(|goal| redact(goal).into_owned());
        if goal != reading.goal {
            reading.observed.add(&Event::new(None, EventKind::Goal(goal.clone())));
            reading.goal = goal;
        }
        reading.summary.workers = reading.workers(state);
        reading.summary.stamp = stamp;
        if !self.base.store().is_read_only() {
            // A person's own sessions come and go without a reset that would delete their readings,
            // so mark such a reading to expire.
            let closed_at = state.personal.then(|| self.base.now());
            self.base
                .store()
                .note(|changes| reading.save(changes, &chat.id, generation, closed_at))?;
        }
        Ok(reading)
    }

    fn infer_compactions(&self, chat: &Chat, state: &SessionState, summary: &mut ReadingSummary) {
        let tokens = state.context_tokens.filter(|_| state.compactions.is_none());
        if let Some(percent) =
            tokens.and_then(|tokens| Fill::of_tokens(tokens, state.context_window, 0).percent)
        {
            let limits = self.base.limits_of(chat);
            summary.inferred = summary.inferred.followed_by(percent, limits);
            summary.vitals.compactions = summary.inferred.compactions;
        }
    }

    /// Reads a generation that has ended, up to its last event. `known` lists its sources, in case
    /// the stored reading is gone.
    pub fn read_ended(&self, chat: &Chat, generation: &str, known: &[Tracked]) -> Result<Reading> {
        let mut reading =
            Reading::load(self.base.store(), &chat.id, generation).unwrap_or_default();
        if let Some(history) = chat.runtime.history() {
            let known: Vec<_> = known.iter().map(|known| known.source.clone()).collect();
            let last_wake = LastWake::load(self.base.store(), &chat.id)?;
            reading.advance(&*history, Some(&known), last_wake.as_ref())?;
            reading.advance(&*history, None, last_wake.as_ref())?;
        }
        Ok(reading)
    }

    /// The conversation in `sources` as redacted text of at most about `bytes`.
    pub fn transcript(&self, chat: &Chat, sources: &[Tracked], bytes: usize) -> Result<String> {
        let mut excerpt = Excerpt::new(bytes);
        self.read_whole(chat, sources, &mut excerpt, Excerpt::next_source)?;
        Ok(excerpt.into_text())
    }

    /// Reads `sources` from their start and passes every event to `sink`, with secrets masked.
    /// `before_each` is called before each source.
    pub fn read_whole<S: EventSink>(
        &self,
        chat: &Chat,
        sources: &[Tracked],
        sink: &mut S,
        before_each: impl Fn(&mut S),
    ) -> Result<()> {
        let Some(history) = chat.runtime.history() else { return Ok(()) };
        for known in sources {
            before_each(sink);
            match history.read(&known.source, &Cursor::default(), &mut Redacting(sink)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The model provider that `sources` last ran on, or `None` if it is unknown or they disagree.
    /// It blocks.
    pub fn provider(&self, chat: &Chat, sources: &[Tracked]) -> Option<String> {
        let history = chat.runtime.history()?;
        let mut each = sources.iter().filter_map(|known| history.provider(&known.source));
        each.next().filter(|first| each.all(|other| other == *first))
    }
}
