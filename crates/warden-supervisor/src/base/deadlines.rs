//! Puts a deadline on each async call into an adapter, so that a call that hangs cannot block the
//! supervisor for ever.
// Every trait method must be forwarded here, or its default would run instead of the adapter's own.
#![deny(clippy::missing_trait_methods)]

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warden_core::time::roughly;
use warden_core::{
    Agents, Answer, Brake, ChatName, Check, Control, Delivery, DiscordAccess, Error, ErrorKind,
    Footprint, Gateway, History, Listing, Mark, Memory, Message, Models, Probe, Pulse, Question,
    Recovery, Recurring, Refusal, Refused, Reset, Result, Route, Runtime, RuntimeId, SessionKey,
    SessionState, Wiring, async_trait,
};

/// The deadline for a call that only reads.
const READ: Duration = Duration::from_secs(60);
/// The deadline for a call that sends a request to a gateway or a model.
const ACT: Duration = Duration::from_secs(180);
/// The deadline for a call that may restart a gateway. It is long because a gateway first lets its
/// running turns finish.
const RESTART: Duration = Duration::from_secs(1200);

/// Awaits `work` for at most `deadline`. On a timeout, the error says that `runtime` did not finish
/// `what`.
pub async fn within<T>(
    deadline: Duration,
    runtime: &RuntimeId,
    what: &str,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(deadline, work).await.unwrap_or_else(|_| {
        let cause = format!("{runtime} did not finish {what} within {}", roughly(deadline));
        Err(Error::new(ErrorKind::Timeout, cause))
    })
}

/// Wraps a runtime and puts a deadline on its async calls. The wrapper has the same capabilities as
/// the runtime.
pub struct WithDeadlines(pub Arc<dyn Runtime>);

impl WithDeadlines {
    fn own_control(&self) -> Result<&dyn Control> {
        self.0.control().ok_or_else(|| Error::unsupported("reset a session"))
    }

    fn own_brake(&self) -> Result<&dyn Brake> {
        self.0.brake().ok_or_else(|| Error::unsupported("stop a turn"))
    }

    fn own_gateway(&self) -> Result<&dyn Gateway> {
        self.0.gateway().ok_or_else(|| Error::unsupported("look at a gateway"))
    }
}

#[async_trait]
impl Runtime for WithDeadlines {
    fn id(&self) -> &RuntimeId {
        self.0.id()
    }

    async fn list_sessions(&self) -> Result<Listing> {
        within(READ, self.id(), "listing its chats", self.0.list_sessions()).await
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        within(READ, self.id(), "reading a chat", self.0.read_state(session)).await
    }

    async fn restart_gateway(&self) -> Result<()> {
        within(RESTART, self.id(), "a restart", self.0.restart_gateway()).await
    }

    async fn deliver_recovery(&self, session: &SessionKey, wake: &Recovery) -> Result<Delivery> {
        within(ACT, self.id(), "waking a chat", self.0.deliver_recovery(session, wake)).await
    }

    fn fill_in_names(&self, chats: &mut [ChatName]) {
        self.0.fill_in_names(chats);
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        self.0.history()
    }

    fn control(&self) -> Option<&dyn Control> {
        self.0.control().and(Some(self))
    }

    fn brake(&self) -> Option<&dyn Brake> {
        self.0.brake().and(Some(self))
    }

    fn gateway(&self) -> Option<&dyn Gateway> {
        self.0.gateway().and(Some(self))
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.0.memory()
    }

    fn models(&self) -> Option<&dyn Models> {
        self.0.models()
    }

    fn agents(&self) -> Option<&dyn Agents> {
        self.0.agents()
    }

    fn wiring(&self) -> Option<&dyn Wiring> {
        self.0.wiring()
    }

    fn lock_folder(&self) -> Option<PathBuf> {
        self.0.lock_folder()
    }

    fn stamp(&self) -> Option<u64> {
        self.0.stamp()
    }

    fn watch_folders(&self) -> Vec<PathBuf> {
        self.0.watch_folders()
    }

    fn footprint(&self, kind: &str) -> Option<Footprint> {
        self.0.footprint(kind)
    }
}

#[async_trait]
impl Control for WithDeadlines {
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        within(RESTART, self.id(), "a reset", self.own_control()?.reset(session, expected)).await
    }

    async fn waiting_messages(&self, session: &SessionKey) -> Result<Vec<Message>> {
        let waiting = self.own_control()?.waiting_messages(session);
        within(READ, self.id(), "listing the waiting messages", waiting).await
    }

    async fn probe(&self, session: &SessionKey) -> Result<Probe> {
        within(ACT, self.id(), "a probe", self.own_control()?.probe(session)).await
    }

    async fn resume(&self, session: &SessionKey, previous: &str) -> Result<()> {
        within(ACT, self.id(), "resuming a session", self.own_control()?.resume(session, previous))
            .await
    }

    /// Forwards the question without a deadline, because the caller sets its own for model calls.
    async fn ask_model(
        &self,
        chat: &SessionKey,
        question: &Question,
        limit: Duration,
    ) -> Result<Answer> {
        self.own_control()?.ask_model(chat, question, limit).await
    }

    async fn reset_restarts_gateway(&self) -> bool {
        let Ok(control) = self.own_control() else { return false };
        // On a timeout, assume that a reset restarts the gateway. That only spaces the resets out.
        tokio::time::timeout(READ, control.reset_restarts_gateway()).await.unwrap_or(true)
    }

    async fn tidy_up(&self) -> Result<()> {
        within(RESTART, self.id(), "tidying up", self.own_control()?.tidy_up()).await
    }

    async fn settle(&self, session: &SessionKey) -> Result<()> {
        within(ACT, self.id(), "settling a chat", self.own_control()?.settle(session)).await
    }

    async fn silent_turn(&self, chat: &SessionKey, turn: &Recovery, limit: Duration) -> Result<()> {
        let turn = self.own_control()?.silent_turn(chat, turn, limit);
        within(limit.saturating_add(ACT), self.id(), "a turn", turn).await
    }

    async fn one_shot(&self, agent: &str, prompt: &str, limit: Duration) -> Result<String> {
        let turn = self.own_control()?.one_shot(agent, prompt, limit);
        within(limit.saturating_add(ACT), self.id(), "a turn", turn).await
    }
}

#[async_trait]
impl Brake for WithDeadlines {
    async fn abort(&self, session: &SessionKey) -> Result<()> {
        within(ACT, self.id(), "stopping a turn", self.own_brake()?.abort(session)).await
    }

    fn can_abort(&self, reason: warden_core::policy::Reason) -> bool {
        self.0.brake().is_some_and(|brake| brake.can_abort(reason))
    }

    async fn abort_loses_context(&self, session: &SessionKey) -> Result<bool> {
        let asking = self.own_brake()?.abort_loses_context(session);
        within(ACT, self.id(), "stopping a turn", asking).await
    }

    async fn abort_for_pause(
        &self,
        session: &SessionKey,
        notice: Option<&warden_core::Message>,
    ) -> Result<()> {
        within(
            ACT,
            self.id(),
            "stopping a turn",
            self.own_brake()?.abort_for_pause(session, notice),
        )
        .await
    }

    fn require_checks(&self, until: Option<warden_core::Timestamp>) -> Result<()> {
        self.own_brake()?.require_checks(until)
    }

    async fn kill(&self, session: &SessionKey, grace: Duration) -> Result<Option<u32>> {
        let killing = self.own_brake()?.kill(session, grace);
        within(grace.saturating_add(ACT), self.id(), "ending a process", killing).await
    }

    fn refuse(&self, agent: &str, refusal: Option<&Refusal>) -> Result<()> {
        self.own_brake()?.refuse(agent, refusal)
    }

    fn cannot_refuse(&self) -> Option<String> {
        self.0.brake()?.cannot_refuse()
    }

    fn refused(&self) -> Result<Vec<Refused>> {
        self.own_brake()?.refused()
    }

    fn forget(&self, message: &Refused) -> Result<()> {
        self.own_brake()?.forget(message)
    }
}

#[async_trait]
impl Gateway for WithDeadlines {
    async fn pulse(&self) -> Pulse {
        let Ok(gateway) = self.own_gateway() else { return Pulse::Down };
        tokio::time::timeout(READ, gateway.pulse()).await.unwrap_or(Pulse::Silent(None))
    }

    fn restart_command(&self) -> String {
        self.0.gateway().map(Gateway::restart_command).unwrap_or_default()
    }

    async fn checks(&self) -> Vec<Check> {
        let checks = async { Ok(self.own_gateway()?.checks().await) };
        within(ACT, self.id(), "its checks", checks).await.unwrap_or_else(|error| {
            vec![Check::fail("gateway", error.to_string(), self.restart_command())]
        })
    }

    fn has_chat_command(&self) -> bool {
        self.0.gateway().is_some_and(Gateway::has_chat_command)
    }

    fn recurring(&self) -> Result<Vec<Recurring>> {
        self.own_gateway()?.recurring()
    }

    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        within(READ, self.id(), "listing its processes", self.own_gateway()?.orphans()).await
    }

    async fn end_orphan(&self, pid: u32, grace: Duration) -> Result<bool> {
        let ending = self.own_gateway()?.end_orphan(pid, grace);
        within(grace.saturating_add(ACT), self.id(), "ending a process", ending).await
    }

    fn discord_access(&self, route: &Route) -> Option<DiscordAccess> {
        self.0.gateway()?.discord_access(route)
    }

    async fn post_card(
        &self,
        account: &str,
        channel: &str,
        text: &str,
        buttons: &[(&str, String)],
    ) -> Result<()> {
        let posting = self.own_gateway()?.post_card(account, channel, text, buttons);
        within(ACT, self.id(), "posting a card", posting).await
    }

    fn mcp_variables(&self, name: &str) -> Vec<(String, String)> {
        self.0.gateway().map(|gateway| gateway.mcp_variables(name)).unwrap_or_default()
    }
}
