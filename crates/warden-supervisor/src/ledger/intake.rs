//! Updates the ledger by reading the new part of every source, in parallel on all cores.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use warden_core::{Cursor, ErrorKind, History, Problem, Result, Runtime, Source, Timestamp};
use warden_host::on_every_core;

use super::reader::CallReader;
use super::writing::{Batch, Position, position_in, stamps_in, write_batch};
use super::{Ledger, id_of};
use crate::base::Progress;

/// How many parts the reader threads may queue for the writer, so that they can keep reading during
/// a commit.
const WAITING: usize = 384;
/// How many calls are collected before a commit. Each commit rewrites much of the index of calls,
/// which favours large batches, but calls that await a commit take memory.
const BATCH: usize = 32_000;

/// What an update of the ledger skipped or could not read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Metered {
    /// The number of broken lines and impossible token counts in the sources that still exist and
    /// are recent enough.
    pub skipped: u64,
    /// How many sources have new content but were too old to be read.
    pub left_unread: usize,
    /// What could not be read, and so is missing from the ledger.
    pub problems: Vec<Problem>,
}

/// The task of reading one source from its stored position.
struct Job<'a> {
    history: &'a dyn History,
    runtime: &'a str,
    source: Source,
    id: i64,
    from: Position,
}

impl Job<'_> {
    fn read(self, to: &SyncSender<Batch>) -> Result<()> {
        let owner = self.history.owner(&self.source)?;
        let mut reader = CallReader::new(self.runtime, &self.source, &owner, &self.from, to);
        let cursor =
            self.history.read(&self.source, &Cursor::new(&self.from.cursor), &mut reader)?;
        reader.finish(self.id, &cursor);
        Ok(())
    }
}

/// The stamp and the number of skipped lines of each source that has been read, by source id.
pub type Stamps = HashMap<i64, (i64, u64)>;

impl Ledger {
    /// Brings the ledger up to date with the sources that changed at or after `since`, newest
    /// first. It blocks.
    pub fn meter(&self, since: Timestamp, on_progress: impl FnMut(Progress)) -> Result<Metered> {
        self.meter_in(self.base.runtimes().iter(), since, on_progress)
    }

    pub fn meter_in<'a>(
        &self,
        runtimes: impl Iterator<Item = &'a Arc<dyn Runtime>>,
        since: Timestamp,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Metered> {
        let ledger = self.store()?;
        let mut metered = Metered::default();
        let mut jobs = Vec::new();

        let histories: Vec<_> =
            runtimes.filter_map(|runtime| Some((runtime.id(), runtime.history()?))).collect();
        if histories.is_empty() {
            return Ok(metered);
        }
        let file = ledger.file();
        let known = stamps_in(ledger)?;
        write_batch(ledger, file, &mut self.own_calls(ledger)?)?;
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
                            found.map(|_| position_in(ledger, id)).transpose()?.unwrap_or_default();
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

        let (sender, receiver) = sync_channel::<Batch>(WAITING);
        let mut progress = Progress { done: 0, total: jobs.len() };
        let mut batch = Batch::default();
        let faults = std::thread::scope(|scope| {
            let readers = scope.spawn(move || on_every_core(jobs, |job| job.read(&sender).err()));
            // If a write below fails, the receiver is dropped, and what the readers send is
            // discarded.
            let nearly_all = progress.total - progress.total / 8;
            for part in receiver {
                let was_done = progress.done;
                progress.done += part.positions.len();
                metered.skipped +=
                    part.positions.iter().map(|(_, position)| position.skipped).sum::<u64>();
                batch.append(part);
                // The last commit cannot overlap with reading, so commit shortly before the end to
                // keep the last one small.
                let is_nearly_done = was_done < nearly_all
                    && progress.done >= nearly_all
                    && batch.calls.len() > BATCH / 4;
                if batch.calls.len() >= BATCH || is_nearly_done {
                    write_batch(ledger, file, &mut batch)?;
                }
                on_progress(progress);
            }
            write_batch(ledger, file, &mut batch)
                .map(|()| readers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        ledger.with(|db| db.execute_batch("PRAGMA shrink_memory"))?;
        // A runtime may delete a file at any time, so a missing source is not a problem.
        let faults = faults.iter().flatten().filter(|fault| fault.kind() != ErrorKind::NotFound);
        metered.problems.extend(faults.map(|fault| Problem::new(None, fault)));
        Ok(metered)
    }
}
