//! Commits of the uncommitted work, under refs of our own.
//!
//! They are made through a throwaway index, so HEAD, the index and the work tree stay as they are.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::text::{one_line, safe_name, unique_name};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_host::files;
use warden_host::git::Git;

use crate::Guard;
use crate::handoff::Place;
use crate::secrets::looks_secret;

const REFS: &str = "refs/session-warden";
const KEPT_OF_A_SESSION: usize = 10;
/// More than this is a folder of build products or dependencies that nobody has ignored.
const MOST_FILES: usize = 5000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub name: String,
    pub commit: String,
    /// When the files were last seen to be so.
    at: Timestamp,
    parent: Option<String>,
    tree: String,
    left_out: Vec<String>,
}

impl Checkpoint {
    pub fn line(&self) -> String {
        let left_out = match &self.left_out[..] {
            [] => String::new(),
            names => format!(", less the huge or secret {}", one_line(&names.join(", "), 300)),
        };
        let at = self.at.strftime("%Y-%m-%d %H:%M UTC");
        format!("The files as of {at} are in the commit {}{left_out}", self.name)
    }
}

/// git with an index of its own, which lasts as long as the folder that comes with it.
fn with_scratch_index(git: Git, state: &Path) -> Result<(Git, tempfile::TempDir)> {
    files::create_folder(state)?;
    let scratch = tempfile::TempDir::with_prefix_in(".index-", state);
    let scratch = scratch.map_err(|error| Error::io("use", state, &error))?;
    let index = std::path::absolute(scratch.path().join("index")).unwrap_or_default();
    Ok((git.with("GIT_INDEX_FILE", &index.to_string_lossy()), scratch))
}

impl Guard {
    fn git_in(&self, folder: &Path) -> Result<Git> {
        self.git(folder).ok_or_else(|| Error::new(ErrorKind::NotFound, "git is not on PATH"))
    }

    /// If the files are as they were at the `last` one, that stands for it.
    pub(crate) fn checkpoint(
        &self,
        session: &str,
        place: &Place,
        uncommitted: Option<Vec<PathBuf>>,
        last: Option<&Checkpoint>,
    ) -> Result<Checkpoint> {
        let mut paths = uncommitted.map_or_else(|| self.git_in(&place.root)?.uncommitted(), Ok)?;
        if paths.len() > MOST_FILES {
            let cause =
                format!("{} files are uncommitted, and the most is {MOST_FILES}", paths.len());
            return Err(
                Error::new(ErrorKind::Refused, cause).remedy("Add what is generated to .gitignore")
            );
        }
        let is_left_out = |path: &mut PathBuf| {
            let size = place.root.join(&*path).symlink_metadata().map(|file| file.len());
            size.is_ok_and(|size| {
                size > self.settings.checkpoint_max_bytes || looks_secret(&place.root, path)
            })
        };
        let left_out: Vec<_> =
            paths.extract_if(.., is_left_out).map(|path| path.display().to_string()).collect();

        let (git, _scratch) = with_scratch_index(self.git_in(&place.root)?, &self.path(""))?;
        let parent = git.head();
        git.text(&["read-tree", parent.as_deref().unwrap_or("--empty")])?;
        let list =
            paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        git.run(
            &["update-index", "--add", "--remove", "--replace", "-z", "--stdin"],
            list.collect(),
        )?;
        let tree = git.text(&["write-tree"])?;
        if let Some(last) =
            last.filter(|last| last.tree == tree && last.parent == parent && self.has(place, last))
        {
            return Ok(Checkpoint { at: self.now, left_out, ..last.clone() });
        }
        let identity = [("NAME", crate::PROGRAM), ("EMAIL", "session-warden@localhost")];
        let git = identity.into_iter().fold(git, |git, (what, value)| {
            git.with(&format!("GIT_AUTHOR_{what}"), value)
                .with(&format!("GIT_COMMITTER_{what}"), value)
        });
        let mut commit =
            vec!["commit-tree", "--no-gpg-sign", "-m", "session-warden checkpoint", &tree];
        commit.extend(parent.iter().flat_map(|parent| ["-p", parent]));
        let commit = git.text(&commit)?;
        // Noted first, so that no ref is made that `uninstall` would not find.
        if let Some(repository) = place.repository.as_ref().and_then(|path| path.to_str()) {
            files::write(
                &self.path("repositories").join(unique_name(repository)),
                repository.as_bytes(),
            )?;
        }
        let name = format!("{REFS}/{}/{}", safe_name(&one_line(session, 36)), stamp(self.now));
        git.text(&["update-ref", &name, &commit])?;
        self.prune(&git, false)?;
        Ok(Checkpoint { name, commit, at: self.now, parent, tree, left_out })
    }

    pub(crate) fn has(&self, place: &Place, checkpoint: &Checkpoint) -> bool {
        let found =
            self.git(&place.root).map(|git| git.text(&["rev-parse", "--verify", &checkpoint.name]));
        found.is_some_and(|found| found.is_ok())
    }

    /// Writes the files of `commit` into `folder`. The repository does not learn of it.
    pub(crate) fn unpack(&self, place: &Place, commit: &str, folder: &Path) -> Result<()> {
        let git = Git::new(&place.root, &self.env, Duration::from_secs(120));
        let (git, _scratch) =
            with_scratch_index(git.map_or_else(|| self.git_in(folder), Ok)?, &self.path(""))?;
        git.text(&["read-tree", commit])?;
        git.text(&["checkout-index", "--all", &format!("--prefix={}/", folder.display())]).map(drop)
    }

    /// Deletes the refs that are old or have many successors, or `all`.
    fn prune(&self, git: &Git, all: bool) -> Result<()> {
        let oldest = stamp(before(self.now, Duration::from_hours(24 * self.settings.days_kept)));
        let refs = refs_in(git)?;
        let is_due = |(at, name): &(usize, &String)| {
            let (session, made) = name.rsplit_once('/').unwrap_or_default();
            let successor = refs.get(at + KEPT_OF_A_SESSION).and_then(|name| name.rsplit_once('/'));
            all || *made < *oldest || successor.is_some_and(|(other, _)| other == session)
        };
        let due = refs.iter().enumerate().filter(is_due);
        let script: String = due.map(|(_, name)| format!("delete {name}\n")).collect();
        if script.is_empty() {
            Ok(())
        } else {
            git.run(&["update-ref", "--stdin"], script.into()).map(drop)
        }
    }

    /// The repositories that we have made refs in, each with the file that says so.
    fn repositories(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        let with_path = |note: PathBuf| Some((files::read_text(&note).ok()??.into(), note));
        Ok(files::list(&self.path("repositories"))?.into_iter().filter_map(with_path).collect())
    }

    pub(crate) fn prune_checkpoints(&self) -> Result<()> {
        let there = self.repositories()?.into_iter().filter(|(repository, _)| repository.is_dir());
        there
            .map(|(repository, _)| self.prune(&self.git_in(&repository)?, false))
            .fold(Ok(()), Result::and)
    }

    /// Deletes every ref of ours, and returns a sentence for each repository.
    pub(crate) fn remove_checkpoints(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = Vec::new();
        for (repository, note) in self.repositories()? {
            let git = repository.is_dir().then(|| self.git_in(&repository)).transpose()?;
            let count = git.as_ref().map(refs_in).transpose()?.map_or(0, |refs| refs.len());
            changes.extend((count > 0).then(|| {
                format!("delete the {count} refs under {REFS} in {}", repository.display())
            }));
            if !dry_run {
                git.iter().try_for_each(|git| self.prune(git, true))?;
                files::remove(&note)?;
            }
        }
        Ok(changes)
    }
}

/// In the order of their names, which within a session is that of their times.
fn refs_in(git: &Git) -> Result<Vec<String>> {
    Ok(git.text(&["for-each-ref", "--format=%(refname)", REFS])?.lines().map(Into::into).collect())
}

fn stamp(at: Timestamp) -> String {
    at.strftime("%Y%m%dT%H%M%SZ").to_string()
}
