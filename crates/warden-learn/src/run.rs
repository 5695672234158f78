//! One run of a task: its log, what it writes, and its digest.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use warden_core::text::one_line;
use warden_core::time::to_the_second;
use warden_core::{Error, ErrorKind, Page, Result, Timestamp};
use warden_extract::redact;
use warden_host::files;
use warden_supervisor::Supervisor;

use crate::journal::Journal;
use crate::{Learning, Task};

/// The step that holds a run's results, for the digest of the next if it sends none itself.
const SO_FAR: &str = "so far";

/// What a run is narrowed to.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    /// One agent.
    pub agent: Option<String>,
    /// One of the scorecard's tasks.
    pub task: Option<String>,
    /// Whether the agent's cases are to be written, and not tried.
    pub generate: bool,
    /// Whether nothing is to be written or sent.
    pub dry_run: bool,
}

/// What came of a run.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// A line for each agent or session.
    pub summary: Vec<String>,
    /// The same with its details.
    pub results: Vec<Value>,
    /// The files and pages that were written, or would be.
    pub writes: Vec<String>,
    /// What failed, and was passed over.
    pub problems: Vec<String>,
    /// The report or the drafts, in Markdown.
    pub text: String,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problems = self
            .problems
            .first()
            .map(|first| format!("problems: {}, such as {first}", self.problems.len()));
        let parts: Vec<_> = problems.into_iter().chain(self.summary.clone()).collect();
        f.write_str(&if parts.is_empty() {
            "there was nothing to do".into()
        } else {
            parts.join("; ")
        })
    }
}

pub struct Run<'a> {
    pub learning: &'a Learning,
    pub supervisor: &'a Supervisor,
    pub task: Task,
    pub asked: &'a Asked,
    pub journal: Journal,
    /// The end of the time that it looks at.
    pub began: Timestamp,
    /// The day of that, as `YYYY-MM-DD`.
    pub day: String,
    /// The sources of all time, once they have been needed.
    pub all_sources: std::sync::OnceLock<Vec<crate::gather::Found>>,
    outcome: Mutex<Outcome>,
}

impl Learning {
    /// Runs `task`, or takes up a run of it that was cut short. The caller holds the job's lock.
    pub async fn run(&self, task: Task, supervisor: &Supervisor, asked: &Asked) -> Result<Outcome> {
        if !supervisor.has_model() && task != Task::Dream {
            let remedy =
                "Put `claude` on PATH or set summary_provider to api, and leave summary_model on";
            return Err(Error::new(ErrorKind::NotFound, "no model is at hand").remedy(remedy));
        }
        let journal = Journal::of(self, task, asked);
        let now = supervisor.now();
        let earlier: Option<(String, Vec<String>)> = journal.recall(SO_FAR);
        let is_resumed = journal.unfinished_since(now).is_some();
        let began = journal.begin(now)?;
        let day = supervisor.time_zone().to_datetime(began).date().to_string();
        let run = Run {
            learning: self,
            supervisor,
            task,
            asked,
            journal,
            began,
            day,
            all_sources: Default::default(),
            outcome: Mutex::default(),
        };
        if is_resumed {
            run.log(&format!("takes up the run of {}", to_the_second(began)));
        } else if let Some((day, summary)) = earlier {
            let done = format!("it was never finished, and got this far: {}", summary.join("; "));
            run.problem(&format!("the run of {day}"), done);
        }
        let done = match task {
            Task::Snapshot => run.snapshot().await,
            Task::Dream => run.dream().await,
            Task::Reflect => run.reflect().await,
            Task::Harvest => run.harvest().await,
            Task::Scorecard => run.scorecard().await,
            Task::Review => run.review().await,
            Task::Evals if asked.generate => run.generate_cases().await,
            Task::Evals => run.evals().await,
        };
        let delivered = if asked.dry_run { Ok(()) } else { supervisor.deliver_pages().await };
        match done {
            Ok(()) => run.journal.close().and(delivered).map(|()| run.outcome().clone()),
            Err(error) => Err(run.stopped_by(error)),
        }
    }
}

impl Run<'_> {
    pub fn outcome(&self) -> MutexGuard<'_, Outcome> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn stopped_by(&self, error: Error) -> Error {
        self.log(&format!("stopped: {error}"));
        if !error.is_retryable() {
            return self.journal.close().err().unwrap_or(error);
        }
        let name = self.task.name();
        let stopped = Error::new(error.kind(), format!("{name} stopped, as {error}"));
        if self.asked.dry_run { stopped } else { stopped.remedy("The next run goes on from there") }
    }

    /// To the main log, which is the progress at a terminal, and to the task's own.
    pub fn log(&self, text: &str) {
        let name = self.task.short_name();
        let text = one_line(&redact(text), 1000);
        tracing::info!("{} {text}", name.to_uppercase());
        if !self.asked.dry_run {
            let line = format!("[{}] {text}\n", to_the_second(self.supervisor.now()));
            let _ = files::append(&self.learning.state.join(format!("{name}.log")), &line);
        }
    }

    /// Tells of the turn of each of `items`.
    pub fn each<'i, T>(
        &'i self,
        items: &'i [T],
        name: impl Fn(&T) -> &str + 'i,
    ) -> impl Iterator<Item = &'i T> {
        items.iter().enumerate().map(move |(at, item)| {
            self.log(&format!("{} ({} of {})", name(item), at + 1, items.len()));
            item
        })
    }

    pub fn problem(&self, about: &str, cause: impl fmt::Display) {
        let text = one_line(&redact(&format!("{about}: {cause}")), 500);
        self.log(&format!("ERROR {text}"));
        self.outcome().problems.push(text);
    }

    /// One agent's fault holds up no other, unless it is one that stops the run.
    pub fn or_problem<T>(&self, about: &str, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.kind() != ErrorKind::Busy => self.problem(about, error),
            result => return result.map(Some),
        }
        Ok(None)
    }

    pub fn result(&self, line: String, details: Value) {
        self.log(&line);
        let mut outcome = self.outcome();
        outcome.summary.push(line);
        outcome.results.push(details);
        let _ = self.journal.note(SO_FAR, (&self.day, &outcome.summary));
    }

    /// The task's folder in the state folder.
    pub fn folder(&self) -> PathBuf {
        self.learning.state.join(self.task.short_name())
    }

    /// Notes that `path` is written, and returns whether that is to happen for real.
    pub fn may_write(&self, path: &Path) -> bool {
        self.outcome().writes.push(path.display().to_string());
        !self.asked.dry_run
    }

    pub fn write(&self, path: &Path, text: &str) -> Result<()> {
        self.may_write(path).then(|| files::write(path, text.as_bytes())).transpose().map(drop)
    }

    pub fn page(&self, page: &Page) -> Result<()> {
        let is_real = self.may_write(Path::new(&format!("the page {}", page.slug)));
        is_real.then(|| self.supervisor.queue_page(page)).transpose().map(drop)
    }

    /// Sends the run's one message: the `title`, the results, the problems and the `advice`.
    pub async fn digest(&self, is_wanted: bool, title: &str, advice: &str) -> Result<()> {
        let Outcome { summary, problems, .. } = self.outcome().clone();
        let problems = problems.iter().map(|problem| format!("Problem with {problem}"));
        let lines: Vec<_> = summary.into_iter().chain(problems).collect();
        if !is_wanted || self.asked.dry_run || lines.is_empty() {
            return Ok(());
        }
        let text = format!("{title}, {}\n{}\n{advice}", self.day, lines.join("\n"));
        let sent =
            self.supervisor.raise(self.task.name(), "digest", text.trim_end(), Duration::ZERO);
        self.journal.once("digest", sent).await
    }
}
