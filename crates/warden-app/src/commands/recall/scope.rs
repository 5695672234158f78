//! Limits a `recall` search to what its caller may see.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_host::git::project_of;
use warden_supervisor::Origin;

use super::Query;
use crate::app::find;
use crate::app::find::Wanted;
use crate::app::matching::Fit;
use crate::app::{App, here};
use crate::commands::notes;

/// The set of messages that one search may return.
pub enum Scope<'a> {
    /// Everything that passes the query's `agent` and `project` filters.
    Person(&'a Query),
    /// Only the messages of one chat.
    Chat(RuntimeId, SessionKey),
    /// Only the person's own sessions in one project.
    Project {
        folder: PathBuf,
        /// The caller's runtime, unless it may see the sessions of all.
        runtime: Option<RuntimeId>,
        /// The sessions, of any runtime, whose work the person has handed to the caller.
        predecessors: Vec<String>,
        /// A cache of the project that each session's folder belongs to.
        known: RefCell<HashMap<PathBuf, PathBuf>>,
    },
}

impl<'a> Scope<'a> {
    pub fn of(app: &App, asked: &'a Query) -> Result<Self> {
        if let Some(name) = &asked.channel {
            // A gateway's plugin asks for its own chat, and must never be given another that is like it.
            let loosest = if asked.as_agent { Fit::Key } else { Fit::Start };
            let wanted = Wanted {
                loosest,
                ..Wanted::new(name, asked.agent.as_deref(), asked.runtime.as_deref())
            };
            let (runtime, chat) = warden_host::block_on(find::chat(&mut app.clone(), wanted))??;
            return Ok(Self::Chat(runtime.id().clone(), chat.key));
        } else if !asked.as_agent {
            return Ok(Self::Person(asked));
        }
        let guard = app.own_guard();
        if guard.is_under_a_gateway {
            // The caller could be any of the gateway's chats, so there is no safe scope to give it.
            let error = Error::new(ErrorKind::Refused, "this tool is for a person's own sessions");
            return Err(error.remedy("Use the tool chat_recall"));
        }
        Ok(match guard.settings.recall_all_projects {
            true => Self::Person(asked),
            false => Self::Project {
                folder: project_of(&here()?),
                runtime: (!guard.settings.share_across_tools)
                    .then(|| RuntimeId::new(guard.kind.id)),
                predecessors: guard
                    .own_session()
                    .map(|id| guard.predecessors(id))
                    .unwrap_or_default(),
                known: RefCell::default(),
            },
        })
    }

    pub fn admits(&self, origin: &Origin) -> bool {
        match self {
            Self::Person(Query { agent, project, .. }) => {
                let folder = origin.folder.as_ref().map(|folder| folder.to_string_lossy());
                agent.as_ref().is_none_or(|agent| *agent == origin.agent)
                    && project
                        .as_ref()
                        .is_none_or(|part| folder.is_some_and(|own| own.contains(part)))
            }
            Self::Chat(_, key) => {
                origin.agent == key.agent
                    && *origin.channel.as_ref().unwrap_or(&origin.session) == key.channel
            }
            Self::Project { folder: project, runtime, predecessors, known } => {
                origin.folder.as_ref().is_some_and(|folder| {
                    let mut known = known.borrow_mut();
                    let is_shared = runtime.is_none()
                        || origin.runtime == *runtime
                        || predecessors.contains(&origin.session);
                    origin.personal
                        && is_shared
                        && known.entry(folder.clone()).or_insert_with(|| project_of(folder))
                            == project
                })
            }
        }
    }

    pub fn runtime(&self) -> Option<RuntimeId> {
        match self {
            Self::Person(_) => None,
            Self::Chat(runtime, _) => Some(runtime.clone()),
            Self::Project { runtime, predecessors, .. } => {
                runtime.clone().filter(|_| predecessors.is_empty())
            }
        }
    }

    /// Whether the search includes notes and pages. They belong to no single chat or project, so a
    /// search that is limited to one leaves them out.
    pub fn has_pages(&self) -> bool {
        matches!(self, Self::Person(asked) if asked.project.is_none())
    }

    /// The folders of daily notes to search, each with its agent's name. The default folder has an
    /// empty name.
    pub fn notes(&self, app: &App) -> Vec<(String, PathBuf)> {
        if !self.has_pages() {
            return Vec::new();
        }
        let runtimes = app.runtimes();
        let profiles =
            runtimes.iter().filter_map(|runtime| runtime.agents()?.profiles().ok()).flatten();
        let of_agents = profiles.map(|profile| (profile.agent, profile.notes));
        of_agents.chain([(String::new(), notes::own_folder(app))]).collect()
    }
}
