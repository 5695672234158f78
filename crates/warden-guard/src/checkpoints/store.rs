//! The bare repository in which one project's checkpoints are kept.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use warden_core::{Error, Result};
use warden_host::files;
use warden_host::git::Git;

pub const REFS: &str = "refs/session-warden";
/// The most checkpoints that are kept for one session.
const KEPT_OF_A_SESSION: usize = 10;
/// The text that precedes the project's HEAD in a checkpoint's commit message.
const BASE: &str = "Based on ";
/// The git attributes that make the store keep each file byte for byte, whatever the project's
/// `.gitattributes` say.
const ATTRIBUTES: &[u8] = b"* -text -filter -ident -working-tree-encoding\n";

pub struct Store {
    path: PathBuf,
    pub git: Git,
}

/// Gives `git` a temporary index file. The index exists until the returned folder is dropped.
fn with_scratch_index(git: Git) -> Result<(Git, tempfile::TempDir)> {
    let scratch = tempfile::TempDir::with_prefix("session-warden-");
    let scratch = scratch.map_err(|error| Error::io("use", &std::env::temp_dir(), &error))?;
    let index = scratch.path().join("index");
    Ok((git.with("GIT_INDEX_FILE", &index.to_string_lossy()), scratch))
}

fn nul_separated(paths: &[PathBuf]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect()
}

/// Writes `paths` from `commit` into `folder`, and fails if one of them exists there. If `paths` is
/// empty, it writes all of the commit's files and overwrites existing ones.
pub fn check_out(git: Git, commit: &str, paths: &[PathBuf], folder: &Path) -> Result<()> {
    files::create_folder(folder)?;
    let (git, _scratch) = with_scratch_index(git.with("GIT_WORK_TREE", &folder.to_string_lossy()))?;
    git.text(&["read-tree", commit])?;
    let which: &[&str] = if paths.is_empty() { &["--all", "--force"] } else { &["-z", "--stdin"] };
    git.run(&[&["checkout-index"], which].concat(), nul_separated(paths)).map(drop)
}

impl Store {
    pub fn at(path: &Path, git: Git) -> Result<Self> {
        let path = std::path::absolute(path).map_err(|error| Error::io("use", path, &error))?;
        let variables = [
            ("GIT_DIR", &*path.to_string_lossy()),
            ("GIT_LITERAL_PATHSPECS", "1"),
            ("GIT_AUTHOR_NAME", crate::PROGRAM),
            ("GIT_AUTHOR_EMAIL", "session-warden@localhost"),
            ("GIT_COMMITTER_NAME", crate::PROGRAM),
            ("GIT_COMMITTER_EMAIL", "session-warden@localhost"),
        ];
        let git = variables.iter().fold(git, |git, (name, value)| git.with(name, value));
        Ok(Self { path, git })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the repository if it does not exist, with the same object format (hash algorithm) as
    /// `project`.
    pub fn create_if_missing(self, project: &Git) -> Result<Self> {
        let attributes = self.path.join("info/attributes");
        if !attributes.exists() {
            files::create_folder(&self.path)?;
            let format = project.text(&["rev-parse", "--show-object-format"])?;
            let format = format!("--object-format={format}");
            let created = self.git.text(&["init", "--quiet", "--bare", "--template=", &format]);
            // `git init` can fail because another session is creating the repository at the same
            // moment.
            created.or_else(|_| self.git.text(&["rev-parse", "--git-dir"]))?;
            files::write(&attributes, ATTRIBUTES)?;
        }
        Ok(self)
    }

    /// Copies the files at `paths` in `root` into the store, and returns the id of the git tree
    /// that holds them.
    pub fn tree_of(&self, root: &Path, paths: &[PathBuf]) -> Result<String> {
        let git = self.git.clone().with("GIT_WORK_TREE", &root.to_string_lossy());
        let (git, _scratch) = with_scratch_index(git)?;
        git.run(&["update-index", "--add", "--remove", "-z", "--stdin"], nul_separated(paths))?;
        git.text(&["write-tree"])
    }

    pub fn commit(&self, name: &str, tree: &str, base: Option<&str>) -> Result<String> {
        let base = base.map(|base| format!("\n\n{BASE}{base}")).unwrap_or_default();
        let message = format!("session-warden checkpoint{base}");
        let commit = self.git.text(&["commit-tree", "--no-gpg-sign", "-m", &message, tree])?;
        self.git.text(&["update-ref", name, &commit]).map(|_| commit)
    }

    pub fn has(&self, name: &str) -> bool {
        self.git.text(&["rev-parse", "--verify", name]).is_ok()
    }

    /// The names of all checkpoints in the store, sorted. Within one session, that puts the oldest
    /// first.
    pub fn names(&self) -> Result<Vec<String>> {
        if self.path.join("HEAD").exists() { names_in(&self.git) } else { Ok(Vec::new()) }
    }

    /// The files of the checkpoint `name` that are at `path` or below it.
    pub fn files_in(&self, name: &str, path: &Path) -> Result<Vec<PathBuf>> {
        let path = Path::new(".").join(path);
        let list =
            ["ls-tree", "-rz", "--name-only", "--full-tree", name, "--", &path.to_string_lossy()];
        let listed = self.git.run(&list, Vec::new())?;
        let names = listed.split(|byte| *byte == 0).filter(|name| !name.is_empty());
        Ok(names.map(|name| OsStr::from_bytes(name).into()).collect())
    }

    /// Advice on where to find a file that the checkpoint `name` lacks because the file had no
    /// uncommitted changes.
    pub fn advice_for_missing_file(&self, name: &str, project: &Git) -> String {
        let message = self.git.text(&["cat-file", "commit", name]).unwrap_or_default();
        match message.lines().find_map(|line| line.strip_prefix(BASE)) {
            Some(base) if project.text(&["cat-file", "-e", base]).is_ok() => {
                format!(
                    "For a file that had no uncommitted change: git restore --source {base} PATH"
                )
            }
            Some(base) => format!(
                "It holds only what was uncommitted. The rest was in the commit {base}, which the project no longer has"
            ),
            None => "Check the path".into(),
        }
    }

    /// Deletes the checkpoints made before the timestamp `oldest`, and all but the newest
    /// `KEPT_OF_A_SESSION` of each session.
    pub fn drop_old(&self, oldest: &str) -> Result<()> {
        let names = self.names()?;
        let is_due = |(at, name): &(usize, &String)| {
            let (session, made) = name.rsplit_once('/').unwrap_or_default();
            let successor =
                names.get(at + KEPT_OF_A_SESSION).and_then(|name| name.rsplit_once('/'));
            made < oldest || successor.is_some_and(|(other, _)| other == session)
        };
        delete(&self.git, names.iter().enumerate().filter(is_due).map(|(_, name)| name))
    }

    /// Frees the disk space of deleted checkpoints. Unless `at_once` is set, it keeps objects from
    /// the last hour, which may belong to a checkpoint that is still being made.
    pub fn compact(&self, at_once: bool) -> Result<()> {
        let prune = if at_once { "--prune=now" } else { "--prune=1.hour.ago" };
        match self.path.join("HEAD").exists() {
            true => self.git.text(&["gc", "--quiet", prune]).map(drop),
            false => Ok(()),
        }
    }
}

pub fn names_in(git: &Git) -> Result<Vec<String>> {
    Ok(git.text(&["for-each-ref", "--format=%(refname)", REFS])?.lines().map(Into::into).collect())
}

pub fn delete<'a>(git: &Git, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let script: String = names.map(|name| format!("delete {name}\n")).collect();
    if script.is_empty() {
        return Ok(());
    }
    git.run(&["update-ref", "--stdin"], script.into()).map(drop)
}
