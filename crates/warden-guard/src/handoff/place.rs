//! The place under which a handoff is saved: a repository and a branch, a work tree, or a folder.

use std::fmt::{self, Debug};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::text::{one_line, stable_hash, unique_name};
use warden_host::git::Git;

use crate::Guard;

pub const GIT_DEADLINE: Duration = Duration::from_secs(4);

/// Where a session works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The top folder of the work tree or, outside git, the working folder itself.
    pub root: PathBuf,
    /// The git folder that all work trees of the repository share.
    pub repository: Option<PathBuf>,
    /// The branch, unless HEAD is detached.
    pub branch: Option<String>,
}

impl Guard {
    pub(crate) fn git(&self, folder: &Path) -> Option<Git> {
        Git::new(folder, &self.env, GIT_DEADLINE)
    }

    pub(crate) fn place_of(&self, folder: &Path) -> Place {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let in_git = || {
            let git = self.git(folder)?;
            let found = git.text(&["rev-parse", "--show-toplevel", "--git-common-dir"]).ok()?;
            let (root, repository) = found.split_once('\n')?;
            let head = git.text(&["symbolic-ref", "--quiet", "HEAD"]).ok();
            Some(Place {
                root: real(Path::new(root)),
                repository: Some(real(&folder.join(repository))),
                branch: head.map(|head| head.strip_prefix("refs/heads/").unwrap_or(&head).into()),
            })
        };
        in_git().unwrap_or_else(|| Place { root: real(folder), repository: None, branch: None })
    }

    /// The place of a session that started in `project` and is now in the folder `current`. It
    /// follows the session within one repository, but a session that has moved into another
    /// repository keeps the place where it started.
    pub(crate) fn place_of_session(&self, project: &Path, current: &Path) -> Place {
        let home = self.place_of(project);
        let moved =
            (project != current && home.repository.is_some()).then(|| self.place_of(current));
        moved.filter(|moved| moved.repository == home.repository).unwrap_or(home)
    }
}

impl Place {
    /// The name of the folder that holds this place's handoffs.
    pub fn key(&self) -> String {
        let (path, branch) = match (&self.repository, &self.branch) {
            (Some(repository), Some(branch)) => (repository, branch.as_str()),
            _ => (&self.root, ""),
        };
        folder_name(path, branch)
    }
}

/// A unique, readable file name for our data about `branch` of the repository or folder at `path`.
pub fn folder_name(path: &Path, branch: &str) -> String {
    let named = if path.ends_with(".git") { path.parent().unwrap_or(path) } else { path };
    let name = named.file_name().unwrap_or_default().to_string_lossy();
    let hash = stable_hash(path.as_os_str().as_encoded_bytes());
    unique_name(&format!("{name} {branch} {:08x}", hash >> 32 ^ hash & 0xffff_ffff))
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&one_line(&self.root.to_string_lossy(), 300))?;
        match (&self.repository, &self.branch) {
            (_, Some(branch)) => write!(f, ", branch {}", one_line(branch, 200)),
            (Some(_), None) => f.write_str(", detached HEAD"),
            (None, None) => Ok(()),
        }
    }
}
