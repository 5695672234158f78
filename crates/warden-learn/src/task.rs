//! The tasks of the learning loop, and their schedules.

use std::time::Duration;

use warden_core::{Result, async_trait};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::journal::Journal;
use crate::{Asked, Learning};

const DEADLINE: Duration = Duration::from_hours(6);

/// One job of the learning loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// Writes a summary page for each of a person's own sessions.
    Snapshot,
    /// Maintains the knowledge stores, and writes the day's digest.
    Dream,
    /// Draws lessons from a day's work.
    Reflect,
    /// Drafts skills from a week's work.
    Harvest,
    /// Gives agents fixed tasks, and has a model judge the answers without knowing their authors.
    Scorecard,
    /// Scores a week of each agent's real work against its role.
    Review,
    /// Tests whether each agent's memory still holds what it should.
    Evals,
}

impl Task {
    /// All tasks of the learning loop.
    pub const ALL: [Self; 7] = [
        Self::Snapshot,
        Self::Dream,
        Self::Reflect,
        Self::Harvest,
        Self::Scorecard,
        Self::Review,
        Self::Evals,
    ];

    /// Returns the name of the task's command and of its job.
    pub fn name(self) -> &'static str {
        match self {
            Self::Harvest => "harvest-skills",
            Self::Evals => "eval-memory",
            other => other.short_name(),
        }
    }

    /// Returns the name of the task's log, and of its folder in the state folder.
    pub(crate) fn short_name(self) -> &'static str {
        match self {
            Self::Snapshot => "snapshot",
            Self::Dream => "dream",
            Self::Reflect => "reflect",
            Self::Harvest => "harvest",
            Self::Scorecard => "scorecard",
            Self::Review => "fleet-review",
            Self::Evals => "evals",
        }
    }

    /// Returns how long after its start an interrupted run can be resumed. This period ends before
    /// the next run is due.
    pub(crate) fn patience(self) -> Duration {
        match self {
            Self::Snapshot => Duration::from_mins(10),
            Self::Dream | Self::Reflect => Duration::from_hours(20),
            _ => Duration::from_hours(4 * 24),
        }
    }
}

impl Learning {
    /// Returns the schedule of `task`. Every task spends the user's quota, so it does not run until
    /// the user enables it.
    pub fn plan(&self, task: Task) -> Plan {
        let timing = match task {
            Task::Snapshot => {
                Timing::Every(Duration::from_mins(self.settings.snapshot_interval_minutes))
            }
            Task::Dream => Timing::Daily(3, 30),
            Task::Reflect => Timing::Daily(4, 10),
            Task::Harvest => Timing::Weekly(7, 5, 0),
            Task::Scorecard => Timing::Weekly(6, 6, 0),
            Task::Review => Timing::Weekly(6, 6, 30),
            Task::Evals => Timing::Monthly(1, 7, 0),
        };
        let mut plan = Plan::new(task.name(), timing, DEADLINE);
        plan.needs_consent = true;
        plan
    }
}

/// A task of the learning loop, wrapped as a job that the supervisor can schedule.
pub struct Scheduled(pub Learning, pub Task);

#[async_trait]
impl Job for Scheduled {
    fn plan(&self) -> Plan {
        self.0.plan(self.1)
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        Ok(self.0.run(self.1, supervisor, &Asked::default()).await?.to_string())
    }

    fn is_unfinished(&self, supervisor: &Supervisor) -> bool {
        Journal::of(&self.0, self.1, &Asked::default()).unfinished_since(supervisor.now()).is_some()
    }
}
