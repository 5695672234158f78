//! Running git in a person's repository, without their hooks and without touching their index.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Env, Result};

use crate::{Command, find_program};

const QUIET: [&str; 6] =
    ["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "core.splitIndex=false"];
/// These would point git at another repository than the folder's.
const ELSEWHERE: [&str; 4] = ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR"];

/// git, in one folder. Its calls block.
#[derive(Clone, Debug)]
pub struct Git {
    program: PathBuf,
    env: Env,
    folder: PathBuf,
    deadline: Duration,
}

impl Git {
    /// The git on the `PATH` of `env`, if there is one. Each call has until `deadline`.
    pub fn new(folder: &Path, env: &Env, deadline: Duration) -> Option<Self> {
        let env = ELSEWHERE.into_iter().fold(env.clone(), Env::without);
        let env = env.with("GIT_OPTIONAL_LOCKS", "0").with("GIT_TERMINAL_PROMPT", "0");
        Some(Self { program: find_program("git", &env)?, env, folder: folder.into(), deadline })
    }

    /// The same with one more variable.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.env = self.env.with(name, value);
        self
    }

    /// What a call prints, less the last line break.
    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments, Vec::new())?;
        Ok(String::from_utf8_lossy(&output).trim_end_matches('\n').to_owned())
    }

    /// What a call prints, given `input`.
    pub fn run(&self, arguments: &[&str], input: Vec<u8>) -> Result<Vec<u8>> {
        let command = Command::new(&self.program, &self.env).args(QUIET).args(arguments);
        let output = command.in_folder(&self.folder).input(input).run_blocking(self.deadline)?;
        let name = format!("git {}", arguments.first().unwrap_or(&""));
        Ok(output.succeeded(&name)?.stdout_bytes)
    }

    /// The commit that is checked out, unless there is none yet.
    pub fn head(&self) -> Option<String> {
        self.text(&["rev-parse", "--verify", "--quiet", "HEAD"]).ok()
    }

    /// The files that differ from HEAD and are not ignored, from the top of the work tree.
    pub fn uncommitted(&self) -> Result<Vec<PathBuf>> {
        let status = ["status", "--porcelain", "-z", "--no-renames", "--untracked-files=all"];
        let listed = self.run(&status, Vec::new())?;
        let paths = listed.split(|byte| *byte == 0).filter_map(|entry| entry.get(3..));
        // A repository inside this one is listed as a folder.
        let files = paths.filter(|path| !path.ends_with(b"/"));
        Ok(files.map(|path| OsStr::from_bytes(path).into()).collect())
    }
}
