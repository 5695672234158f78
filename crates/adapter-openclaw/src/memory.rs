use std::path::{Path, PathBuf};

use warden_core::{Memory, MemoryLayout, Result, SessionKey, Slot};

use crate::installation::Installation;
use crate::sender::Origin;
use crate::{backend, slots, wiring};

/// The size budget of a handoff that the plugin shows. OpenClaw does not truncate the plugin's
/// text, but every turn pays tokens for it.
const HOOKED_BUDGET: usize = 8000;
const LARGEST_BUDGET: usize = 32_000;

impl Memory for Installation {
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout> {
        let config = self.trusted_config()?;
        // An agent that has no chat yet, or none any more, still has its files.
        let agent = &session.agent;
        (!config.names(agent)).then(|| self.agent(session)).transpose()?;
        let workspace = config.workspace(agent, &self.home);
        // OpenClaw makes each workspace a git repository that is meant to be pushed, so no file in
        // it is treated as private.
        let mut layout = MemoryLayout::default();
        let inactive = wiring::why_inactive(self, &config);
        layout.hooked = inactive.is_none();
        if layout.hooked {
            layout.budget = HOOKED_BUDGET;
            layout.largest_budget = LARGEST_BUDGET;
            layout.recall_tool = wiring::recall_tool(&self.home);
        } else if config.may_limit_tools(session, &Origin::default()) {
            // Without the plugin the handoff travels in a wake, which would give people's words to
            // a turn with tools that those people may not use.
            layout.needs_setup = inactive.map(|(_, command)| command);
        }
        let has_claude_code = self.home.claude_projects.parent().is_some_and(Path::exists);
        layout.notes = has_claude_code
            .then(|| backend::memory_folder(&config.run_folder(agent, &self.home), &self.home));
        layout.workspace = Some(workspace);
        Ok(layout)
    }

    /// Puts `text` before the next message of a chat that runs on Claude Code. Such a session keeps
    /// the system prompt that it began with, so it would not see a changed handoff.
    fn announce(&self, session: &SessionKey, text: &str) -> Result<()> {
        let agent = self.agent(session)?;
        match agent.runs_on_claude(agent.row(session)?) {
            true => slots::announce(&self.home, &session.channel, text),
            false => Ok(()),
        }
    }

    fn forget(&self, session: &SessionKey) -> Result<()> {
        slots::forget(&self.home, &session.channel)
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
