//! Works out the state of a chat. Hermes records no status, so it is inferred from the database,
//! the hook's notes, the error log and the gateway's files.

use std::cell::OnceCell;
use std::time::Duration;

use warden_core::{
    Activity, Began, Failure, Liveness, Mark, Result, SessionKey, SessionState, Timestamp,
};
use warden_host::files;

use crate::agent::Agent;
use crate::chat::{Chat, Snapshot};
use crate::config::Config;
use crate::database::Message;
use crate::error_log::ErrorLog;
use crate::gateway::Gateway;
use crate::history::transcript_path;
use crate::notes::{Ending, Notes, Resetter, Turn};
use crate::wiring;

/// The longest gap between an older Hermes logging a turn's failure and then writing the turn's
/// messages.
const WRITE_DELAY: Duration = Duration::from_secs(10);

/// The data about a home from which the state of each of its chats is worked out.
pub struct HomeState<'a> {
    pub snapshot: Snapshot<'a>,
    pub gateway: Gateway,
    pub config: Config,
    errors: OnceCell<ErrorLog>,
}

/// The last turn's activity, when that last changed, and whether a process is still working on the
/// turn.
struct TurnState(Activity, Option<Timestamp>, Liveness);

impl<'a> HomeState<'a> {
    pub fn gather(agent: &'a Agent, config: Config) -> Result<Self> {
        // Count the active turns both before and after opening the database, so that a turn that
        // starts or ends meanwhile counts as active.
        let before = Gateway::look(agent).active_turns;
        let snapshot = Snapshot::take(&agent.home)?;
        let mut gateway = Gateway::look(agent);
        gateway.active_turns = gateway.active_turns.max(before);
        Ok(Self { snapshot, gateway, config, errors: OnceCell::new() })
    }

    pub fn describe(&self, chat: &Chat<'_>) -> Result<SessionState> {
        let home = self.snapshot.home;
        let route = chat.route;
        let tip = chat.conversation.tip();
        let notes = Notes::of(home, &route.key);
        let last = chat.database.last_message(tip)?;
        let turn = notes.turn(&chat.generation);
        let TurnState(activity, changed_at, process) =
            self.turn_state(chat, last.as_ref(), turn.as_ref());
        let progress = match chat.is_retired {
            true => String::new(),
            false => format!(
                "{} {} {:?}",
                chat.database.progress(tip)?,
                route.updated_at.as_deref().unwrap_or_default(),
                turn.map(|turn| turn.started_at)
            ),
        };
        let touched = [changed_at, last.map(|last| last.at), tip.ended_at, Some(tip.started_at)];
        let mut state = SessionState::new(
            SessionKey::new(&home.agent, &route.key),
            Mark::new(&chat.generation, progress),
            activity,
            touched.into_iter().flatten().max().unwrap_or_default(),
        );
        state.turn_changed_at = changed_at;
        state.process = process;
        state.began = self.began(chat, &notes);
        state.declared = !self.snapshot.routes.are_copied;
        // Use the session's model only with the newer schema, because the older one stores a
        // session's first model and not its last.
        let last_used =
            tip.model.as_deref().filter(|_| chat.database.is_modern && !chat.is_retired);
        if !chat.is_retired {
            state.context_tokens = route.last_prompt_tokens;
            state.session_id = Some(tip.id.clone());
            state.goal = chat.database.goal(tip)?;
        }
        state.compacts_itself = *self.config.at(&["compression", "enabled"]) != false;
        state.model_override = self.chosen_model(chat);
        let model = state.model_override.as_deref().or(last_used).or(self.config.model());
        let window =
            self.config.window(home, model.unwrap_or_default(), state.model_override.is_none());
        state.model = model.map(str::to_owned);
        state.set_window(window);
        if let Liveness::Alive(pid) = self.gateway.process {
            state.has_working_child = chat.database.awaits_delegation(&route.key, pid)?;
        }
        Ok(state)
    }

    /// The model that the chat chose with `/model`. After our reset no route has it, but the
    /// gateway remembers it until it restarts.
    pub fn chosen_model(&self, chat: &Chat<'_>) -> Option<String> {
        let in_route = chat.route.chosen_model().filter(|_| !chat.is_retired).map(str::to_owned);
        in_route.or_else(|| {
            let left = Notes::of(self.snapshot.home, &chat.route.key).left()?;
            left.route
                .chosen_model()
                .filter(|_| self.gateway.was_there_at(left.at))
                .map(str::to_owned)
        })
    }

    fn turn_state(
        &self,
        chat: &Chat<'_>,
        last: Option<&Message>,
        turn: Option<&Turn>,
    ) -> TurnState {
        let over = |activity, at| TurnState(activity, at, Liveness::NotExpected);
        let is_modern = chat.database.is_modern;
        let last_at = last.map(|last| last.at);
        let (answered_at, unanswered_at) =
            if last.is_some_and(Message::ends_turn) { (last_at, None) } else { (None, last_at) };
        let unended =
            turn.filter(|turn| turn.ending.is_none() && Some(turn.started_at) > answered_at);
        let is_new = last.is_none() && chat.conversation.sessions().nth(1).is_none();
        let since = match unended.map(|turn| turn.active_at).max(unanswered_at) {
            Some(since) if !chat.is_retired => since,
            _ if chat.is_retired || is_new => return over(Activity::Fresh, None),
            _ => return over(Activity::Idle, last_at),
        };

        let failures_from = match unended {
            _ if is_modern => since,
            Some(turn) => turn.started_at,
            None => since.checked_sub(WRITE_DELAY).unwrap_or(since),
        };
        let errors = self.errors.get_or_init(|| ErrorLog::read(self.snapshot.home));
        let ending = turn.filter(|turn| turn.active_at >= since).and_then(|turn| turn.ending);
        let is_counted = self.gateway.active_turns > 0 || unended.is_some_and(|turn| turn.via_api);
        // An older Hermes writes a turn only when it is over, however it ends, so a write means
        // that the turn has ended.
        let is_written = || {
            let transcript = transcript_path(self.snapshot.home, chat.conversation.tip());
            last_at.max(files::modified(&transcript)) > unended.map(|turn| turn.started_at)
        };
        let activity = match (errors.failure(chat, failures_from), ending) {
            (_, Some(Ending::Interrupted)) => Activity::Aborted,
            (Some((at, failure)), _) => {
                return over(Activity::Failed(failure), Some(at.max(since)));
            }
            (_, Some(Ending::Completed)) => Activity::Idle,
            (_, Some(Ending::Unfinished)) => {
                Activity::Failed(Failure::new(None, "the turn ended unfinished"))
            }
            _ if !is_modern && is_written() => {
                unanswered_at.map_or(Activity::Idle, |_| Activity::Aborted)
            }
            _ if !self.gateway.was_there_at(since) => {
                return TurnState(Activity::Running, Some(since), Liveness::Gone);
            }
            _ if is_counted || !is_modern => {
                return TurnState(Activity::Running, Some(since), self.gateway.process);
            }
            // With no error in the log, a person's `/stop` is the likely cause.
            _ => Activity::Aborted,
        };
        over(activity, Some(since))
    }

    fn began(&self, chat: &Chat<'_>, notes: &Notes<'_>) -> Began {
        let switched = chat.predecessor.as_ref().is_some_and(|old| old.ended_by("session_switch"));
        let hook_would_know = || wiring::is_loaded(&self.gateway);
        match notes.who_began(&chat.generation) {
            _ if chat.is_clean_slate => Began::ByPerson,
            Some(Resetter::Runtime) => Began::ByRuntime,
            Some(Resetter::Warden) => Began::Unknown,
            None if chat.is_retired => Began::ByRuntime,
            None if switched => Began::ByPerson,
            None if !chat.route.is_fresh_reset => Began::Unknown,
            None if hook_would_know() => Began::ByRuntime,
            None => Began::ByPerson,
        }
    }
}
