//! The MCP server. Each tool runs a session-warden command as a child process, so a tool and its
//! command cannot behave differently.

use std::path::PathBuf;
use std::time::Duration;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{CallToolResult, ContentBlock};
use rmcp::{ServiceExt, schemars, tool, tool_handler, tool_router};
use serde::Deserialize;
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Command, files};

use crate::Guard;

/// The environment variable that tells a command that an agent will read its output.
pub const AGENT_VARIABLE: &str = "SESSION_WARDEN_FOR_AN_AGENT";

const DEADLINE: Duration = Duration::from_secs(120);

#[derive(Clone)]
struct Server {
    guard: Guard,
    program: PathBuf,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Note {
    /// The one step to take next.
    next: Option<String>,
    /// What would finish the work.
    objective: Option<String>,
    /// The id of an open item of the handoff that is done, such as o-1a2b3c4d.
    done: Option<String>,
    /// A fact for today's notes.
    fact: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Handoff {
    /// Seal this session's handoff, and do not load another's.
    seal: Option<bool>,
    /// The session whose handoff to load, if not the last one.
    session: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Burn {
    /// How far back to look, such as 5h, 7d or all.
    window: Option<String>,
    /// One of session, agent, model, project, day, week and month.
    by: Option<String>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Recall {
    /// What to look for, in plain words.
    query: Option<String>,
    /// The id of a hit, to read the talk around it instead.
    open: Option<String>,
}

#[tool_router]
impl Server {
    #[tool(description = "How near the context, 5-hour and weekly limits are, in time")]
    async fn status(&self) -> CallToolResult {
        self.run("walls", [], None).await
    }

    #[tool(
        description = "Load the last handoff of this branch, checked against the files; or save this session's"
    )]
    async fn handoff(&self, Parameters(asked): Parameters<Handoff>) -> CallToolResult {
        let command = if asked.seal == Some(true) { "seal" } else { "resume --as-agent" };
        self.run(command, [("session", asked.session)], None).await
    }

    #[tool(
        description = "Write down the next action or the goal for the handoff, an item of it that is done, or a fact for the daily notes"
    )]
    async fn note(&self, Parameters(asked): Parameters<Note>) -> CallToolResult {
        let flags = [("next", asked.next), ("objective", asked.objective), ("done", asked.done)];
        self.run("note", flags, asked.fact).await
    }

    #[tool(
        description = "Search all that was said in this project's sessions, the earlier ones too"
    )]
    async fn recall(&self, Parameters(asked): Parameters<Recall>) -> CallToolResult {
        let wanted = match asked.open {
            Some(id) => vec![format!("--open={id}")],
            None => vec![
                "--".into(),
                warden_core::text::one_line(&asked.query.unwrap_or_default(), 2000),
            ],
        };
        self.start([vec!["recall".into(), "--as-agent".into()], wanted].concat(), None).await
    }

    #[tool(description = "What consumed tokens, biggest first, and what that costs")]
    async fn burn(&self, Parameters(asked): Parameters<Burn>) -> CallToolResult {
        self.run("burn", [("window", asked.window), ("by", asked.by)], None).await
    }
}

#[tool_handler(name = "session-warden")]
impl rmcp::ServerHandler for Server {}

impl Server {
    async fn run<const N: usize>(
        &self,
        command: &str,
        flags: [(&str, Option<String>); N],
        input: Option<String>,
    ) -> CallToolResult {
        let flags =
            flags.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let words = command
            .split(' ')
            .map(str::to_owned)
            .chain(flags)
            .chain(input.as_ref().map(|_| "-".into()));
        self.start(words.collect(), input).await
    }

    async fn start(&self, words: Vec<String>, input: Option<String>) -> CallToolResult {
        // This server keeps running across a `/clear`, so the session id in its environment may be
        // stale. The hooks keep the current id in the process file.
        let parent = std::os::unix::process::parent_id().to_string();
        let link =
            self.guard.process_file(self.guard.sessions.calling_process().unwrap_or(&parent));
        let session = files::read_text(&link).ok().flatten().into_iter();
        let env = session.fold(self.guard.env.clone().with(AGENT_VARIABLE, "1"), |env, id| {
            env.with(self.guard.sessions.session_variable(), id)
        });
        let child = Command::new(&self.program, &env).args(words).input(input.unwrap_or_default());
        match child.run(DEADLINE).await {
            Ok(output) if output.status.success() => {
                CallToolResult::success(vec![ContentBlock::text(output.stdout)])
            }
            Ok(output) => CallToolResult::error(vec![ContentBlock::text(output.stderr)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        }
    }
}

/// Serves MCP on standard input and output until the client disconnects. `program` is the
/// session-warden executable that the tools run.
pub async fn serve(guard: Guard, program: PathBuf) -> Result<()> {
    let failed = |error: &dyn std::fmt::Display| Error::new(ErrorKind::Io, format!("MCP: {error}"));
    let running = Server { guard, program }.serve((tokio::io::stdin(), tokio::io::stdout())).await;
    running
        .map_err(|error| failed(&error))?
        .waiting()
        .await
        .map(drop)
        .map_err(|error| failed(&error))
}
