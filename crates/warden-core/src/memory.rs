use std::path::PathBuf;

use crate::{Result, SessionKey};

/// The places from which a chat's model reads. It blocks, briefly.
pub trait Memory: Send + Sync {
    /// Where this chat's memory files are, and who else reads them.
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout>;

    /// Puts `text` into one of the chat's slots, or empties it. No other chat may see the text.
    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()>;

    /// Adds `text` to the chat's next message, if its session would not see a change to a slot.
    fn announce(&self, _session: &SessionKey, _text: &str) -> Result<()> {
        Ok(())
    }

    /// Deletes all that the adapter keeps of a chat which the runtime has deleted.
    fn forget(&self, session: &SessionKey) -> Result<()> {
        [Slot::Current, Slot::Standby]
            .into_iter()
            .try_for_each(|slot| self.publish(session, slot, None))
    }

    /// The folder of the agent's `YYYY-MM-DD.md` notes, if there is such an agent.
    fn daily_folder(&self, _agent: &str) -> Option<PathBuf> {
        None
    }
}

/// When a published handoff is shown to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot {
    /// On every turn, until a person asks for a clean slate.
    Current,
    /// Once the runtime resets the chat by itself.
    Standby,
}

/// Where a chat's memory files are. They get its words only if the person has turned on
/// `share_handoffs`, or where a field below says that nobody else reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLayout {
    /// The folder of `CONTEXT.md` and of the agent's own `MEMORY.md`.
    pub workspace: Option<PathBuf>,
    /// Whether that `MEMORY.md` may be given a block of ours.
    pub takes_block: bool,
    /// A file of ours for the handoffs of rotations and checkpoints, such as `HANDOFF.md`.
    pub handoff_file: Option<PathBuf>,
    /// The folder of `session_<channel>.md` and its index.
    pub notes: Option<PathBuf>,
    /// Whether this chat, and no other, loads the workspace's `MEMORY.md`, and git commits it nowhere.
    pub sole_reader: bool,
    /// Whether the agent's other chats may be shown its daily notes, or git may commit them.
    pub shares_daily_notes: bool,
    /// Whether what is published reaches the model on every turn.
    pub hooked: bool,
    /// The command that a person must run first, if neither a hook nor a wake can bring the chat
    /// its handoff.
    pub needs_setup: Option<String>,
    /// How many characters of a handoff reach the model whole.
    pub budget: usize,
    /// How many may, if the route takes more. A handoff then gets a small share of the window.
    pub largest_budget: usize,
    /// The tool with which the chat's model searches the chat's own past, if it has one.
    pub recall_tool: Option<String>,
}

impl Default for MemoryLayout {
    fn default() -> Self {
        Self {
            workspace: None,
            takes_block: true,
            handoff_file: None,
            shares_daily_notes: true,
            notes: None,
            sole_reader: false,
            hooked: false,
            needs_setup: None,
            budget: 4000,
            largest_budget: 0,
            recall_tool: None,
        }
    }
}
