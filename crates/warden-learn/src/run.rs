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

/// The journal step that holds a run's results so far. If the run never finishes, the next run
/// reports them in its digest.
const SO_FAR: &str = "so far";

/// The options for one run of a task.
#[derive(Clone, Debug, Default)]
pub struct Asked {
    /// The only agent to run the task for, if any.
    pub agent: Option<String>,
    /// The id of the only scorecard task to run, if any.
    pub task: Option<String>,
    /// Whether to generate the agent's eval cases instead of running them.
    pub generate: bool,
    /// Whether this is a dry run, which writes no files and sends no digest.
    pub dry_run: bool,
}

/// The results of one run of a task.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    /// One line of summary for each agent or session.
    pub summary: Vec<String>,
    /// The details behind each line of `summary`, as JSON.
    pub results: Vec<Value>,
    /// The files and pages that were written, or that a dry run would have written.
    pub writes: Vec<String>,
    /// The errors that the run skipped over without stopping.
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

/// The context and the accumulated results of one run of a task.
pub struct Run<'a> {
    pub learning: &'a Learning,
    pub supervisor: &'a Supervisor,
    pub task: Task,
    pub asked: &'a Asked,
    pub journal: Journal,
    /// When the run first began, which is the end of the period that it looks at.
    pub began: Timestamp,
    /// The local date of `began`, as `YYYY-MM-DD`.
    pub day: String,
    /// Every source of every runtime, whatever its age. The list is built on first use.
    pub all_sources: std::sync::OnceLock<Vec<crate::gather::OwnedSource>>,
    outcome: Mutex<Outcome>,
}

impl Learning {
    /// Runs `task`, or resumes an interrupted run of it. The caller must hold the job's lock.
    pub async fn run(&self, task: Task, supervisor: &Supervisor, asked: &Asked) -> Result<Outcome> {
        if !supervisor.has_model() && task != Task::Dream {
            let remedy =
                "Put `claude` on PATH or set summary_provider to api, and leave summary_model on";
            return Err(Error::new(ErrorKind::NotFound, "no model is available").remedy(remedy));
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
            run.log(&format!("continues the run of {}", to_the_second(began)));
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

    /// Logs the `error` that stopped the run, and returns the error to report. The journal is kept
    /// for resuming only if the error is retryable.
    fn stopped_by(&self, error: Error) -> Error {
        self.log(&format!("stopped: {error}"));
        if !error.is_retryable() {
            return self.journal.close().err().unwrap_or(error);
        }
        let name = self.task.name();
        let stopped = Error::new(error.kind(), format!("{name} stopped, as {error}"));
        if self.asked.dry_run { stopped } else { stopped.remedy("The next run goes on from there") }
    }

    /// Writes `text` to the main log, which a terminal shows as progress. Except in a dry run, it
    /// also goes to the task's own log file.
    pub fn log(&self, text: &str) {
        let name = self.task.short_name();
        let text = one_line(&redact(text), 1000);
        tracing::info!("{} {text}", name.to_uppercase());
        if !self.asked.dry_run {
            let line = format!("[{}] {text}\n", to_the_second(self.supervisor.now()));
            let _ = files::append(&self.learning.state.join(format!("{name}.log")), &line);
        }
    }

    /// Iterates over `items`, and logs each item's name and position as progress.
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

    /// Records an error in `result` as a problem and returns `None`, so that one agent's failure
    /// does not hold up the others. A `Busy` error is returned instead, because it stops the run.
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

    /// Returns the task's subfolder of the state folder.
    pub fn folder(&self) -> PathBuf {
        self.learning.state.join(self.task.short_name())
    }

    /// Adds `path` to the outcome's list of writes, and returns whether to really write it, which
    /// is false in a dry run.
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

    /// Sends the run's one alert, made of the `title`, the results, the problems and the `advice`.
    /// Sends nothing in a dry run, if `is_wanted` is false, or if there is nothing to report.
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
