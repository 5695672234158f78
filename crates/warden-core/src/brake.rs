use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use crate::policy::Reason;
use crate::{Message, Result, Runtime, SessionKey};

/// Stops an agent from spending. The calls that are not async block, briefly.
#[async_trait]
pub trait Brake: Send + Sync {
    /// Stops the chat's running turn, and no other, and returns once its end is on record. With no
    /// turn running it does nothing.
    async fn abort(&self, session: &SessionKey) -> Result<()>;

    /// Whether a turn can be stopped for this `reason`, a loop or a stall. If not, that is only reported.
    fn can_abort(&self, _reason: Reason) -> bool {
        true
    }

    /// Whether a wake after [`abort_for_pause`](Self::abort_for_pause) would find the model without the
    /// stopped turn's work. If so, that wake carries the handoff.
    async fn abort_loses_context(&self, _session: &SessionKey) -> Result<bool> {
        Ok(false)
    }

    /// Stops the chat's running turn because its agent is paused, and posts the `notice` to its sender
    /// with no model call. The turn may be waiting for the [check](Self::require_checks) that calls this.
    async fn abort_for_pause(&self, session: &SessionKey, _notice: Option<&Message>) -> Result<()> {
        self.abort(session).await
    }

    /// Until that time, has the runtime ask the supervisor to check the budgets before each tool or
    /// model call. Without that, a running turn goes on beyond a budget.
    fn require_checks(&self, _until: Option<Timestamp>) -> Result<()> {
        Ok(())
    }

    /// Ends the process of the chat's running turn, and its tools, without the gateway's help: with
    /// TERM, and after `grace` with KILL. Returns its id, or `None` if no process is surely the chat's.
    async fn kill(&self, _session: &SessionKey, _grace: Duration) -> Result<Option<u32>> {
        Ok(None)
    }

    /// Has the agent's new turns refused, or with `None` taken again. Running turns go on.
    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()>;

    /// Why a refusal has no effect for now, if it has none, and what a person can do about it.
    fn cannot_refuse(&self) -> Option<String> {
        None
    }

    /// The messages that were refused and not yet forgotten, oldest first.
    fn refused(&self) -> Result<Vec<Refused>>;

    /// Drops a refused message, once it is on its way to the agent. It can be repeated.
    fn forget(&self, message: &Refused) -> Result<()>;
}

impl dyn Runtime {
    /// Whether it has a brake that [can stop a turn](Brake::can_abort) for this `reason`.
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
    /// When it lapses, even if no supervisor is there to lift it.
    pub until: Option<Timestamp>,
}

impl Refusal {
    /// A refusal with this `notice`.
    pub fn new(notice: impl Into<String>, until: Option<Timestamp>) -> Self {
        Self { notice: notice.into(), until }
    }
}

/// A person's message that a paused agent did not get.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refused {
    /// The adapter's own name for it.
    pub id: String,
    /// The chat that it came from.
    pub session: SessionKey,
    /// What was sent, and by whom.
    pub message: Message,
}

impl Refused {
    /// The message `text`, from `session`.
    pub fn new(id: impl Into<String>, session: SessionKey, text: impl Into<String>) -> Self {
        Self { id: id.into(), session, message: Message::new(text, None) }
    }
}
