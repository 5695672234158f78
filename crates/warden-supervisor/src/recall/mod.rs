//! Full-text search of the conversations in the runtimes' transcripts and in our archives.
//!
//! The index is only a copy. It is updated from its sources before each search, and is rebuilt if
//! it is missing or damaged.

mod index;
mod intake;
mod passages;
mod ranking;

use std::path::PathBuf;
use std::sync::Arc;

use warden_core::{Error, ErrorKind, Problem, Result, RuntimeId, Timestamp};
use warden_host::{Lock, files};

use self::index::Index;
use crate::archives::{Archives, Origin};
use crate::base::{Base, Progress};

/// The index's file name. The index can be rebuilt, so a new schema gets a new file name instead of
/// a migration.
const FILE: &str = "recall-1.sqlite";

/// A message, or a part of a long one, with its secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Said {
    /// The id to pass to [`Wanted::Around`]. It is valid until the index is rebuilt.
    pub id: String,
    /// When the message was written, if that is known.
    pub at: Option<Timestamp>,
    /// Who wrote the message: `user`, `assistant`, `agent` for another agent, `note`, or a guest's
    /// label.
    pub speaker: String,
    /// The message's text.
    pub text: String,
    /// The chat, session or file of notes that the message came from.
    pub origin: Origin,
}

/// What a [`Search`] looks for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Wanted<'a> {
    /// The messages that best answer this question, best first. The question can be any text.
    Answers(&'a str),
    /// The message with this id, and those before and after it, in order.
    Around(&'a str),
}

/// The parameters of a search of past conversations.
#[non_exhaustive]
pub struct Search<'a> {
    /// What to find.
    pub wanted: Wanted<'a>,
    /// The most messages to return.
    pub limit: usize,
    /// If set, older messages are not returned as answers.
    pub since: Option<Timestamp>,
    /// If set, only this runtime is searched.
    pub runtime: Option<RuntimeId>,
    /// Decides whether the searcher may see the messages from a given origin.
    pub may_see: &'a dyn Fn(&Origin) -> bool,
    /// Folders of daily notes to search as well, each with its agent's name. Notes are not searched
    /// if `runtime` is set.
    pub notes: Vec<(String, PathBuf)>,
}

impl<'a> Search<'a> {
    /// Creates a search that returns up to ten messages, with no filters.
    pub fn new(wanted: Wanted<'a>) -> Self {
        Self {
            wanted,
            limit: 10,
            since: None,
            runtime: None,
            may_see: &|_| true,
            notes: Vec::new(),
        }
    }
}

/// What a search found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Recalled {
    /// The messages that were found.
    pub messages: Vec<Said>,
    /// What could not be read, and so was not searched.
    pub problems: Vec<Problem>,
}

/// Maintains the full-text index of all conversations, and searches it.
pub struct Recall {
    pub base: Arc<Base>,
    pub archives: Arc<Archives>,
}

impl Recall {
    /// Brings the index up to date, and searches it. It blocks, and calls no model. See
    /// `Supervisor::recall`.
    pub fn search(
        &self,
        search: &Search<'_>,
        mut on_progress: impl FnMut(Progress),
    ) -> Result<Recalled> {
        self.with_index(|index| {
            let (mut sources, problems) = self.take_in(index, search, &mut on_progress)?;
            sources.retain(|_, known| {
                let origin = &known.origin;
                search.runtime.as_ref().is_none_or(|only| origin.runtime.as_ref() == Some(only))
                    && (search.may_see)(origin)
            });
            let messages = match search.wanted {
                Wanted::Answers(question) => ranking::best(index, &sources, question, search)?,
                Wanted::Around(id) => ranking::around(index, &sources, id, search.limit)?,
            };
            Ok(Recalled { messages, problems })
        })
    }

    /// Removes from the index everything whose source no longer exists. Does nothing if there is no
    /// index. It blocks.
    pub fn prune_index(&self) -> Result<()> {
        match self.index_file().is_some() {
            true => self.with_index(|index| self.remove_missing_sources(index)),
            false => Ok(()),
        }
    }

    /// The file of the index, if there is one.
    pub fn index_file(&self) -> Option<PathBuf> {
        self.base.path(FILE).filter(|path| path.exists())
    }

    /// Whether the index has text from an origin that `is_wanted`. If it cannot be read, it may have. It
    /// blocks.
    pub fn may_have(&self, is_wanted: impl Fn(&Origin) -> bool) -> bool {
        let has_it =
            |index: &Index| Ok(index.sources()?.values().any(|own| is_wanted(&own.origin)));
        self.index_file().is_some() && self.with_index(has_it).unwrap_or(true)
    }

    /// Deletes the index's file, if there is one. It blocks.
    pub fn delete_index(&self) -> Result<()> {
        let Some(path) = self.index_file() else { return Ok(()) };
        let _alone = Lock::take(&path.with_extension("lock"))?;
        delete(&path)
    }

    /// Locks and opens the index, and runs `work` on it. After any error but a full disk, the index
    /// is deleted and `work` is tried once more on an empty one.
    fn with_index<T>(&self, mut work: impl FnMut(&Index) -> rusqlite::Result<T>) -> Result<T> {
        let path = self.base.path(FILE);
        let _alone =
            path.as_ref().map(|path| Lock::take(&path.with_extension("lock"))).transpose()?;
        let mut attempt = || {
            // Create the file ourselves, because SQLite would make it readable by everyone.
            path.iter().for_each(|path| _ = files::claim(path));
            work(&Index::open(path.as_deref())?)
        };
        let mut outcome = attempt();
        if let (Err(error), Some(path)) = (&outcome, &path)
            && error.sqlite_error_code() != Some(rusqlite::ErrorCode::DiskFull)
        {
            delete(path)?;
            outcome = attempt();
        }
        outcome
            .map_err(|error| Error::caused_by(ErrorKind::Io, error).at(&path.unwrap_or_default()))
    }
}

fn delete(index: &std::path::Path) -> Result<()> {
    files::remove(&index.with_extension("sqlite-journal")).and(files::remove(index)).map(drop)
}
