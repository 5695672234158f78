use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use walkdir::{DirEntry, WalkDir};
use warden_core::{Env, Error, Result, Timestamp};

use super::{none_if_not_found, read_text};

/// The size limit for a file that is read whole. The largest real files, which are session stores,
/// have tens of megabytes.
const MAX_FILE_SIZE: u64 = 256 << 20;

/// Reads the content of `path`, or returns `None` if there is no such file. Fails if the file is
/// larger than 256 MiB.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    read_at_most(path, MAX_FILE_SIZE)
}

pub(super) fn read_at_most(path: &Path, most: u64) -> Result<Option<Vec<u8>>> {
    let failed = |error| Error::io("read", path, &error);
    let Some(file) = none_if_not_found(File::open(path)).map_err(failed)? else { return Ok(None) };
    let about = file.metadata().map_err(failed)?;
    // A device reports no usable size and may never end, so it gets a lower limit.
    let most = if about.is_file() { most } else { most.min(1 << 20) };
    let mut bytes = Vec::new();
    if about.len() <= most {
        bytes.try_reserve_exact(about.len() as usize + 1).map_err(|error| failed(error.into()))?;
        file.take(most + 1).read_to_end(&mut bytes).map_err(failed)?;
    }
    match about.len().max(bytes.len() as u64) <= most {
        true => Ok(Some(bytes)),
        false => Err(Error::invalid(path, format!("it is larger than {} MiB", most >> 20))
            .remedy("Check that it is the right file")),
    }
}

/// The paths in `folder`, in name order; none if there is no such folder.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let failed = |error| Error::io("list", folder, &error);
    let entries = none_if_not_found(fs::read_dir(folder)).map_err(failed)?.into_iter().flatten();
    let mut paths: Vec<_> =
        entries.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>().map_err(failed)?;
    paths.sort();
    Ok(paths)
}

/// A string that changes whenever the file at `path` changes, or `None` if there is no such file.
pub fn stamp(path: &Path) -> Option<String> {
    fs::metadata(path).ok().as_ref().map(stamp_of)
}

/// A string that changes whenever a file changes, computed from metadata that the caller already
/// has.
pub fn stamp_of(file: &fs::Metadata) -> String {
    format!("{}:{}:{}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec())
}

/// When the file was last written, or `None` if there is no such file.
pub fn modified(path: &Path) -> Option<Timestamp> {
    fs::metadata(path).ok()?.modified().ok()?.try_into().ok()
}

/// The files in `folder` and up to `depth` levels below it, in name order. Symlinks are followed,
/// and a dangling link counts as a file. Anything that cannot be listed is left out.
pub fn walk(folder: &Path, depth: u8) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).min_depth(1).max_depth(usize::from(depth) + 1);
    let file = |entry: walkdir::Result<DirEntry>| match entry {
        Ok(entry) => (!entry.file_type().is_dir()).then(|| entry.into_path()),
        Err(error) => error
            .path()
            .filter(|path| error.depth() > 0 && path.is_symlink() && !path.exists())
            .map(Into::into),
    };
    walk.follow_links(true).sort_by_file_name().into_iter().filter_map(file).collect()
}

/// Opens the file at `path` and passes it to `read`. Any I/O error is given the file's path.
pub fn read_with<T>(path: &Path, read: impl FnOnce(File) -> io::Result<T>) -> Result<T> {
    File::open(path).and_then(read).map_err(|error| Error::io("read", path, &error))
}

/// Reads at most the last `bytes` bytes of a file. The result may begin in the middle of a line.
pub fn tail(path: &Path, bytes: u64) -> Result<Vec<u8>> {
    read_with(path, |mut file| {
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(bytes)))?;
        let mut end = Vec::new();
        file.take(bytes).read_to_end(&mut end).map(|_| end)
    })
}

/// Copies the file at `path` to the writer `to`, for an archive.
pub fn export(path: &Path, to: &mut dyn Write) -> Result<()> {
    let copied = File::open(path)
        .and_then(|file| io::copy(&mut io::BufReader::with_capacity(256 << 10, file), to));
    copied.map(drop).map_err(|error| Error::io("archive", path, &error))
}

/// Parses another program's `.env` file. The result is empty if the file cannot be read.
pub fn dotenv(path: &Path) -> Env {
    let text = read_text(path).ok().flatten().unwrap_or_default();
    let assignments = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    assignments
        .filter_map(|line| {
            let (name, value) = line.trim().trim_start_matches("export ").split_once('=')?;
            let value = value.trim();
            let quoted = |quote| value.strip_prefix(quote)?.split(quote).next();
            let bare = || value.split(" #").next().map(str::trim_end);
            Some((name.trim(), quoted('"').or_else(|| quoted('\'')).or_else(bare)?))
        })
        .collect()
}

/// The bytes that this user may still write to the disk that holds `path`, or would hold it.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// The value in the JSON file at `path`, or `None` if the file is missing or damaged.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&read(path).ok()??).ok()
}
