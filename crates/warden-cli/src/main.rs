//! The `session-warden` command. It parses, wires and prints; the libraries do the work.

mod app;
mod args;
mod commands;
mod demo;
mod guard;
mod input;
mod inside;
mod learning;
mod logging;
mod output;
mod period;
mod progress;
mod runtimes;
mod services;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use args::{Args, Command, MemoryAction, NotifyAction};
use clap::FromArgMatches;
use output::{Done, Failure};
use warden_core::Env;

fn main() -> ExitCode {
    let arguments = arguments();
    let mut words = arguments.iter().skip(1).filter(|word| *word != "--json").cloned();
    let command = words.next().unwrap_or_default();
    if command == "hermes-hook" {
        return hermes_hook(words.next().unwrap_or_default().into());
    }
    let unicode =
        |(name, value): (OsString, OsString)| name.into_string().ok().zip(value.into_string().ok());
    let env: Env = std::env::vars_os().filter_map(unicode).collect();
    if let Some(name @ ("statusline" | "hook")) = command.to_str()
        && !arguments.iter().any(|word| word == "--help" || word == "-h")
    {
        inside::run(name, &arguments, env);
        return ExitCode::SUCCESS;
    }
    // No flag's name has a space in it, so such a fact or question is no flag. A space in front keeps
    // clap from taking it for one.
    let flags = "next objective since project agent channel runtime open";
    let is_flag = |word: &str| flags.split(' ').any(|flag| word.starts_with(&format!("--{flag}=")));
    let as_fact =
        |word: OsString| match word.to_str().filter(|_| command == "note" || command == "recall") {
            Some(fact) if fact.starts_with('-') && fact.contains(' ') && !is_flag(fact) => {
                format!(" {fact}").into()
            }
            _ => word,
        };
    let args = match parse(arguments.iter().cloned().map(as_fact)) {
        Ok(args) => args,
        Err(error) => {
            let _ = error.print();
            return ExitCode::from(match command.to_str() {
                _ if !error.use_stderr() => 0,
                Some("health") => commands::health::NO_ANSWER,
                Some("model-switch" | "modelswitch") => 2,
                Some(name) if commands::learn::SCRIPTS.contains(&name) => 2,
                // Exit 2, which clap would use, means "not now" in `rotate`.
                _ => 1,
            });
        }
    };
    dispatch(args, env).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Args, clap::Error> {
    Args::from_arg_matches(&args::help::command().try_get_matches_from(arguments)?)
}

/// The command line. Through a link with the name of one of the bash tool's scripts, that is the command.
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

/// It runs in every turn of Hermes, so it reads no settings, and never fails.
fn hermes_hook(folder: std::path::PathBuf) -> ExitCode {
    let payload = input::read_at_most(input::LONGEST_CONVERSATION).unwrap_or_default();
    let hermes = adapter_hermes::Hermes::new(adapter_hermes::Home::at(folder, &Env::default()));
    let _ = writeln!(std::io::stdout(), "{}", hermes.answer_hook(&payload));
    ExitCode::SUCCESS
}

fn dispatch(Args { command, json, .. }: Args, env: Env) -> Done {
    use commands::*;
    // Backup scripts use this name too, and theirs must not stop a scan.
    let needs_it = matches!(command, Some(Command::Memory { .. } | Command::Config { .. }));
    let env = if needs_it { env } else { env.without("KEEP_DAYS") };
    let app = || app::App::load(env.clone());
    let in_project = || claude::load(env.clone());
    match command {
        None => Ok(args::help::command().print_help()?),
        Some(Command::Completions { shell }) => manuals::completions(shell),
        Some(Command::Man { out }) => manuals::man(out.as_deref()),
        Some(Command::Learn(command)) => learn::run(app()?, command, json),
        Some(Command::Fleet(command)) => fleet::run(env.clone(), command, json),
        Some(Command::Version) => version(json),
        Some(Command::Extract { file, handoff }) => extract::run(&file, handoff, json),
        Some(Command::Config { action }) => config::run(&env, action, json),
        Some(Command::Demo { dir }) => block_on(demo::run(dir, &env)),
        Some(Command::Status { agent, all }) => {
            block_on(status::run(app()?.only(agent), all, json))
        }
        Some(Command::Scan(pass)) => {
            block_on(scan::run(app()?.only(pass.agent).dry(pass.dry_run), false, json))
        }
        Some(Command::ReapStalls(pass)) => {
            block_on(scan::run(app()?.only(pass.agent).dry(pass.dry_run), true, json))
        }
        Some(Command::Statusline { .. } | Command::Hook { .. }) => Ok(()),
        Some(Command::Walls(which)) => claude::walls::walls(&in_project()?, &which, json),
        Some(Command::Wait) => claude::walls::wait(&app()?, json),
        Some(Command::Seal { which, reason }) => {
            claude::handoffs::seal(&in_project()?, &which, &reason, json)
        }
        Some(Command::Keep { which, off }) => claude::keep(&app()?, &which, !off, json),
        Some(Command::Reap(asked)) => {
            block_on(claude::reap::run(app()?.dry(asked.dry_run), asked, json))
        }
        Some(Command::Init { dry_run }) => claude::init(&app()?.dry(dry_run), json),
        Some(Command::Checkpoint) => block_on(claude::checkpoint(&app()?, json)),
        Some(Command::Mcp) => block_on(claude::mcp(app::App::load_anyhow(env.clone())?)),
        Some(Command::Doctor(asked)) if asked.resume || asked.cold => block_on(
            claude::readiness::run(app()?.dry(asked.dry_run), &asked.which, asked.cold, json),
        ),
        Some(Command::Doctor(asked)) => block_on(doctor::run(app(), &asked, json)),
        Some(Command::Jobs { action }) => jobs::run(&app()?, action, json),
        Some(Command::Oversee(asked)) => block_on(oversee::run(app()?, asked, json)),
        Some(Command::Notify { action: NotifyAction::Test }) => {
            block_on(upkeep::notify_test(&app()?, json))
        }
        Some(Command::Cleanup { dry_run }) => block_on(upkeep::cleanup(&app()?.dry(dry_run), json)),
        Some(Command::ContextSync) => block_on(upkeep::context_sync(&app()?, json)),
        Some(Command::Meter) => upkeep::meter(&app()?, json),
        Some(Command::CheckBudget(asked)) => block_on(pause::check(app()?, asked, json)),
        Some(Command::Migrate(asked)) => block_on(migrate::run(env.clone(), &asked, json)),
        Some(Command::Rotate(rotation)) => {
            block_on(rotate::run(app()?.dry(rotation.dry_run), rotation, json))
        }
        Some(Command::Handoff(asked)) => {
            block_on(handoff::run(app()?.dry(asked.dry_run), asked, json))
        }
        Some(Command::ModelSwitch(asked)) => {
            block_on(handoff::switch(app()?.dry(asked.dry_run), asked, json))
        }
        Some(Command::Health(asked)) => block_on(health::run(app(), asked, json)),
        Some(Command::Burn(asked)) => burn::run(&app()?, &asked, json),
        Some(Command::Calibrate { diagnose }) => calibrate::run(&app()?, diagnose, json),
        Some(Command::Pause(asked)) => {
            block_on(pause::pause(app()?.dry(asked.dry_run), asked, json))
        }
        Some(Command::Resume { agent: None, which, dry_run, .. }) => {
            claude::handoffs::resume(&app()?.dry(dry_run), &which, json)
        }
        Some(Command::Resume { agent: Some(agent), runtime, dry_run, .. }) => block_on(
            pause::resume(app()?.dry(dry_run), pause::Asked { agent, runtime, dry_run }, json),
        ),
        Some(Command::Note { facts, agent, intent }) => {
            notes::add(&app()?, facts, agent.as_deref(), &intent, json)
        }
        Some(Command::Rules(asked)) => block_on(rules::run(app()?, asked, json)),
        Some(Command::Memory { action: MemoryAction::Rotate { agent, dry_run } }) => {
            notes::rotate(&app()?.dry(dry_run), agent.as_deref(), json)
        }
        Some(Command::Run(asked)) => {
            run::with_a_small_heap(&env);
            block_on(run::run(env.clone(), asked))
        }
        Some(Command::History { agent, limit }) => {
            history::list(&app()?, agent.as_deref(), limit, json)
        }
        Some(Command::Restore { which, paths, to })
            if !paths.is_empty() || warden_guard::Guard::is_checkpoint_name(&which) =>
        {
            claude::handoffs::restore(&app()?, &which, &paths, to.as_deref(), json)
        }
        Some(Command::Restore { which, to, .. }) => {
            history::restore(&app()?, &which, to.as_deref(), json)
        }
        Some(Command::Undo { which, channel, dry_run }) => {
            block_on(undo::run(app()?.dry(dry_run), which, channel, json))
        }
        Some(Command::Forget(asked)) => {
            block_on(forget::run(app()?.dry(asked.dry_run), asked, json))
        }
        Some(Command::Logs { lines, follow }) => logs::run(&app()?, lines, follow, json),
        Some(Command::Install(wiring)) => {
            block_on(install::run(&app()?, install::Direction::In, &wiring, json))
        }
        Some(Command::Uninstall(wiring)) => block_on(install::run(
            &app::App::load_anyhow(env.clone())?,
            install::Direction::Out,
            &wiring,
            json,
        )),
    }
}

/// Only the commands that need a tokio runtime pay for starting one.
fn block_on(command: impl Future<Output = Done>) -> Done {
    on_a_runtime(std::pin::pin!(command))
}

/// It is not generic, so that it is compiled once.
fn on_a_runtime(command: std::pin::Pin<&mut dyn Future<Output = Done>>) -> Done {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let done = runtime.block_on(command);
    // A worker that is deep in a huge transcript must not hold up a stop.
    runtime.shutdown_timeout(std::time::Duration::from_secs(1));
    done
}
