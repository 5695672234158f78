//! Hermes as a session-warden [`Runtime`].
//!
//! One home is one agent, and each of its gateway's routes is a chat. The conversations are read
//! from `state.db`. A chat is shown its handoff by a shell hook, which [`Hermes::answer_hook`] serves,
//! and is woken by a plugin in the gateway.
//!
//! ```
//! use adapter_hermes::{Hermes, Home};
//! use warden_core::{Env, Runtime};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let env = Env::from_iter([("HOME", folder.path().to_string_lossy())]);
//! for home in Home::discover(&env) {
//!     let listing = Hermes::new(home).list_sessions().await?;
//!     println!("{} chats, {} problems", listing.sessions.len(), listing.problems.len());
//! }
//! # Ok(()) }
//! ```

mod agent;
mod brake;
mod chat;
mod config;
mod database;
mod error_log;
mod gateway;
mod history;
mod home;
mod hook;
mod kind;
mod names;
mod notes;
mod plugin;
mod profile;
mod reset;
mod routes;
mod senders;
mod state;
mod turns;
mod wake;
mod wiring;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent::Agent;
pub use history::Archived;
pub use home::Home;
pub use kind::HermesKind;
use warden_core::{
    Agents, Answer, Brake, Control, Delivery, History, Listing, Mark, Memory, Models, Probe,
    Question, Recovery, Reset, Result, Runtime, RuntimeId, SessionKey, SessionState, Wiring,
    async_trait,
};
use warden_host::blocking;
use warden_host::process::{ProcessTable, ThisMachine};

/// One home of Hermes.
#[derive(Clone)]
pub struct Hermes(Arc<Agent>);

impl Hermes {
    /// Creates the runtime for the agent in `home`.
    pub fn new(home: Home) -> Self {
        Self::with_processes(home, ThisMachine)
    }

    /// Creates the runtime for the agent in `home`, using `processes` as the machine's process
    /// table.
    pub fn with_processes(home: Home, processes: impl ProcessTable + 'static) -> Self {
        Self(Arc::new(Agent { home, processes: Box::new(processes) }))
    }

    /// Returns what the hook should print, given the `payload` on its standard input. This blocks
    /// briefly. Whatever goes wrong, the answer lets the turn go ahead.
    pub fn answer_hook(&self, payload: &[u8]) -> String {
        hook::answer(&self.0.home, payload).to_string()
    }

    /// Runs `work`, which reads files, on a worker thread.
    async fn with_agent<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Agent) -> T + Send + 'static,
    ) -> T {
        let agent = Arc::clone(&self.0);
        blocking(move || work(&agent)).await
    }
}

#[async_trait]
impl Runtime for Hermes {
    fn id(&self) -> &RuntimeId {
        &self.0.home.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        Ok(self.with_agent(Agent::listing).await)
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        let session = session.clone();
        self.with_agent(move |agent| agent.state(&session)).await
    }

    fn fill_in_names(&self, chats: &mut [warden_core::ChatName]) {
        self.0.name_chats(chats);
    }

    async fn restart_gateway(&self) -> Result<()> {
        gateway::Service::find(&self.0).await?.restart().await
    }

    async fn deliver_recovery(&self, session: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        self.wake(session, wake).await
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

    /// Returns `None` for a profile that another home's gateway serves, so that a shared gateway is
    /// watched only once.
    fn gateway(&self) -> Option<&dyn warden_core::Gateway> {
        self.0.home.serving_home().is_none().then_some(self)
    }

    fn memory(&self) -> Option<&dyn Memory> {
        Some(&*self.0)
    }

    fn models(&self) -> Option<&dyn Models> {
        Some(&self.0.home)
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

    /// Returns the folder of the gateway's routes, which Hermes saves when a turn starts and when
    /// it ends.
    fn watch_folders(&self) -> Vec<PathBuf> {
        vec![self.0.home.gateway_home().folder.join("sessions")]
    }
}

#[async_trait]
impl Control for Hermes {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        self.reset_chat(session, expected).await
    }

    async fn probe(&self, session: &SessionKey) -> Result<Probe> {
        self.call_model(session, &Probe::question(), Probe::DEADLINE).await.map(Probe::of)
    }

    async fn ask_model(
        &self,
        chat: &SessionKey,
        question: &Question,
        limit: Duration,
    ) -> Result<Answer> {
        self.call_model(chat, question, limit).await?
    }

    async fn resume(&self, session: &SessionKey, previous: &str) -> Result<()> {
        let chat = session.clone();
        let request = serde_json::json!({"call": "resume", "session": previous});
        self.with_agent(move |agent| agent.call_plugin(&chat, request)).await.map(drop)
    }

    async fn reset_restarts_gateway(&self) -> bool {
        self.with_agent(Agent::must_stop_to_reset).await.unwrap_or(false)
    }

    async fn tidy_up(&self) -> Result<()> {
        gateway::start_if_left_stopped(&self.0).await
    }

    async fn silent_turn(&self, chat: &SessionKey, turn: &Recovery, limit: Duration) -> Result<()> {
        self.turn_in_session(chat, turn, limit).await
    }

    async fn one_shot(&self, agent: &str, prompt: &str, deadline: Duration) -> Result<String> {
        self.0.home.ensure_agent(agent)?;
        self.run_one_shot(prompt, deadline).await
    }
}
