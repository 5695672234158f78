//! Reading what is new in every source, on every core.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use warden_burn::{Payer, Tokens};
use warden_core::{
    Cursor, ErrorKind, Event, EventKind, EventSink, History, Owner, Problem, Result, Runtime,
    RuntimeId, Source, Timestamp, Usage, Wants,
};
use warden_host::on_every_core;

use super::call::Call;
use super::id_of;
use super::writing::{Batch, Position};
use crate::Supervisor;

/// No window is a hundredth of this, so a larger count is damage.
const MOST_IN_A_CALL: u64 = 1_000_000_000;
const MOST_IN_A_COUNTER: u64 = 1_000_000_000_000_000;
/// A huge source is handed on in parts of this many calls.
const PART: usize = 256;
/// So many parts may wait, so that the readers go on during a commit.
const WAITING: usize = 512;
/// Each commit rewrites much of the index of calls, and what waits for one takes memory.
const BATCH: usize = 60_000;

/// How many times `BATCH` and `WAITING` a reading of so many sources gets. It has a larger index
/// to rewrite, so it commits less often, as far as memory allows.
fn scale_for(sources: usize) -> usize {
    (1 + sources / 5000).min(4)
}

/// How far a reading has got.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// The sources that have been read.
    pub done: usize,
    /// All that have something new.
    pub total: usize,
}

/// What a reading met with.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metered {
    /// The broken lines and impossible counts in the sources that are still there, and recent enough.
    pub skipped: u64,
    /// How many sources have something new, and were too old to be read.
    pub left_unread: usize,
    /// What could not be read, and so is missing from the ledger.
    pub problems: Vec<Problem>,
}

struct Job<'a> {
    history: &'a dyn History,
    runtime: &'a str,
    source: Source,
    id: i64,
    from: Position,
}

impl Supervisor {
    /// Brings the ledger up to date for the time from `since` on, newest sources first. It blocks.
    pub fn meter(&self, since: Timestamp, on_progress: impl FnMut(Progress)) -> Result<Metered> {
        self.meter_in(self.runtimes().iter(), since, on_progress)
    }

    pub(crate) fn meter_in<'a>(
        &self,
        runtimes: impl Iterator<Item = &'a Arc<dyn Runtime>>,
        since: Timestamp,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Metered> {
        let (ledger, mut metered, mut jobs) = (self.ledger()?, Metered::default(), Vec::new());

        let histories: Vec<_> =
            runtimes.filter_map(|runtime| Some((runtime.id(), runtime.history()?))).collect();
        if histories.is_empty() {
            return Ok(metered);
        }
        let (file, known) = (ledger.file(), ledger.stamps()?);
        for (runtime, history) in &histories {
            let listed = history
                .usage_sources()
                .map_err(|error| metered.problems.push(Problem::new(None, &error)));
            let listed = listed.unwrap_or_default();
            metered.problems.extend(listed.problems);
            for source in listed.sources {
                let is_recent = source.modified.is_none_or(|at| at >= since);
                let id = id_of(runtime.as_str()).rotate_left(1) ^ id_of(&source.id);
                match known.get(&id) {
                    Some((stamp, skipped)) if *stamp == id_of(&source.stamp) => {
                        metered.skipped += if is_recent { *skipped } else { 0 }
                    }
                    _ if !is_recent => metered.left_unread += 1,
                    found => {
                        let from =
                            found.map(|_| ledger.position(id)).transpose()?.unwrap_or_default();
                        jobs.push(Job {
                            history: &**history,
                            runtime: runtime.as_str(),
                            source,
                            id,
                            from,
                        });
                    }
                }
            }
        }
        drop(known);
        jobs.sort_by_key(|job| std::cmp::Reverse(job.source.modified.unwrap_or(Timestamp::MAX)));

        let scale = scale_for(jobs.len());
        let (sender, receiver) = sync_channel::<Batch>(WAITING * scale);
        let (mut progress, mut batch) = (Progress { done: 0, total: jobs.len() }, Batch::default());
        let faults = std::thread::scope(|scope| {
            let readers = scope.spawn(move || on_every_core(jobs, |job| job.read(&sender).err()));
            // If this fails, the receiver is dropped, and the readers' work goes nowhere.
            for part in receiver {
                progress.done += part.positions.len();
                metered.skipped +=
                    part.positions.iter().map(|(_, position)| position.skipped).sum::<u64>();
                batch.append(part);
                if batch.calls.len() >= BATCH * scale {
                    ledger.write(file, &mut batch)?;
                }
                on_progress(progress);
            }
            ledger
                .write(file, &mut batch)
                .map(|()| readers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        ledger.with(|db| db.execute_batch("PRAGMA shrink_memory"))?;
        // Runtimes delete their files when they please.
        let faults = faults.iter().flatten().filter(|fault| fault.kind() != ErrorKind::NotFound);
        metered.problems.extend(faults.map(|fault| Problem::new(None, fault)));
        Ok(metered)
    }
}

impl Job<'_> {
    fn read(self, to: &SyncSender<Batch>) -> Result<()> {
        let owner = self.history.owner(&self.source)?;
        let mut reader = Reader {
            job: &self,
            owner: &owner,
            to,
            part: Batch::default(),
            skipped: self.from.skipped,
            last_at: None,
        };
        reader.payer(None);
        let cursor =
            self.history.read(&self.source, &Cursor::new(&self.from.cursor), &mut reader)?;
        let position = Position {
            stamp: id_of(&self.source.stamp),
            skipped: reader.skipped,
            cursor: cursor.as_str().to_owned(),
        };
        reader.part.positions.push((self.id, position));
        reader.hand_on();
        Ok(())
    }
}

struct Reader<'a> {
    job: &'a Job<'a>,
    owner: &'a Owner,
    to: &'a SyncSender<Batch>,
    part: Batch,
    skipped: u64,
    last_at: Option<Timestamp>,
}

impl Reader<'_> {
    fn hand_on(&mut self) {
        let _ = self.to.send(std::mem::take(&mut self.part));
    }

    /// A fork holds calls that its parent paid for. The parent's own source has the last word on it.
    fn payer(&mut self, session: Option<&str>) -> i64 {
        let (owner, session) = (self.owner, session.unwrap_or(&self.owner.session));
        let (id, is_own) = (id_of(session), session == owner.session);
        self.part.payers.entry(id).or_insert_with(|| {
            let mut payer = Payer::default();
            payer.runtime =
                owner.runtime.as_ref().map_or(self.job.runtime, RuntimeId::as_str).into();
            payer.agent.clone_from(&owner.agent);
            payer.channel =
                owner.channel.as_deref().filter(|_| is_own).unwrap_or(session).to_owned();
            (payer.project, payer.solo) =
                (owner.folder.as_ref().map(|path| path.to_string_lossy().into()), owner.personal);
            (if is_own { 1 + u8::from(owner.channel.is_some()) } else { 0 }, payer)
        });
        id
    }

    fn call(&mut self, usage: &Usage, count: u64, most: u64) -> Option<Call> {
        let (tokens, at) = (Tokens::from(usage), self.last_at.or(self.job.source.modified));
        if tokens.total() > most || count > most || usage.call_id.is_empty() || at.is_none() {
            self.skipped += 1;
            return None;
        }
        let (payer, model) = (self.payer(usage.payer.as_deref()), id_of(&usage.model));
        self.part.models.entry(model).or_insert_with(|| usage.model.clone());
        let at = at?.as_millisecond();
        // A fork repeats some replies with their usage zeroed, and a failed call has none.
        (tokens.total() > 0).then(|| Call {
            id: id_of(&usage.call_id),
            payer,
            model,
            at,
            count,
            tokens,
            shows_context: false,
        })
    }
}

impl EventSink for Reader<'_> {
    fn wants(&self) -> Wants {
        Wants::USAGE
    }

    fn event(&mut self, event: Event) {
        self.last_at = event.at.or(self.last_at);
        match &event.kind {
            EventKind::Usage(usage) => {
                let Some(call) = self.call(usage, 1, MOST_IN_A_CALL) else { return };
                let call = Call { shows_context: !event.in_subagent, ..call };
                match self.part.calls.last_mut().filter(|last| last.id == call.id) {
                    Some(last) => *last = last.merged(call),
                    None => self.part.calls.push(call),
                }
                if self.part.calls.len() >= PART {
                    self.hand_on();
                }
            }
            EventKind::Counter(counter) => {
                let most =
                    MOST_IN_A_CALL.saturating_mul(counter.calls.max(1)).min(MOST_IN_A_COUNTER);
                let reading = self.call(&counter.usage, counter.calls, most);
                self.part.counters.extend(reading);
            }
            _ => {}
        }
    }

    fn damaged(&mut self) {
        self.skipped += 1;
    }

    /// What was counted stays counted, and is recognised if it comes again.
    fn restart(&mut self) {
        self.skipped = 0;
    }
}

/// The stamp and the skipped lines of each source that has been read.
pub type Stamps = HashMap<i64, (i64, u64)>;
