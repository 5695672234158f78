//! The clap definition of the command line. Longer lists of arguments are in each command's module.

mod examples;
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

/// Looks after long-running AI agent sessions, so that no work is lost to a full context, a crash or
/// a limit.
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
    /// See it work on made-up sessions, in a scratch folder.
    ///
    /// It needs no agent, account or network, and changes none of your files.
    Demo {
        /// Use this new or empty folder, and keep it afterwards
        #[arg(long)]
        dir: Option<PathBuf>,
    },
    /// List your sessions, with those that need you first.
    ///
    /// Each is shown as waiting for you, stuck, failed, working, idle or ended, with how full its
    /// context is. A wider terminal shows more columns.
    Status {
        /// Only this agent
        #[arg(long)]
        agent: Option<String>,
        /// List every session that has ended, and not only the latest
        #[arg(long)]
        all: bool,
    },
    /// Supervise until stopped, as the service does
    Run(run::Run),
    /// Check every chat once, and rotate or repair as needed
    Scan(scan::Pass),
    /// Check the running turns once, and end any that are stuck
    ReapStalls(scan::Pass),
    /// Check that everything works, and say how to repair it.
    ///
    /// It exits with 1 if a check fails.
    Doctor(doctor::Asked),
    /// List the scheduled jobs, or turn one on or off
    Jobs {
        #[command(subcommand)]
        action: Option<jobs::Action>,
    },
    /// Keep a file up to date with what the subagents are doing.
    ///
    /// It ends when no subagent is left.
    Oversee(oversee::Asked),
    /// Check that alerts reach you
    Notify {
        #[command(subcommand)]
        action: NotifyAction,
    },
    /// Delete old archives and records, and trim the logs.
    ///
    /// The retention settings say what counts as old.
    Cleanup {
        /// Print what would be done, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Refresh every chat's handoff once.
    ///
    /// A handoff is what a new session is told about the old one. No session is replaced.
    ContextSync,
    /// Count the tokens that were used since the last count
    Meter,
    /// Pause an agent that has used up a budget.
    ///
    /// The gateways' plugins run this before each model call.
    CheckBudget(crate::commands::pause::Check),
    /// Answer a /warden command from a chat.
    ///
    /// The gateways' plugins run this, once they have checked that the owner wrote the command.
    #[command(name = "chat-command")]
    Chat(crate::commands::chat::Asked),
    /// Replace a chat's session now, and carry its work over.
    ///
    /// The old session is archived first. It exits with 2 if it has to wait, as it does during a
    /// turn.
    Rotate(Rotation),
    /// Save or show what a new session would be told.
    ///
    /// That text is called the handoff. The sessions are left as they are.
    Handoff(Handoff),
    /// Save an agent's work, then change its model
    #[command(alias = "modelswitch")]
    ModelSwitch(ModelSwitch),
    /// Show how full one session's context is.
    ///
    /// It exits with 0, 1 or 2 for GREEN, YELLOW or RED.
    Health(Health),
    /// Show where your tokens went, and what they cost
    Burn(crate::commands::burn::Burn),
    /// Test the forecast of limits on your own history.
    ///
    /// For each limit that you hit, it shows how early you would have been warned.
    Calibrate {
        /// List each limit that you hit, with how early the warning came or why there was none
        #[arg(long)]
        diagnose: bool,
    },
    /// Stop an agent from answering, and keep its messages.
    ///
    /// Turns that are running finish. `resume AGENT` ends the pause.
    Pause(crate::commands::pause::Asked),
    /// Show where the work here stopped, or unpause an agent.
    ///
    /// Without an agent, it prints the last handoff of this git branch, and what has changed since.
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
        /// Say what would be done, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Continue stopped work in a new session, in any tool.
    ///
    /// The new session is given the work that was last cut off in this folder.
    Continue(crate::commands::own::continuing::Asked),
    /// Show how near you are to your plan's limits.
    ///
    /// It also shows the week's pace, and which sessions are using the five-hour window.
    Walls(Which),
    /// Show when a limit resets, and where you can work now
    Wait,
    /// Save your session's work for the session after /clear.
    ///
    /// It saves the handoff, and a copy of the files that are not committed.
    Seal {
        #[command(flatten)]
        which: Which,
        /// The reason for saving, which `doctor --resume` shows
        #[arg(long, default_value = "on request")]
        reason: String,
    },
    /// Save the work of all your open sessions once
    Checkpoint,
    /// Protect a Claude Code session from being replaced or ended
    Keep {
        #[command(flatten)]
        which: Which,
        /// Remove the protection
        #[arg(long)]
        off: bool,
    },
    /// End Claude Code sessions that were left behind in tmux.
    ///
    /// It lists those that no terminal is attached to, and asks first.
    Reap(reap::Asked),
    /// Add our status line to a project that has its own
    Init {
        /// Print the change, and make none
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Draw Claude Code's status line.
    ///
    /// Claude Code gives it the session's figures on standard input.
    Statusline {
        /// Print only these comma-separated parts, for your own status line: mode, ctx, 5h, 7d,
        /// budget or cost. If standard input has no figures, the open session in this folder is
        /// used
        #[arg(long, value_name = "NAMES")]
        segment: Option<String>,
        /// Colour the segments with ANSI escape codes or with tmux's style codes
        #[arg(long, value_parser = ["ansi", "tmux"], requires = "segment")]
        color: Option<String>,
        /// Run this shell command too, and show its output first
        #[arg(long, value_name = "COMMAND")]
        after: Option<String>,
        /// Run the status line command from this Claude Code settings file too, and show its output
        /// first
        #[arg(long, value_name = "FILE")]
        after_file: Option<PathBuf>,
    },
    /// Handle an event of Claude Code.
    ///
    /// Claude Code gives it the event on standard input.
    Hook {
        /// Do nothing if the user's settings run this hook too
        #[arg(long)]
        plugin: bool,
    },
    /// Type /clear into a session whose /reboot has ended.
    ///
    /// The hook runs this if the session is in tmux.
    FinishReboot {
        /// The session's id
        session: String,
    },
    /// Offer status, handoff, note, recall and burn as MCP tools.
    ///
    /// It communicates over standard input and output.
    Mcp,
    /// Write down a fact, or the next step, for later sessions.
    ///
    /// Facts go to today's memory/YYYY-MM-DD.md. The next step and the goal go to your session's
    /// handoff.
    Note {
        /// The facts, one per argument. Give - to read one per line from standard input
        #[arg(required_unless_present_any = ["next", "objective", "done"])]
        facts: Vec<String>,
        #[command(flatten)]
        intent: handoffs::Intent,
        /// Use this agent's folder of daily notes
        #[arg(long)]
        agent: Option<String>,
    },
    /// List, add or drop the rules that new sessions are told.
    ///
    /// A rule belongs to this project or, with --agent, to one chat.
    Rules(crate::commands::rules::Asked),
    /// Archive old daily notes
    Memory {
        #[command(subcommand)]
        action: MemoryAction,
    },
    /// Show what session-warden did, and why.
    ///
    /// It also shows where each archive is.
    History {
        /// Only this agent
        #[arg(long)]
        agent: Option<String>,
        /// How many entries to show
        #[arg(long, default_value_t = 50)]
        limit: u32,
    },
    /// Bring back an archived transcript, or saved files.
    ///
    /// A transcript goes where `claude --resume` finds it. Files come from a git checkpoint.
    Restore {
        /// What to restore: a number from `history`, a chat's name, a session's id, an archive's
        /// folder, or a git checkpoint's name
        which: String,
        /// The files or folders to restore from a git checkpoint. The files that they replace are
        /// moved to the state folder
        paths: Vec<PathBuf>,
        /// Unpack into this folder instead
        #[arg(long, value_name = "FOLDER")]
        to: Option<PathBuf>,
    },
    /// Delete all our copies of a chat, session or project.
    ///
    /// That includes the archives. It lists them, and asks first.
    Forget(crate::commands::forget::Asked),
    /// Go back to the session that was replaced.
    ///
    /// Where the runtime cannot do that, it says what you can do instead.
    Undo {
        /// The rotation to undo: a number from `history`, an agent, or a chat's name. The default
        /// is the last rotation
        which: Option<String>,
        /// One of that agent's chats: its name or its key
        #[arg(value_name = "CHAT")]
        channel: Option<String>,
        /// Print which rotation would be undone, and change nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
    /// Print a transcript or archive as text, with secrets masked
    Extract {
        /// The transcript of any runtime, the folder of an archive, or - for standard input
        file: PathBuf,
        /// Print the handoff that would be made from the transcript. No model is called
        #[arg(long)]
        handoff: bool,
    },
    #[command(flatten)]
    Fleet(fleet::Command),
    #[command(flatten)]
    Learn(learn::Command),
    /// Set up the hooks, plugins and service.
    ///
    /// It sets up each coding tool and gateway that it finds. It lists each change, and asks first.
    Install(install::Asked),
    /// Remove what `install` set up.
    ///
    /// Your settings, the history and the archives stay.
    Uninstall(install::Asked),
    /// Take over from the bash version of session-warden
    Migrate(migrate::Asked),
    /// List or change settings
    Config {
        #[command(subcommand)]
        action: Option<ConfigAction>,
    },
    /// Print the end of the log
    #[command(alias = "log")]
    Logs {
        /// How many lines to print
        #[arg(default_value_t = 50)]
        lines: usize,
        /// Keep printing lines as they are added
        #[arg(long, short)]
        follow: bool,
    },
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man {
        /// Write the manual to this folder instead, with a page for each command
        #[arg(long, value_name = "FOLDER")]
        out: Option<PathBuf>,
    },
    /// Print the version
    Version,
}
