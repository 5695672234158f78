//! Updates the index from its sources. The sources are read in parallel on all cores, and one
//! thread writes.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};

use warden_core::{
    ArchiveFormat, Cursor, Error, ErrorKind, Event, EventKind, EventSink, History, Problem, Result,
    RuntimeId, Source, Timestamp, Wants,
};
use warden_host::{files, on_every_core};

use super::index::{Index, IndexedSource, Sources, id_of};
use super::passages::{self, Passage};
use super::{Recall, Search};
use crate::archives::{Origin, archive};
use crate::base::Progress;
use crate::base::store::Sql;
use crate::notes::date_of;

/// How many steps are sent to the writer at a time, so that a long source is passed on in parts.
const PART: usize = 500;
/// How many parts the reader threads may queue for the writer.
const WAITING: usize = 16;
/// How often indexing commits, so that an interrupted first run can resume from its last commit.
const COMMIT_EVERY: Duration = Duration::from_secs(2);
/// The prefix of the source name of a daily notes file.
const NOTES: &str = "notes ";

/// Where a source's text is stored.
enum Place {
    Transcript(RuntimeId, Arc<dyn History>, Box<Source>),
    /// An archive's folder, and the origin that the history records for it. That origin is used if
    /// the manifest has none.
    Archive(PathBuf, Origin),
    Notes(PathBuf, String),
}

struct Listed {
    name: String,
    stamp: String,
    place: Place,
}

/// A change to one source's passages, which a reader thread sends to the writer.
enum Step {
    Add(Passage),
    Restart,
    Rewind(Timestamp),
    End(Box<(String, Origin, Cursor)>),
}

struct Job {
    number: i64,
    stamp: String,
    place: Place,
    from: Cursor,
}

impl Job {
    fn read(self, formats: &[&dyn ArchiveFormat], to: &SyncSender<(i64, Vec<Step>)>) -> Result<()> {
        let mut reader =
            PassageReader { number: self.number, to, steps: Vec::new(), last_at: None };
        let (origin, cursor) = match self.place {
            Place::Transcript(runtime, history, source) => {
                let owner = history.owner(&source)?;
                // Skip a Claude Code session that a gateway runs. The gateway's own transcript has
                // the same messages, along with their chats and senders.
                let is_another_runtimes = owner.runtime.is_some();
                let read =
                    (!is_another_runtimes).then(|| history.read(&source, &self.from, &mut reader));
                (Origin::of_owner(&runtime, owner), read.transpose()?.unwrap_or_default())
            }
            Place::Archive(folder, recorded) => {
                reader.restart();
                warden_extract::read_transcript(
                    archive::open_archive(&folder)?,
                    formats,
                    &mut reader,
                )
                .map_err(|error| Error::io("read", &folder, &error))?;
                (archive::origin_of(&folder).unwrap_or(recorded), Cursor::default())
            }
            Place::Notes(path, agent) => {
                reader.restart();
                let text = files::read_text(&path)?.unwrap_or_default();
                let at = files::modified(&path);
                let facts = text.lines().filter(|line| !line.starts_with('#'));
                let passages = facts
                    .flat_map(|fact| passages::of_text(at, "note", fact.trim_start_matches("- ")));
                reader.steps.extend(passages.map(Step::Add));
                (
                    Origin { agent, session: path.display().to_string(), ..Origin::default() },
                    Cursor::default(),
                )
            }
        };
        reader.steps.push(Step::End((self.stamp, origin, cursor).into()));
        reader.send_part();
        Ok(())
    }
}

struct PassageReader<'a> {
    number: i64,
    to: &'a SyncSender<(i64, Vec<Step>)>,
    steps: Vec<Step>,
    last_at: Option<Timestamp>,
}

impl PassageReader<'_> {
    fn send_part(&mut self) {
        let _ = self.to.send((self.number, std::mem::take(&mut self.steps)));
    }
}

impl EventSink for PassageReader<'_> {
    fn wants(&self) -> Wants {
        Wants::MESSAGES
    }

    fn event(&mut self, mut event: Event) {
        self.last_at = event.at.or(self.last_at);
        event.at = self.last_at;
        match event.kind {
            EventKind::Rewound(since) => self.steps.push(Step::Rewind(since)),
            _ => self.steps.extend(passages::of_event(event).into_iter().map(Step::Add)),
        }
        if self.steps.len() >= PART {
            self.send_part();
        }
    }

    fn restart(&mut self) {
        self.steps.push(Step::Restart);
    }
}

impl Recall {
    /// Lists every transcript and every archive. If `only` is given, just that runtime's
    /// transcripts are listed, along with every archive.
    fn list_sources(&self, only: Option<&RuntimeId>, problems: &mut Vec<Problem>) -> Vec<Listed> {
        let mut all = Vec::new();
        for runtime in
            self.base.runtimes().iter().filter(|own| only.is_none_or(|only| only == own.id()))
        {
            let Some(history) = runtime.history() else { continue };
            let listed =
                history.usage_sources().map_err(|error| problems.push(Problem::new(None, &error)));
            let mut listed = listed.unwrap_or_default();
            problems.append(&mut listed.problems);
            all.extend(listed.sources.into_iter().filter(|source| !source.is_superseded).map(
                |source| Listed {
                    name: format!("{} {}", runtime.id(), source.id),
                    stamp: source.stamp.clone(),
                    place: Place::Transcript(runtime.id().clone(), history.clone(), source.into()),
                },
            ));
        }
        let archives =
            self.archives.list().map_err(|error| problems.push(Problem::new(None, &error)));
        all.extend(archives.unwrap_or_default().into_iter().filter_map(|folder| {
            let name = folder.display().to_string();
            let stamp = archive::stamp(&folder)?;
            Some(Listed { name, stamp, place: Place::Archive(folder, Origin::default()) })
        }));
        all
    }

    pub(super) fn remove_missing_sources(&self, index: &Index) -> Sql {
        let listed = self.list_sources(None, &mut Vec::new());
        index.run("BEGIN")?;
        drop_unlisted(index, &mut index.sources()?, &listed, None)?;
        index.run("COMMIT")
    }

    /// Brings the index up to date for `search`. Returns the sources that the index then has, and
    /// the problems with those that could not be read.
    pub(super) fn take_in(
        &self,
        index: &Index,
        search: &Search<'_>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Sql<(Sources, Vec<Problem>)> {
        let mut problems = Vec::new();
        let mut known = index.sources()?;
        let mut listed = self.list_sources(search.runtime.as_ref(), &mut problems);
        listed.extend(search.notes.iter().flat_map(|(agent, folder)| notes_in(agent, folder)));
        index.run("BEGIN")?;
        drop_unlisted(index, &mut known, &listed, search.runtime.as_ref())?;
        let jobs = self.plan(index, &mut known, listed)?;

        let formats: Vec<_> =
            self.base.runtimes().iter().filter_map(|own| own.history()?.archive_format()).collect();
        let (sender, receiver) = sync_channel(WAITING);
        let mut progress = Progress { done: 0, total: jobs.len() };
        let mut committed = Instant::now();
        let faults = std::thread::scope(|scope| {
            let read = move |job: Job| job.read(&formats, &sender).err();
            let readers = scope.spawn(move || on_every_core(jobs, read));
            // If a write below fails, the receiver is dropped, and what the readers send is
            // discarded.
            for (number, steps) in receiver {
                let Some(source) = known.get_mut(&number) else { continue };
                progress.done += usize::from(write(index, number, source, steps)?);
                if committed.elapsed() > COMMIT_EVERY {
                    index.run("COMMIT; BEGIN")?;
                    committed = Instant::now();
                }
                on_progress(progress);
            }
            Sql::Ok(readers.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?;
        // A runtime may delete a file at any time, so a missing source is not a problem.
        let faults = faults.iter().flatten().filter(|fault| fault.kind() != ErrorKind::NotFound);
        problems.extend(faults.map(|fault| Problem::new(None, fault)));
        index.run("COMMIT").map(|()| (known, problems))
    }

    /// Returns a job for each of the `listed` sources that is new or has changed, and adds the new
    /// ones to the index.
    fn plan(&self, index: &Index, known: &mut Sources, listed: Vec<Listed>) -> Sql<Vec<Job>> {
        let mut numbers: HashMap<_, _> =
            known.iter().map(|(number, own)| (own.name.clone(), *number)).collect();
        let mut jobs = Vec::new();
        let rotations = OnceCell::new();
        let mut seen = HashSet::new();
        for Listed { name, stamp, mut place } in
            listed.into_iter().filter(|own| seen.insert(own.name.clone()))
        {
            let number = numbers.remove(&name).map_or_else(|| index.add_source(&name), Ok)?;
            let unread = || IndexedSource {
                name,
                stamp: String::new(),
                origin: Origin::default(),
                passages: 0,
            };
            let source = known.entry(number).or_insert_with(unread);
            if source.stamp == stamp {
                continue;
            } else if let Place::Archive(folder, origin) = &mut place {
                let all =
                    rotations.get_or_init(|| self.base.history(None, u32::MAX).unwrap_or_default());
                let record = all.iter().find(|record| record.archive.as_ref() == Some(folder));
                let recorded = record
                    .and_then(|own| Some(Origin::of_chat(&own.chat()?, own.session.as_ref()?)));
                *origin = recorded.unwrap_or_default();
            }
            // An interrupted read can have left passages beyond the stored cursor, so remove them.
            index.remove_from(number, source.passages)?;
            jobs.push(Job { number, stamp, place, from: index.cursor(number)? });
        }
        Ok(jobs)
    }
}

fn notes_in(agent: &str, folder: &Path) -> Vec<Listed> {
    let days = files::walk(folder, 2).into_iter().filter(|path| date_of(path).is_some());
    let listed = |path: PathBuf| {
        let name = format!("{NOTES}{}", path.display());
        let stamp = files::stamp(&path)?;
        Some(Listed { name, stamp, place: Place::Notes(path, agent.to_owned()) })
    };
    days.filter_map(listed).collect()
}

/// Removes the sources that no longer exist from the index. If only the runtime `only` was listed,
/// the sources of other runtimes are kept, because nothing is known about them.
fn drop_unlisted(
    index: &Index,
    known: &mut Sources,
    listed: &[Listed],
    only: Option<&RuntimeId>,
) -> Sql {
    let names: HashSet<_> = listed.iter().map(|own| own.name.as_str()).collect();
    let is_gone = |own: &IndexedSource| match own.name.strip_prefix(NOTES) {
        Some(path) => !Path::new(path).exists(),
        None => {
            !names.contains(&*own.name)
                && only.is_none_or(|only| own.origin.runtime.as_ref() == Some(only))
        }
    };
    known.extract_if(|_, own| is_gone(own)).try_for_each(|(number, _)| index.remove_source(number))
}

/// Applies `steps` to the source `number` in the index. Returns whether they included the end of
/// the source.
fn write(index: &Index, number: i64, source: &mut IndexedSource, steps: Vec<Step>) -> Sql<bool> {
    for step in steps {
        let first_undone = match step {
            Step::Add(passage) => {
                index.add(id_of(number, source.passages), &passage)?;
                source.passages += 1;
                continue;
            }
            Step::End(end) => {
                let cursor;
                (source.stamp, source.origin, cursor) = *end;
                return index.set_source(number, source, &cursor).map(|()| true);
            }
            Step::Restart => Some(0),
            Step::Rewind(since) => index.first_since(number, since)?,
        };
        source.passages = first_undone.unwrap_or(source.passages);
        index.remove_from(number, source.passages)?;
    }
    Ok(false)
}
