//! `continue`: starting a new session, in any tool, with the handoff of the work that was cut off.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use warden_core::text::{one_line, one_of};
use warden_core::time::{after, between, roughly};
use warden_core::{
    Account, Activity, Error, ErrorKind, KindInfo, Result, RuntimeKind, Timestamp, short_channel,
};
use warden_extract::redact;
use warden_guard::{Choice, Guard, Resumption, choose, limit_hit_by};
use warden_host::find_program;

use super::resume::visible_guards;
use crate::app::accounts::Standing;
use crate::{App, here};

/// How long after a limit's stated reset the work goes on. A provider's clock may be behind ours.
const AFTER_RESET: Duration = Duration::from_secs(5);
/// The same for a session that is open in a tool that goes on by itself, to let the tool go first.
/// Claude Code takes about two minutes.
const AFTER_OWN_RETRY: Duration = Duration::from_mins(5);
/// How often the wait looks at the clock and at whether the work has gone on. A machine may sleep.
const LOOK_EVERY: Duration = Duration::from_secs(15);

/// The work to continue, and where it is to go on.
pub struct Continuation {
    /// The handoff, and what has changed since.
    pub work: Resumption,
    /// The guard of the tool and the account of the new session.
    pub target: Guard,
    /// The tool's executable. It may be missing only in a dry run.
    program: Option<PathBuf>,
}

/// The guard of the tool and account that `name` stands for, such as `codex` or `claude:work`.
fn target_named(app: &App, name: &str) -> Result<Guard> {
    let mut all = app.guards_of_all_accounts();
    all.retain(|guard| !guard.kind.program.is_empty());
    let settings = &app.settings.config.kinds;
    // The account that the environment selects can also be named in full.
    let is_named = |guard: &Guard| {
        let first = || kind_of(app, guard)?.accounts(&app.env, settings).into_iter().next();
        let in_full = |account: Account| format!("{}:{}", guard.name(), account.name) == name;
        guard.name() == name || guard.account.is_none() && first().is_some_and(in_full)
    };
    let names: Vec<_> = all.iter().map(Guard::name).collect();
    all.into_iter().find(is_named).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("there is no tool or account {name}"))
            .remedy(format!("Choose {}", one_of(names.iter().map(String::as_str))))
    })
}

fn kind_of(app: &App, guard: &Guard) -> Option<&'static dyn RuntimeKind> {
    app.frontend.kinds.iter().copied().find(|kind| kind.info().id == guard.kind.id)
}

impl Continuation {
    /// Finds the work of the session whose id starts with `prefix`, or else the work that was last
    /// cut off in the current folder. It is to go on in `tool`, or else in its own tool and account.
    pub fn plan(
        app: &App,
        prefix: Option<&str>,
        tool: Option<&str>,
        choice: Choice,
    ) -> Result<Self> {
        let target = tool.map(|name| target_named(app, name)).transpose()?;
        let session =
            prefix.map(|prefix| app.guard_for(Some(prefix))).transpose()?.and_then(|(_, id)| id);
        let is_named = target.is_some() || session.is_some();
        let guards = if is_named { app.guards_in_use() } else { visible_guards(app, false) };
        let work = choose(&guards, session.as_deref(), &here()?, choice, &|problem| {
            app.warn(&problem.message)
        })
        .map_err(|missing| {
            missing.remedy("`session-warden resume --list` shows the sessions for --session")
        })?;
        let target = target.unwrap_or_else(|| work.guard.clone());
        let KindInfo { name, program, .. } = target.kind;
        let plan = Self { program: find_program(program, &app.env), work, target };
        if app.is_dry() {
            return Ok(plan);
        } else if plan.program.is_none() {
            let error = Error::new(
                ErrorKind::NotFound,
                format!("{name} is not installed: `{program}` is not on PATH"),
            );
            return Err(error.remedy("Install it, or choose another tool with --in"));
        } else if !plan.work.folder().is_dir() {
            return Err(Error::new(ErrorKind::NotFound, "the session's folder is gone")
                .at(plan.work.folder()));
        }
        Ok(plan)
    }

    /// A sentence that says which session was taken, and where it goes on.
    pub fn in_words(&self, now: Timestamp) -> String {
        let work = &self.work;
        let title = work.state.as_ref().and_then(|state| state.title.as_deref());
        let title = title.map(|title| format!(" \"{}\"", one_line(&redact(title), 80)));
        let ending = match work.state.as_ref() {
            Some(state) if limit_hit_by(state).is_some() => "was stopped by a limit",
            Some(state) if state.activity == Activity::Running => {
                "is still running, and was last active"
            }
            _ if work.saved.handoff.cut_off.is_some() => "was cut off",
            _ => "was last active",
        };
        format!(
            "The {} session {}{} {ending} {} ago. A new {} session takes over its work, in {}.",
            work.guard.title(),
            short_channel(&work.saved.session, true),
            title.unwrap_or_default(),
            roughly(between(work.saved.handoff.last_at.unwrap_or(work.saved.at), now)),
            self.target.title(),
            work.folder().display(),
        )
    }

    /// Whether the session that a limit stopped is still open, in a tool that goes on by itself when
    /// the limit lifts.
    pub fn goes_on_by_itself(&self) -> bool {
        let Resumption { guard, saved, state, .. } = &self.work;
        state.as_ref().and_then(limit_hit_by).is_some()
            && guard.sessions.waits_for_reset(self.work.folder())
            && guard.sessions.open().iter().any(|open| open.id == saved.session)
    }

    /// When the limit that stopped the work lifts. Fails if no limit did, or if the time is unknown.
    pub fn resets_at(&self) -> Result<Timestamp> {
        let tool = self.work.guard.title();
        let Some(failure) = self.work.state.as_ref().and_then(limit_hit_by) else {
            let error =
                Error::new(ErrorKind::Invalid, format!("no limit has stopped this work in {tool}"));
            return Err(error.remedy("Leave out --after-reset"));
        };
        let of_account = Standing::of(self.work.guard.clone()).stop().and_then(|stop| stop.until);
        failure.clears_at.max(of_account).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("{tool} has not said when its limit resets"))
                .remedy("Run `session-warden continue` once it has, or continue in another tool now with --in")
        })
    }

    /// Waits until the limit has lifted at `resets_at`, and returns the work as it is by then.
    /// Returns the reason instead if the work has gone on meanwhile.
    pub fn after_reset(
        self,
        app: &App,
        resets_at: Timestamp,
    ) -> Result<std::result::Result<Self, String>> {
        let wait = between(
            app.now(),
            after(resets_at, if self.goes_on_by_itself() { AFTER_OWN_RETRY } else { AFTER_RESET }),
        );
        let began = Timestamp::now();
        loop {
            if let Some(why) = self.work.why_already_continued(&app.guards_in_use()) {
                return Ok(Err(why));
            }
            match between(Timestamp::now(), after(began, wait)) {
                Duration::ZERO => break,
                left => std::thread::sleep(left.min(LOOK_EVERY)),
            }
        }
        let fresh = Self::plan(app, Some(&self.work.saved.session), None, Choice::Continue)?;
        Ok(match fresh.work.is_first_to_continue() {
            true => Ok(fresh),
            false => Err("another `continue --after-reset` has continued the work".into()),
        })
    }

    /// The new session's first prompt. Unless this is a dry run, the handoff is stored for it.
    pub fn prompt(&self, app: &App) -> Result<String> {
        self.work.first_prompt(&self.target, app.is_dry())
    }

    /// Replaces this process with the tool, whose first prompt is `prompt`. Without a terminal the
    /// tool runs one turn as a child instead, and its exit code is returned.
    pub fn start(&self, app: &App, prompt: &str, has_terminal: bool) -> Result<u8> {
        let target = &self.target;
        let launch = kind_of(app, target).and_then(|kind| kind.launch(prompt, has_terminal));
        let (launch, program) = launch
            .zip(self.program.as_ref())
            .ok_or_else(|| Error::unsupported("start a session"))?;
        let failed = |error| Error::io("run", program, &error);
        let mut command = std::process::Command::new(std::path::absolute(program).map_err(failed)?);
        // OpenCode takes its folder from `PWD`.
        command
            .args(launch.arguments)
            .current_dir(self.work.folder())
            .env("PWD", self.work.folder());
        // The new session's commands must not pass for those of the session that runs this one.
        for guard in app.guards() {
            command
                .env_remove(guard.sessions.session_variable())
                .env_remove(guard.kind.shell_variable);
        }
        match target.account.as_ref().map(|account| &account.selector) {
            Some(Some(path)) => command.env(target.kind.folder_variable, path),
            Some(None) => command.env_remove(target.kind.folder_variable),
            None => &mut command,
        };
        let Some(input) = launch.input else { return Err(failed(command.exec())) };
        let mut child = command.stdin(Stdio::piped()).spawn().map_err(failed)?;
        // A tool that ends before it has read its prompt says why itself.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let status = child.wait().map_err(failed)?;
        Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
    }
}
