//! What would be lost with a worktree.

use std::fmt;
use std::path::Path;

use warden_core::Result;

use super::Worktrees;

/// Whether its work is anywhere else.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// All of it is on a remote.
    Clean,
    /// Some is in no commit.
    Dirty,
    /// Some commits are on no remote.
    Unpushed,
    /// Its branch is on no remote.
    NeverPushed,
    /// Its folder is gone.
    Missing,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Clean => "clean",
            Self::Dirty => "dirty",
            Self::Unpushed => "unpushed",
            Self::NeverPushed => "never-pushed",
            Self::Missing => "missing",
        })
    }
}

impl Worktrees {
    /// How the worktree at `path` stands, by what git last heard from the remotes.
    pub fn standing(&self, path: &Path) -> Result<Standing> {
        if !path.join(".git").exists() {
            return Ok(Standing::Missing);
        }
        let git = self.git(path)?;
        let changes = git.text(&[
            "status",
            "--porcelain",
            "--untracked-files=all",
            "--ignore-submodules=none",
        ])?;
        // git does not look at a file that is marked assume-unchanged or skip-worktree.
        let is_hidden = |entry: &str| {
            entry.starts_with(|mark: char| mark.is_ascii_lowercase() || mark == 'S')
                && entry.get(2..).is_some_and(|file| path.join(file).exists())
        };
        if !changes.is_empty() || git.text(&["ls-files", "-v", "-z"])?.split('\0').any(is_hidden) {
            return Ok(Standing::Dirty);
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
            (false, _) => Standing::NeverPushed,
            (true, true) => Standing::Unpushed,
            (true, false) => Standing::Clean,
        })
    }

    pub(super) fn is_merged(&self, path: &Path) -> Result<bool> {
        Ok(self.git(path)?.text(&["merge-base", "--is-ancestor", "HEAD", "origin/HEAD"]).is_ok())
    }
}
