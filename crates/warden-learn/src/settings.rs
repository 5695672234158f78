use std::time::Duration;

const STRONG: &str = "claude-sonnet-4-6";
const CHEAP: &str = "claude-haiku-4-5-20251001";

/// The settings of the learning loop's tasks.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog of settings describes each field")]
pub struct Settings {
    pub call_timeout: Duration,
    pub snapshot_interval_minutes: u64,
    pub snapshot_window_minutes: u64,
    pub snapshot_min_turns: u64,
    pub snapshot_max_turns: u64,
    pub reflect_agents: Vec<String>,
    pub reflect_model: String,
    pub reflect_verify_model: String,
    pub reflect_auto_apply: bool,
    pub reflect_notify: bool,
    pub reflect_window_minutes: u64,
    pub harvest_agents: Vec<String>,
    pub harvest_model: String,
    pub harvest_notify: bool,
    pub harvest_window_days: u64,
    pub allowed_users: Vec<String>,
    pub scorecard_agents: Vec<String>,
    pub scorecard_judge_model: String,
    pub scorecard_turn_timeout: Duration,
    pub scorecard_notify: bool,
    pub fleet_judge_model: String,
    pub fleet_judge_timeout: Duration,
    pub fleet_max_sample_chars: u64,
    pub fleet_notify: bool,
    pub fleet_window_days: u64,
    pub eval_agents: Vec<String>,
    pub eval_model: String,
    pub eval_judge_model: String,
    pub eval_gen_model: String,
    pub eval_notify: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            call_timeout: Duration::from_secs(240),
            snapshot_interval_minutes: 30,
            snapshot_window_minutes: 120,
            snapshot_min_turns: 4,
            snapshot_max_turns: 40,
            reflect_agents: Vec::new(),
            reflect_model: STRONG.into(),
            reflect_verify_model: CHEAP.into(),
            reflect_auto_apply: false,
            reflect_notify: true,
            reflect_window_minutes: 1440,
            harvest_agents: Vec::new(),
            harvest_model: STRONG.into(),
            harvest_notify: true,
            harvest_window_days: 7,
            allowed_users: Vec::new(),
            scorecard_agents: Vec::new(),
            scorecard_judge_model: STRONG.into(),
            scorecard_turn_timeout: Duration::from_secs(180),
            scorecard_notify: true,
            fleet_judge_model: STRONG.into(),
            fleet_judge_timeout: Duration::from_secs(150),
            fleet_max_sample_chars: 12_000,
            fleet_notify: true,
            fleet_window_days: 7,
            eval_agents: Vec::new(),
            eval_model: STRONG.into(),
            eval_judge_model: CHEAP.into(),
            eval_gen_model: STRONG.into(),
            eval_notify: true,
        }
    }
}
