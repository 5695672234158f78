use std::time::Duration;

use warden_core::{Error, ErrorKind, Result};

use super::Config;
use super::value::Field::{
    self, Choice, Count, Dollars, Hour, Paths, Seconds, Secret, Switch, Text, Words,
};

/// A key, the field that it sets, and a sentence about it.
pub struct Setting(pub &'static str, pub Field, pub &'static str);

const ANY: u64 = u64::MAX;
const ZERO: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

/// The settings that can also be given for one agent.
#[rustfmt::skip]
pub static LIMITS: &[Setting] = &[
    Setting("max_tokens", Count(|c| &mut c.supervisor.limits.max_tokens, 0..=ANY),
        "Rotate above this many tokens of context. 0 turns it off."),
    Setting("max_turns", Count(|c| &mut c.supervisor.limits.max_turns, 0..=ANY),
        "Rotate above this many prompts. 0 turns it off."),
    Setting("max_compactions", Count(|c| &mut c.supervisor.limits.max_compactions, 0..=ANY),
        "Rotate above this many compactions. 0 turns it off."),
    Setting("max_context_pct", Count(|c| &mut c.supervisor.limits.max_context_percent, 0..=100),
        "Rotate above this percentage of the context window. 0 turns it off."),
    Setting("active_threshold_secs", Seconds(|c| &mut c.supervisor.limits.idle, ZERO),
        "A chat is idle, and may be rotated for its size, after this long without activity."),
    Setting("cooldown_seconds", Seconds(|c| &mut c.supervisor.limits.cooldown, ZERO),
        "The least gap between two rotations of a chat."),
    Setting("failed_grace_seconds", Seconds(|c| &mut c.supervisor.limits.failed_grace, ZERO),
        "A failed turn is left to the runtime's own retries for this long."),
    Setting("zombie_active_window_seconds", Seconds(|c| &mut c.supervisor.limits.repair_window, SECOND),
        "A turn that failed or died longer ago than this is no longer repaired."),
    Setting("outside_retry_seconds", Seconds(|c| &mut c.supervisor.limits.outside_retry, SECOND),
        "The first wait before a turn that met a rate limit or an outage is retried. It doubles."),
    Setting("zombie_live_grace_seconds", Seconds(|c| &mut c.supervisor.limits.zombie_grace, ZERO),
        "A running turn that the runtime touched within this time is no zombie."),
    Setting("zombie_silence_seconds", Seconds(|c| &mut c.supervisor.limits.zombie_silence, ZERO),
        "A running turn that made progress within this time is no zombie."),
    Setting("stall_hard_cap_seconds", Seconds(|c| &mut c.supervisor.limits.stall, ZERO),
        "A running turn has stalled after this long without progress. 0 turns it off."),
    Setting("stall_extension_seconds", Seconds(|c| &mut c.supervisor.limits.stall_extension, ZERO),
        "What an open tool call or a compaction adds to the stall limit."),
    Setting("loop_repeats", Count(|c| &mut c.supervisor.limits.loop_repeats, 0..=64),
        "This many tool calls that repeat with their results, or failed model calls in a row, are a loop. 0 turns it off."),
    Setting("loop_window_secs", Seconds(|c| &mut c.supervisor.limits.loop_window, SECOND),
        "The calls of a loop all fall within this time."),
    Setting("burn_spike_tokens_5m", Count(|c| &mut c.supervisor.limits.spike_tokens, 0..=ANY),
        "Alert when a session consumes more than this many tokens in five minutes. 0 turns it off."),
    Setting("burn_window_budget", Count(|c| &mut c.supervisor.limits.budget.tokens, 0..=ANY),
        "The tokens that an agent of a gateway may consume in a window. 0 means any number."),
    Setting("burn_window_budget_usd", Dollars(|c| &mut c.supervisor.limits.budget.cents),
        "The same in dollars, at list prices."),
    Setting("burn_warn_pct", Count(|c| &mut c.supervisor.limits.warn_percent, 0..=100),
        "Warn from this percentage of a budget on. 0 turns it off."),
    Setting("burn_enforce", Switch(|c| &mut c.supervisor.limits.enforce),
        "Pause the agent while a budget is spent, and stop a turn that loops."),
    Setting("burn_kill_cooldown_seconds", Seconds(|c| &mut c.supervisor.limits.abort_cooldown, ZERO),
        "The least gap between two stops of a chat's turns."),
    Setting("max_consecutive_failures", Count(|c| &mut c.supervisor.limits.max_remedies, 0..=ANY),
        "Back off after this many remedies in a row that did not help. 0 turns it off."),
    Setting("back_off_seconds", Seconds(|c| &mut c.supervisor.limits.back_off, SECOND),
        "How long a chat is then left alone."),
    Setting("health_green_max", Count(|c| &mut c.supervisor.limits.yellow_percent, 0..=100),
        "The context is YELLOW from this percentage of its window on. 0 turns it off."),
    Setting("health_red_min", Count(|c| &mut c.supervisor.limits.red_percent, 0..=100),
        "It is RED from this percentage on. 0 turns it off."),
    Setting("compaction_drop", Count(|c| &mut c.supervisor.limits.compaction_drop, 0..=100),
        "Where there is no transcript, a fall by this many points counts as a compaction. 0 turns it off."),
];

#[rustfmt::skip]
static GENERAL: &[Setting] = &[
    Setting("scan_agents", Words(|c| &mut c.supervisor.agents),
        "The agents to supervise. Empty means every declared one."),
    Setting("dry_run", Switch(|c| &mut c.dry_run),
        "Give `--dry-run` to every command that takes it."),
    Setting("poll_seconds", Seconds(|c| &mut c.supervisor.poll_interval, SECOND),
        "The longest gap between two passes of `run`."),
    Setting("context_sync_seconds", Seconds(|c| &mut c.supervisor.sync_interval, ZERO),
        "The least gap between two refreshes of a live chat's handoff. 0 turns them off."),
    Setting("share_handoffs", Switch(|c| &mut c.supervisor.share_handoffs),
        "Write the latest handoff into `MEMORY.md` even where the agent's other chats load that file."),
    Setting("save_state_turn", Switch(|c| &mut c.supervisor.save_state_turn),
        "Give a healthy agent a turn to write down its state before it is rotated."),
    Setting("graceful_timeout", Seconds(|c| &mut c.supervisor.save_state_timeout, SECOND),
        "How long that turn may take."),
    Setting("recovery_ttl_seconds", Seconds(|c| &mut c.supervisor.wake_lifetime, SECOND),
        "How long a wake that cannot be delivered is tried for."),
    Setting("restart_gateway_after_rotation", Switch(|c| &mut c.supervisor.restart_gateway),
        "Restart the gateway after a rotation. It is not needed, and holds up every chat."),
    Setting("gateway_restart_cooldown_seconds", Seconds(|c| &mut c.supervisor.restart_cooldown, ZERO),
        "The least gap between two restarts."),
    Setting("handoff_midturn_wait", Seconds(|c| &mut c.supervisor.handoff_wait, ZERO),
        "How long `handoff` and `model-switch` wait for a running turn."),
    Setting("handoff_force", Switch(|c| &mut c.handoff_force),
        "Give `handoff` and `model-switch` their `--force`."),
    Setting("save_facts", Switch(|c| &mut c.supervisor.save_facts),
        "Add a chat's observed facts to the daily notes when it turns YELLOW or RED, or is compacted."),
    Setting("save_standalone_facts", Switch(|c| &mut c.save_standalone_facts),
        "Do so for your own Claude Code sessions too, in `memory_dir` or else `~/.claude/memory`."),
    Setting("memory_dir", Text(|c| &mut c.memory_dir),
        "One folder for all daily notes. Empty means each agent's own."),
    Setting("keep_days", Count(|c| &mut c.keep_days, 0..=36_500),
        "`memory rotate` archives the daily notes that are more than this many days old."),
    Setting("burn_enabled", Switch(|c| &mut c.supervisor.meter),
        "Let `run` and `scan` keep the ledger of tokens up to date, and watch spikes and budgets."),
    Setting("burn_window_seconds", Seconds(|c| &mut c.supervisor.budget_window, SECOND),
        "The window that `burn` shows, and that the budgets are for."),
    Setting("burn_plan_budget", Count(|c| &mut c.supervisor.plan_budget.tokens, 0..=ANY),
        "The tokens that all sessions together, your own too, may consume in a window. 0 means any number."),
    Setting("burn_plan_budget_usd", Dollars(|c| &mut c.supervisor.plan_budget.cents),
        "The same in dollars, at list prices."),
    Setting("burn_alert_cooldown_seconds", Seconds(|c| &mut c.supervisor.alarm_cooldown, SECOND),
        "The least gap between two alarms about the same spike, budget or loop."),
    Setting("burn_digest_hour", Hour(|c| &mut c.supervisor.digest_hour),
        "The local hour of the daily digest. `off` or empty turns it off."),
    Setting("burn_digest_notify", Switch(|c| &mut c.supervisor.send_digest),
        "Send the digest like an alert, and not only to the log and `history`."),
    Setting("summary_model", Text(|c| &mut c.summary_model),
        "The model that writes summaries. `none` turns them off."),
    Setting("summary_provider", Choice(|c| &mut c.summary_provider, &["claude", "api"]),
        "`claude` asks through `claude -p` and your login; `api` through the Anthropic API and a key."),
    Setting("summary_timeout_seconds", Seconds(|c| &mut c.supervisor.summary_timeout, SECOND),
        "How long the model may take."),
    Setting("summary_daily_cap", Count(|c| &mut c.supervisor.summary_daily_cap, 0..=ANY),
        "The most model calls in any 24 hours."),
    Setting("summary_input_bytes", Count(|c| &mut c.supervisor.summary_input_bytes, 2000..=4_000_000),
        "The most transcript text that the model is given."),
    Setting("anthropic_api_key", Secret(|c| &mut c.anthropic_api_key),
        "The key for the `api` provider. Empty means `ANTHROPIC_API_KEY`."),
    Setting("anthropic_base_url", Text(|c| &mut c.anthropic_base_url),
        "Its address. Empty means `ANTHROPIC_BASE_URL`, or else Anthropic's own."),
    Setting("openclaw_home", Text(|c| &mut c.openclaw_home),
        "OpenClaw's state folder. Empty means wherever OpenClaw keeps it, and every profile."),
    Setting("claude_projects", Text(|c| &mut c.claude_projects),
        "Claude Code's `projects` folder. Empty means those in `CLAUDE_CONFIG_DIR` and `~/.claude`."),
    Setting("claude_config_dirs", Paths(|c| &mut c.claude_config_dirs),
        "Further folders like `~/.claude`, whose sessions are observed too."),
    Setting("agent_path_map", Text(|c| &mut c.agent_path_map),
        "The rules that name a Claude Code session's agent. Empty means the bash tool's `config/agent-paths.env` if it is there, or else the one beside `config.toml`."),
    Setting("hermes_homes", Paths(|c| &mut c.hermes_homes),
        "The homes of Hermes. Empty means all that are found."),
    Setting("hermes_unit", Text(|c| &mut c.hermes_unit),
        "The systemd unit of a Hermes gateway; `{agent}` stands for the agent. Empty means the one of the usual names that runs it."),
    Setting("hermes_bin", Text(|c| &mut c.hermes_bin),
        "The `hermes` command. Empty means the one on `PATH`, or else the gateway's."),
    Setting("hooks_folder", Text(|c| &mut c.hooks_folder),
        "The folder of post-summary hooks. Empty means `hooks/post-summary` in the bash tool's home if it is there, or else beside `config.toml`."),
    Setting("hook_timeout_seconds", Seconds(|c| &mut c.supervisor.hook_timeout, SECOND),
        "How long one hook may take."),
    Setting("log_file", Text(|c| &mut c.log_file),
        "The log. Empty means `scan.log` in the state folder."),
    Setting("log_max_bytes", Count(|c| &mut c.log_max_bytes, 1..=ANY),
        "The size at which the log is rolled over."),
    Setting("log_keep", Count(|c| &mut c.log_keep, 1..=100),
        "How many rolled logs are kept."),
];

pub fn all() -> impl Iterator<Item = &'static Setting> {
    LIMITS.iter().chain(GENERAL)
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("WARDEN_{}", self.0.to_uppercase())
    }

    /// Its variable, after the name that the session health monitor had for it.
    pub fn variables(&self) -> impl Iterator<Item = String> {
        const UNPREFIXED: [&str; 5] =
            ["memory_dir", "keep_days", "health_green_max", "health_red_min", "compaction_drop"];
        UNPREFIXED
            .contains(&self.0)
            .then(|| self.0.to_uppercase())
            .into_iter()
            .chain([self.variable()])
    }
}

/// A setting, for all agents or for one.
#[derive(Clone)]
pub struct Key {
    pub agent: Option<String>,
    pub setting: &'static Setting,
}

impl Key {
    /// Reads `max_tokens`, `WARDEN_MAX_TOKENS` or `agents.<id>.max_tokens`.
    pub fn parse(text: &str) -> Result<Self> {
        let (agent, name) =
            match text.strip_prefix("agents.").and_then(|rest| rest.rsplit_once('.')) {
                Some((agent, name)) => (Some(agent.to_owned()), name),
                None => (None, text),
            };
        let name = name.to_lowercase().replace('-', "_");
        let name = name.trim_start_matches("warden_");
        let Some(setting) = all().find(|setting| setting.0 == name) else {
            let likeness = |setting: &&Setting| {
                strsim::jaro_winkler(setting.0, name) + f64::from(setting.0.contains(name))
            };
            let nearest = all()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                .filter(|setting| likeness(setting) > 0.8);
            let suggestion = nearest
                .map(|setting| format!(" (did you mean {}?)", setting.0))
                .unwrap_or_default();
            let error =
                Error::new(ErrorKind::Invalid, format!("there is no setting {text}{suggestion}"));
            return Err(error.remedy("`session-warden config` lists them all"));
        };
        if agent.is_some() && !LIMITS.iter().any(|limit| limit.0 == name) {
            let error =
                Error::new(ErrorKind::Invalid, format!("{name} cannot be set for one agent"));
            return Err(error.remedy("Only the limits can"));
        }
        Ok(Self { agent, setting })
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.agent.iter().try_for_each(|agent| write!(f, "agents.{agent}."))?;
        f.write_str(self.setting.0)
    }
}

/// The tables of the settings page, in Markdown.
pub fn reference() -> String {
    let table = |(title, settings): (&str, &[Setting])| {
        let row = |Setting(key, field, about): &Setting| {
            format!("| `{key}` | {} | {about} |\n", field.show(&mut Config::default()))
        };
        format!(
            "## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{}",
            settings.iter().map(row).collect::<String>()
        )
    };
    [("Limits", LIMITS), ("Everything else", GENERAL)].map(table).join("\n")
}
