//! The commands of the learning loop.

mod jobs;
mod links;
mod review;

use warden_app::App;
use warden_app::commands::review::serve;
use warden_learn::{Asked, Task};

use crate::executor::block_on;
use crate::output::Done;

/// The commands that exit with 2 on a usage error, as the bash tool's scripts do.
pub const SCRIPTS: [&str; 7] = [
    "reflect",
    "harvest-skills",
    "scorecard",
    "fleet-review",
    "eval-memory",
    "apply-lessons",
    "promote-skill",
];

#[derive(clap::Subcommand)]
pub enum Command {
    /// Search everything that was said in any session.
    ///
    /// It also searches the notes, handoffs, lessons and reports.
    Recall(super::recall::Asked),
    /// Write a summary page for each Claude Code session.
    ///
    /// It leaves out sessions that have few new turns.
    Snapshot(Dry),
    /// Tidy the summary pages, and write the day's digest
    Dream(Dry),
    /// Link old pages in GBrain to their agents and topics
    BackfillLinks(Dry),
    /// Propose lessons from the last day's work
    Reflect(Scope),
    /// List or reject the proposed lessons
    Lessons {
        #[command(subcommand)]
        action: Option<review::Lessons>,
    },
    /// Add the proposed lessons to an agent's memory
    ApplyLessons {
        /// The agent
        agent: String,
        /// Add the lessons from every day, not only from the latest
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        dry: Dry,
    },
    /// Propose skills from work that was repeated last week
    HarvestSkills(Scope),
    /// List, show or reject the proposed skills
    Skills {
        #[command(subcommand)]
        action: Option<review::Skills>,
    },
    /// Give an agent a proposed skill
    PromoteSkill {
        #[command(flatten)]
        draft: review::Named,
        /// Give the skill to all agents of the same runtime
        #[arg(long)]
        shared: bool,
        #[command(flatten)]
        dry: Dry,
    },
    /// Handle the buttons on our Discord bot's messages.
    ///
    /// It runs until you stop it. The daemon (`run`) handles these buttons too.
    HarvestActions,
    /// Give agents fixed tasks, and score their answers.
    ///
    /// The model that scores an answer is not told whose it is.
    Scorecard {
        #[command(flatten)]
        scope: Scope,
        /// Only this task
        #[arg(long, value_name = "ID")]
        task: Option<String>,
    },
    /// Score each agent's last week against its role
    FleetReview(Scope),
    /// Test whether each agent remembers what it should
    EvalMemory {
        #[command(flatten)]
        scope: Scope,
        /// Write the test questions for this agent, and run no test
        #[arg(long, value_name = "AGENT", conflicts_with = "agent")]
        generate: Option<String>,
    },
    /// List or print the prompts of the learning commands.
    ///
    /// The list also names the files with which you can replace them.
    Prompts {
        /// The prompt to print
        name: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Dry {
    /// Say what would be written, and write nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
}

#[derive(clap::Args)]
pub struct Scope {
    /// Only this agent
    #[arg(long)]
    agent: Option<String>,
    /// Print the result, but do not save or send it. Models may still be called
    #[arg(long, short = 'n')]
    dry_run: bool,
}

pub fn run(app: App, command: Command, json: bool) -> Done {
    let whole = |Dry { dry_run }| Asked { dry_run, ..Asked::default() };
    let scoped = |Scope { agent, dry_run }| Asked { agent, dry_run, ..Asked::default() };
    let (task, asked) = match command {
        Command::Snapshot(dry) => (Task::Snapshot, whole(dry)),
        Command::Dream(dry) => (Task::Dream, whole(dry)),
        Command::Reflect(scope) => (Task::Reflect, scoped(scope)),
        Command::HarvestSkills(scope) => (Task::Harvest, scoped(scope)),
        Command::FleetReview(scope) => (Task::Review, scoped(scope)),
        Command::Scorecard { scope, task } => (Task::Scorecard, Asked { task, ..scoped(scope) }),
        Command::EvalMemory { scope, generate: None } => (Task::Evals, scoped(scope)),
        Command::EvalMemory { scope, generate: agent } => {
            (Task::Evals, Asked { agent, generate: true, ..scoped(scope) })
        }
        Command::Recall(asked) => return super::recall::run(app, asked, json),
        Command::Prompts { name } => return jobs::prompts(&app, name.as_deref(), json),
        Command::HarvestActions => return block_on(async { Ok(serve(&app).await?) }),
        Command::BackfillLinks(dry) => {
            return block_on(links::backfill(&app.dry(dry.dry_run), json));
        }
        Command::Lessons { action } => return review::lessons(&app, action, json),
        Command::Skills { action } => return block_on(review::skills(&app, action, json)),
        Command::ApplyLessons { agent, all, dry } => {
            return block_on(review::apply(&app.dry(dry.dry_run), &agent, all, json));
        }
        Command::PromoteSkill { draft, shared, dry } => {
            return block_on(review::promote(&app.dry(dry.dry_run), &draft, shared, json));
        }
    };
    let app = app.dry(asked.dry_run);
    block_on(jobs::run(&app, task, Asked { dry_run: app.is_dry(), ..asked }, json))
}
