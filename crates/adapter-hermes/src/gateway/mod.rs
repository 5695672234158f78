//! The gateway: whether it runs, its HTTP API, and its service.

mod api;
mod service;

use std::path::PathBuf;

pub use api::Api;
use serde_json::Value;
pub use service::{Service, start_if_left_stopped, wait_for_lock};
use warden_core::text::shell_word;
use warden_core::{Liveness, Pulse, Timestamp, async_trait};
use warden_host::files;
use warden_host::process::Load;

use crate::agent::Agent;
use crate::{Hermes, Home};

/// What a gateway's pid file and state file say about it at one moment.
pub struct Gateway {
    /// The home that started the gateway. If it serves several profiles, this may not be the
    /// agent's own home.
    pub home: Home,
    /// Whether the gateway's process is alive, judged only by its pid and start time. Its files
    /// survive a kill and still say `running`.
    pub process: Liveness,
    /// The pid in `gateway.pid`, even if this system cannot confirm the process's start time.
    pub pid: Option<u32>,
    pub started_at: Option<Timestamp>,
    /// The number of running turns that the gateway reports. An older gateway always reports none,
    /// and a newer one can report too many.
    pub active_turns: u64,
    /// When the gateway last wrote its state file, which holds `active_turns`.
    pub reported_at: Option<Timestamp>,
    /// The program that the gateway was started with.
    pub program: Option<PathBuf>,
    serves_api: bool,
}

impl Gateway {
    pub fn look(agent: &Agent) -> Self {
        let home = agent.home.gateway_home();
        let pid_file = home.folder.join("gateway.pid");
        let json = |bytes: Vec<u8>| serde_json::from_slice::<Value>(&bytes).unwrap_or_default();
        let record = files::read(&pid_file).map(|bytes| bytes.map(json));
        let known = record.as_ref().ok().and_then(Option::as_ref);
        let pid = known.and_then(|record| record["pid"].as_u64()?.try_into().ok());
        let process = match (&record, pid) {
            (Ok(None), _) => Liveness::Gone,
            (Ok(Some(record)), Some(pid)) => {
                agent.processes.liveness(pid, record["start_time"].as_u64())
            }
            _ => Liveness::Unknown,
        };
        let state_file = home.folder.join("gateway_state.json");
        let state = files::read(&state_file).ok().flatten();
        let state = state.filter(|_| process != Liveness::Gone).map(json).unwrap_or_default();
        Self {
            process,
            pid,
            started_at: files::modified(&pid_file),
            reported_at: files::modified(&state_file),
            active_turns: state["active_agents"].as_u64().unwrap_or(0),
            program: known.and_then(|record| record["argv"][0].as_str().map(Into::into)),
            // Only the home that started the gateway may use its API, because the API ends sessions
            // in that home's database.
            serves_api: state["platforms"]["api_server"]["state"] == "connected"
                && home.folder == agent.home.folder,
            home,
        }
    }

    /// Whether the current gateway process may already have been running at the time `then`.
    pub fn was_there_at(&self, then: Timestamp) -> bool {
        self.process != Liveness::Gone && self.started_at <= Some(then)
    }
}

#[async_trait]
impl warden_core::Gateway for Hermes {
    /// Judges the gateway's health by its process alone, because its API is optional.
    async fn pulse(&self) -> Pulse {
        match self.with_agent(|agent| Gateway::look(agent).process).await {
            Liveness::Gone => Pulse::Down,
            Liveness::Alive(pid) if Load::of(pid).is_some_and(|load| load.is_stopped) => {
                Pulse::Silent(Some(pid))
            }
            Liveness::Alive(pid) => Pulse::Up(Some(pid)),
            _ => Pulse::Up(None),
        }
    }

    fn has_chat_command(&self) -> bool {
        crate::plugin::sign_in(&Gateway::look(&self.0))
            .is_some_and(|plugin| plugin.has_chat_command)
    }

    fn restart_command(&self) -> String {
        match &self.0.home.unit {
            Some(unit) => format!("systemctl --user restart {}", shell_word(unit)),
            None => self.0.home.restart_command(),
        }
    }
}
