//! Retiring what starts the bash tool. A part that we have no command for is left running.

use std::collections::BTreeSet;

use warden_core::Result;
use warden_supervisor::Supervisor;

use super::{Migration, Step};
use crate::Setup;
use crate::bash::{Script, Starter};

/// Its OpenClaw plugins, each with the command that comes with our replacement.
const PLUGINS: [(&str, &str); 3] = [
    ("fleet-rate-guard", "rate-guard"),
    ("error-humanizer", "rate-guard"),
    ("harvest-skill-actions", "harvest-skills"),
];

type Schedule = Vec<(&'static Script, Starter)>;

fn is_enabled(starter: &Starter) -> bool {
    !matches!(starter, Starter::Files { is_enabled: false, .. })
}

pub fn scheduled_jobs(schedule: &Schedule) -> Vec<&'static str> {
    let enabled = schedule.iter().filter(|(_, starter)| is_enabled(starter));
    enabled.map(|(script, _)| script.command).collect()
}

impl Migration {
    /// Returns whether anything that was running is retired.
    pub(super) fn plan_retirement(&mut self, setup: &Setup, schedule: Schedule) -> bool {
        let (replaced, kept): (Vec<_>, Vec<_>) =
            schedule.into_iter().partition(|(script, _)| setup.has(script.command));
        let kept = kept.iter().filter(|(_, starter)| is_enabled(starter));
        self.notes.extend(BTreeSet::from_iter(kept.map(|(script, _)| {
            format!(
                "{} stays scheduled, as session-warden has no `{}`",
                script.name, script.command
            )
        })));
        let (was_running, mut lines) = (!scheduled_jobs(&replaced).is_empty(), Vec::new());
        for (_, starter) in replaced {
            match starter {
                Starter::CronLine(line) => lines.push(line),
                Starter::Files { definitions, is_enabled } => {
                    let ending = |ending: &str| {
                        let has_it = |path: &&std::path::PathBuf| {
                            path.extension().is_some_and(|own| own == ending)
                        };
                        definitions.iter().find(has_it).filter(|_| is_enabled)
                    };
                    let unit =
                        ending("timer").or(ending("service")).and_then(|path| path.file_name());
                    self.steps
                        .extend(unit.map(|name| Step::StopUnit(name.to_string_lossy().into())));
                    self.steps.extend(ending("plist").cloned().map(Step::Unload));
                    self.steps.extend(definitions.into_iter().map(Step::Retire));
                }
            }
        }
        self.steps.extend((!lines.is_empty()).then_some(Step::DropCronLines(lines)));
        was_running
    }

    pub(super) fn plan_plugins(&mut self, setup: &Setup, supervisor: &Supervisor) -> Result<()> {
        for runtime in supervisor.runtimes() {
            let Some(wiring) = runtime.wiring() else { continue };
            for (id, command) in PLUGINS {
                match (wiring.switch_plugin(id, false, true)?, setup.has(command)) {
                    (false, _) => {}
                    (true, true) => self.steps.push(Step::DisablePlugin(runtime.id().clone(), id)),
                    (true, false) => {
                        self.notes.push(format!(
                            "the plugin {id} stays on, as session-warden has no `{command}`"
                        ));
                    }
                }
            }
        }
        Ok(())
    }
}
