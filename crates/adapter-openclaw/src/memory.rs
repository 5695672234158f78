use std::path::PathBuf;

use warden_core::{Memory, MemoryLayout, Result, SessionKey, Slot};

use crate::entry::Entry;
use crate::fleet::{Agent, Fleet};
use crate::sender::Origin;
use crate::store::Store;
use crate::{backend, slots, wiring};

/// The plugin's text is not cut, but every turn pays for it.
const HOOKED_BUDGET: usize = 8000;

impl Memory for Fleet {
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout> {
        let config = self.trusted_config()?;
        let agent = self.agent(session)?;
        let workspace = config.workspace(&agent.id, &self.home);
        let shares_workspace = |(id, _): &(String, _)| {
            *id != agent.id && config.workspace(id, &self.home) == workspace
        };
        let chats = || agent.chats().filter(|(key, _)| !crate::errands::is_errand(key));
        let mut readers = chats().filter(|(key, entry)| loads_memory_file(&agent, key, entry));

        let mut layout = MemoryLayout::default();
        layout.sole_reader = readers.next().is_some_and(|(key, _)| key == session.channel)
            && readers.next().is_none()
            && agent.is_fully_read()
            && !config.roster().iter().any(shares_workspace);
        layout.shares_daily_notes = chats().nth(1).is_some()
            || !agent.is_fully_read()
            || config.roster().iter().any(shares_workspace);
        let inactive = wiring::why_inactive(self, &config);
        layout.hooked = inactive.is_none();
        if layout.hooked {
            layout.budget = HOOKED_BUDGET;
        } else if config.may_limit_tools(session, &Origin::default()) {
            // A wake would hand people's words to a turn with tools that they do not have.
            layout.needs_setup = inactive.map(|(_, command)| command);
        }
        layout.notes =
            Some(backend::memory_folder(&config.run_folder(&agent.id, &self.home), &self.home));
        layout.workspace = Some(workspace);
        Ok(layout)
    }

    /// A Claude Code session keeps the system prompt that it began with.
    fn announce(&self, session: &SessionKey, text: &str) -> Result<()> {
        let agent = self.agent(session)?;
        match agent.runs_on_claude(agent.row(session)?) {
            true => slots::announce(&self.home, &session.channel, text),
            false => Ok(()),
        }
    }

    fn daily_folder(&self, agent: &str) -> Option<PathBuf> {
        let config = self.trusted_config().ok().filter(|config| config.names(agent))?;
        Some(config.workspace(agent, &self.home).join("memory"))
    }

    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()> {
        let bound = || {
            let agent = self.agent(session).ok()?;
            self.transcripts.bound(&agent, &agent.row(session).ok()?.entry, &self.home)
        };
        let transcript = (slot == Slot::Standby && text.is_some()).then(bound).flatten();
        slots::publish(&self.home, &session.channel, slot, text, transcript.as_deref())
    }
}

/// Whether OpenClaw puts the workspace's `MEMORY.md` into this chat's prompt.
fn loads_memory_file(agent: &Agent, key: &str, entry: &Entry) -> bool {
    let is_job = matches!(key.split(':').nth(2), Some("cron" | "subagent"));
    let is_group = matches!(entry.chat_type.as_deref(), Some("group" | "channel"));
    !is_job && (!is_group || matches!(agent.store, Store::Json(_)))
}
