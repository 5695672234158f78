//! Running git in a person's repository, without their hooks and without touching their index.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Env, Result};

use crate::{Command, find_program};

/// Options for every git call, which turn off hooks, the file system monitor and the split index.
const GIT_SAFETY_OPTIONS: [&str; 6] =
    ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false"];
/// The environment variables that are removed, because they would point git at a repository other
/// than the folder's.
const REPOSITORY_VARIABLES: [&str; 4] =
    ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// A path that differs from HEAD and is not ignored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Uncommitted {
    /// The path, relative to the top of the work tree. A submodule or a nested repository counts as
    /// one path.
    pub path: PathBuf,
    /// Whether the path is in HEAD or in the index.
    pub is_tracked: bool,
}

/// The top of the work tree that holds `folder`, or `folder` itself if it is not in one. Symlinks
/// are resolved. This does not run git, so it is quick.
pub fn work_tree_of(folder: &Path) -> PathBuf {
    let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    real.ancestors().find(|above| above.join(".git").exists()).unwrap_or(&real).to_owned()
}

/// The folder that identifies the project of `folder`: the main work tree of its repository, or
/// `folder` itself if it is not in one. This does not run git, so it is quick.
pub fn project_of(folder: &Path) -> PathBuf {
    let Some(top) = folder.ancestors().find(|above| above.join(".git").exists()) else {
        return folder.to_owned();
    };
    // In a linked work tree `.git` is a file that says `gitdir: <main>/.git/worktrees/<name>`.
    let link = crate::files::read_text(&top.join(".git")).ok().flatten().unwrap_or_default();
    let shared =
        link.strip_prefix("gitdir: ").and_then(|path| Some(path.rsplit_once("/worktrees/")?.0));
    let project = top.join(shared.map_or("", |shared| shared.trim_end_matches("/.git")));
    project.canonicalize().unwrap_or(project)
}

/// What a person calls the project that `folder` is in: the name of its repository or, outside git,
/// of the folder itself. Their `home` folder is `~`.
pub fn project_name(folder: &Path, home: Option<&Path>) -> String {
    // A repository of dotfiles holds every folder in the home, and is not their project.
    let project = Some(project_of(folder)).filter(|project| Some(&**project) != home);
    let project = project.as_deref().unwrap_or(folder);
    match project.file_name() {
        _ if Some(project) == home => "~".into(),
        name => name.unwrap_or(project.as_os_str()).to_string_lossy().into(),
    }
}

/// Runs git commands in one folder. The methods block.
#[derive(Clone, Debug)]
pub struct Git {
    program: PathBuf,
    env: Env,
    folder: PathBuf,
    deadline: Duration,
}

impl Git {
    /// Finds git on the `PATH` of `env`, or returns `None` if it is not there. Each git call may
    /// take at most `deadline`.
    pub fn new(folder: &Path, env: &Env, deadline: Duration) -> Option<Self> {
        let env = REPOSITORY_VARIABLES.into_iter().fold(env.clone(), Env::without);
        let env = env.with("GIT_OPTIONAL_LOCKS", "0").with("GIT_TERMINAL_PROMPT", "0");
        Some(Self { program: find_program("git", &env)?, env, folder: folder.into(), deadline })
    }

    /// Sets an environment variable for the git calls.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.env = self.env.with(name, value);
        self
    }

    /// Runs git with `arguments`, and returns its output as text without trailing line breaks.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments, Vec::new())?;
        Ok(String::from_utf8_lossy(&output).trim_end_matches('\n').to_owned())
    }

    /// Runs git with `arguments` and the standard `input`, and returns its output. Fails if git
    /// does.
    pub fn run(&self, arguments: &[&str], input: Vec<u8>) -> Result<Vec<u8>> {
        let command =
            Command::new(&self.program, &self.env).args(GIT_SAFETY_OPTIONS).args(arguments);
        let output = command.in_folder(&self.folder).input(input).run_blocking(self.deadline)?;
        let name = format!("git {}", arguments.first().unwrap_or(&""));
        Ok(output.succeeded(&name)?.stdout_bytes)
    }

    /// The commit that is checked out, unless there is none yet.
    pub fn head(&self) -> Option<String> {
        self.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok()
    }

    /// Lists the uncommitted paths. If there are too many untracked files to list, an untracked
    /// folder is listed as one path.
    pub fn uncommitted(&self) -> Result<Vec<Uncommitted>> {
        let status = |untracked| {
            self.run(&["status", "--porcelain", "-z", "--no-renames", untracked], Vec::new())
        };
        let listed = match status("--untracked-files=all") {
            Ok(listed) if listed.len() < crate::command::MAX_OUTPUT => listed,
            _ => status("--untracked-files=normal")?,
        };
        let entry = |line: &[u8]| {
            let path = OsStr::from_bytes(line.get(3..)?).into();
            Some(Uncommitted { path, is_tracked: !line.starts_with(b"??") })
        };
        Ok(listed.split(|byte| *byte == 0).filter_map(entry).collect())
    }
}
