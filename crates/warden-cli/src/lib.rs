//! The `session-warden` command line, as a library: it parses the arguments, calls the command and
//! prints the result.
//!
//! To build the whole program with a runtime of your own in it, add that runtime's
//! [`RuntimeKind`] in your `main`:
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use warden_core::{Discovery, KindInfo, Runtime, RuntimeKind};
//! # struct MyKind;
//! # impl RuntimeKind for MyKind {
//! #     fn info(&self) -> KindInfo { KindInfo::new("mine", "Mine") }
//! #     fn discover(&self, _: &Discovery) -> Vec<Arc<dyn Runtime>> { Vec::new() }
//! # }
//! fn main() -> std::process::ExitCode {
//!     warden_cli::Cli::new().runtime(MyKind).run()
//! }
//! ```

mod args;
mod commands;
mod dispatch;
mod executor;
mod input;
mod output;
mod progress;

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};
use warden_app::Frontend;
use warden_core::{Env, HookCommand, Result, RuntimeKind};

use crate::args::Args;
use crate::commands::fleet::ChannelHealer;
use crate::output::Failure;
use crate::progress::ProgressBar;

/// The `session-warden` command-line program, with the kinds of runtime that it supervises.
pub struct Cli {
    kinds: Vec<&'static dyn RuntimeKind>,
}

impl Default for Cli {
    fn default() -> Self {
        Self::new()
    }
}

impl Cli {
    /// Creates the program with all the built-in kinds of runtime.
    pub fn new() -> Self {
        // The order matters: a gateway must be discovered before the runtimes that it can run.
        Self { kinds: Vec::new() }
            .runtime(adapter_openclaw::OpenClawKind)
            .runtime(adapter_hermes::HermesKind)
            .runtime(adapter_standalone::ClaudeCodeKind)
            .runtime(adapter_codex::CodexKind)
            .runtime(adapter_gemini::GeminiKind)
            .runtime(adapter_opencode::OpenCodeKind)
    }

    /// Adds a kind of runtime.
    #[must_use]
    pub fn runtime(mut self, kind: impl RuntimeKind + 'static) -> Self {
        self.kinds.push(Box::leak(Box::new(kind)));
        self
    }

    /// Parses this process's arguments, runs the command that they name, and returns the exit code.
    pub fn run(self) -> ExitCode {
        let frontend = self.into_frontend();
        let arguments = arguments();
        let mut words = arguments.iter().skip(1).filter(|word| *word != "--json").cloned();
        let command = words.next().unwrap_or_default();
        let command = command.to_str().unwrap_or_default();
        let unicode = |(name, value): (OsString, OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let env: Env = std::env::vars_os().filter_map(unicode).collect();
        let wants_help = arguments.iter().any(|word| word == "--help" || word == "-h");
        if let Some((kind, hook)) = frontend.hook_named(command).filter(|_| !wants_help) {
            return run_hook(&frontend, kind, hook, &words.collect::<Vec<_>>(), env);
        }
        match parse(&frontend, command, &arguments) {
            Ok(args) => dispatch::dispatch(&frontend, args, env)
                .map_or_else(Failure::report, |()| ExitCode::SUCCESS),
            Err(error) => {
                let _ = error.print();
                ExitCode::from(if error.use_stderr() { usage_error_code(command) } else { 0 })
            }
        }
    }

    fn into_frontend(self) -> Frontend {
        Frontend {
            kinds: self.kinds.into(),
            commands: || {
                Args::command().get_subcommands().map(|command| command.get_name().into()).collect()
            },
            warn: output::warn,
            echo: |line| _ = writeln!(io::stderr(), "{line}"),
            progress_bar: || {
                let mut bar = ProgressBar::new();
                Box::new(move |progress| bar.show(progress))
            },
            add_jobs: |app, builder| builder.job(ChannelHealer::new(app.clone())),
        }
    }
}

/// Answers a hook call. A hook runs inside a session's turn, so this skips the argument parser and
/// exits with 0 whatever goes wrong.
fn run_hook(
    frontend: &Frontend,
    kind: &dyn RuntimeKind,
    hook: HookCommand,
    arguments: &[OsString],
    env: Env,
) -> ExitCode {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    let input = (!io::stdin().is_terminal()).then(|| input::read_at_most(hook.input_limit).ok());
    let input = input.flatten().unwrap_or_default();
    let text = warden_app::hook::answer(frontend, kind, hook.name, arguments, env, &input);
    if !text.is_empty() {
        let _ = io::stdout().write_all((text + "\n").as_bytes());
    }
    ExitCode::SUCCESS
}

fn parse(frontend: &Frontend, command: &str, arguments: &[OsString]) -> Result<Args, clap::Error> {
    // Text for `note` or `recall` may start with `-`. If it also contains a space it cannot be a
    // flag's name, so put a space in front to stop clap from parsing it as a flag.
    let flags = "next objective since project agent channel runtime open";
    let is_flag = |word: &str| flags.split(' ').any(|flag| word.starts_with(&format!("--{flag}=")));
    let as_fact =
        |word: OsString| match word.to_str().filter(|_| command == "note" || command == "recall") {
            Some(fact) if fact.starts_with('-') && fact.contains(' ') && !is_flag(fact) => {
                format!(" {fact}").into()
            }
            _ => word,
        };
    let arguments = arguments.iter().cloned().map(as_fact);
    Args::from_arg_matches(&args::help::pages(frontend).try_get_matches_from(arguments)?)
}

fn usage_error_code(command: &str) -> u8 {
    match command {
        "health" => commands::health::HEALTH_ERROR_CODE,
        "model-switch" | "modelswitch" => 2,
        _ if commands::learn::SCRIPTS.contains(&command) => 2,
        // clap would exit with 2, but for `rotate` that code means "try again later".
        _ => 1,
    }
}

/// This process's arguments. If the program was started through a link that is named after one of
/// the bash tool's scripts, the matching subcommand is inserted.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let called = arguments.first().and_then(|path| std::path::Path::new(path).file_name());
    if let Some(script) = warden_ops::bash::SCRIPTS
        .iter()
        .find(|script| called.is_some_and(|name| name == script.name))
    {
        arguments.splice(..1, ["session-warden".into(), script.command.into()]);
    }
    arguments
}
