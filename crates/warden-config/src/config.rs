use std::time::Duration;

use warden_core::{Error, ErrorKind, KindSettings, Result};
use warden_supervisor::{RateGuard, Settings};

/// The value of every setting. An empty string means the default that the setting's entry in the
/// catalog describes.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct Config {
    pub supervisor: Settings,
    pub guard: warden_guard::Settings,
    pub learn: warden_learn::Settings,
    pub knowledge: KnowledgeConfig,
    pub dry_run: bool,
    pub summary_model: String,
    pub summary_provider: String,
    pub anthropic_api_key: String,
    pub anthropic_base_url: String,
    pub burn_prometheus_url: String,
    pub handoff_force: bool,
    pub save_standalone_facts: bool,
    pub memory_dir: String,
    pub keep_days: u64,
    pub hooks_folder: String,
    pub log_file: String,
    pub log_max_bytes: u64,
    pub log_keep: u64,
    pub kinds: KindSettings,
    pub crontab_cmd: String,
    pub alerts: AlertConfig,
    pub doctor: DoctorConfig,
    pub overseer: OverseerConfig,
    pub rate_guard: RateGuard,
    pub fleet: FleetConfig,
    pub worktrees: WorktreeConfig,
}

/// The settings of the tools that maintain a fleet of agents, and of its board and metrics.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct FleetConfig {
    pub asks_usage: bool,
    pub usage_url: String,
    pub parity_cooldown: Duration,
    pub parity_folder: String,
    pub mcp_binary: String,
    pub board_folder: String,
    pub board_days: u64,
    pub metrics_listen: String,
}

/// The settings for the files and services that the learning loop uses.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct KnowledgeConfig {
    pub gbrain: bool,
    pub gbrain_timeout: Duration,
    pub gbrain_ingest: bool,
    pub gbrain_ingest_timeout: Duration,
    pub roster: String,
    pub tasks: String,
    pub posts_cards: bool,
    pub card_account: String,
    pub card_channel: String,
}

/// Where alerts go.
#[derive(Clone, Default)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct AlertConfig {
    pub telegram_bot_token: String,
    pub telegram_chat_id: String,
    pub telegram_api_url: String,
    pub discord_webhook_url: String,
    pub discord_bot_token: String,
    pub discord_channel_id: String,
    pub discord_api_url: String,
    pub webhook_url: String,
    pub webhook_format: String,
    pub desktop: bool,
    pub desktop_for_burn: bool,
    pub voice: bool,
    pub days_queued: u64,
    pub heartbeat_url: String,
}

/// The thresholds that `doctor` uses in its health checks.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct DoctorConfig {
    pub max_scan_age: Duration,
    pub max_reap_age: Duration,
    pub alert_cooldown: Duration,
    pub skip_gateway: bool,
    pub log_warn_bytes: u64,
    pub min_free_mb: u64,
    pub stray_age: Duration,
    pub skill_chars: u64,
    pub skill_count: u64,
}

/// The overseer's settings: where it writes its status, what it watches, and how often.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct OverseerConfig {
    pub file: String,
    pub workdir: String,
    pub interval: Duration,
    pub max_stale: u64,
}

impl OverseerConfig {
    /// The default path at which agents' heartbeats look for the overseer's status. It is a link
    /// into the state folder.
    pub const USUAL_FILE: &str = "/tmp/overseer/status.json";
}

/// Where worktrees are made, and when they are removed.
#[derive(Clone)]
#[allow(missing_docs, reason = "the catalog describes each field")]
pub struct WorktreeConfig {
    pub root: String,
    pub branch_prefix: String,
    pub git_name: String,
    pub git_email: String,
    pub agent: String,
    pub active_minutes: u64,
    pub clean_hours: u64,
    pub stale_days: u64,
    pub dry_run: bool,
    pub warn_count: u64,
    pub warn_mb: u64,
}

impl Default for WorktreeConfig {
    fn default() -> Self {
        Self {
            root: "~/.openclaw/worktrees".into(),
            branch_prefix: "ani".into(),
            git_name: String::new(),
            git_email: String::new(),
            agent: String::new(),
            active_minutes: 20,
            clean_hours: 6,
            stale_days: 7,
            dry_run: false,
            warn_count: 20,
            warn_mb: 2048,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            supervisor: Settings::default(),
            guard: warden_guard::Settings::default(),
            learn: warden_learn::Settings::default(),
            knowledge: KnowledgeConfig {
                gbrain: false,
                gbrain_timeout: Duration::from_secs(25),
                gbrain_ingest: false,
                gbrain_ingest_timeout: Duration::from_mins(30),
                posts_cards: true,
                ..KnowledgeConfig::default()
            },
            dry_run: false,
            summary_model: "claude-haiku-4-5-20251001".into(),
            summary_provider: "claude".into(),
            anthropic_api_key: String::new(),
            anthropic_base_url: String::new(),
            burn_prometheus_url: String::new(),
            handoff_force: false,
            save_standalone_facts: false,
            memory_dir: String::new(),
            keep_days: 3,
            hooks_folder: String::new(),
            log_file: String::new(),
            log_max_bytes: 10 << 20,
            log_keep: 3,
            kinds: KindSettings::default(),
            crontab_cmd: "crontab".into(),
            alerts: AlertConfig {
                telegram_api_url: "https://api.telegram.org".into(),
                discord_api_url: "https://discord.com/api/v10".into(),
                webhook_format: "auto".into(),
                desktop_for_burn: true,
                days_queued: 7,
                ..AlertConfig::default()
            },
            doctor: DoctorConfig {
                max_scan_age: Duration::from_secs(240),
                max_reap_age: Duration::from_secs(240),
                alert_cooldown: Duration::from_secs(3600),
                skip_gateway: false,
                log_warn_bytes: 50 << 20,
                min_free_mb: 2048,
                stray_age: Duration::from_secs(86_400),
                skill_chars: 18_000,
                skill_count: 150,
            },
            rate_guard: RateGuard::default(),
            worktrees: WorktreeConfig::default(),
            fleet: FleetConfig {
                usage_url: "https://api.anthropic.com/api/oauth/usage".into(),
                parity_cooldown: Duration::from_hours(6),
                mcp_binary: "notion-mcp-server".into(),
                board_folder: "/var/www/fleet".into(),
                board_days: 30,
                ..FleetConfig::default()
            },
            overseer: OverseerConfig {
                file: OverseerConfig::USUAL_FILE.into(),
                workdir: String::new(),
                interval: Duration::from_secs(180),
                max_stale: 4,
            },
        }
    }
}

impl Config {
    /// The program that must be on `PATH` to write summaries, or `None` if summaries are off or use
    /// the API.
    pub fn summary_program(&self) -> Option<&'static str> {
        (self.summary_provider == "claude" && self.summary_model != "none").then_some("claude")
    }

    /// Checks that the modes' thresholds are in order. A mode that began later than the next, more
    /// urgent one would never be reached.
    pub(super) fn check_ladder(&self) -> Result<()> {
        let keys = ["watch_seconds", "prepare_seconds", "land_seconds", "emergency_seconds"];
        let left = self.supervisor.ladder.time_left.map(|left| left.as_secs());
        let Some(at) = (1..4).find(|at| left[*at] > left[at - 1]) else { return Ok(()) };
        let cause = format!(
            "{} is {}, and must be at most {}, which is {}",
            keys[at],
            left[at],
            keys[at - 1],
            left[at - 1]
        );
        Err(Error::new(ErrorKind::Invalid, cause))
    }
}
