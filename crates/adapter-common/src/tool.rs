//! What an adapter has to say about its tool's files.

use std::collections::HashMap;
use std::fmt::Debug;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use warden_core::{
    Cursor, Env, Error, EventSink, LimitReading, Liveness, Result, RuntimeKind, Timestamp,
    WindowSource, Wiring, WiringContext,
};
use warden_host::files::{self, Stamper};
use warden_host::process::{Process, ProcessTable, ThisMachine};

use crate::{Homes, LastTurn};

/// One coding tool's way of storing sessions. A `home` is the folder of one account. Every method
/// blocks.
pub trait Tool: RuntimeKind + Send {
    /// Where the tool keeps its accounts.
    fn homes(&self) -> Homes;

    /// The environment variable in which a session's commands find the session's id.
    fn session_variable(&self) -> &'static str;

    /// Lists every transcript in `home`, and adds what cannot be listed to `faults`.
    fn transcripts(&self, env: &Env, home: &Path, faults: &mut Vec<Error>) -> Vec<Transcript>;

    /// Adds the files in `home` to `stamper`, so that the stamp changes with any transcript.
    fn add_to_stamp(&self, env: &Env, home: &Path, stamper: &mut Stamper);

    /// Reads the facts of the transcript at `path` that never change.
    fn header(&self, path: &Path) -> Result<Header>;

    /// Reads what the end of the transcript at `path` says about its session.
    fn latest(&self, path: &Path) -> Result<Latest>;

    /// Like [`History::read`](warden_core::History::read). It may stop early after `deadline`.
    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        deadline: Option<Instant>,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor>;

    /// Copies the transcript at `path` for the archive.
    fn export(&self, path: &Path, to: &mut dyn Write) -> Result<()> {
        files::export(path, to)
    }

    /// Whether a process has the session of `transcript` open. `has_open_turn` says that its last
    /// turn has not ended.
    fn process(&self, transcript: &Transcript, header: &Header, has_open_turn: bool) -> Liveness;

    /// The context window of `model`, for a tool whose transcripts do not state it.
    fn window(
        &self,
        _env: &Env,
        _folder: Option<&Path>,
        _latest: &Latest,
    ) -> Option<(u64, WindowSource)> {
        None
    }

    /// The titles of the sessions in `home` by their ids, for a tool that keeps them apart.
    fn titles(&self, _home: &Path) -> HashMap<String, String> {
        HashMap::new()
    }

    /// See [`HookedSessions::compactions`](warden_core::HookedSessions::compactions).
    fn compactions(&self, _path: &Path) -> u64 {
        0
    }

    /// See [`HookedSessions::hands_over_at_clear`](warden_core::HookedSessions::hands_over_at_clear).
    fn hands_over_at_clear(&self) -> bool {
        false
    }

    /// The latest readings of the limits of the account in `home`.
    fn limit_readings(&self, _home: &Path) -> Vec<LimitReading> {
        Vec::new()
    }

    /// The means to install and remove what runs session-warden in the accounts in `homes`.
    fn wiring(&self, env: &Env, homes: Vec<PathBuf>, context: &WiringContext) -> Box<dyn Wiring>;
}

/// A file, or a set of rows, that holds the events of a session or of one of its subagents.
#[derive(Clone, Debug, Default)]
pub struct Transcript {
    /// An id that stays the same when the file is moved.
    pub id: String,
    /// The id of the session or the subagent.
    pub session: String,
    /// The file. For rows it is the database's path, followed by the session's id.
    pub path: PathBuf,
    /// A value that changes whenever the content does.
    pub stamp: String,
    /// When the transcript was last written.
    pub modified: Timestamp,
    /// Whether the session goes on in another transcript, so that only this one's usage counts.
    pub is_superseded: bool,
    /// Whether a copy that is put back at `path` lets a person resume the session.
    pub is_restorable: bool,
    /// The header, if listing the transcript has already read it.
    pub header: Option<Header>,
}

/// The facts of a transcript that never change.
#[derive(Clone, Debug, Default)]
pub struct Header {
    /// For a subagent, the session that it works for.
    pub parent: Option<String>,
    /// The folder that the session was started in.
    pub folder: Option<PathBuf>,
    /// The git branch that the session was started on.
    pub branch: Option<String>,
    /// When the session was started.
    pub started_at: Option<Timestamp>,
    /// Whether a program started the session.
    pub is_scripted: bool,
    /// The name of the program that started the session, if the tool records it.
    pub started_by: Option<String>,
}

/// What the end of a transcript says about its session.
#[derive(Clone, Default)]
pub struct Latest {
    /// The state of the last turn.
    pub turn: LastTurn,
    /// The context window that the tool reported.
    pub window: Option<u64>,
    /// The provider of the last call, as the tool's settings name it.
    pub provider: Option<String>,
    /// The session's title.
    pub title: Option<String>,
    /// Whether the session is only a copy of another tool's, in which no work has been done.
    pub is_only_imported: bool,
}

/// Whether a process that `is_the_tool` was already running when `transcript` was last written. It
/// is for a tool that does not record which process has a session open, so it is never certain.
pub fn process_since(
    transcript: &Transcript,
    names: &[&str],
    is_the_tool: impl Fn(&Process) -> bool,
) -> Liveness {
    let Some(all) = ThisMachine.find(names, &[]) else { return Liveness::Unknown };
    let could_be_its = |process: &Process| {
        is_the_tool(process) && process.identity.start_time() <= Some(transcript.modified)
    };
    if all.iter().any(could_be_its) { Liveness::Unknown } else { Liveness::Gone }
}
