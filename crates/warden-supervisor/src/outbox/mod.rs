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
        // A runtime's other items would time out too, and delay those of other runtimes.
        let mut timed_out = Vec::new();
        let untried = |tried: &HashSet<String>| -> Result<Vec<String>> {
            let mut keys = self.base.store().due_keys(lane, self.base.now())?;
            keys.retain(|key| !tried.contains(key));
            Ok(keys)
        };
        // Check again after releasing the lock. An item may have been queued meanwhile by a task
        // whose own drain found the lock taken.
        while !untried(&tried)?.is_empty() {
            let Some(_draining) = self.base.lock(lane.name()).try_take()? else {
                break;
            };
            for key in untried(&tried)? {
                // In a long outage thousands of items wait, and none of their attempts awaits
                // anything. Yield, so that the daemon can still be stopped.
                tokio::task::yield_now().await;
                let queued = self.due_item::<H::Item>(&key)?;
                tried.insert(key);
                let Some(queued) = queued else { continue };
                let runtime = H::runtime_of(&queued.item).cloned();
                if runtime.as_ref().is_none_or(|runtime| !timed_out.contains(runtime))
                    && self.attempt(handler, queued).await? == Some(ErrorKind::Timeout)
                {
                    timed_out.extend(runtime);
                }
            }
        }
        Ok(())
    }

    /// Reads the item with this `key`, unless an earlier attempt has closed or postponed it.
    fn due_item<T: DeserializeOwned>(&self, key: &str) -> Result<Option<Queued<T>>> {
        let read = || self.base.store().due_item::<T>(key, self.base.now());
        match read()? {
            // An item may only look expired, because of a sleep that no other loop has recorded yet.
            Some(queued) if queued.expired => self.base.note_the_time(None).and_then(|_| read()),
            queued => Ok(queued),
        }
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    use std::time::Duration;

    use serde::{Deserialize, Deserializer};
    use warden_core::Timestamp;

    use super::*;
    use crate::base::Options;

    const ITEMS: usize = 200;
    static READS: AtomicUsize = AtomicUsize::new(0);

    /// An item that counts how often one is read from the store.
    #[derive(Serialize)]
    struct Counted;

    impl<'a> Deserialize<'a> for Counted {
        fn deserialize<D: Deserializer<'a>>(from: D) -> std::result::Result<Self, D::Error> {
            READS.fetch_add(1, Relaxed);
            <()>::deserialize(from).map(|()| Self)
        }
    }

    struct GatewayIsDown;

    impl Handler for GatewayIsDown {
        type Item = Counted;
        const LANE: Lane = Lane::Wakes;

        async fn attempt(&self, _: &mut Queued<Counted>) -> Result<Attempted> {
            Ok(Attempted::Paused)
        }
    }

    #[tokio::test]
    async fn a_long_queue_is_read_once_and_its_drain_can_be_cancelled() {
        let now = Timestamp::UNIX_EPOCH;
        let options = Options {
            folder: None,
            settings: Default::default(),
            runtimes: Vec::new(),
            clock: Box::new(move || now),
            zone: jiff::tz::TimeZone::UTC,
            veto: Box::new(|_| false),
            read_only: false,
        };
        let outbox = Outbox { base: Arc::new(Base::open(options).unwrap()) };
        for key in (0..ITEMS).map(|key| key.to_string()) {
            let queue = |changes: &Changes<'_>| {
                changes.queue(Lane::Wakes, &key, &Counted, now, Duration::from_hours(1))
            };
            outbox.base.store().note(queue).unwrap();
        }
        outbox.drain(&GatewayIsDown).await.unwrap();
        assert_eq!(READS.swap(0, Relaxed), ITEMS);

        tokio::select! {
            _ = outbox.drain(&GatewayIsDown) => panic!("the drain ran to its end"),
            () = tokio::task::yield_now() => assert!(READS.load(Relaxed) < ITEMS),
        }
    }
}
