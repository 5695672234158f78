//! The state of the work tree when a handoff was saved, and what has changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use warden_core::text::one_line;
use warden_core::{Result, Timestamp};
use warden_host::files;
use warden_host::git::Uncommitted;

use super::Place;
use crate::Guard;

/// The most uncommitted files that a handoff records.
const MOST_FILES: usize = 200;
/// The size in bytes of the largest file that is hashed.
const MAX_HASHED_BYTES: u64 = 5 << 20;
/// The most names that `listed` puts in one line.
const NAMED: usize = 12;

/// A snapshot of a work tree: its HEAD, and the files that were being worked on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Workspace {
    pub head: Option<String>,
    /// The names of the first `MOST_FILES` uncommitted files, and the total number of uncommitted
    /// files. It is `None` if git could not list them.
    pub uncommitted: Option<(BTreeSet<String>, usize)>,
    /// The fingerprints of the recorded uncommitted files and of the files that the session edited.
    /// A missing file has `None`.
    pub files: BTreeMap<String, Option<Fingerprint>>,
}

/// A file's metadata stamp and content hash, used to detect whether the file has changed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    stamp: String,
    /// The hash of the content. It is `None` for a huge file, and for anything that is not a
    /// regular file.
    pub sha256: Option<String>,
}

impl Fingerprint {
    /// The fingerprint of the file at `path`, or `None` if it is missing. If its stamp matches the
    /// `known` fingerprint, the file is not read again.
    fn of(path: &Path, known: Option<&Self>) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        let stamp = files::stamp_of(&file);
        let hashed = || {
            let content =
                (file.is_file() && file.len() <= MAX_HASHED_BYTES).then(|| files::read(path));
            let sha256 =
                content.and_then(Result::ok).flatten().map(|all| hex::encode(Sha256::digest(all)));
            Self { stamp: stamp.clone(), sha256 }
        };
        Some(known.filter(|known| known.stamp == stamp).cloned().unwrap_or_else(hashed))
    }

    fn is_like(&self, other: &Self) -> bool {
        self.stamp == other.stamp || self.sha256.is_some() && self.sha256 == other.sha256
    }
}

/// How the work tree differs from its state when a handoff was saved.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    /// The number of recorded files that have not changed.
    pub unchanged: usize,
    /// The files whose content has changed.
    pub changed: Vec<String>,
    /// The files that are gone.
    pub missing: Vec<String>,
    /// The files that have uncommitted changes now, but had none at the handoff.
    pub newly_uncommitted: Vec<String>,
    /// The files that had uncommitted changes at the handoff, but have none now.
    pub no_longer_uncommitted: Vec<String>,
    /// HEAD at the handoff and now, if it has moved.
    pub head: Option<[Option<String>; 2]>,
    /// The commits made since the handoff, newest first.
    pub commits: Vec<String>,
    /// The place at the handoff and now, if the branch or the work tree differs.
    pub place: Option<[String; 2]>,
}

impl Guard {
    /// Takes a snapshot of the `edited` files and the uncommitted files in `place`, reusing the
    /// hashes in `known` for unchanged files. It also returns the full list of uncommitted files.
    pub(super) fn survey(
        &self,
        place: &Place,
        edited: &[String],
        known: &Workspace,
    ) -> (Workspace, Option<Vec<Uncommitted>>) {
        let git = place.repository.as_ref().and_then(|_| self.git(&place.root));
        let all = git.as_ref().and_then(|git| git.uncommitted().ok());
        let name = |path: &Path| {
            path.strip_prefix(&place.root).unwrap_or(path).to_string_lossy().into_owned()
        };
        let first = |all: &Vec<Uncommitted>| {
            all.iter().take(MOST_FILES).map(|entry| name(&entry.path)).collect()
        };
        let uncommitted: Option<(BTreeSet<_>, _)> = all.as_ref().map(|all| (first(all), all.len()));
        let names = uncommitted.iter().flat_map(|(names, _)| names.iter().cloned());
        let print = |name: String| {
            let print = Fingerprint::of(
                &place.root.join(&name),
                known.files.get(&name).and_then(Option::as_ref),
            );
            (name, print)
        };
        let files =
            names.chain(edited.iter().map(|path| name(Path::new(path)))).map(print).collect();
        (Workspace { head: git.and_then(|git| git.head()), uncommitted, files }, all)
    }

    pub(super) fn changes_since(&self, was_in: &Place, then: &Workspace, place: &Place) -> Changes {
        let (now, _) = self.survey(place, &then.files.keys().cloned().collect::<Vec<_>>(), then);
        let mut changes = Changes::default();
        for (name, before) in &then.files {
            match (before, now.files.get(name).and_then(Option::as_ref)) {
                (None, None) => changes.unchanged += 1,
                (Some(before), Some(now)) if before.is_like(now) => changes.unchanged += 1,
                (Some(_), None) => changes.missing.push(name.clone()),
                (_, Some(_)) => changes.changed.push(name.clone()),
            }
        }
        if let Some(((before, _), (after, _))) =
            then.uncommitted.as_ref().zip(now.uncommitted.as_ref())
        {
            changes.newly_uncommitted = after.difference(before).cloned().collect();
            changes.no_longer_uncommitted = before.difference(after).cloned().collect();
        }
        if then.head != now.head {
            let range = then.head.as_ref().map_or("HEAD".into(), |head| format!("{head}..HEAD"));
            changes.commits = self.commits(place, &range);
            changes.head = Some([then.head.clone(), now.head]);
        }
        changes.place = (was_in != place).then(|| [was_in, place].map(Place::to_string));
        changes
    }

    /// What has changed in `place` after the time `since`, for a session of whose last turn there is
    /// no snapshot. It goes by the times of the commits, and of the files in the snapshot `now`.
    pub(super) fn changes_after(
        &self,
        since: Timestamp,
        was_in: &Place,
        now: &Workspace,
        place: &Place,
    ) -> Changes {
        let mut changes = Changes::default();
        for (name, print) in &now.files {
            match print.as_ref().map(|_| files::modified(&place.root.join(name))) {
                None => changes.missing.push(name.clone()),
                Some(written) if written > Some(since) => changes.changed.push(name.clone()),
                Some(_) => changes.unchanged += 1,
            }
        }
        changes.commits = self.commits(place, &format!("--since=@{} +0000", since.as_second() + 1));
        changes.place = (was_in != place).then(|| [was_in, place].map(Place::to_string));
        changes
    }

    /// The hash and the subject of the latest commits that the `git log` argument `which` selects.
    fn commits(&self, place: &Place, which: &str) -> Vec<String> {
        let log = ["log", "--format=%h %s", "--no-show-signature", "--max-count=10", which, "--"];
        let git = place.repository.as_ref().and_then(|_| self.git(&place.root));
        let log = git.and_then(|git| git.text(&log).ok()).unwrap_or_default();
        log.lines().map(|line| one_line(&warden_extract::redact(line), 120)).collect()
    }
}

fn short(commit: Option<&String>) -> &str {
    commit.and_then(|commit| commit.get(..8)).unwrap_or("no commit")
}

/// Joins the first few `names` with commas, and says how many of the `count` names are not shown.
pub fn listed<'a>(names: impl Iterator<Item = &'a String>, count: usize) -> String {
    let names: Vec<_> = names.take(NAMED).map(|name| one_line(name, 200)).collect();
    let more = (count > names.len()).then(|| format!(" and {} more", count - names.len()));
    names.join(", ") + &more.unwrap_or_default()
}

impl Workspace {
    pub fn lines(&self, place: &Place) -> Vec<String> {
        let at = place.repository.as_ref().map(|_| format!(", at {}", short(self.head.as_ref())));
        let uncommitted = self.uncommitted.as_ref().map(|(names, count)| match count {
            0 => "Nothing is uncommitted".into(),
            _ => format!("Uncommitted: {}", listed(names.iter(), *count)),
        });
        [format!("{place}{}", at.unwrap_or_default())].into_iter().chain(uncommitted).collect()
    }
}

impl Changes {
    /// One line of text for each kind of change that occurred.
    pub fn lines(&self) -> Vec<String> {
        let lists = [
            ("CHANGED", &self.changed),
            ("MISSING", &self.missing),
            ("Newly uncommitted", &self.newly_uncommitted),
            ("Committed or reverted", &self.no_longer_uncommitted),
            ("New commits", &self.commits),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let lists =
            lists.map(|(what, names)| format!("{what}: {}", listed(names.iter(), names.len())));
        let place = self.place.iter().map(|[then, now]| format!("It was in {then}; this is {now}"));
        let head = self.head.iter().map(|[then, now]| {
            format!("HEAD has moved from {} to {}", short(then.as_ref()), short(now.as_ref()))
        });
        place.chain(head).chain(lists).collect()
    }
}
