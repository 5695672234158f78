//! `demo`: writes made-up sessions into a scratch folder, for the real commands to work on.

mod hermes;
mod openclaw;
mod past;
mod standalone;
mod story;

use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::{Env, Result, Timestamp};
use warden_supervisor::Supervisor;

use crate::app::{App, Frontend};

/// A scratch home with a person's Claude Code sessions and a small fleet.
pub struct Demo {
    /// An app that uses the scratch home, and contacts no gateway.
    pub app: App,
    /// The supervisor of the made-up fleet.
    pub supervisor: Supervisor,
    home: PathBuf,
    now: Timestamp,
}

impl Demo {
    /// Writes the made-up sessions into the empty folder `home`.
    pub fn set_up(frontend: &Frontend, home: &Path, env: &Env) -> Result<Self> {
        // Keep only `WARDEN_NOW` from the real environment, so that the demo finds no real settings,
        // model or gateway.
        let clock = env.iter().filter(|(name, _)| *name == "WARDEN_NOW").collect::<Env>();
        let env = clock.with("HOME", home.to_string_lossy());
        let now = App::load(frontend, env.clone())?.now();
        // Stop the clock, so that the demo shows the same however long the person reads.
        let env = env.with("WARDEN_NOW", now.as_second().to_string());
        [openclaw::lay_out, hermes::lay_out, standalone::lay_out, past::lay_out]
            .iter()
            .try_for_each(|lay_out| lay_out(home, now))?;
        let mut app = App::load(frontend, env)?;
        app.is_offline = true;
        let supervisor = app.supervisor()?;
        // Install the Hermes hook, because a healthy Hermes chat is not rotated without it.
        let of_hermes =
            supervisor.runtimes().iter().filter(|runtime| runtime.id().kind() == "hermes");
        of_hermes
            .filter_map(|runtime| runtime.wiring())
            .try_for_each(|wiring| wiring.install(false).map(drop))?;
        past::promote_skills(&app, &supervisor)?;
        supervisor.meter(Timestamp::MIN, |_| {})?;
        Ok(Self { app, supervisor, home: home.into(), now })
    }

    /// The folder in which the person works.
    pub fn project(&self) -> PathBuf {
        standalone::project(&self.home)
    }

    /// Makes the calls that Claude Code would have made as the person's session ran into its limit:
    /// those of the status line, and then that of the hook. Returns each status line, fitted to `width`,
    /// with its time.
    pub fn run_into_the_limit(&self, width: Option<usize>) -> Vec<(Timestamp, String)> {
        let columns = width.map(|width| width.to_string()).unwrap_or_default();
        let env = self.app.env.clone().with("NO_COLOR", "1").with("COLUMNS", columns);
        let frontend = &self.app.frontend;
        let call = |command, at: Timestamp, input: &Value| {
            let env = env.clone().with("WARDEN_NOW", at.as_second().to_string());
            frontend.hook_named(command).map_or_else(String::new, |(kind, _)| {
                crate::hook::answer(frontend, kind, command, &[], env, input.to_string().as_bytes())
            })
        };
        let inputs = standalone::status_line_inputs(&self.home, self.now);
        let lines = inputs.map(|(at, input)| (at, call("statusline", at, &input)));
        call("hook", self.now, &standalone::limit_hook_input(&self.home));
        lines.into()
    }
}
