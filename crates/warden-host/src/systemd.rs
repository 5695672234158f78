//! Queries and controls one systemd unit through `systemctl`.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Env, Result};

use crate::{Command, files, find_program};

const ASK_DEADLINE: Duration = Duration::from_secs(10);

/// A systemd unit, which need not exist.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unit {
    /// The `systemctl` option that selects the unit's manager: `--user` or `--system`.
    pub scope: String,
    /// The unit's name.
    pub name: String,
    /// The path of the `systemctl` executable.
    pub systemctl: PathBuf,
    env: Env,
}

impl Unit {
    /// The unit `name` in `scope`, or `None` if `env` has no `systemctl`.
    pub fn new(scope: &str, name: &str, env: &Env) -> Option<Self> {
        let systemctl = find_program("systemctl", env)?;
        Some(Self { scope: scope.into(), name: name.into(), systemctl, env: with_user_bus(env) })
    }

    /// Runs `systemctl` with the arguments `verb` on this unit, and returns its standard output.
    pub async fn call(&self, verb: &[&str], deadline: Duration) -> Result<String> {
        let Self { scope, name, .. } = self;
        let command = Command::new(&self.systemctl, &self.env).args([scope]).args(verb);
        let output = command.args([name]).run(deadline).await?;
        Ok(output.succeeded(&format!("`systemctl {scope} {} {name}`", verb.join(" ")))?.stdout)
    }

    /// The id of the unit's main process, which is 0 if the unit is not running. Returns `None` if
    /// systemd does not say.
    pub async fn main_pid(&self) -> Option<u32> {
        let shown = self.call(&["show", "--value", "--property=MainPID"], ASK_DEADLINE).await;
        shown.ok()?.trim().parse().ok()
    }

    /// Whether the process `pid` runs in the unit's control group. `pid` need not be the main
    /// process, which may be a script that starts it.
    pub fn holds(&self, pid: u32) -> bool {
        let groups = files::read_text(format!("/proc/{pid}/cgroup").as_ref()).ok().flatten();
        let name = format!("{}.service", self.name.trim_end_matches(".service"));
        groups.is_some_and(|groups| groups.split(['/', '\n']).any(|group| group == name))
    }
}

/// Returns `env` with `XDG_RUNTIME_DIR` set, if it was missing. `systemctl` needs that variable to
/// reach the user's systemd, and cron does not set it.
pub fn with_user_bus(env: &Env) -> Env {
    let usual = format!("/run/user/{}", crate::process::own_uid());
    env.clone().with("XDG_RUNTIME_DIR", env.get("XDG_RUNTIME_DIR").unwrap_or(&usual))
}
