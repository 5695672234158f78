//! Where Gemini CLI keeps its chats, and what state they are in.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use adapter_common::{Header, Homes, LastTurn, Latest, Tool, Transcript, process_since, read_anew};
use memchr::memmem;
use warden_core::{
    Cursor, Env, Error, ErrorKind, EventSink, Liveness, Result, WindowSource, Wiring, WiringContext,
};
use warden_extract::content::strings_of;
use warden_host::files::{self, Stamper};
use warden_host::process::Process;

use crate::{GeminiKind, HOMES, chat, hooks};

/// How many bytes at the start of a chat file hold its id and its start time.
const HEADER: u64 = 512;

/// The id and the header of the chat file at `path`, which is `tmp/PROJECT/chats/NAME`, or
/// `tmp/PROJECT/chats/PARENT/NAME` for a subagent.
fn identify(path: &Path) -> Result<(String, Header)> {
    let mut start = Vec::new();
    files::read_with(path, |file| file.take(HEADER).read_to_end(&mut start))?;
    let id = strings_of(&start, "sessionId").into_iter().next().ok_or_else(|| {
        match start.is_empty() {
            true => Error::new(ErrorKind::NotFound, "it is empty").at(path),
            false => Error::invalid(path, "it does not look like a Gemini CLI chat")
                .remedy("Update session-warden, or move the file away if it is damaged"),
        }
    })?;
    let folder = path.parent().unwrap_or(path);
    let parent = folder.file_name().filter(|name| *name != "chats");
    let project = folder.ancestors().nth(if parent.is_some() { 2 } else { 1 }).unwrap_or(folder);
    let root = files::read_text(&project.join(".project_root")).ok().flatten();
    let header = Header {
        parent: parent.map(|name| name.to_string_lossy().into()),
        folder: root.map(|root| root.trim_end_matches(['\r', '\n']).into()),
        started_at: strings_of(&start, "startTime")
            .into_iter()
            .next()
            .and_then(|at| at.parse().ok()),
        ..Header::default()
    };
    Ok((id, header))
}

/// The `chats` folder of each project.
fn chat_folders(home: &Path) -> Result<Vec<PathBuf>> {
    Ok(files::list(&home.join("tmp"))?.into_iter().map(|project| project.join("chats")).collect())
}

fn is_chat(path: &Path) -> bool {
    match path.extension().and_then(OsStr::to_str) {
        Some("jsonl") => true,
        // Resuming a chat of the older format copies it, and leaves the old file.
        Some("json") => !path.with_extension("jsonl").exists(),
        _ => false,
    }
}

impl Tool for GeminiKind {
    fn homes(&self) -> Homes {
        HOMES
    }

    fn session_variable(&self) -> &'static str {
        "GEMINI_SESSION_ID"
    }

    fn transcripts(&self, _env: &Env, home: &Path, faults: &mut Vec<Error>) -> Vec<Transcript> {
        let folders = chat_folders(home).map_err(|fault| faults.push(fault)).unwrap_or_default();
        let paths =
            folders.iter().flat_map(|folder| files::walk(folder, 1)).filter(|path| is_chat(path));
        let describe = |path: PathBuf| {
            let is_there = |fault: &Error| fault.kind() != ErrorKind::NotFound;
            let (id, header) = identify(&path)
                .map_err(|fault| faults.extend(Some(fault).filter(is_there)))
                .ok()?;
            Some(Transcript {
                id: format!("{id} {}", path.file_stem()?.to_str()?),
                session: id,
                stamp: files::stamp(&path)?,
                modified: files::modified(&path)?,
                is_restorable: true,
                header: Some(header),
                path,
                ..Transcript::default()
            })
        };
        let mut all: Vec<_> = paths.filter_map(describe).collect();
        // If several files have one id, the chat goes on in the one that was written last.
        all.sort_by_key(|own| (own.session.clone(), Reverse(own.modified)));
        for chat in all.chunk_by_mut(|a, b| a.session == b.session) {
            chat.iter_mut().skip(1).for_each(|older| older.is_superseded = true);
        }
        all
    }

    fn add_to_stamp(&self, _env: &Env, home: &Path, stamper: &mut Stamper) {
        chat_folders(home).iter().flatten().for_each(|folder| stamper.add_folder(folder, 1));
    }

    fn header(&self, path: &Path) -> Result<Header> {
        identify(path).map(|(_, header)| header)
    }

    fn latest(&self, path: &Path) -> Result<Latest> {
        let mut turn = LastTurn::default();
        let chat = files::read_with(path, |mut file| chat::read(&mut file, &mut turn))?;
        Ok(Latest { turn, title: chat.title, ..Latest::default() })
    }

    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        _deadline: Option<Instant>,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        read_anew(&files::stamp(path).unwrap_or_default(), from, sink, |sink| {
            files::read_with(path, |mut file| chat::read(&mut file, sink)).map(drop)
        })
    }

    fn process(&self, transcript: &Transcript, header: &Header, has_open_turn: bool) -> Liveness {
        let runs_gemini =
            |word: &String| Path::new(word).file_stem().is_some_and(|name| name == "gemini");
        let is_its = |process: &Process| {
            process.cwd == header.folder && process.identity.cmdline.iter().any(runs_gemini)
        };
        if has_open_turn {
            process_since(transcript, &["node", "gemini", "MainThread"], is_its)
        } else {
            Liveness::Gone
        }
    }

    fn window(
        &self,
        _env: &Env,
        _folder: Option<&Path>,
        latest: &Latest,
    ) -> Option<(u64, WindowSource)> {
        match &latest.turn.last_call.as_ref()?.0 {
            model if model.starts_with("gemini-") => Some((1_048_576, WindowSource::Table)),
            model if model.starts_with("gemma-4") => Some((256_000, WindowSource::Table)),
            _ => None,
        }
    }

    fn compactions(&self, path: &Path) -> u64 {
        let start = format!(r#""type":"user","content":[{{"text":"{}"#, chat::SUMMARY);
        let text = files::read(path).ok().flatten().unwrap_or_default();
        memmem::find_iter(&text, &start).count() as u64
    }

    fn wiring(&self, env: &Env, homes: Vec<PathBuf>, context: &WiringContext) -> Box<dyn Wiring> {
        Box::new(hooks::wiring(env, &homes, context))
    }
}
