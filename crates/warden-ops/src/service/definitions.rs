//! Generates the service's definition for each manager: a systemd unit, a launchd property list or
//! a cron script.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warden_config::Setup;
use warden_core::text::shell_word;
use warden_core::{Error, ErrorKind, Result};

use super::Manager;

pub const LABEL: &str = "dev.session-warden";
/// The text that marks a service file as written by session-warden. A file without it is never
/// changed or deleted.
pub const SIGNATURE: &str = "Written by `session-warden install service`.";
pub const CRON_TAG: &str = "# session-warden-service";

/// The configuration that the service was installed with. It is saved, so that `doctor` can tell if
/// the service has gone missing.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceSpec {
    pub manager: Manager,
    pub program: PathBuf,
    variables: BTreeMap<String, String>,
}

impl ServiceSpec {
    pub fn of(setup: &Setup, manager: Manager) -> Result<Self> {
        let env = &setup.settings.env;
        let mut path = Vec::new();
        for folder in env.get("PATH").unwrap_or("/usr/local/bin:/usr/bin:/bin").split(':') {
            if folder.starts_with('/') && !path.contains(&folder) {
                path.push(folder);
            }
        }
        let carried = setup
            .settings
            .catalog
            .service_variables()
            .filter_map(|name| Some((name.to_string(), env.get(name)?.into())));
        let variables: BTreeMap<_, String> =
            carried.chain([("PATH".into(), path.join(":"))]).collect();
        let program = ("the program's path".into(), setup.program.to_string_lossy().into_owned());
        let mut all = variables.clone().into_iter().chain([program]);
        match all.find(|(_, value)| value.contains(char::is_control)) {
            None => Ok(Self { manager, program: setup.program.clone(), variables }),
            Some((name, _)) => Err(Error::new(
                ErrorKind::Invalid,
                format!("{name} has a control character in it, which no service can carry"),
            )),
        }
    }

    /// Returns the text of the systemd unit, the launchd property list, or the script that cron
    /// runs.
    pub fn definition(&self, log: &Path) -> String {
        match self.manager {
            Manager::Systemd => self.unit(),
            Manager::Launchd => self.property_list(log),
            Manager::Cron => self.script(log),
        }
    }

    fn unit(&self) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('%', "%%"))
        };
        let variable =
            |(name, value)| format!("Environment={}\n", quoted(&format!("{name}={value}")));
        // The unit sets `OOMPolicy=continue`, or else systemd would stop the whole service when a
        // child runs out of memory. It runs the program through `env`, because systemd allows
        // quotes and backslashes in an argument but not in a program's name.
        let program = quoted(&self.program.to_string_lossy().replace('$', "$$"));
        format!(
            "# {SIGNATURE} For changes of your own, use a drop-in.\n\
             [Unit]\nDescription=session-warden, the supervisor of agent sessions\n\
             StartLimitIntervalSec=0\n\n\
             [Service]\nType=notify\nExecStart=/usr/bin/env {program} run --quiet\n{}\
             WatchdogSec=180\nRestart=always\nRestartSec=30\nKillMode=mixed\nOOMPolicy=continue\n\n\
             [Install]\nWantedBy=default.target\n",
            self.variables.iter().map(variable).collect::<String>()
        )
    }

    fn property_list(&self, log: &Path) -> String {
        let string = |text: &str| {
            format!(
                "<string>{}</string>",
                text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
            )
        };
        let variable =
            |(name, value): (_, &String)| format!("    <key>{name}</key>{}\n", string(value));
        format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<!-- {SIGNATURE} -->\n<plist version=\"1.0\">\n<dict>\n  \
             <key>Label</key><string>{LABEL}</string>\n  \
             <key>ProgramArguments</key>\n  \
             <array>{}<string>run</string><string>--quiet</string></array>\n  \
             <key>EnvironmentVariables</key>\n  <dict>\n{}  </dict>\n  \
             <key>StandardErrorPath</key>{}\n  \
             <key>RunAtLoad</key><true/>\n  <key>KeepAlive</key><true/>\n  \
             <key>ThrottleInterval</key><integer>30</integer>\n</dict>\n</plist>\n",
            string(&self.program.to_string_lossy()),
            self.variables.iter().map(variable).collect::<String>(),
            string(&log.to_string_lossy())
        )
    }

    /// Returns the script that cron runs. It sets the environment variables itself, because crontab
    /// lines are limited to 1,000 characters.
    fn script(&self, log: &Path) -> String {
        let variable =
            |(name, value): (_, &String)| format!("export {name}={}\n", shell_word(value));
        format!(
            "#!/bin/sh\n# {SIGNATURE} cron runs it each minute.\n{}\
             exec {} run --quiet --unless-running >>{} 2>&1\n",
            self.variables.iter().map(variable).collect::<String>(),
            shell_word(&self.program.to_string_lossy()),
            shell_word(&log.to_string_lossy())
        )
    }
}

pub fn cron_line(script: &Path) -> String {
    // cron treats an unescaped `%` as the end of the command.
    let script = shell_word(&script.to_string_lossy()).replace('%', r"\%");
    format!("* * * * * /bin/sh {script} {CRON_TAG}")
}
