//! The bash tool's settings that have no effect here, and why.

/// The retired variables, without their `WARDEN_` prefix, and the reason why each group has no
/// effect. A name that ends in `_` matches every name that starts with it.
#[rustfmt::skip]
const RETIRED: &[(&[&str], &str)] = &[
    (&["RECOVERY_DEDUP_SECONDS"], "a wake carries a tag, and is never sent twice"),
    (&["RECOVERY_TIMEOUT_SECONDS", "RECOVERY_WALL_SLACK_SECONDS"], "a wake is a turn like any other, and is not waited for"),
    (&["MEMORY_MAX_BYTES"], "a handoff is fitted to its budget by code, and not by a model"),
    (&["HANDOFF_GRACEFUL_TIMEOUT"], "graceful_timeout is the limit of every turn that saves state"),
    (&["SOLO_WINDOW_MINUTES"], "every transcript is metered, however old"),
    (&["COOLDOWN_RETENTION_DAYS"], "backing off ends by itself, after back_off_seconds"),
    (&["DOCTOR_CHECK_PATCHES", "OPENCLAW_DIST"], "OpenClaw has settings in place of those patches since 2026.6.5"),
    (&["PARITY_SH"], "no helper script is run"),
    (&["PROC"], "it served the bash tool's tests"),
    (&["HANDOFF_TIMEOUT"], "each step of a handoff has a limit of its own"),
    (&["WT_LOG_FILE"], "what is done to worktrees is in the main log"),
    (&["LOOPDESC", "LOOPDESC_"], "a loop's caption is its `desc` in timers-labels.json, and no model writes one"),
    (&["CACHE_", "PROGRESS_", "WORKER_PATH", "WORKERS_", "ROUTING_FILE", "ONBOARD_HOME", "SKILLS_DIR"],
        "it is for a part of the bash tool that session-warden does not replace"),
];

/// Explains why the variable `name`, which is not in the catalog, has no effect. Returns `None` if
/// it lacks the `WARDEN_` prefix, or is `WARDEN_HOME` or `WARDEN_NOW`.
pub fn why(name: &str) -> Option<&'static str> {
    let name = name.strip_prefix("WARDEN_").filter(|name| !matches!(*name, "HOME" | "NOW"))?;
    let covers = |known: &&str| *known == name || known.ends_with('_') && name.starts_with(known);
    let found = RETIRED.iter().find(|(names, _)| names.iter().any(covers));
    Some(found.map_or(UNKNOWN, |(_, why)| why))
}

/// The reason given for a `WARDEN_` variable that is neither a setting nor a retired one.
pub const UNKNOWN: &str = "there is no such setting";
