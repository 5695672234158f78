//! Lists every OpenClaw transcript that holds usage, whether or not a chat still uses it.
//!
//! Claude Code's transcripts are included only if they are bound to a chat.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use warden_core::{Owner, Problem, Result, SessionKey, Source, Sources};
use warden_extract::cron_job_of;
use warden_host::files;

use crate::history::Locator;
use crate::installation::{Agent, Installation};
use crate::names::job_of;
use crate::store::packed::{self, Packed};
use crate::store::{Place, Store, sqlite};
use crate::transcript::Transcript;

impl Installation {
    pub fn sources_with_usage(&self) -> Sources {
        let (agents, problems) = self.agents();
        let mut all = Sources::default();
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
        // Agents can share a store, so remove duplicate sources, keeping the one that names a chat.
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
        // All runs of a cron job are charged to the job.
        owner.channel = match Locator::of(source) {
            _ if !channel.is_empty() => Some(job_of(channel).unwrap_or(channel).to_owned()),
            Ok(Locator::Own(Place::File(path))) => {
                files::read_with(&path, |file| Ok(cron_job_of(file, &Transcript, agent)))
                    .ok()
                    .flatten()
            }
            _ => None,
        };
        owner.folder =
            self.trusted_config().ok().map(|config| config.run_folder(agent, &self.home));
        owner
    }
}

/// All of the agent's OpenClaw transcripts, live or archived. Each source has its session id as its
/// generation, and an empty channel if its chat is not known.
fn own_transcripts(agent: &Agent) -> Result<Vec<Source>> {
    let database = match &agent.store {
        Store::Json(store) => return in_folder(agent, store.parent().unwrap_or(store), |_| true),
        Store::Sqlite(database) => database,
    };
    let own_chat =
        |chat: Option<String>| chat.filter(|key| crate::installation::belongs_to(key, &agent.id));
    let of_session = |whole: sqlite::WholeSession| {
        let locator = Locator::Own(Place::Rows(whole.rows));
        let chat = own_chat(whole.chat);
        let mut source =
            source(agent, &locator, &whole.id, chat.as_deref(), whole.last_event.to_string())?;
        source.is_superseded = whole.is_superseded;
        Some(source)
    };
    let of_packed = |listed: packed::Listed| {
        let locator = Locator::Packed(listed.packed);
        let chat = own_chat(listed.chat);
        let mut source = source(agent, &locator, &listed.session, chat.as_deref(), String::new())?;
        source.is_superseded = true;
        source.modified = listed.packed_at;
        Some(source)
    };
    let packed = packed::listed_in(database)?;
    let listed: HashSet<_> = packed.iter().map(|listed| &*listed.packed.file).collect();
    // The database imported an older gateway's live transcripts, but not the reset or deleted ones,
    // so those are still read from their files.
    let is_left_over = |path: &Path| {
        path.extension().is_some_and(|ending| ending != "jsonl") && !listed.contains(path)
    };
    let left_over = in_folder(agent, &packed::folder_of(database), is_left_over)?;
    let live = sqlite::whole_sessions(database)?.into_iter().filter_map(of_session);
    Ok(live.chain(packed.into_iter().filter_map(of_packed)).chain(left_over).collect())
}

fn in_folder(
    agent: &Agent,
    folder: &Path,
    is_wanted: impl Fn(&Path) -> bool,
) -> Result<Vec<Source>> {
    let chats: BTreeMap<_, _> = agent
        .chats()
        .filter_map(|(key, entry)| Some((entry.session_id.as_deref()?, key)))
        .collect();
    let of_file = |path: PathBuf| {
        let (session, ending) = path.file_name()?.to_str()?.split_once('.')?;
        // A reset or a deletion adds a suffix after `.jsonl`. Trajectory files are left out,
        // because they repeat the same calls in another form.
        let is_transcript =
            ending.starts_with("jsonl") && !ending.ends_with(".lock") && !ending.ends_with(".tmp");
        (is_transcript && is_wanted(&path)).then_some(())?;
        // Match by prefix, because the file name of a topic has a suffix after the session id.
        let chat = chats.range(..=session).next_back().filter(|(id, _)| session.starts_with(**id));
        let file = path.metadata().ok()?;
        let is_packed = ending.ends_with(".zst");
        let locator = match is_packed {
            true => Locator::Packed(Packed::in_file(path.clone())),
            false => Locator::Own(Place::File(path.clone())),
        };
        let chat = chat.map(|(_, key)| *key);
        let mut source = source(agent, &locator, session, chat, files::stamp_of(&file))?;
        source.is_superseded = is_packed || ending.contains(".deleted.");
        source.modified = file.modified().ok().and_then(|at| at.try_into().ok());
        Some(source)
    };
    Ok(files::list(folder)?.into_iter().filter_map(of_file).collect())
}

fn source(
    agent: &Agent,
    locator: &Locator,
    session: &str,
    chat: Option<&str>,
    stamp: String,
) -> Option<Source> {
    let key = SessionKey::new(&agent.id, chat.unwrap_or_default());
    Some(Source::new(&locator.id()?, &key, session, stamp))
}
