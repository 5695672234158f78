//! The doctor's checks of this machine: disk space, session-warden's files and settings, and
//! whether the bash tool still runs.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use warden_config::Setup;
use warden_core::text::{shell_word, thousands};
use warden_core::{Check, Result};
use warden_host::{files, find_program};

use crate::bash::bash_schedule;

pub async fn checks(setup: &Setup) -> Vec<Check> {
    let mut checks = Vec::from_iter(disk(setup));
    checks.extend([permissions(setup)].into_iter().chain(logs(setup)).chain(settings(setup)));
    checks.extend(summaries(setup).into_iter().chain(bash_warden(setup).await));
    checks
}

fn word(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

fn disk(setup: &Setup) -> Option<Check> {
    let free = files::free_space(&setup.folders.state)? >> 20;
    let finding = format!("{} MB are free for {}", thousands(free), setup.folders.state.display());
    Some(match free < setup.settings.config.doctor.min_free_mb {
        true => {
            let fix =
                "session-warden config set archive_retention_days 30 && session-warden cleanup";
            Check::fail("disk", finding, fix)
        }
        false => Check::ok("disk", finding),
    })
}

fn logs(setup: &Setup) -> impl Iterator<Item = Check> {
    crate::cleanup::logs(setup).into_iter().filter_map(|log| {
        let bytes = log.metadata().ok()?.len();
        let finding = format!("{} has {} bytes", log.display(), thousands(bytes));
        (bytes > setup.settings.config.doctor.log_warn_bytes)
            .then(|| Check::warn("logs", finding, "session-warden cleanup"))
    })
}

/// Returns the files and folders that hold secrets and that other users can access.
fn exposed(setup: &Setup) -> Vec<PathBuf> {
    let ours = [setup.folders.secrets_file(), setup.folders.state.clone()];
    let paths: BTreeSet<_> = setup.settings.files_with_secrets().cloned().chain(ours).collect();
    let is_open =
        |path: &PathBuf| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0);
    paths.into_iter().filter(is_open).collect()
}

fn permissions(setup: &Setup) -> Check {
    match exposed(setup).iter().map(|path| word(path)).collect::<Vec<_>>().join(" ") {
        none if none.is_empty() => {
            Check::ok("permissions", "secrets and state are closed to other users")
        }
        paths => Check::fail(
            "permissions",
            format!("other users can access {paths}"),
            format!("chmod go= {paths}"),
        ),
    }
}

pub fn close_secrets(setup: &Setup, dry_run: bool) -> Result<Vec<String>> {
    let close = |path: PathBuf| {
        (!dry_run).then(|| files::close_to_others(&path)).transpose()?;
        Ok(format!("close {} to other users", path.display()))
    };
    exposed(setup).into_iter().map(close).collect()
}

fn settings(setup: &Setup) -> Vec<Check> {
    let (suspect, retired): (Vec<_>, Vec<_>) =
        setup.settings.remarks.iter().partition(|r| r.is_suspect);
    let warned = suspect.iter().map(|remark| {
        let file = remark.source.rsplit_once(':').map_or(&*remark.source, |(file, _)| file);
        Check::warn("settings", remark.to_string(), format!("$EDITOR {}", shell_word(file)))
    });
    let finding = format!(
        "{} of the bash tool's have no effect; `session-warden config` says why",
        retired.len()
    );
    let dry =
        setup.settings.get("dry_run").ok().filter(|shown| shown.value == "true").map(|shown| {
            let finding = format!("dry_run is set in {}, so nothing is ever done", shown.source);
            Check::warn("settings", finding, "session-warden config set dry_run false")
        });
    warned.chain(dry).chain((!retired.is_empty()).then(|| Check::ok("settings", finding))).collect()
}

fn summaries(setup: &Setup) -> Option<Check> {
    let program = setup.settings.config.summary_program()?;
    find_program(program, &setup.settings.env).is_none().then(|| {
        let finding = format!("{program} is not on PATH, so handoffs hold only what was observed");
        Check::warn("summaries", finding, "session-warden config set summary_model none")
    })
}

/// Fails if the bash tool is still scheduled to do work that session-warden does. Two supervisors
/// would rotate the same chat twice.
async fn bash_warden(setup: &Setup) -> Option<Check> {
    let schedule = match bash_schedule(setup).await {
        Ok(schedule) => schedule,
        Err(fault) => return Some(Check::warn("bash-warden", fault.to_string(), "crontab -l")),
    };
    let running = schedule
        .iter()
        .filter(|scheduled| scheduled.is_enabled)
        .flat_map(|scheduled| &scheduled.scripts);
    // A script that `migrate` could not unschedule is harmless if it forwards to the session-warden
    // command.
    let is_still_bash = |name: &&str| {
        !crate::migrate::is_forwarder(&setup.folders.bash_home.join("bin").join(name))
    };
    let names =
        running.filter(|script| setup.has_command(script.command)).map(|script| script.name);
    let names: BTreeSet<_> = names.filter(is_still_bash).collect();
    let finding = format!("it is still scheduled: {}", Vec::from_iter(names.clone()).join(", "));
    (!names.is_empty()).then(|| Check::fail("bash-warden", finding, "session-warden migrate"))
}
