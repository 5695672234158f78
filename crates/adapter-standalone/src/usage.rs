//! Lists every transcript that holds token usage, however old, and finds the agent that each is
//! charged to.
//!
//! The transcripts of gateways' sessions are included, because a gateway forgets the sessions that
//! it no longer uses.

use std::fs::DirEntry;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use adapter_common::Attribution;
use warden_core::{Error, Owner, Problem, Result, SessionKey, Source, Sources};
use warden_extract::claude::{Transcript, holds_events};
use warden_extract::cron_job_of;
use warden_host::{files, on_every_core};

use crate::{Gateway, Standalone, ends, sessions};

/// How many folder levels below a project's folder are searched for subagents' transcripts.
pub const DEPTH: u8 = 5;

impl Standalone {
    /// Lists every transcript that can hold usage. This costs one `stat` for each transcript, and
    /// opens none.
    pub(crate) fn sources_with_usage(&self) -> Sources {
        *self.footprints.lock().unwrap_or_else(PoisonError::into_inner) = None;
        let mut faults = Attribution::load(self.rules_file.as_deref(), &self.env).1;
        // The stamp of the path rules is added to each source's stamp, because new rules can assign
        // old sessions to other agents.
        let rules = self.rules_file.as_deref().and_then(files::stamp).unwrap_or_default();
        let projects = [self.project_folders(&mut faults), self.cowork_projects()].concat();
        let found = on_every_core(projects, |project| {
            let mut found = Sources::default();
            gather(&project, None, DEPTH, &rules, &mut found);
            found
        });
        let mut all = Sources::default();
        all.problems = faults.iter().map(|fault| Problem::new(None, fault)).collect();
        for found in found {
            all.sources.extend(found.sources);
            all.problems.extend(found.problems);
        }
        all
    }

    /// The project folders of all Cowork sessions. They are searched for on each call, because each
    /// Cowork session has its own Claude Code folder.
    pub(crate) fn cowork_projects(&self) -> Vec<PathBuf> {
        let patterns = self.cowork.iter().flat_map(|folder| {
            let folder = glob::Pattern::escape(&folder.to_string_lossy());
            ["*/*/*", "*/*/agent/*"].map(|session| format!("{folder}/{session}/.claude/projects/*"))
        });
        patterns.filter_map(|pattern| glob::glob(&pattern).ok()).flatten().flatten().collect()
    }

    fn known_footprints(&self) -> Arc<[Gateway]> {
        let mut known = self.footprints.lock().unwrap_or_else(PoisonError::into_inner);
        known
            .get_or_insert_with(|| self.gateways.iter().map(|footprint| footprint()).collect())
            .clone()
    }

    pub(crate) fn owner_of(&self, source: &Source) -> Result<Owner> {
        let setting = ends::opening(Path::new(&source.id), false)?;
        let session = &source.generation;
        let (attribution, _) = Attribution::load(self.rules_file.as_deref(), &self.env);
        let mut owner = Owner::new(session, &attribution.agent(setting.cwd.as_deref()));
        owner.folder = setting.cwd.as_ref().map(PathBuf::from);
        owner.personal = true;
        if sessions::is_scripted(&setting)
            && let Some((runtime, agent)) =
                sessions::gateways_agent(session, setting.cwd.as_deref(), &self.known_footprints())
        {
            // The gateway itself names the chat of a session that is still bound to one.
            let is_bound = |(_, (_, bound)): &Gateway| bound.iter().any(|(id, _)| id == session);
            if !self.known_footprints().iter().any(is_bound) {
                let job = |file| Ok(cron_job_of(file, &Transcript, &agent));
                owner.channel = files::read_with(Path::new(&source.id), job)?;
            }
            owner.runtime = Some(runtime);
            owner.agent = agent;
            owner.personal = false;
        }
        Ok(owner)
    }
}

/// Adds the transcripts in `folder`, and up to `depth` levels below it, to `found`. Each source's
/// generation is the id of its session, and its stamp ends in `rules`.
fn gather(folder: &Path, session: Option<&str>, depth: u8, rules: &str, found: &mut Sources) {
    let entries = match folder.read_dir() {
        Ok(entries) => entries,
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => return,
        Err(error) => {
            return found.problems.push(Problem::new(None, &Error::io("list", folder, &error)));
        }
    };
    let mut visit = |entry: DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let kind = entry.file_type().ok()?;
        let path = folder.join(&name);
        let session = session.unwrap_or(name.trim_end_matches(".jsonl"));
        if kind.is_dir() && !matches!(&*name, "tool-results" | "memory") {
            gather(&path, Some(session), depth.checked_sub(1)?, rules, found);
        } else if holds_events(&path) {
            let file = if kind.is_symlink() { path.metadata() } else { entry.metadata() }.ok()?;
            let stamp = files::stamp_of(&file) + rules;
            let id = path.to_str()?;
            // The source's name is its path relative to the project's folder, as in a rotation's
            // archive.
            let (before_name, _) = id.rmatch_indices('/').nth(usize::from(DEPTH - depth))?;
            let mut source =
                Source::named(id, &id[before_name + 1..], &SessionKey::new("", ""), session, stamp);
            source.path = Some(path);
            source.restorable = true;
            source.modified = file.modified().ok().and_then(|time| time.try_into().ok());
            found.sources.push(source);
        }
        Some(())
    };
    for entry in entries.flatten() {
        visit(entry);
    }
}
