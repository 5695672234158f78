//! How each chat stands.

use std::time::Duration;

use warden_core::time::after;
use warden_core::{
    Activity, Began, Failure, Listing, Result, SessionKey, SessionState, Timestamp, Vitals,
};

use crate::backend::Children;
use crate::entry::{Number, Status};
use crate::fleet::{Agent, Fleet};
use crate::store::Row;
use crate::{gateway, slots};

/// From taking its lock to resuming the turns, on a busy machine.
const RESUMES_WITHIN: Duration = Duration::from_secs(180);

impl Fleet {
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        let (agents, problems) = self.agents();
        let children = Children::find(self);
        for agent in &agents {
            let chats = agent.rows.iter().filter(|row| !crate::errands::is_errand(&row.key));
            listing.sessions.extend(chats.map(|row| self.describe(agent, row, &children)));
        }
        listing.problems = problems;
        listing
    }

    pub fn state(&self, session: &SessionKey) -> Result<SessionState> {
        let agent = self.agent(session)?;
        Ok(self.describe(&agent, agent.row(session)?, &Children::find(self)))
    }

    fn describe(&self, agent: &Agent, row: &Row, children: &Children) -> SessionState {
        let entry = &row.entry;
        let updated_at = entry.updated_at.and_then(Number::instant).unwrap_or_default();
        let mut state = SessionState::new(agent.key(row), row.mark(), activity(row), updated_at);
        let turn = entry.ended_at.and_then(Number::instant).max(entry.turn_started());
        state.turn_changed_at = turn.map(|turn| {
            entry.last_interaction_at.and_then(Number::instant).map_or(turn, |at| at.max(turn))
        });
        if state.activity == Activity::Running {
            let unseen = self.transcripts.work_in_doubt(agent, row, self);
            let last_work = unseen.iter().filter_map(|work| work.last_progress).max();
            state.works_unseen = match agent.runs_on_claude(row) {
                true => !self.transcripts.are_in_sight(agent, &self.home),
                false => agent.config.program_for(&agent.id, entry.chosen_model()).is_some(),
            };
            state.in_unseen_call = unseen.iter().any(Vitals::has_open_call);
            state.turn_changed_at = state.turn_changed_at.max(last_work).max(self.resumed_by(row));
        }
        state.route = entry.channel_route(&row.key);
        state.context_tokens = entry.total_tokens.map(Number::count);
        state.context_window = entry.context_tokens.map(Number::count);
        state.turns = entry.num_turns.map(Number::count);
        state.compactions = entry.compaction_count.map(Number::count);
        state.model.clone_from(&entry.model);
        state.model_override = entry.chosen_model().filter(|_| !entry.has_fallen_back());
        state.session_id.clone_from(&entry.session_id);
        state.backend_session = entry.claude_session().map(str::to_owned);
        state.process = children.liveness(agent, row);
        state.declared = agent.declared;
        state.one_shot = matches!(row.key.split(':').nth(2), Some("subagent" | "acp"))
            || row.key.contains(":run:");
        state.began = match row.reset_reason.as_deref() {
            Some("new") => Began::ByPerson,
            Some("daily" | "idle") => Began::ByRuntime,
            _ => slots::who_began(&self.home, &row.key),
        };
        state
    }

    /// A gateway takes up the turns that the one before left running. They are its own until then.
    fn resumed_by(&self, row: &Row) -> Option<Timestamp> {
        let is_job = matches!(row.key.split(':').nth(2), Some("cron" | "subagent" | "acp"));
        let started = gateway::started_at(&self.home, &*self.processes).filter(|_| !is_job)?;
        (row.entry.turn_started() < Some(started)).then(|| after(started, RESUMES_WITHIN))
    }
}

fn activity(row: &Row) -> Activity {
    let entry = &row.entry;
    let error =
        |otherwise: &str| Failure::new(None, entry.last_run_error.as_deref().unwrap_or(otherwise));
    // With no transcript to go by, the figures are all that there is.
    let has_figures =
        row.transcript.is_none() && entry.total_tokens.is_some_and(|tokens| tokens.count() > 0);
    match entry.status {
        Some(Status::Running) => Activity::Running,
        Some(Status::Killed) => Activity::Aborted,
        Some(Status::Failed) => Activity::Failed(error("")),
        Some(Status::Timeout) => Activity::Failed(error("the turn timed out")),
        None if !row.has_messages() && !has_figures && entry.claude_session().is_none() => {
            Activity::Fresh
        }
        Some(Status::Done) | None => Activity::Idle,
    }
}
