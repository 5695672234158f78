//! Finds the rollouts in a Codex home, and reads their file names.

use std::io::{self, Read};
use std::path::Path;

use adapter_common::Transcript;
use warden_core::{Error, Result};
use warden_host::files;

const ID_LENGTH: usize = 36;

/// The folders of a home that hold rollouts, each with how many levels of folders it has.
pub const FOLDERS: [(&str, u8); 2] = [("sessions", 3), ("archived_sessions", 0)];

/// What a rollout's file name, `rollout-TIME-THREAD[_ROLLOUT].jsonl[.zst]`, says.
pub struct Name<'a> {
    pub thread: &'a str,
    /// The rollout's own id. It differs from the thread's only in the file that a rewind starts.
    pub rollout: &'a str,
    pub is_compressed: bool,
}

impl<'a> Name<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
        let plain = name.strip_suffix(".zst");
        let stem = plain.unwrap_or(name).strip_suffix(".jsonl")?;
        let (start, rollout) = stem.split_at_checked(stem.len().checked_sub(ID_LENGTH)?)?;
        let thread = match start.strip_suffix('_') {
            Some(start) => start.get(start.len().checked_sub(ID_LENGTH)?..)?,
            None => rollout,
        };
        Some(Self { thread, rollout, is_compressed: plain.is_some() })
    }
}

/// The Codex home that holds the rollout at `path`.
pub fn home_of(path: &Path) -> Option<&Path> {
    let holds_rollouts = |folder: &&Path| FOLDERS.iter().any(|(name, _)| folder.ends_with(name));
    path.ancestors().find(holds_rollouts)?.parent()
}

/// Every rollout in `home`. It costs one `stat` for each, and opens none.
pub fn rollouts(home: &Path, faults: &mut Vec<Error>) -> Vec<Transcript> {
    let mut all = Vec::new();
    for (name, depth) in FOLDERS {
        gather(&home.join(name), depth, &mut all, faults);
    }
    // Ids sort by time, so a thread's current rollout comes first. While a file is being compressed
    // or unpacked both forms exist, and the plain one counts.
    all.sort_by(|a, b| (&a.session, &b.id, &a.path).cmp(&(&b.session, &a.id, &b.path)));
    all.dedup_by(|later, kept| later.id == kept.id);
    for thread in all.chunk_by_mut(|a, b| a.session == b.session) {
        thread.iter_mut().skip(1).for_each(|older| older.is_superseded = true);
    }
    all
}

fn gather(folder: &Path, depth: u8, all: &mut Vec<Transcript>, faults: &mut Vec<Error>) {
    for path in files::list(folder).map_err(|fault| faults.push(fault)).unwrap_or_default() {
        match (Name::of(&path), path.metadata()) {
            (_, Ok(found)) if found.is_dir() && depth > 0 => gather(&path, depth - 1, all, faults),
            (Some(name), Ok(file)) if file.is_file() => all.push(Transcript {
                id: name.rollout.to_owned(),
                session: name.thread.to_owned(),
                stamp: files::stamp_of(&file),
                modified: file
                    .modified()
                    .ok()
                    .and_then(|at| at.try_into().ok())
                    .unwrap_or_default(),
                // An archive holds the unpacked text, which does not fit a compressed file's name.
                is_restorable: !name.is_compressed,
                path: path.clone(),
                ..Transcript::default()
            }),
            _ => {}
        }
    }
}

/// Opens the rollout at `path` and passes its text to `read`, unpacked if it is compressed.
pub fn open_with<T>(path: &Path, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
    files::read_with(path, |mut file| match Name::of(path).is_some_and(|name| name.is_compressed) {
        true => read(&mut zstd::Decoder::new(file)?),
        false => read(&mut file),
    })
}
