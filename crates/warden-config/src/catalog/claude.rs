//! The settings of the hooks and the status line that run inside Claude Code.

use std::time::Duration;

use super::{ANY, SECOND, Setting, ZERO};
use crate::value::Field::{Count, Dollars, Mode, Paths, Seconds, Switch};

/// The settings that a project's own file may set. None of them names a command, or decides when a
/// session reaches LAND or is stopped.
#[rustfmt::skip]
pub static PROJECT_SETTABLE: &[Setting] = &[
    Setting("watch_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[0], ZERO),
        "Enter WATCH mode, which only changes the status line, this many seconds before a session is forecast to hit a limit."),
    Setting("prepare_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[1], ZERO),
        "Enter PREPARE mode, in which the session is told to start nothing expensive, this many seconds before it is forecast to hit a limit."),
    Setting("statusline_gauges", Switch(|c| &mut c.guard.gauges),
        "Draw our gauges in the status line. Turn this off if your own status line shows them with `statusline --segment`. Usage is recorded either way."),
    Setting("statusline_own_line", Switch(|c| &mut c.guard.own_line),
        "If you also have a status line of your own, put our gauges below it instead of beside it."),
    Setting("statusline_subagents", Switch(|c| &mut c.guard.subagent_rows),
        "Add a row to the status line for each running subagent."),
    Setting("statusline_chain_timeout", Seconds(|c| &mut c.guard.chain_timeout, SECOND),
        "How many seconds to wait for your own status line command, if you have one as well as ours."),
    Setting("annotate_spawn_from", Mode(|c| &mut c.guard.annotate_from),
        "Tell each new subagent to save its findings as it goes, in this mode and in more urgent ones."),
    Setting("auto_seal_from", Mode(|c| &mut c.guard.seal_from),
        "Save the session's handoff, as `seal` does, when the session reaches this mode or a more urgent one."),
    Setting("offer_handoffs", Switch(|c| &mut c.guard.offer_handoffs),
        "Tell a new session, once, that its git branch has a handoff from an earlier session."),
    Setting("checkpoint_max_bytes", Count(|c| &mut c.guard.checkpoint_max_bytes, 0..=ANY),
        "Leave files that are larger than this many bytes out of a git checkpoint."),
];

/// The settings inside Claude Code that only the person may set, and a project may not.
#[rustfmt::skip]
pub static USER_ONLY: &[Setting] = &[
    Setting("guard", Switch(|c| &mut c.guard.enabled),
        "The main switch for our status line and hooks. If this is off, they do nothing."),
    Setting("land_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[2], ZERO),
        "Enter LAND mode, in which the session is told to wrap up, this many seconds before it is forecast to hit a limit."),
    Setting("emergency_seconds", Seconds(|c| &mut c.supervisor.ladder.time_left[3], ZERO),
        "Enter EMERGENCY mode, in which the session is told to save its handoff at once, this many seconds before it is forecast to hit a limit."),
    Setting("burn_rate_seconds", Seconds(|c| &mut c.supervisor.ladder.trailing, Duration::from_secs(10)),
        "How many seconds of recent usage are used to forecast when a limit will be hit. Below 60 there is no forecast, and the mode depends only on the percentage used."),
    Setting("session_budget_usd", Dollars(|c| &mut c.guard.budget_cents),
        "How many dollars one session may cost. The status line and the hooks treat this as one more limit. 0 means no budget."),
    Setting("spawn_gate", Switch(|c| &mut c.guard.spawn_gate),
        "Refuse to start new subagents when a session is near a limit (see `deny_spawn_from`). `install claude` offers to turn this on."),
    Setting("deny_spawn_from", Mode(|c| &mut c.guard.deny_from),
        "With `spawn_gate`, refuse new subagents in this mode and in more urgent ones."),
    Setting("stop_brake", Switch(|c| &mut c.guard.stop_brake),
        "From LAND mode on, refuse once to let a turn end if the session has not written down its next action. `install claude` offers to turn this on."),
    Setting("git_checkpoints", Switch(|c| &mut c.guard.git_checkpoints),
        "When a session's handoff is saved, also commit its uncommitted files to a separate git repository in the state folder."),
    Setting("handoff_days", Count(|c| &mut c.guard.days_kept, 1..=36_500),
        "How many days to keep the handoffs and git checkpoints of your own sessions."),
    Setting("archive_own_sessions", Switch(|c| &mut c.supervisor.archive_own_sessions),
        "Have the daily `cleanup` job archive your own sessions, so that `recall` still finds them after the coding tool has deleted them. The archives stay until you delete them with `forget`."),
    Setting("recall_all_projects", Switch(|c| &mut c.guard.recall_all_projects),
        "Let the MCP tool `recall` search everything that the `recall` command does: other projects, the gateways' chats, notes and pages. If this is off, it searches only the calling tool's sessions in the current project."),
    Setting("share_across_tools", Switch(|c| &mut c.guard.share_across_tools),
        "When an agent runs `resume` or `recall`, also show it sessions from your other coding tools. Their text then reaches that agent's model provider."),
    Setting("max_open_sessions", Count(|c| &mut c.guard.most_sessions, 0..=ANY),
        "Warn, at most once a day, when more than this many of your sessions are open. 0 turns this warning off."),
    Setting("max_session_age", Seconds(|c| &mut c.guard.longest_session, ZERO),
        "Warn when one of your sessions has been open for more than this many seconds. With `referee`, the session is also paused. 0 turns both off."),
    Setting("notify_permission", Switch(|c| &mut c.guard.notify_permission),
        "Send an alert when a session is waiting for your permission. It goes to the desktop if you have set up no other destination."),
    Setting("auto_rotate", Switch(|c| &mut c.guard.auto_rotate),
        "Let `run` and `scan` rotate your own idle sessions in tmux once they are above `auto_rotate_percent`."),
    Setting("auto_rotate_percent", Count(|c| &mut c.guard.rotate_percent, 1..=100),
        "With `auto_rotate`, rotate a session that fills more than this percentage of the context window."),
    Setting("leg_scope", Switch(|c| &mut c.guard.leg_scope),
        "Refuse file edits in a session that continues another until it has stated its goal with `note --objective`."),
    Setting("referee", Switch(|c| &mut c.guard.referee),
        "Pause or stop your own sessions when they exceed `max_session_age` or one of the `referee_*` settings. A paused session has its tool calls refused, and a stopped one has its prompts refused too."),
    Setting("referee_context_percent", Count(|c| &mut c.guard.ceiling_percent, 0..=100),
        "With `referee`, pause a session that fills more than this percentage of the context window. 0 turns this check off."),
    Setting("referee_token_budget", Count(|c| &mut c.guard.token_budget, 0..=ANY),
        "With `referee`, stop a session that has used more than this many tokens. 0 means no budget."),
    Setting("referee_failures", Count(|c| &mut c.guard.most_failures, 0..=64),
        "With `referee`, stop a session after this many failed turns in a row within 10 minutes, not counting outages and limits. 0 turns this check off."),
    Setting("reap_protect", Paths(|c| &mut c.guard.protected),
        "The tmux session names and the folders whose sessions `reap` never ends. `*` matches any text."),
];
