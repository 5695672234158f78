//! Preserves the git-ignored files of a worktree that is being removed. No commit has them, so they
//! may be the only copies.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_host::files;

use super::Worktrees;

/// The names of files and folders that tools regenerate. `build` and `dist` are not listed, because
/// people also keep results there.
const GENERATED: &str = "node_modules __pycache__ .pytest_cache .mypy_cache .ruff_cache .tox .nox .gradle \
    .next .nuxt .svelte-kit .turbo .parcel-cache .dart_tool .zig-cache .eslintcache .DS_Store";
/// The names of the standard parts of a Python virtual environment. Anything else in its folder is
/// assumed to be a person's work.
const OF_PYTHON: &str = "bin lib lib64 include share etc pyvenv.cfg .gitignore .lock CACHEDIR.TAG";

fn is_python_environment(folder: &Path) -> bool {
    !folder.is_symlink() && folder.join("pyvenv.cfg").is_file()
}

fn is_build_output(path: &Path) -> bool {
    let is_among = |names: &str| names.split(' ').any(|name| path.ends_with(name));
    let is_beside = |name: &&str| path.with_file_name(name).is_file();
    is_among(GENERATED)
        || is_among(OF_PYTHON) && path.parent().is_some_and(is_python_environment)
        || path.join("CACHEDIR.TAG").is_file() && !is_python_environment(path)
        || path.ends_with("target") && ["Cargo.toml", "pom.xml"].iter().any(is_beside)
}

impl Worktrees {
    /// Returns the ignored files and folders in `tree` that no tool would regenerate, as paths
    /// relative to `tree`.
    pub(super) fn irreplaceable_in(&self, tree: &Path) -> Result<Vec<PathBuf>> {
        let status = ["status", "--porcelain", "-z", "--ignored=matching", "--untracked-files=all"];
        let listed = self.git(tree)?.run(&status, Vec::new())?;
        let ignored = listed.split(|byte| *byte == 0).filter_map(|line| line.strip_prefix(b"!! "));
        let is_irreplaceable = |path: &PathBuf| {
            let mut levels = path.ancestors().filter(|level| !level.as_os_str().is_empty());
            !levels.any(|level| is_build_output(&tree.join(level)))
        };
        // git lists a folder with a trailing slash. Drop the slash, so that the path can be
        // renamed.
        let paths =
            ignored.map(|path| Path::new(OsStr::from_bytes(path)).iter().collect::<PathBuf>());
        let mut parts = Vec::new();
        for path in paths {
            match is_python_environment(&tree.join(&path)) {
                true => parts.extend(
                    files::list(&tree.join(&path))?
                        .iter()
                        .filter_map(|part| Some(path.join(part.file_name()?))),
                ),
                false => parts.push(path),
            }
        }
        Ok(parts.into_iter().filter(is_irreplaceable).collect())
    }

    /// Returns the folder that holds the files saved from removed worktrees. session-warden never
    /// deletes them.
    pub(super) fn set_aside_folder(&self) -> PathBuf {
        self.state.join("set-aside")
    }

    /// Moves the irreplaceable ignored files out of `tree`, and then calls `remove`. If either step
    /// fails, the files are put back. Returns the folder that they were moved to, if there were
    /// any.
    pub(super) fn setting_aside(
        &self,
        tree: &Path,
        remove: impl FnOnce() -> Result<()>,
    ) -> Result<Option<PathBuf>> {
        let paths = self.irreplaceable_in(tree)?;
        let name = tree.strip_prefix(&self.root).ok().or(tree.file_name().map(Path::new));
        let name = name.unwrap_or(tree).to_string_lossy().replace('/', "--");
        let folder = files::free_name(&self.set_aside_folder(), Path::new(&name));
        let move_out = |path: &PathBuf| files::move_to(&tree.join(path), &folder.join(path));
        if let Err(error) = paths.iter().try_for_each(move_out).and_then(|()| remove()) {
            for path in paths.iter().filter(|path| folder.join(path).symlink_metadata().is_ok()) {
                files::move_to(&folder.join(path), &tree.join(path))?;
            }
            return files::remove_all(&folder).and(Err(error));
        }
        Ok((!paths.is_empty()).then_some(folder))
    }
}
