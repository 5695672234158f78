//! Reads the agents' past turns, on all cores and in bounded memory.

mod turns;
mod work;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

pub use turns::{TEST_TAG, Turn};
use warden_core::time::before;
use warden_core::{
    Cursor, ErrorKind, EventSink, History, Owner, Page, Result, RuntimeId, Source, Timestamp,
};
use warden_host::{blocking, on_every_core};
use warden_supervisor::Supervisor;
pub use work::{Pick, Work};

use crate::Agent;
use crate::run::Run;

/// A source of events, with the agent and session that own it.
#[derive(Clone)]
pub struct OwnedSource {
    history: Arc<dyn History>,
    pub source: Source,
    pub owner: Owner,
    /// The runtime whose history listed the source. The owner may belong to another runtime.
    keeper: RuntimeId,
}

impl OwnedSource {
    pub fn runtime(&self) -> &RuntimeId {
        self.owner.runtime.as_ref().unwrap_or(&self.keeper)
    }

    pub fn is_of(&self, agent: &Agent) -> bool {
        self.owner.agent == agent.profile.agent && self.runtime() == agent.runtime.id()
    }

    pub fn provider(&self) -> Option<String> {
        self.history.provider(&self.source)
    }

    /// Sends all of the source's events to `sink`. A missing source is not an error, because
    /// runtimes may delete their files at any time.
    pub fn read(&self, sink: &mut dyn EventSink) -> Result<()> {
        match self.history.read(&self.source, &Cursor::default(), sink) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

/// Returns the sources that may have events from `since` on, and a message for each error in
/// listing them. This call blocks.
fn find(supervisor: &Supervisor, since: Timestamp) -> (Vec<OwnedSource>, Vec<String>) {
    let mut found = Vec::new();
    let mut faults = Vec::new();
    for runtime in supervisor.runtimes() {
        let Some(history) = runtime.history() else { continue };
        let mut listed = history
            .usage_sources()
            .map_err(|fault| faults.push(fault.to_string()))
            .unwrap_or_default();
        faults.extend(listed.problems.into_iter().map(|problem| problem.message));
        listed.sources.retain(|source| source.modified.is_none_or(|at| at >= since));
        for (owner, source) in
            on_every_core(listed.sources, |source| (history.owner(&source), source))
        {
            match owner {
                Ok(owner) => found.push(OwnedSource {
                    history: history.clone(),
                    source,
                    owner,
                    keeper: runtime.id().clone(),
                }),
                Err(fault) if fault.kind() == ErrorKind::NotFound => {}
                Err(fault) => faults.push(fault.to_string()),
            }
        }
    }
    (found, faults)
}

/// Reads the turns in `period`, and samples them separately for each name that `sources` are paired
/// with. Also returns a message for each source that could not be read. This call blocks.
fn sample(
    sources: &[(String, OwnedSource)],
    period: &RangeInclusive<Timestamp>,
    pick: Pick,
    room: usize,
) -> (BTreeMap<String, Work>, Vec<String>) {
    let sampler =
        |(name, _): &(String, _)| (name.clone(), Mutex::new(work::Sampler::new(pick, room)));
    let samplers: BTreeMap<_, _> = sources.iter().map(sampler).collect();
    let mut faults = Vec::new();
    for is_backends in [true, false] {
        let part = sources.iter().filter(|(_, found)| found.owner.runtime.is_some() == is_backends);
        let read = on_every_core(part.collect(), |(name, found)| {
            let mut turns =
                turns::Turns::new(Page::short_id(&found.owner.session), |turn: Turn| {
                    if turn.ended >= *period.start() && turn.began <= *period.end() {
                        samplers[name]
                            .lock()
                            .unwrap_or_else(PoisonError::into_inner)
                            .add(turn, is_backends);
                    }
                });
            found.read(&mut turns).map(|()| turns.finish())
        });
        faults.extend(read.into_iter().filter_map(Result::err).map(|fault| fault.to_string()));
    }
    let work = |(name, sampler): (_, Mutex<work::Sampler>)| {
        (name, sampler.into_inner().unwrap_or_else(PoisonError::into_inner).into_work())
    };
    (samplers.into_iter().map(work).collect(), faults)
}

impl Run<'_> {
    pub async fn sources(&self, window: Duration) -> Vec<OwnedSource> {
        let supervisor = self.supervisor.clone();
        let since = before(self.began, window);
        let (found, faults) = blocking(move || find(&supervisor, since)).await;
        faults.iter().for_each(|fault| self.problem("the history", fault));
        found
    }

    /// Whether the model may be shown `page`, given the provider that the page's chat ran on.
    pub fn may_show(&self, page: &Page) -> bool {
        self.supervisor.model_may_read(page.fields.get("provider").map(String::as_str))
    }

    /// Whether the model may be shown the files of `agent`. Unless the model may read everything,
    /// one of the agent's chats must already have shown them to the same provider. For an agent
    /// with no answered chat, the provider in its config decides. This call blocks.
    pub fn may_show_agent(&self, agent: &Agent) -> bool {
        if self.supervisor.model_may_read(None) {
            return true;
        }
        let mut sources =
            self.all_sources.get_or_init(|| find(self.supervisor, Timestamp::MIN).0).clone();
        sources.retain(|found| found.is_of(agent));
        sources.sort_by_key(|found| std::cmp::Reverse(found.source.modified));
        let mut providers = sources.iter().filter_map(OwnedSource::provider).peekable();
        let configured =
            || agent.runtime.models()?.provider_of(&agent.profile.agent, agent.models().first()?);
        match providers.peek() {
            Some(_) => providers.any(|own| self.supervisor.model_may_read(Some(&own))),
            None => self.supervisor.model_may_read(configured().as_deref()),
        }
    }

    /// Samples the turns of the last `window` from the `sources` that the model may be shown, in at
    /// most `room` bytes for each name. The result is journalled, so a run reads its sources only
    /// once.
    pub async fn work(
        &self,
        mut sources: Vec<(String, OwnedSource)>,
        window: Duration,
        pick: Pick,
        room: usize,
    ) -> Result<BTreeMap<String, Work>> {
        let period = before(self.began, window)..=self.began;
        sources.retain(|(_, found)| found.source.modified.is_none_or(|at| at >= *period.start()));
        let read = async {
            self.log(&format!("reads {} transcripts", sources.len()));
            let supervisor = self.supervisor.clone();
            Ok(blocking(move || {
                sources.retain(|(_, found)| supervisor.model_may_read(found.provider().as_deref()));
                sample(&sources, &period, pick, room)
            })
            .await)
        };
        let (work, faults) = self.journal.once("work", read).await?;
        faults.iter().for_each(|fault| self.problem("the history", fault));
        Ok(work)
    }
}

/// Pairs each of the `sources` with the name of its agent, and drops those that belong to none of
/// `agents`.
pub fn by_agent(sources: &[OwnedSource], agents: &[Agent]) -> Vec<(String, OwnedSource)> {
    let named = |found: &OwnedSource| {
        Some((agents.iter().find(|agent| found.is_of(agent))?.name.clone(), found.clone()))
    };
    sources.iter().filter_map(named).collect()
}
