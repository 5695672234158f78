use std::time::Duration;

use warden_burn::wall::Mode;

/// How the status line and the hooks behave.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog of settings describes each field")]
pub struct Settings {
    pub enabled: bool,
    pub gauges: bool,
    pub own_line: bool,
    pub subagent_rows: bool,
    pub chain_timeout: Duration,
    pub budget_cents: u64,
    pub annotate_from: Option<Mode>,
    pub spawn_gate: bool,
    pub deny_from: Option<Mode>,
    pub seal_from: Option<Mode>,
    pub stop_brake: bool,
    pub offer_handoffs: bool,
    pub recall_all_projects: bool,
    pub share_across_tools: bool,
    pub days_kept: u64,
    pub git_checkpoints: bool,
    pub checkpoint_max_bytes: u64,
    pub most_sessions: u64,
    pub longest_session: Duration,
    pub notify_permission: bool,
    pub auto_rotate: bool,
    pub rotate_percent: u64,
    pub leg_scope: bool,
    pub referee: bool,
    pub ceiling_percent: u64,
    pub token_budget: u64,
    pub most_failures: u64,
    pub protected: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            gauges: true,
            own_line: true,
            subagent_rows: true,
            chain_timeout: Duration::from_secs(5),
            budget_cents: 0,
            annotate_from: Some(Mode::Prepare),
            spawn_gate: false,
            deny_from: Some(Mode::Land),
            seal_from: Some(Mode::Land),
            stop_brake: false,
            offer_handoffs: true,
            recall_all_projects: false,
            share_across_tools: false,
            days_kept: 30,
            git_checkpoints: true,
            checkpoint_max_bytes: 5_000_000,
            most_sessions: 3,
            longest_session: Duration::from_hours(4),
            notify_permission: false,
            auto_rotate: false,
            rotate_percent: 50,
            leg_scope: false,
            referee: false,
            ceiling_percent: 80,
            token_budget: 0,
            most_failures: 6,
            protected: Vec::new(),
        }
    }
}
