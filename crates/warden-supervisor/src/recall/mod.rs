//! Searching all that was said, in the runtimes' transcripts and in our archives.
//!
//! The index is only a copy. It follows its sources before each search, and is made again if it is
//! missing or damaged.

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

/// Another layout would have another name, as the index can be made again.
const FILE: &str = "recall-1.sqlite";

/// A message, or a part of a long one, with its secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Said {
    /// What [`Wanted::Around`] takes. It holds until the index is made again.
    pub id: String,
    /// When it was said.
    pub at: Option<Timestamp>,
    /// `user`, `assistant`, `agent` for another agent, `note`, or a guest's label.
    pub speaker: String,
    /// Its words.
    pub text: String,
    /// Where it was said.
    pub origin: Origin,
}

/// What a [`Search`] is for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Wanted<'a> {
    /// The messages that answer this question best, the best first. Any text will do.
    Answers(&'a str),
    /// The message with this id, and those before and after it, in order.
    Around(&'a str),
}

/// A search of what was said.
#[non_exhaustive]
pub struct Search<'a> {
    /// What to find.
    pub wanted: Wanted<'a>,
    /// The most messages to give.
    pub limit: usize,
    /// Nothing older is an answer.
    pub since: Option<Timestamp>,
    /// The only runtime to look in.
    pub runtime: Option<RuntimeId>,
    /// Whether the searcher may see what was said in a place.
    pub may_see: &'a dyn Fn(&Origin) -> bool,
    /// Folders of daily notes to look in too, each with its agent. A search of one runtime has none.
    pub notes: Vec<(String, PathBuf)>,
}

impl<'a> Search<'a> {
    /// A search for ten messages, from anywhere.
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
    /// The messages.
    pub messages: Vec<Said>,
    /// What could not be read, and so was not searched.
    pub problems: Vec<Problem>,
}

/// Keeps the index of all that was said, and searches it.
pub struct Recall {
    pub base: Arc<Base>,
    pub archives: Arc<Archives>,
}

impl Recall {
    /// See `Supervisor::recall`.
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

    /// Takes all out of the index whose source is gone, if there is an index. It blocks.
    pub fn prune_index(&self) -> Result<()> {
        match self.index_file().is_some() {
            true => self.with_index(|index| self.drop_the_gone(index)),
            false => Ok(()),
        }
    }

    /// The file of the index, if there is one.
    pub fn index_file(&self) -> Option<PathBuf> {
        self.base.path(FILE).filter(|path| path.exists())
    }

    /// It blocks.
    pub fn delete_index(&self) -> Result<()> {
        let Some(path) = self.index_file() else { return Ok(()) };
        let _alone = Lock::take(&path.with_extension("lock"))?;
        delete(&path)
    }

    fn with_index<T>(&self, mut work: impl FnMut(&Index) -> rusqlite::Result<T>) -> Result<T> {
        let path = self.base.path(FILE);
        let _alone =
            path.as_ref().map(|path| Lock::take(&path.with_extension("lock"))).transpose()?;
        let mut attempt = || {
            // SQLite would make it readable by all.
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
