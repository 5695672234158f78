//! The learning loop: scheduled tasks that turn agents' work into lessons, skills, scores and
//! knowledge pages. This crate is internal to session-warden: its API may change at any time.
//!
//! A [`Task`] gathers its input, asks a model, and checks the answer. It then stages the result for
//! review or writes a report, and sends one digest.

mod agents;
mod asking;
mod cards;
mod dream;
mod evals;
mod evidence;
mod gather;
mod harvest;
mod journal;
mod lessons;
mod library;
mod quotes;
mod records;
mod reflect;
mod report;
mod review;
mod roster;
mod run;
mod scorecard;
mod settings;
mod skills;
mod snapshot;
mod task;

use std::path::PathBuf;
use std::sync::Arc;

pub use agents::Agent;
pub use asking::Prompt;
pub use cards::{Cards, Reaction};
pub use lessons::{Applied, Pending};
pub use library::Library;
pub use quotes::quoting_files;
pub use review::scores_in;
pub use roster::{Listed, roster_in, short_role};
pub use run::{Asked, Outcome};
pub use settings::Settings;
pub use skills::{Draft, promoted};
pub use task::{Scheduled, Task};

/// The settings, paths and services that the learning loop's tasks use.
#[derive(Clone)]
pub struct Learning {
    /// The settings of the tasks.
    pub settings: Settings,
    /// session-warden's state folder.
    pub state: PathBuf,
    /// The folder in which the user can put files that override the built-in prompts.
    pub prompts: PathBuf,
    /// The path of the roster, which lists the agents and their roles. The file need not exist.
    pub roster: PathBuf,
    /// The file with the user's scorecard tasks, or `None` to use the built-in tasks.
    pub tasks: Option<PathBuf>,
    /// Where to post the review card for a draft skill, or `None` to post no cards.
    pub cards: Option<Arc<dyn Cards>>,
}
