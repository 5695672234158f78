//! The durable queue of what follows from our actions, with retries, expiry and de-duplication.

mod follow_up;
mod notice;
mod pages;
mod wake;

use std::collections::HashSet;
use std::time::Duration;

pub use notice::Notice;
use serde::{Deserialize, Serialize};
pub use wake::{Attempt, Wake};
use warden_core::time::after;
use warden_core::{ErrorKind, Result, RuntimeId};

use crate::Supervisor;
use crate::deadlines::within;

/// It covers the reading of the chat too, which has no deadline of its own.
const WAKE_DEADLINE: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Wake(Wake),
    Alert(Notice),
    /// The late summary and the post-summary hooks of the rotation with this id.
    FollowUp(i64),
}

/// Each lane is drained by itself, so that a slow model or a wedged gateway holds up no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Wakes,
    Alerts,
    FollowUps,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Wakes, Self::FollowUps, Self::Alerts];

    pub fn name(self) -> &'static str {
        match self {
            Self::Wakes => "wakes",
            Self::Alerts => "alerts",
            Self::FollowUps => "follow-ups",
        }
    }
}

impl Item {
    fn runtime(&self) -> Option<&RuntimeId> {
        if let Self::Wake(wake) = self { Some(&wake.chat().runtime) } else { None }
    }

    pub fn lane(&self) -> Lane {
        match self {
            Self::Wake(_) => Lane::Wakes,
            Self::Alert(_) => Lane::Alerts,
            Self::FollowUp(_) => Lane::FollowUps,
        }
    }
}

/// An item that is due.
pub struct Queued {
    pub key: String,
    /// Failed attempts so far.
    pub attempts: u32,
    pub expired: bool,
    pub item: Item,
}

/// What became of an attempt that did not fail.
pub enum Progress {
    Closed,
    /// Look again at the next pass.
    Pending,
    /// The same, and its life has not begun yet.
    Held,
    /// The same, and nothing was tried.
    Untouched,
}

impl Supervisor {
    /// Tries each of the lane's due items once, unless another task or process is doing so.
    pub(crate) async fn drain(&self, lane: Lane) -> Result<()> {
        let mut tried = HashSet::new();
        let untried = |tried: &HashSet<String>| -> Result<Option<Queued>> {
            let mut due = self.store().due(lane, self.now())?;
            // It may only seem so, after a sleep that no other loop has noted yet.
            if due.iter().any(|queued| queued.expired) {
                self.note_the_time(None)?;
                due = self.store().due(lane, self.now())?;
            }
            Ok(due.into_iter().find(|queued| !tried.contains(&queued.key)))
        };
        // Looking again after the lock is gone catches an item whose own drain found it taken.
        while untried(&tried)?.is_some() {
            let Some(_draining) = self.own_latch(lane.name()).try_take()? else {
                break;
            };
            while let Some(queued) = untried(&tried)? {
                tried.insert(queued.key.clone());
                let runtime = queued.item.runtime().cloned();
                if self.attempt(queued).await? == Some(ErrorKind::Timeout) && runtime.is_some() {
                    // Its other wakes would hang too, and hold up those of other runtimes.
                    let due = self.store().due(lane, self.now())?.into_iter();
                    let of_same = due.filter(|other| other.item.runtime() == runtime.as_ref());
                    tried.extend(of_same.map(|other| other.key));
                }
            }
        }
        Ok(())
    }

    /// Returns how the attempt failed, if it did. An error is the store's.
    async fn attempt(&self, mut queued: Queued) -> Result<Option<ErrorKind>> {
        let result = match &mut queued.item {
            Item::Wake(wake) => {
                let runtime = wake.chat().runtime.clone();
                within(WAKE_DEADLINE, &runtime, "a wake", wake.attempt(self, queued.expired)).await
            }
            _ if queued.expired => Ok(Progress::Closed),
            Item::Alert(notice) => notice.attempt(self, &queued.key).await,
            Item::FollowUp(rotation) => self.follow_up(*rotation).await,
        };
        let now = self.now();
        let fault = result.as_ref().err().map(|error| error.kind());
        let noted = match result {
            Ok(Progress::Closed) => self.store().commit(|changes| {
                if let Item::FollowUp(rotation) = queued.item {
                    changes.forget_rotation(rotation)?;
                }
                changes.close_item(&queued.key, now)
            }),
            Ok(Progress::Pending) => self.store().commit(|changes| changes.put_off(&queued, now)),
            Ok(Progress::Untouched) => Ok(()),
            Ok(Progress::Held) => self.store().note(|changes| {
                changes.set_item(&queued.key, &queued.item)?;
                changes.renew(&queued.key, after(now, self.settings().wake_lifetime))
            }),
            Err(error) => {
                // The first retries come at the next passes, and the rest up to four minutes apart.
                queued.attempts += 1;
                let wait = queued.attempts.checked_sub(3).map_or(0, |beyond| 15 << beyond.min(4));
                if queued.attempts.is_power_of_two() {
                    tracing::error!("ERROR {} (attempt {}): {error}", queued.key, queued.attempts);
                }
                self.store().commit(|changes| {
                    changes.put_off(&queued, after(now, Duration::from_secs(wait)))
                })
            }
        };
        noted.map(|()| fault)
    }
}
