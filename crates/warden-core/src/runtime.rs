use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::{
    Agents, Answer, Attachment, Brake, ChatName, Check, Error, Gateway, History, Listing, Mark,
    Memory, Message, Question, Result, RuntimeId, Sender, SessionKey, SessionState, SkillList,
    Usage,
};

/// One installation of a program that runs agent sessions. An adapter implements this trait: it
/// knows the program's files and calls, and holds no policy.
///
/// Listing and reading chats is enough to have them watched. Each further ability is an accessor
/// that returns `None` by default, so a runtime cannot claim an ability that it does not implement.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// The id of this installation.
    fn id(&self) -> &RuntimeId;

    /// Lists every chat. Anything that cannot be read goes into the listing's `problems`, and must
    /// not keep the other chats from being listed.
    async fn list_sessions(&self) -> Result<Listing>;

    /// Reads the current state of one chat. Fails with [`NotFound`](crate::ErrorKind::NotFound) if
    /// the chat does not exist.
    async fn read_state(&self, session: &SessionKey) -> Result<SessionState>;

    /// Fills in what people call each of these chats, such as its title. A chat that the runtime no
    /// longer has is left as it is. This call blocks, and is made only when a person is to see the
    /// names.
    fn fill_in_names(&self, _chats: &mut [ChatName]) {}

    /// Restarts the runtime's gateway, and returns once the gateway is up again.
    async fn restart_gateway(&self) -> Result<()> {
        Err(Error::unsupported("restart a gateway"))
    }

    /// Wakes the agent by starting a turn in the chat with the recovery's text, and returns without
    /// waiting for the turn to end. If no turn can be started, the `Delivery` says what was done
    /// instead.
    ///
    /// The turn must have no more rights than the recovery's sender.
    async fn deliver_recovery(
        &self,
        _session: &SessionKey,
        _recovery: &Recovery,
    ) -> Result<Delivery> {
        Err(Error::unsupported("wake an agent"))
    }

    /// Access to the runtime's record of what was said and done in its chats.
    fn history(&self) -> Option<Arc<dyn History>> {
        None
    }

    /// The ability to reset a chat. Without it, chats are only watched.
    fn control(&self) -> Option<&dyn Control> {
        None
    }

    /// The ability to stop a turn and to refuse new turns. Without it, a runaway agent is only
    /// reported.
    fn brake(&self) -> Option<&dyn Brake> {
        None
    }

    /// The long-running process that serves the runtime's chats, if the runtime has one.
    fn gateway(&self) -> Option<&dyn Gateway> {
        None
    }

    /// The ability to put text where a chat's model reads it. Without it, a handoff is sent as part
    /// of a wake.
    fn memory(&self) -> Option<&dyn Memory> {
        None
    }

    /// The ability to read and change an agent's model.
    fn models(&self) -> Option<&dyn Models> {
        None
    }

    /// Access to the memory and skill files of the runtime's agents. Without it, the learning loop
    /// teaches these agents nothing.
    fn agents(&self) -> Option<&dyn Agents> {
        None
    }

    /// The ability to install and remove what session-warden needs in the runtime, such as a
    /// plugin.
    fn wiring(&self) -> Option<&dyn Wiring> {
        None
    }

    /// A folder for lock files inside the runtime's own home, so that every warden of this runtime
    /// shares the same locks.
    fn lock_folder(&self) -> Option<PathBuf> {
        None
    }

    /// A number that changes whenever any chat or source changes, and that is much cheaper to get
    /// than a listing. If a runtime has a stamp, the daemon lists it less often while it is quiet.
    /// This call blocks.
    fn stamp(&self) -> Option<u64> {
        None
    }

    /// The folders to watch, because a change in them may mean that a chat has changed. They need
    /// not exist.
    fn watch_folders(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// Describes the sessions of another `kind` of runtime that this runtime starts for its own
    /// chats, so that they are not mistaken for a person's own sessions. Returns `None` if this
    /// runtime never runs that kind. This call blocks.
    fn footprint(&self, _kind: &str) -> Option<Footprint> {
        None
    }
}

/// Where a gateway runs another runtime: first the folders in which it does so, then the ids of the
/// sessions that it has started there. Each entry is paired with the name of the gateway's agent.
pub type Footprint = (Vec<(PathBuf, String)>, Vec<(String, String)>);

/// Actions on a chat, such as a reset. An action on one chat must not change any other chat.
#[async_trait]
pub trait Control: Send + Sync {
    /// Starts the chat's next generation, but only if the chat is still at the `expected` mark.
    async fn reset(&self, session: &SessionKey, expected: &Mark) -> Result<Reset>;

    /// The messages that the runtime has accepted for the chat and has not yet written to its
    /// history, oldest first. A reset would drop them, so the caller replays them.
    async fn waiting_messages(&self, _session: &SessionKey) -> Result<Vec<Message>> {
        Ok(Vec::new())
    }

    /// Tests the chat's own model with one tiny call that has no history and no tools. An error
    /// means that the call could not be made at all, which says nothing about the model.
    async fn probe(&self, _session: &SessionKey) -> Result<Probe> {
        Err(Error::unsupported("probe a model"))
    }

    /// Returns an idle chat to its earlier session, which has the id `previous`.
    async fn resume(&self, _session: &SessionKey, _previous: &str) -> Result<()> {
        Err(Error::unsupported("go back to an earlier session"))
    }

    /// Asks the chat's own model `question`, with no history and no tools. Gives up once `deadline`
    /// has elapsed.
    async fn ask_model(
        &self,
        _session: &SessionKey,
        _question: &Question,
        _deadline: Duration,
    ) -> Result<Answer> {
        Err(Error::unsupported("ask a chat's model"))
    }

    /// Whether resetting a chat right now would restart the gateway. The supervisor spaces such
    /// resets out.
    async fn reset_restarts_gateway(&self) -> bool {
        false
    }

    /// Finishes any work that was left undone by a crash in the middle of another `Control` call.
    /// The supervisor calls this on each pass.
    async fn tidy_up(&self) -> Result<()> {
        Ok(())
    }

    /// Does any upkeep that the runtime needs after a reset. The supervisor calls this after each
    /// of the first few turns that follow a reset of its own.
    async fn settle(&self, _session: &SessionKey) -> Result<()> {
        Ok(())
    }

    /// Runs a turn in the chat's own context without showing it to the people in the chat, and
    /// waits for the turn to end.
    async fn silent_turn(
        &self,
        _session: &SessionKey,
        _turn: &Recovery,
        _deadline: Duration,
    ) -> Result<()> {
        Err(Error::unsupported("run a turn inside a session"))
    }

    /// Runs `prompt` as `agent`, with the agent's real tools, in a session that belongs to no chat.
    /// Returns the answer.
    async fn one_shot(&self, _agent: &str, _prompt: &str, _deadline: Duration) -> Result<String> {
        Err(Error::unsupported("run a turn outside a chat"))
    }
}

/// The result of a [probe](Control::probe), which is a tiny call that tests whether a model works.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Probe {
    /// The model answered, and the call had this token usage.
    Answered(Usage),
    /// The model did not answer.
    Failed,
}

impl Probe {
    /// How long a probed model has to answer.
    pub const DEADLINE: Duration = Duration::from_secs(60);

    /// The question that a probe asks the model.
    pub fn question() -> Question {
        Question::new("", "Reply with the word OK.")
    }

    /// Turns the model's answer to a probe, or the error of that call, into the probe's result.
    pub fn of(answer: Result<Answer>) -> Self {
        answer.map_or(Self::Failed, |answer| Self::Answered(answer.usage))
    }
}

/// The outcome of a request to reset a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reset {
    /// The chat has a new generation.
    Done,
    /// The expected generation had already ended. Nothing was changed.
    AlreadyDone,
    /// The conversation has moved past the expected mark. Nothing was changed.
    Moved,
}

impl Reset {
    /// Compares a chat's `actual` mark with the mark that a reset `expected`. Returns `None` if the
    /// reset may go ahead, and otherwise the outcome to report.
    pub fn obstacle(actual: &Mark, expected: &Mark) -> Option<Self> {
        match actual.generation == expected.generation {
            true => (actual != expected).then_some(Self::Moved),
            false => Some(Self::AlreadyDone),
        }
    }
}

/// A wake: a message from session-warden that starts an agent working again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recovery {
    /// The text of the message. Its last line holds the `tag`.
    pub text: String,
    /// Identifies this wake. It is the same on every attempt, so a runtime can use it to drop
    /// duplicates.
    pub tag: String,
    /// Whether people should see the reply. It is false when the wake only carries a handoff.
    pub reply_in_chat: bool,
    /// The person whose message or work the wake resumes. The turn gets that person's rights, and
    /// the reply goes to them. With `None`, the turn gets only the rights that every sender has.
    pub sender: Option<Sender>,
    /// The files that came with the sender's messages. `text` already says where each file is.
    pub attachments: Vec<Attachment>,
}

impl Recovery {
    /// Creates a wake from `text`, and appends `tag` so that the wake can be found in the history.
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

/// The outcome of an attempt to deliver a wake.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// The runtime accepted the wake, which will appear in the chat's history.
    Started,
    /// No turn could be started. The handoff reaches the model with the chat's next message.
    WithNextMessage,
    /// No turn could be started with the sender's rights, so the sender was asked to send their
    /// message again.
    AskedToResend,
}

/// Reads and changes the models that a runtime's agents use. The methods block briefly.
pub trait Models: Send + Sync {
    /// The agent's model chain: its main model, followed by its fallbacks. Fails with
    /// [`NotFound`](crate::ErrorKind::NotFound) if the runtime has no such agent.
    fn chain(&self, agent: &str) -> Result<Vec<String>>;

    /// Makes `agent`, and no other agent, use the models in `chain` from its next turn on. A
    /// runtime without fallbacks uses only the first model. Returns the path of the backup of the
    /// old setting, if one was made.
    fn set_chain(&self, agent: &str, chain: &[String]) -> Result<Option<PathBuf>>;

    /// The provider that serves `model`, which may be one of the agent's aliases for a model. Every
    /// Claude model counts as `anthropic`.
    fn provider_of(&self, _agent: &str, model: &str) -> Option<String> {
        model.split_once('/').map(|(provider, _)| provider.to_owned())
    }

    /// Whether the agent has no model chain of its own, and so uses the runtime's default.
    fn inherits(&self, _agent: &str) -> bool {
        false
    }

    /// Makes the agent use the runtime's default model chain again. Returns the path of the backup
    /// of the old setting, if one was made.
    fn inherit(&self, _agent: &str) -> Result<Option<PathBuf>> {
        Err(Error::unsupported("give an agent the default model"))
    }

    /// Whether a running gateway has to be restarted before the agent's chats use a new model.
    fn needs_restart(&self, _agent: &str) -> bool {
        false
    }

    /// Fails if the runtime would not accept `model` as the name of a model.
    fn check_name(&self, _model: &str) -> Result<()> {
        Ok(())
    }
}

/// Installs and removes what session-warden needs in a runtime, such as a plugin or hooks. Both
/// `install` and `uninstall` are safe to repeat.
pub trait Wiring: Send + Sync {
    /// Installs session-warden's parts in the runtime, and returns one sentence for each change. A
    /// dry run changes nothing.
    fn install(&self, dry_run: bool) -> Result<Vec<String>>;

    /// Removes what [`install`](Self::install) added, and nothing else.
    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>>;

    /// The files and folders of session-warden, such as backups, that remain in the runtime's
    /// folders after `uninstall`. They may be the only copies of something, so the caller moves
    /// them elsewhere.
    fn leftovers(&self) -> Vec<PathBuf> {
        Vec::new()
    }

    /// What a person should know or do after an install that changed something.
    fn advice(&self) -> Vec<String> {
        Vec::new()
    }

    /// Checks whether the installed parts would really deliver a handoff to each agent. This
    /// changes nothing.
    fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// The size of each agent's list of skills, for a runtime that drops the skills that do not fit
    /// in its prompt.
    fn skill_lists(&self) -> Vec<SkillList> {
        Vec::new()
    }

    /// Turns the third-party plugin `id` on or off, if the runtime has that plugin. Returns whether
    /// this is a change.
    fn switch_plugin(&self, _id: &str, _on: bool, _dry_run: bool) -> Result<bool> {
        Ok(false)
    }

    /// Whether installing or uninstalling can disturb a turn that is under way.
    fn disturbs_turns(&self) -> bool {
        false
    }
}
