//! Runs the command that the parsed arguments name, loading the settings if it needs them.

use warden_app::commands::install::Direction;
use warden_app::{App, Frontend, here};
use warden_core::Env;

use crate::args::{Args, Command, manuals};
use crate::commands::notes::MemoryAction;
use crate::commands::upkeep::NotifyAction;
use crate::commands::*;
use crate::executor::block_on;
use crate::output::Done;

pub fn dispatch(frontend: &Frontend, Args { command, json, .. }: Args, env: Env) -> Done {
    // Backup scripts also set `KEEP_DAYS`, and a value that is invalid here must not stop a scan.
    // So only the commands that need the variable see it.
    let needs_it = matches!(command, Some(Command::Memory { .. } | Command::Config { .. }));
    let env = if needs_it { env } else { env.without("KEEP_DAYS") };
    let app = || App::load(frontend, env.clone());
    let in_project = || App::load_in(frontend, env.clone(), Some(&here()?));
    let Some(command) = command else { return block_on(overview::run(frontend, env, json)) };
    match command {
        Command::Completions { shell } => manuals::completions(frontend, shell),
        Command::Man { out } => manuals::man(frontend, out.as_deref()),
        Command::Learn(command) => learn::run(app()?, command, json),
        Command::Fleet(command) => fleet::run(app, command, json),
        Command::Version => version(json),
        Command::Extract { file, handoff } => extract::run(frontend, &file, handoff, json),
        Command::Config { action } => config::run(frontend, &env, action, json),
        Command::Demo { dir } => demo::run(frontend, dir, &env),
        Command::Status { agent, all } => block_on(status::run(app()?.only(agent), all, json)),
        Command::Scan(pass) => {
            block_on(scan::run(app()?.only(pass.agent).dry(pass.dry_run), false, json))
        }
        Command::ReapStalls(pass) => {
            block_on(scan::run(app()?.only(pass.agent).dry(pass.dry_run), true, json))
        }
        Command::Statusline { .. } | Command::Hook { .. } => Ok(()),
        Command::FinishReboot { session } => Ok(app()?.own_guard().finish_reboot(&session)?),
        Command::Walls(which) => own::walls::walls(&in_project()?, &which, json),
        Command::Wait => own::walls::wait(&app()?, json),
        Command::Seal { which, reason } => {
            own::handoffs::seal(&in_project()?, &which, &reason, json)
        }
        Command::Keep { which, off } => own::keep(&app()?, &which, !off, json),
        Command::Reap(asked) => block_on(own::reap::run(app()?.dry(asked.dry_run), asked, json)),
        Command::Init { dry_run } => own::init(&app()?.dry(dry_run), json),
        Command::Checkpoint => block_on(own::checkpoint(&app()?, json)),
        Command::Mcp => block_on(own::mcp(App::load_anyhow(frontend, env.clone())?)),
        Command::Doctor(asked) if asked.resume || asked.cold => {
            block_on(own::readiness::run(app()?.dry(asked.dry_run), &asked.which, asked.cold, json))
        }
        Command::Doctor(asked) => block_on(doctor::run(app(), &asked, json)),
        Command::Jobs { action } => jobs::run(&app()?, action, json),
        Command::Oversee(asked) => block_on(oversee::run(app()?, asked, json)),
        Command::Notify { action: NotifyAction::Test } => {
            block_on(upkeep::notify_test(&app()?, json))
        }
        Command::Cleanup { dry_run } => block_on(upkeep::cleanup(&app()?.dry(dry_run), json)),
        Command::ContextSync => block_on(upkeep::context_sync(&app()?, json)),
        Command::Meter => upkeep::meter(&app()?, json),
        Command::CheckBudget(asked) => block_on(pause::check(app()?, asked, json)),
        Command::Chat(asked) => block_on(chat::run(app()?, asked, json)),
        Command::Migrate(asked) => block_on(migrate::run(frontend, env.clone(), &asked, json)),
        Command::Rotate(rotation) => {
            block_on(rotate::run(app()?.dry(rotation.dry_run), rotation, json))
        }
        Command::Handoff(asked) => block_on(handoff::run(app()?.dry(asked.dry_run), asked, json)),
        Command::ModelSwitch(asked) => {
            block_on(handoff::switch(app()?.dry(asked.dry_run), asked, json))
        }
        Command::Health(asked) => block_on(health::run(app(), asked, json)),
        Command::Burn(asked) => burn::run(&app()?, asked, json),
        Command::Calibrate { diagnose } => calibrate::run(&app()?, diagnose, json),
        Command::Pause(asked) => block_on(pause::pause(app()?.dry(asked.dry_run), asked, json)),
        Command::Continue(asked) => own::continuing::run(&app()?.dry(asked.dry_run), &asked, json),
        Command::Resume { list: true, .. } => own::resume::list(&app()?, json),
        Command::Resume { agent: None, which, as_agent, dry_run, .. } => {
            own::resume::run(&app()?.dry(dry_run), &which, as_agent, json)
        }
        Command::Resume { agent: Some(agent), runtime, dry_run, .. } => block_on(pause::resume(
            app()?.dry(dry_run),
            pause::Asked { agent, runtime, dry_run },
            json,
        )),
        Command::Note { facts, agent, intent } => {
            notes::add(&app()?, facts, agent.as_deref(), &intent, json)
        }
        Command::Rules(asked) => block_on(rules::run(app()?, asked, json)),
        Command::Memory { action: MemoryAction::Rotate { agent, dry_run } } => {
            notes::rotate(&app()?.dry(dry_run), agent.as_deref(), json)
        }
        Command::Run(asked) => run::run(frontend, env.clone(), asked),
        Command::History { agent, limit } => history::list(&app()?, agent.as_deref(), limit, json),
        Command::Restore { which, paths, to }
            if !paths.is_empty() || warden_guard::Guard::is_checkpoint_name(&which) =>
        {
            own::handoffs::restore(&app()?, &which, &paths, to.as_deref(), json)
        }
        Command::Restore { which, to, .. } => {
            history::restore(&app()?, &which, to.as_deref(), json)
        }
        Command::Undo { which, channel, dry_run } => {
            block_on(undo::run(app()?.dry(dry_run), which, channel, json))
        }
        Command::Forget(asked) => block_on(forget::run(app()?.dry(asked.dry_run), asked, json)),
        Command::Logs { lines, follow } => logs::run(&app()?, lines, follow, json),
        Command::Install(wiring) => block_on(install::run(app()?, Direction::In, &wiring, json)),
        Command::Uninstall(wiring) => block_on(install::run(
            App::load_anyhow(frontend, env.clone())?,
            Direction::Out,
            &wiring,
            json,
        )),
    }
}
