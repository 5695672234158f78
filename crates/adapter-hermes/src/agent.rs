//! Lists the chats of one Hermes home, and publishes their handoffs.

use std::path::PathBuf;

use warden_core::{Listing, Memory, MemoryLayout, Problem, Result, SessionKey, SessionState, Slot};
use warden_host::OwnCommand;
use warden_host::process::ProcessTable;

use crate::chat::Snapshot;
use crate::config::Config;
use crate::gateway::Gateway;
use crate::notes::{Notes, Shown};
use crate::state::HomeState;
use crate::{Home, wiring};

/// The size budget of a handoff that the hook shows. Hermes moves a hook's text to a file if it is
/// over 10,000 characters.
const HOOK_BUDGET: usize = 8000;

pub struct Agent {
    pub home: Home,
    pub processes: Box<dyn ProcessTable>,
}

impl Agent {
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        let mut faults = Vec::new();
        let config = Config::load(&self.home).map_err(|fault| faults.push(fault));
        match HomeState::gather(self, config.unwrap_or_default()) {
            Ok(now) => {
                // Report at most three errors: after a format change every route is invalid, and a
                // few are enough to show that.
                faults.extend(now.snapshot.routes.faults.iter().take(3).cloned());
                let states = now.snapshot.chats().map(|chat| now.describe(&chat?));
                match states.collect() {
                    Ok(states) => listing.sessions = states,
                    Err(fault) => faults.push(fault),
                }
            }
            Err(fault) => faults.push(fault),
        }
        let problem = |fault| Problem::new(Some(&self.home.agent), fault);
        listing.problems = faults.iter().map(problem).collect();
        listing
    }

    pub fn state(&self, session: &SessionKey) -> Result<SessionState> {
        let now = HomeState::gather(self, Config::load(&self.home).unwrap_or_default())?;
        now.describe(&now.snapshot.chat(session)?)
    }
}

impl Memory for Agent {
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout> {
        self.home.ensure_agent(&session.agent)?;
        let mut layout = MemoryLayout::default();
        let gateway = Gateway::look(self);
        layout.hooked = wiring::is_installed(&gateway.home, &Config::load(&gateway.home)?);
        layout.needs_setup = match layout.hooked {
            false => Some(wiring::INSTALL.into()),
            true => wiring::awaits_restart(&gateway).then(|| gateway.home.restart_command()),
        };
        layout.budget = HOOK_BUDGET;
        let has_tool = crate::plugin::sign_in(&gateway).is_some()
            && OwnCommand::is_in(&gateway.home.own_folder());
        layout.recall_tool = has_tool.then(|| "chat_recall".into());
        layout.workspace = Some(self.home.folder.clone());
        layout.handoff_file = Some(self.home.folder.join("memories/HANDOFF.md"));
        // We add no block to Hermes's own memory file, because it is small, every chat loads it,
        // and Hermes blocks text in it that it distrusts.
        layout.takes_block = false;
        Ok(layout)
    }

    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        let shown = text.map(|text| {
            let generation = Snapshot::take(&self.home)?.chat(session)?.generation;
            Ok(Shown { generation, text: text.to_owned() })
        });
        Notes::of(&self.home, &session.channel).set_shown(slot, shown.transpose()?.as_ref())
    }

    fn forget(&self, session: &SessionKey) -> Result<()> {
        Notes::of(&self.home, &session.channel).forget()
    }

    fn daily_folder(&self, agent: &str) -> Option<PathBuf> {
        (agent == self.home.agent).then(|| self.home.folder.join("memory"))
    }
}
