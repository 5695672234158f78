//! The bash tool's settings that have no effect here, and why.

/// A name that ends in `_` stands for all that start with it. Each has `WARDEN_` in front.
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

/// Why the variable `name`, which is in no catalog, has no effect. `None` if it is not meant for us.
pub fn why(name: &str) -> Option<&'static str> {
    let name = name.strip_prefix("WARDEN_").filter(|name| !matches!(*name, "HOME" | "NOW"))?;
    let covers = |known: &&str| *known == name || known.ends_with('_') && name.starts_with(known);
    let found = RETIRED.iter().find(|(names, _)| names.iter().any(covers));
    Some(found.map_or(UNKNOWN, |(_, why)| why))
}

pub const UNKNOWN: &str = "there is no such setting";
