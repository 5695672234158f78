//! The archives of replaced sessions, and of a person's own sessions, which their runtime deletes
//! after a month.

pub mod archive;
mod origin;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use warden_core::text::safe_name;
use warden_core::{Result, Source, Timestamp};
use warden_host::files;

pub use self::archive::{Restored, open_archive, restore};
pub use self::origin::Origin;
use crate::base::Base;

/// Finds the archived conversations, and archives a person's own sessions.
pub struct Archives {
    pub base: Arc<Base>,
}

impl Archives {
    /// Lists the archives that were made before `cutoff`. An archive that a chat's current handoff
    /// or an unfinished rotation refers to is left out, however old it is.
    pub fn old_archives(&self, cutoff: Timestamp) -> Result<Vec<PathBuf>> {
        if cutoff == Timestamp::MIN {
            return Ok(Vec::new());
        }
        let in_use = self.base.store().archives_in_use()?;
        let mut old = self.list()?;
        old.retain(|archive| {
            archive::made_at(archive).is_some_and(|at| at < cutoff) && !in_use.contains(archive)
        });
        Ok(old)
    }

    /// Lists the archive folders of all agents.
    pub fn list(&self) -> Result<Vec<PathBuf>> {
        let agents = self.base.path("archives").map_or(Ok(Vec::new()), |all| files::list(&all))?;
        let each = agents.iter().filter(|agent| agent.is_dir()).map(|agent| files::list(agent));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The folder for the archive of a person's own `session`. No retention limit applies to it.
    pub fn own_archive(&self, session: &str) -> Option<PathBuf> {
        self.base.path(&format!("archives/own.sessions/{}", safe_name(session)))
    }

    /// Archives each of a person's own sessions that has changed since it was last archived.
    /// Returns how many such sessions there are. It blocks.
    pub fn archive_own_sessions(&self, dry_run: bool) -> Result<usize> {
        let mut count = 0;
        for runtime in self.base.runtimes() {
            let Some(history) = runtime.history() else { continue };
            let mut sessions = BTreeMap::<_, Vec<Source>>::new();
            for source in history.usage_sources()?.sources {
                sessions.entry(source.generation.clone()).or_default().push(source);
            }
            for (session, mut sources) in sessions {
                // Put the main transcript first. It has the shortest name, because its subagents'
                // transcripts are in a folder beside it.
                sources.sort_by_key(|source| source.name.len());
                let changed = sources.iter().filter_map(|source| source.modified).max();
                let folder =
                    self.own_archive(&session).filter(|own| !archive::is_newer_than(own, changed));
                let Some(folder) = folder else { continue };
                let Some(owner) = history.owner(&sources[0]).ok().filter(|own| own.personal) else {
                    continue;
                };
                if !dry_run {
                    let origin = Origin {
                        channel: Some(owner.session.clone()),
                        ..Origin::of_owner(runtime.id(), owner)
                    };
                    archive::save(&folder, origin, &*history, &sources)?;
                }
                count += 1;
            }
        }
        Ok(count)
    }
}
