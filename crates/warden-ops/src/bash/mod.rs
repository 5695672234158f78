//! The scripts of the bash tool, session-warden's predecessor, and where this machine schedules
//! them.

mod line;
mod schedule;

pub(crate) use schedule::{Scheduled, Starter, bash_schedule, replaces};

/// One of the bash tool's scripts.
#[derive(Debug, PartialEq)]
pub struct Script {
    /// The script's file name.
    pub name: &'static str,
    /// The session-warden command that does the same work. It is also the name of the corresponding
    /// job.
    pub command: &'static str,
    /// Whether the work is periodic, so that `session-warden run` does it on a schedule.
    pub is_periodic: bool,
}

const fn periodic(name: &'static str, command: &'static str) -> Script {
    Script { name, command, is_periodic: true }
}

const fn on_demand(name: &'static str, command: &'static str) -> Script {
    Script { name, command, is_periodic: false }
}

/// The bash tool's scripts that people, crontabs and units run by name.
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
    periodic("harvest-actions.sh", "harvest-actions"),
    on_demand("backfill-gbrain-links.sh", "backfill-links"),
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
