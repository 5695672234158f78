//! OpenClaw as a session-warden [`Runtime`].
//!
//! It reads both generations of the session store (`sessions.json` and SQLite), and the Claude Code
//! transcripts behind CLI-backed agents. It resets and wakes a chat through the gateway's
//! WebSocket, and ships the plugin that shows one chat its handoff and refuses a paused agent's turns.
//!
//! ```
//! use adapter_openclaw::{Home, OpenClaw};
//! use warden_core::{Env, Runtime};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # std::fs::create_dir(folder.path().join(".openclaw"))?;
//! let env = Env::from_iter([("HOME", folder.path().to_string_lossy())]);
//! for home in Home::discover(&env) {
//!     let listing = OpenClaw::new(home).list_sessions().await?;
//!     println!("{} chats, {} problems", listing.sessions.len(), listing.problems.len());
//! }
//! # Ok(()) }
//! ```

mod agents;
mod backend;
mod brake;
mod channels;
mod checks;
mod config;
mod control;
mod cron;
mod entry;
mod errands;
mod gateway;
mod history;
mod home;
mod installation;
mod kind;
mod media;
mod memory;
mod model;
mod names;
mod package;
mod runs;
mod sender;
mod slots;
mod state;
mod store;
mod transcript;
mod usage;
mod wake;
mod wiring;

use std::path::PathBuf;
use std::sync::Arc;

pub use channels::{ChannelState, Healing};

pub use home::Home;
use installation::{Chats, Installation};
pub use kind::OpenClawKind;
pub use package::Package;
pub use transcript::Transcript;
use warden_core::{
    Agents, Brake, Control, Delivery, Footprint, History, Listing, Memory, Models, Recovery,
    Result, Runtime, RuntimeId, SessionKey, SessionState, Wiring, async_trait,
};
use warden_host::blocking;
use warden_host::process::{ProcessTable, ThisMachine};

/// A list of items, each paired with the id of the agent that it belongs to.
pub type WithAgents<T> = Vec<(T, String)>;

/// One installation of OpenClaw. Clones share their caches.
#[derive(Clone)]
pub struct OpenClaw(Arc<Installation>);

impl OpenClaw {
    /// Creates the runtime for the installation in `home`.
    pub fn new(home: Home) -> Self {
        Self::with_processes(home, ThisMachine)
    }

    /// Creates the runtime for the installation in `home`, using `processes` as the machine's
    /// process table.
    pub fn with_processes(home: Home, processes: impl ProcessTable + 'static) -> Self {
        Self(Arc::new(Installation::new(home, Box::new(processes))))
    }

    /// The folders in which the gateway runs Claude Code, and the Claude Code sessions that chats
    /// are bound to, each with its agent's id. This blocks while it reads files.
    pub fn claude_footprint(&self) -> (WithAgents<PathBuf>, WithAgents<String>) {
        let agents = self.0.read_agents(Chats::None).0;
        let folders = agents.iter().map(|agent| (agent.run_folder.clone(), agent.id.clone()));
        let entries =
            agents.iter().flat_map(|agent| agent.chats().map(|(_, entry)| (entry, &agent.id)));
        let bound = entries
            .filter_map(|(entry, agent)| Some((entry.claude_session()?.to_owned(), agent.clone())));
        (folders.collect(), bound.collect())
    }

    /// Like `claude_footprint`, for Gemini CLI. Its chats do not say who started them, so only the
    /// folders of agents that are known to use it count.
    fn gemini_footprint(&self) -> Footprint {
        let mut footprint = Footprint::default();
        for agent in self.0.read_agents(Chats::None).0.iter() {
            for id in agent.chats().filter_map(|(_, entry)| entry.gemini_session()) {
                footprint.0.push((agent.run_folder.clone(), agent.id.clone()));
                footprint.1.push((id.to_owned(), agent.id.clone()));
            }
        }
        footprint
    }

    /// Whether the installation's config file exists.
    pub fn is_set_up(&self) -> bool {
        self.0.home.config.exists()
    }

    /// Runs `work`, which reads files, on a worker thread.
    async fn with_installation<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Installation) -> T + Send + 'static,
    ) -> T {
        let installation = Arc::clone(&self.0);
        blocking(move || work(&installation)).await
    }
}

#[async_trait]
impl Runtime for OpenClaw {
    fn id(&self) -> &RuntimeId {
        &self.0.home.id
    }

    fn footprint(&self, kind: &str) -> Option<Footprint> {
        match kind {
            "standalone" => Some(self.claude_footprint()),
            "gemini" => Some(self.gemini_footprint()),
            _ => None,
        }
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let listing = self.with_installation(Installation::listing).await;
        Ok(match self.ask_about_runs(&listing.sessions).await {
            true => self.with_installation(Installation::listing).await,
            false => listing,
        })
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        let read = || {
            let session = session.clone();
            self.with_installation(move |installation| installation.state(&session))
        };
        let state = read().await?;
        if self.ask_about_runs(std::slice::from_ref(&state)).await {
            read().await
        } else {
            Ok(state)
        }
    }

    async fn restart_gateway(&self) -> Result<()> {
        self.find_gateway().await?.restart().await
    }

    async fn deliver_recovery(
        &self,
        session: &SessionKey,
        recovery: &Recovery,
    ) -> Result<Delivery> {
        self.wake(session, recovery).await
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(self.0.clone())
    }

    fn control(&self) -> Option<&dyn Control> {
        Some(self)
    }

    fn brake(&self) -> Option<&dyn Brake> {
        Some(self)
    }

    fn gateway(&self) -> Option<&dyn warden_core::Gateway> {
        Some(self)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&*self.0)
    }

    fn models(&self) -> Option<&dyn Models> {
        Some(&*self.0)
    }

    fn agents(&self) -> Option<&dyn Agents> {
        Some(&*self.0)
    }

    fn wiring(&self) -> Option<&dyn Wiring> {
        Some(&*self.0)
    }

    fn lock_folder(&self) -> Option<PathBuf> {
        Some(self.0.home.own_folder().join("locks"))
    }

    fn fill_in_names(&self, chats: &mut [warden_core::ChatName]) {
        self.0.name_chats(chats);
    }

    fn stamp(&self) -> Option<u64> {
        self.0.stamp()
    }

    fn watch_folders(&self) -> Vec<PathBuf> {
        self.0.store_folders()
    }
}
