//! Works out whether removing a worktree would lose any work.

use std::fmt;
use std::path::Path;

use walkdir::WalkDir;
use warden_core::{Result, Timestamp};
use warden_host::files;
use warden_host::git::Git;

use super::Worktrees;

/// The entries in a git directory that show that a rebase, merge or similar operation is in
/// progress.
const UNDER_WAY: [&str; 4] = ["rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer"];

/// The total size, latest modification time and number of git repositories under a folder. Symlinks
/// are not followed.
#[derive(Default)]
pub struct Measure {
    pub bytes: u64,
    pub changed: Option<Timestamp>,
    repositories: u64,
}

impl Measure {
    pub fn of(folder: &Path) -> Self {
        let mut whole = Self { changed: files::modified(folder), ..Self::default() };
        for entry in WalkDir::new(folder).min_depth(1).into_iter().flatten() {
            let Ok(file) = entry.metadata() else { continue };
            whole.bytes += file.len();
            // An empty `.git` file is not a repository. Some caches contain one.
            whole.repositories +=
                u64::from(entry.file_name() == ".git" && (file.is_dir() || file.len() > 0));
            whole.changed =
                whole.changed.max(file.modified().ok().and_then(|at| at.try_into().ok()));
        }
        whole
    }
}

/// Returns the remote branch that new work starts from and is merged into.
pub fn base_in(git: &Git) -> Option<&'static str> {
    let bases = ["origin/HEAD", "origin/staging", "origin/main", "origin/master"];
    bases.into_iter().find(|base| git.text(&["rev-parse", "--verify", "--quiet", base]).is_ok())
}

/// Whether a worktree's work is also stored somewhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WorkState {
    /// All work is committed and on a remote.
    Clean,
    /// The worktree has uncommitted changes.
    Dirty,
    /// Some commits have not been pushed to any remote.
    Unpushed,
    /// The worktree's branch does not exist on any remote.
    NeverPushed,
    /// A rebase or a merge is in progress, and may hold work that is on no branch.
    Unfinished,
    /// The worktree contains another repository, possibly in a folder that git ignores.
    Nested,
    /// The worktree's folder, or the `.git` in it, is gone.
    Missing,
}

impl fmt::Display for WorkState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clean => "clean",
            Self::Dirty => "dirty",
            Self::Unpushed => "unpushed",
            Self::NeverPushed => "never-pushed",
            Self::Unfinished => "unfinished",
            Self::Nested => "nested",
            Self::Missing => "missing",
        })
    }
}

impl Worktrees {
    /// Returns the state of the worktree at `path`. It does not fetch, so it relies on what git
    /// last saw of the remotes.
    pub fn work_state(&self, path: &Path) -> Result<WorkState> {
        if !path.join(".git").exists() {
            return Ok(WorkState::Missing);
        }
        let git = self.git(path)?;
        let own = std::path::PathBuf::from(git.text(&["rev-parse", "--absolute-git-dir"])?);
        if UNDER_WAY.iter().any(|name| own.join(name).exists()) {
            return Ok(WorkState::Unfinished);
        } else if Measure::of(path).repositories > 1 {
            return Ok(WorkState::Nested);
        }
        let changes = git.text(&[
            "status",
            "--porcelain",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ])?;
        // `git status` skips files that are marked assume-unchanged or skip-worktree, so any such
        // file counts as a change.
        let is_hidden = |entry: &str| {
            entry.starts_with(|mark: char| mark.is_ascii_lowercase() || mark == 'S')
                && entry.get(2..).is_some_and(|file| path.join(file).exists())
        };
        if !changes.is_empty() || git.text(&["ls-files", "-v", "-z"])?.split('\0').any(is_hidden) {
            return Ok(WorkState::Dirty);
        }
        let is_ahead = !git.text(&["rev-list", "-1", "HEAD", "--not", "--remotes"])?.is_empty();
        let is_published = match git.text(&["symbolic-ref", "--quiet", "--short", "HEAD"]) {
            Ok(branch) => {
                git.text(&["rev-parse", "--verify", "--quiet", "@{upstream}"]).is_ok()
                    || !git.text(&["for-each-ref", &format!("refs/remotes/*/{branch}")])?.is_empty()
            }
            Err(_detached) => true,
        };
        Ok(match (is_published, is_ahead) {
            (false, _) => WorkState::NeverPushed,
            (true, true) => WorkState::Unpushed,
            (true, false) => WorkState::Clean,
        })
    }

    /// Whether a commit was ever made in the worktree at `path`. A worktree without commits looks
    /// merged from the moment it is created.
    pub(super) fn has_committed(&self, path: &Path) -> Result<bool> {
        let moves = self.git(path)?.text(&["log", "--walk-reflogs", "--format=%gs", "HEAD"])?;
        Ok(moves.lines().any(|line| line.starts_with("commit")))
    }

    pub(super) fn is_merged(&self, path: &Path) -> Result<bool> {
        let git = self.git(path)?;
        Ok(base_in(&git)
            .is_some_and(|base| git.text(&["merge-base", "--is-ancestor", "HEAD", base]).is_ok()))
    }
}
