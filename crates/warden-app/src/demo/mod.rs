//! `demo`: writes a made-up fleet into a scratch folder, for the real supervisor to work on.

mod hermes;
mod openclaw;
mod past;
mod standalone;
mod story;

use std::path::Path;

use warden_core::{Env, Result, Timestamp};
use warden_supervisor::Supervisor;

use crate::app::{App, Frontend};

/// Writes the demo's fleet into the empty folder `home`, and returns an app and a supervisor that
/// use it as their home folder.
pub fn set_up(frontend: &Frontend, home: &Path, env: &Env) -> Result<(App, Supervisor)> {
    // Keep only `WARDEN_NOW` from the real environment, so that the demo finds no real settings,
    // model or gateway.
    let clock = env.iter().filter(|(name, _)| *name == "WARDEN_NOW").collect::<Env>();
    let env = clock.with("HOME", home.to_string_lossy());
    let now = App::load(frontend, env.clone())?.now();
    [openclaw::lay_out, hermes::lay_out, standalone::lay_out, past::lay_out]
        .iter()
        .try_for_each(|lay_out| lay_out(home, now))?;
    let mut app = App::load(frontend, env)?;
    app.is_offline = true;
    let supervisor = app.supervisor()?;
    // Install the Hermes hook, because a healthy Hermes chat is not rotated without it.
    let of_hermes = supervisor.runtimes().iter().filter(|runtime| runtime.id().kind() == "hermes");
    of_hermes
        .filter_map(|runtime| runtime.wiring())
        .try_for_each(|wiring| wiring.install(false).map(drop))?;
    past::promote_skills(&app, &supervisor)?;
    supervisor.meter(Timestamp::MIN, |_| {})?;
    Ok((app, supervisor))
}
