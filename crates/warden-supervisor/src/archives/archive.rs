//! Writing and restoring archives, which are compressed, checksummed copies of conversations.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use warden_core::{Error, ErrorKind, History, Result, SessionKey, Source, Timestamp};
use warden_host::files::{self, Staged};

use super::origin::Origin;

const MANIFEST: &str = "manifest.json";
const NAME_TIME: &str = "%Y%m%d-%H%M%S";
const VERSION: u32 = 1;
/// The zstd level. A broken chat has to wait for its archive, so speed matters more than size.
const COMPRESSION_LEVEL: i32 = 1;

#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    version: u32,
    /// The chat and session that were archived. The history records this too, but an archive can
    /// outlive that record.
    #[serde(default)]
    origin: Option<Origin>,
    files: Vec<Copy>,
}

/// The manifest's entry for one archived file.
#[derive(Serialize, Deserialize)]
struct Copy {
    /// The file's name in the archive's folder, without the `.zst` suffix.
    name: String,
    original: Option<PathBuf>,
    restorable: bool,
    /// The length and checksum of the content, before compression.
    bytes: u64,
    sha256: String,
}

impl Manifest {
    fn load(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(MANIFEST);
        let Some(bytes) = files::read(&path)? else { return Ok(None) };
        match serde_json::from_slice::<Self>(&bytes) {
            Ok(manifest) if manifest.version <= VERSION => Ok(Some(manifest)),
            Ok(_) => Err(Error::invalid(&path, "a newer session-warden wrote it")
                .remedy("Update session-warden")),
            Err(error) => {
                Err(Error::invalid(&path, format!("it is not an archive manifest: {error}"))
                    .remedy("The files beside it can still be unpacked with `zstd -d`"))
            }
        }
    }
}

/// The folder name for the archive of the rotation `id`.
pub fn folder_name(now: Timestamp, id: i64) -> String {
    format!("{}-{id}", now.strftime(NAME_TIME))
}

/// When the archive in `folder` was made, or `None` if the folder is not named like one of our
/// archives.
pub fn made_at(folder: &Path) -> Option<Timestamp> {
    let (time, _id) = folder.file_name()?.to_str()?.rsplit_once('-')?;
    let time = jiff::civil::DateTime::strptime(NAME_TIME, time).ok()?;
    jiff::tz::TimeZone::UTC.to_timestamp(time).ok()
}

/// The chat whose archive is in `folder`, if the manifest records it.
pub fn chat_of(folder: &Path) -> Option<SessionKey> {
    let origin = origin_of(folder)?;
    Some(SessionKey::new(&origin.agent, origin.channel.as_ref()?))
}

/// The origin of the conversation that is archived in `folder`, if the manifest records it.
pub fn origin_of(folder: &Path) -> Option<Origin> {
    Manifest::load(folder).ok()??.origin
}

/// A string that changes whenever the archive in `folder` does, or `None` if there is no archive.
pub fn stamp(folder: &Path) -> Option<String> {
    files::stamp(&folder.join(MANIFEST))
}

/// Whether the archive in `folder` was written after `time`.
pub fn is_newer_than(folder: &Path, time: Option<Timestamp>) -> bool {
    files::modified(&folder.join(MANIFEST)) > time
}

/// Opens an archived conversation for reading, and decompresses it. `path` is either one compressed
/// file of an archive, or an archive's folder, whose first file holds the messages.
pub fn open_archive(path: &Path) -> Result<impl io::Read + use<>> {
    let first = || {
        let missing = || Error::new(ErrorKind::NotFound, "there is no archive here").at(path);
        let copies = Manifest::load(path)?.unwrap_or_default().files;
        packed_path(path, &copies.first().ok_or_else(missing)?.name)
    };
    files::read_with(&if path.is_dir() { first()? } else { path.to_owned() }, zstd::Decoder::new)
}

/// The path of the compressed file for `name`. Names come from adapters and manifests, so one that
/// would lead out of `folder` is rejected.
fn packed_path(folder: &Path, name: &str) -> Result<PathBuf> {
    match Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        true => Ok(folder.join(format!("{name}.zst"))),
        false => Err(Error::invalid(
            folder,
            format!("{name:?} is not a valid name for an archived file"),
        )),
    }
}

/// Copies `sources` into the archive in `folder`. A copy is never replaced by a shorter one.
pub fn save<'a>(
    folder: &Path,
    origin: Origin,
    history: &dyn History,
    sources: impl IntoIterator<Item = &'a Source>,
) -> Result<()> {
    let mut manifest = Manifest::load(folder)?.unwrap_or_default();
    manifest.origin = Some(origin);
    for source in sources {
        let path = packed_path(folder, &source.name)?;
        let failed = |error| Error::io("write", &path, &error);
        let packer =
            zstd::Encoder::new(Staged::for_path(&path)?, COMPRESSION_LEVEL).map_err(failed)?;
        let mut measured = Measured::new(packer);
        match history.export(source, &mut measured) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            exported => exported?,
        }
        let (packer, bytes, sha256) = measured.finish();
        if manifest.files.iter().any(|copy| copy.name == source.name && copy.bytes > bytes) {
            continue;
        }
        packer.finish().map_err(failed)?.commit()?;
        let name = source.name.clone();
        let original = source.path.clone();
        let restorable = source.restorable;
        let copy = Copy { name, original, restorable, bytes, sha256 };
        match manifest.files.iter_mut().find(|old| old.name == copy.name) {
            Some(old) => *old = copy,
            None => manifest.files.push(copy),
        }
    }
    manifest.version = VERSION;
    let json = serde_json::to_vec_pretty(&manifest)
        .map_err(|error| Error::caused_by(ErrorKind::Invalid, error).at(folder))?;
    files::write(&folder.join(MANIFEST), &json).map(drop)
}

impl Copy {
    /// Decompresses this file to `to`. The destination appears only if the checksum matches.
    fn unpack(&self, folder: &Path, to: &Path) -> Result<()> {
        let path = packed_path(folder, &self.name)?;
        let damaged =
            |cause: String| Error::invalid(&path, cause).remedy("Nothing was restored from it");
        let packed = File::open(&path).map_err(|error| Error::io("read", &path, &error))?;
        let mut measured = Measured::new(Staged::for_path(to)?);
        zstd::stream::copy_decode(packed, &mut measured)
            .map_err(|error| damaged(format!("it cannot be unpacked: {error}")))?;
        match measured.finish() {
            (staged, _, sha256) if sha256 == self.sha256 => staged.commit(),
            _ => Err(damaged("its checksum does not match".into())),
        }
    }

    /// Whether `path` starts with the archived content.
    fn is_start_of(&self, path: &Path) -> Result<bool> {
        let mut measured = Measured::new(io::sink());
        let copied = File::open(path)
            .and_then(|file| io::copy(&mut io::Read::take(file, self.bytes), &mut measured));
        copied.map_err(|error| Error::io("read", path, &error))?;
        Ok(measured.finish().2 == self.sha256)
    }
}

/// Decompresses the archive's main transcript to `to`. That is the file named after `session`,
/// which can be resumed, or else the first file.
pub fn unpack_main(folder: &Path, session: &str, to: &Path) -> Result<()> {
    let copies = Manifest::load(folder)?.unwrap_or_default().files;
    match copies
        .iter()
        .find(|copy| copy.name.ends_with(&format!("{session}.jsonl")))
        .or(copies.first())
    {
        Some(copy) => copy.unpack(folder, to),
        None => files::write(to, b"").map(drop),
    }
}

/// A file that [`restore`] wrote or found already in place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Restored {
    /// The path of the restored file.
    pub path: PathBuf,
    /// Whether the file was written. It is false if the file was already there.
    pub written: bool,
}

/// Restores the archive in `folder`. With `to`, all files are unpacked into that folder. Without
/// it, the files that can be resumed go back to their original paths.
///
/// Nothing is overwritten: if a different file is in the way, the call fails and changes nothing.
pub fn restore(folder: &Path, to: Option<&Path>) -> Result<Vec<Restored>> {
    let missing = || Error::new(ErrorKind::NotFound, "there is no archive here").at(folder);
    let manifest = Manifest::load(folder)?
        .ok_or_else(|| missing().remedy("`session-warden history` lists them"))?;
    let mut plan = Vec::new();
    for copy in &manifest.files {
        packed_path(folder, &copy.name)?;
        let original = copy.original.clone().filter(|_| copy.restorable);
        let Some(path) = to.map(|to| to.join(&copy.name)).or(original) else { continue };
        if path.exists() && !copy.is_start_of(&path)? {
            let error = Error::new(ErrorKind::Refused, "a different file is in the way").at(&path);
            return Err(error.remedy("Move it aside, or restore into another folder with --to"));
        }
        plan.push((copy, Restored { written: !path.exists(), path }));
    }
    if plan.is_empty() {
        let error = Error::new(ErrorKind::NotFound, "it holds no transcript that can be resumed")
            .at(folder);
        return Err(error.remedy("Unpack what it holds with --to FOLDER"));
    }
    for (copy, restored) in plan.iter().filter(|(_, restored)| restored.written) {
        copy.unpack(folder, &restored.path)?;
    }
    Ok(plan.into_iter().map(|(_, restored)| restored).collect())
}

/// A writer that counts and hashes the bytes that pass through it.
struct Measured<W>(W, u64, Sha256);

impl<W> Measured<W> {
    fn new(inner: W) -> Self {
        Self(inner, 0, Sha256::new())
    }

    fn finish(self) -> (W, u64, String) {
        (self.0, self.1, hex::encode(self.2.finalize()))
    }
}

impl<W: Write> Write for Measured<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.0.write(bytes)?;
        self.1 += written as u64;
        self.2.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
