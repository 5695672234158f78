//! Removes one worktree without losing its work.

use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_host::{Lock, files};

use super::{WorkState, Worktrees, refused};

impl Worktrees {
    /// Removes the worktree that `folder` is in, and keeps its branch. A worktree with uncommitted
    /// or unpushed work needs `force`, which stashes uncommitted work first. Returns the worktree's
    /// path, and sentences that say where its work was saved.
    pub fn done(&self, folder: &Path, force: bool) -> Result<(PathBuf, Vec<String>)> {
        let whole = std::path::absolute(folder).unwrap_or_default();
        if let Some(gone) =
            self.list()?.into_iter().find(|known| known.path == whole && !whole.exists())
        {
            return files::remove(&gone.entry).map(|_| (gone.path, Vec::new()));
        }
        let top = self
            .git(folder)?
            .text(&["rev-parse", "--show-toplevel"])
            .map_err(|fault| fault.at(folder))?;
        let path = PathBuf::from(top);
        let mut kept = Vec::new();
        if self.main_checkout(&path)? == path {
            return Err(refused(format!("{} is the main checkout", path.display())));
        }
        let _alone = Lock::take_folder(&self.registry())?;
        let git = self.git(&path)?;
        let work_state = self.work_state(&path)?;
        if matches!(work_state, WorkState::Unfinished | WorkState::Nested) {
            let why = if work_state == WorkState::Nested {
                "another repository or a submodule is inside it"
            } else {
                "a rebase or a merge is under way"
            };
            let error = refused(format!("{} is {work_state}: {why}", path.display()));
            return Err(error
                .remedy("Once that holds no work, `git worktree remove --force` takes it away"));
        } else if work_state != WorkState::Clean && !force {
            let error = refused(format!("{} is {work_state}", path.display()));
            return Err(error.remedy("Commit and push its work, or add --force, which keeps it in the branch and a stash"));
        }
        if work_state != WorkState::Clean && git.text(&["symbolic-ref", "--quiet", "HEAD"]).is_err()
        {
            let branch = format!("wt-kept/{}", git.text(&["rev-parse", "--short", "HEAD"])?);
            git.text(&["branch", "--force", &branch])?;
            kept.push(format!("Its detached HEAD is kept as the branch {branch}."));
        }
        if work_state == WorkState::Dirty {
            let message = format!("wt done {}", path.display());
            let git = ["AUTHOR", "COMMITTER"].into_iter().fold(git, |git, who| {
                git.with(&format!("GIT_{who}_NAME"), "wt")
                    .with(&format!("GIT_{who}_EMAIL"), "wt@localhost")
            });
            git.text(&["stash", "push", "--include-untracked", "--message", &message])?;
            kept.push("Its uncommitted work is in `git stash list`.".into());
        }
        let aside = self.remove(&path)?;
        kept.extend(aside.map(|folder| format!("Its ignored files are in {}", folder.display())));
        Ok((path, kept))
    }

    /// Removes the worktree at `path` and its registry entry, unless it is dirty or locked. Returns
    /// the folder that its irreplaceable ignored files were moved to, if it had any.
    pub(super) fn remove(&self, path: &Path) -> Result<Option<PathBuf>> {
        if self.work_state(path)? == WorkState::Dirty {
            return Err(refused(format!("{} has work that is in no commit", path.display())));
        }
        let git_folder = self.git(path)?.text(&["rev-parse", "--absolute-git-dir"])?;
        if Path::new(&git_folder).join("locked").exists() {
            let error = refused(format!("{} is locked", path.display()));
            return Err(error.remedy("Unlock it with `git worktree unlock`"));
        }
        let real = path.canonicalize().ok();
        let mut own = self.list()?;
        own.retain(|known| known.path.canonicalize().ok() == real);
        let git = self.git(&self.main_checkout(path)?)?;
        // Never pass `--force`, so that git also refuses a tree that has become dirty since the
        // check above.
        let remove = || git.text(&["worktree", "remove", &path.to_string_lossy()]).map(drop);
        let aside = self.setting_aside(path, remove)?;
        own.iter().try_for_each(|known| files::remove(&known.entry).map(drop))?;
        Ok(aside)
    }
}
