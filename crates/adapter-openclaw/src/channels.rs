//! Finds and repairs channels that are enabled but not working, because they lack a plugin or a
//! connection.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use warden_core::text::safe_name;
use warden_core::time::apart;
use warden_core::{Check, Error, ErrorKind, Result, Runtime, Timestamp};
use warden_host::files;

use crate::OpenClaw;
use crate::gateway::{self, CALL_DEADLINE};

const LIST_DEADLINE: Duration = Duration::from_secs(120);
const INSTALL_DEADLINE: Duration = Duration::from_secs(600);

/// The seconds to wait before each retry of an install that finds OpenClaw's state locked.
const LOCK_WAITS: [u64; 4] = [1, 5, 15, 30];

/// Installs the plugin `package`, and retries while OpenClaw's state is locked. A gateway that has
/// just started takes that lock now and then, and the install command does not wait for it.
async fn install(gateway: &gateway::Gateway, package: &str) -> Result<()> {
    let mut waits = LOCK_WAITS.into_iter();
    loop {
        let output =
            gateway.openclaw()?.args(["plugins", "install", package]).run(INSTALL_DEADLINE).await?;
        let is_locked =
            !output.status.success() && output.stderr.contains("another OpenClaw process owns");
        match waits.next().filter(|_| is_locked) {
            Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds)).await,
            None => return output.succeeded(&format!("the install of {package}")).map(drop),
        }
    }
}

/// The state of an enabled channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ChannelState {
    /// The channel has a plugin, and no problem is known.
    Ok,
    /// No plugin provides the channel.
    NoPlugin,
    /// The channel's plugin is turned off, or does not load.
    PluginOff,
    /// The running gateway does not list the channel.
    NotStarted,
    /// The gateway lists the channel, but it is stopped or has lost its connection.
    NotConnected,
}

/// What [`OpenClaw::heal_channels`] did.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Healing {
    /// The packages that were installed.
    pub installed: Vec<String>,
    /// The channels that were skipped because an install was tried within the cooldown.
    pub waiting: Vec<String>,
    /// Whether the gateway was restarted.
    pub restarted: bool,
    /// A message for each step that failed.
    pub faults: Vec<String>,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl OpenClaw {
    /// How long the gateway has been running, once it has finished starting.
    pub async fn uptime(&self) -> Option<Duration> {
        let readiness = self.find_gateway().await.ok()?.readiness().await?;
        let is_starting = items(&readiness["failing"]).filter_map(Value::as_str).any(|part| {
            part.starts_with("startup") || matches!(part, "gateway-draining" | "plugin-reload")
        });
        readiness["uptimeMs"].as_u64().filter(|_| !is_starting).map(Duration::from_millis)
    }

    /// The state of each enabled channel, as the running gateway reports it. If no gateway is
    /// running, all are `Ok`.
    async fn running_channels(&self) -> Result<Vec<(String, ChannelState)>> {
        let enabled = self
            .with_installation(|installation| {
                installation.trusted_config().map(|config| config.channels())
            })
            .await?;
        if enabled.is_empty() || self.uptime().await.is_none() {
            return Ok(enabled.into_iter().map(|id| (id, ChannelState::Ok)).collect());
        }
        let gateway = self.find_gateway().await?;
        let status =
            gateway.connect().await?.call("channels.status", &json!({}), CALL_DEADLINE).await?;
        // The readiness report gives a channel that has just started some time to connect before it
        // lists it as failing.
        let readiness = gateway.readiness().await.unwrap_or_default();
        let state = |id: &str| match &status["channelAccounts"][id] {
            Value::Null => ChannelState::NotStarted,
            accounts => {
                let has_stopped =
                    |account: &Value| account["enabled"] != false && account["running"] == false;
                let is_dark = items(accounts).any(has_stopped)
                    || items(&readiness["failing"]).any(|part| part == id);
                if is_dark { ChannelState::NotConnected } else { ChannelState::Ok }
            }
        };
        Ok(enabled.into_iter().map(|id| (id.clone(), state(&id))).collect())
    }

    /// The state of each enabled channel, including whether it has a plugin. This runs `openclaw
    /// plugins list`, which takes several seconds.
    pub async fn channels(&self) -> Result<Vec<(String, ChannelState)>> {
        let mut channels = self.running_channels().await?;
        if channels.is_empty() {
            return Ok(channels);
        }
        let list = self.find_gateway().await?.openclaw()?.args(["plugins", "list", "--json"]);
        let printed = list.run(LIST_DEADLINE).await?.succeeded("`openclaw plugins list`")?.stdout;
        let listed = gateway::object_in(&printed).filter(|listed| listed["plugins"].is_array());
        let listed = listed.ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "`openclaw plugins list --json` lists no plugins")
        })?;
        for (id, state) in &mut channels {
            let provides = |plugin: &&Value| {
                plugin["id"] == **id || items(&plugin["channelIds"]).any(|own| own == id)
            };
            let own: Vec<_> = items(&listed["plugins"]).filter(provides).collect();
            if own.is_empty() {
                *state = ChannelState::NoPlugin;
            } else if own
                .iter()
                .all(|plugin| plugin["enabled"] == false || plugin["status"] == "error")
            {
                *state = ChannelState::PluginOff;
            }
        }
        Ok(channels)
    }

    /// Describes the `state` of the channel `id` as a check result, with the command that fixes it.
    pub fn channel_check(&self, id: &str, state: ChannelState) -> Check {
        let home = &self.0.home;
        let name = safe_name(id);
        let (how, fix) = match state {
            ChannelState::Ok => {
                return Check::ok("channels", format!("{id} of {} is in order", home.id));
            }
            ChannelState::NoPlugin => {
                ("no plugin provides it", "session-warden channel-parity heal".into())
            }
            ChannelState::PluginOff => (
                "its plugin is off or does not load",
                home.command_line(&format!("plugins inspect {name}")),
            ),
            ChannelState::NotStarted => (
                "the gateway runs without it, as when an update has dropped its plugin",
                format!(
                    "session-warden channel-parity heal || {}",
                    home.command_line("gateway restart")
                ),
            ),
            ChannelState::NotConnected => {
                ("it is not connected", home.command_line("channels status --probe"))
            }
        };
        Check::fail("channels", format!("{id} is enabled in {}, and {how}", home.id), fix)
    }

    pub(crate) async fn channel_checks(&self) -> Vec<Check> {
        match self.running_channels().await {
            Ok(channels) if channels.is_empty() || self.uptime().await.is_none() => Vec::new(),
            Ok(channels) => {
                channels.iter().map(|(id, state)| self.channel_check(id, *state)).collect()
            }
            Err(fault) => {
                let finding =
                    format!("the channels of {} cannot be checked: {fault}", self.0.home.id);
                vec![Check::warn("channels", finding, "session-warden channel-parity check")]
            }
        }
    }

    /// Installs `@openclaw/<id>` for each of `channels` that has no plugin and has not been tried
    /// within `cooldown`, and then restarts the gateway once. Attempts are recorded in `folder`, or
    /// by default in our folder inside OpenClaw's state.
    pub async fn heal_channels(
        &self,
        channels: &[(String, ChannelState)],
        (now, cooldown): (Timestamp, Duration),
        folder: Option<&Path>,
    ) -> Result<Healing> {
        let home = &self.0.home;
        let mut healing = Healing::default();
        let folder: PathBuf = folder.map_or_else(
            || home.own_folder().join("parity"),
            |folder| folder.join(safe_name(home.id.as_str())),
        );
        let owed = folder.join("restart-owed");
        for (id, _) in channels.iter().filter(|(_, state)| *state == ChannelState::NoPlugin) {
            // Accept only a plain id, because other characters could name another package, a
            // version or a flag.
            if !id.starts_with(|c: char| c.is_ascii_lowercase())
                || !id.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            {
                healing.faults.push(format!("{id:?} is not the name of an official plugin"));
                continue;
            }
            let note = folder.join(format!("{id}.tried"));
            let package = format!("@openclaw/{id}");
            let tried =
                files::read_text(&note)?.and_then(|text| text.trim().parse::<Timestamp>().ok());
            if tried.is_some_and(|at| apart(at, now) < cooldown) {
                healing.waiting.push(id.clone());
                continue;
            }
            let gateway = self.find_gateway().await?;
            gateway.openclaw()?;
            files::write(&note, now.to_string().as_bytes())?;
            // Back up the config, because the install rewrites it and can drop its comments.
            files::back_up_anew(&home.config, "bak-channel-parity")?;
            match install(&gateway, &package).await {
                // A newer `openclaw` command can install the plugin at startup and then fail
                // because it is already there. So an error counts only if the plugin is still
                // missing.
                Err(fault)
                    if self.channels().await?.contains(&(id.clone(), ChannelState::NoPlugin)) =>
                {
                    healing.faults.push(fault.to_string())
                }
                _ => files::write(&owed, b"").map(|_| healing.installed.push(package))?,
            }
        }
        if files::remove(&owed)? {
            match self.restart_gateway().await {
                Ok(()) => healing.restarted = true,
                Err(down)
                    if down.kind() == ErrorKind::Unavailable && self.uptime().await.is_none() => {}
                Err(fault) => healing.faults.push(fault.to_string()),
            }
        }
        Ok(healing)
    }
}
