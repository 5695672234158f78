//! What has been read of one generation of a chat.

use serde::{Deserialize, Serialize};
use warden_core::policy::Fill;
use warden_core::{
    Cursor, Error, ErrorKind, Event, EventKind, EventSink, History, Prompt, Result, SessionState,
    Source, Timestamp, Vitals,
};
use warden_extract::redact_event;
use warden_memory::Observed;

use super::last_wake::LastWake;
use super::worker::Worker;
use crate::base::ChatId;
use crate::base::store::{Changes, Json, Sql, Store};

/// The version of the stored readings. Increase it when events are read or folded in a new way, so
/// that the sources are read again.
pub const VERSION: u32 = 3;

/// The state that has been built from one generation's events, and the cursors that say how far its
/// sources have been read.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reading {
    #[serde(rename = "glance")]
    pub summary: ReadingSummary,
    pub observed: Observed,
    /// The generation's sources. A source stays here after the runtime stops listing it, for
    /// example when a backend session is replaced.
    pub sources: Vec<Tracked>,
    /// Whether this is a person's own session. Its messages are never replayed, so their unmasked
    /// text does not have to be kept.
    #[serde(default)]
    pub(super) is_personal: bool,
    /// The goal that the chat's state last showed.
    #[serde(default)]
    pub(super) goal: Option<String>,
    #[serde(default)]
    version: u32,
}

/// The small part of a reading, which is all that a pass needs of a chat that has not changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ReadingSummary {
    pub(super) stamp: u64,
    pub vitals: Vitals,
    /// The subagents that have not finished.
    pub workers: Vec<Worker>,
    /// The context's last fill level and the number of compactions inferred from drops in it, for a
    /// runtime that does not record compactions.
    pub(super) inferred: Fill,
    /// A source that has damaged lines and no readable event, if there is one.
    unintelligible: Option<Source>,
}

/// A source of a chat, and how far it has been read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracked {
    pub source: Source,
    pub cursor: Cursor,
    has_events: bool,
    worker: Worker,
}

impl ReadingSummary {
    /// Fails if one of the chat's sources has only damaged lines, because a verdict must not be
    /// based on a history that we cannot understand.
    pub fn ensure_intelligible(&self) -> Result<()> {
        let Some(source) = &self.unintelligible else { return Ok(()) };
        let path = source.path.clone().unwrap_or_else(|| source.name.clone().into());
        let error = Error::invalid(
            &path,
            format!("no message can be read in this transcript of {}", source.session),
        );
        Err(error.remedy("Repair the file, or give the chat a new session. For a gateway's chat, `session-warden rotate` does that"))
    }
}

impl Reading {
    /// Erases the conversation's text from this reading. The cursors are kept, so the text is not
    /// read again.
    pub fn forget_words(&mut self) {
        (self.observed, self.goal) = Default::default();
        self.summary.vitals.forget_words();
        let workers = self.sources.iter_mut().map(|known| &mut known.worker);
        workers.chain(&mut self.summary.workers).for_each(Worker::forget_label);
    }

    /// Reads the new events in the `listed` sources, or in all known sources if `listed` is `None`.
    pub(super) fn advance(
        &mut self,
        history: &dyn History,
        listed: Option<&[Source]>,
        last_wake: Option<&LastWake>,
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
            // The events that a replaced source has already contributed cannot be subtracted, so
            // read everything again.
            (self.summary, self.observed, self.goal) = Default::default();
            self.sources.iter_mut().for_each(|known| {
                (known.cursor, known.has_events, known.worker) = Default::default()
            });
            self.read(history, &vec![true; changed.len()], last_wake)?;
        }
        Ok(())
    }

    pub(super) fn workers(&self, state: &SessionState) -> Vec<Worker> {
        if state.one_shot {
            return vec![Worker::joined(self.sources.iter().map(|known| &known.worker), state)];
        }
        let named = |known: &Tracked| {
            let mut worker = known.worker.clone();
            let file = known.source.name.rsplit('/').next();
            worker.id = file.unwrap_or_default().trim_end_matches(".jsonl").to_owned();
            worker
        };
        let unfinished = |known: &&Tracked| known.worker.is_unfinished_subagent_of(state);
        self.sources.iter().filter(unfinished).map(named).collect()
    }

    /// Reads the new events of the sources whose flag in `which` is set. Returns true, and stops,
    /// if a source turns out to have been replaced.
    fn read(
        &mut self,
        history: &dyn History,
        which: &[bool],
        last_wake: Option<&LastWake>,
    ) -> Result<bool> {
        for (known, _) in self.sources.iter_mut().zip(which).filter(|(_, chosen)| **chosen) {
            let damaged_before = self.summary.vitals.damaged;
            let mut fold = Fold {
                summary: &mut self.summary,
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
                // A runtime may delete a file at any time, so a missing source is not an error.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
            known.has_events |= fold.saw_event;
            if known.has_events {
                self.summary.unintelligible.take_if(|source| source.id == known.source.id);
            } else if self.summary.vitals.damaged > damaged_before {
                self.summary.unintelligible = Some(known.source.clone());
            }
        }
        Ok(false)
    }
}

/// An event sink that masks the secrets in each event and adds it to a reading.
struct Fold<'a> {
    summary: &'a mut ReadingSummary,
    observed: &'a mut Observed,
    worker: &'a mut Worker,
    last_wake: Option<&'a LastWake>,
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
        self.summary.vitals.add(&event);
        observe(self.observed, &event, self.last_wake);
        self.worker.add(&event);
    }

    fn damaged(&mut self) {
        self.summary.vitals.damaged += 1;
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

/// Adds `event` to `observed`. If it is the prompt of `last_wake`, also adds the messages that the
/// wake replayed.
pub fn observe(observed: &mut Observed, event: &Event, last_wake: Option<&LastWake>) {
    observed.add(event);
    if let EventKind::Prompt(prompt) = &event.kind
        && let Some(messages) = last_wake.and_then(|wake| wake.replayed_by(prompt))
    {
        observed.add_replayed(prompt, messages);
    }
}

impl ReadingSummary {
    /// Loads the stored summary of a generation. It is only a cache, so a failure to load it gives
    /// `None`.
    pub fn load(store: &Store, chat: &ChatId, generation: &str) -> Option<Self> {
        let sql = "SELECT glance FROM readings WHERE chat = ? AND generation = ?";
        store.json(sql, (chat.name(), generation)).ok()?
    }
}

impl Reading {
    /// Loads the stored reading of a generation. It is only a cache, so a failure to load it gives
    /// `None`.
    pub fn load(store: &Store, chat: &ChatId, generation: &str) -> Option<Self> {
        let sql = "SELECT reading FROM readings WHERE chat = ? AND generation = ?";
        store.json(sql, (chat.name(), generation)).ok()?
    }

    /// Stores this reading. If `closed_at` is given, the reading is deleted a month after that
    /// time.
    pub fn save(
        &self,
        changes: &Changes<'_>,
        chat: &ChatId,
        generation: &str,
        closed_at: Option<Timestamp>,
    ) -> Sql {
        let closed_at = closed_at.map(Timestamp::as_millisecond);
        let values = (chat.name(), generation, Json(&self.summary), Json(self), closed_at);
        changes.run("REPLACE INTO readings VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }
}
