//! `install` and `uninstall`: the service, each runtime's hooks, and each gateway's plugin.

use std::sync::Arc;
use std::time::{Duration, Instant};

use warden_config::Setup;
use warden_core::text::{one_of, safe_name};
use warden_core::time::between;
use warden_core::{Activity, Error, ErrorKind, KindInfo, Result, Runtime, SessionState, Wiring};
use warden_guard::{Guard, Installer};
use warden_host::files;
use warden_ops::service::{Manager, Service};

use crate::app::App;

/// The name of the `install` target for the background service. Every other target is the install
/// name of a kind of runtime.
pub const SERVICE: &str = "service";

/// Whether to install or to uninstall.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// Install.
    In,
    /// Uninstall.
    Out,
}

/// One install or uninstall, which is first planned and then applied.
pub struct Installation {
    /// Notes and next steps for the user.
    pub advice: Vec<String>,
    /// The errors so far. When one part (the service, hooks or a plugin) fails, the others still go
    /// ahead.
    pub faults: Vec<Error>,
    /// Whether the plan includes hooks that a setting can let block a person's session.
    pub has_hooks: bool,
    direction: Direction,
    /// The parts that have something to change, each with its changes.
    planned: Vec<(Part, Vec<String>)>,
}

impl Installation {
    /// Works out what must change for `target`, or for everything that is found if it is `None`.
    /// The service is to run under `manager`, or else under the best service manager that works on
    /// this machine.
    pub async fn plan(
        app: &App,
        direction: Direction,
        target: Option<&str>,
        manager: Option<Manager>,
    ) -> Result<Self> {
        let mut advice = Vec::new();
        let parts = parts(app, direction, target, manager, &mut advice).await?;
        let mut plan =
            Self { advice, faults: Vec::new(), has_hooks: false, direction, planned: Vec::new() };
        for part in parts {
            match part.change(direction, app, true).await {
                Ok(changes) => {
                    plan.has_hooks |= matches!(&part, Part::Hooks(hooks) if hooks.can_block());

                    plan.planned.extend((!changes.is_empty()).then_some((part, changes)));
                }
                Err(fault) => plan.faults.push(fault),
            }
        }
        Ok(plan)
    }

    /// A description of each planned change, for the user.
    pub fn planned_changes(&self) -> Vec<String> {
        self.planned.iter().flat_map(|(_, changes)| changes.clone()).collect()
    }

    /// Makes the planned changes, unless this is a dry run, and gathers the advice. Returns a
    /// description of each change.
    pub async fn apply(&mut self, app: &App) -> Vec<String> {
        let mut changes = Vec::new();
        for (part, plan) in std::mem::take(&mut self.planned) {
            let made =
                if app.is_dry() { Ok(plan) } else { part.change(self.direction, app, false).await };
            let Ok(made) = made.map_err(|fault| self.faults.push(fault)) else { continue };
            changes.extend(made);
            for line in part.advice().await.into_iter().filter(|_| self.direction == Direction::In)
            {
                if !self.advice.contains(&line) {
                    self.advice.push(line);
                }
            }
        }
        if self.direction == Direction::Out && app.folders.state.exists() {
            self.advice.push(format!("Handoffs, archives and checkpoints stay in {}. Delete that folder if you no longer need them.", app.folders.state.display()));
        }
        changes
    }
}

/// The parts on this machine that `target` selects, in the order in which they are to be changed.
async fn parts(
    app: &App,
    direction: Direction,
    target: Option<&str>,
    manager: Option<Manager>,
    advice: &mut Vec<String>,
) -> Result<Vec<Part>> {
    let kinds = app.settings.catalog.kinds();
    let mut parts = Vec::new();
    if let Some(kind) = kinds.iter().find(|kind| Some(kind.install_name) == target) {
        return parts_of(app, kind);
    } else if target.is_none() {
        parts.extend(
            app.runtimes()
                .into_iter()
                .filter(|runtime| runtime.wiring().is_some())
                .map(Part::Runtime),
        );
        let is_due = |guard: &Guard| direction == Direction::Out || guard.sessions.home().is_dir();
        parts.extend(
            app.guards().into_iter().filter(is_due).filter_map(|guard| hooks_of(app, &guard)),
        );
    }
    let setup = Box::new(app.setup());
    if direction == Direction::Out {
        parts.insert(0, Part::Service(setup, None));
        return Ok(parts);
    }
    // A daemon with nothing to supervise would exit, and be started again without end.
    app.ensure_runtime()?;
    let manager = match manager {
        Some(manager) => Ok(manager),
        None => Service(&setup).choose_manager().await,
    };
    match manager {
        Ok(manager) => parts.push(Part::Service(setup, Some(manager))),
        Err(error) if parts.is_empty() => return Err(error),
        Err(error) => advice.push(format!("No service is installed, because {error}")),
    }
    Ok(parts)
}

/// The parts to install for one kind of runtime: its hooks if it has an installer for them, or else
/// each of its installations. Hooks can be installed before the runtime has ever run.
fn parts_of(app: &App, kind: &KindInfo) -> Result<Vec<Part>> {
    let guard = app.guards().into_iter().find(|guard| guard.kind.id == kind.id);
    if let Some(hooks) = guard.and_then(|guard| hooks_of(app, &guard)) {
        return Ok(vec![hooks]);
    }
    let mut runtimes = app.runtimes();
    runtimes.retain(|runtime| runtime.id().kind() == kind.id);
    if runtimes.is_empty() {
        let places = one_of(kind.folders.iter().copied().chain([kind.folder_variable]));
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("no {} was found in {places}", kind.name),
        ));
    }
    Ok(runtimes.into_iter().map(Part::Runtime).collect())
}

fn hooks_of(app: &App, guard: &Guard) -> Option<Part> {
    Some(Part::Hooks(Box::new(guard.installer(app.program())?)))
}

/// The longest time to wait for running turns to end before changing a gateway's plugin.
const QUIET_WAIT: Duration = Duration::from_secs(60);

/// One thing that is installed or uninstalled: a person's hooks, a gateway's plugin or hook, or the
/// service.
enum Part {
    Hooks(Box<Installer>),
    Runtime(Arc<dyn Runtime>),
    /// The background service, with the manager to install it under. `None` means that it is to be
    /// uninstalled.
    Service(Box<Setup>, Option<Manager>),
}

impl Part {
    /// Installs or uninstalls this part, and returns a description of each change. With `dry_run`
    /// it only describes them.
    async fn change(&self, direction: Direction, app: &App, dry_run: bool) -> Result<Vec<String>> {
        let runtime = match self {
            Self::Service(setup, Some(manager)) => {
                return Service(setup).install(*manager, dry_run).await;
            }
            Self::Service(setup, None) => return Service(setup).uninstall(dry_run).await,
            Self::Hooks(hooks) if direction == Direction::In => return hooks.install(dry_run),
            Self::Hooks(hooks) => return hooks.uninstall(dry_run),
            Self::Runtime(runtime) => runtime,
        };
        let Some(wiring) = runtime.wiring() else { return Ok(Vec::new()) };
        if !dry_run && wiring.disturbs_turns() {
            wait_for_quiet(&**runtime, app).await?;
        }
        if direction == Direction::In {
            return wiring.install(dry_run);
        }
        let mut changes = wiring.uninstall(dry_run)?;
        // A damaged store must not stand in the way of an uninstall.
        let supervisor = app.observer().or_else(|_| app.supervisor_anyhow())?;
        for file in supervisor.unshare(runtime, dry_run).await? {
            changes.push(format!("move our text from {} to the state folder", file.display()));
        }
        let folder = app.folders.state.join("uninstalled").join(safe_name(runtime.id().as_str()));
        for path in wiring.leftovers() {
            (!dry_run).then(|| files::move_into(&path, &folder)).transpose()?;
            changes.push(format!("move {} to {}", path.display(), folder.display()));
        }
        Ok(changes)
    }

    async fn advice(&self) -> Vec<String> {
        match self {
            Self::Runtime(runtime) => {
                runtime.wiring().map(|wiring| wiring.advice()).unwrap_or_default()
            }
            Self::Hooks(hooks) => hooks.advice(),
            Self::Service(_, None) => Vec::new(),
            Self::Service(setup, Some(manager)) => {
                Service(setup).advice(*manager).await.into_iter().map(Into::into).collect()
            }
        }
    }
}

/// Waits up to `QUIET_WAIT` for the running turns of `runtime` to end. Stalled turns are not waited
/// for.
async fn wait_for_quiet(runtime: &dyn Runtime, app: &App) -> Result<()> {
    let stall = app.settings.config.supervisor.limits.stall;
    let works = |chat: &SessionState| {
        chat.activity == Activity::Running && between(chat.updated_at, app.now()) < stall
    };
    let mut waiting_since = None;
    while runtime.list_sessions().await?.sessions.iter().any(works) {
        let since = *waiting_since.get_or_insert_with(|| {
            app.warn("waiting up to a minute for running turns to end");
            Instant::now()
        });
        if since.elapsed() > QUIET_WAIT {
            app.warn(
                "a turn is still running, and may lose its reply when the gateway reloads its plugins",
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
