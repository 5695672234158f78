//! The settings of the hooks and the status line that run inside Claude Code.

use std::time::Duration;

use super::{ANY, SECOND, Setting, ZERO};
use crate::value::Field::{Count, Dollars, Mode, Paths, Seconds, Switch};

/// The settings that a project's own file may set. None of them names a command, or decides when a
/// session reaches LAND or is stopped.
#[rustfmt::skip]
pub static PROJECT_SETTABLE: &[Setting] = &[
    Setting("watch_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[0], ZERO),
        "WATCH begins this long before a wall."),
    Setting("prepare_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[1], ZERO),
        "PREPARE does."),
    Setting("statusline_gauges", Switch(|c| &mut c.guard.gauges),
        "Draw our own lines. Turn it off if your status line shows our segments. The figures are still recorded."),
    Setting("statusline_own_line", Switch(|c| &mut c.guard.own_line),
        "Put the gauges below a chained status line, and not beside it."),
    Setting("statusline_subagents", Switch(|c| &mut c.guard.subagent_rows),
        "Add a row for each running subagent."),
    Setting("statusline_chain_timeout", Seconds(|c| &mut c.guard.chain_timeout, SECOND),
        "How long a chained status line may take."),
    Setting("annotate_spawn_from", Mode(|c| &mut c.guard.annotate_from),
        "The mode from which a subagent is told to save its findings as it goes."),
    Setting("auto_seal_from", Mode(|c| &mut c.guard.seal_from),
        "The mode from which the handoff is sealed."),
    Setting("offer_handoffs", Switch(|c| &mut c.guard.offer_handoffs),
        "Tell a new session, once, of the last handoff on its branch."),
    Setting("checkpoint_max_bytes", Count(|c| &mut c.guard.checkpoint_max_bytes, 0..=ANY),
        "A larger file is left out of a git checkpoint."),
];

/// The settings inside Claude Code that only the person may set, and a project may not.
#[rustfmt::skip]
pub static USER_ONLY: &[Setting] = &[
    Setting("guard", Switch(|c| &mut c.guard.enabled),
        "Let the status line and the hooks do anything at all."),
    Setting("land_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[2], ZERO),
        "LAND begins this long before a wall."),
    Setting("emergency_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[3], ZERO),
        "EMERGENCY does."),
    Setting("burn_rate_seconds", Seconds(|c| &mut c.supervisor.ladder.trailing, Duration::from_secs(10)),
        "How far back the rate is measured. Below a minute there is none, and the used share decides."),
    Setting("session_budget_usd", Dollars(|c| &mut c.guard.budget_cents),
        "What one session may cost, as a further wall. 0 means no such wall."),
    Setting("spawn_gate", Switch(|c| &mut c.guard.spawn_gate),
        "Refuse new subagents near a wall. `install claude` asks."),
    Setting("deny_spawn_from", Mode(|c| &mut c.guard.deny_from),
        "The mode from which `spawn_gate` refuses."),
    Setting("stop_brake", Switch(|c| &mut c.guard.stop_brake),
        "Refuse one end of a turn at LAND, if no next action is written down. `install claude` asks."),
    Setting("git_checkpoints", Switch(|c| &mut c.guard.git_checkpoints),
        "Let a seal commit the uncommitted files to a repository in the state folder."),
    Setting("handoff_days", Count(|c| &mut c.guard.days_kept, 1..=36_500),
        "How long the handoffs and git checkpoints of your own sessions are kept."),
    Setting("archive_own_sessions", Switch(|c| &mut c.supervisor.archive_own_sessions),
        "Have the daily clean-up archive your own sessions, so that `recall` still finds them once their tool has deleted them. They stay until you `forget` them."),
    Setting("recall_all_projects", Switch(|c| &mut c.guard.recall_all_projects),
        "Let the MCP tool `recall` see all that the command sees: other projects, the gateways' chats, notes and pages. Otherwise it sees only its own tool's sessions in its project."),
    Setting("share_across_tools", Switch(|c| &mut c.guard.share_across_tools),
        "Let `resume` and `recall`, when an agent runs them, show it the sessions of your other tools, whose words then reach its provider."),
    Setting("max_open_sessions", Count(|c| &mut c.guard.most_sessions, 0..=ANY),
        "Warn, at most daily, when more sessions are open. 0 turns that off."),
    Setting("max_session_age", Seconds(|c| &mut c.guard.longest_session, ZERO),
        "Warn when one has been open for longer, and let the referee pause it. 0 turns that off."),
    Setting("notify_permission", Switch(|c| &mut c.guard.notify_permission),
        "Send an alert, to the desktop if no other way is set up, when a session waits for permission."),
    Setting("auto_rotate", Switch(|c| &mut c.guard.auto_rotate),
        "Let `run` and `scan` replace your idle sessions in tmux."),
    Setting("auto_rotate_percent", Count(|c| &mut c.guard.rotate_percent, 1..=100),
        "The share of the window above which they do."),
    Setting("leg_scope", Switch(|c| &mut c.guard.leg_scope),
        "Hold a continuation's first edit until it has stated its goal."),
    Setting("referee", Switch(|c| &mut c.guard.referee),
        "Let the referee pause and stop your sessions."),
    Setting("referee_context_percent", Count(|c| &mut c.guard.ceiling_percent, 0..=100),
        "It pauses a session above this share of its window. 0 turns that off."),
    Setting("referee_token_budget", Count(|c| &mut c.guard.token_budget, 0..=ANY),
        "It stops one that has consumed more tokens. 0 means any number."),
    Setting("referee_failures", Count(|c| &mut c.guard.most_failures, 0..=64),
        "It stops one after so many failed turns in a row within 10 minutes, outages and limits aside. 0 turns that off."),
    Setting("reap_protect", Paths(|c| &mut c.guard.protected),
        "The tmux sessions and the folders that `reap` leaves alone. `*` stands for anything."),
];
