//! Resets one chat, in the way that the installed version of Hermes allows.

use std::time::Duration;

use warden_core::time::between;
use warden_core::{
    Activity, Error, ErrorKind, Liveness, Mark, Reset, Result, SessionKey, Timestamp,
};

use crate::agent::Agent;
use crate::chat::{Chat, Snapshot, generation_after};
use crate::config::Config;
use crate::gateway::{Api, Gateway, Service};
use crate::notes::{Left, Notes, Resetter};
use crate::state::HomeState;
use crate::{Hermes, database, gateway, routes, wiring};

/// The longest that a starting turn takes to show in the database. The gateway's count of active
/// turns is ignored once it is older than this, because the count goes stale when a job ends.
const TURN_SHOWS_WITHIN: Duration = Duration::from_secs(60);

enum Plan {
    Answer(Reset),
    /// Ends the chat's sessions, after which the gateway drops its route. The `stale` open sessions
    /// must be ended too, or the gateway would adopt one of them.
    EndSessions {
        api: Option<Api>,
        stale: Vec<String>,
        current: String,
    },
    /// Marks the route as suspended. That is the only reset that an older gateway obeys, and it
    /// reads the flag only when it starts.
    Suspend,
    StopFirst,
}

impl Hermes {
    pub(crate) async fn reset_chat(&self, session: &SessionKey, expected: &Mark) -> Result<Reset> {
        match self.plan(session, expected).await? {
            Plan::StopFirst => {
                let service = Service::find(&self.0).await?;
                // Plan again once the gateway has stopped, which rechecks the mark, because a
                // message may arrive until then.
                let reset =
                    async { self.carry_out(session, self.plan(session, expected).await?).await };
                service.while_stopped(reset).await
            }
            Plan::Suspend => {
                // Take the lock and plan again, because the gateway may be down only for another
                // chat's reset, and about to start.
                let _alone = gateway::wait_for_lock(&self.0.home).await?;
                self.carry_out(session, self.plan(session, expected).await?).await
            }
            plan => self.carry_out(session, plan).await,
        }
    }

    async fn plan(&self, session: &SessionKey, expected: &Mark) -> Result<Plan> {
        let session = session.clone();
        let expected = expected.clone();
        self.with_agent(move |agent| agent.plan(&session, &expected)).await
    }

    async fn carry_out(&self, session: &SessionKey, plan: Plan) -> Result<Reset> {
        let plan = match plan {
            Plan::EndSessions { api: Some(api), stale, current } => {
                match api.end_session(&current).await {
                    Ok(()) => Plan::Answer(Reset::Done),
                    Err(_) => Plan::EndSessions { api: None, stale, current },
                }
            }
            plan => plan,
        };
        let key = session.channel.clone();
        self.with_agent(move |Agent { home, .. }| {
            let made = match plan {
                Plan::Answer(answer) => return Ok(answer),
                Plan::EndSessions { stale, current, .. } => {
                    database::end_sessions(home, &stale, &current)
                }
                Plan::Suspend => routes::suspend(home, &key),
                Plan::StopFirst => Err(wait("Hermes's gateway was started again meanwhile")),
            };
            if made.is_err() {
                Notes::of(home, &key).set_began(None)?;
            }
            made.map(|()| Reset::Done)
        })
        .await
    }
}

fn wait(why: &str) -> Error {
    Error::new(ErrorKind::Busy, why)
}

impl Agent {
    pub fn must_stop_to_reset(&self) -> Result<bool> {
        let is_older = Snapshot::take(&self.home)?.database().is_some_and(|db| !db.is_modern);
        Ok(is_older && Gateway::look(self).process != Liveness::Gone)
    }

    fn plan(&self, session: &SessionKey, expected: &Mark) -> Result<Plan> {
        let now = HomeState::gather(self, Config::load(&self.home)?)?;
        let chat = now.snapshot.chat(session)?;
        let state = now.describe(&chat)?;
        if let Some(answer) = Reset::obstacle(&state.mark, expected) {
            return Ok(Plan::Answer(answer));
        } else if chat.is_retired {
            return Ok(Plan::Answer(Reset::AlreadyDone));
        } else if !state.declared {
            let error = Error::new(ErrorKind::Refused, "it is a copy of another Hermes home");
            return Err(error.at(&self.home.folder));
        } else if chat.database.is_pinned(&session.channel)? {
            let cause = "Hermes ties this Telegram topic to its session, and would undo a reset";
            return Err(Error::new(ErrorKind::Refused, cause).remedy("Send /new in the topic"));
        }
        let plan = match chat.database.is_modern {
            true => self.plan_to_end(&now, &chat)?,
            false if now.gateway.process == Liveness::Gone => Plan::Suspend,
            false => return self.ensure_may_stop(&now, &chat).map(|()| Plan::StopFirst),
        };
        // Record that this reset is ours, or the hook would take it for one that Hermes made by
        // itself.
        let next = generation_after(chat.conversation.tip());
        let notes = Notes::of(&self.home, &session.channel);
        notes.set_began(Some((&next, Resetter::Warden)))?;
        let mut route = chat.route.clone().choosing(state.model_override.as_deref());
        route.session_id.clone_from(&chat.conversation.tip().id);
        notes.set_left(&Left { route, at: Timestamp::now() })?;
        Ok(plan)
    }

    fn plan_to_end(&self, now: &HomeState<'_>, chat: &Chat<'_>) -> Result<Plan> {
        // Wait if the gateway counts more turns than the database shows. A message takes seconds to
        // get its row, and the unseen one may be this chat's.
        let is_news = now
            .gateway
            .reported_at
            .is_some_and(|at| between(at, Timestamp::now()) < TURN_SHOWS_WITHIN);
        if is_news && now.gateway.active_turns > 0 && now.gateway.active_turns > running_turns(now)?
        {
            return Err(wait("a turn is starting in Hermes"));
        } else if let Liveness::Alive(pid) = now.gateway.process
            && chat.database.awaits_delegation(&chat.route.key, pid)?
        {
            return Err(wait("a subagent is at work, and Hermes would drop its report"));
        }
        let tip = chat.conversation.tip();
        let mut stale = chat.database.sessions_of(&chat.route.key)?;
        stale.retain(|session| session.is_reopenable() && session.id != tip.id);
        // The API can end only an open session, and only with the current time, so other cases need
        // the direct write.
        let api_will_do = stale.is_empty() && tip.ended_at.is_none();
        Ok(Plan::EndSessions {
            api: Api::of(&self.home, &now.gateway, &now.config).filter(|_| api_will_do),
            stale: stale.into_iter().map(|session| session.id).collect(),
            current: tip.id.clone(),
        })
    }

    fn ensure_may_stop(&self, now: &HomeState<'_>, chat: &Chat<'_>) -> Result<()> {
        const WHY: &str = "this Hermes can reset a chat only while its gateway is stopped";
        if !wiring::is_loaded(&now.gateway) {
            let cause =
                format!("{WHY}, and without the hook nothing tells whether a turn is running");
            let remedy = "Run `session-warden install hermes`, and restart the gateway";
            return Err(Error::new(ErrorKind::Refused, cause).remedy(remedy));
        }
        let started_at = now.gateway.started_at.unwrap_or_default();
        let obstacles = [
            (now.gateway.active_turns.max(running_turns(now)?) > 0, "a turn is running"),
            (chat.database.has_open_job(started_at)?, "a scheduled job is running"),
            (self.has_background_process(), "that would kill an agent's background process"),
        ];
        obstacles
            .iter()
            .find(|(stands, _)| *stands)
            .map_or(Ok(()), |(_, what)| Err(wait(&format!("{WHY}, and {what}"))))
    }

    fn has_background_process(&self) -> bool {
        let listed = self.home.json("processes.json");
        let mut pids = listed
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|process| process["pid"].as_u64()?.try_into().ok());
        pids.any(|pid| self.processes.liveness(pid, None) != Liveness::Gone)
    }
}

fn running_turns(now: &HomeState<'_>) -> Result<u64> {
    now.snapshot.chats().try_fold(0, |count, chat| {
        let state = now.describe(&chat?)?;
        Ok(count
            + u64::from(state.activity == Activity::Running && state.process != Liveness::Gone))
    })
}
