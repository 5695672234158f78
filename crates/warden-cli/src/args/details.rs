//! The arguments and subcommands of single commands.

use clap::Subcommand;

#[derive(clap::Args)]
pub struct Rotation {
    /// The agent
    pub agent: String,
    /// The chat's key, with or without its `agent:<id>:`
    pub channel: String,
    /// Why, for the history
    #[arg(default_value = "MANUAL")]
    pub reason: String,
    /// The installation, such as `openclaw:work`, if several have this chat
    #[arg(long)]
    pub runtime: Option<String>,
    /// Say whether it would be rotated, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct Handoff {
    /// The agent
    pub agent: String,
    #[arg(hide = true)]
    pub bare_reason: Option<String>,
    /// Only this chat
    #[arg(long, value_name = "KEY")]
    pub channel: Option<String>,
    /// Why, for the history
    #[arg(long)]
    pub reason: Option<String>,
    /// Succeed even if there is nothing to save
    #[arg(long)]
    pub force: bool,
    /// The installation, such as `hermes:ada`, if several have this agent
    #[arg(long)]
    pub runtime: Option<String>,
    /// Print the handoff, and write nothing. No model is called
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct ModelSwitch {
    /// The agent
    pub agent: String,
    /// The model, as its runtime names it
    pub model: String,
    /// Restart the gateway afterwards, even where it does not need that
    #[arg(long)]
    pub restart: bool,
    /// Switch even if the handoff fails or a turn will not end
    #[arg(long)]
    pub force: bool,
    /// The installation, such as `hermes:ada`, if several have this agent
    #[arg(long)]
    pub runtime: Option<String>,
    /// Say what would change, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct Health {
    /// An agent, a chat or a session id. Without one, a status-line payload is read from standard
    /// input, or else the session that runs the command is meant
    pub name: Option<String>,
    /// One of that agent's chats. The default is the worst off of the last day
    pub channel: Option<String>,
    /// Only among this agent's chats
    #[arg(long)]
    pub agent: Option<String>,
    /// Only in this installation, such as `hermes:ada`
    #[arg(long)]
    pub runtime: Option<String>,
    /// Print the one line that can end a chat message
    #[arg(long)]
    pub footer: bool,
}

#[derive(Subcommand)]
pub enum MemoryAction {
    /// Move the daily notes that are older than KEEP_DAYS into archive/
    Rotate {
        /// Use this agent's folder
        #[arg(long)]
        agent: Option<String>,
        /// Print what would be moved, and do nothing
        #[arg(long, short = 'n')]
        dry_run: bool,
    },
}

#[derive(Subcommand)]
pub enum NotifyAction {
    /// Send a test alert by every way that is set up
    Test,
}

#[derive(Subcommand)]
pub enum ConfigAction {
    /// List every setting, with its value and where that comes from
    List,
    /// Print one value
    Get { key: String },
    /// Check a value and write it to config.toml. For one agent's limit, use agents.ID.KEY
    Set {
        key: String,
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Take a setting out of config.toml
    Unset { key: String },
    /// Empty config.toml, and keep its content as config.toml.bak
    Reset,
}
