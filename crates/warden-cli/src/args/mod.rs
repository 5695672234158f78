//! The clap definition of the command line. Longer lists of arguments are in each command's module.

pub mod help;
pub mod manuals;

use std::path::PathBuf;

use clap::{ArgAction, Parser, Subcommand};

use crate::commands::config::ConfigAction;
use crate::commands::handoff::{Handoff, ModelSwitch};
use crate::commands::health::Health;
use crate::commands::notes::MemoryAction;
use crate::commands::own::{Which, handoffs, reap};
use crate::commands::rotate::Rotation;
use crate::commands::upkeep::NotifyAction;
use crate::commands::{doctor, fleet, install, jobs, learn, migrate, oversee, run, scan};

/// Keeps long-running AI agent sessions healthy: it replaces one that is bloated, dead or stuck,
/// and the new one carries on.
#[derive(Parser)]
#[command(name = "session-warden", version, disable_version_flag = true)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Print the version
    #[arg(short = 'v', short_alias = 'V', long, action = ArgAction::Version)]
    version: (),
}

#[derive(Subcommand)]
pub enum Command {
    /// Supervise a made-up fleet in a scratch folder, and show what happens
    Demo {
        /// Use this new or empty folder, and keep it afterwards
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// Show how every chat is doing
    Status {
        /// Only this agent
        #[arg(long)]
        agent: Option<String>,
        /// Also list your own sessions, and those of single jobs, after a day of quiet
        #[arg(long)]
        all: bool,
    },
    /// Supervise in the foreground until stopped
    Run(run::Run),
    /// Look at every chat once, and act on what is due
    Scan(scan::Pass),
    /// Look at the running turns once, and end those that have stalled
    ReapStalls(scan::Pass),
    /// Check session-warden and all that it depends on. Exits 1 if something needs you
    Doctor(doctor::Asked),
    /// Show when each periodic job last ran and runs next, or turn one on or off
    Jobs {
        #[command(subcommand)]
        action: Option<jobs::Action>,
    },
    /// Keep a status file on the subagents fresh, for as long as there are any
    Oversee(oversee::Asked),
    /// Try the ways by which alerts reach you
    Notify {
        #[command(subcommand)]
        action: NotifyAction,
    },
    /// Delete what has outlived its retention, and roll the logs over
    Cleanup {
        /// Print what would be done, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Refresh the handoffs of live chats once, and rotate none
    ContextSync,
    /// Bring the ledger of tokens up to date once
    Meter,
    /// Pause an agent if it has just used up a budget. The gateways' plugins run this before each call
    CheckBudget(crate::commands::pause::Check),
    /// Replace one chat's session now. Exits 2 if it has to wait
    Rotate(Rotation),
    /// Save what an agent's chats are doing, and leave their sessions as they are
    Handoff(Handoff),
    /// Save what an agent's chats are doing, then change its model
    #[command(alias = "modelswitch")]
    ModelSwitch(ModelSwitch),
    /// Show how full one session's context is. Exits 0, 1 or 2 for GREEN, YELLOW or RED
    Health(Health),
    /// Show what consumed tokens, biggest first, and what that costs
    Burn(crate::commands::burn::Burn),
    /// Replay your history through the forecast, and show how well it would have warned you
    Calibrate {
        /// List each limit that was hit, and why it was not warned of
        #[arg(long)]
        diagnose: bool,
    },
    /// Refuse an agent's new turns, and keep their messages. Running turns finish
    Pause(crate::commands::pause::Asked),
    /// Print the last handoff of this branch, and what has changed since. With an agent, end its pause
    Resume {
        /// The paused agent
        #[arg(conflicts_with = "session")]
        agent: Option<String>,
        /// The installation, such as `openclaw:work`, if several have this agent
        #[arg(long, requires = "agent")]
        runtime: Option<String>,
        #[command(flatten)]
        which: Which,
        /// List the sessions of all tools that can be continued
        #[arg(long, conflicts_with_all = ["agent", "session"])]
        list: bool,
        /// Show only what an agent may see. The MCP server passes it
        #[arg(long, hide = true)]
        as_agent: bool,
        /// Change nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Start a new session, in this tool or another, with the work that was last cut off here
    Continue(crate::commands::own::continuing::Asked),
    /// Show how near each of your plans' limits is, the week's pace, and who is spending the window
    Walls(Which),
    /// Show when a used-up limit reopens, and where the work can continue now
    Wait,
    /// Save your session's handoff and files, and hand them to the session after /clear
    Seal {
        #[command(flatten)]
        which: Which,
        /// Why, for `doctor --resume`
        #[arg(long, default_value = "on request")]
        reason: String,
    },
    /// Seal every open session of yours once
    Checkpoint,
    /// Pin your Claude Code session, so that it is never rotated or reaped
    Keep {
        #[command(flatten)]
        which: Which,
        /// Unpin it
        #[arg(long)]
        off: bool,
    },
    /// List the Claude Code sessions that were left in detached tmux, and end them if you agree
    Reap(reap::Asked),
    /// Show our status line in a project that has one of its own
    Init {
        /// Print the change, and make none
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Claude Code's status line. Its payload comes on standard input
    Statusline {
        /// Run this shell command too, and show its output first
        #[arg(long, value_name = "COMMAND")]
        after: Option<String>,
        /// The same with the status line that this settings file names
        #[arg(long, value_name = "FILE")]
        after_file: Option<PathBuf>,
    },
    /// Claude Code's hook for every event. Its payload comes on standard input
    Hook {
        /// Do nothing if the user's settings run this hook too
        #[arg(long)]
        plugin: bool,
    },
    /// Serve status, handoff, note, recall and burn over MCP, on standard input and output
    Mcp,
    /// Add facts to today's memory/YYYY-MM-DD.md, or the next action and the goal to your handoff
    Note {
        /// One fact each, or - for one on each line of standard input
        #[arg(required_unless_present_any = ["next", "objective", "done"])]
        facts: Vec<String>,
        #[command(flatten)]
        intent: handoffs::Intent,
        /// Use this agent's folder
        #[arg(long)]
        agent: Option<String>,
    },
    /// List, add or drop the rules that each handoff of this project or of a chat carries
    Rules(crate::commands::rules::Asked),
    /// Look after the daily notes
    Memory {
        #[command(subcommand)]
        action: MemoryAction,
    },
    /// Show what was done, why, and where each archive is
    History {
        /// Only this agent
        #[arg(long)]
        agent: Option<String>,
        /// How many entries to show
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Put an archived transcript back where `claude --resume` finds it, or files from a git checkpoint
    Restore {
        /// The number of a rotation in `history`, a session id, an archive's folder, or a checkpoint's name
        which: String,
        /// The files or folders to take from a checkpoint. What they replace is kept in the state folder
        paths: Vec<PathBuf>,
        /// Unpack into this folder instead
        #[arg(long, value_name = "FOLDER")]
        to: Option<PathBuf>,
    },
    /// Delete all our copies of a chat, a session or a project, archives included
    Forget(crate::commands::forget::Asked),
    /// Bring back the session that a rotation replaced, or say what can be done instead
    Undo {
        /// The number of the rotation in `history`, or an agent. Without it, the last rotation
        which: Option<String>,
        /// That agent's chat, in full or as `status` shows it
        channel: Option<String>,
        /// Print which rotation that is, and change nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Print a transcript or an archive as text, with its secrets masked
    Extract {
        /// The transcript of any runtime, the folder of an archive, or - for standard input
        file: PathBuf,
        /// Print the handoff that it would leave. No model is called
        #[arg(long)]
        handoff: bool,
    },
    #[command(flatten)]
    Fleet(fleet::Command),
    #[command(flatten)]
    Learn(learn::Command),
    /// Set up the service, the hooks in your coding tools, and each gateway's plugin or hook
    Install(install::Asked),
    /// Remove what `install` set up. Settings, history and archives stay
    Uninstall(install::Asked),
    /// Take over from the bash session-warden
    Migrate(migrate::Asked),
    /// List or change settings
    Config {
        #[command(subcommand)]
        action: Option<ConfigAction>,
    },
    /// Print the end of the log
    #[command(alias = "log")]
    Logs {
        /// How many lines
        #[arg(default_value_t = 50)]
        lines: usize,
        /// Go on printing lines as they are added
        #[arg(long, short)]
        follow: bool,
    },
    /// Print the script with which a shell completes these commands
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man {
        /// Write it to this folder instead, with a page for each command
        #[arg(long, value_name = "FOLDER")]
        out: Option<PathBuf>,
    },
    /// Print the version
    Version,
}
