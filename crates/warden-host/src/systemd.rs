//! Asking systemd about one unit.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::{Env, Result};

use crate::{Command, files, find_program};

const ASK_DEADLINE: Duration = Duration::from_secs(10);

/// A unit, which need not exist.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unit {
    /// `--user` or `--system`.
    pub scope: String,
    /// Its name.
    pub name: String,
    /// The `systemctl` that it is reached with.
    pub systemctl: PathBuf,
    env: Env,
}

impl Unit {
    /// The unit `name` in `scope`, or `None` if `env` has no `systemctl`.
    pub fn new(scope: &str, name: &str, env: &Env) -> Option<Self> {
        let systemctl = find_program("systemctl", env)?;
        Some(Self { scope: scope.into(), name: name.into(), systemctl, env: with_user_bus(env) })
    }

    /// Runs `systemctl` with `verb` on it, and returns what that printed.
    pub async fn call(&self, verb: &[&str], deadline: Duration) -> Result<String> {
        let Self { scope, name, .. } = self;
        let command = Command::new(&self.systemctl, &self.env).args([scope]).args(verb);
        let output = command.args([name]).run(deadline).await?;
        Ok(output.succeeded(&format!("`systemctl {scope} {} {name}`", verb.join(" ")))?.stdout)
    }

    /// The id of its main process, which is 0 if it does not run. `None` if systemd does not say.
    pub async fn main_pid(&self) -> Option<u32> {
        let shown = self.call(&["show", "--value", "--property=MainPID"], ASK_DEADLINE).await;
        shown.ok()?.trim().parse().ok()
    }

    /// Whether the process `pid` runs in it. Its main process may be a script that starts that one.
    pub fn holds(&self, pid: u32) -> bool {
        let groups = files::read_text(format!("/proc/{pid}/cgroup").as_ref()).ok().flatten();
        let name = format!("{}.service", self.name.trim_end_matches(".service"));
        groups.is_some_and(|groups| groups.split(['/', '\n']).any(|group| group == name))
    }
}

/// `env` with the way to the user's systemd, which cron does not give.
pub fn with_user_bus(env: &Env) -> Env {
    let usual = format!("/run/user/{}", crate::process::own_uid());
    env.clone().with("XDG_RUNTIME_DIR", env.get("XDG_RUNTIME_DIR").unwrap_or(&usual))
}
