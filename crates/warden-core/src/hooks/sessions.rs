//! What the hooks need to know about a person's sessions, beyond what each call tells them.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::time::Instant;

use crate::policy::{Fill, Limits};
use crate::{
    Check, Cursor, Error, EventSink, LimitReading, Listing, Result, StatusLineCall, Timestamp,
    Wiring,
};

/// Access to the sessions of a runtime that runs session-warden's hooks. Every method blocks, and
/// may run inside a hook.
///
/// Each method's default means "not known", and turns off only the features that need that answer.
pub trait HookedSessions: Send + Sync {
    /// The runtime's own folder. Sessions that use the same folder share a login and its usage
    /// limits.
    fn home(&self) -> PathBuf {
        PathBuf::new()
    }

    /// The environment variable in which a session's tools find the session's id.
    fn session_variable(&self) -> &'static str {
        ""
    }

    /// The process id of the runtime's process that started the current process.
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

    /// Whether keys can be typed into the session that started the current process.
    fn can_type(&self) -> bool {
        false
    }

    /// Waits until `session` is idle, and then types the command that clears it. It types nothing if
    /// the person is using the session, or once `is_wanted` returns false.
    fn type_clear(&self, _session: &str, _is_wanted: &(dyn Fn() -> bool + Sync)) -> Result<()> {
        Err(crate::Error::unsupported("type into a person's session"))
    }

    /// The id of the session in `folder` whose transcript was written last.
    fn latest_in(&self, folder: &Path) -> Option<String> {
        Some(self.latest(SessionFilter::InWorkTree(folder), 1).sessions.pop()?.mark.generation)
    }

    /// Of this account's sessions that pass `filter`, the `count` that were active last, newest
    /// first.
    fn latest(&self, _filter: SessionFilter<'_>, _count: usize) -> Listing {
        Listing::default()
    }

    /// Looks for the transcript of the session with this id.
    fn find_transcript(&self, _session: &str) -> Option<PathBuf> {
        None
    }

    /// The files that hold a session's events: its `transcript`, then those of its subagents.
    fn files_of(&self, transcript: &Path) -> Vec<PathBuf> {
        vec![transcript.to_owned()]
    }

    /// Gives `sink` the events in the file at `path` after the cursor `from`, and returns the
    /// cursor for the next read. It may stop early once `deadline` has passed.
    fn read(
        &self,
        _path: &Path,
        from: &Cursor,
        _deadline: Instant,
        _sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        Ok(from.clone())
    }

    /// How often the session of `transcript` has been compacted. It is asked before each
    /// [request](crate::HookEvent::BeforeRequest), so it must be quick.
    fn compactions(&self, _transcript: &Path) -> u64 {
        0
    }

    /// Whether the hooks only keep and hand back handoffs. Such a session is never warned, landed
    /// or stopped.
    fn is_only_observed(&self) -> bool {
        false
    }

    /// Whether the session that follows a clear always gets the handoff, because the runtime has
    /// another command for a clean slate. Otherwise it gets it only after a seal.
    fn hands_over_at_clear(&self) -> bool {
        false
    }

    /// The latest readings of this account's limits that the runtime has recorded, in any order.
    /// It is `None` for a runtime that gives them to the status line instead.
    fn limit_readings(&self) -> Option<Vec<LimitReading>> {
        None
    }

    /// The provider that gave the last answer in `transcript`, such as `anthropic`.
    fn provider(&self, _transcript: &Path) -> Option<String> {
        None
    }

    /// The progress of the subagent with this id, in the session whose status line is being drawn.
    fn subagent(&self, _call: &StatusLineCall, _id: &str) -> Option<SubagentProgress> {
        None
    }

    /// Whether the runtime compacts a full context by itself in `folder`.
    fn compacts_in(&self, _folder: &Path) -> bool {
        true
    }

    /// The context size, in tokens, at which the runtime compacts the context or refuses to
    /// continue. The arguments describe the session: its `folder`, its `model`, its current size in
    /// `tokens`, and the model's `window`.
    fn context_limit(
        &self,
        _folder: Option<&Path>,
        _model: &str,
        _tokens: u64,
        window: u64,
    ) -> u64 {
        window
    }

    /// Whether a session that started in this environment uses the person's subscription plan, and
    /// not an API key.
    fn uses_plan(&self) -> bool {
        true
    }

    /// Whether a turn in `folder` that is cut off by a usage limit continues by itself once the
    /// limit resets.
    fn waits_for_reset(&self, _folder: &Path) -> bool {
        false
    }

    /// The file that holds the login which is needed to query the plan's usage.
    fn login_file(&self) -> Option<PathBuf> {
        None
    }

    /// Works out how full a session's context is, from a status line's `input` that a person has
    /// passed to the `health` command. Earlier readings of the session can be stored in `folder`.
    fn health(&self, _input: &[u8], _folder: &Path, _limits: &Limits) -> Result<ContextHealth> {
        Err(Error::unsupported("read a status line's input"))
    }

    /// The means to install and remove the hooks and the status line. It must work before any
    /// session exists.
    fn wiring(&self, _context: &WiringContext) -> Option<Box<dyn Wiring>> {
        None
    }

    /// Makes session-warden's status line appear in the project that contains `folder`, where the
    /// project's own status line would hide it. Returns a sentence for each change.
    fn wire_project(
        &self,
        _context: &WiringContext,
        _folder: &Path,
        _dry_run: bool,
    ) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Checks that the runtime would really run session-warden. If a `project` is given, its
    /// settings are checked too, and a missing installation is reported.
    fn checks(&self, _context: &WiringContext, _project: Option<&Path>) -> Vec<Check> {
        Vec::new()
    }
}

/// Which sessions [`HookedSessions::latest`] is to list.
#[derive(Clone, Copy, Debug)]
pub enum SessionFilter<'a> {
    /// Every session.
    Any,
    /// The sessions in the git work tree that holds this folder or, outside git, in the folder
    /// itself.
    InWorkTree(&'a Path),
    /// The sessions whose id starts with this text.
    IdPrefix(&'a str),
}

/// A session that a person has open.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct OpenSession {
    /// The session's id.
    pub id: String,
    /// The id of the session's process.
    pub pid: u32,
    /// When the process `pid` started, in clock ticks since boot. It is set only if that process is
    /// proven to be the session's.
    pub start_ticks: Option<u64>,
    /// When the session's process started.
    pub started_at: Option<Timestamp>,
    /// The folder that the session was started in.
    pub folder: PathBuf,
    /// The session's transcript, once it has one.
    pub transcript: Option<PathBuf>,
    /// Whether a turn, a subagent or a background command is running.
    pub is_at_work: bool,
}

/// What a running subagent's own files say about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SubagentProgress {
    /// The subagent's task, in a few words.
    pub task: Option<String>,
    /// The size of the subagent's context at its last model call, in tokens.
    pub tokens: Option<u64>,
    /// The size of the subagent's context window, in tokens.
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
    /// The command by which a session's shell runs session-warden, quoted if necessary.
    pub shell_name: String,
    /// A folder for copies of the files that an install changes. It may not exist yet.
    pub backups: PathBuf,
    /// Whether the hooks are switched on in session-warden's settings.
    pub is_enabled: bool,
}

/// A person's permission to rotate their own sessions, and the means to pass a handoff to the new
/// session.
pub trait Consent: Send + Sync {
    /// The percentage of its context window above which `session` may be rotated. `None` forbids
    /// rotating the session.
    fn replace_above(&self, session: &str) -> Option<u64>;

    /// Whether the runtime compacts a full context by itself in `folder`.
    fn compacts_in(&self, _folder: &Path) -> bool {
        true
    }

    /// Arranges for `text` to be the first thing that the successor of `session` is told. `None`
    /// cancels an earlier arrangement.
    fn hand_over(&self, session: &str, text: Option<&str>) -> Result<()>;
}
