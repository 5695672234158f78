//! Plans to remove the cron lines, units and plugins that run the bash tool. Any part that
//! session-warden has no command for is left running.

use std::collections::BTreeSet;

use warden_config::Setup;
use warden_config::bash::PLUGINS;
use warden_core::Result;
use warden_supervisor::Supervisor;

use super::{Migration, Step};
use crate::bash::{Scheduled, Starter, replaces};

pub fn scheduled_jobs(schedule: &[Scheduled]) -> Vec<&'static str> {
    let enabled = schedule.iter().filter(|scheduled| scheduled.is_enabled);
    enabled.flat_map(|scheduled| &scheduled.scripts).map(|script| script.command).collect()
}

/// Whether the bash tool's rate guard currently has a provider demoted. Only the bash tool knows
/// which model chains it changed, so it must be the one to restore them.
pub fn has_demoted(setup: &Setup) -> bool {
    let state =
        warden_host::files::read_json(&setup.folders.bash_home.join("state/rate-guard/state.json"));
    state.is_some_and(|state: serde_json::Value| state["active"].is_object())
}

impl Migration {
    pub(super) fn plan_retirement(&mut self, setup: &Setup, schedule: Vec<Scheduled>) {
        let mut lines = Vec::new();
        let mut notes = BTreeSet::new();
        for scheduled in schedule {
            let lacking =
                scheduled.scripts.iter().find(|script| !setup.has_command(script.command));
            match (replaces(setup, &scheduled), scheduled.starter) {
                (true, Starter::CronLine(line)) => lines.push(line),
                (true, Starter::Files(files)) => {
                    let running = files.iter().filter(|_| scheduled.is_enabled);
                    let with = |ending: &str| {
                        running
                            .clone()
                            .find(|path| path.extension().is_some_and(|own| own == ending))
                    };
                    let unit = with("timer").or(with("service")).and_then(|path| path.file_name());
                    self.steps
                        .extend(unit.map(|name| Step::StopUnit(name.to_string_lossy().into())));
                    self.steps.extend(with("plist").cloned().map(Step::Unload));
                    self.steps.extend(files.into_iter().map(Step::Retire));
                }
                _ if !scheduled.is_enabled => {}
                (_, starter) => {
                    notes.insert(match (lacking, starter) {
                        (Some(script), _) => format!("{} stays scheduled", script.name),
                        (_, Starter::CronLine(line)) => format!(
                            "this stays, because it also does something else: {}",
                            String::from_utf8_lossy(&line)
                        ),
                        (_, Starter::Files(files)) => {
                            format!(
                                "{} stays, because it also does something else",
                                files[0].display()
                            )
                        }
                    });
                }
            }
        }
        self.notes.extend(notes);
        self.steps.extend((!lines.is_empty()).then_some(Step::DropCronLines(lines)));
    }

    pub(super) fn plan_plugins(&mut self, setup: &Setup, supervisor: &Supervisor) -> Result<()> {
        for runtime in supervisor.runtimes() {
            let Some(wiring) = runtime.wiring() else { continue };
            for (id, command, setting) in PLUGINS {
                match (wiring.switch_plugin(id, false, true)?, setup.has_command(command)) {
                    (false, _) => {}
                    (true, true) => {
                        self.steps.push(Step::DisablePlugin(runtime.id().clone(), id));
                        self.notes.extend(setting.map(|setting| {
                            format!("to have our plugin do the work of {id}, set {setting}")
                        }));
                    }
                    (true, false) => {
                        self.notes.push(format!("the plugin {id} stays on"));
                    }
                }
            }
        }
        Ok(())
    }
}
