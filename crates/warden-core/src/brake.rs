use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::policy::Reason;
use crate::{Message, Result, Runtime, SessionKey};

/// Stops an agent from spending tokens, by ending its turns and refusing new ones. The methods that
/// are not async block briefly.
#[async_trait]
pub trait Brake: Send + Sync {
    /// Stops the chat's running turn, and no other turn, and returns once the runtime has recorded
    /// the turn's end. Does nothing if no turn is running.
    async fn abort(&self, session: &SessionKey) -> Result<()>;

    /// Whether a turn can be stopped for this `reason`, which is a loop or a stall. If not, the
    /// loop or stall is only reported.
    fn can_abort(&self, _reason: Reason) -> bool {
        true
    }

    /// Whether the model would have lost the stopped turn's work when it is woken after
    /// [`abort_for_pause`](Self::abort_for_pause). If so, that wake carries the handoff.
    async fn abort_loses_context(&self, _session: &SessionKey) -> Result<bool> {
        Ok(false)
    }

    /// Stops the chat's running turn because its agent is paused, and posts `notice` to the
    /// notice's sender without a model call. The turn may be blocked on the very [budget
    /// check](Self::require_checks) that calls this method.
    async fn abort_for_pause(&self, session: &SessionKey, _notice: Option<&Message>) -> Result<()> {
        self.abort(session).await
    }

    /// Makes the runtime ask the supervisor to check the budgets before each tool or model call, up
    /// to the time `until`. `None` turns the checks off. Without these checks, a running turn
    /// continues past a budget.
    fn require_checks(&self, _until: Option<Timestamp>) -> Result<()> {
        Ok(())
    }

    /// Kills the process of the chat's running turn, and its tools, without the gateway's help.
    /// Sends TERM, and then KILL after `grace`. Returns the process id, or `None` if no process is
    /// known for certain to be the chat's.
    async fn kill(&self, _session: &SessionKey, _grace: Duration) -> Result<Option<u32>> {
        Ok(None)
    }

    /// Makes the runtime refuse the agent's new turns, or accept them again if `refusal` is `None`.
    /// Running turns continue.
    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()>;

    /// If the runtime cannot refuse turns at the moment, says why, and what a person can do about
    /// it.
    fn cannot_refuse(&self) -> Option<String> {
        None
    }

    /// The messages that were refused and have not been passed to `forget` yet, oldest first.
    fn refused(&self) -> Result<Vec<Refused>>;

    /// Deletes a refused message, once it is on its way to the agent. This is safe to repeat.
    fn forget(&self, message: &Refused) -> Result<()>;
}

impl dyn Runtime {
    /// Whether the runtime has a brake that [can stop a turn](Brake::can_abort) for this `reason`.
    pub fn can_abort(&self, reason: Reason) -> bool {
        self.brake().is_some_and(|brake| brake.can_abort(reason))
    }
}

/// How the turns of a paused agent are refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// The reply that people get in place of the agent's.
    pub notice: String,
    /// When the refusal expires, even if no supervisor is running to lift it.
    pub until: Option<Timestamp>,
}

impl Refusal {
    /// Creates a refusal that answers people with `notice`, and expires at `until`.
    pub fn new(notice: impl Into<String>, until: Option<Timestamp>) -> Self {
        Self { notice: notice.into(), until }
    }
}

/// A person's message that was refused because its agent was paused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// The adapter's own id for the refused message.
    pub id: String,
    /// The chat that the message came from.
    pub session: SessionKey,
    /// What was sent, and by whom.
    pub message: Message,
}

impl Refused {
    /// Creates a refused message with this `text` from the chat `session`. Its sender is unknown.
    pub fn new(id: impl Into<String>, session: SessionKey, text: impl Into<String>) -> Self {
        Self { id: id.into(), session, message: Message::new(text, None) }
    }
}
