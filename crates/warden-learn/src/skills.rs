//! Lists, promotes and rejects an agent's draft skills. A draft is only ever moved, and never over
//! another skill. The functions here block.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;
use warden_core::text::safe_name;
use warden_core::{Error, ErrorKind, Page, Result};
use warden_host::{Lock, files};
use warden_supervisor::Supervisor;

use crate::Agent;

const FILE: &str = "SKILL.md";
const REJECTED: &str = "skills-rejected";
const STAMP: &str = "-%Y%m%d-%H%M%S";
const STAMP_LENGTH: usize = 16;

/// A skill that waits for review.
#[derive(Clone, Debug, Serialize)]
pub struct Draft {
    /// The skill's name, which is also the name of its folder.
    pub name: String,
    /// The description from the skill's front matter.
    pub description: String,
    /// The path of the draft's `SKILL.md`.
    pub file: PathBuf,
    /// The full text of the draft's `SKILL.md`.
    pub text: String,
}

/// Whether `name` is a valid skill name: 1 to 64 lower-case letters, digits and hyphens, with no
/// hyphen first. Such a name is safe as a folder name, even if it comes from untrusted input.
pub fn is_skill_name(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=64).contains(&name.len()) && name.chars().all(is_plain) && !name.starts_with('-')
}

fn name_of(folder: &Path) -> Option<&str> {
    folder.file_name()?.to_str()
}

fn description_in(text: &str) -> String {
    let said =
        text.lines().find_map(|line| line.strip_prefix("description:")).unwrap_or_default().trim();
    serde_json::from_str(said).unwrap_or_else(|_| said.to_owned())
}

/// Returns the history record and the name of each skill that was promoted, newest first.
pub fn promoted(supervisor: &Supervisor) -> Result<Vec<(warden_supervisor::Record, String)>> {
    let records = supervisor
        .history_of("skill", 1000)?
        .into_iter()
        .filter(|record| record.reason == "promoted");
    let named = |record: warden_supervisor::Record| {
        let name = record.evidence.split(' ').next().filter(|name| is_skill_name(name))?.to_owned();
        Some((record, name))
    };
    Ok(records.filter_map(named).collect())
}

impl Agent {
    pub(crate) fn drafts_folder(&self) -> PathBuf {
        self.folder("skills-pending")
    }

    /// Returns the names of all skills that the agent has, of its drafts, and of its rejected
    /// drafts.
    pub(crate) fn skill_names(&self) -> BTreeSet<String> {
        let profile = &self.profile;
        let drafts = self.drafts_folder();
        let folders = [&profile.skills, &drafts]
            .into_iter()
            .chain(&profile.shared_skills)
            .chain(&profile.other_skills);
        let files =
            folders.flat_map(|folder| files::walk(folder, 2)).filter(|path| path.ends_with(FILE));
        let rejected = files::list(&self.folder(REJECTED))
            .unwrap_or_default()
            .into_iter()
            .filter_map(|folder| {
                let name = name_of(&folder)?;
                Some(name.get(..name.len().checked_sub(STAMP_LENGTH)?)?.to_owned())
            });
        files.filter_map(|file| Some(name_of(file.parent()?)?.to_owned())).chain(rejected).collect()
    }

    /// Returns the agent's draft skills, which wait for review.
    pub fn drafts(&self) -> Result<Vec<Draft>> {
        let folders = files::list(&self.drafts_folder())?;
        let names = folders
            .iter()
            .filter(|folder| folder.join(FILE).exists())
            .filter_map(|folder| name_of(folder));
        names.filter(|name| is_skill_name(name)).map(|name| self.draft(name)).collect()
    }

    /// Reads the agent's draft skill called `name`.
    pub fn draft(&self, name: &str) -> Result<Draft> {
        let file = self.drafts_folder().join(name).join(FILE);
        let text = is_skill_name(name).then(|| files::read_text(&file)).transpose()?.flatten();
        let text = text.ok_or_else(|| {
            let error =
                Error::new(ErrorKind::NotFound, format!("{} has no draft {name}", self.name));
            error.remedy("`session-warden skills list` shows those that wait")
        })?;
        Ok(Draft { name: name.into(), description: description_in(&text), file, text })
    }

    /// Returns the folder that the draft `name` would be promoted to. Fails if something is already
    /// there.
    pub fn place_for(&self, name: &str, is_shared: bool) -> Result<PathBuf> {
        self.draft(name)?;
        let missing = || {
            Error::new(ErrorKind::Refused, format!("{} has no folder of shared skills", self.name))
        };
        let folder = if is_shared {
            self.profile.shared_skills.as_ref()
        } else {
            Some(&self.profile.skills)
        };
        let place = folder.ok_or_else(missing)?.join(name);
        match place.symlink_metadata() {
            Ok(_) => Err(Error::new(ErrorKind::Refused, "there is a skill of that name")
                .at(&place)
                .remedy("Rename or reject the draft")),
            Err(_) => Ok(place),
        }
    }

    /// Moves the draft `name` into the agent's own skills, or with `is_shared` into the skills that
    /// its runtime's agents share. Returns the new folder. `by` names who asked, for the history.
    pub fn promote(
        &self,
        supervisor: &Supervisor,
        name: &str,
        is_shared: bool,
        by: &str,
    ) -> Result<PathBuf> {
        // This marker file holds the destination from before the move until the move is recorded,
        // so that a retry can finish an interrupted promotion.
        let note = self.drafts_folder().join(format!(".{}.promoting", safe_name(name)));
        (!note.exists()).then(|| self.draft(name)).transpose()?;
        let _alone = Lock::take_folder(&self.drafts_folder())?;
        let from = self.drafts_folder().join(name);
        let noted = files::read_text(&note)?.map(PathBuf::from);
        let place = match noted.filter(|place| !from.exists() && place.join(FILE).exists()) {
            Some(place) => place,
            None => {
                let place = self.place_for(name, is_shared)?;
                files::write(&note, place.as_os_str().as_encoded_bytes())?;
                files::move_to(&from, &place).map(|()| place)?
            }
        };
        let evidence = format!("{name} is in {}, by {by}", place.display());
        self.record_once(supervisor, "skill", "promoted", &evidence)?;
        let text = files::read_text(&place.join(FILE))?.unwrap_or_default();
        let body = text.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let body = format!("{}\n{}", description_in(&text), body.map_or(&*text, |(_, body)| body));
        let page = Page::new(&["skills", name], "skill", name, body).tagged(&["skill"]);
        supervisor.queue_page(&self.inferred(page, "skill-harvester"))?;
        files::remove(&note).map(|_| place)
    }

    /// Moves the draft `name` to the agent's rejected skills, so that the name is never proposed
    /// again. Returns the new folder.
    pub fn reject_draft(&self, supervisor: &Supervisor, name: &str, by: &str) -> Result<PathBuf> {
        self.draft(name)?;
        let _alone = Lock::take_folder(&self.drafts_folder())?;
        let place =
            self.folder(REJECTED).join(format!("{name}{}", supervisor.now().strftime(STAMP)));
        files::move_to(&self.drafts_folder().join(name), &place)?;
        let evidence = format!("{name} is in {}, by {by}", place.display());
        self.record(supervisor, "skill", "rejected", &evidence).map(|()| place)
    }
}
