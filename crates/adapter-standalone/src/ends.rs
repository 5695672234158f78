//! Reads a session's state from the start and the end of its transcript, without reading the
//! middle.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use adapter_common::LastTurn;
use warden_core::Result;
use warden_extract::claude::{Setting, Transcript};
use warden_extract::content::strings_of;
use warden_extract::jsonl::{self, MAX_LINE};
use warden_host::files;

/// How many lines at the start of a transcript are searched for the working folder and the model.
/// Both are recorded with the first prompt.
const OPENING_LINES: usize = 40;
const FIRST_TAIL: u64 = 256 << 10;
const LONGEST_TAIL: u64 = 4 * MAX_LINE as u64;

/// What the first and the last lines of a transcript show about its session.
#[derive(Clone, Default)]
pub struct TranscriptEnds {
    pub stamp: String,
    pub setting: Setting,
    pub turn: LastTurn,
    /// The git branch of the last message.
    pub branch: Option<String>,
    /// The title that the person or Claude Code gave the session last.
    pub title: Option<String>,
}

/// The `TranscriptEnds` of each transcript, kept until the file changes.
#[derive(Default)]
pub struct Cache(Mutex<HashMap<PathBuf, TranscriptEnds>>);

impl Cache {
    fn known(&self) -> MutexGuard<'_, HashMap<PathBuf, TranscriptEnds>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn get(&self, path: &Path) -> Result<TranscriptEnds> {
        let stamp = files::stamp(path).unwrap_or_default();
        if let Some(known) = self.known().get(path).filter(|known| known.stamp == stamp) {
            return Ok(known.clone());
        }
        let ends = TranscriptEnds { stamp, ..TranscriptEnds::of(path)? };
        self.known().insert(path.to_owned(), ends.clone());
        Ok(ends)
    }

    pub fn retain(&self, keep: impl Fn(&Path) -> bool) {
        self.known().retain(|path, _| keep(path));
    }
}

/// Reads the first lines of a transcript until it has found the working folder and, if
/// `needs_model` is set, the model.
pub fn opening(path: &Path, needs_model: bool) -> Result<Setting> {
    files::read_with(path, |file| {
        let mut setting = Setting::default();
        for line in BufReader::new(file.take(MAX_LINE as u64)).split(b'\n').take(OPENING_LINES) {
            setting.add(&line?);
            if setting.cwd.is_some() && (setting.model.is_some() || !needs_model) {
                break;
            }
        }
        Ok(setting)
    })
}

impl TranscriptEnds {
    fn of(path: &Path) -> Result<Self> {
        let mut setting = opening(path, true)?;
        let mut length = FIRST_TAIL;
        loop {
            let tail = files::tail(path, length)?;
            let mut turn = LastTurn::default();
            let is_whole = (tail.len() as u64) < length;
            let lines = tail.split(|byte| *byte == b'\n').skip(usize::from(!is_whole));
            for line in lines.clone() {
                jsonl::read_record(line, &Transcript, &mut String::new(), &mut turn);
            }
            if is_whole || turn.last_call.is_some() || length >= LONGEST_TAIL {
                lines.for_each(|line| setting.add(line));
                let branch = strings_of(&tail, "gitBranch")
                    .pop()
                    .filter(|name| name != "HEAD" && !name.is_empty());
                let title = strings_of(&tail, "customTitle")
                    .pop()
                    .or_else(|| strings_of(&tail, "aiTitle").pop());
                return Ok(Self { stamp: String::new(), setting, turn, branch, title });
            }
            length = LONGEST_TAIL.min(length * 8);
        }
    }

    /// The prompt size of the last call.
    pub fn tokens(&self) -> u64 {
        self.turn.last_call.as_ref().map_or(0, |(_, tokens)| *tokens)
    }

    /// The session's model, including any `[1m]` suffix that it was chosen with. If the last call
    /// used another model than the chosen one, it is the model of that call.
    pub fn model(&self) -> Option<&str> {
        let chosen = self.setting.model.as_deref();
        let called = self.turn.last_call.as_ref();
        let was_called = |chosen: &&str| {
            called.is_none_or(|(model, _)| model.starts_with(chosen.trim_end_matches("[1m]")))
        };
        chosen.filter(was_called).or(called.map(|(model, _)| &**model))
    }
}
