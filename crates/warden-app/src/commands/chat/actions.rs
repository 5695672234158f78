//! The `/warden` commands that change something: `rotate`, `undo`, `pause`, `resume` and `rules`.

use std::time::Duration;

use warden_core::policy::Gate;
use warden_core::{ErrorKind, SessionKey};
use warden_host::process::start_in_background;
use warden_supervisor::{ActionKind, Outcome, RuleChange, Undone};

use super::{Command, Refusal, Reply, first_word, quoted};
use crate::app::find::Wanted;
use crate::app::matching::Fit;
use crate::commands::{history, rotate, scan};

/// What the history says of an action that the owner asked for here.
const ASKED: &str = "the owner asked for it with /warden";
/// How long a gateway is given to send our reply.
const REPLY_TIME: Duration = Duration::from_secs(3);
const MOST_TRIES: usize = 100;

impl Command {
    fn ensure_may_act(&self) -> Result<(), Refusal> {
        match self.app.is_dry() {
            true => Err(Refusal::Told(
                "session-warden is set to a dry run, so it changes nothing.".into(),
            )),
            false => {
                self.app.start_log();
                Ok(())
            }
        }
    }

    async fn ensure_session(&self, chat: &SessionKey) -> Result<(), Refusal> {
        let no_session = || Refusal::Told("This chat has no session yet.".into());
        match self.app.runtime(&self.place.runtime).ok_or_else(no_session)?.read_state(chat).await {
            Ok(_) => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(no_session()),
            Err(error) => Err(error.into()),
        }
    }

    async fn rotate_now(
        &self,
        chat: &SessionKey,
        is_dry: bool,
    ) -> warden_core::Result<Option<Outcome>> {
        let mut app = self.app.clone().dry(is_dry);
        // We wait for a chat to go quiet in case someone is about to write. In this chat that is the
        // owner, who is waiting for us. A running turn still holds the rotation back.
        if *chat == self.place.chat {
            let settings = &mut app.settings.config.supervisor;
            let all = settings.agent_limits.values_mut().chain([&mut settings.limits]);
            all.for_each(|limits| limits.idle = Duration::ZERO);
        }
        let wanted =
            Wanted::new(&chat.channel, Some(&chat.agent), Some(self.place.runtime.as_str()));
        Ok(rotate::run(app, Wanted { loosest: Fit::Key, ..wanted }, ASKED).await?.outcome)
    }

    pub(super) async fn rotate(&mut self, text: &str) -> Reply {
        let chat = self.chat_named_in_full("rotate", text).await?;
        self.ensure_session(&chat).await?;
        self.ensure_may_act()?;
        let name = self.name(&chat);
        // To a gateway, the command is a message in this chat's session. A reset would be refused
        // while that is being answered, or would drop our reply. So here we only check.
        let is_here = chat == self.place.chat;
        Ok(match self.rotate_now(&chat, is_here).await? {
            None => {
                let place = [
                    format!("--runtime={}", self.place.runtime),
                    format!("--agent={}", chat.agent),
                    format!("--channel={}", chat.channel),
                ];
                let [runtime, agent, channel] = place.each_ref().map(String::as_str);
                start_in_background(&["chat-command", "--finish-rotate", runtime, agent, channel])?;
                "We are starting a new session in this chat, and carrying its work over. \
                 That can take a minute, and /warden why shows when it is done."
                    .into()
            }
            Some(Outcome::Rotated(_)) => {
                format!("We started a new session in {name}, and carried its work over.")
            }
            Some(Outcome::Failed(error)) => return Err(error.into()),
            Some(Outcome::Waiting(why)) => {
                format!("We will start a new session in {name} as soon as we can. {}", quoted(why))
            }
            Some(outcome) => {
                format!(
                    "We started no new session in {name}. {}",
                    quoted(scan::describe(&outcome).1)
                )
            }
        })
    }

    /// Rotates the chat in which `/warden rotate` was written, once the reply has been sent. If a turn
    /// has begun meanwhile, it waits for that.
    pub(super) async fn finish_rotate(&self) -> warden_core::Result<()> {
        let mut why = Gate::Busy.to_string();
        for _ in 0..MOST_TRIES {
            tokio::time::sleep(REPLY_TIME).await;
            why = match self.rotate_now(&self.place.chat, false).await {
                Ok(Some(Outcome::Held(Gate::Busy))) => continue,
                Ok(None | Some(Outcome::Rotated(_) | Outcome::Waiting(_))) => return Ok(()),
                Ok(Some(outcome)) => scan::describe(&outcome).1,
                Err(error) => error.to_string(),
            };
            break;
        }
        // We have told the owner to look in `/warden why`.
        let agent = (&self.place.runtime, &*self.place.chat.agent);
        self.app.supervisor()?.record(agent, ActionKind::Cancel.as_str(), "manual", &why)
    }

    pub(super) async fn undo(&mut self, text: &str) -> Reply {
        let chat = self.chat_named_in_full("undo", text).await?;
        let name = self.name(&chat);
        let own = Some((self.place.runtime.clone(), chat));
        let rotations = self.app.observer()?.history_of(ActionKind::Rotate.as_str(), u32::MAX)?;
        let Some(last) = rotations.iter().find(|record| history::chat_of(record) == own) else {
            return Ok(format!(
                "We have not replaced a session of {name}, so there is nothing to undo."
            ));
        };
        self.ensure_may_act()?;
        let time = self.time(last.at);
        Ok(match self.app.supervisor()?.undo(last).await? {
            Undone::Impossible(why) => format!(
                "We cannot take {name} back to its old session.{}\n\
                 Nothing of it is lost: ask the agent to look up what it misses, or pin that with /warden rules add.",
                if self.place.is_private { format!(" {}", quoted(why)) } else { String::new() }
            ),
            _ => format!("We took {name} back to the session that we replaced at {time}."),
        })
    }

    pub(super) async fn pause(&mut self, text: &str) -> Reply {
        let agent = self.agent(text).await?;
        self.ensure_may_act()?;
        self.app.meter()?.pause(&self.place.runtime, &agent, ASKED).await?;
        if self.app.observer()?.cannot_refuse(&self.place.runtime).is_some() {
            return Ok("We recorded the pause, but the gateway still lets the agent answer. \
                       To see what is missing, run `session-warden doctor` on its machine."
                .into());
        }
        Ok(format!(
            "{} is paused in all of its chats, and its messages are kept. A turn that is running goes on. To end the pause, write {}.",
            quoted(&agent),
            quoted(format!("/warden resume {agent}"))
        ))
    }

    pub(super) async fn resume(&mut self, text: &str) -> Reply {
        let agent = self.agent(text).await?;
        self.ensure_may_act()?;
        let lifted = self.app.meter()?.resume(&self.place.runtime, &agent).await?;
        let agent = quoted(agent);
        Ok(match lifted.map(|pause| pause.until) {
            None => format!("{agent} is not paused."),
            Some(None) => format!("{agent} answers again."),
            Some(Some(until)) => {
                format!("{agent} answers again. No budget pauses it before {}.", self.time(until))
            }
        })
    }

    pub(super) async fn rules(&mut self, text: &str) -> Reply {
        let (verb, rest) = first_word(text);
        let (change, done) = match (&*verb, rest) {
            ("add" | "drop", "") => {
                return Ok("Write `/warden rules add TEXT` or `/warden rules drop ID`.".into());
            }
            ("add", rule) => {
                (RuleChange::Add(rule.into()), "Every session of this chat is now told")
            }
            ("drop", id) => (RuleChange::Drop(id.into()), "We dropped the rule"),
            ("list", name) => return self.list_rules(name).await,
            _ => return self.list_rules(text).await,
        };
        let chat = &self.place.chat;
        self.ensure_session(chat).await?;
        self.ensure_may_act()?;
        match self.app.supervisor()?.change_rules(&self.place.runtime, chat, change).await {
            Ok(rule) => Ok(format!("{done}: {}", quoted(rule.text))),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok("This chat has no such rule. /warden rules lists them, each with its id.".into())
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn list_rules(&mut self, text: &str) -> Reply {
        let chat = self.chat(text).await?;
        self.ensure_session(&chat).await?;
        let name = self.name(&chat);
        let rules = self.app.observer()?.rules(&self.place.runtime, &chat).await?;
        let lines: String =
            rules.iter().map(|rule| format!("\n- {}: {}", rule.id, quoted(&rule.text))).collect();
        Ok(match rules.is_empty() {
            true => format!("There are no rules for {name}. `/warden rules add TEXT` pins one."),
            false => format!("The rules for {name}:{lines}"),
        })
    }
}
