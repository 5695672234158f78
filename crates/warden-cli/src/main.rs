//! The `session-warden` command. It parses, wires and prints; the libraries do the work.

mod app;
mod args;
mod commands;
mod demo;
mod logging;
mod output;

use std::process::ExitCode;

use args::{Args, Command};
use clap::{CommandFactory, Parser};
use output::{Done, Failure};
use warden_core::Env;

fn main() -> ExitCode {
    let args = match Args::try_parse() {
        Ok(args) => args,
        Err(error) => {
            let _ = error.print();
            // Exit 2, which clap would use, means "not now" in `rotate`.
            return ExitCode::from(u8::from(error.use_stderr()));
        }
    };
    let unicode = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    let env: Env = std::env::vars_os().filter_map(unicode).collect();
    dispatch(args, env).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn dispatch(Args { command, json, .. }: Args, env: Env) -> Done {
    use commands::*;
    let app = || app::App::load(env.clone());
    match command {
        None => Ok(Args::command().print_help()?),
        Some(Command::Version) => version(json),
        Some(Command::Extract { file, handoff }) => extract::run(&file, handoff, json),
        Some(Command::Config { action }) => config::run(&env, action, json),
        Some(Command::Demo { dir }) => block_on(demo::run(dir)),
        Some(Command::Status { agent, all }) => {
            block_on(status::run(app()?.only(agent), all, json))
        }
        Some(Command::Scan { dry_run, agent }) => {
            block_on(scan::run(app()?.only(agent).dry(dry_run), json))
        }
        Some(Command::Rotate(rotation)) => {
            block_on(rotate::run(app()?.dry(rotation.dry_run), rotation, json))
        }
        Some(Command::Run { dry_run }) => block_on(run::run(app()?.dry(dry_run))),
        Some(Command::History { agent, limit }) => {
            history::list(&app()?, agent.as_deref(), limit, json)
        }
        Some(Command::Restore { which, to }) => {
            history::restore(&app()?, &which, to.as_deref(), json)
        }
        Some(Command::Logs { lines, follow }) => logs::run(&app()?, lines, follow, json),
        Some(Command::Install(wiring)) => {
            block_on(install::run(&app()?, install::Direction::In, &wiring, json))
        }
        Some(Command::Uninstall(wiring)) => {
            block_on(install::run(&app()?, install::Direction::Out, &wiring, json))
        }
    }
}

/// Only the commands that need a tokio runtime pay for starting one.
fn block_on(command: impl Future<Output = Done>) -> Done {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let done = runtime.block_on(command);
    // A worker that is deep in a huge transcript must not hold up a stop.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    done
}
