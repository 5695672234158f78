//! Claude Code on its own, as a session-warden [`Runtime`].
//!
//! Each transcript, together with those of its subagents, is one chat. Claude Code's registry of
//! live sessions shows what each chat is doing. These sessions belong to a person, so none is
//! changed unless they give their [`Consent`].
//!
//! [`ClaudeCodeKind`] finds Claude Code for the command line, implements its hook protocol and
//! installs the hooks.
//!
//! ```
//! use adapter_standalone::Standalone;
//! use warden_core::{Env, Runtime};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let env = Env::from_iter([("HOME", folder.path().to_string_lossy())]);
//! let listing = Standalone::new(Standalone::discover(&env), &env).list_sessions().await?;
//! println!("{} sessions, {} problems", listing.sessions.len(), listing.problems.len());
//! # Ok(()) }
//! ```

mod agents;

mod config;
mod ends;
mod history;
mod hooks;
mod install;
mod kind;
mod names;
mod rotation;
mod sessions;
mod tmux;
mod usage;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use kind::ClaudeCodeKind;
pub use sessions::Open;
use warden_core::{
    Agents, Control, Delivery, Env, History, Listing, Memory, Recovery, Result, Runtime, RuntimeId,
    SessionKey, SessionState, Timestamp, async_trait,
};
pub use warden_core::{Consent, Footprint};
use warden_host::blocking;
use warden_host::process::{ProcessTable, ThisMachine};

/// Looks up the context window that Claude Code reported for a session id.
type WindowOf = dyn Fn(&str) -> Option<u64> + Send + Sync;
/// A gateway's id, with the folders and the Claude Code sessions that it uses.
type Gateway = (RuntimeId, Footprint);

/// The Claude Code sessions in one or more `projects` folders. Clones share their caches.
#[derive(Clone)]
pub struct Standalone {
    id: RuntimeId,
    projects: Vec<PathBuf>,
    /// The folders in which Claude Desktop keeps its Cowork sessions.
    cowork: Vec<PathBuf>,
    env: Env,
    rules_file: Option<PathBuf>,
    gateways: Vec<Arc<dyn Fn() -> Gateway + Send + Sync>>,
    cutoff: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    id_prefix: String,
    reported_window: Arc<WindowOf>,
    processes: Arc<dyn ProcessTable>,
    rotating: Option<Arc<rotation::TmuxRotation>>,
    ends_cache: Arc<ends::Cache>,
    /// The gateways' footprints, cached until the sources with usage are next listed.
    footprints: Arc<Mutex<Option<Arc<[Gateway]>>>>,
}

impl Standalone {
    /// Finds the `projects` folders under `CLAUDE_CONFIG_DIR`, `~/.claude` and `~/.config/claude`,
    /// skipping any of those three that does not exist.
    pub fn discover(env: &Env) -> Vec<PathBuf> {
        let usual = env.home().map(|home| home.join(".claude"));
        let roots = env.path("CLAUDE_CONFIG_DIR").into_iter().chain(usual);
        let usual = roots.filter(|root| root.is_dir()).map(|root| root.join("projects"));
        // Other programs also use a `claude` config folder, so it counts only if it contains
        // `projects`.
        let in_config = config_folders(env).map(|folder| folder.join("claude/projects"));
        usual.chain(in_config.filter(|projects| projects.is_dir())).collect()
    }

    /// The folders in which Claude Desktop keeps its Cowork sessions, where those exist.
    pub fn discover_cowork(env: &Env) -> Vec<PathBuf> {
        let on_macos = env.home().map(|home| home.join("Library/Application Support"));
        let folders = config_folders(env).chain(on_macos);
        let sessions = folders.map(|folder| folder.join("Claude/local-agent-mode-sessions"));
        sessions.filter(|folder| folder.is_dir()).collect()
    }

    /// Creates a runtime for the sessions in these `projects` folders.
    pub fn new(projects: impl IntoIterator<Item = PathBuf>, env: &Env) -> Self {
        let mut seen = HashSet::new();
        let is_new =
            |path: &PathBuf| seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone()));
        Self {
            id: RuntimeId::new(kind::ID),
            projects: projects.into_iter().filter(is_new).collect(),
            cowork: Vec::new(),
            env: env.clone(),
            rules_file: None,
            gateways: Vec::new(),
            cutoff: Arc::new(|| Timestamp::MIN),
            id_prefix: String::new(),
            reported_window: Arc::new(|_| None),
            processes: Arc::new(ThisMachine),
            rotating: None,
            ends_cache: Arc::default(),
            footprints: Arc::default(),
        }
    }

    /// Also meters the Cowork sessions in these `folders`. They are not listed as chats.
    #[must_use]
    pub fn with_cowork(mut self, folders: Vec<PathBuf>) -> Self {
        self.cowork = folders;
        self
    }

    /// Assigns each session to an agent by matching its working folder against the `glob = name`
    /// lines in `file`. The file need not exist.
    #[must_use]
    pub fn with_path_rules(mut self, file: impl Into<PathBuf>) -> Self {
        self.rules_file = Some(file.into());
        self
    }

    /// Excludes the sessions that `gateway` runs from the listing, and charges their usage to the
    /// gateway's agents. `footprint` returns the folders and sessions that the gateway uses.
    #[must_use]
    pub fn leaving_out(
        mut self,
        gateway: RuntimeId,
        footprint: impl Fn() -> Footprint + Send + Sync + 'static,
    ) -> Self {
        self.gateways.push(Arc::new(move || (gateway.clone(), footprint())));
        self
    }

    /// Lists only the sessions that are open, or were active after `cutoff`. The transcripts of
    /// older sessions are not read.
    #[must_use]
    pub fn active_since(mut self, cutoff: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.cutoff = Arc::new(cutoff);
        self
    }

    /// Lists only the sessions whose id starts with `prefix`. The transcripts of other sessions are
    /// not read.
    #[must_use]
    pub fn with_id_prefix(mut self, prefix: &str) -> Self {
        self.id_prefix = prefix.to_owned();
        self
    }

    /// Uses `window_of` to look up the context window that Claude Code reported for a session.
    /// Transcripts do not state the window, so without this the model's usual window is assumed.
    #[must_use]
    pub fn with_reported_windows(
        mut self,
        window_of: impl Fn(&str) -> Option<u64> + Send + Sync + 'static,
    ) -> Self {
        self.reported_window = Arc::new(window_of);
        self
    }

    /// Lets a supervisor rotate the sessions in tmux for which `consent` allows it. The files that
    /// track which chat each process belongs to are kept in `folder`.
    #[must_use]
    pub fn rotating_in_tmux(self, folder: PathBuf, consent: impl Consent + 'static) -> Self {
        self.rotating_with(folder, Arc::new(consent))
    }

    fn rotating_with(mut self, folder: PathBuf, consent: Arc<dyn Consent>) -> Self {
        let handoffs = Mutex::default();
        self.rotating = Some(Arc::new(rotation::TmuxRotation { folder, consent, handoffs }));
        self
    }

    /// Uses `processes` in place of this machine's process table.
    #[must_use]
    pub fn with_processes(mut self, processes: impl ProcessTable + 'static) -> Self {
        self.processes = Arc::new(processes);
        self
    }
}

fn config_folders(env: &Env) -> impl Iterator<Item = PathBuf> {
    let usual = env.home().map(|home| home.join(".config"));
    let named = env.path("XDG_CONFIG_HOME").filter(|named| Some(named) != usual.as_ref());
    named.into_iter().chain(usual)
}

#[async_trait]
impl Runtime for Standalone {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let this = self.clone();
        let (sessions, problems) = blocking(move || this.sessions(None)).await;
        let mut listing: Listing = sessions.into_iter().map(|session| session.state).collect();
        listing.problems = problems;
        Ok(listing)
    }

    fn fill_in_names(&self, chats: &mut [warden_core::ChatName]) {
        self.name_sessions(chats);
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        let this = self.clone();
        let key = session.clone();
        blocking(move || this.session(&key)).await.map(|session| session.state)
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    async fn deliver_recovery(
        &self,
        session: &SessionKey,
        recovery: &Recovery,
    ) -> Result<Delivery> {
        self.wake(session, recovery).await
    }

    fn control(&self) -> Option<&dyn Control> {
        self.rotating.as_ref().map(|_| self as _)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.rotating.as_ref().map(|_| self as _)
    }

    fn agents(&self) -> Option<&dyn Agents> {
        Some(self)
    }

    fn lock_folder(&self) -> Option<PathBuf> {
        Some(
            self.rotating
                .as_ref()
                .and(self.projects.first())?
                .with_file_name("session-warden-locks"),
        )
    }

    fn stamp(&self) -> Option<u64> {
        // Rotation waits for a pane to have no draft, and no file changes when a draft is removed.
        // So with rotation on, there is no stamp.
        self.rotating.is_none().then_some(())?;
        let mut stamper = warden_host::files::Stamper::default();
        self.rules_file.iter().for_each(|rules| stamper.add_file(rules));
        for projects in &self.projects {
            stamper.add(projects.is_dir());
            stamper.add_folder(projects, usage::DEPTH + 1);
            stamper.add_folder(&projects.with_file_name("sessions"), 0);
        }
        for project in self.cowork_projects() {
            stamper.add_folder(&project, usage::DEPTH);
        }
        stamper.settled()
    }
}
