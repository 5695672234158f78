//! Where Claude Code keeps a person's sessions, and what its settings say about them.

use std::path::{Path, PathBuf};
use std::time::Instant;

use adapter_common::{HooksInstaller, TimeLimited};
use warden_core::policy::Limits;
use warden_core::{
    Check, ContextHealth, Cursor, Env, EventSink, HookedSessions, KindSettings, Listing,
    OpenSession, Result, SessionFilter, StatusLineCall, SubagentProgress, Wiring, WiringContext,
};
use warden_extract::{claude, jsonl};
use warden_host::files;
use warden_host::process::ThisMachine;

use super::{compaction, health, status_line};
use crate::config::{self, home, is_set};
use crate::history::provider_in;
use crate::install::{HOOKS, Installer};
use crate::tmux::Pane;
use crate::{Open, Standalone, kind};

/// The environment variables that make Claude Code pay through an API key, a token or a cloud
/// provider. If any is set, it does not use the login's plan.
const NON_PLAN_VARIABLES: [&str; 5] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
];

/// Gives the guard access to Claude Code's sessions and settings. Every hook call creates this
/// value, so it reads no file until a method needs one.
pub struct Sessions {
    pub env: Env,
    pub settings: KindSettings,
}

impl Sessions {
    fn registered(&self) -> Vec<Open> {
        kind::find(&self.env, &self.settings).map(|found| found.open()).unwrap_or_default()
    }

    fn installer(&self, context: &WiringContext) -> Installer {
        Installer {
            env: self.env.clone(),
            editor: HooksInstaller { hooks: HOOKS, context: context.clone() },
        }
    }
}

impl HookedSessions for Sessions {
    fn home(&self) -> PathBuf {
        home(&self.env)
    }

    fn session_variable(&self) -> &'static str {
        kind::SESSION_VARIABLE
    }

    fn calling_process(&self) -> Option<&str> {
        self.env.get("CLAUDE_PID")
    }

    fn open(&self) -> Vec<OpenSession> {
        let describe = |open: Open| {
            let mut session = OpenSession::default();
            session.id = open.id;
            session.pid = open.pid;
            session.start_ticks = open.identity.map(|identity| identity.start_ticks);
            session.started_at = open.started_at;
            session.folder = open.folder;
            session.transcript = open.transcript;
            session.is_at_work = open.is_at_work;
            session
        };
        self.registered().into_iter().map(describe).collect()
    }

    fn detached_in(&self, session: &OpenSession) -> Option<String> {
        Pane::of(session.pid, &ThisMachine, &self.env)?.detached_session().ok()?
    }

    fn can_type(&self) -> bool {
        self.env.get("TMUX_PANE").is_some()
    }

    fn type_clear(&self, session: &str, is_wanted: &(dyn Fn() -> bool + Sync)) -> Result<()> {
        let found = kind::find(&self.env, &self.settings);
        found.map_or(Ok(()), |found| found.clear_once_idle(session, is_wanted))
    }

    fn latest_in(&self, folder: &Path) -> Option<String> {
        let name = claude::project_folder(folder.canonicalize().ok()?.to_str()?);
        let mut paths = files::list(&self.home().join("projects").join(name)).ok()?;
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "jsonl"));
        let newest = paths.into_iter().max_by_key(|path| files::modified(path))?;
        Some(newest.file_stem()?.to_str()?.to_owned())
    }

    fn latest(&self, filter: SessionFilter<'_>, count: usize) -> Listing {
        Standalone::new([self.home().join("projects")], &self.env).latest(filter, count)
    }

    fn find_transcript(&self, session: &str) -> Option<PathBuf> {
        let projects = files::list(&self.home().join("projects")).ok()?.into_iter();
        projects.map(|project| project.join(format!("{session}.jsonl"))).find(|path| path.is_file())
    }

    fn files_of(&self, transcript: &Path) -> Vec<PathBuf> {
        let of_subagents = files::walk(&transcript.with_extension("").join("subagents"), 2);
        let all = [transcript.to_owned()].into_iter().chain(of_subagents);
        all.filter(|path| claude::holds_events(path)).collect()
    }

    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        deadline: Instant,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        files::read_with(path, |file| {
            jsonl::read(TimeLimited::new(file, Some(deadline)), &claude::Transcript, from, sink)
        })
    }

    fn provider(&self, transcript: &Path) -> Option<String> {
        provider_in(transcript)
    }

    fn subagent(&self, call: &StatusLineCall, id: &str) -> Option<SubagentProgress> {
        status_line::subagent(call, id)
    }

    fn compacts_in(&self, folder: &Path) -> bool {
        compaction::is_on(&self.env, &config::layers(&self.env, Some(folder)))
    }

    fn context_limit(&self, folder: Option<&Path>, model: &str, tokens: u64, window: u64) -> u64 {
        compaction::context_limit(
            &self.env,
            &config::layers(&self.env, folder),
            model,
            tokens,
            window,
        )
    }

    fn uses_plan(&self) -> bool {
        !NON_PLAN_VARIABLES.iter().any(|name| is_set(&self.env, name))
    }

    fn waits_for_reset(&self, folder: &Path) -> bool {
        let layers = config::layers(&self.env, Some(folder));
        layers.iter().find_map(|layer| layer["autoContinueAtUsageLimit"].as_bool()).unwrap_or(true)
    }

    fn login_file(&self) -> Option<PathBuf> {
        Some(self.home().join(".credentials.json"))
    }

    fn health(&self, input: &[u8], folder: &Path, limits: &Limits) -> Result<ContextHealth> {
        health::read(input, folder, limits)
    }

    fn wiring(&self, context: &WiringContext) -> Option<Box<dyn Wiring>> {
        Some(Box::new(self.installer(context)))
    }

    fn wire_project(
        &self,
        context: &WiringContext,
        folder: &Path,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        self.installer(context).init(folder, dry_run)
    }

    fn checks(&self, context: &WiringContext, project: Option<&Path>) -> Vec<Check> {
        self.installer(context).check(project, || self.registered())
    }
}
