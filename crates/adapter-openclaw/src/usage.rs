//! Every transcript of OpenClaw's own that holds usage, whether or not a chat still uses it.
//!
//! Of Claude Code's, only those that are bound to a chat are known here.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use warden_core::{Owner, Problem, Result, SessionKey, Source, Sources};
use warden_host::files;

use crate::fleet::{Agent, Fleet};
use crate::history::Locator;
use crate::store::{Place, Store, sqlite};

impl Fleet {
    pub fn sources_with_usage(&self) -> Sources {
        let ((agents, problems), mut all) = (self.agents(), Sources::default());
        all.problems = problems;
        for agent in &agents {
            let current = agent.rows.iter().flat_map(|row| self.sources_of_row(agent, row));
            all.sources.extend(
                current.filter(|source| Locator::of(source).is_ok_and(|at| at.is_bound_claude())),
            );
            match own_transcripts(agent) {
                Ok(own) => all.sources.extend(own),
                Err(fault) => all.problems.push(Problem::new(Some(&agent.id), &fault)),
            }
        }
        // Agents can share a store.
        all.sources.sort_by_key(|source| source.session.channel.is_empty());
        let mut seen = HashSet::new();
        all.sources.retain(|source| seen.insert(source.id.clone()));
        for source in all.sources.iter_mut().filter(|source| source.restorable) {
            source.modified = source.path.as_deref().and_then(files::modified);
        }
        all
    }

    pub fn owner_of(&self, source: &Source) -> Owner {
        let SessionKey { agent, channel, .. } = &source.session;
        // A Claude Code source is archived as `claude/<session>.jsonl`, or under `claude/<session>/`.
        let claude =
            source.name.strip_prefix("claude/").and_then(|name| name.split(['/', '.']).next());
        let mut owner = Owner::new(claude.unwrap_or(&source.generation), agent);
        owner.channel = Some(channel.clone()).filter(|channel| !channel.is_empty());
        owner.folder =
            self.trusted_config().ok().map(|config| config.run_folder(agent, &self.home));
        owner
    }
}

/// Each has the id of its session for a generation, and no channel if no chat is known for it.
fn own_transcripts(agent: &Agent) -> Result<Vec<Source>> {
    let source = |place, session: &str, channel: Option<&str>, stamp| {
        let (id, key) =
            (Locator::Own(place).id()?, SessionKey::new(&agent.id, channel.unwrap_or_default()));
        Some(Source::new(&id, &key, session, stamp))
    };
    match &agent.store {
        Store::Sqlite(database) => {
            let of_session = |whole: sqlite::WholeSession| {
                let chat = whole.chat.filter(|key| crate::fleet::belongs_to(key, &agent.id));
                let (place, stamp) = (Place::Rows(whole.rows), whole.last_event.to_string());
                let mut source = source(place, &whole.id, chat.as_deref(), stamp)?;
                source.is_superseded = whole.is_superseded;
                Some(source)
            };
            Ok(sqlite::whole_sessions(database)?.into_iter().filter_map(of_session).collect())
        }
        Store::Json(store) => {
            let chats: BTreeMap<_, _> = agent
                .chats()
                .filter_map(|(key, entry)| Some((entry.session_id.as_deref()?, key)))
                .collect();
            let of_file = |path: &Path| {
                let (session, ending) = path.file_name()?.to_str()?.split_once('.')?;
                // A reset or a deletion adds to the name. A trajectory repeats the calls in another form.
                ending.starts_with("jsonl").then_some(())?;
                // A topic adds to the id.
                let chat =
                    chats.range(..=session).next_back().filter(|(id, _)| session.starts_with(**id));
                let file = path.metadata().ok()?;
                let mut source = source(
                    Place::File(path.to_owned()),
                    session,
                    chat.map(|(_, key)| *key),
                    files::stamp_of(&file),
                )?;
                source.is_superseded = ending.contains(".deleted.");
                source.modified = file.modified().ok().and_then(|at| at.try_into().ok());
                Some(source)
            };
            let paths = files::list(store.parent().unwrap_or(store))?;
            Ok(paths
                .iter()
                .filter(|path| path.extension().is_none_or(|ending| ending != "lock"))
                .filter_map(|path| of_file(path))
                .collect())
        }
    }
}
