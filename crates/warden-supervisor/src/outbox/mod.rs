//! Delivers the items in the durable queues, with retries and expiry.

mod backoff;

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warden_core::time::after;
use warden_core::{ErrorKind, Result, RuntimeId};

pub use self::backoff::{FailureState, backoff_after};
use crate::base::Base;
use crate::base::store::{Changes, Lane, Queued, Sql};

/// Delivers the items of one lane.
pub trait Handler: Sync {
    type Item: Serialize + DeserializeOwned + Send + Sync;
    const LANE: Lane;

    /// Tries once to deliver an item. Any change that it makes to the item is stored.
    fn attempt(
        &self,
        queued: &mut Queued<Self::Item>,
    ) -> impl Future<Output = Result<Attempted>> + Send;

    /// The runtime that `item` goes to, if it goes to one.
    fn runtime_of(_item: &Self::Item) -> Option<&RuntimeId> {
        None
    }

    /// Makes further changes in the transaction that closes `item`.
    fn on_close(_changes: &Changes<'_>, _item: &Self::Item) -> Sql {
        Ok(())
    }
}

/// The outcome of a delivery attempt that did not return an error.
pub enum Attempted {
    /// The item is delivered, or no longer wanted.
    Closed,
    /// Store the item, and look at it again in the next pass.
    Pending,
    /// The item cannot be sent yet, for example because its agent is paused. Keep it, and renew its
    /// expiry.
    Paused,
    /// Nothing was tried, so there is nothing to store.
    Untouched,
}

/// Retries queued items until they are delivered or expire.
pub struct Outbox {
    pub base: Arc<Base>,
}

impl Outbox {
    /// Tries each of the lane's due items once, unless another task or process is doing so.
    pub async fn drain<H: Handler>(&self, handler: &H) -> Result<()> {
        let lane = H::LANE;
        let mut tried = HashSet::new();
        let untried = |tried: &HashSet<String>| -> Result<Option<Queued<H::Item>>> {
            let mut due: Vec<Queued<H::Item>> = self.base.store().due(lane, self.base.now())?;
            // An item may only look expired, because of a sleep that no other loop has recorded
            // yet.
            if due.iter().any(|queued| queued.expired) {
                self.base.note_the_time(None)?;
                due = self.base.store().due(lane, self.base.now())?;
            }
            Ok(due.into_iter().find(|queued| !tried.contains(&queued.key)))
        };
        // Check again after releasing the lock. An item may have been queued meanwhile by a task
        // whose own drain found the lock taken.
        while untried(&tried)?.is_some() {
            let Some(_draining) = self.base.lock(lane.name()).try_take()? else {
                break;
            };
            while let Some(queued) = untried(&tried)? {
                tried.insert(queued.key.clone());
                let runtime = H::runtime_of(&queued.item).cloned();
                if self.attempt(handler, queued).await? == Some(ErrorKind::Timeout)
                    && runtime.is_some()
                {
                    // This runtime's other items would time out too, and delay those of other
                    // runtimes, so skip them.
                    let due = self.base.store().due::<H::Item>(lane, self.base.now())?.into_iter();
                    let of_same =
                        due.filter(|other| H::runtime_of(&other.item) == runtime.as_ref());
                    tried.extend(of_same.map(|other| other.key));
                }
            }
        }
        Ok(())
    }

    /// Tries once to deliver an item, and stores the outcome. Returns the kind of error if the
    /// delivery failed. An `Err` means that the store failed.
    async fn attempt<H: Handler>(
        &self,
        handler: &H,
        mut queued: Queued<H::Item>,
    ) -> Result<Option<ErrorKind>> {
        let result = handler.attempt(&mut queued).await;
        let now = self.base.now();
        let fault = result.as_ref().err().map(|error| error.kind());
        let noted = match result {
            Ok(Attempted::Closed) => self.base.store().commit(|changes| {
                H::on_close(changes, &queued.item)?;
                changes.close_item(&queued.key, now)
            }),
            Ok(Attempted::Pending) => {
                self.base.store().commit(|changes| changes.put_off(H::LANE, &queued, now))
            }
            Ok(Attempted::Untouched) => Ok(()),
            Ok(Attempted::Paused) => self.base.store().note(|changes| {
                changes.set_item(H::LANE, &queued.key, &queued.item)?;
                changes.renew(&queued.key, after(now, self.base.settings().wake_lifetime))
            }),
            Err(error) => {
                queued.attempts += 1;
                let wait = backoff_after(queued.attempts);
                if queued.attempts.is_power_of_two() {
                    tracing::error!("ERROR {} (attempt {}): {error}", queued.key, queued.attempts);
                }
                self.base
                    .store()
                    .commit(|changes| changes.put_off(H::LANE, &queued, after(now, wait)))
            }
        };
        noted.map(|()| fault)
    }
}
