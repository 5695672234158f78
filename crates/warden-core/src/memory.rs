use std::path::PathBuf;

use crate::{Result, SessionKey};

/// Puts text, such as a handoff, where a chat's model reads it. The methods block briefly.
pub trait Memory: Send + Sync {
    /// Where this chat's memory files are, and who else reads them.
    fn layout(&self, session: &SessionKey) -> Result<MemoryLayout>;

    /// Puts `text` into one of the chat's slots, or empties the slot if `text` is `None`. No other
    /// chat may see the text.
    fn publish(&self, session: &SessionKey, slot: Slot, text: Option<&str>) -> Result<()>;

    /// Adds `text` to the chat's next message. Only a runtime whose running session would not
    /// notice a change to a slot needs to do this.
    fn announce(&self, _session: &SessionKey, _text: &str) -> Result<()> {
        Ok(())
    }

    /// Deletes everything that the adapter keeps about a chat which the runtime has deleted.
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

/// A place for a published handoff. The slot decides when the model is shown the handoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Slot {
    /// The handoff is shown on every turn, until a person asks for a clean slate.
    Current,
    /// The handoff is shown once the runtime resets the chat by itself.
    Standby,
}

/// Where a chat's memory files are, and how a handoff reaches its model.
///
/// The chat's text is written to these files only if the person has turned on `share_handoffs`, or
/// if a field of this layout says that nobody else reads them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryLayout {
    /// The folder of `CONTEXT.md` and of the agent's own `MEMORY.md`.
    pub workspace: Option<PathBuf>,
    /// Whether session-warden may add a block of its own to the workspace's `MEMORY.md`.
    pub takes_block: bool,
    /// A file of session-warden's own for the handoffs of rotations and checkpoints, such as
    /// `HANDOFF.md`.
    pub handoff_file: Option<PathBuf>,
    /// The folder of `session_<channel>.md` and its index.
    pub notes: Option<PathBuf>,
    /// Whether this is the only chat that loads the workspace's `MEMORY.md`, and git does not
    /// commit that file.
    pub sole_reader: bool,
    /// Whether the agent's daily notes may be shown to its other chats, or committed by git.
    pub shares_daily_notes: bool,
    /// Whether a hook shows published text to the model on every turn.
    pub hooked: bool,
    /// The command that a person must run first, if neither a hook nor a wake can bring the chat
    /// its handoff.
    pub needs_setup: Option<String>,
    /// The most characters of a handoff that reach the model without being cut.
    pub budget: usize,
    /// A higher limit than `budget`, in characters, if the runtime can deliver more. A handoff then
    /// gets a small share of the context window, but no less than `budget` and no more than this.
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
