use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Agents, Answer, Attachment, Brake, Check, Error, Gateway, History, Listing, Mark, Memory,
    Message, Question, Result, RuntimeId, Sender, SessionKey, SessionState, SkillList, Usage,
};

/// A program that runs agent sessions. An adapter knows its files and calls, and no policy.
///
/// Listing and reading are enough to be watched. Each further ability is an accessor that is
/// `None` by default, so a runtime cannot claim what it does not implement.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// Names this installation.
    fn id(&self) -> &RuntimeId;

    /// Every chat. What cannot be read goes into the listing's problems, and hides nothing else.
    async fn list_sessions(&self) -> Result<Listing>;

    /// One chat, read afresh. Fails with [`NotFound`](crate::ErrorKind::NotFound) if it is gone.
    async fn read_state(&self, session: &SessionKey) -> Result<SessionState>;

    /// Restarts the gateway, and returns once it is back.
    async fn restart_gateway(&self) -> Result<()> {
        Err(Error::unsupported("restart a gateway"))
    }

    /// Starts a turn in the chat with the recovery's text, or says what was done instead. It does
    /// not wait for the turn's end. The turn must have no more rights than the recovery's sender.
    async fn deliver_recovery(
        &self,
        _session: &SessionKey,
        _recovery: &Recovery,
    ) -> Result<Delivery> {
        Err(Error::unsupported("wake an agent"))
    }

    /// The record of what was said and done.
    fn history(&self) -> Option<Arc<dyn History>> {
        None
    }

    /// The means to reset a chat. Without it, chats are only watched.
    fn control(&self) -> Option<&dyn Control> {
        None
    }

    /// The means to stop a turn and to refuse new ones. Without it, a runaway is only reported.
    fn brake(&self) -> Option<&dyn Brake> {
        None
    }

    /// The process that serves its chats, if it has one.
    fn gateway(&self) -> Option<&dyn Gateway> {
        None
    }

    /// The places from which a chat's model reads. Without it, a handoff travels in a wake.
    fn memory(&self) -> Option<&dyn Memory> {
        None
    }

    /// The means to change an agent's model.
    fn models(&self) -> Option<&dyn Models> {
        None
    }

    /// Where its agents keep their memory and skills. Without it, they are taught nothing.
    fn agents(&self) -> Option<&dyn Agents> {
        None
    }

    /// What has to be installed in the runtime.
    fn wiring(&self) -> Option<&dyn Wiring> {
        None
    }

    /// A folder in the runtime's home for locks, which every warden of this runtime shares.
    fn lock_folder(&self) -> Option<PathBuf> {
        None
    }

    /// A number that stays the same only while no chat and no source changes, and that costs much less
    /// than a listing. With one, a daemon looks at a quiet runtime less often. It blocks.
    fn stamp(&self) -> Option<u64> {
        None
    }

    /// Folders in which a change may mean that a chat has changed. They need not exist.
    fn watch_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// The sessions of another `kind` of runtime that this one runs for its own chats, or `None` if
    /// it never runs that kind. They are then not taken for a person's own. It blocks.
    fn footprint(&self, _kind: &str) -> Option<Footprint> {
        None
    }
}

/// The folders in which a gateway runs another runtime, and the ids of the sessions that it has
/// started there. Each comes with the name of the gateway's agent.
pub type Footprint = (Vec<(PathBuf, String)>, Vec<(String, String)>);

/// Changes one chat, and no other.
#[async_trait]
pub trait Control: Send + Sync {
    /// Starts the chat's next generation, if it is still at `expected`.
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset>;

    /// The messages that the runtime has accepted for the chat and has not yet written to its
    /// history, oldest first. A reset would drop them, so the caller replays them.
    async fn waiting_messages(&self, _session: &SessionKey) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// Makes one tiny call to the chat's own model, with no history and no tools. An error means
    /// that no such call could be made, which says nothing about the model.
    async fn probe(&self, _session: &SessionKey) -> Result<Probe> {
        Err(Error::unsupported("probe a model"))
    }

    /// Takes an idle chat back to its earlier session with the id `previous`.
    async fn resume(&self, _session: &SessionKey, _previous: &str) -> Result<()> {
        Err(Error::unsupported("go back to an earlier session"))
    }

    /// Puts `question` to the chat's own model, with no history and no tools, and gives up at the
    /// `deadline`.
    async fn ask_model(
        &self,
        _session: &SessionKey,
        _question: &Question,
        _deadline: Duration,
    ) -> Result<Answer> {
        Err(Error::unsupported("ask a chat's model"))
    }

    /// Whether a reset would now restart the gateway. Such resets are spaced out.
    async fn reset_restarts_gateway(&self) -> bool {
        false
    }

    /// Called at each pass, to finish what a crash in the middle of one of these calls left undone.
    async fn tidy_up(&self) -> Result<()> {
        Ok(())
    }

    /// Called after each of the first turns that follow our reset, for a runtime that needs care then.
    async fn settle(&self, _session: &SessionKey) -> Result<()> {
        Ok(())
    }

    /// Runs a turn inside the chat's own context, unseen by its people, and waits for its end.
    async fn silent_turn(
        &self,
        _session: &SessionKey,
        _turn: &Recovery,
        _deadline: Duration,
    ) -> Result<()> {
        Err(Error::unsupported("run a turn inside a session"))
    }

    /// Has `agent` answer `prompt` in a session that belongs to no chat, with its real tools.
    async fn one_shot(&self, _agent: &str, _prompt: &str, _deadline: Duration) -> Result<String> {
        Err(Error::unsupported("run a turn outside a chat"))
    }
}

/// What a [probe](Control::probe) showed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probe {
    /// The model answered, and the call used this much.
    Answered(Usage),
    /// The model did not answer.
    Failed,
}

impl Probe {
    /// How long a model has for its answer.
    pub const DEADLINE: Duration = Duration::from_secs(60);

    /// What a probe asks.
    pub fn question() -> Question {
        Question::new("", "Reply with the word OK.")
    }

    /// What the model's answer to that, or its failure, shows.
    pub fn of(answer: Result<Answer>) -> Self {
        answer.map_or(Self::Failed, |answer| Self::Answered(answer.usage))
    }
}

/// The answer to a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reset {
    /// The chat has a new generation.
    Done,
    /// The expected generation had already ended. Nothing was changed.
    AlreadyDone,
    /// The conversation went on meanwhile. Nothing was changed.
    Moved,
}

impl Reset {
    /// The answer for a chat that is at `actual`, unless the reset may go ahead.
    pub fn obstacle(actual: &Mark, expected: &Mark) -> Option<Self> {
        match actual.generation == expected.generation {
            true => (actual != expected).then_some(Self::Moved),
            false => Some(Self::AlreadyDone),
        }
    }
}

/// A message that sets an agent to work again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The message. Its last line holds the tag.
    pub text: String,
    /// The same on every attempt, for runtimes that can drop a repeat.
    pub tag: String,
    /// Whether people should see the reply. It is false when the wake only carries a handoff.
    pub reply_in_chat: bool,
    /// The person whose message or work it takes up. The turn gets their rights, and they get the
    /// reply. With `None`, the turn gets only the rights that every sender has.
    pub sender: Option<Sender>,
    /// What came with their messages. The text already says where each one is.
    pub attachments: Vec<Attachment>,
}

impl Recovery {
    /// The message `text`, tagged so that it can be found in the history.
    pub fn new(text: &str, tag: &str, reply_in_chat: bool) -> Self {
        Self {
            text: crate::Prompt::tagged(text, tag),
            tag: tag.to_owned(),
            reply_in_chat,
            sender: None,
            attachments: Vec::new(),
        }
    }
}

/// What became of a recovery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// The runtime took it, and it will show in the chat's history.
    Started,
    /// No turn could be started. The handoff reaches the model with the chat's next message.
    WithNextMessage,
    /// No turn could be started with the sender's rights, so they were asked to send it again.
    AskedToResend,
}

/// The models that agents run on. It blocks, briefly.
pub trait Models: Send + Sync {
    /// The agent's model, and then its fallbacks. Fails with
    /// [`NotFound`](crate::ErrorKind::NotFound) if the runtime has no such agent.
    fn chain(&self, agent: &str) -> Result<Vec<String>>;

    /// Gives this agent, and no other, the models in `chain` from its next turn on. A runtime
    /// without fallbacks takes the first alone. Returns the copy that was kept of the old setting.
    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>>;

    /// Who serves `model`, which may be an alias of the agent's. All of Claude is `anthropic`.
    fn provider_of(&self, _agent: &str, model: &str) -> Option<String> {
        model.split_once('/').map(|(provider, _)| provider.to_owned())
    }

    /// Whether the agent has no chain of its own, and follows the runtime's default.
    fn inherits(&self, _agent: &str) -> bool {
        false
    }

    /// Has the agent follow that default again. Returns the copy that was kept of the old setting.
    fn inherit(&self, _agent: &str) -> Result<Option<PathBuf>> {
        Err(Error::unsupported("give an agent the default model"))
    }

    /// Whether a running gateway has to be restarted before the agent's chats use a new model.
    fn needs_restart(&self, _agent: &str) -> bool {
        false
    }

    /// Fails if the runtime could not take `model` as the name of a model.
    fn check_name(&self, _model: &str) -> Result<()> {
        Ok(())
    }
}

/// What has to be installed in a runtime. Both calls can be repeated.
pub trait Wiring: Send + Sync {
    /// Sets it up, and returns one sentence for each change. A dry run changes nothing.
    fn install(&self, dry_run: bool) -> Result<Vec<String>>;

    /// Removes what [`install`](Self::install) added, and nothing else.
    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>>;

    /// The files and folders of ours that stay in the runtime's folders after that, such as backups.
    /// They may be the only copies of something, so whoever uninstalls moves them elsewhere.
    fn leftovers(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What a person should know or do after an install that changed something.
    fn advice(&self) -> Vec<String> {
        Vec::new()
    }

    /// Whether what is installed would really bring a handoff to each agent. It changes nothing.
    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// The skills of each agent, where the runtime drops those that do not fit its prompt.
    fn skill_lists(&self) -> Vec<SkillList> {
        Vec::new()
    }

    /// Turns another's plugin on or off, if the runtime has it. Returns whether that is a change.
    fn switch_plugin(&self, _id: &str, _on: bool, _dry_run: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whether installing or uninstalling can disturb a turn that is under way.
    fn disturbs_turns(&self) -> bool {
        false
    }
}
