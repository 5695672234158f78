//! Which of a person's accounts a limit has stopped, and which have room.

use std::cmp::Reverse;
use std::time::Duration;

use jiff::tz::TimeZone;
use warden_burn::quota::Limit;
use warden_burn::wall::Mode;
use warden_core::time::after;
use warden_core::{RuntimeId, SessionFilter, SessionState, Timestamp};
use warden_guard::{Guard, limit_hit_by};
use warden_host::find_program;
use warden_supervisor::{Plans, Refusal};

use super::App;

/// How long a refusal counts if the provider did not say when it ends. In a runtime that we can
/// land, only a brief limit, such as one per minute, comes without that time.
const UNDATED_REFUSAL: Duration = Duration::from_hours(5);

const CONTINUE_LATER: &str = "To continue when it resets: session-warden continue --after-reset";

/// How one account stands with its limits.
pub struct Standing {
    /// The guard of the account.
    pub guard: Guard,
    /// The windows of the account's plan, as far as they are known.
    pub limits: Vec<Limit>,
    /// The account's latest session.
    latest: Option<SessionState>,
}

/// A limit that has stopped an account.
pub struct Stop {
    /// The window that is used up, if the runtime says which.
    pub limit: Option<Limit>,
    /// When the limit lifts, if the provider said so.
    pub until: Option<Timestamp>,
}

impl Standing {
    /// Reads the standing of the account of `guard`, whose plan has these `limits`.
    pub fn new(guard: Guard, limits: Vec<Limit>) -> Self {
        let latest = guard.sessions.latest(SessionFilter::Any, 1).sessions.pop();
        Self { guard, limits, latest }
    }

    /// Reads the standing of the account of `guard`.
    pub fn of(guard: Guard) -> Self {
        let limits = guard.own_plan();
        Self::new(guard, limits)
    }

    /// What has stopped the account: the used-up window that resets last, or else a limit that its
    /// latest session has hit.
    pub fn stop(&self) -> Option<Stop> {
        let full = self.limits.iter().filter(|limit| limit.forecast.used >= 100.0);
        if let Some(limit) = full.max_by_key(|limit| limit.resets_at) {
            return Some(Stop { limit: Some(*limit), until: limit.resets_at });
        }
        let latest = self.latest.as_ref()?;
        let until = limit_hit_by(latest).filter(|failure| !failure.is_one_models_limit)?.clears_at;
        let assumed = self
            .guard
            .sessions
            .is_only_observed()
            .then(|| after(latest.updated_at, UNDATED_REFUSAL));
        (self.guard.now < until.or(assumed)?).then_some(Stop { limit: None, until })
    }

    /// Whether the account has a session, or any of its limits is known.
    pub fn is_used(&self) -> bool {
        self.latest.is_some() || !self.limits.is_empty()
    }

    fn has_room(&self) -> bool {
        self.stop().is_none() && self.limits.iter().all(|limit| limit.forecast.mode < Mode::Land)
    }
}

impl App {
    /// The `continue` command for an installed tool and an account that has room, if there is one.
    /// Another account of the tool of `stopped` comes first, and one that was never used last.
    pub fn command_with_room(&self, stopped: Option<&Guard>) -> Option<String> {
        let is_other = |guard: &Guard| stopped.is_none_or(|stopped| stopped.name() != guard.name());
        let is_installed = |guard: &Guard| find_program(guard.kind.program, &self.env).is_some();
        let guards =
            self.guards_of_all_accounts().into_iter().filter(is_other).filter(is_installed);
        let best = guards.map(Standing::of).filter(Standing::has_room).min_by_key(|own| {
            let is_same_tool = stopped.is_some_and(|stopped| stopped.kind.id == own.guard.kind.id);
            (
                own.latest.is_none(),
                !is_same_tool,
                Reverse(own.latest.as_ref().map(|state| state.updated_at)),
            )
        })?;
        Some(format!("session-warden continue --in {}", best.guard.name()))
    }

    /// A sentence that names the command with which the work in the account of `stopped` can go on.
    pub fn how_to_continue(&self, stopped: Option<&Guard>) -> String {
        self.how_to_continue_now(stopped).unwrap_or_else(|| CONTINUE_LATER.into())
    }

    /// The same for the account of `stopped` at this `stop`. There is no such sentence if no account
    /// has room and the time of the reset is unknown.
    pub fn advice_for(&self, stopped: &Guard, stop: &Stop) -> Option<String> {
        self.how_to_continue_now(Some(stopped))
            .or_else(|| stop.until.map(|_| CONTINUE_LATER.into()))
    }

    fn how_to_continue_now(&self, stopped: Option<&Guard>) -> Option<String> {
        self.command_with_room(stopped).map(|command| format!("To continue now: {command}"))
    }
}

/// `at` as a weekday and a time of day in this machine's zone, such as `Fri 14:30`.
pub fn weekday_and_time(at: Timestamp) -> String {
    TimeZone::system().to_datetime(at).strftime("%a %R").to_string()
}

impl Plans for App {
    fn recorded_limits(&self) -> Vec<(String, Vec<Limit>)> {
        let guards = self.guards_in_use().into_iter();
        guards.filter_map(|guard| Some((guard.title(), guard.recorded_limits()?))).collect()
    }

    fn refusals(&self, runtime: &RuntimeId) -> Vec<Refusal> {
        let guards = self.guards_in_use().into_iter().filter(|own| own.kind.id == runtime.kind());
        let refusal = |standing: Standing| {
            let stop = standing.stop().filter(|stop| stop.limit.is_none())?;
            Some(Refusal {
                account: standing.guard.title(),
                session: standing.latest?.mark.generation,
                until: stop.until,
                with_room: self.command_with_room(Some(&standing.guard)),
            })
        };
        guards.map(Standing::of).filter_map(refusal).collect()
    }

    fn command_with_room(&self) -> Option<String> {
        App::command_with_room(self, None)
    }
}
