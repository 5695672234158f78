//! Gives each task its own git worktree, so that agents do not share a checkout. The functions here
//! block.

mod collecting;
mod ignored;
mod removing;
mod work_state;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use warden_config::{Setup, WorktreeConfig};
use warden_core::text::unique_name;
use warden_core::{Env, Error, ErrorKind, Result, Timestamp};
use warden_host::git::Git;
use warden_host::{Lock, files};

pub use collecting::{Collector, Swept};
pub use work_state::WorkState;

/// The time limit for a git command. Checking out or removing a large tree takes minutes.
const GIT_DEADLINE: Duration = Duration::from_secs(600);
const FETCH_DEADLINE: Duration = Duration::from_secs(60);

/// One worktree in the registry.
#[derive(Clone, Serialize)]
#[allow(missing_docs, reason = "each is named after its key in the registry")]
pub struct Worktree {
    pub path: PathBuf,
    pub repo: PathBuf,
    pub branch: String,
    pub base: String,
    pub agent: String,
    pub created: Timestamp,
    #[serde(skip)]
    entry: PathBuf,
}

/// Creates, lists and removes the task worktrees on this machine.
#[derive(Clone)]
pub struct Worktrees {
    settings: WorktreeConfig,
    root: PathBuf,
    state: PathBuf,
    env: Env,
}

fn refused(cause: String) -> Error {
    Error::new(ErrorKind::Refused, cause)
}

/// Turns a task's name into a slug for its folder and branch. Refuses a name that could lead out of
/// the parent folder, such as one with a `..` component.
fn slug_of(task: &str) -> Result<String> {
    let task = task.to_lowercase();
    let pieces = task.split(|c: char| !c.is_ascii_alphanumeric() && !"._/-".contains(c));
    let slug = pieces.filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join("-");
    let is_sound = slug.split('/').all(|part| !part.is_empty() && !part.starts_with(['.', '-']));
    is_sound
        .then_some(slug)
        .ok_or_else(|| refused(format!("{task:?} is not a valid name for a task")))
}

impl Worktrees {
    /// Creates a handle to the worktrees that `setup` configures.
    pub fn of(setup: &Setup) -> Self {
        let settings = setup.settings.config.worktrees.clone();
        let env = setup.settings.env.clone();
        let root = env.expand(&settings.root);
        let root = std::path::absolute(&root).unwrap_or(root);
        Self { root, settings, env, state: setup.folders.state.clone() }
    }

    fn git_for(&self, folder: &Path, deadline: Duration) -> Result<Git> {
        Git::new(folder, &self.env, deadline)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "git is not on PATH"))
    }

    fn git(&self, folder: &Path) -> Result<Git> {
        self.git_for(folder, GIT_DEADLINE)
    }

    fn registry(&self) -> PathBuf {
        self.root.join(".registry")
    }

    /// Returns the worktrees in the registry.
    pub fn list(&self) -> Result<Vec<Worktree>> {
        let read = |entry: PathBuf| {
            let text = files::read_text(&entry)
                .ok()?
                .filter(|_| entry.extension().is_some_and(|own| own == "env"))?;
            let value =
                |key: &str| text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            let created = value("created")
                .and_then(|second| Timestamp::from_second(second.parse().ok()?).ok());
            let [repo, branch, base, agent] = ["repo", "branch", "base", "agent"]
                .map(|key| value(key).unwrap_or_default().to_owned());
            let path = value("path")?.into();
            let created = created.or_else(|| files::modified(&entry))?;
            Some(Worktree { path, repo: repo.into(), branch, base, agent, created, entry })
        };
        Ok(files::list(&self.registry())?.into_iter().filter_map(read).collect())
    }

    /// Returns the main checkout of the repository that `folder` is in.
    fn main_checkout(&self, folder: &Path) -> Result<PathBuf> {
        let listed = self
            .git(folder)?
            .text(&["worktree", "list", "--porcelain"])
            .map_err(|fault| fault.at(folder))?;
        let first = listed.lines().next().and_then(|line| line.strip_prefix("worktree "));
        first.map(Into::into).ok_or_else(|| Error::invalid(folder, "git lists no worktree"))
    }

    fn find_repository(&self, name: &str) -> Result<PathBuf> {
        let home = self.env.expand("~/");
        let is_one = |path: &PathBuf| path.join(".git").exists();
        let direct = [self.env.expand(name), home.join(name)].into_iter().find(is_one);
        let below =
            || files::list(&home).unwrap_or_default().into_iter().map(|folder| folder.join(name));
        let found: Vec<_> =
            direct.map_or_else(|| below().filter(is_one).collect(), |path| vec![path]);
        match &found[..] {
            [only] => self.main_checkout(only),
            [] => Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no repository {name}, ~/{name} or ~/*/{name}"),
            )),
            [one, other, ..] => {
                Err(refused(format!("{name} could be {} or {}", one.display(), other.display()))
                    .remedy("Give its path"))
            }
        }
    }

    /// Creates the worktree for `task`, or returns the existing one. If fetching from `origin`
    /// failed, that error is returned with the worktree.
    pub fn start(
        &self,
        repository: &str,
        task: &str,
        now: Timestamp,
    ) -> Result<(Worktree, Option<Error>)> {
        let repo = self.find_repository(repository)?;
        let slug = slug_of(task)?;
        let settings = &self.settings;
        let git = self.git(&repo)?;
        let name = repo.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let has_origin = git.text(&["remote", "get-url", "origin"]).is_ok();
        let fetcher = self.git_for(&repo, FETCH_DEADLINE)?;
        let unfetched =
            has_origin.then(|| fetcher.text(&["fetch", "--quiet", "origin"]).err()).flatten();

        let _alone = Lock::take_folder(&self.registry())?;
        let path = self.root.join(&name).join(&slug);
        let prefix = settings.branch_prefix.trim_end_matches('/');
        let branch = if prefix.is_empty() { slug.clone() } else { format!("{prefix}/{slug}") };
        git.text(&["check-ref-format", "--branch", &branch])?;
        let known = self.list()?;
        if let Some(nested) = known.iter().find(|other| {
            other.path != path
                && other.path.exists()
                && (path.starts_with(&other.path) || other.path.starts_with(&path))
        }) {
            return Err(refused(format!("it would be nested with {}", nested.path.display()))
                .remedy("Give the task another name"));
        }
        let known = known.into_iter().find(|known| known.path == path);
        let is_there = path.join(".git").exists();
        if is_there && self.main_checkout(&path)? != repo {
            return Err(refused(format!("{} belongs to another repository", path.display()))
                .remedy("Give the task another name"));
        } else if let Some(known) = known.clone().filter(|_| is_there) {
            // Touch the registry entry, so that the sweep sees the worktree as active however old
            // its files are.
            return files::touch(&known.entry).map(|()| (known, unfetched));
        }

        let exists = |name: &str| git.text(&["rev-parse", "--verify", "--quiet", name]).is_ok();
        let base = work_state::base_in(&git).unwrap_or("HEAD");
        let target = path.to_string_lossy();
        if !is_there {
            // git may still have a record of a worktree whose folder was deleted by hand.
            let _ = git.text(&["worktree", "remove", &target]);
            match exists(&format!("refs/heads/{branch}"))
                || exists(&format!("refs/remotes/origin/{branch}"))
            {
                true => git.text(&["worktree", "add", "--quiet", &target, &branch]),
                false => git.text(&[
                    "worktree",
                    "add",
                    "--quiet",
                    "--no-track",
                    "-b",
                    &branch,
                    &target,
                    base,
                ]),
            }?;
        }
        for (key, value) in [("user.name", &settings.git_name), ("user.email", &settings.git_email)]
        {
            if !value.is_empty() {
                git.text(&["config", "extensions.worktreeConfig", "true"])?;
                self.git(&path)?.text(&["config", "--worktree", key, value])?;
            }
        }
        let file = if slug.contains('/') { unique_name(&slug) } else { slug };
        let entry = known.map_or_else(
            || self.registry().join(format!("{name}--{file}.env")),
            |known| known.entry,
        );
        let agent = warden_core::text::one_line(&settings.agent, 100);
        let text = format!(
            "path={target}\nrepo={}\nbranch={branch}\nbase={base}\nagent={agent}\ncreated={}\n",
            repo.display(),
            now.as_second()
        );
        files::write(&entry, text.as_bytes())?;
        Ok((
            Worktree { path, repo, branch, base: base.into(), agent, created: now, entry },
            unfetched,
        ))
    }
}
