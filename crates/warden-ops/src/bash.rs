//! The bash session-warden's scripts, and where this machine starts them.

use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_host::files;

use crate::Setup;
use crate::crontab::{self, Crontab};

/// One of its scripts.
#[derive(Debug, PartialEq)]
pub struct Script {
    /// Its file's name.
    pub name: &'static str,
    /// Our command for the same work, which is also the name of its job.
    pub command: &'static str,
    /// Whether `run` does that work at its times.
    pub is_periodic: bool,
}

const fn periodic(name: &'static str, command: &'static str) -> Script {
    Script { name, command, is_periodic: true }
}

const fn on_demand(name: &'static str, command: &'static str) -> Script {
    Script { name, command, is_periodic: false }
}

/// The scripts that people, crontabs and units name.
pub static SCRIPTS: &[Script] = &[
    periodic("scan.sh", "scan"),
    periodic("reap-stalls.sh", "reap-stalls"),
    periodic("doctor.sh", "doctor"),
    periodic("context-sync.sh", "context-sync"),
    periodic("cleanup-archives.sh", "cleanup"),
    periodic("burn-solo-sample.sh", "meter"),
    periodic("snapshot.sh", "snapshot"),
    periodic("reap-worktrees.sh", "reap-worktrees"),
    periodic("rate-guard.sh", "rate-guard"),
    periodic("dream-cycle.sh", "dream"),
    periodic("reflect.sh", "reflect"),
    periodic("harvest-skills.sh", "harvest-skills"),
    periodic("fleet-review.sh", "fleet-review"),
    periodic("scorecard.sh", "scorecard"),
    periodic("eval-memory.sh", "eval-memory"),
    periodic("channel-parity.sh", "channel-parity"),
    on_demand("status.sh", "status"),
    on_demand("burn-report.sh", "burn"),
    on_demand("handoff.sh", "handoff"),
    on_demand("model-switch.sh", "model-switch"),
    on_demand("apply-lessons.sh", "apply-lessons"),
    on_demand("promote-skill.sh", "promote-skill"),
    on_demand("mcp-supervisor.sh", "mcp-supervisor"),
    on_demand("overseer.sh", "oversee"),
    on_demand("wt", "wt"),
];

/// What starts a periodic script.
#[derive(Debug)]
pub(crate) enum Starter {
    CronLine(Vec<u8>),
    /// A unit with its timer, a drop-in or a property list, and the links that enable it.
    Files {
        definitions: Vec<PathBuf>,
        is_enabled: bool,
    },
}

impl Setup {
    /// Whether this program has `command`.
    pub(crate) fn has(&self, command: &str) -> bool {
        self.commands.iter().any(|own| own == command)
    }

    /// The periodic script that `line` runs. A script of that name elsewhere is someone else's.
    pub(crate) fn script_in(&self, line: &str) -> Option<&'static Script> {
        let home = self.folders.bash_home.to_string_lossy();
        let line =
            Some(line).filter(|line| line.contains("session-warden") || line.contains(&*home))?;
        let command = line.split(" #").next().unwrap_or(line);
        let is_there = |word: &&str| {
            word.contains("session-warden")
                || word.contains("WARDEN_HOME")
                || command.contains(&*home)
                || !word.starts_with(['/', '~', '$'])
        };
        let words = command.split([' ', '\t', '"', '\'', ';', '=', '<', '>']).filter(is_there);
        let mut names = words.filter_map(|word| word.rsplit('/').next());
        names.find_map(|name| {
            SCRIPTS.iter().find(|script| script.is_periodic && script.name == name)
        })
    }

    /// Each place from which one of the bash tool's periodic scripts is started.
    pub(crate) async fn bash_schedule(&self) -> Result<Vec<(&'static Script, Starter)>> {
        let mut found = Vec::new();
        if let Some(crontab) = Crontab::find(self) {
            for line in crontab::split(&crontab.read().await?, |_| true).0 {
                let script = self.script_in(&String::from_utf8_lossy(&line));
                found.extend(script.map(|script| (script, Starter::CronLine(line))));
            }
        }
        let (units, agents) =
            (self.units_folder(), self.settings.env.expand("~/Library/LaunchAgents"));
        let all = [files::walk(&units, 1), files::walk(&agents, 0)].concat();
        let is_link =
            |path: &Path| path.parent().and_then(Path::extension).is_some_and(|e| e == "wants");
        for path in all.iter().filter(|path| !is_link(path)) {
            let text = files::read_text(path).ok().flatten().unwrap_or_default();
            let starts = |line: &&str| line.starts_with("Exec") || line.contains("<string>");
            let Some(script) =
                text.lines().map(str::trim).filter(starts).find_map(|line| self.script_in(line))
            else {
                continue;
            };
            let (definitions, is_enabled) =
                match path.extension().and_then(|ending| ending.to_str()) {
                    Some("conf" | "plist") => (vec![path.clone()], true),
                    Some("service") => {
                        let names = [path.with_extension("timer"), path.clone()];
                        let is_its = |other: &&PathBuf| {
                            names.iter().any(|own| own.file_name() == other.file_name())
                        };
                        let own: Vec<_> = all.iter().filter(is_its).cloned().collect();
                        let is_enabled = own.iter().any(|path| is_link(path));
                        (own, is_enabled)
                    }
                    _ => continue,
                };
            found.push((script, Starter::Files { definitions, is_enabled }));
        }
        Ok(found)
    }
}
