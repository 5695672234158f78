//! The jobs of the learning loop, and their times.

use std::time::Duration;

use warden_core::{Result, async_trait};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::journal::Journal;
use crate::{Asked, Learning};

const DEADLINE: Duration = Duration::from_hours(6);

/// One job of the learning loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    /// A page for each of a person's sessions.
    Snapshot,
    /// The stores' upkeep, and the day's digest.
    Dream,
    /// Lessons from a day's work.
    Reflect,
    /// Skills from a week's work.
    Harvest,
    /// Fixed tasks, judged blind.
    Scorecard,
    /// A week's real work, judged by its role.
    Review,
    /// Whether the memory still holds what it should.
    Evals,
}

impl Task {
    /// All of them.
    pub const ALL: [Self; 7] = [
        Self::Snapshot,
        Self::Dream,
        Self::Reflect,
        Self::Harvest,
        Self::Scorecard,
        Self::Review,
        Self::Evals,
    ];

    /// The name of its command and its job.
    pub fn name(self) -> &'static str {
        match self {
            Self::Harvest => "harvest-skills",
            Self::Evals => "eval-memory",
            other => other.short_name(),
        }
    }

    /// The name of its log, and of its folder in the state folder.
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

    /// How long a run that was cut short can be taken up. It ends before the next is due.
    pub(crate) fn patience(self) -> Duration {
        match self {
            Self::Snapshot => Duration::from_mins(10),
            Self::Dream | Self::Reflect => Duration::from_hours(20),
            _ => Duration::from_hours(4 * 24),
        }
    }
}

impl Learning {
    /// When `task` runs. Each spends the user's quota, and so waits until it is enabled.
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

/// A task as a supervisor's job.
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
