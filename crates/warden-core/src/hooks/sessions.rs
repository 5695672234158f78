//! What the hooks need to know about a person's sessions, beyond what each call tells them.

use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use crate::policy::{Fill, Limits};
use crate::{Check, Cursor, Error, EventSink, Result, StatusLineCall, Timestamp, Wiring};

/// The sessions of a runtime that runs our hooks. Every method blocks, and may run inside a hook.
///
/// Each default means "not known", and turns off only the features that need that answer.
pub trait HookedSessions: Send + Sync {
    /// The runtime's own folder. Sessions in one folder share a login and its limits.
    fn home(&self) -> PathBuf {
        PathBuf::new()
    }

    /// The environment variable in which a session's tools find the session's id.
    fn session_variable(&self) -> &'static str {
        ""
    }

    /// The id of the runtime's process that has started this one.
    fn calling_process(&self) -> Option<&str> {
        None
    }

    /// The sessions that a person has open, oldest first.
    fn open(&self) -> Vec<OpenSession> {
        Vec::new()
    }

    /// The name of the tmux session that `session` runs in, if nobody is attached to it.
    fn detached_in(&self, _session: &OpenSession) -> Option<String> {
        None
    }

    /// The id of the session in `folder` whose transcript was written last.
    fn latest_in(&self, _folder: &Path) -> Option<String> {
        None
    }

    /// Looks for the transcript of the session with this id.
    fn find_transcript(&self, _session: &str) -> Option<PathBuf> {
        None
    }

    /// The files that hold a session's events: its `transcript`, then those of its subagents.
    fn files_of(&self, transcript: &Path) -> Vec<PathBuf> {
        vec![transcript.to_owned()]
    }

    /// Gives `sink` the events in `file` after `from`, and returns where to go on next time.
    fn read(
        &self,
        _file: &mut dyn ReadSeek,
        from: &Cursor,
        _sink: &mut dyn EventSink,
    ) -> io::Result<Cursor> {
        Ok(from.clone())
    }

    /// Who gave the last answer in `transcript`, such as `anthropic`.
    fn provider(&self, _transcript: &Path) -> Option<String> {
        None
    }

    /// How the subagent with this id is doing, in the session whose status line is being drawn.
    fn subagent(&self, _call: &StatusLineCall, _id: &str) -> Option<SubagentProgress> {
        None
    }

    /// Whether the runtime compacts a full context by itself in `folder`.
    fn compacts_in(&self, _folder: &Path) -> bool {
        true
    }

    /// The number of tokens at which a context is compacted or refused. The context has `tokens`
    /// now, in the `window` of `model`, and belongs to a session in `folder`.
    fn context_limit(
        &self,
        _folder: Option<&Path>,
        _model: &str,
        _tokens: u64,
        window: u64,
    ) -> u64 {
        window
    }

    /// Whether a session that started in this environment uses the person's plan, and not a key.
    fn uses_plan(&self) -> bool {
        true
    }

    /// Whether a turn in `folder` that a limit cuts off goes on by itself after the reset.
    fn waits_for_reset(&self, _folder: &Path) -> bool {
        false
    }

    /// The file that holds the login with which the plan's usage can be asked for.
    fn login_file(&self) -> Option<PathBuf> {
        None
    }

    /// Reads a status line's `input` that a person has given to `health`. Earlier readings of the
    /// session can be kept in `folder`.
    fn health(&self, _input: &[u8], _folder: &Path, _limits: &Limits) -> Result<ContextHealth> {
        Err(Error::unsupported("read a status line's input"))
    }

    /// Installs and removes the hooks and the status line. It works before any session exists.
    fn wiring(&self, _context: &WiringContext) -> Option<Box<dyn Wiring>> {
        None
    }

    /// Makes our status line show in the project around `folder`, which has one of its own. Returns
    /// a sentence for each change.
    fn wire_project(
        &self,
        _context: &WiringContext,
        _folder: &Path,
        _dry_run: bool,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Checks that the runtime would really run us. With a `project`, its settings count too, and
    /// it is a finding if nothing is installed.
    fn checks(&self, _context: &WiringContext, _project: Option<&Path>) -> Vec<Check> {
        Vec::new()
    }
}

/// A file that can be read from any position.
pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// A session that a person has open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenSession {
    /// The session's id.
    pub id: String,
    /// The id of its process.
    pub pid: u32,
    /// When that process started, in clock ticks since boot, if it is proven to be the session's.
    pub start_ticks: Option<u64>,
    /// When the session's process started.
    pub started_at: Option<Timestamp>,
    /// The folder that it was started in.
    pub folder: PathBuf,
    /// Its transcript, once it has one.
    pub transcript: Option<PathBuf>,
    /// Whether a turn, a subagent or a background command is running.
    pub is_at_work: bool,
}

/// What a running subagent's own files say about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SubagentProgress {
    /// Its task, in a few words.
    pub task: Option<String>,
    /// The size of its context at its last call.
    pub tokens: Option<u64>,
    /// The size of its context window.
    pub window: Option<u64>,
}

/// How full one session's context is.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ContextHealth {
    /// The session's id.
    pub session: Option<String>,
    /// The tokens in the context.
    pub tokens: Option<u64>,
    /// The size of the context window.
    pub window: Option<u64>,
    /// The used share of the window, and the number of compactions.
    pub fill: Fill,
}

/// What is needed to install the hooks in a runtime, or to check them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct WiringContext {
    /// The path by which the runtime is to run session-warden.
    pub program: PathBuf,
    /// How a session's shell has to name session-warden, quoted if need be.
    pub shell_name: String,
    /// A folder for copies of the files that an install changes. It may not exist yet.
    pub backups: PathBuf,
    /// Whether the hooks are switched on in session-warden's settings.
    pub is_enabled: bool,
}

/// A person's permission to replace their sessions, and the way that a handoff reaches the new one.
pub trait Consent: Send + Sync {
    /// The share of its window, in percent, above which `session` may be replaced. `None` forbids it.
    fn replace_above(&self, session: &str) -> Option<u64>;

    /// Whether the runtime compacts a full context by itself in `folder`.
    fn compacts_in(&self, _folder: &Path) -> bool {
        true
    }

    /// Makes `text` the first thing that the session after `session` is told. `None` cancels that.
    fn hand_over(&self, session: &str, text: Option<&str>) -> Result<()>;
}
