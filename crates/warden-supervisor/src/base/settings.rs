//! The supervisor's settings.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use warden_burn::wall::Ladder;
use warden_core::policy::{Budget, Limits, Span};

/// How many days each kind of data is kept. Zero means for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Archived conversations.
    pub archive_days: u64,
    /// The ledger's entries for individual model calls. Their sums are kept.
    pub call_days: u64,
    /// Records in the history, and the files of kept messages and observed facts.
    pub history_days: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { archive_days: 0, call_days: 90, history_days: 400 }
    }
}

/// One budget for each span in [`Span::ALL`], in that order.
pub type BudgetSet = [Budget; 3];

/// The spans for which any of these `budgets` is set.
pub fn spans_of(budgets: impl Iterator<Item = BudgetSet> + Clone) -> Vec<Span> {
    let is_set = |span: &Span| budgets.clone().any(|own| own[*span as usize] != Budget::default());
    Span::ALL.into_iter().filter(is_set).collect()
}

impl Settings {
    /// The spans for which any agent or the plan has a budget.
    pub fn budgeted_spans(&self) -> Vec<Span> {
        let of_agents = self.agent_limits.values().chain([&self.limits]).map(Limits::budgets);
        spans_of(of_agents.chain([self.plan_budgets()]))
    }
}

/// How a [`Supervisor`](crate::Supervisor) behaves.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Settings {
    /// The default limits, for agents that have no entry in `agent_limits`.
    pub limits: Limits,
    /// Limits for individual agents, by agent name.
    pub agent_limits: BTreeMap<String, Limits>,
    /// The agents to supervise; empty for all.
    pub agents: Vec<String>,
    /// The longest gap between two passes of `run`.
    pub poll_interval: Duration,
    /// The minimum time between two refreshes of a live chat's handoff. Zero turns the refreshes
    /// off.
    pub sync_interval: Duration,
    /// How long a model may take to write a summary.
    pub summary_timeout: Duration,
    /// How many model calls may be made in any 24 hours, not counting jobs and probes.
    pub summary_daily_cap: u64,
    /// How many model calls jobs may make in any 24 hours, in addition to `summary_daily_cap`.
    pub job_daily_cap: u64,
    /// How many probes may be made in any 24 hours.
    pub probe_daily_cap: u64,
    /// Whether a gateway that is down, or does not answer, raises an alert.
    pub watch_gateways: bool,
    /// The most bytes of transcript that a model is given for a summary.
    pub summary_input_bytes: u64,
    /// Whether a healthy agent gets a turn to save its state before it is rotated.
    pub save_state_turn: bool,
    /// How long the turn in which an agent saves its state may take.
    pub save_state_timeout: Duration,
    /// How long a wake that cannot be delivered is retried.
    pub wake_lifetime: Duration,
    /// Whether the gateway is restarted after a rotation.
    pub restart_gateway: bool,
    /// The minimum time between two restarts of a gateway.
    pub restart_cooldown: Duration,
    /// Whether a handoff may be written to a file that the agent's other chats load.
    pub share_handoffs: bool,
    /// Whether the clean-up archives a person's own sessions before their runtime deletes them.
    pub archive_own_sessions: bool,
    /// How long a checkpoint waits for a running turn to finish.
    pub handoff_wait: Duration,
    /// Whether a chat's facts are saved to the daily notes when it reaches the level YELLOW or RED,
    /// or is compacted.
    pub save_facts: bool,
    /// Whether `scan` and `run` keep the ledger up to date, and raise the alarms that depend on it.
    pub meter: bool,
    /// The length of the trailing time window that budgets apply to.
    pub budget_window: Duration,
    /// What all sessions together may spend within `budget_window`.
    pub plan_budget: Budget,
    /// What all sessions together may spend in a calendar day.
    pub plan_day_budget: Budget,
    /// What all sessions together may spend in a calendar month.
    pub plan_month_budget: Budget,
    /// The thresholds at which each mode begins as a plan's quota is used up.
    pub ladder: Ladder,
    /// Whether our own model calls use the plan's quota. If so, none is made while that quota is
    /// nearly used up.
    pub model_is_on_plan: bool,
    /// The minimum time between two alarms about the same thing.
    pub alarm_cooldown: Duration,
    /// The local hour at which the daily digest is written, or `None` for no digest.
    pub digest_hour: Option<u8>,
    /// Whether the digest goes to the notifiers, and not only to the log and the history.
    pub send_digest: bool,
    /// A single folder for the daily notes of all agents, used instead of each agent's own folder.
    pub daily_folder: Option<PathBuf>,
    /// The folder for the facts of a person's own sessions. Without it they are not saved.
    pub personal_daily_folder: Option<PathBuf>,
    /// The kind of runtime that `personal_daily_folder` belongs to, if it is one's own folder. The
    /// facts of other kinds are then kept in the state folder, where that runtime does not read them.
    pub personal_daily_kind: Option<String>,
    /// The folder of the hooks that are run after a summary.
    pub hooks_folder: Option<PathBuf>,
    /// How long one post-summary hook may run.
    pub hook_timeout: Duration,
    /// How long a process has to end after TERM, before it gets KILL.
    pub kill_grace: Duration,
    /// Whether the notifiers are told when a healthy chat is rotated.
    pub notify_rotations: bool,
    /// Whether the notifiers are told when a broken chat is rotated.
    pub notify_recoveries: bool,
    /// Whether an agent announces in its chat that it is back, after a broken session was rotated.
    pub announce_recoveries: bool,
    /// The most alerts with the same cause that are sent in an hour. Zero means no limit.
    pub alerts_per_hour: u64,
    /// How long an alert that cannot be sent is retried.
    pub alert_lifetime: Duration,
    /// The greatest age at which a message from a chat service's history can still count as
    /// unanswered.
    pub backlog_age: Duration,
    /// The names of the jobs that need the user's consent and have been given it.
    pub enabled_jobs: Vec<String>,
    /// The names of the jobs that `run` skips.
    pub disabled_jobs: Vec<String>,
    /// How long the clean-up keeps each kind of data.
    pub retention: Retention,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            agent_limits: BTreeMap::new(),
            agents: Vec::new(),
            poll_interval: Duration::from_secs(30),
            sync_interval: Duration::from_secs(300),
            summary_timeout: Duration::from_secs(60),
            summary_daily_cap: 100,
            job_daily_cap: 300,
            probe_daily_cap: 300,
            watch_gateways: true,
            summary_input_bytes: 120_000,
            save_state_turn: false,
            save_state_timeout: Duration::from_secs(20),
            wake_lifetime: Duration::from_secs(1800),
            restart_gateway: false,
            restart_cooldown: Duration::from_secs(300),
            share_handoffs: false,
            archive_own_sessions: false,
            handoff_wait: Duration::from_secs(60),
            save_facts: true,
            meter: true,
            budget_window: Duration::from_secs(5 * 3600),
            plan_budget: Budget::default(),
            plan_day_budget: Budget::default(),
            plan_month_budget: Budget::default(),
            ladder: Ladder::default(),
            model_is_on_plan: false,
            alarm_cooldown: Duration::from_secs(3600),
            digest_hour: Some(21),
            send_digest: true,
            daily_folder: None,
            personal_daily_folder: None,
            personal_daily_kind: None,
            hooks_folder: None,
            hook_timeout: Duration::from_secs(120),
            kill_grace: Duration::from_secs(10),
            notify_rotations: false,
            notify_recoveries: true,
            announce_recoveries: false,
            alerts_per_hour: 5,
            alert_lifetime: Duration::from_secs(7 * 86_400),
            backlog_age: Duration::from_secs(7200),
            enabled_jobs: Vec::new(),
            disabled_jobs: Vec::new(),
            retention: Retention::default(),
        }
    }
}

impl Settings {
    /// The limits that apply to `agent`: its own if it has any, and otherwise the defaults.
    pub fn limits_of(&self, agent: &str) -> &Limits {
        self.agent_limits.get(agent).unwrap_or(&self.limits)
    }

    /// The budgets of all sessions together, in the order of [`Span::ALL`](warden_core::policy::Span::ALL).
    pub fn plan_budgets(&self) -> [Budget; 3] {
        [self.plan_budget, self.plan_day_budget, self.plan_month_budget]
    }

    /// Whether `agent` is supervised.
    pub fn covers(&self, agent: &str) -> bool {
        self.agents.is_empty() || self.agents.iter().any(|covered| covered == agent)
    }
}
