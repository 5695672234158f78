//! `/warden`, the command that the owner of a gateway's agents writes in a chat.
//!
//! The gateway's plugin has already checked that the sender is the owner. This module decides what the
//! command may reach: in a private chat, the whole installation, and in a group, that group alone.

mod actions;
mod reports;

use warden_core::text::one_line;
use warden_core::{ChatName, Error, ErrorKind, Result, RuntimeId, SessionKey};

use crate::app::App;
use crate::app::find::{self, Wanted};
use crate::app::matching::Fit;

const HELP: &str = "\
/warden status: how the chats are doing
/warden spending: the tokens of the last hours, or of a period such as `7d`
/warden why: what was done lately, and why
/warden rotate: give this chat a new session, and carry its work over
/warden undo: go back to the session that was replaced
/warden pause: stop this agent from answering, and keep its messages
/warden resume: let it answer again
/warden rules: list this chat's rules. `rules add TEXT` and `rules drop ID` change them";
const IN_PRIVATE: &str = "Name a chat or an agent to act on that one, as in `/warden why Billing`. \
A rule is added or dropped only in the chat where you write the command.";
const IN_A_GROUP: &str = "In a group, /warden covers only that group. For other chats, write it in a private chat with the agent.";
/// People put these around a name, and a phone turns the straight ones into the curly ones.
const QUOTES: [char; 6] = ['\'', '"', '‘', '’', '“', '”'];

/// Where a `/warden` command was written.
pub struct Place {
    /// The installation whose gateway received the command.
    pub runtime: RuntimeId,
    /// The chat. It need not have a session yet.
    pub chat: SessionKey,
    /// Whether the owner alone reads the reply.
    pub is_private: bool,
}

impl Place {
    /// The chat `channel` of `agent`. Without an agent, it is the installation's only one.
    pub fn new(
        app: &App,
        runtime: &str,
        agent: Option<String>,
        channel: &str,
        is_private: bool,
    ) -> Result<Self> {
        let runtime = RuntimeId::new(runtime);
        let only_agent = || {
            let [profile] = app.runtime(&runtime)?.agents()?.profiles().ok()?.try_into().ok()?;
            Some(profile.agent)
        };
        let agent = agent.or_else(only_agent).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("{runtime} does not have exactly one agent"))
                .remedy("Name the agent with --agent")
        })?;
        Ok(Self { runtime, chat: SessionKey::new(agent, channel), is_private })
    }
}

/// The part of the installation that a command is about.
enum Target {
    Everything,
    Agent(String),
    Chat(SessionKey),
}

impl Target {
    fn has_chat(&self, agent: &str, channel: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Agent(own) => own == agent,
            Self::Chat(key) => key.agent == agent && key.channel == channel,
        }
    }

    /// Whether it is about `agent`, or about one of its chats.
    fn touches_agent(&self, agent: &str) -> bool {
        match self {
            Self::Everything => true,
            Self::Agent(own) | Self::Chat(SessionKey { agent: own, .. }) => own == agent,
        }
    }
}

/// Why a command was not carried out.
enum Refusal {
    /// A reply that may be shown in any chat.
    Told(String),
    /// An error, which may name other chats or this machine's files.
    Failed(Error),
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

type Reply = Result<String, Refusal>;

/// Puts `text`, which others may have chosen, into a code span. A chat service then makes no link,
/// mention or formatting of it.
fn quoted(text: impl std::fmt::Display) -> String {
    format!("`{}`", one_line(&warden_extract::redact(&text.to_string()), 300).replace('`', "'"))
}

/// The first word of `text` in lower case, and the rest.
fn first_word(text: &str) -> (String, &str) {
    let (first, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (first.to_lowercase(), rest.trim_start())
}

/// Carries out `text`, which followed `/warden`, and returns the reply in Markdown.
pub async fn answer(app: App, place: Place, text: &str) -> String {
    let mut command = Command { app, place };
    let reply = command.run(text).await;
    match reply {
        Ok(reply) | Err(Refusal::Told(reply)) => reply,
        Err(Refusal::Failed(error)) if command.place.is_private => {
            let lines: Vec<_> = error.to_string().lines().map(quoted).collect();
            format!("That did not work: {}", lines.join("\n"))
        }
        Err(Refusal::Failed(_)) => {
            "That did not work. To see why, try it in a private chat with the agent.".into()
        }
    }
}

/// Carries out the rotation that an earlier [`answer`] in `place` has announced.
pub async fn finish_rotate(app: App, place: Place) -> Result<()> {
    Command { app, place }.finish_rotate().await
}

struct Command {
    app: App,
    place: Place,
}

impl Command {
    async fn run(&mut self, text: &str) -> Reply {
        let (verb, rest) = first_word(text);
        // The names of the shell's commands work too, so an alert's command can be typed as it is.
        match &*verb {
            "" => Ok(self.status("").await? + "\n\n/warden help lists the commands."),
            "status" => self.status(rest).await,
            "spending" | "burn" => self.spending(rest),
            "why" | "history" => self.why(rest).await,
            "rotate" => self.rotate(rest).await,
            "undo" => self.undo(rest).await,
            "pause" => self.pause(rest).await,
            "resume" => self.resume(rest).await,
            "rules" => self.rules(rest).await,
            "help" => Ok(self.help()),
            _ => Ok(format!("There is no command {}.\n\n{}", quoted(verb), self.help())),
        }
    }

    fn help(&self) -> String {
        format!("{HELP}\n\n{}", if self.place.is_private { IN_PRIVATE } else { IN_A_GROUP })
    }

    /// All that the reply may tell of.
    fn within_reach(&self) -> Target {
        match self.place.is_private {
            true => Target::Everything,
            false => Target::Chat(self.place.chat.clone()),
        }
    }

    /// The agent or the chat that `text` names, or `None` if it is empty.
    async fn named(&mut self, text: &str, loosest: Fit) -> Result<Option<Target>, Refusal> {
        let runtime = self.place.runtime.as_str();
        let words: Vec<_> = text.split_whitespace().map(|word| word.trim_matches(QUOTES)).collect();
        let words = words.strip_suffix(&["--runtime", runtime]).unwrap_or(&words);
        let [first, others @ ..] = words else { return Ok(None) };
        if others.is_empty() && *first == self.place.chat.agent {
            return Ok(Some(Target::Agent((*first).into())));
        } else if !self.place.is_private {
            // Even "there is no such chat" would tell the group something, so nothing is looked up.
            return Err(Refusal::Told(IN_A_GROUP.into()));
        }
        let is_agent = find::agent(&self.app, first, Some(runtime)).await.is_ok();
        let (agent, name) = match (is_agent, others) {
            (true, []) => return Ok(Some(Target::Agent((*first).into()))),
            (true, _) => (Some(*first), others.join(" ")),
            (false, _) => (None, words.join(" ")),
        };
        match find::chat(
            &mut self.app,
            Wanted { loosest, ..Wanted::new(&name, agent, Some(runtime)) },
        )
        .await
        {
            Ok((_, chat)) => Ok(Some(Target::Chat(chat.key))),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(Refusal::Told(format!(
                "No chat or agent here is named {}. /warden status lists them.",
                quoted(words.join(" "))
            ))),
            Err(error) => Err(error.into()),
        }
    }

    /// What a report is to cover: what `text` names, or else all that is within reach.
    async fn reported(&mut self, text: &str) -> Result<Target, Refusal> {
        let named = self.named(text, Fit::Start).await?.filter(|_| self.place.is_private);
        Ok(named.unwrap_or_else(|| self.within_reach()))
    }

    /// The chat that `text` names, or else the one in which the command was written.
    async fn chat(&mut self, text: &str) -> Result<SessionKey, Refusal> {
        match self.named(text, Fit::Start).await? {
            Some(Target::Chat(chat)) => Ok(chat),
            Some(_) => Err(Refusal::Told(
                "That is an agent. Name one of its chats, or name nothing to mean this chat."
                    .into(),
            )),
            None => Ok(self.place.chat.clone()),
        }
    }

    /// Like `chat`, for the command `verb`, which replaces a session. There a stray word, as in
    /// `/warden rotate it`, must not choose a chat, so the whole name is needed.
    async fn chat_named_in_full(&mut self, verb: &str, text: &str) -> Result<SessionKey, Refusal> {
        let chat = self.chat(text).await?;
        if self.named(text, Fit::Name).await.is_ok() {
            return Ok(chat);
        }
        let command = format!("/warden {verb} {} {}", chat.agent, chat.channel);
        Err(Refusal::Told(format!("If you mean {}, write {}.", self.name(&chat), quoted(command))))
    }

    /// The agent that `text` names, or else the one that the command was written to.
    async fn agent(&mut self, text: &str) -> Result<String, Refusal> {
        match self.named(text, Fit::Start).await? {
            Some(Target::Agent(agent)) => Ok(agent),
            Some(_) => Err(Refusal::Told(
                "That is a chat, and a pause holds for a whole agent. Name the agent.".into(),
            )),
            None => Ok(self.place.chat.agent.clone()),
        }
    }

    /// What the reply calls `chat`.
    fn name(&self, chat: &SessionKey) -> String {
        self.called(&self.app.names(&self.app.runtimes(), [(&self.place.runtime, chat)])[0])
    }

    fn called(&self, name: &ChatName) -> String {
        if name.key == self.place.chat { "this chat".into() } else { quoted(name.in_an_alert()) }
    }
}
