//! Archiving a person's own sessions, which their tool deletes after a month.

use std::collections::BTreeMap;
use std::path::PathBuf;

use warden_core::text::safe_name;
use warden_core::{Result, Source};

use crate::recall::Origin;
use crate::{Supervisor, archive};

impl Supervisor {
    /// The folder of a person's archived `session`. No retention applies to it.
    pub fn own_archive(&self, session: &str) -> Option<PathBuf> {
        self.path(&format!("archives/own.sessions/{}", safe_name(session)))
    }

    /// Copies each session that has changed since its last copy. Returns how many those are. It blocks.
    pub(crate) fn archive_own_sessions(&self, dry_run: bool) -> Result<usize> {
        let mut count = 0;
        for runtime in self.runtimes() {
            let Some(history) = runtime.history() else { continue };
            let mut sessions = BTreeMap::<_, Vec<Source>>::new();
            for source in history.usage_sources()?.sources {
                sessions.entry(source.generation.clone()).or_default().push(source);
            }
            for (session, mut sources) in sessions {
                // The main transcript comes first, and its subagents' lie in a folder beside it.
                sources.sort_by_key(|source| source.name.len());
                let changed = sources.iter().filter_map(|source| source.modified).max();
                let folder =
                    self.own_archive(&session).filter(|own| !archive::is_newer_than(own, changed));
                let Some(folder) = folder else { continue };
                let Some(owner) = history.owner(&sources[0]).ok().filter(|own| own.personal) else {
                    continue;
                };
                if !dry_run {
                    let origin =
                        Origin { channel: Some(session), ..Origin::of_owner(runtime.id(), owner) };
                    archive::save(&folder, origin, &*history, &sources)?;
                }
                count += 1;
            }
        }
        Ok(count)
    }
}
