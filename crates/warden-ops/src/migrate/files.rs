//! Plans the file changes of a migration: bringing over settings, lists, hooks and reports, and
//! forwarding the bash tool's scripts to session-warden.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warden_config::Setup;
use warden_config::bash::FOUND_ANYWAY;
use warden_core::Result;
use warden_core::text::shell_word;
use warden_host::files;

use super::{Migration, Step};
use crate::bash::SCRIPTS;

const LISTS: [&str; 5] = [
    "fleet-roster.tsv",
    "agent-paths.env",
    "timers-labels.json",
    "mcp-servers.env",
    "scorecard-tasks.jsonl",
];
const RECORDS: [&str; 4] = ["snapshot", "scorecard", "evals", "fleet-review"];

/// The subcommands of the bash tool's `session-warden` script that may have no counterpart here,
/// each with the shell `case` pattern that matches it.
const COMMANDS: [(&str, &str); 6] = [
    ("rate-guard", "rate-guard|rateguard"),
    ("cache", "cache"),
    ("progress", "progress"),
    ("workers", "workers"),
    ("route", "route"),
    ("onboard", "onboard"),
];
const HEADER: &str = "#!/bin/sh\n# Written by `session-warden migrate`.\n";

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

/// Returns a shell script that runs the code `first`, and then execs `to` with `words` and the
/// script's own arguments.
fn forwarder(first: &str, to: &Path, words: &str) -> Vec<u8> {
    format!("{HEADER}{first}exec {} {words}\"$@\"\n", word(to)).into()
}

/// Whether the file at `path` is a forwarding script that `migrate` wrote.
pub fn is_forwarder(path: &Path) -> bool {
    files::read(path).ok().flatten().is_some_and(|content| content.starts_with(HEADER.as_bytes()))
}

impl Migration {
    fn write(
        &mut self,
        path: PathBuf,
        content: Vec<u8>,
        mode: Option<u32>,
        what: String,
    ) -> Result<()> {
        if files::read(&path)?.unwrap_or_default() != content {
            self.steps.push(Step::Write { path, content, mode, what });
        }
        Ok(())
    }

    pub(super) fn plan_settings(
        &mut self,
        setup: &Setup,
        scheduled: Vec<&str>,
        adopts_retention: bool,
    ) -> Result<()> {
        let loaded = &setup.settings;
        let folders = &setup.folders;
        let mut changed = loaded.changed_in(&folders.thresholds_file());
        changed.retain(|(key, text, _)| {
            !FOUND_ANYWAY
                .iter()
                .any(|(own, usual)| own == key && loaded.env.expand(usual) == Path::new(text))
        });
        let rules = folders.bash_home.join("config/agent-paths.env");
        changed.retain(|(key, text, _)| *key != "agent_path_map" || rules != Path::new(text));
        let (secrets, plain): (Vec<_>, Vec<_>) =
            changed.iter().partition(|(.., is_secret)| *is_secret);
        let mut values: Vec<_> = plain.iter().map(|(key, text, _)| (*key, text.as_str())).collect();
        let retention = super::unadopted_retention(setup).filter(|_| adopts_retention);
        values.extend(retention.map(|days| ("archive_retention_days", days)));
        let mut jobs: Vec<_> =
            loaded.config.supervisor.enabled_jobs.iter().map(String::as_str).collect();
        let known = jobs.len();
        for job in scheduled {
            if !jobs.contains(&job) {
                jobs.push(job);
            }
        }
        let enabled = jobs.join(" ");
        values.extend((jobs.len() > known).then_some(("jobs_enabled", enabled.as_str())));

        let path = folders.config_file();
        let content = warden_config::with_values(
            &loaded.catalog,
            &path,
            files::read(&path)?.as_deref(),
            &values,
        )?;
        let shown: Vec<_> = values.iter().map(|(key, text)| format!("{key} = {text}")).collect();
        self.write(path, content, None, shown.join(", "))?;

        let path = folders.secrets_file();
        let mut names = Vec::new();
        let old = files::decode(&path, &files::read(&path)?.unwrap_or_default())?;
        let mut content = old.into_bytes();
        for (key, text, _) in secrets {
            let line = format!("WARDEN_{}={}", key.to_uppercase(), shell_word(text));
            content = crate::crontab::with_line(content, line.as_bytes());
            names.push(*key);
        }
        if !names.is_empty() {
            self.write(path, content, None, names.join(", "))?;
        }
        if loaded.has_exports {
            self.notes.push(format!(
                "keep {}: its exports are still passed on",
                folders.thresholds_file().display()
            ));
        }
        let is_moot =
            |text: &str| adopts_retention && text.starts_with("WARDEN_ARCHIVE_RETENTION_DAYS");
        self.notes.extend(
            loaded.remarks.iter().filter(|remark| !is_moot(&remark.text)).map(ToString::to_string),
        );
        Ok(())
    }

    /// Plans to save the value of `WARDEN_HOME` in a file, so that a shell without the variable
    /// finds the same state as the service.
    pub(super) fn plan_home(&mut self, setup: &Setup) -> Result<()> {
        let Some(home) = setup.settings.env.path("WARDEN_HOME") else { return Ok(()) };
        let line = format!("{}\n", std::path::absolute(&home).unwrap_or(home).display());
        self.write(setup.folders.home_file(), line.into(), None, "the value of WARDEN_HOME".into())
    }

    pub(super) fn plan_copies(&mut self, setup: &Setup) -> Result<()> {
        let old = &setup.folders.bash_home;
        let folders = &setup.folders;
        for name in LISTS {
            self.copy(&old.join("config").join(name), folders.config.join(name))?;
        }
        for hook in files::walk(&old.join("hooks/post-summary"), 0) {
            let to = folders
                .config
                .join("hooks/post-summary")
                .join(hook.file_name().unwrap_or_default());
            let text =
                String::from_utf8_lossy(&files::read(&hook)?.unwrap_or_default()).into_owned();
            // A hook that looks for files next to itself works only in its original folder, so it
            // gets a forwarding script instead of a copy.
            match program_mode(&hook).is_some()
                && !to.exists()
                && ["$0", "BASH_SOURCE"].iter().any(|own| text.contains(own))
            {
                true => self.write(
                    to,
                    forwarder("", &hook, ""),
                    program_mode(&hook),
                    format!("it runs {}", hook.display()),
                )?,
                false => self.copy(&hook, to)?,
            }
        }
        let state = old.join("state");
        for record in RECORDS.iter().flat_map(|name| files::walk(&state.join(name), 4)) {
            let to = folders.state.join(record.strip_prefix(&state).unwrap_or(&record));
            self.copy(&record, to)?;
        }
        Ok(())
    }

    /// Plans to copy `from` to `to`. An existing file at `to` is never overwritten; if it differs,
    /// the plan gets a note.
    fn copy(&mut self, from: &Path, to: PathBuf) -> Result<()> {
        match (files::read(from)?, files::read(&to)?) {
            (Some(content), None) => {
                self.write(to, content, program_mode(from), format!("a copy of {}", from.display()))
            }
            (Some(theirs), Some(ours)) if theirs != ours => {
                self.notes.push(format!(
                    "{} is not copied, because {} exists",
                    from.display(),
                    to.display()
                ));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    /// Plans to replace the bash tool's scripts with scripts that forward to session-warden. Links
    /// would not work, because crontabs run these files as `/bin/bash scan.sh`.
    pub(super) fn plan_forwarders(&mut self, setup: &Setup) -> Result<()> {
        let bin = setup.folders.bash_home.join("bin");
        let is_theirs = |path: &Path| {
            path.is_file() && path.canonicalize().ok() != setup.program.canonicalize().ok()
        };
        for script in SCRIPTS
            .iter()
            .filter(|script| setup.has_command(script.command) && is_theirs(&bin.join(script.name)))
        {
            let content = forwarder("", &setup.program, &format!("{} ", script.command));
            let what = format!("it runs `session-warden {}`", script.command);
            self.write(bin.join(script.name), content, Some(0o755), what)?;
        }
        let main = bin.join("session-warden");
        let old = bin.join("session-warden.bash");
        if is_theirs(&main) {
            if !is_forwarder(&main) {
                self.copy(&main, old.clone())?;
            }
            let left = COMMANDS
                .iter()
                .filter(|(command, _)| !setup.has_command(command))
                .map(|(_, names)| *names);
            let first = format!(
                "case $1 in {}) exec {} \"$@\" ;; esac\n",
                left.collect::<Vec<_>>().join("|"),
                word(&old)
            );
            let what =
                "it runs session-warden, and the bash tool for the commands that only that has";
            self.write(main, forwarder(&first, &setup.program, ""), Some(0o755), what.into())?;
        }
        Ok(())
    }
}

fn program_mode(path: &Path) -> Option<u32> {
    Some(path.metadata().ok()?.permissions().mode() & 0o777).filter(|mode| mode & 0o111 != 0)
}
