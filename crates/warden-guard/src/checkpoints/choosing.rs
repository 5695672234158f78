//! Chooses which of the uncommitted files go into a git checkpoint.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use warden_host::git::Uncommitted;

use super::secrets::is_file_of_secrets;

/// The most bytes of untracked files in one checkpoint. Anything beyond this is probably data or
/// build output that nobody has told git to ignore.
const UNTRACKED_BYTES: u64 = 25 << 20;
/// Added to the size of each untracked file, so that thousands of small files also exceed the
/// limit.
const BYTES_PER_FILE: u64 = 10 << 10;
/// If more than this many parts of a folder would have to be left out, the whole folder is left
/// out. A part is a subfolder, or the files with one extension.
const MOST_PARTS_LEFT_OUT: usize = 3;

/// The uncommitted files, divided into those that a checkpoint copies, those that were deleted, and
/// those that it leaves out.
#[derive(Default)]
pub struct Choice {
    pub taken: Vec<PathBuf>,
    pub deleted: Vec<String>,
    /// The files, folders and patterns, such as `data/*.jpg`, that the checkpoint leaves out.
    pub left_out: Vec<String>,
}

/// An untracked file and its weight, which is its size plus `BYTES_PER_FILE`.
type Weighed = (PathBuf, u64);

impl Choice {
    /// Chooses among the `uncommitted` files in `root`. A file of more than `largest` bytes is left
    /// out.
    pub fn of(root: &Path, uncommitted: Vec<Uncommitted>, largest: u64) -> Self {
        let mut choice = Self::default();
        let mut untracked = Vec::new();
        for Uncommitted { path, is_tracked, .. } in uncommitted {
            // git reports a file as deleted when a link has taken the place of its folder.
            let is_behind_link = || path.ancestors().skip(1).any(|up| root.join(up).is_symlink());
            match root.join(&path).symlink_metadata() {
                Ok(_) if is_tracked && is_behind_link() => choice.deleted.push(name_of(&path)),
                Err(_) => choice.deleted.push(name_of(&path)),
                Ok(file) if file.len() > largest || !file.is_file() && !file.is_symlink() => {
                    choice.left_out.push(name_of(&path));
                }
                Ok(_) if is_tracked => choice.take(root, path, true),
                Ok(file) => untracked.push((path, file.len() + BYTES_PER_FILE)),
            }
        }
        for (path, _) in without_bulk(untracked, Path::new(""), &mut choice.left_out) {
            choice.take(root, path, false);
        }
        choice
    }

    /// Adds `path` to the checkpoint, unless the file is unreadable or holds secrets.
    fn take(&mut self, root: &Path, path: PathBuf, is_tracked: bool) {
        let file = root.join(&path);
        if file.is_symlink()
            || File::open(&file).is_ok() && !is_file_of_secrets(root, &path, is_tracked)
        {
            self.taken.push(path);
        } else {
            self.left_out.push(name_of(&path));
        }
    }
}

fn name_of(path: &Path) -> String {
    path.display().to_string()
}

fn weight(files: &[Weighed]) -> u64 {
    files.iter().map(|(_, bytes)| bytes).sum()
}

/// Drops the heaviest parts of `folder` until its `files` fit in `UNTRACKED_BYTES`, and returns the
/// remaining files. A part is a subfolder, or the folder's files with one extension. The names of
/// the dropped parts are added to `left_out`.
fn without_bulk(files: Vec<Weighed>, folder: &Path, left_out: &mut Vec<String>) -> Vec<Weighed> {
    if weight(&files) <= UNTRACKED_BYTES {
        return files;
    }
    let depth = folder.iter().count();
    let named_before = left_out.len();
    let mut parts: BTreeMap<(PathBuf, bool), Vec<Weighed>> = BTreeMap::new();
    for file in files {
        let part = match file.0.parent() == Some(folder) {
            true => {
                (folder.join("*").with_extension(file.0.extension().unwrap_or_default()), false)
            }
            false => (file.0.iter().take(depth + 1).chain(["".as_ref()]).collect(), true),
        };
        parts.entry(part).or_default().push(file);
    }
    let thinned = |((path, is_folder), files): ((PathBuf, bool), _)| {
        let files = if is_folder { without_bulk(files, &path, left_out) } else { files };
        (weight(&files), path, files)
    };
    let mut parts: Vec<_> = parts.into_iter().map(thinned).collect();
    parts.sort_by_key(|(weight, ..)| *weight);
    let mut kept = Vec::new();
    let mut total = 0;
    let mut dropped = Vec::new();
    for (weight, path, files) in parts {
        total += weight;
        if total <= UNTRACKED_BYTES { kept.extend(files) } else { dropped.push(name_of(&path)) }
    }
    if depth > 0 && dropped.len() > MOST_PARTS_LEFT_OUT {
        left_out.truncate(named_before);
        kept = Vec::new();
        dropped = vec![name_of(folder)];
    }
    left_out.extend(dropped);
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bulk_is_left_out_and_the_source_beside_it_is_not() {
        let source = ["main.py", "data/load.py", "web/app.js", "web/src/cart.js"];
        let mut files: Vec<Weighed> = source.map(|name| (name.into(), BYTES_PER_FILE)).into();
        files.extend((0..100).map(|n| (format!("data/{n}.jpg").into(), 4 << 20)));
        files.extend((0..9000).map(|n| (format!("web/deps/{}/{n}.js", n % 300).into(), 20 << 10)));
        let mut left_out = Vec::new();
        let kept = without_bulk(files, Path::new(""), &mut left_out);
        assert_eq!(left_out, ["data/*.jpg", "web/deps/"]);
        assert!(kept.len() == 4 && kept.iter().all(|(path, _)| source.contains(&&*name_of(path))));
    }
}
