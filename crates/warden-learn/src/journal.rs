//! Saves the result of each step of a run, so that a resumed run does not repeat work or model
//! calls.

use std::path::PathBuf;
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warden_core::text::unique_name;
use warden_core::time::between;
use warden_core::{Error, Result, Timestamp};
use warden_host::files;

use crate::records::save;
use crate::{Asked, Learning, Task};

pub const FOLDER: &str = "unfinished";
const BEGAN: &str = "began";

pub struct Journal {
    /// The folder with one file for each finished step, or `None` in a dry run.
    folder: Option<PathBuf>,
    /// How long after its start an interrupted run can be resumed.
    patience: Duration,
}

impl Journal {
    /// Returns the journal for `task`. A run that is limited to one agent or one scorecard task has
    /// a separate journal from a full run.
    pub fn of(learning: &Learning, task: Task, asked: &Asked) -> Self {
        let name = unique_name(&format!(
            "{} {:?}",
            task.name(),
            (&asked.agent, &asked.task, asked.generate)
        ));
        let folder = (!asked.dry_run).then(|| learning.state.join(FOLDER).join(name));
        Self { folder, patience: task.patience() }
    }

    /// Returns the start time of an interrupted run, if there is one that can still be resumed.
    pub fn unfinished_since(&self, now: Timestamp) -> Option<Timestamp> {
        self.recall(BEGAN).filter(|began| *began <= now && between(*began, now) < self.patience)
    }

    /// Resumes an interrupted run or starts a new one, and returns its start time. That is earlier
    /// than `now` for a resumed run.
    pub fn begin(&self, now: Timestamp) -> Result<Timestamp> {
        match self.unfinished_since(now) {
            Some(began) => Ok(began),
            None => self.close().and_then(|()| self.note(BEGAN, now)),
        }
    }

    fn path(&self, step: &str) -> Option<PathBuf> {
        Some(self.folder.as_ref()?.join(unique_name(step)))
    }

    pub fn recall<T: DeserializeOwned>(&self, step: &str) -> Option<T> {
        files::read_json(&self.path(step)?)
    }

    pub fn note<T: Serialize>(&self, step: &str, value: T) -> Result<T> {
        self.path(step).map_or(Ok(()), |path| save(&path, &value)).map(|()| value)
    }

    /// Returns the saved result of `step` if there is one. Otherwise awaits `work` and saves its
    /// result.
    pub async fn once<T: Serialize + DeserializeOwned>(
        &self,
        step: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match self.recall(step) {
            Some(known) => Ok(known),
            None => self.note(step, work.await?),
        }
    }

    pub fn close(&self) -> Result<()> {
        let Some(folder) = self.folder.as_ref().filter(|folder| folder.exists()) else {
            return Ok(());
        };
        // Delete the start time first, so that a partly deleted journal is never resumed.
        self.path(BEGAN).iter().try_for_each(|path| files::remove(path).map(drop))?;
        std::fs::remove_dir_all(folder).map_err(|error| Error::io("delete", folder, &error))
    }
}
