//! Checks the gateway's health, and restarts it.

use std::time::Duration;

use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, sleep, timeout};
use warden_core::{DiscordAccess, Error, ErrorKind, Pulse, Result, Route, async_trait};
use warden_host::process::{Identity, Load, Signal, ThisMachine, Tree, Verified};
use warden_host::systemd::Unit;
use warden_host::{Command, find_program};

use super::{Gateway, pids};
use crate::OpenClaw;
use crate::backend::Children;

/// How long a health check may take. The gateway answers in milliseconds, unless it is loading
/// something large.
const PULSE_DEADLINE: Duration = Duration::from_secs(10);
/// How long a restart may take. The gateway first lets running turns finish, for up to 315 s.
const RESTART_DEADLINE: Duration = Duration::from_secs(480);

impl Gateway {
    fn pid(&self) -> Option<u32> {
        pids(&self.home, &ThisMachine).pop().filter(|_| !self.home.offline)
    }

    /// The gateway's answer to `GET /readyz`, or `None` if the request times out. The value is
    /// `Null` if there is no answer that we can parse, as when the gateway is behind TLS or on
    /// another address.
    pub async fn readiness(&self) -> Option<Value> {
        let asked = timeout(PULSE_DEADLINE, async {
            let mut stream = self.dial().await.ok()?;
            let mut response = String::new();
            stream.write_all(b"GET /readyz HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n").await.ok()?;
            stream.take(1 << 16).read_to_string(&mut response).await.ok()?;
            serde_json::from_str(response.split_once("\r\n\r\n")?.1).ok()
        });
        asked.await.ok().map(Option::unwrap_or_default)
    }

    async fn pulse(&self) -> Pulse {
        let pid = self.pid();
        if is_stopped(pid) || self.readiness().await.is_none() {
            Pulse::Silent(pid)
        } else if pid.is_some() || self.dial().await.is_ok() {
            Pulse::Up(pid)
        } else {
            Pulse::Down
        }
    }

    /// Restarts the gateway and waits until it is ready. The restart is confirmed by the gateway's
    /// uptime, because neither the command's exit code nor the pid is reliable.
    pub async fn restart(&self) -> Result<()> {
        let asked = Instant::now();
        match self.pulse().await {
            Pulse::Silent(pid) if !self.restart_service(pid).await? => {
                return self.resume_suspended(pid).await;
            }
            Pulse::Silent(_) => {}
            _ => self.ask_to_restart().await?,
        }
        while asked.elapsed() < RESTART_DEADLINE {
            let readiness = self.readiness().await.filter(|found| found["ready"] == true);
            let uptime = readiness.and_then(|found| found["uptimeMs"].as_u64());
            if uptime.is_some_and(|millis| Duration::from_millis(millis) < asked.elapsed()) {
                return Ok(());
            }
            sleep(Duration::from_secs(1)).await;
        }
        Err(self.needs_a_person("the OpenClaw gateway did not come back from its restart"))
    }

    async fn ask_to_restart(&self) -> Result<()> {
        self.dial().await?;
        let command = self.openclaw()?.args(["gateway", "restart", "--safe"]);
        command.run(RESTART_DEADLINE).await?.succeeded("`openclaw gateway restart`").map(drop)
    }

    /// Restarts an unresponsive gateway through systemd or launchd. Returns false, and does
    /// nothing, if neither of them runs the process `pid`.
    async fn restart_service(&self, pid: Option<u32>) -> Result<bool> {
        let (Some(pid), home) = (pid, &self.home) else { return Ok(false) };
        let suffix = home.profile.as_ref().map(|name| format!("-{name}")).unwrap_or_default();
        for scope in ["--user", "--system"] {
            if let Some(unit) = Unit::new(scope, &format!("openclaw-gateway{suffix}"), &home.env)
                && unit
                    .main_pid()
                    .await
                    .is_some_and(|main| main == pid || main > 0 && unit.holds(pid))
            {
                return unit.call(&["restart"], RESTART_DEADLINE).await.map(|_| true);
            }
        }
        let Some(launchctl) = find_program("launchctl", &home.env) else { return Ok(false) };
        let label = home.profile.as_deref().unwrap_or("gateway");
        let target = format!("gui/{}/ai.openclaw.{label}", warden_host::process::own_uid());
        let launchctl = || Command::new(&launchctl, &home.env);
        let shown = launchctl().args(["print", &target]).run(PULSE_DEADLINE).await?.stdout;
        if !shown.lines().any(|line| line.trim() == format!("pid = {pid}")) {
            return Ok(false);
        }
        let output = launchctl().args(["kickstart", "-k", &target]).run(RESTART_DEADLINE).await?;
        output.succeeded("`launchctl kickstart`").map(|_| true)
    }

    /// Sends `SIGCONT` to a suspended gateway, and fails if it still does not answer. A gateway
    /// that is not a service is never killed, because nothing would start it again.
    async fn resume_suspended(&self, pid: Option<u32>) -> Result<()> {
        if let Some(gateway) = pid.filter(|_| is_stopped(pid)).and_then(Identity::of) {
            Verified::check(&gateway)?.signal(Signal::Continue)?;
            for _ in 0..3 {
                if self.readiness().await.is_some() {
                    return Ok(());
                }
            }
        }
        Err(self.needs_a_person("the OpenClaw gateway does not answer, and no service runs it"))
    }

    fn needs_a_person(&self, cause: &str) -> Error {
        let install = self.home.command_line("gateway install");
        Error::new(ErrorKind::Refused, cause)
            .remedy(format!("Restart it yourself; `{install}` makes it a service"))
    }
}

fn is_stopped(pid: Option<u32>) -> bool {
    pid.and_then(Load::of).is_some_and(|load| load.is_stopped)
}

#[async_trait]
impl warden_core::Gateway for OpenClaw {
    async fn pulse(&self) -> Pulse {
        match self.find_gateway().await {
            Ok(gateway) => gateway.pulse().await,
            Err(_) => Pulse::Down,
        }
    }

    async fn checks(&self) -> Vec<warden_core::Check> {
        self.channel_checks().await
    }

    fn has_chat_command(&self) -> bool {
        crate::wiring::has_chat_command(&self.0)
    }

    fn recurring(&self) -> Result<Vec<warden_core::Recurring>> {
        self.cron_jobs()
    }

    fn discord_access(&self, route: &Route) -> Option<DiscordAccess> {
        Some(self.0.trusted_config().ok()?.discord_access(route))
    }

    async fn post_card(
        &self,
        account: &str,
        channel: &str,
        text: &str,
        buttons: &[(&str, String)],
    ) -> Result<()> {
        self.send_card(account, channel, text, buttons).await
    }

    fn mcp_variables(&self, name: &str) -> Vec<(String, String)> {
        self.0.trusted_config().map(|config| config.mcp_variables(name)).unwrap_or_default()
    }

    fn restart_command(&self) -> String {
        self.0.home.command_line("gateway restart")
    }

    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        let orphans = self
            .with_installation(|installation| Children::find(installation).orphans(installation))
            .await;
        Ok(orphans.into_iter().map(|(agent, orphan)| (agent, orphan.pid)).collect())
    }

    async fn end_orphan(&self, pid: u32, grace: Duration) -> Result<bool> {
        let orphans = self
            .with_installation(|installation| Children::find(installation).orphans(installation))
            .await;
        let orphan = orphans.iter().find(|(_, orphan)| orphan.pid == pid);
        match orphan.map(|(_, orphan)| Tree::pin(orphan)).transpose()?.flatten() {
            Some(tree) => tree.end(grace).await.map(|_| true),
            None => Ok(false),
        }
    }
}
