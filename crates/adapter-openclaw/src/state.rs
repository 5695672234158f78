//! Works out the state of each chat from its entry, transcripts and processes.

use std::collections::HashMap;
use std::time::Duration;

use warden_core::time::{after, apart};
use warden_core::{
    Activity, Began, Failure, Listing, Result, SessionKey, SessionState, Timestamp, Vitals,
    WindowSource,
};
use warden_extract::claude::window_of;

use crate::backend::Children;
use crate::entry::{Number, Status};
use crate::installation::{Agent, Chats, Installation};
use crate::store::Row;
use crate::{Home, gateway, slots};

/// The longest that a starting gateway needs on a busy machine, from taking its lock to resuming
/// interrupted turns.
const RESUMES_WITHIN: Duration = Duration::from_secs(180);
/// The longest time from the gateway's accepting a message until its turn shows in the store or in
/// Claude Code's registry.
const STARTS_WITHIN: Duration = Duration::from_secs(10);
/// The context window that OpenClaw assumes for a model that it does not know.
const DEFAULT_WINDOW: u64 = 200_000;

impl Installation {
    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        let (agents, problems) = self.agents();
        let children = Children::find(self);
        let subagents = Subagents::of(&agents);
        for agent in &agents {
            let chats = agent.rows.iter().filter(|row| !crate::errands::is_one_shot(&row.key));
            listing
                .sessions
                .extend(chats.map(|row| self.describe(agent, row, &children, &subagents)));
        }
        listing.problems = problems;
        listing
    }

    pub fn state(&self, session: &SessionKey) -> Result<SessionState> {
        let agent = self.agent(session)?;
        // Read all agents, because a chat's subagent can belong to another agent.
        let subagents = Subagents::of(&self.read_agents(Chats::None).0);
        Ok(self.describe(&agent, agent.row(session)?, &Children::find(self), &subagents))
    }

    fn describe(
        &self,
        agent: &Agent,
        row: &Row,
        children: &Children,
        subagents: &Subagents,
    ) -> SessionState {
        let entry = &row.entry;
        let updated_at = entry.updated_at.and_then(Number::instant).unwrap_or_default();
        let activity = activity(row, &self.home);
        let mut state = SessionState::new(agent.key(row), row.mark(), activity, updated_at);
        let turn = entry.ended_at.and_then(Number::instant).max(entry.turn_started());
        state.turn_changed_at = turn.map(|turn| {
            entry.last_interaction_at.and_then(Number::instant).map_or(turn, |at| at.max(turn))
        });
        if state.activity == Activity::Running {
            let unseen = self.transcripts.vitals_of_candidate_transcripts(agent, row, self);
            let last_work = unseen.iter().filter_map(|work| work.last_progress).max();
            state.works_unseen = match agent.runs_on_claude(row) {
                true => !self.transcripts.has_visible_transcripts(agent, &self.home),
                false => agent.config.program_for(&agent.id, entry.model_override()).is_some(),
            };
            state.in_unseen_call = unseen.iter().any(Vitals::has_open_call);
            state.turn_changed_at =
                state.turn_changed_at.max(last_work).max(self.resume_deadline(row));
        }
        match (entry.status, subagents.0.get(&row.key)) {
            (Some(Status::Queued), _) => {
                state.waiting_for = Some("its place in the gateway's queue".into());
                state.is_queued = true;
            }
            (Some(Status::Interrupted), _) => {
                state.turn_changed_at = state.turn_changed_at.max(self.resume_deadline(row))
            }
            (_, Some((is_working, last_end)))
                if matches!(state.activity, Activity::Idle | Activity::Aborted) =>
            {
                state.has_working_child = *is_working;
                // A subagent's result reaches its chat a moment after it has ended.
                state.turn_changed_at = state.turn_changed_at.max(*last_end);
            }
            _ => {}
        }
        state.route = entry.channel_route(&row.key);
        // The store's token count is only an estimate of the context, because it can be a sum over
        // all of a turn's calls.
        state.context_estimate = entry.total_tokens.map(Number::count);
        state.set_window(window(agent, row));
        state.turns = entry.num_turns.map(Number::count);
        state.compactions = entry.compaction_count.map(Number::count);
        state.compacts_itself = true;
        state.goal.clone_from(&entry.goal);
        state.model.clone_from(&entry.model);
        state.model_override = entry.chosen_model();
        state.session_id.clone_from(&entry.session_id);
        state.backend_session = entry.claude_session().map(str::to_owned);
        state.process = children.liveness(agent, row);
        state.declared = agent.declared;
        state.one_shot = matches!(row.key.split(':').nth(2), Some("subagent" | "acp"))
            || row.key.contains(":run:");
        state.parent =
            entry.spawned_by.clone().filter(|key| crate::installation::belongs_to(key, &agent.id));
        state.began = match row.reset_reason.as_deref() {
            Some("new") => Began::ByPerson,
            Some("daily" | "idle") => Began::ByRuntime,
            _ => slots::who_began(&self.home, &row.key),
        };
        state
    }

    /// The time by which a restarted gateway should have resumed the turn of `row`, if that turn
    /// began before the restart. Until then the turn is left to the gateway. Returns `None` for
    /// jobs and subagents.
    fn resume_deadline(&self, row: &Row) -> Option<Timestamp> {
        let is_job = matches!(row.key.split(':').nth(2), Some("cron" | "subagent" | "acp"));
        let started = gateway::started_at(&self.home, &*self.processes).filter(|_| !is_job)?;
        (row.entry.turn_started() < Some(started)).then(|| after(started, RESUMES_WITHIN))
    }
}

/// For each chat that has had subagents, by key: whether any is still working, and when the last
/// one ended.
struct Subagents(HashMap<String, (bool, Option<Timestamp>)>);

impl Subagents {
    fn of(agents: &[Agent]) -> Self {
        let spawned: HashMap<_, _> = (agents.iter().flat_map(Agent::subagents))
            .filter_map(|(key, entry)| Some((key, (entry.spawned_by.as_deref()?, entry))))
            .collect();
        let mut all = HashMap::<String, (bool, Option<Timestamp>)>::new();
        for (parent, entry) in spawned.values() {
            let is_working = matches!(entry.status, Some(Status::Running | Status::Queued))
                || entry.has_unknown_status();
            let above = std::iter::successors(Some(*parent), |key| Some(spawned.get(key)?.0));
            for ancestor in above.take(spawned.len()) {
                let own = all.entry(ancestor.to_owned()).or_default();
                *own = (own.0 || is_working, own.1.max(entry.ended_at.and_then(Number::instant)));
            }
        }
        Self(all)
    }
}

/// The chat's context window and where the figure comes from, or `None` if the stored figure cannot
/// be trusted. The store has a window for every chat, even where OpenClaw only assumed its default.
fn window(agent: &Agent, row: &Row) -> Option<(u64, WindowSource)> {
    let entry = &row.entry;
    let stored = entry.context_tokens?.count();
    let model = entry.model.as_deref().unwrap_or_default();
    let source = match agent.config.window(
        &agent.id,
        entry.model_provider.as_deref().unwrap_or_default(),
        model,
    ) {
        _ if entry.context_tokens_source.as_deref() == Some("runtime") => WindowSource::Reported,
        Some(Some(set)) if set == stored => WindowSource::Configured,
        // The stored window differs from the config, so the config has changed since the last turn
        // or OpenClaw did not use it.
        Some(Some(_)) => return None,
        Some(None) if stored == DEFAULT_WINDOW => return None,
        // Claude Code compacts by its own table of windows, so a smaller figure from OpenClaw does
        // not apply.
        _ if agent.runs_on_claude(row) && window_of(model).is_some_and(|own| own > stored) => {
            return None;
        }
        _ if stored == DEFAULT_WINDOW && !model.is_empty() && !model.contains("claude") => {
            return None;
        }
        _ => WindowSource::Table,
    };
    Some((stored, source))
}

/// Whether the chat accepted a message in the last few seconds, after its last turn ended. The
/// entry keeps the old turn's status until the new turn shows, and that must not be mistaken for a
/// failure of the new turn.
fn has_just_taken_a_message(row: &Row) -> bool {
    let taken_at = row.entry.last_interaction_at.and_then(Number::instant);
    let ended_at = row.entry.ended_at.and_then(Number::instant);
    taken_at.zip(ended_at).is_some_and(|(taken_at, ended_at)| {
        taken_at > ended_at && apart(taken_at, Timestamp::now()) < STARTS_WITHIN
    })
}

fn activity(row: &Row, home: &Home) -> Activity {
    let entry = &row.entry;
    let error =
        |otherwise: &str| Failure::new(None, entry.last_run_error.as_deref().unwrap_or(otherwise));
    // Without a transcript, the token count is the only sign that the chat has had a turn.
    let has_figures =
        row.transcript.is_none() && entry.total_tokens.is_some_and(|tokens| tokens.count() > 0);
    match entry.status {
        Some(Status::Running | Status::Queued) => Activity::Running,
        Some(Status::Failed | Status::Timeout) if has_just_taken_a_message(row) => {
            Activity::Running
        }
        Some(Status::Interrupted) => {
            Activity::Failed(error("a restart of the gateway cut the turn off"))
        }
        Some(Status::Other) => Activity::Unknown,
        None if entry.has_unknown_status() => Activity::Unknown,
        Some(Status::Killed) => Activity::Aborted,
        // The older gateway records some stopped turns as timed out or failed.
        Some(Status::Failed | Status::Timeout)
            if slots::was_stopped(home, &row.key, entry.turn_started()) =>
        {
            Activity::Aborted
        }
        Some(Status::Failed) => Activity::Failed(error("")),
        Some(Status::Timeout) => Activity::Failed(error("the turn timed out")),
        None if !row.has_messages() && !has_figures && entry.claude_session().is_none() => {
            Activity::Fresh
        }
        Some(Status::Done) | None => Activity::Idle,
    }
}
