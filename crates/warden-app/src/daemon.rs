//! The daemon behind `run`. It runs a supervisor until it is stopped, and meanwhile serves metrics,
//! answers Discord clicks, and watches for new settings and a new binary.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use tokio::signal::unix::{SignalKind, signal};
use warden_core::time::roughly;
use warden_core::{AlertText, Env, Error, ErrorKind, Result, RuntimeId};
use warden_host::files;
use warden_ops::service::daemon;
use warden_supervisor::Supervisor;
use warden_views::metrics;

use crate::app::{App, Frontend};

/// How often the daemon checks whether the settings files have changed.
const TICK: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
/// The number of ticks between searches for new runtimes. The systemd watchdog is notified at least
/// this often.
const SLOW_TICKS: u64 = 30;
/// How long a pass may take before the daemon counts as stuck, unless three poll intervals are
/// longer. It is generous because a first pass over a huge history can take minutes.
const LONGEST_PASS: Duration = Duration::from_secs(900);

/// One set of settings, and the supervisor that was built from it.
struct Running(App, Supervisor);

/// Environment variables that tune glibc's allocator. By default it gives each thread a heap that
/// it never returns, which doubles the daemon's memory. glibc reads them only when a program
/// starts.
const ALLOCATOR: [(&str, &str); 2] =
    [("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "65536")];

/// Re-executes this program with the `ALLOCATOR` variables set, to reduce its memory use. It
/// returns only if that is unnecessary or `exec` fails.
pub fn with_a_small_heap(env: &Env) {
    if cfg!(target_env = "gnu")
        && env.get(ALLOCATOR[0].0).is_none()
        && let Ok(program) = std::env::current_exe()
    {
        let _ = command_with_own_args(&program).envs(ALLOCATOR).exec();
    }
}

/// A command that runs `program` with this process's own arguments, for use with `exec`.
fn command_with_own_args(program: &Path) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    let mut arguments = std::env::args_os();
    command.arg0(arguments.next().unwrap_or_default()).args(arguments);
    command
}

/// The command-line options of the daemon.
pub struct Options {
    /// Only record what would be done.
    pub dry_run: bool,
    /// Do not echo the log to the terminal.
    pub quiet: bool,
    /// Return at once if another daemon is running, instead of waiting on standby.
    pub unless_running: bool,
}

/// Supervises until SIGTERM or SIGINT. It reloads when the settings change, and re-executes itself
/// when its binary is replaced.
pub async fn run(frontend: &Frontend, env: Env, asked: Options) -> Result<()> {
    let for_us_alone =
        ["NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC", ALLOCATOR[0].0, ALLOCATOR[1].0];
    let own = for_us_alone.into_iter().fold(env.clone(), |env, name| env.without(name));
    let load = || App::load(frontend, own.clone()).map(|app| app.dry(asked.dry_run));
    let app = load()?;
    app.ensure_runtime()?;
    let claim = (asked.unless_running || !asked.dry_run)
        .then(|| daemon::claim(&app.folders, asked.unless_running))
        .transpose()?;
    if asked.unless_running && matches!(claim, Some(None)) {
        return Ok(());
    }
    let program = app.own_program().map(daemon::Program::at);
    let listen = |kind| signal(kind).map_err(|error| Error::caused_by(ErrorKind::Io, error));
    let mut term = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let mut running = match app.supervisor() {
        Ok(supervisor) => Running(app, supervisor),
        Err(error) if app.is_dry() => return Err(error),
        Err(error) => {
            app.alert_without_store(&not_supervising("session-warden cannot start.", &error)).await;
            return Err(error);
        }
    };
    let mut news =
        format!("START session-warden {} pid={}", env!("CARGO_PKG_VERSION"), std::process::id());
    loop {
        let Running(app, supervisor) = &running;
        app.log_to((!app.is_dry()).then(|| app.settings.log.clone()), !asked.quiet);
        tracing::info!("{news}");
        let suspect = app.settings.remarks.iter().filter(|remark| remark.is_suspect);
        suspect.for_each(|remark| tracing::warn!("SETTINGS {remark}"));
        daemon::notify_systemd(&env, "READY=1");

        let mut next = None;
        let mut new_program = None;
        let until = async {
            tokio::select! {
                _ = term.recv() => {}
                _ = interrupt.recv() => {}
                () = running.keep_answering_clicks() => {}
                () = running.keep_serving_metrics() => {}
                successor = running.until_changed(&env, &load) => next = Some(successor),
                path = daemon::until_replaced(program.as_ref(), &own) => new_program = Some(path),
            }
        };
        if app.is_dry() {
            supervisor.trial(until).await?
        } else {
            supervisor.run(until).await?
        }
        if let Some(path) = new_program {
            tracing::info!(
                "UPGRADE {} has been replaced, and the new one takes over",
                path.display()
            );
            drop((running, claim));
            // `exec` keeps the process id, so the service manager does not see a restart.
            return Err(Error::io("run", &path, &command_with_own_args(&path).exec()));
        }
        let Some(next) = next else { break };
        running = next;
        news = "RELOAD the settings or the runtimes have changed".into();
    }
    daemon::notify_systemd(&env, "STOPPING=1");
    tracing::info!("STOP");
    Ok(())
}

/// A fingerprint of each of `files` that changes whenever the file does.
fn stamps(files: &[PathBuf]) -> Vec<Option<String>> {
    files.iter().map(|file| files::stamp(file)).collect()
}

impl Running {
    /// Waits until the settings change or a new runtime appears, and returns the rebuilt app and
    /// supervisor. Invalid settings are reported and not used. Meanwhile it notifies the systemd
    /// watchdog, or alerts if supervision has stalled.
    async fn until_changed(&self, env: &Env, load: impl Fn() -> Result<App>) -> Self {
        let Self(app, supervisor) = self;
        let files = [&app.settings.files[..], &[app.folders.prices_file()]].concat();
        let started = Instant::now();
        let mut tick = 0;
        let mut told = None;
        let pace = daemon::watchdog_pace(env)
            .map_or(SLOW_TICKS, |pace| pace.as_secs().clamp(1, SLOW_TICKS));
        let mut last_seen = stamps(&files);
        let mut tried = (last_seen.clone(), ids(supervisor.runtimes()));
        loop {
            let mut found = tried.1.clone();
            if tick % SLOW_TICKS == 0 {
                // Only add runtimes. One that has disappeared stays in the supervisor, so that its
                // absence is reported.
                found.extend(ids(&app.runtimes()).into_iter().filter(|id| !tried.1.contains(id)));
            }
            if tick % pace == 0 {
                match self.stall_message(started) {
                    None => daemon::notify_systemd(env, "WATCHDOG=1"),
                    // Alert directly, because the doctor and the outbox need the store, which may
                    // be what is broken.
                    Some(why) if told.is_none_or(|at: Instant| at.elapsed() > HOUR) => {
                        told = Some(Instant::now());
                        app.alert_without_store(&not_supervising("session-warden is stuck.", &why))
                            .await;
                    }
                    Some(_) => {}
                }
            }
            tokio::time::sleep(TICK).await;
            tick += 1;
            // An editor may truncate a file before it writes it, so wait until the files have been
            // unchanged for a tick.
            let seen = stamps(&files);
            if std::mem::replace(&mut last_seen, seen.clone()) != seen
                || tried == (seen.clone(), found.clone())
            {
                continue;
            }
            tried = (seen, found);
            let built = load().and_then(|app| {
                Ok(Self(app.clone(), app.ensure_runtime().and_then(|()| app.supervisor())?))
            });
            let error = match built {
                Ok(successor) => return successor,
                Err(error) => error,
            };
            let text =
                AlertText::new("The new settings cannot be used.", "We go on with the old ones.")
                    .to_run("Correct them. To see what is wrong, run:", "session-warden config")
                    .detail(&error)
                    .to_string();
            let raised = async {
                (!app.is_dry()).then_some(())?;
                supervisor.raise("fault", &error.to_string(), &text, HOUR).await.ok()
            };
            raised.await.unwrap_or_else(|| tracing::error!("ERROR {text}"));
        }
    }

    /// Answers clicks on the Discord review cards, if session-warden's own bot posts them. It never
    /// returns, because an error from Discord should raise an alert and not stop supervision.
    async fn keep_answering_clicks(&self) {
        let Self(app, supervisor) = self;
        if let Some(bot) = app.own_bot().filter(|_| !app.is_dry()) {
            let text = AlertText::new(
                "The buttons on the skills' cards in Discord do not work.",
                "All else goes on as usual.",
            )
            .to_run(
                "Until that is fixed, review the skills in a terminal:",
                "session-warden skills",
            )
            .detail(app.serve_clicks(bot, supervisor).await)
            .to_string();
            let raised =
                supervisor.raise("fault", "cards", &text, Duration::from_secs(86_400)).await;
            raised.unwrap_or_else(|_| tracing::error!("ERROR {text}"));
        }
        std::future::pending().await
    }

    /// Serves the Prometheus metrics, if an address is configured. It never returns: if it cannot
    /// listen, it raises an alert and tries again every 30 seconds.
    async fn keep_serving_metrics(&self) {
        let Self(app, supervisor) = self;
        let listen = &app.settings.config.fleet.metrics_listen;
        while let Some(address) = warden_config::address(listen).filter(|_| !app.is_dry()) {
            let text =
                AlertText::new("The metrics are not served.", "We try again every 30 seconds.")
                    .to_run(
                        "Free their address, or choose another:",
                        "session-warden config set metrics_listen PORT",
                    )
                    .detail(metrics::serve(address, app.setup(), supervisor.clone()).await)
                    .to_string();
            let raised =
                supervisor.raise("fault", "metrics", &text, Duration::from_secs(86_400)).await;
            raised.unwrap_or_else(|_| tracing::error!("ERROR {text}"));
            tokio::time::sleep(Duration::from_secs(30)).await;
        }
        std::future::pending().await
    }

    /// Returns a message if the pass loop or the stall reaper has not run for too long, or if the
    /// store cannot say when they ran.
    fn stall_message(&self, started: Instant) -> Option<String> {
        let limit = LONGEST_PASS.max(self.1.settings().poll_interval * 3);
        if self.0.is_dry() || started.elapsed() < limit {
            return None;
        }
        let is_recent = |since: Option<Duration>| since.is_some_and(|since| since < limit);
        match self.1.condition() {
            Ok(now) if is_recent(now.since_scan) && is_recent(now.since_reap) => None,
            Ok(_) => Some(format!(
                "no scan has begun for {}. See `session-warden doctor`",
                roughly(limit)
            )),
            Err(fault) => Some(fault.to_string()),
        }
    }
}

fn ids(runtimes: &[std::sync::Arc<dyn warden_core::Runtime>]) -> Vec<RuntimeId> {
    runtimes.iter().map(|runtime| runtime.id().clone()).collect()
}

/// The text of the alert that nothing is supervised.
fn not_supervising(happened: &str, why: impl std::fmt::Display) -> String {
    let text = AlertText::new(happened, "Your agents go on, but we are not looking after them.");
    text.to_run("Look for the cause:", "session-warden doctor").detail(why).into()
}
