//! The commands that need the OpenClaw adapter: `channel-parity` with its job, and
//! `openclaw-update`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use adapter_openclaw::{ChannelState, Healing, OpenClaw, OpenClawKind, Package};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use warden_app::App;
use warden_core::{
    AlertText, Check, Error, ErrorKind, Result, Runtime, RuntimeId, Status, async_trait,
};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::output::{Done, Failure, say, say_checks, say_json, warn};

#[derive(clap::Args)]
pub struct Parity {
    /// `heal` also installs each official plugin that is missing, and restarts the gateway
    #[arg(value_parser = ["check", "heal"], default_value = "check")]
    action: String,
    /// Only check, even with `heal`
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct Update {
    /// The version or npm tag to install
    #[arg(default_value = "latest", conflicts_with = "rollback")]
    version: String,
    /// Go back to the version that was installed before the last update
    #[arg(long)]
    rollback: bool,
    /// Print what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

/// The `channel-parity` job, which installs the missing plugins of OpenClaw's enabled channels. It
/// checks a gateway after each start of that gateway, and again after each cooldown.
pub struct ChannelHealer {
    app: App,
    /// When each gateway was last checked, and how long to wait before the next check.
    seen: Mutex<BTreeMap<RuntimeId, (Instant, Duration)>>,
}

impl ChannelHealer {
    pub fn new(app: App) -> Self {
        Self { app, seen: Mutex::default() }
    }

    async fn heal(
        &self,
        gateway: &OpenClaw,
        supervisor: &Supervisor,
    ) -> Result<(Vec<(String, ChannelState)>, Healing)> {
        let config = &self.app.settings.config.fleet;
        let channels = gateway.channels().await?;
        let folder = self.app.path(&config.parity_folder);
        let healing = gateway
            .heal_channels(&channels, (supervisor.now(), config.parity_cooldown), folder.as_deref())
            .await?;
        let installed = healing.installed.iter().map(|package| format!("{package} was installed"));
        let restarted = healing.restarted.then(|| "the gateway was restarted".to_owned());
        let told: Vec<_> = installed.chain(restarted).chain(healing.faults.clone()).collect();
        if told.is_empty() {
            return Ok((channels, healing));
        }
        let done = match healing.installed.is_empty() {
            true => "We could not install it.",
            false => "We installed it.",
        };
        let text = AlertText::new(
            format!("A channel of {} had no plugin, so it could not answer.", gateway.id()),
            done,
        )
        .to_run("Check that every channel works now:", "session-warden channel-parity check")
        .details(told)
        .to_string();
        let cooldown =
            if healing.installed.is_empty() { config.parity_cooldown } else { Duration::ZERO };
        supervisor.raise("channels", &text, &text, cooldown).await?;
        Ok((gateway.channels().await?, healing))
    }
}

#[async_trait]
impl Job for ChannelHealer {
    fn plan(&self) -> Plan {
        let mut plan = Plan::new(
            "channel-parity",
            Timing::Every(Duration::from_secs(60)),
            Duration::from_hours(1),
        );
        plan.needs_consent = true;
        plan
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let mut seen = self.seen.lock().await;
        let mut installed = Vec::new();
        for gateway in installations(&self.app) {
            let Some(uptime) = gateway.uptime().await else { continue };
            if seen.get(gateway.id()).is_none_or(|(at, lasts)| at.elapsed() > uptime.min(*lasts)) {
                let healed = self.heal(&gateway, supervisor).await;
                let cooldown = self.app.settings.config.fleet.parity_cooldown;
                let lasts = if healed.is_ok() { cooldown } else { Duration::from_mins(10) };
                seen.insert(gateway.id().clone(), (Instant::now(), lasts));
                installed.extend(healed?.1.installed);
            }
        }
        Ok(if installed.is_empty() {
            "nothing was installed".into()
        } else {
            format!("installed {}", installed.join(", "))
        })
    }
}

/// Runs `channel-parity`. It succeeds on a machine without OpenClaw, so that a gateway's start
/// script can call it unconditionally.
pub async fn parity(mut app: App, asked: Parity, json: bool) -> Done {
    if let Some(config) = app.env.get("OPENCLAW_CONFIG").map(str::to_owned) {
        app.env = app.env.with("OPENCLAW_CONFIG_PATH", config);
    }
    let mut gateways = installations(&app);
    let job = ChannelHealer::new(app.clone());
    gateways.retain(OpenClaw::is_set_up);
    let mut checks = Vec::new();
    let mut results = Vec::<Value>::new();
    let mut note =
        |gateway: &OpenClaw, (channels, healing): (Vec<(String, ChannelState)>, Healing)| {
            checks.extend(
                healing
                    .installed
                    .iter()
                    .map(|package| Check::ok("channels", format!("{package} was installed"))),
            );
            checks.extend(channels.iter().map(|(id, state)| gateway.channel_check(id, *state)));
            healing.waiting.iter().for_each(|id| {
                warn(&format!(
                    "the install for {id} was tried within channel_parity_cooldown_seconds"
                ))
            });
            healing.faults.iter().for_each(|fault| warn(fault));
            results.push(json!({"installation": gateway.id(), "channels": BTreeMap::from_iter(channels), "healing": healing}));
        };
    for gateway in &gateways {
        if asked.action == "check" || app.is_dry() {
            note(gateway, (gateway.channels().await?, Healing::default()));
            continue;
        }
        let supervisor = app.logged_supervisor()?;
        let work = async {
            job.heal(gateway, &supervisor)
                .await
                .map(|healed| note(gateway, healed))
                .map(|()| "it was run by hand")
        };
        if supervisor.perform(&job.plan(), work).await?.is_none() {
            warn("another `channel-parity heal` is already running");
        }
    }
    let is_sound = checks.iter().all(|check| check.status == Status::Ok);
    match json {
        true => say_json(&json!({"inParity": is_sound, "installations": results})),
        false if gateways.is_empty() => {
            say("There is no OpenClaw config, and so nothing to check.")
        }
        false if results.len() == gateways.len() && checks.is_empty() => {
            say("No channel is enabled.")
        }
        false => say_checks(&checks),
    }?;
    is_sound.then_some(()).ok_or(Failure::Exit(1, String::new()))
}

pub async fn update(app: App, asked: Update, json: bool) -> Done {
    let package = Package::find(&app.env)?;
    let from = package.version();
    match (asked.rollback, app.is_dry()) {
        (false, true) => package.check_update(&asked.version),
        (false, false) => package.update(&asked.version).await,
        (true, true) => package
            .kept_version()
            .map(drop)
            .ok_or(Error::new(ErrorKind::NotFound, "no earlier package was kept")),
        (true, false) => package.roll_back(),
    }?;
    let planned = if asked.rollback { package.kept_version() } else { Some(asked.version) };
    let to = if app.is_dry() { planned } else { package.version() };
    let mut checks = Vec::new();
    for gateway in installations(&app).iter().filter(|gateway| gateway.is_set_up() && !app.is_dry())
    {
        let failed = |name, fault: String| {
            Check::fail(name, fault, "session-warden openclaw-update --rollback")
        };
        match gateway.channels().await {
            Ok(channels) => {
                checks.extend(channels.iter().map(|(id, state)| gateway.channel_check(id, *state)))
            }
            Err(fault) => checks.push(failed("channels", fault.to_string())),
        }
        let listing = gateway.list_sessions().await?;
        checks.extend(listing.problems.is_empty().then(|| {
            Check::ok(
                "formats",
                format!("{} chats of {} can be read", listing.sessions.len(), gateway.id()),
            )
        }));
        checks
            .extend(listing.problems.into_iter().map(|problem| failed("formats", problem.message)));
    }
    if json {
        say_json(
            &json!({"from": from, "to": to, "kept": package.kept_version(), "checks": checks, "dryRun": app.is_dry()}),
        )?;
    } else {
        let [from, to] = [from, to].map(Option::unwrap_or_default);
        say(&format!(
            "{} OpenClaw {from} with {to}.",
            if app.is_dry() { "Would replace" } else { "Replaced" }
        ))?;
        say_checks(&checks)?;
        if !app.is_dry() {
            say(
                "Now run `openclaw gateway restart`, and then `session-warden doctor`: a new version can convert its store when it starts.",
            )?;
        }
    }
    checks
        .iter()
        .all(|check| check.status == Status::Ok)
        .then_some(())
        .ok_or(Failure::Exit(1, String::new()))
}

fn installations(app: &App) -> Vec<OpenClaw> {
    OpenClawKind::installations(&app.discovery(&OpenClawKind))
}
